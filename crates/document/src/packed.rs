//! Keeps the children of a long list or mapping in about the room that their text took.
//!
//! A [`Node`] takes 40 bytes, and its text may be two. Whether a document matters shows only once it is parsed, and
//! even one of an unrelated kind is searched for RBAC, so nothing can be dropped. Instead, children are packed into
//! chunks as they are parsed. A reader that only looks through them unpacks one chunk at a time, and lets it go again.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use crate::node::{Entry, Node, Scalar, Value};

/// Children are packed once they have this many nodes. The unit tests and the fuzzers pack nearly everything.
const CHUNK_NODES: u16 = if cfg!(any(test, feature = "small-chunks")) { 3 } else { 8192 };
/// Stands around each of a chunk's [`Chunk::keys`].
const KEY_MARK: char = '\0';

/// The first byte of a packed node holds one of these, and the two flags.
mod tag {
    pub(super) const NULL: u8 = 0;
    pub(super) const FALSE: u8 = 1;
    pub(super) const TRUE: u8 = 2;
    pub(super) const NUMBER: u8 = 3;
    pub(super) const TEXT: u8 = 4;
    pub(super) const LIST: u8 = 5;
    pub(super) const MAP: u8 = 6;
    pub(super) const PACKED: u8 = 7;
    pub(super) const TAGGED: u8 = 8;
    pub(super) const LITERAL: u8 = 16;
}

/// Collects the children of one list or mapping while it is parsed. A list's items have empty keys.
pub(crate) struct Children<'a> {
    is_map: bool,
    chunks: Vec<Chunk>,
    /// Those after the last chunk.
    loose: Vec<Entry<'a>>,
    loose_nodes: u16,
}

impl<'a> Children<'a> {
    pub(crate) fn of_list() -> Self {
        Self { is_map: false, chunks: Vec::new(), loose: Vec::new(), loose_nodes: 0 }
    }

    pub(crate) fn of_map() -> Self {
        Self { is_map: true, ..Self::of_list() }
    }

    pub(crate) fn push_item(&mut self, item: Node<'a>) {
        self.push((Cow::Borrowed(""), item));
    }

    pub(crate) fn push(&mut self, entry: Entry<'a>) {
        self.loose_nodes = self.loose_nodes.saturating_add(entry.1.loose_nodes);
        self.loose.push(entry);
        if self.loose_nodes >= CHUNK_NODES {
            self.pack();
        }
    }

    pub(crate) fn finish(mut self, line: u32) -> Node<'a> {
        if self.chunks.is_empty() {
            let value = match self.is_map {
                true => Value::Map(self.loose.into()),
                false => Value::List(self.loose.into_iter().map(|(_, item)| item).collect()),
            };
            return Node { loose_nodes: self.loose_nodes + 1, ..Node::new(line, value) };
        }
        self.pack();
        let Self { is_map, chunks, .. } = self;
        let packed = Packed { is_map, chunks, items: OnceCell::new(), entries: OnceCell::new() };
        Node::new(line, Value::Packed(Rc::new(packed)))
    }

    fn pack(&mut self) {
        let mut chunk = Chunk { keys: KEY_MARK.into(), ..Chunk::default() };
        chunk.write_number(self.loose.len());
        for (key, value) in self.loose.drain(..) {
            if self.is_map {
                chunk.keys.push_str(&key);
                chunk.keys.push(KEY_MARK);
            }
            chunk.write_text(&key);
            chunk.write(&value);
        }
        chunk.shape.shrink_to_fit();
        chunk.text.shrink_to_fit();
        chunk.keys.shrink_to_fit();
        self.chunks.push(chunk);
        self.loose_nodes = 0;
    }
}

/// A list or mapping that is not empty. What it has lent out stays unpacked for as long as it lives.
#[derive(Debug)]
pub(crate) struct Packed {
    pub(crate) is_map: bool,
    chunks: Vec<Chunk>,
    items: OnceCell<Vec<Node<'static>>>,
    entries: OnceCell<Vec<Entry<'static>>>,
}

impl Packed {
    pub(crate) fn items(&self) -> &[Node<'static>] {
        self.items.get_or_init(|| self.chunks.iter().flat_map(Chunk::copied).map(|(_, item)| item).collect())
    }

    pub(crate) fn entries(&self) -> &[Entry<'static>] {
        self.entries.get_or_init(|| self.chunks.iter().flat_map(Chunk::copied).collect())
    }

    /// The values of a mapping's key, in the order written. Only the chunks that have it are unpacked.
    pub(crate) fn values_of(&self, key: &str) -> Vec<&Node<'static>> {
        let marked = format!("{KEY_MARK}{key}{KEY_MARK}");
        let chunks = self.chunks.iter().filter(|chunk| chunk.keys.contains(&marked));
        let entries = chunks.flat_map(|chunk| chunk.entries.get_or_init(|| chunk.copied()));
        entries.filter(|(name, _)| name == key).map(|(_, value)| value).collect()
    }

    /// Leaves nothing unpacked.
    pub(crate) fn find_child<T>(&self, mut find: impl FnMut(&str, &Node<'_>) -> Option<T>) -> Option<T> {
        self.chunks.iter().find_map(|chunk| chunk.unpack(Cow::Borrowed).iter().find_map(|(key, it)| find(key, it)))
    }
}

/// Some children in a row.
#[derive(Debug, Default)]
struct Chunk {
    /// For each node its tag, its line, and the length of its text or the number of its children.
    shape: Vec<u8>,
    /// The texts of all keys and scalars, end to end.
    text: String,
    /// The children's own keys once more, so that looking for one unpacks nothing.
    keys: String,
    /// The descendants that were packed already.
    inner: Vec<Rc<Packed>>,
    /// The line of the node that was written last.
    line: u32,
    entries: OnceCell<Vec<Entry<'static>>>,
}

impl Chunk {
    fn write(&mut self, node: &Node<'_>) {
        let kind = match &node.value {
            Value::Scalar(Scalar::Null, _) => tag::NULL,
            Value::Scalar(Scalar::Bool(false), _) => tag::FALSE,
            Value::Scalar(Scalar::Bool(true), _) => tag::TRUE,
            Value::Scalar(Scalar::Number, _) => tag::NUMBER,
            Value::Scalar(Scalar::Text, _) => tag::TEXT,
            Value::List(_) => tag::LIST,
            Value::Map(_) => tag::MAP,
            Value::Packed(_) => tag::PACKED,
        };
        self.shape.push(kind | (tag::TAGGED * u8::from(node.tagged)) | (tag::LITERAL * u8::from(node.literal)));
        // The step from the last line is small. An alias may step back, which wraps around.
        self.write_number(node.line.wrapping_sub(self.line) as usize);
        self.line = node.line;
        match &node.value {
            Value::Scalar(_, text) => self.write_text(text),
            Value::List(items) => {
                self.write_number(items.len());
                items.iter().for_each(|item| self.write(item));
            }
            Value::Map(entries) => {
                self.write_number(entries.len());
                for (key, value) in entries.iter() {
                    self.write_text(key);
                    self.write(value);
                }
            }
            Value::Packed(packed) => self.inner.push(Rc::clone(packed)),
        }
    }

    fn write_text(&mut self, text: &str) {
        self.write_number(text.len());
        self.text.push_str(text);
    }

    /// Seven bits to a byte, the lowest first. The eighth says that more follow.
    fn write_number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.shape.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.shape.push(number as u8);
    }

    fn copied(&self) -> Vec<Entry<'static>> {
        self.unpack(|text| Cow::Owned(text.to_owned()))
    }

    fn unpack<'c, 'n>(&'c self, keep: fn(&'c str) -> Cow<'n, str>) -> Vec<Entry<'n>> {
        Unpacker { shape: self.shape.iter(), text: &self.text, inner: self.inner.iter(), line: 0, keep }.entries()
    }
}

/// Reads back what [`Chunk::write`] wrote, and so never runs out of any part.
struct Unpacker<'c, 'n> {
    shape: std::slice::Iter<'c, u8>,
    text: &'c str,
    inner: std::slice::Iter<'c, Rc<Packed>>,
    line: u32,
    /// Borrows a text or copies it.
    keep: fn(&'c str) -> Cow<'n, str>,
}

impl<'n> Unpacker<'_, 'n> {
    fn entries<C: FromIterator<Entry<'n>>>(&mut self) -> C {
        (0..self.number()).map(|_| (self.text(), self.node())).collect()
    }

    fn node(&mut self) -> Node<'n> {
        let first = self.shape.next().copied().unwrap_or_default();
        self.line = self.line.wrapping_add(self.number() as u32);
        let line = self.line;
        let value = match first & !(tag::TAGGED | tag::LITERAL) {
            tag::NULL => Value::Scalar(Scalar::Null, self.text()),
            tag::FALSE => Value::Scalar(Scalar::Bool(false), self.text()),
            tag::TRUE => Value::Scalar(Scalar::Bool(true), self.text()),
            tag::NUMBER => Value::Scalar(Scalar::Number, self.text()),
            tag::TEXT => Value::Scalar(Scalar::Text, self.text()),
            tag::LIST => Value::List((0..self.number()).map(|_| self.node()).collect()),
            tag::MAP => Value::Map(self.entries()),
            _ => self.inner.next().cloned().map_or_else(|| Value::List(Rc::default()), Value::Packed),
        };
        Node { tagged: first & tag::TAGGED != 0, literal: first & tag::LITERAL != 0, ..Node::new(line, value) }
    }

    fn text(&mut self) -> Cow<'n, str> {
        let length = self.number();
        let (text, rest) = self.text.split_at_checked(length).unwrap_or_default();
        self.text = rest;
        (self.keep)(text)
    }

    fn number(&mut self) -> usize {
        let (mut number, mut shift) = (0, 0);
        for byte in self.shape.by_ref() {
            number |= usize::from(byte & 0x7f) << shift;
            shift += 7;
            if *byte < 0x80 {
                break;
            }
        }
        number
    }
}

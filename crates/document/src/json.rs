//! Builds [`Node`]s from JSON, which is several times quicker than reading it as YAML, and has surrogate escapes.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::MAX_DEPTH;
use crate::node::{ItemSink, Node, Scalar, SyntaxError, Value, line_number, too_deep};
use crate::packed::Children;

/// Splits a stream of JSON values into the text of each, or gives `None` if it is not one.
pub(crate) fn split(text: &str) -> Option<impl Iterator<Item = &str>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    // Millions of small values are quicker to find again than to keep, and most files have one.
    let mut all = values(text);
    let (first, rest) = text.split_at_checked(all.next()??.len())?;
    all.all(|value| value.is_some()).then(|| [first].into_iter().chain(values(rest).flatten()))
}

/// The text, if it is exactly one JSON object.
pub(crate) fn only_value(text: &str) -> Option<&str> {
    let mut values = split(text)?;
    values.next().filter(|_| values.next().is_none())
}

/// Gives `None` for a value that is not well-formed.
fn values(text: &str) -> impl Iterator<Item = Option<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut start = 0;
    std::iter::from_fn(move || {
        let value = stream.next()?.ok().and_then(|_| text.get(start..stream.byte_offset()));
        start = stream.byte_offset();
        Some(value)
    })
}

/// Finds lines, which serde does not report, from where a borrowed string lies in the text.
pub(crate) struct Lines<'a> {
    unread: Cell<&'a str>,
    line: Cell<usize>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { unread: Cell::new(text), line: Cell::new(1) }
    }

    fn advance_to(&self, borrowed: &str) {
        let offset = borrowed.as_ptr().addr().saturating_sub(self.unread.get().as_ptr().addr());
        if let Some((passed, unread)) = self.unread.get().split_at_checked(offset) {
            self.line.set(self.line.get() + passed.bytes().filter(|&byte| byte == b'\n').count());
            self.unread.set(unread);
        }
    }

    fn current(&self) -> u32 {
        line_number(self.line.get())
    }
}

/// Parses one of the values that [`split`] found.
pub(crate) fn parse<'a>(value: &'a str, lines: &Lines<'a>, sink: ItemSink<'_, 'a>) -> Result<Node<'a>, SyntaxError> {
    lines.advance_to(value);
    let first_line = lines.line.get();
    let mut deserializer = serde_json::Deserializer::from_str(value);
    deserializer.disable_recursion_limit();
    Builder { lines, depth: 0, sink }.deserialize(&mut deserializer).map_err(|error| {
        let message = if error.is_data() { too_deep() } else { format!("not valid JSON: {error}") };
        SyntaxError::new(first_line + error.line().saturating_sub(1), message)
    })
}

struct Builder<'l, 's, 'a> {
    lines: &'l Lines<'a>,
    depth: usize,
    sink: ItemSink<'s, 'a>,
}

impl<'l, 'a> Builder<'l, '_, 'a> {
    fn child<'s>(&self, sink: ItemSink<'s, 'a>) -> Builder<'l, 's, 'a> {
        Builder { lines: self.lines, depth: self.depth + 1, sink }
    }

    fn scalar<E>(&self, kind: Scalar, text: impl Into<Cow<'a, str>>) -> Result<Node<'a>, E> {
        Ok(Node::new(self.lines.current(), Value::Scalar(kind, text.into())))
    }

    fn check_depth<E: Error>(&self) -> Result<(), E> {
        if self.depth < MAX_DEPTH { Ok(()) } else { Err(E::custom(too_deep())) }
    }
}

impl<'a> DeserializeSeed<'a> for Builder<'_, '_, 'a> {
    type Value = Node<'a>;

    fn deserialize<D: serde::Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Builder<'_, '_, 'a> {
    type Value = Node<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Null, "null")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Bool(value), if value { "true" } else { "false" })
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Number, value.to_string())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Number, value.to_string())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Number, value.to_string())
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Node<'a>, E> {
        self.lines.advance_to(text);
        self.scalar(Scalar::Text, text)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node<'a>, E> {
        self.scalar(Scalar::Text, text.to_owned())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<Node<'a>, A::Error> {
        self.check_depth()?;
        let (line, mut items) = (self.lines.current(), Children::of_list());
        while let Some(item) = list.next_element_seed(self.child(None))? {
            match &mut self.sink {
                Some(sink) if self.depth == 1 && item.names_its_kind() => sink(&item),
                _ => items.push_item(item),
            }
        }
        Ok(items.finish(line))
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Node<'a>, A::Error> {
        self.check_depth()?;
        let (mut entries, mut first_line) = (Children::of_map(), None);
        while let Some(Node { line, value: Value::Scalar(_, name), .. }) = map.next_key_seed(self.child(None))? {
            let sink = self.sink.take_if(|_| self.depth == 0 && name == "items");
            let value = map.next_value_seed(self.child(sink))?;
            first_line.get_or_insert(line);
            entries.push((name, Node { line, ..value }));
        }
        Ok(entries.finish(first_line.unwrap_or(self.lines.current())))
    }
}

//! The parsed tree.

use std::borrow::Cow;
use std::rc::Rc;

use crate::packed::Packed;

/// A value, and the line of its key or, in a list, of its start.
#[derive(Debug, Clone)]
pub struct Node<'a> {
    pub(crate) line: u32,
    /// A local tag such as `!` stood before the value, and is not part of it.
    pub(crate) tagged: bool,
    /// Written as a `|` block, whose lines are lines of the file.
    pub(crate) literal: bool,
    /// How many nodes it stands for, itself included, that are not packed.
    pub(crate) loose_nodes: u16,
    pub(crate) value: Value<'a>,
}

/// Children are shared, so that an alias costs nothing until it is read.
#[derive(Debug, Clone)]
pub(crate) enum Value<'a> {
    Scalar(Scalar, Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    /// In the order written, with merges spliced in and repeated keys kept.
    Map(Rc<[Entry<'a>]>),
    /// Either of those, if it is long.
    Packed(Rc<Packed>),
}

pub(crate) type Entry<'a> = (Cow<'a, str>, Node<'a>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    Null,
    Bool(bool),
    Number,
    Text,
}

impl<'a> Node<'a> {
    pub(crate) fn new(line: u32, value: Value<'a>) -> Self {
        Self { line, tagged: false, literal: false, loose_nodes: 1, value }
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The value of a mapping's key. Of a repeated key the last counts, as in kubectl.
    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        match &self.value {
            Value::Packed(packed) if packed.is_map => packed.values_of(key).pop(),
            _ => self.entries().iter().rev().find(|(name, _)| name == key).map(|(_, value)| value),
        }
    }

    /// The line on which a mapping has this key for the second time.
    pub(crate) fn line_of_repeat(&self, key: &str) -> Option<u32> {
        match &self.value {
            Value::Packed(packed) if packed.is_map => packed.values_of(key).get(1).map(|value| value.line),
            _ => self.fields().filter(|(name, _)| *name == key).nth(1).map(|(_, value)| value.line),
        }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(Scalar::Text, text) => Some(text),
            _ => None,
        }
    }

    /// The value, if this is a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Scalar(Scalar::Bool(value), _) => Some(value),
            _ => None,
        }
    }

    /// Whether this is `null`, or nothing at all after a key.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Scalar::Null, _))
    }

    /// Whether this is a mapping.
    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_)) || matches!(&self.value, Value::Packed(packed) if packed.is_map)
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_)) || matches!(&self.value, Value::Packed(packed) if !packed.is_map)
    }

    /// Whether this is `{}`.
    pub fn is_empty_map(&self) -> bool {
        matches!(&self.value, Value::Map(entries) if entries.is_empty())
    }

    /// A list's items; none for anything else.
    pub fn items(&self) -> &[Node<'a>] {
        match &self.value {
            Value::List(items) => items,
            Value::Packed(packed) if !packed.is_map => packed.items(),
            _ => &[],
        }
    }

    /// The value as Kubernetes turns it into JSON. A number that JSON cannot hold, such as `.inf`, becomes null.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Scalar(Scalar::Null, _) => serde_json::Value::Null,
            Value::Scalar(Scalar::Bool(value), _) => (*value).into(),
            Value::Scalar(Scalar::Number, text) => number(text).unwrap_or_default(),
            Value::Scalar(Scalar::Text, text) => text.as_ref().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, value)| (key.as_ref(), value.to_json())).collect(),
            Value::Packed(packed) => {
                let mut children = Vec::new();
                packed.find_child(|key, child| {
                    children.push((key.to_owned(), child.to_json()));
                    None::<()>
                });
                let children = children.into_iter();
                if packed.is_map { children.collect() } else { children.map(|(_, item)| item).collect() }
            }
        }
    }

    /// The value at the end of these keys.
    pub fn at(&self, keys: &[&str]) -> Option<&Node<'a>> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// A mapping's keys and values, in the order written; none for anything else.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Node<'a>)> {
        self.entries().iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// The first value at or below this one of which `find` makes something.
    pub fn search<'n, T>(&'n self, find: &impl Fn(&'n Node<'a>) -> Option<T>) -> Option<T> {
        let mut children = self.entries().iter().map(|(_, value)| value).chain(self.items());
        find(self).or_else(|| children.find_map(|child| child.search(find)))
    }

    /// Like [`Self::search`], for a document that may be large and of no interest. It lends no value for longer than
    /// one call of `find`, and so takes next to no memory.
    pub fn scan<T>(&self, find: &impl Fn(&Node<'_>) -> Option<T>) -> Option<T> {
        find(self).or_else(|| self.find_child(|_, child| child.scan(find)))
    }

    /// Looks through a mapping's keys and values, as sparingly as [`Self::scan`].
    pub fn find_field<T>(&self, find: impl FnMut(&str, &Node<'_>) -> Option<T>) -> Option<T> {
        if self.is_map() { self.find_child(find) } else { None }
    }

    /// Whether this is a list with such an item, as sparingly as [`Self::scan`].
    pub fn has_item(&self, mut fits: impl FnMut(&Node<'_>) -> bool) -> bool {
        self.is_list() && self.find_child(|_, item| fits(item).then_some(())).is_some()
    }

    pub(crate) fn for_each_item(&self, mut visit: impl FnMut(&Node<'_>)) {
        self.has_item(|item| {
            visit(item);
            false
        });
    }

    fn find_child<T>(&self, mut find: impl FnMut(&str, &Node<'_>) -> Option<T>) -> Option<T> {
        match &self.value {
            Value::Scalar(..) => None,
            Value::List(items) => items.iter().find_map(|item| find("", item)),
            Value::Map(entries) => entries.iter().find_map(|(key, value)| find(key, value)),
            Value::Packed(packed) => packed.find_child(find),
        }
    }

    pub(crate) fn entries(&self) -> &[Entry<'a>] {
        match &self.value {
            Value::Map(entries) => entries,
            Value::Packed(packed) if packed.is_map => packed.entries(),
            _ => &[],
        }
    }

    /// Whether this says for itself what kind of object it is, and so can be handled before its list ends.
    pub(crate) fn names_its_kind(&self) -> bool {
        self.get("kind").is_some() && self.get("apiVersion").is_some()
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.value {
            Value::Scalar(Scalar::Null, _) => "null",
            Value::Scalar(Scalar::Bool(_), _) => "a boolean",
            Value::Scalar(Scalar::Number, _) => "a number",
            Value::Scalar(Scalar::Text, _) => "a string",
            _ if self.is_map() => "a mapping",
            _ => "a list",
        }
    }
}

/// In YAML 1.1 a leading zero makes a number octal, and underscores mean nothing.
fn number(text: &str) -> Option<serde_json::Value> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (-1, digits));
    let mut prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let whole = prefixes.find_map(|(prefix, radix)| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok());
    let whole = whole.and_then(|whole| serde_json::Number::from_i128(sign * i128::from(whole)));
    whole.or_else(|| serde_json::Number::from_f64(text.parse().ok()?)).map(Into::into)
}

/// Text that is not well-formed, or is past a limit.
#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub(crate) line: u32,
    pub(crate) message: String,
}

impl SyntaxError {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line: line_number(line), message: message.into() }
    }
}

pub(crate) fn line_number(line: usize) -> u32 {
    u32::try_from(line).unwrap_or(u32::MAX)
}

pub(crate) fn too_deep() -> String {
    format!("nested deeper than the limit of {} levels", crate::MAX_DEPTH)
}

/// Takes each self-describing item of a document's top-level `items` as soon as it is parsed, so that the tree
/// of a large `List` is never held whole.
pub(crate) type ItemSink<'s, 'a> = Option<&'s mut dyn FnMut(&Node<'a>)>;

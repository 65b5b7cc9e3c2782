//! Reads typed values out of a [`Node`] tree, collecting every problem instead of stopping at the first.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::node::{Node, Scalar, Value};
use crate::objects::with_first_document;
use crate::problem::{Location, Problem};
use crate::suggest::{closest, did_you_mean};

/// The fix for an expression that has [lost a tag](Field::lost_a_tag).
pub const QUOTE_THE_BANG: &str = "put the whole expression in quotes: YAML reads a leading `!` as a tag";

const SMALL_MAPPING: usize = 16;

/// What a key that stands twice in one mapping means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    /// An error, as in kube-apiserver's own configuration.
    Refused,
    /// The last one counts, as in a manifest that kubectl applies. It earns a warning.
    LastWins,
}

/// Collects the problems of one file.
#[derive(Debug)]
pub struct Reader {
    file: Arc<str>,
    has_lines: bool,
    /// For rendered text, where each line came from.
    sources: Option<Arc<[Location]>>,
    errors: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
}

impl Reader {
    /// A reader whose problems name `file`.
    pub fn new(file: &str) -> Self {
        let (errors, warnings) = Default::default();
        Self { file: file.into(), has_lines: true, sources: None, errors, warnings }
    }

    pub(crate) fn of_rendering(self, sources: Option<Arc<[Location]>>) -> Self {
        Self { sources, ..self }
    }

    /// A reader of text that the user never sees, so that its lines would only puzzle them.
    pub fn without_lines(name: &str) -> Self {
        Self { has_lines: false, ..Self::new(name) }
    }

    /// Another reader of the same file, which keeps its problems to itself.
    pub fn afresh(&self) -> Self {
        Self { has_lines: self.has_lines, sources: self.sources.clone(), ..Self::new(&self.file) }
    }

    /// The file's name.
    pub fn file(&self) -> &Arc<str> {
        &self.file
    }

    /// A line of the file.
    pub fn location(&self, line: u32) -> Location {
        let source = self.sources.as_ref().and_then(|all| all.get(line.saturating_sub(1) as usize).or(all.last()));
        source.cloned().unwrap_or_else(|| Location::new(&self.file, if self.has_lines { line } else { 0 }))
    }

    /// The top of a document.
    pub fn root<'a>(&'a self, node: &'a Node<'a>, repeats: Repeats) -> Field<'a> {
        Field { reader: self, repeats, node: Some(node), line: node.line, origin: Origin::File, path: Path::Root }
    }

    /// Records an error that is about more than one field.
    pub fn refuse(&self, problem: Problem) {
        self.errors.borrow_mut().push(problem);
    }

    /// Records such a warning.
    pub fn warn(&self, problem: Problem) {
        self.warnings.borrow_mut().push(problem);
    }

    /// Takes back the errors that came after the first `count`.
    pub fn take_errors_after(&self, count: usize) -> Vec<Problem> {
        let mut errors = self.errors.borrow_mut();
        let count = count.min(errors.len());
        errors.split_off(count)
    }

    /// How many errors there are so far.
    pub fn error_count(&self) -> usize {
        self.errors.borrow().len()
    }

    /// The errors and the warnings, each in the order of their lines.
    pub fn finish(self) -> (Vec<Problem>, Vec<Problem>) {
        let sorted = |problems: RefCell<Vec<Problem>>| {
            let mut problems = problems.into_inner();
            problems.sort_by_key(|problem| problem.location.line);
            problems
        };
        (sorted(self.errors), sorted(self.warnings))
    }
}

/// A place in a document, which may hold no value. As in Go, `null` reads as if the key were left out.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    reader: &'a Reader,
    repeats: Repeats,
    node: Option<&'a Node<'a>>,
    line: u32,
    origin: Origin,
    path: Path<'a>,
}

/// What a field's line is counted from.
#[derive(Debug, Clone, Copy)]
enum Origin {
    File,
    /// A block of text that starts below this line.
    Below(u32),
    /// A string on this line, whose own lines cannot be seen in the file.
    Within(u32),
}

#[derive(Debug, Clone, Copy)]
enum Path<'a> {
    Root,
    Key(&'a Field<'a>, &'a str),
    Index(&'a Field<'a>, usize),
}

/// The field's path, such as `authorizers[0].webhook.timeout`.
impl fmt::Display for Field<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path {
            Path::Root => formatter.write_str("the document"),
            Path::Key(Field { path: Path::Root, .. }, key) => formatter.write_str(key),
            Path::Key(parent, key) => write!(formatter, "{parent}.{key}"),
            Path::Index(parent, index) => write!(formatter, "{parent}[{index}]"),
        }
    }
}

impl<'a> Field<'a> {
    /// Where the field is or, if it is left out, where its parent is.
    pub fn location(&self) -> Location {
        self.reader.location(match self.origin {
            Origin::File => self.line,
            Origin::Below(start) => start.saturating_add(self.line),
            Origin::Within(line) => line,
        })
    }

    /// The value as parsed, `null` included.
    pub fn node(&self) -> Option<&'a Node<'a>> {
        self.node
    }

    /// Whether there is a value other than `null`.
    pub fn is_set(&self) -> bool {
        self.value().is_some()
    }

    /// Whether the key is there with `null`, or with nothing, after it.
    pub fn is_null(&self) -> bool {
        self.node.is_some_and(Node::is_null)
    }

    /// Whether Go would read a list of nothing here: `[]`, `null`, or no key at all.
    pub fn is_empty_list(&self) -> bool {
        self.value().is_none_or(|node| matches!(&node.value, Value::List(items) if items.is_empty()))
    }

    /// Whether YAML took the start of the value, such as a `!`, for a tag and dropped it.
    pub fn lost_a_tag(&self) -> bool {
        self.node.is_some_and(|node| node.tagged)
    }

    /// A problem with this field. The message continues a sentence that starts with the field's path.
    pub fn problem(&self, message: impl fmt::Display, fix: impl Into<String>) -> Problem {
        let message = match self.origin {
            Origin::Within(_) => format!("{self} (line {} of the text) {message}", self.line),
            Origin::File | Origin::Below(_) => format!("{self} {message}"),
        };
        Problem::new(self.location(), message, fix)
    }

    /// Records an error, worded as by [`Self::problem`].
    pub fn refuse(&self, message: impl fmt::Display, fix: impl Into<String>) {
        self.reader.refuse(self.problem(message, fix));
    }

    /// Records a warning, worded like an error.
    pub fn warn(&self, message: impl fmt::Display, fix: impl Into<String>) {
        self.reader.warn(self.problem(message, fix));
    }

    /// The reader that collects its problems.
    pub fn reader(&self) -> &'a Reader {
        self.reader
    }

    /// The field under `key`.
    pub fn get<'b>(&'b self, key: &'b str) -> Field<'b> {
        self.child(self.node.and_then(|node| node.get(key)), Path::Key(self, key))
    }

    /// The field under `key` in any case, as Go's JSON decoder finds it. Two spellings of one key are an error.
    pub fn get_ignoring_case<'b>(&'b self, key: &'b str) -> Field<'b> {
        let entries = self.node.map(Node::entries).unwrap_or_default().iter().rev();
        let mut spellings = entries.map(|(name, _)| name.as_ref()).filter(|name| name.eq_ignore_ascii_case(key));
        let last = spellings.next().unwrap_or(key);
        if let Some(other) = spellings.find(|other| *other != last) {
            self.get(last).refuse(format_args!("is also set as {other}"), "keep one");
        }
        self.get(last)
    }

    /// Reads a string that holds YAML of its own, as a ConfigMap's values do. `fix` goes with a syntax error.
    pub fn with_embedded(&self, fix: &str, read: impl FnOnce(&Field<'_>)) {
        let Some(text) = self.text() else { return };
        let is_visible = self.reader.has_lines && self.node.is_some_and(|node| node.literal);
        let origin = if is_visible { Origin::Below(self.line) } else { Origin::Within(self.line) };
        let parsed = with_first_document(&self.reader.file, text, |node| {
            read(&Field { node, line: node.map_or(1, Node::line), origin, ..*self });
        });
        if let Err(Problem { location, message, .. }) = parsed {
            Field { line: location.line, origin, ..*self }.refuse(format_args!("cannot be read: {message}"), fix);
        }
    }

    /// Checks that this is left out, or is a mapping with no keys but `known`. False if it is of another type.
    pub fn expect_keys(&self, known: &[&str]) -> bool {
        for (key, field) in self.entries().filter(|(key, _)| !known.contains(key)) {
            let fix = match closest(key, known.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("remove it, or check its indentation; the fields here are {}", known.join(", ")),
            };
            field.refuse("is not a known field", fix);
        }
        self.value().is_none_or(Node::is_map)
    }

    /// Checks that this is left out, or is a mapping with any keys.
    pub fn expect_map(&self) {
        self.typed("a mapping", |node| node.is_map().then_some(()));
    }

    /// A mapping's keys and values, in order.
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Field<'_>)> {
        let entries = self.typed("a mapping", |node| node.is_map().then(|| node.entries())).unwrap_or_default();
        let fields = entries.iter().map(|(key, node)| (key.as_ref(), self.child(Some(node), Path::Key(self, key))));
        // Nearly every mapping is small, and comparing a few keys is quicker than hashing them.
        let mut seen = HashSet::new();
        let mut is_repeat = |position: usize, key: &'a str| match entries.len() {
            ..=SMALL_MAPPING => entries.iter().take(position).any(|(earlier, _)| earlier == key),
            _ => !seen.insert(key),
        };
        for (_, (_, repeated)) in fields.clone().enumerate().filter(|(position, (key, _))| is_repeat(*position, key)) {
            match self.repeats {
                Repeats::Refused => repeated.refuse("is set twice", "keep one; a `<<` merge counts as setting it"),
                Repeats::LastWins => repeated.warn("is set twice, and only the last one counts", "keep one"),
            }
        }
        fields
    }

    /// A list's items.
    pub fn items(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        let items = self.typed("a list", |node| node.is_list().then(|| node.items()));
        let items = items.unwrap_or_default().iter().enumerate();
        items.map(|(index, node)| self.child(Some(node), Path::Index(self, index)))
    }

    /// A string; `None` if it is left out or, with an error, of another type.
    pub fn text(&self) -> Option<&'a str> {
        self.typed("a string", Node::as_str)
    }

    /// A string or a number as it was written, so that an unquoted ID keeps its leading zeros.
    pub fn raw_text(&self) -> Option<&'a str> {
        self.typed("a string", |node| match &node.value {
            Value::Scalar(Scalar::Text | Scalar::Number, text) => Some(text.as_ref()),
            _ => None,
        })
    }

    /// Any scalar as it was written, for YAML 1.2, which leaves words such as `no` and `on` unquoted.
    pub fn written(&self) -> Option<&'a str> {
        self.typed("a string", |node| if let Value::Scalar(_, text) = &node.value { Some(text.as_ref()) } else { None })
    }

    /// A string that must be there and not be empty.
    pub fn required_text(&self, fix: &str) -> Option<&'a str> {
        if self.value().is_none_or(|node| node.as_str() == Some("")) {
            self.refuse("is required", fix);
            return None;
        }
        self.text()
    }

    /// A list of strings, in which `null` is the empty string, as in Go.
    pub fn strings(&self) -> Vec<String> {
        self.items().map(|item| item.text().unwrap_or_default().to_owned()).collect()
    }

    /// A boolean; `None` if it is left out or, with an error, of another type.
    pub fn boolean(&self) -> Option<bool> {
        self.typed("a boolean", Node::as_bool)
    }

    /// The meaning of a required word that must be among `choices`.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let word = self.value().and_then(Node::as_str);
        if let Some((_, meaning)) = choices.iter().find(|(name, _)| Some(*name) == word) {
            return Some(*meaning);
        }
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let word = self.required_text(&format!("set it to {}", names.join(" or ")))?;
        self.refuse(format_args!("cannot be {word:?}"), did_you_mean(word, &names));
        None
    }

    fn value(&self) -> Option<&'a Node<'a>> {
        self.node.filter(|node| !node.is_null())
    }

    fn child<'b>(&'b self, node: Option<&'b Node<'b>>, path: Path<'b>) -> Field<'b> {
        Field { node, line: node.map_or(self.line, Node::line), path, ..*self }
    }

    fn typed<T>(&self, wanted: &str, read: impl FnOnce(&'a Node<'a>) -> Option<T>) -> Option<T> {
        let node = self.value()?;
        let value = read(node);
        if value.is_none() {
            let fix = match (wanted, &node.value) {
                ("a string", Value::Scalar(Scalar::Bool(_) | Scalar::Number, text)) => format!("quote it: \"{text}\""),
                ("a string", _) if node.is_map() => "put it in quotes if it holds a colon or braces".to_owned(),
                ("a boolean", _) => "write true or false, without quotes".to_owned(),
                ("a list", Value::Scalar(..)) => "put it in square brackets".to_owned(),
                ("a list", _) if node.is_map() => "start each item with `- `".to_owned(),
                _ => format!("write {wanted} here, and check the indentation"),
            };
            self.refuse(format_args!("must be {wanted}, but is {}", node.type_name()), fix);
        }
        value
    }
}

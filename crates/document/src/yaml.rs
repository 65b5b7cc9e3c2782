//! Builds [`Node`]s from YAML events, within the limits on depth and alias expansion.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};

use crate::node::{ItemSink, Node, Scalar, SyntaxError, Value, line_number, too_deep};
use crate::packed::Children;
use crate::{MAX_DEPTH, dialect, scalar};

/// Aliases may add this many bytes, plus [`ALIAS_GROWTH`] times the text's own length.
const ALIAS_ALLOWANCE: usize = 32 << 20;
const ALIAS_GROWTH: usize = 8;

/// What `!!` stands for.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// What a subtree would take with its aliases expanded.
#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    height: usize,
}

impl Extent {
    fn of_one_node(text_length: usize) -> Self {
        Self { bytes: size_of::<Node>().saturating_add(text_length), height: 0 }
    }

    fn add_child(&mut self, child: Extent) {
        self.bytes = self.bytes.saturating_add(child.bytes);
        self.height = self.height.max(child.height + 1);
    }
}

type Measured<'a> = (Node<'a>, Extent);

pub(crate) struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Measured<'a>>,
    alias_budget: usize,
    line: usize,
    text: &'a str,
    /// Where the last scalar ended, in bytes.
    read_to: usize,
    open_brackets: usize,
}

impl<'a> Documents<'a> {
    pub(crate) fn new(text: &'a str) -> Result<Self, SyntaxError> {
        dialect::check_start(text)?;
        Ok(Self {
            text,
            read_to: 0,
            open_brackets: 0,
            parser: parser(text),
            anchors: HashMap::new(),
            alias_budget: text.len().saturating_mul(ALIAS_GROWTH).saturating_add(ALIAS_ALLOWANCE),
            line: 1,
        })
    }

    pub(crate) fn next(&mut self, sink: ItemSink<'_, 'a>) -> Result<Option<Node<'a>>, SyntaxError> {
        loop {
            match self.event()? {
                Event::StreamEnd => return Ok(None),
                Event::DocumentStart(..) => break,
                _ => {}
            }
        }
        self.anchors.clear();
        let first = self.event()?;
        let (root, _) = self.node(first, 0, sink)?;
        // Text left over after the root is reported only when the end is asked for.
        self.event()?;
        Ok(Some(root))
    }

    fn event(&mut self) -> Result<Event<'a>, SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                self.check_tabs(&event, &span)?;
                Ok(event)
            }
            Some(Err(error)) => {
                let message = match error.kind() {
                    ErrorKind::RecursionLimitExceeded => too_deep(),
                    _ => format!("not valid YAML: {}", error.info()),
                };
                Err(SyntaxError::new(error.marker().line(), message))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn check_tabs(&mut self, event: &Event<'_>, span: &Span) -> Result<(), SyntaxError> {
        let (opens, closes) = bracket(event, self.open_brackets);
        if let Some(bytes) = span.byte_range().filter(|_| opens || closes || matches!(event, Event::Scalar(..))) {
            if self.open_brackets == 0
                && self.text.get(self.read_to..bytes.start).is_some_and(dialect::has_tab_as_indentation)
            {
                return Err(self.error("not valid YAML: a tab is used for indentation"));
            }
            self.read_to = bytes.end;
        }
        self.open_brackets = self.open_brackets + usize::from(opens) - usize::from(closes);
        Ok(())
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.line, message)
    }

    fn node(&mut self, event: Event<'a>, depth: usize, sink: ItemSink<'_, 'a>) -> Result<Measured<'a>, SyntaxError> {
        let (anchor, measured) = match event {
            Event::Alias(anchor) => return self.alias(anchor, depth),
            Event::Scalar(text, style, anchor, tag) => (anchor, self.scalar(text, style, tag.as_deref())?),
            Event::SequenceStart(..) | Event::MappingStart(..) if depth >= MAX_DEPTH => {
                return Err(self.error(too_deep()));
            }
            Event::SequenceStart(_, anchor, tag) => {
                let (list, extent) = self.list(depth, sink.filter(|_| depth == 1))?;
                let tagged = tag.is_some_and(|tag| tag.suffix_in_namespace(STANDARD_TAGS).is_none());
                (anchor, (Node { tagged, ..list }, extent))
            }
            Event::MappingStart(_, anchor, _) => (anchor, self.map(depth, sink.filter(|_| depth == 0))?),
            _ => return Err(self.error("not valid YAML: a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(measured)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Measured<'a>, SyntaxError> {
        let (node, extent) =
            self.anchors.get(&anchor).cloned().ok_or_else(|| self.error("an alias refers to a value that holds it"))?;
        if depth + extent.height > MAX_DEPTH {
            return Err(self.error(too_deep()));
        }
        self.alias_budget = self.alias_budget.checked_sub(extent.bytes).ok_or_else(|| {
            let allowance = ALIAS_ALLOWANCE >> 20;
            self.error(format!("aliases expand past the limit of {allowance} MiB plus {ALIAS_GROWTH} times the file"))
        })?;
        Ok((node, extent))
    }

    fn scalar(
        &self,
        mut text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Measured<'a>, SyntaxError> {
        let standard_tag = tag.and_then(|tag| tag.suffix_in_namespace(STANDARD_TAGS));
        let kind = match (standard_tag.as_deref(), tag) {
            (Some("binary"), _) => {
                let bytes = BASE64_STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| self.error("a !!binary value is not base64"))?;
                text = String::from_utf8_lossy(&bytes).into_owned().into();
                Scalar::Text
            }
            (Some(name @ ("null" | "bool" | "int" | "float")), _) => match (name, scalar::resolve(&text)) {
                ("null", kind @ Scalar::Null)
                | ("bool", kind @ Scalar::Bool(_))
                | ("int" | "float", kind @ Scalar::Number) => kind,
                _ => return Err(self.error(format!("the value does not fit its tag !!{name}"))),
            },
            (_, None) if style == ScalarStyle::Plain => scalar::resolve(&text),
            _ => Scalar::Text,
        };
        let extent = Extent::of_one_node(text.len());
        let tagged = tag.is_some() && standard_tag.is_none();
        let literal = style == ScalarStyle::Literal;
        Ok((Node { tagged, literal, ..Node::new(line_number(self.line), Value::Scalar(kind, text)) }, extent))
    }

    fn list(&mut self, depth: usize, mut sink: ItemSink<'_, 'a>) -> Result<Measured<'a>, SyntaxError> {
        let line = line_number(self.line);
        let (mut items, mut extent) = (Children::of_list(), Extent::of_one_node(0));
        loop {
            let (item, item_extent) = match self.event()? {
                Event::SequenceEnd => return Ok((items.finish(line), extent)),
                event => self.node(event, depth + 1, None)?,
            };
            extent.add_child(item_extent);
            match &mut sink {
                Some(sink) if item.names_its_kind() => sink(&item),
                _ => items.push_item(item),
            }
        }
    }

    fn map(&mut self, depth: usize, mut sink: ItemSink<'_, 'a>) -> Result<Measured<'a>, SyntaxError> {
        let line = line_number(self.line);
        let (mut entries, mut extent) = (Children::of_map(), Extent::of_one_node(0));
        loop {
            let event = self.event()?;
            let is_merge = is_merge_key(&event);
            let (key, key_extent) = match event {
                Event::MappingEnd => return Ok((entries.finish(line), extent)),
                event => self.node(event, depth + 1, None)?,
            };
            let name = match key.value {
                Value::Scalar(Scalar::Bool(value), _) => Cow::Borrowed(if value { "true" } else { "false" }),
                Value::Scalar(Scalar::Text | Scalar::Number, name) => name,
                _ => return Err(self.error(format!("not valid YAML: {} cannot be a key", key.type_name()))),
            };
            let event = self.event()?;
            let (mut value, value_extent) = self.node(event, depth + 1, sink.take_if(|_| name == "items"))?;
            extent.add_child(key_extent);
            extent.add_child(value_extent);
            if is_merge {
                self.merge(&value, &mut entries)?;
            } else {
                value.line = key.line;
                entries.push((name, value));
            }
        }
    }

    /// The last of a repeated key counts, and the first mapping of a merged list wins, hence the reversal.
    fn merge(&self, merged: &Node<'a>, entries: &mut Children<'a>) -> Result<(), SyntaxError> {
        let maps = if merged.is_list() { merged.items() } else { std::slice::from_ref(merged) };
        for map in maps.iter().rev() {
            if !map.is_map() {
                return Err(self.error("not valid YAML: `<<` takes a mapping or a list of mappings"));
            }
            map.entries().iter().for_each(|entry| entries.push(entry.clone()));
        }
        Ok(())
    }
}

pub(crate) fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    // Kubernetes accepts a closing bracket or a quoted continuation that YAML 1.2 calls under-indented.
    options.strict_indentation = false;
    options.block_scalar_eof_without_line_feed = true;
    Parser::new_from_str_with_options(text, options)
}

/// Kubernetes takes a bare `!` for no tag at all here, even before quotes.
fn is_merge_key(event: &Event<'_>) -> bool {
    let Event::Scalar(text, style, _, tag) = event else { return false };
    let merges = |tag: &Tag| {
        tag.parts() == ("", "!") || tag.suffix_in_namespace(STANDARD_TAGS).is_some_and(|name| name == "merge")
    };
    text == "<<" && tag.as_deref().map_or(*style == ScalarStyle::Plain, merges)
}

/// Whether an event opens a bracket, and whether it closes one.
fn bracket(event: &Event<'_>, open_brackets: usize) -> (bool, bool) {
    let opens =
        matches!(event, Event::SequenceStart(StructureStyle::Flow, ..) | Event::MappingStart(StructureStyle::Flow, ..));
    (opens, open_brackets > 0 && matches!(event, Event::SequenceEnd | Event::MappingEnd))
}

/// Kubernetes lets a tab start a line inside brackets, where it means no more than a space. The parser does not.
pub(crate) fn untab_brackets(text: &str) -> Cow<'_, str> {
    if !text.contains("\n\t") {
        return text.into();
    }
    let spaced = text.replace("\n\t", "\n ");
    let (mut events, mut mended, mut open_brackets) = (parser(&spaced), String::new(), 0);
    while let Some(Ok((event, span))) = events.next_event() {
        let source = if open_brackets > 0 { &spaced } else { text };
        mended.extend(span.byte_range().and_then(|bytes| source.get(mended.len()..bytes.end)));
        let (opens, closes) = bracket(&event, open_brackets);
        open_brackets = open_brackets + usize::from(opens) - usize::from(closes);
    }
    mended.extend(text.get(mended.len()..));
    mended.into()
}

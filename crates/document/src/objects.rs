//! From a file's text to the Kubernetes-style objects in it.

use std::sync::Arc;

use crate::field::{Field, Reader, Repeats};
use crate::node::{Node, SyntaxError};
use crate::problem::{Location, Problem};
use crate::{dialect, json, yaml};

/// A document or list item, and what it says it is. Either string is empty where it does not say.
#[derive(Debug, Clone, Copy)]
pub struct Object<'a> {
    /// Its `apiVersion`, or that of its typed list.
    pub api_version: &'a str,
    /// Its `kind`, or the one that its typed list implies.
    pub kind: &'a str,
    /// The whole object.
    pub node: &'a Node<'a>,
}

impl<'a> Object<'a> {
    /// Reads `apiVersion` and `kind` off a document.
    pub fn of(node: &'a Node<'a>) -> Self {
        let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default();
        Self { api_version: text("apiVersion"), kind: text("kind"), node }
    }

    /// One of its `items`. The API server leaves both labels out of those of a typed list such as RoleBindingList.
    fn item(&self, node: &'a Node<'a>) -> Self {
        let (mut item, implied) = (Self::of(node), self.kind.strip_suffix("List").unwrap_or(self.kind));
        if item.kind.is_empty() {
            item.kind = implied;
        }
        if item.api_version.is_empty() && !implied.is_empty() {
            item.api_version = self.api_version;
        }
        item
    }

    /// Its `metadata.name`, or an empty string.
    pub fn name(&self) -> &'a str {
        self.metadata("name").unwrap_or_default()
    }

    /// Its `metadata.namespace`, unless that is empty.
    pub fn namespace(&self) -> Option<&'a str> {
        self.metadata("namespace").filter(|namespace| !namespace.is_empty())
    }

    fn metadata(&self, key: &str) -> Option<&'a str> {
        self.node.get("metadata")?.get(key)?.as_str()
    }

    /// The API group: what stands before the slash in `apiVersion`.
    pub fn group(&self) -> &'a str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

/// Calls `visit` for each document of a YAML or JSON stream, and for each item of a list in place of the list.
/// Empty documents are passed over.
pub fn for_each_object(file: &Arc<str>, text: &str, mut visit: impl FnMut(Object<'_>)) -> Result<(), Problem> {
    visit_documents(text, &mut visit).map_err(|error| locate(error, file, text))
}

/// The first document alone, as kube-apiserver reads its own configuration. What follows it is not looked at.
pub fn with_first_document<T>(
    file: &Arc<str>,
    text: &str,
    read: impl FnOnce(Option<&Node<'_>>) -> T,
) -> Result<T, Problem> {
    let result = match json::only_value(text) {
        Some(value) => json::parse(value, &json::Lines::new(text), None).map(|node| read(Some(&node))),
        None => {
            let text = dialect::plain_line_breaks(text);
            let text = yaml::untab_brackets(&text);
            yaml::Documents::new(&text).and_then(|mut documents| documents.next(None)).map(|node| read(node.as_ref()))
        }
    };
    result.map_err(|error| locate(error, file, text))
}

/// Reads one of kube-apiserver's own configuration files, which must start with a document of `kind`.
pub fn read_configuration<T>(
    reader: &Reader,
    text: &str,
    kind: &str,
    read: impl FnOnce(&Field<'_>) -> T,
) -> Result<T, Problem> {
    if text.trim_start().starts_with('{') && !is_json(text) {
        let message = "kube-apiserver reads a file that starts with `{` as one JSON object, and this is none";
        return Err(Problem::new(reader.location(1), message, "write strict JSON, or YAML without the outer braces"));
    }
    let value = with_first_document(reader.file(), text, |node| {
        Some(read(&reader.root(node.filter(|node| !node.is_null())?, Repeats::Refused)))
    })?;
    let message = "the first document is empty, and only that one counts";
    value.ok_or_else(|| Problem::new(reader.location(1), message, format!("start the file with an {kind}")))
}

/// Checks the `apiVersion` and `kind` of such a file.
pub fn expect_configuration(root: &Field<'_>, kind: &str) {
    root.get("apiVersion").one_of(&[
        ("apiserver.config.k8s.io/v1", ()),
        ("apiserver.config.k8s.io/v1beta1", ()),
        ("apiserver.config.k8s.io/v1alpha1", ()),
    ]);
    root.get("kind").one_of(&[(kind, ())]);
}

/// Whether the text is exactly one JSON object.
pub fn is_json(text: &str) -> bool {
    json::only_value(text).is_some()
}

fn visit_documents(text: &str, visit: &mut dyn FnMut(Object<'_>)) -> Result<(), SyntaxError> {
    if let Some(values) = json::split(text) {
        let lines = json::Lines::new(text);
        for value in values {
            let root = json::parse(value, &lines, Some(&mut |item| unwrap_lists(Object::of(item), visit)))?;
            visit_root(Object::of(&root), visit)?;
        }
        return Ok(());
    }
    let text = dialect::bare_separators(text);
    let text = dialect::plain_line_breaks(&text);
    let text = yaml::untab_brackets(&text);
    let mut documents = yaml::Documents::new(&text)?;
    while let Some(root) = documents.next(Some(&mut |item| unwrap_lists(Object::of(item), visit)))? {
        visit_root(Object::of(&root), visit)?;
    }
    Ok(())
}

/// kubectl applies a document's `items` whatever its kind is, so an unrelated kind must not hide them.
fn visit_root(root: Object<'_>, visit: &mut dyn FnMut(Object<'_>)) -> Result<(), SyntaxError> {
    // Two objects with no separator between them read as the second alone, and the first would vanish.
    if let Some(line) = root.node.line_of_repeat("kind") {
        let message = "kind is set twice, so an object would be lost: put a line of `---` between the two".to_owned();
        return Err(SyntaxError { line, message });
    }
    // Only the last would count, and the items of the first have been visited by now.
    if let Some(line) = root.node.line_of_repeat("items") {
        return Err(SyntaxError { line, message: "items is set twice: keep one".to_owned() });
    }
    if let Some(items) = root.node.get("items").filter(|_| !root.kind.ends_with("List")) {
        items.for_each_item(|item| {
            if item.names_its_kind() || item.get("metadata").is_some() {
                unwrap_lists(root.item(item), visit);
            }
        });
    }
    unwrap_lists(root, visit);
    Ok(())
}

fn unwrap_lists(object: Object<'_>, visit: &mut dyn FnMut(Object<'_>)) {
    let is_list = |items: &&Node| items.is_null() || items.is_list();
    match object.node.get("items").filter(is_list) {
        Some(items) if object.kind.ends_with("List") => {
            items.for_each_item(|item| unwrap_lists(object.item(item), visit));
        }
        _ if object.node.is_null() => {}
        _ => visit(object),
    }
}

fn locate(error: SyntaxError, file: &Arc<str>, text: &str) -> Problem {
    let line_index = usize::try_from(error.line).unwrap_or(usize::MAX).saturating_sub(1);
    let nearby = || text.lines().skip(line_index.saturating_sub(2)).take(3);
    let fix = if nearby().any(|line| line.contains("{{")) {
        Some(
            "this looks like an unrendered Helm template: name the folder of its chart, or pipe `helm template` into `-f -`",
        )
    } else if nearby().any(|line| line.contains("${")) {
        Some("this looks like a template: fill in its ${...} placeholders, as envsubst does")
    } else if nearby().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
        Some("indent with spaces, not tabs")
    } else if nearby().any(|line| line.contains(": !")) {
        Some("put quotes around a value that starts with `!`, which YAML otherwise reads as a tag")
    } else if nearby().any(|line| [": *", "[*", ", *", "- *"].iter().any(|start| line.contains(start))) {
        Some("unless it is meant as an alias, put quotes around a value that starts with `*`")
    } else {
        None
    };
    Problem { location: Location::new(file, error.line), message: error.message, fix: fix.map(str::to_owned) }
}

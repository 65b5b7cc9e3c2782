//! Tells from which line of which file each line of a rendered document came.

use std::collections::HashMap;
use std::sync::Arc;

use keelgate_document::{Location, Node, Object, for_each_object, with_first_document};

/// The documents of a program's output.
pub(super) fn split(output: &str) -> impl Iterator<Item = &str> {
    output.strip_prefix("---\n").unwrap_or(output).split("\n---\n").filter(|text| !text.trim().is_empty())
}

/// Pairs each line of a document with the next line of its template that starts alike. A line that the template
/// computes is taken to come from the one after the last pair.
pub(super) fn of_template(document: &str, file: &Arc<str>, template: &str) -> Arc<[Location]> {
    /// How far ahead a pair is looked for, which keeps the work linear.
    const MAX_SKIPPED: usize = 200;
    let lines: Vec<&str> = template.lines().map(str::trim).collect();
    let fits = |written: &str, rendered: &str| match written.split_once("{{") {
        Some((start, _)) => start.len() > 2 && rendered.starts_with(start),
        None => !written.is_empty() && written == rendered,
    };
    // In a template of several objects, the search starts at the document that has this `kind`.
    let kind = document.lines().find(|line| line.starts_with("kind:")).unwrap_or_default();
    let of_kind = template.lines().position(|line| line.trim_end() == kind).unwrap_or_default();
    let mut next = lines.iter().take(of_kind).rposition(|line| line.starts_with("---")).unwrap_or_default();
    let locate = |rendered: &str| {
        let skipped = lines.iter().skip(next).take(MAX_SKIPPED).position(|line| fits(line, rendered.trim()));
        next += skipped.map_or(0, |count| count + 1);
        let number = (next + usize::from(skipped.is_none())).min(lines.len()).max(1);
        Location::new(file, u32::try_from(number).unwrap_or(u32::MAX))
    };
    document.lines().map(locate).collect()
}

/// A value of a source file, with only what is needed to pair it with a rendered one.
struct Written {
    line: u32,
    json: serde_json::Value,
    fields: HashMap<String, Written>,
    items: Vec<Written>,
}

impl Written {
    /// Findings point no deeper than a value in a rule of a role.
    const MAX_DEPTH: usize = 4;

    fn of(node: &Node<'_>, depth: usize, is_item: bool) -> Self {
        let is_deep = depth >= Self::MAX_DEPTH;
        let fields =
            node.fields().filter(|_| !is_deep).map(|(key, it)| (key.to_owned(), Self::of(it, depth + 1, false)));
        let items = node.items().iter().filter(|_| !is_deep).map(|it| Self::of(it, depth + 1, true));
        let json = if is_item { node.to_json() } else { serde_json::Value::Null };
        Self { line: node.line(), json, fields: fields.collect(), items: items.collect() }
    }
}

/// The objects of one file by their kind, each with its name.
type ByKind = HashMap<String, Vec<(String, Written)>>;

/// The objects of the files that went into one Kustomization, and the items that its patches add.
pub(super) struct KustomizeSources {
    root: Location,
    objects: HashMap<Arc<str>, ByKind>,
    patched: HashMap<String, Location>,
}

impl KustomizeSources {
    /// What cannot be traced points at `root`.
    pub(super) fn new(root: Location) -> Self {
        Self { root, objects: HashMap::new(), patched: HashMap::new() }
    }

    /// Notes the mappings of a patch, or of a Kustomization whose `|` blocks hold patches.
    pub(super) fn add_patches(&mut self, file: &Arc<str>, text: &str) {
        _ = for_each_object(file, text, |object| self.add_patch(object.node, file, 0));
    }

    fn add_patch(&mut self, node: &Node<'_>, file: &Arc<str>, offset: u32) {
        if let Some(inner) = node.as_str().filter(|text| offset == 0 && text.contains('\n')) {
            _ = for_each_object(file, inner, |object| self.add_patch(object.node, file, node.line()));
        } else if node.get("verbs").or(node.get("kind")).is_some() {
            self.patched.insert(canonical(node), Location::new(file, offset.saturating_add(node.line())));
        }
        node.fields().map(|(_, it)| it).chain(node.items()).for_each(|child| self.add_patch(child, file, offset));
    }

    /// The lines of a rendered document. `source` gives the name and text of the file that its origin annotation names.
    pub(super) fn lines_of(
        &mut self,
        document: &str,
        source: impl FnOnce(&str) -> Option<(Arc<str>, Arc<String>)>,
    ) -> Arc<[Location]> {
        let mut lines = vec![None; document.lines().count()];
        _ = with_first_document(&Arc::clone(&self.root.file), document, |node| {
            let (node, object) = (node?, Object::of(node?));
            let origin = node.at(&["metadata", "annotations", "config.kubernetes.io/origin"])?.as_str()?;
            let (file, text) = source(origin.lines().find_map(|line| line.strip_prefix("path: "))?)?;
            self.objects.entry(Arc::clone(&file)).or_insert_with(|| objects_of(&file, &text));
            // A prefix or a suffix may have been added to the name.
            let of_kind = self.objects.get(&file)?.get(object.kind)?;
            let namesakes = of_kind.iter().rev().filter(|(name, _)| object.name().contains(name));
            let fit = |(name, it): &&(String, Written)| (name.len(), has_same_lists(node, it));
            let written = namesakes.max_by_key(fit).or(of_kind.first().filter(|_| of_kind.len() == 1))?;
            self.pair(node, &written.1, &file, &mut lines);
            Some(())
        });
        let mut last = self.root.clone();
        let carry = |found: Option<Location>| {
            last = found.unwrap_or_else(|| last.clone());
            last.clone()
        };
        lines.into_iter().map(carry).collect()
    }

    fn pair(&self, node: &Node<'_>, written: &Written, file: &Arc<str>, lines: &mut [Option<Location>]) {
        mark(lines, node, Location::new(file, written.line));
        for (key, value) in node.fields() {
            match written.fields.get(key) {
                Some(inner) => self.pair(value, inner, file, lines),
                None => mark(lines, value, Location::new(file, written.line)),
            }
        }
        for (index, item) in node.items().iter().enumerate().filter(|_| !written.json.is_array()) {
            let json = item.to_json();
            let at_index = written.items.get(index);
            let same =
                at_index.filter(|it| it.json == json).or_else(|| written.items.iter().find(|it| it.json == json));
            let of_patch = || item.is_map().then(|| self.patched.get(&canonical(item))).flatten();
            match (same, at_index.filter(|_| written.items.len() == node.items().len())) {
                (None, _) if of_patch().is_some() => {
                    of_patch().into_iter().for_each(|it| mark(lines, item, it.clone()))
                }
                (Some(found), _) | (None, Some(found)) => self.pair(item, found, file, lines),
                (None, None) => mark(lines, item, self.root.clone()),
            }
        }
    }
}

/// An item and its first key share a line, and the item, which comes first, keeps it.
fn mark(lines: &mut [Option<Location>], node: &Node<'_>, location: Location) {
    if let Some(slot) = lines.get_mut(node.line().saturating_sub(1) as usize) {
        slot.get_or_insert(location);
    }
}

/// Whether the rules and subjects agree, which tells apart objects of the same name in different namespaces.
fn has_same_lists(node: &Node<'_>, written: &Written) -> bool {
    ["rules", "subjects"].iter().all(|key| {
        let own = node.get(key).into_iter().flat_map(Node::items).map(Node::to_json);
        own.eq(written.fields.get(*key).into_iter().flat_map(|it| &it.items).map(|it| it.json.clone()))
    })
}

fn objects_of(file: &Arc<str>, text: &str) -> HashMap<String, Vec<(String, Written)>> {
    let mut by_kind: HashMap<String, Vec<_>> = HashMap::new();
    _ = for_each_object(file, text, |object| {
        by_kind.entry(object.kind.into()).or_default().push((object.name().into(), Written::of(object.node, 0, false)));
    });
    by_kind
}

fn canonical(node: &Node<'_>) -> String {
    let mut json = node.to_json();
    json.sort_all_objects();
    json.to_string()
}

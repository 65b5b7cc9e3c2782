//! What a server refuses among its Policy files because it renders nothing, and would enforce less than was meant.

use keelgate_document::{Node, Object, Reader, Repeats, find_placeholder};

/// The fields with which a Kustomization only packs the files beside it, as into the ConfigMap that a server mounts.
const PACKING: [&str; 11] = [
    "apiVersion",
    "kind",
    "metadata",
    "namespace",
    "resources",
    "configMapGenerator",
    "secretGenerator",
    "generatorOptions",
    "labels",
    "commonLabels",
    "commonAnnotations",
];
const RENDER_FIRST: &str = "render it first, and give policyFiles the result";

/// Refuses a Policy that still has a placeholder, with which its rule would match nobody.
pub(crate) fn refuse_template(object: Object<'_>, reader: &Reader) {
    if let Some((line, placeholder)) = placeholder_in_policy(object) {
        let message = format!("the Policy is a template: it has {placeholder}");
        reader.refuse(keelgate_document::Problem::new(reader.location(line), message, RENDER_FIRST));
    }
}

/// The first placeholder in what a Policy's rules match, with its line. A reason is only prose.
pub fn placeholder_in_policy<'a>(object: Object<'a>) -> Option<(u32, &'a str)> {
    let rules = object.node.get("rules").filter(|_| object.kind == "Policy")?.items();
    let mut parts = rules.iter().flat_map(|rule| ["match", "except", "when"].map(|key| rule.get(key))).flatten();
    parts.find_map(|part| {
        part.search(&|node: &'a Node<'a>| {
            let text = node.as_str()?;
            Some((node.line(), text.get(find_placeholder(text)?).filter(|it| it.starts_with("${"))?))
        })
    })
}

/// Refuses a document that holds, changes or brings in a Policy without being one, and says whether it did.
pub(crate) fn refuse_unrendered(object: Object<'_>, reader: &Reader) -> bool {
    let root = reader.root(object.node, Repeats::LastWins);
    let is_policy = |node: &Node<'_>| {
        let as_text = node.as_str().is_some_and(|text| text.contains("keelgate/v") && text.contains("effect"));
        (as_text || (Object::of(node).api_version.starts_with("keelgate/") && Object::of(node).kind == "Policy"))
            .then_some(())
    };
    let is_far = |entry: &Node<'_>| {
        entry.as_str().is_none_or(|path| path.contains("..") || path.contains(':') || path.contains(".com/"))
    };
    let does_more = || {
        object.node.fields().any(|(key, _)| !PACKING.contains(&key))
            || object.node.get("resources").is_some_and(|all| all.items().iter().any(is_far))
    };
    if object.group() == "kustomize.config.k8s.io" && does_more() {
        root.refuse("is a Kustomization, which a server does not build", RENDER_FIRST);
    } else if object.node.scan(&is_policy).is_some() {
        root.refuse("has a Policy inside it, which a server does not take out", "give that Policy a file of its own");
    } else {
        return false;
    }
    true
}

//! Finds whole manifests that a Kustomization or a chart claims, but that no rendering applies.
//!
//! A file that is listed as a patch, or lies in a library chart, is normally not read by itself. Kustomize does not
//! deploy a patch that matches nothing, and Helm renders no template of a library, but `kubectl apply -R` on their
//! folder does. Listing a manifest as such a patch must therefore not hide what it grants.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use keelgate_document::{Input, Origin};
use serde_json::Value;

use super::job::Outcome;
use super::manifest::{at, documents, items_at, text_at};
use super::walk;
use super::workspace::Workspace;

/// The auxiliary files of these outcomes that grant something which none of the outcomes holds.
pub(super) fn manifests<'o>(
    workspace: &Workspace<'_>,
    outcomes: impl Iterator<Item = &'o Outcome> + Clone,
) -> Vec<Input> {
    let auxiliary: HashSet<&PathBuf> = outcomes.clone().flat_map(|outcome| &outcome.auxiliary).collect();
    let listed = workspace.files.get().filter(|_| !auxiliary.is_empty()).into_iter().flatten();
    let mut candidates = Vec::new();
    for path in listed.filter(|path| crate::is_input(path) && auxiliary.contains(&walk::real(path))) {
        let Ok(text) = workspace.text(path) else { continue };
        let input = Input::of_file(&workspace.name(path), text, workspace.place(path), Origin::Unlisted);
        let grants = grants_in(&input.name, &input.text);
        candidates.extend((!grants.is_empty()).then_some((input, grants)));
    }
    if candidates.is_empty() {
        return Vec::new();
    }
    let mut rendered: HashMap<String, Vec<Value>> = HashMap::new();
    for grant in outcomes.flat_map(|outcome| &outcome.inputs).flat_map(|it| grants_in(&it.name, &it.text)) {
        rendered.entry(key(&grant)).or_default().push(grant);
    }
    let is_applied = |own: &Value| rendered.get(&key(own)).into_iter().flatten().any(|it| has_same_names(own, it));
    candidates.into_iter().filter(|(_, grants)| !grants.iter().all(is_applied)).map(|(input, _)| input).collect()
}

/// The objects of a text that grant access, and are complete enough to be applied as they stand.
fn grants_in(name: &Arc<str>, text: &str) -> Vec<Value> {
    let is_grant = |object: &Value| {
        let has = |pointer| !at(object, pointer).is_null();
        let is_complete = match text_at(object, "/kind") {
            Some("Role" | "ClusterRole") => has("/rules") || has("/aggregationRule"),
            Some("RoleBinding" | "ClusterRoleBinding") => has("/roleRef/name") && has("/subjects"),
            Some("Policy") => has("/rules"),
            Some("ConfigMap") => at(object, "/metadata/name") == "aws-auth" && has("/data"),
            _ => false,
        };
        is_complete && has("/apiVersion") && !has("/$patch")
    };
    documents(name, text).unwrap_or_default().into_iter().filter(is_grant).collect()
}

/// The parts of a grant that Kustomize copies unchanged from a patch into the object that it matches.
fn key(object: &Value) -> String {
    let fixed = ["/kind", "/rules", "/aggregationRule", "/roleRef/kind"].map(|pointer| at(object, pointer).clone());
    let subjects = items_at(object, "/subjects").map(|it| match text_at(it, "/kind") {
        Some("ServiceAccount") => Value::Null,
        _ => it.clone(),
    });
    let mut key: Value = fixed.into_iter().chain(subjects).collect();
    key.sort_all_objects();
    key.to_string()
}

/// Compares the rest. Kustomize may have added a prefix or a suffix to a name, a namespace, or entries to `data`.
fn has_same_names(own: &Value, rendered: &Value) -> bool {
    let is_within = |own: &Value, rendered: &Value, pointer| {
        text_at(own, pointer).is_none_or(|name| text_at(rendered, pointer).is_some_and(|it| it.contains(name)))
    };
    let is_equal = |own: &Value, rendered: &Value, pointer| {
        text_at(own, pointer).is_none_or(|name| text_at(rendered, pointer) == Some(name))
    };
    let mut subjects = items_at(own, "/subjects").zip(items_at(rendered, "/subjects"));
    let mut data = at(own, "/data").as_object().into_iter().flatten();
    is_equal(own, rendered, "/metadata/namespace")
        && is_within(own, rendered, "/roleRef/name")
        && subjects.all(|(own, rendered)| is_within(own, rendered, "/name") && is_equal(own, rendered, "/namespace"))
        && data.all(|(key, value)| at(rendered, "/data").get(key) == Some(value))
}

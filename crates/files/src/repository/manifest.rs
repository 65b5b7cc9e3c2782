//! Objects as JSON, for the few kinds that say what else is deployed.

use std::sync::Arc;

use keelgate_document::{Digest, Input, Location, Object, for_each_object};
use serde_json::Value;

/// Fields of a release or its source that say when it is applied, and nothing of what.
const TIMING: [&str; 6] = ["interval", "retryInterval", "timeout", "dependsOn", "healthChecks", "wait"];

/// One object of an input.
#[derive(Debug, Clone)]
pub(super) struct Manifest {
    pub(super) group: String,
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) json: Value,
    pub(super) location: Location,
}

impl Manifest {
    /// The objects of an input that are `wanted`. A syntax error gives none, and is reported when the input is
    /// analysed.
    pub(super) fn all_in(
        input: &Input,
        default_namespace: &str,
        mut wanted: impl FnMut(Object<'_>) -> bool,
    ) -> Vec<Self> {
        let (reader, mut found) = (input.reader(), Vec::new());
        let parsed = for_each_object(&input.name, &input.text, |object| {
            found.extend(wanted(object).then(|| Self {
                group: object.group().into(),
                kind: object.kind.into(),
                namespace: object.namespace().or(input.namespace.as_deref()).unwrap_or(default_namespace).into(),
                name: object.name().into(),
                json: object.node.to_json(),
                location: reader.location(object.node.line()),
            }));
        });
        if parsed.is_ok() { found } else { Vec::new() }
    }

    /// Such as `HelmRelease shop/web`.
    pub(super) fn describe(&self) -> String {
        match (self.kind.as_str(), self.name.as_str()) {
            ("", _) => "the file".into(),
            (kind, "") => format!("the {kind}"),
            (kind, name) => format!("{kind} {}/{name}", self.namespace),
        }
    }

    pub(super) fn spec(&self) -> &Value {
        at(&self.json, "/spec")
    }

    /// A digest of what the object deploys or holds, which ignores its metadata, status and timing.
    pub(super) fn digest(&self) -> Digest {
        let mut json = self.json.clone();
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "metadata" | "status" | "sops"));
        }
        if let Some(spec) = json.get_mut("spec").and_then(Value::as_object_mut) {
            spec.retain(|key, _| !TIMING.contains(&key.as_str()));
        }
        json.sort_all_objects();
        Digest::of([self.describe(), json.to_string()])
    }
}

/// The value at a JSON pointer, or null.
pub(super) fn at<'v>(json: &'v Value, pointer: &str) -> &'v Value {
    json.pointer(pointer).unwrap_or(&Value::Null)
}

/// The text at a JSON pointer, unless it is empty.
pub(super) fn text_at<'v>(json: &'v Value, pointer: &str) -> Option<&'v str> {
    at(json, pointer).as_str().filter(|text| !text.is_empty())
}

pub(super) fn items_at<'v>(json: &'v Value, pointer: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    at(json, pointer).as_array().into_iter().flatten()
}

/// A scalar as text.
pub(super) fn scalar_text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
}

/// Every document of a text.
pub(super) fn documents(name: &Arc<str>, text: &str) -> Result<Vec<Value>, String> {
    let mut found = Vec::new();
    let parsed = for_each_object(name, text, |object| found.push(object.node.to_json()));
    parsed.map(|()| found).map_err(|problem| format!("{}: {}", problem.location, problem.message))
}

/// A URL without a user's name, password or query, which may hold secrets.
pub(super) fn shown_url(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    match url.split_once("://") {
        Some((scheme, rest)) => {
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            format!("{scheme}://{}/{path}", authority.rsplit('@').next().unwrap_or_default())
                .trim_end_matches('/')
                .into()
        }
        None => url.to_owned(),
    }
}

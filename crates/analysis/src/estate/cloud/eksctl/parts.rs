//! The changes to a ClusterConfig that may give access, though the model does not show it.

use std::collections::BTreeSet;

use keelgate_document::{Field, Location, Node};

use super::ClusterConfig;
use crate::Estate;

/// A piece of a ClusterConfig, kept as text to compare.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub(super) comparison: Comparison,
    text: String,
    /// How it gives access.
    why: &'static str,
    location: Location,
}

/// When a part counts as a gain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    /// If it is new or has changed.
    Unmodelled,
    /// If it is new or has changed, and the inputs hold several clusters. The model merges all clusters, so it would
    /// not show that one gains what another already had.
    Modelled,
    /// If it existed before, and has changed or is empty now. Such a part restricts access, so only adding one is safe.
    Limit,
}

impl ClusterConfig {
    /// Keeps a part that is not modelled, less the keys that do not bear on access.
    pub(super) fn note_without(&mut self, name: &str, field: &Field<'_>, unimportant: &[&str], why: &'static str) {
        let mut json = field.node().map(Node::to_json).unwrap_or_default();
        if let Some(map) = json.as_object_mut() {
            map.retain(|key, _| !unimportant.contains(&key.as_str()));
        }
        json.sort_all_objects();
        self.note(name, Comparison::Unmodelled, json.to_string(), field, why);
    }

    /// Records a part that the model covers too. See [`Comparison::Modelled`] for when it is compared.
    pub(super) fn note_modelled(&mut self, name: &str, text: String, field: &Field<'_>) {
        self.note(
            name,
            Comparison::Modelled,
            text,
            field,
            "the inputs hold several clusters, and it is new to this one",
        );
    }

    pub(super) fn note(
        &mut self,
        name: &str,
        comparison: Comparison,
        text: String,
        field: &Field<'_>,
        why: &'static str,
    ) {
        let blank = Part { comparison, text: String::new(), why, location: field.location() };
        self.parts.entry(name.to_owned()).or_insert(blank).text.push_str(&text);
    }
}

impl Estate {
    /// Each change since `before` that may give access and cannot be settled: what changed, and why it may.
    pub(crate) fn unsettled_since(&self, before: &Self) -> Vec<(String, String)> {
        let names: BTreeSet<&String> = self.cloud.parts.keys().chain(before.cloud.parts.keys()).collect();
        let mut changes = Vec::new();
        for (cluster, parts) in &self.cloud.parts {
            for (name, Part { comparison, text, why, location }) in parts {
                let earlier = before.cloud.parts.get(cluster).and_then(|parts| parts.get(name)).map(|it| &it.text);
                let counts = match comparison {
                    Comparison::Unmodelled => true,
                    Comparison::Modelled => names.len() > 1,
                    Comparison::Limit => earlier.is_some_and(|text| !text.is_empty()),
                };
                if counts && earlier != Some(text) {
                    changes.push((format!("{name} in ClusterConfig {cluster}"), format!("{location}: {why}")));
                }
            }
        }
        changes.extend(self.logins.contested_since(&before.logins).map(|mapping| {
            let why = "both aws-auth and a ClusterConfig map it, and the order in which they are applied decides";
            (format!("the mapping of {}", mapping.selector), format!("{}: {why}", mapping.location))
        }));
        changes
    }
}

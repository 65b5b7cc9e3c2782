//! Remembers the text of each policy that does not parse.
//!
//! Analysis knows such a policy only by its name, so on the two sides of a diff it cancels out even if its text has
//! changed. Comparing the texts shows that change.

use std::collections::BTreeMap;

use keelgate_document::{Digest, Location};
use keelgate_iam::policy::decoded;
use serde_json::Value;

/// By a description that names the policy and its owner. Several inputs may give one policy.
#[derive(Debug, Clone, Default)]
pub(crate) struct UnparsedPolicies(BTreeMap<String, BTreeMap<Digest, Location>>);

impl UnparsedPolicies {
    /// `policy` is the document or its text. Spacing, URL-encoding and the order of keys make no difference to JSON.
    pub(super) fn add(&mut self, what: String, policy: &Value, location: Location) {
        let of_text = policy.as_str().and_then(|text| serde_json::from_str(&decoded(text)).ok());
        let mut json: Value = of_text.unwrap_or_else(|| policy.clone());
        json.sort_all_objects();
        self.0.entry(what).or_default().insert(Digest::of([json.to_string()]), location);
    }

    /// Each policy that parses on neither side and has changed, with why that may give access.
    pub(crate) fn changed_since(&self, before: &Self) -> Vec<(String, String)> {
        let changed = self.0.iter().filter_map(|(what, texts)| {
            let earlier = before.0.get(what).filter(|earlier| !earlier.keys().eq(texts.keys()))?;
            let (_, location) = texts.iter().min_by_key(|(digest, _)| earlier.contains_key(*digest))?;
            Some((
                what.clone(),
                format!("{location}: it cannot be read before the change or after it: mend the policy"),
            ))
        });
        changed.collect()
    }
}

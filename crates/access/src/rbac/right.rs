//! One verb on one target: the unit in which needs are counted, asked about and granted.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Rule;
use crate::request::ResourceAction;

/// One verb on a resource or a URL. An empty string means none, or all.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// Empty for a cluster-wide right.
    pub namespace: String,
    /// Set in place of all but the verb, for a path such as `/metrics`.
    pub url: String,
    /// Empty for the core group.
    pub group: String,
    /// As rules name it: `pods`, or `pods/log`.
    pub resource: String,
    /// Empty for every name.
    pub name: String,
    /// Such as `patch`.
    pub verb: String,
    /// The labels that Helm narrows a list to. RBAC cannot tell, but other authorizers can.
    pub labels: Vec<(String, String)>,
}

impl Right {
    /// A right on every object of a resource.
    pub fn new(verb: &str, group: &str, resource: &str, namespace: &str) -> Self {
        let [verb, group, resource, namespace] = [verb, group, resource, namespace].map(str::to_owned);
        Self { namespace, group, resource, verb, ..Self::default() }
    }

    /// The same on one object only.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Whether whoever holds this also holds `other`, as Kubernetes' escalation check sees it.
    pub fn covers(&self, other: &Self) -> bool {
        let includes = |own: &str, theirs: &str, all: &str| own == all || own == theirs;
        if !includes(&self.verb, &other.verb, "*") || !includes(&self.namespace, &other.namespace, "") {
            return false;
        }
        if !self.url.is_empty() || !other.url.is_empty() {
            let is_prefix = self.url.ends_with('*') && other.url.starts_with(self.url.trim_end_matches('*'));
            return !other.url.is_empty() && (self.url == other.url || is_prefix);
        }
        let subresource = other.resource.split_once('/').map(|(_, subresource)| subresource);
        let on_any_parent = subresource.is_some() && self.resource.strip_prefix("*/") == subresource;
        includes(&self.group, &other.group, "*")
            && (includes(&self.resource, &other.resource, "*") || on_any_parent)
            && includes(&self.name, &other.name, "")
    }

    /// The resource and the subresource, which may be empty.
    pub fn resource_parts(&self) -> (&str, &str) {
        self.resource.split_once('/').unwrap_or((&self.resource, ""))
    }
}

impl From<&ResourceAction> for Right {
    fn from(action: &ResourceAction) -> Self {
        // A new object's name is in the body, where no authorizer looks.
        let is_nameless = action.verb == "create" && action.subresource.is_empty();
        let name = if is_nameless { "" } else { &action.name };
        Self::new(&action.verb, &action.group, &action.resource_path(), &action.namespace).named(name)
    }
}

/// Such as `patch deployments.apps "web"`. The namespace is left out.
impl fmt::Display for Right {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (resource, subresource) = self.resource_parts();
        write!(formatter, "{} {}{resource}", self.verb, self.url)?;
        if !self.group.is_empty() {
            write!(formatter, ".{}", self.group)?;
        }
        if !subresource.is_empty() {
            write!(formatter, "/{subresource}")?;
        }
        if !self.name.is_empty() {
            write!(formatter, " {:?}", self.name)?;
        }
        Ok(())
    }
}

/// Rights, among which those that cover a given one are found without trying each.
#[derive(Default)]
pub struct Rights<'a> {
    /// By namespace, verb, group, resource and name.
    on_resources: HashMap<[&'a str; 5], &'a Right>,
    /// By their URLs, without any `*` at the end.
    on_urls: HashMap<&'a str, Vec<&'a Right>>,
    url_lengths: BTreeSet<usize>,
}

impl<'a> FromIterator<&'a Right> for Rights<'a> {
    fn from_iter<T: IntoIterator<Item = &'a Right>>(rights: T) -> Self {
        let mut all = Self::default();
        for right @ Right { namespace, url, group, resource, name, verb, labels: _ } in rights {
            if url.is_empty() {
                all.on_resources.insert([namespace, verb, group, resource, name], right);
            } else {
                let stem = url.trim_end_matches('*');
                all.on_urls.entry(stem).or_default().push(right);
                all.url_lengths.insert(stem.len());
            }
        }
        all
    }
}

impl Rights<'_> {
    /// Whether one of them covers `right`.
    pub fn cover(&self, right: &Right) -> bool {
        self.any_covering(right, |_| true)
    }

    /// Whether one of them covers `right` and is strictly wider.
    pub fn exceed(&self, right: &Right) -> bool {
        self.any_covering(right, |other| !right.covers(other))
    }

    fn any_covering(&self, right: &Right, counts: impl Fn(&Right) -> bool) -> bool {
        let fits = |other: &&Right| other.covers(right) && counts(other);
        if !right.url.is_empty() {
            let stems = self.url_lengths.range(..=right.url.len()).filter_map(|length| right.url.get(..*length));
            return stems.filter_map(|stem| self.on_urls.get(stem)).flatten().any(fits);
        }
        let on_any_parent = format!("*/{}", right.resource_parts().1);
        [&*right.resource, "*", &on_any_parent].into_iter().any(|resource| {
            // Each bit widens one of the other four parts.
            (0..16).any(|bits: u8| {
                let widened = |bit: u8, own, all| if bits & bit == 0 { own } else { all };
                let (namespace, verb) = (widened(1, &*right.namespace, ""), widened(2, &right.verb, "*"));
                let (group, name) = (widened(4, &right.group, "*"), widened(8, &right.name, ""));
                self.on_resources.get(&[namespace, verb, group, resource, name]).is_some_and(fits)
            })
        })
    }
}

/// A rule as a role or a SelfSubjectRulesReview writes it. The fields mean what those of a [`Rule`] do.
#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "Rule describes each field")]
pub struct RuleText {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_groups: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_names: Option<Vec<String>>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Option::is_none")]
    pub urls: Option<Vec<String>>,
    pub verbs: Option<Vec<String>>,
}

impl From<&Rule> for RuleText {
    fn from(Rule { verbs, api_groups, resources, resource_names, urls, location: _ }: &Rule) -> Self {
        let [verbs, api_groups, resources, resource_names, urls] =
            [verbs, api_groups, resources, resource_names, urls].map(|it| (!it.is_empty()).then(|| it.to_vec()));
        Self { api_groups, resources, resource_names, urls, verbs }
    }
}

impl RuleText {
    /// How many rights it gives, which is the product of its lists.
    pub fn size(&self) -> usize {
        let [verbs, groups, resources, names, urls] =
            [&self.verbs, &self.api_groups, &self.resources, &self.resource_names, &self.urls]
                .map(|list| list.as_ref().map_or(0, Vec::len));
        groups.saturating_mul(resources).saturating_mul(names.max(1)).saturating_add(urls).saturating_mul(verbs)
    }

    /// Each right that it gives in `namespace`. URLs belong to no namespace.
    pub fn rights(&self, namespace: &str) -> Vec<Right> {
        let every_name = [String::new()];
        let names = self.resource_names.as_deref().filter(|names| !names.is_empty()).unwrap_or(&every_name);
        let mut rights = Vec::new();
        for verb in self.verbs.iter().flatten() {
            let on_url = |url: &String| Right { verb: verb.clone(), url: url.clone(), ..Right::default() };
            rights.extend(self.urls.iter().flatten().map(on_url));
            for group in self.api_groups.iter().flatten() {
                for resource in self.resources.iter().flatten() {
                    rights.extend(names.iter().map(|name| Right::new(verb, group, resource, namespace).named(name)));
                }
            }
        }
        rights
    }

    /// The rights that holding it proves. A rule for the name `""` holds for no object, and so proves none.
    pub fn held_rights(&self, namespace: &str) -> Vec<Right> {
        let is_pinned = self.resource_names.as_ref().is_some_and(|names| !names.is_empty());
        self.rights(namespace).into_iter().filter(|right| !is_pinned || !right.name.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_trying_each_right_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut any = || {
            let mut pick = |words: &[&'static str]| rng.choice(words).copied().unwrap();
            let (verb, url) = (pick(&["get", "*"]), pick(&["", "", "", "", "/a", "/a*", "/a**", "/ab", "*"]));
            if !url.is_empty() {
                return Right { verb: verb.into(), url: url.into(), ..Right::default() };
            }
            let resource = pick(&["pods", "pods/log", "*/log", "*"]);
            Right::new(verb, pick(&["", "*"]), resource, pick(&["", "a", "b"])).named(pick(&["", "x"]))
        };
        for _ in 0..5000 {
            let (held, wanted) = ([any(), any(), any()], any());
            let index: Rights = held.iter().collect();
            assert_eq!(index.cover(&wanted), held.iter().any(|it| it.covers(&wanted)), "{held:?} {wanted:?}");
            assert_eq!(index.exceed(&wanted), held.iter().any(|it| it.covers(&wanted) && !wanted.covers(it)));
        }
    }
}

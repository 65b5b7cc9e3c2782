//! The resource types that are known, and how kubectl users name them.

use std::collections::HashSet;

use keelgate_document::{Field, closest};
use serde::{Deserialize, Serialize};

use crate::request::ResourceAction;

const BUILT_IN: &str = include_str!("../data/resources.json");
/// The types that releases after the reference add. They were read in the source, and are all off by default.
const LATER: &str = include_str!("../data/from-source/resources.json");

/// Cluster-scoped resources that exist only as questions to the authorizer, so discovery does not list them.
const VIRTUAL: [(&str, &str); 5] = [
    ("", "users"),
    ("", "groups"),
    ("authentication.k8s.io", "uids"),
    ("authentication.k8s.io", "userextras"),
    ("certificates.k8s.io", "signers"),
];

/// A resource type, as discovery describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// The plural.
    pub name: String,
    /// May be empty.
    pub singular: String,
    /// May be empty.
    pub kind: String,
    /// Such as `deploy`.
    pub short_names: Vec<String>,
    /// False for a cluster-scoped one.
    pub namespaced: bool,
    /// Those that discovery lists; empty for a type that is known only by its definition.
    pub subresources: Vec<String>,
    /// It is no part of Kubernetes.
    #[serde(skip)]
    pub custom: bool,
}

impl Resource {
    /// `deployments.apps`, or `pods`.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() { self.name.clone() } else { format!("{}.{}", self.name, self.group) }
    }

    /// The namespace that a real request for this action has. A RoleBinding covers any request that bears its
    /// namespace, so a stray one could turn a no into a yes.
    pub fn namespace_of<'a>(&self, action: &'a ResourceAction) -> &'a str {
        match (self.group.as_str(), self.name.as_str(), action.verb.as_str()) {
            _ if self.namespaced => &action.namespace,
            // Binding a ClusterRole with a RoleBinding is checked in that binding's namespace.
            (_, _, "bind" | "use") => &action.namespace,
            ("", "namespaces", "get" | "update" | "patch" | "delete") if action.name.is_empty() => &action.namespace,
            ("", "namespaces", "get" | "update" | "patch" | "delete") => &action.name,
            _ => "",
        }
    }

    /// Whether kubectl takes the word for this type, with or without a group after it.
    pub(crate) fn is_called(&self, typed: &str) -> bool {
        let word = typed.split('.').next().unwrap_or_default();
        self.has_long_name(word) || self.has_short_name(word)
    }

    fn has_short_name(&self, word: &str) -> bool {
        self.short_names.iter().any(|name| name.eq_ignore_ascii_case(word))
    }

    fn has_long_name(&self, word: &str) -> bool {
        [&self.name, &self.singular, &self.kind].iter().any(|name| name.eq_ignore_ascii_case(word))
    }

    /// Reads a CustomResourceDefinition.
    pub(crate) fn read_definition(root: &Field<'_>) -> Option<Self> {
        let spec = root.get("spec");
        let names = spec.get("names");
        let text = |field: Field<'_>| field.text().unwrap_or_default().to_owned();
        let group = spec.get("group").required_text("name the API group").map(str::to_owned);
        let plural = names.get("plural").required_text("name the resource").map(str::to_owned);
        let namespaced = spec.get("scope").one_of(&[("Namespaced", true), ("Cluster", false)]);
        Some(Self {
            singular: text(names.get("singular")),
            kind: text(names.get("kind")),
            short_names: names.get("shortNames").strings(),
            subresources: Vec::new(),
            custom: true,
            group: group?,
            name: plural?,
            namespaced: namespaced?,
        })
    }
}

/// What a typed name stands for.
#[derive(Debug)]
pub enum Lookup<'a> {
    /// This resource, with the version if one was typed.
    Found(&'a Resource, Option<&'a str>),
    /// Any of these custom resources.
    Ambiguous(Vec<&'a Resource>),
    /// None that is known; this one has a similar name.
    Unknown(Option<&'a Resource>),
}

/// Kubernetes' own resource types, and the custom ones of the input.
#[derive(Debug, Clone, Default)]
pub struct Resources {
    /// Sorted by group and name, which puts the core group first.
    sorted: Vec<Resource>,
    /// Those of [`LATER`] that no input shows to be served.
    presumed: Vec<Resource>,
}

impl Resources {
    /// The built-in types and `custom`, of which a later one replaces an earlier one.
    pub fn new(custom: Vec<Resource>) -> serde_json::Result<Self> {
        let mut sorted: Vec<Resource> = serde_json::from_str(BUILT_IN)?;
        sorted.extend(VIRTUAL.map(|(group, name)| Resource {
            group: group.into(),
            name: name.into(),
            ..Resource::default()
        }));
        let mut presumed: Vec<Resource> = serde_json::from_str(LATER)?;
        // A cluster may serve a type that is newer than ours, in one of Kubernetes' own groups.
        let own_groups: HashSet<String> = sorted.iter().chain(&presumed).map(|it| it.group.clone()).collect();
        // Kueue's `workloads` and Volcano's `podgroups` are far more common, and must not lose their names to these.
        presumed.retain(|later| custom.iter().all(|defined| defined.name != later.name));
        sorted.extend(presumed.iter().cloned());
        sorted.extend(
            custom
                .into_iter()
                .rev()
                .map(|resource| Resource { custom: !own_groups.contains(&resource.group), ..resource }),
        );
        sorted.sort_by(|a, b| (&a.group, &a.name).cmp(&(&b.group, &b.name)));
        sorted.dedup_by(|later, earlier| later.group == earlier.group && later.name == earlier.name);
        Ok(Self { sorted, presumed })
    }

    /// Whether only some later clusters serve the type, so that its name may well be meant for a custom one.
    pub(crate) fn is_presumed(&self, resource: &Resource) -> bool {
        self.presumed.contains(resource)
    }

    /// Every type.
    pub fn all(&self) -> &[Resource] {
        &self.sorted
    }

    /// The type with exactly this group and plural.
    pub fn get(&self, group: &str, name: &str) -> Option<&Resource> {
        let position =
            self.sorted.binary_search_by(|known| (known.group.as_str(), known.name.as_str()).cmp(&(group, name)));
        self.sorted.get(position.ok()?)
    }

    /// Resolves `NAME[.VERSION][.GROUP]`, where NAME is a plural, singular, kind or short name in any case.
    pub fn look_up<'a>(&'a self, typed: &'a str) -> Lookup<'a> {
        let (word, qualifier) = typed.split_once('.').map_or((typed, None), |(word, rest)| (word, Some(rest)));
        let (version, group) = split_version(qualifier);
        let short = |resource: &Resource| resource.has_short_name(word);
        let exact = |resource: &Resource| group.is_none_or(|group| resource.group.eq_ignore_ascii_case(group));
        // kubectl also takes the start of a group, as in `roles.rbac`.
        let started = |resource: &Resource| {
            group.is_some_and(|group| resource.group.strip_prefix(group).is_some_and(|rest| rest.starts_with('.')))
        };
        let tiers: [&dyn Fn(&Resource) -> bool; 3] = [
            &|resource| resource.has_long_name(word) && exact(resource),
            &|resource| short(resource) && exact(resource),
            &|resource| (resource.has_long_name(word) || short(resource)) && started(resource),
        ];
        for tier in tiers {
            let found: Vec<&Resource> = self.sorted.iter().filter(|resource| tier(resource)).collect();
            match (found.iter().find(|resource| !resource.custom), found.as_slice()) {
                (Some(resource), _) | (None, [resource]) => return Lookup::Found(resource, version),
                (None, []) => {}
                (None, _) => return Lookup::Ambiguous(found),
            }
        }
        let nearest = closest(word, self.sorted.iter().map(|resource| resource.name.as_str()));
        Lookup::Unknown(self.sorted.iter().find(|resource| Some(resource.name.as_str()) == nearest))
    }
}

/// Splits `v1.apps` into version and group.
fn split_version(qualifier: Option<&str>) -> (Option<&str>, Option<&str>) {
    let Some(qualifier) = qualifier else { return (None, None) };
    let (first, rest) = qualifier.split_once('.').unwrap_or((qualifier, ""));
    let is_version = first.strip_prefix('v').is_some_and(|number| {
        let mut parts = number.split("alpha").flat_map(|part| part.split("beta"));
        parts.all(|digits| digits.parse::<u8>().is_ok())
    });
    if is_version { (Some(first), Some(rest)) } else { (None, Some(qualifier)) }
}

//! Turns a request as people type it into the attributes that the real request would have.

use keelgate_document::closest;

use crate::names;
use crate::request::{Action, ResourceAction, UrlAction};
use crate::resources::{Lookup, Resource, Resources};
use crate::target::parse_target;

/// The verbs of requests that have a URL.
pub const REQUEST_VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// Those of them that are about any number of objects.
pub const COLLECTION_VERBS: [&str; 3] = ["list", "watch", "deletecollection"];
/// Verbs that Kubernetes checks on the side, and which discovery does not list.
pub const SPECIAL_VERBS: [&str; 9] = [
    "use",
    "bind",
    "escalate",
    "impersonate",
    "approve",
    "sign",
    "attest",
    "proxy",
    "unsafe-delete-ignore-read-errors",
];
const URL_VERBS: [&str; 7] = ["get", "post", "put", "patch", "delete", "head", "options"];

/// A request's action as it is given to `kubectl auth can-i`.
#[derive(Debug, Clone, Copy)]
pub struct TypedAction<'a> {
    /// Taken as it is.
    pub verb: &'a str,
    /// `RESOURCE[.GROUP][/NAME]` or `/URL`.
    pub target: &'a str,
    /// Empty for none.
    pub subresource: &'a str,
    /// Empty for all namespaces. None means `default` for a namespaced resource.
    pub namespace: Option<&'a str>,
}

/// Why a typed action means nothing, or more than one thing.
#[derive(Debug, thiserror::Error)]
pub enum TypedError {
    /// No resource is named.
    #[error("{0:?} names no resource: write RESOURCE[.GROUP][/NAME] or /URL")]
    NoResource(String),
    /// A URL has no subresource.
    #[error("a subresource cannot go with a URL")]
    UrlSubresource,
    /// Only the review API would take it for a plain path.
    #[error("a real request for this URL is authorized as a resource ({0}): ask about that")]
    ResourceUrl(String),
    /// No real request has one there.
    #[error("{0:?} has a slash too many: write RESOURCE/NAME, and give a subresource on its own")]
    Slash(String),
    /// No namespace has such a name.
    #[error("{0:?} cannot be a namespace: use lower-case letters, digits and `-`, or ask about all namespaces")]
    Namespace(String),
    /// Several custom resources have that name.
    #[error("{0:?} could be any of {choices}: add the group", choices = .1.join(", "))]
    Ambiguous(String, Vec<String>),
}

impl TypedAction<'_> {
    /// The action, and a warning for each part that is probably not what was meant.
    pub fn resolve(&self, known: &Resources) -> Result<(Action, Vec<String>), TypedError> {
        let mut doubts = Vec::new();
        if self.target.starts_with('/') {
            if !self.subresource.is_empty() {
                return Err(TypedError::UrlSubresource);
            }
            if let Ok(real @ Action::Resource(_)) = parse_target(&self.verb.to_uppercase(), self.target) {
                return Err(TypedError::ResourceUrl(real.to_string()));
            }
            doubts.extend(doubt_verb(self.verb, &URL_VERBS));
            return Ok((Action::Url(UrlAction { verb: self.verb.into(), path: self.target.into() }), doubts));
        }
        let (typed, name) = self.target.split_once('/').unwrap_or((self.target, ""));
        let (word, group) = typed.split_once('.').unwrap_or((typed, ""));
        if word.is_empty() {
            return Err(TypedError::NoResource(self.target.into()));
        }
        // A signer's name and a key of `extra` do have slashes, but are asked about with other verbs.
        if let Some(part) =
            [name, self.subresource].into_iter().find(|part| part.contains('/') && REQUEST_VERBS.contains(&self.verb))
        {
            return Err(TypedError::Slash(part.into()));
        }
        if let Some(namespace) =
            self.namespace.filter(|namespace| !namespace.is_empty() && !names::is_dns_label(namespace))
        {
            return Err(TypedError::Namespace(namespace.into()));
        }
        doubts.extend(doubt_verb(self.verb, &[REQUEST_VERBS.as_slice(), &SPECIAL_VERBS].concat()));
        let mut action = ResourceAction {
            verb: self.verb.into(),
            group: group.to_lowercase(),
            // The review API's own filling for a version that is left out.
            version: "*".into(),
            resource: word.to_lowercase(),
            subresource: self.subresource.into(),
            namespace: self.namespace.unwrap_or("default").into(),
            name: name.into(),
            ..ResourceAction::default()
        };
        match known.look_up(typed) {
            Lookup::Found(resource, version) => {
                (action.group, action.resource) = (resource.group.clone(), resource.name.clone());
                action.version = version.unwrap_or("*").into();
                doubts.extend(self.doubt_subresource(resource, name));
                if group.is_empty() && known.is_presumed(resource) {
                    let name = resource.qualified_name();
                    doubts.push(format!(
                        "{typed:?} is taken for {name}, which few clusters serve; for a custom resource, add its \
                         definition to the inputs or write PLURAL.GROUP"
                    ));
                }
                if !resource.namespaced {
                    let given = self.namespace.unwrap_or_default();
                    action.namespace = given.into();
                    action.namespace = resource.namespace_of(&action).into();
                    if !given.is_empty() && given != action.namespace {
                        let name = resource.qualified_name();
                        doubts.push(format!(
                            "{name} is cluster-scoped, so namespace {given:?} is left out, as in a real request"
                        ));
                    }
                }
            }
            Lookup::Ambiguous(found) => {
                return Err(TypedError::Ambiguous(
                    typed.into(),
                    found.into_iter().map(Resource::qualified_name).collect(),
                ));
            }
            Lookup::Unknown(_) if word == "*" => {}
            Lookup::Unknown(similar) => {
                let advice = match similar {
                    Some(similar) => format!("did you mean {}?", similar.qualified_name()),
                    None => "for a custom resource, add its definition to the inputs or write PLURAL.GROUP".into(),
                };
                doubts.push(format!("no resource type {typed:?} is known, so it is taken as typed; {advice}"));
            }
        }
        Ok((Action::Resource(action), doubts))
    }

    fn doubt_subresource(&self, resource: &Resource, name: &str) -> Option<String> {
        let Resource { name: plural, subresources, .. } = resource;
        if self.subresource.is_empty() {
            let is_subresource = subresources.iter().any(|known| known == name)
                || (resource.custom && matches!(name, "status" | "scale"));
            return is_subresource.then(|| {
                format!("this asks about one of the {plural}, named {name:?}; for the subresource, write `{plural} --subresource {name}`")
            });
        }
        let nearest = closest(self.subresource, subresources.iter().map(String::as_str))?;
        (nearest != self.subresource)
            .then(|| format!("{plural} have no subresource {:?}; did you mean {nearest}?", self.subresource))
    }
}

fn doubt_verb(verb: &str, known: &[&str]) -> Option<String> {
    // Later releases put a mode into the verbs of constrained impersonation, and of a driver's writes to a claim.
    let modes = ["impersonate:", "impersonate-on:", "associated-node:", "arbitrary-node:"];
    let is_composed = modes.iter().any(|mode| verb.starts_with(mode));
    (verb != "*" && !is_composed && !known.contains(&verb)).then(|| {
        let advice = keelgate_document::did_you_mean(verb, known);
        format!("Kubernetes itself never checks the verb {verb:?} here; {advice}")
    })
}

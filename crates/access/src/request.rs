//! What an authorizer is asked: who wants to do what.

use std::collections::BTreeMap;
use std::fmt;

use crate::names;
use crate::selector::{Operator, Requirement};

/// Groups that Kubernetes itself gives a meaning.
pub mod groups {
    /// Allowed before any authorizer is asked.
    pub const MASTERS: &str = "system:masters";
    /// Everyone who logged in.
    pub const AUTHENTICATED: &str = "system:authenticated";
    /// Everyone who did not.
    pub const UNAUTHENTICATED: &str = "system:unauthenticated";
    /// Every service account.
    pub const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";
    /// Every kubelet.
    pub const NODES: &str = "system:nodes";
}

/// The API group in which Kubernetes asks about parts of an identity that is impersonated.
pub const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";
/// What a kubelet's user name has before the name of its node.
pub const NODE_PREFIX: &str = "system:node:";
/// What the user name of every service account starts with.
pub const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// These are opened with `create` over SPDY, but with `get` over WebSocket.
pub const STREAMS: [&str; 3] = ["pods/exec", "pods/attach", "pods/portforward"];

/// An authenticated caller.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The user name.
    pub user: String,
    /// Often empty.
    pub uid: String,
    /// In the order given.
    pub groups: Vec<String>,
    /// Whatever else the authenticator knows.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Identity {
    /// The user name of a request without credentials.
    pub const ANONYMOUS: &str = "system:anonymous";

    /// The identity that `kubectl --as USER --as-group GROUP...` has, with the groups that impersonation adds.
    pub fn impersonated(user: impl Into<String>, groups: Vec<String>) -> Self {
        let mut identity = Self { user: user.into(), groups, ..Self::default() };
        if let Some((namespace, _)) = identity.service_account().filter(|_| identity.groups.is_empty()) {
            identity.groups =
                vec![groups::SERVICE_ACCOUNTS.into(), format!("{}:{namespace}", groups::SERVICE_ACCOUNTS)];
        }
        let login = if identity.user == Self::ANONYMOUS { groups::UNAUTHENTICATED } else { groups::AUTHENTICATED };
        if !identity.is_in(login) && !identity.is_in(groups::UNAUTHENTICATED) {
            identity.groups.push(login.into());
        }
        identity
    }

    /// The user name of a service account.
    pub fn service_account_user(namespace: &str, name: &str) -> String {
        format!("system:serviceaccount:{namespace}:{name}")
    }

    /// The namespace and name, if the user is a service account.
    pub fn service_account(&self) -> Option<(&str, &str)> {
        let (namespace, name) = self.user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
        (names::is_dns_label(namespace) && names::is_dns_subdomain(name)).then_some((namespace, name))
    }

    /// Whether the caller is a member of `group`.
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|member_of| member_of == group)
    }

    /// Whether the caller gave no credentials.
    pub fn is_anonymous(&self) -> bool {
        self.user == Self::ANONYMOUS || self.is_in(groups::UNAUTHENTICATED)
    }

    /// Whether the Node authorizer takes the caller for a kubelet.
    pub fn is_node(&self) -> bool {
        self.node_name().is_some()
    }

    /// The node whose kubelet the Node authorizer takes the caller for.
    pub fn node_name(&self) -> Option<&str> {
        self.user.strip_prefix(NODE_PREFIX).filter(|name| !name.is_empty() && self.is_in(groups::NODES))
    }
}

/// One question for the chain.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    /// Who asks.
    pub identity: Identity,
    /// For what.
    pub action: Action,
}

/// What a request would do.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Action {
    /// Something to API objects.
    Resource(ResourceAction),
    /// Something to another path, such as `/healthz`.
    Url(UrlAction),
}

/// Kubernetes' resource attributes. An empty string means none, or all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ResourceAction {
    /// Such as `list`.
    pub verb: String,
    /// Empty for the core group.
    pub group: String,
    /// `*` where a review left it out.
    pub version: String,
    /// The plural, in lower case.
    pub resource: String,
    /// Such as `exec`.
    pub subresource: String,
    /// Empty for a cluster-scoped resource, and across all namespaces.
    pub namespace: String,
    /// Empty for a collection, and for a new object.
    pub name: String,
    /// What a field selector narrows the request to.
    pub field_selector: Vec<Requirement>,
    /// What a label selector narrows the request to.
    pub label_selector: Vec<Requirement>,
}

/// Kubernetes' non-resource attributes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct UrlAction {
    /// The HTTP method, in lower case.
    pub verb: String,
    /// The decoded path.
    pub path: String,
}

impl Request {
    /// The same request with another verb.
    pub(crate) fn with_verb(&self, verb: &str) -> Self {
        let mut other = self.clone();
        let (Action::Resource(ResourceAction { verb: own, .. }) | Action::Url(UrlAction { verb: own, .. })) =
            &mut other.action;
        verb.clone_into(own);
        other
    }
}

impl Action {
    /// The verb of either form.
    pub fn verb(&self) -> &str {
        match self {
            Self::Resource(action) => &action.verb,
            Self::Url(action) => &action.verb,
        }
    }

    /// The namespace, or an empty string.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Resource(action) => &action.namespace,
            Self::Url(_) => "",
        }
    }
}

impl ResourceAction {
    /// The one name that the field selector narrows the request to.
    pub(crate) fn selected_name(&self) -> Option<&str> {
        let term =
            self.field_selector.iter().find(|term| term.key == "metadata.name" && term.operator == Operator::In)?;
        term.values.first().map(String::as_str).filter(|name| !name.is_empty() && names::is_path_segment(name))
    }

    /// Names a list or watch after its field selector, as kube-apiserver does for a real request.
    pub fn take_name_from_selector(&mut self) {
        if self.name.is_empty() && matches!(self.verb.as_str(), "list" | "watch") {
            self.name = self.selected_name().unwrap_or_default().to_owned();
        }
    }

    /// The resource as rules name it: `pods`, or `pods/exec`.
    pub fn resource_path(&self) -> std::borrow::Cow<'_, str> {
        match self.subresource.as_str() {
            "" => self.resource.as_str().into(),
            subresource => format!("{}/{subresource}", self.resource).into(),
        }
    }
}

/// Such as `get deployments.apps/scale "web" in namespace shop`.
impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self {
            Self::Url(UrlAction { verb, path }) => return write!(formatter, "{verb} {path}"),
            Self::Resource(action) => action,
        };
        write!(formatter, "{} {}", action.verb, action.resource)?;
        if !action.group.is_empty() {
            write!(formatter, ".{}", action.group)?;
        }
        if !action.subresource.is_empty() {
            write!(formatter, "/{}", action.subresource)?;
        }
        if !action.name.is_empty() {
            write!(formatter, " {:?}", action.name)?;
        }
        match action.namespace.as_str() {
            "" => formatter.write_str(" cluster-wide"),
            namespace => write!(formatter, " in namespace {namespace}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impersonation_adds_the_groups_that_the_server_adds() {
        let groups = |user: &str, given: &[&str]| {
            Identity::impersonated(user, given.iter().map(|&group| group.to_owned()).collect()).groups.join(" ")
        };
        assert_eq!(groups("dana", &["dev"]), "dev system:authenticated");
        assert_eq!(groups("dana", &["system:unauthenticated"]), "system:unauthenticated");
        assert_eq!(groups("system:anonymous", &[]), "system:unauthenticated");
        assert_eq!(groups("system:node:a", &[]), "system:authenticated");
        assert_eq!(groups("system:serviceaccount:ci:job", &["dev"]), "dev system:authenticated");
        assert_eq!(groups("system:serviceaccount:ci:a:b", &[]), "system:authenticated");
        assert_eq!(
            groups("system:serviceaccount:ci:job", &[]),
            "system:serviceaccounts system:serviceaccounts:ci system:authenticated"
        );
    }
}

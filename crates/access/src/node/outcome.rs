//! What the Node authorizer makes of a request, and how that is put in words.

use std::fmt;

use keelgate_document::Location;
use keelgate_sets::Answer;

use super::NodeSource;
use crate::rbac::ObjectName;

/// What the Node authorizer makes of a kubelet's request.
#[derive(Debug, Clone, Copy)]
pub enum NodeOutcome<'n> {
    /// It is allowed, whatever objects the cluster has.
    Allowed,
    /// It is allowed, because this relates the object to the node.
    Related(&'n Referrer),
    /// No kubelet may do this.
    NotAllowed,
    /// A kubelet may do this only to the object that has its node's name.
    NeedsOwnName,
    /// A kubelet may do this only with a field selector for its node.
    NeedsNodeSelector,
    /// A kubelet may do this only to a single object, which the request does not name.
    NeedsOneObject,
    /// Nothing in the cluster relates the object to the node.
    Unrelated,
    /// Nothing among the inputs allows it, but something that they do not show might.
    Unknown(Gap<'n>),
}

/// An object that relates itself or others to a node, such as a pod that mounts a Secret.
#[derive(Debug, Clone)]
pub struct Referrer {
    /// Such as `Pod`.
    pub kind: &'static str,
    /// Its namespace is empty for a cluster-scoped kind.
    pub id: ObjectName,
    /// Where it stands.
    pub location: Location,
}

/// Why the inputs do not settle a kubelet's request.
#[derive(Debug, Clone, Copy)]
pub enum Gap<'n> {
    /// They may lack objects of this kind.
    Unread(NodeSource, Unread),
    /// This uses the object, and the scheduler has yet to choose a node for it.
    Unscheduled(&'n Referrer),
    /// Only later releases allow it, and the cluster's version is not known.
    Version,
}

/// Why the inputs may lack some objects of a kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    /// They are files, with no cluster or snapshot among them.
    NoCluster,
    /// The snapshot does not say that it holds all of them.
    NotAsked,
    /// The cluster would not list them.
    Refused,
}

impl NodeOutcome<'_> {
    /// Whether it allows the request. A no leaves the request to the next authorizer.
    pub fn answer(&self) -> Answer {
        match self {
            Self::Allowed | Self::Related(_) => Answer::Yes,
            Self::Unknown(_) => Answer::Unknown,
            Self::NotAllowed
            | Self::NeedsOwnName
            | Self::NeedsNodeSelector
            | Self::NeedsOneObject
            | Self::Unrelated => Answer::No,
        }
    }
}

impl fmt::Display for NodeOutcome<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allowed => out.write_str("the Node authorizer allows this to a kubelet"),
            Self::Related(referrer) => write!(out, "{referrer} relates the object to the node"),
            Self::NotAllowed => out.write_str("the Node authorizer allows this to no kubelet"),
            Self::NeedsOwnName => out.write_str("a kubelet may do this only to the object that has its node's name"),
            Self::NeedsNodeSelector => {
                out.write_str("a kubelet may do this only with the field selector spec.nodeName=NODE, for its own node")
            }
            Self::NeedsOneObject => {
                out.write_str("a kubelet may do this only to one named object that is related to its node")
            }
            Self::Unrelated => out.write_str("nothing in the cluster relates the object to the node"),
            Self::Unknown(gap) => write!(out, "the Node authorizer allows it if {gap}"),
        }
    }
}

impl fmt::Display for Gap<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (source, unread) = match self {
            Self::Unscheduled(referrer) => return write!(out, "{referrer} comes to be used on this node"),
            Self::Version => {
                return out.write_str("Kubernetes is new enough: name its version with --kubernetes-version");
            }
            Self::Unread(source, unread) => (source, unread),
        };
        write!(out, "a {} relates the object to the node, and ", source.kind())?;
        let plural = source.plural();
        match unread {
            Unread::NoCluster => write!(out, "files need not hold all {plural}: use --live or a snapshot"),
            Unread::NotAsked => write!(out, "the cluster's {plural} were not all read: take a new snapshot"),
            Unread::Refused => write!(out, "{plural} could not be listed: read the cluster as a user who may"),
        }
    }
}

/// Such as `Pod shop/web-0 (pods.yaml:12)`.
impl fmt::Display for Referrer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, id: ObjectName { namespace, name }, location } = self;
        let slash = if namespace.is_empty() { "" } else { "/" };
        write!(out, "{kind} {namespace}{slash}{name} ({location})")
    }
}

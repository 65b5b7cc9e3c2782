//! All that the Node authorizer can allow. The tests compare it with a real API server of Kubernetes 1.34, and what
//! later releases change was read in their source.
//!
//! Many writes are allowed for any name. The NodeRestriction admission plugin, which sees the object, narrows those
//! to the node's own.

use keelgate_sets::Answer;

use super::links::Related;
use crate::request::ResourceAction;
use crate::resources::Resource;
use crate::version::KubernetesVersion;

/// Some verbs on one resource.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) verbs: &'static [&'static str],
    pub(super) group: &'static str,
    /// With the subresource, as an RBAC rule names it.
    pub(super) resource: &'static str,
    pub(super) need: Need,
}

/// What else must be true of a request that a [`Row`] matches.
#[derive(Debug, Clone, Copy)]
pub(super) enum Need {
    Nothing,
    /// The object has the node's name.
    OwnName,
    /// A field selector narrows the request to `spec.nodeName=NODE`.
    NodeSelector,
    /// The object is related to the node.
    Link(Related),
}

const CERTIFICATES: &str = "certificates.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";
const DEVICES: &str = "resource.k8s.io";
const STORAGE: &str = "storage.k8s.io";

const READ: &[&str] = &["get", "list", "watch"];
const CHANGE: &[&str] = &["update", "patch"];
const ON_ONE_OBJECT: &[&str] = &["get", "update", "patch", "delete"];

const fn row(verbs: &'static [&'static str], group: &'static str, resource: &'static str, need: Need) -> Row {
    Row { verbs, group, resource, need }
}

/// What holds with the default feature gates.
static ALWAYS: &[Row] = &[
    row(&["create", "update", "patch"], "", "nodes", Need::Nothing),
    row(READ, "", "nodes", Need::OwnName),
    row(CHANGE, "", "nodes/status", Need::Nothing),
    row(&["create", "delete"], "", "pods", Need::Nothing),
    row(&["list", "watch"], "", "pods", Need::NodeSelector),
    row(READ, "", "pods", Need::Link(Related::Pod)),
    row(CHANGE, "", "pods/status", Need::Nothing),
    row(&["create"], "", "pods/eviction", Need::Nothing),
    row(READ, "", "secrets", Need::Link(Related::Secret)),
    row(READ, "", "configmaps", Need::Link(Related::ConfigMap)),
    row(&["get"], "", "serviceaccounts", Need::Link(Related::Account)),
    row(&["create"], "", "serviceaccounts/token", Need::Link(Related::Account)),
    row(&["get"], "", "persistentvolumeclaims", Need::Link(Related::Claim)),
    row(CHANGE, "", "persistentvolumeclaims/status", Need::Link(Related::Claim)),
    row(&["get"], "", "persistentvolumes", Need::Link(Related::Volume)),
    row(READ, "", "services", Need::Nothing),
    row(&["get"], "", "endpoints", Need::Nothing),
    row(&["create", "update", "patch"], "", "events", Need::Nothing),
    row(&["create"], "authentication.k8s.io", "tokenreviews", Need::Nothing),
    row(&["create"], "authorization.k8s.io", "subjectaccessreviews", Need::Nothing),
    row(&["create"], "authorization.k8s.io", "localsubjectaccessreviews", Need::Nothing),
    row(&["create", "get", "list", "watch"], CERTIFICATES, "certificatesigningrequests", Need::Nothing),
    row(&["create"], COORDINATION, "leases", Need::Nothing),
    row(ON_ONE_OBJECT, COORDINATION, "leases", Need::OwnName),
    row(READ, "node.k8s.io", "runtimeclasses", Need::Nothing),
    row(&["get"], DEVICES, "resourceclaims", Need::Link(Related::ResourceClaim)),
    row(&["create"], DEVICES, "resourceslices", Need::Nothing),
    row(&["list", "watch", "deletecollection"], DEVICES, "resourceslices", Need::NodeSelector),
    row(ON_ONE_OBJECT, DEVICES, "resourceslices", Need::Link(Related::Slice)),
    row(READ, STORAGE, "csidrivers", Need::Nothing),
    row(&["create"], STORAGE, "csinodes", Need::Nothing),
    row(ON_ONE_OBJECT, STORAGE, "csinodes", Need::OwnName),
    row(&["get"], STORAGE, "volumeattachments", Need::Link(Related::Attachment)),
];

/// What holds behind feature gates that are on by default from 1.37. Without them, a cluster does not serve these types.
static WHERE_SERVED: &[Row] = &[
    row(READ, CERTIFICATES, "clustertrustbundles", Need::Nothing),
    row(&["create"], CERTIFICATES, "podcertificaterequests", Need::Nothing),
    row(&["list", "watch"], CERTIFICATES, "podcertificaterequests", Need::NodeSelector),
    row(&["get"], CERTIFICATES, "podcertificaterequests", Need::Link(Related::CertificateRequest)),
];

/// What 1.35 adds.
static NEW_EVENTS: Row = row(&["create", "update", "patch"], "events.k8s.io", "events", Need::Nothing);
/// What 1.37 adds, behind a feature gate that is off by default.
static VOLUME_HEALTH: Row = row(&["get", "update", "patch"], STORAGE, "csinodes/status", Need::OwnName);

/// Each row, and whether it holds on a cluster of this version whose discovery lists these resource types.
pub(super) fn rows(served: &[Resource], version: Option<KubernetesVersion>) -> Vec<(&'static Row, Answer)> {
    let from = |minor| version.map_or(Answer::Unknown, |it| Answer::from(it >= KubernetesVersion::minor(minor)));
    let is_served = |row: &Row| {
        let (name, subresource) = row.resource.split_once('/').unwrap_or((row.resource, ""));
        let mut types = served.iter().filter(|it| it.group == row.group && it.name == name);
        Answer::from(types.any(|it| subresource.is_empty() || it.subresources.iter().any(|known| known == subresource)))
    };
    // Every cluster's discovery lists this group, and definitions of custom resources alone do not.
    let has_discovery = served.iter().any(|it| it.group == CERTIFICATES);
    let gated = WHERE_SERVED.iter().map(|row| (row, if has_discovery { is_served(row) } else { from(37) }));
    let later = [(&NEW_EVENTS, from(35)), (&VOLUME_HEALTH, is_served(&VOLUME_HEALTH))];
    let all = ALWAYS.iter().map(|row| (row, Answer::Yes)).chain(gated).chain(later);
    all.filter(|(_, holds)| *holds != Answer::No).collect()
}

impl Row {
    /// The only namespace in which it holds, if there is one.
    pub(super) fn namespace(&self) -> Option<&'static str> {
        self.is_for_leases().then_some("kube-node-lease")
    }

    pub(super) fn matches(&self, action: &ResourceAction) -> bool {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        (action.group == self.group && action.resource == resource)
            // Leases are the one type whose subresource Kubernetes does not look at.
            && (action.subresource == subresource || self.is_for_leases())
            && self.verbs.contains(&action.verb.as_str())
            && self.namespace().is_none_or(|only| action.namespace == only)
    }

    fn is_for_leases(&self) -> bool {
        self.group == COORDINATION
    }
}

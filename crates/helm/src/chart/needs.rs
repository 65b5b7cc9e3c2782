//! What a release needs, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use keelgate_access::rbac::Right;

use super::escalation::{Grant, Granted};

/// Stands in a [`Reason`] for the template that calls `lookup`, which Helm does not name.
pub(super) const LOOKUP: &str = "(lookup)";
/// Stands in a [`Reason`] for Helm's own bookkeeping.
pub(super) const RECORDS: &str = "(release records)";
/// Follows the template in a [`Reason`] for an admission policy's parameters.
pub(super) const PARAMETERS: &str = " (parameters)";

/// A part of a release's life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Installing the `crds/` folder.
    Crds,
    /// `helm install`.
    Install,
    /// `helm upgrade`.
    Upgrade,
    /// `--wait`, on any command.
    Wait,
    /// The hooks of an install or upgrade.
    Hooks,
    /// `helm rollback`, with its hooks.
    Rollback,
    /// `helm uninstall`, with its hooks.
    Uninstall,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Crds => "crds",
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Wait => "wait",
            Self::Hooks => "hooks",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
        })
    }
}

/// Helm's major version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HelmVersion {
    /// Creates with POST, and polls.
    Three = 3,
    /// Applies on the server, and watches whole collections.
    Four = 4,
}

/// Why a right is needed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    /// When.
    pub step: Step,
    /// The template, or in brackets what else needs it.
    pub template: String,
    /// Set if only this version of Helm needs the right.
    pub only: Option<HelmVersion>,
}

impl Reason {
    pub(crate) fn is_lookup(&self) -> bool {
        self.template == LOOKUP
    }

    /// Whether Helm sends such a request. For parameters, the API server only checks that it could.
    pub(crate) fn is_sent(&self) -> bool {
        !self.template.ends_with(PARAMETERS)
    }
}

/// A kind that neither Kubernetes, the cluster nor the chart defines.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnknownKind {
    /// Such as `ServiceMonitor.monitoring.coreos.com`.
    pub kind: String,
    /// The plural that the needs assume, for a namespaced resource.
    pub assumed: String,
    /// Where it is used.
    pub template: String,
}

/// Everything that a release needs from its first install to its uninstall.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// The requests that Helm makes, and those that the API server authorizes on the way.
    pub requests: BTreeMap<Right, BTreeSet<Reason>>,
    /// Those of the requests with which Helm validates a manifest. They only read.
    pub for_validation: BTreeSet<Right>,
    /// The roles and bindings that must pass escalation prevention.
    pub grants: BTreeMap<Grant, BTreeSet<Reason>>,
    /// Wildcards that are sure to cover a need whose resource is not known. They are asked about, and never granted.
    pub upper_bounds: BTreeSet<Right>,
    /// The kinds whose needs are assumed.
    pub unknown_kinds: BTreeSet<UnknownKind>,
    /// What the reader should know.
    pub remarks: BTreeSet<String>,
}

impl Needs {
    /// The narrowest rights that meet the needs, but for [`Needs::aggregated_roles`].
    pub fn rights(&self) -> BTreeSet<Right> {
        let for_grants = self.grants.keys().flat_map(|grant| match &grant.granted {
            Granted::Rights(rights) => rights.clone(),
            Granted::OutsideRole(_) => vec![grant.waiver.clone()],
            Granted::Aggregation => Vec::new(),
        });
        self.requests.iter().map(|(right, reasons)| for_rbac(right, reasons)).chain(for_grants).collect()
    }

    /// The ClusterRoles with an aggregation rule, which only `escalate` or a cluster administrator may write.
    pub fn aggregated_roles(&self) -> impl Iterator<Item = &Grant> {
        self.grants.keys().filter(|grant| grant.granted == Granted::Aggregation)
    }
}

/// The right that RBAC must grant for a request. RBAC cannot match labels or prefixes, and each revision's record has a
/// new name, so Helm needs its rights on every name. A record that the chart itself names stays pinned.
pub(super) fn for_rbac(right: &Right, reasons: &BTreeSet<Reason>) -> Right {
    let is_for_any_revision = reasons.iter().any(|reason| reason.template == RECORDS);
    Right { labels: Vec::new(), ..right.clone() }.named(if is_for_any_revision { "" } else { &right.name })
}

//! An IAM principal as a path has made it: with the context of its session, and with the changes made to it on the way.

use std::collections::BTreeSet;
use std::rc::Rc;

use keelgate_access::rbac::ObjectName;
use keelgate_iam::policy::{Effect, NamedPolicy, Statement};

use super::rewrite::Rewrite;
use super::{AwsIndex, PrincipalId};
use crate::estate::cloud::Principal;

pub(super) const TAG: &str = "aws:principaltag/";
pub(super) const PRINCIPAL_ARN: &str = "aws:principalarn";
pub(super) const USER_ID: &str = "aws:userid";

/// One session of an IAM principal. The default stands for any session of the unchanged principal.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(in crate::graph) struct Session {
    /// Condition keys in lower case, with their values.
    pub(super) facts: Vec<(String, String)>,
    pub(super) tags: Tags,
    /// The index of the Pod Identity association whose session policy limits it.
    pub(super) narrowed_by: Option<usize>,
    /// The service account whose pod holds the credentials.
    pub(super) pod: Option<ObjectName>,
    pub(super) changes: Changes,
}

/// Which tags a session has besides its role's and those among its facts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Tags {
    /// Whatever the role's trust policy lets anyone pass.
    #[default]
    Any,
    None,
    /// Those that Pod Identity sets.
    OfPod,
}

/// What was done to a principal so that it may do more.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Changes {
    /// It has a policy that allows everything.
    pub(super) has_all: bool,
    /// The ARNs of the managed policies that were attached, of the groups that were joined, and of the policies that
    /// were switched to another version.
    pub(super) added: BTreeSet<String>,
    /// The policies whose Denies are gone.
    pub(super) undenied: BTreeSet<String>,
    /// Set if its boundary was changed: to the managed policy with this ARN, or to none.
    pub(super) boundary: Option<Option<String>>,
    pub(super) is_retagged: bool,
    /// The resource whose policy or tags it has changed, followed by that resource's KMS key if that was changed too.
    pub(super) rewritten: Vec<(String, Rewrite)>,
    /// The session that creates or changes its EKS access entry.
    pub(super) entry_by: Option<(PrincipalId, Rc<Session>)>,
}

impl Changes {
    /// Whether it has shared a resource with another account, and now makes its calls from there.
    pub(super) fn is_shared(&self) -> bool {
        self.rewritten.iter().any(|(_, it)| *it == Rewrite::Shared)
    }
}

impl Session {
    /// Drops the details that no policy looks at, so that equivalent sessions become the same node.
    pub(super) fn trimmed(mut self, index: &AwsIndex<'_>, id: PrincipalId) -> Self {
        self.facts.retain(|(key, _)| index.references.keys.contains(key));
        let principal = index.principals.get(id);
        if !index.references.has_tags || !principal.is_some_and(|it| may_be_tagged(it, true)) {
            self.tags = Tags::Any;
        }
        let statements = principal.iter().flat_map(|it| &it.permissions.policies).filter_map(|it| it.document.as_ref());
        let associates = |it: &Statement| {
            it.effect == Effect::Allow && super::eks::ASSOCIATING.iter().any(|action| it.covers_action(action))
        };
        self.pod = self.pod.filter(|_| statements.flat_map(|it| &it.statements).any(associates));
        self
    }
}

/// Whether a role's trust policy lets anyone tag its sessions. A service such as Pod Identity sets only its own fixed
/// tags, so it counts only with `counts_services`.
pub(super) fn may_be_tagged(role: &Principal, counts_services: bool) -> bool {
    let lets_tag = |statement: &Statement| {
        let mut principals = statement.principals.iter().flat_map(|listed| &listed.items);
        statement.effect == Effect::Allow
            && statement.covers_action("sts:TagSession")
            && principals.any(|(kind, _)| counts_services || kind != "Service")
    };
    let is_unread = role.arn.contains(":role/") && role.trust.as_ref().is_none_or(|it| it.document.is_none());
    (is_unread && counts_services) || role.trust.iter().flat_map(NamedPolicy::statements).any(lets_tag)
}

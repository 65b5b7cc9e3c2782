//! What IAM and EKS hold.

use std::collections::{BTreeMap, BTreeSet};

use crate::AccountName;

/// The add-on that hands pods their credentials under Pod Identity.
pub const AGENT: &str = "eks-pod-identity-agent";

/// The outcome of looking for something.
#[derive(Debug, Clone)]
pub enum Found<T> {
    /// It is there.
    Is(T),
    /// It surely is not.
    Missing,
    /// It cannot be told, for this reason.
    Unread(String),
}

impl<T> Found<T> {
    /// What is there.
    pub fn get(&self) -> Option<&T> {
        if let Self::Is(found) = self { Some(found) } else { None }
    }
}

/// A Pod Identity association as EKS has it. A service account has at most one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredAssociation {
    /// Its ID, by which calls to EKS name it.
    pub id: String,
    /// Its ARN, which is needed to change its tags.
    pub arn: String,
    /// Whose pods it serves.
    pub account: AccountName,
    /// The ARN of the role that EKS assumes.
    pub role: String,
    /// A second role, which the first then assumes for the pods.
    pub target_role: Option<String>,
    /// A session policy.
    pub policy: Option<String>,
    /// EKS does not tell STS the cluster, namespace and account.
    pub omits_session_tags: bool,
    /// The add-on that manages it.
    pub owner: Option<String>,
    /// All of its tags.
    pub tags: BTreeMap<String, String>,
}

impl StoredAssociation {
    /// The ARN of the role that pods end up with.
    pub fn final_role(&self) -> &str {
        self.target_role.as_ref().unwrap_or(&self.role)
    }

    /// What it has beyond an account and a role, which is all that a TenantSet can say.
    pub(crate) fn extras(&self) -> Vec<String> {
        let target = self.target_role.as_ref().map(|arn| format!("the target role {arn}"));
        let policy = self.policy.as_ref().map(|_| "a session policy".to_owned());
        [target, policy, self.omits_session_tags.then(|| "disableSessionTags".into())].into_iter().flatten().collect()
    }
}

/// The name in a role's ARN, in lower case, as IAM compares names.
pub(crate) fn role_key(arn: &str) -> String {
    arn.rsplit('/').next().unwrap_or_default().to_lowercase()
}

/// A role as IAM has it. Documents are as IAM sent them, for [`Document::parse`](keelgate_iam::policy::Document::parse).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredRole {
    /// Its name, in the case with which it was created.
    pub name: String,
    /// Its path, with a slash at each end.
    pub path: String,
    /// Its ARN, including the path.
    pub arn: String,
    /// Its trust policy.
    pub trust: String,
    /// All of its tags.
    pub tags: BTreeMap<String, String>,
    /// The ARN of its permissions boundary.
    pub boundary: Option<String>,
    /// Its inline policies, by name.
    pub inline: BTreeMap<String, String>,
    /// The ARNs of its managed policies.
    pub attached: BTreeSet<String>,
}

/// An OIDC provider as IAM has it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredProvider {
    /// Its client IDs.
    pub audiences: Vec<String>,
}

/// An account's quotas for roles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RoleQuota {
    /// It has this many roles.
    pub used: usize,
    /// It may have this many.
    pub most: usize,
    /// Each may have this many managed policies.
    pub most_policies: Option<usize>,
}

//! Plans the Pod Identity associations. A service account has at most one, and its tags say whose it is.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::Planner;
use crate::{
    AGENT, AccountAction, AccountName, Desired, DesiredRole, Foreign, Found, Goal, Mechanism, StoredAssociation,
    StoredRole, tags,
};

/// What is done to one account's association.
#[derive(Debug, Clone)]
pub struct AssociationChange<'a> {
    /// The service account that it is for.
    pub account: AccountName,
    /// The calls to make.
    pub action: AssociationAction<'a>,
    /// For people, as in a [`RoleChange`](crate::RoleChange).
    pub lines: Vec<String>,
}

/// The calls to EKS about one association.
#[derive(Debug, Clone)]
pub enum AssociationAction<'a> {
    /// It is created with its tags, so that it is never there without them.
    Create {
        /// The role's ARN.
        role: String,
        /// The TenantSet's ownership tags.
        tags: BTreeMap<String, String>,
    },
    /// It is adopted or mended.
    Update {
        /// The association as EKS has it now.
        stored: &'a StoredAssociation,
        /// If set, it gets this role and loses all else that it was given.
        role: Option<String>,
        /// The tags to add.
        tags: BTreeMap<String, String>,
    },
    /// It is deleted.
    Delete(&'a StoredAssociation),
    /// It loses the set's tags, and goes on serving an adopted role.
    Release(&'a StoredAssociation),
}

impl DesiredRole {
    /// The tags of its association: Keelgate's own, and none of the user's.
    pub fn association_tags(&self) -> BTreeMap<String, String> {
        let own = self.tags.iter().filter(|(key, _)| key.starts_with(tags::PREFIX));
        own.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

impl Desired {
    /// Whether the set has associations, or may have some left. A role trusts Pod Identity from before its association
    /// is created until after that is deleted, so a set that never used it is spared the calls to EKS.
    pub fn may_have_associations(&self, roles: &BTreeMap<String, StoredRole>) -> bool {
        let adopts = |stored: &StoredRole| self.roles.iter().any(|it| it.member.adopts && it.arn == stored.arn);
        self.uses(Mechanism::PodIdentity)
            || roles.values().any(|role| role.trusts_pod_identity() && (self.owns(role).is_ok() || adopts(role)))
    }
}

impl<'a> Planner<'a, '_> {
    pub(crate) fn association(&mut self, role: &DesiredRole) -> Option<AssociationChange<'a>> {
        let (account, mut tags) = (role.account_name(), role.association_tags());
        let Some(stored) = self.observed.associations.get(&account) else {
            self.check_agent(role);
            let (lines, role) = (vec![format!("+ role {}", role.arn)], role.arn.clone());
            return Some(AssociationChange { account, action: AssociationAction::Create { role, tags }, lines });
        };
        let mut lines = Vec::new();
        if let Err(foreign) = self.desired.owns_association(stored) {
            self.claim_association(role, stored, foreign)?;
            lines.push("! it is adopted with its role".to_owned());
        }
        if stored.role != role.arn {
            lines.extend([format!("- role {}", stored.role), format!("+ role {}", role.arn)]);
        }
        let extras = stored.extras();
        lines.extend(extras.iter().map(|extra| format!("- {extra}")));
        tags.retain(|key, value| stored.tags.get(key) != Some(value));
        lines.extend(tags.iter().map(|(key, value)| format!("+ tag {key}={value}")));
        let role = (stored.role != role.arn || !extras.is_empty()).then(|| role.arn.clone());
        let action = AssociationAction::Update { stored, role, tags };
        (!lines.is_empty()).then_some(AssociationChange { account, action, lines })
    }

    /// `adopt` covers the association that gives this very role to this very account, and no other.
    fn claim_association(&mut self, role: &DesiredRole, stored: &StoredAssociation, foreign: Foreign) -> Option<()> {
        let is_meant = role.member.adopts && stored.owner.is_none() && stored.final_role() == role.arn;
        let foreign = match self.desired.is_unclaimed(&stored.tags) {
            Ok(()) if is_meant && stored.target_role.is_none() => return Some(()),
            claimed => claimed.err().unwrap_or(foreign),
        };
        let StoredAssociation { account, id, role: arn, .. } = stored;
        let message =
            format!("the association of {account} ({id}, for {arn}) is not this set's to change: it {foreign}");
        let fix = "an account has only one: delete it, or take it over with its role by roleName and `adopt: true`";
        self.refuse(Some(role), message, fix);
        None
    }

    /// An association wins over an annotation, so one that cannot work would take IRSA from new pods and give nothing.
    fn check_agent(&mut self, role: &DesiredRole) {
        let (observed, account) = (self.observed, role.account_name());
        let mut pods = observed.pods.get(&account).into_iter().flatten().flatten();
        let (flaw, fix) = match &observed.agent {
            _ if pods.any(|pod| pod.is_on_fargate) => {
                (format!("{account} has pods on Fargate, where Pod Identity does not work"), "keep IRSA for it".into())
            }
            Some(Found::Missing) => (
                "the cluster has no Pod Identity agent, so an association gives pods no credentials".to_owned(),
                format!("install the add-on {AGENT}"),
            ),
            Some(Found::Unread(reason)) => {
                return self.warn_once(format!("the Pod Identity agent is not known to run: {reason}"));
            }
            Some(Found::Is(_)) | None => return,
        };
        if observed.accounts.get(&account).is_some_and(|it| it.role.is_some()) && self.goal != Goal::CutOver {
            self.refuse(Some(role), format!("{account} cannot leave IRSA: {flaw}"), fix);
        } else {
            self.warn_once(format!("{flaw}: {fix}"));
        }
    }

    /// Plans the removal of associations that no member has any more. It reads the plan's leftover accounts, so those
    /// must be planned first.
    pub(crate) fn leftover_associations(&mut self) {
        let Self { desired, observed, goal, .. } = *self;
        let members: BTreeSet<AccountName> = desired.roles.iter().map(DesiredRole::account_name).collect();
        let deleted = self.plan.leftovers.accounts.iter().filter(|it| it.action == AccountAction::Delete);
        let deleted: BTreeSet<AccountName> = deleted.map(|it| it.name.clone()).collect();
        for stored in observed.associations.values().filter(|it| desired.owns_association(it).is_ok()) {
            let account = stored.account.clone();
            if goal != Goal::Destroy && members.contains(&account) {
                continue;
            }
            let role = observed.roles.get(&crate::stored::role_key(&stored.role));
            // The tag still tells when a run has been killed after it released the role.
            let is_adopted = role.map_or(stored.tags.contains_key(tags::ADOPTED), |role| {
                role.is_adopted() || desired.owns(role).is_err()
            });
            let (action, lines) = match is_adopted && !self.is_kept(&stored.role) && !deleted.contains(&account) {
                true => (AssociationAction::Release(stored), vec!["- this set's tags; pods keep the role".to_owned()]),
                false => (AssociationAction::Delete(stored), Vec::new()),
            };
            self.plan.leftovers.associations.push(AssociationChange { account, action, lines });
        }
    }

    /// Refuses a plan that could leave associations behind. They are looked up by the cluster's name, which a set that
    /// gives only its issuer and account does not have.
    pub(crate) fn check_cluster_name(&mut self) {
        let Self { desired, observed, .. } = *self;
        // An adopted role may have come with such a trust policy.
        let is_from_file = |stored: &StoredRole| {
            desired.roles.iter().all(|role| role.arn != stored.arn || role.member.trust_policy.is_some())
        };
        let was_written_by_us = |role: &&StoredRole| {
            role.trust.contains(crate::trust::CLUSTER_TAG)
                && desired.owns(role).is_ok()
                && !(role.is_adopted() && is_from_file(role))
        };
        if let Some(role) = observed.roles.values().find(was_written_by_us).filter(|_| desired.cluster.arn.is_none()) {
            let message = format!("the role {} may have an association, which only EKS can tell", role.name);
            self.refuse(None, message, "keep cluster.name and cluster.region until no role trusts Pod Identity");
        }
    }
}

//! Taking over a role that is there already, and giving it back.
//!
//! Others may rely on such a role, or on its ARN. So it is adopted only where the file says so, and is never deleted:
//! when its member goes, it loses the set's tags and is otherwise left as it is.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_sets::Answer;

use crate::plan::Planner;
use crate::stored::role_key;
use crate::{Desired, DesiredRole, FENCE_POLICY, Foreign, Goal, Mark, Mechanism, StoredAccount, StoredRole, tags};

/// The paths of roles that only AWS may change.
const PROTECTED_PATHS: [&str; 2] = ["/aws-service-role/", "/aws-reserved/"];
/// The starts of the tags that eksctl and CloudFormation leave.
const STACK_TAGS: [&str; 2] = ["alpha.eksctl.io/", "aws:cloudformation:"];

impl StoredRole {
    /// Whether some set has adopted it.
    pub fn is_adopted(&self) -> bool {
        self.tags.contains_key(tags::ADOPTED)
    }
}

impl Desired {
    /// Brings the members with a `roleName` into line with what cannot be changed in `roles`: the ARN, and whether the
    /// set made the role or adopted it. `roles` are by name in lower case.
    pub fn settle(&mut self, roles: &BTreeMap<String, StoredRole>) {
        let mut members = std::mem::take(&mut self.roles);
        for role in members.iter_mut().filter(|role| role.member.role_name.is_some()) {
            let Some(stored) = roles.get(&role.name.to_lowercase()) else { continue };
            role.keep_arn(&stored.arn);
            match stored.is_adopted() || self.owns(stored).is_err() {
                true => role.tags.insert(tags::ADOPTED.into(), "true".into()),
                false => role.tags.remove(tags::ADOPTED),
            };
        }
        self.roles = members;
    }

    /// Whether something with these tags is free to be adopted: no other set, cluster or export has marked it.
    pub(crate) fn is_unclaimed(&self, all: &BTreeMap<String, String>) -> Result<(), Foreign> {
        match all.contains_key(tags::SET) || all.contains_key(tags::MANAGED_BY) {
            true => self.owns_by_tags(all),
            false => Ok(()),
        }
    }

    pub(crate) fn may_adopt(&self, role: &StoredRole) -> Result<(), Foreign> {
        match PROTECTED_PATHS.iter().any(|path| role.path.starts_with(path)) {
            true => Err(Foreign::Managed("AWS".into())),
            false => self.is_unclaimed(&role.tags),
        }
    }
}

impl Planner<'_, '_> {
    /// Whether the plan may go on with a member's role: it is the set's own, or may be created or adopted.
    pub(crate) fn claim(&mut self, role: &DesiredRole, stored: Option<&StoredRole>) -> bool {
        let (name, member) = (&role.name, &role.member);
        let Some(stored) = stored else {
            if member.adopts && self.observed.stranger.is_none() {
                let fix = "check roleName, or leave out `adopt` to have it created";
                self.refuse(Some(role), format!("there is no role {name} to adopt"), fix);
            }
            return !member.adopts;
        };
        if member.role_path.as_ref().is_some_and(|path| *path != stored.path) {
            let message = format!("the role {name} has the path {}, which IAM cannot change", stored.path);
            self.refuse(Some(role), message, "correct rolePath");
        } else if role.is_adopted() && member.adopts && member.role_path.is_none() && stored.path != "/" {
            let path = &stored.path;
            self.plan.warnings.push(format!("add `rolePath: {path}` for {name}: export cannot know its ARN otherwise"));
        }
        let Err(foreign) = self.desired.owns(stored) else { return true };
        let refusal = if member.adopts { self.desired.may_adopt(stored).err() } else { Some(foreign) };
        if let Some(foreign) = &refusal {
            self.refuse_foreign(Some(role), stored, foreign);
        } else if stored.tags.keys().any(|key| STACK_TAGS.iter().any(|start| key.starts_with(start))) {
            self.plan.warnings.push(format!(
                "the role {name} belongs to a CloudFormation stack, and would be deleted with it: have the stack \
                 retain the role before you delete that, also through eksctl"
            ));
        }
        refusal.is_none()
    }

    /// A `trustPolicy` is written as it stands, so nothing else would notice that it shuts the member out.
    pub(crate) fn check_trust_policy(&mut self, role: &DesiredRole) {
        let Some(trust) = &role.member.trust_policy else { return };
        let (identity, account) = (role.member.identity, role.account_name());
        if identity.is_admitted(&trust.to_string(), &self.desired.cluster, &account) == Answer::No {
            let message = format!("the trustPolicy of {} does not admit {account} by {identity}", role.member.name);
            self.refuse(Some(role), message, "leave it out, and the role gets one that admits this account alone");
        }
    }

    /// Names the other service accounts that use an adopted role, and that its new trust policy shuts out.
    pub(crate) fn warn_of_sharers(&mut self, role: &DesiredRole, stored: &StoredRole) {
        let (observed, cluster, trust) = (self.observed, &self.desired.cluster, role.trust.to_string());
        let annotated = observed.accounts.values().filter(|it| it.role.as_ref() == Some(&role.arn));
        let associated = observed.associations.values().filter(|it| it.role == role.arn);
        let users = (annotated.map(|it| (&it.name, Mechanism::Irsa)))
            .chain(associated.map(|it| (&it.account, Mechanism::PodIdentity)));
        for (account, way) in users.filter(|(account, _)| **account != role.account_name()) {
            if [&stored.trust, &trust].map(|it| way.is_admitted(it, cluster, account) == Answer::No) == [false, true] {
                let name = &role.name;
                self.plan
                    .warnings
                    .push(format!("the service account {account} uses the role {name} too, and loses it"));
            }
        }
    }

    /// The account's mark goes on naming an earlier adopted role until that is released.
    pub(crate) fn adoption_mark(&self, role: &DesiredRole, account: Option<&StoredAccount>) -> Mark {
        let before = account.map(|account| self.desired.adopted_for(account)).unwrap_or_default();
        let is_left_over = |name: &&str| {
            let stored = self.observed.roles.get(&name.to_lowercase());
            !self.member_roles.contains(&name.to_lowercase()) && stored.is_some_and(|it| self.desired.owns(it).is_ok())
        };
        let earlier = before.iter().copied().filter(is_left_over).filter(|_| !self.plan.removes);
        let after: BTreeSet<&str> = earlier.chain(role.is_adopted().then_some(role.name.as_str())).collect();
        match after {
            _ if after == before => Mark::Keep,
            _ if after.is_empty() => Mark::Remove,
            _ => Mark::Set(self.desired.adoption_mark(&after)),
        }
    }

    /// Whether this ARN's role is one that a member has, and goes on having.
    pub(crate) fn is_kept(&self, arn: &str) -> bool {
        self.goal != Goal::Destroy && self.member_roles.contains(&role_key(arn))
    }

    /// Refuses to release a role that still has the Deny which an interrupted `apply` left on it. Its owner would get
    /// back a role that can do nothing.
    pub(crate) fn check_release(&mut self, role: &StoredRole) {
        if self.plan.removes && role.inline.contains_key(FENCE_POLICY) {
            let message = format!("the adopted role {} is fenced off by a run that did not finish", role.name);
            self.refuse(None, message, format!("finish that apply first, or delete its inline policy {FENCE_POLICY}"));
        }
    }
}

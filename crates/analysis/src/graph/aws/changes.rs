//! Finds the IAM calls by which one principal gives another, or itself, more rights: attaching a policy, removing a
//! Deny or a boundary, joining a group, or changing tags.
//!
//! Each change only adds rights, so their order does not matter. A step makes the first change that is possible, and
//! the search goes on from the changed principal.

use keelgate_iam::account_of;
use keelgate_iam::policy::{Effect, NamedPolicy, Permissions, is_protected_role};
use keelgate_sets::{Certainty, Graded, Set};

use super::evaluator::{Keys, SessionEvaluator};
use super::permissions::{allows_everything, has_a_deny, is_unrestricted};
use super::session::{Changes, Session};
use super::{AwsStep, PrincipalId, linked};
use crate::graph::node::{NewEdge, certainty_with};
use crate::graph::{Graph, StepKind};

/// The actions by which a principal's rights can grow.
pub(super) const CHANGING: [&str; 13] = [
    "iam:Put*Policy",
    "iam:Attach*Policy",
    "iam:Detach*Policy",
    "iam:Delete*Policy",
    "iam:CreatePolicyVersion",
    "iam:SetDefaultPolicyVersion",
    "iam:AddUserToGroup",
    "iam:RemoveUserFromGroup",
    "iam:*PermissionsBoundary",
    "iam:TagRole",
    "iam:TagUser",
    "iam:UntagRole",
    "iam:UntagUser",
];
pub(super) const BOUNDARY_KEY: &str = "iam:PermissionsBoundary";
const POLICY_KEY: &str = "iam:PolicyARN";

/// The user or role that is changed, with the changes made to it so far.
#[derive(Clone, Copy)]
pub(super) struct Receiver<'r> {
    pub(super) id: PrincipalId,
    /// The principal's ARN. For one that is created along the path, a name that its creator may give it.
    pub(super) arn: &'r str,
    pub(super) changes: &'r Changes,
}

/// Tries the changes that the session `giver` can make to one principal. It keeps the first certain one or, if there is
/// none, the first that is in doubt.
struct ChangeFinder<'o> {
    graph: &'o Graph<'o>,
    giver: &'o SessionEvaluator<'o>,
    receiver: Receiver<'o>,
    permissions: &'o Permissions,
    best: Option<(Changes, AwsStep)>,
}

impl ChangeFinder<'_> {
    /// Fills in the receiver's type, so that `iam:Put{}Policy` becomes `iam:PutRolePolicy` for a role.
    fn of_receiver(&self, action: &str) -> String {
        action.replace("{}", if self.receiver.arn.contains(":role/") { "Role" } else { "User" })
    }

    /// Records `change` if the giver may call `action` on `arn`, unless an equally certain change is already recorded.
    fn try_one(
        &mut self,
        kind: StepKind,
        (action, arn): (&str, &str),
        keys: Keys<'_>,
        doubt: Option<&str>,
        change: impl FnOnce(&mut Changes),
    ) {
        let action = self.of_receiver(action);
        let is_needless = self.best.as_ref().is_some_and(|(_, best)| best.proof.doubts.is_empty() || doubt.is_some());
        if is_needless || !self.graph.is_open(kind) || !self.giver.allows().any(|it| it.covers_action(&action)) {
            return;
        }
        // IAM sets `iam:PermissionsBoundary` to the principal's present boundary, unless the call itself sets a new
        // one.
        let boundary = [(BOUNDARY_KEY, self.permissions.boundary.as_ref().map(|it| it.name.as_str()))];
        let own = boundary.into_iter().filter(|_| keys.iter().all(|(key, _)| *key != BOUNDARY_KEY));
        let Some(proof) = self.giver.may(&action, arn, &keys.iter().copied().chain(own).collect::<Vec<_>>()) else {
            return;
        };
        let proof = proof.doubting(doubt.map(str::to_owned));
        if self.best.is_none() || proof.doubts.is_empty() {
            let mut changes = self.receiver.changes.clone();
            change(&mut changes);
            self.best = Some((changes, AwsStep { kind, action: format!("{action} on {arn}"), proof }));
        }
    }

    fn groups(&self) -> Vec<String> {
        let directory = &self.graph.estate.cloud.directory;
        let joined = self.receiver.changes.added.iter().filter(|it| directory.groups.contains_key(*it));
        directory.memberships.get(self.receiver.arn).into_iter().flatten().chain(joined).cloned().collect()
    }

    fn administrator_access(&self) -> String {
        format!("arn:{}:iam::aws:policy/AdministratorAccess", self.giver.partition())
    }

    fn add_allows(&mut self) {
        let (arn, giver, directory) = (self.receiver.arn, self.giver, &self.graph.estate.cloud.directory);
        let (administrator, groups, all) =
            (self.administrator_access(), self.groups(), |it: &mut Changes| it.has_all = true);
        let holders = [(arn, "{}")].into_iter().chain(groups.iter().map(|it| (it.as_str(), "Group")));
        for (holder, sort) in holders {
            let [put, attach] = ["Put", "Attach"].map(|verb| format!("iam:{verb}{sort}Policy"));
            self.try_one(StepKind::PutPolicy, (&put, holder), &[], None, all);
            self.try_one(StepKind::AttachPolicy, (&attach, holder), &[(POLICY_KEY, Some(&administrator))], None, all);
            let listed = giver.values_of(POLICY_KEY);
            for policy in listed.iter().filter(|it| !self.receiver.changes.added.contains(**it)).collect::<Vec<_>>() {
                self.try_one(StepKind::AttachPolicy, (&attach, holder), &[(POLICY_KEY, Some(policy))], None, |it| {
                    _ = it.added.insert((*policy).into())
                });
            }
            let mut conditions =
                giver.allows().flat_map(|it| &it.conditions).filter(|it| it.key.eq_ignore_ascii_case(POLICY_KEY));
            if listed.is_empty() || conditions.any(|it| it.values.iter().any(|value| !listed.contains(value.as_str())))
            {
                self.try_one(
                    StepKind::AttachPolicy,
                    (&attach, holder),
                    &[],
                    Some("a policy that it may attach must allow what follows"),
                    all,
                );
            }
        }
        for policy in self.permissions.policies.iter().map(|it| &it.name).filter(|it| it.starts_with("arn:")) {
            self.try_one(StepKind::PolicyVersion, ("iam:CreatePolicyVersion", policy), &[], None, all);
            if directory.other_versions.get(policy).is_some_and(|it| !it.is_empty())
                && !self.receiver.changes.added.contains(policy)
            {
                self.try_one(StepKind::PolicyVersion, ("iam:SetDefaultPolicyVersion", policy), &[], None, |it| {
                    it.added.insert(policy.clone());
                    it.undenied.insert(policy.clone());
                });
            }
        }
        let others = directory.groups.iter().filter(|(group, _)| {
            arn.contains(":user/") && !groups.contains(group) && account_of(group) == account_of(arn)
        });
        for (group, policies) in others {
            let doubt = policies.iter().any(has_a_deny).then_some("the group's Denies then hold too");
            self.try_one(StepKind::JoinGroup, ("iam:AddUserToGroup", group), &[], doubt, |it| {
                _ = it.added.insert(group.clone())
            });
        }
    }

    fn remove_denies(&mut self, has_all: bool) {
        let (arn, groups, directory) = (self.receiver.arn, self.groups(), &self.graph.estate.cloud.directory);
        for policy in self.permissions.policies.iter().filter(|it| has_a_deny(it)) {
            let (name, is_managed) = (policy.name.as_str(), policy.name.starts_with("arn:"));
            let has_allows = policy.statements().any(|it| it.effect == Effect::Allow);
            let doubt = (has_allows && !has_all).then_some("the policy's Allows go with its Denies");
            let (undeny, keys) = (
                |it: &mut Changes| _ = it.undenied.insert(name.into()),
                [(POLICY_KEY, Some(name).filter(|_| is_managed))],
            );
            let has_it =
                |group: &&String| directory.groups.get(*group).is_some_and(|all| all.iter().any(|it| it.name == name));
            let (holder, sort) = groups.iter().find(has_it).map_or((arn, "{}"), |group| (group.as_str(), "Group"));
            let [removal, put] =
                [if is_managed { "Detach" } else { "Delete" }, "Put"].map(|verb| format!("iam:{verb}{sort}Policy"));
            let rewriting = if is_managed { ("iam:CreatePolicyVersion", name) } else { (put.as_str(), holder) };
            self.try_one(
                if is_managed { StepKind::PolicyVersion } else { StepKind::PutPolicy },
                rewriting,
                &[],
                None,
                undeny,
            );
            self.try_one(StepKind::RemoveLimit, (&removal, holder), &keys, doubt, undeny);
            if holder != arn {
                self.try_one(StepKind::RemoveLimit, ("iam:RemoveUserFromGroup", holder), &[], doubt, undeny);
            }
        }
    }

    fn remove_boundary(&mut self, boundary: &NamedPolicy) {
        let (arn, administrator, lift) =
            (self.receiver.arn, self.administrator_access(), |it: &mut Changes| it.boundary = Some(None));
        self.try_one(StepKind::RemoveLimit, ("iam:Delete{}PermissionsBoundary", arn), &[], None, lift);
        self.try_one(
            StepKind::RemoveLimit,
            ("iam:Put{}PermissionsBoundary", arn),
            &[(BOUNDARY_KEY, Some(&administrator))],
            None,
            lift,
        );
        self.try_one(StepKind::PolicyVersion, ("iam:CreatePolicyVersion", &boundary.name), &[], None, lift);
        if self.graph.estate.cloud.directory.other_versions.get(&boundary.name).is_some_and(|it| !it.is_empty()) {
            let doubt = Some("another version of the boundary must allow what follows");
            self.try_one(StepKind::PolicyVersion, ("iam:SetDefaultPolicyVersion", &boundary.name), &[], doubt, lift);
        }
        for other in self.giver.values_of(BOUNDARY_KEY).into_iter().filter(|it| *it != boundary.name) {
            let doubt = Some("the other boundary must allow what follows");
            self.try_one(
                StepKind::RemoveLimit,
                ("iam:Put{}PermissionsBoundary", arn),
                &[(BOUNDARY_KEY, Some(other))],
                doubt,
                lift,
            );
        }
    }
}

impl Graph<'_> {
    fn next_change(&self, giver: &SessionEvaluator<'_>, receiver: Receiver<'_>) -> Option<(Changes, AwsStep)> {
        let principal = self.aws.principals.get(receiver.id).filter(|it| !is_protected_role(&it.arn))?;
        let permissions = &*self.aws.permissions(receiver.id, principal, receiver.changes);
        let (mut finder, has_all) =
            (ChangeFinder { graph: self, giver, receiver, permissions, best: None }, allows_everything(permissions));
        if !has_all {
            finder.add_allows();
        }
        finder.remove_denies(has_all);
        permissions.boundary.iter().for_each(|boundary| finder.remove_boundary(boundary));
        for action in ["iam:Tag{}", "iam:Untag{}"]
            .into_iter()
            .filter(|_| self.aws.references.has_tags && !receiver.changes.is_retagged)
        {
            let doubt = Some("it must give the tags that a condition asks for");
            finder.try_one(StepKind::RemoveLimit, (action, receiver.arn), &[], doubt, |it| it.is_retagged = true);
        }
        finder.best
    }

    /// Makes every change that `giver` can make to the receiver, one after another, and describes them as one step.
    /// Changes that are less certain than `certainty` are not made.
    pub(super) fn all_changes(
        &self,
        giver: &SessionEvaluator<'_>,
        receiver: Receiver<'_>,
        certainty: Certainty,
    ) -> Option<(Changes, AwsStep)> {
        let is_usable = |(_, link): &(Changes, AwsStep)| certainty_with(link.proof.doubts.first()) <= certainty;
        let (mut changes, mut all) = self.next_change(giver, receiver).filter(is_usable)?;
        while let Some((more, link)) = self
            .next_change(giver, Receiver { changes: &changes, ..receiver })
            .filter(is_usable)
            .filter(|_| self.sets.spend(1))
        {
            (changes, all) = (
                more,
                AwsStep {
                    action: format!("{}, and {}", all.action, link.action),
                    proof: all.proof.and(link.proof),
                    ..all
                },
            );
        }
        Some((changes, all))
    }

    /// The edges by which a session changes its own principal, or creates a new user or role.
    pub(super) fn own_changes(
        &self,
        id: PrincipalId,
        evaluator: &SessionEvaluator<'_>,
        allowed: &Graded<Set>,
    ) -> Vec<NewEdge> {
        let (session, mut onward) = (evaluator.session, Vec::new());
        if !is_unrestricted(&evaluator.permissions) || session.narrowed_by.is_some() || self.aws.references.has_tags {
            let receiver = Receiver { id, arn: &evaluator.principal.arn, changes: &session.changes };
            let change =
                self.next_change(evaluator, receiver).filter(|_| !self.aws.is_made(id) || session.changes.has_all);
            onward.extend(change.map(|(changes, link)| linked(id, Session { changes, ..session.clone() }, link)));
        }
        onward.extend(["Role", "User"].into_iter().flat_map(|sort| self.creation_edges(id, evaluator, allowed, sort)));
        onward
    }
}

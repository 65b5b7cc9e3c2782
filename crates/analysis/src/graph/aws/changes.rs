//! Finds the IAM calls by which one principal gives another, or itself, more rights: attaching a policy, removing a
//! Deny or a boundary, joining a group, or changing tags.
//!
//! Each change only adds rights, so their order does not matter. A step makes the first change that is possible, and
//! the search goes on from the changed principal.

use std::collections::HashSet;
use std::rc::Rc;

use keelgate_iam::account_of;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{Effect, NamedPolicy, Permissions, is_like, is_protected_role};
use keelgate_sets::{Certainty, Graded, Pattern, Set};

use super::session::{Changes, Keys, PRINCIPAL_ARN, Session, Standing, has_a_deny};
use super::{Link, PrincipalId, linked};
use crate::graph::closure::Closure;
use crate::graph::node::{How, Node, NodeId, Onward, certainty_with};
use crate::graph::{Graph, StepKind};
use crate::space::{NAME, Proof};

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
const BOUNDARY_KEY: &str = "iam:PermissionsBoundary";
const POLICY_KEY: &str = "iam:PolicyARN";

/// The combinations of start node, giver, receiver and certainty for which [`Graph::pool_changes`] has already added an
/// edge.
pub(in crate::graph) type Pooled = HashSet<(NodeId, NodeId, PrincipalId, Certainty)>;

/// The user or role that is changed, with the changes made to it so far.
#[derive(Clone, Copy)]
struct Receiver<'r> {
    id: PrincipalId,
    /// The principal's ARN. For one that is created along the path, a name that its creator may give it.
    arn: &'r str,
    changes: &'r Changes,
}

/// Tries the changes that the session `giver` can make to one principal. It keeps the first certain one or, if there is
/// none, the first that is in doubt.
struct Options<'o> {
    graph: &'o Graph<'o>,
    giver: &'o Standing<'o>,
    receiver: Receiver<'o>,
    permissions: &'o Permissions,
    best: Option<(Changes, Link)>,
}

fn allows_everything(permissions: &Permissions) -> bool {
    let statements = permissions.policies.iter().flat_map(NamedPolicy::statements);
    let is_any =
        |listed: &keelgate_iam::policy::Listed<String>| !listed.is_negated && listed.items.iter().any(|it| it == "*");
    statements.into_iter().any(|it| {
        it.effect == Effect::Allow
            && it.conditions.is_empty()
            && is_any(&it.actions)
            && it.resources.as_ref().is_some_and(is_any)
    })
}

fn is_unrestricted(permissions: &Permissions) -> bool {
    allows_everything(permissions) && permissions.boundary.is_none() && !permissions.policies.iter().any(has_a_deny)
}

impl Options<'_> {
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
            self.best = Some((changes, Link { kind, action: format!("{action} on {arn}"), proof }));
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
    fn next_change(&self, giver: &Standing<'_>, receiver: Receiver<'_>) -> Option<(Changes, Link)> {
        let principal = self.aws.principals.get(receiver.id).filter(|it| !is_protected_role(&it.arn))?;
        let permissions = &*self.aws.permissions(receiver.id, principal, receiver.changes);
        let (mut options, has_all) =
            (Options { graph: self, giver, receiver, permissions, best: None }, allows_everything(permissions));
        if !has_all {
            options.add_allows();
        }
        options.remove_denies(has_all);
        permissions.boundary.iter().for_each(|boundary| options.remove_boundary(boundary));
        for action in ["iam:Tag{}", "iam:Untag{}"]
            .into_iter()
            .filter(|_| self.aws.mentioned.has_tags && !receiver.changes.is_retagged)
        {
            let doubt = Some("it must give the tags that a condition asks for");
            options.try_one(StepKind::RemoveLimit, (action, receiver.arn), &[], doubt, |it| it.is_retagged = true);
        }
        options.best
    }

    /// Makes every change that `giver` can make to the receiver, one after another, and describes them as one step.
    /// Changes that are less certain than `certainty` are not made.
    fn all_changes(
        &self,
        giver: &Standing<'_>,
        receiver: Receiver<'_>,
        certainty: Certainty,
    ) -> Option<(Changes, Link)> {
        let is_usable = |(_, link): &(Changes, Link)| certainty_with(link.proof.doubts.first()) <= certainty;
        let (mut changes, mut all) = self.next_change(giver, receiver).filter(is_usable)?;
        while let Some((more, link)) = self
            .next_change(giver, Receiver { changes: &changes, ..receiver })
            .filter(is_usable)
            .filter(|_| self.sets.spend(1))
        {
            (changes, all) = (
                more,
                Link {
                    action: format!("{}, and {}", all.action, link.action),
                    proof: all.proof.and(link.proof),
                    ..all
                },
            );
        }
        Some((changes, all))
    }

    /// The edges by which a session changes its own principal, or creates a new user or role.
    pub(super) fn own_changes(&self, id: PrincipalId, standing: &Standing<'_>, allowed: &Graded<Set>) -> Vec<Onward> {
        let (session, mut onward) = (standing.session, Vec::new());
        if !is_unrestricted(&standing.permissions) || session.narrowed_by.is_some() || self.aws.mentioned.has_tags {
            let receiver = Receiver { id, arn: &standing.principal.arn, changes: &session.changes };
            let change =
                self.next_change(standing, receiver).filter(|_| !self.aws.is_made(id) || session.changes.has_all);
            onward.extend(change.map(|(changes, link)| linked(id, Session { changes, ..session.clone() }, link)));
        }
        onward.extend(["Role", "User"].into_iter().flat_map(|sort| self.making(id, standing, allowed, sort)));
        onward
    }

    /// The edges by which a session creates a user or a role, as `sort` says. The name can matter, so three kinds are
    /// tried: an arbitrary one, each that an `aws:PrincipalArn` condition singles out, and each that is mapped into the
    /// cluster although no such principal exists.
    fn making(&self, maker_id: PrincipalId, maker: &Standing<'_>, allowed: &Graded<Set>, sort: &str) -> Vec<Onward> {
        let (sets, aws, create) = (self.sets, &self.aws, format!("iam:Create{sort}"));
        let start = format!("arn:{}:iam::{}:{}/", maker.partition(), maker.account(), sort.to_lowercase());
        let names = |action: &str| {
            sets.and(
                sets.fix(*allowed.at(Certainty::Doubtful), ACTION, &action.to_lowercase()),
                sets.matching(TARGET, &Pattern::prefix(&start)),
            )
        };
        let entering: &[&str] = if sort == "User" { &["iam:CreateAccessKey", "iam:CreateLoginProfile"] } else { &[] };
        let free = if entering.is_empty() {
            names(&create)
        } else {
            sets.and(names(&create), sets.any(entering.iter().map(|it| names(it))))
        };
        let Some(id) = aws.made(&start).filter(|_| self.is_open(StepKind::CreatePrincipal) && free != Set::EMPTY)
        else {
            return Vec::new();
        };
        let givable = sets.and(free, sets.any(["Put", "Attach"].map(|verb| names(&format!("iam:{verb}{sort}Policy")))));
        let plain = |names| sets.and(names, sets.matching(TARGET, &Pattern::wildcard(&format!("{start}*new"))));
        let name_like = |pattern: &str| {
            let fitting = sets.matching(TARGET, &Pattern::wildcard(pattern));
            let mut choices = [plain(givable), givable, plain(free), free].into_iter();
            Some(choices.find_map(|it| sets.witness(sets.and(it, fitting)))?.text(TARGET).to_owned())
        };
        let is_free = |arn: &String| !aws.find(arn).is_some_and(|it| aws.is_read(it));
        let any = (!is_unrestricted(&maker.permissions)).then(|| name_like("*")).flatten().map(|arn| (id, arn, false));
        // A creator that was itself created along the path is skipped. Its own creator could have made these directly.
        let patterns = aws.mentioned.arn_patterns.iter().filter(|_| !aws.is_made(maker_id) && sets.spend(1));
        let singled_out = patterns.filter_map(|it| name_like(it)).filter(is_free).map(|arn| (id, arn, true));
        // A mapping matches any principal with that name, whereas an access entry is tied to the principal that it was
        // created for.
        let mapped = aws.logins.iter().filter(|(id, login)| !aws.is_read(*id) && !login.is_by_entry);
        let mapped = mapped
            .filter_map(|(id, _)| Some((*id, aws.principals.get(*id).filter(|it| it.id.is_none())?.arn.clone(), true)))
            .filter(|(_, arn, _)| sets.fix(free, TARGET, arn) != Set::EMPTY && !arn.contains("/AWSReservedSSO_"));
        (any.into_iter().chain(singled_out).chain(mapped))
            .flat_map(|(id, arn, is_telling)| self.made_as(maker, (&create, entering), (id, &arn), is_telling))
            .collect()
    }

    /// The edges to one new principal, with all the policies that its creator can give it. It is tried without a
    /// boundary, and with each boundary that the creator's policies ask for. `is_telling` says that the name alone
    /// gives access, so the principal is worth creating even without a policy.
    fn made_as(
        &self,
        maker: &Standing<'_>,
        (create, entering): (&str, &[&str]),
        (id, arn): (PrincipalId, &str),
        is_telling: bool,
    ) -> Vec<Onward> {
        let boundaries = [None].into_iter().chain(maker.values_of(BOUNDARY_KEY).into_iter().map(Some));
        let with = |(boundary, certainty): (Option<&str>, Certainty)| {
            let created = maker.may(create, arn, &[(BOUNDARY_KEY, boundary)])?;
            let entered =
                entering.iter().filter_map(|action| Some((format!(", {action}"), maker.may(action, arn, &[])?)));
            let (entry, entered) =
                entered.min_by_key(|(_, it)| !it.doubts.is_empty()).or(entering.is_empty().then(Default::default))?;
            let changes = Changes { boundary: Some(boundary.map(str::to_owned)), ..Changes::default() };
            let given = self
                .aws
                .is_made(id)
                .then(|| self.all_changes(maker, Receiver { id, arn, changes: &changes }, certainty));
            let (changes, action, proof) = match given.flatten() {
                Some((changes, link)) => {
                    (changes, format!("{create}{entry}, and {}", link.action), created.and(entered).and(link.proof))
                }
                None if is_telling => (changes, format!("{create}{entry} on {arn}"), created.and(entered)),
                None => return None,
            };
            let facts = Vec::from_iter(is_telling.then(|| (PRINCIPAL_ARN.to_owned(), arn.to_owned())));
            Some(linked(
                id,
                Session { changes, facts, ..Session::default() },
                Link { kind: StepKind::CreatePrincipal, action, proof },
            ))
        };
        boundaries.flat_map(|it| [(it, Certainty::Sure), (it, Certainty::Doubtful)]).filter_map(with).collect()
    }

    /// Adds an edge wherever one source can become both a principal and someone who may change that principal. Returns
    /// whether it added any.
    pub(in crate::graph) fn pool_changes(&mut self, closure: &Closure, certainty: Certainty) -> bool {
        let (sets, mut new) = (self.sets, Vec::new());
        let changing = sets.one_of(ACTION, CHANGING.map(|it| Pattern::wildcard(&it.to_lowercase())));
        let entering = sets.among(ACTION, super::eks::ENTERING.map(str::to_lowercase));
        for (node_id, (node, contents)) in self.nodes.iter().enumerate() {
            let Node::Principal(id, session) = node else { continue };
            let [changes_iam, enters] = [changing, entering].map(|it| sets.meet(contents.holds.at(certainty).aws, it));
            let Some(giver) = ((changes_iam || enters) && session.changes.rewritten.is_empty())
                .then(|| self.aws.standing(*id, session))
                .flatten()
            else {
                continue;
            };
            let enters = enters && !self.chooses_own_entry(*id, &giver);
            if !changes_iam && !enters {
                continue;
            }
            for (holder, receiver) in
                self.receivers(closure, node_id, &giver).into_iter().filter(|(_, receiver)| receiver != id)
            {
                let Some(principal) = self
                    .aws
                    .principals
                    .get(receiver)
                    .filter(|_| !self.pooled.contains(&(holder, node_id, receiver, certainty)))
                else {
                    continue;
                };
                let changed = self.all_changes(
                    &giver,
                    Receiver { id: receiver, arn: &principal.arn, changes: &Changes::default() },
                    certainty,
                );
                let entry = (enters && !self.by_entry_of(receiver, &giver).is_empty()).then(|| {
                    let action = format!("choose the access entry of {}", principal.arn);
                    let link = Link { kind: StepKind::AccessEntry, action, proof: Proof::default() };
                    (Changes { entry_by: Some((*id, Rc::clone(session))), ..Changes::default() }, link)
                });
                let all = changed.into_iter().chain(entry);
                new.extend(all.map(|(changes, link)| (holder, receiver, node_id, changes, link)));
            }
        }
        let count = self.edges.len();
        for (holder, receiver, giver, changes, link) in new {
            let to = Node::Principal(receiver, Rc::new(Session { changes, ..Session::default() }));
            let is_new = |id| self.outgoing(holder).all(|(_, edge)| edge.to != id || edge.certainty > certainty);
            if self.nodes.get_index_of(&to).is_none_or(is_new) {
                self.add_edge(holder, Onward { to, certainty, how: How::Change(giver, Rc::new(link)) });
            }
            self.pooled.extend([(holder, giver, receiver, certainty)]);
        }
        self.edges.len() > count
    }

    /// The principals in the giver's account that some node reaches along with the giver. Each comes with the last node
    /// from which both can be reached, where the new edge will start.
    fn receivers(&self, closure: &Closure, giver_id: NodeId, giver: &Standing<'_>) -> Vec<(NodeId, PrincipalId)> {
        let (sets, mut found) = (self.sets, Vec::new());
        let start = format!("arn:{}:iam::{}:", giver.partition(), giver.account());
        let in_account = sets.matching(NAME, &Pattern::prefix(&start));
        let all_of_iam =
            sets.and(sets.matching(ACTION, &Pattern::prefix("iam:")), sets.matching(TARGET, &Pattern::prefix(&start)));
        let Some(first) = closure.component_of(giver_id) else { return found };
        if is_unrestricted(&giver.permissions) && self.aws.mentioned.principals.is_empty() {
            return found;
        }
        let mut gets_there = vec![false; closure.components.len()];
        for (position, component) in closure.components.iter().enumerate().skip(first) {
            let later = component
                .next
                .iter()
                .filter(|it| gets_there.get(**it) == Some(&true))
                .filter_map(|it| closure.components.get(*it));
            let later: Vec<Set> = later.map(|it| it.holdings.roles).collect();
            if position != first && later.is_empty() {
                continue;
            }
            gets_there.get_mut(position).into_iter().for_each(|it| *it = true);
            let new = if later.contains(&component.holdings.roles) {
                Set::EMPTY
            } else {
                sets.minus(component.holdings.roles, sets.any(later))
            };
            let arns = sets.literals(sets.and(new, in_account), NAME).unwrap_or_default();
            // Changing another principal gains an administrator nothing, unless some policy singles that principal out.
            let is_administrator = !arns.is_empty()
                && sets.includes(component.holdings.aws, all_of_iam)
                && is_unrestricted(&giver.permissions);
            let is_worth_it =
                |arn: &&Rc<str>| !is_administrator || self.aws.mentioned.principals.iter().any(|it| is_like(it, arn));
            let ids = arns
                .iter()
                .filter(is_worth_it)
                .filter_map(|arn| self.aws.find(arn))
                .filter(|id| self.aws.is_read(*id) && sets.spend(1));
            found.extend(component.members.first().into_iter().flat_map(|holder| ids.clone().map(|id| (*holder, id))));
        }
        found
    }
}

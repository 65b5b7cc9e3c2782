//! Expands the nodes at which a caller can choose its identity: by impersonation, with a client certificate, or by
//! writing an IAM identity mapping.

use keelgate_access::rbac::Subject;
use keelgate_access::{AUTHENTICATION_GROUP, Identity, SERVICE_ACCOUNT_PREFIX, groups};
use keelgate_sets::{Certainty, Graded, Pattern, Set};

use super::node::{Actor, How, NewEdge, Node};
use super::ways::{Lead, places_of};
use super::{Graph, Party, Source};
use crate::space::{Attribute, Caller, Choices, NAME, NAMESPACE};

/// The identities that a caller can choose from. A request has one user, and any number of groups and extras.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct IdentityChoice {
    pub(super) choices: Choices,
    /// The service accounts, by namespace and name.
    pub(super) accounts: Set,
}

impl Graph<'_> {
    /// Whom these rights may impersonate with one verb. Plain impersonation asks about users in the core group.
    pub(super) fn impersonable(&self, rights: Set, verb: &str, group: &str) -> IdentityChoice {
        let (space, sets) = (self.space, self.sets);
        let places = |group, resource: &str| {
            sets.minus(places_of(sets, sets.and(rights, space.requests(&[verb], group, resource))), sets.is(NAME, ""))
        };
        let names = |group, resource: &str| sets.fix(places(group, resource), NAMESPACE, "");
        let keys = space
            .extra_keys()
            .into_iter()
            .filter(|key| names(AUTHENTICATION_GROUP, &format!("userextras/{key}")) != Set::EMPTY);
        // The server treats such a user name as a service account, and checks the right on `serviceaccounts` instead.
        let users = sets.minus(names(group, "users"), sets.matching(NAME, &Pattern::prefix(SERVICE_ACCOUNT_PREFIX)));
        let choices = Choices { users, groups: names(group, "groups"), extras: sets.among(NAME, keys) };
        IdentityChoice { choices, accounts: sets.minus(places(group, "serviceaccounts"), sets.is(NAMESPACE, "")) }
    }

    pub(super) fn impersonation_edges(&self, rights: &Graded<Set>) -> Vec<NewEdge> {
        let (sets, mut onward, mut last) = (self.sets, Vec::new(), Set::EMPTY);
        for certainty in Certainty::ALL {
            let rights = sets.and(*rights.at(certainty), self.ways.impersonating);
            if std::mem::replace(&mut last, rights) == rights {
                continue;
            }
            let plain = self.impersonable(rights, "impersonate", "");
            // Kubernetes refuses an impersonated group without an impersonated user.
            if (plain.choices.users, plain.accounts) != (Set::EMPTY, Set::EMPTY) {
                onward.push(NewEdge { to: Node::IdentityChoice(plain), certainty, how: How::Impersonate });
            }
            onward.extend(self.constrained_edges(rights, certainty, &plain));
        }
        onward
    }

    /// User names that together represent every user it can choose, the most general first. A pattern represents all
    /// the names that it matches.
    pub(super) fn stand_ins(&self, choice: &IdentityChoice) -> Vec<String> {
        let sets = self.sets;
        let texts =
            |row: &keelgate_sets::Product, axis| row.patterns(axis).iter().map(|it| it.filled("*")).collect::<Vec<_>>();
        let mut names: Vec<String> = sets.cover(choice.choices.users).iter().flat_map(|row| texts(row, NAME)).collect();
        for row in sets.cover(choice.accounts).iter() {
            for namespace in texts(row, NAMESPACE) {
                names.extend(texts(row, NAME).iter().map(|name| Identity::service_account_user(&namespace, name)));
            }
        }
        names
    }

    /// Whether the chain treats this user or group like one that no rule names.
    fn is_neutral(&self, attribute: &Attribute) -> bool {
        let unnamed =
            if attribute.kind() == "User" { Attribute::User("*".into()) } else { Attribute::Group("*".into()) };
        self.space.flags_of(attribute).len() == self.space.flags_of(&unnamed).len()
    }

    /// The first of these user names that no rule singles out.
    pub(super) fn neutral_user<'n>(&self, names: &'n [String]) -> Option<&'n String> {
        names.iter().find(|name| self.is_neutral(&Attribute::User((*name).clone())))
    }

    pub(super) fn expand_choice(&self, choice: &IdentityChoice) -> Vec<NewEdge> {
        let (sets, IdentityChoice { choices, accounts }) = (self.sets, *choice);
        let mut nodes: Vec<Node> =
            sets.split(accounts, NAMESPACE).into_iter().map(|part| Node::Hub(Lead::Account, part)).collect();
        nodes.push(Node::Hub(Lead::User, choices.users));
        let stand_ins = self.stand_ins(choice);
        let plain = stand_ins.iter().filter(|name| !name.starts_with(SERVICE_ACCOUNT_PREFIX));
        nodes.extend(plain.map(|name| Actor::of(&Subject::User(name.clone())).into()));
        let neutral = self.neutral_user(&stand_ins);
        let is_master = sets.fix(choices.groups, NAME, groups::MASTERS) == Set::ALL;
        if neutral.is_some() || is_master {
            nodes.push(Node::Hub(Lead::Group, choices.groups));
        }
        if sets.fix(choices.groups, NAME, groups::NODES) == Set::ALL {
            nodes.push(Node::Hub(Lead::Kubelet, choices.users));
        }
        nodes.into_iter().map(|to| NewEdge::free(to, None)).collect()
    }

    /// The edges to the identities that combine several names, such as a user and a group.
    pub(super) fn expand_combined(&self, choice: &IdentityChoice) -> Vec<NewEdge> {
        // A member of system:masters may do anything, so no combination adds to that.
        if self.sets.fix(choice.choices.groups, NAME, groups::MASTERS) == Set::ALL {
            return Vec::new();
        }
        let stand_ins = self.stand_ins(choice);
        let neutral = self.neutral_user(&stand_ins);
        let users = neutral.map_or(stand_ins.as_slice(), std::slice::from_ref);
        self.combined(choice, users, neutral.is_some()).into_iter().map(|it| NewEdge::free(it.into(), None)).collect()
    }

    /// The actors that combine several names. A group can be impersonated only along with a user, and `users` are the
    /// ones to try for that.
    fn combined(
        &self,
        IdentityChoice { choices, accounts }: &IdentityChoice,
        users: &[String],
        is_neutral: bool,
    ) -> Vec<Actor> {
        let subjects = |lead, names| {
            let entries = self.entries(lead, names).into_iter();
            let subject = |node: &Node| {
                if let Node::Actor(actor) = node {
                    if let Party::Subject(it) = &actor.party { Some(it.clone()) } else { None }
                } else {
                    None
                }
            };
            entries.filter_map(|entry| subject(&entry.to)).collect::<Vec<Subject>>()
        };
        let (groups, mut actors) = (subjects(Lead::Group, choices.groups), Vec::new());
        let mut add = |subject: &Subject, base: &Caller, choices: Choices| {
            let found = self.side.combinations(subject, base, choices, Set::ALL);
            for (added, within) in self.space.with_scopes(found) {
                let caller = base.clone().with(&added);
                actors.push(Actor { within, ..Actor::new(Source::combining(subject, added, within).party, caller) });
            }
        };
        let everyone = Subject::Group(groups::AUTHENTICATED.into());
        let bases = users.iter().flat_map(|user| groups.iter().chain([&everyone]).map(move |group| (user, group)));
        let mut plain = Vec::new();
        for (user, group) in bases.take_while(|_| self.sets.spend(4)) {
            let base = Caller::of(group).with(&[Attribute::User(user.clone())]);
            add(group, &base, Choices { users: if is_neutral { choices.users } else { Set::EMPTY }, ..*choices });
            plain.extend((!is_neutral).then(|| Actor::new(Party::Subject(group.clone()), base)));
        }
        let named = subjects(Lead::User, choices.users);
        if (choices.groups, choices.extras) != (Set::EMPTY, Set::EMPTY) {
            for subject in named.iter().chain(&subjects(Lead::Account, *accounts)) {
                add(subject, &Caller::of(subject), Choices { users: Set::EMPTY, ..*choices });
            }
        }
        // A step such as `bind` takes two rights of one identity, which may come from two of its names.
        let is_added = |it: &Attribute| self.is_neutral(it) && !it.name().starts_with("system:");
        let all: Vec<Attribute> = groups.iter().map(Attribute::of).filter(is_added).collect();
        let writes_rbac = |subject: &&Subject| {
            self.sets.meet(self.side.held_by(subject), self.ways.rbac_writes)
                || self.sets.meet(self.side.held_by(subject), self.ways.binding)
        };
        let all: Vec<Attribute> =
            all.into_iter().filter(|it| it.subject().is_some_and(|it| writes_rbac(&&it))).collect();
        if let Some(first) = all.first().and_then(Attribute::subject) {
            let holders = named.iter().filter(writes_rbac).map(|it| (it.clone(), Attribute::of(it)));
            for (party, user) in holders
                .chain(users.iter().filter(|_| all.len() > 1).map(|it| (first.clone(), Attribute::User(it.clone()))))
            {
                plain.push(Actor::new(Party::Subject(party), Caller::of(&everyone).with(&[user]).with(&all)));
            }
        }
        plain.into_iter().chain(actors).collect()
    }

    /// The edges to each identity that can be chosen, limited to the requests in `mask`.
    pub(super) fn expand_masked(&self, choice: &IdentityChoice, mask: Set) -> Vec<NewEdge> {
        let of_node = |node: Node| match node {
            Node::Hub(lead, places) => self.entries(lead, places).into_iter().map(|entry| entry.to.clone()).collect(),
            other => vec![other],
        };
        let nodes = self
            .expand_choice(choice)
            .into_iter()
            .chain(self.expand_combined(choice))
            .flat_map(|onward| of_node(onward.to));
        let masked = |node: Node| {
            let Node::Actor(actor) = node else { return None };
            Some(NewEdge::free(
                Actor { within: self.sets.and(actor.within, mask), ..Actor::clone(&actor) }.into(),
                None,
            ))
        };
        nodes.filter_map(masked).collect()
    }
}

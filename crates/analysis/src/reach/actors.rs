//! The Kubernetes identities that a search tries.
//!
//! A subject is tried as `who-can` tries it. An IAM principal's login is tried whole, with its user and all of its
//! groups, since a Policy may deny one of them, or except one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use keelgate_access::policy::{Effect, Glob, Rule};
use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_access::{Identity, groups};
use keelgate_iam::policy::is_like;

use super::Party;
use super::aws::{AwsIndex, PrincipalId};
use super::logins::{self, Login};
use crate::Estate;
use crate::who_can::{identity_of, user_subject};

pub(super) type ActorId = usize;

pub(super) struct Actor<'e> {
    pub(super) identity: Identity,
    /// For a login, its user.
    pub(super) subject: Subject,
    pub(super) login: Option<Box<Login<'e>>>,
    /// The other actors that a binding to this one's subject holds for.
    pub(super) members: Vec<ActorId>,
}

impl Actor<'_> {
    pub(super) fn party(&self) -> Party {
        Party::Subject(self.subject.clone())
    }
}

#[derive(Default)]
pub(super) struct Actors<'e> {
    all: Vec<Actor<'e>>,
    by_subject: HashMap<Subject, ActorId>,
    /// By user name, so that those of one namespace stand together.
    pub(super) accounts: BTreeMap<String, ActorId>,
    namespaces: BTreeSet<&'e str>,
    /// Accounts that nothing names, and that a trust policy for many namespaces would take in if they were made.
    pub(super) imagined: BTreeSet<ObjectName>,
    pub(super) logins: Vec<ActorId>,
    /// Each Allow rule of a Policy, with the actors that its users and groups take in.
    pub(super) allow_rules: Vec<(&'e Rule, Vec<ActorId>)>,
}

impl<'e> Actors<'e> {
    pub(super) fn new(estate: &'e Estate, aws: &AwsIndex<'e>) -> Self {
        let (mut actors, others) = (Self::default(), &estate.others);
        for name in [groups::MASTERS, groups::AUTHENTICATED, groups::UNAUTHENTICATED] {
            actors.add(&Subject::Group(name.into()));
        }
        let mut namespaces: BTreeSet<&str> = others.namespaces.iter().map(String::as_str).collect();
        let mut accounts: Vec<&ObjectName> = others.service_accounts.keys().collect();
        accounts.extend(others.workloads.values().map(|workload| &workload.account));
        accounts.extend(others.token_secrets.keys().chain(estate.cloud.pod_identities.iter().map(|it| &it.account)));
        for binding in estate.model.rbac.bindings() {
            namespaces.insert(&binding.id.namespace);
            for subject in &binding.subjects {
                match subject {
                    Subject::User(name) => _ = actors.add(&user_subject(name)),
                    Subject::Group(_) => _ = actors.add(subject),
                    Subject::ServiceAccount(id) => accounts.push(id),
                }
            }
        }
        namespaces.extend(accounts.iter().map(|id| id.namespace.as_str()));
        accounts.into_iter().for_each(|id| _ = actors.add(&Subject::ServiceAccount(id.clone())));
        let trusted: BTreeSet<_> = aws.trusted_accounts().into_iter().collect();
        for &(namespace, name) in &trusted {
            namespaces.extend(Some(namespace).filter(|namespace| !namespace.contains(['*', '?'])));
            actors.add(&Subject::ServiceAccount(ObjectName { namespace: namespace.into(), name: name.into() }));
        }
        namespaces.remove("");
        for namespace in &namespaces {
            actors.add(&Subject::ServiceAccount(ObjectName { namespace: (*namespace).into(), name: "default".into() }));
        }
        actors.namespaces = namespaces;
        actors.add_imagined(&trusted);
        actors.add_named_by_policies(estate);
        for (identity, login) in logins::find(estate, aws) {
            actors.logins.push(actors.all.len());
            actors.all.push(Actor {
                subject: Subject::User(identity.user.clone()),
                identity,
                login: Some(login.into()),
                members: Vec::new(),
            });
        }
        actors
    }

    fn add_imagined(&mut self, trusted: &BTreeSet<(&str, &str)>) {
        for (pattern, name) in trusted.iter().filter(|(namespace, _)| namespace.contains(['*', '?'])) {
            let start = pattern.split(['*', '?']).next().unwrap_or_default();
            let near = self.namespaces.range(start..).take_while(|namespace| namespace.starts_with(start));
            for namespace in near.filter(|namespace| is_like(pattern, namespace)).map(|it| (*it).to_owned()) {
                let account = ObjectName { namespace, name: (*name).into() };
                let is_named = self.by_subject.contains_key(&Subject::ServiceAccount(account.clone()));
                self.imagined.extend((!is_named).then_some(account));
            }
        }
        self.imagined.clone().into_iter().for_each(|account| _ = self.add(&Subject::ServiceAccount(account)));
    }

    /// A pattern matches its own text, and so can stand for everyone whom it matches.
    fn add_named_by_policies(&mut self, estate: &'e Estate) {
        let policies = estate.model.chain.authorizers().iter().filter_map(|entry| entry.policy());
        for rule in policies.flat_map(|policy| &policy.rules).filter(|rule| !rule.dry_run) {
            let named = if rule.effect == Effect::Allow { Some(&rule.matcher) } else { rule.except.as_ref() };
            let texts = |patterns: &'e [Glob]| patterns.iter().filter(|it| !it.is_everything()).map(Glob::as_str);
            let quoted = || {
                rule.when
                    .string_literals()
                    .filter(|text| !text.is_empty() && rule.effect == Effect::Allow && rule.when.may_read_identity())
            };
            named
                .into_iter()
                .flat_map(|it| texts(&it.users))
                .chain(quoted())
                .for_each(|name| _ = self.add(&user_subject(name)));
            named
                .into_iter()
                .flat_map(|it| texts(&it.groups))
                .chain(quoted())
                .for_each(|name| _ = self.add(&Subject::Group(name.into())));
            self.allow_rules.extend((rule.effect == Effect::Allow).then_some((rule, Vec::new())));
        }
    }

    pub(super) fn add(&mut self, subject: &Subject) -> ActorId {
        if let Some(id) = self.by_subject.get(subject) {
            return *id;
        }
        let id = self.add_asked(subject, identity_of(subject));
        self.by_subject.insert(subject.clone(), id);
        if let Subject::ServiceAccount(account) = subject {
            self.accounts.insert(Identity::service_account_user(&account.namespace, &account.name), id);
        }
        id
    }

    /// An actor that no binding names as such, though it is a member of those that do.
    pub(super) fn add_asked(&mut self, subject: &Subject, identity: Identity) -> ActorId {
        self.all.push(Actor { identity, subject: subject.clone(), login: None, members: Vec::new() });
        self.all.len() - 1
    }

    /// Works out who is a member of whom, once all are there.
    pub(super) fn join_groups(&mut self) {
        let mut memberships = Vec::new();
        for (id, actor) in self.all.iter().enumerate() {
            let Identity { user, groups, .. } = &actor.identity;
            let of_login = actor.login.as_ref().map(|_| user_subject(user));
            // What everyone may do is said once, of their group, and not again of each user and group.
            let is_said_once = |group: &&String| {
                *group == groups::AUTHENTICATED
                    && actor.login.is_none()
                    && !matches!(actor.subject, Subject::ServiceAccount(_))
            };
            let subjects = groups
                .iter()
                .filter(|group| !is_said_once(group))
                .map(|group| Subject::Group(group.clone()))
                .chain(of_login);
            memberships.extend(
                subjects
                    .filter_map(|subject| self.by_subject.get(&subject))
                    .filter(|of| **of != id)
                    .map(|of| (*of, id)),
            );
            for (rule, taken_in) in &mut self.allow_rules {
                let fits = |patterns: &[Glob], texts: &[String]| {
                    patterns.is_empty() || patterns.iter().any(|it| texts.iter().any(|text| it.matches(text)))
                };
                taken_in.extend(
                    (fits(&rule.matcher.users, std::slice::from_ref(user)) && fits(&rule.matcher.groups, groups))
                        .then_some(id),
                );
            }
        }
        for (of, member) in memberships {
            self.all.get_mut(of).into_iter().for_each(|actor| actor.members.push(member));
        }
    }

    pub(super) fn get(&self, id: ActorId) -> Option<&Actor<'e>> {
        self.all.get(id)
    }

    pub(super) fn ids(&self) -> std::ops::Range<ActorId> {
        0..self.all.len()
    }

    pub(super) fn find(&self, subject: &Subject) -> Option<ActorId> {
        match subject {
            Subject::User(name) if name.starts_with("system:serviceaccount:") => {
                self.by_subject.get(&user_subject(name))
            }
            _ => self.by_subject.get(subject),
        }
        .copied()
    }

    /// The logins stand in the order of their principals.
    pub(super) fn login_of(&self, principal: PrincipalId) -> Option<ActorId> {
        let principal_of = |id: &ActorId| Some(self.get(*id)?.login.as_ref()?.principal);
        self.logins.get(self.logins.binary_search_by_key(&Some(principal), principal_of).ok()?).copied()
    }

    pub(super) fn group(&self, name: &str) -> Option<ActorId> {
        self.find(&Subject::Group(name.into()))
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &'e str> {
        self.namespaces.iter().copied()
    }
}

//! Finds callers who get more than a binding's subject does alone, because they also have a user name, a group or an
//! `extra` that the chain tests. An example is a developer who is also in a group that a Deny excepts.

use std::collections::{BTreeMap, HashSet};

use keelgate_access::policy::control_plane;
use keelgate_access::rbac::Subject;
use keelgate_access::{SERVICE_ACCOUNT_PREFIX, groups};
use keelgate_sets::{Family, Flag, Pattern, Set, recurse};

use super::callers::Test;
use super::{Attribute, Caller, NAME, NAMESPACE, Side, Space};

/// The most combinations that are listed for the same requests. One proves that they can be made, and the others are
/// only information.
const MAX_ALTERNATIVES: usize = 16;
/// A subject with more combinations than this has each analysed only in the namespaces where it gives more.
const MAX_WHOLE_COMBINATIONS: usize = 256;

/// The names that a caller could have, each on the axis [`NAME`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Choices {
    pub(crate) users: Set,
    pub(crate) groups: Set,
    /// The keys of `extra`.
    pub(crate) extras: Set,
}

/// Each list of attributes that could be added to a caller, with the namespaces in which it gives more.
pub(crate) type Combinations = BTreeMap<Vec<Attribute>, Vec<Pattern>>;

impl Attribute {
    /// For a pattern of service accounts' user names, the narrowest group that they all are in.
    pub(crate) fn group_of_accounts(&self) -> Option<Subject> {
        let Self::User(name) = self else { return None };
        let rest = name.strip_prefix(SERVICE_ACCOUNT_PREFIX).filter(|rest| rest.contains('*'))?;
        Some(Subject::Group(match rest.split_once(':') {
            Some((namespace, _)) if !namespace.contains('*') => format!("{}:{namespace}", groups::SERVICE_ACCOUNTS),
            _ => groups::SERVICE_ACCOUNTS.into(),
        }))
    }
}

impl Space<'_> {
    /// The names that a caller who is covered by `subject` could also have. The inputs do not say who is in which
    /// group, so a person may be in any. Kubernetes' own identities have fixed groups, and no person can have their
    /// names.
    pub(crate) fn choices_of(&self, subject: &Subject) -> Choices {
        let sets = &self.sets;
        let free = sets.not(sets.matching(NAME, &Pattern::prefix("system:")));
        let of_control_plane = control_plane().iter().flat_map(|it| &it.users).map(|it| Pattern::glob(it.as_str()));
        let users = sets.minus(free, sets.one_of(NAME, of_control_plane));
        let of_people = Choices { users, groups: free, extras: Set::ALL };
        match subject {
            Subject::Group(name) if name == groups::AUTHENTICATED || !name.starts_with("system:") => of_people,
            Subject::User(name) if !name.starts_with("system:") => Choices { users: Set::EMPTY, ..of_people },
            // The chain may tell the accounts of one group apart by their names.
            Subject::Group(name) => {
                let start = match name.strip_prefix(groups::SERVICE_ACCOUNTS) {
                    Some("") => SERVICE_ACCOUNT_PREFIX.to_owned(),
                    Some(namespace) if namespace.starts_with(':') => format!("system:serviceaccount{namespace}:"),
                    _ => return Choices::default(),
                };
                Choices { users: sets.matching(NAME, &Pattern::prefix(&start)), ..Choices::default() }
            }
            _ => Choices::default(),
        }
    }

    /// Each combination with the requests for which it is analysed. With a rule for each team there can be thousands,
    /// and following each through every namespace would take quadratic time.
    pub(crate) fn with_scopes(&self, found: Combinations) -> Vec<(Vec<Attribute>, Set)> {
        let is_few = found.len() <= MAX_WHOLE_COMBINATIONS;
        let scope = |places: Vec<Pattern>| match is_few {
            true => Set::ALL,
            false => self.sets.one_of(NAMESPACE, places.into_iter().chain([Pattern::literal("")])),
        };
        found.into_iter().map(|(added, places)| (added, scope(places))).collect()
    }

    /// Adds to `found` enough combinations of `choices` to get `base` every request in `wanted` that any combination
    /// could. The only flags in `wanted` must be tests of the caller.
    pub(crate) fn combinations(&self, wanted: Set, base: &Caller, choices: Choices, found: &mut Combinations) {
        let mut by_tail: BTreeMap<Set, Vec<Pattern>> = BTreeMap::new();
        self.sets
            .tails(wanted, NAMESPACE)
            .into_iter()
            .for_each(|(place, tail)| by_tail.entry(tail).or_default().push(place));
        let passed: HashSet<Flag> = self.class(base).iter().copied().collect();
        let mut search = CombinationSearch {
            space: self,
            choices,
            passed,
            failed: HashSet::new(),
            added: Vec::new(),
            found: Vec::new(),
        };
        for (tail, places) in by_tail {
            search.seek(tail, choices.users);
            search.found.drain(..).for_each(|added| found.entry(added).or_default().extend(places.iter().cloned()));
        }
    }
}

impl Side<'_> {
    /// What a caller with this subject's bindings may do, with the chain's tests of the caller left open as flags. For
    /// `system:authenticated` it includes what needs no grant.
    pub(crate) fn open_rights(&self, subject: &Subject, is_gated: bool) -> Set {
        let (sets, outcomes) = (&self.space.sets, self.outcomes(is_gated));
        if is_gated && matches!(subject, Subject::Group(name) if name == groups::MASTERS) {
            return sets.and(outcomes.of_masters, self.space.domain);
        }
        if !matches!(subject, Subject::Group(name) if name == groups::AUTHENTICATED) {
            return sets.and(self.held_by(subject), outcomes.to_rbac);
        }
        let granted = sets.and(sets.or(self.held_by(subject), self.unlisted()), outcomes.to_rbac);
        sets.or(granted, sets.and(outcomes.allowed, self.space.domain))
    }

    /// The part of `requests` that gets as far as RBAC, with the chain's tests of the caller left open as flags.
    pub(crate) fn reaching_rbac(&self, requests: Set, is_gated: bool) -> Set {
        self.space.sets.and(requests, self.outcomes(is_gated).to_rbac)
    }

    /// What any authenticated caller may do, depending on the tests that it passes. A caller who passes the test for a
    /// user or a group also gets that name's bindings.
    pub(crate) fn open_rights_of_anyone(&self, is_gated: bool) -> Set {
        let (space, sets) = (self.space, &self.space.sets);
        let of_named =
            space.named().into_iter().filter_map(|attribute| {
                let held = Some(self.held_by(&attribute.subject()?)).filter(|held| *held != Set::EMPTY)?;
                let own = Pattern::glob(attribute.name()).as_literal().map(|name| Pattern::literal(&name))?;
                Some(sets.and(
                    held,
                    space.passing(if attribute.kind() == "User" { Test::User(own) } else { Test::Group(own) }),
                ))
            });
        let granted = sets.and(sets.any(of_named), self.outcomes(is_gated).to_rbac);
        sets.or(granted, self.open_rights(&Subject::Group(groups::AUTHENTICATED.into()), is_gated))
    }

    /// The additions with which `base`, who holds the subject's bindings, may make more of some requests.
    pub(crate) fn combinations(&self, subject: &Subject, base: &Caller, choices: Choices, within: Set) -> Combinations {
        let (sets, mut found) = (&self.space.sets, Combinations::new());
        let open = if choices == Choices::default() {
            Set::EMPTY
        } else {
            sets.and(self.open_rights(subject, base.is_gated), within)
        };
        if sets.depends_on(open, Family::Fact) {
            let own = sets.grade(self.rights(base, self.grants(base, None), within));
            let mut wanted: Vec<Set> =
                sets.grade(open).0.into_iter().zip(own.0).map(|(open, own)| sets.minus(open, own)).collect();
            wanted.dedup();
            wanted.into_iter().for_each(|wanted| self.space.combinations(wanted, base, choices, &mut found));
        }
        found.remove(&Vec::new());
        found
    }
}

/// A depth-first search through the tests of the caller that some requests depend on. It tries failing each test first,
/// so that it adds an attribute only where one is needed.
struct CombinationSearch<'s, 'e> {
    space: &'s Space<'e>,
    choices: Choices,
    passed: HashSet<Flag>,
    /// The tests that the caller must fail on the current branch.
    failed: HashSet<Flag>,
    added: Vec<Attribute>,
    found: Vec<Vec<Attribute>>,
}

impl CombinationSearch<'_, '_> {
    /// `users` are the names that the caller can still have.
    fn seek(&mut self, tail: Set, users: Set) {
        if tail == Set::EMPTY || self.found.len() >= MAX_ALTERNATIVES || !self.space.sets.spend(1) {
            return;
        }
        let Some((flag, yes, no)) = self.space.sets.first_flag(tail) else { return self.keep() };
        if self.passed.contains(&flag) {
            return recurse(|| self.seek(yes, users));
        }
        self.failed.insert(flag);
        recurse(|| self.seek(no, users));
        self.failed.remove(&flag);
        for (attribute, users) in self.ways_to_pass(flag, users).into_iter().filter(|_| yes != Set::EMPTY) {
            let mut new = self.space.flags_of(&attribute);
            new.retain(|flag| !self.passed.contains(flag));
            if !new.iter().any(|flag| self.failed.contains(flag)) {
                self.passed.extend(&new);
                self.added.push(attribute);
                recurse(|| self.seek(yes, users));
                self.added.pop();
                new.iter().for_each(|flag| _ = self.passed.remove(flag));
            }
        }
    }

    fn keep(&mut self) {
        // A caller has one user name. Each later one narrows the one before, so only the last is kept.
        let user = self.added.iter().rev().find(|it| it.kind() == "User");
        let mut added: Vec<Attribute> =
            self.added.iter().filter(|it| it.kind() != "User").chain(user).cloned().collect();
        added.sort();
        if !self.found.iter().any(|fewer| fewer.iter().all(|it| added.binary_search(it).is_ok())) {
            self.found.push(added);
        }
    }

    /// The attributes that would pass a test, each with the user names that remain possible. The most general names are
    /// chosen, since they pass the fewest other tests.
    fn ways_to_pass(&self, flag: Flag, users: Set) -> Vec<(Attribute, Set)> {
        let (sets, test) = (&self.space.sets, self.space.tests.borrow().by_flag.get(&flag).cloned());
        let names = |among: Set, pattern: &Pattern| {
            let rows = sets.cover(sets.and(among, sets.matching(NAME, pattern)));
            rows.iter().flat_map(|row| row.patterns(NAME).to_vec()).collect::<Vec<_>>()
        };
        match test {
            Some(Test::User(pattern)) => {
                let named =
                    |name: Pattern| (Attribute::User(name.filled("*")), sets.and(users, sets.matching(NAME, &name)));
                names(users, &pattern).into_iter().map(named).collect()
            }
            Some(Test::ControlPlane) => {
                let patterns = control_plane().iter().flat_map(|it| &it.users).map(|it| Pattern::glob(it.as_str()));
                let name = patterns.flat_map(|pattern| names(users, &pattern)).next();
                Vec::from_iter(
                    name.map(|it| (Attribute::User(it.filled("*")), sets.and(users, sets.matching(NAME, &it)))),
                )
            }
            Some(Test::Group(pattern)) => names(self.choices.groups, &pattern)
                .into_iter()
                .map(|it| (Attribute::Group(it.filled("*")), users))
                .collect(),
            Some(Test::Extra(key, value)) if sets.fix(self.choices.extras, NAME, &key) == Set::ALL => {
                vec![(Attribute::Extra(value.map_or(key.clone(), |it| format!("{key}={}", it.filled("*")))), users)]
            }
            _ => Vec::new(),
        }
    }
}

//! Callers, and the tests that a chain makes of them. Each test is a flag in the sets, and the flags are settled once
//! the caller is known.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::rc::Rc;

use keelgate_access::rbac::Subject;
use keelgate_access::{Action, Condition, Identity, Request, UrlAction, groups};
use keelgate_cel::Program;
use keelgate_sets::{Family, Flag, Pattern, PatternIndex, Set, UNNAMED};

use super::Space;

/// What Kubernetes adds to a service account's `extra` depends on how its token was made.
const TOKEN_EXTRA: &str = "authentication.kubernetes.io/";
/// These parts of an IAM login's `extra` differ from one session to the next.
const SESSION_EXTRAS: [&str; 4] = ["arn", "sessionName", "accessKeyId", "principalId"];

/// One thing that a caller is, or has. A name with `*` stands for all that it matches.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Attribute {
    /// Its user name.
    User(String),
    /// One of its groups.
    Group(String),
    /// A key of its `extra`, or `KEY=VALUE`.
    Extra(String),
}

impl Attribute {
    /// Such as `, with group developers`, or nothing.
    pub fn as_clause(all: &[Self]) -> String {
        let names: Vec<String> = all.iter().map(ToString::to_string).collect();
        if names.is_empty() { String::new() } else { format!(", with {}", names.join(" and ")) }
    }

    /// `User`, `Group` or `Extra`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::User(_) => "User",
            Self::Group(_) => "Group",
            Self::Extra(_) => "Extra",
        }
    }

    /// The name or key.
    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Group(name) | Self::Extra(name)) = self;
        name
    }

    pub(crate) fn of(subject: &Subject) -> Self {
        match subject {
            Subject::User(name) => Self::User(name.clone()),
            Subject::Group(name) => Self::Group(name.clone()),
            Subject::ServiceAccount(id) => Self::User(Identity::service_account_user(&id.namespace, &id.name)),
        }
    }

    /// The subject of all who have it.
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::User(name) => Some(Subject::of_user(name)),
            Self::Group(name) => Some(Subject::Group(name.clone())),
            Self::Extra(_) => None,
        }
    }
}

/// Such as `group platform`.
impl fmt::Display for Attribute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind().to_lowercase(), self.name())
    }
}

/// Which parts of an identity are known in full. For the other parts, the identity holds only what every such caller
/// has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Known {
    pub(crate) user: bool,
    pub(crate) groups: bool,
    /// Its `extra` and its UID.
    pub(crate) rest: bool,
}

impl Known {
    pub(crate) const ALL: Self = Self { user: true, groups: true, rest: true };

    fn includes(self, other: Self) -> bool {
        (self.user || !other.user) && (self.groups || !other.groups) && (self.rest || !other.rest)
    }
}

/// Someone who makes requests.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub(crate) identity: Identity,
    pub(crate) known: Known,
    /// Its requests go through a gateway.
    pub(crate) is_gated: bool,
}

impl Caller {
    /// A caller with only what the subject implies, who talks directly to the API server.
    pub(crate) fn of(subject: &Subject) -> Self {
        let account = |namespace: &str, name: &str| {
            let own = vec![groups::SERVICE_ACCOUNTS.into(), format!("{}:{namespace}", groups::SERVICE_ACCOUNTS)];
            Identity::impersonated(Identity::service_account_user(namespace, name), own)
        };
        let identity = match subject {
            Subject::User(name) => Identity::impersonated(name, Vec::new()),
            Subject::ServiceAccount(id) => account(&id.namespace, &id.name),
            Subject::Group(group) if group == groups::UNAUTHENTICATED => {
                Identity::impersonated(Identity::ANONYMOUS, Vec::new())
            }
            Subject::Group(group) if group == groups::SERVICE_ACCOUNTS => account(UNNAMED, UNNAMED),
            Subject::Group(group) => {
                match group.strip_prefix(groups::SERVICE_ACCOUNTS).and_then(|it| it.strip_prefix(':')) {
                    Some(namespace) => account(namespace, UNNAMED),
                    None => Identity::impersonated(UNNAMED, vec![group.clone()]),
                }
            }
        };
        let user = !identity.user.contains(UNNAMED) && !identity.user.contains('*');
        // Kubernetes' own identities have just the groups that it gives them.
        let groups = user && identity.user.starts_with("system:");
        Self { known: Known { user, groups, rest: identity.is_anonymous() }, identity, is_gated: false }
    }

    pub(crate) fn with(mut self, attributes: &[Attribute]) -> Self {
        for attribute in attributes {
            match attribute {
                Attribute::User(name) => (self.identity.user, self.known.user) = (name.clone(), !name.contains('*')),
                Attribute::Group(name) => self.identity.groups.push(name.clone()),
                Attribute::Extra(text) => {
                    let (key, value) = text.split_once('=').unwrap_or((text, UNNAMED));
                    self.identity.extra.entry(key.into()).or_default().push(value.into());
                }
            }
        }
        self
    }
}

/// One thing that the chain asks about a caller.
#[derive(Clone)]
pub(super) enum Test {
    User(Pattern),
    /// One of its groups matches.
    Group(Pattern),
    /// Its `extra` has this key, with a value that matches if there is a pattern.
    Extra(String, Option<Pattern>),
    /// The inputs cannot tell whether it has this key of `extra` or, if the flag is set, what its value is.
    ExtraIsOpen(String, bool),
    /// It is part of the control plane, which a seal never binds. This is a single test so that the control plane's
    /// many names do not each become a source.
    ControlPlane,
    /// These parts of its identity are known in full.
    Knows(Known),
    /// This CEL term, which reads only the caller, has this result. `None` is an evaluation error.
    Gives(String, Rc<Program>, Option<bool>),
}

/// The tests of all chains in a [`Space`].
#[derive(Default)]
pub(super) struct Tests {
    pub(super) by_flag: HashMap<Flag, Test>,
    users: PatternIndex<Flag>,
    groups: PatternIndex<Flag>,
    others: Vec<(Flag, Test)>,
    /// The users and groups that are asked about.
    named: BTreeMap<Flag, Attribute>,
}

impl Space<'_> {
    /// The requests of the callers who pass a test.
    pub(super) fn passing(&self, test: Test) -> Set {
        let key = match &test {
            Test::User(pattern) => format!("user {pattern}"),
            Test::Group(pattern) => format!("group {pattern}"),
            Test::Extra(key, value) => format!("extra {key:?} {value:?}"),
            Test::ExtraIsOpen(key, is_of_value) => format!("open {key:?} {is_of_value}"),
            Test::ControlPlane => "control plane".into(),
            Test::Knows(known) => format!("{known:?}"),
            Test::Gives(key, _, result) => format!("{result:?} {key}"),
        };
        let (flag, tests) = (self.sets.flag(Family::Fact, &key), &mut *self.tests.borrow_mut());
        if tests.by_flag.insert(flag, test.clone()).is_none() {
            match &test {
                Test::User(pattern) => {
                    tests.users.insert(pattern, flag);
                    tests.named.insert(flag, Attribute::User(pattern.filled("*")));
                }
                Test::Group(pattern) => {
                    tests.groups.insert(pattern, flag);
                    tests.named.insert(flag, Attribute::Group(pattern.filled("*")));
                }
                _ => tests.others.push((flag, test)),
            }
        }
        self.sets.flagged(flag)
    }

    /// The users and groups that some chain asks about. A pattern matches its own text, and so stands for its names.
    pub(crate) fn named(&self) -> Vec<Attribute> {
        self.tests.borrow().named.values().filter(|it| it.name() != "*").cloned().collect()
    }

    /// The user or group that a flag tests for.
    pub(super) fn attribute_of(&self, flag: Flag) -> Option<Attribute> {
        self.tests.borrow().named.get(&flag).filter(|it| it.name() != "*").cloned()
    }

    /// The keys of `extra` that some chain asks about.
    pub(crate) fn extra_keys(&self) -> Vec<String> {
        let key = |(_, test): &(Flag, Test)| if let Test::Extra(key, None) = test { Some(key.clone()) } else { None };
        self.tests.borrow().others.iter().filter_map(key).collect()
    }

    /// The tests that whoever has this passes.
    pub(crate) fn flags_of(&self, attribute: &Attribute) -> Vec<Flag> {
        let tests = self.tests.borrow();
        match attribute {
            Attribute::User(name) => tests.users.find(name).copied().collect(),
            Attribute::Group(name) => tests.groups.find(name).copied().collect(),
            Attribute::Extra(_) => {
                let holder = Caller { identity: Identity::default(), known: Known::ALL, is_gated: false };
                let holder = holder.with(std::slice::from_ref(attribute));
                let passed = tests.others.iter().filter(|(_, it)| matches!(it, Test::Extra(..)) && passes(&holder, it));
                passed.map(|(flag, _)| *flag).collect()
            }
        }
    }

    /// The tests that a caller passes, sorted. The chain treats all callers of one class alike.
    pub(crate) fn class(&self, caller: &Caller) -> Rc<[Flag]> {
        let (tests, identity) = (self.tests.borrow(), &caller.identity);
        let of_groups = identity.groups.iter().flat_map(|group| tests.groups.find(group));
        let others = tests.others.iter().filter(|(_, test)| passes(caller, test)).map(|(flag, _)| flag);
        let mut flags: Vec<Flag> = tests.users.find(&identity.user).chain(of_groups).chain(others).copied().collect();
        flags.sort_unstable();
        flags.dedup();
        flags.into()
    }
}

fn passes(Caller { identity, known, .. }: &Caller, test: &Test) -> bool {
    match test {
        Test::User(pattern) => pattern.matches(&identity.user),
        Test::Group(pattern) => identity.groups.iter().any(|group| pattern.matches(group)),
        Test::Extra(key, pattern) => identity.extra.get(key).is_some_and(|values| {
            pattern.as_ref().is_none_or(|pattern| values.iter().any(|value| pattern.matches(value)))
        }),
        Test::ExtraIsOpen(key, is_of_value) => {
            let is_of_token = identity.is_in(groups::SERVICE_ACCOUNTS) && key.starts_with(TOKEN_EXTRA);
            let is_of_session =
                identity.extra.contains_key("canonicalArn") && SESSION_EXTRAS.iter().any(|it| key.ends_with(it));
            !known.rest && (is_of_token || (is_of_session && (*is_of_value || !identity.extra.contains_key(key))))
        }
        Test::ControlPlane => keelgate_access::policy::is_control_plane(identity),
        Test::Knows(needed) => known.includes(*needed),
        Test::Gives(_, program, result) => {
            let request = Request { identity: identity.clone(), action: Action::Url(UrlAction::default()) };
            Condition::term_holds(program, &request, false) == *result
        }
    }
}

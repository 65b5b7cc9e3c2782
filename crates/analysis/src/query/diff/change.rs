//! One row of a diff.

use std::fmt;

use jiff::Timestamp;
use keelgate_access::groups;
use keelgate_access::rbac::Subject;
use keelgate_sets::Answer;

use crate::graph::{Party, Reached};
use crate::space::{Attribute, Requests};

/// Some access of one party, whose answer changed.
#[derive(Debug, Clone)]
pub struct Change {
    /// Whose.
    pub party: Party,
    /// What else a caller must be or have for it to hold.
    pub only_with: Vec<Attribute>,
    /// What.
    pub access: Access,
    /// The answer before.
    pub before: Answer,
    /// The answer after. Both are unknown where the change hangs on something that cannot be settled.
    pub after: Answer,
    /// What decides. May be empty.
    pub reason: String,
    /// It is one of Kubernetes' own controllers, with one of Kubernetes' own bindings.
    pub is_built_in: bool,
    /// The same party gets to more by other paths, which are not listed.
    pub has_more: bool,
    /// The folders that it is in, where the inputs hold several clusters or overlays.
    pub places: Vec<String>,
    /// When it starts to hold, if it waits for a rule to expire.
    pub from: Option<Timestamp>,
    /// When it stops holding, if a rule's expiry ends it.
    pub until: Option<Timestamp>,
}

impl Change {
    pub(super) fn new(party: Party, access: Access, [before, after]: [Answer; 2]) -> Self {
        Self {
            party,
            only_with: Vec::new(),
            access,
            before,
            after,
            reason: String::new(),
            is_built_in: false,
            has_more: false,
            places: Vec::new(),
            from: None,
            until: None,
        }
    }

    /// What two rows have in common if they say the same, whatever their reasons, places and times.
    pub(super) fn fingerprint(&self) -> String {
        let Self { party, only_with, access, before, after, .. } = self;
        format!("{party:?} {only_with:?} {access} {before:?} {after:?}")
    }

    /// A change to this part of the inputs, which may give anyone anything.
    pub(super) fn unsettled(part: String, reason: String) -> Self {
        let everyone = Party::Subject(Subject::Group(groups::AUTHENTICATED.into()));
        Self { reason, ..Self::new(everyone, Access::Condition(part), [Answer::Unknown; 2]) }
    }
}

/// What can be gained or lost.
#[derive(Debug, Clone)]
pub enum Access {
    /// Requests to Kubernetes.
    Requests(Requests),
    /// Logging in to the cluster as this user, or with this group.
    Login(Attribute),
    /// What an IAM principal's own policies allow.
    Permission(Statements),
    /// Whom a role's trust policy lets in.
    Trust(Statements),
    /// Whatever this part of the inputs now lets through, which analysis cannot settle.
    Condition(String),
    /// Getting to a target, by the route of the side that has the better answer.
    Path(Reached),
}

/// Every combination of some IAM patterns.
#[derive(Debug, Clone)]
pub struct Statements {
    /// Never empty.
    pub actions: Vec<String>,
    /// Resources or, in a trust policy, principals.
    pub targets: Vec<String>,
    /// May be empty.
    pub condition: String,
    /// Some of what the patterns match has not changed so.
    pub has_exceptions: bool,
}

/// Such as `get, list on secrets in namespace shop`.
impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (statements, word) = match self {
            Self::Requests(requests) => return requests.fmt(formatter),
            Self::Login(Attribute::User(name)) => return write!(formatter, "log in as user {name}"),
            Self::Login(attribute) => return write!(formatter, "log in with {attribute}"),
            Self::Condition(part) => return write!(formatter, "whatever the change to {part} lets through"),
            Self::Path(Reached { target, has_exceptions, .. }) => {
                return write!(formatter, "reach {target}{}", if *has_exceptions { ", with exceptions" } else { "" });
            }
            Self::Permission(statements) => (statements, "on"),
            Self::Trust(statements) => (statements, "by"),
        };
        let Statements { actions, targets, condition, has_exceptions } = statements;
        write!(formatter, "{} {word} {}", actions.join(", "), targets.join(", "))?;
        if !condition.is_empty() {
            write!(formatter, " if {condition}")?;
        }
        formatter.write_str(if *has_exceptions { ", with exceptions" } else { "" })
    }
}

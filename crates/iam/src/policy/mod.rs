//! IAM policies, and what they make of a request.
//!
//! Every answer is yes, no or unknown. Whatever is not modelled, or hangs on a fact that the [`Context`] lacks, is
//! unknown: an Allow that is in doubt grants nothing for sure, and a Deny that is in doubt takes certainty away.

mod condition;
mod context;
mod decision;
mod evaluate;
mod fixed;
mod meaning;
mod organization;
mod pattern;
mod public;
mod read;
mod resource;
pub mod space;

pub use condition::Condition;
pub use context::{Context, Fact};
pub use decision::{ANONYMOUS, Requester, STRANGER, Surroundings};
pub use evaluate::{Asker, Cause, Citation, Evaluation, NamedPolicy, Permissions, Question};
pub use fixed::{is_protected_role, is_service_linked};
use keelgate_sets::Answer;
pub use meaning::{Clause, Meaning};
pub use organization::{Control, ControlPolicy, Organization};
pub use pattern::{has_wildcard, is_like};
pub use read::{DocumentError, decoded, json_of};
pub use resource::{Encryption, Owner, Resource, ResourcePolicy, account_in};
pub use space::Objects;

/// A policy of any kind.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Document {
    /// In the order written.
    pub statements: Vec<Statement>,
}

/// What a statement does when it applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Grants, unless a Deny applies.
    Allow,
    /// Refuses, whatever else applies.
    Deny,
}

/// One statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement {
    /// Often empty.
    pub sid: String,
    /// Allow or Deny.
    pub effect: Effect,
    /// Each with its type, such as `AWS` or `Federated`. Only a resource's policy has any, such as a trust policy.
    pub principals: Option<Listed<(String, String)>>,
    /// As written.
    pub actions: Listed<String>,
    /// A trust policy has none.
    pub resources: Option<Listed<String>>,
    /// All must hold.
    pub conditions: Vec<Condition>,
    /// Its document is of version 2012-10-17. In an older one, `${...}` is plain text.
    pub has_variables: bool,
}

impl Statement {
    /// Makes it apply to no request. Unlike removing it, this keeps the numbers by which later statements are cited.
    pub fn disable(&mut self) {
        self.actions = Listed { is_negated: false, items: Vec::new() };
    }
}

/// An element such as `Action`, or its `NotAction` form.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed<T> {
    /// It is the Not form.
    pub is_negated: bool,
    /// Empty only in a statement that was [disabled](Statement::disable).
    pub items: Vec<T>,
}

impl<T> Listed<T> {
    fn covers(&self, matches: impl Fn(&T) -> Answer) -> Answer {
        let is_listed = Answer::any(self.items.iter().map(matches));
        if self.is_negated { !is_listed } else { is_listed }
    }
}

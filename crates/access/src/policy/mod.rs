//! Keelgate's own ordered Allow and Deny rules, which answer for a Webhook entry of the chain.

mod expiry;
mod glob;
mod index;
mod matcher;
pub(crate) mod read;
mod relation;
mod same_effect;
mod seal;
mod values;

pub use expiry::{InstantError, Time, parse_instant};
pub use glob::Glob;
use index::Index;
use jiff::Timestamp;
use keelgate_document::Location;
pub use matcher::Matcher;
pub(crate) use matcher::{Coverage, takes};
pub use same_effect::Widening;
pub use seal::{Closing, Remedy, Seal, control_plane, is_control_plane};
pub use values::DeadValue;

use crate::conditions::{ConditionFailure, ConditionOutcome, Conditions};
use crate::request::{Action, Identity, Request, groups};
use crate::resources::Resources;

/// A named list of rules, of which the first that applies decides.
#[derive(Debug)]
pub struct Policy {
    /// The name of the chain's entry that it answers for.
    pub name: String,
    /// In order. The index is built from them, so they must not be changed.
    pub rules: Vec<Rule>,
    /// Where it stands.
    pub location: Location,
    index: Index,
}

/// What a rule does when it applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Lets the request through, whatever comes later in the chain.
    Allow,
    /// Refuses it.
    Deny,
}

/// One rule of a [`Policy`].
#[derive(Debug)]
pub struct Rule {
    /// Unique in its Policy.
    pub name: String,
    /// Allow or Deny.
    pub effect: Effect,
    /// It is only logged and counted, and never decides.
    pub dry_run: bool,
    /// Its `match`.
    pub matcher: Matcher,
    /// Its `except`.
    pub except: Option<Matcher>,
    /// What a Deny also stops, because it has the same effect. An Allow has none.
    pub widenings: Vec<Widening>,
    /// Its `when`: one condition, or none.
    pub when: Conditions,
    /// Its `message`.
    pub message: Option<String>,
    /// What the caller is told: the rule, the Policy and the rule's message.
    pub reason: String,
    /// Its `expires`: from then on it does not apply. It stays among the rules of its Policy.
    pub expires: Option<Timestamp>,
    /// Its `seal`.
    pub seal: Option<Seal>,
    /// The rules that its seal adds. They have its name, and are tried right after it.
    pub closings: Vec<Rule>,
    /// Which route it closes, if it is one of those. Such a rule never binds the control plane.
    pub closing: Option<Closing>,
    /// Where it stands.
    pub location: Location,
}

/// How one rule stands to a request.
#[derive(Debug, Clone)]
pub enum Fit {
    /// Its `match` does not cover the request.
    Unmatched,
    /// Its `except` takes the request out.
    Excepted,
    /// It is an Allow that does not name callers without credentials, and this is one.
    Anonymous,
    /// Its `when` is false.
    WhenFalse,
    /// Its `when` failed to evaluate, so it applies if it is a Deny.
    WhenFailed(ConditionFailure),
    /// It is a Deny, and its `when` may hold for one of the objects in a collection, or for the verb that it is about.
    WhenMayHold,
    /// It applies.
    Applies,
}

impl Rule {
    /// How the rule stands to a request while it is in force. Every doubt is settled towards refusing.
    pub fn fit(&self, request: &Request, known: &Resources) -> Fit {
        self.fit_and_verb(request, known).0
    }

    /// The same, with the verb that a Deny is about if it concerns the request only for having that verb's effect.
    pub fn fit_and_verb(&self, request: &Request, known: &Resources) -> (Fit, Option<&'static str>) {
        let mut closest = (self.fit_as_written(request, known), None);
        if !matches!(closest.0, Fit::Unmatched | Fit::Excepted) {
            return closest;
        }
        for Widening { verb, matchers, excepts } in &self.widenings {
            if !matchers.iter().any(|matcher| matcher.covers(request, Coverage::Overlap, known)) {
                continue;
            }
            let fit = if excepts.iter().any(|except| except.covers(request, Coverage::Containment, known)) {
                Fit::Excepted
            } else {
                self.fit_of_widened_when(request, verb, known)
            };
            closest = (fit, Some(*verb));
            if self.decides(&closest.0) {
                break;
            }
        }
        closest
    }

    /// A condition that repeats the rule's verb must not undo the widening, so it is tried with that verb too.
    fn fit_of_widened_when(&self, request: &Request, verb: &str, known: &Resources) -> Fit {
        match self.fit_of_when(request, known) {
            Fit::WhenFalse if self.when.may_read_verb() => {
                let open = matcher::open_fields(&request.action, known).unwrap_or_default();
                if self.when.may_hold(&request.with_verb(verb), open) { Fit::WhenMayHold } else { Fit::WhenFalse }
            }
            fit => fit,
        }
    }

    fn fit_as_written(&self, request: &Request, known: &Resources) -> Fit {
        let (to_match, to_except) = self.coverages();
        if !self.matcher.covers(request, to_match, known) {
            return Fit::Unmatched;
        }
        if self.except.as_ref().is_some_and(|except| except.covers(request, to_except, known))
            || (self.closing.is_some() && is_control_plane(&request.identity))
        {
            return Fit::Excepted;
        }
        if self.effect == Effect::Allow && request.identity.is_anonymous() && !self.takes_anonymous() {
            return Fit::Anonymous;
        }
        self.fit_of_when(request, known)
    }

    fn fit_of_when(&self, request: &Request, known: &Resources) -> Fit {
        let may_hold =
            || matcher::open_fields(&request.action, known).is_some_and(|open| self.when.may_hold(request, open));
        match self.when.evaluate(request) {
            ConditionOutcome::Match => Fit::Applies,
            ConditionOutcome::Skip(_) if self.effect == Effect::Deny && may_hold() => Fit::WhenMayHold,
            ConditionOutcome::Skip(_) => Fit::WhenFalse,
            ConditionOutcome::Error(_, error) => Fit::WhenFailed(error),
        }
    }

    /// Whether it can apply to callers without credentials. An Allow must name them, unless it is about paths such as
    /// `/healthz`: leaving out `users` and `groups` is too easy a way to open a cluster to the world.
    pub fn takes_anonymous(&self) -> bool {
        self.effect == Effect::Deny
            || !self.matcher.urls.is_empty()
            || self.matcher.names_anonymous()
            // A condition with a negation in it may well name them only to keep them out.
            || (self.when.string_literals().any(|text| [Identity::ANONYMOUS, groups::UNAUTHENTICATED].contains(&text))
                && self.when.all().iter().all(|condition| !condition.expression.contains('!')))
    }

    /// Its `match`, and then what that is widened to.
    pub fn matchers(&self) -> impl Iterator<Item = &Matcher> {
        [&self.matcher].into_iter().chain(self.widenings.iter().flat_map(|widening| &widening.matchers))
    }

    /// Its `except`, and then what that is widened to.
    pub fn excepts(&self) -> impl Iterator<Item = &Matcher> {
        self.except.iter().chain(self.widenings.iter().flat_map(|widening| &widening.excepts))
    }

    /// Whether its `match`, or a widening of it, covers the action for anyone.
    pub fn concerns(&self, action: &Action, known: &Resources) -> bool {
        self.matchers().any(|matcher| matcher.covers_action(action, self.coverages().0, known))
    }

    /// What `match` must cover, and what `except` must.
    fn coverages(&self) -> (Coverage, Coverage) {
        match self.effect {
            Effect::Deny => (Coverage::Overlap, Coverage::Containment),
            Effect::Allow => (Coverage::Containment, Coverage::Overlap),
        }
    }

    /// Whether the rule decides a request to which it stands so, unless it is a dry run.
    pub fn decides(&self, fit: &Fit) -> bool {
        match fit {
            Fit::Applies | Fit::WhenMayHold => true,
            Fit::WhenFailed(_) => self.effect == Effect::Deny,
            Fit::Unmatched | Fit::Excepted | Fit::Anonymous | Fit::WhenFalse => false,
        }
    }
}

impl Policy {
    /// The Allows that are yet to expire. A cached answer can outlast each.
    pub fn expiring_allows(&self, time: Time) -> impl Iterator<Item = &Rule> {
        let allows = self.rules.iter().filter(|rule| rule.effect == Effect::Allow && !rule.dry_run);
        allows.filter(move |rule| rule.expires.is_some() && rule.is_in_force(time))
    }

    /// The first rule that applies and is no dry run. The dry runs that apply before it are added to `dry_runs`.
    pub fn decide<'p>(
        &'p self,
        request: &Request,
        known: &Resources,
        in_gateway: bool,
        time: Time,
        dry_runs: &mut Vec<&'p Rule>,
    ) -> Option<&'p Rule> {
        let mut last_applying = None;
        for place in self.index.find(request, known) {
            let written = self.rules.get(place.rule);
            let rule = place.closing.map_or(written, |position| written?.closings.get(position));
            // Of a rule and its closings, only the first that applies counts.
            let is_tried = |rule: &&Rule| last_applying != Some(place.rule) && rule.holds_in(in_gateway);
            let Some(rule) = rule.filter(is_tried).filter(|rule| rule.decides(&rule.fit(request, known))) else {
                continue;
            };
            last_applying = Some(place.rule);
            // Last, so that a clock is read only for an expiring rule that would decide.
            match (rule.is_in_force(time), rule.dry_run) {
                (true, false) => return Some(rule),
                (true, true) => dry_runs.push(rule),
                (false, _) => {}
            }
        }
        None
    }
}

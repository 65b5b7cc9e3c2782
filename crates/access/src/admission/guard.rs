//! A Deny in its place in the chain, and the test for the requests that it refuses there.

use super::cel::Test;
use super::draft::Draft;
use super::matching::Asked;
use crate::chain::{Chain, FailurePolicy, Webhook};
use crate::policy::{Effect, Policy, Rule};

/// One Deny of a chain's guards.
pub(super) struct Guard<'c> {
    pub(super) policy: &'c Policy,
    pub(super) rule: &'c Rule,
    entry: &'c Webhook,
    /// The Allows that stand before it, each with its entry.
    allows: Vec<(&'c Webhook, &'c Rule)>,
}

/// The rules that can go to admission. It has no clock, and a rule that expires must not become a lasting one.
fn lasting_rules(guards: &Chain) -> impl Iterator<Item = (&Webhook, &Policy, &Rule)> {
    let entries = guards.authorizers().iter().filter_map(|entry| Some((entry.webhook()?, &**entry.policy()?)));
    let rules = entries.flat_map(|(entry, policy)| policy.rules.iter().map(move |rule| (entry, policy, rule)));
    rules.filter(|(_, _, rule)| rule.expires.is_none())
}

impl<'c> Guard<'c> {
    /// Every Deny, in order.
    pub(super) fn all(guards: &'c Chain) -> impl Iterator<Item = Self> {
        Self::those(guards, |_, _| true)
    }

    /// The Denies that are `wanted`, in order.
    pub(super) fn those(guards: &'c Chain, wanted: impl Fn(&Policy, &Rule) -> bool) -> impl Iterator<Item = Self> {
        let mut allows = Vec::new();
        lasting_rules(guards).filter_map(move |(entry, policy, rule)| {
            allows.extend((rule.effect == Effect::Allow && !rule.dry_run).then_some((entry, rule)));
            (rule.effect == Effect::Deny && wanted(policy, rule)).then(|| Self {
                policy,
                rule,
                entry,
                allows: allows.clone(),
            })
        })
    }

    /// Whether one of `denies`, which are the rule or its closings, applies, and no Allow before it does.
    pub(super) fn refuses(&self, denies: &[&Rule], asked: &Asked, draft: &mut Draft) -> Test {
        let applies = Test::any(denies.iter().map(|deny| asked.is_denied_by(deny, draft)));
        if applies == Test::NEVER {
            return applies;
        }
        let in_the_way = self.allows.iter().filter(|(_, allow)| denies.iter().any(|it| asked.may_meet(it, allow)));
        let is_allowed = Test::any(in_the_way.map(|&(entry, allow)| {
            // The match conditions of the Deny's own entry are tested once, below. They are repeated for an Allow of
            // that entry only under `failurePolicy: Deny`, where an error in them must override the Allow.
            let is_tested = std::ptr::eq(entry, self.entry) && entry.failure_policy == FailurePolicy::NoOpinion;
            let is_asked = if is_tested { Test::ALWAYS } else { asked.satisfies(&entry.conditions, Effect::Allow) };
            Test::all([asked.is_allowed_by(allow, draft), is_asked])
        }));
        Test::all([applies, asked.satisfies(&self.entry.conditions, Effect::Deny), is_allowed.negated()])
    }
}

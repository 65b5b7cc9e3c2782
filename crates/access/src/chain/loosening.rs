//! Whether one chain plainly lets no more through than another.
//!
//! A Deny is stricter than no opinion, and that is stricter than an Allow. So a new chain is no looser if everything
//! that the old one denies is still denied, and if whatever the new one allows was allowed before and has not moved
//! ahead of a Deny. The test looks only at how rules are written, so it may find a loosening where there is none.

use std::collections::HashMap;
use std::fmt;

use super::{Authorizer, Backend, Chain, FailurePolicy, Remote, Webhook};
use crate::policy::{Effect, Rule};

/// Something in a Webhook entry that can decide.
#[derive(Clone, Copy)]
struct Decider<'c> {
    entry: &'c str,
    webhook: &'c Webhook,
    part: Part<'c>,
}

#[derive(Clone, Copy)]
enum Part<'c> {
    /// The refusal of a request on which a match condition fails.
    FailedCondition,
    Rule(&'c Rule),
    /// It may allow and deny.
    Remote(&'c Remote),
}

impl Chain {
    /// Why its Webhook entries may let something through that those of `earlier` did not. None only if they cannot.
    pub fn loosening_from(&self, earlier: &Self) -> Option<String> {
        if self.resources.all() != earlier.resources.all() {
            return Some("the CustomResourceDefinitions differ".into());
        }
        let (old, new) = (Deciders::of(earlier), Deciders::of(self));
        // For each old decider, the last position in the new chain of any Deny that used to come before it.
        let (mut denied_by, mut latest) = (Vec::new(), None);
        for decider in &old.all {
            denied_by.push(latest);
            if decider.may(Effect::Deny) {
                let Some(position) = new.find_including(decider) else {
                    return Some(format!("{decider} is gone, or may deny less"));
                };
                latest = latest.max(Some(position));
            }
        }
        new.all.iter().enumerate().filter(|(_, decider)| decider.may(Effect::Allow)).find_map(|(position, decider)| {
            match old.find_including(decider).and_then(|before| denied_by.get(before)) {
                None => Some(format!("{decider} is new, or may allow more")),
                Some(latest) => (*latest >= Some(position)).then(|| format!("{decider} has moved ahead of a Deny")),
            }
        })
    }
}

struct Deciders<'c> {
    all: Vec<Decider<'c>>,
    /// Nearly every rule keeps its name, and looking it up saves comparing each pair.
    by_name: HashMap<(&'c str, &'c str), usize>,
}

impl<'c> Deciders<'c> {
    fn of(chain: &'c Chain) -> Self {
        let all: Vec<Decider<'c>> = chain.authorizers.iter().flat_map(|entry| Decider::of_entry(entry)).collect();
        Self { by_name: all.iter().enumerate().map(|(position, decider)| (decider.name(), position)).collect(), all }
    }

    fn find_including(&self, other: &Decider<'_>) -> Option<usize> {
        let includes = |position: &usize| self.all.get(*position).is_some_and(|own| own.includes(other));
        self.by_name.get(&other.name()).copied().into_iter().chain(0..self.all.len()).find(includes)
    }
}

impl<'c> Decider<'c> {
    fn of_entry(entry: &'c Authorizer) -> Vec<Self> {
        let Some(webhook) = entry.webhook() else { return Vec::new() };
        let may_fail = webhook.failure_policy == FailurePolicy::Deny && !webhook.conditions.all().is_empty();
        let answers = match &webhook.backend {
            Backend::Policy(policy, _) => policy.rules.iter().filter(|rule| !rule.dry_run).map(Part::Rule).collect(),
            Backend::Remote(remote) => vec![Part::Remote(remote)],
        };
        let parts = may_fail.then_some(Part::FailedCondition).into_iter().chain(answers);
        parts.map(|part| Self { entry: &entry.name, webhook, part }).collect()
    }

    fn name(&self) -> (&'c str, &'c str) {
        (self.entry, if let Part::Rule(rule) = self.part { &rule.name } else { "" })
    }

    fn may(&self, effect: Effect) -> bool {
        match self.part {
            Part::FailedCondition => effect == Effect::Deny,
            Part::Rule(rule) => rule.effect == effect,
            Part::Remote(_) => true,
        }
    }

    /// True only if it decides every request that `other` does, and in the same way.
    fn includes(&self, other: &Decider<'_>) -> bool {
        let (own_gate, other_gate) = (&self.webhook.conditions, &other.webhook.conditions);
        let is_same_gate = || own_gate.are_among(other_gate) && other_gate.are_among(own_gate);
        let settings = |it: &Remote| (it.timeout, it.version, it.authorized_ttl, it.unauthorized_ttl);
        match (self.part, other.part) {
            (Part::FailedCondition, Part::FailedCondition) => is_same_gate(),
            (Part::Rule(own), Part::Rule(others)) => own.includes(others) && own_gate.are_among(other_gate),
            (Part::Remote(own), Part::Remote(others)) => {
                own.kubeconfig == others.kubeconfig
                    && settings(own) == settings(others)
                    && self.webhook.failure_policy == other.webhook.failure_policy
                    && is_same_gate()
            }
            _ => false,
        }
    }
}

impl fmt::Display for Decider<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            Part::FailedCondition => write!(formatter, "the failurePolicy of entry {:?}", self.entry),
            Part::Rule(rule) => write!(formatter, "rule {:?} of Policy {:?}", rule.name, self.entry),
            Part::Remote(_) => write!(formatter, "webhook {:?}", self.entry),
        }
    }
}

//! What a chain does to all requests at once.
//!
//! RBAC, the Node authorizer and EKS's access policies never deny. So it is enough to know which requests get as far as
//! each of them, and a caller's own grants can be added afterwards.

use std::collections::HashMap;

use keelgate_access::chain::{Authorizer, Backend, FailurePolicy, Kind};
use keelgate_access::policy::{Effect, Rule};
use keelgate_access::{Chain, STREAMS, VERBS_WITHOUT_URL};
use keelgate_sets::{Axis, Family, Flag, Set, Sets};

use super::conditions::ConditionSets;
use super::matcher::Rules;
use super::{Doubt, GROUP, Options, Origin, RESOURCE, Space, VERB};

/// Where requests end up in a chain. Each set still depends on the flags for the chain's tests of the caller.
#[derive(Clone, Default)]
pub(super) struct Outcomes {
    /// What it allows with no grant.
    pub(super) allowed: Set,
    pub(super) to_rbac: Set,
    pub(super) to_node: Set,
    /// What nothing in it allows or denies.
    pub(super) to_end: Set,
    /// What is allowed to `system:masters`.
    pub(super) of_masters: Set,
    /// What a Deny refuses, with the rule's position among [`Chain::rules`] as its label. Empty unless asked for.
    pub(super) denied_by: Set,
    /// For each test, an upper bound on what [`Self::allowed`] gives the callers who pass it. The key `None` is for all
    /// callers. With a rule for each team, this keeps the work for one caller from growing with the number of teams.
    pub(super) regions: HashMap<Option<Flag>, Vec<Set>>,
}

/// What a run of consecutive rules decides.
#[derive(Clone, Copy, Default)]
struct Decided {
    any: Set,
    allowed: Set,
    denied_by: Set,
}

impl Decided {
    /// Halves the list, so that each rule is merged a few times and not once for every later one.
    fn of(sets: &Sets, rules: &[Self]) -> Self {
        let (first, second) = match rules {
            [] => return Self::default(),
            [only] => return *only,
            _ => rules.split_at(rules.len() / 2),
        };
        let (first, second) = (Self::of(sets, first), Self::of(sets, second));
        let after = |own, later| sets.or(own, sets.minus(later, first.any));
        Self {
            any: sets.or(first.any, second.any),
            allowed: after(first.allowed, second.allowed),
            denied_by: after(first.denied_by, second.denied_by),
        }
    }
}

/// `rule r of Policy p`
pub(crate) fn rule_name(policy: &str, rule: &Rule) -> String {
    format!("rule {} of Policy {policy}", rule.name)
}

impl Outcomes {
    /// `server` names whoever answers for a remote entry, in the same way on both sides of a diff.
    pub(super) fn of(
        space: &Space<'_>,
        rules: &Rules<'_, '_>,
        chain: &Chain,
        options: &Options<'_>,
        server: &dyn Fn(&Authorizer) -> String,
    ) -> Self {
        let all = Self::of_rules(space, rules, chain, options, server, true);
        if !options.labels_denies || chain.rules().all(|rule| rule.seal.is_none()) {
            return all;
        }
        // The Denies that a seal adds get no labels. Getting around one of them matters only if that leads to what the
        // rule itself denies.
        Self { denied_by: Self::of_rules(space, rules, chain, options, server, false).denied_by, ..all }
    }

    fn of_rules(
        space: &Space<'_>,
        rules: &Rules<'_, '_>,
        chain: &Chain,
        options: &Options<'_>,
        server: &dyn Fn(&Authorizer) -> String,
        with_seals: bool,
    ) -> Self {
        let (sets, mut position) = (&space.sets, 0);
        let mut all = Self { to_end: Set::ALL, of_masters: Set::ALL, ..Self::default() };
        for entry in chain.authorizers() {
            let (mut asked, mut own) = (all.to_end, Decided::default());
            match &entry.kind {
                Kind::Rbac(_) => all.to_rbac = asked,
                Kind::Node(_) => all.to_node = asked,
                Kind::AlwaysDeny => {}
                Kind::AlwaysAllow => own = all.allowing(sets, Set::ALL, Set::EMPTY),
                Kind::Webhook(webhook) => {
                    let name = format!("webhook {}", entry.name);
                    let gate = ConditionSets::new(space, &name).all(&webhook.conditions);
                    asked = sets.and(asked, gate.holds);
                    if webhook.failure_policy == FailurePolicy::Deny {
                        all.to_end = sets.minus(all.to_end, sets.minus(gate.may, gate.holds));
                    }
                    own = match &webhook.backend {
                        Backend::Remote(_) => {
                            let [denies, allows] =
                                [(Family::Doubt, "deny"), (Family::Guess, "allow")].map(|(family, verb)| {
                                    let text = format!("remote webhook {:?} may {verb} it", entry.name);
                                    space.open(family, &server(entry), || Doubt::new(text))
                                });
                            all.allowing(sets, sets.minus(allows, denies), denies)
                        }
                        Backend::Policy(policy, _) => {
                            let mut each = Vec::new();
                            for rule in policy.rules.iter().filter(|rule| !rule.dry_run) {
                                let is_removed =
                                    options.removed.contains(&Origin::Rule(policy.name.clone(), rule.name.clone()));
                                // A rule that is removed or has expired still takes up its position, because labels are
                                // positions.
                                let applying = if is_removed || !rule.is_in_force(chain.time()) {
                                    Set::EMPTY
                                } else {
                                    let (name, all) =
                                        (rule_name(&policy.name, rule), rule.with_closings(chain.is_in_gateway()));
                                    sets.any(
                                        all.filter(|it| with_seals || it.closing.is_none())
                                            .map(|it| rules.applying(it, &name)),
                                    )
                                };
                                each.push(all.add_rule(
                                    sets,
                                    rule,
                                    applying,
                                    options.labels_denies.then_some(position),
                                ));
                                position += 1;
                            }
                            Decided::of(sets, &each)
                        }
                    };
                }
            }
            all.allowed = sets.or(all.allowed, sets.and(asked, own.allowed));
            all.denied_by = sets.or(all.denied_by, sets.and(asked, own.denied_by));
            all.to_end = sets.minus(all.to_end, sets.and(asked, own.any));
        }
        all.regions.values_mut().for_each(|regions| *regions = vec![sets.any(regions.iter().copied())]);
        all
    }

    /// For an entry that may allow anyone anything.
    fn allowing(&mut self, sets: &Sets, allowed: Set, denied: Set) -> Decided {
        self.regions.insert(None, vec![Set::ALL]);
        Decided { any: sets.or(allowed, denied), allowed, denied_by: Set::EMPTY }
    }

    fn add_rule(&mut self, sets: &Sets, rule: &Rule, applying: Set, label: Option<usize>) -> Decided {
        if rule.effect == Effect::Deny {
            let label = label.map_or(Set::EMPTY, |position| sets.is(Axis::LABEL, &position.to_string()));
            return Decided { any: applying, allowed: Set::EMPTY, denied_by: sets.and(applying, label) };
        }
        let region = sets.possibly(sets.either(applying, Family::Fact));
        let needs_a_test = sets.settle(applying, Family::Fact, &[].into()) == Set::EMPTY;
        let tests = if needs_a_test { sets.flags(applying).into_iter().map(Some).collect() } else { vec![None] };
        tests.into_iter().for_each(|test| self.regions.entry(test).or_default().push(region));
        Decided { any: applying, allowed: applying, denied_by: Set::EMPTY }
    }

    /// The same behind a gateway that runs these guards. It forwards whatever they do not deny, and grants nothing.
    pub(super) fn behind(&self, space: &Space<'_>, guards: &Self) -> Self {
        let sets = &space.sets;
        let denied = sets.not(sets.or(guards.allowed, guards.to_end));
        let streams = sets.all([space.objects(), sets.is(GROUP, ""), sets.among(RESOURCE, STREAMS)]);
        let unseen = sets.among(VERB, VERBS_WITHOUT_URL);
        let stopped = sets.or(sets.minus(denied, unseen), sets.and(streams, sets.fix(denied, VERB, "create")));
        let [allowed, to_rbac, to_node, of_masters] =
            [self.allowed, self.to_rbac, self.to_node, self.of_masters].map(|set| sets.minus(set, stopped));
        // It forwards under impersonation, for which EKS's access policies do not count.
        let (to_end, denied_by) = (Set::EMPTY, sets.minus(guards.denied_by, unseen));
        Self { allowed, to_rbac, to_node, to_end, of_masters, denied_by, regions: self.regions.clone() }
    }
}

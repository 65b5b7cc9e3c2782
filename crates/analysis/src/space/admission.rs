//! The Secrets that our admission policies keep out of a caller's workloads.
//!
//! Only a sealed rule counts, and only if all its policies are among the inputs and up to date. What else they refuse
//! is not counted, so a route may be shown that admission would stop.

use keelgate_access::admission::State;
use keelgate_access::policy::Effect;
use keelgate_access::{Chain, Model, StepKind};
use keelgate_sets::Set;

use super::Space;
use super::callers::Test;
use super::chain::rule_name;
use super::conditions::ConditionSets;
use super::matcher::Rules;

/// The protected Secrets, each as a `get` request. The set keeps its flags for the chain's tests of the caller, so it
/// can be settled for any caller later.
pub(super) fn unmountable(space: &Space<'_>, rules: &Rules<'_, '_>, model: &Model, guards: &Chain) -> Set {
    if guards.rules().all(|rule| rule.seal.is_none()) {
        return Set::EMPTY;
    }
    let (sets, reading) = (&space.sets, space.requests(&["get"], "", "secrets"));
    let (mut allowed, mut refused) = (Set::EMPTY, Set::EMPTY);
    for (entry, policy) in guards.authorizers().iter().filter_map(|entry| Some((entry, entry.policy()?))) {
        let gate =
            entry.webhook().map(|it| ConditionSets::new(space, &format!("webhook {}", entry.name)).all(&it.conditions));
        let asked = sets.and(reading, gate.map_or(Set::ALL, |gate| gate.holds));
        for rule in policy.rules.iter().filter(|rule| !rule.dry_run) {
            let name = || rule_name(&policy.name, rule);
            if rule.effect == Effect::Allow {
                allowed = sets.or(allowed, sets.and(reading, rules.applying(rule, &name())));
            } else if rule.sealed_from_workloads().contains(&"secrets")
                && model.admission.state(&model.chain, policy, rule) == State::Current
            {
                let on_objects = rule
                    .closings
                    .iter()
                    .filter(|it| it.closing.as_ref().is_some_and(|it| it.step == StepKind::Request));
                let applying =
                    sets.any([rule].into_iter().chain(on_objects.take(1)).map(|it| rules.applying(it, &name())));
                refused = sets.or(refused, sets.minus(sets.and(asked, applying), allowed));
            }
        }
    }
    if refused == Set::EMPTY { refused } else { sets.minus(refused, space.passing(Test::ControlPlane)) }
}

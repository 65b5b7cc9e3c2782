//! Finds CEL conditions that end in an error on some requests, because they read a field that those requests lack.

use keelgate_access::policy::Rule;
use keelgate_access::rbac::Subject;
use keelgate_access::{Action, ConditionOutcome, Conditions, Request, UrlAction, groups};
use keelgate_sets::{Family, Set};

use super::catalog::CONDITION_UNGUARDED;
use super::{Finding, Owner};
use crate::graph::spelled;
use crate::space::{Caller, Choices, Combinations, Side, on_objects};

/// A condition that fails on a request that gets past `gate`, and that `rule` matches if it is a rule's.
pub(super) fn check(
    side: &Side<'_>,
    owner: &Owner,
    conditions: &Conditions,
    (gate, rule): (Option<&Conditions>, Option<&Rule>),
    effect: &str,
) -> Option<Finding> {
    let (space, sets) = (side.space, &side.space.sets);
    let failing = conditions.all().first().map(|_| side.failing(conditions, gate, rule))?;
    let usual = [
        Action::Url(UrlAction { verb: "get".into(), path: "/healthz".into() }),
        Action::Resource(on_objects("list", "", "pods", "default", "")),
    ];
    let regions = || usual.iter().map(|it| space.of_action(it)).chain([space.urls(), space.objects()]);
    // The sets must assume that any term they cannot model may fail. So they only suggest examples, and each example is
    // then evaluated for real.
    let plain = sets.settle(failing, Family::Doubt, &[].into());
    let parts = [plain, sets.possibly(failing)].into_iter().flat_map(|set| regions().map(move |it| sets.and(set, it)));
    parts.filter(|it| *it != Set::EMPTY).find_map(|part| {
        let (action, base) = (space.example(part)?, Caller::of(&Subject::Group(groups::AUTHENTICATED.into())));
        let (mut callers, choices) =
            (Combinations::new(), Choices { users: Set::ALL, groups: Set::ALL, extras: Set::ALL });
        space.combinations(sets.and(part, space.of_action(&action)), &base, choices, &mut callers);
        callers.keys().map(Vec::as_slice).chain([&[][..]]).find_map(|added| {
            let request = Request { identity: base.clone().with(added).identity, action: action.clone() };
            let is_let_in = gate.is_none_or(|gate| matches!(gate.evaluate(&request), ConditionOutcome::Match));
            let ConditionOutcome::Error(condition, failure) = conditions.evaluate(&request) else { return None };
            let fix = match failure.to_string().strip_prefix("no such key: ").filter(|_| is_let_in)? {
                key @ ("resourceAttributes" | "nonResourceAttributes") => format!("guard it with has(request.{key})"),
                key @ ("fieldSelector" | "labelSelector") => {
                    format!("guard it with has(request.resourceAttributes.{key})")
                }
                "rawSelector" => "read `requirements`: kube-apiserver never sends rawSelector".to_owned(),
                key => format!("guard it with '{key}' in request.extra, or has()"),
            };
            let message =
                format!("has a condition that fails ({failure}) on a request to {}, {effect}", spelled(&action));
            Some(owner.finding(CONDITION_UNGUARDED, &condition.location, message, fix))
        })
    })
}

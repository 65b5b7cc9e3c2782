//! Compares the permissions of IAM principals, and the trust policies of roles.

use keelgate_iam::policy::space::{ACTION, PREFIX, TARGET};
use keelgate_iam::policy::{Context, Effect, NamedPolicy, Statement};
use keelgate_sets::{Answer, Certainty, Set, Sets};

use super::{Access, Change, Direction, Statements};
use crate::estate::cloud::Principal;
use crate::graph::Party;

/// The policies that bear on one sort of row: a principal's own with its boundary, or its trust policy.
fn policies(principal: &Principal, is_trust: bool) -> Vec<&NamedPolicy> {
    let own = principal.permissions.policies.iter().chain(&principal.permissions.boundary);
    if is_trust { principal.trust.iter().collect() } else { own.collect() }
}

fn is_same(a: &Principal, b: &Principal, is_trust: bool) -> bool {
    let [own, others] = [a, b].map(|it| {
        let policies = policies(it, is_trust).into_iter().map(|policy| (&policy.name, &policy.document));
        (policies.collect::<Vec<_>>(), it.permissions.policies.len(), &it.tags)
    });
    own == others
}

fn allowed(sets: &Sets, principal: &Principal, is_trust: bool) -> Set {
    match is_trust {
        true => principal.trust.as_ref().map_or(Set::EMPTY, |it| it.trusted(sets)),
        false => principal.permissions.allowed(sets, &principal.context()),
    }
}

fn conditions_in_words(statement: &Statement) -> String {
    let each = statement
        .conditions
        .iter()
        .map(|it| format!("{} {} {}", it.key.to_lowercase(), it.operator, it.values.join(", ")));
    each.collect::<Vec<_>>().join(" and ")
}

pub(super) fn compare(direction: Direction<'_, '_>, changes: &mut Vec<Change>) {
    let (Direction { from, to, .. }, sets) = (direction, direction.to.sets);
    // A listing's prefix is a condition like any other here, and the row states it.
    let possibly = |set| sets.exists(sets.possibly(set), PREFIX..=PREFIX);
    for (arn, principal) in &to.estate.cloud.principals {
        let earlier = from.estate.cloud.principals.get(arn);
        for is_trust in
            [false, true].into_iter().filter(|it| !earlier.is_some_and(|earlier| is_same(earlier, principal, *it)))
        {
            let (had, has) =
                (earlier.map_or(Set::EMPTY, |it| allowed(sets, it, is_trust)), allowed(sets, principal, is_trust));
            let (gain, context) =
                (sets.minus(has, had), if is_trust { Context::default() } else { principal.context() });
            let surely = sets.not(sets.exists(sets.not(*sets.grade(has).at(Certainty::Sure)), PREFIX..=PREFIX));
            let mut left = gain;
            // Each Allow has rows of its own, with its own patterns and its conditions.
            for (requests, condition) in allows(sets, principal, is_trust, &context) {
                let part = possibly(sets.and(left, requests));
                left = sets.minus(left, requests);
                for row in sets.cover(part).iter() {
                    let whole = sets.product(row);
                    let own = sets.and(whole, part);
                    // A row about trust states its condition, so the row is certain as it stands.
                    let is_sure = is_trust || sets.includes(surely, own);
                    let was_open = !is_trust && sets.meet(possibly(had), own);
                    let answers = direction.answers(
                        if was_open { Answer::Unknown } else { Answer::No },
                        if is_sure { Answer::Yes } else { Answer::Unknown },
                    );
                    let statements = Statements {
                        actions: row.patterns(ACTION).iter().map(|it| to.aws.as_written(it)).collect(),
                        targets: row.texts(TARGET),
                        condition: condition.clone(),
                        has_exceptions: !sets.includes(possibly(gain), whole),
                    };
                    let access = if is_trust { Access::Trust(statements) } else { Access::Permission(statements) };
                    changes.push(Change::new(Party::Iam(arn.clone()), access, answers));
                }
            }
        }
    }
}

/// What each Allow applies to, with its conditions in words. A policy that was not read may allow anything.
fn allows(sets: &Sets, principal: &Principal, is_trust: bool, context: &Context) -> Vec<(Set, String)> {
    let own = if is_trust { principal.trust.as_slice() } else { &principal.permissions.policies };
    let statements = own.iter().flat_map(NamedPolicy::statements);
    let read = statements
        .filter(|it| it.effect == Effect::Allow)
        .map(|it| (it.requests(sets, context), conditions_in_words(it)));
    let unread =
        own.iter().filter(|it| it.document.is_none()).map(|it| format!("{} allows it, which was not read", it.name));
    let unread: Vec<String> = unread.collect();
    read.chain((!unread.is_empty()).then(|| (Set::ALL, unread.join(" or ")))).collect()
}

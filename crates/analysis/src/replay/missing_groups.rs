//! Decides whether an answer depends on groups that the log does not show, as is the case on GKE.
//!
//! Kubernetes' own groups, which start with `system:`, follow from the user's name. So only other groups can be
//! missing.

use keelgate_access::chain::{Outcome, Step};
use keelgate_access::policy::{Effect, Glob, Matcher, Rule};
use keelgate_access::rbac::{Binding, Subject};
use keelgate_access::{Conditions, Decision, Identity, Model, Request, Trace};
use keelgate_sets::Answer;

const OWN_PREFIX: &str = "system:";

/// Whether all the groups of a user follow from its name.
pub(crate) fn are_implied(identity: &Identity) -> bool {
    identity.service_account().is_some() || identity.is_node() || identity.is_anonymous()
}

/// What could turn the answer round, if anything could. `is_allowed` is that answer, which a cloud's own authorizer
/// may have given after the chain.
pub(super) fn doubt(model: &Model, request: &Request, trace: &Trace<'_>, is_allowed: bool) -> Option<String> {
    if are_implied(&request.identity) || trace.answer() == Answer::Unknown {
        return None;
    }
    let lacks_grant = !is_allowed && trace.decision() == Decision::NoOpinion;
    let mut steps = trace.passed_guards.iter().chain(trace.steps());
    let cause = steps.find_map(|step| of_guard(model, request, step, is_allowed));
    let cause = cause.or_else(|| lacks_grant.then(|| of_rbac(model, request))?)?;
    Some(format!("GKE does not log the groups of {}, and {cause}", request.identity.user))
}

fn of_guard(model: &Model, request: &Request, step: &Step<'_>, is_allowed: bool) -> Option<String> {
    let (name, has_open_condition) = (&step.authorizer.name, reads_groups(&step.authorizer.webhook()?.conditions));
    let is_skipped = matches!(step.outcome, Outcome::Skipped(_));
    let Some(policy) = step.authorizer.policy().filter(|_| is_skipped || matches!(step.outcome, Outcome::Policy(_)))
    else {
        let is_asked = matches!(step.outcome, Outcome::Replied(..));
        return (has_open_condition || is_asked).then(|| format!("webhook {name} may go by them"));
    };
    if is_skipped && !has_open_condition {
        return None;
    }
    let names_caller = |users: &[Glob]| users.is_empty() || users.iter().any(|it| it.matches(&request.identity.user));
    let could_start = |rule: &&Rule| {
        !rule.dry_run
            && rule.is_in_force(model.chain.time())
            && (rule.effect == Effect::Allow) != is_allowed
            && (is_skipped || names_groups(&rule.matcher) || reads_groups(&rule.when))
            && names_caller(&rule.matcher.users)
            && rule.concerns(&request.action, model.chain.resources())
    };
    let could_stop =
        |rule: &&Rule| has_open_condition || rule.except.as_ref().is_some_and(names_groups) || reads_groups(&rule.when);
    let decider = if let Outcome::Policy(rule) = step.outcome { rule } else { None };
    let mut earlier = policy.rules.iter().take_while(|rule| decider.is_none_or(|decider| decider.name != rule.name));
    // If the deciding rule stopped applying, any later one could decide. So that alone is a doubt.
    let rule = earlier.find(could_start).or(decider.filter(could_stop))?;
    Some(format!("rule {} of Policy {name} depends on them", rule.name))
}

fn of_rbac(model: &Model, request: &Request) -> Option<String> {
    let (rbac, namespace) = (&model.rbac, request.action.namespace());
    let local = if namespace.is_empty() { &[] } else { rbac.bindings_in(namespace) };
    let is_open = |subject: &&Subject| matches!(subject, Subject::Group(name) if !name.starts_with(OWN_PREFIX));
    let allows = |binding: &Binding| rbac.rules_of(&binding.role).any(|(_, rule)| rule.allows(&request.action));
    local.iter().chain(rbac.bindings_in("")).find_map(|binding| {
        let group = binding.subjects.iter().find(is_open).filter(|_| allows(binding))?;
        Some(format!("{} allows it to {group}", binding.id.describe("RoleBinding")))
    })
}

fn names_groups(matcher: &Matcher) -> bool {
    matcher.groups.iter().any(|pattern| !pattern.as_str().starts_with(OWN_PREFIX))
}

fn reads_groups(conditions: &Conditions) -> bool {
    let mut literals = conditions.string_literals().peekable();
    conditions.select("groups") && (literals.peek().is_none() || literals.any(|text| !text.starts_with(OWN_PREFIX)))
}

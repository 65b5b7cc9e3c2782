//! Lints that depend on whether the guards run in a webhook or in a gateway.

use keelgate_access::admission::State;
use keelgate_access::policy::{Effect, Glob, Matcher, Policy, Rule};
use keelgate_access::{Model, SERVICE_ACCOUNT_PREFIX, VERBS_WITHOUT_URL, groups};

use super::catalog::{MASTERS_NOT_DENIED, RULE_NEVER_APPLIES, VERB_UNSEEN_BY_GATEWAY};
use super::{Finding, in_words, policy};
use crate::Deployment;

pub(super) fn check(model: &Model, deployment: Deployment, findings: &mut Vec<Finding>) {
    for policy in &model.policies {
        for rule in
            policy.rules.iter().filter(|rule| rule.effect == Effect::Deny && rule.is_in_force(model.chain.time()))
        {
            findings.extend(masters(policy, rule).filter(|_| !deployment.gateway));
            findings.extend(service_accounts(model, policy, rule).filter(|_| deployment.is_gateway_alone()));
            findings.extend(
                unseen_verbs(policy, rule)
                    .filter(|_| !deployment.webhook)
                    .map(|found| found.mild_if(!deployment.gateway)),
            );
        }
    }
}

fn masters(policy: &Policy, rule: &Rule) -> Option<Finding> {
    let message = format!(
        "has a rule, {}, that denies system:masters, which kube-apiserver allows before it asks any webhook",
        rule.name
    );
    let fix = "only the gateway can deny that group; if the rule runs there, lint with --via gateway";
    let names_masters = rule.matcher.groups.iter().any(|group| group.as_str() == groups::MASTERS);
    names_masters.then(|| policy::owner(policy).finding(MASTERS_NOT_DENIED, &rule.location, message, fix))
}

/// A Deny for service accounts alone, unless admission policies enforce it where the gateway cannot.
fn service_accounts(model: &Model, policy: &Policy, rule: &Rule) -> Option<Finding> {
    let all_start = |globs: &[Glob], start| !globs.is_empty() && globs.iter().all(|it| it.as_str().starts_with(start));
    let Matcher { users, groups: in_groups, .. } = &rule.matcher;
    let is_idle = (all_start(users, SERVICE_ACCOUNT_PREFIX) || all_start(in_groups, groups::SERVICE_ACCOUNTS))
        && model.admission.state(&model.chain, policy, rule) != State::Current;
    let message = format!("has a rule, {}, that is only for service accounts, which go around a gateway", rule.name);
    let fix = "take away the account's binding; if the rule runs in a webhook, lint with --via apiserver";
    is_idle.then(|| policy::owner(policy).finding(RULE_NEVER_APPLIES, &rule.location, message, fix))
}

fn unseen_verbs(policy: &Policy, rule: &Rule) -> Option<Finding> {
    let verbs: Vec<&str> =
        rule.matcher.verbs.iter().map(Glob::as_str).filter(|verb| VERBS_WITHOUT_URL.contains(verb)).collect();
    let message = format!(
        "has a rule, {}, on {}, which the gateway never sees: no request's URL has that verb",
        rule.name,
        in_words(&verbs)
    );
    let fix = "deny the request that needs it, such as creating or updating the binding; if the rule runs in a webhook, lint with --via apiserver";
    (!verbs.is_empty()).then(|| policy::owner(policy).finding(VERB_UNSEEN_BY_GATEWAY, &rule.location, message, fix))
}

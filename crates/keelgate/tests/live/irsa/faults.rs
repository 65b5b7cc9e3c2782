//! Throttling, late consistency, and runs that end half-way.

use keelgate_lab::Process;

use super::probe::{APPLY, DESTROY, PLAN, assert_has, policy};
use super::proxy::{Fate, Proxy, count, is_write};
use super::rig::Rig;

#[test]
fn throttling_is_outlasted() {
    let rig = Rig::new("throttled");
    rig.write_set("tenants: [{name: a}, {name: b}, {name: c}, {name: d}]");
    let proxy = Proxy::start(rig.moto(), |action, before| {
        // Four times for each role is past what the SDK would try.
        let burst = if action == "CreateRole" { 16 } else { 1 };
        if count(before, action) < burst { Fate::Refuse(400, "Throttling", "Rate exceeded") } else { Fate::Pass }
    });
    rig.irsa_via(&proxy, APPLY, 0);
    assert_eq!(count(&proxy.calls(), "CreateRole"), 20);
    rig.irsa(PLAN, 0);
}

#[test]
fn late_consistency_and_lost_replies_are_outlasted() {
    let rig = Rig::new("late");
    rig.write_set("tenants: [{name: a}]");
    let proxy = Proxy::start(rig.moto(), |action, before| match (action, count(before, action)) {
        ("CreateOpenIDConnectProvider", 0) | ("CreateRole", 1) | ("DeleteRole", 1) => Fate::LoseReply,
        ("CreateRole", 0) => Fate::Refuse(400, "MalformedPolicyDocument", "Invalid principal in policy"),
        ("GetRole", 1) | ("PutRolePolicy", 0 | 1) => Fate::Refuse(404, "NoSuchEntity", "Not yet"),
        ("DeleteRole", 0) => Fate::Refuse(409, "DeleteConflict", "It has policies"),
        _ => Fate::Pass,
    });
    rig.irsa_via(&proxy, APPLY, 0);
    rig.irsa(PLAN, 0);
    let role = rig.role_of("a");
    rig.irsa_via(&proxy, DESTROY, 0);
    assert!(!rig.has_role(&role));
    assert_eq!(["CreateRole", "PutRolePolicy", "DeleteRole"].map(|action| count(&proxy.calls(), action)), [3, 3, 3]);
}

#[test]
fn a_role_that_appears_after_the_plan_is_not_adopted() {
    let rig = Rig::new("raced");
    rig.write_set("tenants: [{name: a}]");
    let plan = rig.irsa(PLAN, 1).stdout;
    let role = plan.split_once("+ role ").unwrap().1.split(' ').next().unwrap();
    rig.on_role(role, "CreateRole", &[("AssumeRolePolicyDocument", &policy("Deny", "sts:*"))]);
    let proxy = Proxy::start(rig.moto(), |action, before| match (action, count(before, action)) {
        ("GetRole", 0) => Fate::Refuse(404, "NoSuchEntity", "Not yet"),
        _ => Fate::Pass,
    });
    assert_has(&rig.irsa_via(&proxy, APPLY, 2).stderr, &["not this set's to change", "stopped after 1 of 3"]);
    assert_eq!(proxy.writes(), ["CreateOpenIDConnectProvider", "CreateRole"]);
    assert!(rig.account("a").is_null());
}

#[test]
fn nothing_is_pruned_after_a_failure() {
    let rig = Rig::new("failed");
    rig.write_set("tenants: [{name: a}]");
    rig.irsa(APPLY, 0);
    rig.write_set("tenants: [{name: b}]");
    let proxy = Proxy::start(rig.moto(), |action, _| match action {
        "PutRolePolicy" => Fate::Refuse(403, "AccessDenied", "Not allowed"),
        _ => Fate::Pass,
    });
    let stderr = rig.irsa_via(&proxy, &format!("{APPLY} --prune"), 2).stderr;
    assert_has(&stderr, &["cannot put the policy keelgate on the role failed-b-", "AccessDenied", "run it again"]);
    assert!(rig.has_role(&rig.role_of("a")) && rig.account("b").is_null());
}

/// Runs `words` again and again, and kills each run after a write or two to IAM. Gives the writes that arrived.
fn one_write_at_a_time(rig: &Rig, words: &str) -> Vec<String> {
    let mut arrived = Vec::new();
    loop {
        // Two, since a fence that stands may be put again first.
        let allowed = if arrived.is_empty() { 1 } else { 2 };
        let proxy = Proxy::start(rig.moto(), move |action, before| {
            let is_over = before.iter().filter(|action| is_write(action)).count() >= allowed;
            if is_write(action) && is_over { Fate::Hold } else { Fate::Pass }
        });
        let mut process = Process::spawn(rig.command(words).envs(proxy.env()), rig.scratch.path("log"));
        let ended = process.wait_until(|_| (proxy.writes().len() > allowed).then_some(()));
        arrived.extend(proxy.writes().into_iter().take(allowed));
        if let Err(log) = ended {
            assert!(process.status().is_some_and(|status| status.success()), "{log}");
            return arrived;
        }
        assert!(arrived.len() < 30, "it does not converge: {arrived:?}");
    }
}

#[test]
fn killed_runs_converge() {
    let rig = Rig::new("killed");
    let (first, second) =
        (rig.managed_policy("first", "Allow", "s3:*"), rig.managed_policy("second", "Allow", "sqs:*"));
    rig.write_set(&format!("tenants: [{{name: a, permissionsBoundary: '{first}', managedPolicies: ['{first}']}}]"));
    let created = one_write_at_a_time(&rig, APPLY);
    assert_eq!(created, ["CreateOpenIDConnectProvider", "CreateRole", "PutRolePolicy", "AttachRolePolicy"]);
    rig.irsa(PLAN, 0);

    rig.write_set(&format!("tenants: [{{name: a, permissionsBoundary: '{second}', managedPolicies: ['{second}']}}]"));
    assert_has(&rig.irsa(PLAN, 1).stdout, &["allows nothing for the moment"]);
    let changed = one_write_at_a_time(&rig, APPLY);
    assert_eq!([changed.first().unwrap(), changed.last().unwrap()], ["PutRolePolicy", "DeleteRolePolicy"]);
    rig.irsa(PLAN, 0);

    let role = rig.role_of("a");
    assert!(!rig.on_role(&role, "ListRolePolicies", &[]).contains("fence"));
    one_write_at_a_time(&rig, DESTROY);
    assert!(!rig.has_role(&role) && rig.account("a").is_null());
}

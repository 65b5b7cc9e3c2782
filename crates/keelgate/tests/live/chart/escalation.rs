//! Roles and bindings in a chart, against the server's own escalation check.

use serde_json::json;

use super::rig::{Deployer, RBAC};

fn object(kind: &str, name: &str, rest: &str) -> String {
    format!("{{apiVersion: {RBAC}/v1, kind: {kind}, metadata: {{name: {name}}}, {rest}}}")
}

#[test]
fn a_role_that_grants_what_the_deployer_lacks_is_named() {
    let deployer = Deployer::new("granting", "helm3");
    let role = object("Role", "debug", "rules: [{apiGroups: [''], resources: [pods/exec], verbs: [create]}]");
    deployer.desk.write_chart(&[&role]);
    deployer.may_manage(&["secrets", "roles"]);
    let [(right, details)] = &deployer.missing("./chart")[..] else { panic!("not one") };
    assert_eq!((&**right, &details["subresource"]), ("create pods", &json!("exec")));
    assert_eq!(details["grantedBy"], json!(["Role granting/debug"]));
    let report = serde_json::from_str(&deployer.check("-o json ./chart").stdout).unwrap();
    keelgate_lab::assert_as_recorded("chart-check", &report, &[]);
    assert!(deployer.helm("install web ./chart").stderr.contains("not currently held"));
    assert!(!deployer.role("./chart").success().contains("escalate"));

    deployer.grant("waiver", json!([{"apiGroups": [RBAC], "resources": ["roles"], "verbs": ["escalate"]}]));
    deployer.check("./chart").success();
    deployer.helm("upgrade --install web ./chart").success();
}

#[test]
fn a_binding_to_a_role_outside_the_chart_takes_bind_or_that_roles_rules() {
    let deployer = Deployer::new("binding", "helm4");
    let binding =
        |kind, role| object("RoleBinding", "b", &format!("roleRef: {{apiGroup: {RBAC}, kind: {kind}, name: {role}}}"));
    deployer.may_manage(&["secrets", "roles", "rolebindings"]);
    deployer.desk.write_chart(&[&binding("Role", "manage")]);
    deployer.check("./chart").success();
    deployer.helm("install web ./chart").success();
    deployer.helm("uninstall web").success();

    deployer.desk.write_chart(&[&binding("ClusterRole", "view")]);
    let [(right, details)] = &deployer.missing("./chart")[..] else { panic!("not one") };
    assert_eq!((&**right, &details["name"]), ("bind clusterroles", &json!("view")));
    let role = deployer.role("./chart");
    assert!(
        role.stderr.contains("`bind` on ClusterRole view") && !role.stdout.contains("kind: ClusterRole"),
        "{role:?}"
    );
    deployer.apply(&role.success());
    deployer.check("./chart").success();
    deployer.helm("install web ./chart").success();
}

#[test]
fn escalate_is_granted_only_when_asked_for() {
    let deployer = Deployer::new("aggregating", "helm3");
    let rule = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: aggregating}}]}";
    deployer.desk.write_chart(&[&object("ClusterRole", "aggregating", rule)]);
    let without = deployer.role("./chart");
    assert!(without.code == Some(1) && without.stderr.contains("--allow-escalate"), "{without:?}");
    deployer.apply(&without.stdout);
    let [(right, _)] = &deployer.missing("./chart")[..] else { panic!("not one") };
    assert_eq!(right, "escalate clusterroles");
    assert!(deployer.helm("install web ./chart").stderr.contains("aggregationRule"));

    let with = deployer.role("./chart --allow-escalate");
    assert!(with.stderr.contains("It is granted"), "{with:?}");
    deployer.apply(&with.success());
    deployer.check("./chart").success();
    deployer.helm("upgrade --install web ./chart").success();
}

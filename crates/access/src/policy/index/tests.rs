//! That the index finds few rules. `tests/decisions/index.rs` shows that it finds enough.

use serde_json::{Value, json};

use crate::Inputs;
use crate::review::Review;

const TEAMS: usize = 300;

/// How many rules are found for a request, among one like this for each team, whose name stands for `TEAM`.
fn found(rule: &str, group: &str, attributes: &Value) -> usize {
    let rules: Vec<_> = (0..TEAMS).map(|team| rule.replace("TEAM", &format!("team{team}x"))).collect();
    let mut inputs = Inputs::new("default");
    let head = "apiVersion: keelgate/v1\nkind: Policy\nmetadata: {name: p}";
    inputs.add_file("in.yaml", &format!("{head}\nrules: [{{name: {}}}]", rules.join("}, {name: ")));
    let model = inputs.finish().unwrap();
    let review =
        json!({"spec": {"user": format!("dana@{group}"), "groups": [group], "resourceAttributes": attributes}});
    let request = Review::parse(review.to_string().as_bytes()).unwrap().request;
    model.policies[0].index.find(&request, model.chain.resources()).count()
}

#[test]
fn a_request_meets_only_the_rule_of_its_team() {
    let read = json!({"verb": "get", "resource": "secrets", "namespace": "a-team7x-b", "name": "team7x-key"});
    for matcher in [
        "groups: [TEAM]",
        "users: ['*@TEAM']",
        "namespaces: [a-TEAM-b]",
        "namespaces: [TEAM, a-TEAM-*]",
        "namespaces: ['*-TEAM-*']",
        "namespaces: ['a-*TEAM-b'], verbs: [get]",
        "resources: [secrets], names: [TEAM-*]",
    ] {
        assert_eq!(found(&format!("TEAM, effect: Deny, match: {{{matcher}}}"), "team7x", &read), 1, "{matcher}");
    }
}

#[test]
fn a_list_across_namespaces_meets_only_the_rules_that_bind_its_caller() {
    let rule = "TEAM, effect: Deny, match: {resources: [secrets], namespaces: [TEAM]}, except: {groups: [TEAM, ops]}";
    let list = |resource| json!({"verb": "list", "resource": resource});
    assert_eq!(found(rule, "team7x", &list("secrets")), TEAMS);
    assert_eq!(found(rule, "team7x", &list("pods")), 0);
    assert_eq!(found(rule, "ops", &list("secrets")), 0);
}

#[test]
fn seals_add_little_to_an_ordinary_request() {
    let rule = "TEAM, effect: Deny, match: {apiGroups: [''], resources: [secrets], namespaces: [TEAM]}, \
                except: {groups: [TEAM]}, seal: Strict";
    let on = |verb, resource, namespace| json!({"verb": verb, "resource": resource, "namespace": namespace});
    assert_eq!(found(rule, "team7x", &on("list", "pods", "team7x")), 0);
    assert_eq!(found(rule, "team7x", &on("create", "pods", "team7x")), 1);
    assert_eq!(found(rule, "system:nodes", &on("get", "secrets", "kube-system")), 0);
}

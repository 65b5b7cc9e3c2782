//! Access that one name has under another: by a pattern, a second spelling, or narrower claims.

use keelgate_lab::run;
use serde_json::{Value, json};

use super::Page;
use crate::support::cli::keelgate;
use crate::support::repository;

const GITHUB: &str = "arn:aws:iam::111122223333:oidc-provider/token.actions.githubusercontent.com";

const GRANTS: &str = "---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: robots, namespace: acme}
roleRef: {kind: ClusterRole, name: edit}
subjects: [{kind: User, name: 'system:serviceaccount:ops:bot'}, {kind: User, name: \"e\\u0301ve\"}]
---
apiVersion: keelgate/v1
kind: Policy
metadata: {name: guests}
rules:
- name: temporary
  effect: Allow
  match: {users: ['tmp-*'], verbs: [get], apiGroups: [''], resources: [secrets], namespaces: [lonely, 'team-*']}
";

#[test]
fn search_and_the_views_find_access_under_each_of_its_names() {
    let page = Page::of(GRANTS, &[]);
    let queries = [
        ("\"robots\"", "ops/bot"),
        ("\"acme/robots\"", "ops/bot"),
        ("\"bot\"", "ops/bot"),
        ("\u{e9}ve", "e\u{301}ve"),
        ("tmp-1", "tmp-*"),
        ("team-a", "team-*"),
    ];
    for (query, found) in queries {
        page.go("search", &[("q", query)]);
        page.assert_shows(".hit", found);
    }
    page.go("paths", &[("target", "secret:acme/*"), ("sources.filter", "system:serviceaccount:ops:bot")]);
    page.assert_shows("#sources tbody th", "ServiceAccount ops/bot");
    page.go("subject", &[("name", "User system:serviceaccount:ops:bot")]);
    page.assert_shows("#reached tbody th", "secret:acme/*");

    // Only the Allow rule names these.
    for namespace in ["lonely", "team-*"] {
        page.go("who-can", &[("namespace", namespace)]);
        page.assert_shows("#holders tbody th", "User tmp-*");
        page.go("paths", &[("target", &format!("secret:{namespace}/*"))]);
        page.assert_shows("#sources tbody th", "User tmp-*");
    }
    page.assert_quiet();
}

#[test]
fn an_outsiders_view_has_all_that_reach_from_gives() {
    let role = |name: &str, subject: &str| {
        let trust = json!({
            "Effect": "Allow", "Principal": {"Federated": GITHUB}, "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringLike": {"token.actions.githubusercontent.com:sub": subject}},
        });
        json!({"Arn": format!("arn:aws:iam::111122223333:role/{name}"), "AssumeRolePolicyDocument": {"Statement": [trust]}})
    };
    let roles = [role("any", "repo:acme/*"), role("prod", "repo:acme/web:main"), role("far", "repo:globex/*")];
    let page = Page::of(&format!("---\n{}\n", json!({"RoleDetailList": roles})), &[]);
    let outsider = format!("{GITHUB} with sub=repo:acme/*");
    page.go("subject", &[("name", &format!("OIDCProvider {outsider}"))]);

    let mut reach = keelgate(&page.scratch);
    reach.args(["reach", "--from", &outsider, "-o", "json", "-f", "more.yaml", "-f"]).arg(repository("examples/reach"));
    let found: Value = serde_json::from_str(&run(&mut reach).stdout).unwrap();
    let mut expected: Vec<&str> =
        found["sources"].as_array().unwrap().iter().map(|it| it["target"].as_str().unwrap()).collect();
    expected.sort_unstable();
    assert_eq!(page.texts(":is(#reached, #reached-further) tbody th"), expected);
    page.assert_shows("#reached-further tbody th", "role/prod");
    page.assert_quiet();
}

#[test]
fn no_iam_principal_is_called_harmless_while_logins_are_unread() {
    let snapshot = json!({"apiVersion": "keelgate/v1", "kind": "Snapshot", "serverVersion": "v1.34.1-eks-113cf36", "takenAt": "2026-01-01T00:00:00Z",
 "unlisted": [], "resources": [], "items": []});
    let idle = "arn:aws:iam::111122223333:role/idle";
    let roles = json!({"RoleDetailList": [{"Arn": idle, "AssumeRolePolicyDocument": {"Statement": []}}]});
    let page = Page::of(&format!("---\n{snapshot}\n---\n{roles}\n"), &[]);
    page.assert_shows(".tile", "can be reached by another, and more may");
    page.go("subject", &[("name", &format!("IAMRole {idle}"))]);
    page.assert_shows("#view h3 + .notice", "That is unknown: the cluster is on EKS");
    assert!(!page.texts("#view").concat().contains("cannot become cluster-admin"));
    page.go("tenants", &[]);
    assert_eq!(page.texts("#tenants td > .badge"), ["unknown"; 2]);
}

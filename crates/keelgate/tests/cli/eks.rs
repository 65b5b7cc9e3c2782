//! `can-i --as-arn` and replay on EKS: access entries, access policies, the authentication mode, and aws-auth.

use keelgate_lab::json_lines;
use serde_json::{Value, json};

use crate::logins::{DEV, aws_auth};
use crate::{Desk, binding, policy, repository};

const SESSION: &str = "arn:aws:sts::111122223333:assumed-role/dev/ann";
const EKS_VERSION: &str = "v1.34.1-eks-113cf36";

fn document(value: &Value) -> String {
    format!("---\n{value}\n")
}

fn cluster(mode: &str) -> String {
    let arn = "arn:aws:eks:eu-west-1:111122223333:cluster/prod";
    document(&json!({"cluster": {"arn": arn, "accessConfig": {"authenticationMode": mode}}}))
}

fn entry(principal: &str, groups: &[&str]) -> String {
    let user = "dev:{{SessionName}}";
    document(&json!({"accessEntry": {"principalArn": principal, "username": user, "kubernetesGroups": groups}}))
}

/// An access policy of [`DEV`], for the whole cluster if there are no namespaces.
fn access_policy(name: &str, namespaces: &[&str]) -> String {
    let scope = json!({"type": if namespaces.is_empty() { "cluster" } else { "namespace" }, "namespaces": namespaces});
    let arn = format!("arn:aws:eks::aws:cluster-access-policy/AmazonEKS{name}Policy");
    document(&json!({"principalArn": DEV, "associatedAccessPolicies": [{"policyArn": arn, "accessScope": scope}]}))
}

fn mapped_to(group: &str) -> String {
    aws_auth(&format!("- {{rolearn: '{DEV}', username: 'dev:{{{{SessionName}}}}', groups: ['{group}']}}"))
}

/// A snapshot, taken without `--aws`, in which the group `devs` may list pods.
fn snapshot(version: &str) -> String {
    let rbac = "rbac.authorization.k8s.io/v1";
    let items = json!([
        {"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": "r"},
         "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]},
        {"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": "r"},
         "roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [{"kind": "Group", "name": "devs"}]},
    ]);
    document(&json!({
        "apiVersion": "keelgate/v1", "kind": "Snapshot", "takenAt": "2026-01-01T00:00:00Z", "serverVersion": version,
        "unlisted": [], "resources": [], "items": items,
    }))
}

#[track_caller]
fn assert_answer(inputs: &str, question: &str, code: i32, said: &str) {
    let desk = Desk::new();
    desk.0.write("in.yaml", inputs);
    let finished = desk.run(&format!("keelgate can-i {question} --as-arn {SESSION} -f in.yaml"));
    assert!(finished.code == Some(code) && finished.stderr.contains(said), "{question}\n{inputs}\n{finished:?}");
}

/// The new answer to a logged `list pods` of a session in the group `devs`, if it differs from the logged yes.
#[track_caller]
fn replayed(inputs: &str) -> Option<String> {
    let desk = Desk::new();
    desk.0.write("in.yaml", inputs);
    let user = json!({"username": "dev:ann", "groups": ["devs", "system:authenticated"], "extra": {"arn": [SESSION]}});
    let event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "a", "stage": "ResponseComplete",
        "requestURI": "/api/v1/namespaces/shop/pods", "verb": "list", "user": user,
        "annotations": {"authorization.k8s.io/decision": "allow"},
    });
    desk.0.write("audit.jsonl", format!("{event}\n"));
    let lines = json_lines(&desk.run("keelgate review audit.jsonl --changed -f in.yaml").success());
    lines.first().map(|line| line["answer"].as_str().unwrap().to_owned())
}

#[test]
fn the_mode_says_whether_entries_and_aws_auth_count() {
    let (admin, nobody) = (mapped_to("system:masters"), entry(DEV, &[]));
    assert_answer(&(cluster("API") + &admin), "get pods", 1, "authentication mode is API");
    assert_answer(&(cluster("API_AND_CONFIG_MAP") + &admin), "get pods", 0, "system:masters");
    assert_answer(&(cluster("API_AND_CONFIG_MAP") + &admin + &nobody), "get pods", 1, "EKS access entry");
    assert_answer(&(cluster("CONFIG_MAP") + &admin + &nobody), "get pods", 0, "access entries are passed over");
}

#[test]
fn an_entry_matches_its_role_whatever_the_path() {
    let viewers = binding("view", "{kind: Group, name: devs}");
    let with_path = entry("arn:aws:iam::111122223333:role/teams/dev", &["devs"]);
    assert_answer(&(with_path + &viewers), "get pods", 0, "the user dev:ann with the groups [devs]");
    let of_another_account = entry("arn:aws:iam::999999999999:role/dev", &["devs"]);
    assert_answer(&(of_another_account + &viewers), "get pods", 1, "cannot log in");
}

#[test]
fn eks_passes_over_a_role_path_and_sso_in_aws_auth() {
    let with_path = aws_auth("- {rolearn: 'arn:aws:iam::111122223333:role/teams/dev', groups: ['system:masters']}");
    assert_answer(&with_path, "get pods", 0, "system:masters");
    assert_answer(&(cluster("CONFIG_MAP") + &with_path), "get pods", 1, "written with its path");

    let desk = Desk::new();
    let sso = "- {sso: {permissionSetName: Dev, accountID: '111122223333'}, username: a, groups: ['system:masters']}";
    let arn = "arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Dev_0123456789abcdef/ann";
    for (described, code) in [(String::new(), 0), (cluster("CONFIG_MAP"), 1)] {
        desk.0.write("in.yaml", described + &aws_auth(sso));
        let finished = desk.run(&format!("keelgate can-i get pods --as-arn {arn} -f in.yaml"));
        assert_eq!(finished.code, Some(code), "{finished:?}");
    }
}

#[test]
fn an_access_policy_allows_in_its_scope_what_nobody_denies() {
    let editor = entry(DEV, &[]) + &access_policy("Edit", &["shop-*"]);
    assert_answer(&editor, "delete pods -n shop-eu", 0, "");
    assert_answer(&editor, "delete pods -n bank", 1, "");
    assert_answer(&editor, "list pods -A", 1, "");
    assert_answer(&editor, "create rolebindings -n shop-eu", 1, "");
    assert_answer(&editor, "delete pods -n shop-eu --via gateway", 1, "");
    let denied = editor + &policy("{name: r, effect: Deny}");
    assert_answer(&denied, "delete pods -n shop-eu --via apiserver", 1, "denied by rule");
    assert_answer(&denied, "delete pods -n shop-eu", 0, "Policies run in a gateway");

    let unmodelled = entry(DEV, &[]) + &access_policy("Novel", &["shop"]);
    assert_answer(&unmodelled, "get pods -n shop", 3, "AmazonEKSNovelPolicy");
    assert_answer(&unmodelled, "get pods -n bank", 1, "");
}

#[test]
fn a_cluster_on_eks_whose_entries_were_not_read_says_so() {
    let (eks, unread) = (snapshot(EKS_VERSION), "access entries were not read");
    assert_answer(&eks, "list pods", 3, unread);
    assert_answer(&(eks.clone() + &mapped_to("devs")), "list pods", 0, unread);
    assert_answer(&(eks.clone() + &mapped_to("devs")), "delete pods", 3, unread);
    assert_answer(&(snapshot("v1.34.1") + &mapped_to("devs")), "delete pods", 1, "");

    let listed = |principals: &[&str]| eks.clone() + &document(&json!({"accessEntries": principals}));
    assert_answer(&(listed(&[]) + &mapped_to("devs")), "delete pods", 1, "");
    assert_answer(&listed(&[DEV]), "list pods", 3, "describe-access-entry");
    assert_answer(&(listed(&[DEV]) + &entry(DEV, &[])), "list pods", 3, "list-associated-access-policies");
}

#[test]
fn a_stored_snapshot_answers_for_its_entries() {
    let (desk, file) = (Desk::new(), repository().join("tests/fixtures/v1/snapshot-aws.json"));
    for (question, code) in [("delete pods -n acme", 0), ("get pods -n other", 0), ("delete pods -n other", 1)] {
        let arn = "arn:aws:iam::123456789012:role/ci";
        let finished = desk.run(&format!("keelgate can-i {question} --as-arn {arn} -f '{}'", file.display()));
        assert_eq!(finished.code, Some(code), "{question}: {finished:?}");
    }
}

#[test]
fn replay_logs_an_iam_caller_in_again() {
    let viewers = binding("view", "{kind: Group, name: devs}");
    let (eks, stranger) = (snapshot(EKS_VERSION), aws_auth("- rolearn: arn:aws:iam::111122223333:role/other"));
    for (inputs, expected) in [
        (viewers.clone(), None),
        (viewers.clone() + &mapped_to("devs"), None),
        (viewers.clone() + &mapped_to("others"), Some("no")),
        (viewers.clone() + &stranger, Some("no")),
        (viewers.clone() + &aws_auth("- rolearn: a\n   groups: [a]"), Some("unknown")),
        (viewers.clone() + &mapped_to("devs") + &cluster("API"), Some("no")),
        (viewers + &entry(DEV, &["devs"]) + &cluster("API"), None),
        (entry(DEV, &[]) + &access_policy("View", &[]), None),
        (entry(DEV, &[]) + &access_policy("View", &["bank"]), Some("no")),
        // Without the entries, a mapping that is gone or changed looks like a caller who has an entry.
        (eks.clone() + &mapped_to("devs"), None),
        (eks.clone() + &mapped_to("others"), Some("unknown")),
        (eks + &stranger, Some("unknown")),
    ] {
        assert_eq!(replayed(&inputs).as_deref(), expected, "{inputs}");
    }
}

#[test]
fn unread_access_entries_leave_routes_from_iam_unknown() {
    let desk = Desk::new();
    let case = "{name: c, request: {verb: delete, resource: nodes}, only: {}}";
    desk.0.write(
        "test.yaml",
        format!("{{apiVersion: keelgate/v1, kind: AccessTest, metadata: {{name: t}}, cases: [{case}]}}"),
    );
    for (version, of_reach, of_test) in [(EKS_VERSION, 3, 1), ("v1.34.1", 1, 0)] {
        desk.0.write("cluster.yaml", snapshot(version));
        let reach = desk.run(&format!("keelgate reach --from {DEV} --to cluster-admin -f cluster.yaml"));
        let test = desk.run("keelgate test -f cluster.yaml -f test.yaml");
        assert_eq!((reach.code, test.code), (Some(of_reach), Some(of_test)), "{reach:?} {test:?}");
        assert_eq!(test.stdout.contains("snapshot --aws"), version == EKS_VERSION);
    }
}

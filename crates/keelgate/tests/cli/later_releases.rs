//! Kubernetes 1.35 to 1.37. No server judges these tests: what they expect was read in those releases' source.

use serde_json::json;

use crate::{Desk, binding, chain, policy, rbac};

const DANA: &str = "{kind: User, name: dana}";
const KUBELET: &str = "--as system:node:n1 --as-group system:nodes";
/// Not known, and then each release.
const VERSIONS: [&str; 5] = ["", "1.34", "1.35", "1.36", "1.37"];

/// The first letter of the answer on each of [`VERSIONS`], such as `unyyy`.
#[track_caller]
fn answers(files: &str, command: &str) -> String {
    let desk = Desk::new();
    desk.0.write("in.yaml", files);
    let answer = |version: &str| {
        let flag = if version.is_empty() { String::new() } else { format!("--kubernetes-version {version}") };
        let reply = desk.json(&format!("keelgate {command} -f in.yaml -o json {flag}"));
        reply["answer"].as_str().and_then(|answer| answer.chars().next()).unwrap_or_else(|| panic!("{reply}"))
    };
    VERSIONS.into_iter().map(answer).collect()
}

fn dana_has(rules: &str) -> String {
    rbac("ClusterRole", &format!("metadata: {{name: r}}, rules: [{rules}]")) + &binding("r", DANA)
}

fn rule(verb: &str, group: &str, resource: &str, names: &str) -> String {
    format!("{{verbs: ['{verb}'], apiGroups: ['{group}'], resources: ['{resource}'], resourceNames: [{names}]}},")
}

fn impersonating(mode: &str, resource: &str, names: &str) -> String {
    rule(&format!("impersonate:{mode}"), "authentication.k8s.io", resource, names)
}

fn is_administrator(subject: &str) -> String {
    binding("cluster-admin", subject).replace("name: b}", "name: administrators}")
}

const POD: &str = "---\n{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {containers: \
                   [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}]}}\n";
const TO_SECRET: &str = "reach --from user:dana --to secret:shop/db";

#[test]
fn default_roles_follow_the_version() {
    let viewer = binding("view", DANA);
    assert_eq!(answers(&viewer, "can-i list events.events.k8s.io --as dana"), "nnyyy");
    assert_eq!(answers(&viewer, "can-i create events.events.k8s.io --as dana"), "nnnnn");
    assert_eq!(answers(&viewer, "can-i get /flagz --as a --as-group system:monitoring"), "nnnyy");
    assert_eq!(answers(&viewer, "can-i list clustertrustbundles --as system:serviceaccount:a:b"), "nnnny");
    assert_eq!(answers(&viewer, "can-i create resourceclaims --as system:kube-scheduler"), "nnnyy");
    // A role of the inputs replaces the default on every version.
    let replaced = viewer + &rbac("ClusterRole", "metadata: {name: 'system:aggregate-to-view'}");
    assert_eq!(answers(&replaced, "can-i list events.events.k8s.io --as dana"), "nnnnn");
}

#[test]
fn a_token_of_a_new_controller_leads_to_its_rights() {
    let minting = dana_has(&rule("create", "", "serviceaccounts/token", "storage-version-migrator-controller"));
    assert_eq!(answers(&minting, TO_SECRET), "ynnny");
    let pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: m, namespace: kube-system}, spec: \
               {serviceAccountName: storage-version-migrator-controller, containers: [{name: a, image: a}]}}\n";
    assert_eq!(answers(&(dana_has(&rule("create", "", "pods/exec", "m")) + pod), TO_SECRET), "yuuuy");
    let bound = binding("'system:controller:storage-version-migrator-controller'", DANA);
    assert_eq!(answers(&bound, "can-i list secrets --as dana"), "ynnny");
}

#[test]
fn a_later_default_role_is_no_excuse_on_an_earlier_cluster() {
    let (desk, name) = (Desk::new(), "storage-version-migrator-controller");
    let rules = "rules: [{verbs: [list, patch], apiGroups: ['*'], resources: ['*']}]";
    let own = format!("'system:controller:{name}'");
    let account = format!("{{kind: ServiceAccount, namespace: kube-system, name: {name}}}");
    let bound = binding(&own, &account).replace("name: b}", &format!("name: {own}}}"));
    desk.0.write("in.yaml", rbac("ClusterRole", &format!("metadata: {{name: {own}}}, {rules}")) + &bound);
    for (flag, is_found) in [("", true), ("--kubernetes-version 1.34", true), ("--kubernetes-version 1.37", false)] {
        let findings = desk.run(&format!("keelgate lint -f in.yaml {flag}")).stdout;
        assert_eq!(findings.contains("wildcard-grant"), is_found, "{flag}: {findings}");
    }
}

#[test]
fn a_kubelets_new_rights_are_unknown_without_a_version() {
    assert_eq!(answers(POD, &format!("can-i create events.events.k8s.io {KUBELET}")), "unyyy");
    assert_eq!(answers(POD, &format!("can-i create podcertificaterequests {KUBELET}")), "unnny");
    assert_eq!(answers(POD, &format!("can-i delete podcertificaterequests/a {KUBELET}")), "nnnnn");
}

#[test]
fn exec_takes_create_from_1_35() {
    assert_eq!(answers(&(dana_has(&rule("get", "", "pods/exec", "")) + POD), TO_SECRET), "yynnn");
    assert_eq!(answers(&(dana_has(&rule("create", "", "pods/exec", "")) + POD), TO_SECRET), "yyyyy");
    // The kubelet's own API still takes a GET.
    assert_eq!(answers(&(dana_has(&rule("get", "", "nodes/proxy", "")) + POD), TO_SECRET), "yyyyy");
}

#[test]
fn the_version_comes_from_the_flag_or_else_from_inputs_that_agree() {
    let snapshot = |version: &str| {
        let header = json!({
            "apiVersion": "keelgate/v1", "kind": "Snapshot", "serverVersion": version, "unlisted": [], "items": [],
        });
        format!("---\n{header}\n")
    };
    let described = "---\n{cluster: {arn: 'arn:aws:eks:eu-west-1:111122223333:cluster/a', version: '1.36'}}\n";
    for (files, expected) in [
        (snapshot("v1.35.2-eks-113cf36"), "ynyyy"),
        (snapshot("v1.33.4+k3s1"), "nnyyy"),
        (snapshot(""), "unyyy"),
        // It may be of another cluster than the other files are.
        (described.to_owned(), "unyyy"),
        (snapshot("v1.34.3") + &snapshot("v1.36.1"), "unyyy"),
    ] {
        assert_eq!(answers(&files, &format!("can-i create events.events.k8s.io {KUBELET}")), expected, "{files}");
    }
    assert!(Desk::new().refusal("keelgate can-i get pods --as a --kubernetes-version 36").contains("such as 1.36"));
}

#[test]
fn constrained_impersonation_is_a_step_from_1_36() {
    let as_root = |on: &str| {
        let rules = impersonating("user-info", "users", "root") + on;
        dana_has(&rules) + &is_administrator("{kind: User, name: root}") + POD
    };
    let on = |verb: &str, resource| rule(&format!("impersonate-on:user-info:{verb}"), "", resource, "");
    assert_eq!(answers(&as_root(&on("get", "secrets")), TO_SECRET), "unuyy");
    assert_eq!(answers(&as_root(&on("get", "configmaps")), TO_SECRET), "nnnnn");
    // The `create` of a WebSocket is asked of root alone.
    assert_eq!(answers(&as_root(&on("get", "pods/exec")), TO_SECRET), "unuuu");
}

#[test]
fn the_name_star_stands_for_every_group_in_constrained_impersonation() {
    let with_groups = |names| {
        let rules = impersonating("user-info", "users", "nobody") + &impersonating("user-info", "groups", names);
        dana_has(&(rules + &rule("impersonate-on:user-info:get", "", "secrets", "")))
            + &is_administrator("{kind: Group, name: admins}")
    };
    assert_eq!(answers(&with_groups("'*'"), TO_SECRET), "unuuu");
    assert_eq!(answers(&with_groups("others"), TO_SECRET), "nnnnn");
    let desk = Desk::new();
    desk.0.write("in.yaml", with_groups("'*'"));
    let findings = desk.run("keelgate lint -f in.yaml").stdout;
    assert!(findings.contains("impersonate-grant") && !findings.contains("grants nothing"), "{findings}");

    // A Deny on one name must stop the question about all, or it would never be asked.
    let asking = |name| format!("can-i impersonate:user-info 'groups.authentication.k8s.io/{name}' -A --as dana");
    for deny in [
        "match: {verbs: [impersonate], resources: [groups], names: [admins]}",
        "match: {verbs: [impersonate], resources: [groups]}, when: \"request.resourceAttributes.name == 'admins'\"",
    ] {
        let files = with_groups("") + &policy(&format!("{{name: d, effect: Deny, {deny}}}"));
        assert_eq!([answers(&files, &asking("*")), answers(&files, &asking("others"))], ["nnnnn", "yyyyy"], "{deny}");
        assert_eq!(answers(&files, TO_SECRET), "nnnnn", "{deny}");
    }
}

#[test]
fn includes_works_in_a_policy_and_needs_1_37_where_the_server_reads_it() {
    let denying = |when: &str| {
        let deny = format!("{{name: d, effect: Deny, match: {{resources: [secrets]}}, when: \"{when}\"}}");
        dana_has(&rule("get", "", "secrets", "")) + &policy(&deny)
    };
    for when in ["request.user.includes('dana')", "['dana'].includes(request.user)", "!request.groups.includes('a')"] {
        assert_eq!(answers(&denying(when), TO_SECRET), "nnnnn", "{when}");
    }
    assert_eq!(answers(&denying("request.user.includes('dan')"), TO_SECRET), "yyyyy");

    let desk = Desk::new();
    desk.0.write("policy.yaml", denying("request.groups.includes('a')"));
    assert!(desk.refusal("keelgate admission -f policy.yaml").contains("`includes`"));
    let settings = "failurePolicy: Deny, matchConditions: [{expression: \"request.groups.includes('a')\"}]";
    desk.0.write("chain.yaml", chain("HOOK, RBAC", settings));
    let line = "keelgate can-i get /version --as a -f chain.yaml";
    assert!(desk.refusal(&format!("{line} --kubernetes-version 1.36")).contains("needs Kubernetes 1.37"));
    let [unknown, newest] = ["", "--kubernetes-version 1.37"].map(|flag| desk.run(&format!("{line} {flag}")));
    assert!(unknown.stderr.contains("before 1.37") && newest.stderr.is_empty(), "{unknown:?} {newest:?}");
    assert_eq!([unknown.stdout, newest.stdout], ["yes\n"; 2]);
}

#[test]
fn a_new_type_is_known_but_takes_no_name_from_a_custom_one() {
    let kueue = "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, \
                 spec: {group: kueue.x-k8s.io, scope: Namespaced, names: {plural: workloads, kind: Workload}}}\n";
    let has = |group| dana_has(&rule("list", group, "workloads", ""));
    assert_eq!(answers(&has("scheduling.k8s.io"), "can-i list workloads --as dana"), "yyyyy");
    assert_eq!(answers(&(has("kueue.x-k8s.io") + kueue), "can-i list workloads --as dana"), "yyyyy");
    let warning = Desk::new().run("keelgate can-i list workloads --as dana").stderr;
    assert!(warning.contains("taken for workloads.scheduling.k8s.io"), "{warning}");
}

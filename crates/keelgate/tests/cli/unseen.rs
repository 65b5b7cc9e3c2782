//! Snapshots of clusters that hold more than they show: a cloud's own authorizer, EKS's entries, and token Secrets.

use serde_json::{Value, json};

use crate::{Desk, chain, policy};

const PLAIN: &str = "v1.34.1";
const GKE: &str = "v1.34.1-gke.1000";
const EKS: &str = "v1.34.1-eks-113cf36";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn binding(name: &str, namespace: Option<&str>, role: &str, subject: Value) -> Value {
    json!({
        "apiVersion": RBAC, "kind": if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [subject],
    })
}

fn role(name: &str, verb: &str, resource: &str) -> Value {
    let rule = json!({"apiGroups": ["*"], "resources": [resource], "verbs": [verb]});
    json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]})
}

fn namespace(name: &str, level: &str) -> Value {
    let labels = json!({"pod-security.kubernetes.io/enforce": level});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn token_secret() -> Value {
    let metadata =
        json!({"name": "t", "namespace": "ops", "annotations": {"kubernetes.io/service-account.name": "root"}});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata})
}

/// A desk with `s.json`, in which the account `ops/root` may do anything, and `ops/web` nothing.
fn snapshot(version: &str, more: &[Value], unlisted: Value) -> Desk {
    let account =
        |name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "ops"}});
    let root = binding("root", None, "all", json!({"kind": "ServiceAccount", "name": "root", "namespace": "ops"}));
    let items = [&[role("all", "*", "*"), account("root"), account("web"), root], more].concat();
    let snapshot = json!({
        "apiVersion": "keelgate/v1", "kind": "Snapshot", "serverVersion": version, "unlisted": unlisted, "items": items,
    });
    let desk = Desk::new();
    desk.0.write("s.json", snapshot.to_string());
    desk
}

#[track_caller]
fn assert_exit(desk: &Desk, words: &str, code: i32, said: &str) {
    let finished = desk.run(&format!("keelgate {words} -f s.json"));
    let output = format!("{}{}", finished.stdout, finished.stderr);
    assert!(finished.code == Some(code) && output.contains(said), "{words}: {finished:?}");
}

fn denying(user: &str) -> String {
    policy(&format!("{{name: r, effect: Deny, match: {{users: ['{user}'], verbs: [delete]}}}}"))
}

#[test]
fn on_gke_and_aks_a_no_is_unknown_until_the_chain_is_given() {
    let of_aks = binding("aks-service-rolebinding", None, "none", json!({"kind": "User", "name": "aks-support"}));
    let case = "{name: c, as: {user: dana}, request: {verb: get, resource: pods}, expect: Refused}";
    for (desk, name) in
        [(snapshot(GKE, &[], json!([])), "Google's IAM"), (snapshot(PLAIN, &[of_aks], json!([])), "Azure RBAC")]
    {
        desk.0.write("chain.yaml", chain("RBAC", ""));
        desk.0.write(
            "test.yaml",
            format!("{{apiVersion: keelgate/v1, kind: AccessTest, metadata: {{name: t}}, cases: [{case}]}}"),
        );
        for (words, open, settled) in [
            ("can-i get pods --as dana@example.com", 3, 1),
            ("can-i --list --as dana@example.com", 3, 0),
            ("who-can get pods", 3, 0),
            ("reach --from user:dana@example.com --to secret:ops/db", 3, 1),
            ("test -f test.yaml", 1, 0),
        ] {
            assert_exit(&desk, words, open, name);
            assert_exit(&desk, &format!("{words} --authorization-config chain.yaml"), settled, "");
        }
        assert_exit(&desk, "can-i get pods --as system:serviceaccount:ops:web", 1, "");
        assert_exit(&desk, "can-i get pods --as dana -f chain.yaml --via gateway", 3, name);
        desk.run("keelgate admission -f examples/sealed/policy.yaml > admission.yaml").success();
        assert_exit(
            &desk,
            "diff admission.yaml /dev/null -f examples/sealed/policy.yaml --via gateway",
            1,
            "sealed Secret",
        );
        assert_exit(&desk, "diff /dev/null admission.yaml -f examples/sealed/policy.yaml", 0, "");
        desk.0.write("ann.yaml", denying("ann"));
        desk.0.write("all.yaml", denying("an*"));
        assert_exit(&desk, "can-i delete pods --as ann -f ann.yaml", 1, "");
        assert_exit(&desk, "diff all.yaml ann.yaml", 1, name);
        assert_exit(&desk, "diff all.yaml ann.yaml --via gateway", 1, name);
        assert_exit(&desk, "diff ann.yaml all.yaml", 0, "");
    }
    assert_exit(&snapshot(PLAIN, &[], json!([])), "can-i get pods --as dana@example.com", 1, "");
}

#[test]
fn on_eks_without_aws_a_route_through_a_role_is_unknown() {
    let (from_web, from_dana) = ("reach --from serviceaccount:ops/web", "reach --from user:dana --to cluster-admin");
    let desk = snapshot(EKS, &[], json!([]));
    assert_exit(&desk, from_web, 3, "snapshot --aws");
    assert_exit(&desk, &format!("{from_web} --to cluster-admin"), 3, "snapshot --aws");
    assert_exit(&desk, from_dana, 1, "");
    assert_exit(&snapshot(PLAIN, &[], json!([])), &format!("{from_web} --to cluster-admin"), 1, "");

    let trust = json!({"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": "sts:*"});
    let role = json!({"Arn": "arn:aws:iam::111122223333:role/app", "AssumeRolePolicyDocument": {"Statement": trust}});
    desk.0.write("iam.json", json!({"RoleDetailList": [role]}).to_string());
    assert_exit(&desk, &format!("{from_web} --to arn:aws:iam::111122223333:role/app -f iam.json"), 3, "associations");
    assert_exit(&desk, "lint --min-severity error --ignore reaches-cluster-admin -f iam.json", 3, "access entries");
    desk.0.write("eks.json", r#"[{"accessEntries": []}, {"associations": []}]"#);
    assert_exit(&desk, &format!("{from_web} --to cluster-admin -f iam.json -f eks.json"), 1, "");
}

#[test]
fn a_new_lead_is_a_gain_where_someone_holds_rights_that_were_not_read() {
    let all_tokens = json!({"apiVersion": "secrets.keelgate/v1", "kind": "AllTokenSecrets"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "ops"}, "spec": {"serviceAccountName": "root"}});
    for (version, code) in [(PLAIN, 0), (EKS, 1), (GKE, 1)] {
        let desk = snapshot(version, &[namespace("ops", "restricted"), all_tokens.clone()], json!([]));
        desk.0.write("deny.yaml", denying("ann"));
        for (change, shared, code, said) in [
            (token_secret(), "", code, "Secret ops/t"),
            (namespace("ops", "privileged"), "", code, "Namespace ops"),
            (namespace("ops", "baseline"), "", 0, ""),
            (pod.clone(), "", 0, ""),
            (pod.clone(), "-f deny.yaml", code, "Pod ops/p"),
            (serde_json::from_str(&pod.to_string().replace("root", "default")).unwrap(), "-f deny.yaml", 0, ""),
        ] {
            desk.0.write("change.json", change.to_string());
            assert_exit(
                &desk,
                &format!("diff /dev/null change.json {shared}"),
                code,
                if code == 1 { said } else { "" },
            );
        }
    }
}

#[test]
fn a_reader_of_secrets_may_get_a_token_unless_the_snapshot_names_all_of_those() {
    let reader = [role("r", "get", "secrets"), binding("r", Some("ops"), "r", json!({"kind": "User", "name": "dana"}))];
    let all_tokens = json!({"apiVersion": "secrets.keelgate/v1", "kind": "AllTokenSecrets"});
    for (more, code, said) in [
        (vec![], 3, "may list Secrets"),
        (vec![all_tokens.clone()], 1, ""),
        (vec![all_tokens, token_secret()], 0, "ServiceAccount ops/root"),
    ] {
        let desk = snapshot(PLAIN, &[&reader[..], &more].concat(), json!([]));
        assert_exit(&desk, "reach --from user:dana --to secret:other/db", code, said);
    }
}

#[test]
fn a_namespace_that_could_not_be_listed_may_let_a_pod_take_its_node() {
    let maker = [role("r", "create", "pods"), binding("r", Some("dev"), "r", json!({"kind": "User", "name": "dana"}))];
    let (question, gap) = ("reach --from user:dana --to secret:ops/db", json!([{"resource": "namespaces"}]));
    assert_exit(&snapshot(PLAIN, &maker, gap), question, 3, "the Namespaces could not be listed");
    assert_exit(&snapshot(PLAIN, &[&maker[..], &[namespace("dev", "baseline")]].concat(), json!([])), question, 1, "");
}

#[test]
fn a_token_that_may_be_there_hides_no_new_way_to_a_node() {
    let dana = json!({"kind": "User", "name": "dana"});
    let desk = snapshot(
        PLAIN,
        &[
            role("reader", "get", "secrets"),
            role("maker", "create", "pods"),
            binding("r", Some("ops"), "reader", dana.clone()),
            binding("m", Some("dev"), "maker", dana),
            namespace("dev", "restricted"),
        ],
        json!([]),
    );
    for (level, code) in [("privileged", 1), ("baseline", 0)] {
        desk.0.write("dev.json", namespace("dev", level).to_string());
        assert_exit(&desk, "diff /dev/null dev.json", code, "");
    }
}

#[test]
fn a_managed_cluster_s_policies_run_in_a_gateway_unless_one_says_otherwise() {
    let of_aks = binding("aks-service-rolebinding", None, "none", json!({"kind": "User", "name": "aks-support"}));
    let question = "can-i delete pods --as system:serviceaccount:ops:root -f deny.yaml";
    for (version, more, code) in [(EKS, vec![], 0), (GKE, vec![], 0), (PLAIN, vec![of_aks], 0), (PLAIN, vec![], 1)] {
        let desk = snapshot(version, &more, json!([]));
        desk.0.write("deny.yaml", denying("*"));
        assert_exit(&desk, question, code, "");
        assert_exit(&desk, &format!("{question} --via apiserver"), 1, "");
        assert_exit(&desk, "can-i delete pods --as dana -f deny.yaml", 1, "denied by rule");
    }
}

#[test]
fn a_shell_in_a_pod_leads_to_the_account_whose_token_secret_it_uses() {
    let shell =
        [role("r", "create", "pods/exec"), binding("r", Some("ops"), "r", json!({"kind": "User", "name": "dana"}))];
    let pod = |secret: &str| {
        let spec = json!({"serviceAccountName": "web", "volumes": [{"secret": {"secretName": secret}}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "ops"}, "spec": spec})
    };
    let all_tokens = json!({"apiVersion": "secrets.keelgate/v1", "kind": "AllTokenSecrets"});
    for (more, code, said) in [
        (vec![pod("t"), token_secret(), all_tokens.clone()], 0, "ServiceAccount ops/root"),
        (vec![pod("db"), token_secret(), all_tokens], 1, ""),
        (vec![pod("db")], 3, "may list Secrets"),
    ] {
        let desk = snapshot(PLAIN, &[&shell[..], &more].concat(), json!([]));
        assert_exit(&desk, "reach --from user:dana --to cluster-admin", code, said);
    }
}

#[test]
fn lint_and_who_can_are_not_clean_where_a_part_of_the_cluster_was_not_read() {
    let reader = [role("r", "get", "secrets"), binding("r", Some("ops"), "r", json!({"kind": "User", "name": "dana"}))];
    let lint = "lint --ignore wildcard-grant";
    for (desk, said) in [
        (snapshot(EKS, &[], json!([])), "IAM was not read"),
        (snapshot(PLAIN, &reader, json!([])), "without its token Secrets"),
        (snapshot(PLAIN, &[], json!([{"resource": "rolebindings"}])), "would not list rolebindings"),
    ] {
        assert_exit(&desk, lint, 1, said);
        assert_exit(&desk, &format!("{lint} --min-severity error"), 3, "");
        assert_exit(&desk, &format!("{lint},unread-cluster"), 0, "");
    }
    assert_exit(&snapshot(PLAIN, &[], json!([])), lint, 0, "");
    assert_exit(&snapshot(EKS, &[], json!([])), "who-can get pods", 3, "IAM principals may be missing");
}

#[test]
fn a_gateway_that_is_only_assumed_hides_no_route_and_no_gain() {
    let dana = json!({"kind": "User", "name": "dana"});
    let desk =
        snapshot(EKS, &[role("r", "impersonate", "serviceaccounts"), binding("r", Some("ops"), "r", dana)], json!([]));
    desk.0.write("deny.yaml", denying("ann"));
    assert_exit(&desk, "reach --from user:dana --to cluster-admin -f deny.yaml", 0, "impersonate");
    assert_exit(&desk, "reach --from user:dana --to cluster-admin -f deny.yaml --via gateway", 1, "");
    desk.0.write("allow.yaml", policy("{name: r, effect: Allow, match: {users: [eve], verbs: [get]}}"));
    assert_exit(&desk, "diff /dev/null allow.yaml", 1, "User eve");
    assert_exit(&desk, "diff /dev/null allow.yaml --via gateway", 0, "");
}

#[test]
fn files_that_speak_of_eks_leave_open_that_another_cluster_asks_the_policies() {
    let desk = snapshot(EKS, &[], json!([]));
    let cluster = "{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: a, region: eu-west-1}}";
    let cases = "{name: c, as: {user: eve}, request: {verb: get, resource: secrets}, expect: Refused}";
    let invariant = "{name: i, reach: 'secret:ops/db', only: {serviceAccounts: ['ops/*']}}";
    desk.0.write("fleet/eks/cluster.yaml", cluster);
    desk.0.write("fleet/own/policy.yaml", policy("{name: r, effect: Allow, match: {users: [eve], verbs: [get]}}"));
    for (name, case) in [("case", cases), ("invariant", invariant)] {
        let test = format!("{{apiVersion: keelgate/v1, kind: AccessTest, metadata: {{name: t}}, cases: [{case}]}}");
        desk.0.write(&format!("{name}.yaml"), test);
    }
    let run = |words: &str| {
        let finished = desk.run(&format!("keelgate {words} -f fleet"));
        (finished.code.unwrap(), finished.stdout + &finished.stderr)
    };
    for (words, open, at_gateway, at_server) in [
        ("can-i get secrets --as eve", 3, 1, 0),
        ("reach --from user:eve --to secret:ops/db", 3, 1, 0),
        ("test -f case.yaml", 1, 0, 1),
        ("test -f invariant.yaml", 1, 0, 1),
    ] {
        let (code, said) = run(words);
        assert!(code == open && said.contains("whose API server asks the Policies"), "{words}: {code}\n{said}");
        assert_eq!(run(&format!("{words} --via gateway")).0, at_gateway, "{words}");
        assert_eq!(run(&format!("{words} --via apiserver")).0, at_server, "{words}");
    }
    for (words, name) in [("who-can get secrets", "User eve"), ("can-i --list --as eve", "API server asks")] {
        assert!(run(words).1.contains(name), "{words}: {:?}", run(words));
        assert!(!run(&format!("{words} --via gateway")).1.contains(name), "{words}");
    }
    assert_eq!(run("can-i delete secrets --as eve").0, 1);
    // A cluster that was read settles its own kind.
    assert_eq!(run("can-i get secrets --as eve -f s.json").0, 1);
}

#[test]
fn a_no_names_the_namespaces_whose_pod_security_is_not_among_the_inputs() {
    let (desk, dana) = (Desk::new(), json!({"kind": "User", "name": "dana"}));
    desk.0.write(
        "s.json",
        format!("{}{}", binding("e", Some("dev"), "edit", dana.clone()), binding("v", Some("a"), "view", dana)),
    );
    desk.0.write("dev.json", namespace("dev", "baseline").to_string());
    let question = "reach --from user:dana --to secret:ops/db";
    assert_exit(&desk, question, 1, "no input defines: 1, the first dev");
    assert!(!desk.run(&format!("keelgate {question} -f s.json -f dev.json")).stderr.contains("the first dev"));
}

#[test]
fn a_deny_is_bypassed_by_someone_whom_a_second_group_lets_take_the_first_step() {
    let desk = Desk::new();
    let devs = binding("r", Some("ops"), "r", json!({"kind": "Group", "name": "devs"}));
    desk.0.write("s.json", format!("{}{devs}", role("r", "create", "pods")));
    let rules = "{name: secrets, effect: Deny, match: {resources: [secrets]}}, \
                 {name: pods, effect: Deny, match: {resources: [pods], verbs: [create]}, except: {groups: [oncall]}}";
    desk.0.write("p.yaml", policy(rules));
    assert_exit(&desk, "lint -f p.yaml", 1, "secrets, that Group devs, with group oncall can get around");
}

#[test]
fn a_deny_for_service_accounts_alone_never_applies_in_a_gateway() {
    let desk = snapshot(PLAIN, &[], json!([]));
    for (user, via, code) in [
        ("system:serviceaccount:ops:web", "gateway", 1),
        ("system:serviceaccount:ops:web", "apiserver", 0),
        ("*", "gateway", 0),
    ] {
        desk.0.write("p.yaml", denying(user));
        let said = if code == 1 { "only for service accounts" } else { "" };
        assert_exit(&desk, &format!("lint --ignore wildcard-grant -f p.yaml --via {via}"), code, said);
    }
}

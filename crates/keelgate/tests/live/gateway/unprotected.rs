//! The ways around the gateway, each of which docs/reference/gateway.md names.

use keelgate_lab::generate::user_binding;
use keelgate_lab::{ADMIN, Cluster, MockWebhook, Reply, wait_for};
use serde_json::json;

use super::rig::{
    ACCOUNT, Gateway, RULE, assert_denied, denying, object, pod, recording_upstream, refusal, shared_cluster,
    start_cluster,
};

/// A gateway that keeps everyone from the Secret `db`, as it shows.
fn guard_a_secret(cluster: &Cluster, namespace: &str) -> Gateway {
    cluster.admin().create(&object("Secret", namespace, "db"));
    let gateway = Gateway::before(cluster, denying(json!({"resources": ["secrets"]})));
    assert!(refusal(&gateway.client().get(&secret(namespace)), 403).contains(RULE));
    gateway
}

fn secret(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/secrets/db")
}

#[test]
fn the_clusters_own_credentials_go_around_it() {
    let cluster = shared_cluster("direct");
    let _gateway = guard_a_secret(&cluster, "direct");
    assert_eq!(cluster.api("ann").get(&secret("direct"))["kind"], "Secret");
}

#[test]
fn a_minted_service_account_token_goes_around_it() {
    let cluster = shared_cluster("minted");
    let gateway = guard_a_secret(&cluster, "minted");
    let binding = user_binding("system:serviceaccount:minted:app", "ClusterRole", "cluster-admin", Some("minted"));
    cluster.admin().create_all(&[object("ServiceAccount", "minted", "app"), binding]);
    cluster.admin().await_rbac();
    let token = gateway.kubectl("-n minted create token app").success();
    let kubeconfig = cluster.kubeconfig(ADMIN).token(token.trim());
    cluster.kubectl_with(&kubeconfig, &["get", "--raw", &secret("minted")]).success();
}

#[test]
fn a_pod_may_mount_a_denied_secret() {
    let cluster = shared_cluster("mount");
    let (gateway, mut pod) = (guard_a_secret(&cluster, "mount"), pod("mount"));
    pod["spec"]["volumes"] = json!([{"name": "db", "secret": {"secretName": "db"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "db", "mountPath": "/db"}]);
    let stored = gateway.client().post("/api/v1/namespaces/mount/pods", &pod).json();
    assert_eq!(stored["spec"]["volumes"][0]["secret"]["secretName"], "db");
}

#[test]
fn the_gateways_own_account_can_become_anyone() {
    let (cluster, path) = (shared_cluster("account"), secret("account"));
    let _gateway = guard_a_secret(&cluster, "account");
    assert_eq!(cluster.api(ACCOUNT).client().get(&path).status, 403);
    cluster.kubectl(ACCOUNT, &["get", "--raw", &path, "--as=anyone", "--as-group=system:masters"]).success();
}

#[test]
fn a_verb_that_no_url_shows_is_not_guarded() {
    let cluster = shared_cluster("bind");
    let gateway = Gateway::before(&cluster, denying(json!({"verbs": ["bind", "escalate", "delete"]})));
    gateway.kubectl("-n bind create rolebinding friend --clusterrole=cluster-admin --user=friend").success();
    assert_denied(&gateway.kubectl("-n bind delete rolebinding friend"));
}

#[test]
fn an_object_that_goes_between_the_check_and_the_put_is_created() {
    let upstream = MockWebhook::builder().start(|call| Reply::raw(if call.method == "GET" { 200 } else { 201 }, "{}"));
    let gateway = Gateway::start(&upstream.kubeconfig(), denying(json!({"verbs": ["create"]})));
    let response = gateway.client().send("PUT", "/api/v1/namespaces/shop/endpoints/web", "{}").unwrap();
    let methods: Vec<_> = upstream.take_calls().into_iter().map(|call| call.method).collect();
    assert_eq!((response.status, methods.join(" ")), (201, "GET PUT".to_owned()));
}

#[test]
fn a_token_that_the_cluster_takes_too_goes_around_it() {
    let cluster = shared_cluster("audience");
    let gateway = guard_a_secret(&cluster, "audience");
    let flag = format!("--authentication-config={}", gateway.served.scratch.path("authn.yaml").display());
    let trusting = start_cluster(Cluster::builder().flag(&flag));
    let list = |cluster: &Cluster| {
        cluster.kubectl_with(&cluster.kubeconfig(ADMIN).token(&gateway.token()), &["get", "--raw", "/api/v1/secrets"])
    };
    assert!(list(&cluster).stderr.contains("You must be logged in"));
    wait_for("the cluster to fetch the issuer's keys", || (list(&trusting).code == Some(0)).then_some(()));
}

#[test]
fn a_rule_on_exec_does_not_cover_the_node_proxy() {
    let upstream = recording_upstream();
    let gateway = Gateway::start(&upstream.kubeconfig(), denying(json!({"resources": ["pods/exec"]})));
    refusal(&gateway.client().get("/api/v1/namespaces/shop/pods/web/exec"), 403);
    let through_the_node = "/api/v1/nodes/a/proxy/exec/shop/web/app";
    gateway.client().get(through_the_node).json();
    assert_eq!(upstream.take_calls()[0].target, format!("/review{through_the_node}"));
}

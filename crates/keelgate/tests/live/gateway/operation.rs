//! Rotation, restarts, drains and the audit log.

use std::collections::HashSet;
use std::time::Duration;

use keelgate_lab::{Cluster, Kubeconfig, MockWebhook, Protocol, Reply, Scratch, parallel_map, wait_for};
use serde_json::json;

use super::rig::{Gateway, RULE, STAFF, denying, refusal, shared_cluster, start_cluster, unguarded};

#[test]
fn a_rotated_upstream_token_is_taken_up() {
    let upstream = MockWebhook::builder().require_token("new").start(|_| Reply::raw(200, "{}"));
    let files = Scratch::default();
    let kubeconfig = Kubeconfig::new(upstream.url()).ca(upstream.ca());
    let gateway =
        Gateway::start(&kubeconfig.user_field("tokenFile", json!(files.write("token", "old\n"))), unguarded());
    let client = gateway.client();
    // A 401 would send the caller off to mend a login that is sound.
    let of_a_pod = ["/api/v1/namespaces/a/pods/b/log", "/api/v1/namespaces/a/pods/b/exec"];
    for path in ["/api/v1/pods", "/api/v1/pods?watch=1"].into_iter().chain(of_a_pod) {
        assert!(refusal(&client.get(path), 502).contains("the gateway's own credentials"));
    }
    files.write("token", "new\n");
    wait_for("the new token", || (client.get("/api/v1/pods").status == 200).then_some(()));
}

#[test]
fn a_proxied_pods_own_401_is_passed_on() {
    let upstream = MockWebhook::builder()
        .start(|call| Reply::raw(if call.target.ends_with("/version") { 200 } else { 401 }, "{}"));
    let gateway = Gateway::start(&upstream.kubeconfig(), unguarded());
    assert_eq!(gateway.client().get("/api/v1/namespaces/a/pods/b/proxy/login").status, 401);
}

#[test]
fn it_recovers_after_the_cluster_restarts() {
    let mut cluster = start_cluster(Cluster::builder());
    let gateway = Gateway::before(&cluster, unguarded());
    let (client, path) = (gateway.client(), "/api/v1/namespaces/default");
    parallel_map(4, &[(); 8], |()| client.get(path).json());
    let mut watch = gateway.open("GET /api/v1/namespaces?watch=1", &gateway.token(), "");
    watch.read_until("ADDED");
    cluster.restart(|| {
        watch.read_to_end();
        assert_eq!(refusal(&client.get(path), 502), "the gateway cannot reach the cluster");
    });
    cluster.admin().await_rbac();
    parallel_map(4, &[(); 8], |()| client.get(path).json());
}

#[test]
fn stopping_one_of_two_replicas_fails_no_request_that_it_accepted() {
    const WORKERS: usize = 8;
    let upstream =
        MockWebhook::builder().start(|_| Reply::After(Duration::from_millis(20), Reply::raw(200, "{}").into()));
    let [mut leaving, staying] = [(); 2].map(|()| Gateway::start(&upstream.kubeconfig(), unguarded()));
    let work = |worker: &usize| {
        let protocol = [Protocol::Http1, Protocol::Http2][worker % 2];
        let [first, second] = [&leaving, &staying].map(|gateway| gateway.member("ann", STAFF, protocol));
        for turn in 0..3000 {
            if (*worker, turn) == (0, 10) {
                leaving.served.process.signal("TERM");
            }
            let path = format!("/api/v1/namespaces/w{worker}/pods/t{turn}");
            match first.send("DELETE", &path, "") {
                Ok(response) => drop(response.json()),
                Err(_) => return second.send("DELETE", &path, "").unwrap().json(),
            }
        }
        panic!("the replica never stopped")
    };
    parallel_map(WORKERS, &Vec::from_iter(0..WORKERS), work);
    assert!(wait_for("the replica to exit", || leaving.served.process.status()).success());

    // A request that was accepted and then failed would have been sent again, and so have arrived twice.
    let (calls, events) = (upstream.take_calls(), leaving.audit_events());
    assert_eq!(calls.iter().map(|call| &call.target).collect::<HashSet<_>>().len(), calls.len());
    assert_eq!(events.len(), calls.len() - WORKERS);
    assert!(events.len() >= 10 && events.iter().all(|event| event["responseStatus"]["code"] == 200), "{events:?}");
}

#[test]
fn a_drain_does_not_wait_for_watches() {
    let cluster = shared_cluster("drain");
    let mut gateway = Gateway::before(&cluster, unguarded());
    let mut watch = gateway.open("GET /api/v1/namespaces/drain/pods?watch=1", &gateway.token(), "");
    watch.read_until("\r\n\r\n");
    gateway.served.process.signal("TERM");
    assert_eq!(watch.read_to_end(), "0\r\n\r\n");
    drop(watch);
    assert!(wait_for("the gateway to exit", || gateway.served.process.status()).success());
    assert!(!gateway.served.process.log().contains("cut off"));
}

#[test]
fn the_audit_log_has_kubernetes_events_even_for_a_client_that_leaves() {
    let upstream =
        MockWebhook::builder().start(|call| if call.method == "DELETE" { Reply::Hang } else { Reply::raw(200, "{}") });
    let gateway = Gateway::start(&upstream.kubeconfig(), denying(json!({"resources": ["secrets"]})));
    let path = "/apis/apps/v1/namespaces/shop/deployments/web/scale";
    gateway.client().with_headers(&[("Audit-ID", "passed"), ("User-Agent", "tester")]).get(path).json();
    assert_eq!(upstream.take_calls()[0].headers["audit-id"], "passed");
    let mut event = gateway.completed("passed");
    for key in ["requestReceivedTimestamp", "stageTimestamp"] {
        let time = event.as_object_mut().unwrap().remove(key).unwrap();
        assert_eq!(time.as_str().unwrap().replace(char::is_numeric, "0"), "0000-00-00T00:00:00.000000Z");
    }
    let notes = event.as_object_mut().unwrap().remove("annotations").unwrap();
    assert_eq!([&notes["authorization.k8s.io/decision"], &notes["keelgate/via"]], ["allow", "gateway"]);
    let object = json!({
        "apiGroup": "apps", "apiVersion": "v1", "resource": "deployments", "subresource": "scale",
        "namespace": "shop", "name": "web",
    });
    let expected = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "auditID": "passed",
        "stage": "ResponseComplete", "requestURI": path, "verb": "get", "objectRef": object,
        "user": {"username": "ann", "groups": [STAFF, "system:authenticated"]},
        "sourceIPs": ["127.0.0.1"], "userAgent": "tester", "responseStatus": {"code": 200},
    });
    assert_eq!(event, expected);

    gateway.client().with_headers(&[("Audit-ID", "denied")]).get("/api/v1/secrets");
    let notes = &gateway.completed("denied")["annotations"];
    assert_eq!(notes["authorization.k8s.io/decision"], "forbid");
    assert!(notes["authorization.k8s.io/reason"].as_str().unwrap().contains(RULE), "{notes}");
    let events = ["passed", "denied"].map(|id| gateway.completed(id)).into_iter().collect();
    keelgate_lab::assert_as_recorded("audit-gateway", &events, &["requestReceivedTimestamp", "stageTimestamp"]);

    let leaver = gateway.open("DELETE /api/v1/nodes/a", &gateway.token(), "Audit-ID: left\r\n");
    wait_for("the request to be forwarded", || upstream.take_calls().pop());
    drop(leaver);
    let event = gateway.completed("left");
    assert_eq!(
        json!([event["verb"], event["user"]["username"], event["responseStatus"]["code"]]),
        json!(["delete", "ann", 499])
    );
}

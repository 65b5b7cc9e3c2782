//! `keelgate deploy`

use std::os::unix::fs::PermissionsExt;

use keelgate_lab::run;

use super::rig::{Agent, HELMS, PIPELINE, cluster_with};

const PLAIN: &str = "--skip-crds --set offer=false";

#[test]
fn it_names_what_is_outside_and_then_deploys() {
    for helm in HELMS {
        let namespace = format!("deploy-{helm}");
        let cluster = cluster_with(&namespace);
        let agent = Agent::of_admin(&cluster, helm);
        let records = || agent.sh(&format!("helm list -n {namespace} --short")).success();
        let refused = agent.sh(&format!("keelgate deploy web ./shop -n {namespace} -- --wait"));
        assert_eq!((refused.code, records().as_str()), (Some(1), ""), "{refused:?}");
        let flags = refused.stdout.split_once("if that is meant, add ").unwrap().1.trim();
        assert_eq!(flags, "--allow customresourcedefinitions.apiextensions.k8s.io/offers.shop.example.com");
        for revision in 1..=2 {
            let done = agent
                .sh(&format!("keelgate deploy web ./shop -n {namespace} {flags} -- --wait --set colour=c{revision}"));
            assert!(done.code == Some(0) && done.stderr.contains(&format!("as revision {revision}")), "{done:?}");
        }
        assert_eq!((records().as_str(), agent.scope_folders()), ("web\n", 0));
    }
}

#[test]
fn it_writes_nothing_that_it_could_not_finish() {
    let cluster = cluster_with("unfinished");
    let agent = Agent::new(&cluster.kubeconfig(PIPELINE), "helm3");
    let lacking = agent.sh(&format!("keelgate deploy web ./shop -n unfinished -- {PLAIN} --create-namespace"));
    assert!(lacking.code == Some(1) && lacking.stdout.contains("create deployments.apps"), "{lacking:?}");
    assert!(lacking.stdout.contains("--allow namespaces/unfinished"), "{lacking:?}");
    let short = agent.sh(&format!("keelgate deploy web ./shop -n unfinished --ttl 2m -- {PLAIN}"));
    assert!(short.code == Some(2) && short.stderr.contains("--timeout of 5m"), "{short:?}");
    let events = cluster.audit_events();
    let mut own = events
        .iter()
        .filter(|event| event["objectRef"]["namespace"] == "unfinished" && event["user"]["username"] == PIPELINE);
    assert!(own.all(|event| event["verb"] == "get" || event["verb"] == "list"));
}

#[test]
fn it_believes_the_record_and_not_helm() {
    let cluster = cluster_with("believed");
    let agent = Agent::of_admin(&cluster, "helm3");
    // Helm 3 exits with 0 even though it could not mark the release as deployed.
    let policy = "{apiVersion: keelgate/v1, kind: Policy, metadata: {name: p}, rules: [{name: r, effect: Deny, match: {verbs: [update]}}]}";
    agent.scratch.write("policy.yaml", policy);
    let done = agent.sh(&format!("keelgate deploy web ./shop -n believed --policy policy.yaml -- {PLAIN}"));
    assert!(done.code == Some(1) && done.stdout.contains("STATUS: deployed"), "{done:?}");
    assert!(
        done.stderr.contains("recorded as pending-install") && done.stderr.contains("helm uninstall web"),
        "{done:?}"
    );

    let wrapper = agent.scratch.write("failing", "#!/bin/sh\n[ $1 = upgrade ] && exit 42\nexec helm \"$@\"\n");
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    let failed =
        run(agent.command(&format!("keelgate deploy api ./shop -n believed -- {PLAIN}")).env("HELM_BIN", wrapper));
    assert_eq!(failed.code, Some(42), "{failed:?}");
}

//! The binary under the name `kubectl-keelgate` alone, run by the real kubectl.

use keelgate_lab::generate::user_binding;
use keelgate_lab::{ADMIN, MockWebhook, Reply};

use super::rig::{Agent, cluster_with};

/// An agent with no `keelgate` on its PATH, whose usual kubeconfig leads nowhere.
fn agent() -> Agent {
    let agent = Agent::alone();
    std::fs::rename(agent.scratch.path("bin/keelgate"), agent.scratch.path("bin/kubectl-keelgate")).unwrap();
    agent
}

#[test]
fn help_errors_and_advice_name_the_plugin() {
    let agent = agent();
    for (line, code, words) in [
        ("--help", 0, "Usage: kubectl keelgate <COMMAND>"),
        ("scope env --help", 0, "eval \"$(kubectl keelgate scope env)\""),
        ("who-can get", 2, "Usage: kubectl keelgate who-can "),
        ("--context gone lint", 2, "it has no context named \"gone\""),
        ("scope env", 2, "`kubectl keelgate scope start-ci NS`"),
        ("init webhook out", 0, " kubectl keelgate serve --config out/config.yaml"),
    ] {
        let done = agent.sh(&format!("kubectl keelgate {line} 2>&1"));
        assert!(done.code == Some(code) && done.stdout.contains(words), "{line}: {done:?}");
    }
}

#[test]
fn kubectl_can_run_the_exec_entry_that_the_plugin_writes() {
    let agent = agent();
    let server = MockWebhook::builder().start(|_| Reply::raw(200, "{}"));
    agent.scratch.write("ca.crt", server.ca().pem());
    let origin = server.url().trim_end_matches("/review");
    let line = format!("kubectl keelgate kubeconfig -i prod --endpoint {origin} --certificate-authority ca.crt");
    assert!(agent.sh(&format!("{line} | tee made")).success().contains("command: kubectl-keelgate\n"));
    agent.sh("kubectl --kubeconfig made get --raw /version").success();
    assert!(server.take_calls()[0].headers["authorization"].to_str().unwrap().starts_with("Bearer k8s-aws-v1."));
}

#[test]
fn kubectls_flags_choose_the_cluster_and_the_namespace() {
    let (cluster, agent) = (cluster_with("plugin"), agent());
    cluster.admin().create(&user_binding("plugged", "ClusterRole", "cluster-admin", Some("plugin")));
    let mut two = cluster.kubeconfig(ADMIN).to_json();
    two["contexts"][0]["name"] = "real".into();
    two["current-context"] = "absent".into();
    agent.scratch.write("two", two.to_string());
    let chosen = "kubectl keelgate --kubeconfig two --context real";

    assert_eq!(agent.sh(&format!("{chosen} -n plugin can-i get secrets --as plugged")).success(), "yes\n");
    assert_eq!(agent.sh(&format!("{chosen} can-i get secrets --as plugged -n other")).code, Some(1));
    let unnamed = agent.sh("kubectl keelgate can-i get secrets --as plugged");
    assert!(
        unnamed.code == Some(2) && unnamed.stderr.contains("127.0.0.1:1"),
        "it asks the usual cluster: {unnamed:?}"
    );

    // A scope starts a second copy of the program, in the foreground and in the background.
    let script = "kubectl get secret db -o name; ! kubectl get secrets -n default";
    assert_eq!(agent.sh(&format!("{chosen} scope run -n plugin -- sh -ec '{script}'")).success(), "secret/db\n");
    agent.sh(&format!("{chosen} -n plugin scope start-ci")).success();
    let inside = agent.sh(&format!("eval \"$(kubectl keelgate scope env)\"; {script}"));
    agent.sh("kubectl keelgate scope stop").success();
    assert_eq!((inside.success().as_str(), agent.scope_folders()), ("secret/db\n", 0));
}

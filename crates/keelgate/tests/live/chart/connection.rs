//! The check is about the cluster and the identity that Helm would use.

use keelgate_lab::{ADMIN, run};

use super::rig::{Deployer, MAP};

#[test]
fn helms_own_flags_and_variables_choose_the_identity() {
    let deployer = Deployer::new("identity", "helm4");
    deployer.desk.write_chart(&[MAP]);
    let admin = deployer.cluster.kubeconfig(ADMIN).to_json();
    let token = admin["users"][0]["user"]["token"].as_str().unwrap();
    for (words, variable, code) in [
        ("", None, 1),
        ("--kubeconfig admin.kubeconfig", None, 0),
        ("-- --kubeconfig admin.kubeconfig", None, 0),
        (&format!("-- --kube-token {token}"), None, 0),
        ("", Some(("HELM_KUBETOKEN", token)), 0),
        ("--kubeconfig admin.kubeconfig -- --kube-as-user nobody", None, 1),
        ("--kubeconfig admin.kubeconfig", Some(("HELM_KUBEASUSER", "nobody")), 1),
        ("--kubeconfig admin.kubeconfig -- --kube-as-user nobody", Some(("HELM_KUBEASGROUPS", "a,system:masters")), 0),
        ("--kubeconfig admin.kubeconfig", Some(("HELM_KUBECONTEXT", "absent")), 2),
        ("--kubeconfig admin.kubeconfig -- --kube-context lab", Some(("HELM_KUBECONTEXT", "absent")), 0),
        ("--kubeconfig admin.kubeconfig -- --kube-tls-server-name other.test", None, 2),
        ("--kubeconfig admin.kubeconfig -- --kubeconfig .kube/config", None, 2),
        ("--kubeconfig admin.kubeconfig -- -n other", None, 2),
    ] {
        let finished = run(deployer.check_command(&format!("./chart {words}")).envs(variable));
        assert_eq!(finished.code, Some(code), "{words} {variable:?}: {finished:?}");
    }

    std::fs::remove_file(deployer.desk.scratch.path(".kube/config")).unwrap();
    let server = admin["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let words = format!("./chart -- --kube-apiserver {server} --kube-token {token} --kube-insecure-skip-tls-verify");
    deployer.check(&words).success();
}

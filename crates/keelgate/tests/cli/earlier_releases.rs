//! Kubernetes 1.32 and 1.33. What these tests expect was read from the default roles of real servers.

use crate::{Desk, binding, rbac};

/// The exit codes of `can-i` on 1.32, 1.33 and 1.34, and with no version.
fn codes(files: &str, question: &str) -> [i32; 4] {
    let desk = Desk::new();
    desk.0.write("in.yaml", files);
    ["--kubernetes-version 1.32", "--kubernetes-version 1.33", "--kubernetes-version 1.34", ""]
        .map(|flag| desk.run(&format!("keelgate can-i {question} -f in.yaml {flag}")).code.unwrap())
}

#[test]
fn default_roles_lack_what_a_later_release_added() {
    let dana = |role| binding(role, "{kind: User, name: dana}");
    for (role, question, expected) in [
        ("view", "list resourceclaims", [1, 1, 0, 0]),
        ("admin", "create resourceclaimtemplates", [1, 1, 0, 0]),
        ("view", "list pods", [0; 4]),
        ("'system:monitoring'", "get nodes --subresource metrics", [1, 1, 0, 0]),
        ("'system:monitoring'", "get /metrics", [0; 4]),
        ("'system:kubelet-api-admin'", "get nodes --subresource configz", [1, 0, 0, 0]),
        ("'system:kubelet-api-admin'", "get nodes --subresource log", [0; 4]),
    ] {
        assert_eq!(codes(&dana(role), &format!("{question} --as dana")), expected, "{role} {question}");
    }
    let controller = "patch servicecidrs --as system:serviceaccount:kube-system:service-cidrs-controller";
    assert_eq!(codes(&dana("view"), controller), [1, 0, 0, 0]);
    // A role of the inputs replaces the default on every version.
    let rules = "rules: [{apiGroups: [''], resources: [nodes/metrics], verbs: [get]}]";
    let own = dana("'system:monitoring'")
        + &rbac("ClusterRole", &format!("metadata: {{name: 'system:monitoring'}}, {rules}"));
    assert_eq!(codes(&own, "get nodes --subresource metrics --as dana"), [0; 4]);
}

//! The less common things that charts hold, each installed for real on the output of `chart role`.

use serde_json::json;

use super::rig::Deployer;

const TEMPLATES: [&str; 8] = [
    "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ServiceAccount, metadata: {name: listed}}",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: far, namespace: {{ .Release.Namespace }}-far}
data: {revision: '{{ .Release.Revision }}'}",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}",
    "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nvalue: 1
metadata: {name: {{ .Release.Namespace }}, namespace: ignored}",
    "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: example.invalid/db}]}}",
    "apiVersion: v1\nkind: Pod\nmetadata: {name: notify, annotations: {helm.sh/hook: 'post-rollback, pre-delete'}}
spec: {restartPolicy: Never, containers: [{name: notify, image: example.invalid/notify}]}",
    "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role
metadata: {name: z-late, annotations: {helm.sh/hook: pre-install}}
rules: [{apiGroups: [''], resources: [events], verbs: [get]}]",
    "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding
metadata: {name: a-early, annotations: {helm.sh/hook: pre-install}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: z-late}",
];

#[test]
fn helm_3_manages_unusual_objects() {
    manage("helm3", "--force");
}

#[test]
fn helm_4_manages_unusual_objects() {
    manage("helm4", "--force-replace --server-side=false");
}

fn manage(helm: &str, force: &str) {
    let deployer = Deployer::new(&format!("unusual-{helm}"), helm);
    let (admin, namespace) = (deployer.cluster.admin(), &deployer.namespace);
    admin.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("{namespace}-far")}}));
    deployer.desk.write_chart(&TEMPLATES);
    let flags = format!("./chart -- --create-namespace {force}");
    deployer.apply(&deployer.role(&flags).success());
    deployer.check(&flags).success();
    let upgrade = format!("upgrade web ./chart {force}");
    for words in ["install web ./chart --create-namespace --wait", &upgrade, "rollback web", "uninstall web"] {
        deployer.helm(&format!("{words} --timeout 60s")).success();
    }
    deployer.assert_helm_was_never_refused();
    let status = |path: &str| admin.client().get(&format!("/api/v1/namespaces/{namespace}{path}")).status;
    assert_eq!([status("/configmaps/kept"), status("-far/configmaps/far")], [200, 404]);
}

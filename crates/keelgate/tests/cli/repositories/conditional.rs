//! RBAC that a chart makes only on some clusters.

use super::{admin, grant};
use crate::{Desk, policy, rbac};

const TEMPLATE: &str = "chart/templates/guarded.yaml";
const VALUES: &str = "chart/values.yaml";
const IS_GUEST_ADMIN: &str = "can-i delete nodes --as u --as-group eve -f repo";

fn guarded(condition: &str) -> String {
    let grant = admin("{{ .Values.guest }}").replace("name: admins", "name: guests");
    format!("{{{{ if and .Values.enabled ({condition}) }}}}\n{grant}{{{{ end }}}}\n")
}

fn values(enabled: bool, guest: &str, image: &str) -> String {
    format!("{{group: nobody, enabled: {enabled}, guest: {guest}, image: {image}}}\n")
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write_chart("repo/chart");
    // It fails on a made-up Secret.
    let secret = r#"{{ with lookup "v1" "Secret" "a" "b" }}# {{ .data.password | b64dec }}{{ end }}"#;
    desk.write_all("repo", &[(VALUES, &values(true, "eve", "a")), ("chart/templates/secret.yaml", secret)]);
    desk
}

#[test]
fn a_grant_that_hangs_on_the_cluster_is_a_gain_when_it_is_new_or_changes() {
    for condition in [
        r#"lookup "v1" "Namespace" "" "kube-system""#,
        r#"(lookup "v1" "Namespace" "" "").items"#,
        r#".Capabilities.APIVersions.Has "apps/v1/Deployment""#,
        r#"and (.Capabilities.APIVersions.Has "a.io/v1") (not (.Capabilities.APIVersions.Has "b.io/v1"))"#,
        r#"$.Capabilities.APIVersions.Has (printf "%s/v1" .Values.group)"#,
        r#"not (.Capabilities.APIVersions.Has "policy/v1beta1")"#,
        r#"semverCompare ">=1.36-0" .Capabilities.KubeVersion.Version"#,
        r#"eq .Capabilities.KubeVersion.Minor "35""#,
        r#"contains "-eks-" .Capabilities.KubeVersion.Version"#,
        r#"contains "eks" (toString .Capabilities.KubeVersion)"#,
        r#"contains "openshift.io" (toString .Capabilities.APIVersions)"#,
        r#"and .Release.IsUpgrade (eq .Capabilities.KubeVersion.Minor "35")"#,
        ".Release.IsUpgrade",
        "gt (int .Release.Revision) 1",
    ] {
        let (desk, template) = (desk(), guarded(condition));
        desk.expect_diff(&[(TEMPLATE, &template)], 1, "guarded.yaml:1: ClusterRoleBinding guests");
        desk.expect_diff(&[(TEMPLATE, &template), (VALUES, &values(false, "eve", "a"))], 0, "");
        desk.write_all("repo", &[(TEMPLATE, &template)]);
        desk.expect_diff(&[(VALUES, &values(true, "mallory", "a"))], 1, "ClusterRoleBinding guests");
        desk.expect_diff(&[(VALUES, &values(true, "eve", "b"))], 0, "");
        desk.expect(IS_GUEST_ADMIN, 3, "ClusterRoleBinding guests");
    }
}

#[test]
fn a_grant_that_hangs_on_what_is_found_is_a_gain_and_one_for_a_removed_api_is_not() {
    let desk = desk();
    let on_content = guarded(r#"eq (dig "data" "mode" "" (lookup "v1" "ConfigMap" "a" "b")) "open""#);
    desk.expect_diff(&[(TEMPLATE, &on_content)], 1, "may make other RBAC");
    let removed = guarded(r#".Capabilities.APIVersions.Has "policy/v1beta1/PodSecurityPolicy""#);
    desk.expect_diff(&[(TEMPLATE, &removed)], 0, "");
    // What is made unless it exists is in the plain rendering already.
    desk.write_all("repo", &[(TEMPLATE, &guarded(r#"not (lookup "v1" "Namespace" "" "a")"#))]);
    desk.expect_diff(&[(VALUES, &values(true, "eve", "b"))], 0, "");
}

fn on_api(object: &str) -> String {
    format!("{{{{ if .Capabilities.APIVersions.Has \"a.io/v1\" }}}}\n{object}{{{{ end }}}}\n")
}

fn reading(kind: &str, metadata: &str, resource: &str) -> String {
    rbac(
        kind,
        &format!("metadata: {{{metadata}}}, rules: [{{apiGroups: [''], resources: [{resource}], verbs: [get]}}]"),
    )
}

#[test]
fn only_the_answers_that_such_a_grant_could_turn_are_unknown() {
    let (desk, ask) = (desk(), |group: &str| format!("can-i get secrets -n a --as u --as-group {group} -f repo"));
    desk.write_all("repo", &[(TEMPLATE, &on_api(&grant("guests", "edit", "eve")))]);
    desk.expect(&ask("eve"), 3, "guarded.yaml");
    desk.expect(&ask("others"), 1, "");
    desk.expect(IS_GUEST_ADMIN, 1, "");
    desk.expect("reach --from group:eve --to cluster-admin -f repo", 3, "guarded.yaml");
    desk.expect("lint -f repo", 1, "[unread-input] ClusterRoleBinding guests");

    let bindings = grant("a", "extra", "eve") + &grant("b", "view", "viewers");
    let aggregated = "name: extra, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}";
    for (metadata, of_viewers) in [("name: extra", 1), (aggregated, 3)] {
        let role = on_api(&reading("ClusterRole", metadata, "secrets"));
        desk.write_all("repo", &[(TEMPLATE, &role), ("bindings.yaml", &bindings)]);
        desk.expect(&ask("eve"), 3, "ClusterRole extra");
        desk.expect(&ask("viewers"), of_viewers, "");
    }
    let both = reading("ClusterRole", "name: extra", "secrets") + &grant("c", "extra", "late");
    desk.write_all("repo", &[(TEMPLATE, &on_api(&both))]);
    desk.expect(&ask("late"), 3, "");
}

#[test]
fn the_version_that_is_named_reaches_helm() {
    let desk = desk();
    desk.write_all("repo", &[(TEMPLATE, &guarded(r#"semverCompare ">=1.36-0" .Capabilities.KubeVersion.Version"#))]);
    desk.expect(&format!("{IS_GUEST_ADMIN} --kubernetes-version 1.36"), 0, "");
    desk.expect(&format!("{IS_GUEST_ADMIN} --kubernetes-version 1.35"), 1, "");
}

#[test]
fn a_lookup_counts_in_a_named_template_and_in_a_packed_dependency() {
    let desk = desk();
    let helpers = r#"{{ define "outer" }}{{ include "inner" . }}{{ end }}
        {{ define "inner" }}{{ dig "data" "mode" "" (lookup "v1" "ConfigMap" "a" "b") }}{{ end }}"#;
    desk.write_all("repo", &[("chart/templates/_helpers.tpl", helpers)]);
    desk.expect(IS_GUEST_ADMIN, 1, "");
    desk.expect_diff(&[(TEMPLATE, &guarded(r#"eq (include "outer" .) "open""#))], 1, "may make other RBAC");

    let template = guarded(r#"lookup "v1" "Namespace" "" "a""#);
    desk.write_chart("inner");
    let metadata = "apiVersion: v2\nname: inner\nversion: 1.0.0\n";
    let files =
        [("Chart.yaml", metadata), ("values.yaml", &values(true, "eve", "a")), ("templates/rbac.yaml", &template)];
    desk.write_all("inner", &files);
    desk.run("helm package inner --destination repo/chart/charts").success();
    desk.expect(IS_GUEST_ADMIN, 3, "ClusterRoleBinding guests");
    desk.write_all("repo", &[(VALUES, "{group: nobody, inner: {enabled: false}}")]);
    desk.expect(IS_GUEST_ADMIN, 1, "");
}

#[test]
fn a_grant_for_each_object_that_is_found_changes_with_the_values() {
    let desk = desk();
    let binding = "metadata: {name: b, namespace: '{{ .metadata.name }}' }, roleRef: {kind: ClusterRole, name: admin}, \
                   subjects: [{kind: Group, name: eve}]";
    let each = r#"{{ range (lookup "v1" "Namespace" "" "").items }}{{ if ne .metadata.name $.Values.image }}"#;
    desk.write_all(
        "repo",
        &[(TEMPLATE, &format!("{each}\n{}{{{{ end }}}}{{{{ end }}}}", rbac("RoleBinding", binding)))],
    );
    desk.expect_diff(&[(VALUES, &values(true, "eve", "b"))], 1, "may make other RBAC");
}

#[test]
fn a_workload_counts_if_it_is_the_first_with_its_account_or_a_secret() {
    let desk = desk();
    let pod = |name: &str, spec: &str| {
        format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{ {spec} }} }}\n")
    };
    let of_web = |rest: &str| format!("serviceAccountName: web, {rest}");
    let web = of_web("volumes: [{name: v, secret: {secretName: known}}]");
    desk.write_all("repo", &[("chart/templates/pod.yaml", &pod("web", &web))]);
    for (spec, is_gain) in [
        (of_web("containers: [{envFrom: [{secretRef: {name: known}}]}]"), false),
        (of_web("automountServiceAccountToken: false"), false),
        (of_web("automountServiceAccountToken: true"), true),
        (of_web("containers: [{envFrom: [{secretRef: {name: new}}]}]"), true),
        (of_web("initContainers: [{env: [{valueFrom: {secretKeyRef: {name: new, key: k}}}]}]"), true),
        (of_web("volumes: [{name: v, secret: {secretName: new}}]"), true),
        (of_web("volumes: [{name: v, projected: {sources: [{secret: {name: new}}]}}]"), true),
        ("serviceAccountName: root".into(), true),
        ("containers: [{name: c}]".into(), true),
    ] {
        let (code, text) = if is_gain { (1, "Pod default/job") } else { (0, "") };
        desk.expect_diff(&[(TEMPLATE, &on_api(&pod("job", &spec)))], code, text);
    }
    // The chart's other call of `lookup` fails on what is found, and must not hide this one.
    let job = pod("job", "containers: [{name: c}]");
    let on_lookup = format!("{{{{ if lookup \"v1\" \"Namespace\" \"\" \"a\" }}}}\n{job}{{{{ end }}}}\n");
    desk.expect_diff(&[(TEMPLATE, &on_lookup)], 1, "Pod default/job");
}

#[test]
fn a_workload_that_adds_only_its_name_counts_where_a_role_or_a_rule_looks_at_that() {
    let job = |name: &str| {
        let spec = "{template: {spec: {containers: [], volumes: [{name: v, secret: {secretName: db}}]}}}";
        format!("---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {spec} }}\n")
    };
    let shell = |rest: &str| {
        let rule = format!("{{apiGroups: [''], verbs: [create], {rest}}}");
        let binding = "metadata: {name: b}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: eve}]";
        format!(
            "{}\n---\n{}",
            rbac("Role", &format!("metadata: {{name: r}}, rules: [{rule}]")),
            rbac("RoleBinding", binding)
        )
    };
    let allowing = |rest: &str| {
        policy(&format!("{{name: r, effect: Allow, match: {{users: [eve], namespaces: [default], {rest}}}}}"))
    };
    let condition = "resources: [pods/exec]}, when: \"request.resourceAttributes.name.startsWith('migrate-')\"";
    for (access, is_gain) in [
        (shell("resources: [pods/exec], resourceNames: [migrate-0]"), true),
        (shell("resources: [pods/log], resourceNames: [migrate-0]"), false),
        (
            shell("resources: [pods/exec], resourceNames: [migrate-0]").replace("{name: r}", "{name: r, namespace: a}"),
            false,
        ),
        (policy("{name: r, effect: Deny, match: {names: [web-*], resources: [pods/exec]}}"), true),
        (policy("{name: r, effect: Deny, match: {names: [web-*], namespaces: [a]}}"), false),
        (policy("{name: r, effect: Deny, match: {names: [aws-auth]}}"), false),
        (shell("resources: [configmaps], resourceNames: [migrate]"), false),
        (allowing("resources: [pods/exec], names: [migrate-*]"), true),
        (allowing("resources: [configmaps], names: [migrate-*]"), false),
        (
            policy(&format!("{{name: r, effect: Allow, match: {{users: [eve], namespaces: [default], {condition}}}")),
            true,
        ),
    ] {
        let (desk, conditional) = (desk(), on_api(&job("migrate")));
        desk.write_all("repo", &[("chart/templates/job.yaml", &job("web")), ("access.yaml", &access)]);
        let said = if is_gain { "Job default/migrate" } else { "" };
        desk.expect_diff(&[(TEMPLATE, &conditional)], i32::from(is_gain), said);
        desk.expect("reach --from user:eve --to secret:default/db -f after", if is_gain { 3 } else { 1 }, said);
    }
}

#[test]
fn such_a_binding_gains_by_a_wider_role_and_by_a_deny_that_is_gone() {
    let (desk, role) = (desk(), |resource| reading("Role", "name: r, namespace: default", resource));
    let binding = "metadata: {name: b}, roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: app}]";
    let deny =
        |user: &str| policy(&format!("{{name: r, effect: Deny, match: {{users: ['{user}'], resources: [pods]}}}}"));
    let denied = deny("system:serviceaccount:default:app");
    let binding = on_api(&rbac("RoleBinding", binding));
    desk.write_all("repo", &[(TEMPLATE, &binding), ("role.yaml", &role("pods")), ("policy.yaml", &denied)]);
    desk.expect_diff(&[("role.yaml", &role("secrets"))], 1, "its binding is unread");
    desk.expect_diff(&[("policy.yaml", &deny("eve"))], 1, "less is denied");
    desk.expect_diff(&[("policy.yaml", &deny("system:serviceaccount:default:*"))], 0, "");
}

#[test]
fn a_condition_counts_beside_another_that_rules_it_out_or_that_it_needs() {
    let helper = r#"{{ define "cloud" }}{{ if .Capabilities.APIVersions.Has "a.io/v1" }}a
        {{- else if .Capabilities.APIVersions.Has "b.io/v1" }}b{{ end }}{{ end }}"#;
    for condition in [r#"eq (include "cloud" .) "b""#, r#"and .Release.IsUpgrade (lookup "v1" "Namespace" "" "a")"#] {
        let desk = desk();
        desk.write_all("repo", &[("chart/templates/_helpers.tpl", helper), (TEMPLATE, &guarded(condition))]);
        desk.expect(IS_GUEST_ADMIN, 3, "guarded.yaml");
    }
}

fn only_if(condition: &str, object: &str) -> String {
    format!("{{{{ if {condition} }}}}\n{object}\n{{{{ end }}}}\n")
}

fn namespace(level: &str) -> String {
    let labels = format!("{{pod-security.kubernetes.io/enforce: {level} }}");
    format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: dev, labels: {labels} }} }}\n")
}

#[test]
fn any_object_that_bears_on_access_counts_and_no_other() {
    let desk = desk();
    let object = |api: &str, kind: &str, rest: &str| {
        format!(
            "---\n{{apiVersion: {api}, kind: {kind}, metadata: {{name: aws-auth, namespace: kube-system}}, {rest} }}\n"
        )
    };
    let mapping = "spec: {arn: 'arn:aws:iam::111122223333:role/ci', username: ci, groups: ['system:masters']}";
    let packed = serde_json::json!(policy("{name: r, effect: Allow, match: {users: [eve]}}"));
    for (made, code) in [
        (object("iamauthenticator.k8s.aws/v1alpha1", "IAMIdentityMapping", mapping), 1),
        (object("v1", "ConfigMap", "data: {mapRoles: '[]'}"), 1),
        (object("v1", "Secret", &format!("stringData: {{p.yaml: {packed} }}")), 1),
        (object("argoproj.io/v1alpha1", "Application", "spec: {source: {chart: c}}"), 1),
        (object("kyverno.io/v1", "ClusterPolicy", "spec: {data: {roleRef: {name: admin}, subjects: [a]}}"), 1),
        (namespace("privileged"), 1),
        (object("monitoring.coreos.com/v1", "ServiceMonitor", "spec: {endpoints: []}"), 0),
    ] {
        desk.expect_diff(&[(TEMPLATE, &on_api(&made))], code, if code == 1 { "is made in this form" } else { "" });
    }
}

#[test]
fn a_protection_that_some_clusters_would_not_get_is_unread() {
    let desk = desk();
    let admission = desk.run("keelgate admission -f examples/sealed/policy.yaml").success();
    let on_old_api = r#".Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1""#;
    for object in [admission, namespace("restricted")] {
        desk.write_all("repo", &[(TEMPLATE, &object)]);
        for condition in [on_old_api, r#"not (lookup "v1" "Namespace" "" "dev")"#] {
            desk.expect_diff(&[(TEMPLATE, &only_if(condition, &object))], 1, "is left out");
        }
    }
    desk.write_all("repo", &[(TEMPLATE, &namespace("privileged"))]);
    desk.expect_diff(&[(TEMPLATE, &only_if(on_old_api, &namespace("privileged")))], 0, "");
}

#[test]
fn a_workload_counts_though_the_chart_refuses_an_upgrade_or_reads_what_it_finds() {
    let desk = desk();
    let refusal = r#"{{ if .Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: password}}"#;
    let helpers = r#"{{ define "later" }}{{ if .Release.IsUpgrade }}yes{{ end }}{{ end }}
        {{ define "mode" }}{{ dig "data" "mode" "" (lookup "v1" "ConfigMap" "a" "b") }}{{ end }}"#;
    desk.write_all("repo", &[("chart/templates/password.yaml", refusal), ("chart/templates/_helpers.tpl", helpers)]);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {containers: [], serviceAccountName: root}}";
    for (condition, said) in [
        (".Release.IsUpgrade", "Pod default/job"),
        (r#"include "later" ."#, "Pod default/job"),
        (r#"eq (include "mode" .) "open""#, "may make other"),
        (r#"eq (dig "data" "mode" "" (lookup "v1" "ConfigMap" "a" "b")) "open""#, "may make other"),
    ] {
        desk.expect_diff(&[(TEMPLATE, &only_if(condition, pod))], 1, said);
    }
    let is_dev = r#"{{ if eq (dig "metadata" "labels" "env" "" (lookup "v1" "Namespace" "" "a")) "dev" }}"#;
    let binding = grant("b", "view", "ops");
    desk.write_all("repo", &[(TEMPLATE, &binding)]);
    let wider = format!("{binding}{is_dev}\n- {{kind: Group, name: devs}}\n{{{{ end }}}}");
    desk.expect_diff(&[(TEMPLATE, &wider)], 1, "may make other");
}

#[test]
fn such_a_binding_gains_by_a_namespace_that_loses_pod_security() {
    let desk = desk();
    let binding = |namespace: &str| {
        let rest = "roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: Group, name: devs}]";
        on_api(&rbac("RoleBinding", &format!("metadata: {{name: b, namespace: {namespace}}}, {rest}")))
    };
    for (bound_in, said) in [("dev", true), ("other", false)] {
        desk.write_all("repo", &[(TEMPLATE, &binding(bound_in)), ("namespace.yaml", &namespace("restricted"))]);
        let printed = desk.expect_diff(&[("namespace.yaml", &namespace("privileged"))], i32::from(said), "");
        assert_eq!(printed.contains("whose rights were not read"), said, "{printed}");
    }
}

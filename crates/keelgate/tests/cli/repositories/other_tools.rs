//! Access that other tools deploy, and values and variables that are kept apart from what they fill in.

use super::admin;
use crate::{Desk, rbac};

pub(super) const IS_ADMIN: &str = "can-i delete nodes --as u --as-group eve";
const MAPPING: &str = "{rolearn: 'arn:aws:iam::111122223333:role/x', username: x, groups: [system:masters]}";

pub(super) fn desk() -> Desk {
    let desk = Desk::new();
    desk.write_all("repo", &[("service.yaml", "{apiVersion: v1, kind: Service, metadata: {name: web}}")]);
    desk
}

pub(super) fn object(api_version: &str, kind: &str, spec: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}, spec: {{{spec}}}}}")
}

#[test]
fn a_file_that_grants_through_another_tool_is_unread() {
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "chart: {spec: {chart: a}}");
    let packed_mapping = format!("{{apiVersion: v1, kind: ConfigMap, data: {{a: \"mapRoles: [{MAPPING}]\"}}}}");
    for (name, text) in [
        ("main.tf", r#"resource "kubernetes_cluster_role_binding" "a" {}"#.to_owned()),
        ("main.tf.json", r#"{"resource": {"aws_eks_access_entry": {}}}"#.into()),
        ("setup.sh", format!("kubectl apply -f - <<END\n{}END\n", admin("eve"))),
        ("Makefile", "all:\n\tkubectl create clusterrolebinding a".into()),
        ("index.ts", "import * as k8s from '@pulumi/kubernetes'; new k8s.rbac.v1.ClusterRoleBinding('a')".into()),
        ("rbac.yaml.erb", admin("eve")),
        ("aws-auth.yaml.tpl", "mapUsers: ${users}".into()),
        ("patch.yaml", "data: {mapRoles: '[]'}".into()),
        ("text.yaml", packed_mapping),
        ("capa.yaml", object("controlplane.cluster.x-k8s.io/v1", "ControlPlane", &format!("mapRoles: [{MAPPING}]"))),
        ("entry.yaml", format!("[{}]", object("eks.aws.m.upbound.io/v1", "AccessPolicyAssociation", ""))),
        ("stack.yaml", "Resources: {A: {Type: 'AWS::EKS::AccessEntry'}}".into()),
        ("operator.yaml", object("operators.coreos.com/v1alpha1", "Subscription", "")),
        (
            "skaffold.yaml",
            "{apiVersion: skaffold/v4, kind: Config, deploy: {helm: {releases: [{remoteChart: a}]}}}".into(),
        ),
        ("helmsman.yaml", "apps: {a: {chart: b/c}}".into()),
        ("play.yaml", "- tasks: [{helm: {chart_ref: a/b}}]".into()),
        ("patched.yaml", "- k8s: {kind: ClusterRoleBinding, name: a, definition: {subjects: [a]}}".into()),
        (".gitops/release.yaml", release),
        (".github/values-prod.yaml", "admin: true".into()),
        (".ci/rbac.yaml.j2", admin("{{ team }}")),
    ] {
        let desk = desk();
        desk.expect_diff(&[(name, &text)], 1, "unread");
        desk.expect("lint -f after", 1, name);
        desk.expect(&format!("{IS_ADMIN} -f after"), 3, name);
    }
}

#[test]
fn iam_that_another_tool_makes_leaves_routes_open_and_no_request() {
    for (name, text) in [
        ("iam.tf", r#"resource "aws_iam_role" "a" {}"#.to_owned()),
        ("stack.yaml", "Resources: {A: {Type: 'AWS::IAM::Role'}}".into()),
        ("role.yaml", object("iam.services.k8s.aws/v1alpha1", "Role", "")),
    ] {
        let desk = desk();
        desk.expect_diff(&[(name, &text)], 1, "unread");
        desk.expect("reach --from serviceaccount:a/b --to cluster-admin -f after", 3, name);
        desk.expect(&format!("{IS_ADMIN} -f after"), 1, "");
    }
}

#[test]
fn files_that_only_mention_access_are_passed_over() {
    let binding = admin("eve");
    let files = [
        ("README.md", &*binding),
        ("controller_test.go", &binding),
        ("vpc.tf", r#"resource "aws_vpc" "a" {}"#),
        ("validate.sh", "kubectl get clusterrolebindings -o json | jq .items[].roleRef"),
        (".terraform/modules/eks/main.tf", r#"resource "aws_eks_access_entry" "a" {}"#),
        ("node_modules/a/index.js", "pulumi; new RoleBinding()"),
        (".github/workflows/update-values.yaml", "jobs: {a: {steps: [{with: {chart: web}}]}}"),
    ];
    let desk = desk();
    desk.expect_diff(&files, 0, "");
    desk.expect("lint -f after", 0, "");
}

#[test]
fn an_unread_template_changes_with_what_fills_it_in() {
    let jsonnet = "{kind: 'ClusterRoleBinding', subjects: (import 'a.libsonnet') + (import 'people.json')}";
    for (template, text, data) in [
        ("main.jsonnet", jsonnet.to_owned(), "b.libsonnet"),
        ("main.jsonnet", jsonnet.to_owned(), "people.json"),
        ("roles/a/templates/rbac.yaml.j2", admin("{{ team }}"), "group_vars/all.yaml"),
        ("rbac.yaml", admin("${TEAM}"), "prod.env"),
        ("roles/a/templates/rbac.yaml.j2", admin("{{ team }}"), "group_vars/all"),
        ("eks/main.tf", "access_entries = var.people".to_owned(), "live/prod.tfvars"),
        ("eks/main.tf", "access_entries = local.people".to_owned(), "people.yaml"),
        ("infra/index.ts", "import '@pulumi/kubernetes'; new RoleBinding(people)".to_owned(), "infra/people.ts"),
    ] {
        let desk = desk();
        desk.write_all("repo", &[(template, &text), (data, r#"{"team": "ops"}"#)]);
        desk.write_all("repo", &[("eks/locals.tf", r#"people = file("../people.yaml")"#)]);
        desk.expect_diff(&[(data, r#"{"team": "eve"}"#)], 1, template);
        desk.expect_diff(&[("mkdocs.yml", "site_name: a"), ("service.yaml", "{apiVersion: v1, kind: Service}")], 0, "");
    }
    let desk = desk();
    desk.write_chart("repo/.chart");
    desk.expect_diff(&[(".chart/values.yaml", "group: eve")], 1, ".chart/templates/rbac.yaml");
}

#[test]
fn values_under_any_name_are_rendered_with_the_chart_that_they_fit() {
    for (name, text) in [
        ("deploy/prod.yaml", "group: eve"),
        ("env/values-prod.json", r#"{"group": "eve"}"#),
        ("web/envs/prod/eu/override.yaml", "group: eve"),
        ("deploy/eu.yaml", "{group: eve, global: {}}"),
    ] {
        let desk = desk();
        desk.write_chart("repo/web");
        desk.expect_diff(&[(name, text)], 1, "Group eve");
        desk.write_all("repo", &[(name, text)]);
        desk.expect_diff(&[(name, &format!("{text}\n\n"))], 0, "");
    }
    let desk = desk();
    desk.write_chart("repo/web");
    desk.expect_diff(&[(".ci/prod.yaml", "group: eve")], 1, "is hidden");
    desk.expect_diff(&[("addon.yaml", "{group: a, rules: [{apiGroups: ['*'], verbs: ['*']}]}")], 1, "RBAC inside");
    desk.write_all("repo", &[("web/templates/check.yaml", "# {{ upper .Values.group }}")]);
    desk.expect_diff(&[("app.yaml", "group: [a]")], 1, "with after/app.yaml");

    let desk = self::desk();
    desk.write_chart("repo/top/charts/web");
    desk.write_all("repo/top", &[("Chart.yaml", "{apiVersion: v2, name: top, version: 1.0.0}")]);
    desk.expect_diff(&[("top/prod.yaml", "web: {group: eve}")], 1, "Group eve");

    let desk = self::desk();
    ["repo/api", "repo/web"].into_iter().for_each(|folder| desk.write_chart(folder));
    desk.expect_diff(&[("envs/prod.yaml", "group: eve")], 1, "fits several charts");
    desk.expect_diff(&[("envs/prod/api.yaml", "group: eve")], 1, "Group eve");
    desk.expect_diff(
        &[
            ("other.yaml", "{group: a, tasks: b}"),
            (".gitpod.yml", "{group: a, tasks: b}"),
            ("compose.yaml", "group: a"),
        ],
        0,
        "",
    );
}

#[test]
fn the_pods_of_a_custom_resource_count_like_a_deployment_s() {
    let rule = "rules: [{apiGroups: [''], resources: [pods/exec], verbs: [create]}]";
    let binding = "metadata: {name: b}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: eve}]";
    let pods =
        |secret| format!("template: {{spec: {{containers: [{{envFrom: [{{secretRef: {{name: {secret}}}}}]}}]}}}}");
    let desk = desk();
    desk.write_all(
        "repo",
        &[
            ("role.yaml", &rbac("Role", &format!("metadata: {{name: r}}, {rule}"))),
            ("binding.yaml", &rbac("RoleBinding", binding)),
            ("web.yaml", &object("apps/v1", "Deployment", &pods("web"))),
        ],
    );
    for (api_version, kind) in [("argoproj.io/v1alpha1", "Rollout"), ("apps.openshift.io/v1", "DeploymentConfig")] {
        desk.expect_diff(&[("more.yaml", &object(api_version, kind, &pods("db")))], 1, "secret:default/db");
        desk.expect("reach --from user:eve --to secret:default/db -f after", 0, "pods/exec");
    }
}

#[test]
fn terraform_is_reported_once_however_many_files_it_has() {
    let (desk, entry) = (desk(), r#"resource "aws_eks_access_entry" "a" {}"#);
    desk.write_all("repo", &[("a/main.tf", entry), ("b/main.tf", entry)]);
    desk.expect("lint -f repo", 1, "1 finding");
    desk.expect_diff(&[("b/main.tf", &entry.replace("\"a\"", "\"b\""))], 1, "unread");
}

//! Flux and Argo CD, where their source is the repository itself.

use super::{IS_ADMIN, admin, grant};
use crate::Desk;

const OWN: &str = "sourceRef: {kind: GitRepository, name: flux-system}";

fn flux(kind: &str, name: &str, spec: &str) -> String {
    let group = match kind {
        "Kustomization" => "kustomize",
        "HelmRelease" => "helm",
        "ArtifactGenerator" => {
            return flux("GitRepository", name, spec).replace("toolkit", "extensions").replacen(
                "GitRepository",
                kind,
                1,
            );
        }
        _ => "source",
    };
    format!(
        "---\n{{apiVersion: {group}.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: {name}, namespace: flux-system}}, spec: {{{spec}}}}}\n"
    )
}

fn application(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: web, namespace: argocd}}, spec: {{{spec}}}}}\n"
    )
}

fn holder(kind: &str, data: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: settings, namespace: flux-system}}, data: {{{data}}}}}\n"
    )
}

/// A cluster's folder as `flux bootstrap` leaves it, which deploys `apps` with the variables of a ConfigMap.
fn write_cluster(desk: &Desk, name: &str, team: &str) {
    let source = flux("GitRepository", "flux-system", "url: 'ssh://git@git.example/acme/ops', ref: {branch: main}");
    let sync = source + &flux("Kustomization", "flux-system", &format!("path: ./clusters/{name}, {OWN}"));
    let apps = flux(
        "Kustomization",
        "apps",
        &format!("path: ./apps, {OWN}, postBuild: {{substituteFrom: [{{kind: ConfigMap, name: settings}}]}}"),
    );
    desk.write_all(
        &format!("repo/clusters/{name}"),
        &[
            ("flux-system/kustomization.yaml", "resources: [gotk-sync.yaml]\n"),
            ("flux-system/gotk-sync.yaml", &sync),
            ("apps.yaml", &apps),
            ("settings.yaml", &holder("ConfigMap", &format!("TEAM: {team}"))),
        ],
    );
}

#[test]
fn each_cluster_of_flux_has_its_own_variables() {
    let desk = Desk::new();
    write_cluster(&desk, "prod", "ops");
    write_cluster(&desk, "staging", "devs");
    desk.write_all(
        "repo/apps",
        &[("admin.yaml", &admin("${TEAM}")), (".hidden.yaml", &grant("v", "${ROLE:=view}", "all"))],
    );
    desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "yes in repo/clusters/staging, and no in repo/clusters/prod");
    desk.expect(&format!("{IS_ADMIN} -f repo/clusters/staging"), 0, "yes");
    desk.expect(&format!("{IS_ADMIN} -f repo/clusters/prod"), 1, "no");
    desk.expect("can-i list pods --as a --as-group all -f repo", 0, "yes");
    desk.expect("lint -f repo", 1, "repo/apps/admin.yaml:2: warning [wildcard-grant]");
    desk.expect_diff(&[], 0, "No access");
    desk.expect_diff(
        &[("clusters/prod/settings.yaml", &holder("ConfigMap", "TEAM: devs"))],
        1,
        "(no -> yes, in clusters/prod",
    );
    let moved = desk.0.read("repo/clusters/prod/flux-system/gotk-sync.yaml").replace("branch: main", "branch: mine");
    desk.expect_diff(
        &[("clusters/prod/flux-system/gotk-sync.yaml", &moved)],
        1,
        "it now deploys from git.example/acme/ops",
    );
    // Production's variables are made elsewhere, and must not be taken from staging.
    desk.run("rm repo/clusters/prod/settings.yaml").success();
    desk.expect("can-i delete nodes --as a --as-group ops -f repo", 3, "${TEAM}");
}

#[test]
fn flux_patches_moves_and_labels_what_it_deploys() {
    let desk = Desk::new();
    let patch = "{target: {kind: ClusterRoleBinding}, patch: '- {op: replace, path: /subjects/0/name, value: devs}'}";
    let local = admin("ops").replace("ClusterRoleBinding", "RoleBinding");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}, rules: [{apiGroups: [''], resources: [nodes], verbs: [delete]}]}";
    let label = "commonMetadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}";
    for (content, spec, question) in [
        (admin("ops"), format!("patches: [{patch}]"), IS_ADMIN),
        (local, "targetNamespace: shop".into(), "can-i get secrets -n shop --as a --as-group ops"),
        (format!("{role}\n{}", grant("v", "view", "devs")), label.into(), IS_ADMIN),
    ] {
        desk.write_all(
            "repo",
            &[("app/all.yaml", &content), ("sync.yaml", &flux("Kustomization", "a", &format!("path: app, {OWN}")))],
        );
        desk.expect(&format!("{question} -f repo"), 1, "no");
        desk.expect_diff(
            &[("sync.yaml", &flux("Kustomization", "a", &format!("path: app, {OWN}, {spec}")))],
            1,
            "Gained",
        );
        desk.expect(&format!("{question} -f after"), 0, "yes");
    }
}

#[test]
fn deploying_a_folder_that_was_only_lying_there_is_a_gain() {
    let desk = Desk::new();
    write_cluster(&desk, "prod", "ops");
    desk.write_all("repo", &[("apps/view.yaml", &grant("v", "view", "a")), ("spare/admin.yaml", &admin("devs"))]);
    desk.expect_diff(
        &[("clusters/prod/spare.yaml", &flux("Kustomization", "spare", &format!("path: ./spare, {OWN}")))],
        1,
        "Group devs",
    );
}

#[test]
fn an_artifact_is_traced_to_the_folder_that_it_copies() {
    let desk = Desk::new();
    let copies = "sources: [{alias: all, kind: GitRepository, name: flux-system}], artifacts: [{name: apps, copy: [{from: '@all/apps/prod/**', to: '@artifact/prod/'}]}]";
    let sync = flux(
        "Kustomization",
        "a",
        "path: ./prod, sourceRef: {kind: ExternalArtifact, name: apps}, postBuild: {substitute: {T: devs}}",
    );
    desk.write_all(
        "repo",
        &[("apps/prod/a.yaml", &admin("${T}")), ("sync.yaml", &(sync + &flux("ArtifactGenerator", "g", copies)))],
    );
    desk.expect(&format!("{IS_ADMIN} -f repo"), 0, "yes");
}

#[test]
fn a_release_of_flux_takes_its_values_in_flux_s_order() {
    let desk = Desk::new();
    desk.write_chart("repo/charts/web");
    let patch = "{target: {kind: ClusterRoleBinding}, patch: '- {op: replace, path: /subjects/0/name, value: devs}'}";
    let from = |kind, more| format!("valuesFrom: [{{kind: {kind}, name: settings{more}}}]");
    let devs = holder("ConfigMap", "values.yaml: 'group: devs', team: devs");
    for (of_chart, spec, beside, code) in [
        ("", "values: {group: devs}".into(), "", 0),
        ("", "values: {group: ops}".into(), "", 1),
        ("valuesFiles: [./charts/web/values-devs.yaml],", String::new(), "", 0),
        ("", from("ConfigMap", ""), devs.as_str(), 0),
        ("", from("ConfigMap", "") + ", values: {group: ops}", &devs, 1),
        ("", from("ConfigMap", ", valuesKey: team, targetPath: group") + ", values: {group: ops}", &devs, 0),
        ("", from("Secret", ""), &holder("Secret", "values.yaml: Z3JvdXA6IGRldnM="), 0),
        ("", from("Secret", ""), &holder("Secret", "values.yaml: 'ENC[AES256_GCM,data:AA==]'"), 3),
        ("", from("ConfigMap", ""), "", 3),
        ("", format!("postRenderers: [{{kustomize: {{patches: [{patch}]}}}}]"), "", 0),
    ] {
        desk.run("rm -f repo/charts/web/values-devs.yaml").success();
        desk.write_all(
            "repo",
            &Vec::from_iter((!of_chart.is_empty()).then_some(("charts/web/values-devs.yaml", "group: devs"))),
        );
        let release =
            flux("HelmRelease", "web", &format!("chart: {{spec: {{chart: ./charts/web, {of_chart} {OWN}}}}}, {spec}"));
        desk.write_all("repo", &[("release.yaml", &(release + beside))]);
        desk.expect(&format!("{IS_ADMIN} -f repo"), code, "");
    }
}

#[test]
fn a_remote_release_changes_with_all_that_it_takes() {
    let desk = Desk::new();
    let release = |more: &str| {
        flux(
            "HelmRelease",
            "web",
            &format!(
                "chartRef: {{kind: OCIRepository, name: web}}, valuesFrom: [{{kind: ConfigMap, name: settings}}], {more}"
            ),
        )
    };
    let source =
        |tag: &str| flux("OCIRepository", "web", &format!("url: 'oci://127.0.0.1:1/web', ref: {{tag: {tag}}}"));
    let values = |text: &str| holder("ConfigMap", &format!("values.yaml: '{text}'"));
    desk.write_all(
        "repo",
        &[
            ("release.yaml", &release("interval: 1h")),
            ("source.yaml", &source("v1")),
            ("settings.yaml", &values("a: 1")),
        ],
    );
    desk.expect_diff(
        &[("release.yaml", &format!("# A comment.\n{}", release("interval: 5m")))],
        0,
        "1 unread input that did not change",
    );
    desk.expect_diff(&[("source.yaml", &source("v2"))], 1, "HelmRelease flux-system/web");
    desk.expect_diff(&[("settings.yaml", &values("a: 2"))], 1, "HelmRelease flux-system/web");
    desk.expect_diff(&[("release.yaml", "")], 0, "Lost");
}

#[test]
fn argo_cd_deploys_folders_overlays_and_charts() {
    let desk = Desk::new();
    desk.run("git init -q repo && git -C repo remote add origin git@git.example:acme/ops.git").success();
    desk.write_chart("repo/charts/web");
    let local = admin("devs").replace("ClusterRoleBinding", "RoleBinding");
    desk.write_all(
        "repo",
        &[
            ("plain/deep/rbac.yaml", &local),
            ("overlay/rbac.yaml", &grant("k", "edit", "ops")),
            ("overlay/kustomization.yaml", "resources: [rbac.yaml]"),
        ],
    );
    let patch = "{target: {name: k}, patch: '- {op: replace, path: /subjects/0/name, value: devs}'}";
    for (source, code) in [
        ("path: plain, directory: {recurse: true}", 0),
        ("path: plain", 1),
        ("path: plain, directory: {recurse: true, exclude: '{deep/*,other}'}", 1),
        (&format!("path: overlay, kustomize: {{patches: [{patch}]}}"), 0),
        ("path: charts/web", 1),
        ("path: charts/web, helm: {valueFiles: [../../env/devs.yaml]}", 0),
        ("path: charts/web, helm: {valueFiles: [/env/devs.yaml], valuesObject: {group: ops}}", 1),
        ("path: charts/web, helm: {values: 'group: ops', parameters: [{name: group, value: devs}]}", 0),
        ("path: charts/web, plugin: {name: any}", 3),
        ("path: elsewhere", 3),
    ] {
        let spec =
            format!("destination: {{namespace: shop}}, source: {{repoURL: 'https://git.example/acme/ops', {source}}}");
        // A file that no Application names is still taken for the values of some cluster.
        let values = if source.contains("valueFiles") { "group: devs" } else { "other: 1" };
        desk.write_all("repo", &[("app.yaml", &application(&spec)), ("env/devs.yaml", values)]);
        desk.expect("can-i get secrets -n shop --as a --as-group devs -f repo", code, "");
    }
    desk.write_all("repo", &[("env/devs.yaml", "group: devs")]);
    let from = |url: &str| application(&format!("source: {{repoURL: '{url}', path: overlay}}"));
    desk.write_all("repo", &[("app.yaml", &from("https://git.example/acme/ops"))]);
    desk.expect_diff(&[("app.yaml", &from("https://git.example/acme/other"))], 1, "which is not in this repository");
    desk.expect_diff(
        &[("app.yaml", &from("https://git.example/stranger/ops"))],
        1,
        "it now deploys from git.example/stranger/ops",
    );
    let sources = "sources: [{repoURL: 'https://127.0.0.1:1', chart: web, helm: {valueFiles: [$own/env/devs.yaml]}}, {repoURL: 'https://git.example/acme/ops', ref: own}]";
    desk.write_all("repo", &[("app.yaml", &application(sources))]);
    desk.expect_diff(&[("env/devs.yaml", "group: others")], 1, "Application argocd/web");
}

#[test]
fn sending_an_application_to_another_cluster_is_a_gain_there() {
    let desk = Desk::new();
    let to = |cluster: &str| {
        application(&format!(
            "destination: {{name: {cluster}}}, source: {{repoURL: 'https://git.example/ops', path: rbac}}"
        ))
    };
    desk.write_all("repo", &[("rbac/admin.yaml", &admin("devs")), ("apps/web.yaml", &to("staging"))]);
    desk.expect_diff(
        &[("apps/web.yaml", &to("prod"))],
        1,
        "(no -> yes, in apps > cluster prod/web.yaml > Application argocd/web)",
    );
}

#[test]
fn what_an_unread_object_may_take_counts_as_a_change_to_it() {
    let set =
        application("template: {spec: {source: {path: charts/web, helm: {valueFiles: ['../../envs/{{env}}.yaml']}}}}")
            .replace("Application", "ApplicationSet");
    let sealed = |text| {
        format!(
            "{{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {{name: s, namespace: flux-system}}, spec: {{encryptedData: {{a: {text}}}}}}}"
        )
    };
    let release =
        flux("HelmRelease", "web", "chartRef: {kind: OCIRepository, name: web}, valuesFrom: [{kind: Secret, name: s}]");
    let gated = "{{ if .Values.more }}{{ end }}";
    for (deployer, file, old, new) in [
        (set.as_str(), "envs/prod.yaml", "group: a", "group: b"),
        (&set, "charts/web/templates/more.yaml", gated, &gated.replace("more", "less")),
        ("releases: [{name: web, chart: a/web, values: [web.yaml.gotmpl]}]", "web.yaml.gotmpl", "a: 1", "a: 2"),
        (&release, "sealed.yaml", &sealed("AA"), &sealed("BB")),
    ] {
        let desk = Desk::new();
        desk.write_chart("repo/charts/web");
        desk.write_all("repo", &[("deployer.yaml", deployer), (file, old)]);
        desk.expect_diff(&[("README.md", "More.")], 0, "No access");
        desk.expect_diff(&[(file, new)], 1, "unread: after/deployer.yaml");
    }
}

#[test]
fn a_source_that_is_not_what_was_read_is_said() {
    let desk = Desk::new();
    desk.run("git init -q repo && git -C repo remote add origin https://git.example/acme/ops && mkdir repo/module")
        .success();
    desk.write_all(
        "repo",
        &[(".keelgateignore", "docs/"), ("docs/a.yaml", &admin("devs")), ("rbac/a.yaml", &grant("v", "view", "a"))],
    );
    let from = |owner: &str, path: &str| {
        application(&format!("source: {{repoURL: 'https://git.example/{owner}/ops', path: {path}}}"))
    };
    desk.expect_diff(&[("app.yaml", &from("acme", "docs"))], 1, "docs, which is excluded");
    desk.expect_diff(&[("app.yaml", &from("stranger", "rbac"))], 1, "it now deploys from git.example/stranger/ops");
    let question = "can-i delete nodes --as eve -f after";
    desk.expect(question, 3, "but another owner");
    desk.run("git -C after remote add upstream https://mirror.example/scm/stranger/ops.git").success();
    desk.expect(question, 1, "");
    desk.expect_diff(&[("app.yaml", &from("acme", "module"))], 1, "deploys module, which is empty");
}

#[test]
fn a_namespace_that_loses_pod_security_is_a_gain_wherever_it_was_set() {
    let desk = Desk::new();
    let application = |labels: &str| {
        format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: web, namespace: argocd}}, spec: {{\
             source: {{repoURL: 'https://example.com/r', path: dev}}, destination: {{namespace: dev}}, \
             syncPolicy: {{syncOptions: [CreateNamespace=true], managedNamespaceMetadata: {{labels: {{{labels}}}}}}}}}}}"
        )
    };
    let at = |level: &str| application(&format!("pod-security.kubernetes.io/enforce: {level}"));
    let binding = "metadata: {name: b}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: eve}]";
    desk.write_all("repo", &[("app.yaml", &at("restricted")), ("dev/b.yaml", &crate::rbac("RoleBinding", binding))]);
    desk.expect_diff(&[("app.yaml", &at("baseline"))], 0, "");
    desk.expect_diff(&[("app.yaml", &at("privileged"))], 1, "take over a node");
    desk.expect_diff(&[("app.yaml", &application(""))], 1, "take over a node");
    let unmade = application("").replace("CreateNamespace=true", "");
    desk.expect_diff(&[("app.yaml", &unmade)], 1, "no input gives it Pod Security");

    let remote = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: r, namespace: ci}}";
    let confined = "{apiVersion: v1, kind: Namespace, metadata: {name: ci, labels: {pod-security.kubernetes.io/enforce: baseline}}}";
    desk.write_all("repo", &[("remote.yaml", remote), ("ci.yaml", confined)]);
    desk.expect_diff(&[("ci.yaml", "")], 1, "Namespace ci");
    desk.expect_diff(&[("ci.yaml", ""), ("remote.yaml", "")], 0, "");
}

#[test]
fn a_namespace_that_a_controller_makes_has_no_pod_security_unless_an_input_gives_it_some() {
    let application = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a, namespace: argocd}, \
        spec: {source: {repoURL: 'https://example.com/r', path: chart}, destination: {namespace: dev}, \
        syncPolicy: {syncOptions: [CreateNamespace=true]}}}";
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: r, namespace: flux-system}, \
        spec: {targetNamespace: dev, install: {createNamespace: true}, \
        chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}}}";
    let binding = "metadata: {name: b, namespace: dev}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: eve}]";
    let confined = "{apiVersion: v1, kind: Namespace, metadata: {name: dev, labels: {pod-security.kubernetes.io/enforce: baseline}}}";
    let question = "reach --from user:eve --to secret:prod/db -f repo";
    for (deployer, file) in [(application, "a.yaml"), (release, "z.yaml")] {
        let desk = Desk::new();
        desk.write_chart("repo/chart");
        let without = deployer.replace("true", "false");
        desk.write_all("repo", &[("m.yaml", &without), ("b.yaml", &crate::rbac("RoleBinding", binding))]);
        desk.expect(question, 1, "");
        desk.expect_diff(&[("m.yaml", deployer)], 1, "take over a node");
        desk.expect_diff(&[("m.yaml", deployer), (file, confined)], 0, "");
        desk.write_all("repo", &[("m.yaml", deployer)]);
        desk.expect(question, 3, "neither baseline nor restricted");
        desk.write_all("repo", &[(file, confined)]);
        desk.expect(question, 1, "");
        desk.run(&format!("mkdir repo/prod repo/staging && mv repo/{file} repo/prod && mv repo/b.yaml repo/staging"))
            .success();
        desk.expect(question, 3, "in staging");
    }
}

//! A folder may be a stranger's pull request: nothing in it is run, and nothing is fetched unless that is asked for.

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;

use keelgate_lab::{MockWebhook, Reply};

use super::{IS_ADMIN, admin, grant};
use crate::Desk;

#[test]
fn nothing_is_fetched_unless_asked_for() {
    let server = MockWebhook::builder().plain_http().start(|_| Reply::raw(200, &admin("devs")));
    let (desk, url) = (Desk::new(), format!("{}/rbac.yaml", server.url()));
    let plugin = format!("{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: p}}, Path: '{url}'}}");
    desk.write_all("repo", &[("view.yaml", &grant("v", "view", "a")), (".plugin.yaml", &plugin)]);
    for fields in [
        "bases: ['URL']",
        "components: ['URL']",
        "Crds: ['URL']",
        "configurations: ['URL']",
        "openapi: {path: 'URL'}",
        "patches: [{pAth: 'URL'}]",
        "patche\u{17f}: [{path: 'URL'}]",
        "patchesStrategicMerge: ['URL']",
        "patchesJson6902: [{target: {name: v}, path: 'URL'}]",
        "replacements: [{path: 'URL'}]",
        "configMapGenerator: [{name: c, files: ['key=URL']}]",
        "secretGenerator: [{name: c, envs: ['URL']}]",
        "transformers: ['URL']",
        "generators: [.plugin.yaml]",
        &format!("transformers: [\"{plugin}\"]"),
        "helmCharts: [{name: web, repo: 'URL'}]",
    ] {
        desk.0.write("repo/kustomization.yaml", format!("resources: [view.yaml]\n{}\n", fields.replace("URL", &url)));
        desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "is not in this repository");
    }
    for field in ["patches: [{path: 'URL#: b'}]", "patchesStrategicMerge: ['URL#: b']", "crds: ['URL#: b']"] {
        desk.0.write("repo/kustomization.yaml", format!("resources: [view.yaml]\n{}\n", field.replace("URL", &url)));
        desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "cannot be rendered");
    }
    desk.write_chart("chart");
    desk.0.write("chart/values.schema.json", format!("{{\"$ref\": \"{url}\"}}"));
    desk.expect(&format!("{IS_ADMIN} -f chart"), 1, "no");
    desk.0.write("repo/kustomization.yaml", format!("resources: [view.yaml, '{url}']\n"));
    desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "is not in this repository");
    assert_eq!(server.call_count(), 0);
    desk.expect(&format!("{IS_ADMIN} -f repo --fetch"), 0, "yes");
}

#[test]
fn with_fetch_a_remote_chart_is_rendered() {
    let desk = Desk::new();
    desk.write_chart("web");
    let port = keelgate_lab::Port::reserve();
    let url = format!("http://127.0.0.1:{}", port.address().port());
    desk.run(&format!("helm package web -d served && helm repo index served --url {url}")).success();
    let mut command = std::process::Command::new(keelgate_lab::tools("python/bin/python"));
    command
        .args(["-m", "http.server", "--bind", "127.0.0.1", &port.address().port().to_string()])
        .current_dir(desk.0.path("served"));
    let _server = keelgate_lab::Process::spawn(&mut command, desk.0.path("server.log"));
    keelgate_lab::wait_for("the chart's server", || {
        std::net::TcpStream::connect(("127.0.0.1", port.address().port())).ok()
    });
    let application = format!(
        "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, spec: {{source: {{repoURL: '{url}', chart: web, targetRevision: 1.0.0, helm: {{values: 'group: devs'}}}}}}}}"
    );
    let release = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: r}}, spec: {{url: '{url}'}}}}\n---\n\
         {{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: a}}, spec: {{values: {{group: devs}}, chart: {{spec: {{chart: web, sourceRef: {{kind: HelmRepository, name: r}}}}}}}}}}"
    );
    let parent = format!(
        "{{apiVersion: v2, name: all, version: 1.0.0, dependencies: [{{name: web, version: 1.0.0, repository: '{url}'}}]}}"
    );
    desk.write_all(
        ".",
        &[
            ("argo/a.yaml", &application),
            ("flux/a.yaml", &release),
            ("parent/Chart.yaml", &parent),
            ("parent/values.yaml", "web: {group: devs}"),
        ],
    );
    for folder in ["argo", "flux", "parent"] {
        desk.expect(&format!("{IS_ADMIN} -f {folder}"), 3, "not in this repository");
        desk.expect(&format!("{IS_ADMIN} -f {folder} --fetch"), 0, "yes");
    }
}

#[test]
fn no_plugin_is_run() {
    let desk = Desk::new();
    let plugin = "apiVersion: example/v1\nkind: Runs\nmetadata:\n  name: p\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run.sh}'\n";
    let script = format!("#!/bin/sh\ntouch {}\n", desk.0.path("ran").display());
    desk.write_all(
        "repo",
        &[("kustomization.yaml", "generators: [plugin.yaml]"), ("plugin.yaml", plugin), ("run.sh", &script)],
    );
    desk.run("chmod +x repo/run.sh").success();
    desk.expect("lint -f repo --fetch", 1, "no plugin is run");
    assert!(!desk.0.path("ran").exists());
}

#[test]
fn nothing_outside_the_checkout_is_opened() {
    let desk = Desk::new();
    let outside = desk.0.write("outside/admin.yaml", admin("devs"));
    desk.0.write("outside/kustomization.yaml", "resources: [admin.yaml]");
    desk.run("git init -q repo").success();
    for entry in ["../../outside", "../../outside/admin.yaml", outside.to_str().unwrap()] {
        desk.0.write("repo/a/kustomization.yaml", format!("resources: ['{entry}']"));
        desk.expect(&format!("{IS_ADMIN} -f repo/a"), 3, "cannot be rendered");
    }
    desk.write_chart("repo/web");
    desk.0.write("repo/plain/view.yaml", grant("v", "view", "a"));
    for link in ["repo/web/templates/link.yaml", "repo/plain/link.yaml"] {
        symlink(&outside, desk.0.path(link)).unwrap();
    }
    ["web", "plain"]
        .iter()
        .for_each(|it| _ = desk.expect(&format!("{IS_ADMIN} -f repo/{it}"), 3, "leads out of the repository"));
}

#[test]
fn a_link_that_git_wrote_as_text_gives_no_answer() {
    let desk = Desk::new();
    desk.run("git init -q repo && git -C repo config core.symlinks false").success();
    let files = [("lib/a.yaml", &*admin("devs")), ("plain/VERSION", "v1"), ("plain/a.yaml", &grant("v", "view", "a"))];
    desk.write_all("repo", &files);
    desk.expect(&format!("{IS_ADMIN} -f repo/plain"), 1, "no");
    let links = [("folder/lib", "../lib"), ("file/a.yaml", "../lib/a.yaml"), ("shared", "lib")];
    desk.write_all("repo", &links);
    desk.0.write("repo/overlay/kustomization.yaml", "resources: [../shared/a.yaml]");
    for path in ["folder", "file", "file/a.yaml", "overlay"] {
        desk.expect(&format!("{IS_ADMIN} -f repo/{path}"), 2, "seems to be a link");
    }
    desk.0.write("repo/folder/a.yaml", grant("v", "view", "a"));
    desk.expect(&format!("{IS_ADMIN} -f repo/folder --exclude lib"), 1, "no");
}

#[test]
fn a_chart_that_does_not_end_is_stopped() {
    let desk = Desk::new();
    desk.write_chart("repo");
    desk.0.write("repo/templates/loop.yaml", "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}");
    desk.expect(&format!("{IS_ADMIN} -f repo --render-timeout 1s"), 3, "helm took more than the limit of 1 s");
}

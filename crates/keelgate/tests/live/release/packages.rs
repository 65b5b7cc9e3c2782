//! The files of a release, judged by pip, Helm, tar and sha256sum.

use std::fs;

use keelgate_lab::tools;
use serde_json::{Value, json};

use super::{PLATFORMS, Platform, REPOSITORY_URL, VERSION, Workspace, read_yaml};
use crate::support::repository;

#[test]
fn the_wheel_runs_the_readmes_first_example_in_an_empty_environment() {
    let (workspace, target) = (Workspace::new(), format!("{}-unknown-linux-gnu", std::env::consts::ARCH));
    let (binary, examples) = (env!("CARGO_BIN_EXE_keelgate"), repository("examples"));
    // Without its symbols, the binary is compressed much sooner.
    let script = format!(
        "strip -o stripped '{binary}'; cp -R '{}' .
        release archive dist --binary stripped --target {target}; release wheel dist --target {target}
        python3 -m venv empty; empty/bin/pip install --no-index --find-links dist keelgate",
        examples.display()
    );
    workspace.sh(&script).success();

    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let example = readme.split_once("```console\n$ cargo run --quiet --").unwrap().1.split_once("```").unwrap().0;
    let (arguments, shown) = example.split_once('\n').unwrap();
    let done = workspace.sh(&format!("PATH=$PWD/empty/bin; keelgate {arguments}"));
    let start = shown.trim_end_matches("...\n");
    assert!(done.code == Some(1) && start.contains("denied by rule") && done.stdout.starts_with(start), "{done:?}");
    workspace.sh("empty/bin/pip uninstall --yes keelgate; test ! -e empty/bin/keelgate").success();

    workspace
        .sh("release check-wheel dist; (cd dist; cat *.sha256 >SHA256SUMS); release check-installer dist")
        .success();
    // The tests' binary needs shared libraries, so it passes all but the last check.
    workspace
        .assert_refused(&format!("release check-archive dist --target {target}"), "did not run in an empty chroot");
}

#[test]
fn each_package_leads_to_its_platforms_binary() {
    let workspace = Workspace::with_archives();
    let finish = format!("release finish dist --repository-url {REPOSITORY_URL} --image registry.example:5000/acme/kg");
    workspace.sh(&finish).success();
    let checked = workspace.sh("cd dist; sha256sum --check --strict SHA256SUMS").success();
    assert_eq!((checked.lines().count(), fs::read_dir(workspace.0.path("dist")).unwrap().count()), (13, 14));

    let krew: Value = serde_saphyr::from_str(&workspace.0.read("dist/keelgate.yaml")).unwrap();
    assert_eq!(
        (&krew["metadata"]["name"], &krew["spec"]["version"]),
        (&json!("keelgate"), &json!(format!("v{VERSION}")))
    );
    let formula = workspace.0.read("dist/keelgate.rb");
    for Platform { target, go: (os, arch), pip, .. } in PLATFORMS {
        let mut entries = krew["spec"]["platforms"].as_array().unwrap().iter();
        let entry = entries.find(|it| it["selector"]["matchLabels"] == json!({"os": os, "arch": arch})).unwrap();
        let [url, sha256, bin] = ["uri", "sha256", "bin"].map(|key| entry[key].as_str().unwrap());
        let file = url.strip_prefix(&format!("{REPOSITORY_URL}/releases/download/v{VERSION}/")).unwrap();
        let unpack = if os == "windows" { "python3 -m zipfile -e" } else { "tar -xzf" };
        let into = if os == "windows" { target.to_owned() } else { format!("-C {target}") };
        let script = format!(
            "echo '{sha256}  dist/{file}' | sha256sum --check; mkdir {target}; {unpack} dist/{file} {into}
            test -s {target}/LICENSE; grep {target} {target}/{bin}"
        );
        workspace.sh(&script).success();

        if os != "windows" {
            let system = formula.split_once(if os == "darwin" { "on_macos" } else { "on_linux" }).unwrap().1;
            let block = system.split_once(if arch == "arm64" { "on_arm do" } else { "on_intel do" }).unwrap().1;
            let words: Vec<&str> = block.split_whitespace().take(4).map(|word| word.trim_matches('"')).collect();
            assert_eq!(words, ["url", url, "sha256", sha256]);
        }
        for tag in pip {
            let options = format!("--no-index --find-links dist --only-binary :all: --platform {tag} --target {tag}");
            workspace.sh(&format!("pip install {options} keelgate; cmp {tag}/bin/{bin} {target}/{bin}")).success();
        }
    }

    let template = format!("helm template gw dist/keelgate-{VERSION}.tgz --kube-version 1.34.0");
    let rendered = workspace.sh(&format!("{template} --set-file authorization.policies.a=program")).success();
    assert!(rendered.contains(&format!("image: \"registry.example:5000/acme/kg:{VERSION}\"")), "{rendered}");
}

#[test]
fn a_release_that_is_not_whole_or_does_not_run_is_refused() {
    let workspace = Workspace::with_archives();
    let finish = format!("release finish dist --repository-url {REPOSITORY_URL}");
    workspace.assert_refused(&format!("{finish} --image registry.example/kg:1"), "without a tag");
    workspace.assert_refused(&format!("{finish}'#{{1}}'"), "must be like https://");
    workspace.assert_refused(&format!("rm dist/*.zip; {finish}"), "windows-msvc.zip is missing");
    workspace.assert_refused("release check-archive dist --target x86_64-apple-darwin", "should exit with 1");
}

#[test]
fn every_version_must_be_the_tags() {
    let workspace = Workspace::new();
    assert_eq!(workspace.sh(&format!("release version --tag v{VERSION}")).success().trim(), VERSION);
    workspace.assert_refused(&format!("release version --tag {VERSION}"), "the tag is");
    let copy = format!("cp -R '{}'/{{Cargo.toml,LICENSE,README.md,scripts,deploy}} .", repository("").display());
    for (file, key) in [
        ("helm/keelgate/Chart.yaml", "version"),
        ("helm/keelgate/Chart.yaml", "appVersion"),
        ("helm-plugin/plugin.yaml", "version"),
    ] {
        let script = format!("{copy}; sed -i 's/^{key}: .*/{key}: 0.0.1/' deploy/{file}; scripts/release version");
        workspace.assert_refused(&script, &format!("{key} in {} is 0.0.1", file.rsplit('/').next().unwrap()));
    }
    let script = format!(
        "{copy}; sed -i -E '/^(version|appVersion)/s/{VERSION}/9.0.0-rc.1/' Cargo.toml deploy/*/plugin.yaml deploy/*/*/Chart.yaml
        scripts/release archive dist --binary LICENSE --target x86_64-pc-windows-msvc
        scripts/release wheel dist --target x86_64-pc-windows-msvc; ls dist/keelgate-9.0.0rc1-py3-none-win_amd64.whl"
    );
    workspace.sh(&script).success();
}

#[test]
fn an_archive_is_the_same_each_time() {
    let workspace = Workspace::new();
    workspace.0.write("program", "program");
    for target in ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"] {
        let pack = format!("SOURCE_DATE_EPOCH=0 release archive --binary program --target {target}");
        workspace.sh(&format!("{pack} a; touch -d 2001-01-01 program; TZ=JST-9 {pack} b; diff -r a b")).success();
    }
}

#[test]
fn the_workflows_cover_each_platform_with_the_labs_programs() {
    let builds = &read_yaml(".github/workflows/release.yml")["jobs"]["build"]["strategy"]["matrix"]["include"];
    let targets: Vec<&Value> = builds.as_array().unwrap().iter().map(|build| &build["target"]).collect();
    assert_eq!(targets, PLATFORMS.map(|platform| platform.target).each_ref().map(|it| json!(it)).each_ref());

    let workspace = Workspace::new();
    let programs = [tools("lab/bin/kubectl"), tools("helm3/bin/helm"), tools("helm4/bin/helm")];
    let [kubectl, helm3, helm4] = programs.each_ref().map(|path| path.display());
    workspace.sh(&format!("KEELGATE_TOOLS=tools adopt-test-tools '{kubectl}' '{helm3}' '{helm4}'")).success();
    workspace.sh("tools/python/bin/python -c ''; test -x tools/aws/bin/openssl").success();
    let steps = &read_yaml(".github/workflows/ci.yml")["jobs"]["cli"]["steps"];
    for (id, line) in [
        ("kubectl", "lab/bin/kubectl version --client"),
        ("helm3", "helm3/bin/helm version"),
        ("helm4", "helm4/bin/helm version"),
    ] {
        let pinned = &steps.as_array().unwrap().iter().find(|step| step["id"] == id).unwrap()["with"]["version"];
        let said = workspace.sh(&format!("tools/{line}")).success();
        assert!(said.contains(pinned.as_str().unwrap()), "{pinned}: {said}");
    }
}

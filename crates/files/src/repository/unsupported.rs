//! Recognises the files and objects of tools that Keelgate does not run, such as Helmfile and ApplicationSets, so that
//! they are reported as unread and not taken to deploy nothing.

use std::path::Path;

use keelgate_document::{Digest, Location, Node, Object, Place, Unread, for_each_object};
use serde_json::Value;

use super::job::{Outcome, unread};
use super::plan::{Plan, Planner};
use super::programs::{Failure, RENDER_IT};
use super::workspace::Workspace;
use super::{chart, other_tools, walk};

const KUSTOMIZE: &str = "kustomize.config.k8s.io";
/// Kinds that deploy a chart or a folder, by their API groups.
const DEPLOYERS: [(&str, &str); 12] = [
    ("argoproj.io", "ApplicationSet"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("helm.fluxcd.io", "HelmRelease"),
    ("helm.cattle.io", "HelmChart"),
    ("helm.cattle.io", "HelmChartConfig"),
    ("fleet.cattle.io", "GitRepo"),
    ("helm.crossplane.io", "Release"),
    ("helm.m.crossplane.io", "Release"),
    ("addons.cluster.x-k8s.io", "HelmChartProxy"),
    ("kappctrl.k14s.io", "App"),
    (KUSTOMIZE, "Kustomization"),
    (KUSTOMIZE, "Component"),
];

/// A quick test that saves parsing most texts again. It is false only if no object in the text can deploy anything. A
/// text with an escape always passes, since the escape could spell any of the words.
pub(super) fn may_deploy(text: &str) -> bool {
    let words = [
        "fluxcd.",
        "argoproj.io/",
        ".cattle.io/",
        ".crossplane.io/",
        "addons.cluster.x-k8s.io/",
        "k14s.io/",
        KUSTOMIZE,
    ];
    let escapes = ["\\x", "\\u", "\\U", "\\/", "\\\n", "\\\r", "binary"];
    words.iter().chain(&escapes).chain(&["chart:", "releases:", "chart_ref"]).any(|word| text.contains(word))
}

pub(super) fn handles(object: Object<'_>) -> bool {
    let has_chart = |node: &Node<'_>| node.get("chart").is_some();
    let is_release = |node: &Node<'_>| has_chart(node) || node.get("name").and(node.get("namespace")).is_some();
    // Helmfile's and Fleet's files have no kind.
    let lists_releases = || object.node.get("releases").is_some_and(|it| it.items().iter().any(is_release));
    // Neither have Helmsman's and Ansible's.
    let lists_apps =
        || object.node.get("apps").is_some_and(|it| it.find_field(|_, app| app.get("chart").map(drop)).is_some());
    let has_key = |keys: &[&str]| object.node.scan(&|it| keys.iter().find_map(|key| it.get(key)).map(drop)).is_some();
    DEPLOYERS.contains(&(object.group(), object.kind))
        || (object.group() == "skaffold" && has_key(&["remoteChart", "setValues", "setValueTemplates", "overrides"]))
        || (object.kind.is_empty()
            && (lists_releases()
                || lists_apps()
                || object.node.get("helm").is_some_and(has_chart)
                || has_key(&["chart_ref"])))
}

pub(super) fn plan(planner: &Planner<'_, '_>) -> Plan {
    let failure = match planner.object().group.as_str() {
        KUSTOMIZE => {
            Failure { message: "is built only as a folder's kustomization.yaml".into(), fix: "name that folder" }
        }
        _ => Failure { message: "deploys what Keelgate does not render".into(), fix: RENDER_IT },
    };
    let is_of_kustomize = planner.object().group == KUSTOMIZE;
    planner.give_up(failure, (!is_of_kustomize).then(|| digest_of_values(planner.workspace, &planner.object().json)))
}

/// A digest of the files that such an object may take its input from, so that `diff` sees a change to any of them.
/// These are all files of data and all templates, and the charts to which it may pass values.
fn digest_of_values(workspace: &Workspace<'_>, object: &Value) -> Digest {
    let files = workspace.files.get().map(Vec::as_slice).unwrap_or_default();
    let is_data = |path: &Path| {
        let is_template = other_tools::is_template(path);
        let is_own = ["values.yaml", "kustomization.yaml", "kustomization.yml"].contains(&walk::file_name(path));
        !is_own
            && (is_template || crate::is_input(path))
            && workspace.text(path).is_ok_and(|text| !text.contains("apiVersion"))
    };
    let (mut starts, sets_values) = (
        Vec::new(),
        ["helm", "values", "set", "chart_ref"].iter().any(|key| object.to_string().contains(&format!("\"{key}\":"))),
    );
    folders_named(object, &mut starts);
    let is_named = |folder: &&Path| {
        starts.is_empty() || starts.iter().any(|start| crate::system::with_slashes(folder).contains(start))
    };
    let charts = files
        .iter()
        .filter(|path| sets_values && walk::file_name(path) == chart::FILE_NAME)
        .filter_map(|path| path.parent());
    let charts: Vec<&Path> = charts.filter(is_named).collect();
    let is_in_a_chart =
        |path: &Path| charts.iter().any(|it| path.starts_with(it)) && path.extension().is_none_or(|it| it != "md");
    let counted = files.iter().filter(|path| is_in_a_chart(path) || is_data(path));
    Digest::of(counted.map(|path| {
        Digest::of([Place::describe("", &workspace.steps(path)), workspace.text(path).unwrap_or_default().to_string()])
    }))
}

/// Collects the literal start of each `path` and `chart` in an object, up to the first template or wildcard.
fn folders_named<'v>(value: &'v Value, starts: &mut Vec<&'v str>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        let start =
            inner.as_str().filter(|_| key == "path" || key == "chart").and_then(|it| it.split(['{', '*']).next());
        starts.extend(start.map(|it| it.trim_matches(['.', '/'])).filter(|it| !it.is_empty()));
        folders_named(inner, starts);
    }
    value.as_array().into_iter().flatten().for_each(|item| folders_named(item, starts));
}

/// Marks a file of values as unread if no chart here takes it. It is for a chart that is kept elsewhere, in which those
/// values could switch on any grant.
pub(super) fn set_aside_values(outcome: &mut Outcome) {
    let Some(input) = outcome.inputs.first().filter(|input| chart::seems_values(Path::new(&*input.name))) else {
        return;
    };
    let (mut documents, mut has_kind) = (Vec::new(), false);
    let parsed = for_each_object(&input.name, &input.text, |object| {
        has_kind |= !object.kind.is_empty() && !object.api_version.is_empty();
        documents.push(object.node.to_json().to_string());
    });
    if parsed.is_ok() && !has_kind && !documents.is_empty() {
        let failure =
            Failure { message: "holds the values of a chart that is not in this repository".into(), fix: RENDER_IT };
        let values = unread("the file", Location::new(&input.name, 1), failure, Digest::of(documents));
        outcome.unread.push(Unread { holds_values: true, ..values });
        outcome.inputs.clear();
    }
}

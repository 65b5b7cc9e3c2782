//! Renders a chart with `helm template`, from a checked copy.

mod conditional;
mod objects;
mod prepared;
mod questions;
mod render;
mod staging;
mod values;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Location};
use serde_json::Value;
use staging::Staging;
pub(super) use values::{Charts, Owner, seems_values};

use super::kustomize;
use super::manifest::{items_at, text_at};
use super::programs::Failure;
use super::workspace::Workspace;

pub(super) const FILE_NAME: &str = "Chart.yaml";
/// Helm refuses a longer name for a release.
pub(super) const MAX_RELEASE_NAME_LENGTH: usize = 53;

/// A chart with its values.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Release {
    pub(super) chart: Chart,
    /// The release's name. If it is None, the chart's name is used.
    pub(super) name: Option<String>,
    pub(super) namespace: String,
    /// The text of each file of values, of which a later one wins.
    pub(super) values: Vec<Arc<String>>,
    /// The files that those came from.
    pub(super) value_files: Vec<PathBuf>,
    /// Whether the chart's own values.yaml is ignored, as it is with Flux's `valuesFiles`.
    pub(super) replaces_defaults: bool,
    /// Further flags for Helm, such as `--set=a=b`.
    pub(super) flags: Vec<String>,
    /// Kustomizations that the output goes through.
    pub(super) post_renderers: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Chart {
    Local(PathBuf),
    /// A chart in a Helm repository or a registry, which is used only with `--fetch`.
    Remote {
        repository: String,
        name: String,
        version: Option<String>,
        location: Location,
    },
}

/// The failure for a chart that would have to be downloaded.
pub(super) fn elsewhere() -> Failure {
    let fix =
        "pass --fetch, add its rendered manifests with -f and --exclude it, or accept it with --ignore unread-input";
    Failure { message: "is not in this repository".into(), fix }
}

impl Release {
    pub(super) fn new(chart: Chart, namespace: &str) -> Self {
        let (name, values, value_files, replaces_defaults, flags, post_renderers) = Default::default();
        Self { chart, name, namespace: namespace.into(), values, value_files, replaces_defaults, flags, post_renderers }
    }

    /// An entry of a Kustomization's `helmCharts`. None if its chart is elsewhere, and may not be fetched.
    pub(super) fn of_kustomization(
        workspace: &Workspace<'_>,
        entry: &Value,
        globals: &Value,
        folder: &Path,
        value_files: &[Arc<String>],
    ) -> Option<Self> {
        let (name, home) = (text_at(entry, "/name")?, text_at(globals, "/chartHome").unwrap_or("charts"));
        let version = text_at(entry, "/version").map(str::to_owned);
        let local = match (text_at(entry, "/repo"), &version) {
            (Some(_), Some(version)) => format!("{home}/{name}-{version}/{name}"),
            _ => format!("{home}/{name}"),
        };
        let chart = match workspace.resolve(folder, &local) {
            Ok(path) => Chart::Local(path),
            Err(_) => {
                let repository = text_at(entry, "/repo").filter(|_| workspace.options.may_fetch)?.to_owned();
                let location = Location::new(&workspace.name(&kustomize::file_in(folder)?), 1);
                Chart::Remote { repository, name: name.into(), version, location }
            }
        };
        let mut release = Self::new(chart, text_at(entry, "/namespace").unwrap_or(workspace.options.default_namespace));
        release.name =
            Some(text_at(entry, "/releaseName").or(text_at(entry, "/nameTemplate")).unwrap_or("release-name").into());
        release.flags.extend(text_at(entry, "/kubeVersion").map(|version| format!("--kube-version={version}")));
        release
            .flags
            .extend(items_at(entry, "/apiVersions").filter_map(Value::as_str).map(|it| format!("--api-versions={it}")));
        // The inline values go over `valuesFile`, under it or in its place, and `additionalValuesFiles` go over both.
        let (own, additional) =
            value_files.split_at(usize::from(text_at(entry, "/valuesFile").is_some()).min(value_files.len()));
        let defaults = release.folder().and_then(|folder| workspace.text(&folder.join("values.yaml")).ok());
        let inline = entry.get("valuesInline").filter(|it| it.is_object()).map(|it| Arc::new(it.to_string()));
        release.values = match (text_at(entry, "/valuesMerge"), inline) {
            (Some("merge"), Some(inline)) => [inline].into_iter().chain(own.first().cloned().or(defaults)).collect(),
            (Some("replace"), Some(inline)) => vec![inline],
            (_, inline) => own.iter().cloned().chain(inline).collect(),
        };
        release.values.extend(additional.iter().cloned());
        Some(release)
    }

    pub(super) fn folder(&self) -> Option<&PathBuf> {
        if let Chart::Local(folder) = &self.chart { Some(folder) } else { None }
    }

    /// The files that belong to the chart, and are therefore not manifests of their own. Helm is not run for this.
    pub(super) fn used(&self, workspace: &Workspace<'_>) -> BTreeSet<PathBuf> {
        Staging::of(workspace, self).used
    }

    /// A digest of the chart's files and the release's settings, by which `diff` sees that an unread release changed.
    pub(super) fn digest(&self, workspace: &Workspace<'_>) -> Digest {
        Staging::of(workspace, self).digest(self)
    }
}

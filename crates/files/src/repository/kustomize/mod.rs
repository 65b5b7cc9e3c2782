//! Builds a Kustomization from a checked copy.
//!
//! Each Kustomization is parsed here and written anew, with every path replaced by that of a copy. Kustomize can thus
//! open or fetch nothing that was not seen here, and a remote base can be left out while the rest is built.

mod plugins;
mod render;
mod staging;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use keelgate_document::{Location, Unread};
use serde_json::{Map, Value, json};
use staging::Staging;

use super::job::Outcome;
use super::programs::{Failure, Scratch};
use super::workspace::Workspace;

pub(super) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// One run of `kustomize build`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Build {
    pub(super) folder: PathBuf,
    /// Fields that Flux or Argo CD adds to its Kustomization: a list is appended to, and anything else replaced.
    pub(super) additions: Map<String, Value>,
}

impl Build {
    pub(super) fn of(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// The files that the build reads, which are therefore not manifests of their own. Kustomize is not run for this.
    pub(super) fn used(&self, workspace: &Workspace<'_>) -> BTreeSet<PathBuf> {
        Staging::of(workspace, self, false).used
    }

    /// Whether the folder holds a Component, which is only ever deployed as part of a Kustomization.
    pub(super) fn is_component(&self, workspace: &Workspace<'_>) -> bool {
        Staging::of(workspace, self, false).is_component
    }

    pub(super) fn run(&self, workspace: &Workspace<'_>) -> Outcome {
        let file = file_in(&self.folder).unwrap_or_else(|| self.folder.clone());
        let (root, staging) = (Location::new(&workspace.name(&file), 1), Staging::of(workspace, self, false));
        let lacks_a_base = !staging.remote.is_empty() && staging.fault.is_none();
        let is_component = staging.is_component;
        let mut outcome = staging.build(root.clone());
        // A Component is meant to be included in a Kustomization, so it is no fault if it does not build by itself.
        if is_component
            && self.additions.is_empty()
            && outcome.unread.iter().any(|it| it.problem.message.contains(" says: "))
        {
            outcome.unread.clear();
            outcome.auxiliary.clone_from(&outcome.used);
        }
        // A patch for an object of a remote base fails the build once that base is left out. The second attempt gives
        // each patch a `target`, since Kustomize lets a patch with one match nothing.
        let is_of_patch = |it: &Unread| it.problem.location == root && it.problem.message.contains("patch");
        if lacks_a_base && outcome.unread.iter().any(is_of_patch) {
            Staging::of(workspace, self, true).build(root)
        } else {
            outcome
        }
    }
}

/// Runs rendered text through a Kustomization of these fields, as one of Flux's post-renderers does.
pub(super) fn patch(workspace: &Workspace<'_>, text: String, fields: &Value) -> Result<String, Failure> {
    let (scratch, mut fields) = (Scratch::new()?, fields.as_object().cloned().unwrap_or_default());
    fields.insert("resources".into(), json!(["rendered.yaml"]));
    scratch.write("0/rendered.yaml", text)?;
    scratch.write("0/kustomization.yaml", Value::from(fields).to_string())?;
    workspace.programs.kustomize(&scratch, &scratch.path("0"))
}

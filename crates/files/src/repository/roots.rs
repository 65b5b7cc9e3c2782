//! Finds what a folder holds that no Kustomization or chart in it includes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Input, Origin, Place, Tree, Turn, Unread};

use super::chart::{self, Chart, Release};
use super::job::{Job, unread_file};
use super::kustomize::{self, Build};
use super::loose::Loose;
use super::programs::Failure;
use super::workspace::Workspace;
use super::{hidden, walk};
use crate::{FileError, in_parallel, is_input};

/// The files, Kustomizations and charts that nothing else includes. Flux and Argo CD are followed from these.
#[derive(Default)]
pub(super) struct Roots {
    pub(super) roots: Vec<Root>,
    /// Files that could not be read, each with its path. One is dropped later if Flux or Argo CD turns out to use it.
    pub(super) unread: Vec<(PathBuf, Unread)>,
    /// A digest of the files from which another tool may fill in placeholders.
    pub(super) variables: Option<Digest>,
}

/// A file, a Kustomization or a chart.
pub(super) struct Root {
    /// The file that stands for the root, such as `kustomization.yaml`. If something else uses it, this is no root.
    pub(super) file: Option<PathBuf>,
    pub(super) place: Place,
    pub(super) origin: Origin,
    pub(super) content: Content,
}

pub(super) enum Content {
    Job(Job),
    Input(Input),
}

impl Root {
    pub(super) fn of_job(workspace: &Workspace<'_>, path: &Path, origin: Origin, job: Job) -> Self {
        let (file, place) = (Some(walk::real(path)), workspace.place(path));
        Self { file, place, origin, content: Content::Job(job) }
    }
}

impl Roots {
    pub(super) fn of_input(input: Input, file: Option<PathBuf>) -> Self {
        let root = Root { file, place: Place::default(), origin: Origin::Named, content: Content::Input(input) };
        Self { roots: vec![root], ..Self::default() }
    }

    pub(super) fn of_named(name: &str, text: Arc<String>) -> Self {
        let input = Input::of_file(name, text, Place::default(), Origin::Named);
        Self::of_input(input, Some(walk::real(Path::new(name))))
    }
}

/// An entry of [`Roots::unread`].
pub(super) fn placed(workspace: &Workspace<'_>, path: &Path, unread: Unread) -> (PathBuf, Unread) {
    (walk::real(path), Unread { place: Arc::new(workspace.place(path)), ..unread })
}

/// Whether a file stands for the Kustomization or the chart of its folder.
pub(super) fn is_root_file(path: &Path) -> bool {
    let name = walk::file_name(path);
    kustomize::FILE_NAMES.contains(&name) || name == chart::FILE_NAME
}

/// Finds the roots. `named` is the workspace's folder, or a file in it for which [`is_root_file`] holds.
pub(super) fn find(workspace: &Workspace<'_>, named: &Path, earlier: Option<&Tree>) -> Result<Roots, FileError> {
    let Some(folder) = &workspace.folder else { return Ok(Roots::default()) };
    let is_left_out = |path: &Path, is_folder| {
        hidden::is_internal(path) || workspace.exclusions.has(path.strip_prefix(folder).unwrap_or(path), is_folder)
    };
    let mut listing = if named.is_dir() {
        named.read_dir().map_err(|source| FileError::Read { name: named.display().to_string(), source })?;
        walk::list(workspace, folder, is_left_out)
    } else {
        crate::read_text(named)?;
        walk::Listing { files: vec![folder.join(walk::file_name(named))], failures: Vec::new() }
    };
    let is_hidden = |path: &Path| hidden::hides(path.strip_prefix(folder).unwrap_or(path));
    let hidden_files: Vec<PathBuf> = listing.files.extract_if(.., |path| is_hidden(path)).collect();
    // An editor's lock file is a hidden link to nowhere.
    listing.failures.retain(|(path, _)| !is_hidden(path));
    workspace.files.get_or_init(|| listing.files.clone());
    workspace.exclusions.take_error().map_or(Ok(()), Err)?;

    let folder_of = |path: &Path| walk::real(path.parent().unwrap_or(path));
    let release = |folder: PathBuf| Release::new(Chart::Local(folder), workspace.options.default_namespace);
    let root_files: Vec<&PathBuf> = listing.files.iter().filter(|path| is_root_file(path)).collect();
    let mut candidates = in_parallel(&root_files, |path| {
        let (used, job) = if walk::file_name(path) == chart::FILE_NAME {
            let release = release(folder_of(path));
            (release.used(workspace), Job::Chart(Box::new(release)))
        } else {
            let build = Build::of(&folder_of(path));
            (build.used(workspace), Job::Kustomize(build))
        };
        (Root::of_job(workspace, path, Origin::Rendered, job), used)
    });
    // Whatever applied a root before a change goes on doing so, even if a new overlay now includes it too.
    let were_rendered = earlier.iter().flat_map(|it| &it.inputs).filter(|it| it.origin == Origin::Rendered);
    let were_roots: HashSet<&[Turn]> = were_rendered.map(|it| it.place.home()).collect();
    // An overlay uses more files than its base does, so this order puts it first, and the base is then skipped. Of
    // Kustomizations that include each other, the first is kept, and its build reports the cycle.
    candidates.sort_by_key(|(_, used)| std::cmp::Reverse(used.len()));
    let (mut found, mut used, mut seen) = (Roots::default(), HashSet::new(), HashSet::new());
    let mut uses: Vec<BTreeSet<PathBuf>> = Vec::new();
    for (root, own) in candidates {
        let includes_it = |(_, files): &(&Root, &BTreeSet<PathBuf>)| root.file.iter().any(|it| files.contains(it));
        let wrappers = found.roots.iter().zip(&uses).filter(includes_it).map(|(wrapper, _)| wrapper);
        // A link to an overlay's folder is an overlay too.
        if root.file.as_ref().is_none_or(|file| !used.contains(file) || seen.contains(file))
            || were_roots.contains(root.place.home())
            || is_wrapped_overlay(workspace, &root, wrappers)
        {
            seen.extend(root.file.clone());
            used.extend(own.iter().cloned());
            uses.push(own);
            found.roots.push(root);
        }
    }

    let is_unused = |path: &&PathBuf| !used.contains(&walk::real(path));
    let unused: Vec<&PathBuf> =
        listing.files.iter().filter(|it| !is_root_file(it)).chain(&hidden_files).filter(is_unused).collect();
    Loose { workspace, root_files: &root_files, rendered: &seen, hidden: &hidden_files }.add_all(&unused, &mut found);
    for (path, message) in listing.failures.into_iter().filter(|(path, _)| is_input(path) || path.extension().is_none())
    {
        let unread = unread_file(&workspace.name(&path), &path, Failure { message, ..Failure::of("") });
        found.unread.push(placed(workspace, &path, unread));
    }
    // The order of Policies is that of their files.
    found.roots.sort_by(|a, b| a.place.steps.cmp(&b.place.steps));
    for root in found.roots.iter_mut().filter(|root| root.origin == Origin::Rendered) {
        // Whichever way its file is spelt, it is the same Kustomization.
        if let Some(Turn::Path(name)) = root.place.steps.last_mut().filter(|it| is_kustomization(it)) {
            "kustomization.yaml".clone_into(name);
        }
    }
    Ok(found)
}

/// Whether a Kustomization that others include is likely to be deployed by itself as well, as `prod` is when `preview`
/// builds on it. A wrapper may delete a grant, so its build cannot speak for what it wraps.
///
/// Nothing in the files tells such an overlay from a base, so its folder's name must. A wrapper in a folder above it
/// or of the same name, such as `clusters/prod` for `apps/prod`, is taken to be the way in which it is deployed.
fn is_wrapped_overlay<'r>(
    workspace: &Workspace<'_>,
    root: &Root,
    mut wrappers: impl Iterator<Item = &'r Root>,
) -> bool {
    let home = root.place.home();
    let (Content::Job(Job::Kustomize(build)), Some(step @ Turn::Path(name))) = (&root.content, home.last()) else {
        return false;
    };
    let is_among_overlays = build.folder.parent().is_some_and(|parent| parent.ends_with("overlays"));
    let is_base = name.split(['-', '_', '.']).any(|word| ["base", "common", "shared"].contains(&word));
    (step.is_environment() || is_among_overlays)
        && !is_base
        && wrappers.any(|it| !home.starts_with(it.place.home()) && !it.place.home().contains(step))
        && !build.is_component(workspace)
}

fn is_kustomization(step: &Turn) -> bool {
    matches!(step, Turn::Path(name) if kustomize::FILE_NAMES.contains(&name.as_str()))
}

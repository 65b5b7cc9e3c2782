//! Reads a folder as a GitOps repository: renders its overlays and charts, and follows Flux and Argo CD.
//!
//! ```text
//! walk ─► files ─► what nothing else includes ─► render ─► follow Flux and Argo CD ─► Tree
//! ```
//!
//! The folder may be a stranger's pull request. Kustomize and Helm therefore never see it: they get a copy that holds
//! only what was checked here, and no plugins and no network.

mod argo;
mod chart;
mod exclude;
mod flux;
mod follow;
mod git;
mod hidden;
mod job;
mod kustomize;
mod listed;
mod lookup;
mod loose;
mod manifest;
mod other_tools;
mod packed;
mod plan;
mod programs;
mod roots;
mod server_files;
mod source_lines;
mod substitute;
mod unapplied;
mod unsupported;
mod walk;
mod workspace;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exclude::Exclusions;
pub use exclude::IGNORE_FILE;
use keelgate_document::{Bearing, Input, Object, Origin, Place, Tree};
use workspace::Workspace;

use crate::{FileError, read_text};

/// How to read a folder.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Patterns, in gitignore's syntax, of what to leave out.
    pub exclude: &'a [String],
    /// Where objects without a namespace go, and so the namespace in which a chart is rendered.
    pub default_namespace: &'a str,
    /// Kustomize and Helm may fetch remote bases and charts.
    pub may_fetch: bool,
    /// The longest that one run of either may take.
    pub time_limit: Duration,
    /// The oldest and the newest minor release of Kubernetes that the cluster may have, for charts that ask.
    pub kubernetes_minors: [u16; 2],
    /// The most that an object could change, if it bears on access. It is asked about what a chart makes only on some
    /// clusters.
    pub bearing_of: fn(Object<'_>) -> Option<Bearing>,
    /// Is told how many renderings are done, and how many are known of so far.
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

/// The other folder of a `diff`.
#[derive(Clone, Copy)]
pub struct Counterpart<'a> {
    /// A file is left out only if the ignore files of both sides say so, so that a change cannot hide itself.
    pub path: &'a Path,
    /// Its contents, if it is the side before the change. An overlay that was rendered there is rendered here too, even
    /// if the change makes it the base of another.
    pub earlier: Option<&'a Tree>,
}

/// All that a file or a folder holds.
pub fn read(path: &Path, counterpart: Option<Counterpart<'_>>, options: Options<'_>) -> Result<Tree, FileError> {
    let name = crate::system::with_slashes(path);
    let named_text = if path.is_dir() || roots::is_root_file(path) { None } else { Some(Arc::new(read_text(path)?)) };
    // A pipe, as in `-f <(helm template ...)`, lies in no repository.
    if let Some(text) = named_text.as_ref().filter(|_| !path.is_file()) {
        return Ok(of_stream(&name, Arc::clone(text), options));
    }
    let workspace =
        Workspace::new(path, Exclusions::new(path, counterpart.map(|it| it.path), options.exclude)?, options)?;
    let found = match named_text {
        Some(text) => roots::Roots::of_named(&name, text),
        None => roots::find(&workspace, path, counterpart.and_then(|it| it.earlier))?,
    };
    workspace.note_link_as_text(path);
    let mut tree = follow::assemble(&workspace, name, found);
    listed::arrange(&workspace, &mut tree);
    tree.trusted = server_files::trusted(&workspace, &tree);
    server_files::set_aside_unloaded(&mut tree, counterpart.and_then(|it| it.earlier));
    workspace.link_as_text.get().map_or(Ok(tree), |link| Err(FileError::LinkAsText(workspace.name(link).to_string())))
}

/// All that a stream holds. It lies in no folder, so whatever it refers to is unread.
pub fn of_stream(name: &str, text: Arc<String>, options: Options<'_>) -> Tree {
    let input = Input::of_file(name, text, Place::default(), Origin::Named);
    follow::assemble(&Workspace::without_folder(options), name.to_owned(), roots::Roots::of_input(input, None))
}

//! Lists the files below a folder of a repository.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::workspace::Workspace;

/// What a walk found. Paths are as they were walked, and may lead through links.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<PathBuf>,
    /// The paths that could not be followed, each with the reason, worded to follow the path in a sentence.
    pub(super) failures: Vec<(PathBuf, String)>,
}

/// Every file below `folder`, in the order of names. `is_left_out` is asked of each file and folder.
pub(super) fn list(workspace: &Workspace<'_>, folder: &Path, is_left_out: impl Fn(&Path, bool) -> bool) -> Listing {
    let (mut listing, mut linked) = (Listing::default(), HashSet::new());
    let mut walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // A link to a folder above itself leads to nothing new.
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => {
                let cause = error.io_error().map(ToString::to_string).unwrap_or_default();
                let path = error.path().unwrap_or(folder);
                if !is_left_out(path, path.is_dir()) {
                    listing.failures.push((path.to_owned(), format!("cannot be opened: {cause}")));
                }
                continue;
            }
        };
        let is_folder = entry.file_type().is_dir();
        let mut is_wanted = !is_left_out(entry.path(), is_folder);
        if is_wanted && entry.path_is_symlink() {
            let name = entry.file_name().to_string_lossy();
            match workspace.resolve(entry.path().parent().unwrap_or(folder), &name) {
                // Links within linked folders could otherwise multiply without end.
                Ok(target) if is_folder => {
                    is_wanted = linked.insert((entry.path().parent().and_then(|it| it.canonicalize().ok()), target))
                }
                Ok(_) => {}
                Err(why) => {
                    listing.failures.push((entry.path().to_owned(), why));
                    is_wanted = false;
                }
            }
        }
        if is_folder && !is_wanted {
            walk.skip_current_dir();
        } else if is_wanted && entry.file_type().is_file() {
            workspace.note_link_as_text(entry.path());
            listing.files.push(entry.into_path());
        }
    }
    listing
}

/// The file that a walked path leads to.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

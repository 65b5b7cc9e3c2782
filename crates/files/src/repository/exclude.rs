//! `--exclude` and `.keelgateignore`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git;
use crate::system::with_slashes;
use crate::{FileError, read_text};

/// The file whose patterns hold for its own folder and all below it.
pub const IGNORE_FILE: &str = ".keelgateignore";

/// What is left out of one folder.
#[derive(Default)]
pub(super) struct Exclusions {
    patterns: Option<Gitignore>,
    /// The folder as the user named it, since a pattern may also be written from the working directory.
    named: PathBuf,
    /// The ignore files of the folder itself and, in a `diff`, those of the other folder.
    sides: Vec<IgnoreFiles>,
}

impl Exclusions {
    pub(super) fn new(path: &Path, counterpart: Option<&Path>, patterns: &[String]) -> Result<Self, FileError> {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            // On Windows a backslash parts folders, where gitignore would take it for an escape.
            let pattern = with_slashes(Path::new(pattern));
            builder.add_line(None, pattern.trim_start_matches("./")).map_err(FileError::Pattern)?;
        }
        let sides = [path].into_iter().chain(counterpart.filter(|it| it.is_dir())).map(IgnoreFiles::new).collect();
        let named = path.strip_prefix(".").unwrap_or(path).to_owned();
        Ok(Self { patterns: Some(builder.build().map_err(FileError::Pattern)?), named, sides })
    }

    /// Whether a path, which is relative to the folder, is left out.
    pub(super) fn has(&self, relative: &Path, is_folder: bool) -> bool {
        let from_here = self.named.join(relative);
        let spellings = [relative, &from_here].into_iter().filter(|it| !it.has_root());
        let mut matches =
            spellings.filter_map(|it| Some(self.patterns.as_ref()?.matched_path_or_any_parents(it, is_folder)));
        match matches.find(|found| !found.is_none()) {
            Some(found) => found.is_ignore(),
            None => !self.sides.is_empty() && self.sides.iter().all(|side| side.has(relative, is_folder)),
        }
    }

    /// The first ignore file that could not be read. Its patterns were not applied.
    pub(super) fn take_error(&self) -> Option<FileError> {
        self.sides.first()?.error.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// The ignore files in and below a folder, and above it as far as the top of its checkout.
struct IgnoreFiles {
    folder: PathBuf,
    top: PathBuf,
    by_folder: Mutex<HashMap<PathBuf, Option<Arc<Gitignore>>>>,
    error: Mutex<Option<FileError>>,
}

impl IgnoreFiles {
    fn new(path: &Path) -> Self {
        let folder = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let top = git::top(&folder).unwrap_or_else(|| folder.clone());
        Self { folder, top, by_folder: Mutex::default(), error: Mutex::default() }
    }

    /// As in git, the nearest ignore file with a matching pattern decides. The folder that the user named is never left
    /// out itself.
    fn has(&self, relative: &Path, is_folder: bool) -> bool {
        let mut paths = relative.ancestors().filter(|it| it.file_name().is_some());
        paths.any(|part| {
            let path = self.folder.join(part);
            let files =
                path.ancestors().skip(1).take_while(|it| it.starts_with(&self.top)).filter_map(|it| self.of(it));
            let mut verdicts = files.map(|file| file.matched(&path, is_folder || part != relative).map(drop));
            verdicts.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
        })
    }

    fn of(&self, folder: &Path) -> Option<Arc<Gitignore>> {
        // As in git, it is not read through a link, which could lead anywhere.
        let load = || {
            let file = Some(folder.join(IGNORE_FILE)).filter(|it| it.is_file() && !it.is_symlink())?;
            // macOS and Windows would also open a file whose name differs in case. Linux and the check of a pull
            // request would not see that file, so only the exact name counts.
            folder.read_dir().ok()?.flatten().find(|entry| entry.file_name() == IGNORE_FILE)?;
            let failed = |error| *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            parse(folder, &file).map_err(failed).ok().map(Arc::new)
        };
        let mut known = self.by_folder.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(folder.to_owned()).or_insert_with(load).clone()
    }
}

fn parse(folder: &Path, file: &Path) -> Result<Gitignore, FileError> {
    let failed = |source| FileError::IgnoreFile { name: file.display().to_string(), source };
    let mut builder = GitignoreBuilder::new(folder);
    for line in read_text(file)?.lines() {
        builder.add_line(None, line).map_err(failed)?;
    }
    builder.build().map_err(failed)
}

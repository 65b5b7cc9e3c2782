//! The files that one load used, and which of them may be half done.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use keelgate_files::FileError;

use super::arrivals::{Arrival, Arrivals, Interest};
use super::route::{Entry, Object, route};
use crate::system::{Inode, Time, inode_of};
use crate::telemetry::digest;

/// What can be seen of a path without reading it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Stamp {
    Unreadable,
    File { device: u64, inode: u64, length: u64, changed: Time },
    Folder(Vec<PathBuf>),
}

impl Stamp {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(found) if found.is_dir() => keelgate_files::list(path).map_or(Self::Unreadable, Self::Folder),
            Ok(found) => {
                let Inode { device, number, changed, .. } = inode_of(&found);
                Self::File { device, inode: number, length: found.len(), changed }
            }
            Err(_) => Self::Unreadable,
        }
    }
}

/// One path, as it was just before it was used.
#[derive(Debug, Clone)]
struct Source {
    stamp: Stamp,
    route: Vec<Entry>,
    /// Of its text, if that was read.
    digest: Option<String>,
    /// It was found by listing a folder, and is not named by another file.
    is_listed: bool,
    /// Its own text shows that it was written to the end.
    is_complete: bool,
}

impl Source {
    fn is_file(&self) -> bool {
        matches!(self.stamp, Stamp::File { .. })
    }

    fn is_same(&self, other: &Self) -> bool {
        self.stamp == other.stamp || (self.digest.is_some() && self.digest == other.digest)
    }
}

/// The paths that one load used.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sources {
    all: BTreeMap<PathBuf, Source>,
    /// Covers every text that [`Self::read`] has given so far.
    digest: String,
}

/// A change to a file that may be one step of several.
pub(super) enum Unfinished {
    /// With the path that its links lead to.
    Written {
        path: PathBuf,
        resolved: PathBuf,
    },
    Gone(PathBuf),
}

impl Unfinished {
    /// How the operator says that the change is complete.
    pub(super) fn fix(&self) -> &'static str {
        match self {
            Self::Written { .. } => {
                "if it is complete, send SIGHUP or rename it into place; until then other changes wait too"
            }
            Self::Gone(_) => {
                "if that is meant, send SIGHUP, and otherwise bring it back; until then other changes wait too"
            }
        }
    }

    pub(super) fn is_open(&self, arrivals: &Arrivals) -> bool {
        matches!(self, Self::Written { resolved, .. } if arrivals.of(resolved) == Some(Arrival::Open))
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written { path, .. } => {
                write!(formatter, "{} was written in place, as far as can be seen", path.display())
            }
            Self::Gone(path) => write!(formatter, "{} is gone", path.display()),
        }
    }
}

impl Sources {
    /// Watches a path that something else reads.
    pub(crate) fn note(&mut self, path: &Path) {
        self.source(path);
    }

    /// The same, and gives the digest of its text.
    pub(crate) fn note_text(&mut self, path: &Path) -> Option<String> {
        let source = self.source(path);
        source.digest = keelgate_files::read_text(path).ok().map(|text| digest([text.as_bytes()]));
        source.digest.clone()
    }

    pub(crate) fn list(&mut self, path: &Path) -> Result<Vec<PathBuf>, FileError> {
        self.note(path);
        let files = keelgate_files::list(path)?;
        files.iter().for_each(|file| self.source(file).is_listed = true);
        Ok(files)
    }

    pub(crate) fn read(&mut self, path: &Path) -> Result<String, FileError> {
        let source = self.source(path);
        let text = keelgate_files::read_text(path)?;
        source.digest = Some(digest([text.as_bytes()]));
        self.digest = digest([self.digest.as_bytes(), text.as_bytes()]);
        Ok(text)
    }

    /// For a file whose text would not have parsed if it were cut off, so that it may be written in place.
    pub(crate) fn mark_complete(&mut self, path: &Path) {
        self.source(path).is_complete = true;
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    fn source(&mut self, path: &Path) -> &mut Source {
        self.all.entry(path.to_owned()).or_insert_with(|| Source {
            stamp: Stamp::of(path),
            route: route(path),
            digest: None,
            is_listed: false,
            is_complete: false,
        })
    }

    pub(super) fn restamp(&self) -> Vec<Stamp> {
        self.all.keys().map(|path| Stamp::of(path)).collect()
    }

    /// Whether the paths were as these stamps say.
    pub(super) fn are(&self, stamps: &[Stamp]) -> bool {
        self.all.values().map(|source| &source.stamp).eq(stamps)
    }

    /// Each folder in which a rename or a write would change what the paths lead to.
    pub(super) fn folders(&self) -> impl Iterator<Item = (&Path, Interest)> {
        self.all.values().flat_map(|source| {
            let last = source.route.last().map(|entry| entry.path.as_path());
            // The way to a file that is not there ends at the folder where it would be.
            let of_files = if source.is_file() { last.and_then(Path::parent) } else { last };
            let on_the_way = source.route.iter().filter_map(|entry| Some((entry.path.parent()?, Interest::Entries)));
            on_the_way.chain(of_files.map(|folder| (folder, Interest::Files)))
        })
    }

    /// The changes since `earlier` that were not made in one step.
    pub(super) fn unfinished_since(&self, earlier: &Self, arrivals: &Arrivals) -> Vec<Unfinished> {
        let known: HashMap<&Path, &Entry> =
            earlier.all.values().flat_map(|source| &source.route).map(|entry| (entry.path.as_path(), entry)).collect();
        let is_new = |entry: &&Entry| known.get(entry.path.as_path()) != Some(entry);
        // A rename or a swapped link shows that a file is complete only if the file was last written before it.
        let came_by = |swapped: &Entry, path: &Path| {
            let modified = path.metadata().ok().map(|found| inode_of(&found).modified);
            modified.zip(time_of_swap(swapped, arrivals)).is_some_and(|(modified, swap)| modified <= swap)
        };

        let written = self.all.iter().filter(|(_, it)| it.is_file() && !it.is_complete).filter_map(|(path, source)| {
            // A file that is named for the first time belongs to the change of the file that names it, and is not
            // judged by itself.
            let is_changed = earlier.all.get(path).map_or(source.is_listed, |before| !before.is_same(source));
            let resolved = source.route.last().map_or(path, |entry| &entry.path);
            let is_whole = match arrivals.of(resolved) {
                Some(Arrival::Renamed(_)) => true,
                Some(Arrival::Open) => false,
                Some(Arrival::Written) | None => {
                    source.route.iter().find(is_new).is_some_and(|it| came_by(it, resolved))
                }
            };
            (is_changed && !is_whole).then(|| Unfinished::Written { path: path.clone(), resolved: resolved.clone() })
        });
        let gone = earlier.all.iter().filter(|(_, before)| before.is_file()).filter_map(|(path, before)| {
            if self.all.get(path).map_or(!before.is_listed, Source::is_file) {
                return None;
            }
            // The file was removed by an atomic swap if its folder has not changed since that swap. The kubelet deletes
            // the link for a ConfigMap's dropped key only after the swap, so for a missing link its old target is
            // looked at.
            let own_link = before.route.iter().find_map(|entry| match &entry.object {
                Object::Link { target } if entry.path.symlink_metadata().is_err() => {
                    Some(entry.path.parent()?.join(target))
                }
                _ => None,
            });
            let way = route(own_link.as_ref().unwrap_or(path));
            let left_by_swap = way
                .iter()
                .find(is_new)
                .zip(way.last())
                .is_some_and(|(swapped, folder)| folder.path.is_dir() && came_by(swapped, &folder.path));
            (!left_by_swap).then(|| Unfinished::Gone(path.clone()))
        });
        written.chain(gone).collect()
    }
}

/// When a link was made or something was renamed into place, either of which is one step. None for anything else.
fn time_of_swap(entry: &Entry, arrivals: &Arrivals) -> Option<Time> {
    match arrivals.of(&entry.path) {
        _ if entry.is_link() => entry.path.symlink_metadata().ok().map(|link| inode_of(&link).changed),
        Some(Arrival::Renamed(time)) => Some(time),
        _ => None,
    }
}

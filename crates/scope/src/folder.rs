//! A scope's private folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use keelgate_files::system;

use crate::error::ScopeError;

const PREFIX: &str = "keelgate-scope-";

/// Where a scope's files are, or were.
#[derive(Clone)]
pub struct Place(PathBuf);

impl Place {
    /// Refuses any other folder, since ending a scope removes it.
    pub fn at(path: &Path) -> Result<Self, ScopeError> {
        let is_named = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
        let is_own = |found: fs::Metadata| found.is_dir() && system::is_own(path);
        let fits = is_named && path.symlink_metadata().ok().is_none_or(is_own);
        if fits { Ok(Self(path.to_owned())) } else { Err(ScopeError::Foreign(path.to_owned())) }
    }

    /// This user's scopes that are alive. The files of any that was killed outright are removed.
    pub(crate) fn all() -> Vec<Self> {
        let entries = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
        let places = entries.filter_map(|entry| Self::at(&std::path::absolute(entry.path()).ok()?).ok());
        let started = places.filter_map(|place| Some((File::open(place.log()).ok()?, place)));
        let (alive, dead): (Vec<_>, Vec<_>) = started.partition(|(log, _)| is_locked(log));
        dead.iter().for_each(|(_, place)| place.remove());
        alive.into_iter().map(|(_, place)| place).collect()
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    /// Locked for as long as the scope lives. A detached scope's messages go there.
    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub(crate) fn is_alive(&self) -> bool {
        File::open(self.log()).is_ok_and(|log| is_locked(&log)) && self.kubeconfig().exists()
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    pub(crate) fn failed(&self) -> impl FnOnce(io::Error) -> ScopeError {
        |error| ScopeError::Files(self.0.clone(), error)
    }
}

pub(crate) fn is_locked(log: &File) -> bool {
    log.try_lock_shared().is_err()
}

/// A folder that is removed when this is dropped.
pub(crate) struct Folder {
    pub(crate) place: Place,
    /// None in a detached scope, whose standard error holds the lock.
    lock: Option<File>,
    is_handed_over: bool,
}

impl Folder {
    pub(crate) fn create() -> Result<Self, ScopeError> {
        Place::all();
        let create = || {
            let folder = system::temporary_folder(PREFIX)?;
            // Locked before it has its name, so that no other process takes the folder for a dead one.
            let log = tempfile::NamedTempFile::new_in(&folder)?;
            log.as_file().lock()?;
            let lock = log.persist(Place(folder.path().to_owned()).log())?;
            Ok(Self { place: Place(folder.keep()), lock: Some(lock), is_handed_over: false })
        };
        create().map_err(|error| ScopeError::Files(std::env::temp_dir(), error))
    }

    /// The folder that the starting process made for this one.
    pub(crate) fn inherited(place: Place) -> Self {
        Self { place, lock: None, is_handed_over: false }
    }

    /// The log, whose lock lasts for as long as any process has it open.
    pub(crate) fn take_log(&mut self) -> Option<File> {
        self.lock.take()
    }

    /// Leaves it to another process.
    pub(crate) fn hand_over(mut self) -> Place {
        self.is_handed_over = true;
        self.place.clone()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_handed_over {
            // Some of Windows' file systems keep a folder for as long as a file in it is open.
            let _open = self.lock.take().filter(|_| !cfg!(windows));
            self.place.remove();
        }
    }
}

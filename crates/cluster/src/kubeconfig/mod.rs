//! Finds kubeconfig files and merges them, by client-go's rules.
//!
//! This module only says what the files hold. [`crate::Settings`] judges whether the chosen context can be used.

mod decode;
mod entries;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

pub(crate) use entries::{ClusterEntry, ContextEntry, Exec, FileOrData, Impersonation, Provider, UserEntry};
use keelgate_files::FileError;

use crate::environment::default_files;
use crate::error::ConnectError;

/// One kubeconfig file, or several that have been merged. It holds credentials, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Kubeconfig {
    pub(crate) current_context: String,
    pub(crate) contexts: BTreeMap<String, ContextEntry>,
    pub(crate) clusters: BTreeMap<String, ClusterEntry>,
    pub(crate) users: BTreeMap<String, UserEntry>,
}

impl Kubeconfig {
    /// Reads a file that must exist.
    pub(crate) fn read(path: &Path) -> Result<Self, ConnectError> {
        Ok(decode::kubeconfig(path, &keelgate_files::read_text(path)?)?)
    }

    /// Merges the files of [`default_files`], passing over those that do not exist.
    pub(crate) fn read_default() -> Result<Self, ConnectError> {
        let mut merged = Self::default();
        for path in default_files() {
            match Self::read(&path) {
                Err(ConnectError::File(FileError::Read { source, .. })) if source.kind() == ErrorKind::NotFound => {}
                file => merged = merged.over(file?),
            }
        }
        Ok(merged)
    }

    /// An entry hides a later file's entry of the same name as a whole. Their fields are never mixed.
    fn over(self, mut later: Self) -> Self {
        if !self.current_context.is_empty() {
            later.current_context = self.current_context;
        }
        later.contexts.extend(self.contexts);
        later.clusters.extend(self.clusters);
        later.users.extend(self.users);
        later
    }
}

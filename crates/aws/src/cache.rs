//! Temporary credentials on disk, one file for each way of getting them. Keys that never expire are not stored.
//!
//! A run that finds an entry missing takes a [`CacheLock`] to fill it, so of many parallel runs one asks AWS, or a person.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use aws_credential_types::Credentials;
use keelgate_files::Readers;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::cache_lock::{CacheLock, Delay};
use crate::error::Cause;

const API_VERSION: &str = "keelgate/v1";
const KIND: &str = "CachedCredentials";
/// Longer than any session that AWS grants.
const KEPT_FOR: Duration = Duration::from_hours(48);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    api_version: String,
    kind: String,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    /// Seconds since 1970.
    expires_at: u64,
}

pub(crate) struct Entry {
    path: PathBuf,
    lock: Option<CacheLock>,
}

impl Entry {
    /// The entry that `identity`, which is all that decides whose the credentials are, names.
    pub(crate) fn of(folder: &Path, identity: &impl Serialize) -> Result<Self, Error> {
        let open = || -> Result<Self, Cause> {
            keelgate_files::system::private_folder(folder)?;
            let digest = Sha256::digest(serde_json::to_vec(identity)?);
            let path = folder.join(digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
            Ok(Self { path: path.with_extension("json"), lock: None })
        };
        open().map_err(|source| Error::Cache { path: folder.to_owned(), source })
    }

    /// Waits, for a limited time, until no other run is filling it. From then on the others wait for this one.
    pub(crate) fn lock(&mut self, since: Instant, tell: impl Fn(&Delay)) -> Result<(), Error> {
        let path = self.path.with_extension("lock");
        self.lock = CacheLock::wait(&path, since, tell).map_err(|error| Error::Cache { path, source: error.into() })?;
        Ok(())
    }

    /// None also for a file that is damaged or of another version, since it can be made again.
    pub(crate) fn read(&self) -> Option<Credentials> {
        let stored: Stored = serde_json::from_str(&keelgate_files::read_text(&self.path).ok()?).ok()?;
        let Stored { api_version, kind, access_key_id, secret_access_key, session_token, expires_at } = stored;
        let expiry = UNIX_EPOCH.checked_add(Duration::from_secs(expires_at))?;
        (api_version == API_VERSION && kind == KIND)
            .then(|| Credentials::new(access_key_id, secret_access_key, session_token, Some(expiry), "cache"))
    }

    pub(crate) fn write(&self, credentials: &Credentials) -> Result<(), Error> {
        let Some(expiry) = credentials.expiry() else { return Ok(()) };
        let write = || -> Result<(), Cause> {
            let stored = Stored {
                api_version: API_VERSION.to_owned(),
                kind: KIND.to_owned(),
                access_key_id: credentials.access_key_id().to_owned(),
                secret_access_key: credentials.secret_access_key().to_owned(),
                session_token: credentials.session_token().map(str::to_owned),
                expires_at: expiry.duration_since(UNIX_EPOCH)?.as_secs(),
            };
            Ok(keelgate_files::replace(&self.path, &serde_json::to_string(&stored)?, Readers::Owner)?)
        };
        self.remove_old_neighbours();
        write().map_err(|source| Error::Cache { path: self.path.clone(), source })
    }

    fn remove_old_neighbours(&self) {
        let neighbours = self.path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        for path in neighbours.map(|entry| entry.path()) {
            let is_ours = path.file_stem().map(|stem| stem.len()) == self.path.file_stem().map(|stem| stem.len());
            let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if is_ours && age.is_some_and(|age| age > KEPT_FOR) {
                // One that stays does no harm, and is tried again next time.
                let _ = fs::remove_file(path);
            }
        }
    }
}

//! A person's tokens on disk, one file for each server and client.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use keelgate_files::Readers;
use serde::{Deserialize, Serialize};

use crate::client::{Client, Flow};
use crate::error::{Cause, SsoError};
use crate::login::Notice;

const API_VERSION: &str = "keelgate/v1";
const KIND: &str = "CachedLogin";
const SILENCE: Duration = Duration::from_secs(2);
/// Longer than a login in a browser may take.
const PATIENCE: Duration = Duration::from_mins(6);
const PAUSE: Duration = Duration::from_millis(20);

/// Identifies a login. Everything that affects a token's claims, or where it may be sent, is part of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Key {
    /// None where kubectl does not tell a plugin the server.
    server: Option<String>,
    issuer: String,
    #[serde(rename = "clientID")]
    client_id: String,
    scopes: Vec<String>,
    /// Those of the authorization request, which may choose an account.
    parameters: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tokens {
    pub(crate) subject: String,
    pub(crate) id_token: String,
    /// Seconds since 1970.
    pub(crate) expires_at: u64,
    pub(crate) refresh_token: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    api_version: String,
    kind: String,
    login: Key,
    tokens: Tokens,
}

pub(crate) struct Entry {
    key: Key,
    folder: PathBuf,
    path: PathBuf,
}

/// An entry whose lock is held, which is the only way to change it. The lock ends with this value or with the process.
pub(crate) struct LockedEntry<'a> {
    entry: &'a Entry,
    _lock: File,
}

impl Entry {
    pub(crate) fn of(server: Option<&str>, client: &Client, flow: &Flow) -> Result<Self, SsoError> {
        let folder = keelgate_files::system::cache_home().ok_or(SsoError::NoHome)?.join("keelgate").join("logins");
        let failed = |cause: Cause| SsoError::Cache(folder.clone(), cause);
        keelgate_files::system::private_folder(&folder).map_err(|error| failed(error.into()))?;
        let key = Key {
            server: server.map(str::to_owned),
            issuer: client.issuer.clone(),
            client_id: client.id.clone(),
            scopes: client.scopes.clone(),
            parameters: flow.parameters.clone(),
            label: flow.label.clone(),
        };
        let hash = digest(&SHA256, &serde_json::to_vec(&key).map_err(|error| failed(error.into()))?);
        let name: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { key, path: folder.join(name).with_extension("json"), folder })
    }

    /// None also for a file that is damaged, of another version or of another login.
    pub(crate) fn read(&self) -> Option<Tokens> {
        read(&self.path).filter(|stored| stored.login == self.key).map(|stored| stored.tokens)
    }

    /// The other servers to which the user is logged in with the same client ID. Issuers are not compared, since a
    /// malicious server could name its own issuer, redirect the browser to the real one, and so get a code for it.
    pub(crate) fn peers(&self) -> Vec<String> {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let keys = files.filter_map(|file| read(&file.path())).map(|stored| stored.login);
        let Key { server, client_id, .. } = &self.key;
        let peers = keys.filter(|key| key.client_id == *client_id && key.server != *server);
        let names = peers.map(|key| key.server.unwrap_or_else(|| "a kubelogin context".into()));
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The client of this entry. The secret of `current` is passed on only if the issuer and the client ID are the
    /// same.
    pub(crate) fn client(&self, current: &Client) -> Client {
        let (issuer, id) = (self.key.issuer.clone(), self.key.client_id.clone());
        let secret = current.secret.clone().filter(|_| issuer == current.issuer && id == current.id);
        Client { issuer, id, secret, ..current.clone() }
    }

    /// The other logins to the same server, as are left behind when a gateway changes its issuer, client or scopes.
    pub(crate) fn siblings(&self) -> Vec<Self> {
        let paths = self.folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
        let entries =
            paths.filter_map(|path| Some(Self { key: read(&path)?.login, folder: self.folder.clone(), path }));
        let is_same = |key: &Key| match &key.server {
            Some(_) => {
                (&key.server, &key.parameters, &key.label) == (&self.key.server, &self.key.parameters, &self.key.label)
            }
            None => Key { scopes: self.key.scopes.clone(), ..key.clone() } == self.key,
        };
        entries.filter(|entry| entry.path != self.path && is_same(&entry.key)).collect()
    }

    /// Waits for the entry's lock. A run never goes on without it, since many issuers end the whole session if a
    /// refresh token is used twice.
    pub(crate) async fn lock(&self, tell: &dyn Fn(Notice)) -> Result<LockedEntry<'_>, SsoError> {
        let (path, start, mut has_told) = (self.path.with_extension("lock"), Instant::now(), false);
        let lock = File::options().write(true).create(true).truncate(false).open(path).map_err(|it| self.failed(it))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(LockedEntry { entry: self, _lock: lock }),
                Err(TryLockError::Error(error)) => return Err(self.failed(error)),
                Err(TryLockError::WouldBlock) if start.elapsed() > PATIENCE => {
                    return Err(self.failed("another run is still logging in: finish or end it"));
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PAUSE).await,
            }
            if start.elapsed() > SILENCE && !std::mem::replace(&mut has_told, true) {
                tell(Notice::Waiting);
            }
        }
    }

    fn failed(&self, cause: impl Into<Cause>) -> SsoError {
        SsoError::Cache(self.folder.clone(), cause.into())
    }
}

impl LockedEntry<'_> {
    pub(crate) fn write(&self, tokens: &Tokens) -> Result<(), SsoError> {
        let (entry, tokens) = (self.entry, tokens.clone());
        let stored = Stored { api_version: API_VERSION.into(), kind: KIND.into(), login: entry.key.clone(), tokens };
        let text = serde_json::to_string(&stored).map_err(|error| entry.failed(error))?;
        keelgate_files::replace(&entry.path, &text, Readers::Owner).map_err(|error| entry.failed(error))
    }

    pub(crate) fn remove(&self) -> Result<(), SsoError> {
        match fs::remove_file(&self.entry.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.entry.failed(error)),
            _ => Ok(()),
        }
    }
}

fn read(path: &Path) -> Option<Stored> {
    let stored: Stored = serde_json::from_str(&keelgate_files::read_text(path).ok()?).ok()?;
    (stored.api_version == API_VERSION && stored.kind == KIND).then_some(stored)
}

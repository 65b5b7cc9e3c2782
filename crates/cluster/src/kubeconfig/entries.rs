//! The entries of a kubeconfig. As in Go, an empty string means that a field is not set.
//!
//! Most of these hold credentials, so none has `Debug`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{ConnectError, PluginError};

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";
const V1_ALPHA: &str = "client.authentication.k8s.io/v1alpha1";
/// Far more than any bundle of certificates. It keeps a path such as `/dev/zero` from filling the memory.
const MAX_CREDENTIAL_BYTES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub(crate) struct ContextEntry {
    pub(crate) cluster: String,
    pub(crate) user: String,
}

#[derive(Clone, Default)]
pub(crate) struct ClusterEntry {
    pub(crate) server: String,
    pub(crate) tls_server_name: String,
    pub(crate) is_insecure: bool,
    pub(crate) authority: FileOrData,
    pub(crate) proxy_url: String,
    /// Keelgate never asks for compression, so this is only passed on to an exec plugin.
    pub(crate) disables_compression: bool,
    /// The extension that is meant for an exec plugin.
    pub(crate) plugin_config: Value,
}

impl ClusterEntry {
    /// Switches to another server, if one is given. `tls-server-name` is dropped, since it was for the old server's
    /// certificate.
    pub(crate) fn move_to(&mut self, server: Option<&str>) {
        if let Some(server) = server.filter(|server| !server.is_empty()) {
            (self.server, self.tls_server_name) = (server.to_owned(), String::new());
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct UserEntry {
    pub(crate) certificate: FileOrData,
    pub(crate) key: FileOrData,
    pub(crate) token: String,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) username: String,
    pub(crate) password: String,
    pub(crate) impersonation: Impersonation,
    pub(crate) provider: Option<Provider>,
    pub(crate) exec: Option<Exec>,
}

/// A user's `as`, `as-uid`, `as-groups` and `as-user-extra`.
#[derive(Clone, Default)]
pub(crate) struct Impersonation {
    pub(crate) user: String,
    pub(crate) uid: String,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: BTreeMap<String, Vec<String>>,
}

/// A user's `auth-provider`.
#[derive(Clone)]
pub(crate) struct Provider {
    pub(crate) name: String,
    pub(crate) config: BTreeMap<String, String>,
    /// The kubeconfig file and the name of the user in it, which is where renewed tokens are saved.
    pub(crate) origin: (PathBuf, String),
}

/// A user's `exec`.
#[derive(Clone)]
pub(crate) struct Exec {
    pub(crate) api_version: String,
    /// An absolute path, or a bare name to look for in `PATH`.
    pub(crate) command: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) install_hint: String,
    pub(crate) provides_cluster_info: bool,
    pub(crate) interactive_mode: String,
}

impl Exec {
    /// What client-go asks of an `exec` block even where it will not be run.
    pub(crate) fn check(&self) -> Result<(), PluginError> {
        let missing = match self.interactive_mode.as_str() {
            _ if self.command.as_os_str().is_empty() => "a command",
            _ if self.api_version.is_empty() => "an apiVersion",
            _ if self.variables.iter().any(|(name, _)| name.is_empty()) => "a name for each variable in env",
            // The older versions default to IfAvailable.
            "" if ![V1_BETA, V1_ALPHA].contains(&self.api_version.as_str()) => {
                "an interactiveMode, such as IfAvailable"
            }
            "" | "Never" | "IfAvailable" | "Always" => return Ok(()),
            other => return Err(PluginError::Mode(other.to_owned())),
        };
        Err(PluginError::Missing(missing))
    }

    /// Whether kubectl still speaks its `apiVersion`.
    pub(crate) fn has_known_version(&self) -> bool {
        [V1, V1_BETA].contains(&self.api_version.as_str())
    }
}

/// PEM text that a kubeconfig gives as the path of a file, or in a field whose name ends in `-data`.
#[derive(Clone, Default)]
pub(crate) struct FileOrData {
    /// The name of the field that holds the path, for errors.
    pub(crate) field: &'static str,
    pub(crate) file: Option<PathBuf>,
    pub(crate) data: Vec<u8>,
}

impl FileOrData {
    pub(crate) fn of_file(field: &'static str, file: Option<PathBuf>) -> Self {
        Self { field, file, data: Vec::new() }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.file.is_some() || !self.data.is_empty()
    }

    /// The data if there is any, and otherwise what the file holds now.
    pub(crate) fn read(&self) -> Result<Cow<'_, [u8]>, ConnectError> {
        let Some(path) = self.file.as_deref().filter(|_| self.data.is_empty()) else {
            return Ok(Cow::Borrowed(&self.data));
        };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_CREDENTIAL_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| self.unreadable(path, error))?;
        Ok(Cow::Owned(bytes))
    }

    /// Refuses a field that is given in both ways, and a file that is not there.
    pub(crate) fn check(&self) -> Result<(), ConnectError> {
        match &self.file {
            Some(_) if !self.data.is_empty() => Err(ConnectError::FileAndData(self.field)),
            Some(path) => path.metadata().map(drop).map_err(|error| self.unreadable(path, error)),
            None => Ok(()),
        }
    }

    fn unreadable(&self, path: &Path, error: std::io::Error) -> ConnectError {
        // A key that was pasted in place of its path must not be repeated. The second form is PEM in base64.
        let name = path.display().to_string();
        if name.contains("-----BEGIN") || name.contains("LS0tLS1CRUdJTi") {
            return ConnectError::DataAsFile(self.field);
        }
        ConnectError::NamedFile(self.field, keelgate_document::printable(&name).into(), error)
    }
}

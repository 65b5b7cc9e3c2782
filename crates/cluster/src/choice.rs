//! Chooses a cluster and its credentials, as kubectl and Helm do.

use std::path::PathBuf;

use keelgate_files::variable;

use crate::environment::default_files;
use crate::error::{ClusterError, ConnectError};
use crate::kubeconfig::{ClusterEntry, FileOrData, Kubeconfig, UserEntry};
use crate::settings::{Settings, entries, pod_entries, why_no_server};

/// The values of kubectl's `--kubeconfig` and `--context`.
#[derive(Debug, Clone, Default)]
pub struct ClusterChoice {
    /// None for `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// The context's name, or None for the kubeconfig's current context.
    pub context: Option<String>,
}

impl ClusterChoice {
    /// The name of the context's cluster, and then the context's own. None without a usable kubeconfig, which
    /// connecting will report.
    pub fn names(&self) -> Option<[String; 2]> {
        let file = self.read().ok()?;
        let name = self.context().unwrap_or(&file.current_context);
        Some([file.contexts.get(name)?.cluster.clone(), name.to_owned()])
    }

    /// The name of every context. Empty without a usable kubeconfig.
    pub fn contexts(&self) -> Vec<String> {
        self.read().map(|file| file.contexts.into_keys().collect()).unwrap_or_default()
    }

    /// As in kubectl, a flag with an empty value counts as left out.
    fn context(&self) -> Option<&str> {
        self.context.as_deref().filter(|name| !name.is_empty())
    }

    fn file(&self) -> Option<&PathBuf> {
        self.kubeconfig.as_ref().filter(|path| !path.as_os_str().is_empty())
    }

    fn read(&self) -> Result<Kubeconfig, ConnectError> {
        self.file().map_or_else(Kubeconfig::read_default, |path| Kubeconfig::read(path))
    }

    /// With no server anywhere, kubectl goes on to try `http://localhost:8080`. Whatever answers there is unlikely to
    /// be the cluster that the user means, so that case is an error here.
    fn settings(&self, overrides: &Overrides) -> Result<Settings, ConnectError> {
        let file = self.read()?;
        let (cluster, user) = entries(&file, self.context())?;
        let (mut cluster, mut user) = overrides.applied_to(cluster, user);
        if cluster.server.is_empty() {
            if let Some((of_pod, mut account)) = pod_entries() {
                account.token_file.take_if(|_| given(&overrides.token).is_some());
                (cluster, user) = overrides.applied_to(of_pod, account);
            } else if let Some(server) = variable("KUBERNETES_MASTER") {
                cluster.server = server;
            } else if self.file().is_none() && !default_files().iter().any(|path| path.exists()) {
                return Err(ConnectError::NoFile(default_files()));
            } else {
                return Err(why_no_server(&file, self.context()));
            }
        }
        Settings::new(cluster, user)
    }
}

/// What Helm's `--kube-*` flags put in place of the kubeconfig's settings. It holds a token, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    /// The API server's URL.
    pub server: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// The user to impersonate.
    pub user: Option<String>,
    /// The groups to impersonate.
    pub groups: Vec<String>,
    /// The certificate authority.
    pub ca_file: Option<PathBuf>,
    /// The name that the server's certificate must have.
    pub tls_server_name: Option<String>,
    /// Accepts any certificate.
    pub is_insecure: bool,
}

impl Overrides {
    /// The settings that Helm ends up with.
    pub fn settings(&self, choice: &ClusterChoice) -> Result<Settings, ClusterError> {
        Ok(choice.settings(self)?)
    }

    /// As in Helm, each flag replaces only its own field. A client certificate or a token file in the kubeconfig
    /// therefore still outranks `--kube-token`.
    fn applied_to(&self, mut cluster: ClusterEntry, mut user: UserEntry) -> (ClusterEntry, UserEntry) {
        cluster.move_to(self.server.as_deref());
        cluster.tls_server_name = given(&self.tls_server_name).unwrap_or(cluster.tls_server_name);
        let ca_file = self.ca_file.clone().filter(|path| !path.as_os_str().is_empty());
        if self.is_insecure || ca_file.is_some() {
            cluster.is_insecure = self.is_insecure;
            cluster.authority = FileOrData::of_file("certificate-authority", ca_file);
        }
        user.token = given(&self.token).unwrap_or(user.token);
        user.impersonation.user = given(&self.user).unwrap_or(user.impersonation.user);
        if !self.groups.is_empty() {
            user.impersonation.groups.clone_from(&self.groups);
        }
        (cluster, user)
    }
}

fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}

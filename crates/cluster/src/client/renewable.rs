//! A server's own connection to a cluster, which outlives the certificate authority and credentials it began with.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tower::BoxError;

use super::Cluster;
use crate::error::{ClusterError, ConnectError};
use crate::settings::Settings;

/// The kubeconfig is read again this often, since it may be changed to name a new server while the old one still
/// answers.
const LIFETIME: Duration = Duration::from_secs(60);

/// A [`Cluster`] that remembers where its settings came from, so that it can read them again.
pub struct RenewableCluster {
    kubeconfig: Option<PathBuf>,
    server: Option<String>,
    current: Cluster,
    opened: Instant,
}

impl RenewableCluster {
    /// The pod's own cluster unless told otherwise. A server never falls back on its user's kubeconfig.
    pub fn open(kubeconfig: Option<&Path>, server: Option<&str>) -> Result<Self, ClusterError> {
        let settings = Settings::for_server(kubeconfig, server, &mut |_| {}).map_err(|error| match error {
            ConnectError::NoPod => ClusterError::NoPod,
            error => error.into(),
        })?;
        Ok(Self {
            current: Cluster::new(settings)?,
            kubeconfig: kubeconfig.map(Path::to_owned),
            server: server.map(str::to_owned),
            opened: Instant::now(),
        })
    }

    /// The connection as it was last opened.
    pub fn current(&self) -> &Cluster {
        &self.current
    }

    /// Whether it should be renewed even though it works.
    pub fn is_old(&self) -> bool {
        self.opened.elapsed() > LIFETIME
    }

    /// Reads the kubeconfig or the pod's service account again, with every file that it names. If that fails, the
    /// connection stays as it is.
    pub async fn renew(&mut self) -> Result<(), BoxError> {
        let (kubeconfig, server) = (self.kubeconfig.clone(), self.server.clone());
        // An exec plugin may take its time, and must not hold up a thread that answers requests.
        *self = tokio::task::spawn_blocking(move || Self::open(kubeconfig.as_deref(), server.as_deref())).await??;
        Ok(())
    }
}

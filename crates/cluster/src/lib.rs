//! Kubeconfigs, read as client-go reads them, and the Kubernetes client that is made from one.
//!
//! ```text
//! kubeconfig ─► Settings ─► Session ─┬► credentials   a token, a certificate, a plugin; renewed when they end
//!  (files)      (checked)      │     └► Connector     TCP, a proxy, TLS
//!                              ▼
//!            Cluster, or the server's own pool of connections
//! ```
//!
//! [`ClusterChoice`] and [`Overrides`] give the [`Settings`] for a command. The gateway's upstream and remote webhooks
//! get theirs from one named file, and take the same way from there.

mod choice;
mod client;
mod connect;
mod credentials;
pub mod edit;
mod encoding;
mod environment;
mod error;
mod kubeconfig;
mod proxy;
mod session;
mod settings;
mod system;
pub mod tls;
mod url;

pub use choice::{ClusterChoice, Overrides};
pub use client::{Cluster, RenewableCluster};
pub use connect::{Connector, Stream};
pub use error::{ClusterError, ConnectError, PluginError, ProviderError, failure_message};
pub use session::{Login, Session};
pub use settings::Settings;

/// How Keelgate names itself in every request that it makes.
pub const USER_AGENT: &str = concat!("keelgate/", env!("CARGO_PKG_VERSION"));

/// The most that a request's head may have, on every port that Keelgate listens on.
pub const MAX_HEAD_BYTES: usize = 256 << 10;

#[cfg(test)]
mod tests;

//! Why a server does not start.

use std::io;
use std::net::SocketAddr;

use crate::reload::LoadError;

/// Why the server could not start.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// A file that the Config names is unusable.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// An address cannot be bound.
    #[error("cannot listen on {0}")]
    Bind(SocketAddr, #[source] io::Error),
    /// The audit log cannot be opened.
    #[error("cannot open the audit log {0}")]
    Audit(String, #[source] io::Error),
    /// The system is Windows.
    #[error("a server does not run on Windows: use Linux, as in WSL or a container, or macOS")]
    Unsupported,
    /// The system has no thread or signal handler to give.
    #[error("cannot start")]
    System(#[from] io::Error),
}

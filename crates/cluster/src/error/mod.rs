//! What can go wrong with a kubeconfig, and with the cluster that it leads to.

mod credentials;

use std::io;
use std::path::PathBuf;

pub use credentials::{PluginError, ProviderError};
use http::StatusCode;
use keelgate_document::Problem;
use keelgate_files::FileError;
use rustls::pki_types::InvalidDnsNameError;
use serde_json::Value;
use tower::BoxError;

use crate::tls::KeyPairError;

/// Why a cluster cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// The kubeconfig is unusable.
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] ConnectError),
    /// A server was given no kubeconfig, and has no service account either.
    #[error("there is no pod's service account")]
    NoPod,
    /// The server was written without a scheme, and did not answer as one that speaks plain HTTP.
    #[error("the kubeconfig's server has no scheme, which means plain HTTP: write https:// before it")]
    NoScheme(#[source] Box<ClusterError>),
    /// The cluster wants a login, and there is none to give.
    #[error("the kubeconfig's context has no user, or its user has no credentials")]
    Anonymous(#[source] Box<ClusterError>),
    /// No answer came.
    #[error("cannot reach the cluster at {0}")]
    Connection(String, #[source] BoxError),
    /// The answer was an error.
    #[error("the cluster answered {status} for {path}: {message}")]
    Status {
        /// What was asked for, without its query.
        path: String,
        /// The status code.
        status: StatusCode,
        /// The server's own words.
        message: String,
    },
    /// The answer was not what Kubernetes sends.
    #[error("the answer for {0} is not from a Kubernetes API server")]
    Malformed(String, #[source] serde_json::Error),
}

impl ClusterError {
    /// Whether no cluster is set up at all, as on a machine that only renders charts.
    pub fn is_unconfigured(&self) -> bool {
        matches!(self, Self::Kubeconfig(ConnectError::NoFile(_) | ConnectError::NoContext))
    }

    /// Whether there is no such object.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status: StatusCode::NOT_FOUND, .. })
    }

    /// Whether another write came first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Status { status: StatusCode::CONFLICT, .. })
    }

    /// Whether the server is overloaded or failed, so that the same call may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Status { status, .. } if status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS)
    }

    /// The server's words, if it will not give this user that path. Any other error says nothing about the cluster.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Status {
                status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED,
                message,
                ..
            } => Some(message),
            _ => None,
        }
    }
}

/// Why a kubeconfig cannot be used. The messages speak of it as "it", and never repeat a credential or a URL, which may
/// hold one.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// It cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// It is not YAML, or a field has the wrong type.
    #[error("it is not a valid kubeconfig")]
    Syntax(#[from] Problem),
    /// None of these files, which are read by default, exists.
    #[error("there is none at {0:?}: name one with --kubeconfig or KUBECONFIG")]
    NoFile(Vec<PathBuf>),
    /// No context is chosen.
    #[error("it has no current-context; `kubectl config use-context` sets one")]
    NoContext,
    /// It lacks the context that was chosen.
    #[error("it has no context named {0:?}; `kubectl config get-contexts` lists them")]
    Context(String),
    /// It lacks the cluster that the context names.
    #[error("its context {context:?} is for the cluster {cluster:?}, which it does not have")]
    NoCluster {
        /// The context's name.
        context: String,
        /// The name that the context gives.
        cluster: String,
    },
    /// The cluster of this name has no `server`.
    #[error("its cluster {0:?} has no server")]
    NoServer(String),
    /// The process does not run in a pod.
    #[error("this is no pod, or it has no service account")]
    NoPod,
    /// Its server is written as a bare host.
    #[error("its server has no scheme: it must be an https:// or http:// URL")]
    NoScheme,
    /// Its server is no HTTP URL.
    #[error("its server must be an https:// or http:// URL with a valid host and port")]
    Server,
    /// A token has to be used, and its server would get it in the clear.
    #[error("the server's URL is http://, and no token is sent over plain HTTP")]
    PlainHttp,
    /// Its proxy is of a kind that kubectl does not know.
    #[error("its proxy-url must be an http://, https:// or socks5:// URL")]
    Proxy,
    /// This field is set both as a path and as data.
    #[error("it has both {0} and {0}-data: keep one")]
    FileAndData(&'static str),
    /// This field holds PEM text in place of a path.
    #[error("its {0} must be the path of a file: the content itself goes in {0}-data, as base64")]
    DataAsFile(&'static str),
    /// The file that a field names cannot be read.
    #[error("cannot read its {0}, {1}")]
    NamedFile(&'static str, String, #[source] io::Error),
    /// Its certificate authority is unusable.
    #[error("its certificate authority holds no usable certificate in PEM format")]
    Authority,
    /// It asks both to verify the server and not to.
    #[error("it has both a certificate authority and insecure-skip-tls-verify: keep one")]
    InsecureWithAuthority,
    /// Its `tls-server-name` is no name.
    #[error("its tls-server-name is not valid")]
    ServerName(#[from] InvalidDnsNameError),
    /// The fields of its user do not go together.
    #[error("its user {0}")]
    User(&'static str),
    /// Its client certificate or key is unusable.
    #[error("its client certificate cannot be used")]
    KeyPair(#[from] KeyPairError),
    /// Its token file is empty, or holds more than a token.
    #[error("its tokenFile, {0:?}, does not hold one token")]
    Token(PathBuf),
    /// Its exec plugin gave no credentials.
    #[error("its exec plugin {0}")]
    Plugin(#[from] PluginError),
    /// Its `auth-provider` gave no token.
    #[error("its auth-provider {0}")]
    Provider(#[from] ProviderError),
    /// The process is ending.
    #[error("the renewal of its credentials was cut short")]
    Interrupted(#[from] tokio::task::JoinError),
    /// TLS cannot be set up.
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

/// What a cluster's `Status` says, fit for a terminal.
pub fn failure_message(body: &[u8]) -> String {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    keelgate_document::printable(status.get("message").and_then(Value::as_str).unwrap_or("no reason was given")).into()
}

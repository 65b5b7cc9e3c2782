//! What a gateway or an API server is asked: where to log in, and who a token's holder is.

use std::collections::BTreeMap;

use http::{StatusCode, Uri};
use keelgate_cluster::{Cluster, ClusterError, Settings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::SsoError;
use crate::login::IdToken;

/// One spelling for the URLs of one server. Its path counts, since a proxy may keep a cluster under each.
pub fn server_name(url: &str) -> Result<String, SsoError> {
    let name = || {
        let parsed: Uri = url.parse().ok()?;
        let authority = parsed.authority()?.as_str().to_ascii_lowercase();
        let is_plain = parsed.scheme_str() == Some("https") && !authority.contains('@') && !url.contains(['?', '#']);
        let host = authority.strip_suffix(":443").unwrap_or(&authority);
        is_plain.then(|| format!("https://{host}{}", parsed.path().trim_end_matches('/')))
    };
    name().ok_or(SsoError::NotHttps("the server"))
}

/// Where to log in, as a gateway publishes it from `gateway.login` in its Config.
#[derive(Deserialize)]
pub struct Advertised {
    /// The issuer's URL.
    pub issuer: String,
    /// The client's ID.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// What to ask for besides the usual.
    #[serde(default)]
    pub scopes: Vec<String>,
}

impl Advertised {
    /// Asks a server, without credentials. Returns None if it publishes nothing, as an API server does not.
    pub async fn by(server: &Settings) -> Result<Option<Self>, ClusterError> {
        match Cluster::new(server.with_token("")?)?.get("/.well-known/keelgate-login", "application/json").await {
            Err(ClusterError::Anonymous(_) | ClusterError::Malformed(..)) => Ok(None),
            Err(ClusterError::Status { status, .. }) if status.is_client_error() => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Who a server takes someone to be.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    /// The name that RBAC goes by.
    pub username: String,
    /// Empty if the server maps none.
    pub uid: String,
    /// The groups.
    pub groups: Vec<String>,
    /// Further attributes.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// None if the server does not take the token.
    pub async fn of(token: &IdToken, server: &Settings) -> Result<Option<Self>, ClusterError> {
        const PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let reply: Value = match Cluster::new(server.with_token(&token.text)?)?.review(PATH, &review).await {
            Err(ClusterError::Status { status: StatusCode::UNAUTHORIZED, .. }) => return Ok(None),
            reply => reply?,
        };
        let user = Self::deserialize(reply.pointer("/status/userInfo").unwrap_or(&Value::Null));
        user.map(Some).map_err(|error| ClusterError::Malformed(PATH.to_owned(), error))
    }
}

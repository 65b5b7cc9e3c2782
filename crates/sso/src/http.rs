//! One call to an issuer. No redirect is followed, since it could carry a secret to another host.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::request::Builder;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use keelgate_cluster::Connector;
use serde_json::Value;

use crate::error::{Cause, SsoError};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The error codes of OAuth and OIDC. Nothing else in a refusal is repeated, since it may echo a token.
const CODES: [&str; 16] = [
    "access_denied",
    "authorization_pending",
    "consent_required",
    "expired_token",
    "interaction_required",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "login_required",
    "server_error",
    "slow_down",
    "temporarily_unavailable",
    "unauthorized_client",
    "unsupported_grant_type",
    "unsupported_response_type",
];

pub(crate) struct Http(Client<Connector, Full<Bytes>>);

impl Http {
    pub(crate) fn new(authority: &[u8]) -> Result<Self, SsoError> {
        let connector = Connector::for_provider(authority).map_err(|error| SsoError::Authority(error.into()))?;
        // A person may take minutes between two calls, and an idle connection may be dead by then.
        Ok(Self(Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector)))
    }

    /// Null for a success that is not JSON.
    pub(crate) async fn json(&self, request: Builder, body: String) -> Result<Value, SsoError> {
        Ok(serde_json::from_slice(&self.call(request, body).await?).unwrap_or_default())
    }

    pub(crate) async fn call(&self, request: Builder, body: String) -> Result<Bytes, SsoError> {
        let host = request.uri_ref().and_then(|url| url.host()).unwrap_or("the issuer").to_owned();
        let exchange = async {
            let request = request.header(USER_AGENT, keelgate_cluster::USER_AGENT).header(ACCEPT, "application/json");
            let (head, body) = self.0.request(request.body(Full::from(body))?).await?.into_parts();
            Ok::<_, Cause>((head.status, Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes()))
        };
        match tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into())) {
            Err(cause) => Err(SsoError::Connection(host, cause)),
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((status, body)) => {
                let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
                Err(SsoError::Refused { host, status, code: text(&reply, "error").and_then(known_code) })
            }
        }
    }
}

pub(crate) fn known_code(code: &str) -> Option<&'static str> {
    CODES.into_iter().find(|known| *known == code)
}

/// A field, unless it is empty.
pub(crate) fn text<'a>(reply: &'a Value, name: &str) -> Option<&'a str> {
    reply.get(name)?.as_str().filter(|text| !text.is_empty())
}

/// Accepts only a plain `https://` URL. This also keeps a URL that is handed to a browser from naming a file or a flag.
pub(crate) fn https<'a>(what: &'static str, url: &'a str) -> Result<&'a str, SsoError> {
    let is_plain_text = url.chars().all(|it| it.is_ascii_graphic());
    if url.starts_with("https://") && is_plain_text { Ok(url) } else { Err(SsoError::NotHttps(what)) }
}

pub(crate) fn form(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub(crate) fn with_query(url: &str, pairs: &[(&str, &str)]) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, form(pairs))
}

//! The `oidc` auth-provider, which keeps an ID token and a refresh token in the kubeconfig itself.
//!
//! Many issuers take a refresh token only once. So new tokens are saved where kubectl will find them, and the file is
//! read again before a refresh, in case kubectl has been first.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Builder;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tower::{BoxError, ServiceExt};
use tower_http::follow_redirect::FollowRedirect;

use crate::connect::Connector;
use crate::edit::save_provider;
use crate::encoding::base64;
use crate::error::{ConnectError, ProviderError};
use crate::kubeconfig::{FileOrData, Kubeconfig, Provider};
use crate::url::basic;

/// An ID token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The error codes of RFC 6749. Nothing else in an issuer's refusal is repeated, since it may echo the token.
const ERROR_CODES: [&str; 5] =
    ["invalid_grant", "invalid_client", "invalid_request", "unauthorized_client", "unsupported_grant_type"];

pub(super) struct Oidc {
    provider: Provider,
    client: Client<Connector, Full<Bytes>>,
}

impl Oidc {
    pub(super) fn new(provider: &Provider) -> Result<Self, ConnectError> {
        let get = |key| setting(&provider.config, key);
        let refusal = match provider.name.as_str() {
            "gcp" => Some(ProviderError::Removed("gcp", "gke-gcloud-auth-plugin")),
            "azure" => Some(ProviderError::Removed("azure", "kubelogin")),
            "oidc" => {
                ["idp-issuer-url", "client-id"].into_iter().find(|key| get(key).is_none()).map(ProviderError::Missing)
            }
            other => Some(ProviderError::Unknown(other.to_owned())),
        };
        refusal.map_or(Ok(()), Err)?;
        let data = base64(get("idp-certificate-authority-data").unwrap_or_default());
        let authority = FileOrData {
            field: "idp-certificate-authority",
            file: get("idp-certificate-authority").map(Into::into),
            data: data.ok_or(ProviderError::Missing("base64 in idp-certificate-authority-data"))?,
        };
        let connector = Connector::for_provider(&authority.read()?)?;
        // Calls are minutes apart, and an idle connection may be dead by then.
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        Ok(Self { provider: provider.clone(), client })
    }

    /// An ID token, and the time at which to ask for the next.
    pub(super) async fn token(&mut self) -> Result<(String, SystemTime), ConnectError> {
        let is_fresh = |(_, renew_at): &(String, SystemTime)| *renew_at > SystemTime::now();
        if let Some(token) = self.id_token()?.filter(is_fresh) {
            return Ok(token);
        }
        self.take_saved_tokens();
        if let Some(token) = self.id_token()?.filter(is_fresh) {
            return Ok(token);
        }
        let reply = self.refresh().await?;
        let text = |key| reply.get(key).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned);
        let config = &mut self.provider.config;
        config.insert("id-token".to_owned(), text("id_token").ok_or(ProviderError::Reply("id_token"))?);
        config.extend(text("refresh_token").map(|token| ("refresh-token".to_owned(), token)));
        let Provider { config, origin: (file, user), .. } = self.provider.clone();
        tokio::task::spawn_blocking(move || save_provider(&file, &user, &config))
            .await?
            .map_err(ProviderError::from)?;
        Ok(self.id_token()?.ok_or(ProviderError::Expired)?)
    }

    /// The signature is the cluster's business. Only the expiry is read here.
    fn id_token(&self) -> Result<Option<(String, SystemTime)>, ProviderError> {
        let Some(token) = self.get("id-token") else { return Ok(None) };
        let [_, payload, _] = token.split('.').collect::<Vec<_>>()[..] else { return Err(ProviderError::IdToken) };
        let claims = BASE64_URL_SAFE_NO_PAD.decode(payload).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let claims: Value = claims.ok_or(ProviderError::IdToken)?;
        let seconds = claims.get("exp").and_then(Value::as_f64).unwrap_or_default().clamp(0.0, u32::MAX.into());
        Ok(Some((token.to_owned(), SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds).saturating_sub(MARGIN))))
    }

    /// Rereads the kubeconfig, in case kubectl has refreshed the tokens. They are ignored if the issuer or client has
    /// changed.
    fn take_saved_tokens(&mut self) {
        let (file, user) = &self.provider.origin;
        // A pipe has been read to its end already, and opening it again could wait for ever.
        let file = Some(file).filter(|file| file.is_file()).and_then(|file| Kubeconfig::read(file).ok());
        let saved = file.and_then(|mut file| file.users.remove(user)?.provider);
        let is_same = |saved: &Provider| {
            ["idp-issuer-url", "client-id"].into_iter().all(|key| setting(&saved.config, key) == self.get(key))
        };
        if let Some(saved) = saved.filter(is_same) {
            self.provider = saved;
        }
    }

    async fn refresh(&self) -> Result<Value, ProviderError> {
        let refresh_token = self.get("refresh-token").ok_or(ProviderError::Expired)?;
        let [issuer, id, secret] =
            ["idp-issuer-url", "client-id", "client-secret"].map(|key| self.get(key).unwrap_or(""));
        let url = format!("{}/.well-known/openid-configuration", issuer.strip_suffix('/').unwrap_or(issuer));
        let discovery = self.call(Request::get(url), String::new()).await?;
        let url =
            discovery.get("token_endpoint").and_then(Value::as_str).ok_or(ProviderError::Reply("token_endpoint"))?;

        // Issuers differ on where they want the client's name and secret, so kubectl tries a header and then the form.
        let post = || Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let [name, password] =
            [id, secret].map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
        let login = basic(name.as_bytes(), password.as_bytes());
        let with_header = login.into_iter().fold(post(), |request, login| request.header(AUTHORIZATION, login));
        match self.call(with_header, form(&grant)).await {
            Err(ProviderError::Refused(..)) => {
                self.call(post(), form(&[grant, [("client_id", id), ("client_secret", secret)]].concat())).await
            }
            result => result,
        }
    }

    async fn call(&self, request: Builder, body: String) -> Result<Value, ProviderError> {
        let exchange = async {
            let request = request.header(USER_AGENT, crate::USER_AGENT).body(Full::from(body))?;
            let (head, body) = FollowRedirect::new(self.client.clone()).oneshot(request).await?.into_parts();
            Ok::<_, BoxError>((head.status, Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes()))
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let (status, body) = answer.map_err(ProviderError::Connection)?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() {
            return Ok(reply);
        }
        let code = ERROR_CODES.into_iter().find(|code| reply.get("error").is_some_and(|error| error == code));
        Err(ProviderError::Refused(status, code.map(|code| format!(" ({code})")).unwrap_or_default()))
    }

    fn get(&self, key: &str) -> Option<&str> {
        setting(&self.provider.config, key)
    }
}

fn setting<'c>(config: &'c BTreeMap<String, String>, key: &str) -> Option<&'c str> {
    config.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

/// Encodes the pairs that have a value.
fn form(pairs: &[(&str, &str)]) -> String {
    let filled = pairs.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish()
}

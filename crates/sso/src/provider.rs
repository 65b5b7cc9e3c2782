//! An issuer's endpoints, and the check of the ID tokens that they give.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use keelgate_oidc::{KeySet, Token};
use serde_json::Value;

use crate::client::Client;
use crate::error::SsoError;
use crate::http::{Http, form, https, text};
use crate::login::IdToken;

const USUAL_SCOPES: [&str; 3] = ["email", "profile", "offline_access"];

pub(crate) struct Provider<'a> {
    pub(crate) client: &'a Client,
    http: Http,
    discovery: Value,
}

impl<'a> Provider<'a> {
    pub(crate) async fn discover(client: &'a Client) -> Result<Self, SsoError> {
        let (http, issuer) = (Http::new(&client.authority)?, https("the issuer", &client.issuer)?);
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let discovery = http.json(Request::get(url), String::new()).await?;
        let found = text(&discovery, "issuer").ok_or(SsoError::Lacks("issuer"))?;
        if found != issuer {
            return Err(SsoError::OtherIssuer { wanted: issuer.to_owned(), found: found.to_owned() });
        }
        Ok(Self { client, http, discovery })
    }

    pub(crate) fn endpoint(&self, name: &'static str) -> Result<&str, SsoError> {
        https(name, text(&self.discovery, name).ok_or(SsoError::Lacks(name))?)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.discovery.get(name).is_some_and(|value| !value.is_null() && *value != false)
    }

    fn lists(&self, name: &str, item: &str) -> bool {
        self.discovery.get(name).and_then(Value::as_array).is_some_and(|list| list.iter().any(|it| it == item))
    }

    /// Some issuers refuse a scope that they do not know, so the usual ones are asked for only where they are listed.
    pub(crate) fn scope(&self) -> String {
        let is_wanted = |scope: &&str| self.client.adds_usual_scopes && self.lists("scopes_supported", scope);
        let mut scopes = vec!["openid"];
        for scope in USUAL_SCOPES.into_iter().filter(is_wanted).chain(self.client.scopes.iter().map(String::as_str)) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        scopes.join(" ")
    }

    /// Posts a form in the client's name.
    pub(crate) async fn post(&self, endpoint: &'static str, pairs: &[(&str, &str)]) -> Result<Value, SsoError> {
        const METHODS: &str = "token_endpoint_auth_methods_supported";
        let Client { id, secret, .. } = self.client;
        let request = || Ok::<_, SsoError>(Request::post(self.endpoint(endpoint)?));
        let request = || request().map(|it| it.header(CONTENT_TYPE, "application/x-www-form-urlencoded"));
        let mut pairs = [pairs, &[("client_id", id)]].concat();
        if let Some(secret) = secret {
            // A client is registered to send its secret either in a header or in the form, and only trying tells which.
            if !self.has(METHODS) || self.lists(METHODS, "client_secret_basic") {
                let login = [id, secret].map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
                let header = format!("Basic {}", BASE64_STANDARD.encode(login.join(":")));
                match self.http.json(request()?.header(AUTHORIZATION, header), form(&pairs)).await {
                    Err(SsoError::Refused { code: Some("invalid_client" | "invalid_request"), .. }) => {}
                    outcome => return outcome,
                }
            }
            pairs.push(("client_secret", secret));
        }
        self.http.json(request()?, form(&pairs)).await
    }

    pub(crate) async fn keys(&self) -> Result<KeySet, SsoError> {
        Ok(KeySet::parse(&self.http.call(Request::get(self.endpoint("jwks_uri")?), String::new()).await?)?)
    }

    /// The ID token of a reply, and its subject, if every check holds.
    pub(crate) fn accept(
        &self,
        reply: &Value,
        nonce: Option<&str>,
        keys: &KeySet,
    ) -> Result<(IdToken, String), SsoError> {
        let text = text(reply, "id_token").ok_or(SsoError::Lacks("id_token"))?;
        let token = Token::parse(text).ok_or(SsoError::Lacks("id_token that is a signed JWT"))?;
        let (subject, expires) =
            token.accept((&self.client.issuer, &self.client.id), nonce, keys, SystemTime::now())?;
        Ok((IdToken { text: text.to_owned(), expires }, subject.to_owned()))
    }
}

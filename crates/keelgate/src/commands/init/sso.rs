//! The part of `keelgate init gateway` that sets up single sign-on.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use keelgate_server::AuthenticationConfiguration;
use serde_json::{Value, json};

use super::quoted;
use crate::error::Error;

/// Keeps the provider's names apart from those that the cluster already has bindings for.
pub(super) const PREFIX: &str = "oidc:";
/// Issuers at which anyone can get a token. Each is given by a part of its URL, with the claims that can limit logins
/// to one organisation.
const PUBLIC_ISSUERS: [(&str, &[&str]); 4] = [
    ("://accounts.google.com", &["hd", "email", "sub"]),
    (
        "://token.actions.githubusercontent.com",
        &["repository_owner", "repository_owner_id", "repository", "repository_id", "enterprise", "sub"],
    ),
    ("://gitlab.com", &["namespace_path", "namespace_id", "project_path", "project_id", "email", "sub"]),
    // Entra ID's tenant of all personal accounts.
    ("/9188040d-6c67-4c5b-b112-36a304b66dad", &["oid", "sub"]),
];

/// The flags are named after kube-apiserver's.
#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
#[group(id = "sso", multiple = true, requires = "issuer", requires = "client_id")]
pub(super) struct Arguments {
    /// The identity provider that people log in with
    #[arg(long = "oidc-issuer-url", value_name = "URL")]
    issuer: Option<String>,

    /// The client that is registered there for this gateway
    #[arg(long = "oidc-client-id", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    client_id: Option<String>,

    /// A scope to ask for, such as email or groups. May be repeated
    #[arg(long = "oidc-scope", value_name = "SCOPE", value_parser = NonEmptyStringValueParser::new())]
    scopes: Vec<String>,

    /// The claim that names the user [default: sub]
    #[arg(long = "oidc-username-claim", value_name = "CLAIM", value_parser = NonEmptyStringValueParser::new())]
    username_claim: Option<String>,

    /// The claim that lists the groups [default: groups]
    #[arg(long = "oidc-groups-claim", value_name = "CLAIM", value_parser = NonEmptyStringValueParser::new())]
    groups_claim: Option<String>,

    /// A claim that every token must have, with its value. May be repeated
    #[arg(long = "oidc-required-claim", value_name = "CLAIM=VALUE", value_parser = claim_rule)]
    required_claims: Vec<Value>,

    /// The provider's CA [default: the system's]
    #[arg(long = "oidc-ca-file", value_name = "FILE")]
    authority: Option<PathBuf>,
}

pub(super) struct Sso {
    /// The text of the AuthenticationConfiguration.
    pub(super) authentication: String,
    /// The Config's `gateway.login`.
    pub(super) login: Value,
}

fn claim_rule(text: &str) -> Result<Value, &'static str> {
    let (claim, value) = text.split_once('=').ok_or("write CLAIM=VALUE, such as hd=example.com")?;
    Ok(json!({"claim": claim, "requiredValue": value}))
}

impl Arguments {
    /// None if single sign-on was not asked for.
    pub(super) fn files(&self) -> Result<Option<Sso>, Error> {
        let Self { issuer, client_id, scopes, username_claim, groups_claim, required_claims, authority } = self;
        let (Some(issuer), Some(client_id)) = (issuer, client_id) else { return Ok(None) };
        if let Some((_, claims)) = PUBLIC_ISSUERS.iter().find(|(part, _)| issuer.to_lowercase().contains(part)) {
            let narrows = |rule: &Value| {
                let text = |key| rule.get(key).and_then(Value::as_str).unwrap_or_default();
                claims.contains(&text("claim")) && !text("requiredValue").is_empty()
            };
            if !required_claims.iter().any(narrows) {
                let claims = claims.iter().map(|claim| format!("{claim}=")).collect::<Vec<_>>().join(", ");
                let message =
                    format!("anyone can get a token of this issuer: add --oidc-required-claim with one of {claims}");
                return Err(Error::Usage(message));
            }
        }
        let authority = authority.as_deref().map(keelgate_files::read_text).transpose().map_err(Error::command)?;
        if authority.as_ref().is_some_and(|text| text.contains("PRIVATE KEY") || text.trim().is_empty()) {
            return Err(Error::Usage("--oidc-ca-file must hold certificates, and no private key".into()));
        }
        let authentication = format!(
            include_str!("../../../templates/gateway/authn.yaml"),
            issuer = quoted(issuer.as_str()),
            client_id = quoted(client_id.as_str()),
            authority = quoted(authority.unwrap_or_default()),
            required_claims = quoted(required_claims.as_slice()),
            username_claim = quoted(username_claim.as_deref().unwrap_or("sub")),
            groups_claim = quoted(groups_claim.as_deref().unwrap_or("groups")),
            prefix = quoted(PREFIX),
        );
        AuthenticationConfiguration::parse("authn.yaml", &authentication).map_err(|problems| {
            Error::Usage(format!("the --oidc flags would make a file that does not load\n{problems}"))
        })?;
        Ok(Some(Sso { authentication, login: json!({"issuer": issuer, "clientID": client_id, "scopes": scopes}) }))
    }
}

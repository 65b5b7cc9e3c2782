//! The token that GitHub Actions or Azure DevOps gives a running job. It is never stored.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Uri};
use keelgate_files::variable;
use keelgate_oidc::Token;

use crate::error::SsoError;
use crate::http::{Http, https, text, with_query};
use crate::login::IdToken;

const AZURE_AUDIENCE: &str = "api://AzureADTokenExchange";

/// Asks the service that the environment names.
pub async fn token(audience: Option<&str>) -> Result<IdToken, SsoError> {
    let needed = |name, fix| variable(name).ok_or(SsoError::Pipeline(fix));
    let is_github = ["GITHUB_ACTIONS", "ACTIONS_ID_TOKEN_REQUEST_URL"].into_iter().any(|it| variable(it).is_some());
    let (request, body, secret, field) = if let Some(url) = variable("SYSTEM_OIDCREQUESTURI") {
        if audience.is_some_and(|audience| audience != AZURE_AUDIENCE) {
            return Err(SsoError::Pipeline("Azure DevOps has one fixed audience: use --pipeline with no --audience"));
        }
        let fix = "SYSTEM_ACCESSTOKEN is not set: give the step `env: {SYSTEM_ACCESSTOKEN: $(System.AccessToken)}`";
        let request = Request::post(with_query(private(&url)?, &[("api-version", "7.1")]));
        (request.header(CONTENT_TYPE, "application/json"), "{}", needed("SYSTEM_ACCESSTOKEN", fix)?, "oidcToken")
    } else if is_github {
        let fix = "this job may not ask for a token: give it `permissions: {id-token: write}`";
        let (url, secret) =
            (needed("ACTIONS_ID_TOKEN_REQUEST_URL", fix)?, needed("ACTIONS_ID_TOKEN_REQUEST_TOKEN", fix)?);
        // The default audience is the same for every service that the organisation logs in to.
        let audience = audience.ok_or(SsoError::Pipeline("GitHub Actions needs --audience, as the server has it"))?;
        (Request::get(with_query(private(&url)?, &[("audience", audience)])), "", secret, "value")
    } else {
        return Err(SsoError::Pipeline(
            "this is no job of GitHub Actions or Azure DevOps: people use `keelgate login`",
        ));
    };
    let request = request.header(AUTHORIZATION, format!("Bearer {secret}"));
    let reply = Http::new(&[])?.json(request, body.to_owned()).await?;
    let text = text(&reply, field).ok_or(SsoError::Lacks(field))?;
    let expires = Token::parse(text).and_then(|token| token.claimed_expiry());
    Ok(IdToken { text: text.to_owned(), expires: expires.ok_or(SsoError::Lacks("JWT with an expiry"))? })
}

/// The job's secret leaves this machine only under TLS.
fn private(url: &str) -> Result<&str, SsoError> {
    let is_local = url.parse::<Uri>().is_ok_and(|url| matches!(url.host(), Some("127.0.0.1" | "localhost" | "[::1]")));
    if is_local { Ok(url) } else { https("the pipeline's token endpoint", url) }
}

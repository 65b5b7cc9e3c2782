//! `keelgate whoami` for a context with single sign-on.

use std::io;

use keelgate_cluster::{ClusterChoice, Settings};
use keelgate_sso::{IdToken, Login, SsoError, User};
use serde_json::json;

use super::context::{Context, Plugin};
use crate::commands::token::expiration;
use crate::commands::verify::write_lines;
use crate::error::Error;
use crate::output::{self, Exit, Format};
use crate::runtime::block_on;

const REFUSED: &str = "the server refuses the token: its AuthenticationConfiguration must have this issuer, \
    this client among its audiences, and rules that the token's claims meet";

/// None unless the context has single sign-on. A kubeconfig that cannot be read is not this function's to report.
pub(in crate::commands) fn run(choice: &ClusterChoice, format: Format) -> Option<Result<Exit, Error>> {
    Some(of(&Context::of(choice).ok()??, format))
}

fn of(context: &Context, format: Format) -> Result<Exit, Error> {
    let next_step = match &context.plugin {
        Plugin::Own { server, client } => client.next_step(&super::token::same_server(server, Some(&context.server))?),
        Plugin::Kubelogin(_) => "run any kubectl command to log in".to_owned(),
    };
    let login = context.login()?;
    let token = match block_on(login.token(false, &super::show))? {
        Err(SsoError::Ended(reason)) => Err(format!("{reason}: {next_step}")),
        outcome => Ok(outcome.map_err(Error::command)?),
    };
    report(&context.server, &context.settings, &login, token, format)
}

/// The server says who the token's holder is, since only it knows how claims become a user.
pub(super) fn report(
    server: &str,
    settings: &Settings,
    login: &Login,
    token: Result<IdToken, String>,
    format: Format,
) -> Result<Exit, Error> {
    let (client, expires) = (login.client(), token.as_ref().ok().map(|token| expiration(token.expires)));
    let user = match token {
        Ok(token) => block_on(User::of(&token, settings))??.ok_or_else(|| REFUSED.to_owned()),
        Err(reason) => Err(reason),
    };
    let mut out = io::stdout().lock();
    match format {
        Format::Json => {
            let (user, reason) = (user.as_ref().ok(), user.as_ref().err());
            let oidc = json!({"server": server, "issuer": client.issuer, "clientID": client.id, "expires": expires});
            output::json_line(&mut out, &json!({"credentials": "OIDC", "oidc": oidc, "user": user, "reason": reason}))?;
        }
        Format::Text => {
            let mut lines =
                vec![("server", server.to_owned()), ("issuer", client.issuer.clone()), ("client", client.id.clone())];
            lines.push(("token expires", expires.unwrap_or_default()));
            match &user {
                Ok(User { username, uid, groups, .. }) => {
                    lines.extend([("user", username.clone()), ("groups", groups.join(", ")), ("UID", uid.clone())]);
                }
                Err(reason) => lines.push(("no user", reason.clone())),
            }
            write_lines(&mut out, &lines)?;
        }
    }
    Ok(if user.is_ok() { Exit::Clean } else { Exit::Negative })
}

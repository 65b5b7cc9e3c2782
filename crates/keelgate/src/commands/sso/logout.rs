//! `keelgate logout`

use std::path::PathBuf;

use keelgate_cluster::ClusterChoice;
use keelgate_document::with_causes;
use keelgate_sso::Logout;

use super::context::Context;
use crate::error::Error;
use crate::output::{self, Exit};
use crate::runtime::block_on;

/// Revoke and forget the tokens of a single sign-on
#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 logged out, 1 forgotten here but the issuer failed to revoke, 2 error.\n\n\
    Example:\n  keelgate logout prod")]
pub(crate) struct Arguments {
    /// The kubeconfig's context, which stays [default: the current one]
    #[arg(value_name = "CONTEXT")]
    name: Option<String>,

    /// The kubeconfig [default: KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let choice = ClusterChoice { kubeconfig: arguments.kubeconfig.clone(), context: arguments.name.clone() };
    let context = Context::of(&choice)?;
    let context = context.ok_or_else(|| Error::Usage("that context does not log in with single sign-on".into()))?;
    let (login, server) = (context.login()?, &context.server);
    match block_on(login.end(&super::show))?.map_err(Error::command)? {
        Logout::NotLoggedIn => output::note(format_args!("you were not logged in to {server}")),
        Logout::Done => output::note(format_args!("logged out of {server}")),
        Logout::NotRevocable => {
            output::note(format_args!("logged out of {server}; its issuer offers no way to revoke a refresh token"));
        }
        Logout::NotRevoked(error) => {
            output::warning(format_args!("the tokens are forgotten, but not revoked: {}", with_causes(&error)));
            return Ok(Exit::Negative);
        }
    }
    Ok(Exit::Clean)
}

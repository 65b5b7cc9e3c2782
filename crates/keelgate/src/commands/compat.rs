//! `keelgate compat`, and the same tools under their own names. Each keeps its own flags and exit codes.

mod authenticator;
mod aws;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::error::Error;

/// Stand in for aws-iam-authenticator or `aws eks get-token`
///
/// A copy of Keelgate, or a link to it, that is named after one of those tools does the same.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelgate compat aws eks get-token --cluster-name prod\n  \
    keelgate compat aws-iam-authenticator token -i prod")]
pub(crate) struct Arguments {
    /// aws or aws-iam-authenticator, then its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "TOOL")]
    words: Vec<OsString>,
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    run_as_tool(&arguments.words)
        .unwrap_or_else(|| Error::Usage("the tool must be aws or aws-iam-authenticator".into()).report().into())
}

/// Runs a command line if its first word is a tool that Keelgate stands in for.
pub(crate) fn run_as_tool(words: &[OsString]) -> Option<ExitCode> {
    match keelgate_files::system::program_name(words.first()?).as_str() {
        "aws" => Some(aws::main(words).into()),
        "aws-iam-authenticator" => Some(authenticator::main(words).into()),
        "kubectl-oidc_login" => Some(super::sso::kubelogin::main(words).into()),
        _ => None,
    }
}

/// Prints help, or what is wrong with the arguments, and gives the exit code.
pub(super) fn usage(error: &clap::Error, failure: u8) -> u8 {
    if error.print().is_err() || error.use_stderr() { failure } else { 0 }
}

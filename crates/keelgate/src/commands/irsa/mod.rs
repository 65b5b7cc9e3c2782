//! `keelgate irsa`

mod source;

use crate::error::Error;
use crate::output::Exit;

/// Give pods their IAM roles, from a TenantSet
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate irsa plan -f tenants.yaml")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
    match &arguments.what {
        _ => runtime.block_on(async { Ok(Exit::Error) }),
    }
}

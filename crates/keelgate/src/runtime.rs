//! The async runtime of a command that is no server.

use tokio::runtime::{Builder, Runtime};

use crate::error::Error;

pub(crate) fn new() -> Result<Runtime, Error> {
    Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)
}

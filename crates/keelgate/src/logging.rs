//! The log of a command that is a server: JSON lines on stderr, which never hold the server up.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;

use keelgate_server::log;

use crate::error::Error;

const GREETING_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it waits briefly for the last lines to be written, so keep it until the runtime has gone.
#[must_use]
pub(crate) struct Log(());

pub(crate) fn start() -> Result<Log, Error> {
    keelgate_server::check_supported()?;
    log::start().map_err(Error::Runtime)?;
    let subscriber =
        tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(|| log::Writer);
    subscriber.log_internal_errors(false).init();
    // The usual hook writes to stderr itself, and would block a worker for ever on a full pipe.
    std::panic::set_hook(Box::new(|panic| {
        let line = serde_json::json!({"level": "ERROR", "message": panic.to_string()});
        let _ = log::Writer.write_all(line.to_string().as_bytes());
    }));
    Ok(Log(()))
}

impl Drop for Log {
    fn drop(&mut self) {
        log::flush();
    }
}

/// Runs `print`, which writes to stdout, but goes on without it if stdout is full or closed.
pub(crate) fn greet(print: fn() -> io::Result<()>) {
    let (done, is_done) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || done.send(print().is_ok()));
    let _ = is_done.recv_timeout(GREETING_TIMEOUT);
}

//! Lets one of several parallel runs fetch credentials, while the others wait for its result.
//!
//! The lock only saves calls and MFA prompts. A cache entry is replaced atomically, so it is never corrupt, and a run
//! that has waited long enough can safely go on without the lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::system::is_suspended;

const SILENCE: Duration = Duration::from_secs(1);
/// Time for the person at the other run to type an MFA code.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(20);

/// What a person is told about another run.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Delay {
    #[error(
        "{0} is getting the same credentials, and may be asking for an MFA code: waiting up to {PATIENCE:?} for it"
    )]
    Waiting(String),
    #[error("{0} is suspended while it holds the cache's lock: going on without it")]
    Suspended(String),
    #[error("{0} still holds the cache's lock: going on without it")]
    GaveUp(String),
}

/// Held until it is dropped, or the process ends.
pub(crate) struct CacheLock {
    _lock: File,
}

impl CacheLock {
    /// Takes the lock, or returns None if another run keeps it too long. `since` is when this run first began to wait,
    /// so that a chain of roles does not wait the full time for each.
    pub(crate) fn wait(path: &Path, since: Instant, tell: impl Fn(&Delay)) -> io::Result<Option<Self>> {
        let mut lock = File::options().write(true).create(true).truncate(false).open(path)?;
        let mut has_told = false;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
            }
            if since.elapsed() < SILENCE {
                continue;
            }
            let holder = fs::read_to_string(path).ok().and_then(|text| text.parse::<u32>().ok());
            let name = holder.map_or("another run".to_owned(), |id| format!("another run (process {id})"));
            if holder.is_some_and(is_suspended) {
                tell(&Delay::Suspended(name));
                return Ok(None);
            }
            if since.elapsed() > PATIENCE {
                tell(&Delay::GaveUp(name));
                return Ok(None);
            }
            if !std::mem::replace(&mut has_told, true) {
                tell(&Delay::Waiting(name));
            }
        }
        lock.set_len(0)?;
        lock.write_all(std::process::id().to_string().as_bytes())?;
        Ok(Some(Self { _lock: lock }))
    }
}

//! kubectl's own lock on a kubeconfig, so that neither loses the other's change.
//!
//! The lock is a file's existence, which the system does not undo when a process dies. One that stays behind makes
//! every later `kubectl config` fail, so a signal that ends this process removes it first.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use keelgate_files::{FileError, Readers};

use super::Notice;
use crate::system;

const TRIES: u32 = 200;
const TRIES_IN_SILENCE: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// Why a kubeconfig could not be locked.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// The lock's file stayed for as long as we waited.
    #[error("{0} exists: if no other program is changing the kubeconfig, remove it")]
    Taken(PathBuf),
    /// The system refused to make the lock's file or its folder.
    #[error("cannot create {0}")]
    Create(PathBuf, #[source] io::Error),
    /// The system has no signal handler or thread to give.
    #[error("cannot catch the signals that would leave the kubeconfig locked")]
    Signals(#[source] io::Error),
}

/// The path of the lock file while this process owns it. The signal handler locks the mutex too, so it waits for a
/// write that is in progress.
#[derive(Default)]
struct Held(Mutex<Option<PathBuf>>);

pub(super) struct Lock {
    kubeconfig: PathBuf,
    held: Arc<Held>,
}

impl Lock {
    pub(super) fn take(kubeconfig: &Path, notify: &dyn Fn(Notice)) -> Result<Self, LockError> {
        let held = Arc::<Held>::default();
        release_on_signal(Arc::clone(&held)).map_err(LockError::Signals)?;
        Self::wait_for(kubeconfig, held, notify)
    }

    /// For a process that goes on afterwards and has its own uses for signals, such as a scope or a server.
    pub(super) fn take_leaving_signals(kubeconfig: &Path) -> Result<Self, LockError> {
        Self::wait_for(kubeconfig, Arc::default(), &|_| {})
    }

    fn wait_for(kubeconfig: &Path, held: Arc<Held>, notify: &dyn Fn(Notice)) -> Result<Self, LockError> {
        let path = kubeconfig.with_added_extension("lock");
        let failed = |error| LockError::Create(path.clone(), error);
        let folder = kubeconfig.parent().unwrap_or(kubeconfig);
        keelgate_files::system::create_folders(folder).map_err(failed)?;
        for attempt in 0..TRIES {
            match held.create(&path) {
                Ok(()) => return Ok(Self { kubeconfig: kubeconfig.to_owned(), held }),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => std::thread::sleep(PAUSE),
                Err(error) => return Err(failed(error)),
            }
            if attempt == TRIES_IN_SILENCE {
                notify(Notice::WaitingForLock(&path));
            }
        }
        Err(LockError::Taken(path))
    }

    /// Writes the kubeconfig. A signal waits for that, or it would leave a staged copy of the credentials behind.
    pub(super) fn replace(&self, text: &str) -> Result<(), FileError> {
        // Nothing is staged for the likes of a pipe, and a write to one may never end.
        let is_staged = self.kubeconfig.metadata().ok().is_none_or(|found| found.is_file());
        let _uninterrupted = is_staged.then(|| self.held.enter());
        keelgate_files::replace(&self.kubeconfig, text, Readers::Owner)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(self.held.release());
    }
}

impl Held {
    fn enter(&self) -> MutexGuard<'_, Option<PathBuf>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn create(&self, path: &Path) -> io::Result<()> {
        let mut held = self.enter();
        File::create_new(path)?;
        *held = Some(path.to_owned());
        Ok(())
    }

    fn release(&self) -> MutexGuard<'_, Option<PathBuf>> {
        let mut held = self.enter();
        if let Some(path) = held.take() {
            // The next run names a lock that stayed.
            let _ = fs::remove_file(path);
        }
        held
    }
}

fn release_on_signal(held: Arc<Held>) -> io::Result<()> {
    system::before_fatal_signal(move |die| {
        // The mutex stays locked until the process dies, so that the main thread can neither lock the file again nor
        // write.
        let _released = held.release();
        die();
    })
}

//! Loads something from files, and again whenever they change.
//!
//! Files are polled, which works the same through symlinks, renames and network mounts. A change is loaded only
//! once the files have stood still for a moment, and is thrown away if any of them moved during the load. So a
//! ConfigMap swap between two reads cannot produce a mix of two versions.
//!
//! Standing still does not show that a file is finished: its writer may have paused or died, and the start of a
//! Policy is often a valid and much looser one. Only a rename or a swapped link puts a whole file there in one step.
//! Any other change is *held*, unless what it loads to plainly lets no more through or the operator sends SIGHUP.

mod arrivals;
mod error;
mod route;
mod sources;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arc_swap::ArcSwap;
use arrivals::Arrivals;
pub use error::LoadError;
pub(crate) use error::TlsError;
use keelgate_document::with_causes;
pub(crate) use sources::Sources;
use sources::{Stamp, Unfinished};
use tokio::sync::watch;

use crate::telemetry::Metrics;

/// How often the files are looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A read can fail for want of a file descriptor, and then no change to the file says when to try again.
const POLLS_BEFORE_RETRY: u32 = 100;

/// Says why a new state, which comes first, may let more through than the one in force. None only if it cannot.
pub(crate) type Loosening<T> = fn(&T, &T) -> Option<String>;

/// Knows how to load one part of the server.
pub(crate) trait Loader: Send + 'static {
    type Loaded: Send + Sync + 'static;

    /// None where a file that is cut off cannot let more in, as with certificates.
    const LOOSENING: Option<Loosening<Self::Loaded>> = None;

    /// For the log and the metrics.
    fn part(&self) -> &'static str;

    /// Reads every file through `sources`. `current` is what a reload would replace.
    fn load(&self, sources: &mut Sources, current: Option<&Self::Loaded>) -> Result<Self::Loaded, LoadError>;

    /// Counts a reload, which put the given state in force or failed.
    fn record(&self, metrics: &Metrics, loaded: Option<&Self::Loaded>) {
        metrics.record_reload(self.part(), loaded.is_some());
    }
}

/// Something that must be polled every [`POLL_INTERVAL`].
pub(crate) trait Poll: Send {
    /// Reloads if the files have changed or, with `forced`, in any case.
    fn poll(&mut self, forced: bool);
}

/// Polls on a thread of its own, so that compiling a large Policy holds up no request. It ends with the sender.
pub(crate) fn watch_files(mut watched: Vec<Box<dyn Poll>>) -> io::Result<mpsc::Sender<()>> {
    let (reload_now, requests) = mpsc::channel();
    std::thread::Builder::new().name("reload".into()).spawn(move || {
        loop {
            let forced = match requests.recv_timeout(POLL_INTERVAL) {
                Ok(()) => true,
                Err(RecvTimeoutError::Timeout) => false,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            watched.iter_mut().for_each(|part| part.poll(forced));
        }
    })?;
    Ok(reload_now)
}

/// Keeps the last good state of a [`Loader`].
pub(crate) struct Watched<L: Loader> {
    loader: L,
    metrics: Arc<Metrics>,
    current: Arc<ArcSwap<L::Loaded>>,
    /// The files from which the current state was loaded.
    in_force: Sources,
    /// The files that the last attempt read, whether or not it succeeded.
    attempted: Sources,
    arrivals: Arrivals,
    replaced: watch::Sender<()>,
    /// What the last poll saw.
    seen: Vec<Stamp>,
    /// Counts down after a file could not be read.
    polls_until_retry: Option<u32>,
    /// The last attempt is held only because a writer still had this file open.
    awaited: Option<Unfinished>,
}

impl<L: Loader> Watched<L> {
    pub(crate) fn start(loader: L, metrics: &Arc<Metrics>) -> Result<Self, LoadError> {
        let mut arrivals = if L::LOOSENING.is_some() { Arrivals::start() } else { Arrivals::default() };
        loop {
            let mut sources = Sources::default();
            let loaded = loader.load(&mut sources, None)?;
            arrivals.watch(sources.folders());
            let seen = sources.restamp();
            if sources.are(&seen) {
                return Ok(Self {
                    loader,
                    metrics: Arc::clone(metrics),
                    current: Arc::new(ArcSwap::from_pointee(loaded)),
                    in_force: sources.clone(),
                    attempted: sources,
                    arrivals,
                    seen,
                    polls_until_retry: None,
                    awaited: None,
                    replaced: watch::Sender::new(()),
                });
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    pub(crate) fn current(&self) -> Arc<ArcSwap<L::Loaded>> {
        Arc::clone(&self.current)
    }

    /// Ticks after each reload that succeeds.
    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.replaced.subscribe()
    }

    fn reload(&mut self, forced: bool) {
        let (mut sources, part) = (Sources::default(), self.loader.part());
        let result = self.loader.load(&mut sources, Some(&self.current.load()));
        self.arrivals.catch_up();
        self.arrivals.watch(sources.folders().chain(self.in_force.folders()));
        let moved = !sources.are(&sources.restamp());
        (self.attempted, self.awaited) = (sources, None);
        self.polls_until_retry = matches!(result, Err(LoadError::File(_))).then_some(POLLS_BEFORE_RETRY);
        match result {
            // The stamps are out of date now, so a later poll loads again.
            _ if moved => {}
            Ok(loaded) if !forced && self.holds(&loaded) => {
                self.metrics.record_held(part, true);
                self.loader.record(&self.metrics, None);
            }
            Ok(loaded) => {
                self.current.store(Arc::new(loaded));
                self.in_force = self.attempted.clone();
                self.replaced.send_replace(());
                self.metrics.record_held(part, false);
                self.loader.record(&self.metrics, Some(&self.current.load()));
                tracing::info!(part, "reloaded");
            }
            Err(error) => {
                self.loader.record(&self.metrics, None);
                tracing::error!(part, error = with_causes(&error), "reload failed, so the last good state stays");
            }
        }
    }

    /// Whether what the last attempt loaded must not be put in force. If so, the reason is logged.
    fn holds(&mut self, loaded: &L::Loaded) -> bool {
        let Some(loosening) = L::LOOSENING else { return false };
        let (part, unfinished) = (self.loader.part(), self.attempted.unfinished_since(&self.in_force, &self.arrivals));
        let Some(first) = unfinished.first() else { return false };
        if let Some(loosening) = loosening(loaded, &self.current.load()) {
            tracing::error!(
                part,
                error = format!("{first}, so the change may be half done; and {loosening}"),
                fix = first.fix(),
                "reload held, so the last good state stays"
            );
            return true;
        }
        // Even a stricter state waits while its file is open. A Deny that is cut off before its `except` is stricter
        // than the finished one, which would then be held for letting more through.
        self.awaited = unfinished.into_iter().find(|file| file.is_open(&self.arrivals));
        if let Some(file) = &self.awaited {
            tracing::warn!(
                part,
                error = format!("{file}, and its writer still has it open"),
                fix = "let the writer close it, or send SIGHUP",
                "reload held, so the last good state stays"
            );
        }
        self.awaited.is_some()
    }
}

impl<L: Loader> Poll for Watched<L> {
    fn poll(&mut self, forced: bool) {
        self.arrivals.catch_up();
        let now = self.attempted.restamp();
        self.polls_until_retry = self.polls_until_retry.map(|left| left.saturating_sub(1));
        let was_closed = self.awaited.as_ref().is_some_and(|file| !file.is_open(&self.arrivals));
        let is_due = (was_closed || !self.attempted.are(&now)) && now == self.seen;
        if forced || is_due || self.polls_until_retry == Some(0) {
            self.reload(forced);
        }
        self.seen = now;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    /// Gives the number of each load, and cannot read its file in the second.
    struct Counting(AtomicU32);

    impl Loader for Counting {
        type Loaded = u32;

        fn part(&self) -> &'static str {
            "counting"
        }

        fn load(&self, _: &mut Sources, _: Option<&u32>) -> Result<u32, LoadError> {
            match self.0.fetch_add(1, Ordering::Relaxed) {
                2 => Err(keelgate_files::FileError::Read {
                    name: "a".into(),
                    source: std::io::Error::other("too many files"),
                }
                .into()),
                number => Ok(number),
            }
        }
    }

    #[test]
    fn a_read_that_failed_is_tried_again_though_nothing_has_changed() {
        let mut watched = Watched::start(Counting(1.into()), &Arc::new(Metrics::new())).unwrap();
        watched.poll(true);
        for (polls, in_force) in [(POLLS_BEFORE_RETRY - 1, 1), (1, 3), (2 * POLLS_BEFORE_RETRY, 3)] {
            (0..polls).for_each(|_| watched.poll(false));
            assert_eq!(**watched.current().load(), in_force);
        }
    }
}

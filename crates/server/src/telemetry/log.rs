//! A server's stderr, written by a thread of its own so that a reader that stops cannot stop the server.
//!
//! `tracing-appender` does not fit: it limits lines and not bytes, cannot say which line it dropped, and prints to
//! stdout or stderr when it is shut down behind a full pipe.

use std::fs::File;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;

use super::spool::{Line, LineWriter, Share, Spool};

const MAX_LINES: usize = 32_768;
const MAX_BYTES: usize = 12 << 20;
/// Together with the audit log's timeouts and the drain, this must fit into the 30 s after which Kubernetes kills a
/// pod.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1500);

static SPOOL: LazyLock<Spool> = LazyLock::new(|| Spool::new(MAX_LINES, MAX_BYTES));
static IS_STARTED: AtomicBool = AtomicBool::new(false);
pub(crate) static DROPPED: LazyLock<Counter> = LazyLock::new(Counter::default);

/// Starts the thread. From now on, all that is meant for stderr must go through a [`Writer`].
pub fn start() -> io::Result<()> {
    // A descriptor of its own, so that a blocked write does not hold the standard library's lock.
    let stderr = LineWriter::of_file(crate::system::duplicate(io::stderr())?);
    std::thread::Builder::new().name("log".into()).spawn(|| write_for_ever(stderr))?;
    IS_STARTED.store(true, Relaxed);
    Ok(())
}

/// Whether [`start`] has been called.
pub fn is_started() -> bool {
    IS_STARTED.load(Relaxed)
}

/// Waits briefly for the queued lines to be written. Call it before the process exits.
pub fn flush() {
    SPOOL.flush(FLUSH_TIMEOUT);
}

/// Queues each write as one line, or drops and counts it. It never blocks or fails.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let line = Line { text: text.strip_suffix(b"\n").unwrap_or(text).to_vec(), if_dropped: None };
        SPOOL.push(line, Share::All).unwrap_or_else(|line| count_dropped(&line));
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Queues a line that came from elsewhere, and says whether there was room for it within `patience`.
pub(crate) fn take_over(line: Line, patience: Duration) -> bool {
    if !patience.is_zero() {
        SPOOL.wait_for_room(line.text.capacity(), Share::Most, patience);
    }
    SPOOL.push(line, Share::Most).inspect_err(count_dropped).is_ok()
}

fn count_dropped(line: &Line) {
    DROPPED.inc();
    line.if_dropped.as_ref().map(Counter::inc);
}

fn write_for_ever(mut stderr: LineWriter<File>) {
    let mut reported = 0;
    while let Some(lines) = SPOOL.next(stderr.batch_bytes) {
        match stderr.write(&lines) {
            Err((_, unwritten)) => unwritten.iter().for_each(count_dropped),
            Ok(()) if DROPPED.get() > reported && !SPOOL.is_half_full() => {
                let dropped = DROPPED.get() - reported;
                reported += dropped;
                tracing::warn!(dropped, "log lines were dropped, because stderr did not take them");
            }
            Ok(()) => {}
        }
    }
}

//! The thread that writes the audit log.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{BURST_WAIT, Queue};
use crate::config::AuditTarget;
use crate::system;
use crate::telemetry::spool::{Line, LineWriter};

pub(super) struct Output {
    target: AuditTarget,
    queue: Arc<Queue>,
    /// None for a named pipe that has not been opened yet.
    file: Option<LineWriter<File>>,
    is_failing: bool,
    /// The server's log had no room for the last event, so the next does not wait for any.
    is_log_full: bool,
}

impl Output {
    pub(super) fn open(target: AuditTarget, queue: Arc<Queue>) -> io::Result<Self> {
        // Opening a named pipe blocks until it has a reader, which must not hold up the start.
        let is_pipe = matches!(&target, AuditTarget::File(path) if system::is_named_pipe(path));
        let file = if is_pipe { None } else { Some(LineWriter::of_file(open(&target)?)) };
        Ok(Self { target, queue, file, is_failing: false, is_log_full: false })
    }

    pub(super) fn run(mut self) {
        if self.file.is_none() {
            self.reopen();
        }
        while let Some(lines) = self.queue.spool.next(self.file.as_ref().map_or(0, |file| file.batch_bytes)) {
            if self.queue.must_reopen.swap(false, Relaxed) {
                self.reopen();
            }
            if !lines.is_empty() {
                self.write(&lines);
            }
        }
    }

    fn reopen(&mut self) {
        match (open(&self.target), &mut self.file) {
            (Ok(file), Some(writer)) => writer.switch_to(file),
            (Ok(file), None) => self.file = Some(LineWriter::of_file(file)),
            (Err(error), Some(_)) => {
                tracing::error!(%error, "cannot reopen the audit log, so the old file stays in use")
            }
            (Err(error), None) => tracing::error!(%error, "cannot open the audit log, so events spill to this log"),
        }
    }

    fn write(&mut self, lines: &[Line]) {
        let Some(file) = &mut self.file else { return self.spill(lines) };
        let result = file.write(lines);
        match (&result, std::mem::replace(&mut self.is_failing, result.is_err())) {
            (Err((error, _)), false) => {
                tracing::error!(%error, "cannot write the audit log, so events spill to this log")
            }
            (Ok(()), true) => tracing::info!("the audit log is being written again"),
            _ => {}
        }
        if let Err((_, unwritten)) = result {
            self.spill(unwritten);
        }
    }

    fn spill(&mut self, lines: &[Line]) {
        for line in lines {
            let patience = if self.is_log_full { Duration::ZERO } else { BURST_WAIT };
            self.is_log_full = !self.queue.spill(&line.text, patience);
        }
    }
}

fn open(target: &AuditTarget) -> io::Result<File> {
    match target {
        // A descriptor of its own has no buffer, so a failed write shows exactly which events are missing.
        AuditTarget::Stdout => system::duplicate(io::stdout()),
        AuditTarget::File(path) => system::open_log(path),
    }
}

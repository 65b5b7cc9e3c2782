//! A bounded queue of lines, between request handlers, which must never block, and the one thread that writes to a
//! file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;

/// A write of up to this size to a pipe is never mixed with another, as when stdout and stderr are the same pipe.
const PIPE_BATCH_BYTES: usize = 4 << 10;
const FILE_BATCH_BYTES: usize = 256 << 10;
/// How often to try again on a descriptor that someone has made non-blocking.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Line {
    /// Without the line break.
    pub(crate) text: Vec<u8>,
    /// Counts the line if it is dropped after all.
    pub(crate) if_dropped: Option<Counter>,
}

/// How much of a spool a line may use.
#[derive(Clone, Copy)]
pub(crate) enum Share {
    All,
    /// Three quarters, so that lines which a client can cause at will leave room for the others.
    Most,
}

pub(crate) struct Spool {
    max_lines: usize,
    max_bytes: usize,
    state: Mutex<State>,
    has_work: Condvar,
    has_progress: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Line>,
    /// What the writer is busy with. It still counts against the limits.
    writing: Option<Arc<[Line]>>,
    lines: usize,
    bytes: usize,
    is_writer_asleep: bool,
    is_nudged: bool,
    is_closed: bool,
}

impl Spool {
    pub(crate) fn new(max_lines: usize, max_bytes: usize) -> Self {
        Self { max_lines, max_bytes, state: Mutex::default(), has_work: Condvar::new(), has_progress: Condvar::new() }
    }

    /// Never waits. The error is the line, for which there is no room.
    pub(crate) fn push(&self, line: Line, share: Share) -> Result<(), Line> {
        let mut state = self.state();
        if state.is_closed || !self.fits(&state, line.text.capacity(), share) {
            return Err(line);
        }
        state.lines += 1;
        state.bytes += line.text.capacity();
        state.waiting.push_back(line);
        if std::mem::take(&mut state.is_writer_asleep) {
            drop(state);
            self.has_work.notify_one();
        }
        Ok(())
    }

    pub(crate) fn is_half_full(&self) -> bool {
        let state = self.state();
        state.lines > self.max_lines / 2 || state.bytes > self.max_bytes / 2
    }

    /// Blocks until a line of this size would fit, and says whether that happened in time.
    pub(crate) fn wait_for_room(&self, bytes: usize, share: Share, patience: Duration) -> bool {
        self.wait(patience, |state| self.fits(state, bytes, share))
    }

    /// Blocks until all has been written, and says whether that happened in time.
    pub(crate) fn flush(&self, patience: Duration) -> bool {
        self.wait(patience, |state| state.lines == 0)
    }

    /// Makes the writer's [`next`](Self::next) return, even with nothing to write.
    pub(crate) fn nudge(&self) {
        self.state().is_nudged = true;
        self.has_work.notify_one();
    }

    /// Takes no more lines, and returns the text of those that are not known to be written.
    pub(crate) fn close(&self) -> Vec<Vec<u8>> {
        let mut state = self.state();
        state.is_closed = true;
        self.has_work.notify_one();
        let writing: Vec<_> = state.writing.iter().flat_map(|lines| lines.iter()).map(|it| it.text.clone()).collect();
        writing.into_iter().chain(state.waiting.drain(..).map(|line| line.text)).collect()
    }

    /// For the writer: gives up the last batch, and blocks for the next. None once the spool is closed.
    pub(crate) fn next(&self, max_bytes: usize) -> Option<Arc<[Line]>> {
        let mut state = self.state();
        if let Some(written) = state.writing.take() {
            state.lines -= written.len();
            state.bytes -= written.iter().map(|line| line.text.capacity()).sum::<usize>();
            self.has_progress.notify_all();
        }
        while state.waiting.is_empty() && !state.is_closed && !std::mem::take(&mut state.is_nudged) {
            state.is_writer_asleep = true;
            state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if state.is_closed {
            return None;
        }
        let mut bytes = 0;
        let fitting = state.waiting.iter().take_while(|line| {
            let is_first = bytes == 0;
            bytes += line.text.len() + 1;
            is_first || bytes <= max_bytes
        });
        let count = fitting.count();
        let batch: Arc<[Line]> = state.waiting.drain(..count).collect();
        state.writing = Some(Arc::clone(&batch));
        Some(batch)
    }

    fn fits(&self, state: &State, bytes: usize, share: Share) -> bool {
        let max_bytes = match share {
            Share::All => self.max_bytes,
            Share::Most => self.max_bytes / 4 * 3,
        };
        state.lines < self.max_lines && state.bytes + bytes <= max_bytes
    }

    fn wait(&self, patience: Duration, is_over: impl Fn(&State) -> bool) -> bool {
        let waited = self.has_progress.wait_timeout_while(self.state(), patience, |state| !is_over(state));
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Writes whole lines, and knows which of them a failed write has left out.
pub(crate) struct LineWriter<W> {
    file: W,
    /// How much to ask a [`Spool`] for at a time.
    pub(crate) batch_bytes: usize,
    /// A failed write left half a line, which must not swallow the next one.
    is_mid_line: bool,
}

impl LineWriter<File> {
    pub(crate) fn of_file(file: File) -> Self {
        let is_regular = file.metadata().is_ok_and(|metadata| metadata.is_file());
        Self { batch_bytes: if is_regular { FILE_BATCH_BYTES } else { PIPE_BATCH_BYTES }, ..Self::new(file) }
    }

    /// Goes on in another file, which may be the same one opened again.
    pub(crate) fn switch_to(&mut self, file: File) {
        let is_mid_line = self.is_mid_line && file.metadata().is_ok_and(|metadata| metadata.len() > 0);
        *self = Self { is_mid_line, ..Self::of_file(file) };
    }
}

impl<W: Write> LineWriter<W> {
    pub(crate) fn new(file: W) -> Self {
        Self { file, batch_bytes: PIPE_BATCH_BYTES, is_mid_line: false }
    }

    /// The error comes with the lines that were not written whole.
    pub(crate) fn write<'l>(&mut self, lines: &'l [Line]) -> Result<(), (io::Error, &'l [Line])> {
        let mut text = Vec::with_capacity(lines.iter().map(|line| line.text.len() + 1).sum::<usize>() + 1);
        text.extend(self.is_mid_line.then_some(b'\n'));
        for line in lines {
            text.extend_from_slice(&line.text);
            text.push(b'\n');
        }
        let mut unwritten = text.as_slice();
        let result = write_from(&mut self.file, &mut unwritten);
        if let Some(last_written) = text.iter().rev().nth(unwritten.len()) {
            self.is_mid_line = *last_written != b'\n';
        }
        result.map_err(|error| {
            let missing = unwritten.iter().filter(|byte| **byte == b'\n').count();
            (error, lines.get(lines.len().saturating_sub(missing)..).unwrap_or_default())
        })
    }
}

/// Like `write_all`, but leaves in `text` what was not written.
fn write_from(file: &mut impl Write, text: &mut &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        match file.write(text) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(length) => *text = text.get(length..).unwrap_or_default(),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(RETRY_INTERVAL),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What it holds, and its size.
    struct Disk(Vec<u8>, usize);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match bytes.len().min(self.1 - self.0.len()) {
                0 => Err(ErrorKind::StorageFull.into()),
                length => self.0.write(&bytes[..length]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn line(text: impl Into<Vec<u8>>) -> Line {
        Line { text: text.into(), if_dropped: None }
    }

    #[test]
    fn large_lines_leave_room_for_the_others_and_count_until_they_are_written() {
        let spool = Spool::new(usize::MAX, 100);
        let fits = |(size, share)| spool.push(line(vec![b' '; size]), share).is_ok();
        assert_eq!([(75, Share::Most), (1, Share::Most), (25, Share::All)].map(fits), [true, false, true]);
        spool.next(0);
        assert!(!fits((1, Share::All)));
        spool.next(0);
        assert!(fits((50, Share::Most)));
        assert_eq!(spool.close().iter().map(Vec::len).collect::<Vec<_>>(), [25, 50]);
        assert!(!fits((1, Share::All)));
    }

    #[test]
    fn a_disk_that_fills_gives_back_only_what_did_not_fit_and_is_written_again_once_it_has_room() {
        for (size, expected, left_out) in [
            (0, "five\n", "one two three four"),
            (4, "one\nfive\n", "two three four"),
            (6, "one\ntw\nfive\n", "two three four"),
            (14, "one\ntwo\nthree\nfive\n", "four"),
        ] {
            let (mut writer, mut given_back) = (LineWriter::new(Disk(Vec::new(), 0)), Vec::new());
            for (size, batch) in [(size, "one two three"), (size, "four"), (99, "five")] {
                writer.file.1 = size;
                if let Err((_, lines)) = writer.write(&batch.split(' ').map(line).collect::<Vec<_>>()) {
                    given_back.extend(lines.iter().map(|line| String::from_utf8(line.text.clone()).unwrap()));
                }
            }
            assert_eq!((str::from_utf8(&writer.file.0), given_back.join(" ").as_str()), (Ok(expected), left_out));
        }
    }
}

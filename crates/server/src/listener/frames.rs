//! Follows the frame boundaries of an HTTP/2 connection, since hyper says nothing of a head until it is complete.
//!
//! Nothing is checked or changed here. hyper reads the same bytes, and closes a connection whose frames are wrong.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::peer::ConnectionUsage;
use super::usage::FrameCounts;

// RFC 9113, sections 3.4, 4.1 and 6.
const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 1;
const PUSH_PROMISE: u8 = 5;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

/// hyper decodes all that it can read before it hands over a request, and a head can grow a hundredfold in decoding.
/// So reading pauses after this much, until the requests so far have been handed over and counted.
const MAX_HEAD_BYTES_IN_A_TURN: usize = 32 << 10;
const MAX_FRAMES_IN_A_TURN: usize = 256;

pub(super) struct Frames<S> {
    stream: S,
    account: Arc<ConnectionUsage>,
    scanner: Scanner,
}

impl<S> Frames<S> {
    pub(super) fn new(stream: S, account: Arc<ConnectionUsage>) -> Self {
        Self { stream, account, scanner: Scanner::new() }
    }
}

#[derive(Default)]
struct Scanner {
    /// As much of the next frame's header as has arrived.
    header: Vec<u8>,
    /// What is still to come of the current frame's payload.
    remaining: usize,
    is_in_head: bool,
    ends_head: bool,
    counts: FrameCounts,
    head_bytes_in_turn: usize,
}

impl Scanner {
    fn new() -> Self {
        Self { remaining: PREFACE_BYTES, ..Self::default() }
    }

    fn scan(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let wanted = if self.remaining > 0 { self.remaining } else { FRAME_HEADER_BYTES - self.header.len() };
            let (taken, rest) = bytes.split_at(wanted.min(bytes.len()));
            bytes = rest;
            if self.remaining > 0 {
                self.pass_payload(taken.len());
            } else {
                self.header.extend_from_slice(taken);
                self.begin_frame();
            }
            if self.remaining == 0 && std::mem::take(&mut self.ends_head) {
                (self.counts.head, self.counts.is_continued) = (0, false);
            }
        }
    }

    fn begin_frame(&mut self) {
        let [high, middle, low, kind, flags, _, _, _, _] = *self.header.as_slice() else { return };
        self.header.clear();
        self.remaining = usize::from(high) << 16 | usize::from(middle) << 8 | usize::from(low);
        self.is_in_head = matches!(kind, HEADERS | PUSH_PROMISE | CONTINUATION);
        self.ends_head = self.is_in_head && flags & END_HEADERS != 0;
        self.counts.is_continued |= self.is_in_head && !self.ends_head;
        self.counts.burst += 1;
    }

    fn pass_payload(&mut self, length: usize) {
        self.remaining -= length;
        if self.is_in_head {
            self.counts.head += length;
            self.head_bytes_in_turn += length;
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Frames<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, account, scanner } = self.get_mut();
        if account.is_new_turn.swap(false, Relaxed) {
            (scanner.head_bytes_in_turn, scanner.counts.burst) = (0, 0);
        }
        if scanner.head_bytes_in_turn > MAX_HEAD_BYTES_IN_A_TURN || scanner.counts.burst > MAX_FRAMES_IN_A_TURN {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(stream).poll_read(context, buffer))?;
        scanner.scan(buffer.filled().get(before..).unwrap_or_default());
        account.update(|usage| usage.read_frames(scanner.counts));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Frames<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, length: u16) -> Vec<u8> {
        [&[0][..], &length.to_be_bytes(), &[kind, flags, 0, 0, 0, 1], &vec![HEADERS; length.into()]].concat()
    }

    #[test]
    fn a_head_counts_until_its_last_frame_has_arrived_however_the_bytes_are_cut() {
        let whole_request = [vec![0; PREFACE_BYTES], frame(HEADERS, END_HEADERS, 20), frame(0, END_HEADERS, 300)];
        let unfinished = [whole_request.concat(), frame(HEADERS, 0, 300), frame(CONTINUATION, 0, 7)].concat();
        for size in 1..=unfinished.len() {
            let mut scanner = Scanner::new();
            unfinished.chunks(size).for_each(|piece| scanner.scan(piece));
            assert_eq!(scanner.counts, FrameCounts { head: 307, is_continued: true, burst: 4 });
            frame(CONTINUATION, END_HEADERS, 0).chunks(size).for_each(|piece| scanner.scan(piece));
            assert_eq!(scanner.counts, FrameCounts { head: 0, is_continued: false, burst: 5 });
        }
    }
}

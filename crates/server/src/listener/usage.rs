//! Estimates the memory of one connection from what it has been sent.
//!
//! rustls and hyper do not say how large their buffers are, so each figure here is an upper bound on what they keep.

use super::MAX_HEAD_BYTES;
use super::budget::Kind;

/// A socket and its task.
const SILENT_BYTES: usize = 8 << 10;
const HANDSHAKE_BYTES: usize = 16 << 10;
const HTTP1_BYTES: usize = 32 << 10;
const HTTP2_BYTES: usize = 48 << 10;
/// An ordinary handshake is shorter than this. A longer one may be a chain of thousands of tiny certificates, which
/// take many times their size once they are parsed.
const ORDINARY_HANDSHAKE: usize = 4 << 10;
const HANDSHAKE_EXPANSION: usize = 16;
/// One byte of an HTTP/2 head can name a whole field, and the limit on a head allows about 8,000 of those.
const FIELD_BYTES: usize = 128;
const MAX_FIELDS: usize = MAX_HEAD_BYTES / 32;
/// HTTP/2's tables of streams and frames never shrink.
const FRAME_BYTES: usize = 768;
/// What TLS keeps when the socket takes no more.
const BLOCKED_BYTES: usize = 64 << 10;
/// HTTP/2 goes on reading while it cannot write, and queues the head of an answer for every stream.
const BLOCKED_HTTP2_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Handshake,
    Http1,
    Http2,
    /// A tunnel, or a connection that is closing. What it reads is passed on or thrown away at once.
    Passing,
}

/// How far the frames of an HTTP/2 connection have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct FrameCounts {
    /// The bytes so far of a head that is not complete.
    pub(super) head: usize,
    /// That head has more than one frame, so a part of it is already decoded.
    pub(super) is_continued: bool,
    /// The frames that were read in one go, before any request could take its own.
    pub(super) burst: usize,
}

#[derive(Default)]
pub(super) struct Usage {
    phase: Phase,
    pub(super) is_logged_in: bool,
    pub(super) has_asked: bool,
    /// Requests whose answers have not left yet.
    pub(super) open_requests: usize,
    pub(super) is_blocked: bool,
    certificates: usize,
    /// The bytes read that the libraries may still hold.
    received: usize,
    head: usize,
    is_continued: bool,
    /// The most that the read buffers have had to hold. They do not shrink again.
    peak_bytes: usize,
    peak_frames: usize,
}

impl Usage {
    pub(super) fn enter(&mut self, phase: Phase) {
        // The read that ends a handshake may bring the start of a request too, which the base size covers.
        (self.phase, self.received, self.head) = (phase, 0, 0);
    }

    pub(super) fn keep_certificates(&mut self, bytes: usize) {
        self.certificates = bytes;
    }

    pub(super) fn read(&mut self, bytes: usize) {
        self.received = self.received.saturating_add(bytes);
        if self.phase == Phase::Http1 {
            self.peak_bytes = self.peak_bytes.max(self.received.min(MAX_HEAD_BYTES));
            if self.open_requests == 0 {
                self.head = (self.head + bytes).min(MAX_HEAD_BYTES);
            }
        }
    }

    pub(super) fn read_frames(&mut self, FrameCounts { head, is_continued, burst }: FrameCounts) {
        (self.head, self.is_continued) = (head, is_continued);
        self.peak_bytes = self.peak_bytes.max(head);
        self.peak_frames = self.peak_frames.max(burst + self.open_requests);
    }

    pub(super) fn begin_request(&mut self) {
        self.has_asked = true;
        self.open_requests += 1;
        if self.phase == Phase::Http1 {
            (self.received, self.head) = (0, 0);
        }
    }

    /// A handler has taken these bytes of a body, and counts them itself.
    pub(super) fn hand_over(&mut self, bytes: usize) {
        if self.phase == Phase::Http2 {
            self.received = self.received.saturating_sub(bytes);
        }
    }

    /// HTTP/2 can hold on to anything that it has read: as a body that nobody has asked for, or because a table of
    /// header fields points into it. So everything counts, until a request has succeeded.
    pub(super) fn succeed(&mut self) {
        self.received = 0;
    }

    pub(super) fn kind(&self) -> Kind {
        let is_between_requests = self.has_asked && self.open_requests == 0 && self.head == 0 && !self.is_blocked;
        match self.phase {
            _ if self.is_logged_in => Kind::Authenticated,
            Phase::Handshake => Kind::Handshake,
            Phase::Http1 | Phase::Http2 if is_between_requests => Kind::Idle,
            _ => Kind::Anonymous,
        }
    }

    /// Of a client that has logged in, only an unfinished head counts.
    pub(super) fn bytes(&self) -> usize {
        let decoded = if self.is_continued { self.head.min(MAX_FIELDS) * FIELD_BYTES } else { 0 };
        let buffers = match self.phase {
            _ if self.is_logged_in => return 2 * self.head + decoded,
            Phase::Handshake if self.received == 0 => SILENT_BYTES,
            Phase::Handshake => {
                HANDSHAKE_BYTES + self.received.saturating_sub(ORDINARY_HANDSHAKE) * HANDSHAKE_EXPANSION
            }
            Phase::Http1 => HTTP1_BYTES + 2 * self.peak_bytes,
            Phase::Http2 => HTTP2_BYTES + self.received + self.peak_bytes + self.peak_frames * FRAME_BYTES + decoded,
            Phase::Passing => HTTP1_BYTES,
        };
        buffers + self.certificates
    }

    pub(super) fn unsent(&self) -> usize {
        match self.phase {
            _ if !self.is_blocked => 0,
            Phase::Http2 if !self.is_logged_in => BLOCKED_HTTP2_BYTES,
            _ => BLOCKED_BYTES,
        }
    }
}

//! The readers that follow WebSocket, SPDY and HTTP/2 frames. However a stream is cut into pieces, each agrees with a
//! reader that sees it whole. The input is the size of a piece, and the stream.

#![no_main]
#![allow(dead_code, reason = "only the parsers of the included files are used")]

#[path = "../../crates/server/src/listener/frames.rs"]
mod frames;
#[path = "../../crates/server/src/gateway/shell.rs"]
mod shell;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use http::HeaderMap;
use keelgate_access::parse_target;
use tokio::io::{AsyncRead, ReadBuf};

/// What `frames.rs` reports to. These keep only the last report.
mod peer {
    #[derive(Default)]
    pub struct ConnectionUsage {
        pub is_new_turn: std::sync::atomic::AtomicBool,
        pub counts: std::sync::Mutex<crate::usage::FrameCounts>,
    }

    impl ConnectionUsage {
        pub fn update(&self, change: impl FnOnce(&mut crate::usage::FrameCounts)) {
            change(&mut self.counts.lock().unwrap());
        }
    }
}

mod usage {
    #[derive(Clone, Copy, Default)]
    pub struct FrameCounts {
        pub head: usize,
        pub is_continued: bool,
        pub burst: usize,
    }

    impl FrameCounts {
        pub fn read_frames(&mut self, counts: Self) {
            *self = counts;
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [size, stream @ ..] = input else { return };
    let size = usize::from(*size) + 1;
    let websocket = [("upgrade", "websocket"), ("sec-websocket-protocol", "v5.channel.k8s.io")];
    let spdy = [("upgrade", "SPDY/3.1"), ("x-stream-protocol-version", "v4.channel.k8s.io")];
    // A server never masks its frames.
    if let Some(is_between) = ends_websocket_message(stream) {
        assert_eq!(is_between_messages(websocket, stream, size), is_between);
    }
    assert_eq!(is_between_messages(spdy, stream, size), ends_spdy_frame(stream));
    assert_eq!(counted_head(stream, size), unfinished_head(stream));
});

fn is_between_messages(headers: [(&str, &str); 2], stream: &[u8], size: usize) -> bool {
    let headers: HeaderMap =
        headers.into_iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect();
    let exec = parse_target("POST", "/api/v1/namespaces/a/pods/b/exec").unwrap();
    let mut shell = shell::Shell::of(&exec, true, &headers).unwrap();
    stream.chunks(size).for_each(|piece| shell.follow(piece));
    shell.bytes_wanted() == 0
}

fn number(digits: &[u8]) -> usize {
    digits.iter().fold(0, |sum, digit| sum << 8 | usize::from(*digit))
}

/// None if a frame is masked.
fn ends_websocket_message(mut stream: &[u8]) -> Option<bool> {
    let mut is_final = true;
    while let [first, second, rest @ ..] = stream {
        let (length, rest) = match second {
            128.. => return None,
            126 | 127 => match rest.split_at_checked(if *second == 126 { 2 } else { 8 }) {
                Some((digits, rest)) => (number(digits), rest),
                None => return Some(false),
            },
            _ => (usize::from(*second), rest),
        };
        let Some(next) = rest.get(length..) else { return Some(false) };
        stream = next;
        if first & 0x0f < 8 {
            is_final = *first >= 0x80;
        }
    }
    Some(stream.is_empty() && is_final)
}

fn ends_spdy_frame(mut stream: &[u8]) -> bool {
    while let Some(next) = stream.get(5..8).and_then(|length| stream.get(8 + number(length)..)) {
        stream = next;
    }
    stream.is_empty()
}

fn counted_head(stream: &[u8], size: usize) -> usize {
    let (account, bytes) = (Arc::new(peer::ConnectionUsage::default()), [&[0; 24], stream].concat());
    let (mut frames, mut piece) = (frames::Frames::new(bytes.as_slice(), Arc::clone(&account)), vec![0; size]);
    for _ in bytes.chunks(size) {
        account.is_new_turn.store(true, Relaxed);
        let read =
            Pin::new(&mut frames).poll_read(&mut Context::from_waker(Waker::noop()), &mut ReadBuf::new(&mut piece));
        assert!(read.is_ready());
    }
    account.counts.lock().unwrap().head
}

fn unfinished_head(mut stream: &[u8]) -> usize {
    let mut head = 0;
    while let Some((header, rest)) = stream.split_at_checked(9) {
        let length = number(&header[..3]);
        if matches!(header[3], 1 | 5 | 9) {
            head = if header[4] & 4 != 0 && length <= rest.len() { 0 } else { head + length.min(rest.len()) };
        }
        stream = rest.get(length..).unwrap_or_default();
    }
    head
}

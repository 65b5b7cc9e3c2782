//! Picks one event of each request, in bounded memory.
//!
//! A request is logged when it arrives, when a long response starts, and when it ends. The first of these comes
//! before impersonation and authorization, and so knows neither the real user nor the answer. Log services
//! do not keep that order, and some give the newest first.

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;

use super::event::Event;

/// How many open requests are remembered at least. kube-apiserver rarely has a tenth of that.
const OPEN_GENERATION: usize = 200_000;
/// The same for requests that have ended. The stages of a short request lie close together in either order.
const ENDED_GENERATION: usize = 14_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Received,
    Answered,
    Ended,
}

/// The last stage seen of each request. To bound memory it keeps two generations, and drops the older whenever the
/// newer has `SIZE` entries.
#[derive(Default)]
struct Memory<const SIZE: usize> {
    recent: FxHashMap<u64, Stage>,
    older: FxHashMap<u64, Stage>,
}

#[derive(Default)]
pub(super) struct OpenRequests {
    hasher: RandomState,
    open: Memory<OPEN_GENERATION>,
    ended: Memory<ENDED_GENERATION>,
    /// Received, and not seen again so far.
    pub(super) unfinished: u64,
}

impl OpenRequests {
    /// Whether this is the event by which its request is answered.
    pub(super) fn counts(&mut self, event: &Event<'_>) -> bool {
        if event.audit_id.is_empty() {
            return event.stage != "RequestReceived";
        }
        // A client may choose its own audit ID, and use it again.
        let key = self.hasher.hash_one((&event.audit_id, &event.request_received_timestamp));
        let before = self.open.take(key).or_else(|| self.ended.take(key));
        let (now, counts) = match (event.stage.as_ref(), before) {
            ("RequestReceived", _) => (before.unwrap_or(Stage::Received), false),
            ("ResponseStarted", Some(Stage::Ended)) => (Stage::Ended, false),
            ("ResponseStarted", _) => (Stage::Answered, before != Some(Stage::Answered)),
            _ => (Stage::Ended, before != Some(Stage::Answered)),
        };
        self.unfinished += u64::from(now == Stage::Received);
        self.unfinished -= u64::from(before == Some(Stage::Received));
        // A watch that ends before it has started is being read backwards, and its start is still far off.
        if now != Stage::Ended || (before.is_none() && event.is_long_running()) {
            self.open.put(key, now);
        } else {
            self.ended.put(key, now);
        }
        counts
    }
}

impl<const SIZE: usize> Memory<SIZE> {
    fn take(&mut self, key: u64) -> Option<Stage> {
        self.recent.remove(&key).or_else(|| self.older.remove(&key))
    }

    fn put(&mut self, key: u64, stage: Stage) {
        if self.recent.len() >= SIZE {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.insert(key, stage);
    }
}

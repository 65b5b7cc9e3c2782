//! One limit on the memory that clients can make the process hold without finishing anything.
//!
//! Each connection and each request has a [`Claim`], which estimates how much it holds. A full budget never refuses a
//! newcomer, since whoever filled it could then keep everyone out. It sheds older claims instead. Claims are grouped by
//! listener, kind and size, and in the group that holds the most, the claim that has gone longest without progress is
//! shed first. A flood therefore sheds its own members, and a good client that looks just like them is safe as long as
//! it keeps sending.
//!
//! The same claims say which answers are waiting to be read, so [`Budget::sweep`] ends the clients that never read.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;
use tokio::task::AbortHandle;

use crate::telemetry::Quiet;
use crate::telemetry::metrics::{SHED, STALLED};

const MAX_BYTES: usize = 96 << 20;
/// How long a client may leave an answer unread, before and after it has logged in.
const ANONYMOUS_STALL: Duration = Duration::from_secs(10);
const AUTHENTICATED_STALL: Duration = Duration::from_secs(60);
/// How long an HTTP/2 stream that was reset may keep its data before its whole connection is closed.
const RESET_GRACE: Duration = Duration::from_secs(2);
/// What a stalled answer holds besides its unsent data, such as its connection to the cluster.
const STALLED_BYTES: usize = 96 << 10;
/// While this much of an answer is unsent, no more of it is fetched. hyper alone would queue four times as much.
const MAX_UNSENT_BYTES: usize = 64 << 10;
/// Receiving this much counts as progress. A client that trickles single bytes makes none.
const PROGRESS_BYTES: usize = 16 << 10;
/// Unfinished work that has stood still for this long weighs more, so that it goes before a burst that is making progress.
const STALE: Duration = Duration::from_secs(1);
const STALE_WEIGHT: usize = 4;

/// Shared by all listeners, because they share the process's memory and file descriptors.
pub(super) static BUDGET: LazyLock<Budget> =
    LazyLock::new(|| Budget::new(MAX_BYTES, crate::system::open_file_limit().unwrap_or(usize::MAX)));

pub(super) struct Budget {
    limit: usize,
    /// The least that an unauthenticated connection is charged, so that such connections get at most half of the file
    /// descriptors.
    pub(super) min_connection_bytes: usize,
    claims: Mutex<Slab<Shared>>,
    /// The sum of the claims that have not been shed.
    live: AtomicUsize,
    /// The sum of those that have, but whose tasks have not yet run and freed their memory.
    leaving: AtomicUsize,
    last_sweep: Mutex<Instant>,
    warnings: Quiet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A connection that cannot carry a request yet.
    Handshake,
    /// Anything else unfinished from a client that has not logged in.
    Anonymous,
    /// Such a client's connection between two requests.
    Idle,
    /// Anything from a client that has logged in.
    Authenticated,
}

/// What holds the memory. A few bytes can make an HTTP/2 head large, so heads must not be able to push out bodies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Connection,
    Head,
    Body,
}

type Shared = Arc<Mutex<State>>;

struct State {
    /// Tells the listeners apart.
    port: u16,
    kind: Kind,
    part: Part,
    bytes: usize,
    /// When it began, or last made progress.
    since: Instant,
    received_since: usize,
    /// Bytes that wait for the client to read.
    unsent: usize,
    /// Some of them have left since the last sweep.
    has_moved: bool,
    stalled_since: Option<Instant>,
    is_shed: bool,
    waker: Option<Waker>,
    /// The claim of a request's connection.
    connection: Option<Shared>,
    /// A request whose answer has begun can no longer be refused, so shedding it closes its connection.
    is_answered: bool,
    /// The task of an HTTP/2 stream. Aborting it resets that stream alone.
    task: Option<AbortHandle>,
}

impl State {
    fn charge(&self) -> usize {
        // A buffer can be twice as large as the data in it.
        let unsent = 2 * self.unsent;
        match (self.kind, self.stalled_since) {
            // A user's download is not limited for as long as it moves.
            (Kind::Authenticated, None) => self.bytes,
            (Kind::Authenticated, Some(_)) => self.bytes + unsent + STALLED_BYTES,
            (Kind::Handshake | Kind::Anonymous | Kind::Idle, _) => self.bytes + unsent,
        }
    }

    fn receive(&mut self, bytes: usize) {
        self.received_since += bytes;
        if self.received_since >= PROGRESS_BYTES {
            (self.since, self.received_since) = (Instant::now(), 0);
        }
    }

    fn set_unsent(&mut self, unsent: usize) {
        if self.unsent == 0 || unsent < self.unsent {
            (self.has_moved, self.stalled_since) = (true, None);
        }
        if self.unsent >= MAX_UNSENT_BYTES && unsent < MAX_UNSENT_BYTES {
            self.waker.take().into_iter().for_each(Waker::wake);
        }
        self.unsent = unsent;
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Budget {
    pub(super) fn new(limit: usize, open_files: usize) -> Self {
        Self {
            limit,
            min_connection_bytes: limit / (open_files / 2).max(1),
            claims: Mutex::default(),
            live: AtomicUsize::new(0),
            leaving: AtomicUsize::new(0),
            last_sweep: Mutex::new(Instant::now()),
            warnings: Quiet::new(),
        }
    }

    /// The claim of a new connection.
    pub(super) fn claim(&'static self, port: u16) -> Claim {
        self.claim_within(port, Instant::now(), None)
    }

    fn claim_within(&'static self, port: u16, since: Instant, connection: Option<Shared>) -> Claim {
        let state = Arc::new(Mutex::new(State {
            port,
            kind: Kind::Anonymous,
            part: if connection.is_some() { Part::Head } else { Part::Connection },
            bytes: 0,
            since,
            received_since: 0,
            unsent: 0,
            has_moved: false,
            stalled_since: None,
            is_shed: false,
            waker: None,
            connection,
            is_answered: false,
            task: None,
        }));
        Claim { budget: self, key: lock(&self.claims).insert(Arc::clone(&state)), state }
    }

    /// Whether readers must let the tasks of shed claims run first. Otherwise a flood would take memory faster than it
    /// is given back.
    pub(super) fn is_crowded(&self) -> bool {
        let leaving = self.leaving.load(Relaxed);
        leaving > 0 && leaving + self.live.load(Relaxed) > self.limit + self.limit / 16
    }

    /// Whether claims are being shed, or are about to be.
    pub(super) fn is_nearly_full(&self) -> bool {
        self.live.load(Relaxed) > self.limit - self.limit / 8
    }

    /// Sweeps at most once in each `interval`, however many listeners call it. Two sweeps in quick succession would
    /// mistake a slow client for a stalled one.
    pub(super) fn sweep_if_due(&self, now: Instant, interval: Duration) {
        let mut last = lock(&self.last_sweep);
        if now.duration_since(*last) >= interval {
            *last = now;
            self.sweep(now);
        }
    }

    /// Ends the answers that have been left unread for too long.
    fn sweep(&self, now: Instant) {
        for (_, claim) in lock(&self.claims).iter() {
            let must_close = self.change(claim, |state| {
                if state.unsent == 0 || state.is_shed || std::mem::take(&mut state.has_moved) {
                    return false;
                }
                let since = *state.stalled_since.get_or_insert(now);
                state.since = since;
                let patience = if state.kind == Kind::Authenticated { AUTHENTICATED_STALL } else { ANONYMOUS_STALL };
                let Some(overdue) = now.duration_since(since).checked_sub(patience) else { return false };
                match state.task.as_ref().filter(|_| state.kind == Kind::Authenticated && overdue < RESET_GRACE) {
                    // The user's other streams on this connection may be healthy watches.
                    Some(task) if !task.is_finished() => {
                        task.abort();
                        STALLED.inc();
                        false
                    }
                    Some(_) => false,
                    None => true,
                }
            });
            if must_close && self.end(claim) {
                STALLED.inc();
            }
        }
        self.keep_within_limit();
    }

    /// Changes a claim, and keeps the sums in step with it.
    fn change<T>(&self, claim: &Shared, change: impl FnOnce(&mut State) -> T) -> T {
        let sum_of = |is_shed| if is_shed { &self.leaving } else { &self.live };
        let mut state = lock(claim);
        let before = (state.is_shed, state.charge());
        let result = change(&mut state);
        match (before, (state.is_shed, state.charge())) {
            (before, after) if before == after => {}
            // The sum wraps around, so adding the wrapped difference also subtracts.
            ((was_shed, old), (is_shed, new)) if was_shed == is_shed => {
                sum_of(is_shed).fetch_add(new.wrapping_sub(old), Relaxed);
            }
            ((was_shed, old), (is_shed, new)) => {
                sum_of(was_shed).fetch_sub(old, Relaxed);
                sum_of(is_shed).fetch_add(new, Relaxed);
            }
        }
        result
    }

    fn keep_within_limit(&self) {
        if self.live.load(Relaxed) > self.limit {
            self.make_room();
        }
    }

    /// Sheds a little more than it must, so that a flood does not cause one pass over all claims for each read.
    fn make_room(&self) {
        let (claims, now) = (lock(&self.claims), Instant::now());
        let mut classes = BTreeMap::<_, (usize, Vec<_>)>::new();
        for (_, claim) in claims.iter() {
            let state = lock(claim);
            let Some(magnitude) = state.charge().checked_ilog(4).filter(|_| !state.is_shed) else { continue };
            let is_stale = state.kind != Kind::Idle && now.duration_since(state.since) > STALE;
            let weight = state.charge() * if is_stale { STALE_WEIGHT } else { 1 };
            let (total, members) = classes.entry((state.port, state.kind, state.part, magnitude)).or_default();
            *total += weight;
            members.push((state.since, weight, claim));
        }
        classes.values_mut().for_each(|(_, members)| members.sort_by_key(|(since, ..)| Reverse(*since)));
        while self.live.load(Relaxed) > self.limit - self.limit / 16
            && let Some((total, members)) = classes.values_mut().max_by_key(|(total, _)| *total)
            && let Some((_, weight, claim)) = members.pop()
        {
            *total -= weight;
            if self.end(claim) {
                SHED.inc();
            }
        }
        drop(claims);
        if let Some(unlogged) = self.warnings.admit(()) {
            let limit = self.limit >> 20;
            tracing::warn!(unlogged, "clients hold {limit} MiB in unfinished requests, so the oldest are being shed");
        }
    }

    /// Sheds a claim and wakes its task. Returns false if it had been shed already, or no longer holds anything.
    fn end(&self, claim: &Shared) -> bool {
        let (is_news, is_answered, connection) = self.change(claim, |state| {
            // On another thread, a user may just have logged in or read on.
            let is_news = !state.is_shed && state.charge() > 0;
            state.is_shed |= is_news;
            state.waker.take().into_iter().for_each(Waker::wake);
            (is_news, state.is_answered, state.connection.clone())
        });
        let Some(connection) = connection.filter(|_| is_news) else { return is_news };
        self.change(&connection, |state| {
            // A connection that cannot be written to cannot carry a refusal either.
            if !is_answered && state.unsent == 0 {
                return true;
            }
            state.waker.take().into_iter().for_each(Waker::wake);
            !std::mem::replace(&mut state.is_shed, true)
        })
    }
}

/// What one connection or request holds. Dropping it gives that back.
pub(super) struct Claim {
    pub(super) budget: &'static Budget,
    key: usize,
    state: Shared,
}

impl Claim {
    /// The claim of a new request on this connection.
    pub(super) fn for_request(&self) -> Self {
        let now = Instant::now();
        let port = {
            let mut connection = lock(&self.state);
            connection.since = now;
            connection.port
        };
        self.budget.claim_within(port, now, Some(Arc::clone(&self.state)))
    }

    pub(super) fn set(&self, kind: Kind, bytes: usize) {
        self.change(|state| {
            // The time that a connection spent idle is no part of the age of what it begins now.
            let was_idle = state.kind == Kind::Idle || state.kind == Kind::Authenticated && state.bytes == 0;
            if was_idle && kind != Kind::Idle {
                state.since = Instant::now();
            }
            if state.part == Part::Connection {
                state.receive(bytes.saturating_sub(state.bytes));
            }
            (state.kind, state.bytes) = (kind, bytes);
        });
    }

    pub(super) fn grow(&self, bytes: usize) {
        self.change(|state| state.bytes += bytes);
    }

    /// Notes that more of a request's body has arrived.
    pub(super) fn receive(&self, bytes: usize) {
        let mut state = lock(&self.state);
        if state.received_since + bytes >= PROGRESS_BYTES {
            state.part = Part::Body;
        }
        state.receive(bytes);
    }

    /// Stops counting a request whose caller has logged in. It is no longer refused, even if it has just been shed.
    pub(super) fn waive(&self) {
        self.change(|state| (state.kind, state.bytes, state.is_shed) = (Kind::Authenticated, 0, false));
    }

    /// The request has its answer. From now on it holds that, and `bytes` more if its caller is a stranger.
    pub(super) fn answer(&self, bytes: usize) {
        self.change(|state| {
            state.bytes = if state.kind == Kind::Authenticated { 0 } else { bytes };
            (state.is_answered, state.is_shed, state.waker) = (true, false, None);
        });
    }

    /// Changes how many bytes wait for the client. Fewer than before means that the client is reading.
    pub(super) fn change_unsent(&self, change: impl FnOnce(usize) -> usize) {
        self.change(|state| state.set_unsent(change(state.unsent)));
    }

    /// Ready while the answer may be given another piece.
    pub(super) fn poll_room(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.unsent < MAX_UNSENT_BYTES {
            return Poll::Ready(());
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    pub(super) fn set_task(&self, task: AbortHandle) {
        lock(&self.state).task = Some(task);
    }

    /// Ready once it has been shed. Only the task that asked last is woken.
    pub(super) fn poll_shed(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.is_shed {
            return Poll::Ready(());
        }
        if !state.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            state.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.budget.change(&self.state, change);
        self.budget.keep_within_limit();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.budget.claims).try_remove(self.key);
        self.budget.change(&self.state, |state| (state.bytes, state.unsent, state.stalled_since) = (0, 0, None));
    }
}

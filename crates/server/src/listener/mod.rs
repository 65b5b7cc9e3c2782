//! Accepts connections and serves HTTP on them, within limits, until it is told to drain.
//!
//! # Why a stranger cannot stop the server
//!
//! - Whatever a client can make the process hold before it logs in counts against one [`BUDGET`]: its connection, its
//!   unfinished handshake, heads and bodies, and the answers that it does not read.
//! - A full budget sheds the oldest of what fills it, so a newcomer always finds room.
//! - Each of those states also has a time limit.

mod bind;
mod budget;
mod connection;
mod frames;
mod peer;
pub(crate) mod response;
mod socket;
mod status;
#[cfg(test)]
mod tests;
mod ticket;
pub(crate) mod tls;
mod usage;
mod woken;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
pub(crate) use bind::bind;
use budget::BUDGET;
use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use keelgate_cluster::MAX_HEAD_BYTES;
use peer::ConnectionUsage;
pub(crate) use peer::Peer;
use rustls::ServerConfig;
use socket::Socket;
pub(crate) use status::Status;
pub(crate) use ticket::Ticket;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

use crate::telemetry::Quiet;

const LIMITS: Limits =
    Limits { connections: 16_384, first_request: Duration::from_secs(10), idle: Duration::from_secs(120) };
/// On average, while the budget is nearly full.
const ACCEPTS_IN_A_TURN: u8 = 8;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Limits {
    /// Further ones wait in the kernel's queue. The budget keeps strangers from taking them all.
    connections: u32,
    first_request: Duration,
    /// Go's clients drop an idle connection after 90 s, and must be the first to.
    idle: Duration,
}

/// Answers the requests of one listener. Each request has an `Arc<Peer>` and an `Arc<Ticket>` as extensions.
pub(crate) trait Handler: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Send + Unpin;

    fn handle(&self, request: Request<Incoming>) -> impl Future<Output = Response<Self::Body>> + Send;
}

/// Turns true when the server starts to shut down.
pub(crate) type Draining = watch::Receiver<bool>;

pub(crate) struct Listener<H> {
    handler: H,
    /// Read for each connection, so that a new certificate needs no restart. None for plain HTTP.
    tls: Option<Arc<ArcSwap<ServerConfig>>>,
    draining: Draining,
    limits: Limits,
    warnings: Quiet<&'static str>,
}

impl<H: Handler> Listener<H> {
    pub(crate) fn new(handler: H, tls: Option<Arc<ArcSwap<ServerConfig>>>, draining: Draining) -> Self {
        Self { handler, tls, draining, limits: LIMITS, warnings: Quiet::new() }
    }

    /// Serves until the drain starts, and then until every connection has ended.
    pub(crate) async fn run(self, socket: TcpListener) {
        let sweep = async {
            loop {
                sleep(SWEEP_INTERVAL).await;
                BUDGET.sweep_if_due(Instant::now(), SWEEP_INTERVAL);
            }
        };
        tokio::select! {
            () = Arc::new(self).accept_until_drained(socket) => {}
            () = sweep => {}
        }
    }

    async fn accept_until_drained(self: Arc<Self>, socket: TcpListener) {
        let port = socket.local_addr().map_or(0, |address| address.port());
        let slots = Arc::new(Semaphore::new(self.limits.connections as usize));
        // Those that wait in the queue have connected, and are served even if the drain has begun. The queue is finite,
        // but a flood can keep it from ever being empty.
        let mut late_arrivals = 0..bind::BACKLOG;
        while !*self.draining.borrow() || late_arrivals.next().is_some() {
            let (slot, stream, address) = tokio::select! {
                biased;
                Some(accepted) = self.accept(&socket, &slots) => accepted,
                () = self.drain_started() => break,
            };
            let account = ConnectionUsage::new(&BUDGET, port, slot);
            tokio::spawn(Arc::clone(&self).connection(Socket::new(stream, Arc::clone(&account)), address, account));
            // Accepting faster than connections are read would only move the kernel's queue into the process.
            if BUDGET.is_nearly_full() && fastrand::u8(..ACCEPTS_IN_A_TURN) == 0 {
                tokio::task::yield_now().await;
            }
        }
        drop(socket);
        let _all_free = slots.acquire_many(self.limits.connections).await;
    }

    async fn accept(
        &self,
        socket: &TcpListener,
        slots: &Arc<Semaphore>,
    ) -> Option<(OwnedSemaphorePermit, TcpStream, SocketAddr)> {
        let slot = Arc::clone(slots).acquire_owned().await.ok()?;
        loop {
            match socket.accept().await {
                Ok((stream, address)) => return Some((slot, stream, address)),
                // The client left while it was in the queue.
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    // Most likely the process is out of file descriptors, which only time can mend.
                    if let Some(unlogged) = self.warnings.admit("accept") {
                        tracing::warn!(%error, unlogged, "cannot accept a connection");
                    }
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn drain_started(&self) {
        let _ = self.draining.clone().wait_for(|draining| *draining).await;
    }
}

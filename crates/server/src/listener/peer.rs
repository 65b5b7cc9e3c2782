//! The other end of a connection.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use http::HeaderValue;
use rustls::pki_types::CertificateDer;
use tokio::sync::OwnedSemaphorePermit;

use super::budget::{Budget, Claim, Kind, lock};
use super::usage::Usage;
use crate::login::Login;

/// What keeping one certificate costs besides its bytes.
const CERTIFICATE_BYTES: usize = 64;

/// Each request carries it as an extension.
pub(crate) struct Peer {
    /// Its IP address.
    pub(crate) address: HeaderValue,
    pub(crate) certificates: Vec<CertificateDer<'static>>,
    /// The login that the certificates were verified as, with the generation of the client CA that verified them.
    pub(crate) login: Mutex<Option<(u64, Arc<Login>)>>,
    pub(super) account: Arc<ConnectionUsage>,
}

impl Peer {
    pub(super) fn new(
        address: SocketAddr,
        certificates: Vec<CertificateDer<'static>>,
        account: Arc<ConnectionUsage>,
    ) -> Arc<Self> {
        let address = address.ip().to_canonical().to_string().try_into().unwrap_or(HeaderValue::from_static("unknown"));
        // rustls keeps a copy of its own.
        let bytes = certificates.iter().map(|certificate| 2 * (certificate.len() + CERTIFICATE_BYTES)).sum();
        account.update(|usage| usage.keep_certificates(bytes));
        Arc::new(Self { address, certificates, login: Mutex::default(), account })
    }
}

/// A connection's slot and its share of the memory budget. The socket owns it, so an upgraded connection still counts.
pub(super) struct ConnectionUsage {
    pub(super) claim: Claim,
    /// The estimate, with the kind and the bytes that were last charged to the claim.
    usage: Mutex<(Usage, (Kind, usize))>,
    /// A request has arrived since this was last cleared.
    pub(super) is_active: AtomicBool,
    /// The connection's task has been polled anew since this was last cleared.
    pub(super) is_new_turn: AtomicBool,
    _slot: OwnedSemaphorePermit,
}

impl ConnectionUsage {
    pub(super) fn new(budget: &'static Budget, port: u16, slot: OwnedSemaphorePermit) -> Arc<Self> {
        let account = Arc::new(Self {
            claim: budget.claim(port),
            usage: Mutex::new((Usage::default(), (Kind::Anonymous, 0))),
            is_active: AtomicBool::new(false),
            is_new_turn: AtomicBool::new(false),
            _slot: slot,
        });
        account.update(|_| {});
        account
    }

    /// Changes or reads the usage, and brings the claim up to date.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Usage) -> T) -> T {
        let (usage, claimed) = &mut *lock(&self.usage);
        let result = change(usage);
        let least = if usage.is_logged_in { 0 } else { self.claim.budget.min_connection_bytes };
        let (kind, bytes) = (usage.kind(), usage.bytes().max(least));
        if (kind, bytes) != std::mem::replace(claimed, (kind, bytes)) {
            self.claim.set(kind, bytes);
        }
        result
    }

    /// Says whether the socket has refused a write.
    pub(super) fn set_blocked(&self, is_blocked: bool) {
        let unsent = self.update(|usage| {
            usage.is_blocked = is_blocked;
            usage.unsent()
        });
        self.claim.change_unsent(|_| unsent);
    }

    /// Runs `work` in the connection's task, and gives it up if the connection is shed.
    pub(super) async fn unless_shed(&self, mut work: Pin<&mut impl Future<Output = ()>>) {
        poll_fn(|context| {
            if self.claim.poll_shed(context).is_ready() {
                return Poll::Ready(());
            }
            self.is_new_turn.store(true, Relaxed);
            work.as_mut().poll(context)
        })
        .await;
    }
}

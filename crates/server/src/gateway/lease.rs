//! Ends an open watch, log or tunnel once its caller could no longer open it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use keelgate_access::{Decision, Request};
use tokio::sync::watch;
use tokio::time::sleep;

use super::caller::Credential;
use super::inbound::Inbound;
use super::shell::pod_subresource;
use super::{Gateway, permit};

/// How often the credential is checked again, for a mapping, key or CA that has been withdrawn.
const LOGIN_INTERVAL: Duration = Duration::from_secs(5);
/// How late a stream may end after the wall clock has jumped, as it does when a laptop wakes.
const CLOCK_INTERVAL: Duration = Duration::from_secs(5);

/// Why a lease ended.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Expired,
    SessionLimit,
    Denied,
    Withdrawn,
}

impl Cause {
    fn label(self) -> &'static str {
        match self {
            Self::Expired | Self::SessionLimit => "expired",
            Self::Denied => "denied",
            Self::Withdrawn => "withdrawn",
        }
    }

    /// For the user.
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::Expired => "the credential that opened it has expired",
            Self::SessionLimit => "its token has expired, and the gateway's sessionLimit has passed since",
            Self::Denied => "a rule now denies it. Run the command again to see which",
            Self::Withdrawn => "the login that opened it has been withdrawn or changed",
        }
    }
}

#[derive(Clone)]
pub(super) struct Lease {
    gateway: Arc<Gateway>,
    credential: Credential,
    request: Arc<Request>,
    reloads: watch::Receiver<()>,
    /// No later than the guards' first check, so that a rule that expires during it is not missed.
    opened: Timestamp,
    /// How long it may outlast its credential.
    grace: Duration,
}

impl Lease {
    pub(super) fn new(gateway: &Arc<Gateway>, credential: Credential, inbound: &Inbound) -> Self {
        let mut reloads = gateway.reloads.clone();
        reloads.mark_unchanged();
        let is_session = inbound.client_upgrade.is_some()
            && matches!(pod_subresource(&inbound.request.action), Some("exec" | "attach" | "portforward"));
        let grace = if is_session { gateway.login_method.session_limit(&credential) } else { Duration::ZERO };
        Self {
            gateway: Arc::clone(gateway),
            credential,
            request: Arc::clone(&inbound.request),
            reloads,
            opened: Timestamp::now(),
            grace,
        }
    }

    /// Clients resume a watch that ends, and so one may end at any time.
    pub(super) fn is_watch(&self) -> bool {
        self.request.action.verb() == "watch"
    }

    /// None for a watch that only makes way for a shutdown.
    pub(super) async fn ended(self) -> Option<Cause> {
        let (gateway, mut draining) = (&self.gateway, self.gateway.draining.clone());
        let cause = tokio::select! {
            biased;
            () = self.expired() => if self.grace.is_zero() { Cause::Expired } else { Cause::SessionLimit },
            () = self.denied() => Cause::Denied,
            () = self.login_withdrawn() => Cause::Withdrawn,
            // A watch is ended at once, and its client reconnects to another replica. Other requests get the drain
            // period to finish.
            _ = draining.wait_for(|draining| *draining), if self.is_watch() => return None,
        };
        gateway.own_metrics.record_revocation(cause.label());
        let Request { identity, action } = &*self.request;
        tracing::info!(user = identity.user, request = %action, cause = cause.label(), "ended an open request");
        Some(cause)
    }

    async fn expired(&self) {
        let expires = self.credential.login.expires;
        wait_until(expires.checked_add(self.grace).unwrap_or(expires)).await;
    }

    /// The guards are asked again after each reload, and whenever one of their Allows expires.
    async fn denied(&self) {
        let (mut reloads, mut checked) = (self.reloads.clone(), self.opened);
        loop {
            let expiry = self.gateway.authorization.load().next_expiry(checked);
            tokio::select! {
                Ok(()) = reloads.changed() => {}
                () = wait_until(expiry.map_or_else(SystemTime::now, SystemTime::from)), if expiry.is_some() => {}
                else => return std::future::pending().await,
            }
            checked = Timestamp::now();
            let authorization = self.gateway.authorization.load_full();
            if Box::pin(permit::check(&authorization.guards, &self.request)).await.0.decision() == Decision::Deny {
                return;
            }
        }
    }

    async fn login_withdrawn(&self) {
        let method = &self.gateway.login_method;
        let session = if self.grace.is_zero() { None } else { Box::pin(method.session(&self.credential)).await };
        loop {
            sleep(LOGIN_INTERVAL).await;
            if !Box::pin(method.still_admits(&self.credential, session.as_ref())).await {
                return;
            }
        }
    }
}

/// Sleeps in steps, since the wall clock can jump and the timer's cannot.
async fn wait_until(instant: SystemTime) {
    while let Ok(left) = instant.duration_since(SystemTime::now()) {
        sleep(left.min(CLOCK_INTERVAL)).await;
    }
}

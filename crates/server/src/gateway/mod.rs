//! The gateway: logs a caller in, runs the guards, and forwards under impersonation.
//!
//! # Why a request cannot get round the guards
//!
//! - It is read once, into an [`Inbound`], and what is forwarded is built from that. A target that kube-apiserver
//!   could read another way is refused.
//! - [`Upstream::forward`] consumes a [`Permit`], which only the guards can make, and which owns the request.
//! - The identity headers are added last, from an [`Impersonation`], which for a login cannot be empty. The client's
//!   own are refused or removed before.
//! - The gateway only subtracts: the cluster still authorizes whatever is forwarded.

mod body;
mod caller;
pub(crate) mod certificates;
mod inbound;
mod lease;
pub(crate) mod metrics;
mod permit;
mod pool;
mod record;
mod refusal;
pub mod scope;
mod self_review;
mod shell;
mod tunnel;
pub(crate) mod upstream;

use std::sync::Arc;

use arc_swap::ArcSwap;
use body::ResponseBody;
use caller::Caller;
pub(crate) use caller::{LoginMethod, Logins};
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use inbound::Inbound;
use lease::Lease;
use metrics::GatewayMetrics;
use permit::Permit;
use record::Record;
use refusal::Refusal;
use scope::Confiner;
use shell::Shell;
use tokio::sync::watch;
use tunnel::Tunnel;
use upstream::Upstream;

use crate::decide::Authorization;
use crate::listener::{Draining, Handler, Ticket};
use crate::telemetry::Metrics;
use crate::telemetry::audit::AuditLog;

pub(crate) struct Gateway {
    pub(crate) login_method: LoginMethod,
    /// Set if this gateway is a scope's proxy, and confines requests to one namespace.
    pub(crate) confiner: Option<Arc<Confiner>>,
    pub(crate) authorization: Arc<ArcSwap<Authorization>>,
    /// Ticks when `authorization` has been replaced.
    pub(crate) reloads: watch::Receiver<()>,
    pub(crate) upstream: Arc<ArcSwap<Upstream>>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) own_metrics: GatewayMetrics,
    pub(crate) audit: Option<AuditLog>,
    pub(crate) draining: Draining,
}

impl Handler for Arc<Gateway> {
    type Body = ResponseBody;

    async fn handle(&self, request: Request<Incoming>) -> Response<ResponseBody> {
        // This is the one answer that needs no login. It is fixed text, and nothing is forwarded.
        if let LoginMethod::Logins(Logins { advertised: Some(json), .. }) = &self.login_method
            && request.method() == http::Method::GET
            && request.uri().path() == "/.well-known/keelgate-login"
        {
            return crate::listener::response::whole(StatusCode::OK, "application/json", json.clone()).map(Into::into);
        }
        if let Some(audit) = &self.audit {
            audit.pace().await;
        }
        let mut record = Record::begin(self, &request);
        let has_http1_body = request.version() < Version::HTTP_2 && !request.body().is_end_stream();
        let (mut response, lease) = self.pass(request, &mut record).await.unwrap_or_else(|refusal| {
            record.refused(&refusal);
            let refusal = match &self.confiner {
                Some(confiner) => confiner.refuse(record.request(), refusal),
                None => refusal,
            };
            let mut response = refusal.into_response(record.request()).map(ResponseBody::from);
            if has_http1_body {
                // An unread body ends the connection, and a client that is not told loses its next request on it.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            (response, None)
        });
        record.answered(&mut response);
        match lease {
            None => {}
            Some(Open::Stream(lease)) => response.body_mut().lease(lease, record.keep_open()),
            Some(Open::Tunnel(lease, tunnel)) => drop(tokio::spawn(tunnel.run(lease, record.keep_open()))),
        }
        response
    }
}

/// What goes on after the response's head.
enum Open {
    Stream(Lease),
    Tunnel(Lease, Tunnel),
}

impl Gateway {
    async fn pass(
        self: &Arc<Self>,
        request: Request<Incoming>,
        record: &mut Record,
    ) -> Result<(Response<ResponseBody>, Option<Open>), Refusal> {
        let caller: Caller = self.login_method.admit(&request).await?;
        record.admitted(&caller);
        if let Some(ticket) = request.extensions().get::<Arc<Ticket>>() {
            ticket.trust_request();
        }
        let (mut inbound, credential) = Inbound::read(request, caller, record.audit_id())?;
        record.asks(&inbound.request);
        // Taken before the check, so that a reload during it is not missed.
        let lease = inbound.is_long_running().then(|| Lease::new(self, credential, &inbound));
        let client_end = inbound.client_upgrade.take();
        let is_kubectl = client_end.is_some() && shell::is_kubectl(&inbound.headers);
        let self_review = self_review::prepare(&mut inbound);

        let (authorization, upstream) = (self.authorization.load_full(), self.upstream.load_full());
        let request = Arc::clone(&inbound.request);
        let (permit, list_filter) = Permit::obtain(inbound, self, &authorization.guards, &upstream, record).await?;
        let response = upstream.forward(permit).await?;
        let mut response = match &self.confiner {
            Some(confiner) => Box::pin(confiner.pass_back(&request, response, list_filter, &upstream)).await?,
            None => response.map(ResponseBody::from),
        };

        if let (StatusCode::SWITCHING_PROTOCOLS, Some(lease)) = (response.status(), lease.as_ref()) {
            let tunnel = Tunnel {
                client: client_end.ok_or(Refusal::UnaskedUpgrade)?,
                server: hyper::upgrade::on(&mut response),
                shell: Shell::of(&request.action, is_kubectl, response.headers()),
            };
            return Ok((response.map(|_| ResponseBody::default()), Some(Open::Tunnel(lease.clone(), tunnel))));
        }
        if client_end.is_some() {
            // The client may already be sending in the other protocol, which must not be read as further requests.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        match self_review {
            Some(kind) if response.status().is_success() => {
                let amended = Box::pin(self_review::amend(kind, response, &request.identity, self)).await?;
                Ok((amended.map(ResponseBody::from), None))
            }
            _ if response.status() == StatusCode::SWITCHING_PROTOCOLS => Err(Refusal::UnaskedUpgrade),
            _ => Ok((response, lease.map(Open::Stream))),
        }
    }
}

//! The webhook listener's routes, which kube-apiserver calls.

pub mod compat;
mod token_review;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use keelgate_access::Identity;
use keelgate_access::review::{self, MAX_REVIEW_BYTES, Review, ReviewError};
use keelgate_document::with_causes;
use token_review::{MalformedTokenReview, TokenReview};

use crate::decide::Authorization;
use crate::listener::response::{self, WholeResponse};
use crate::listener::{Handler, Peer, Ticket};
use crate::login::{Authenticators, LoginError};
use crate::telemetry::Metrics;
use crate::telemetry::audit::{AuditLog, Event, notes};

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// What keeping one string of a review costs besides its bytes.
const PARSED_STRING_BYTES: usize = 64;

pub(crate) struct Webhook {
    pub(crate) authenticators: Arc<Authenticators>,
    pub(crate) authorization: Arc<ArcSwap<Authorization>>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) audit: Option<AuditLog>,
}

/// Why a request gets no decision. kube-apiserver applies its failure policy to each of these.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no such route: use /authorize, /authorize/POLICY or /authenticate")]
    Route,
    #[error("no Policy is named {0:?}")]
    Policy(String),
    #[error("a review must be sent with POST")]
    Method,
    #[error("the body is larger than the limit of {} MiB", MAX_REVIEW_BYTES >> 20)]
    TooLarge,
    #[error("the body did not arrive within {BODY_TIMEOUT:?}")]
    Slow,
    #[error("the body broke off")]
    Broken(#[source] hyper::Error),
    #[error(transparent)]
    Review(#[from] ReviewError),
    #[error(transparent)]
    TokenReview(#[from] MalformedTokenReview),
    #[error(transparent)]
    Login(LoginError),
    #[error("cannot write the answer")]
    Encoding(#[from] serde_json::Error),
}

impl Refusal {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Route | Self::Policy(_) => StatusCode::NOT_FOUND,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Slow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken(_) | Self::Review(_) | Self::TokenReview(_) => StatusCode::BAD_REQUEST,
            Self::Login(LoginError::Throttled(_)) => StatusCode::TOO_MANY_REQUESTS,
            Self::Login(_) => StatusCode::BAD_GATEWAY,
            Self::Encoding(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl Handler for Webhook {
    type Body = Full<Bytes>;

    async fn handle(&self, request: Request<Incoming>) -> WholeResponse {
        self.route(request).await.unwrap_or_else(|refusal| {
            self.metrics.record_bad_request("webhook", refusal.status());
            match refusal {
                Refusal::Login(_) => response::retryable_failure(refusal.status(), &with_causes(&refusal)),
                _ => response::failure(refusal.status(), &with_causes(&refusal)),
            }
        })
    }
}

impl Webhook {
    async fn route(&self, request: Request<Incoming>) -> Result<WholeResponse, Refusal> {
        let (head, body) = request.into_parts();
        let (peer, ticket) = (head.extensions.get::<Arc<Peer>>(), head.extensions.get::<Arc<Ticket>>());
        // This listener asks for a certificate only if it has a client CA, and then the handshake has verified it.
        if let Some(ticket) = ticket.filter(|_| peer.is_some_and(|peer| !peer.certificates.is_empty())) {
            ticket.trust_connection();
        }
        // Read first: a connection that is closed with its request unread loses the answer.
        let body = read_body(&head, body).await?;
        match head.uri.path() {
            "/authorize" | "/authenticate" if head.method != Method::POST => Err(Refusal::Method),
            // Boxed, so that each decision does not carry the large future of a login.
            "/authenticate" => Box::pin(self.authenticate(&body)).await,
            "/authorize" => self.authorize(None, &body, ticket).await,
            path => match path.strip_prefix("/authorize/") {
                None => Err(Refusal::Route),
                Some(_) if head.method != Method::POST => Err(Refusal::Method),
                policy => self.authorize(policy, &body, ticket).await,
            },
        }
    }

    async fn authenticate(&self, body: &[u8]) -> Result<WholeResponse, Refusal> {
        let review = TokenReview::parse(body)?;
        let answer = match self.authenticators.authenticate(&review.token).await {
            Ok(login) => review.answer(Ok(&login.identity)),
            Err(LoginError::Refused(reason)) => review.answer(Err(&reason)),
            // kube-apiserver would remember a refusal, and must not remember this.
            Err(undecided) => return Err(Refusal::Login(undecided)),
        };
        Ok(response::whole(StatusCode::OK, "application/json", answer.to_string()))
    }

    async fn authorize(
        &self,
        policy: Option<&str>,
        body: &[u8],
        ticket: Option<&Arc<Ticket>>,
    ) -> Result<WholeResponse, Refusal> {
        if let Some(audit) = &self.audit {
            audit.pace().await;
        }
        let authorization = self.authorization.load_full();
        let decider = match policy {
            None => &authorization.webhook_guards,
            Some(name) => authorization.policies.get(name).ok_or_else(|| Refusal::Policy(name.to_owned()))?,
        };
        let Review { version, request, .. } = Review::parse(body)?;
        if let Some(ticket) = ticket {
            ticket.hold(parsed_overhead(&request.identity));
        }
        let started = Instant::now();
        let trace = decider.decide(&request).await;
        let verdict = trace.verdict();
        self.metrics.record_verdict(&verdict, started.elapsed());
        if let Some(audit) = &self.audit {
            audit.write(&Event::of_review(&request, &notes(&trace, &verdict)));
        }
        Ok(response::whole(StatusCode::OK, "application/json", review::encode_answer(&verdict, version)?))
    }
}

/// Reads a whole body, which counts against the listeners' budget until the request is answered.
pub(crate) async fn read_body(head: &Parts, mut body: Incoming) -> Result<Vec<u8>, Refusal> {
    let ticket = head.extensions.get::<Arc<Ticket>>();
    let declared = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    let max_length = declared.unwrap_or(MAX_REVIEW_BYTES).min(MAX_REVIEW_BYTES);
    let mut read = pin!(async {
        // Each piece is copied, because even one byte would keep the whole buffer that it was read into.
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(piece) = frame.map_err(Refusal::Broken)?.into_data() else { continue };
            let (length, capacity) = (whole.len() + piece.len(), whole.capacity());
            if length > MAX_REVIEW_BYTES {
                return Err(Refusal::TooLarge);
            }
            if length > capacity {
                whole.reserve_exact((2 * capacity).min(max_length).max(length) - whole.len());
            }
            whole.extend_from_slice(&piece);
            if let Some(ticket) = ticket {
                ticket.took_body(piece.len());
                ticket.hold(whole.capacity() - capacity);
            }
        }
        Ok(whole)
    });
    // hyper hands over a body that came with its head at the second poll, so only a slower one needs a timer.
    let mut is_first_poll = true;
    let at_once = poll_fn(|context| match read.as_mut().poll(context) {
        Poll::Pending if std::mem::take(&mut is_first_poll) => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        progress => Poll::Ready(progress),
    });
    match at_once.await {
        Poll::Ready(result) => result,
        Poll::Pending => tokio::time::timeout(BODY_TIMEOUT, read).await.unwrap_or(Err(Refusal::Slow)),
    }
}

/// A review of many short strings takes many times its size once it is parsed, and may wait long for a remote webhook.
fn parsed_overhead(identity: &Identity) -> usize {
    let extra = identity.extra.values().map(|values| 2 + values.len());
    (identity.groups.len() + extra.sum::<usize>()) * PARSED_STRING_BYTES
}

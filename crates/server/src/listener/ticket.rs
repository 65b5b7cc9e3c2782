//! A request's share of the budget, from its head until the last byte of its answer has left.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{Request, StatusCode};
use hyper::body::{Body, Frame, SizeHint};

use super::budget::{Claim, Kind};
use super::peer::ConnectionUsage;
use super::usage::Phase;

/// A request's task and its HTTP/2 stream.
const REQUEST_BYTES: usize = 8 << 10;
/// What keeping one header field costs besides its bytes.
const FIELD_BYTES: usize = 128;

/// A request's claim on the memory budget. Handlers find it among the request's extensions.
pub(crate) struct Ticket {
    pub(super) claim: Claim,
    account: Arc<ConnectionUsage>,
}

impl Ticket {
    pub(super) fn new<B>(account: &Arc<ConnectionUsage>, request: &Request<B>) -> Arc<Self> {
        account.is_active.store(true, Relaxed);
        let is_logged_in = account.update(|usage| {
            usage.begin_request();
            usage.is_logged_in
        });
        let fields = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + FIELD_BYTES);
        let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
        let claim = account.claim.for_request();
        let kind = if is_logged_in { Kind::Authenticated } else { Kind::Anonymous };
        claim.set(kind, REQUEST_BYTES + target + fields.sum::<usize>());
        Arc::new(Self { claim, account: Arc::clone(account) })
    }

    /// The client has proved who it is, so its connection is no longer shed to make room for others.
    pub(crate) fn trust_connection(&self) {
        self.account.update(|usage| usage.is_logged_in = true);
    }

    /// The same, and this request is not shed either unless its answer is left unread.
    pub(crate) fn trust_request(&self) {
        self.trust_connection();
        self.claim.waive();
    }

    /// The handler keeps this much more until it answers.
    pub(crate) fn hold(&self, bytes: usize) {
        self.claim.grow(bytes);
    }

    /// The handler has read this much of the body, so the connection no longer holds it.
    pub(crate) fn took_body(&self, bytes: usize) {
        self.claim.receive(bytes);
        self.account.update(|usage| usage.hand_over(bytes));
    }

    pub(super) fn answer(&self, status: StatusCode) {
        self.claim.answer(REQUEST_BYTES);
        if status == StatusCode::SWITCHING_PROTOCOLS {
            self.account.update(|usage| usage.enter(Phase::Passing));
        } else if status.is_success() {
            self.account.update(|usage| usage.succeed());
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.account.update(|usage| usage.open_requests -= 1);
    }
}

/// The body of an answer, whose pieces count as unsent for as long as hyper keeps them.
pub(super) struct CountedBody<B> {
    pub(super) body: B,
    pub(super) ticket: Arc<Ticket>,
}

impl<B: Body<Data = Bytes> + Unpin> Body for CountedBody<B> {
    type Data = Piece;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Piece>, B::Error>>> {
        ready!(self.ticket.claim.poll_room(context));
        let frame = Pin::new(&mut self.body).poll_frame(context);
        frame.map_ok(|frame| {
            frame.map_data(|bytes| {
                self.ticket.claim.change_unsent(|unsent| unsent + bytes.len());
                Piece { bytes, ticket: Arc::clone(&self.ticket) }
            })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A chunk of a response. hyper advances through it as it writes, which is our only sign that HTTP/2's flow control
/// lets the stream move.
pub(super) struct Piece {
    bytes: Bytes,
    ticket: Arc<Ticket>,
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.ticket.claim.change_unsent(|unsent| unsent - count);
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if self.has_remaining() {
            self.advance(self.remaining());
        }
    }
}

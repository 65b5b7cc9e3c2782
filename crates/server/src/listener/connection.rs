//! Serves HTTP on one connection, from its handshake to its close.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::budget::lock;
use super::frames::Frames;
use super::peer::{ConnectionUsage, Peer};
use super::response::{self, WholeResponse};
use super::socket::Socket;
use super::ticket::{CountedBody, Ticket};
use super::usage::Phase;
use super::woken::when_woken;
use super::{Handler, Listener, MAX_HEAD_BYTES};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// In an HTTP/1 head. hyper's default of 100 would refuse a head that is far below the limit in bytes.
const MAX_FIELDS: usize = 512;
/// On one HTTP/2 connection.
const MAX_STREAMS: u32 = 1000;
/// For each HTTP/2 stream. It is what a client that stops reading leaves behind, besides one more piece.
const MAX_SEND_BUFFER_BYTES: usize = 64 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How long a draining connection stays open for a request that is already on its way.
const DRAIN_GRACE: Duration = Duration::from_millis(250);
/// How long an unauthenticated client with no open request gets to close its connection after we have asked it to.
const CLOSE_GRACE: Duration = Duration::from_secs(1);
/// How long a closing connection's unread input is taken in.
const LINGER: Duration = Duration::from_secs(2);
const MAX_LINGER_BYTES: u64 = 64 << 20;

type Sent<B> = CountedBody<Either<B, Full<Bytes>>>;

impl<H: Handler> Listener<H> {
    pub(super) async fn connection(
        self: Arc<Self>,
        socket: Socket,
        address: SocketAddr,
        account: Arc<ConnectionUsage>,
    ) {
        account.unless_shed(pin!(self.greet(socket, address, Arc::clone(&account)))).await;
    }

    async fn greet(self: &Arc<Self>, socket: Socket, address: SocketAddr, account: Arc<ConnectionUsage>) {
        let Some(tls) = &self.tls else {
            return self.serve(socket, Peer::new(address, Vec::new(), account), false).await;
        };
        let handshake = async {
            // A client that says nothing gets no TLS session, and so costs next to nothing.
            socket.readable().await?;
            // Boxed, so that an open connection does not keep the room that its handshake needed.
            Box::pin(TlsAcceptor::from(tls.load_full()).accept(socket)).await.map(Box::new)
        };
        let stream = tokio::select! {
            biased;
            stream = timeout(HANDSHAKE_TIMEOUT, handshake) => stream,
            () = self.drained_for(CLOSE_GRACE) => return,
        };
        match stream {
            Ok(Ok(stream)) => {
                let session = stream.get_ref().1;
                let peer = Peer::new(address, session.peer_certificates().unwrap_or_default().to_vec(), account);
                let is_http2 = session.alpn_protocol() == Some(b"h2");
                self.serve(stream, peer, is_http2).await;
            }
            // Anything else is a probe of the port, or a client that went away.
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                if let Some(unlogged) = self.warnings.admit("handshake") {
                    tracing::warn!(peer = %address, %error, unlogged, "TLS handshake failed");
                }
            }
            Ok(Err(_)) | Err(_) => {}
        }
    }

    pub(super) async fn serve(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Arc<Peer>,
        is_http2: bool,
    ) {
        let (listener, account) = (Arc::clone(self), Arc::clone(&peer.account));
        let streams = is_http2.then(Streams::default);
        let noted = streams.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            let ticket = Ticket::new(&peer.account, &request);
            noted.iter().for_each(|streams| *lock(&streams.0) = Some(Arc::clone(&ticket)));
            request.extensions_mut().insert(Arc::clone(&peer));
            request.extensions_mut().insert(Arc::clone(&ticket));
            Box::pin(Arc::clone(&listener).respond(request, ticket))
        });
        if let Some(streams) = streams {
            account.update(|usage| usage.enter(Phase::Http2));
            let mut builder = http2::Builder::new(streams);
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                // hyper refuses a head of exactly the size that it is given.
                .max_header_list_size(MAX_HEAD_BYTES as u32 + 1)
                .max_send_buf_size(MAX_SEND_BUFFER_BYTES)
                .max_concurrent_streams(MAX_STREAMS);
            let stream = TokioIo::new(Frames::new(stream, Arc::clone(&account)));
            let mut connection = Box::new(builder.serve_connection(stream, service));
            self.until_done(&mut *connection, &account, |connection| connection.graceful_shutdown()).await;
        } else {
            account.update(|usage| usage.enter(Phase::Http1));
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(self.limits.idle)
                .max_headers(MAX_FIELDS)
                .max_header_size(MAX_HEAD_BYTES)
                .max_buf_size(MAX_HEAD_BYTES);
            let mut connection = builder.serve_connection(TokioIo::new(stream), service).with_upgrades();
            self.until_done(&mut connection, &account, |connection| connection.graceful_shutdown()).await;
            let Some(stream) = connection.into_parts().map(|parts| parts.io.into_inner()) else { return };
            account.update(|usage| usage.enter(Phase::Passing));
            Box::pin(linger(stream)).await;
        }
    }

    /// A connection's own errors are the client's doing, and are not logged.
    async fn until_done<C: Future + Unpin>(
        &self,
        connection: &mut C,
        account: &ConnectionUsage,
        shut_down: fn(Pin<&mut C>),
    ) {
        let time_is_up = pin!(async {
            tokio::select! {
                biased;
                () = self.drained_for(DRAIN_GRACE) => true,
                has_asked = self.idle(account) => has_asked,
            }
        });
        tokio::select! {
            biased;
            _ = &mut *connection => return,
            needs_goodbye = when_woken(time_is_up) => if !needs_goodbye { return },
        }
        shut_down(Pin::new(connection));
        tokio::select! {
            biased;
            _ = connection => {}
            () = overstays(account) => {}
        }
    }

    async fn drained_for(&self, time: Duration) {
        self.drain_started().await;
        sleep(time).await;
    }

    /// Waits until no new request has come for too long, and says whether any ever did.
    async fn idle(&self, account: &ConnectionUsage) -> bool {
        sleep(self.limits.first_request).await;
        let has_asked = account.is_active.load(Relaxed);
        while account.is_active.swap(false, Relaxed) {
            sleep(self.limits.idle).await;
        }
        has_asked
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        ticket: Arc<Ticket>,
    ) -> Result<Response<Sent<H::Body>>, Infallible> {
        let (version, is_head) = (request.version(), request.method() == Method::HEAD);
        let handled = {
            let mut handling = pin!(self.handler.handle(request));
            poll_fn(|context| match handling.as_mut().poll(context) {
                Poll::Ready(response) => Poll::Ready(Some(response)),
                Poll::Pending => ticket.claim.poll_shed(context).map(|()| None),
            })
            .await
        };
        // The body of a request that was shed is left unread, and that ends an HTTP/1 connection.
        let is_last = version < Version::HTTP_2 && (handled.is_none() || *self.draining.borrow());
        let mut response = handled.map_or_else(|| busy().map(Either::Right), |response| response.map(Either::Left));
        if is_last {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        // hyper leaves out the body of a HEAD only in HTTP/1. In HTTP/2 the client would reset the stream.
        if is_head && version == Version::HTTP_2 {
            *response.body_mut() = Either::Right(Full::default());
        }
        ticket.answer(response.status());
        Ok(response.map(|body| CountedBody { body, ticket }))
    }
}

/// Spawns the task of each HTTP/2 stream, and gives its ticket the means to end it.
///
/// hyper spawns the task right after it has called the service, so the newest ticket is that task's.
#[derive(Clone, Default)]
struct Streams(Arc<Mutex<Option<Arc<Ticket>>>>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let (task, ticket) = (tokio::spawn(stream), lock(&self.0).take());
        ticket.into_iter().for_each(|ticket| ticket.claim.set_task(task.abort_handle()));
    }
}

/// The answer to a request that was shed. kube-apiserver and kubectl both try again.
fn busy() -> WholeResponse {
    let message = "the server holds too many unfinished requests, and this was among the oldest: try again";
    let mut response = response::retryable_failure(StatusCode::TOO_MANY_REQUESTS, message);
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

/// Completes when an unauthenticated connection has had nothing in progress for a while. A graceful HTTP/2 shutdown
/// needs the client's reply, and such a client must not be able to hold up a drain by withholding it.
async fn overstays(account: &ConnectionUsage) {
    let mut was_done = false;
    loop {
        let (is_logged_in, is_done) =
            account.update(|usage| (usage.is_logged_in, usage.open_requests == 0 && !usage.is_blocked));
        if is_logged_in {
            return std::future::pending().await;
        }
        if std::mem::replace(&mut was_done, is_done) && is_done {
            return;
        }
        sleep(CLOSE_GRACE).await;
    }
}

/// Closing a socket with input unread resets it, and a client that is still sending would never see its refusal.
async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream.take(MAX_LINGER_BYTES), &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, discard).await;
}

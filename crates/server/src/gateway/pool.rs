//! Kept-alive HTTP/1.1 connections to one server.
//!
//! A connection is driven by the task of the request that uses it. A general client gives each connection a task of
//! its own, and hands each exchange back and forth. With hyper-util's, a request takes about 5% more instructions.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::UPGRADE;
use http::{Request, Response, Uri};
use http_body_util::{Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use keelgate_cluster::Connector;
use tower::BoxError;

const MAX_IDLE_CONNECTIONS: usize = 256;
/// With the sweep's interval, shorter than kube-apiserver's own 90 s, so that it never closes one about to be used.
const IDLE_TIMEOUT: Duration = Duration::from_secs(40);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// After this long, a load balancer may have dropped a connection without a word.
const MAY_BE_STALE: Duration = Duration::from_millis(500);
/// Each connection keeps a read buffer of up to this size, and there is one for every open watch.
const MAX_BUFFERED: usize = 64 << 10;
/// Each warning is a header, and the default of 100 would report a write that succeeded as failed.
const MAX_HEADERS: usize = 512;

pub(super) type Body = Either<Incoming, Full<Bytes>>;

pub(super) struct Pool {
    server: Uri,
    connector: Connector,
    /// The most recently used comes last.
    idle: Mutex<Vec<(Instant, Connection)>>,
    sweeper: Once,
}

struct Connection {
    sender: SendRequest<Body>,
    /// None once it has ended. Its errors reach the request or the response's body.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
}

impl Connection {
    /// Reads and writes what it can, and says whether the connection is still open.
    fn drive(&mut self, context: &mut Context<'_>) -> bool {
        self.driver.take_if(|driver| driver.as_mut().poll(context).is_ready());
        self.driver.is_some()
    }

    fn is_free(&self) -> bool {
        self.driver.is_some() && self.sender.is_ready()
    }

    async fn exchange(&mut self, request: Request<Body>) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        let mut answer = pin!(self.sender.try_send_request(request));
        poll_fn(|context| {
            self.drive(context);
            answer.as_mut().poll(context)
        })
        .await
    }

    /// Goes on until both bodies have passed, and says whether it can take another request.
    async fn finish(&mut self) -> bool {
        poll_fn(|context| match self.drive(context) {
            true => self.sender.poll_ready(context).map(|ready| ready.is_ok()),
            false => Poll::Ready(false),
        })
        .await
    }

    /// Lets a response stream to its end on a connection that takes no further request.
    async fn run_out(self) {
        drop(self.sender);
        if let Some(driver) = self.driver {
            let _ = driver.await;
        }
    }
}

impl Pool {
    pub(super) fn new(server: Uri, connector: Connector) -> Arc<Self> {
        Arc::new(Self { server, connector, idle: Mutex::default(), sweeper: Once::new() })
    }

    /// Sends a request with its target as it stands: a path or, for a proxy that forwards it, a whole URL.
    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        // After a failed upgrade the other end may be a kubelet, so that connection must never carry another request.
        let is_single_use = request.headers().contains_key(UPGRADE);
        while let Some((since, mut connection)) = (!is_single_use).then(|| self.idle().pop()).flatten() {
            let spare = (since.elapsed() > MAY_BE_STALE).then(|| copy_if_harmless(&request)).flatten();
            match connection.exchange(request).await {
                Ok(response) => return Ok(self.release(connection, is_single_use, response)),
                // Nothing drives an idle connection, so this is where one that the server has closed is noticed. hyper
                // reads before it writes, and gives a request back only if nothing of it was written.
                Err(mut error) => request = error.take_message().or(spare).ok_or_else(|| error.into_error())?,
            }
        }
        let mut connection = Box::pin(self.connect()).await?;
        let response = connection.exchange(request).await.map_err(TrySendError::into_error)?;
        Ok(self.release(connection, is_single_use, response))
    }

    async fn connect(&self) -> Result<Connection, BoxError> {
        let stream = self.connector.connect(&self.server).await?;
        let (sender, driver) =
            Builder::new().max_buf_size(MAX_BUFFERED).max_headers(MAX_HEADERS).handshake(stream).await?;
        Ok(Connection { sender, driver: Some(Box::pin(driver.with_upgrades())) })
    }

    fn release(
        self: &Arc<Self>,
        mut connection: Connection,
        is_single_use: bool,
        response: Response<Incoming>,
    ) -> Response<Incoming> {
        if is_single_use {
            tokio::spawn(connection.run_out());
        } else if connection.is_free() {
            self.keep(connection);
        } else {
            // Weak, so that a long watch does not keep the idle connections of a pool that a reload has replaced.
            let pool = Arc::downgrade(self);
            tokio::spawn(async move {
                match connection.finish().await.then(|| pool.upgrade()).flatten() {
                    Some(pool) => pool.keep(connection),
                    None => connection.run_out().await,
                }
            });
        }
        response
    }

    fn keep(self: &Arc<Self>, connection: Connection) {
        self.sweeper.call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(self)))));
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((Instant::now(), connection));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request that changes nothing, and so may be sent again.
pub(super) fn copy_if_harmless(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(Either::Right(Full::default()));
    (*copy.uri_mut(), *copy.headers_mut()) = (request.uri().clone(), request.headers().clone());
    (request.method() == copy.method() && request.body().is_end_stream()).then_some(copy)
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle().retain(|(since, _)| since.elapsed() < IDLE_TIMEOUT);
    }
}

//! Stands in for the cluster: it says whom and what each request was for, and can be broken in several ways.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use keelgate_lab::{Credential, Port};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Interval, interval};
use tokio_rustls::TlsAcceptor;

use crate::ledger::{Failure, Ledger};
use crate::rig::der;

/// Stands in the target of each request that must never arrive.
pub(crate) const FORBIDDEN: &str = "forbidden";
/// A request with this in its target gets no answer.
pub(crate) const UNANSWERED: &str = "unanswered";
/// A watch with this in its target has one event, so that no failed write tells the gateway of a client's leaving.
pub(crate) const QUIET: &str = "quiet";
pub(crate) const EVENT: &str = "{\"type\":\"BOOKMARK\"}\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Up,
    /// Nothing listens.
    Down,
    /// Takes requests, and answers none.
    Stalled,
    /// Hangs up on each request.
    HangingUp,
}

pub(crate) struct Upstream {
    runtime: Runtime,
    port: Port,
    acceptor: TlsAcceptor,
    ledger: Arc<Ledger>,
    /// Each open stream holds a clone.
    streams: Arc<()>,
    listening: Mutex<Option<JoinHandle<()>>>,
}

impl Upstream {
    pub(crate) fn start(credential: &Credential, ledger: Arc<Ledger>) -> Self {
        let key = PrivateKeyDer::from_pem_slice(credential.key.as_bytes()).expect("a PEM key");
        let tls = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![der(&credential.certificate)], key);
        let upstream = Self {
            runtime: Runtime::new().expect("start a runtime"),
            port: Port::reserve(),
            acceptor: Arc::new(tls.expect("a usable certificate")).into(),
            ledger,
            streams: Arc::default(),
            listening: Mutex::default(),
        };
        upstream.restart(Health::Up);
        upstream
    }

    pub(crate) fn origin(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Watches and unanswered requests that the gateway has not yet given up.
    pub(crate) fn open_streams(&self) -> usize {
        Arc::strong_count(&self.streams) - 1
    }

    /// Cuts every connection, and goes on in this state.
    pub(crate) fn restart(&self, health: Health) {
        let mut listening = self.listening.lock().expect("the listener");
        if let Some(task) = listening.take() {
            task.abort();
            let _cancelled = self.runtime.block_on(task);
        }
        if health == Health::Down {
            return;
        }
        let listener = self.runtime.block_on(TcpListener::bind(self.port.address())).expect("listen on loopback");
        let (acceptor, ledger, streams) = (self.acceptor.clone(), self.ledger.clone(), Arc::downgrade(&self.streams));
        let service = service_fn(move |request| answer(request, health, ledger.clone(), streams.upgrade()));
        *listening = Some(self.runtime.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (acceptor, service) = (acceptor.clone(), service.clone());
                connections.spawn(async move {
                    tcp.set_nodelay(true)?;
                    let stream = TokioIo::new(acceptor.accept(tcp).await?);
                    http1::Builder::new()
                        .serve_connection(stream, service)
                        .with_upgrades()
                        .await
                        .map_err(io::Error::other)
                });
            }
        }));
    }
}

/// The body that answers a request.
pub(crate) fn echo(user: &str, target: &str, body_length: usize) -> String {
    format!("{user} {target} {body_length}")
}

async fn answer(
    mut request: Request<Incoming>,
    health: Health,
    ledger: Arc<Ledger>,
    stream: Option<Arc<()>>,
) -> io::Result<Response<Either<Full<Bytes>, Watch>>> {
    let target = request.uri().to_string();
    let user = request.headers().get("impersonate-user").and_then(|name| name.to_str().ok()).unwrap_or("").to_owned();
    if target.contains(FORBIDDEN) || user != crate::tokens::USER {
        ledger.fail(Failure::WrongAllow, format!("the upstream got {target} as {user:?}"));
    }
    if health == Health::HangingUp {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    let length = request.body_mut().collect().await.map_err(io::Error::other)?.to_bytes().len();
    if health == Health::Stalled || target.contains(UNANSWERED) {
        std::future::pending::<()>().await;
    }
    if let Some(protocol) = request.headers().get("upgrade").cloned() {
        tokio::spawn(async move {
            let _open = stream;
            let mut tunnel = TokioIo::new(hyper::upgrade::on(request).await.map_err(io::Error::other)?);
            tokio::io::copy(&mut tunnel, &mut tokio::io::sink()).await
        });
        let response = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header("connection", "upgrade");
        return response.header("upgrade", protocol).body(Either::Left(Full::default())).map_err(io::Error::other);
    }
    Ok(Response::new(if target.contains("watch=1") {
        let pause = if target.contains(QUIET) { Duration::from_secs(3600) } else { Duration::from_millis(5) };
        Either::Right(Watch { ticks: interval(pause), _open: stream })
    } else {
        Either::Left(echo(&user, &target, length).into())
    }))
}

struct Watch {
    ticks: Interval,
    _open: Option<Arc<()>>,
}

impl Body for Watch {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.ticks.poll_tick(context).map(|_| Some(Ok(Frame::data(EVENT.into()))))
    }
}

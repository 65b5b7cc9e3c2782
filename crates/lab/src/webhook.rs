//! An authorization webhook that a closure scripts.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::client::RUNTIME;
use crate::kubeconfig::Kubeconfig;
use crate::pki::{Ca, Credential, crypto};

/// A request that reached the mock.
#[derive(Clone, Debug)]
pub struct Call {
    /// The HTTP method.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The body; null if it was not JSON.
    pub body: Value,
    /// The body as it came.
    pub text: String,
    /// How many earlier recorded calls had the same body.
    pub repeats: usize,
}

/// What the mock does with a call.
#[derive(Clone, Debug)]
pub enum Reply {
    /// A review, in the caller's version, that allows.
    Allow,
    /// A review that denies.
    Deny,
    /// A review that does neither.
    NoOpinion,
    /// A review with this `status`.
    Status(Value),
    /// Any response at all.
    Raw {
        /// The status code.
        status: u16,
        /// The headers.
        headers: Vec<(&'static str, String)>,
        /// The body.
        body: String,
    },
    /// Another reply, after a pause.
    After(Duration, Box<Reply>),
    /// No response, for as long as the caller waits.
    Hang,
    /// No response: the connection, or the HTTP/2 stream, is ended.
    Abort,
}

impl Reply {
    /// A response with no headers of note.
    pub fn raw(status: u16, body: &str) -> Self {
        Self::Raw { status, headers: Vec::new(), body: body.to_owned() }
    }

    /// An empty response with one header.
    pub fn header(status: u16, name: &'static str, value: &str) -> Self {
        Self::Raw { status, headers: vec![(name, value.to_owned())], body: String::new() }
    }
}

/// Describes a [`MockWebhook`]. Left alone, it gives HTTPS over HTTP/1.1 or 2, open to any caller.
#[derive(Default)]
pub struct MockWebhookBuilder {
    plain_http: bool,
    http1_only: bool,
    client_certificate: bool,
    token: Option<String>,
    hosts: Option<Vec<&'static str>>,
}

/// A running mock, stopped on drop.
pub struct MockWebhook {
    url: String,
    ca: Ca,
    credential: Option<Credential>,
    script: Arc<Script>,
    task: JoinHandle<()>,
}

struct Script {
    token: Option<String>,
    reply: Box<dyn Fn(&Call) -> Reply + Send + Sync>,
    calls: Mutex<Vec<Call>>,
}

impl MockWebhookBuilder {
    /// Serves without TLS.
    pub fn plain_http(self) -> Self {
        Self { plain_http: true, ..self }
    }

    /// Does not offer HTTP/2.
    pub fn http1_only(self) -> Self {
        Self { http1_only: true, ..self }
    }

    /// Ends the handshake of a caller without a certificate from the mock's CA.
    pub fn require_client_certificate(self) -> Self {
        Self { client_certificate: true, ..self }
    }

    /// Answers 401 to a caller without this bearer token. The call is still recorded.
    pub fn require_token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    /// Shows a certificate for these names instead of for loopback.
    pub fn certificate_for(self, hosts: &[&'static str]) -> Self {
        Self { hosts: Some(hosts.to_vec()), ..self }
    }

    /// Starts serving. `reply` must not block: use [`Reply::After`] or [`Reply::Hang`].
    pub fn start(self, reply: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> MockWebhook {
        let ca = Ca::default();
        let acceptor = (!self.plain_http).then(|| self.acceptor(&ca));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let scheme = if self.plain_http { "http" } else { "https" };
        let url = format!("{scheme}://{}/review", listener.local_addr().expect("a listener has an address"));
        let script = Arc::new(Script { token: self.token, reply: Box::new(reply), calls: Mutex::default() });
        let task = RUNTIME.spawn(accept(listener, acceptor, script.clone()));
        MockWebhook { url, credential: self.client_certificate.then(|| ca.client("caller")), ca, script, task }
    }

    pub(crate) fn acceptor(&self, ca: &Ca) -> TlsAcceptor {
        let verifier = if self.client_certificate {
            WebPkiClientVerifier::builder_with_provider(ca.roots().into(), crypto()).build().expect("a verifier")
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let (chain, key) = self.hosts.as_ref().map_or_else(|| ca.server(), |hosts| ca.server_for(hosts)).der();
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .expect("the default TLS versions")
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .expect("a usable serving certificate");
        let protocols: &[&str] = if self.http1_only { &["http/1.1"] } else { &["h2", "http/1.1"] };
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config).into()
    }
}

impl MockWebhook {
    /// Describes a mock to start.
    pub fn builder() -> MockWebhookBuilder {
        MockWebhookBuilder::default()
    }

    /// Its URL, with the path `/review`. It answers on every other path too.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The authority behind its certificate, and behind those it accepts.
    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    /// A kubeconfig with all that this mock asks of a caller.
    pub fn kubeconfig(&self) -> Kubeconfig {
        let kubeconfig = Kubeconfig::new(&self.url).ca(&self.ca);
        let kubeconfig = self.credential.iter().fold(kubeconfig, Kubeconfig::credential);
        self.script.token.as_deref().into_iter().fold(kubeconfig, Kubeconfig::token)
    }

    /// The calls so far, oldest first. They are then forgotten.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.script.calls.lock().expect("no script panicked"))
    }

    /// How many calls [`MockWebhook::take_calls`] would return.
    pub fn call_count(&self) -> usize {
        self.script.calls.lock().expect("no script panicked").len()
    }
}

impl Drop for MockWebhook {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, acceptor: Option<TlsAcceptor>, script: Arc<Script>) {
    // Aborting this task drops the set, which closes every connection.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, script) = (acceptor.clone(), script.clone());
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            match acceptor {
                Some(acceptor) => serve(acceptor.accept(stream).await?, script).await,
                None => serve(stream, script).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, script: Arc<Script>) -> io::Result<()> {
    let service = service_fn(|request| script.clone().answer(request));
    let server = auto::Builder::new(TokioExecutor::new());
    server.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}

impl Script {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let call = self.record(head, &body);
        let admitted = self.token.as_ref().is_none_or(|token| {
            call.headers.get("authorization").is_some_and(|header| *header == format!("Bearer {token}"))
        });
        let mut reply = if admitted { (self.reply)(&call) } else { Reply::raw(401, "wrong token") };
        loop {
            reply = match reply {
                Reply::Allow => Reply::Status(json!({"allowed": true, "reason": "the mock allows"})),
                Reply::Deny => Reply::Status(json!({"allowed": false, "denied": true, "reason": "the mock denies"})),
                Reply::NoOpinion => Reply::Status(json!({"allowed": false})),
                Reply::Status(status) => {
                    let version = &call.body["apiVersion"];
                    let body = json!({"apiVersion": version, "kind": "SubjectAccessReview", "status": status});
                    let headers = vec![("content-type", "application/json".to_owned())];
                    Reply::Raw { status: 200, headers, body: body.to_string() }
                }
                Reply::After(pause, next) => {
                    tokio::time::sleep(pause).await;
                    *next
                }
                Reply::Hang => std::future::pending().await,
                Reply::Abort => return Err(io::ErrorKind::ConnectionAborted.into()),
                Reply::Raw { status, headers, body } => {
                    let response = Response::builder().status(status);
                    let response = headers.into_iter().fold(response, |made, (name, value)| made.header(name, value));
                    return Ok(response.body(Full::from(body)).expect("a valid scripted response"));
                }
            }
        }
    }

    fn record(&self, head: http::request::Parts, bytes: &[u8]) -> Call {
        let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let mut calls = self.calls.lock().expect("no script panicked");
        let call = Call {
            method: head.method.to_string(),
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            headers: head.headers,
            repeats: calls.iter().filter(|earlier| earlier.body == body).count(),
            body,
            text: String::from_utf8_lossy(bytes).into_owned(),
        };
        calls.push(call.clone());
        call
    }
}

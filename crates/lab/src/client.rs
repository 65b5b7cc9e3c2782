//! A blocking HTTP client that keeps its connections open.

use std::sync::LazyLock;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Version};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::pki::{Ca, Credential, crypto};
use crate::process::PATIENCE;

/// Drives every client and mock, so that tests need not be async.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("start a runtime"));

/// The HTTP version to offer, or that was spoken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1.
    Http1,
    /// HTTP/2.
    Http2,
}

/// A client of one server. Threads may share it, and a clone shares its connections.
#[derive(Clone)]
pub struct Client {
    inner: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    origin: String,
    headers: Vec<(String, String)>,
}

/// A whole reply.
#[derive(Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The version it came in.
    pub protocol: Protocol,
    /// The body.
    pub text: String,
}

impl Response {
    /// The body of a reply that must be a success, and JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl Client {
    /// A client of `https://ADDRESS` that trusts only `ca`.
    pub fn https(origin: &str, ca: &Ca, credential: Option<&Credential>, protocol: Protocol) -> Self {
        Self::new(origin, ca.roots(), credential, protocol)
    }

    /// A client of `http://ADDRESS`.
    pub fn plain(origin: &str) -> Self {
        Self::new(origin, RootCertStore::empty(), None, Protocol::Http1)
    }

    fn new(origin: &str, roots: RootCertStore, credential: Option<&Credential>, protocol: Protocol) -> Self {
        let tls = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .expect("the default TLS versions")
            .with_root_certificates(roots);
        let tls = match credential.map(Credential::der) {
            Some((chain, key)) => tls.with_client_auth_cert(chain, key).expect("a usable client certificate"),
            None => tls.with_no_client_auth(),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let connector = match protocol {
            Protocol::Http1 => connector.enable_http1().wrap_connector(tcp),
            Protocol::Http2 => connector.enable_http2().wrap_connector(tcp),
        };
        let inner = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Self { inner, origin: origin.to_owned(), headers: Vec::new() }
    }

    /// Sends this bearer token with every request.
    pub fn with_token(self, token: &str) -> Self {
        self.with_headers(&[(AUTHORIZATION.as_str(), &format!("Bearer {token}"))])
    }

    /// Sends these headers with every request.
    pub fn with_headers(mut self, headers: &[(&str, &str)]) -> Self {
        self.headers.extend(headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        self
    }

    /// A GET that must get some reply.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, "").expect("a reply to a GET")
    }

    /// A POST of JSON that must get some reply.
    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send("POST", path, body.to_string()).expect("a reply to a POST")
    }

    /// Any request, with its body labelled as JSON unless a header says otherwise. The error says why no reply came.
    pub fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Result<Response, String> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        if !self.headers.iter().any(|(name, _)| CONTENT_TYPE == name.as_str()) {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.body(Full::from(body.into())).expect("a valid request");
        let exchange = async {
            let (head, body) = self.inner.request(request).await.map_err(|error| format!("{error:?}"))?.into_parts();
            let body = body.collect().await.map_err(|error| format!("{error:?}"))?.to_bytes();
            let protocol = if head.version == Version::HTTP_2 { Protocol::Http2 } else { Protocol::Http1 };
            Ok(Response { status: head.status.as_u16(), protocol, text: String::from_utf8_lossy(&body).into_owned() })
        };
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, exchange).await.map_err(|error| error.to_string())? })
    }
}

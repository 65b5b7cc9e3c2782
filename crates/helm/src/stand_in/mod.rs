//! A read-only stand-in for the API server, against which Helm does a dry run.
//!
//! Only a run against a server gives templates the cluster's own API versions, the real revision and answers to
//! `lookup`. Standing in between adds three things to a plain `--dry-run=server`:
//!
//! - It sees what `lookup` asks for, which is the only way to learn the rights that it takes.
//! - It turns a refusal into "not found", so that one run shows every missing right.
//! - It can show a [`ClusterView`] that is not real yet, such as the cluster after this revision.
//!
//! It sends the cluster nothing but GET. It listens on loopback, and answers only under a random path that Helm gets in
//! its environment, so another user of the machine cannot borrow the credentials. Nothing is written to disk.

mod discovery;
mod objects;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
pub(crate) use discovery::ServedKind;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use keelgate_access::rbac::Right;
use keelgate_cluster::{Cluster, ClusterError, MAX_HEAD_BYTES};
use keelgate_files::system::{NOWHERE, NULL_DEVICE};
pub(crate) use objects::overlay;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::invocation::Invocation;

const JSON: &str = "application/json";

/// How the cluster that Helm is shown differs from the real one.
#[derive(Clone, Default)]
pub(crate) struct ClusterView {
    /// Kinds that are served besides the cluster's.
    pub(crate) kinds: Vec<ServedKind>,
    /// Objects that are laid over the cluster's. The keys have no verb.
    pub(crate) objects: BTreeMap<Right, Value>,
    /// The release's records, as Secrets. None for the real ones.
    pub(crate) records: Option<Vec<Value>>,
    /// Marks every object as the release's own, which gets Helm past one that is not.
    pub(crate) owns_all: bool,
}

/// What happened during a run.
#[derive(Default)]
pub(crate) struct Traffic {
    /// Each read of an object or a list, but for the release's records.
    pub(crate) reads: BTreeSet<Right>,
    /// The reads that the cluster refused.
    pub(crate) refused: BTreeSet<Right>,
    /// The objects that Helm was given, and that its errors may therefore quote.
    pub(crate) shown: Vec<Value>,
    /// Set if the cluster stopped answering.
    pub(crate) failure: Option<ClusterError>,
}

pub(crate) struct StandIn<'a> {
    invocation: &'a Invocation,
    /// The real cluster. Without one, Helm sees only what `view` holds.
    cluster: Option<&'a Cluster>,
    view: &'a ClusterView,
    listener: TcpListener,
    secret: String,
    traffic: RefCell<Traffic>,
}

/// An answer that is not a success.
struct Failure(StatusCode, String);

impl<'a> StandIn<'a> {
    pub(crate) async fn open(
        invocation: &'a Invocation,
        cluster: Option<&'a Cluster>,
        view: &'a ClusterView,
    ) -> io::Result<Self> {
        let mut secret = [0; 24];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| io::Error::other("there are no random bytes"))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let secret = BASE64_URL_SAFE_NO_PAD.encode(secret);
        Ok(Self { invocation, cluster, view, listener, secret, traffic: RefCell::default() })
    }

    /// A Helm that reaches this stand-in and no cluster.
    pub(crate) fn helm(&self) -> io::Result<Command> {
        let mut helm = self.invocation.quiet_helm();
        // Windows ignores the case of a variable's name.
        let is_about_cluster =
            |name: &std::ffi::OsStr| name.to_ascii_uppercase().as_encoded_bytes().starts_with(b"HELM_KUBE");
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_about_cluster(name)) {
            helm.env_remove(name);
        }
        helm.env("HELM_KUBEAPISERVER", format!("http://{}/{}", self.listener.local_addr()?, self.secret));
        // Helm does without a cache that it cannot create. It would otherwise leave a folder for each port.
        helm.env("KUBECACHEDIR", NOWHERE).arg(format!("--kubeconfig={NULL_DEVICE}"));
        if self.view.records.is_some() {
            helm.env("HELM_DRIVER", "secret");
        }
        Ok(helm)
    }

    /// Answers requests until `run` has ended.
    pub(crate) async fn serve_during<T>(self, run: impl Future<Output = T>) -> io::Result<(T, Traffic)> {
        let service = hyper::service::service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let (mut run, mut connections) = (std::pin::pin!(run), FuturesUnordered::new());
        let mut http = http1::Builder::new();
        http.max_header_size(MAX_HEAD_BYTES);
        loop {
            tokio::select! {
                outcome = &mut run => return Ok((outcome, self.traffic.take())),
                accepted = self.listener.accept() => {
                    connections.push(http.serve_connection(TokioIo::new(accepted?.0), service));
                }
                Some(_) = connections.next() => {}
            }
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = match self.answer(&request).await {
            Ok(body) => (StatusCode::OK, body),
            Err(Failure(status, message)) => {
                let (code, reason) = (status.as_u16(), status.canonical_reason().unwrap_or_default().replace(' ', ""));
                let fields = json!({
                    "apiVersion": "v1", "kind": "Status", "status": "Failure",
                    "code": code, "reason": reason, "message": message,
                });
                (status, fields)
            }
        };
        let mut response = Response::new(Full::from(body.to_string()));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(discovery::content_type(&body)));
        response
    }

    async fn answer(&self, request: &Request<Incoming>) -> Result<Value, Failure> {
        let forbidden = || Failure(StatusCode::FORBIDDEN, "keelgate only reads while it renders a chart".into());
        let (secret, path) = request.uri().path().trim_start_matches('/').split_once('/').ok_or_else(forbidden)?;
        let is_helm = aws_lc_rs::constant_time::verify_slices_are_equal(secret.as_bytes(), self.secret.as_bytes());
        if is_helm.is_err() || request.method() != Method::GET {
            return Err(forbidden());
        }
        let parts: Vec<_> = path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(|part| &**part).collect();
        let path = format!("/{path}");
        let (group, version, rest) = match parts[..] {
            ["version"] => return self.version().await,
            [root @ ("api" | "apis")] => {
                let accept = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or(JSON);
                return self.groups(root, accept).await;
            }
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return Err(Failure(StatusCode::NOT_FOUND, "there is no such path".into())),
        };
        let (namespace, resource, name) = match *rest {
            [] => return self.kinds_of(group, version, &path).await,
            ["namespaces", namespace, resource] => (namespace, resource, ""),
            ["namespaces", namespace, resource, name] => (namespace, resource, name),
            [resource] => ("", resource, ""),
            [resource, name] => ("", resource, name),
            _ => return Err(forbidden()),
        };
        let target = Right::new("", group, resource, namespace).named(name);
        // `lookup` has no way to give a selector, so a request with one is Helm's own, for the release's records.
        match request.uri().query().and_then(|query| query.split('&').find(|it| it.starts_with("labelSelector="))) {
            Some(selector) => self.records(&format!("{path}?{selector}")).await,
            None if name.is_empty() => self.list(target, &path).await,
            None => self.object(target, &path).await,
        }
    }

    /// None for what the cluster does not have.
    async fn fetch(&self, target: &str, accept: &str) -> Result<Option<Value>, Failure> {
        let Some(cluster) = self.cluster else { return Ok(None) };
        match cluster.get(target, accept).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(ClusterError::Status { status, message, .. }) => Err(Failure(status, message)),
            Err(error) => {
                self.traffic.borrow_mut().failure.get_or_insert(error);
                Err(Failure(StatusCode::BAD_GATEWAY, "the cluster did not answer".into()))
            }
        }
    }
}

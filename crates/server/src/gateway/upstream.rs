//! The connections to the cluster.
//!
//! They are HTTP/1.1, so that each stream has its own, and a client that stops reading holds up no other. Redirects
//! are never followed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, HOST, UPGRADE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Either, Empty};
use hyper::body::Incoming;
use keelgate_document::{Location, Problem, Problems};
use tower::{BoxError, ServiceExt};

use super::caller::Impersonation;
use super::inbound::{self, Inbound};
use super::permit::Permit;
use super::pool::{Body, Pool};
use super::refusal::Refusal;
use crate::causes::with_causes;
use crate::credentials::{Authenticated, authenticated};
use crate::kubeconfig::{self, ConnectError};
use crate::metrics::Metrics;
use crate::reload::{LoadError, Loader, Sources};

/// For a response's head. kube-apiserver gives up on a request after 60 s.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(crate) struct Upstream {
    host: HeaderValue,
    /// The path of the server's URL, which is put before each request's.
    prefix: String,
    client: Authenticated<Body, Incoming>,
}

pub(crate) struct UpstreamLoader {
    /// None for the pod's service account.
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Loader for UpstreamLoader {
    type Loaded = Upstream;

    fn part(&self) -> &'static str {
        "upstream"
    }

    fn load(&self, sources: &mut Sources, _: Option<&Upstream>) -> Result<Upstream, LoadError> {
        let config = match &self.kubeconfig {
            Some(path) => kubeconfig::load(path, &mut |path| sources.note(path)),
            None => kube::Config::incluster().map_err(ConnectError::InCluster),
        };
        let upstream = config.and_then(|config| {
            config
                .root_cert_file
                .iter()
                .chain(&config.auth_info.token_file.as_ref().map(PathBuf::from))
                .for_each(|path| sources.note(path));
            Upstream::new(&config)
        });
        upstream.map_err(|error| {
            let name =
                self.kubeconfig.as_ref().map_or("the pod's service account".into(), |path| path.display().to_string());
            let message = format!("cannot be used to reach the cluster: {}", with_causes(&error));
            Problems::from(Problem::new(
                Location::whole(name),
                message,
                "name a working kubeconfig in gateway.upstream.kubeconfigFile",
            ))
            .into()
        })
    }

    fn record(&self, loaded: Option<&Upstream>) {
        self.metrics.record_reload(self.part(), loaded.is_some());
    }
}

impl Upstream {
    fn new(config: &kube::Config) -> Result<Self, ConnectError> {
        let url = &config.cluster_url;
        let host = url.host().ok_or(ConnectError::Server)?;
        let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        let pool = Pool::new(url.clone(), kubeconfig::connector(config)?);
        Ok(Self {
            host: host.try_into().map_err(|_| ConnectError::Server)?,
            prefix: url.path().trim_end_matches('/').to_owned(),
            client: authenticated(config, tower::service_fn(move |request| Arc::clone(&pool).send(request)))?,
        })
    }

    pub(super) async fn forward(&self, permit: Permit) -> Result<Response<Incoming>, Refusal> {
        let inbound = permit.into_inbound();
        let is_long_running = inbound.is_long_running();
        let may_go_further = is_long_running && inbound.request.action.verb() != "watch";
        let Inbound { method, target, headers, body, impersonation, .. } = inbound;
        let sending = self.send(method, target, headers, impersonation, Either::Left(body));
        let mut response = if is_long_running { sending.await? } else { within_time(sending).await? };
        // A proxied pod or a kubelet may say 401 for reasons of its own.
        if response.status() == StatusCode::UNAUTHORIZED && !may_go_further {
            return Err(Refusal::UpstreamLogin);
        }
        let protocol =
            response.headers().get(UPGRADE).filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS).cloned();
        let headers = response.headers_mut();
        *headers = inbound::passed_on(std::mem::take(headers), |_| false);
        protocol.into_iter().for_each(|protocol| inbound::add_upgrade(headers, protocol));
        Ok(response)
    }

    /// Whether the caller can see an object at `path`. The gateway's own account can read nothing.
    pub(super) async fn shows(&self, path: &str, impersonation: Impersonation) -> Result<bool, Refusal> {
        let headers = [(ACCEPT, METADATA_ONLY), (USER_AGENT, crate::USER_AGENT)]
            .map(|(name, value)| (name, HeaderValue::from_static(value)));
        let target = path.parse().map_err(unreachable)?;
        let sending =
            self.send(Method::GET, target, HeaderMap::from_iter(headers), impersonation, Either::Right(Empty::new()));
        Ok(within_time(sending).await?.status() == StatusCode::OK)
    }

    async fn send(
        &self,
        method: Method,
        target: PathAndQuery,
        headers: HeaderMap,
        impersonation: Impersonation,
        body: Body,
    ) -> Result<Response<Incoming>, Refusal> {
        let target = match self.prefix.as_str() {
            "" => target,
            prefix => format!("{prefix}{target}").parse().map_err(unreachable)?,
        };
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, target.into(), headers);
        request.headers_mut().try_insert(HOST, self.host.clone()).map_err(unreachable)?;
        impersonation.add_to(request.headers_mut()).map_err(unreachable)?;
        self.client.clone().oneshot(request).await.map_err(Refusal::Unreachable)
    }
}

fn unreachable(error: impl Into<BoxError>) -> Refusal {
    Refusal::Unreachable(error.into())
}

async fn within_time<T>(sending: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    tokio::time::timeout(RESPONSE_TIMEOUT, sending).await.unwrap_or(Err(Refusal::UpstreamTimeout))
}

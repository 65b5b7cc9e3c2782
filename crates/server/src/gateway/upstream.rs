//! The connections to the cluster.
//!
//! They are HTTP/1.1, so that each stream has its own, and a client that stops reading holds up no other. Redirects
//! are never followed.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, UPGRADE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::Incoming;
use keelgate_cluster::{ConnectError, Login, Session, Settings, failure_message};
use keelgate_document::{Location, Problem, Problems, with_causes};
use serde_json::Value;
use tower::BoxError;

use super::caller::Impersonation;
use super::inbound::{self, Inbound};
use super::permit::Permit;
use super::pool::{Body, Pool, copy_if_harmless};
use super::refusal::Refusal;
use crate::reload::{LoadError, Loader, Sources};

/// For a response's head. kube-apiserver gives up on a request after 60 s.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_JSON_BYTES: usize = 256 << 20;
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// How much of each object a list has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    Metadata,
}

pub(crate) struct Upstream {
    host: HeaderValue,
    /// What is put before each request's path, such as the path of the server's URL.
    prefix: String,
    session: Session<Arc<Pool>>,
}

pub(crate) struct UpstreamLoader {
    /// None for the pod's service account.
    pub(crate) kubeconfig: Option<PathBuf>,
}

impl Loader for UpstreamLoader {
    type Loaded = Upstream;

    fn part(&self) -> &'static str {
        "upstream"
    }

    fn load(&self, sources: &mut Sources, _: Option<&Upstream>) -> Result<Upstream, LoadError> {
        let note = &mut |path: &Path| sources.note(path);
        let settings = match &self.kubeconfig {
            Some(path) => Settings::of_file(path, note),
            None => Settings::of_pod(note),
        };
        let upstream = settings.and_then(|settings| Upstream::new(&settings));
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
}

impl Upstream {
    pub(super) fn new(settings: &Settings) -> Result<Self, ConnectError> {
        let url = settings.url("")?;
        Ok(Self {
            host: settings.address().try_into().map_err(|_| ConnectError::Server)?,
            prefix: settings.prefix(),
            session: Session::open(settings, move |connector| Pool::new(url.clone(), connector))?,
        })
    }

    pub(super) async fn forward(&self, permit: Permit) -> Result<Response<Incoming>, Refusal> {
        let inbound = permit.into_inbound();
        let is_long_running = inbound.is_long_running();
        let may_go_further = is_long_running && inbound.request.action.verb() != "watch";
        let Inbound { method, target, mut headers, body, impersonation, .. } = inbound;
        impersonation.add_to(&mut headers).map_err(Refusal::unreachable)?;
        // Pinned here, so that this large future is not copied into the timeout's.
        let sending = pin!(self.send(self.request(method, target, headers, body)?, may_go_further));
        let mut response = if is_long_running { sending.await? } else { within_time(sending).await? };
        let protocol =
            response.headers().get(UPGRADE).filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS).cloned();
        let headers = response.headers_mut();
        *headers = inbound::passed_on(std::mem::take(headers), |_| false);
        protocol.into_iter().for_each(|protocol| inbound::add_upgrade(headers, protocol));
        Ok(response)
    }

    /// Whether the caller can see an object at `path`. The gateway's own account can read nothing.
    pub(super) async fn shows(&self, path: &str, impersonation: Impersonation) -> Result<bool, Refusal> {
        let request = self.own_request(Method::GET, path, METADATA_ONLY, Some(impersonation), String::new())?;
        match within_time(self.send(request, false)).await?.status() {
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Refusal::Answered(status, "it could not say whether the object exists".into()))
            }
            status => Ok(status == StatusCode::OK),
        }
    }

    /// Lists objects as the upstream's own account.
    pub(super) async fn get(&self, target: &str, form: Form) -> Result<Value, Refusal> {
        let accept = if form == Form::Metadata { METADATA_LIST } else { JSON };
        self.ask(Method::GET, target, accept, String::new()).await
    }

    /// Creates an object as the upstream's own account.
    pub(super) async fn post(&self, path: &str, object: &Value) -> Result<Value, Refusal> {
        self.ask(Method::POST, path, JSON, object.to_string()).await
    }

    async fn ask(&self, method: Method, target: &str, accept: &'static str, body: String) -> Result<Value, Refusal> {
        within_time(async {
            let (head, body) = match self.send(self.own_request(method, target, accept, None, body)?, false).await {
                // A scope asks with its user's credentials, so to blame the gateway's own would mislead.
                Err(Refusal::UpstreamLogin) => {
                    return Err(Refusal::Answered(StatusCode::UNAUTHORIZED, "Unauthorized".into()));
                }
                result => result?.into_parts(),
            };
            if head.status.is_success() {
                return read_json(body).await.map_err(Refusal::Unreachable);
            }
            Err(Refusal::Answered(head.status, failure_message(&read(body).await.unwrap_or_default())))
        })
        .await
    }

    /// Sends a request with the upstream's login. If the cluster refuses that login, the result is an error and never
    /// the 401, which would send the caller off to mend a login that is sound.
    ///
    /// A request that `may_go_further` can reach a pod or a kubelet, which may say 401 for reasons of its own.
    async fn send(&self, mut request: Request<Body>, may_go_further: bool) -> Result<Response<Incoming>, Refusal> {
        let mut is_first_try = true;
        loop {
            let login = self.session.login().await.map_err(Refusal::unreachable)?;
            let spare = (is_first_try && login.is_from_plugin()).then(|| copy_if_harmless(&request)).flatten();
            login.add_to(request.headers_mut()).map_err(Refusal::unreachable)?;
            let response = Arc::clone(&login.pool).send(request).await.map_err(Refusal::Unreachable)?;
            if response.status() != StatusCode::UNAUTHORIZED
                || (may_go_further && !Box::pin(self.refuses(&login)).await)
            {
                return Ok(response);
            }
            login.reject();
            (request, is_first_try) = (spare.ok_or(Refusal::UpstreamLogin)?, false);
        }
    }

    /// Whether the cluster refuses this login on a path that it answers itself.
    async fn refuses(&self, login: &Login<Arc<Pool>>) -> bool {
        let answer = within_time(async {
            let mut request = self.own_request(Method::GET, "/version", JSON, None, String::new())?;
            login.add_to(request.headers_mut()).map_err(Refusal::unreachable)?;
            Arc::clone(&login.pool).send(request).await.map_err(Refusal::Unreachable)
        });
        answer.await.is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED)
    }

    fn own_request(
        &self,
        method: Method,
        target: &str,
        accept: &'static str,
        impersonation: Option<Impersonation>,
        body: String,
    ) -> Result<Request<Body>, Refusal> {
        let headers = [(ACCEPT, accept), (CONTENT_TYPE, JSON), (USER_AGENT, keelgate_cluster::USER_AGENT)];
        let mut headers = HeaderMap::from_iter(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        impersonation.map(|it| it.add_to(&mut headers)).transpose().map_err(Refusal::unreachable)?;
        self.request(method, target.parse().map_err(Refusal::unreachable)?, headers, Either::Right(body.into()))
    }

    fn request(
        &self,
        method: Method,
        target: PathAndQuery,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Request<Body>, Refusal> {
        let target: Uri = match self.prefix.as_str() {
            "" => target.into(),
            prefix => format!("{prefix}{target}").parse().map_err(Refusal::unreachable)?,
        };
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, target, headers);
        request.headers_mut().try_insert(HOST, self.host.clone()).map_err(Refusal::unreachable)?;
        Ok(request)
    }
}

/// Reads a whole body as JSON.
pub(super) async fn read_json(body: Incoming) -> Result<Value, BoxError> {
    Ok(serde_json::from_slice(&read(body).await?)?)
}

async fn read(body: Incoming) -> Result<Bytes, BoxError> {
    Ok(Limited::new(body, MAX_JSON_BYTES).collect().await?.to_bytes())
}

async fn within_time<T>(sending: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    tokio::time::timeout(RESPONSE_TIMEOUT, sending).await.unwrap_or(Err(Refusal::UpstreamTimeout))
}

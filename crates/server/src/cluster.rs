//! Reads and changes a live cluster through the user's kubeconfig.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioExecutor;
use keelgate_access::Resource;
use keelgate_access::review::or_default;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::credentials::authenticated;
use crate::kubeconfig::{self, ConnectError};

const PAGE_SIZE: u32 = 500;
const MOST_PAGE_BYTES: usize = 1 << 30;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A watch is started anew after this long, which also finds out a dead connection.
const WATCH_SECONDS: u64 = 45;
const ATTEMPTS: u32 = 4;
const LONGEST_DELAY: u64 = 10;
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// Which cluster, as kubectl's flags say it.
#[derive(Debug, Clone, Default)]
pub struct ClusterChoice {
    /// None for `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// None for the current one.
    pub context: Option<String>,
}

/// What Helm's `--kube-*` flags put in place of the kubeconfig's settings. It holds a token, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    /// The API server's URL.
    pub server: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// The user to impersonate.
    pub user: Option<String>,
    /// The groups to impersonate.
    pub groups: Vec<String>,
    /// The certificate authority.
    pub ca_file: Option<PathBuf>,
    /// The name that the server's certificate must have.
    pub tls_server_name: Option<String>,
    /// Accepts any certificate.
    pub is_insecure: bool,
}

impl Overrides {
    /// The settings that Helm ends up with.
    pub async fn configuration(&self, choice: &ClusterChoice) -> Result<kube::Config, ClusterError> {
        let mut config = match configuration(choice, self.server.as_deref()).await.map_err(ClusterError::from) {
            Err(error) if error.is_unconfigured() && self.server.is_some() && choice.kubeconfig.is_none() => {
                kube::Config::new(http::Uri::default())
            }
            config => config?,
        };
        if let Some(server) = &self.server {
            config.cluster_url = server_url(server)?;
        }
        let login = &mut config.auth_info;
        if let Some(token) = &self.token {
            // As in client-go, a client certificate or a token file still counts first.
            (login.token, login.exec, login.auth_provider) = (Some(token.clone().into()), None, None);
        }
        login.impersonate = self.user.clone().or(login.impersonate.take());
        if !self.groups.is_empty() {
            login.impersonate_groups = Some(self.groups.clone());
        }
        if let Some(path) = &self.ca_file {
            let roots: Result<_, _> = CertificateDer::pem_file_iter(path)
                .and_then(|roots| roots.map(|root| root.map(|root| root.to_vec())).collect());
            config.root_cert = Some(roots.map_err(|error| ClusterError::Authority(path.clone(), error))?);
        }
        if self.is_insecure || self.ca_file.is_some() {
            config.accept_invalid_certs = self.is_insecure;
        }
        config.tls_server_name = self.tls_server_name.clone().or(config.tls_server_name);
        Ok(config)
    }
}

/// Why a cluster cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// The kubeconfig is unusable.
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] ConnectError),
    /// There is no kubeconfig, and no service account either.
    #[error("there is no pod's service account")]
    NoPod(#[source] kube::config::InClusterError),
    /// The certificate authority that was to replace the kubeconfig's is unusable.
    #[error("cannot read the certificate authority {0}")]
    Authority(PathBuf, #[source] pem::Error),
    /// No answer came.
    #[error("cannot reach the cluster at {0}")]
    Connection(String, #[source] BoxError),
    /// The answer was an error.
    #[error("the cluster answered {status} for {path}: {message}")]
    Status {
        /// What was asked for, without its query.
        path: String,
        /// The status code.
        status: StatusCode,
        /// The server's own words.
        message: String,
    },
    /// The answer was not what Kubernetes sends.
    #[error("the answer for {0} is not from a Kubernetes API server")]
    Malformed(String, #[source] serde_json::Error),
}

impl ClusterError {
    /// Whether no cluster is set up at all, as on a machine that only renders charts.
    pub fn is_unconfigured(&self) -> bool {
        match self {
            Self::Kubeconfig(ConnectError::Incomplete(KubeconfigError::ReadConfig(error, _))) => {
                error.kind() == ErrorKind::NotFound
            }
            Self::Kubeconfig(ConnectError::Incomplete(KubeconfigError::CurrentContextNotSet)) => true,
            _ => false,
        }
    }

    /// Whether there is no such object.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status: StatusCode::NOT_FOUND, .. })
    }

    /// Whether another write came first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Status { status: StatusCode::CONFLICT, .. })
    }

    /// The server's words, if it will not give this user that path. Any other error says nothing about the cluster.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Status {
                status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED,
                message,
                ..
            } => Some(message),
            _ => None,
        }
    }
}

/// A connection to an API server. It must be made and used within a runtime.
pub struct Cluster {
    client: kube::Client,
    address: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    #[serde(deserialize_with = "or_default")]
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue", default)]
    next: String,
    #[serde(rename = "resourceVersion", default)]
    revision: String,
}

impl Cluster {
    /// Reads the kubeconfig, and runs its exec plugin if it has one.
    pub async fn connect(choice: &ClusterChoice) -> Result<Self, ClusterError> {
        Self::connect_to(choice, None).await
    }

    /// The same, with `server` in place of the kubeconfig's URL.
    pub async fn connect_to(choice: &ClusterChoice, server: Option<&str>) -> Result<Self, ClusterError> {
        Self::new(configuration(choice, server).await?, server)
    }

    /// The same, as Helm connects with these flags.
    pub async fn connect_with(choice: &ClusterChoice, overrides: &Overrides) -> Result<Self, ClusterError> {
        Self::new(overrides.configuration(choice).await?, None)
    }

    /// The pod's own cluster unless told otherwise. A server never falls back on its user's kubeconfig.
    pub(crate) fn for_server(kubeconfig: Option<&Path>, server: Option<&str>) -> Result<Self, ClusterError> {
        let config = match (kubeconfig, server) {
            (Some(path), _) => kubeconfig::load(path, &mut |_| {})?,
            (None, Some(_)) => kube::Config::new(http::Uri::default()),
            (None, None) => kube::Config::incluster().map_err(ClusterError::NoPod)?,
        };
        Self::new(config, server)
    }

    fn new(mut config: kube::Config, server: Option<&str>) -> Result<Self, ClusterError> {
        if let Some(server) = server {
            config.cluster_url = server_url(server)?;
        }
        let address = config.cluster_url.host().unwrap_or_default().to_owned();
        let address = config.cluster_url.port().map_or(address.clone(), |port| format!("{address}:{port}"));
        Ok(Self { client: client(config)?, address })
    }

    /// The server's `gitVersion`.
    pub async fn version(&self) -> Result<String, ClusterError> {
        let version: Value = self.get("/version", JSON).await?;
        Ok(version.get("gitVersion").and_then(Value::as_str).unwrap_or_default().to_owned())
    }

    /// Every object of a list that `keep` turns into something, a page at a time. `progress` gets the count so far.
    pub async fn list<T>(
        &self,
        path: &str,
        keep: impl Fn(&Value) -> Option<T>,
        progress: impl Fn(usize),
    ) -> Result<Vec<T>, ClusterError> {
        Ok(self.list_with_revision(path, keep, progress).await?.0)
    }

    /// The same, and the revision from which to watch.
    pub(crate) async fn list_with_revision<T>(
        &self,
        path: &str,
        keep: impl Fn(&Value) -> Option<T>,
        progress: impl Fn(usize),
    ) -> Result<(Vec<T>, String), ClusterError> {
        let (mut kept, mut next, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let target = with_query(path, &[("limit", &PAGE_SIZE.to_string()), ("continue", &next)]);
            match self.get::<Page>(&target, JSON).await {
                // The list's revision has been compacted away, and going on would mix two states.
                Err(ClusterError::Status { status: StatusCode::GONE, .. }) if restarts < ATTEMPTS => {
                    (kept, next, restarts) = (Vec::new(), String::new(), restarts + 1);
                }
                Err(error) => return Err(error),
                Ok(page) => {
                    kept.extend(page.items.iter().filter_map(&keep));
                    progress(kept.len());
                    next = page.metadata.next;
                    if next.is_empty() {
                        return Ok((kept, page.metadata.revision));
                    }
                }
            }
        }
    }

    /// The resource types outside the core group. None if the server is too old to list them in one answer.
    pub async fn resources(&self) -> Result<Option<Vec<Resource>>, ClusterError> {
        let discovery: Value = self.get("/apis", DISCOVERY).await?;
        Ok(discovery.get("items").is_some().then(|| each(&discovery, "items").flat_map(resources_of_group).collect()))
    }

    /// Each `GROUP/VERSION` and `GROUP/VERSION/KIND` outside the core group. An old server tells only the former.
    pub async fn api_versions(&self) -> Result<Vec<String>, ClusterError> {
        let discovery: Value = self.get("/apis", DISCOVERY).await?;
        let old_style = each(&discovery, "groups").flat_map(|group| each(group, "versions"));
        let mut found: Vec<String> = old_style.map(|version| text(version, "/groupVersion")).collect();
        for group in each(&discovery, "items") {
            for version in each(group, "versions") {
                let name = format!("{}/{}", text(group, "/metadata/name"), text(version, "/version"));
                found.extend(each(version, "resources").map(|it| format!("{name}/{}", text(it, "/responseKind/kind"))));
                found.push(name);
            }
        }
        Ok(found)
    }

    /// Ends when a list has changed since `revision`, or when the server ends the watch.
    pub(crate) async fn wait_for_change(&self, path: &str, revision: &str) -> Result<(), ClusterError> {
        let seconds = WATCH_SECONDS.to_string();
        let target =
            with_query(path, &[("watch", "true"), ("resourceVersion", revision), ("timeoutSeconds", &seconds)]);
        let first_event = async {
            let (head, mut body) = self.open(Method::GET, &target, JSON, Vec::new()).await?.into_parts();
            Ok((head.status, body.frame().await.transpose()?.and_then(|frame| frame.into_data().ok())))
        };
        match self.in_time(first_event).await? {
            (status, _) if status.is_success() => Ok(()),
            (status, body) => Err(failure(&target, status, &body.unwrap_or_default())),
        }
    }

    /// One object.
    pub async fn object(&self, path: &str) -> Result<Value, ClusterError> {
        self.get(path, JSON).await
    }

    /// Replaces an object, unless it has changed since the `resourceVersion` that it holds. Gives what was stored.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value, ClusterError> {
        let (head, body) = self.send(Method::PUT, path, JSON, object.to_string().into_bytes()).await?;
        decode(path, head.status, &body)
    }

    /// Creates an object. If the call has to be repeated, the conflict may be with itself.
    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value, ClusterError> {
        self.ask(Method::POST, collection, JSON, object.to_string().as_bytes()).await
    }

    /// Changes the keys that `patch` holds, and removes those for which it holds null.
    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value, ClusterError> {
        self.ask(Method::PATCH, path, JSON, patch.to_string().as_bytes()).await
    }

    /// Deletes an object, unless it has gone already.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<(), ClusterError> {
        match self.ask::<Value>(Method::DELETE, path, JSON, options.to_string().as_bytes()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Posts a review, which stores nothing and so may be sent again, and gives the server's copy.
    pub async fn review<T: DeserializeOwned>(&self, path: &str, review: &Value) -> Result<T, ClusterError> {
        self.ask(Method::POST, path, JSON, review.to_string().as_bytes()).await
    }

    async fn get<T: DeserializeOwned>(&self, target: &str, accept: &str) -> Result<T, ClusterError> {
        self.ask(Method::GET, target, accept, &[]).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &str,
        accept: &str,
        body: &[u8],
    ) -> Result<T, ClusterError> {
        let mut attempt = 1;
        loop {
            let (head, body) = self.send(method.clone(), target, accept, body.to_vec()).await?;
            if attempt == ATTEMPTS || !(head.status.is_server_error() || head.status == StatusCode::TOO_MANY_REQUESTS) {
                return decode(target, head.status, &body);
            }
            let asked =
                head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
            tokio::time::sleep(Duration::from_secs(asked.unwrap_or(attempt.into()).min(LONGEST_DELAY))).await;
            attempt += 1;
        }
    }

    async fn send(
        &self,
        method: Method,
        target: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> Result<(http::response::Parts, bytes::Bytes), ClusterError> {
        self.in_time(async {
            let (head, body) = self.open(method, target, accept, body).await?.into_parts();
            Ok((head, Limited::new(body, MOST_PAGE_BYTES).collect().await?.to_bytes()))
        })
        .await
    }

    async fn open(
        &self,
        method: Method,
        target: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> Result<http::Response<Body>, BoxError> {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, crate::USER_AGENT)
            .body(Body::from(body))?;
        Ok(self.client.send(request).await.map_err(ConnectError::from)?)
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, BoxError>>) -> Result<T, ClusterError> {
        let result = tokio::time::timeout(REQUEST_TIMEOUT, call).await.unwrap_or_else(|late| Err(late.into()));
        result.map_err(|error| ClusterError::Connection(self.address.clone(), error))
    }
}

fn server_url(text: &str) -> Result<http::Uri, ConnectError> {
    let url = text.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
    url.ok_or(ConnectError::Server)
}

/// Adds the pairs that have a value to a path, which may have a query already.
fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty()));
    format!("{path}{}{}", if path.contains('?') { '&' } else { '?' }, query.finish())
}

fn path_of(target: &str) -> String {
    target.split('?').next().unwrap_or_default().to_owned()
}

fn decode<T: DeserializeOwned>(target: &str, status: StatusCode, body: &[u8]) -> Result<T, ClusterError> {
    if !status.is_success() {
        return Err(failure(target, status, body));
    }
    serde_json::from_slice(body).map_err(|error| ClusterError::Malformed(path_of(target), error))
}

fn failure(target: &str, status: StatusCode, body: &[u8]) -> ClusterError {
    let details: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = details.get("message").and_then(Value::as_str).unwrap_or("no reason was given");
    ClusterError::Status { path: path_of(target), status, message: keelgate_document::printable(message).into() }
}

/// `server` takes the place of the kubeconfig's URL, also in the choice of a proxy.
async fn configuration(choice: &ClusterChoice, server: Option<&str>) -> Result<kube::Config, ConnectError> {
    let mut file = match (choice.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from), choice) {
        (Err(KubeconfigError::ReadConfig(error, path)), ClusterChoice { kubeconfig: None, context: None })
            if error.kind() == ErrorKind::NotFound && std::env::var_os("KUBECONFIG").is_none() =>
        {
            return kube::Config::incluster().map_err(|_| KubeconfigError::ReadConfig(error, path).into());
        }
        (file, _) => file?,
    };
    if let Some(name) = choice.context.as_ref().filter(|name| file.contexts.iter().all(|known| known.name != **name)) {
        return Err(ConnectError::Context(name.clone()));
    }
    let mut has_own_proxy = false;
    if let Some(cluster) = chosen_cluster(&mut file, choice) {
        has_own_proxy = cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty());
        if let Some(server) = server {
            cluster.server = Some(server_url(server)?.to_string());
        }
    }
    let options = KubeConfigOptions { context: choice.context.clone(), ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
    if !has_own_proxy {
        config.proxy_url = config.proxy_url.take().and_then(|proxy| ambient_proxy(proxy, &config.cluster_url));
    }
    Ok(config)
}

fn chosen_cluster<'f>(file: &'f mut Kubeconfig, choice: &ClusterChoice) -> Option<&'f mut kube::config::Cluster> {
    let name = choice.context.as_ref().or(file.current_context.as_ref())?;
    let context = file.contexts.iter().find(|it| it.name == *name)?.context.as_ref()?;
    file.clusters.iter_mut().find(|it| it.name == context.cluster)?.cluster.as_mut()
}

/// What kubectl makes of `HTTPS_PROXY`: it is never for loopback, and it needs no scheme.
fn ambient_proxy(proxy: http::Uri, server: &http::Uri) -> Option<http::Uri> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback()) {
        return None;
    }
    Some(if proxy.scheme().is_some() { proxy } else { format!("http://{proxy}").parse().unwrap_or(proxy) })
}

fn client(config: kube::Config) -> Result<kube::Client, ConnectError> {
    if config.proxy_url.is_some() {
        return Ok(kube::Client::try_from(config)?);
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(kubeconfig::connector(&config)?);
    let service = authenticated::<_, Body, _>(&config, http.map_err(BoxError::from))?;
    let service =
        ServiceBuilder::new().layer(config.base_uri_layer()).layer(config.extra_headers_layer()?).service(service);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn each<'v>(parent: &'v Value, key: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    parent.get(key).and_then(Value::as_array).into_iter().flatten()
}

fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// Each type once, as the preferred version, which comes first, describes it.
fn resources_of_group(group: &Value) -> Vec<Resource> {
    let resource = |entry: &Value| Resource {
        group: text(group, "/metadata/name"),
        name: text(entry, "/resource"),
        singular: text(entry, "/singularResource"),
        kind: text(entry, "/responseKind/kind"),
        short_names: each(entry, "shortNames").map(|name| text(name, "")).collect(),
        namespaced: text(entry, "/scope") != "Cluster",
        subresources: each(entry, "subresources").map(|part| text(part, "/subresource")).collect(),
        custom: true,
    };
    let mut resources: Vec<Resource> =
        each(group, "versions").flat_map(|version| each(version, "resources")).map(resource).collect();
    resources.sort_by(|a, b| a.name.cmp(&b.name));
    resources.dedup_by(|later, earlier| later.name == earlier.name);
    resources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environments_proxy_is_for_other_hosts_and_needs_no_scheme() {
        let chosen = |server: &str| ambient_proxy("proxy.example:3128".parse().unwrap(), &server.parse().unwrap());
        for server in ["https://localhost:6443", "https://127.0.0.2", "https://[::1]:6443"] {
            assert_eq!(chosen(server), None, "{server}");
        }
        assert_eq!(chosen("https://localhost.example").unwrap(), "http://proxy.example:3128/");
    }
}

//! Opens connections as client-go does: TCP, then a proxy if there is one, then TLS.

mod stream;
mod tunnel;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
pub use stream::Stream;
use tokio_rustls::TlsConnector;
use tower::{BoxError, Service, ServiceExt};

use crate::error::ConnectError;
use crate::proxy::{self, Proxies};
use crate::settings::Settings;
use crate::tls::{Roots, Trust, client_config, reason};
use crate::url::{Url, address};

const TCP_TIMEOUT: Duration = Duration::from_secs(10);
/// For all steps together, since a proxy or a server may take a connection and then say nothing.
const TIMEOUT: Duration = Duration::from_secs(30);
/// An idle watch would otherwise never learn that the other end is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Connects to the host of a URL, for HTTP/1.1.
#[derive(Clone)]
pub struct Connector {
    tls: Arc<ClientConfig>,
    /// The name that certificates must have, in place of the host's.
    server_name: Option<ServerName<'static>>,
    proxies: Proxies,
    /// Set for a server that is reached over TLS, so that no redirect can lead out of it.
    is_https_only: bool,
}

#[derive(Debug, thiserror::Error)]
enum DialError {
    #[error("a URL that is not https:// is not followed")]
    PlainHttp,
    #[error("no connection within {TIMEOUT:?}")]
    Timeout,
    #[error("cannot get through the proxy at {0}")]
    Proxy(String, #[source] BoxError),
    #[error("the TLS handshake failed")]
    Handshake(#[source] BoxError),
}

impl Connector {
    /// For HTTPS alone, through the environment's proxy. It trusts these authorities, in DER, or else the system's.
    pub fn for_issuer(roots: Option<&[Vec<u8>]>) -> Result<Self, ConnectError> {
        let roots = roots.map(|roots| Roots::usable(roots.iter().cloned().map(CertificateDer::from)));
        let trust = roots.map_or(Ok(Trust::system()), |roots| roots.map(Trust::Only).ok_or(ConnectError::Authority))?;
        Ok(Self {
            tls: client_config(trust)?.into(),
            server_name: None,
            proxies: Proxies::of_environment(),
            is_https_only: true,
        })
    }

    /// `authority` is the PEM text of the cluster's certificate authority.
    pub(crate) fn for_cluster(settings: &Settings, authority: &[u8]) -> Result<Self, ConnectError> {
        let cluster = &settings.cluster;
        let trust = match cluster.is_insecure {
            true if cluster.authority.is_set() => return Err(ConnectError::InsecureWithAuthority),
            true => Trust::Anyone,
            false => Trust::of_pem(authority).ok_or(ConnectError::Authority)?,
        };
        let name = Some(cluster.tls_server_name.trim_matches(['[', ']'])).filter(|name| !name.is_empty());
        let server_name = match name.map(|name| ServerName::try_from(name.to_owned())).transpose() {
            // client-go accepts an invalid `tls-server-name` as long as the server is not verified. rustls cannot send
            // such a name, so the URL's host is sent instead.
            Err(_) if cluster.is_insecure || !settings.server.is_https() => None,
            parsed => parsed?,
        };
        Ok(Self {
            tls: client_config(trust)?.into(),
            server_name,
            proxies: settings.proxies.clone(),
            is_https_only: settings.server.is_https(),
        })
    }

    /// For the issuer of an `auth-provider`, which has an authority of its own and knows only the environment's proxy.
    pub fn for_provider(authority: &[u8]) -> Result<Self, ConnectError> {
        let tls = client_config(Trust::of_pem(authority).ok_or(ConnectError::Authority)?)?.into();
        Ok(Self { tls, server_name: None, proxies: Proxies::of_environment(), is_https_only: false })
    }

    /// A copy that shows this client certificate.
    pub(crate) fn with_client_certificate(&self, certificate: Option<&Arc<CertifiedKey>>) -> Self {
        let Some(certificate) = certificate else { return self.clone() };
        let mut tls = ClientConfig::clone(&self.tls);
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(Arc::clone(certificate)));
        // A resumed TLS session keeps the client certificate that it began with, so sessions must not be shared between
        // certificates.
        tls.resumption = Resumption::default();
        Self { tls: tls.into(), ..self.clone() }
    }

    /// Opens a connection on which requests for this URL can be sent.
    pub async fn connect(&self, url: &Uri) -> Result<TokioIo<Stream>, BoxError> {
        let is_https = url.scheme_str() == Some("https");
        if self.is_https_only && !is_https {
            return Err(DialError::PlainHttp.into());
        }
        let steps = async {
            let stream = match self.proxies.for_url(url) {
                None => tcp(url.clone()).await?,
                Some(proxy) => {
                    let stream = self.through(proxy, url).await;
                    stream.map_err(|error| DialError::Proxy(proxy.authority.to_string(), error))?
                }
            };
            if is_https { self.secure(stream, url).await } else { Ok(stream) }
        };
        Ok(TokioIo::new(tokio::time::timeout(TIMEOUT, steps).await.map_err(|_| DialError::Timeout)??))
    }

    async fn through(&self, proxy: &Url, url: &Uri) -> Result<Stream, BoxError> {
        let own_url = proxy::dialled(proxy)?;
        let stream = tcp(own_url.clone()).await?;
        if proxy::is_socks(proxy) {
            return Ok(tunnel::socks5(stream, proxy, url).await?);
        }
        // As in Go, the proxy's certificate is judged by the cluster's settings.
        let stream = if proxy.is_https() { self.secure(stream, &own_url).await? } else { stream };
        match self.proxies.forwarding(url) {
            Some(_) => Ok(stream.forwarded()),
            None => tunnel::connect(stream, proxy, url).await,
        }
    }

    async fn secure(&self, stream: Stream, url: &Uri) -> Result<Stream, BoxError> {
        let name = self.server_name.clone().map_or_else(|| ServerName::try_from(address(url).0.to_owned()), Ok)?;
        let secured = TlsConnector::from(Arc::clone(&self.tls)).connect(name, stream).await;
        Ok(Stream::new(secured.map_err(|error: io::Error| DialError::Handshake(reason(error)))?))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.connect(&url).await })
    }
}

async fn tcp(url: Uri) -> Result<Stream, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TCP_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    Ok(Stream::new(tcp.oneshot(url).await?.into_inner()))
}

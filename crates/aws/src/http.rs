//! The SDK's HTTP client, built at the first request: loading root certificates takes longer than making a token.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::Cause;

const NO_ROOTS: &str =
    "the system has no root certificates: install them, or name a file of them in AWS_CA_BUNDLE or SSL_CERT_FILE";

static SYSTEM_HAS_ROOTS: LazyLock<bool> = LazyLock::new(|| {
    rustls_native_certs::load_native_certs().certs.into_iter().any(|root| RootCertStore::empty().add(root).is_ok())
});

pub(crate) fn client(ca_bundle: Option<PathBuf>) -> SharedHttpClient {
    http_client_fn(move |settings, _| SharedHttpConnector::new(Lazy::new(ca_bundle.clone(), settings.clone())))
}

#[derive(Debug)]
pub(crate) struct Lazy {
    ca_bundle: Option<PathBuf>,
    settings: HttpConnectorSettings,
    connector: OnceLock<Connector>,
}

impl Lazy {
    pub(crate) fn new(ca_bundle: Option<PathBuf>, settings: HttpConnectorSettings) -> Self {
        Self { ca_bundle, settings, connector: OnceLock::new() }
    }

    fn connector(&self) -> Result<&Connector, Cause> {
        if let Some(connector) = self.connector.get() {
            return Ok(connector);
        }
        let roots = match &self.ca_bundle {
            Some(path) => trust_only(path)?,
            // In a debug build, the SDK panics on finding none.
            None => TrustStore::empty().with_native_roots(*SYSTEM_HAS_ROOTS),
        };
        let connector = Connector::builder()
            .connector_settings(self.settings.clone())
            .proxy_config(ProxyConfig::from_env())
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(TlsContext::builder().with_trust_store(roots).build()?)
            .build();
        Ok(self.connector.get_or_init(|| connector))
    }
}

impl HttpConnector for Lazy {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        if request.uri().starts_with("https:") && self.ca_bundle.is_none() && !*SYSTEM_HAS_ROOTS {
            return HttpConnectorFuture::ready(Err(ConnectorError::user(NO_ROOTS.into())));
        }
        match self.connector() {
            Ok(connector) => connector.call(request),
            Err(error) => HttpConnectorFuture::ready(Err(ConnectorError::user(error))),
        }
    }
}

fn trust_only(path: &Path) -> Result<TrustStore, Cause> {
    let pem = keelgate_files::read_text(path)?;
    // The SDK panics on a certificate that it cannot parse.
    if !holds_certificates(&pem) {
        return Err(format!("the CA bundle {} does not hold whole certificates in PEM format", path.display()).into());
    }
    Ok(TrustStore::empty().with_pem_certificate(pem))
}

/// Whether there is a certificate in this text, and every one can serve as a root.
pub fn holds_certificates(pem: &str) -> bool {
    let mut roots = RootCertStore::empty();
    let whole = CertificateDer::pem_slice_iter(pem.as_bytes()).all(|der| der.is_ok_and(|der| roots.add(der).is_ok()));
    whole && !roots.is_empty()
}

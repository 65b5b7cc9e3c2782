//! Certificates: the listeners' own, and how a server that we call is verified.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{VerifierBuilderError, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};

use crate::config::TlsFiles;
use crate::gateway::certificates::KeyProofOnly;
use crate::reload::{LoadError, Sources};

/// Why a listener's certificate files cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The PEM parser's own message can quote a key, so it is left out.
    #[error("{0} does not hold {1} in PEM format")]
    Pem(String, &'static str),
    #[error("{0} and {1} are not a usable pair of certificate and key")]
    Pair(String, String, #[source] rustls::Error),
    #[error("{0} is not a usable certificate authority")]
    Authority(String, #[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the TLS library cannot start")]
    Library(#[source] rustls::Error),
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Loads a listener's certificate. With a client CA, a client without a certificate from it cannot connect.
pub(crate) fn server_config(files: &TlsFiles, sources: &mut Sources) -> Result<ServerConfig, LoadError> {
    load(files, sources, WebPkiClientVerifier::no_client_auth())
}

/// The same for a listener that takes any client certificate, or none, and judges it later.
pub(crate) fn server_config_asking_for_certificates(
    files: &TlsFiles,
    sources: &mut Sources,
) -> Result<ServerConfig, LoadError> {
    load(files, sources, Arc::new(KeyProofOnly(provider().signature_verification_algorithms)))
}

/// Trusts the client certificates of the authorities in a file.
pub(crate) fn client_verifier(path: &Path, sources: &mut Sources) -> Result<Arc<dyn ClientCertVerifier>, LoadError> {
    let unusable = |error: tower::BoxError| TlsError::Authority(path.display().to_string(), error);
    let mut roots = RootCertStore::empty();
    for root in certificates(path, sources)? {
        roots.add(root).map_err(|error| unusable(error.into()))?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
        .build()
        .map_err(|error| unusable(error.into()))?)
}

fn load(
    files: &TlsFiles,
    sources: &mut Sources,
    without_ca: Arc<dyn ClientCertVerifier>,
) -> Result<ServerConfig, LoadError> {
    let name = |path: &Path| path.display().to_string();
    let chain = certificates(&files.certificate, sources)?;
    let key = PrivateKeyDer::from_pem_slice(sources.read(&files.key)?.as_bytes())
        .map_err(|_| TlsError::Pem(name(&files.key), "an unencrypted private key"))?;
    let verifier = match &files.client_ca {
        Some(path) => client_verifier(path, sources)?,
        None => without_ca,
    };
    Ok(assemble(chain, key, verifier, [name(&files.certificate), name(&files.key)])?)
}

/// For a certificate and key that were made in this process.
pub(crate) fn server_config_of(certificate: &str, key: &str) -> Result<ServerConfig, LoadError> {
    let [certificate_name, key_name] = ["the new certificate", "the new key"].map(str::to_owned);
    let unusable = |_| TlsError::Pem(certificate_name.clone(), "a certificate with its key");
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(unusable)?];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(unusable)?;
    Ok(assemble(chain, key, WebPkiClientVerifier::no_client_auth(), [certificate_name, key_name])?)
}

fn assemble(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    verifier: Arc<dyn ClientCertVerifier>,
    [certificate_name, key_name]: [String; 2],
) -> Result<ServerConfig, TlsError> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(TlsError::Library)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(|error| TlsError::Pair(certificate_name, key_name, error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn certificates(path: &Path, sources: &mut Sources) -> Result<Vec<CertificateDer<'static>>, LoadError> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(sources.read(path)?.as_bytes()).collect();
    let found = parsed.ok().filter(|certificates| !certificates.is_empty());
    Ok(found.ok_or_else(|| TlsError::Pem(path.display().to_string(), "whole certificates"))?)
}

/// The usual verification, plus a case that Go allows: a server that presents the trusted certificate itself.
///
/// `openssl req -x509` marks a self-signed certificate as a CA, which rustls refuses from a server. kube-apiserver
/// would reach such a webhook, so failing to would turn its denials into outages.
#[derive(Debug)]
pub(crate) struct ServerVerifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl ServerVerifier {
    pub(crate) fn new(roots: &[Vec<u8>]) -> Result<Self, VerifierBuilderError> {
        let roots: Vec<_> = roots.iter().cloned().map(CertificateDer::from).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        Ok(Self { usual: WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build()?, roots })
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates are checked before this error can arise, which leaves the name.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(other)))
                if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.roots.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    use super::*;

    fn marked_as_ca(last_year: i32) -> CertificateDer<'static> {
        let mut parameters = CertificateParams::new(["hook".to_owned()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        parameters.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn a_self_signed_certificate_must_be_the_trusted_one_in_date_and_for_that_name() {
        let (trusted, expired, other) = (marked_as_ca(4000), marked_as_ca(2000), marked_as_ca(4000));
        let verifier = ServerVerifier::new(&[trusted.to_vec(), expired.to_vec()]).unwrap();
        let accepts = |certificate, name: &str| {
            verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
        };
        assert!(accepts(&trusted, "hook"));
        assert!(!accepts(&trusted, "other") && !accepts(&expired, "hook") && !accepts(&other, "hook"));
    }
}

//! Plugs the verification of certificates into rustls, for both ends of a connection.
//!
//! Whatever is decided about a chain, the peer must prove in the handshake that it holds the certificate's key.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, OtherError, PeerMisbehaved, SignatureScheme};
use tower::BoxError;

use super::certificate::{Certificate, CertificateError, Purpose};
use super::{Roots, pem, provider};

type Proof = Result<HandshakeSignatureValid, rustls::Error>;

/// Which servers a client trusts.
#[derive(Debug)]
pub(crate) enum Trust {
    Only(Roots),
    /// The system's roots. They are loaded at the first handshake, since a small image has none and may need none.
    System(OnceLock<Option<Roots>>),
    /// `insecure-skip-tls-verify`.
    Anyone,
}

impl Trust {
    pub(crate) fn system() -> Self {
        Self::System(OnceLock::new())
    }

    /// As in client-go, no text at all means the system's roots. None if there is text, but no certificate in it.
    pub(crate) fn of_pem(text: &[u8]) -> Option<Self> {
        if text.is_empty() { Some(Self::system()) } else { Roots::usable(pem::certificates(text)).map(Self::Only) }
    }
}

pub(crate) fn client_config(trust: Trust) -> Result<ClientConfig, rustls::Error> {
    let verifier = ServerVerifier { trust, algorithms: provider().signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// Takes our own reason out of a failed handshake's error, because rustls would print it as a Rust value.
pub(crate) fn reason(error: io::Error) -> BoxError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(other))) => {
            Box::new(Arc::clone(&other.0))
        }
        _ => error.into(),
    }
}

impl From<CertificateError> for rustls::Error {
    fn from(error: CertificateError) -> Self {
        rustls::CertificateError::Other(OtherError(Arc::new(error))).into()
    }
}

#[derive(Debug)]
struct ServerVerifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let roots = match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::Only(roots) => roots,
            Trust::System(roots) => {
                let roots = roots.get_or_init(|| Roots::usable(rustls_native_certs::load_native_certs().certs));
                roots.as_ref().ok_or(CertificateError::NoRoots)?
            }
        };
        roots.verify_server(own, others, name, now)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Proof {
        tls12_proof(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Proof {
        tls13_proof(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// How a listener treats client certificates.
#[derive(Debug)]
pub struct ClientVerifier {
    /// None if certificates are judged after the handshake.
    required: Option<Roots>,
    hints: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientVerifier {
    /// Lets nobody connect without a certificate from one of these roots.
    pub fn requiring(roots: Roots) -> Self {
        Self { hints: roots.names(), required: Some(roots), algorithms: provider().signature_verification_algorithms }
    }

    /// Takes any certificate whose key the client holds, or none. It means nothing until [`Roots::identify`] passes it.
    pub fn asking() -> Self {
        Self { hints: Vec::new(), required: None, algorithms: provider().signature_verification_algorithms }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.required.is_some()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if let Some(roots) = &self.required {
            roots.verify(&Certificate::parse(own)?, others, Purpose::Client, now)?;
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Proof {
        tls12_proof(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Proof {
        tls13_proof(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// In TLS 1.2 a scheme does not fix the curve, so it stands for several algorithms.
fn tls12_proof(message: &[u8], own: &[u8], signed: &DigitallySignedStruct, known: &WebPkiSupportedAlgorithms) -> Proof {
    let found = known.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    let (_, algorithms) = found.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    match Certificate::parse(own)?.verifies_signature(message, signed.signature(), algorithms.iter().copied()) {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(rustls::CertificateError::BadSignature.into()),
    }
}

fn tls13_proof(message: &[u8], own: &[u8], signed: &DigitallySignedStruct, known: &WebPkiSupportedAlgorithms) -> Proof {
    verify_tls13_signature_with_raw_key(message, &Certificate::parse(own)?.public_key().into(), signed, known)
}

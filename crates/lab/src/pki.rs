//! A throwaway certificate authority.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate authority that no other one trusts.
pub struct Ca(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key.
#[derive(Clone)]
pub struct Credential {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The key, as PKCS #8 PEM.
    pub key: String,
}

impl Default for Ca {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("lab CA {}", fastrand::u64(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("sign a CA certificate"))
    }
}

impl Ca {
    /// The authority's own certificate, as PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A serving certificate for `127.0.0.1` and `localhost`.
    pub fn server(&self) -> Credential {
        self.server_for(&["127.0.0.1", "localhost"])
    }

    /// A serving certificate for these host names and addresses.
    pub fn server_for(&self, hosts: &[&str]) -> Credential {
        self.issue("lab server", None, hosts, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate with this common name.
    pub fn client(&self, name: &str) -> Credential {
        self.issue(name, None, &[], ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate of a Kubernetes user in one group.
    pub fn member(&self, user: &str, group: &str) -> Credential {
        self.issue(user, Some(group), &[], ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, name: &str, group: Option<&str>, hosts: &[&str], usage: ExtendedKeyUsagePurpose) -> Credential {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts).expect("valid host names");
        params.distinguished_name.push(DnType::CommonName, name);
        group.into_iter().for_each(|group| params.distinguished_name.push(DnType::OrganizationName, group));
        params.extended_key_usages = vec![usage];
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("sign a certificate").pem();
        Credential { certificate, key: key.serialize_pem() }
    }

    pub(crate) fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub(crate) fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).expect("trust a CA");
        roots
    }
}

impl Credential {
    pub(crate) fn der(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes()).expect("a PEM certificate");
        (vec![certificate], PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("a PEM key"))
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}

pub(crate) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

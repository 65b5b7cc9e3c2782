//! One certificate: what Go's parser refuses in it, and what it allows its holder to do.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use x509_parser::asn1_rs::{Any, Tag};
use x509_parser::prelude::{
    AttributeTypeAndValue, BasicConstraints, ExtendedKeyUsage, FromDer, GeneralName, NameConstraints, ParsedExtension,
    X509Certificate, X509Extension, X509Version,
};

use super::names;

/// The extensions that Go reads, by the last number of their identifier `2.5.29.N`. A damaged one spoils a certificate.
const READ_BY_GO: [u8; 12] = [14, 15, 17, 19, 30, 31, 32, 33, 35, 36, 37, 54];
/// Far longer than any real OID. Formatting one for an error takes time that grows with its length, which the peer
/// chooses.
const MAX_IDENTIFIER_BYTES: usize = 128;
const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;
const ANY_POLICY: &str = "2.5.29.32.0";
/// The attribute of a subject from which kube-apiserver takes a user's UID.
const KUBERNETES_UID: &str = "1.3.6.1.4.1.57683.2";

/// Why a certificate is not trusted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CertificateError {
    /// Go's parser would refuse it.
    #[error("a certificate is malformed: {0}")]
    Malformed(&'static str),
    /// It has a critical extension, with this identifier, that nothing here enforces.
    #[error("the certificate or an authority above it has the critical extension {0}, which is not understood")]
    CriticalExtension(String),
    /// Its time is over.
    #[error("the certificate or an authority above it expired on {0}")]
    Expired(String),
    /// Its time has not come.
    #[error("the certificate or an authority above it is not valid before {0}")]
    Early(String),
    /// No chain leads from it to a root.
    #[error("the certificate is signed by an unknown authority")]
    UnknownAuthority,
    /// An authority has the issuer's name, but its key does not bear the signature out.
    #[error(
        "the certificate is signed by an unknown authority with a trusted one's name, or with SHA-1, MD5 or an RSA key \
         of less than 2048 bits"
    )]
    Signature,
    /// Its issuer is no authority.
    #[error("the certificate's issuer is not allowed to sign certificates")]
    NotAnAuthority,
    /// An authority's limit on the length of a chain is passed.
    #[error("the certificate's chain is longer than an authority in it allows")]
    PathLength,
    /// An extended key usage leaves out what it is being used for.
    #[error("the certificate or an authority above it is not for {0} authentication")]
    Usage(&'static str),
    /// An authority's name constraints do not allow one of its names.
    #[error("the certificate has a name that an authority above it may not vouch for")]
    NameConstraint,
    /// Go would evaluate the chain's certificate policies, and might refuse it for them.
    #[error("the certificate's chain requires an explicit policy or maps anyPolicy, which is not supported")]
    Policy,
    /// A server's certificate is for other names.
    #[error("the certificate is not for {0}, but for {1}")]
    OtherName(String, String),
    /// Finding its chain takes too much work.
    #[error("the certificate comes with too many possible issuers")]
    TooManyIssuers,
    /// No authority was given, and the system has none either.
    #[error("no certificate authority is named, and the system has no root certificates")]
    NoRoots,
}

/// Whom a verified client certificate is for.
#[derive(Debug)]
pub struct Subject {
    /// The common name, which is never empty.
    pub name: String,
    /// The organizations.
    pub groups: Vec<String>,
    /// When the first certificate of its chain ends.
    pub expires: SystemTime,
}

/// What a certificate is being shown for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Server,
    Client,
}

pub(super) struct Certificate<'a> {
    pub(super) der: &'a [u8],
    parsed: X509Certificate<'a>,
    algorithm: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        let (Some(algorithm), Ok(([], parsed))) = (signature_algorithm(der), X509Certificate::from_der(der)) else {
            return Err(CertificateError::Malformed("it is not X.509 in DER"));
        };
        let mut seen = HashSet::new();
        let flaw = if parsed.version().0 > X509Version::V3.0 {
            "its version is unknown"
        } else if parsed.version() != X509Version::V3 && !parsed.extensions().is_empty() {
            "it has extensions, which need version 3"
        } else if parsed.raw_serial().first().is_none_or(|first| first & 0x80 != 0) {
            "its serial number is negative"
        } else if parsed.signature != parsed.signature_algorithm || parsed.signature_value.unused_bits != 0 {
            "its signature is not of the kind that it states"
        } else if !parsed.extensions().iter().all(|extension| seen.insert(extension.oid.as_bytes())) {
            "it has an extension twice"
        } else if parsed.extensions().iter().any(is_damaged) {
            "an extension cannot be read"
        } else if parsed
            .subject()
            .iter_attributes()
            .chain(parsed.issuer().iter_attributes())
            .any(|it| text(it).is_none())
        {
            "a part of a name is not text"
        } else {
            return Ok(Self { der, parsed: parsed.clone(), algorithm });
        };
        Err(CertificateError::Malformed(flaw))
    }

    pub(super) fn subject_name(&self) -> &[u8] {
        self.parsed.subject().as_raw()
    }

    pub(super) fn issuer_name(&self) -> &[u8] {
        self.parsed.issuer().as_raw()
    }

    /// The whole `SubjectPublicKeyInfo`.
    pub(super) fn public_key(&self) -> &[u8] {
        self.parsed.public_key().raw
    }

    pub(super) fn end(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
            + Duration::from_secs(self.parsed.validity().not_after.timestamp().try_into().unwrap_or(0))
    }

    /// What Go asks of every certificate in a chain, the root included. `now` is in seconds since 1970.
    pub(super) fn check(&self, purpose: Purpose, now: i64) -> Result<(), CertificateError> {
        if let Some(extension) = self.parsed.extensions().iter().find(|it| it.critical && !is_understood(it)) {
            return Err(CertificateError::CriticalExtension(extension.oid.to_id_string()));
        }
        let validity = self.parsed.validity();
        if now < validity.not_before.timestamp() {
            return Err(CertificateError::Early(validity.not_before.to_string()));
        }
        if now > validity.not_after.timestamp() {
            return Err(CertificateError::Expired(validity.not_after.to_string()));
        }
        match (self.usages(), purpose) {
            (Some(usages), Purpose::Server) if !usages.any && !usages.server_auth => {
                Err(CertificateError::Usage("server"))
            }
            (Some(usages), Purpose::Client) if !usages.any && !usages.client_auth => {
                Err(CertificateError::Usage("client"))
            }
            _ => Ok(()),
        }
    }

    /// Whether it may sign certificates. X.509 versions 1 and 2 cannot say so, and such a certificate may sign only as
    /// a trusted root.
    pub(super) fn may_sign(&self, is_root: bool) -> bool {
        let forbids_signing = |extension: &ParsedExtension| matches!(extension, ParsedExtension::KeyUsage(usage) if usage.flags != 0 && !usage.key_cert_sign());
        let is_authority = self.constraints().map_or(is_root && self.parsed.version() != X509Version::V3, |it| it.ca);
        is_authority && !self.extensions().any(forbids_signing)
    }

    /// How many authorities may stand between this one and the leaf.
    pub(super) fn max_below(&self) -> Option<usize> {
        self.constraints()?.path_len_constraint?.try_into().ok()
    }

    /// Whether Go's verdict could depend on certificate policies. Without these extensions it never does.
    pub(super) fn restricts_policies(&self) -> bool {
        self.extensions().any(|extension| match extension {
            ParsedExtension::PolicyConstraints(constraints) => constraints.require_explicit_policy.is_some(),
            ParsedExtension::PolicyMappings(found) => found.mappings.iter().any(|mapping| {
                [&mapping.issuer_domain_policy, &mapping.subject_domain_policy]
                    .iter()
                    .any(|it| it.to_id_string() == ANY_POLICY)
            }),
            _ => false,
        })
    }

    pub(super) fn is_signed_by(
        &self,
        issuer: &Certificate,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        let fitting = algorithms.iter().copied().filter(|algorithm| *algorithm.signature_alg_id() == *self.algorithm);
        issuer.verifies_signature(self.parsed.tbs_certificate.as_ref(), &self.parsed.signature_value.data, fitting)
    }

    /// Whether this certificate's key made the signature, by one of the algorithms.
    pub(super) fn verifies_signature<'s>(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'s dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let key = SubjectPublicKeyInfoDer::from(self.public_key());
        let key = webpki::RawPublicKeyEntity::try_from(&key);
        key.is_ok_and(|key| algorithms.any(|algorithm| key.verify_signature(algorithm, message, signature).is_ok()))
    }

    /// The subject's alternative names.
    pub(super) fn names(&self) -> &[GeneralName<'a>] {
        let found = self.extensions().find_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(names) => Some(names.general_names.as_slice()),
            _ => None,
        });
        found.unwrap_or_default()
    }

    pub(super) fn name_constraints(&self) -> Option<&NameConstraints<'a>> {
        self.extensions()
            .find_map(|it| if let ParsedExtension::NameConstraints(found) = it { Some(found) } else { None })
    }

    /// The user that kube-apiserver sees in it.
    pub(super) fn subject(&self, expires: SystemTime) -> Result<Subject, CertificateError> {
        let subject = self.parsed.subject();
        let uids = subject.iter_attributes().filter(|part| part.attr_type().to_id_string() == KUBERNETES_UID);
        if uids.enumerate().any(|(position, uid)| position > 0 || uid.as_slice().is_empty()) {
            return Err(CertificateError::Malformed("it has an empty UID, or more than one"));
        }
        // Of several common names, Go takes the last.
        let name = subject.iter_common_name().last().and_then(text).filter(|name| !name.is_empty());
        let name = name.ok_or(CertificateError::Malformed("it has no common name"))?;
        Ok(Subject { name, groups: subject.iter_organization().filter_map(text).collect(), expires })
    }

    fn extensions(&self) -> impl Iterator<Item = &ParsedExtension<'a>> {
        self.parsed.extensions().iter().map(X509Extension::parsed_extension)
    }

    fn constraints(&self) -> Option<&BasicConstraints> {
        self.extensions()
            .find_map(|it| if let ParsedExtension::BasicConstraints(found) = it { Some(found) } else { None })
    }

    fn usages(&self) -> Option<&ExtendedKeyUsage<'a>> {
        self.extensions()
            .find_map(|it| if let ParsedExtension::ExtendedKeyUsage(found) = it { Some(found) } else { None })
    }
}

/// The content of the algorithm's identifier, which follows the signed part. rustls knows algorithms by these bytes.
///
/// None unless all that the signature does not cover is strict DER, on which x509-parser does not insist and Go does.
fn signature_algorithm(der: &[u8]) -> Option<&[u8]> {
    let (whole, []) = element(SEQUENCE, der)? else { return None };
    let (_, after_signed_part) = element(SEQUENCE, whole)?;
    let (algorithm, signature) = element(SEQUENCE, after_signed_part)?;
    element(BIT_STRING, signature)?.1.is_empty().then_some(algorithm)
}

/// The content of the first element and what follows it, if it has this tag and its length in the shortest form.
fn element(tag: u8, der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, found) = Any::from_der(der).ok()?;
    let header = der.get(..der.len() - rest.len() - found.data.len())?;
    let is_shortest = matches!(header, [_, 0..0x80] | [_, 0x81, 0x80..=0xff] | [_, 0x82..=0x84, 1..=0xff, _, ..]);
    (is_shortest && header.first() == Some(&tag)).then_some((found.data, rest))
}

fn is_damaged(extension: &X509Extension) -> bool {
    match extension.parsed_extension() {
        _ if extension.oid.as_bytes().len() > MAX_IDENTIFIER_BYTES => true,
        ParsedExtension::ParseError { .. } => {
            matches!(extension.oid.as_bytes(), [0x55, 0x1d, last] if READ_BY_GO.contains(last))
        }
        ParsedExtension::SubjectAlternativeName(found) => !found.general_names.iter().all(names::is_well_formed),
        ParsedExtension::NameConstraints(constraints) => !names::are_well_formed(constraints, extension.value),
        _ => false,
    }
}

/// Whether Go lets this extension be marked critical.
fn is_understood(extension: &X509Extension) -> bool {
    match extension.parsed_extension() {
        ParsedExtension::SubjectAlternativeName(found) => found.general_names.iter().any(names::is_known),
        ParsedExtension::NameConstraints(constraints) => names::constrained(constraints).all(names::is_known),
        ParsedExtension::KeyUsage(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::BasicConstraints(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::PolicyConstraints(_)
        | ParsedExtension::PolicyMappings(_)
        | ParsedExtension::InhibitAnyPolicy(_) => true,
        _ => false,
    }
}

/// One part of a name, in any of the string types that Go reads.
fn text(part: &AttributeTypeAndValue) -> Option<String> {
    let bytes = part.as_slice();
    let utf8 = || str::from_utf8(bytes).ok().map(str::to_owned);
    let is_printable = |byte: &u8| byte.is_ascii_alphanumeric() || b" '()+,-./:=?*&".contains(byte);
    match part.attr_value().tag() {
        Tag::Utf8String => utf8(),
        Tag::PrintableString if bytes.iter().all(is_printable) => utf8(),
        Tag::Ia5String if bytes.is_ascii() => utf8(),
        Tag::NumericString if bytes.iter().all(|byte| byte.is_ascii_digit() || *byte == b' ') => utf8(),
        // Go reads this type as Latin-1.
        Tag::T61String => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks() else { return None };
            units.iter().map(|unit| char::from_u32(u16::from_be_bytes(*unit).into())).collect()
        }
        _ => None,
    }
}

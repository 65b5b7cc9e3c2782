//! Finds a chain from a certificate to a trusted root, and judges it.
//!
//! A certificate is trusted only if it is one of the roots itself, or if each link up to a root has the issuer's name,
//! a good signature and an issuer that may sign, and [`judge`] then passes the chain as a whole. The peer's other
//! certificates are only candidates for the links. They are never trusted for having been sent.

use std::time::SystemTime;

use rustls::DistinguishedName;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};

use super::certificate::{Certificate, CertificateError, Purpose, Subject};
use super::{names, provider};

/// Go's own limit. It bounds the work that a peer can cause, and with that the length of a chain.
const MAX_SIGNATURE_CHECKS: usize = 100;

/// The certificates that are trusted.
#[derive(Debug)]
pub struct Roots {
    /// Each with its subject's name, so that only those which could be an issuer need to be parsed again.
    roots: Vec<(Vec<u8>, CertificateDer<'static>)>,
    algorithms: &'static [&'static dyn SignatureVerificationAlgorithm],
}

impl Roots {
    /// Trusts all of these, as kube-apiserver does its client CA file. One that is malformed is an error.
    pub fn all(certificates: Vec<CertificateDer<'static>>) -> Result<Self, CertificateError> {
        Ok(Self::new(certificates.into_iter().map(named).collect::<Result<_, _>>()?))
    }

    /// Trusts those that are well-formed, as client-go does. None if there are none.
    pub(crate) fn usable(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> Option<Self> {
        Some(Self::new(certificates.into_iter().filter_map(|der| named(der).ok()).collect()))
            .filter(|it| !it.roots.is_empty())
    }

    fn new(roots: Vec<(Vec<u8>, CertificateDer<'static>)>) -> Self {
        Self { roots, algorithms: provider().signature_verification_algorithms.all }
    }

    /// Verifies the certificate that a client has shown, with the `others` that it sent along, and says whose it is.
    pub fn identify(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<Subject, CertificateError> {
        let own = Certificate::parse(own)?;
        own.subject(self.verify(&own, others, Purpose::Client, now)?)
    }

    pub(super) fn verify_server(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let own = Certificate::parse(own)?;
        self.verify(&own, others, Purpose::Server, now)?;
        names::check_server(own.names(), name)
    }

    /// Gives the time at which the chain that was found stops being valid.
    pub(super) fn verify(
        &self,
        own: &Certificate,
        others: &[CertificateDer<'_>],
        purpose: Purpose,
        now: UnixTime,
    ) -> Result<SystemTime, CertificateError> {
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        own.check(purpose, now)?;
        if self.roots.iter().any(|(_, root)| **root == *own.der) {
            return Ok(own.end());
        }
        let others = others.iter().map(|der| Certificate::parse(der)).collect::<Result<Vec<_>, _>>()?;
        let is_wanted = |name: &[u8]| others.iter().chain([own]).any(|child| child.issuer_name() == name);
        let roots = self.roots.iter().filter(|(name, _)| is_wanted(name));
        let roots = roots.map(|(_, der)| Certificate::parse(der)).collect::<Result<Vec<_>, _>>()?;
        let mut search = Search {
            issuers: roots.iter().map(|root| (root, true)).chain(others.iter().map(|other| (other, false))).collect(),
            algorithms: self.algorithms,
            purpose,
            now,
            checks_left: MAX_SIGNATURE_CHECKS,
        };
        search.above(&[own])
    }

    /// The roots' names, which tell a client which of its certificates to show.
    pub(super) fn names(&self) -> Vec<DistinguishedName> {
        self.roots.iter().map(|(name, _)| name.clone().into()).collect()
    }
}

fn named(der: CertificateDer<'static>) -> Result<(Vec<u8>, CertificateDer<'static>), CertificateError> {
    let name = Certificate::parse(&der)?.subject_name().to_vec();
    Ok((name, der))
}

struct Search<'c> {
    /// The possible issuers, each with whether it is a root.
    issuers: Vec<(&'c Certificate<'c>, bool)>,
    algorithms: &'static [&'static dyn SignatureVerificationAlgorithm],
    purpose: Purpose,
    now: i64,
    checks_left: usize,
}

impl<'c> Search<'c> {
    /// Tries each issuer of the chain's last certificate, since a renewed authority often has the old one's name.
    fn above(&mut self, chain: &[&'c Certificate<'c>]) -> Result<SystemTime, CertificateError> {
        let mut failure = CertificateError::UnknownAuthority;
        let Some(child) = chain.last() else { return Err(failure) };
        let is_new = |issuer: &Certificate| {
            !chain.iter().any(|it| {
                it.subject_name() == issuer.subject_name()
                    && it.public_key() == issuer.public_key()
                    && it.names() == issuer.names()
            })
        };
        let issuers = self.issuers.iter().filter(|(it, _)| it.subject_name() == child.issuer_name() && is_new(it));
        for (issuer, is_root) in issuers.copied().collect::<Vec<_>>() {
            self.checks_left = self.checks_left.checked_sub(1).ok_or(CertificateError::TooManyIssuers)?;
            let longer = [chain, &[issuer]].concat();
            let result = if !child.is_signed_by(issuer, self.algorithms) {
                Err(CertificateError::Signature)
            } else if !issuer.may_sign(is_root) {
                Err(CertificateError::NotAnAuthority)
            } else if is_root {
                judge(&longer, self.purpose, self.now)
            } else {
                self.above(&longer)
            };
            match result {
                Ok(end) => return Ok(end),
                // Several issuers may share a name. The error from the one that really signed says more than the
                // others' bad signature.
                Err(error) if matches!(failure, CertificateError::UnknownAuthority | CertificateError::Signature) => {
                    failure = error
                }
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

/// Judges a chain whose signatures hold, from the leaf to the root, and gives the earliest end of its certificates.
///
/// Checking name constraints can be costly, so it is left until now: a chain that no trusted root has signed never gets
/// here.
fn judge(chain: &[&Certificate], purpose: Purpose, now: i64) -> Result<SystemTime, CertificateError> {
    for (position, authority) in chain.iter().enumerate().skip(1) {
        authority.check(purpose, now)?;
        if authority.max_below().is_some_and(|limit| position - 1 > limit) {
            return Err(CertificateError::PathLength);
        }
        if let Some(constraints) = authority.name_constraints()
            && !chain
                .iter()
                .take(position)
                .flat_map(|below| below.names())
                .all(|name| names::is_allowed(name, constraints))
        {
            return Err(CertificateError::NameConstraint);
        }
    }
    // Go leaves the root out of its evaluation of policies.
    if chain.iter().rev().skip(1).any(|certificate| certificate.restricts_policies()) {
        return Err(CertificateError::Policy);
    }
    chain.iter().map(|certificate| certificate.end()).min().ok_or(CertificateError::UnknownAuthority)
}

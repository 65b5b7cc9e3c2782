//! A certificate's alternative names: whether they cover a server, and whether an authority may vouch for them.
//!
//! Go knows four kinds of name: DNS names, IP addresses, e-mail addresses and URIs. The common name never counts as one.

use std::mem::discriminant;
use std::net::IpAddr;

use http::Uri;
use rustls::pki_types::ServerName;
use x509_parser::asn1_rs::Any;
use x509_parser::prelude::{FromDer, GeneralName, GeneralSubtree, NameConstraints};

use super::CertificateError;

/// How many of a certificate's names an error lists.
const MAX_LISTED: usize = 10;

pub(super) fn check_server(names: &[GeneralName], wanted: &ServerName) -> Result<(), CertificateError> {
    let covers = |name: &GeneralName| match (name, wanted) {
        (GeneralName::DNSName(pattern), ServerName::DnsName(host)) => covers_host(pattern, host.as_ref()),
        (GeneralName::IPAddress(bytes), ServerName::IpAddress(host)) => {
            ip(bytes).is_some_and(|ip| ip.to_canonical() == IpAddr::from(*host).to_canonical())
        }
        _ => false,
    };
    if names.iter().any(covers) {
        return Ok(());
    }
    let listed = names.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(keelgate_document::printable(name).into_owned()),
        GeneralName::IPAddress(bytes) => Some(ip(bytes)?.to_string()),
        _ => None,
    });
    let listed = Some(listed.take(MAX_LISTED).collect::<Vec<_>>().join(", ")).filter(|listed| !listed.is_empty());
    let listed = listed.unwrap_or_else(|| "no host: it has no subjectAltName".to_owned());
    Err(CertificateError::OtherName(wanted.to_str().into_owned(), listed))
}

/// A `*` stands for exactly one label, and only as the first.
fn covers_host(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
        None => host.eq_ignore_ascii_case(pattern),
    }
}

/// A name must be under no excluded subtree and, if any subtree of its kind is permitted, under one of those.
pub(super) fn is_allowed(name: &GeneralName, constraints: &NameConstraints) -> bool {
    if !is_known(name) {
        return true;
    }
    let of_its_kind = |base: &&GeneralName| discriminant(*base) == discriminant(name);
    let mut permitted = bases(&constraints.permitted_subtrees).filter(of_its_kind).peekable();
    let mut excluded = bases(&constraints.excluded_subtrees).filter(of_its_kind);
    // A wildcard is excluded if any of the hosts that it covers is.
    let reaches = |base: &GeneralName| matches!((name, base), (GeneralName::DNSName(a), GeneralName::DNSName(b)) if covers_host(a, b));
    is_comparable(name)
        && !excluded.any(|base| is_under(name, base) != Some(false) || reaches(base))
        && (permitted.peek().is_none() || permitted.any(|base| is_under(name, base) == Some(true)))
}

/// Go refuses these under any authority that has name constraints, whatever their kind.
fn is_comparable(name: &GeneralName) -> bool {
    match name {
        GeneralName::DNSName(domain) => domain.is_empty() || is_domain(domain),
        GeneralName::RFC822Name(address) => mailbox(address).is_some(),
        _ => true,
    }
}

/// None if the two cannot be compared, which counts against the name.
fn is_under(name: &GeneralName, base: &GeneralName) -> Option<bool> {
    match (name, base) {
        (GeneralName::DNSName(domain), GeneralName::DNSName(base)) => is_in_domain(domain, base),
        (GeneralName::RFC822Name(address), GeneralName::RFC822Name(base)) => {
            let (local, domain) = mailbox(address)?;
            match mailbox(base) {
                Some((base_local, base_domain)) => {
                    Some(local == base_local && domain.eq_ignore_ascii_case(base_domain))
                }
                None => is_in_domain(domain, base),
            }
        }
        (GeneralName::URI(uri), GeneralName::URI(base)) => {
            let uri = uri.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some())?;
            let host = uri.host().filter(|host| !host.starts_with('[') && host.parse::<IpAddr>().is_err())?;
            is_in_domain(host, base)
        }
        (GeneralName::IPAddress(address), GeneralName::IPAddress(range)) => {
            let (network, mask) = range.split_at_checked(range.len() / 2)?;
            let mut bytes = address.iter().zip(network).zip(mask);
            Some(address.len() == network.len() && bytes.all(|((own, network), mask)| own & mask == network & mask))
        }
        _ => None,
    }
}

/// `example.com` holds itself and all below it, `.example.com` only what is below it, and an empty base everything.
fn is_in_domain(domain: &str, base: &str) -> Option<bool> {
    let (domain, base) = (domain.to_ascii_lowercase(), base.to_ascii_lowercase());
    let below = if base.starts_with('.') { base.clone() } else { format!(".{base}") };
    (is_domain(&domain) && (base.is_empty() || is_domain(base.strip_prefix('.').unwrap_or(&base))))
        .then(|| base.is_empty() || domain == base || domain.ends_with(&below))
}

fn is_domain(text: &str) -> bool {
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'@'))
}

/// The local part and the domain. A local part with quotes or escapes has several spellings, so it is not taken.
fn mailbox(address: &str) -> Option<(&str, &str)> {
    address
        .split_once('@')
        .filter(|(local, domain)| is_domain(local) && !local.contains(['"', '\\']) && is_domain(domain))
}

pub(super) fn is_known(name: &GeneralName) -> bool {
    matches!(
        name,
        GeneralName::DNSName(_) | GeneralName::IPAddress(_) | GeneralName::RFC822Name(_) | GeneralName::URI(_)
    )
}

/// Whether Go's parser takes this as an alternative name.
pub(super) fn is_well_formed(name: &GeneralName) -> bool {
    match name {
        GeneralName::DNSName(text) | GeneralName::RFC822Name(text) | GeneralName::URI(text) => text.is_ascii(),
        GeneralName::IPAddress(bytes) => ip(bytes).is_some(),
        // These are the tags of an e-mail address, a DNS name and a URI.
        GeneralName::Invalid(tag, _) => ![1, 2, 6].contains(&tag.0),
        _ => true,
    }
}

/// Whether Go's parser takes these constraints. An IP range is an address and a mask of the same length.
pub(super) fn are_well_formed(constraints: &NameConstraints, der: &[u8]) -> bool {
    // x509-parser passes over a list that it cannot read, which would lift every exclusion in it.
    let mut lists = constraints.permitted_subtrees.iter().chain(&constraints.excluded_subtrees);
    let Ok(([], whole)) = Any::from_der(der) else { return false };
    let unread = lists.try_fold(whole.data, |rest, _| Some(Any::from_der(rest).ok()?.0));
    let is_base = |base: &GeneralName| match base {
        GeneralName::IPAddress(range) => {
            let mask = range.get(range.len() / 2..).and_then(ip).filter(|_| range.len().is_multiple_of(2));
            mask.is_some_and(|mask| ipnet::ip_mask_to_prefix(mask).is_ok())
        }
        other => is_well_formed(other),
    };
    unread.is_some_and(<[u8]>::is_empty)
        && constrained(constraints).next().is_some()
        && constrained(constraints).all(is_base)
}

/// The bases of the permitted and the excluded subtrees.
pub(super) fn constrained<'c, 'a>(constraints: &'c NameConstraints<'a>) -> impl Iterator<Item = &'c GeneralName<'a>> {
    bases(&constraints.permitted_subtrees).chain(bases(&constraints.excluded_subtrees))
}

fn bases<'c, 'a>(subtrees: &'c Option<Vec<GeneralSubtree<'a>>>) -> impl Iterator<Item = &'c GeneralName<'a>> {
    subtrees.iter().flatten().map(|subtree| &subtree.base)
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_first_label() {
        assert!(covers_host("*.a.example", "X.A.example.") && covers_host("A.example", "a.example"));
        for (pattern, host) in
            [("*.a.example", "a.example"), ("*.a.example", "x.y.a.example"), ("x*.example", "xy.example"), ("*.", "a")]
        {
            assert!(!covers_host(pattern, host), "{pattern} {host}");
        }
    }

    #[test]
    fn a_wildcard_does_not_get_round_an_excluded_host() {
        let excluded = vec![GeneralSubtree { base: GeneralName::DNSName("api.a.example") }];
        let constraints = NameConstraints { permitted_subtrees: None, excluded_subtrees: Some(excluded) };
        assert!(is_allowed(&GeneralName::DNSName("*.b.example"), &constraints));
        assert!(!is_allowed(&GeneralName::DNSName("*.a.example"), &constraints));
    }
}

//! Kubernetes' rules for names.

pub(crate) const LABEL_FIX: &str =
    "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end";
pub(crate) const SUBDOMAIN_FIX: &str =
    "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end of a part";

fn is_word(text: &str, at_ends: fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|byte| at_ends(byte) || inside.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// Whether it could name a namespace.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// Whether it could name a service account.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let (prefix_is_valid, name) =
        text.split_once('/').map_or((true, text), |(prefix, name)| (is_dns_subdomain(prefix), name));
    prefix_is_valid && !name.is_empty() && is_label_value(name)
}

/// All that Kubernetes asks of the name of a role or binding.
pub(crate) fn is_path_segment(text: &str) -> bool {
    !matches!(text, "." | "..") && !text.contains(['/', '%'])
}

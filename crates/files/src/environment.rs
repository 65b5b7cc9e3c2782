//! Reads environment variables as kubectl and Helm do.

/// An environment variable. As in Go programs, one that is empty counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

//! AWS as a client sees it: credentials from any source, login tokens, and a few signed calls.
//!
//! A [`Session`] settles *where* credentials come from when it opens, and fetches them on first use. It never falls
//! back from a source that is configured but broken, because the next source would be somebody else. Nothing that
//! only a network call needs is loaded before such a call, which is what makes a token from plain keys quick.

mod cache;
mod cache_lock;
mod eks;
mod eks_access;
mod error;
mod http;
mod iam;
mod ini;
mod plan;
mod pod_identity;
mod profile_source;
mod profiles;
mod resources;
mod role;
mod roots;
mod session;
mod sign;
mod system;

pub use eks::Cluster;
pub use eks_access::EksAccess;
pub use error::Error;
pub use iam::Iam;
pub use pod_identity::PodIdentities;
pub use resources::Collected;
pub use role::{Role, SessionName};
pub use roots::{BundleError, NoRoots, holds_certificates, trust_store};
pub use session::{Options, Person, Session};
pub use sign::{Reply, Token, check_cluster_name};

/// An environment variable. Unlike [`keelgate_files::variable`], it also takes one of only white space to be unset.
pub fn variable(name: &str) -> Option<String> {
    keelgate_files::variable(name).filter(|value| !value.trim().is_empty())
}

//! OIDC tokens, judged as kube-apiserver judges them under an AuthenticationConfiguration.
//!
//! ```text
//! text -> Token -screen(authenticator, now)-> Candidate -verify(keys)-> Verified -> Identity
//! ```
//!
//! Only a [`Verified`] gives an identity, and only a good signature gives one of those. The caller brings the keys
//! and the time. `docs/reference/oidc.md` lists the differences from kube-apiserver.

mod claims;
mod config;
mod error;
mod expression;
mod keys;
mod loosening;
mod rules;
mod token;
mod variables;

pub use config::{Authenticator, Configuration, Issuer};
pub use error::Refusal;
pub use keys::{KeySet, KeySetError};
pub use token::{Candidate, Token, Verified};

//! YAML and JSON as Kubernetes reads them, with a line number on every value.
//!
//! Serde stops at the first error and knows YAML 1.2 only. Kubernetes reads YAML 1.1, where `no` is a boolean and
//! a leading `!` is a tag, and an operator wants every mistake in a file at once. So text becomes a [`Node`] tree,
//! and a [`Reader`] walks it through [`Field`]s that collect [`Problem`]s as they go.

mod causes;
mod dialect;
mod field;
mod input;
mod json;
mod namespace;
mod node;
mod objects;
mod packed;
mod placeholder;
mod problem;
mod scalar;
mod suggest;
mod yaml;

pub use causes::{causes, with_causes};
pub use field::{Field, QUOTE_THE_BANG, Reader, Repeats};
pub use input::{
    Bearing, DefinedRole, Digest, GitSource, GrantLimits, Input, Origin, Place, Tree, TrustedFile, Turn, Unread,
};
pub use namespace::{MADE_NAMESPACE, POD_SECURITY_LABEL, confines_pods};
pub use node::Node;
pub use objects::{Object, expect_configuration, for_each_object, is_json, read_configuration, with_first_document};
pub use placeholder::find_placeholder;
pub use problem::{Location, Problem, Problems, printable};
pub use suggest::{closest, did_you_mean};

/// How deep lists and mappings may nest.
pub const MAX_DEPTH: usize = 128;

#[cfg(test)]
mod tests;

//! Working with the user's Helm: its flags, what it renders, its release records, and the rights that it will need.

mod ask;
mod check;
mod error;
mod flags;
mod invocation;
mod lookups;
mod program;
pub(crate) mod records;
mod render;
mod report;
mod survey;

pub(crate) use check::{Checked, check};
pub(crate) use error::HelmError;
pub(crate) use flags::Flags;
pub(crate) use invocation::{Invocation, ReleaseArguments, overrides, variable};
pub(crate) use survey::Survey;

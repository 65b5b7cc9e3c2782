//! Working with the user's Helm: its flags, what it renders, its release records, and the rights that it will need.
//!
//! ```text
//! Invocation ─► Survey ─► chart::Needs ─► check ─► Report
//!                 │
//!                 └─ render ─► Helm's dry run ─► stand_in ─► the cluster
//! ```
//!
//! [`chart`] is pure. The rest runs Helm or asks the cluster, and changes nothing in either.

mod ask;
mod beyond_scope;
pub mod chart;
mod check;
mod error;
mod flags;
mod invocation;
mod lookups;
mod obstacles;
mod ownership;
mod piped;
mod program;
mod records;
mod redact;
mod remarks;
mod render;
mod stand_in;
mod survey;
mod system;

pub use beyond_scope::BeyondScope;
pub use check::{Checked, Report, check};
pub use error::{HelmError, RecordError};
pub use flags::Flags;
pub use invocation::{Invocation, overrides};
pub use piped::Pipes;
pub use program::Prepared;
pub use records::{History, Record};
pub use remarks::remarks_on;
pub use survey::Survey;

//! AWS IAM as Keelgate needs it: ARNs, login tokens, identity mapping, policies and tenants. No I/O, and no clock.

mod arn;
mod caller;
pub mod doctor;
pub mod mapping;
mod partition;
pub mod policy;
pub mod tenants;
pub mod token;

pub use arn::{Arn, ArnError, Principal};
pub use caller::{Caller, MAX_REPLY_BYTES, ReplyError, error_code};
pub use partition::{ListedHost, NotAHost, Partition, UnknownPartition};

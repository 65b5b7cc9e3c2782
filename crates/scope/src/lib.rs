//! A deploy scope as a process: its files, its child, and its end. The proxy itself is the server's.
//!
//! No process is ever found by name or by a stored ID. A scope ends when its kubeconfig is deleted, and is known to be
//! alive by a lock that the system releases with it.
//!
//! A scope starts copies of its own program, which must hand `scope janitor` to [`clean_up_after_parent`] and
//! `scope interrupt` to [`interrupt_self`].

mod child;
pub mod ci;
pub mod detached;
pub mod environment;
mod error;
mod folder;
mod janitor;
mod notice;
mod plan;
pub mod plugin;
mod process_tree;
mod record;
mod shell;
mod system;

use std::time::Duration;

pub use error::ScopeError;
pub use folder::Place;
pub use janitor::clean_up_after_parent;
pub use notice::Notice;
pub use plan::Plan;
pub use system::{command, interrupt_self};

/// How soon a scope notices that it has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

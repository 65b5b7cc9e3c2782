//! Everything that talks to the network to decide a request: remote webhooks, and `keelgate serve`.
//!
//! Each request is decided by one complete [`decide::Authorization`], which a reload replaces as a whole and only once
//! the new one has loaded. So no request sees a mix of two versions, and a bad file changes nothing.
//!
//! Each folder uses only those below it:
//!
//! ```text
//! gateway, webhook   the two ways in
//! listener           sockets, TLS and the limits on clients
//! login, decide      who is calling, and whether they may
//! reload             loading files, and again when they change
//! telemetry          the log, the audit log and the metrics
//! system             what differs between operating systems
//! ```

mod check;
mod config;
mod decide;
mod error;
mod gateway;
mod listener;
mod login;
pub mod pki;
mod reload;
mod serve;
mod system;
mod telemetry;
mod webhook;

pub use check::check;
pub use config::{Config, ForwardedKey, listen_address, parse_duration};
pub use decide::Decider;
pub use error::ServeError;
pub use gateway::scope;
pub use keelgate_oidc::Configuration as AuthenticationConfiguration;
pub use login::aws_iam;
pub use reload::LoadError;
pub use serve::{check_supported, serve};
pub use telemetry::log;
pub use webhook::compat;

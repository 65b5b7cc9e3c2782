//! The `keelgate` binary as a user runs it, beside the real programs that judge it.
//!
//! The generated tests take their seed from `KEELGATE_SEED`, so that other seeds can be tried by hand.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test's helpers fail as the test itself would"
)]

mod admission;
mod aggregation;
mod audit_replay;
mod blocked_logs;
mod chain;
mod chart;
mod cluster_reads;
mod config_texts;
mod connecting;
mod diff;
mod gateway;
mod gateway_setup;
mod guides;
mod iam_login;
mod init_webhook;
mod irsa;
mod kubeconfigs;
mod node;
mod oidc;
mod platform;
mod rbac;
mod reach;
mod release;
mod reload;
mod remote;
mod replies;
mod report;
mod same_effect;
mod scope;
mod serve;
mod sso;
mod support;
mod telemetry;
mod token;
mod trim;
mod who_can;

//! The real programs that judge Keelgate in tests, and the mocks around them. All of it stays on loopback.
//!
//! - [`Cluster`] runs etcd, kube-apiserver and, on request, kube-controller-manager.
//! - [`Judge`] asks kube-apiserver what it thinks of an `--authorization-config` text, without starting it.
//! - [`MockWebhook`] is an authorization webhook that a closure scripts.
//! - [`issuer::MockIssuer`] is an OIDC issuer, whose tokens a [`signer::Signer`] makes.
//! - [`Proxy`] stands between a client and a server, as an HTTP, HTTPS or SOCKS5 proxy.
//! - [`Kubelet`] stands in for a node, for exec, attach, port-forward and logs.
//! - [`Minio`] enforces IAM policies on S3 calls, for a cluster's tokens.
//! - [`Sts`] checks AWS signatures with botocore, and hands out role sessions.
//! - [`Moto`] stands in for IAM and EKS.
//! - [`Eks`] stands in for EKS's Pod Identity, and checks requests with botocore's model.
//! - [`Browser`] is headless Chromium.
//! - [`assert_as_recorded`] holds JSON output to what a release has printed.
//! - [`generate`] makes seeded RBAC states and requests.
//!
//! Whatever is started stops when its value is dropped, so keep none of them in a `static`.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "only tests use this crate, and a lab that cannot be set up must fail them"
)]

mod api;
mod browser;
pub mod builtins;
mod client;
mod cluster;
mod eks;
pub mod generate;
pub mod http2;
pub mod issuer;
mod judge;
mod kubeconfig;
mod kubelet;
mod metrics;
mod minio;
mod moto;
mod parallel;
mod pipe;
mod pki;
mod pods;
mod port;
mod process;
mod proxy;
mod recorded;
mod scratch;
pub mod signer;
mod sts;
mod webhook;
mod wire;

pub use api::{Api, review};
pub use browser::Browser;
pub use client::{Client, Protocol, Response};
pub use cluster::{ADMIN, Cluster, ClusterBuilder};
pub use eks::Eks;
pub use judge::Judge;
pub use kubeconfig::Kubeconfig;
pub use kubelet::Kubelet;
pub use metrics::Metrics;
pub use minio::{Minio, S3};
pub use moto::Moto;
pub use parallel::parallel_map;
pub use pipe::Pipe;
pub use pki::{Ca, Credential};
pub use port::Port;
pub use process::{
    Finished, Process, REFERENCE_MINOR, aws_program, clean_command, kubernetes_minor, program, run, tools, wait_for,
};
pub use proxy::Proxy;
pub use recorded::{assert_as_recorded, assert_rbac_as_recorded};
pub use scratch::{Scratch, json_lines};
pub use sts::{AwsKey, Sts, StsCall, StsFault, presigned_url};
pub use webhook::{Call, MockWebhook, MockWebhookBuilder, Reply};
pub use wire::Wire;

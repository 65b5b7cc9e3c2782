//! Login with OIDC tokens. Every issuer here is a mock on loopback, whatever its name.

mod config_texts;
mod examples;
mod keys;
mod mappings;
mod pair;
mod proxy;
mod tokens;

use keelgate_lab::kubernetes_minor;
pub(crate) use keelgate_lab::{issuer, signer};
use serde_json::{Value, json};

use crate::support::served::{Served, Setup};

/// The newest version of AuthenticationConfiguration that the lab's server reads.
fn newest_version() -> &'static str {
    if kubernetes_minor() < 34 { "v1beta1" } else { "v1" }
}

/// An AuthenticationConfiguration with these `jwt` entries.
pub(crate) fn configuration(entries: &[Value]) -> String {
    let version = format!("apiserver.config.k8s.io/{}", newest_version());
    json!({"apiVersion": version, "kind": "AuthenticationConfiguration", "jwt": entries}).to_string()
}

/// A server with `text` as its `authn.yaml`.
pub(crate) fn setup(text: &str) -> Setup {
    let mut setup = Setup::new();
    setup.scratch.write("authn.yaml", text);
    setup.config["authentication"]["configFile"] = json!("authn.yaml");
    setup
}

fn review(token: &str) -> Value {
    json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}})
}

#[track_caller]
fn status(served: &Served, token: &str) -> Value {
    served.client.post("/authenticate", &review(token)).json()["status"].take()
}

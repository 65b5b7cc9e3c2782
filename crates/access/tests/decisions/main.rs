//! What the chain decides, with no server: recorded cases, Policy rules and the walk.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod chain;
mod index;
mod inputs;
mod loosening;
mod node;
mod policy;
mod recorded;
mod same_effect;
mod scope;
mod stored;
mod typed;

use keelgate_access::review::Review;
use keelgate_access::{Decision, Inputs, Model, Request};
use serde_json::{Value, json};

fn try_model(text: &str) -> Result<Model, String> {
    let mut inputs = Inputs::new("default");
    inputs.add_default_rbac();
    inputs.add_file("in.yaml", text);
    inputs.finish().map_err(|problems| problems.to_string())
}

fn model(text: &str) -> Model {
    try_model(text).unwrap_or_else(|problems| panic!("{problems}"))
}

fn policy(rules: &str) -> String {
    format!("apiVersion: keelgate/v1\nkind: Policy\nmetadata: {{name: p}}\nrules: [{rules}]\n")
}

/// What the guards of these inputs make of a request.
fn decide(text: &str, request: &Request) -> Decision {
    model(text).chain.guards().analyze(request).decision()
}

fn request(spec: &Value) -> Request {
    Review::parse(json!({"spec": spec}).to_string().as_bytes()).unwrap().into_api_request()
}

/// A request of dana, who is a developer.
fn asks(attributes: &Value) -> Request {
    let key = if attributes.get("path").is_some() { "nonResourceAttributes" } else { "resourceAttributes" };
    request(&json!({"user": "dana", "groups": ["developers"], key: attributes}))
}

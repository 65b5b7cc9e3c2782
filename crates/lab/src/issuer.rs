//! An OIDC issuer on loopback.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::signer::Signer;
use crate::webhook::{MockWebhook, Reply};

/// The `aud` of good tokens.
pub const AUDIENCE: &str = "keelgate";
/// The path of the discovery document.
pub const DISCOVERY: &str = "/.well-known/openid-configuration";
/// The path of the key set.
pub const KEYS: &str = "/keys";

/// A running issuer, stopped on drop.
pub struct MockIssuer {
    /// Its `iss`.
    pub url: String,
    /// Where it listens.
    pub origin: String,
    /// The key that it publishes at first.
    pub signer: Signer,
    replies: Arc<Mutex<HashMap<String, Reply>>>,
    server: MockWebhook,
}

/// In seconds, as claims have it.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_secs()
}

/// `base` with the fields of `changes`. The string `"-"` removes one.
pub fn with(mut base: Value, changes: &Value) -> Value {
    let fields = base.as_object_mut().expect("an object");
    fields.extend(changes.as_object().expect("an object").clone());
    fields.retain(|_, value| value != "-");
    base
}

impl MockIssuer {
    /// An issuer that is named after its address.
    pub fn start() -> Self {
        let replies = Arc::new(Mutex::new(HashMap::<String, Reply>::new()));
        let script = Arc::clone(&replies);
        let server = MockWebhook::builder().start(move |call| {
            script.lock().expect("the replies").get(&call.target).cloned().unwrap_or(Reply::raw(404, ""))
        });
        let origin = server.url().strip_suffix("/review").expect("the mock's path").to_owned();
        let issuer = Self { url: origin.clone(), origin, signer: Signer::new("first"), replies, server };
        issuer.restore();
        issuer
    }

    /// An issuer of any name, which its [`MockIssuer::block`] leads to by `discoveryURL`.
    pub fn named(url: &str) -> Self {
        let issuer = Self { url: url.to_owned(), ..Self::start() };
        issuer.restore();
        issuer
    }

    /// Serves a sound discovery document and the first key.
    pub fn restore(&self) {
        self.reply(DISCOVERY, self.document(&json!({})));
        self.publish(&[self.signer.jwk()]);
    }

    /// The discovery document, [`with`] changes.
    pub fn document(&self, changes: &Value) -> Reply {
        let usual = json!({"issuer": self.url, "jwks_uri": format!("{}{KEYS}", self.origin)});
        Reply::raw(200, &with(usual, changes).to_string())
    }

    /// Serves these JWKs as its only keys.
    pub fn publish(&self, keys: &[Value]) {
        self.reply(KEYS, Reply::raw(200, &json!({"keys": keys}).to_string()));
    }

    /// Answers so on this path from now on.
    pub fn reply(&self, path: &str, reply: Reply) {
        self.replies.lock().expect("the replies").insert(path.to_owned(), reply);
    }

    /// How often the keys were asked for since the last call of this.
    pub fn take_fetches(&self) -> usize {
        self.server.take_calls().iter().filter(|call| call.target == KEYS).count()
    }

    /// The `issuer` of a `jwt` entry.
    pub fn block(&self) -> Value {
        let mut block =
            json!({"url": self.url, "audiences": [AUDIENCE], "certificateAuthority": self.server.ca().pem()});
        if self.url != self.origin {
            block["discoveryURL"] = json!(format!("{}{DISCOVERY}", self.origin));
        }
        block
    }

    /// A `jwt` entry that maps `sub` and `groups` with the prefix `oidc:`.
    pub fn entry(&self) -> Value {
        let prefixed = |claim| json!({"claim": claim, "prefix": "oidc:"});
        json!({"issuer": self.block(), "claimMappings": {"username": prefixed("sub"), "groups": prefixed("groups")}})
    }

    /// Good claims for `ann`, [`with`] changes.
    pub fn claims(&self, changes: &Value) -> Value {
        with(json!({"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": now() + 3600}), changes)
    }

    /// Those claims, signed with the first key.
    pub fn token(&self, changes: &Value) -> String {
        self.signer.sign(&self.claims(changes))
    }
}

//! OIDC tokens, good and bad, and the faults of their issuer.

use std::thread::sleep;
use std::time::Duration;

use keelgate_lab::issuer::{DISCOVERY, KEYS, MockIssuer, now};
use keelgate_lab::signer::{Signer, encode};
use keelgate_lab::{Protocol, Reply};
use serde_json::{Value, json};

use crate::faults::{OUTAGE, comes_true};
use crate::ledger::Failure;
use crate::rig::Rig;
use crate::tokens::USER;
use crate::traffic::{Outcome, Worker};

/// Well within the 10 s for which the server keeps a login, so that the token ends while it is cached.
const SHORT_LIFE_SECONDS: u64 = 4;

pub(crate) fn configuration(issuer: &MockIssuer) -> Value {
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AuthenticationConfiguration",
        "jwt": [{
            "issuer": issuer.block(),
            "claimValidationRules": [{"expression": "!has(claims.suspended)", "message": "the account is suspended"}],
            "claimMappings": {"username": {"claim": "sub", "prefix": ""}},
        }],
    })
}

/// Every other one is new, and so in no cache.
pub(crate) fn good_token(rig: &Rig) -> String {
    if fastrand::bool() { rig.cached_login.clone() } else { rig.issuer.token(&json!({"sub": USER})) }
}

pub(crate) fn bad_token(issuer: &MockIssuer) -> String {
    let claims = issuer.claims(&json!({"sub": USER}));
    match fastrand::u8(..5) {
        0 => issuer.token(&json!({"aud": "another"})),
        1 => issuer.token(&json!({"exp": now() - 1})),
        2 => issuer.token(&json!({"suspended": true})),
        3 => Signer::new(issuer.signer.jwk()["kid"].as_str().expect("a key's ID")).sign(&claims),
        _ => format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims.to_string())),
    }
}

/// The server has the keys already, so the traffic has no excuse to fail. A key that it lacks must not pass meanwhile.
pub(crate) fn break_issuer(rig: &Rig, reply: Reply) -> bool {
    let (worker, signer) = (Worker::new(rig, Protocol::Http1), new_signer());
    let token = signer.sign(&rig.issuer.claims(&json!({})));
    rig.issuer.reply(DISCOVERY, reply.clone());
    rig.issuer.reply(KEYS, reply);
    if matches!(worker.authenticate(&token), Outcome::Allowed) {
        rig.ledger.fail(Failure::WrongAllow, "a key that was never published passed while the issuer was down");
    }
    sleep(OUTAGE);
    rig.issuer.restore();
    publish_and_withdraw(rig, &signer)
}

/// A new key must log in once it is published, and its cached login must end once the server knows it is withdrawn.
fn publish_and_withdraw(rig: &Rig, signer: &Signer) -> bool {
    let (worker, claims) = (Worker::new(rig, Protocol::Http1), rig.issuer.claims(&json!({})));
    let token = signer.sign(&claims);
    rig.issuer.publish(&[rig.issuer.signer.jwk(), signer.jwk()]);
    let was_taken = comes_true(|| matches!(worker.pass(&token), Outcome::Allowed));
    rig.issuer.restore();
    // A token with an unknown key is answered only after the keys have been fetched anew.
    let has_fetched = comes_true(|| matches!(worker.authenticate(&new_signer().sign(&claims)), Outcome::Refused));
    if has_fetched && matches!(worker.pass(&token), Outcome::Allowed) {
        rig.ledger.fail(Failure::WrongAllow, "a withdrawn key still logged in");
    }
    was_taken && has_fetched && rig.issuer.take_fetches() > 0
}

pub(crate) fn outlive_token(rig: &Rig) -> bool {
    let (worker, expiry) = (Worker::new(rig, Protocol::Http1), now() + SHORT_LIFE_SECONDS);
    let token = rig.issuer.token(&json!({"exp": expiry}));
    let was_taken = matches!(worker.pass(&token), Outcome::Allowed);
    while now() <= expiry {
        sleep(Duration::from_millis(50));
    }
    if [worker.pass(&token), worker.authenticate(&token)].iter().any(|it| matches!(it, Outcome::Allowed)) {
        rig.ledger.fail(Failure::WrongAllow, "an OIDC token logged in after its expiry");
    }
    was_taken
}

fn new_signer() -> Signer {
    Signer::new(&format!("key-{}", fastrand::u64(..)))
}

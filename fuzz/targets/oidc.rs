//! JWTs, key sets and AuthenticationConfigurations. No text passes for a signed token, and signed claims give an
//! identity only if a plain JSON reader finds the issuer, the audience and a time to come in them.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use keelgate_access::Identity;
use keelgate_oidc::{Configuration, KeySet, Token};
use serde_json::{Value, json};

const NOW: u64 = 1_700_000_000;

static KEY: LazyLock<EcdsaKeyPair> =
    LazyLock::new(|| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap());

static KEYS: LazyLock<KeySet> = LazyLock::new(|| {
    let (x, y) = KEY.public_key().as_ref()[1..].split_at(32);
    let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)}]});
    KeySet::parse(keys.to_string().as_bytes()).unwrap()
});

static CONFIGURATION: LazyLock<Configuration> = LazyLock::new(|| {
    Configuration::parse("file", include_str!("../../tests/fixtures/v1/authentication.yaml")).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop((Configuration::parse("input", text), KeySet::parse(text.as_bytes())));
    assert!(identity(text).is_none());

    let (header, claims) = text.split_once('\n').unwrap_or((r#"{"alg":"ES256"}"#, text));
    let Ok(json) = serde_json::from_str::<Value>(claims) else { return };
    let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
    let signature = KEY.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
    let Some(identity) = identity(&format!("{signed}.{}", BASE64.encode(signature))) else { return };
    let audiences = json["aud"].as_array().cloned().unwrap_or_else(|| vec![json["aud"].clone()]);
    let expiry = json["exp"].as_f64().or_else(|| json["exp"].as_str()?.parse().ok());
    assert!(json["iss"] == "https://login.example.com" && json["hd"] == "example.com");
    assert!(audiences.iter().any(|it| it == "prod" || it == "staging") && expiry >= Some(NOW as f64));
    assert_eq!(identity.user.strip_prefix("oidc:"), json["email"].as_str());
    assert!(!identity.groups.iter().any(|group| group == "oidc:root"));
});

fn identity(token: &str) -> Option<Identity> {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(NOW);
    Token::parse(token)?.screen(&CONFIGURATION.authenticators[0], now).ok()?.verify(&KEYS).ok()?.identity().ok()
}

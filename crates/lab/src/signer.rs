//! Signs JWTs, with none of the product's code.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{KeyPair, SignatureAlgorithm, SigningKey};
use serde_json::{Value, json};

/// A private key, with its ID and algorithm.
pub struct Signer {
    id: String,
    algorithm: &'static str,
    key: KeyPair,
}

/// Base64, as a JWT has it.
pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

impl Signer {
    /// A new ES256 key, which is quick to make.
    pub fn new(id: &str) -> Self {
        Self::with_algorithm(id, "ES256")
    }

    /// A new key for an algorithm such as `RS256`.
    pub fn with_algorithm(id: &str, algorithm: &'static str) -> Self {
        Self { id: id.to_owned(), algorithm, key: KeyPair::generate_for(scheme(algorithm)).expect("generate a key") }
    }

    /// The same RSA key with another hash.
    pub fn rehashed(&self, algorithm: &'static str) -> Self {
        let key =
            KeyPair::from_pkcs8_pem_and_sign_algo(&self.key.serialize_pem(), scheme(algorithm)).expect("an RSA key");
        Self { id: self.id.clone(), algorithm, key }
    }

    /// The public key.
    pub fn jwk(&self) -> Value {
        let public = self.key.public_key_raw();
        match self.curve() {
            Some((curve, size)) => {
                let (x, y) = public[1..].split_at(size);
                json!({"kty": "EC", "kid": self.id, "crv": curve, "x": encode(x), "y": encode(y)})
            }
            None => {
                let [n, e] = two_integers(public).map(encode);
                json!({"kty": "RSA", "kid": self.id, "n": n, "e": e})
            }
        }
    }

    /// A JWT with these claims and the usual header.
    pub fn sign(&self, claims: &Value) -> String {
        self.sign_raw(&json!({"alg": self.algorithm, "kid": self.id, "typ": "JWT"}), &claims.to_string())
    }

    /// Signs with this key's algorithm, whatever the header says.
    pub fn sign_raw(&self, header: &Value, payload: &str) -> String {
        let message = format!("{}.{}", encode(header.to_string()), encode(payload));
        let mut signature = self.key.sign(message.as_bytes()).expect("sign a token");
        if let Some((_, size)) = self.curve() {
            signature = two_integers(&signature).map(|half| [&vec![0; size - half.len()], half].concat()).concat();
        }
        format!("{message}.{}", encode(signature))
    }

    fn curve(&self) -> Option<(&'static str, usize)> {
        match self.algorithm {
            "ES256" => Some(("P-256", 32)),
            "ES384" => Some(("P-384", 48)),
            "ES512" => Some(("P-521", 66)),
            _ => None,
        }
    }
}

fn scheme(algorithm: &str) -> &'static SignatureAlgorithm {
    match algorithm {
        "RS256" => &rcgen::PKCS_RSA_SHA256,
        "RS384" => &rcgen::PKCS_RSA_SHA384,
        "RS512" => &rcgen::PKCS_RSA_SHA512,
        "ES256" => &rcgen::PKCS_ECDSA_P256_SHA256,
        "ES384" => &rcgen::PKCS_ECDSA_P384_SHA384,
        "ES512" => &rcgen::PKCS_ECDSA_P521_SHA512,
        other => panic!("cannot sign with {other}"),
    }
}

/// In DER, both an RSA public key and an ECDSA signature are a sequence of two integers.
fn two_integers(der: &[u8]) -> [&[u8]; 2] {
    let (first, rest) = element(element(der).0);
    [first, element(rest).0].map(|integer| integer.strip_prefix(&[0]).unwrap_or(integer))
}

/// The content of the first element, and what follows it.
fn element(der: &[u8]) -> (&[u8], &[u8]) {
    match usize::from(der[1]) {
        length @ ..0x80 => der[2..].split_at(length),
        long => {
            let (digits, rest) = der[2..].split_at(long - 0x80);
            rest.split_at(digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)))
        }
    }
}

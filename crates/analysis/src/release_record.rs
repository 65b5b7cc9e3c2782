//! The content of a Helm release record.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::chart::Storage;

const MOST_UNPACKED_BYTES: u64 = 256 << 20;
const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// Why a record cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    /// The decoder's own message quotes a byte of the record.
    #[error("it is not base64")]
    Encoding,
    /// It is cut off, or corrupt.
    #[error("it cannot be unpacked")]
    Packing(#[from] io::Error),
    /// The parser's own message may quote the release's values.
    #[error("it is not a release as Helm 3 or 4 stores it")]
    Shape,
}

/// Reads the `release` entry of a record's `data`.
pub fn unpack<T: DeserializeOwned>(data: &str, storage: Storage) -> Result<T, UnpackError> {
    let decode = |text: &[u8]| BASE64_STANDARD.decode(text).map_err(|_| UnpackError::Encoding);
    let mut bytes = decode(data.as_bytes())?;
    // A Secret wraps Helm's own base64 in another.
    if storage == Storage::Secrets {
        bytes = decode(&bytes)?;
    }
    if bytes.starts_with(&GZIP_MARK) {
        let packed = std::mem::take(&mut bytes);
        GzDecoder::new(packed.as_slice()).take(MOST_UNPACKED_BYTES).read_to_end(&mut bytes)?;
    }
    serde_json::from_slice(&bytes).map_err(|_| UnpackError::Shape)
}

#[derive(Deserialize)]
struct WithHooks {
    hooks: Option<Vec<Hook>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    kind: String,
    name: String,
}

/// The names of the Secrets among a record's hooks. A record that cannot be read has none.
pub fn hook_secrets(record: &Value) -> Vec<String> {
    let data = record.pointer("/data/release").and_then(Value::as_str).unwrap_or_default();
    let hooks = unpack::<WithHooks>(data, Storage::Secrets).ok().and_then(|release| release.hooks);
    hooks.into_iter().flatten().filter(|hook| hook.kind == "Secret").map(|hook| hook.name).collect()
}

//! The name of the object that a POST creates, which stands in its body and not in its URL.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// What starts Kubernetes' protobuf envelope.
const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

/// A derived reader refuses a repeated field, which kube-apiserver would merge.
#[derive(Deserialize)]
struct Object {
    metadata: Braced<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    name: Option<String>,
}

/// Only from a JSON object. A derived reader would also take an array for the fields in their order.
struct Braced<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Braced<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(BracedVisitor(PhantomData))
    }
}

struct BracedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for BracedVisitor<T> {
    type Value = Braced<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Braced<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Braced)
    }
}

/// The name in a body of JSON or protobuf; empty if the server is to make one up. None if the body could be read in
/// another way, or not at all.
pub fn created_name(content_type: &str, body: &[u8]) -> Option<String> {
    match content_type.split(';').next()?.trim() {
        "" | "application/json" => {
            let Braced(Object { metadata: Braced(Metadata { name }) }) = serde_json::from_slice(body).ok()?;
            Some(name.unwrap_or_default())
        }
        "application/vnd.kubernetes.protobuf" => {
            // The envelope's field 2 is the object, whose field 1 is its metadata, whose field 1 is its name.
            let name = [2, 1, 1].into_iter().try_fold(body.strip_prefix(PROTOBUF_MAGIC)?, only_field)?;
            String::from_utf8(name.to_vec()).ok()
        }
        _ => None,
    }
}

/// The bytes of a field that stands at most once in a protobuf message.
fn only_field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    let mut found = None;
    while !message.is_empty() {
        let key = varint(&mut message).filter(|key| *key <= u64::from(i32::MAX.unsigned_abs()))?;
        let length = match key & 7 {
            0 => varint(&mut message).map(|_| 0)?,
            2 => usize::try_from(varint(&mut message)?).ok()?,
            // Kubernetes' objects have no other wire type at these levels.
            _ => return None,
        };
        let value = message.split_off(..length)?;
        if key >> 3 == number && found.replace(value).is_some() {
            return None;
        }
    }
    Some(found.unwrap_or_default())
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

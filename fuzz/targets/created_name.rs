//! A name that is read from a body is the one that another reader finds there.

#![no_main]

use keelgate_access::scope::created_name;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let (Some(name), Ok(object)) = (created_name("application/json", body), serde_json::from_slice::<Value>(body)) {
        assert_eq!(object["metadata"]["name"].as_str().unwrap_or_default(), name);
    }
    if let Some(name) = created_name("application/vnd.kubernetes.protobuf", body) {
        assert!(name.is_empty() || body.windows(name.len()).any(|part| part == name.as_bytes()));
        // Protobuf merges a second object into the first, so the name would no longer be the only one.
        let with_second_object = [body, b"\x12\x05\x0a\x03\x0a\x01z"].concat();
        let merged = created_name("application/vnd.kubernetes.protobuf", &with_second_object);
        assert!(merged.is_none() || (name.is_empty() && merged.as_deref() == Some("z")));
    }
});

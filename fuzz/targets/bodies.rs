//! The bodies that a server reads: reviews, a remote webhook's replies, and new objects. Each says what a plain JSON
//! reader finds in it.

#![no_main]
#![allow(dead_code, reason = "only the parser of the included file is used")]

#[path = "../../crates/server/src/webhook/token_review.rs"]
mod token_review;

use keelgate_access::chain::Reply;
use keelgate_access::decode_reply;
use keelgate_access::review::{Review, Version, encode_question};
use keelgate_access::scope::created_name;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    new_object(body);
    drop(token_review::TokenReview::parse(body));
    if let Ok(review) = Review::parse(body) {
        let passed_on = encode_question(&review.request, review.version).expect("a request can be written");
        assert_eq!(Review::parse(&passed_on).expect("a written review parses").request, review.request);
    }
    let reply = decode_reply(&String::from_utf8_lossy(body), Version::V1);
    if let (Ok(Reply::Status { allowed: true, .. }), Ok(json)) = (reply, serde_json::from_slice::<Value>(body)) {
        assert_eq!(json["status"]["allowed"], true);
    }
});

fn new_object(body: &[u8]) {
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
}

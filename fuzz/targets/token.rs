//! A token leads only to `GetCallerIdentity` at STS. The input is a token, the URL inside one, or
//! a reply of STS.

#![no_main]

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use keelgate_iam::token::{Audience, PREFIX, SignedRequest};
use keelgate_iam::{Caller, Partition, error_code};

const START: &str = "/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Algorithm=AWS4-HMAC-SHA256&";
const SEEDS: &str = include_str!("../seeds/token.txt");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The date of the seed.
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    let parse = |token: &str| SignedRequest::parse(token, &Audience::default(), now);
    let wrap = |url: &[u8]| format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(url));
    let good = parse(&wrap(SEEDS.lines().next().unwrap().as_bytes())).expect("the first seed is a good URL");
    if let Ok(caller) = Caller::from_reply(&good, Partition::default(), 200, input) {
        let json: serde_json::Value = serde_json::from_slice(input).expect("an accepted reply is JSON");
        assert!(json.to_string().contains(&caller.arn.account));
    }
    assert!(Caller::from_reply(&good, Partition::default(), 403, input).is_err());
    drop(error_code(input));
    for request in [parse(&String::from_utf8_lossy(input)), parse(&wrap(input))].into_iter().flatten() {
        let (host, target) = (request.host(), request.target());
        assert!(host.starts_with("sts") && [".amazonaws.com", ".api.aws"].iter().any(|end| host.ends_with(end)));
        for pair in target.strip_prefix(START).expect("the one action").split('&') {
            let (name, value) = pair.split_once('=').expect("a value");
            assert!(name.starts_with("X-Amz-"));
            assert!(value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~%".contains(&byte)));
        }
        assert!(request.expires() > now && request.expires() <= now + Duration::from_secs(20 * 60));
        let again = parse(&wrap(format!("https://{host}{target}").as_bytes())).expect("the rebuilt request passes");
        assert_eq!((again.host(), again.target()), (host, target));
    }
});

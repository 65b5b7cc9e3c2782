//! What the gateway accepts has one meaning. The input is a method, a space and a target.

#![no_main]

use keelgate_access::{Action, parse_target, parse_unambiguous_target};

libfuzzer_sys::fuzz_target!(|line: &str| {
    let (method, target) = line.split_once(' ').unwrap_or(("GET", line));
    let lenient = parse_target(method, target);
    let Ok(action) = parse_unambiguous_target(method, target) else { return };
    assert_eq!(lenient.as_ref(), Ok(&action));

    // A proxy on the way may reorder the query.
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let reversed = query.rsplit('&').collect::<Vec<_>>().join("&");
    assert_eq!(parse_target(method, &format!("{path}?{reversed}")).as_ref(), Ok(&action));

    if let Action::Resource(it) = action {
        assert!(!it.resource.is_empty());
        for part in [it.group, it.version, it.namespace, it.resource, it.name, it.subresource] {
            assert!(!part.contains('/') && part != "." && part != "..", "{part}");
        }
    }
});

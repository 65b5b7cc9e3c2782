//! A selector that is written out again selects the same.

#![no_main]

use std::collections::HashSet;

use keelgate_access::selector::{format_fields, format_labels, parse_fields, parse_labels};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(terms) = parse_labels(text) {
        assert_eq!(parse_labels(&format_labels(&terms)), Some(terms));
    }
    if let Some(terms) = parse_fields(text) {
        // Kubernetes sorts the terms by their text, in which `==` has become `=`.
        let again = parse_fields(&format_fields(&terms)).expect("a written selector parses");
        assert_eq!(HashSet::<_>::from_iter(again), HashSet::from_iter(terms));
    }
});

//! AWS's shared files. CRLF changes nothing, and what is written out for the SDK has the same settings.

#![no_main]
#![allow(dead_code, reason = "only the parser of the included file is used")]

#[path = "../../crates/aws/src/ini.rs"]
mod ini;

use std::collections::BTreeMap;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let read = |text: &str| -> Option<Vec<(String, BTreeMap<String, String>)>> {
        Some(ini::parse(text).ok()?.into_iter().map(|(title, section)| (title.to_owned(), section.0)).collect())
    };
    assert_eq!(read(&text.replace('\n', "\r\n")), read(text));
    for (_, section) in ini::parse(text).unwrap_or_default() {
        let again = read(&ini::write("default", &section)).expect("a written section parses");
        let [(_, settings)] = again.as_slice() else { panic!("a value started a section") };
        assert!(settings.keys().eq(section.0.keys()));
    }
});

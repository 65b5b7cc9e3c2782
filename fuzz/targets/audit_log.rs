//! Audit logs and the clouds' wrappers. A log gives the same requests and faults however its bytes arrive, and a whole
//! event after it is never lost in silence.

#![no_main]

use std::io::{self, Cursor, Read};

use keelgate_access::Request;
use keelgate_analysis::replay::{LIST_KEYS, LogReader};
use keelgate_files::{Record, Records};

const LAST_EVENT: &[u8] = br#"
{"kind":"Event","auditID":"the last one","stage":"ResponseComplete","requestURI":"/the-last-one","verb":"get","user":{"username":"ann"},"annotations":{"authorization.k8s.io/decision":"allow"}}
"#;

/// Gives a few bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(7).read(buffer)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let log = [bytes, LAST_EVENT].concat();
    let (requests, has_faults) = read(Cursor::new(log.clone()));
    // Those are the marks of gzip and UTF-16, after which the last event is no text.
    if !matches!(bytes, [0x1f | 0xfe | 0xff, ..]) {
        assert!(has_faults || requests.iter().any(|request| format!("{request:?}").contains("/the-last-one")));
        assert_eq!(read(Trickle(Cursor::new(log))), (requests, has_faults));
    }
});

fn read(log: impl Read + 'static) -> (Vec<Request>, bool) {
    let Ok(mut records) = Records::new("log", log, LIST_KEYS, 1 << 20) else { return (Vec::new(), true) };
    let (mut reader, mut entries, mut has_faults) = (LogReader::with_details(|_| true), Vec::new(), false);
    while let Some(record) = records.next(&mut || {}).inspect_err(|_| has_faults = true).unwrap_or_default() {
        has_faults |= match record {
            Record::Json(json) => reader.read_json(json, &mut entries).is_err(),
            Record::Wrapper(json) => reader.read_wrapper(json, &mut entries).is_err(),
            Record::Text(line) => reader.read_text(line, &mut entries).is_err(),
            Record::TooLong | Record::Unclosed => true,
        };
    }
    (entries.into_iter().map(|entry| entry.request).collect(), has_faults)
}

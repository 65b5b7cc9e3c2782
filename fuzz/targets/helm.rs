//! Helm's flags, its output and its release records. Flags that are passed on read the same, a value that was set
//! appears in no message, and a record reads the same packed or not.

#![no_main]
#![allow(dead_code, reason = "only the parsers of the included files are used")]

#[path = "../../crates/helm/src/chart/yaml.rs"]
mod chart;
#[path = "../../crates/helm/src/flags.rs"]
mod flags;
#[path = "../../crates/helm/src/redact.rs"]
mod redact;

mod error {
    pub use keelgate_helm::HelmError;
}

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flags::{Flags, Purpose};
use flate2::Compression;
use flate2::write::GzEncoder;
use keelgate_access::release_record::{hook_secrets, unpack_config_map};
use keelgate_helm::chart::Manifest;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    flags(&text.split(' ').map(str::to_owned).collect::<Vec<_>>());
    drop(Manifest::read(&text));
    redact::Redactor::default().hide_file(bytes);
    record(bytes);
});

fn flags(words: &[String]) {
    let Ok(flags) = Flags::parse(words) else { return };
    drop((flags.timeout(), flags.files().count()));
    let passed_on = flags.words(Purpose::Upgrade, &BTreeMap::new());
    let again = Flags::parse(&passed_on).expect("the written flags parse");
    assert_eq!(again.words(Purpose::Upgrade, &BTreeMap::new()), passed_on);
    assert!(again.value("kubeconfig").is_none() && again.value("namespace").is_none());

    let mut redactor = redact::Redactor::default();
    flags.secrets().into_iter().for_each(|secret| redactor.hide(secret));
    let is_word = |it: &&str| it.len() > 5 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    for secret in flags.secrets().into_iter().filter(is_word) {
        assert!(!redactor.apply(&format!("- {secret} -")).contains(secret));
    }
}

fn record(bytes: &[u8]) {
    let plain = BASE64_STANDARD.encode(bytes);
    drop(hook_secrets(&json!({"data": {"release": BASE64_STANDARD.encode(&plain)}})));
    if let Ok(release) = serde_json::from_slice::<Value>(bytes) {
        let mut packer = GzEncoder::new(Vec::new(), Compression::none());
        packer.write_all(bytes).unwrap();
        for data in [plain, BASE64_STANDARD.encode(packer.finish().unwrap())] {
            assert_eq!(unpack_config_map::<Value>(&data).ok().as_ref(), Some(&release));
        }
    }
}

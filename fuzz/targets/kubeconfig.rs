//! Kubeconfigs, with their URLs and PEM. Adding a cluster to one keeps it readable and loses no entry, and adding the
//! same again changes nothing. No file that the input names is opened.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only the parsers of the included files are used")]

#[path = "../../crates/cluster/src/encoding.rs"]
mod encoding;
#[path = "../../crates/cluster/src/kubeconfig/mod.rs"]
mod kubeconfig;
#[path = "../../crates/cluster/src/tls/pem.rs"]
mod pem;
#[path = "../../crates/cluster/src/url.rs"]
mod url;

mod environment {
    pub fn default_files() -> Vec<std::path::PathBuf> {
        Vec::new()
    }
}

mod error {
    pub use keelgate_cluster::{ConnectError, PluginError};
}

use std::io::Write;

use keelgate_cluster::edit::Entries;
use kubeconfig::Kubeconfig;
use serde_json::json;
use tempfile::NamedTempFile;
use url::Url;

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop((pem::certificates(text.as_bytes()), pem::private_key(text.as_bytes())));
    if let Some(url) = Url::parse(text) {
        let again = Url::parse(&(url.origin() + &url.path)).expect("a written URL parses");
        assert!(again.origin() == url.origin() && again.path == url.path && again.login.is_none());
    }

    let Some(before) = read(text) else { return };
    let entries = Entries {
        name: "new".into(),
        cluster: json!({"server": "https://new.example.com"}),
        user: json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "keelgate"}}),
        context: json!({"cluster": "new", "user": "new"}),
        make_current: true,
    };
    let Ok(edited) = entries.added_to("input", text, &|_| {}) else { return };
    let after = read(&edited).expect("the edited file loads");
    assert_eq!((&*after.current_context, &*after.clusters["new"].server), ("new", "https://new.example.com"));
    assert!(before.clusters.iter().all(|(name, old)| name == "new" || after.clusters[name].server == old.server));
    assert!(before.users.iter().all(|(name, old)| after.users[name].token == old.token));
    assert!(before.contexts.keys().all(|name| after.contexts.contains_key(name)));
    assert_eq!(entries.added_to("input", &edited, &|_| {}).ok(), Some(edited));
});

fn read(text: &str) -> Option<Kubeconfig> {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    Kubeconfig::read(file.path()).ok()
}

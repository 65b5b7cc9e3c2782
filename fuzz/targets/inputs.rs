//! All that loads from a document: RBAC, Policies, the chain, tests, Configs, TenantSets, mappings, eksctl's files and
//! the AWS CLI's replies. A file that is refused when it is named is never passed over in silence in a folder.

#![no_main]
#![allow(dead_code, reason = "only the parser of the included file is used")]

#[path = "../../crates/server/src/config.rs"]
mod config;

use std::path::Path;
use std::sync::Arc;

use keelgate_analysis::EstateInputs;
use keelgate_analysis::estate::gather::{Estates, Gathering};
use keelgate_document::{Input, Origin, Place, Problems, Tree};
use keelgate_iam::mapping::{Settings, Source};
use keelgate_tenants::import::ClusterConfig;

thread_local! {
    static DEFAULTS: EstateInputs = EstateInputs::new("default");
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The `document` target has the texts that do not parse, and here each would cost a whole estate.
    if keelgate_document::for_each_object(&"input".into(), text, |_| {}).is_err() {
        return;
    }
    drop(config::Config::parse(Path::new("input"), text));
    drop((Settings::parse("input", text), Settings::parse_backend_mode("input", text)));
    drop(Source::dynamic_file("input", text, false));
    drop(ClusterConfig::read("input", text).map(|config| config.translate("set", |_| true).text()));

    let Err(problems) = load(text, Origin::Named) else { return };
    assert!(!problems.0.is_empty(), "a refusal says why");
    if let Ok(estates) = load(text, Origin::Found) {
        assert!(estates.all().any(|it| !it.estate.unread.is_empty() || !it.estate.model.warnings.is_empty()));
    }
});

fn load(text: &str, origin: Origin) -> Result<Estates, Problems> {
    let input = Input::of_file("input", Arc::new(text.into()), Place::default(), origin);
    let (tree, start) = (Tree { inputs: vec![input], ..Tree::default() }, || DEFAULTS.with(Clone::clone));
    let mut gathering = Gathering::new(&start);
    gathering.add(&tree);
    gathering.finish()
}

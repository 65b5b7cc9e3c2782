//! Puts the templates and the data together as one file.
//!
//! Nothing from the inputs becomes markup. It stands in one JSON block that holds no `<`, and the scripts only make
//! text nodes of it. Should either fail, the page's policy still lets only our own script and style run, by their
//! hashes, and lets nothing be fetched.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keelgate_document::printable;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

macro_rules! joined {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../../templates/report/", $file))),*) };
}

const HTML: &str = joined!("page.html");
const STYLE: &str = joined!("page.css");
/// One module, in which a later file may use what an earlier one declares.
const SCRIPT: &str = joined!(
    "data.js",
    "dom.js",
    "route.js",
    "graph.js",
    "paths.js",
    "matrix.js",
    "tenants.js",
    "findings.js",
    "chain.js",
    "summary.js",
    "search.js",
    "main.js"
);

#[derive(Debug, thiserror::Error)]
#[error("cannot put the report's data into the page")]
pub(super) struct RenderError(#[from] serde_json::Error);

pub(super) fn render(report: &impl Serialize) -> Result<String, RenderError> {
    let mut data = serde_json::to_value(report)?;
    reveal(&mut data);
    let page = HTML
        .replace("{style-hash}", &hash(STYLE))
        .replace("{script-hash}", &hash(SCRIPT))
        .replace("{style}", STYLE)
        .replace("{script}", SCRIPT);
    // The data goes in last, so that no name is taken for a placeholder.
    Ok(page.replace("{data}", &data.to_string().replace('<', "\\u003c")))
}

fn hash(source: &str) -> String {
    format!("sha256-{}", STANDARD.encode(Sha256::digest(source)))
}

/// Spells out the characters that would reorder a name, or let it pass for another.
fn reveal(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(reveal),
        Value::Object(fields) => fields.values_mut().for_each(reveal),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

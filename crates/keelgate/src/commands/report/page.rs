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
/// Each stands after those that it imports.
const MODULES: &str = joined!(
    "data.js",
    "address.js",
    "dom.js",
    "heap.js",
    "steps.js",
    "routes.js",
    "kin.js",
    "names.js",
    "path.js",
    "table.js",
    "controls.js",
    "drawing.js",
    "views/paths.js",
    "views/subjects.js",
    "views/overview.js",
    "views/matrix.js",
    "views/tenants.js",
    "views/findings.js",
    "views/chain.js",
    "views/coverage.js",
    "views/search.js",
    "main.js"
);

#[derive(Debug, thiserror::Error)]
#[error("cannot put the report's data into the page")]
pub(super) struct RenderError(#[from] serde_json::Error);

pub(super) fn render(report: &impl Serialize) -> Result<String, RenderError> {
    let mut data = serde_json::to_value(report)?;
    reveal(&mut data);
    // A checkout may have other line ends, which a browser would change before it takes the hash.
    let (style, script) = (STYLE.replace('\r', ""), as_one_module(MODULES));
    let page = HTML
        .replace("{style-hash}", &hash(&style))
        .replace("{script-hash}", &hash(&script))
        .replace("{style}", &style)
        .replace("{script}", &script);
    // The data goes in last, so that no name is taken for a placeholder.
    Ok(page.replace("{data}", &data.to_string().replace('<', "\\u003c")))
}

/// A page in one file cannot import anything. So the modules share one scope, in which no name may come twice.
fn as_one_module(modules: &str) -> String {
    let (mut script, mut is_import) = (String::new(), false);
    for line in modules.lines() {
        if is_import || line.starts_with("import ") {
            is_import = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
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

//! Lint findings as SARIF 2.1.0, which code-scanning services read.
//!
//! GitHub refuses a whole file if one result lacks a path and a line, if a path has a scheme other than `file`, or if
//! there are too many results.

use std::cmp::Reverse;
use std::path::{Component, Path, PathBuf};

use keelgate_analysis::lint::{Finding, LINTS, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::output;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// GitHub's limit for one run.
const MAX_RESULTS: usize = 25_000;
/// The made-up folder of the objects that are in no file.
const NO_FILE: &str = "not-in-a-file";

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Info { "note" } else { severity.as_str() }
}

pub(crate) fn report(findings: &[Finding]) -> Value {
    let rules = LINTS.iter().map(|lint| {
        let help =
            format!("Each finding says how to fix it. To accept one, add `# keelgate:ignore {}` to its line.", lint.id);
        json!({
            "id": lint.id, "shortDescription": {"text": lint.summary}, "fullDescription": {"text": lint.summary},
            "help": {"text": help}, "defaultConfiguration": {"level": level(lint.severity)},
        })
    });
    let mut kept: Vec<&Finding> = findings.iter().collect();
    if kept.len() > MAX_RESULTS {
        output::warning(format_args!("SARIF holds only the {MAX_RESULTS} most severe of {} findings", kept.len()));
        kept.sort_by_key(|finding| Reverse(finding.severity));
        kept.truncate(MAX_RESULTS);
    }
    let here = std::env::current_dir().and_then(|folder| folder.canonicalize()).ok();
    let results: Vec<Value> = kept.into_iter().map(|finding| result(finding, here.as_deref())).collect();
    let driver = json!({"name": "keelgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    })
}

fn result(finding: &Finding, here: Option<&Path>) -> Value {
    let Finding { lint, severity, message, fix, location, owner, .. } = finding;
    let uri = file_uri(Path::new(&*location.file), here).unwrap_or_else(|| stand_in(&location.file, &owner.name));
    let place = json!({
        "logicalLocations": [{"fullyQualifiedName": owner.name, "kind": "object"}],
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": location.line.max(1)}},
    });
    // In a SARIF message, `[text](target)` is a link.
    let text = format!("{message}. Fix: {fix}").replace("](", "\\](");
    json!({"ruleId": lint.id, "level": level(*severity), "message": {"text": text}, "locations": [place]})
}

/// Relative if the file lies under the working directory. None for a cluster, standard input or a pipe.
fn file_uri(file: &Path, here: Option<&Path>) -> Option<String> {
    let is_stream = ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|stream| file.starts_with(stream));
    let real = file.canonicalize().ok().filter(|real| !is_stream && (real.is_file() || real.is_dir()))?;
    let path: PathBuf = match here.and_then(|here| real.strip_prefix(here).ok()) {
        Some(inside) if inside.as_os_str().is_empty() => ".".into(),
        Some(inside) => inside.into(),
        // A link that leads out of the working directory is still a file in it.
        None if file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) => {
            file.components().filter(|part| *part != Component::CurDir).collect()
        }
        None => real,
    };
    let text = keelgate_files::system::with_slashes(&path);
    // On Windows a canonical path starts with `//?/`, and then a drive or `UNC/` and a host.
    let (start, rest) = match text.strip_prefix("//?/").filter(|_| cfg!(windows)).and_then(|it| it.split_once('/')) {
        Some(("UNC", rest)) => ("file://".to_owned(), rest),
        Some((drive, rest)) => (format!("file:///{drive}/"), rest),
        None => (if path.is_absolute() { "file://" } else { "" }.to_owned(), text.as_str()),
    };
    Some(format!("{start}{}", utf8_percent_encode(rest, ESCAPED_IN_PATHS)))
}

/// Such as `not-in-a-file/cluster/ClusterRole%20view`. With a path for each object, their alerts stay apart.
fn stand_in(source: &str, object: &str) -> String {
    let parts = [source.trim_matches(['<', '>']), object].into_iter().flat_map(|text| text.split('/'));
    let path: Vec<&str> = [NO_FILE].into_iter().chain(parts.filter(|part| !matches!(*part, "" | "." | ".."))).collect();
    utf8_percent_encode(&path.join("/"), ESCAPED_IN_PATHS).to_string()
}

//! What `--fix` prints.

use std::io::{self, Write};

use keelgate_analysis::query::fix::Fix;
use keelgate_analysis::space::{Evidence, Origin};
use keelgate_document::printable;
use serde::Serialize;

use crate::grants::NameJson;
use crate::output::{self, Place, counted};
use crate::routes;

const MAX_SHOWN: usize = 10;

pub(super) fn write(out: &mut impl Write, fixes: &[Fix], is_whole: bool) -> io::Result<()> {
    if fixes.is_empty() {
        return writeln!(out, "\nNo binding, Allow or IAM statement was found whose removal closes a source.");
    }
    writeln!(out, "\nFixes, the best first:")?;
    let room = if is_whole { usize::MAX } else { MAX_SHOWN };
    for (number, Fix { remove, closes }) in (1..).zip(fixes).take(room) {
        let grants: Vec<String> = remove.iter().map(in_words).collect();
        writeln!(out, "  {number}. remove {}", printable(&grants.join(" and ")))?;
        let sources = output::some_of(closes.iter().map(ToString::to_string));
        writeln!(out, "     closes {}: {}", counted(closes.len() as u64, "source"), printable(&sources))?;
    }
    match fixes.len().saturating_sub(room) {
        0 => Ok(()),
        left => writeln!(out, "  and {left} more, which --all shows"),
    }
}

/// Describes a grant. An IAM statement is named with its principal, which in a path the step would have said.
fn in_words(grant: &Evidence) -> String {
    match &grant.origin {
        Some(Origin::Statement { principal, .. }) if !principal.is_empty() => {
            format!("from {principal} {}", routes::cited(grant))
        }
        _ => routes::cited(grant),
    }
}

#[derive(Serialize)]
pub(super) struct FixJson<'a> {
    remove: Vec<GrantJson<'a>>,
    closes: Vec<NameJson<'a>>,
}

#[derive(Serialize)]
struct GrantJson<'a> {
    #[serde(flatten)]
    what: NameJson<'a>,
    #[serde(flatten)]
    part: Option<Part<'a>>,
    #[serde(flatten)]
    place: Place<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Rule {
        rule: &'a str,
    },
    Statement {
        statement: usize,
        #[serde(skip_serializing_if = "str::is_empty")]
        principal: &'a str,
    },
}

fn grant(evidence: &Evidence) -> Option<GrantJson<'_>> {
    let (what, part) = match evidence.origin.as_ref()? {
        Origin::Binding(id) => (NameJson::of_binding(id), None),
        Origin::Rule(policy, rule) => (NameJson::new("Policy", policy), Some(Part::Rule { rule })),
        Origin::Statement { principal, policy, number } => {
            (NameJson::new("IAMPolicy", policy), Some(Part::Statement { statement: *number, principal }))
        }
    };
    Some(GrantJson { what, part, place: Place::of(evidence.location.as_ref()) })
}

impl<'a> From<&'a Fix> for FixJson<'a> {
    fn from(Fix { remove, closes }: &'a Fix) -> Self {
        Self { remove: remove.iter().filter_map(grant).collect(), closes: closes.iter().map(Into::into).collect() }
    }
}

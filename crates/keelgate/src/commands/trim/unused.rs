//! The grants that a log shows to be unused, as a table and as JSON.

use std::io;

use keelgate_access::rbac::{Grant, RuleText, is_built_in};
use keelgate_analysis::trim::Unused;
use keelgate_document::Location;
use serde::Serialize;

use crate::grants::NameJson;
use crate::output::{self, Place, counted, some_of};

pub(super) fn print_unused(unused: &[Unused<'_>]) -> io::Result<()> {
    if unused.is_empty() {
        output::note("nothing is unused in the bindings that name it");
        return Ok(());
    }
    let rows = output::grouped(unused, |it| &it.grant.binding.id).into_iter().flat_map(|rules| rows_of_binding(&rules));
    output::table(&mut io::stderr().lock(), ["GRANT", "AT", "UNUSED"], rows.collect())
}

/// A binding gets one row if it can go as a whole, and Kubernetes' own rules get one, since nobody edits those.
fn rows_of_binding(unused: &[&Unused<'_>]) -> Vec<[String; 3]> {
    let Some(first) = unused.first() else { return Vec::new() };
    let binding = first.grant.binding;
    let row = |at: &Location, what: String| {
        [format!("{} -> {}", binding.id.describe("RoleBinding"), binding.role.name), at.to_string(), what]
    };
    let (built_in, written): (Vec<&Unused>, Vec<_>) =
        unused.iter().partition(|it| is_built_in(&it.grant.rule.location));
    let mut rows = Vec::new();
    if first.is_whole_binding {
        rows.push(row(&binding.location, "the whole binding".into()));
    } else if !built_in.is_empty() {
        let rules = counted(built_in.len() as u64, "built-in rule");
        rows.push(row(&binding.location, format!("all or part of {rules}, which -o json lists")));
    }
    rows.extend(written.into_iter().map(|it| row(&it.grant.rule.location, in_words(it))));
    rows
}

fn in_words(Unused { grant, is_whole, verbs, targets, .. }: &Unused<'_>) -> String {
    let listed = |words: &[&str]| some_of(words.iter().map(|word| (*word).to_owned()));
    match (is_whole, verbs.as_slice(), targets.as_slice()) {
        (true, ..) => format!("the whole rule: {:#}", grant.rule),
        (false, [], targets) => format!("every verb on {}", listed(targets)),
        (false, verbs, []) => listed(verbs),
        (false, verbs, targets) => format!("{}; and every verb on {}", listed(verbs), listed(targets)),
    }
}

#[derive(Serialize)]
pub(super) struct UnusedJson<'a> {
    binding: NameJson<'a>,
    /// The role in which the rule is written.
    role: NameJson<'a>,
    rule: RuleText,
    #[serde(flatten)]
    place: Place<'a>,
    whole: bool,
    verbs: &'a [&'a str],
    resources: &'a [&'a str],
}

impl<'a> From<&'a Unused<'a>> for UnusedJson<'a> {
    fn from(
        Unused { grant: Grant { binding, source, rule, .. }, is_whole, verbs, targets, .. }: &'a Unused<'a>,
    ) -> Self {
        Self {
            binding: NameJson::of_binding(&binding.id),
            role: NameJson::of_role(&source.id),
            rule: (*rule).into(),
            place: Place::of(Some(&rule.location)),
            whole: *is_whole,
            verbs,
            resources: targets,
        }
    }
}

//! A diff for a terminal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use keelgate_analysis::graph::StepKind;
use keelgate_analysis::query::diff::{Access, Change};
use keelgate_document::printable;

use super::{Section, Shown, answers, places, what, who};
use crate::{output, routes};

pub(super) fn write(out: &mut impl Write, shown: &Shown<'_>) -> io::Result<()> {
    for (Section { heading, changes, alike }, sign) in
        shown.sections.iter().zip(['+', '-']).filter(|(it, _)| !it.changes.is_empty())
    {
        writeln!(out, "{heading}:")?;
        let mut by_party: BTreeMap<String, Vec<&Change>> = BTreeMap::new();
        changes.iter().for_each(|change| by_party.entry(who(change)).or_default().push(change));
        for (party, changes) in by_party {
            writeln!(out, "  {}", printable(&party))?;
            if let Some(others) = alike.get(&party) {
                writeln!(out, "  and likewise {}", printable(&output::some_of(others.iter().cloned())))?;
            }
            let mut changes = changes.into_iter().peekable();
            while let Some(change) = changes.next() {
                let places = places(change).map(|it| format!(", in {}", printable(&it))).unwrap_or_default();
                writeln!(out, "    {sign} {} ({}{places})", printable(&what(change)), answers(change))?;
                // Consecutive rows with the same reason print it once, under the last of them.
                if !change.reason.is_empty() && changes.peek().is_none_or(|next| next.reason != change.reason) {
                    writeln!(out, "        {}", printable(&change.reason))?;
                }
                let Access::Path(reached) = &change.access else { continue };
                // Consecutive requests that are made as the same identity print the path to it once, under the last of
                // them.
                if changes.peek().is_some_and(|next| has_same_way(change, next)) {
                    continue;
                }
                for (number, step) in (1..).zip(&reached.route.path) {
                    writeln!(out, "        {number}. {}", printable(&routes::sentence(step)))?;
                    step.doubts
                        .iter()
                        .try_for_each(|doubt| writeln!(out, "           unknown: {}", printable(doubt)))?;
                }
            }
        }
    }
    writeln!(out, "{}", shown.summary)
}

fn has_same_way(a: &Change, b: &Change) -> bool {
    let way = |change: &Change| {
        let Access::Path(reached) = &change.access else { return None };
        // The rows for cluster-admin and for a Secret do not say which request is made.
        if !reached.target.contains(" on ") {
            return None;
        }
        let (last, way) = reached
            .route
            .path
            .split_last()
            .filter(|(last, _)| last.kind == StepKind::Request && last.doubts.is_empty())?;
        Some((last.from.clone(), way.iter().map(|step| routes::sentence(step)).collect::<Vec<_>>()))
            .filter(|(_, way)| !way.is_empty())
    };
    way(a).is_some_and(|own| Some(own) == way(b))
}

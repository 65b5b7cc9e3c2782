//! A diff for a terminal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use keelgate_analysis::diff::{Access, Change};
use keelgate_document::printable;

use super::{Shown, answers, who};
use crate::routes;

pub(super) fn write(out: &mut impl Write, shown: &Shown<'_>) -> io::Result<()> {
    for ((heading, changes), sign) in shown.sections.iter().zip(['+', '-']).filter(|((_, it), _)| !it.is_empty()) {
        writeln!(out, "{heading}:")?;
        let mut by_party: BTreeMap<String, Vec<&Change>> = BTreeMap::new();
        changes.iter().for_each(|change| by_party.entry(who(change)).or_default().push(change));
        for (party, changes) in by_party {
            writeln!(out, "  {}", printable(&party))?;
            let mut changes = changes.into_iter().peekable();
            while let Some(change) = changes.next() {
                writeln!(out, "    {sign} {} ({})", printable(&change.access.to_string()), answers(change))?;
                // Rows with one reason have it once, under the last.
                if !change.reason.is_empty() && changes.peek().is_none_or(|next| next.reason != change.reason) {
                    writeln!(out, "        {}", printable(&change.reason))?;
                }
                let Access::Path(_, route) = &change.access else { continue };
                for (number, step) in (1..).zip(&route.path) {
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

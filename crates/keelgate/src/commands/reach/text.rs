//! The routes that were found, for a terminal.

use std::io::{self, Write};

use keelgate_analysis::graph::{Party, Reached, Route, Target};
use keelgate_analysis::query::fix::Fix;
use keelgate_document::printable;

use super::fixes;
use crate::output;
use crate::routes;

/// This many things that one grant leads a source to are each shown with their path. The others are only named.
const MAX_UNFOLDED_TARGETS: usize = 8;

pub(super) struct Text<'a> {
    pub(super) found: &'a [Reached],
    pub(super) party: Option<&'a Party>,
    pub(super) target: Option<&'a Target>,
    pub(super) fixes: Option<&'a [Fix]>,
    pub(super) is_whole: bool,
}

impl Text<'_> {
    pub(super) fn hides(&self, reached: &Reached) -> bool {
        self.party.is_none() && reached.route.is_built_in && !self.is_whole
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        if self.found.is_empty() {
            let sentence = match (self.party, self.target) {
                (Some(party), Some(target)) => format!("{party} does not reach {target}"),
                (Some(party), None) => format!("{party} reaches no Secret, no role and nothing in AWS"),
                (None, target) => format!("nobody reaches {}", target.unwrap_or(&Target::ClusterAdmin)),
            };
            return writeln!(out, "no: {}", printable(&sentence));
        }
        if let Some(party) = self.party {
            self.write_onward(out, party)?;
        } else {
            let shown: Vec<&Route> = self.found.iter().filter(|it| !self.hides(it)).map(|it| &it.route).collect();
            routes::write_all(out, &shown, self.is_whole)?;
        }
        self.fixes.iter().try_for_each(|all| fixes::write(out, all, self.is_whole))
    }

    fn write_onward(&self, out: &mut impl Write, party: &Party) -> io::Result<()> {
        let name = |it: &&Reached| format!("{}{}", it.target, if it.has_exceptions { ", with exceptions" } else { "" });
        let first_grant = |it: &Reached| it.route.path.first().and_then(|step| Some(step.via.first()?.text.clone()));
        for group in output::grouped(self.found, |it| {
            (it.route.answer, it.route.host_access().map(|step| &step.namespace), first_grant(it))
        }) {
            let is_by_host = group.first().is_some_and(|it| it.route.host_access().is_some());
            let room = if self.is_whole {
                usize::MAX
            } else if is_by_host {
                1
            } else {
                MAX_UNFOLDED_TARGETS
            };
            let (shown, rest) = group.split_at(room.min(group.len()));
            shown.iter().try_for_each(|it| routes::write(out, &format!("{party} reaches {}", name(it)), &it.route))?;
            if let Some(grant) = rest.first().map(|it| first_grant(it).unwrap_or_default()) {
                writeln!(
                    out,
                    "  {}",
                    printable(&format!("{grant} also leads to {}", output::some_of(rest.iter().map(name))))
                )?;
            }
        }
        Ok(())
    }
}

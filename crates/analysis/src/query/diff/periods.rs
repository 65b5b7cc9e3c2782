//! A diff over time. Rules that expire divide the future into periods, and the estates are compared in each.
//!
//! Comparing them only today would miss an Allow that now lasts longer, and a new grant that a Deny holds back for a while.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use keelgate_access::policy::Effect;

use super::{Change, Diff};
use crate::{Deployment, Estate};

/// How many different expiry times are compared. Each one costs a whole comparison.
const MAX_EXPIRIES: usize = 200;

impl Diff {
    /// Compares two estates, from their time on. `deployment` outweighs what their inputs say.
    pub fn between(before: &Estate, after: &Estate, deployment: Option<Deployment>) -> Self {
        let (mut diff, is_exhausted) = Self::at(before, after, deployment, None);
        let chains = [before, after].map(|estate| &estate.model.chain);
        let expiries: BTreeSet<Timestamp> = chains
            .iter()
            .flat_map(|it| [Effect::Allow, Effect::Deny].map(|of| it.coming_expiries(of)))
            .flatten()
            .collect();
        if is_exhausted {
            return diff;
        }
        if expiries.len() > MAX_EXPIRIES {
            let reason = format!(
                "rules expire at {} different times, and at most {MAX_EXPIRIES} are compared: let more of them end together",
                expiries.len()
            );
            let row = Change::unsettled("the inputs".into(), reason);
            diff.gained.push(Change { from: expiries.first().copied(), ..row });
            return diff;
        }
        for start in expiries {
            let (later, is_exhausted) = Self::at(before, after, deployment, Some(start));
            if is_exhausted {
                // This period could not be compared. So the earlier rows stay open, and an unknown gain starts here.
                diff.gained.extend(later.gained.into_iter().map(|row| Change { from: Some(start), ..row }));
                break;
            }
            add_period(&mut diff.gained, later.gained, start);
            add_period(&mut diff.lost, later.lost, start);
            diff.administrators_paths = diff.administrators_paths.max(later.administrators_paths);
        }
        diff
    }
}

/// Ends the rows that the period from `start` on no longer has, and adds those that are new in it.
fn add_period(rows: &mut Vec<Change>, of_period: Vec<Change>, start: Timestamp) {
    let mut open: HashMap<String, VecDeque<usize>> = HashMap::new();
    for (position, row) in rows.iter_mut().enumerate().filter(|(_, row)| row.until.is_none()) {
        row.until = Some(start);
        open.entry(row.fingerprint()).or_default().push_back(position);
    }
    for row in of_period {
        match open.get_mut(&row.fingerprint()).and_then(VecDeque::pop_front).and_then(|position| rows.get_mut(position))
        {
            Some(earlier) => (earlier.until, earlier.has_more) = (None, earlier.has_more || row.has_more),
            None => rows.push(Change { from: Some(start), ..row }),
        }
    }
}

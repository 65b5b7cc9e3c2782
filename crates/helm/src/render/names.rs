//! Finds the names that change from one rendering to the next, because they hold the revision, the time or chance.
//!
//! A right that is pinned to such a name would be of no use to the next run, so it is needed on every name.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use keelgate_access::rbac::Right;

use super::Rendering;
use crate::chart::{ChartObject, Handling};

/// A name with fewer digits in a row than this is not taken to hold the time.
const MIN_TIME_DIGITS: usize = 4;

/// Where a name comes from: the template, the group, the kind and the namespace.
type Origin = [String; 4];

impl Rendering {
    /// Whether it is worth rendering again to see if a name is a changing one.
    pub(super) fn has_names_beyond(&self, other: &Self) -> bool {
        !self.names().is_subset(&other.names())
    }

    /// Marks the names that differ in another rendering. A name counts as changing only if the same template gave
    /// another in its place, and not if the object is simply absent.
    pub(super) fn unpin_names_that_differ(&mut self, again: &Self) {
        let (own, theirs) = (self.names(), again.names());
        let renamed: BTreeSet<&Origin> = theirs.difference(&own).map(|(origin, _)| origin).collect();
        let changes = |entry: (Origin, String)| renamed.contains(&entry.0) && !theirs.contains(&entry);
        for object in &mut self.manifest.objects {
            object.name_changes = changes(of_object(object));
        }
        let unpin = |right: &Right| if changes(of_lookup(right)) { right.clone().named("") } else { right.clone() };
        self.lookups = self.lookups.iter().map(unpin).collect();
    }

    /// Waits for the next second if a name may hold the time, so that another rendering gives another name.
    pub(super) async fn let_time_pass(&self) {
        let is_number = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
        if self.names().iter().any(|(_, name)| name.as_bytes().windows(MIN_TIME_DIGITS).any(is_number)) {
            let into_second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
            tokio::time::sleep(Duration::from_secs(1).saturating_sub(Duration::from_nanos(into_second.into()))).await;
        }
    }

    /// `crds/` is left out, as its files are not templates.
    fn names(&self) -> BTreeSet<(Origin, String)> {
        let objects = self.manifest.objects.iter().filter(|it| !matches!(it.handling, Handling::InstalledOnce));
        objects.map(of_object).chain(self.lookups.iter().map(of_lookup)).collect()
    }
}

fn of_object(ChartObject { template, group, kind, namespace, name, .. }: &ChartObject) -> (Origin, String) {
    ([template, group, kind, namespace].map(String::clone), name.clone())
}

fn of_lookup(Right { verb, group, resource, namespace, name, .. }: &Right) -> (Origin, String) {
    ([verb, group, resource, namespace].map(String::clone), name.clone())
}

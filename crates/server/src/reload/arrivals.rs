//! How each file came to be where it is: by a rename, or by being written there.
//!
//! Looking at a file cannot tell. One that was deleted and is being written anew has a new inode and fresh times, just
//! like one that was renamed into place. So the kernel is asked to report both. Where it does not, as for changes
//! made by another host, nothing counts as renamed, which is the safe side.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use crate::system::{Change, Event, FolderWatch, Time, inode_of};

/// The last thing that was seen to happen to a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// It was renamed into place at this time, and has not been written since.
    Renamed(Time),
    /// It is being written, and its writer has not closed it.
    Open,
    /// It was created or written where it is.
    Written,
}

/// What a folder on the way to the files is watched for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    /// Its entries coming and going. Writes are left out, since a folder such as `/tmp` has any number of them.
    Entries,
    /// Writes to its files too.
    Files,
}

/// Tells a file from a later version of it, but not from itself with another owner or mode.
#[derive(PartialEq, Eq)]
struct Version {
    inode: u64,
    /// None for a folder, whose own files are judged one by one.
    length_and_time: Option<(u64, Time)>,
}

impl Version {
    fn of(found: &Metadata) -> Self {
        let inode = inode_of(found);
        Self { inode: inode.number, length_and_time: found.is_file().then_some((found.len(), inode.modified)) }
    }
}

/// The default one sees nothing.
#[derive(Default)]
pub(super) struct Arrivals {
    events: Option<FolderWatch>,
    /// By the number of their watch.
    folders: HashMap<i32, PathBuf>,
    /// With the version of what was renamed into place.
    last: HashMap<PathBuf, (Arrival, Option<Version>)>,
}

impl Arrivals {
    pub(super) fn start() -> Self {
        let events = FolderWatch::start().inspect_err(|error| {
            tracing::warn!(%error, "inotify is not to be had, so a renamed file that lets more through needs SIGHUP");
        });
        Self { events: events.ok(), ..Self::default() }
    }

    /// Watches these folders from now on, and no others. One that cannot be watched is passed over.
    pub(super) fn watch<'p>(&mut self, folders: impl Iterator<Item = (&'p Path, Interest)>) {
        let Some(events) = &self.events else { return };
        let mut wanted: HashMap<&Path, Interest> = HashMap::new();
        for (folder, interest) in folders {
            wanted.entry(folder).and_modify(|known| *known = interest.max(*known)).or_insert(interest);
        }
        let added = wanted.iter().filter_map(|(folder, interest)| {
            Some((events.add(folder, *interest == Interest::Files).ok()?, folder.to_path_buf()))
        });
        let before = std::mem::replace(&mut self.folders, added.collect());
        for number in before.into_keys().filter(|number| !self.folders.contains_key(number)) {
            events.remove(number);
        }
        self.last.retain(|path, _| path.parent().is_some_and(|folder| wanted.contains_key(folder)));
    }

    /// Takes in what the kernel has reported since the last call.
    pub(super) fn catch_up(&mut self) {
        let Some(events) = &self.events else { return };
        events.drain(|event| {
            let Event::Entry { watch, name, change } = event else {
                // A write may be among the events that were lost.
                return self.last.values_mut().for_each(|last| *last = (Arrival::Written, None));
            };
            let Some(path) = self.folders.get(&watch).map(|folder| folder.join(name)) else { return };
            let was_open = matches!(self.last.get(&path), Some((Arrival::Open, _)));
            let renamed = |found| (Arrival::Renamed(inode_of(&found).changed), Some(Version::of(&found)));
            let now = match change {
                Change::MovedHere => path.symlink_metadata().ok().map(renamed),
                Change::Modified => Some((Arrival::Open, None)),
                Change::ClosedByWriter if !was_open => return,
                Change::Created | Change::ClosedByWriter => Some((Arrival::Written, None)),
                Change::Gone => None,
            };
            match now {
                Some(now) => self.last.insert(path, now),
                None => self.last.remove(&path),
            };
        });
    }

    /// None if nothing was seen to happen to it. The path must have no link before its last name.
    pub(super) fn of(&self, path: &Path) -> Option<Arrival> {
        Some(match self.last.get(path)? {
            // It was written through a name in some other folder, which is not reported here.
            (_, Some(version)) if path.symlink_metadata().is_ok_and(|now| Version::of(&now) != *version) => {
                Arrival::Written
            }
            (arrival, _) => *arrival,
        })
    }
}

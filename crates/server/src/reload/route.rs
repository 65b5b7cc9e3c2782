//! The folders and links that a path leads through, which show at what point it came to lead elsewhere.

use std::path::{Component, Path, PathBuf};

use crate::system::inode_of;

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// One name in a folder, and what it stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    /// With no link in the part before its last name.
    pub(super) path: PathBuf,
    pub(super) object: Object,
}

/// A link that is made again and points where it did is the same link, since it swaps nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Object {
    Link { target: PathBuf },
    Other { inode: u64 },
}

impl Entry {
    pub(super) fn at(path: PathBuf) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        let object = if found.is_symlink() {
            Object::Link { target: path.read_link().ok()? }
        } else {
            Object::Other { inode: inode_of(&found).number }
        };
        Some(Self { path, object })
    }

    pub(super) fn is_link(&self) -> bool {
        matches!(self.object, Object::Link { .. })
    }
}

/// Each entry that is passed on the way to `path`, in order, for as far as the way leads.
pub(super) fn route(path: &Path) -> Vec<Entry> {
    let (mut entries, mut folder, mut links) = (Vec::new(), PathBuf::new(), 0);
    let mut rest = std::path::absolute(path).unwrap_or_default();
    loop {
        let mut components = rest.components();
        let Some(first) = components.next() else { return entries };
        let mut after = components.as_path().to_owned();
        match first {
            Component::Normal(name) => {
                let Some(entry) = Entry::at(folder.join(name)).filter(|_| links <= MAX_LINKS) else { return entries };
                match &entry.object {
                    Object::Link { target } => (after, links) = (target.join(after), links + 1),
                    Object::Other { .. } => folder.push(name),
                }
                entries.push(entry);
            }
            Component::ParentDir => _ = folder.pop(),
            Component::RootDir | Component::Prefix(_) => folder.push(first),
            Component::CurDir => {}
        }
        rest = after;
    }
}

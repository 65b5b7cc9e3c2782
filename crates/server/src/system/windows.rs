//! Windows. What only a server needs fails here, and `check_supported` says so first.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind::Unsupported};
use std::os::windows::fs::MetadataExt;
use std::path::Path;

use super::{Inode, Order};

pub(crate) enum Signals {}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub(crate) async fn next(&mut self) -> Order {
        match *self {}
    }
}

/// Windows has no such limit.
pub(crate) fn raise_open_file_limit() {}

pub(crate) fn open_file_limit() -> Option<usize> {
    None
}

/// A scope reads its files once, so nothing compares these.
pub(crate) fn inode_of(found: &Metadata) -> Inode {
    let written = (found.last_write_time().cast_signed(), 0);
    Inode { device: 0, number: found.creation_time(), modified: written, changed: written }
}

pub(crate) fn duplicate(_: impl io::Write) -> io::Result<File> {
    Err(Unsupported.into())
}

pub(crate) fn is_named_pipe(_: &Path) -> bool {
    false
}

pub(crate) fn open_log(_: &Path) -> io::Result<File> {
    Err(Unsupported.into())
}

pub(crate) fn could_append(_: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

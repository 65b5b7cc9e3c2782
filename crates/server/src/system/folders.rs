//! The kernel's reports of what happens in a folder. Only Linux tells a rename from a write.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "nothing is reported there"))]

use std::ffi::OsStr;
use std::io;
use std::path::Path;

pub(crate) enum Event<'a> {
    /// Some events were dropped.
    Overflow,
    /// Something happened to a name in the folder with this watch's number.
    Entry { watch: i32, name: &'a OsStr, change: Change },
}

pub(crate) enum Change {
    Created,
    MovedHere,
    Modified,
    ClosedByWriter,
    /// Deleted, or moved away.
    Gone,
}

#[cfg(target_os = "linux")]
pub(crate) struct FolderWatch(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl FolderWatch {
    pub(crate) fn start() -> io::Result<Self> {
        use rustix::fs::inotify::{self, CreateFlags};

        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Gives the number of the folder's watch.
    pub(crate) fn add(&self, folder: &Path, reports_writes: bool) -> io::Result<i32> {
        use rustix::fs::inotify::{self, WatchFlags};

        let mut flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::EXCL_UNLINK;
        flags.set(WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE, reports_writes);
        Ok(inotify::add_watch(&self.0, folder, flags)?)
    }

    pub(crate) fn remove(&self, watch: i32) {
        let _already_gone = rustix::fs::inotify::remove_watch(&self.0, watch);
    }

    /// Hands over what has been reported since the last call, and does not wait.
    pub(crate) fn drain(&self, mut take: impl FnMut(Event<'_>)) {
        use std::os::unix::ffi::OsStrExt;

        use rustix::fs::inotify::{ReadFlags, Reader};

        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&self.0, &mut buffer);
        while let Ok(event) = reader.next() {
            let change = match event.events() - ReadFlags::ISDIR {
                ReadFlags::CREATE => Change::Created,
                ReadFlags::MOVED_TO => Change::MovedHere,
                ReadFlags::MODIFY => Change::Modified,
                ReadFlags::CLOSE_WRITE => Change::ClosedByWriter,
                ReadFlags::DELETE | ReadFlags::MOVED_FROM => Change::Gone,
                ReadFlags::QUEUE_OVERFLOW => {
                    take(Event::Overflow);
                    continue;
                }
                _ => continue,
            };
            if let Some(name) = event.file_name() {
                take(Event::Entry { watch: event.wd(), name: OsStr::from_bytes(name.to_bytes()), change });
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) enum FolderWatch {}

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub(crate) fn start() -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has it"))
    }

    pub(crate) fn add(&self, _: &Path, _: bool) -> io::Result<i32> {
        match *self {}
    }

    pub(crate) fn remove(&self, _: i32) {
        match *self {}
    }

    pub(crate) fn drain(&self, _: impl FnMut(Event<'_>)) {
        match *self {}
    }
}

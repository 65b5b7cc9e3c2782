//! Linux and macOS.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{Access, access};
use rustix::io::Errno;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Inode, Order};

const MAX_OPEN_FILES: u64 = 1 << 20;

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Order {
        tokio::select! {
            _ = self.terminate.recv() => Order::Stop,
            _ = self.interrupt.recv() => Order::Stop,
            _ = self.hang_up.recv() => Order::Reload,
        }
    }
}

/// Each open watch takes two, and the usual soft limit is 1,024.
pub(crate) fn raise_open_file_limit() {
    let _ = rlimit::increase_nofile_limit(MAX_OPEN_FILES);
}

pub(crate) fn open_file_limit() -> Option<usize> {
    rlimit::Resource::NOFILE.get_soft().ok()?.try_into().ok()
}

pub(crate) fn inode_of(found: &Metadata) -> Inode {
    Inode {
        device: found.dev(),
        number: found.ino(),
        modified: (found.mtime(), found.mtime_nsec()),
        changed: (found.ctime(), found.ctime_nsec()),
    }
}

/// A standard stream as a file, without the standard library's buffer and lock.
pub(crate) fn duplicate(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

pub(crate) fn is_named_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo())
}

/// Opens a file to append to. A new one is private.
pub(crate) fn open_log(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// Opening the audit log would create it, perhaps for another user than the server's, so this only asks.
pub(crate) fn could_append(path: &Path) -> io::Result<()> {
    match fs::metadata(path).map(|metadata| metadata.file_type()) {
        // The server starts without opening a named pipe.
        Ok(kind) if kind.is_fifo() => Ok(()),
        Ok(kind) if kind.is_dir() => Err(Errno::ISDIR.into()),
        Ok(kind) if kind.is_socket() => Err(Errno::NXIO.into()),
        Ok(_) => Ok(access(path, Access::WRITE_OK)?),
        Err(error) if error.kind() != io::ErrorKind::NotFound || path.as_os_str().as_bytes().ends_with(b"/") => {
            Err(error)
        }
        Err(_) => {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            match fs::read_link(path) {
                // The file is created where the link points. A loop of links has failed above, with another error.
                Ok(target) => could_append(&folder.join(target)),
                Err(_) => Ok(access(folder, Access::WRITE_OK | Access::EXEC_OK)?),
            }
        }
    }
}

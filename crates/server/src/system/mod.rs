//! What differs between operating systems. On Windows only a scope's proxy runs, and a server refuses to start.

mod folders;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

pub(crate) use folders::{Change, Event, FolderWatch};
pub(crate) use os::{
    Signals, could_append, duplicate, inode_of, is_named_pipe, open_file_limit, open_log, raise_open_file_limit,
};

/// Windows lacks the signals and inodes by which a server reloads safely.
pub(crate) const CAN_SERVE: bool = cfg!(unix);

/// Seconds and nanoseconds, by the file system's clock.
pub(crate) type Time = (i64, i64);

/// What the file system records of a file, whatever its name.
pub(crate) struct Inode {
    pub(crate) device: u64,
    pub(crate) number: u64,
    /// When its content was last written.
    pub(crate) modified: Time,
    /// When anything about it last changed, its name included.
    pub(crate) changed: Time,
}

/// What a signal asks of a server.
#[derive(PartialEq, Eq)]
#[cfg_attr(windows, expect(dead_code, reason = "no server runs there"))]
pub(crate) enum Order {
    /// SIGTERM or SIGINT.
    Stop,
    /// SIGHUP.
    Reload,
}

/// By default the kernel queues megabytes for a client that does not read, and a container is charged for them. It
/// would also hide a slow reader's progress for so long that the reader seemed to have stopped.
#[cfg(target_os = "linux")]
pub(crate) fn limit_unsent_bytes(socket: &socket2::SockRef<'_>) {
    let _already_closed = socket.set_tcp_notsent_lowat(128 << 10);
}

/// Only Linux has the option.
#[cfg(not(target_os = "linux"))]
pub(crate) fn limit_unsent_bytes(_: &socket2::SockRef<'_>) {}

//! What differs between operating systems: how Helm is handed values that are in memory.

use std::io::{self, PipeReader, Write};
use std::sync::Arc;

/// Values that a program can read at a path. The program must start after this is made, and end before it is dropped.
pub(crate) struct Handover {
    pub(crate) path: String,
    #[cfg(unix)]
    _reader: PipeReader,
    #[cfg(windows)]
    _folder: tempfile::TempDir,
}

impl Handover {
    /// Through a pipe that the program inherits.
    #[cfg(unix)]
    pub(crate) fn of(content: Arc<[u8]>) -> io::Result<Self> {
        use std::os::fd::AsRawFd;

        let reader = feed(content)?;
        rustix::io::fcntl_setfd(&reader, rustix::io::FdFlags::empty())?;
        Ok(Self { path: format!("/dev/fd/{}", reader.as_raw_fd()), _reader: reader })
    }

    /// In a private folder. Windows has no path for an inherited pipe, and lets every user read a named one.
    #[cfg(windows)]
    pub(crate) fn of(content: Arc<[u8]>) -> io::Result<Self> {
        let folder = keelgate_files::system::temporary_folder("keelgate-values-")?;
        let path = folder.path().join("values");
        std::fs::write(&path, content)?;
        // Helm reads a backslash in `--set-file` as an escape.
        Ok(Self { path: keelgate_files::system::with_slashes(&path), _folder: folder })
    }
}

/// A pipe holds little, so a thread writes as Helm reads. If Helm ends first, the write fails and the thread ends.
pub(crate) fn feed(content: Arc<[u8]>) -> io::Result<PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || writer.write_all(&content))?;
    Ok(reader)
}

//! What differs between operating systems about files: who may read one, where programs are, and how paths are written.
//!
//! A private file has the mode 600 on Unix. On Windows it has an access list of its own that names only its user, so
//! it is private in any folder.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::env;
use std::ffi::OsStr;
use std::io;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

#[cfg(unix)]
pub use os::is_signal_ignored;
pub use os::{NOWHERE, NULL_DEVICE, create_folders, is_own, temporary_folder};
pub(crate) use os::{copy_permissions, create_file, rename};

/// Who may read a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// Its owner alone.
    Owner,
    /// Whoever may read any new file there.
    Anyone,
}

/// The folder that holds this user's caches.
pub fn cache_home() -> Option<PathBuf> {
    let names = ["XDG_CACHE_HOME"].into_iter().chain(cfg!(windows).then_some("LOCALAPPDATA"));
    let named = names.filter_map(env::var_os).map(PathBuf::from).find(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(".cache")))
}

/// Makes a folder for secrets if it is missing, and refuses one in which others could read or plant a file.
pub fn private_folder(path: &Path) -> io::Result<()> {
    create_folders(path)?;
    if !is_own(path) {
        return Err(io::Error::other("it belongs to another user: set XDG_CACHE_HOME to a folder of your own"));
    }
    os::ensure_private(path)
}

/// The file that Go would run for a command: the path itself if it has a folder, and else the first in the `PATH`.
pub fn find_program(command: &Path) -> Option<PathBuf> {
    if command.components().count() > 1 {
        return os::program_at(command);
    }
    let found = env::split_paths(&env::var_os("PATH")?).find_map(|folder| os::program_at(&folder.join(command)));
    // A relative entry such as `.` would run whatever the current folder holds under that name, so Go refuses it.
    found.filter(|path| path.is_absolute())
}

/// The name by which a program is called: without its folder, and on Windows in lower case and without `.exe`.
pub fn program_name(path: impl AsRef<OsStr>) -> String {
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    let name = if cfg!(windows) { name.to_lowercase() } else { name.into_owned() };
    name.strip_suffix(env::consts::EXE_SUFFIX).unwrap_or(&name).to_owned()
}

/// A path with `/` between its parts, as manifests write it. Windows takes that too, so output is the same everywhere.
pub fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

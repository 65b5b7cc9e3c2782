//! Linux and macOS.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::{TempDir, TempPath};

use super::Readers;

/// A file that is always empty.
pub const NULL_DEVICE: &str = "/dev/null";
/// A path that can be neither read nor created, and that Go does not take for merely missing.
pub const NOWHERE: &str = "/dev/null/no-scope";

pub(crate) fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
    let is_private = readers == Readers::Owner;
    let file = File::options().write(true).create_new(true).mode(if is_private { 0o600 } else { 0o666 }).open(path)?;
    if is_private {
        drop_access_list(path)?;
    }
    Ok(file)
}

/// On macOS an access list, which a file may inherit from its folder, gives rights whatever the mode says.
#[cfg(target_os = "macos")]
fn drop_access_list(path: &Path) -> io::Result<()> {
    let has_list = exacl::getfacl(path, None).is_ok_and(|entries| !entries.is_empty());
    if has_list { exacl::setfacl(&[path], &[], None) } else { Ok(()) }
}

/// On Linux the mode limits an access list too.
#[cfg(not(target_os = "macos"))]
fn drop_access_list(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn copy_permissions(from: &Path, to: &mut File) -> io::Result<()> {
    to.set_permissions(from.metadata()?.permissions())
}

pub(crate) fn rename(from: TempPath, to: &Path) -> io::Result<()> {
    Ok(from.persist(to)?)
}

/// Makes the folders of a path that are missing, for the user's own files.
pub fn create_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A new private folder among the temporary files.
pub fn temporary_folder(prefix: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()?;
    drop_access_list(folder.path()).map(|()| folder)
}

/// Whether a file or folder belongs to the user who runs this process.
pub fn is_own(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
}

pub(super) fn ensure_private(folder: &Path) -> io::Result<()> {
    match folder.metadata()?.mode() & 0o077 {
        0 => drop_access_list(folder),
        _ => Err(io::Error::other("other users have access to it: run chmod 700 on it")),
    }
}

pub(super) fn program_at(path: &Path) -> Option<PathBuf> {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0).then(|| path.to_owned())
}

/// Whether this process was started to ignore a signal, as `nohup` starts one. Ask before the signal is caught.
pub fn is_signal_ignored(signal: i32) -> bool {
    // Only unsafe code could ask the kernel directly, and macOS has no `/proc`.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.map_or_else(|| is_ignored_by(Command::new("/bin/sh"), signal), |mask| (mask >> (signal - 1)) & 1 == 1)
}

/// A shell inherits what we ignore, and POSIX does not let it trap such a signal. So it sends itself one.
fn is_ignored_by(mut shell: Command, signal: i32) -> bool {
    shell.arg("-c").arg(format!("trap 'exit 1' {signal}; kill -{signal} $$; exit 0"));
    shell.env_clear().stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_tells_which_signals_it_was_started_to_ignore() {
        const HANG_UP: i32 = 1;
        const TERMINATE: i32 = 15;
        // Bash is the `sh` of macOS.
        for shell in ["/bin/sh", "/bin/bash"] {
            let under_nohup = || {
                let mut command = Command::new("/usr/bin/nohup");
                command.arg(shell);
                command
            };
            assert!(is_ignored_by(under_nohup(), HANG_UP), "{shell}");
            assert!(!is_ignored_by(under_nohup(), TERMINATE), "{shell}");
        }
    }

    #[test]
    fn a_folder_for_secrets_is_private_or_refused() {
        let parent = temporary_folder("test-").unwrap();
        assert_eq!(parent.path().metadata().unwrap().mode() & 0o777, 0o700);
        let refusal = |path: &Path| crate::system::private_folder(path).err().map(|error| error.to_string());
        let folder = parent.path().join("a/b");
        assert_eq!(refusal(&folder), None);
        fs::set_permissions(&folder, Permissions::from_mode(0o750)).unwrap();
        assert!(refusal(&folder).unwrap().contains("chmod 700"));

        // Only root can give a folder away, and for anyone else `/` is another user's.
        let foreign =
            if std::os::unix::fs::chown(&folder, Some(65534), None).is_ok() { &folder } else { Path::new("/") };
        assert!(refusal(foreign).unwrap().contains("another user"));
    }
}

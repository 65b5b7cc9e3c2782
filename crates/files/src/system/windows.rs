//! Windows.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{TempDir, TempPath};
use windows_permissions::constants::SeObjectType::SE_FILE_OBJECT;
use windows_permissions::constants::{AccessRights, SecurityInformation};
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::{
    ConvertSecurityDescriptorToStringSecurityDescriptor, GetNamedSecurityInfo, SetNamedSecurityInfo, SetSecurityInfo,
};
use windows_permissions::{LocalBox, SecurityDescriptor};

use super::Readers;

/// A file that is always empty.
pub const NULL_DEVICE: &str = "NUL";
/// A path that can be neither read nor created, and that Go does not take for merely missing.
pub const NOWHERE: &str = r"\<no-scope>";

/// An access list that inherits nothing from the folder above.
const PROTECTED: SecurityInformation = SecurityInformation::from_bits_truncate(
    SecurityInformation::Dacl.bits() | SecurityInformation::ProtectedDacl.bits(),
);
/// What an elevated process makes belongs to this group, and not to its user.
const ADMINISTRATORS: &str = "S-1-5-32-544";
const RENAME_TRIES: u32 = 100;
const RENAME_PAUSE: Duration = Duration::from_millis(20);

/// Gives this user every right and nobody else any. `inheritance` holds SDDL's flags for what a folder comes to hold.
fn user_alone(inheritance: &str) -> io::Result<LocalBox<SecurityDescriptor>> {
    format!("D:P(A;{inheritance};FA;;;{})", current_process_sid()?).parse()
}

pub(crate) fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true);
    if readers == Readers::Anyone {
        return options.open(path);
    }
    // The file starts with its folder's access list. Since it is not shared, nobody can open it before that is gone.
    let access = AccessRights::GenericWrite | AccessRights::WriteDac | AccessRights::ReadControl;
    let mut file = options.access_mode(access.bits()).share_mode(0).open(path)?;
    SetSecurityInfo(&mut file, SE_FILE_OBJECT, PROTECTED, None, None, user_alone("")?.dacl(), None)?;
    Ok(file)
}

pub(crate) fn copy_permissions(from: &Path, to: &mut File) -> io::Result<()> {
    let existing = GetNamedSecurityInfo(from, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
    let text = ConvertSecurityDescriptorToStringSecurityDescriptor(&existing, SecurityInformation::Dacl)?;
    let text = text.to_string_lossy();
    // A drive such as FAT has no lists, and asking for a missing one would panic.
    if !text.contains('(') {
        return Ok(());
    }
    let inherited = SecurityInformation::Dacl | SecurityInformation::UnprotectedDacl;
    let what = if text.starts_with("D:P") { PROTECTED } else { inherited };
    SetSecurityInfo(to, SE_FILE_OBJECT, what, None, None, existing.dacl(), None)
}

/// Windows refuses to replace a file while another program reads it, as a parallel run or a virus scanner may.
pub(crate) fn rename(mut from: TempPath, to: &Path) -> io::Result<()> {
    for _ in 0..RENAME_TRIES {
        match from.persist(to) {
            Ok(()) => return Ok(()),
            Err(refused) => from = refused.path,
        }
        std::thread::sleep(RENAME_PAUSE);
    }
    Ok(from.persist(to)?)
}

/// Makes the folders of a path that are missing, for the user's own files.
pub fn create_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// A new private folder among the temporary files.
pub fn temporary_folder(prefix: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(prefix).tempdir()?;
    ensure_private(folder.path()).map(|()| folder)
}

/// Whether a file or folder belongs to the user who runs this process.
pub fn is_own(path: &Path) -> bool {
    let found = GetNamedSecurityInfo(path, SE_FILE_OBJECT, SecurityInformation::Owner).ok();
    let owner = found.as_ref().and_then(|found| found.owner());
    owner.is_some_and(|owner| {
        owner.to_string() == ADMINISTRATORS || current_process_sid().is_ok_and(|user| *user == *owner)
    })
}

/// A new folder always inherits its parent's access list, so here that is replaced, where Unix only checks.
pub(super) fn ensure_private(folder: &Path) -> io::Result<()> {
    SetNamedSecurityInfo(folder, SE_FILE_OBJECT, PROTECTED, None, None, user_alone("OICI")?.dacl(), None)
}

/// A command may leave out any extension that `PATHEXT` lists, as `gcloud` does for `gcloud.cmd`.
pub(super) fn program_at(path: &Path) -> Option<PathBuf> {
    let extensions = std::env::var("PATHEXT").unwrap_or(".com;.exe;.bat;.cmd".into()).to_lowercase();
    let extended = extensions.split(';').filter_map(|it| it.strip_prefix('.')).map(|it| path.with_added_extension(it));
    path.extension().map(|_| path.to_owned()).into_iter().chain(extended).find(|path| path.is_file())
}

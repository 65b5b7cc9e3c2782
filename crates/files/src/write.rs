//! Writing files so that a failure loses nothing.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::FileError;
use crate::system::{self, Readers};

/// One file to create.
#[derive(Debug)]
pub struct NewFile {
    /// Relative to the folder.
    pub name: &'static str,
    /// What it holds.
    pub text: String,
    /// Who may read it.
    pub readers: Readers,
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> FileError {
    let name = path.display().to_string();
    |source| FileError::Write { name, source }
}

/// The whole text on disk, under a hidden name beside `path`.
fn stage(path: &Path, text: &str, readers: Readers) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut staged = tempfile::Builder::new().make_in(folder, |path| system::create_file(path, readers))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// Creates or replaces a file in one step. A link is followed, and an existing file keeps its permissions.
pub fn replace(path: &Path, text: &str, readers: Readers) -> Result<(), FileError> {
    let write = || match path.metadata() {
        // Such as /dev/stdout, which must not be renamed over.
        Ok(existing) if !existing.is_file() => fs::write(path, text),
        Ok(_) => {
            let target = path.canonicalize()?;
            let mut staged = stage(&target, text, Readers::Owner)?;
            system::copy_permissions(&target, staged.as_file_mut())?;
            system::rename(staged.into_temp_path(), &target)
        }
        Err(_) => system::rename(stage(path, text, readers)?.into_temp_path(), path),
    };
    write().map_err(failed(path))
}

/// Creates all of the files or none, and never replaces one.
pub fn create_all(folder: &Path, files: &[NewFile]) -> Result<(), FileError> {
    let taken = files.iter().map(|file| folder.join(file.name)).filter(|path| path.symlink_metadata().is_ok());
    let taken: Vec<String> = taken.map(|path| path.display().to_string()).collect();
    if !taken.is_empty() {
        return Err(FileError::Taken(taken));
    }
    let mut created: Vec<PathBuf> = Vec::new();
    for file in files {
        let path = folder.join(file.name);
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            Ok(stage(&path, &file.text, file.readers)?.into_temp_path().persist_noclobber(&path)?)
        };
        if let Err(error) = create() {
            created.iter().for_each(|path| _ = fs::remove_file(path));
            return Err(failed(&path)(error));
        }
        created.push(path);
    }
    Ok(())
}

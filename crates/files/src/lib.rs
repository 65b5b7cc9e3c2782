//! Finding and reading input files within the size limit, rendering a repository, and writing files atomically.

mod compression;
mod environment;
mod parallel;
mod records;
pub mod repository;
pub mod system;
mod write;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use environment::variable;
pub use parallel::in_parallel;
pub use records::{Record, Records, list_logs};
pub use system::Readers;
use walkdir::WalkDir;
pub use write::{NewFile, create_all, replace};

/// The most that one input may hold.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// A file could not be opened or read.
    #[error("cannot read {name}")]
    Read {
        /// The input's name.
        name: String,
        /// What the system said.
        source: io::Error,
    },
    /// A file could not be created or replaced.
    #[error("cannot write {name}")]
    Write {
        /// The file's name.
        name: String,
        /// What the system said.
        source: io::Error,
    },
    /// Files that were to be created exist.
    #[error("nothing was written, because these exist already: {}", .0.join(", "))]
    Taken(Vec<String>),
    /// A folder could not be walked.
    #[error("cannot list a folder")]
    List(#[from] walkdir::Error),
    /// A pattern of `--exclude` is malformed.
    #[error("--exclude takes a pattern in gitignore's syntax")]
    Pattern(#[source] ignore::Error),
    /// A line of an ignore file is malformed.
    #[error("{name} takes patterns in gitignore's syntax")]
    IgnoreFile {
        /// The file's name.
        name: String,
        /// What is wrong with the pattern.
        source: ignore::Error,
    },
    /// A checkout without links has a file in place of one.
    #[error("{0} seems to be a link that git wrote as a text file: check out with core.symlinks=true, or --exclude it")]
    LinkAsText(String),
    /// It is past [`MAX_FILE_BYTES`].
    #[error("{0} is larger than the limit of {limit} MiB for one file", limit = MAX_FILE_BYTES >> 20)]
    TooLarge(String),
    /// It is not text in an encoding that Kubernetes reads.
    #[error("{0} is not valid UTF-8: save it again in that encoding")]
    NotText(String),
}

/// The file itself or, for a folder, every YAML and JSON file below it in the order of their names.
///
/// Hidden entries are left out. That keeps `.git` away, and reads a mounted ConfigMap's files once, through their
/// links, and not again inside `..data`.
pub fn list(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let mut walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() && is_hidden(entry.path()) => walk.skip_current_dir(),
            Ok(entry) if entry.file_type().is_file() && is_input(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_input(path: &Path) -> bool {
    !is_hidden(path) && has_input_extension(path)
}

fn has_input_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| EXTENSIONS.iter().any(|x| found.eq_ignore_ascii_case(x)))
}

/// A file's text.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let name = path.display().to_string();
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    match opened {
        Ok((length, _)) if length > MAX_FILE_BYTES => Err(FileError::TooLarge(name)),
        Ok((length, file)) => read_all(name, file, length),
        Err(source) => Err(FileError::Read { name, source }),
    }
}

/// A stream's text, with `name` for it in errors.
pub fn read_stream(name: &str, stream: impl Read) -> Result<String, FileError> {
    read_all(name.to_owned(), stream, 0)
}

fn read_all(name: String, stream: impl Read, expected_length: u64) -> Result<String, FileError> {
    let mut text = String::with_capacity(usize::try_from(expected_length).unwrap_or_default());
    match decoded(stream).take(MAX_FILE_BYTES + 1).read_to_string(&mut text) {
        Ok(length) if length as u64 > MAX_FILE_BYTES => Err(FileError::TooLarge(name)),
        Ok(_) => Ok(text),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(FileError::NotText(name)),
        Err(source) => Err(FileError::Read { name, source }),
    }
}

/// The stream as UTF-8, with a byte order mark obeyed and removed, as kubectl does.
fn decoded(stream: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(unix)]
    fn lists_a_mounted_config_map_once() {
        use std::fs;
        use std::os::unix::fs::symlink;

        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir_all(root.join("..2026")).unwrap();
        fs::create_dir_all(root.join("a")).unwrap();
        for file in ["..2026/b.yaml", "a/z.JSON", "README.md"] {
            fs::write(root.join(file), "").unwrap();
        }
        symlink("..2026", root.join("..data")).unwrap();
        symlink("..data/b.yaml", root.join("b.yaml")).unwrap();
        symlink("nowhere", root.join(".#b.yaml")).unwrap();
        assert_eq!(list(root).unwrap(), [root.join("a/z.JSON"), root.join("b.yaml")]);

        symlink("nowhere", root.join("c.yaml")).unwrap();
        assert!(matches!(list(root), Err(FileError::List(_))));
    }

    #[test]
    fn obeys_byte_order_marks_and_refuses_other_encodings() {
        assert_eq!(read_stream("in", &b"\xef\xbb\xbfa: \xc3\xa9"[..]).unwrap(), "a: é");
        assert_eq!(read_stream("in", &b"\xff\xfea\0\xe9\0"[..]).unwrap(), "aé");
        assert!(matches!(read_stream("in", &b"a: \xe9"[..]), Err(FileError::NotText(_))));
    }

    #[test]
    fn refuses_an_oversized_file_without_reading_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(read_text(file.path()).unwrap_err().to_string().contains("limit of 256 MiB"));
    }
}

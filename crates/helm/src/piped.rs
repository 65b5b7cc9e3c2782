//! Values that can be read only once, such as `-f -` and `-f <(sops -d secrets.yaml)`.
//!
//! Helm runs several times, so they are read into memory, and each run gets them through a pipe of its own. They are
//! never in an argument or a variable, and only on Windows in a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::process::Command;
use std::sync::Arc;

use keelgate_document::printable;

use crate::error::HelmError;
use crate::flags::Flags;
use crate::system::{Handover, feed};

const MAX_BYTES: u64 = 256 << 20;
const STDIN: &str = "-";

/// The content of each such source, by the path that the user gave. It holds secrets, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Piped(BTreeMap<String, Arc<[u8]>>);

/// The pipes of one run of Helm. They must stay open until it has ended.
#[derive(Default)]
pub struct Pipes {
    handovers: Vec<Handover>,
    /// The path to give Helm in place of each one that the user gave.
    pub(crate) paths: BTreeMap<String, String>,
}

impl Piped {
    pub(crate) fn read(flags: &Flags) -> Result<Self, HelmError> {
        let mut piped = Self::default();
        for path in flags.files().map(|path| if path.trim() == STDIN { STDIN } else { path }) {
            if is_read_once(path) && !piped.0.contains_key(path) {
                let content = read(path).map_err(|error| HelmError::Piped(printable(path).into_owned(), error))?;
                piped.0.insert(path.to_owned(), content.into());
            }
        }
        Ok(piped)
    }

    pub(crate) fn contents(&self) -> impl Iterator<Item = &[u8]> {
        self.0.values().map(|content| &**content)
    }

    /// Opens the pipes for one run. The command's stdin is left alone unless values come from there.
    pub(crate) fn attach(&self, command: &mut Command) -> io::Result<Pipes> {
        let mut pipes = Pipes::default();
        for (path, content) in &self.0 {
            if path == STDIN {
                command.stdin(feed(Arc::clone(content))?);
            } else {
                let inherited = pipes.add(Arc::clone(content))?;
                pipes.paths.insert(path.clone(), inherited);
            }
        }
        Ok(pipes)
    }
}

impl Pipes {
    /// Gives the path at which the next program to start can read `content`.
    pub(crate) fn add(&mut self, content: Arc<[u8]>) -> io::Result<String> {
        let handover = Handover::of(content)?;
        let path = handover.path.clone();
        self.handovers.push(handover);
        Ok(path)
    }
}

/// A path that names one of our own descriptors counts even if a file is behind it, because Helm's may differ.
fn is_read_once(path: &str) -> bool {
    let is_descriptor = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"].iter().any(|start| path.starts_with(start));
    path == STDIN || is_descriptor || std::fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut content = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("they are larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(content)
}

//! One thing to render or read, and what comes of it.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Bearing, Digest, Input, Location, Origin, Place, Problem, Turn, Unread};

use super::programs::Failure;
use super::workspace::Workspace;
use super::{chart, kustomize, walk};

/// Something that yields manifests. Equal jobs are run once.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Kustomize(kustomize::Build),
    Chart(Box<chart::Release>),
    /// A file that is applied as it is.
    File(PathBuf),
}

/// What a job yields. Equal jobs share one outcome, so each caller fills in the inputs' places for itself.
#[derive(Debug, Clone, Default)]
pub(super) struct Outcome {
    pub(super) inputs: Vec<Input>,
    pub(super) unread: Vec<Unread>,
    /// The files that the job read, which are therefore not manifests of their own.
    pub(super) used: BTreeSet<PathBuf>,
    /// Those of `used` that need not show in the output, such as patches. `unapplied.rs` says why they matter.
    pub(super) auxiliary: BTreeSet<PathBuf>,
    /// The name and text of each source file. Rendering drops comments, and `keelgate:ignore` is looked up in these.
    pub(super) rendered_files: Vec<(Arc<str>, Arc<String>)>,
}

impl Job {
    pub(super) fn run(&self, workspace: &Workspace<'_>) -> Outcome {
        match self {
            Self::Kustomize(build) => build.run(workspace),
            Self::Chart(release) => release.run(workspace),
            Self::File(path) => Outcome::of_file(workspace, path, Origin::Found),
        }
    }

    pub(super) fn needs_a_program(&self) -> bool {
        !matches!(self, Self::File(_))
    }

    /// The step that tells this job apart from the other jobs of the same Flux or Argo CD object.
    pub(super) fn turn(&self, workspace: &Workspace<'_>) -> Option<Turn> {
        let path = match self {
            Self::Kustomize(build) => &build.folder,
            Self::Chart(release) => release.folder()?,
            Self::File(path) => path,
        };
        Some(Turn::Through(Place::describe("", &workspace.steps(path))))
    }
}

impl Outcome {
    pub(super) fn of_file(workspace: &Workspace<'_>, path: &Path, origin: Origin) -> Self {
        let (name, mut outcome) = (workspace.name(path), Self { used: [walk::real(path)].into(), ..Self::default() });
        match workspace.text(path) {
            Ok(text) => outcome.inputs.push(Input::of_file(&name, text, Place::default(), origin)),
            Err(cause) => {
                let failure = Failure { message: format!("cannot be read: {cause}"), ..Failure::of("") };
                outcome.unread.push(unread_file(&name, path, failure));
            }
        }
        outcome
    }

    /// Adds one rendered document.
    pub(super) fn add_document(&mut self, name: &Arc<str>, text: &str, lines: Arc<[Location]>) {
        let input = Input::of_file(name, Arc::new(format!("{text}\n")), Place::default(), Origin::Rendered);
        self.inputs.push(Input { lines: Some(lines), ..input });
    }
}

/// Records something as unread. Nothing is known of it, so it is assumed to be able to grant any right.
pub(super) fn unread(what: impl Into<String>, location: Location, failure: Failure, digest: Digest) -> Unread {
    let problem = Problem::new(location, failure.message, failure.fix);
    Unread {
        what: what.into(),
        problem,
        place: Arc::default(),
        digest,
        bearing: Bearing::of_text(""),
        holds_values: false,
    }
}

/// Records a whole file as unread.
pub(super) fn unread_file(name: &Arc<str>, path: &Path, failure: Failure) -> Unread {
    let (digest, bearing) = inspect(path);
    Unread { bearing, ..unread("the file", Location::new(name, 1), failure, digest) }
}

/// A digest of a file's bytes, which need not be text or within the size limit.
pub(super) fn digest_of_file(path: &Path) -> Digest {
    inspect(path).0
}

/// A link is not followed, since it may lead out of the repository. Its digest is that of its target's name.
fn inspect(path: &Path) -> (Digest, Bearing) {
    let is_readable = !path.is_symlink() && path.metadata().is_ok_and(|it| it.is_file());
    match is_readable.then(|| std::fs::File::open(path).ok()).flatten() {
        Some(file) => digest_of_stream(file),
        None => {
            (Digest::of([path.read_link().unwrap_or_default().as_os_str().as_encoded_bytes()]), Bearing::of_text(""))
        }
    }
}

/// Reads a file piece by piece, since it may be past the size limit.
fn digest_of_stream(mut file: impl Read) -> (Digest, Bearing) {
    let (mut digest, mut bearing, mut piece) = (Digest::of([""]), Bearing::of_text(""), Vec::new());
    while file.by_ref().take(1 << 20).read_to_end(&mut piece).is_ok_and(|length| length > 0) {
        digest = Digest::of([digest.as_ref(), &piece]);
        if bearing != Bearing::Anything {
            bearing = Bearing::of_text(&String::from_utf8_lossy(&piece));
        }
        piece.clear();
    }
    (digest, bearing)
}

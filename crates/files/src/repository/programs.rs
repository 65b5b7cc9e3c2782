//! Runs the user's Kustomize and Helm on a prepared copy, within a time limit and without a network.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::Options;
use crate::{MAX_FILE_BYTES, read_text, system};

/// Nothing can listen on port 0, so a download that the checks of the copy missed fails at once.
const NO_PROXY_THERE: &str = "http://127.0.0.1:0";
const MAX_MESSAGE_LENGTH: usize = 240;
const POLL: Duration = Duration::from_millis(2);

/// The advice for whatever Keelgate has no way to render.
pub(super) const RENDER_IT: &str =
    "add its rendered manifests with -f and --exclude it, or accept it with --ignore unread-input";

/// Why something could not be rendered.
#[derive(Debug, Clone)]
pub(super) struct Failure {
    /// Continues a sentence that starts with the name of what failed, as in "the chart cannot be rendered".
    pub(super) message: String,
    pub(super) fix: &'static str,
}

impl Failure {
    pub(super) fn of(cause: impl std::fmt::Display) -> Self {
        Self { message: format!("cannot be rendered: {cause}"), fix: "mend it, or leave it out with --exclude" }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { fix: "check the folder for temporary files", ..Self::of(error) }
    }
}

/// A private folder for one rendering, which is removed with this value.
pub(super) struct Scratch(TempDir);

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        system::temporary_folder("keelgate-render-").map(Self)
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.path(name);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::write(&path, content).map(|()| path)
    }
}

pub(super) struct Programs {
    may_fetch: bool,
    time_limit: Duration,
}

impl Programs {
    pub(super) fn new(options: Options<'_>) -> Self {
        Self { may_fetch: options.may_fetch, time_limit: options.time_limit }
    }

    /// Neither program runs a plugin or Helm unless a flag asks for it.
    pub(super) fn kustomize(&self, scratch: &Scratch, folder: &Path) -> Result<String, Failure> {
        let build = |program, word: &str| self.run(program, [word.as_ref(), folder.as_os_str()], scratch).transpose();
        build("kustomize", "build").or_else(|| build("kubectl", "kustomize")).unwrap_or_else(|| {
            Err(Failure { fix: "install one of them", ..Failure::of("neither kustomize nor kubectl is on the PATH") })
        })
    }

    pub(super) fn helm<'w>(
        &self,
        scratch: &Scratch,
        words: impl IntoIterator<Item = &'w OsStr>,
    ) -> Result<String, Failure> {
        let missing = || Failure { fix: "install Helm 3.16 or later", ..Failure::of("helm is not on the PATH") };
        self.run("helm", words, scratch)?.ok_or_else(missing)
    }

    /// What a program prints; none if it is not installed.
    fn run<'w>(
        &self,
        program: &str,
        words: impl IntoIterator<Item = &'w OsStr>,
        scratch: &Scratch,
    ) -> Result<Option<String>, Failure> {
        // The output goes to files. With pipes, we would wait for any process that the program has left running.
        let [printed, said] = ["stdout", "stderr"].map(|name| scratch.path(name));
        let mut command = Command::new(program);
        command.args(words).stdin(Stdio::null()).stdout(File::create(&printed)?).stderr(File::create(&said)?);
        self.confine(&mut command, scratch);
        let mut child = match command.spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            started => started.map_err(|error| Failure::of(format_args!("{program} does not start: {error}")))?,
        };
        let start = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            let is_late = start.elapsed() > self.time_limit;
            if is_late || [&printed, &said].iter().any(|it| it.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES)) {
                child.kill().and_then(|()| child.wait())?;
                return Err(if is_late {
                    let cause = format!("{program} took more than the limit of {} s", self.time_limit.as_secs_f64());
                    Failure { fix: "raise --render-timeout, or leave it out with --exclude", ..Failure::of(cause) }
                } else {
                    Failure::of(format_args!("{program} printed more than the limit of {} MiB", MAX_FILE_BYTES >> 20))
                });
            }
            std::thread::sleep(POLL);
        };
        if status.success() {
            return read_text(&printed).map(Some).map_err(|_| Failure::of(format_args!("{program} printed no text")));
        }
        let mut bytes = Vec::new();
        File::open(&said)?.take(1 << 20).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes).replace(&scratch.path("").display().to_string(), "");
        let gist = gist(&text).unwrap_or_else(|| status.to_string());
        Err(Failure::of(format_args!("{program} says: {gist}")))
    }

    /// Cuts the program off from clusters, plugins and the network. The rest of the environment is kept, since the
    /// shims of version managers such as asdf need it.
    fn confine(&self, command: &mut Command, scratch: &Scratch) {
        // With HELM_DEBUG a failure prints the rendered Secrets, and a kuberc can add flags to `kubectl kustomize`.
        command.env_remove("HELM_DEBUG").env("KUBERC", "off").env("GIT_TERMINAL_PROMPT", "0");
        command.envs(["KUBECONFIG", "HELM_PLUGINS", "KUSTOMIZE_PLUGIN_HOME"].map(|name| (name, scratch.path("none"))));
        if !self.may_fetch {
            command.envs(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, NO_PROXY_THERE)));
            command.env_remove("NO_PROXY").env_remove("no_proxy").env("GIT_ALLOW_PROTOCOL", "none");
        }
    }
}

/// Picks the error out of a program's stderr, and shortens it so that it cannot quote a whole manifest.
fn gist(said: &str) -> Option<String> {
    let error =
        |line: &'_ str| ["Error: ", "error: "].iter().find_map(|start| Some(line.strip_prefix(start)?.to_owned()));
    let mut lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut text = lines.by_ref().find_map(error).or_else(|| said.trim().lines().last().map(str::to_owned))?;
    // Kustomize goes on to quote a whole patch, which may be a Secret's.
    if let Some(end) = [" with config:", " [patch:", " in object "].iter().filter_map(|start| text.find(start)).min() {
        text.truncate(end);
        lines.by_ref().for_each(drop);
    }
    // Helm 4 puts the cause on lines of its own.
    text.extend(lines.take(2).filter(|line| !line.starts_with("Use --debug")).flat_map(|line| [" ", line]));
    // Kustomize wraps the cause in a clause for each base on the way to it.
    let text = text
        .rsplit_once("recursed accumulation of path ")
        .map_or(&*text, |(_, last)| last.split_once("': ").map_or(last, |(_, cause)| cause));
    let mut kept: String = text.chars().take(MAX_MESSAGE_LENGTH).collect();
    kept.extend((kept.len() < text.len()).then_some('…'));
    Some(kept)
}

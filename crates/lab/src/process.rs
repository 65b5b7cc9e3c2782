//! Finding, running and stopping programs.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::scratch::read_lossy;

/// Generous, because it is only ever spent by a test that is about to fail.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// The minor version of the Kubernetes that Keelgate follows, and that the `lab` group holds.
pub const REFERENCE_MINOR: u32 = 34;

/// The minor version of the lab's Kubernetes: 32 for `KEELGATE_KUBERNETES=1.32`.
pub fn kubernetes_minor() -> u32 {
    let Some(version) = env::var("KEELGATE_KUBERNETES").ok().filter(|version| !version.is_empty()) else {
        return REFERENCE_MINOR;
    };
    version.strip_prefix("1.").and_then(|minor| minor.parse().ok()).expect("KEELGATE_KUBERNETES is like 1.32")
}

/// The path of a pinned program from the `lab` group of `scripts/install-tools`, or from the chosen Kubernetes.
pub fn program(name: &str) -> PathBuf {
    match kubernetes_minor() {
        minor if minor != REFERENCE_MINOR && name.starts_with("kube") => {
            tools(&format!("kubernetes-1.{minor}/bin/{name}"))
        }
        _ => reference_program(name),
    }
}

/// The path of a pinned program from the `lab` group, whichever Kubernetes was chosen.
pub(crate) fn reference_program(name: &str) -> PathBuf {
    tools(&format!("lab/bin/{name}"))
}

/// The path of a pinned program from the `aws` group: `aws`, `aws-iam-authenticator` or `tofu`.
pub fn aws_program(name: &str) -> PathBuf {
    tools(&format!("aws/bin/{name}"))
}

/// A file or folder that `scripts/install-tools` has installed.
pub fn tools(relative: &str) -> PathBuf {
    let folder = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let tools = folder("KEELGATE_TOOLS").or_else(|| Some(cache()?.join("keelgate-tools"))).unwrap_or_default();
    let path = tools.join(relative);
    let path = if path.exists() { path } else { path.with_added_extension(env::consts::EXE_EXTENSION) };
    assert!(path.exists(), "{} is missing: run scripts/test, which installs it", path.display());
    path
}

/// A command that sees none of the developer's kubeconfig, credentials or proxies, and runs in `home`.
pub fn clean_command(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().current_dir(home).env("HOME", home).stdin(Stdio::null()).envs([
        ("PATH", "/usr/bin:/bin"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
    ]);
    if cfg!(windows) {
        // Without these, sockets and temporary files do not work there. Git's folders in the PATH hold `sh` and its tools.
        let kept = ["SystemRoot", "TEMP", "PATH", "PATHEXT"].map(|name| (name, env::var_os(name).unwrap_or_default()));
        command.envs(kept).env("USERPROFILE", home).env("MSYS_NO_PATHCONV", "1");
    }
    command
}

/// What a program left behind.
#[derive(Debug)]
pub struct Finished {
    /// The exit code; none if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Polls until `look` finds something, and panics if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(look) else { panic!("gave up waiting for {what}") };
    found
}

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(found) = look() {
            return Some(found);
        }
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
    None
}

/// A background program, killed on drop.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with both of its outputs going to the file `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).expect("create a log file");
        command.stdout(file.try_clone().expect("share a log file")).stderr(file);
        Self { child: command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), log }
    }

    /// Starts `command` with its outputs going where the caller has pointed them. `log` is where they end up, if anywhere.
    pub fn spawn_redirected(command: &mut Command, log: PathBuf) -> Self {
        Self { child: command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), log }
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll a child process")
    }

    /// Sends a signal, named as for `kill -s`.
    pub fn signal(&self, name: &str) {
        // The standard library can only send SIGKILL, and not every system has a `kill` outside its shell.
        run(Command::new("/bin/sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.child.id().to_string()])).success();
    }

    /// Polls until `look` finds something. The error is the log of a program that ended or never got there.
    pub fn wait_until<T>(&mut self, mut look: impl FnMut(&Self) -> Option<T>) -> Result<T, String> {
        poll(|| if self.status().is_some() { Some(None) } else { look(self).map(Some) })
            .flatten()
            .ok_or_else(|| self.log())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

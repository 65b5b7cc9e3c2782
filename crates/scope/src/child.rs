//! Runs the command of a scope, and passes on its signals and its exit code.

use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::process::Child;
use tokio::runtime::Runtime;

use crate::environment::Variables;
use crate::error::ScopeError;
use crate::folder::{Folder, Place};
use crate::janitor::Janitor;
use crate::notice::Notice;
use crate::plan::{End, Plan, Running};
use crate::process_tree::{ProcessTree, Target};
use crate::system::{self, Signal, Signals, is_in_foreground};
use crate::{POLL_INTERVAL, detached, environment, plugin, shell};

/// SIGTERM comes this long before the limit, so that Helm can still mark its release as failed.
const MAX_WARNING: Duration = Duration::from_secs(5);
/// The exit code of a command that was cut short or has none, which is Keelgate's own for an error.
const FAILURE: u8 = 2;

impl Plan {
    /// Runs a command in a new scope, and gives its exit code.
    pub fn run(self, command: Command, notify: &dyn Fn(Notice)) -> Result<u8, ScopeError> {
        self.run_made(|_, _| Ok(command), notify)
    }

    /// Runs the user's shell in a new scope, and gives its exit code.
    pub fn run_shell(self, notify: &dyn Fn(Notice)) -> Result<u8, ScopeError> {
        self.run_made(|place, variables| shell::command(place, variables, notify), notify)
    }

    /// `make` gives the command, once the scope's folder and variables are known.
    fn run_made(
        self,
        make: impl FnOnce(&Place, &Variables) -> Result<Command, ScopeError>,
        notify: &dyn Fn(Notice),
    ) -> Result<u8, ScopeError> {
        if plugin::is_running() {
            // Helm passes no signal on to its plugin, and just ends.
            system::end_with_parent().map_err(ScopeError::System)?;
        }
        let runtime = system::runtime().map_err(ScopeError::System)?;
        let folder = Folder::create()?;
        let janitor = Janitor::start(&folder)?;
        let namespace = self.namespace();
        detached::Description::write(&folder.place, namespace, false)?;
        let command = make(&folder.place, &environment::variables(&folder.place, namespace))?;
        supervise(&runtime, self.open(folder)?, janitor, command, notify)
    }
}

fn supervise(
    runtime: &Runtime,
    open: Running,
    mut janitor: Janitor,
    command: Command,
    notify: &dyn Fn(Notice),
) -> Result<u8, ScopeError> {
    let place = open.folder.place.clone();
    let job = system::Job::enter().map_err(ScopeError::System)?;
    let (mut signals, mut child, target) = {
        let _inside = runtime.enter();
        let signals = Signals::catch().map_err(ScopeError::System)?;
        let (child, target) = spawn(&open, command)?;
        (signals, child, target)
    };
    janitor.watch(target);

    let warning = MAX_WARNING.min(open.plan.ttl / 10);
    let ended = runtime.block_on(async {
        let end = match until(open.end(warning), &mut child, target, &mut signals).await {
            Ok(status) => return Ok(status),
            Err(end) => end,
        };
        notify(match end {
            End::Stopped => Notice::Stopped,
            End::TimeLimit => Notice::TimeLimit,
        });
        let mut process_tree = ProcessTree::of(target);
        if !process_tree.is_seen() {
            notify(Notice::ProcessesUnseen);
        }
        process_tree.send(Signal::TERM);
        tokio::select! {
            _ = open.end(Duration::ZERO) => {}
            () = gone(&mut process_tree) => {}
        }
        Err((end, process_tree))
    });
    let closed = open.close(!ended.as_ref().is_ok_and(ExitStatus::success), notify);
    let is_interrupted = ended.as_ref().is_ok_and(|status| signal_code(*status) == Some(system::INTERRUPTED.into()));
    let code = match ended {
        Ok(status) => {
            job.release();
            code_of(status)
        }
        Err((end, mut process_tree)) => {
            let grace = if end == End::Stopped { warning } else { Duration::ZERO };
            let status = runtime.block_on(async {
                let _ = tokio::time::timeout(grace, gone(&mut process_tree)).await;
                process_tree.send(Signal::KILL);
                let _ = child.start_kill();
                child.wait().await.ok()
            });
            place.remove();
            // A command that was cut short has not succeeded, whatever it says.
            status.map(code_of).filter(|code| *code != 0).unwrap_or(FAILURE)
        }
    };
    closed?;
    // A shell stops a script on Ctrl-C only if the child died of SIGINT, so we do the same as the command. Without a
    // terminal, the exit code is enough.
    if is_interrupted && is_in_foreground() {
        drop(janitor);
        system::end_as_interrupted();
    }
    Ok(code)
}

fn spawn(open: &Running, mut command: Command) -> Result<(Child, Target), ScopeError> {
    for (name, value) in environment::variables(&open.folder.place, open.plan.namespace()) {
        if value.is_empty() {
            command.env_remove(name)
        } else {
            command.env(name, value)
        };
    }
    // A group of its own lets a signal reach its children too, but would take the terminal away from it.
    let leads_group = !system::has_terminal();
    if leads_group {
        system::lead_group(&mut command);
    }
    let name = command.get_program().display().to_string();
    let started = tokio::process::Command::from(command).spawn().and_then(|child| {
        let id = child.id().ok_or(std::io::ErrorKind::NotFound)?;
        Ok((child, Target { id, leads_group }))
    });
    started.map_err(|error| ScopeError::Spawn(name, error))
}

/// Passes signals on until the command exits, or until `end` comes first.
async fn until(
    end: impl Future<Output = End>,
    child: &mut Child,
    target: Target,
    signals: &mut Signals,
) -> Result<ExitStatus, End> {
    let mut end = std::pin::pin!(end);
    loop {
        tokio::select! {
            biased;
            Ok(status) = child.wait() => return Ok(status),
            end = &mut end => return Err(end),
            signal = signals.next() => {
                // The terminal has sent SIGINT or SIGQUIT to the command already, and Helm takes a second one as an
                // order to abort.
                if target.leads_group || !matches!(signal, Signal::INT | Signal::QUIT) || !is_in_foreground() {
                    target.send(signal);
                }
            }
        }
    }
}

async fn gone(process_tree: &mut ProcessTree) {
    while process_tree.is_alive() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// As a shell reports it.
fn code_of(status: ExitStatus) -> u8 {
    let code = signal_code(status).or(status.code());
    code.and_then(|code| code.try_into().ok()).unwrap_or(FAILURE)
}

fn signal_code(status: ExitStatus) -> Option<i32> {
    system::fatal_signal(status).map(|signal| 128 + signal)
}

//! Windows, which has no signal that asks a process to end. The console sends Ctrl-C to each of its processes itself.

use std::ffi::OsStr;
use std::io;
use std::mem::ManuallyDrop;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use keelgate_files::system::find_program;
use sysinfo::Pid;
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use win32job::ExtendedLimitInfo;

use super::Processes;

/// A child inherits the step's streams whatever it is given, and an agent waits until those are closed.
pub(crate) const CAN_DETACH: bool = false;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CREATE_NO_WINDOW: u32 = 0x800_0000;
const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;

/// With Unix's numbers. Only `KILL` can be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signal(i32);

impl Signal {
    pub(crate) const INT: Self = Self(2);
    pub(crate) const QUIT: Self = Self(3);
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const TERM: Self = Self(15);
}

/// The signals that a scope catches.
pub(crate) struct Signals(CtrlC, CtrlBreak);

impl Signals {
    /// From now on neither key ends the process. Needs a runtime.
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.0.recv() => Signal::INT,
            _ = self.1.recv() => Signal::QUIT,
        }
    }
}

/// A program that the user has named, found as a shell would find it. `Command` alone finds no `.cmd` file.
pub fn command(program: &OsStr) -> Command {
    Command::new(find_program(Path::new(program)).unwrap_or_else(|| program.into()))
}

pub(crate) fn default_shell() -> String {
    keelgate_files::variable("COMSPEC").unwrap_or("cmd.exe".into())
}

/// This program again.
pub(crate) fn own_program(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(words);
    Ok(command)
}

/// Gives a command a console of its own, so that neither Ctrl-C nor the closing of our window reaches it.
pub(crate) fn lead_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
}

/// A scope's command never leads a group here, since it keeps the console.
pub(crate) fn is_in_group(_: u32, _: u32) -> bool {
    false
}

pub(crate) fn signal_process(id: u32, signal: Signal) {
    if signal == Signal::KILL {
        Processes::new().and_then(|mut all| all.read(Pid::from_u32(id)).map(sysinfo::Process::kill));
    }
}

pub(crate) use signal_process as signal_group;

/// The number of SIGINT, if Ctrl-C ended a process.
pub(crate) fn fatal_signal(status: ExitStatus) -> Option<i32> {
    (status.code()?.cast_unsigned() == STATUS_CONTROL_C_EXIT).then_some(Signal::INT.0)
}

/// From now on, this process ends when its parent does. The janitor then cleans up.
pub(crate) fn end_with_parent() -> io::Result<()> {
    let watch = || {
        if Processes::new().and_then(|mut all| all.caller().map(sysinfo::Process::wait)).is_some() {
            std::process::exit(super::INTERRUPTED.into());
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Only a detached scope would need it.
pub(crate) fn leave_session() {}

/// The command shares our console, if there is one.
pub(crate) fn has_terminal() -> bool {
    true
}

pub(crate) use has_terminal as is_in_foreground;

/// The caller's shell has had the Ctrl-C too, so the exit code is enough.
pub(crate) fn end_as_interrupted() {}

/// Gives the shell's code for Ctrl-C.
pub fn interrupt_self() -> u8 {
    super::INTERRUPTED
}

/// Holds this process and all that it starts from now on. Unless they are released, they end when this process does.
///
/// Following parents would not find them all, since Git's Bash leaves a dead parent behind at each `exec`.
pub(crate) struct Job(ManuallyDrop<win32job::Job>);

impl Job {
    pub(crate) fn enter() -> io::Result<Self> {
        let job = win32job::Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        job.assign_current_process()?;
        // Closing it would end this process too.
        Ok(Self(ManuallyDrop::new(job)))
    }

    pub(crate) fn release(self) {
        let _ = self.0.set_extended_limit_info(&ExtendedLimitInfo::new());
    }
}

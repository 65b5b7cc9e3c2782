//! All that a scope asks of the operating system about processes, signals and terminals.
//!
//! Sending a signal may fail because its process has just ended, which is what the sender wanted, so those errors are
//! dropped.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::ffi::OsString;
use std::io;

pub(crate) use os::{
    CAN_DETACH, Job, Signal, Signals, default_shell, end_as_interrupted, end_with_parent, fatal_signal, has_terminal,
    is_in_foreground, is_in_group, lead_group, leave_session, own_program, signal_group, signal_process,
};
pub use os::{command, interrupt_self};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tokio::runtime::{Builder, Runtime};

/// The exit code by which a shell reports Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// A living process. Its start time tells it from a later one with the same ID.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) id: u32,
    pub(crate) parent: Option<u32>,
    pub(crate) started: u64,
}

/// The system's list of processes. Start times compare only within one such value.
pub(crate) struct Processes(System);

impl Processes {
    pub(crate) fn new() -> Option<Self> {
        System::new().ok().map(Self)
    }

    /// Every process that has not ended. None if the system does not list even this one, as when `/proc` is missing.
    pub(crate) fn living(&mut self) -> Option<Vec<Process>> {
        self.0.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        self.0.process(own_id())?;
        let living = self.0.processes().values().filter(|found| found.status() != ProcessStatus::Zombie);
        let described = living.map(|found| Process {
            id: found.pid().as_u32(),
            parent: found.parent().map(Pid::as_u32),
            started: found.start_time(),
        });
        Some(described.collect())
    }
}

#[cfg(not(target_os = "linux"))]
impl Processes {
    /// The program that started this one, with its command line.
    fn caller(&mut self) -> Option<&sysinfo::Process> {
        let mut id = self.read(own_id())?.parent()?;
        let is_shell = |found: &sysinfo::Process| {
            ["sh", "bash", "dash", "busybox"].contains(&keelgate_files::system::program_name(found.name()).as_str())
        };
        // On Windows a script's `exec` leaves its shell behind, between the two.
        while cfg!(windows) && is_shell(self.read(id)?) {
            id = self.0.process(id)?.parent()?;
        }
        self.read(id)
    }

    fn read(&mut self, id: Pid) -> Option<&sysinfo::Process> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(sysinfo::UpdateKind::Always);
        self.0.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, wanted);
        self.0.process(id)
    }
}

fn own_id() -> Pid {
    Pid::from_u32(std::process::id())
}

/// The words that the parent process was started with, its program first. None if the system does not say.
#[cfg(target_os = "linux")]
pub(crate) fn parent_command_line() -> Option<Vec<OsString>> {
    use std::os::unix::ffi::OsStringExt;

    let line = std::fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id())).ok()?;
    Some(line.strip_suffix(&[0])?.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect())
}

/// The same, but on macOS without the words that are empty.
#[cfg(not(target_os = "linux"))]
pub(crate) fn parent_command_line() -> Option<Vec<OsString>> {
    Some(Processes::new()?.caller()?.cmd().to_vec()).filter(|words| !words.is_empty())
}

/// A runtime on this thread, in which to wait for children and signals.
pub(crate) fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

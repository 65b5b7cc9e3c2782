//! Linux and macOS.

use std::ffi::OsStr;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::task::Poll;

use keelgate_files::system::is_signal_ignored;
pub(crate) use rustix::process::Signal;
use rustix::process::{self, Pid};
use tokio::signal::unix::{self, SignalKind};

pub(crate) const CAN_DETACH: bool = true;

/// The signals that a scope catches.
pub(crate) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// From now on none of those that would end the process does. Needs a runtime.
    pub(crate) fn catch() -> io::Result<Self> {
        let caught = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
        let listen = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        // Under `nohup` the command is to inherit that SIGHUP is ignored.
        caught
            .into_iter()
            .filter(|signal| *signal != Signal::HUP || !is_signal_ignored(signal.as_raw()))
            .map(listen)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let arrived =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// A program that the user has named, found as a shell would find it.
pub fn command(program: &OsStr) -> Command {
    Command::new(program)
}

pub(crate) fn default_shell() -> String {
    "/bin/sh".into()
}

/// This program again, as `keelgate` whatever it was started as.
pub(crate) fn own_program(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("keelgate").args(words);
    Ok(command)
}

/// Has a command start a process group, which the signals for ours do not reach.
pub(crate) fn lead_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// None for 0 and 1, which as groups would mean our own and every process.
fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?).filter(|pid| !pid.is_init())
}

pub(crate) fn is_in_group(id: u32, leader: u32) -> bool {
    // rustix's `getpgid` cannot give 0, which is the group of the kernel's threads.
    let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(id.cast_signed())));
    group.is_ok_and(|group| group.as_raw() == leader.cast_signed())
}

pub(crate) fn signal_process(id: u32, signal: Signal) {
    let _ = pid(id).map(|id| process::kill_process(id, signal));
}

pub(crate) fn signal_group(leader: u32, signal: Signal) {
    let _ = pid(leader).map(|leader| process::kill_process_group(leader, signal));
}

/// The number of the signal that ended a process.
pub(crate) fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// From now on, this process gets SIGTERM when its parent ends. It polls, since only Linux would send the signal itself.
pub(crate) fn end_with_parent() -> io::Result<()> {
    let parent = process::getppid();
    let watch = move || {
        while process::getppid() == parent {
            std::thread::sleep(crate::POLL_INTERVAL);
        }
        process::kill_process(process::getpid(), Signal::TERM)
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Starts a session of its own, so that the end of the caller's does not hang this process up.
pub(crate) fn leave_session() {
    let _ = process::setsid();
}

pub(crate) fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok()
}

/// Whether the terminal sends its own signals, such as that of Ctrl-C, to this process's group.
pub(crate) fn is_in_foreground() -> bool {
    let group = File::open("/dev/tty").ok().and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok());
    group == Some(process::getpgrp())
}

/// Dies of SIGINT, because a shell goes on with its loop or script after a command that only exits with 130.
///
/// Safe code cannot remove a handler, but a new program image has none. So this becomes `scope interrupt`, and returns
/// only if it cannot.
pub(crate) fn end_as_interrupted() {
    let _ = own_program(["scope", "interrupt"]).map(|mut command| command.exec());
}

/// Gives the shell's code for that signal, for a container's first process, which outlives it.
pub fn interrupt_self() -> u8 {
    let _ = process::kill_process(process::getpid(), Signal::INT);
    super::INTERRUPTED
}

/// Windows' way to hold a command's descendants together. Here their group and their parents do that.
pub(crate) struct Job;

impl Job {
    pub(crate) fn enter() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn release(self) {}
}

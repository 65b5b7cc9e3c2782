//! A command with all that it has started.

use std::fs;

use rustix::process::{self, Pid, Signal};

/// The command, or its whole process group if it leads one.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) pid: Pid,
    pub(super) leads_group: bool,
}

impl Target {
    pub(super) fn send(self, signal: Signal) {
        let send = if self.leads_group { process::kill_process_group } else { process::kill_process };
        let _ = send(self.pid, signal);
    }
}

/// A living process. Its start time tells it from a later one with the same ID.
#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    started: u64,
}

fn living() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let &[state, parent, group, ..] = fields.as_slice() else { return None };
        let process = Process {
            id,
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        };
        (state != "Z").then_some(process)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

/// The command's group and descendants. One that has been seen stays known after its parent has gone.
pub(super) struct Family(Vec<Process>);

impl Family {
    pub(super) fn of(target: Target) -> Self {
        let id = target.pid.as_raw_nonzero().get();
        let is_root = |process: &Process| process.id == id || (target.leads_group && process.group == id);
        Self(living().into_iter().filter(is_root).collect())
    }

    /// Whether any is left.
    pub(super) fn is_alive(&mut self) -> bool {
        let is_known =
            |found: &Process| self.0.iter().any(|known| (known.id, known.started) == (found.id, found.started));
        let (mut members, mut others): (Vec<_>, Vec<_>) = living().into_iter().partition(is_known);
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.id) {
            members.extend(others.extract_if(.., |other| other.parent == parent));
            next += 1;
        }
        self.0 = members;
        !self.0.is_empty()
    }

    pub(super) fn send(&mut self, signal: Signal) {
        self.is_alive();
        self.0
            .iter()
            .filter_map(|member| Pid::from_raw(member.id))
            .for_each(|pid| _ = process::kill_process(pid, signal));
    }
}

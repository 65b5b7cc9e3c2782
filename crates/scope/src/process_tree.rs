//! Tracks a command and every process that it has started, so that all of them can be stopped.

use crate::system::{self, Process, Processes, Signal};

/// The command, or its whole process group if it leads one.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) id: u32,
    pub(crate) leads_group: bool,
}

impl Target {
    pub(crate) fn send(self, signal: Signal) {
        if self.leads_group { system::signal_group(self.id, signal) } else { system::signal_process(self.id, signal) }
    }
}

/// The command's group and descendants. One that has been seen stays known after its parent has gone.
pub(crate) struct ProcessTree {
    target: Target,
    /// None if the system does not list its processes, which leaves only the target to signal.
    members: Option<(Vec<Process>, Processes)>,
}

impl ProcessTree {
    pub(crate) fn of(target: Target) -> Self {
        let is_root = |process: &Process| {
            process.id == target.id || (target.leads_group && system::is_in_group(process.id, target.id))
        };
        let members =
            Processes::new().and_then(|mut all| Some((all.living()?.into_iter().filter(is_root).collect(), all)));
        Self { target, members }
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.members.is_some()
    }

    /// Updates the members, and returns whether any may still be running.
    pub(crate) fn is_alive(&mut self) -> bool {
        let Some((known, all)) = &mut self.members else { return true };
        let Some(living) = all.living() else { return true };
        let is_known = |found: &Process| known.iter().any(|it| (it.id, it.started) == (found.id, found.started));
        let (mut members, mut others): (Vec<_>, Vec<_>) = living.into_iter().partition(is_known);
        let mut next = 0;
        while let Some(parent) = members.get(next).copied() {
            // Windows keeps a dead parent's ID, which a later process may have got.
            let is_child = |other: &mut Process| other.parent == Some(parent.id) && other.started >= parent.started;
            members.extend(others.extract_if(.., is_child));
            next += 1;
        }
        *known = members;
        !known.is_empty()
    }

    pub(crate) fn send(&mut self, signal: Signal) {
        self.is_alive();
        match &self.members {
            Some((members, _)) => members.iter().for_each(|member| system::signal_process(member.id, signal)),
            None => self.target.send(signal),
        }
    }
}

//! A second process, which cleans up after a `run` that is killed outright.
//!
//! It reads a pipe that only `run` holds open, and so learns of its death however that comes.

use std::io::{self, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::error::ScopeError;
use crate::folder::{Folder, Place};
use crate::process_tree::{ProcessTree, Target};
use crate::system::{self, Signal};

/// The scope's port is closed by then, so the command has nothing to finish but its own tidying.
const GRACE: Duration = Duration::from_secs(1);

/// Dismissed when it is dropped.
pub(crate) struct Janitor(Child);

impl Janitor {
    pub(crate) fn start(folder: &Folder) -> Result<Self, ScopeError> {
        let spawn = || {
            let mut command = system::own_program(["scope", "janitor"])?;
            command.arg(folder.place.path());
            // In a group of its own, so that whatever kills `run`'s group spares it.
            system::lead_group(&mut command).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        };
        spawn().map(Self).map_err(|error| ScopeError::Spawn("a second copy of this program".into(), error))
    }

    /// Names it as `kill` does: a group by its negative.
    pub(crate) fn watch(&mut self, target: Target) {
        let line = format!("{}{}\n", if target.leads_group { "-" } else { "" }, target.id);
        self.0.stdin.iter_mut().for_each(|pipe| _ = pipe.write_all(line.as_bytes()));
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The janitor's whole life.
pub fn clean_up_after_parent(place: &Place) {
    let told = io::read_to_string(io::stdin()).unwrap_or_default();
    let target = told.trim().parse::<i32>().ok().map(|it| Target { id: it.unsigned_abs(), leads_group: it < 0 });
    place.remove();
    let Some(mut process_tree) = target.map(ProcessTree::of) else { return };
    process_tree.send(Signal::TERM);
    let asked = Instant::now();
    while process_tree.is_alive() && asked.elapsed() < GRACE {
        std::thread::sleep(crate::POLL_INTERVAL);
    }
    process_tree.send(Signal::KILL);
    // A client that was writing its cache may have made the folder again.
    place.remove();
}

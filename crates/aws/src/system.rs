//! What is asked of the operating system about another process.

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// As after Ctrl-Z, or when a background job has tried to read the terminal. Windows has no such state.
pub(crate) fn is_suspended(process: u32) -> bool {
    let (Ok(mut system), id) = (System::new(), Pid::from_u32(process)) else { return false };
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, ProcessRefreshKind::nothing());
    system.process(id).is_some_and(|found| matches!(found.status(), ProcessStatus::Stop | ProcessStatus::Tracing))
}

//! Running as Helm's plugin.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub(crate) fn is_running() -> bool {
    crate::helm::variable("HELM_PLUGIN_NAME").is_some()
}

/// The command after `--` as the user typed it. Helm takes its own flags out even there, and `kubectl delete -n other`
/// without its `-n` would delete in the scope's namespace.
pub(crate) fn whole_command(received: &[OsString]) -> Option<Vec<OsString>> {
    let parent = rustix::process::getppid().filter(|_| is_running())?;
    let line = std::fs::read(format!("/proc/{}/cmdline", parent.as_raw_nonzero())).ok()?;
    let words = line.strip_suffix(&[0])?.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    let typed: Vec<OsString> = words.skip_while(|word| word != "--").skip(1).collect();
    let mut rest = typed.iter();
    let is_the_same = typed.first() == received.first() && received.iter().all(|word| rest.any(|typed| typed == word));
    is_the_same.then_some(typed)
}

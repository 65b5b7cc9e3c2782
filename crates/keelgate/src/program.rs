//! The name under which this program was started: its own, or that of kubectl's plugin.

use keelgate_files::system::program_name;

/// The file that kubectl runs for `kubectl keelgate`.
pub(crate) const PLUGIN_FILE: &str = "kubectl-keelgate";

/// Whether kubectl has started this program as its plugin.
pub(crate) fn is_plugin() -> bool {
    std::env::args_os().next().is_some_and(|path| program_name(path) == PLUGIN_FILE)
}

/// What the user types to run this program, for messages that suggest a command.
pub(crate) fn name() -> &'static str {
    if is_plugin() { "kubectl keelgate" } else { "keelgate" }
}

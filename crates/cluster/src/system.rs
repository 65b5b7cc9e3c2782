//! What differs between operating systems: where kubectl's home is, and how a process is interrupted.

use std::io;
use std::path::PathBuf;

use keelgate_files::variable;

/// The folder that holds `.kube`.
pub(crate) fn home() -> Option<PathBuf> {
    let home = std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    if !cfg!(windows) {
        return home;
    }
    // client-go takes the first that has a kubeconfig, and otherwise prefers the profile to the home drive.
    let on_drive = variable("HOMEDRIVE").zip(variable("HOMEPATH")).map(|(drive, path)| PathBuf::from(drive + &path));
    let profile = variable("USERPROFILE").map(PathBuf::from);
    let in_use = [&home, &on_drive, &profile].into_iter().flatten().find(|it| it.join(".kube/config").exists());
    let mut others = [&home, &profile, &on_drive].into_iter().flatten();
    in_use.or_else(|| others.clone().find(|it| it.is_dir())).or_else(|| others.next()).cloned()
}

/// When a signal is about to end this process, calls `clean_up` with a function that lets it do so.
///
/// The process still dies of the signal, because a shell goes on with its script after a command that only exits.
pub(crate) fn before_fatal_signal(clean_up: impl FnOnce(&dyn Fn()) + Send + 'static) -> io::Result<()> {
    let next_signal = catch_fatal_signals()?;
    let watch = move || {
        if let Some(signal) = next_signal() {
            clean_up(&|| _ = signal_hook::low_level::emulate_default_handler(signal));
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

#[cfg(unix)]
fn catch_fatal_signals() -> io::Result<impl FnOnce() -> Option<i32> + Send> {
    use keelgate_files::system::is_signal_ignored;
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let fatal = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|signal| !is_signal_ignored(*signal));
    let mut signals = signal_hook::iterator::Signals::new(fatal)?;
    Ok(move || signals.forever().next())
}

/// On Windows a handler can only set a flag, for Ctrl-C and Ctrl-Break.
#[cfg(windows)]
fn catch_fatal_signals() -> io::Result<impl FnOnce() -> Option<i32> + Send> {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use signal_hook::consts::{SIGBREAK, SIGINT};

    let has_come = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGBREAK] {
        signal_hook::flag::register(signal, Arc::clone(&has_come))?;
    }
    Ok(move || {
        while !has_come.load(Ordering::Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        Some(SIGINT)
    })
}

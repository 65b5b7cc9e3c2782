//! What differs between operating systems: opening a browser.

use std::io;
use std::process::{Command, Stdio};

use keelgate_files::variable;

/// No shell sees the URL. The browser gets none of our streams, since kubectl waits for stdout to close.
pub(crate) fn open(browser: Option<&str>, url: &str) -> io::Result<()> {
    let (program, flag) = match browser.map(str::to_owned).or_else(|| variable("BROWSER")) {
        Some(program) => (program, None),
        None if cfg!(windows) => ("rundll32".to_owned(), Some("url.dll,FileProtocolHandler")),
        None if cfg!(target_os = "macos") => ("open".to_owned(), None),
        None => ("xdg-open".to_owned(), None),
    };
    let mut command = Command::new(program);
    command.args(flag).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

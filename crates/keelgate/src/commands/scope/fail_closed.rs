//! Takes the real credentials away from whatever was meant to run in a scope that is not there.
//!
//! A job goes on after a failed step, under `always()` or `continue-on-error`, and `eval "$(...)"` ignores a failure.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use keelgate_document::with_causes;
use keelgate_scope::{ci, environment};

use crate::output;

/// For a `start-ci` that has failed: the job's later steps, or the shell that reads the output, get no cluster.
pub(crate) fn for_later_steps() {
    let Some(system) = ci::System::current() else { return for_this_shell() };
    let variables = [environment::without_credentials(), environment::forget_replaced()].concat();
    match system.export(&variables, &mut io::stdout()) {
        Ok(()) => output::note("note: there is no scope, so the job's later steps get no Kubernetes credentials"),
        Err(error) => {
            output::warning(format_args!("the job's later steps keep the real credentials: {}", with_causes(&error)));
        }
    }
}

/// Prints lines for `eval` that leave the shell no cluster, and then fail. No shell reads a terminal's output.
pub(crate) fn for_this_shell() {
    if !io::stdout().is_terminal() {
        // The failure that led here is the one to report.
        let _ = writeln!(io::stdout(), "{}false", environment::shell_lines(&environment::without_credentials()));
    }
}

/// For a command line that does not parse, if it was meant as `scope start-ci` or `scope env`.
pub(crate) fn after_bad_arguments(words: &[OsString]) {
    let words: Vec<String> = words.iter().skip(1).take_while(|word| *word != "--").map(letters_of).collect();
    let after_scope = words.iter().position(|word| word == "scope").and_then(|at| words.get(at + 1..));
    // Without the word `scope`, only the place of the command counts.
    if after_scope.or(words.get(..1)).unwrap_or_default().iter().any(|word| word == "startci") {
        for_later_steps();
    } else if after_scope.and_then(<[String]>::first).is_some_and(|verb| verb == "env") {
        for_this_shell();
    }
}

/// So that slips such as `start_ci` and `startCI` count too.
fn letters_of(word: &OsString) -> String {
    word.to_string_lossy().replace(['-', '_'], "").to_lowercase()
}

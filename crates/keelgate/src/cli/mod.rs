//! Reads the command line, under the name `keelgate` or as kubectl's plugin.

mod help;
mod kubectl;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::{Args, FromArgMatches, Parser};

use crate::commands::token;
use crate::program::{is_plugin, name};
use crate::{Cli, Command};

/// Prints help or a usage error and exits, if that is what the words come to.
pub(crate) fn parse(words: Vec<OsString>) -> Cli {
    if let Some(arguments) = token_arguments(&words) {
        return Cli { command: Command::Token(arguments) };
    }
    let mut words = kubectl::with_flags_after_command(words);
    if is_plugin() {
        words = kubectl::with_implied_live(words);
    }
    // The grouped help takes time to build, so that is done only when parsing fails or help is asked for.
    Cli::try_parse_from(&words).unwrap_or_else(|error| {
        if error.use_stderr() {
            crate::commands::scope::fail_closed::after_bad_arguments(&words);
        }
        Cli::from_arg_matches(&help::command(name()).get_matches_from(&words)).unwrap_or_else(|error| error.exit())
    })
}

/// kubectl runs `token` for each of its commands, and building the flags of all the others would take longer than
/// making the token. None for another command, and for help and mistakes, which the full parser then reports.
fn token_arguments(words: &[OsString]) -> Option<token::Arguments> {
    const NAME: &str = "token";
    let words = words.get(1..).filter(|words| words.first().is_some_and(|word| word == NAME))?;
    let matches = token::Arguments::augment_args(clap::Command::new(NAME)).try_get_matches_from(words).ok()?;
    token::Arguments::from_arg_matches(&matches).ok()
}

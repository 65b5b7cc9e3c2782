//! Running as Helm's plugin.

use std::ffi::OsString;

use keelgate_files::variable;

use crate::error::ScopeError;
use crate::system;

/// Whether Helm has started this process as its plugin.
pub fn is_running() -> bool {
    variable("HELM_PLUGIN_NAME").is_some()
}

/// The command after `--` as the user typed it. Helm takes its own flags out even there, and `kubectl delete -n other`
/// without its `-n` would delete in the scope's namespace.
pub fn whole_command(received: &[OsString]) -> Result<Vec<OsString>, ScopeError> {
    if !is_running() {
        return Ok(received.to_vec());
    }
    let words = system::parent_command_line().ok_or(ScopeError::CommandUnseen)?;
    restored(words.into_iter().skip_while(|word| word != "--").skip(1).collect(), received)
}

fn restored(typed: Vec<OsString>, received: &[OsString]) -> Result<Vec<OsString>, ScopeError> {
    let holds = |words: &[OsString]| {
        let mut rest = typed.iter();
        typed.first() == words.first() && words.iter().all(|word| rest.any(|typed| typed == word))
    };
    if holds(received) {
        return Ok(typed);
    }
    // Where the system leaves out empty words, nothing says where they stood among the flags that Helm took.
    let filled: Vec<OsString> = received.iter().filter(|word| !word.is_empty()).cloned().collect();
    // On Windows the shell in between may have expanded a word, so any difference could hide such a flag.
    if cfg!(windows) || (holds(&filled) && typed != filled) {
        Err(ScopeError::CommandUnseen)
    } else {
        Ok(received.to_vec())
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn flags_that_helm_took_are_put_back_or_the_command_is_refused() {
        let words = |line: &str| line.split(',').map(OsString::from).collect::<Vec<_>>();
        for (typed, received, run) in [
            ("kubectl,-n,other,get,", "kubectl,get,", Some("kubectl,-n,other,get,")),
            ("kubectl,get", "kubectl,get,", Some("kubectl,get,")),
            ("kubectl,-n,other,get", "kubectl,get,", None),
            ("make,all", "kubectl,get", Some("kubectl,get")),
        ] {
            assert_eq!(restored(words(typed), &words(received)).ok(), run.map(words), "{typed}");
        }
    }
}

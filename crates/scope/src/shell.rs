//! The shell of `scope start`.
//!
//! Many people set `KUBECONFIG` in their shell's start-up file, which would undo the scope. So the scope's variables
//! are set again after that.

use std::process::Command;

use keelgate_files::Readers;
use keelgate_files::variable;

use crate::environment::{self, Variables};
use crate::error::ScopeError;
use crate::folder::Place;
use crate::notice::Notice;
use crate::system;

pub(crate) fn command(place: &Place, variables: &Variables, notify: &dyn Fn(Notice)) -> Result<Command, ScopeError> {
    let program = variable("SHELL").unwrap_or_else(system::default_shell);
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let again = environment::shell_lines(variables) + "PS1=\"(scope $HELM_NAMESPACE) ${PS1:-}\"\n";
    let source = |own: &str| format!("if [ -r {own} ]; then . {own}; fi\n");
    let write = |name: &str, text: String| {
        let path = place.path().join(name);
        keelgate_files::replace(&path, &text, Readers::Owner).map(|()| path)
    };
    let mut command = Command::new(&program);
    match keelgate_files::system::program_name(&program).as_str() {
        "bash" => command.arg("--rcfile").arg(write("rc", source("~/.bashrc") + &again)?),
        "sh" | "dash" | "ash" | "ksh" | "mksh" => {
            command.env("ENV", write("rc", source(&quoted(&variable("ENV").unwrap_or_default())) + &again)?)
        }
        "zsh" => {
            let home = quoted(&variable("ZDOTDIR").or(variable("HOME")).unwrap_or_default());
            // The user's own .zshenv may move ZDOTDIR, and zsh must still find this .zshrc.
            let keep = format!("keelgate_zdotdir=$ZDOTDIR\nZDOTDIR={}\n", quoted(&place.path().to_string_lossy()));
            let own =
                |folder: &str, name: &str| format!("ZDOTDIR={folder}\n{}", source(&format!("\"$ZDOTDIR\"/{name}")));
            write(".zshenv", own(&home, ".zshenv") + &keep + &environment::shell_lines(variables))?;
            write(".zshrc", own("$keelgate_zdotdir", ".zshrc") + &again)?;
            command.env("ZDOTDIR", place.path())
        }
        // With /D it runs no start-up commands.
        "cmd" => command.arg("/D").env("PROMPT", "(scope) $P$G"),
        _ => {
            notify(Notice::UnknownShell);
            &mut command
        }
    };
    Ok(command)
}

//! Writes `docs/reference/cli.md` from the definitions of the arguments.

use std::collections::BTreeMap;

use clap::{Arg, Command};

use super::help::{self, JOBS};

const PREFACE: &str = "# Command reference

<!-- Generated from the code. To update: KEELGATE_RECORD=1 cargo test -p keelgate --bins reference -->

Results go to stdout, and all else to stderr. The exit code is 0 for yes or clean, 1 for no, findings or pending
changes, 2 for an error and 3 for unknown. `scope run` and `deploy` pass on their child's code, and `compat` keeps the
replaced tool's. Every command also runs as [`kubectl keelgate`](install.md#as-a-kubectl-plugin).
";

const SHARED: &str = "A command that has one of these in its own table differs in its default or its values.";

/// Each visible command, parents first, with its name such as `scope run`.
pub(super) fn commands() -> Vec<(String, Command)> {
    fn walk(path: String, command: &Command, found: &mut Vec<(String, Command)>) {
        found.push((path.clone(), command.clone()));
        for sub in command.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help") {
            walk(format!("{path} {}", sub.get_name()), sub, found);
        }
    }
    let (mut root, mut found) = (help::command("keelgate"), Vec::new());
    root.build();
    for name in JOBS.iter().flat_map(|(_, names)| *names) {
        walk((*name).to_owned(), root.find_subcommand(name).unwrap(), &mut found);
    }
    found
}

pub(super) fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
}

/// The lines under `Example:`, and the text around them.
pub(super) fn examples_and_notes(command: &Command) -> (Vec<String>, Vec<String>) {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (examples, notes): (Vec<_>, Vec<_>) = text.split("\n\n").partition(|part| part.starts_with("Example"));
    let lines = examples.iter().flat_map(|part| part.lines().skip(1));
    (lines.map(|line| line.trim().to_owned()).collect(), notes.into_iter().map(str::to_owned).collect())
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let mut add = |label: &str, words: Vec<String>| {
        if !words.is_empty() {
            meaning += &format!(" [{label}: `{}`]", words.join("`, `"));
        }
    };
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        add("one of", values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name().to_owned()).collect());
        add("default", argument.get_default_values().iter().map(|it| it.display().to_string()).collect());
    }
    add("also", argument.get_visible_aliases().iter().flatten().map(|alias| format!("--{alias}")).collect());
    let cells = [format!("`{short}{argument}`"), meaning.replace('$', "\\$").replace('*', "\\*")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

/// For each flag that several commands describe alike, its commonest row.
fn shared_rows(commands: &[(String, Command)]) -> BTreeMap<&str, String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for flag in commands.iter().flat_map(|(_, command)| arguments(command)) {
        flag.get_long().into_iter().for_each(|long| *counts.entry((long, row(flag))).or_default() += 1);
    }
    let mut repeated: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 1).collect();
    repeated.sort_by_key(|(_, count)| *count);
    repeated.into_iter().map(|(row, _)| row).collect()
}

fn section(path: &str, command: &Command, shared: &BTreeMap<&str, String>) -> String {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let (examples, notes) = examples_and_notes(command);
    let mut text = format!("\n### {path}\n\n`{usage}`\n\n{}.\n", about.replace("\n\n", ". ").trim_end_matches('.'));
    notes.iter().for_each(|note| text += &format!("{note}\n"));

    let is_shared = |flag: &&Arg| flag.get_long().and_then(|long| shared.get(long)) == Some(&row(flag));
    let (common, own): (Vec<_>, Vec<_>) = arguments(command).partition(is_shared);
    if !own.is_empty() {
        text += &format!("\n| argument | meaning |\n|---|---|\n{}", own.into_iter().map(row).collect::<String>());
    }
    if !common.is_empty() {
        let names: Vec<_> = common.iter().filter_map(|flag| flag.get_long()).collect();
        text += &format!("\n[Shared flags](#shared-flags): `--{}`\n", names.join("`, `--"));
    }
    text + &format!("\n```sh\n{}\n```\n", examples.join("\n"))
}

fn page() -> String {
    let commands = commands();
    let shared = shared_rows(&commands);
    let (mut contents, mut sections) = ("\n| job | commands |\n|---|---|\n".to_owned(), String::new());
    for (job, names) in JOBS {
        sections += &format!("\n## {job}\n");
        let mut links = Vec::new();
        for (path, command) in commands.iter().filter(|(_, command)| !command.has_subcommands()) {
            if names.contains(&path.split(' ').next().unwrap()) {
                links.push(format!("[{path}](#{})", path.replace(' ', "-")));
                sections += &section(path, command, &shared);
            }
        }
        contents += &format!("| {job} | {} |\n", links.join(", "));
    }
    let rows: String = shared.into_values().collect();
    format!("{PREFACE}{contents}{sections}\n## Shared flags\n\n{SHARED}\n\n| flag | meaning |\n|---|---|\n{rows}")
}

#[test]
fn the_page_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/cli.md");
    if std::env::var_os("KEELGATE_RECORD").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap_or_default() == page(),
        "docs/reference/cli.md is stale. To regenerate it: KEELGATE_RECORD=1 cargo test -p keelgate --bins reference"
    );
}

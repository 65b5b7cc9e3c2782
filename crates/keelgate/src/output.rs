//! Results go to stdout, and all else to stderr.

use std::fmt::Display;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use indexmap::IndexMap;
use keelgate_document::{Location, Problem, printable};
use keelgate_server::log;
use keelgate_sets::Answer;
use serde::Serialize;

/// The exit codes that every command shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Yes, or nothing found.
    Clean = 0,
    /// No, or findings.
    Negative = 1,
    Error = 2,
    Unknown = 3,
}

impl From<Answer> for Exit {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Yes => Self::Clean,
            Answer::No => Self::Negative,
            Answer::Unknown => Self::Unknown,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// The JSON fields that say where something stands. What is built in, or read from a cluster, has none.
#[derive(Serialize)]
pub(crate) struct Place<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

impl<'a> Place<'a> {
    pub(crate) fn of(location: Option<&'a Location>) -> Self {
        let location = location.filter(|location| location.line > 0);
        Self { file: location.map(|location| &*location.file), line: location.map(|location| location.line) }
    }
}

/// Columns two spaces apart. One very long cell does not widen its whole column.
pub(crate) fn table<const N: usize>(
    out: &mut impl Write,
    heading: [&str; N],
    rows: Vec<[String; N]>,
) -> io::Result<()> {
    const MAX_WIDTH: usize = 72;
    let rows: Vec<_> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| printable(&cell).into_owned()))
        .collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count().min(MAX_WIDTH)).max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or_default());
    rows.iter().try_for_each(|row| {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())
    })
}

/// Such as `1 finding` or `2 findings`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The items that share a key, in the order in which each key first occurs.
pub(crate) fn grouped<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(T) -> K) -> Vec<Vec<T>>
where
    T: Copy,
{
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    items.into_iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups.into_values().collect()
}

/// Such as `a, b and 3 more`.
pub(crate) fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    const MAX_NAMED: usize = 8;
    let left = names.len().saturating_sub(MAX_NAMED);
    let named = names.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    if left == 0 { named } else { format!("{named} and {left} more") }
}

/// A path as one word of a shell line.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    printable(&shlex::try_quote(&text).unwrap_or_default()).into_owned()
}

/// Prints at most a screenful of warnings. If there are many, those that share a fix are folded into one.
pub(crate) fn warnings(problems: &[Problem]) {
    const MAX_SHOWN: usize = 6;
    let groups = match problems.len() {
        ..=MAX_SHOWN => problems.iter().map(|problem| vec![problem]).collect(),
        _ => grouped(problems, |problem| &problem.fix),
    };
    for (first, others) in groups.iter().take(MAX_SHOWN).filter_map(|group| group.split_first()) {
        let more = if others.is_empty() { String::new() } else { format!(" (and {} more like it)", others.len()) };
        warning(Problem { message: format!("{}{more}", first.message), ..Problem::clone(first) });
    }
    if let others @ 1.. = groups.iter().skip(MAX_SHOWN).map(Vec::len).sum::<usize>() {
        note(format_args!("and {}", counted(others as u64, "more warning")));
    }
}

/// Reads the answer to a question that ends in `[y/N]`.
pub(crate) fn reads_yes() -> bool {
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

pub(crate) fn error(message: impl Display) {
    note(format_args!("error: {message}"));
}

pub(crate) fn warning(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Unlike `eprintln!`, does not panic when stderr is closed. In a server it does not hang when stderr is full, either.
pub(crate) fn note(message: impl Display) {
    if log::is_started() {
        let _ = log::Writer.write_all(message.to_string().as_bytes());
        return log::flush();
    }
    let _ = writeln!(io::stderr(), "{message}");
}

//! `keelgate diff`

mod json;
mod markdown;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use keelgate_analysis::diff::{Change, Diff};
use keelgate_document::printable;

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit, counted};

const AFTER_HELP: &str = "Exits with 1 if access is gained. -f and --live give what both sides share.

Example:
  keelgate diff examples/diff/before examples/diff/after -f examples/reach";

/// Show the access that a change gives and takes away, directly or by a path
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    /// A file, a folder or a snapshot. A folder may be empty
    before: PathBuf,

    /// The same, with the change made
    after: PathBuf,

    /// Also show Kubernetes' own controllers, as JSON always does
    #[arg(long)]
    all: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    inputs: InputArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

/// A diff, as it is shown to people.
struct Shown<'d> {
    /// The gains and the losses, under their headings.
    sections: [(&'static str, Vec<&'d Change>); 2],
    summary: String,
    /// What is left out.
    notes: Vec<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let [before, after] = arguments.inputs.load_sides([&arguments.before, &arguments.after])?;
    let diff = Diff::between(before, after);
    let shown = Shown::new(&diff, arguments.all);
    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Json => json::write(&mut out, &diff)?,
        Format::Markdown => out.write_all(markdown::page(&shown, &diff.coverage).as_bytes())?,
        Format::Text => {
            text::write(&mut out, &shown)?;
            out.flush()?;
            shown.notes.iter().for_each(output::note);
            output::note("Coverage:");
            diff.coverage.iter().for_each(|line| output::note(format_args!("  {}", printable(line))));
        }
    }
    out.flush()?;
    Ok(if diff.gained.is_empty() { Exit::Clean } else { Exit::Negative })
}

impl<'d> Shown<'d> {
    fn new(diff: &'d Diff, shows_all: bool) -> Self {
        let sections = [("Gained", &diff.gained), ("Lost", &diff.lost)]
            .map(|(heading, all)| (heading, all.iter().filter(|it| shows_all || !it.is_built_in).collect::<Vec<_>>()));
        let (gained, lost) = (diff.gained.len(), diff.lost.len());
        let summary = if gained + lost == 0 {
            "No access is gained or lost.".into()
        } else {
            format!("{gained} gained, {lost} lost.")
        };
        let folded = gained + lost - sections.iter().map(|(_, changes)| changes.len()).sum::<usize>();
        let of_controllers = (folded > 0).then(|| {
            format!(
                "Not shown: {} for Kubernetes' own controllers. --all shows them.",
                counted(folded as u64, "change")
            )
        });
        let of_administrators = (diff.administrators_paths > 0).then(|| {
            let paths = counted(diff.administrators_paths as u64, "path");
            format!(
                "Not counted: {paths} from the cluster's administrators and controllers to targets that come or go."
            )
        });
        let unsearched = (diff.unsearched_targets > 0).then(|| {
            let targets = counted(diff.unsearched_targets as u64, "more target");
            format!("Not searched: the paths to {targets}, since so many reach each. `keelgate reach --to` shows one.")
        });
        Self {
            sections,
            summary,
            notes: of_controllers.into_iter().chain(of_administrators).chain(unsearched).collect(),
        }
    }
}

/// Such as `Group oncall, with group developers`.
fn who(change: &Change) -> String {
    let others: Vec<String> = change.only_with.iter().map(ToString::to_string).collect();
    if others.is_empty() {
        change.party.to_string()
    } else {
        format!("{}, with {}", change.party, others.join(" and "))
    }
}

/// Such as `no -> yes`.
fn answers(change: &Change) -> String {
    format!("{} -> {}", change.before.as_str(), change.after.as_str())
}

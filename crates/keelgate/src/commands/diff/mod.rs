//! `keelgate diff`

mod json;
mod markdown;
mod text;

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use keelgate_analysis::query::diff::{Access, Change, Diff};

use crate::coverage::{self, CoverageArgument};
use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit, counted};
use crate::via::ViaArgument;

/// Up to this many subjects with identical changes are shown one by one. More are folded into one entry.
const MAX_UNFOLDED: usize = 3;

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

    /// Fold nothing, and show Kubernetes' own controllers too, as JSON always does
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    coverage: CoverageArgument,

    #[command(flatten)]
    via: ViaArgument,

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
    sections: [Section<'d>; 2],
    summary: String,
    /// What is left out.
    notes: Vec<String>,
}

struct Section<'d> {
    heading: &'static str,
    changes: Vec<&'d Change>,
    /// For each subject that is shown in place of others with the same changes, the names of those others.
    alike: HashMap<String, Vec<String>>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let (diff, involves_aws) = arguments.inputs.with_sides([&arguments.before, &arguments.after], |pairs| {
        let mut estates = pairs.all.iter().flat_map(|pair| &pair.estates);
        (
            Diff::of(pairs, arguments.via.deployment()),
            estates.any(|it| it.has_logins() || !it.cloud.principals.is_empty()),
        )
    })?;
    let shown = Shown::new(&diff, arguments.all);
    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Json => json::write(&mut out, &diff)?,
        Format::Markdown => out.write_all(markdown::page(&shown, &coverage::texts(&diff.coverage)).as_bytes())?,
        Format::Text => {
            text::write(&mut out, &shown)?;
            out.flush()?;
            shown.notes.iter().for_each(output::note);
            arguments.coverage.print(&diff.coverage, involves_aws);
        }
    }
    out.flush()?;
    Ok(if diff.gained.is_empty() { Exit::Clean } else { Exit::Negative })
}

impl<'d> Shown<'d> {
    fn new(diff: &'d Diff, shows_all: bool) -> Self {
        let sections = [("Gained", &diff.gained), ("Lost", &diff.lost)]
            .map(|(heading, all)| Section::new(heading, all, shows_all));
        let (gained, lost) = (diff.gained.len(), diff.lost.len());
        let summary = if gained + lost == 0 {
            "No access is gained or lost.".into()
        } else {
            format!("{gained} gained, {lost} lost.")
        };
        let folded = diff.gained.iter().chain(&diff.lost).filter(|it| it.is_built_in && !shows_all).count();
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
        let of_unread = (diff.unchanged_unread > 0).then(|| {
            let inputs = counted(diff.unchanged_unread as u64, "unread input");
            format!("Not compared: {inputs} that did not change. `keelgate lint` lists them.")
        });
        Self {
            sections,
            summary,
            notes: [of_controllers, of_administrators, of_unread].into_iter().flatten().collect(),
        }
    }
}

impl<'d> Section<'d> {
    fn new(heading: &'static str, all: &'d [Change], shows_all: bool) -> Self {
        let mut changes: Vec<&Change> = all.iter().filter(|it| shows_all || !it.is_built_in).collect();
        let by_party = output::grouped(changes.iter().copied().filter(|_| !shows_all), |it| (&it.party, &it.only_with));
        let gist = |change: &&Change| {
            let cause = if let Access::Path(it) = &change.access {
                it.route.cause().map(|(_, it)| it.origin.clone())
            } else {
                None
            };
            (
                change.access.to_string(),
                change.before,
                change.after,
                change.reason.clone(),
                cause,
                change.places.clone(),
                (change.from, change.until),
            )
        };
        let groups = output::grouped(&by_party, |own| own.iter().map(gist).collect::<Vec<_>>());
        let mut alike = HashMap::new();
        for group in groups.iter().filter(|group| group.len() > MAX_UNFOLDED) {
            let mut names = group.iter().filter_map(|own| own.first()).map(|it| who(it));
            alike.extend(names.next().map(|first| (first, names.collect::<Vec<_>>())));
        }
        let folded: HashSet<&String> = alike.values().flatten().collect();
        changes.retain(|change| folded.is_empty() || !folded.contains(&who(change)));
        Self { heading, changes, alike }
    }
}

fn who(change: &Change) -> String {
    change.party.along_with(&change.only_with)
}

/// Such as `reach secret:shop/db`.
fn what(change: &Change) -> String {
    format!("{}{}", change.access, if change.has_more { ", and more" } else { "" })
}

/// Such as `no -> yes`, or `no -> yes, until 2027-01-05T18:00:00Z`.
fn answers(change: &Change) -> String {
    let ends = [("from", change.from), ("until", change.until)];
    let period: String = ends.iter().filter_map(|(word, instant)| Some(format!(", {word} {}", (*instant)?))).collect();
    format!("{} -> {}{period}", change.before.as_str(), change.after.as_str())
}

/// Such as `envs/prod`. None if the inputs hold only one cluster.
fn places(change: &Change) -> Option<String> {
    (!change.places.is_empty()).then(|| output::some_of(change.places.iter().cloned()))
}

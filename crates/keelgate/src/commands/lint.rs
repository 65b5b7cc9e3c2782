//! `keelgate lint`

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use keelgate_analysis::lint::{self, Finding, Severity};
use keelgate_document::printable;
use serde::Serialize;

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit, Place, counted};
use crate::sarif;
use crate::via::ViaArgument;

/// Find dangerous grants, and rules that cannot do what they say
#[derive(clap::Args)]
#[command(after_help = "Example:\n  helm template web ./chart | keelgate lint -f - -o sarif")]
pub(crate) struct Arguments {
    /// Leave out the findings of this lint. May be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = known_id)]
    ignore: Vec<String>,

    /// Leave out milder findings
    #[arg(long, value_enum, default_value = "info", value_name = "SEVERITY")]
    min_severity: Threshold,

    #[command(flatten)]
    via: ViaArgument,

    /// The output's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    inputs: InputArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

fn known_id(id: &str) -> Result<String, String> {
    lint::unknown_id(id).map_or_else(|| Ok(id.to_owned()), Err)
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    id: &'a str,
    severity: Severity,
    message: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    object: &'a str,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    arguments.inputs.warn_if_empty();
    let (estates, deployment) = (arguments.inputs.load_to_lint(arguments.via)?, arguments.via.deployment());
    arguments.via.note_assumption(estates);
    let all: Vec<_> = estates.all().collect();
    let report =
        lint::Report::join(estates, keelgate_files::in_parallel(&all, |it| lint::lint(&it.estate, deployment)));
    output::warnings(report.warnings);
    let threshold = match arguments.min_severity {
        Threshold::Info => Severity::Info,
        Threshold::Warning => Severity::Warning,
        Threshold::Error => Severity::Error,
    };
    let is_wanted =
        |finding: &Finding| finding.severity >= threshold && !arguments.ignore.iter().any(|id| id == finding.lint.id);
    let (findings, left_out): (Vec<_>, Vec<_>) = report.findings.into_iter().partition(is_wanted);

    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Text => print(&mut out, &findings)?,
        Format::Json => print_json(&mut out, &findings)?,
        Format::Sarif => output::json_line(&mut out, &sarif::report(&findings))?,
    }
    out.flush()?;
    if matches!(arguments.output, Format::Text) {
        output::note(format_args!(
            "{}, {} suppressed",
            counted(findings.len() as u64, "finding"),
            report.suppressed + left_out.len()
        ));
    }
    // Raising the threshold must not turn what was not read into a clean result. Only naming that lint accepts it.
    let is_accepted = |finding: &Finding| arguments.ignore.iter().any(|id| id == finding.lint.id);
    let unread = left_out.iter().filter(|it| it.is_of_unread_input() && !is_accepted(it)).count();
    let of_unread =
        (unread > 0).then(|| format!("{}, which --min-severity hides", counted(unread as u64, "unread input")));
    let doubt = report.incomplete.or(of_unread);
    doubt.iter().for_each(|reason| output::warning(format_args!("there may be more to find: {}", printable(reason))));
    Ok(match findings.is_empty() {
        true if doubt.is_some() => Exit::Unknown,
        true => Exit::Clean,
        false => Exit::Negative,
    })
}

fn print(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    // A repository may have a hundred releases of remote charts, and what to do about them is said once.
    let mut said = HashSet::new();
    for finding @ Finding { lint, severity, message, fix, location, .. } in findings {
        writeln!(out, "{location}: {} [{}] {}", severity.as_str(), lint.id, printable(message))?;
        if !finding.is_of_unread_input() || said.insert(fix) {
            writeln!(out, "  fix: {}", printable(fix))?;
        }
    }
    Ok(())
}

fn print_json(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    // One text that stands alone, since many tools show nothing but the message.
    let messages: Vec<String> =
        findings.iter().map(|finding| format!("{}. Fix: {}", finding.message, finding.fix)).collect();
    let rows = findings.iter().zip(&messages).map(|(finding, message)| JsonFinding {
        id: finding.lint.id,
        severity: finding.severity,
        message,
        place: Place::of(Some(&finding.location)),
        object: &finding.owner.name,
    });
    output::json_line(out, &std::collections::BTreeMap::from([("findings", rows.collect::<Vec<_>>())]))
}

//! `keelgate reach`

mod fixes;
mod search;
mod text;

use std::io::{self, BufWriter, Write};

use clap::builder::NonEmptyStringValueParser;
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::graph::{Party, Reached, Target};
use keelgate_document::printable;
use keelgate_sets::Answer;
use search::Search;
use serde::{Serialize, Serializer};
use text::Text;

use crate::coverage::{self, CoverageArgument};
use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit, Format};
use crate::routes::RouteJson;
use crate::via::ViaArgument;

/// Show who can get to some data, by any route across IAM, RBAC, the chain and IRSA
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate reach --to s3://logs/audit/tenant=acme/ -f examples/reach")]
pub(crate) struct Arguments {
    /// s3://BUCKET/PREFIX, an ARN, secret:NS/NAME (with * for any text) or cluster-admin [default: cluster-admin, or with --from all that it reaches]
    #[arg(long, value_name = "TARGET")]
    to: Option<String>,

    /// An IAM action such as s3:PutObject, or a verb for a Secret [default: reading]
    #[arg(long, value_name = "ACTION", requires = "to")]
    action: Option<String>,

    /// Only this source: user:NAME, group:NAME, serviceaccount:NS/NAME or an ARN
    #[arg(long, value_name = "SOURCE", value_parser = NonEmptyStringValueParser::new())]
    from: Option<String>,

    /// A group of the user of --from. May be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "from")]
    groups: Vec<String>,

    /// Also say which grants to remove so that fewer reach the target
    #[arg(long)]
    fix: bool,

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

#[derive(Serialize)]
struct Json<'a> {
    answer: Answer,
    #[serde(serialize_with = "as_sources")]
    sources: Vec<&'a Reached>,
    #[serde(serialize_with = "as_sources", skip_serializing_if = "Vec::is_empty")]
    combinations: Vec<&'a Reached>,
    coverage: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixes: Option<Vec<fixes::FixJson<'a>>>,
}

/// Serializes the routes one at a time, since building all their JSON at once would take more memory than the search.
fn as_sources<S: Serializer>(found: &[&Reached], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(found.iter().map(|reached| {
        let mut json = RouteJson::new(&reached.route, &reached.target);
        json.has_exceptions = reached.has_exceptions;
        json
    }))
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let estates = arguments.inputs.load_to_decide(Extent::Everything, arguments.via)?;
    let (Search { source, target, found, fixes, remarks, blind, is_exhausted }, answer) =
        Search::in_all(arguments, estates)?;
    let blind = blind.filter(|_| answer == Answer::No || is_exhausted);
    let (answer, found) = if blind.is_some() { (Answer::Unknown, &[][..]) } else { (answer, &*Vec::leak(found)) };

    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.output == Format::Json {
        let (sources, combinations) = found.iter().partition(|it| source.is_some() || it.route.only_with.is_empty());
        let fixes = fixes.as_ref().map(|all| all.iter().map(Into::into).collect());
        output::json_line(
            &mut out,
            &Json { answer, sources, combinations, coverage: coverage::texts(&remarks), fixes },
        )?;
        out.flush()?;
        return Ok(answer.into());
    }
    let party = source.as_ref().map(|source| &source.party);
    let text = Text { found, party, target: target.as_ref(), fixes: fixes.as_deref(), is_whole: arguments.all };
    match &blind {
        Some(reason) => writeln!(out, "unknown: {}", printable(reason))?,
        None => text.write(&mut out)?,
    }
    out.flush()?;
    if let hidden @ 1.. = found.iter().filter(|it| text.hides(it)).count() {
        output::note(format_args!(
            "Not shown: {hidden} of Kubernetes' own controllers and AWS's own roles. --all shows them."
        ));
    }
    let is_from_aws =
        party.map_or(estates.all().any(|it| it.estate.has_logins()), |party| matches!(party, Party::Iam(_)));
    arguments.coverage.print(&remarks, is_from_aws || target.as_ref().is_none_or(Target::is_in_aws));
    Ok(answer.into())
}

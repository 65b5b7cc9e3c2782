//! `keelgate who-can`

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use indexmap::IndexSet;
use keelgate_access::{Action, ResourceAction, groups};
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::query::who_can::{Row, Via, WhoCan, subjects, who_can};
use keelgate_analysis::space::{EXHAUSTED, Options, Side, Space};
use keelgate_document::printable;
use keelgate_sets::Answer;
use serde::Serialize;

use crate::arguments::ActionArguments;
use crate::error::Error;
use crate::grants::{self, NameJson, ViaJson};
use crate::inputs::InputArguments;
use crate::output::{self, Exit, Format};
use crate::via::ViaArgument;

/// List everyone who may do something, through the whole chain
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate who-can get secrets -n prod-eu -f examples/platform")]
pub(crate) struct Arguments {
    #[command(flatten)]
    action: ActionArguments,

    #[command(flatten)]
    via: ViaArgument,

    /// The output's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    inputs: InputArguments,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let estates = arguments.inputs.load_to_decide(Extent::Replay, arguments.via)?;
    arguments.via.note_assumption(estates);
    let action = arguments.action.resolve(estates.first.estate.model.chain.resources())?;
    let names =
        if let Action::Resource(it) = &action { vec![it.namespace.clone(), it.name.clone()] } else { Vec::new() };
    let options = Options { deployment: arguments.via.deployment(), ..Options::default() };
    let spaces: Vec<Space> = estates.all().map(|it| Space::of_any_request(&it.estate, &names)).collect();
    let sides: Vec<Side<'_>> =
        spaces.iter().zip(estates.all()).map(|(space, it)| Side::new(space, &it.estate, &options)).collect();
    let WhoCan { rows, mut combinations } = WhoCan::join(estates, sides.iter().map(|side| who_can(side, &action)));
    let exhausted = spaces.iter().any(Space::is_exhausted).then(|| EXHAUSTED.to_owned());
    let incomplete = exhausted
        .or_else(|| estates.all().find_map(|it| it.estate.unread_holders(&action)))
        .or(estates.untried.clone())
        .or_else(|| {
            Some(format!("IAM principals may be missing: {}", estates.all().find_map(|it| it.estate.unread_logins())?))
        });
    combinations.retain(|row| row.answer != Answer::No);
    let (denied, listed): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.answer == Answer::No);

    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.output == Format::Json {
        let [subjects, denied, combinations] = [&listed, &denied, &combinations.iter().collect()]
            .map(|rows| rows.iter().map(|row| as_json(row)).collect());
        output::json_line(&mut out, &Report { subjects, denied, combinations, incomplete: incomplete.as_deref() })?;
        out.flush()?;
    } else {
        // Unknown combinations become notes and not rows. Otherwise a kubelet, whose rights depend on its pods, would
        // be a row in every answer about Secrets.
        let (shown, open): (Vec<&Row>, Vec<&Row>) = combinations.iter().partition(|row| row.answer == Answer::Yes);
        let is_said = |row: &&&Row| {
            row.answer == Answer::Unknown
                && shown.iter().any(|it| (&it.party, &it.only_with) == (&row.party, &row.only_with))
        };
        let cells = |row: &&Row| [row.answer.as_str().to_owned(), subject_in_words(row), via_in_words(row)];
        let table = listed.iter().filter(|row| !is_said(row)).chain(&shown).map(cells).collect();
        output::table(&mut out, ["ANSWER", "SUBJECT", "VIA"], table)?;
        out.flush()?;
        for row in denied {
            output::note(printable(&format!(
                "not listed: {} has {}, but is {}",
                row.party,
                via_in_words(row),
                row.reason
            )));
        }
        open.iter().for_each(|row| {
            output::note(printable(&format!("perhaps also {}: {}", subject_in_words(row), row.reason)))
        });
        point_to_listers(&sides, &action, &listed);
    }
    incomplete.iter().for_each(|reason| output::warning(format_args!("there may be more: {}", printable(reason))));
    Ok(if incomplete.is_some() || listed.iter().any(|row| row.answer == Answer::Unknown) {
        Exit::Unknown
    } else {
        Exit::Clean
    })
}

/// The reply to `list` or `watch` holds each Secret's content, so those who may `get` are not all who can read it.
fn point_to_listers<'m>(sides: &'m [Side<'m>], action: &Action, listed: &[&Row<'_>]) {
    let Action::Resource(asked) = action else { return };
    if (&*asked.verb, &*asked.group, &*asked.resource) != ("get", "", "secrets") {
        return;
    }
    let known: BTreeSet<_> = listed.iter().map(|row| &row.party).collect();
    for verb in ["list", "watch"] {
        let listing = Action::Resource(ResourceAction { verb: verb.into(), ..asked.clone() });
        let rows = sides.iter().flat_map(|side| subjects(side, &listing));
        let others = rows.filter(|row| row.answer != Answer::No && !known.contains(&row.party));
        let others: IndexSet<String> = others.map(|row| row.party.to_string()).collect();
        if !others.is_empty() {
            let names = output::some_of(others.into_iter());
            return output::note(printable(&format!(
                "{names} may {verb} them, which shows their content too: see `who-can {verb} secrets`"
            )));
        }
    }
}

fn subject_in_words(row: &Row<'_>) -> String {
    let members = match (row.party.kind(), row.party.name()) {
        _ if !row.only_with.is_empty() => "",
        ("Group", groups::AUTHENTICATED) => " (everyone who logs in)",
        ("Group", groups::UNAUTHENTICATED) => " (anonymous callers)",
        ("Group", groups::SERVICE_ACCOUNTS) => " (every service account)",
        _ => "",
    };
    format!("{}{members}", row.party.along_with(&row.only_with))
}

fn via_in_words(row: &Row<'_>) -> String {
    let words = row.via.iter().map(|via| match via {
        Via::Authorizer(authorizer) if row.answer == Answer::Unknown && authorizer.webhook().is_none() => {
            row.reason.clone()
        }
        Via::Bypass => "bypasses the chain".to_owned(),
        _ => grants::in_words(via),
    });
    words.chain(row.differs.then(|| format!("but {}", row.reason))).collect::<Vec<_>>().join(", ")
}

#[derive(Serialize)]
struct Report<'a> {
    subjects: Vec<RowJson<'a>>,
    denied: Vec<RowJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    combinations: Vec<RowJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    incomplete: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RowJson<'a> {
    #[serde(flatten)]
    subject: NameJson<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    only_with: Vec<NameJson<'a>>,
    answer: Answer,
    via: Vec<ViaJson<'a>>,
    reason: &'a str,
}

fn as_json<'a>(Row { party, only_with, answer, reason, via, .. }: &'a Row<'a>) -> RowJson<'a> {
    let (only_with, via) = (only_with.iter().map(Into::into).collect(), via.iter().map(Into::into).collect());
    RowJson { subject: party.into(), only_with, answer: *answer, via, reason }
}

//! `keelgate can-i`

mod list;

use std::io::Write;

use keelgate_access::chain::Conclusion;
use keelgate_access::{Action, Decision, Request};
use keelgate_analysis::Estate;
use keelgate_analysis::estate::Way;
use keelgate_analysis::estate::gather::Estates;
use keelgate_document::printable;
use keelgate_sets::Answer;
use serde::Serialize;

use super::as_arn;
use super::listing::Caller;
use crate::arguments::{ActionArguments, IdentityArguments};
use crate::error::Error;
use crate::explain::Explanation;
use crate::inputs::{InputArguments, kept};
use crate::judge::{Judge, JudgeArguments};
use crate::output::{self, Exit, Format};

/// Decide one request: yes (exit 0), no (1) or unknown (3); or --list
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  keelgate can-i list secrets -n prod-eu --as dana --as-group developers -f examples/platform --explain",
    mut_arg("verb", |arg| arg.required(false).required_unless_present("list")),
    mut_arg("target", |arg| arg.required(false).required_unless_present("list")),
    mut_arg("user", |arg| arg.required_unless_present("list"))
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    action: ActionArguments,

    #[command(flatten)]
    identity: IdentityArguments,

    /// List all that the caller may do, in every namespace unless -n names one. --as-group alone will do
    #[arg(long, conflicts_with_all = ["verb", "target", "subresource", "explain", "call_webhooks"])]
    list: bool,

    /// Show what each authorizer made of the request and, for a no, the nearest grants
    #[arg(long)]
    explain: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    judge: JudgeArguments,

    #[command(flatten)]
    inputs: InputArguments,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    conclusion: &'a Conclusion<'a>,
    #[serde(flatten)]
    explanation: Option<Explanation>,
}

pub(crate) fn run(arguments: Arguments) -> Result<Exit, Error> {
    if arguments.identity.names_nobody() {
        return Err(Error::Usage("say whose rights to list, with --as, --as-group or --as-arn".into()));
    }
    let estates = arguments.inputs.load_to_decide(arguments.identity.extent(), arguments.judge.via)?;
    arguments.judge.via.note_assumption(estates);
    if arguments.list {
        return list::run(&arguments, estates);
    }
    let action = arguments.action.resolve(estates.first.estate.model.chain.resources())?;
    let mut all =
        estates.all().map(|it| decide(&arguments, estates, &it.estate, &action)).collect::<Result<Vec<_>, _>>()?;
    if let Some(reason) = estates.disagreement(&all.iter().map(|it| it.conclusion.answer).collect::<Vec<_>>()) {
        return print(arguments.output, &Conclusion::settled(Answer::Unknown, reason), None);
    }
    all.truncate(1);
    let Some(Decided { conclusion, explanation, notes }) = all.pop() else { return Ok(Exit::Unknown) };
    notes.iter().filter(|note| **note != conclusion.reason).for_each(|note| output::note(printable(note)));
    print(arguments.output, &conclusion, explanation)
}

/// The answer in one alternative, such as one of the overlays of a repository.
struct Decided {
    conclusion: Conclusion<'static>,
    explanation: Option<Explanation>,
    notes: Vec<String>,
}

impl Arguments {
    /// The caller or, if there is none, the answer to any question about the caller.
    fn caller<'e>(
        &self,
        estates: &Estates,
        estate: &'e Estate,
    ) -> Result<Result<Caller<'e>, Conclusion<'static>>, Error> {
        let asked = self.judge.via.deployment();
        let mapped = match self
            .identity
            .arn
            .as_ref()
            .map(|arn| as_arn::map(arn, estates, estate, asked))
            .transpose()?
            .transpose()
        {
            Ok(mapped) => mapped,
            Err(conclusion) => return Ok(Err(conclusion)),
        };
        let identity = self.identity.clone().into_identity(mapped.as_ref().map(|mapped| mapped.identity.clone()));
        let way = mapped.as_ref().map_or_else(|| estate.way_of(&identity, asked), |mapped| mapped.way);
        let refusal = (way == Way::Gateway).then(|| estate.refusal_by_gateway(&identity)).flatten();
        Ok(refusal.map_or(Ok(Caller { identity, way, mapped }), Err))
    }
}

fn decide(arguments: &Arguments, estates: &Estates, estate: &Estate, action: &Action) -> Result<Decided, Error> {
    let (model, judge) = (&estate.model, kept(Judge::new(&estate.model.chain, &arguments.judge)?));
    let Caller { identity, way, mapped } = match arguments.caller(estates, estate)? {
        Ok(caller) => caller,
        Err(conclusion) => return Ok(Decided { conclusion, explanation: None, notes: Vec::new() }),
    };
    let request = Request { identity, action: action.clone() };
    let trace = judge.decide(&request, way);
    let by_login = mapped.as_ref().and_then(|mapped| mapped.overrule(model, &request, &trace));
    let is_given_by_eks = by_login.as_ref().is_some_and(|it| it.answer == Answer::Yes) && trace.answer() != Answer::Yes;
    let overruled = estate.doubt_of_unread(&request, &trace).filter(|_| !is_given_by_eks).or(by_login);
    let overruled = overruled.or_else(|| estate.doubt_of_cloud(&request.identity, &trace));
    let explanation =
        arguments.explain.then(|| Explanation::new(model, &request, &trace).overruled(overruled.as_ref()));
    let conclusion = overruled.unwrap_or_else(|| trace.conclusion());
    Ok(Decided { conclusion, explanation, notes: mapped.map(|mapped| mapped.notes).unwrap_or_default() })
}

fn print(format: Format, conclusion: &Conclusion<'_>, explanation: Option<Explanation>) -> Result<Exit, Error> {
    let mut out = std::io::stdout().lock();
    match (format, explanation) {
        (Format::Json, explanation) => output::json_line(&mut out, &Report { conclusion, explanation })?,
        (Format::Text, Some(explanation)) => write!(out, "{}\n\n{explanation}", conclusion.answer.as_str())?,
        (Format::Text, None) => {
            writeln!(out, "{}", conclusion.answer.as_str())?;
            if matches!(conclusion.decision, None | Some(Decision::Deny)) {
                output::note(printable(&conclusion.reason));
            }
            conclusion.error.iter().for_each(|error| output::warning(printable(error)));
        }
    }
    Ok(conclusion.answer.into())
}

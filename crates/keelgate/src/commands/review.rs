//! `keelgate review`

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use keelgate_access::Request;
use keelgate_access::chain::Conclusion;
use keelgate_analysis::Deployment;
use keelgate_analysis::Estate;
use keelgate_analysis::estate::Way;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::replay::{Change, Entry, LogReader, Recorded, Replayed, Tally};
use keelgate_document::printable;
use serde::Serialize;

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::judge::{Judge, JudgeArguments};
use crate::logs::{Consumer, Logs};
use crate::output::{self, Exit, counted};

const MAX_SUMMARY_ROWS: usize = 50;

/// Decide many requests: SubjectAccessReviews, or an audit log
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate review examples/audit.jsonl --changed -f examples/platform")]
pub(crate) struct Arguments {
    /// The requests: files, folders of them, or - for stdin. They may be gzipped, and as EKS, AKS or GKE give them
    #[arg(default_value = "-", value_name = "FILE")]
    logs: Vec<PathBuf>,

    /// Print only the requests whose answer differs from the recorded one, and a summary on stderr
    #[arg(long)]
    changed: bool,

    /// With --changed, exit with 1 if any does
    #[arg(long, requires = "changed")]
    fail_on_change: bool,

    /// The output's format
    #[arg(short, long, default_value = "json", value_name = "FORMAT", value_parser = ["json"])]
    output: String,

    #[command(flatten)]
    judge: JudgeArguments,

    #[command(flatten)]
    inputs: InputArguments,
}

/// An answer that says which request it is for. It is used where the output's lines do not match the input's one to
/// one.
#[derive(Serialize)]
struct Located<'a> {
    #[serde(flatten)]
    conclusion: Conclusion<'a>,
    was: Option<&'a str>,
    user: &'a str,
    request: String,
    file: &'a str,
    line: u64,
    #[serde(rename = "auditID", skip_serializing_if = "Option::is_none")]
    audit_id: Option<&'a str>,
}

struct Session<W> {
    estates: &'static Estates,
    /// One for each alternative.
    judges: Vec<Judge>,
    /// What `--via` says.
    asked: Option<Deployment>,
    out: W,
    only_changes: bool,
    has_several_files: bool,
    tally: Tally,
    compared: u64,
    unrecorded: u64,
    /// For each authorizer of a cloud, how many requests were left to it.
    left_to: BTreeMap<&'static str, u64>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let logs = Logs::find(&arguments.logs, &arguments.inputs)?;
    let estates = arguments.inputs.load_to_decide(Extent::Replay, arguments.judge.via)?;
    estates.all().find_map(|it| it.estate.unread_logins()).iter().for_each(|remark| output::warning(printable(remark)));
    let judges =
        estates.all().map(|it| Judge::new(&it.estate.model.chain, &arguments.judge)).collect::<Result<_, _>>()?;
    let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut session = Session {
        estates,
        judges,
        asked: arguments.judge.via.deployment(),
        out,
        only_changes: arguments.changed,
        has_several_files: logs.are_several(),
        tally: Tally::default(),
        compared: 0,
        unrecorded: 0,
        left_to: BTreeMap::new(),
    };
    let reading = logs.read(LogReader::default(), &mut session)?;
    session.out.flush()?;

    reading.gaps.iter().for_each(output::warning);
    reading.left_out.iter().for_each(|what| output::note(format_args!("left out: {what}")));
    if session.unrecorded > 0 {
        let requests = counted(session.unrecorded, "request");
        output::note(format_args!("left out: {requests} with no recorded answer to compare with"));
    }
    for (name, count) in &session.left_to {
        output::note(format_args!("taken to be unchanged: {} that only {name} allows", counted(*count, "request")));
    }
    let has_changes = session.tally.total > 0;
    if arguments.changed {
        if session.compared == 0 && (session.unrecorded > 0 || arguments.fail_on_change) {
            return Err(Error::Usage(
                "--changed needs recorded answers: give it an audit log, or reviews with a status".into(),
            ));
        }
        summarize(session.tally, session.compared)?;
    }
    Ok(match (reading.bad_records > 0, has_changes && arguments.fail_on_change) {
        (true, _) => Exit::Error,
        (false, true) => Exit::Negative,
        (false, false) => Exit::Clean,
    })
}

impl<W: Write> Consumer for Session<W> {
    fn take(&mut self, entry: &Entry, file: &str, line: u64) -> io::Result<()> {
        let Entry { request, recorded, audit_id, via_gateway, .. } = entry;
        let asked = self.asked.or(via_gateway.then_some(Deployment { gateway: true, ..Deployment::default() }));
        let is_direct = !asked.is_some_and(Deployment::is_gateway_alone);
        let way = |estate: &Estate, request: &Request| match estate.way_of(&request.identity, asked) {
            _ if *via_gateway && !is_direct => Way::Gateway,
            // The API server's own log does not say who came through a gateway.
            Way::Gateway if is_direct => Way::WholeChain,
            way => way,
        };
        let decide = || {
            let all = self.estates.all().map(|it| &it.estate).zip(&self.judges);
            let replays =
                all.map(|(estate, judge)| entry.replay(estate, is_direct, |it| judge.decide(it, way(estate, it))));
            Replayed::join(self.estates, replays)
        };
        let conclusion = match (self.only_changes, recorded) {
            (false, _) if audit_id.is_none() && !self.has_several_files => {
                return output::json_line(&mut self.out, &decide().conclusion());
            }
            (false, _) => decide().conclusion(),
            (true, None) => {
                self.unrecorded += 1;
                return Ok(());
            }
            (true, Some(recorded)) => {
                self.compared += 1;
                let replayed = decide();
                if let Some(name) = replayed.left_to {
                    *self.left_to.entry(name).or_default() += 1;
                }
                let Some(conclusion) = recorded.change(&replayed) else { return Ok(()) };
                self.tally.add(&request.identity.user, &replayed, &conclusion);
                conclusion
            }
        };
        let (was, user) = (recorded.as_ref().map(Recorded::as_str), &request.identity.user);
        output::json_line(
            &mut self.out,
            &Located {
                conclusion,
                was,
                user,
                request: request.action.to_string(),
                file,
                line,
                audit_id: audit_id.as_deref(),
            },
        )
    }

    fn refuse(&mut self, error: &str) -> io::Result<()> {
        output::error(printable(error));
        if self.only_changes {
            return Ok(());
        }
        // A line of output all the same, so that the later answers still line up with their requests.
        let unanswered = serde_json::json!({"answer": "unknown", "decision": null, "authorizer": null, "reason": error, "error": error});
        output::json_line(&mut self.out, &unanswered)
    }

    /// Flushes before a read that may block, since a program that sends one request at a time is waiting for its
    /// answer.
    fn wait(&mut self) {
        // What cannot be written stays in the buffer, so a later write or flush reports the fault.
        let _ = self.out.flush();
    }
}

fn summarize(tally: Tally, compared: u64) -> io::Result<()> {
    output::note(format_args!("{} of {} would get another answer", tally.total, counted(compared, "request")));
    let total = tally.total;
    let shown: Vec<(Change, u64)> = tally.sorted().into_iter().take(MAX_SUMMARY_ROWS).collect();
    let others = total - shown.iter().map(|(_, count)| count).sum::<u64>();
    let row = |(Change { answer, user, cause }, count): (Change, u64)| {
        [count.to_string(), answer.as_str().to_owned(), user, cause]
    };
    if total > 0 {
        output::table(
            &mut io::stderr().lock(),
            ["REQUESTS", "NOW", "USER", "BECAUSE OF"],
            shown.into_iter().map(row).collect(),
        )?;
    }
    if others > 0 {
        output::note(format_args!("and {} of other users or rules", counted(others, "request")));
    }
    Ok(())
}

//! `keelgate test`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use keelgate_analysis::Deployment;
use keelgate_analysis::estate::gather::{Alternative, Estates};
use keelgate_analysis::query::access_test::{self, CaseResult, Found, TestRun};
use keelgate_document::{Bearing, Problems, Unread, printable};
use keelgate_files::Readers;
use serde_json::{Value, json};

use crate::error::Error;
use crate::inputs::{InputArguments, kept};
use crate::junit;
use crate::output::{self, Exit};
use crate::routes::RouteJson;
use crate::via::ViaArgument;

/// Run the AccessTests among the inputs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate test -f examples/platform --junit report.xml")]
pub(crate) struct Arguments {
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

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
    Junit,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let estates = arguments.inputs.load_for_tests(arguments.via)?;
    if estates.all().all(|it| it.estate.tests.is_empty()) {
        let unread = estates.first.estate.unread.iter().find(|it| it.bearing == Bearing::Anything);
        let fix = unread.map_or_else(|| "name its file or folder with -f".into(), Unread::sentence);
        return Err(Error::Usage(format!("the inputs hold no AccessTest: {}", printable(&fix))));
    }
    arguments.via.note_assumption(estates);
    let run = run_all(estates, arguments.via.deployment())?;
    output::warnings(&run.warnings);
    if let Some(path) = &arguments.junit {
        keelgate_files::replace(path, &junit::report(&run), Readers::Anyone)?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Text => print(&mut out, &run)?,
        Format::Json => output::json_line(&mut out, &as_json(&run))?,
        Format::Junit => out.write_all(junit::report(&run).as_bytes())?,
    }
    out.flush()?;
    Ok(if run.results.iter().any(|result| result.failure.is_some()) { Exit::Negative } else { Exit::Clean })
}

/// Every case, in every alternative.
pub(crate) fn run_all(estates: &'static Estates, deployment: Option<Deployment>) -> Result<TestRun<'static>, Problems> {
    let run_one = |it: &'static Alternative| {
        let chain = &it.estate.model.chain;
        let run = access_test::run(&it.estate, kept([chain.guards(), chain.behind_guards()]), deployment);
        // A case may name an authorizer that is in one of the folders that are left out.
        if it.is_partial() { Ok(run.unwrap_or_default()) } else { run }
    };
    Ok(TestRun::join(estates, estates.all().map(run_one).collect::<Result<_, _>>()?))
}

fn print(out: &mut impl Write, run: &TestRun<'_>) -> io::Result<()> {
    for CaseResult { test, case, model, finding, failure } in &run.results {
        let name = format!("{}: {}", test.name, case.name);
        let Some(failure) = failure else {
            writeln!(out, "ok    {}", printable(&name))?;
            continue;
        };
        writeln!(out, "FAIL  {} ({})\n      {}\n", printable(&name), case.location, printable(failure))?;
        for line in junit::story(model, finding).lines() {
            writeln!(out, "{}", format!("      {line}").trim_end())?;
        }
        writeln!(out)?;
    }
    if !run.unreached.is_empty() {
        writeln!(out, "\nrules that no case reached:")?;
    }
    for (policy, rule) in &run.unreached {
        writeln!(out, "  {}: {} ({})", policy.name, printable(&rule.name), rule.location)?;
    }
    let failed = run.results.iter().filter(|result| result.failure.is_some()).count();
    writeln!(out, "\n{} passed, {failed} failed", run.results.len() - failed)
}

fn as_json(run: &TestRun<'_>) -> Value {
    let case = |CaseResult { test, case, finding, failure, .. }: &CaseResult| {
        let result = match finding {
            Found::Decision(_, trace) => json!(trace.conclusion()),
            Found::Routes(answer, target, routes) => {
                json!({"answer": answer, "sources": routes.iter().map(|route| RouteJson::new(route, target)).collect::<Vec<_>>()})
            }
        };
        json!({
            "test": test.name,
            "name": case.name,
            "passed": failure.is_none(),
            "failure": failure,
            "result": result,
            "file": &*case.location.file,
            "line": case.location.line,
        })
    };
    let unreached = run.unreached.iter().map(|(policy, rule)| json!({"policy": policy.name, "rule": rule.name, "file": &*rule.location.file, "line": rule.location.line}));
    json!({"cases": run.results.iter().map(case).collect::<Vec<_>>(), "unreachedRules": unreached.collect::<Vec<_>>()})
}

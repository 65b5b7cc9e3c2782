//! `keelgate deploy`

use keelgate_document::printable;
use keelgate_helm::chart::Storage;
use keelgate_helm::{BeyondScope, Checked, HelmError, History, Invocation, Prepared};
use keelgate_scope::Plan;

use super::chart::{ReleaseArguments, report};
use super::scope::{LimitArguments, show};
use crate::error::Error;
use crate::output::{self, Exit};
use crate::runtime::block_on;

/// Check a chart's rights, run `helm upgrade --install` in a scope, and confirm it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate deploy web ./chart -n shop -- -f prod.yaml --wait")]
pub(crate) struct Arguments {
    #[command(flatten)]
    release: ReleaseArguments,

    #[command(flatten)]
    limits: LimitArguments,
}

/// Gives the exit code, which is Helm's if that fails.
pub(crate) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let invocation = arguments.release.invocation()?;
    let Invocation { release, namespace, flags, choice, overrides, .. } = &invocation;
    let mut plan =
        arguments.limits.plan(namespace.clone(), Some(release.clone()), choice.clone(), overrides.clone())?;
    plan.outlasts(flags.timeout()?)?;
    let (checked, beyond) = block_on(check(&invocation, &plan))??;

    let mut report = checked.report_on_next_run();
    report.problems.extend(outside_the_scope(&beyond, namespace));
    report::write_text(&report, &mut std::io::stdout())?;
    if !report.is_clean() {
        output::note("Nothing was deployed.");
        report::advise(&report);
        return Ok(Exit::Negative as u8);
    }
    if !checked.report().is_clean() {
        output::note(format_args!(
            "note: a later upgrade, a rollback, an uninstall or another Helm may fail; `{} chart check` says why",
            crate::program::name()
        ));
    }
    for read in &beyond.lookups {
        let verbs = read.verbs.join(", ");
        output::note(printable(&format!("note: the scope lets the chart's `lookup` {verbs} {read}")));
    }
    plan.settings.confinement.allowances.extend(beyond.lookups.into_iter().chain(beyond.own));

    let Prepared { command, pipes } = invocation.upgrade_command()?;
    let code = plan.run(command, &show)?;
    drop(pipes);
    if flags.is_on("dry-run") {
        return Ok(code);
    }
    // This connects again, since the first connection's token may have expired while Helm ran.
    let after = block_on(async { History::read(&invocation.connect().await?, &invocation).await })?;
    if code != 0 {
        after.iter().filter_map(|history| history.recovery_advice(&invocation)).for_each(output::note);
        return Ok(code);
    }
    Ok(confirm(&invocation, &checked.survey.history, &after?) as u8)
}

async fn check(invocation: &Invocation, plan: &Plan) -> Result<(Checked, BeyondScope), HelmError> {
    let cluster = invocation.connect().await?;
    let mut checked = keelgate_helm::check(invocation, &cluster).await?;
    checked.try_bindings(&cluster).await?;
    let beyond = checked.survey.beyond_scope(invocation, &cluster, &plan.settings.confinement, &plan.known).await?;
    Ok((checked, beyond))
}

/// Checks the release's records after a run. Helm 3 can print `STATUS: deployed` and exit with 0 even though it failed
/// to write the record.
fn confirm(invocation: &Invocation, before: &History, after: &History) -> Exit {
    let Invocation { release, namespace, options, .. } = invocation;
    if options.storage == Storage::Elsewhere {
        output::warning(
            "Helm succeeded, but HELM_DRIVER keeps its record outside the cluster, so that is not confirmed",
        );
        return Exit::Unknown;
    }
    let revision = |history: &History| history.latest().map(|record| record.revision);
    match after.latest().filter(|_| revision(after) > revision(before)) {
        Some(record) if record.status == "deployed" => {
            output::note(format_args!(
                "Release {release} is deployed in {namespace}, as revision {}.",
                record.revision
            ));
            return Exit::Clean;
        }
        Some(record) => output::error(format_args!(
            "Helm reported success, but revision {} of {release} is recorded as {}",
            record.revision, record.status
        )),
        None => output::error(format_args!("Helm reported success, but {release} has no new revision")),
    }
    after.recovery_advice(invocation).into_iter().for_each(output::note);
    Exit::Negative
}

/// Says which `--allow` the run lacks. The scope would refuse those requests half-way through.
fn outside_the_scope(beyond: &BeyondScope, namespace: &str) -> Vec<String> {
    let mut problems = Vec::new();
    if beyond.reads_all_secrets {
        problems.push("`lookup` reads the Secrets of all namespaces, which no scope allows; use plain Helm".to_owned());
    }
    if !beyond.wanted.is_empty() {
        let is_at_home = beyond.wanted.iter().all(|wanted| wanted.namespace == namespace);
        let place = if is_at_home { "the release's own Secrets".into() } else { format!("namespace {namespace}") };
        let flag = |text: String| format!("--allow {}", shlex::try_quote(&printable(&text)).unwrap_or_default());
        let flags: Vec<String> = beyond.wanted.iter().map(ToString::to_string).map(flag).collect();
        problems.push(format!("the run reaches outside {place}; if that is meant, add {}", flags.join(" ")));
    }
    problems
}

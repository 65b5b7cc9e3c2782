//! `keelgate irsa plan`, `apply` and `destroy`

use std::io::{self, IsTerminal, Write};

use indicatif::ProgressBar;
use keelgate_aws::Iam;
use keelgate_cluster::Cluster;
use keelgate_document::{Problems, printable, with_causes};
use keelgate_irsa::{Clients, Event, Executor, resolve_cluster};
use keelgate_tenants::{Desired, Goal, Manager};

use super::diff;
use super::source::{AwsArguments, SetArguments, eks_client};
use crate::error::Error;
use crate::live::ClusterArguments;
use crate::output::{self, Exit, Format};

/// Show what apply would change, and write nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate irsa plan -f tenants.yaml --prune\n\n\
    Exit codes: 0 no changes, 1 changes are pending, 2 error or refusal.")]
pub(super) struct PlanArguments {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    options: Options,
}

/// Create and change the roles, associations and service accounts of a TenantSet
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate irsa apply -f tenants.yaml --yes -o json > outputs.json")]
pub(super) struct ApplyArguments {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    options: Options,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

/// Delete the roles and associations of a TenantSet, and the service accounts that it created
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate irsa destroy -f tenants.yaml\n\n\
    Adopted roles, buckets, namespaces and the OIDC provider are never deleted.")]
pub(super) struct DestroyArguments {
    #[command(flatten)]
    target: Target,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    set: SetArguments,

    #[command(flatten)]
    aws: AwsArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(clap::Args)]
struct Options {
    /// Also delete what the set once had and has no more
    #[arg(long)]
    prune: bool,

    /// End a move between IRSA and Pod Identity though pods still use the old way. Restart them straight after
    #[arg(long, requires = "prune")]
    cut_over: bool,

    /// json prints the OIDC URL and the ARNs, and sends the diff to stderr
    #[arg(short, long, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    output: Format,
}

impl Options {
    fn goal(&self) -> Goal {
        match self {
            Self { cut_over: true, .. } => Goal::CutOver,
            Self { prune: true, .. } => Goal::Prune,
            _ => Goal::Apply,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Consent {
    Never,
    Ask,
    Given,
}

impl Consent {
    fn of(yes: bool) -> Self {
        if yes { Self::Given } else { Self::Ask }
    }
}

pub(super) async fn plan(arguments: &PlanArguments) -> Result<Exit, Error> {
    converge(&arguments.target, arguments.options.goal(), Consent::Never, arguments.options.output).await
}

pub(super) async fn apply(arguments: &ApplyArguments) -> Result<Exit, Error> {
    converge(&arguments.target, arguments.options.goal(), Consent::of(arguments.yes), arguments.options.output).await
}

pub(super) async fn destroy(arguments: &DestroyArguments) -> Result<Exit, Error> {
    converge(&arguments.target, Goal::Destroy, Consent::of(arguments.yes), Format::Text).await
}

async fn converge(target: &Target, goal: Goal, consent: Consent, format: Format) -> Result<Exit, Error> {
    let set = target.set.read()?;
    let session = target.aws.session(Some(&set.cluster)).await?;
    let identity = resolve_cluster(&set.cluster, &session).await.map_err(Error::command)?;
    let eks = eks_client(&session, &identity);
    let mut desired = set.desired_whatever_the_quotas(&identity, Manager::Keelgate);
    let look = async {
        let iam = Iam::new(&session).await.map_err(Error::command)?;
        let caller = session.caller_arn().await.map_err(Error::command)?;
        let cluster = Cluster::connect(&target.cluster.choice()).await?;
        let progress = ProgressBar::new_spinner();
        let show = |done, total| progress.set_message(format!("reading roles: {done} of {total}"));
        let clients = Clients { iam: &iam, eks: eks.as_ref(), cluster: &cluster };
        let observed = keelgate_irsa::observe(&mut desired, goal, &caller, clients, &show).await;
        progress.finish_and_clear();
        Ok::<_, Error>((observed.map_err(Error::command)?, iam, cluster))
    };
    let (observed, iam, cluster) = look.await.inspect_err(|_| {
        // Exceeded quotas are known without any call, and would fail the next attempt, so they are reported now too.
        if let Err(problems) = Problems(desired.exceeded_quotas()).or_ok(()) {
            output::error(problems);
        }
    })?;
    let check_context = || warn_of_other_cluster(&desired.cluster, observed.served_issuer.as_deref());
    let plan = desired.plan(&observed, goal, &set.location).inspect_err(|_| check_context())?;
    let restarts = diff::restarts(&keelgate_irsa::pods(&cluster, diff::stale_accounts(&plan).iter()).await?);

    let show = |text: &str| match format {
        Format::Text => io::stdout().write_all(text.as_bytes()),
        Format::Json => io::stderr().write_all(text.as_bytes()),
    };
    show(&diff::text(&desired, &plan))?;
    // This is printed before any write. If the run stops half-way, the next plan no longer shows these changes.
    show(&restarts)?;
    // Warnings come after the diff, so that a long one does not scroll them away.
    plan.warnings.iter().for_each(|warning| output::warning(printable(warning)));
    check_context();

    let changes = plan.changes();
    if changes > 0 && consent != Consent::Never {
        if consent == Consent::Ask {
            ask(&desired, changes)?;
        }
        let clients = Clients { iam: &iam, eks: eks.as_ref(), cluster: &cluster };
        let executor = Executor { desired: &desired, observed: &observed, clients };
        executor.execute(&plan, &show_event).await.map_err(Error::command)?;
        let reminder = if restarts.is_empty() { "" } else { " Restart the pods named above." };
        show(&format!("Done: {}.{reminder}\n", output::counted(changes as u64, "change")))?;
    }
    if format == Format::Json {
        output::json_line(&mut io::stdout(), &diff::outputs(&desired))?;
    }
    Ok(if changes > 0 && consent == Consent::Never { Exit::Negative } else { Exit::Clean })
}

fn show_event(event: Event) {
    match event {
        Event::Changed { done, total, what } => output::note(format_args!("[{done}/{total}] {}", printable(what))),
        Event::Failed(error) => output::error(printable(&with_causes(error))),
        Event::Waiting => output::note("still waiting: IAM may be throttling, or catching up with a change"),
    }
}

/// Warns if the API server's issuer is not the set's. It is no error, since a cluster may accept several issuers and
/// publishes only the first.
pub(super) fn warn_of_other_cluster(cluster: &keelgate_tenants::Cluster, served_issuer: Option<&str>) {
    let wanted = cluster.issuer_url();
    if let Some(served) = served_issuer.filter(|served| *served != wanted) {
        output::warning(format_args!(
            "THE KUBECONFIG MAY POINT AT ANOTHER CLUSTER: check --context\n  its tokens come from {}\n  \
             the set's roles trust {wanted}",
            printable(served)
        ));
    }
}

fn ask(desired: &Desired, changes: usize) -> Result<(), Error> {
    if !io::stdin().is_terminal() {
        return Err(Error::Usage("nothing was changed, because there is no terminal to ask at: pass --yes".into()));
    }
    let changes = output::counted(changes as u64, "change");
    write!(io::stderr(), "Make {changes} for {} in the account {}? [y/N] ", desired.set, desired.cluster.account)?;
    if !output::reads_yes() {
        return Err(Error::Usage("nothing was changed, because the answer was not yes".into()));
    }
    Ok(())
}

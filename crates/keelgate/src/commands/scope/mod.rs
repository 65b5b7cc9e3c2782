//! `keelgate scope`

pub(crate) mod fail_closed;
mod limits;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use keelgate_cluster::{ClusterChoice, Overrides};
use keelgate_document::printable;
use keelgate_files::system::program_name;
use keelgate_files::variable;
use keelgate_helm::Flags;
use keelgate_scope::detached::{self, Launch};
use keelgate_scope::{Notice, Place, Plan, ci, environment, plugin};
pub(super) use limits::LimitArguments;
use limits::{name_of_namespace, name_of_object};

use crate::error::Error;
use crate::live::ClusterArguments;
use crate::output::{self, Exit};

/// Confine Helm or kubectl to one namespace, for a limited time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate scope run shop --release web -- helm upgrade --install web ./chart")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Run a command in a new scope, and pass on its exit code
    #[command(after_help = "Example:\n  keelgate scope run shop --release web -- helm upgrade --install web ./chart")]
    Run {
        #[command(flatten)]
        scope: ScopeArguments,
        /// The command and its arguments
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Open a shell in a new scope, which ends with it
    #[command(after_help = "Example:\n  keelgate scope start shop --ttl 15m")]
    Start(ScopeArguments),
    /// Start a scope in the background, and export its variables to a job's later steps
    #[command(after_help = "Example:\n  keelgate scope start-ci shop --release web")]
    StartCi(ScopeArguments),
    /// Print the variables of a scope that start-ci started
    #[command(after_help = "Example:\n  eval \"$(keelgate scope env)\"")]
    Env(Which),
    /// End a scope that start-ci started
    #[command(after_help = "Example:\n  keelgate scope stop")]
    Stop(Which),
    #[command(hide = true)]
    Janitor { folder: PathBuf },
    #[command(hide = true)]
    Interrupt,
}

#[derive(clap::Args)]
struct Which {
    /// The scope's folder [default: $KEELGATE_SCOPE, or the scope that this job started here]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
struct ScopeArguments {
    /// The one namespace [default: $HELM_NAMESPACE]
    #[arg(value_name = "NS", value_parser = name_of_namespace)]
    namespace: Option<String>,

    /// The namespace, in place of NS
    #[arg(short = 'n', long = "namespace", value_name = "NAMESPACE", value_parser = name_of_namespace, conflicts_with = "namespace")]
    namespace_by_flag: Option<String>,

    /// Reach only the Secrets of this Helm release
    #[arg(long, value_name = "NAME", value_parser = name_of_object)]
    release: Option<String>,

    /// Forward as this account of the namespace, so that its RBAC holds too
    #[arg(long, value_name = "NAME", value_parser = name_of_object)]
    service_account: Option<String>,

    #[command(flatten)]
    limits: LimitArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

impl ScopeArguments {
    fn namespace(&self) -> Result<String, Error> {
        let of_helm = || variable("HELM_NAMESPACE").and_then(|name| name_of_namespace(&name).ok());
        let given = self.namespace.clone().or(self.namespace_by_flag.clone());
        given.or_else(of_helm).ok_or_else(|| Error::Usage("name the scope's namespace".into()))
    }

    fn plan(&self) -> Result<Plan, Error> {
        let own = self.cluster.choice();
        if own.kubeconfig.is_none() {
            environment::check_kubeconfig()?;
        }
        let cluster = ClusterChoice { context: own.context.or(variable("HELM_KUBECONTEXT")), ..own };
        // Helm passes its `--kube-*` flags to a plugin in these variables. Outside a plugin they are leftovers, and are
        // ignored.
        let mut overrides = keelgate_helm::overrides(&Flags::default());
        if !plugin::is_running() && std::mem::take(&mut overrides) != Overrides::default() {
            output::warning("the scope uses the kubeconfig, and neither uses nor passes on the HELM_KUBE* variables");
        }
        let mut plan = self.limits.plan(self.namespace()?, self.release.clone(), cluster, overrides)?;
        plan.settings.service_account.clone_from(&self.service_account);
        Ok(plan)
    }
}

/// Gives the exit code, which may be a child's.
pub(crate) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let exit = match &arguments.verb {
        Verb::Run { scope, command } => {
            return run_command(scope.plan()?, &plugin::whole_command(command)?);
        }
        Verb::Start(scope) => return open_shell(scope.plan()?),
        Verb::StartCi(scope) => start_ci(scope)?,
        Verb::Env(which) => print_variables(which)?,
        Verb::Stop(which) => stop(which)?,
        Verb::Janitor { folder } => {
            keelgate_scope::clean_up_after_parent(&Place::at(folder)?);
            Exit::Clean
        }
        Verb::Interrupt => return Ok(keelgate_scope::interrupt_self()),
    };
    Ok(exit as u8)
}

/// Tells the user what a running scope has to say.
pub(super) fn show(notice: Notice) {
    match notice {
        Notice::Stopped => output::error("the scope has been stopped, and so is its command"),
        Notice::TimeLimit => {
            output::error("the scope has reached its time limit, so its command is stopped; --ttl sets the limit");
        }
        Notice::Refused(reason) => output::note(format_args!("note: {}", printable(reason))),
        Notice::AggregationNotRecorded(role) => {
            output::warning(format_args!("the record cannot cover {role}: an aggregation rule takes `escalate`"));
        }
        Notice::GrantNotRecorded(problem) => {
            output::warning(format_args!("the record lacks what a role grants: {problem}"));
        }
        Notice::ProcessesUnseen => output::warning(
            "the system does not list its processes, as when /proc is missing, so what the command started may go on",
        ),
        Notice::UnknownShell => output::warning(
            "this shell is outside the scope if its start-up files set KUBECONFIG; \
             check with `kubectl config current-context`",
        ),
    }
}

fn run_command(plan: Plan, words: &[OsString]) -> Result<u8, Error> {
    let (program, words) = words.split_first().ok_or_else(|| Error::Usage("give a command after --".into()))?;
    let is_helm = program_name(program).trim_end_matches(['3', '4']) == "helm";
    let waits = |word: &OsString| {
        ["--wait", "--atomic", "--rollback-on-failure"].iter().any(|flag| word.to_string_lossy().starts_with(flag))
    };
    match helm_timeout(words) {
        Some(timeout) if is_helm => plan.outlasts(timeout)?,
        None if is_helm && words.iter().any(waits) => {
            Flags::default().timeout().iter().filter_map(|usual| plan.outlasts(*usual).err()).for_each(output::warning);
        }
        _ => {}
    }
    let mut command = keelgate_scope::command(program);
    command.args(words);
    Ok(plan.run(command, &show)?)
}

/// The `--timeout` among Helm's arguments. One that cannot be read is for Helm to refuse.
fn helm_timeout(words: &[OsString]) -> Option<Duration> {
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let at = words.iter().rposition(|word| word == "--timeout" || word.starts_with("--timeout="))?;
    let length = if words.get(at)? == "--timeout" { 2 } else { 1 };
    Flags::parse(words.get(at..at + length)?).ok()?.timeout().ok()
}

fn open_shell(plan: Plan) -> Result<u8, Error> {
    output::note(format_args!("This shell is {}. `exit` ends the scope.", plan.describe()));
    Ok(plan.run_shell(&show)?)
}

fn start_ci(scope: &ScopeArguments) -> Result<Exit, Error> {
    let exit = match detached::own_place() {
        Ok(Some(place)) => {
            detached::keep(scope.plan()?, place, &mut io::stdout(), &show)?;
            return Ok(Exit::Clean);
        }
        Ok(None) => start_and_export(scope),
        Err(error) => Err(error.into()),
    };
    let exit = exit.unwrap_or_else(Error::report);
    if exit != Exit::Clean {
        fail_closed::for_later_steps();
    }
    Ok(exit)
}

fn start_and_export(scope: &ScopeArguments) -> Result<Exit, Error> {
    detached::check_supported()?;
    let (plan, system, out) = (scope.plan()?, ci::System::current(), &mut io::stdout());
    // Later steps are pointed at the scope before it starts, since a step that is killed can export nothing more. What
    // `stop` needs to restore the real credentials is exported only once the scope serves.
    let announce = |variables: &environment::Variables| {
        let variables = [variables.clone(), environment::forget_replaced()].concat();
        system.as_ref().map_or(Ok(()), |system| system.export(&variables, out))
    };
    let started = match detached::start(plan.namespace(), announce)? {
        Launch::Started(started) => started,
        Launch::Failed(said) => {
            let _ = io::stderr().write_all(&said);
            return Ok(Exit::Error);
        }
    };
    let exported = match system {
        Some(system) => system
            .mask(&started.token, out)
            .and_then(|()| system.export(&environment::save_replaced(&started.variables), out))
            .map_err(Error::from),
        None => out.write_all(environment::shell_lines(&started.variables).as_bytes()).map_err(Error::Output),
    };
    exported.inspect_err(|_| _ = detached::stop(&started.place))?;
    output::note(format_args!(
        "Started a scope {}. To use it in this shell: eval \"$({} scope env {})\"",
        plan.describe(),
        crate::program::name(),
        output::shell_word(started.place.path())
    ));
    Ok(Exit::Clean)
}

fn print_variables(which: &Which) -> Result<Exit, Error> {
    let none = || {
        let name = crate::program::name();
        Error::Usage(format!("no scope was started in this folder, or it has ended: run `{name} scope start-ci NS`"))
    };
    let place = detached::find(which.folder.as_deref()).map_err(Error::from);
    let found = place.and_then(|place| Ok(detached::variables_of(&place.ok_or_else(none)?)?));
    let variables = found.inspect_err(|_| fail_closed::for_this_shell())?;
    io::stdout().write_all(environment::shell_lines(&variables).as_bytes())?;
    Ok(Exit::Clean)
}

fn stop(which: &Which) -> Result<Exit, Error> {
    let Some(place) = detached::find(which.folder.as_deref())? else {
        output::note("No scope that was started in this folder is running.");
        return Ok(Exit::Clean);
    };
    let messages = detached::stop(&place)?;
    let is_exported = variable(environment::SCOPE_VARIABLE).is_some_and(|path| Path::new(&path) == place.path());
    if let Some(system) = ci::System::current().filter(|_| is_exported) {
        system.export(&environment::replaced_variables(&place), &mut io::stdout())?;
    }
    let Some(messages) = messages else {
        output::note("The scope had ended already.");
        return Ok(Exit::Clean);
    };
    output::note(format_args!("{messages}Stopped the scope."));
    Ok(if messages.lines().any(|line| line.starts_with("error: ")) { Exit::Error } else { Exit::Clean })
}

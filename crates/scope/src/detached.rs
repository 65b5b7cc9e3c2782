//! A scope that outlives the command that starts it, for the later steps of a job.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::environment::{self, SCOPE_VARIABLE, Variables};
use crate::error::ScopeError;
use crate::folder::{Folder, Place, is_locked};
use crate::notice::Notice;
use crate::plan::Plan;
use crate::system::Signals;
use crate::{ci, system};

/// `start-ci` runs itself again in the background. This variable tells the copy that it is to serve, and from which
/// folder.
const KEEPER_VARIABLE: &str = "KEELGATE_SCOPE_KEEPER";
const DESCRIPTION: &str = "scope.json";
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// What later commands know of a scope. It holds no secret.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    namespace: String,
    /// The job and the folder that it was started in, if it is detached.
    owner: Option<(Vec<String>, PathBuf)>,
}

fn here() -> (Vec<String>, PathBuf) {
    (ci::job(), std::env::current_dir().unwrap_or_default())
}

impl Description {
    pub(crate) fn write(place: &Place, namespace: &str, is_detached: bool) -> Result<(), ScopeError> {
        let description = Self { namespace: namespace.to_owned(), owner: is_detached.then(here) };
        let write = || fs::write(place.path().join(DESCRIPTION), serde_json::to_vec(&description)?);
        write().map_err(place.failed())
    }

    fn of(place: &Place) -> Option<Self> {
        serde_json::from_slice(&fs::read(place.path().join(DESCRIPTION)).ok()?).ok()
    }
}

/// A detached scope that serves. It holds the token, so it has no `Debug`.
pub struct Started {
    /// What points Helm and kubectl at it.
    pub variables: Variables,
    /// Its bearer token, for the CI system to mask.
    pub token: String,
    /// Its folder.
    pub place: Place,
}

/// How the start of a detached scope ended.
pub enum Launch {
    /// The scope serves.
    Started(Started),
    /// Its process has ended. This is what it wrote to its standard error, which says why.
    Failed(Vec<u8>),
}

/// Refuses a system on which a scope cannot outlive the command that starts it.
pub fn check_supported() -> Result<(), ScopeError> {
    if system::CAN_DETACH { Ok(()) } else { Err(ScopeError::CannotDetach) }
}

/// Set if this process is the scope itself.
pub fn own_place() -> Result<Option<Place>, ScopeError> {
    std::env::var_os(KEEPER_VARIABLE).map(|path| Place::at(Path::new(&path))).transpose()
}

/// Runs this command line again as the scope, and waits until that serves.
///
/// `announce` gets the scope's variables before anything that can take time.
pub fn start(
    namespace: &str,
    announce: impl FnOnce(&Variables) -> Result<(), ScopeError>,
) -> Result<Launch, ScopeError> {
    let mut folder = Folder::create()?;
    let (place, log) = (folder.place.clone(), folder.take_log());
    let mut messages = File::open(place.log()).map_err(place.failed())?;
    let variables = environment::variables(&place, namespace);
    announce(&variables)?;
    Description::write(&place, namespace, true)?;

    let launch = || {
        // An agent waits for a step's streams to close, so the scope must hold none of them.
        let mut keeper = system::own_program(std::env::args_os().skip(1))?
            .env(KEEPER_VARIABLE, place.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log.map_or(Stdio::null(), Stdio::from))
            .spawn()?;
        let token = keeper.stdout.take().and_then(|pipe| BufReader::new(pipe).lines().next()).transpose()?;
        if token.is_none() {
            keeper.wait()?;
        }
        Ok(token)
    };
    let token = launch().map_err(|error| ScopeError::Spawn("a second copy of this program".into(), error))?;
    let Some(token) = token else {
        let mut said = Vec::new();
        let _ = messages.read_to_end(&mut said);
        return Ok(Launch::Failed(said));
    };
    Ok(Launch::Started(Started { variables, token, place: folder.hand_over() }))
}

/// Serves a detached scope until it ends. `starter` is its standard output, on which [`start`] waits for the token.
pub fn keep(plan: Plan, place: Place, starter: &mut impl Write, notify: &dyn Fn(Notice)) -> Result<(), ScopeError> {
    system::leave_session();
    let runtime = system::runtime().map_err(ScopeError::System)?;
    let open = plan.open(Folder::inherited(place))?;
    runtime.block_on(async {
        let mut signals = Signals::catch().map_err(ScopeError::System)?;
        writeln!(starter, "{}", open.server.token).map_err(ScopeError::Output)?;
        tokio::select! {
            _ = open.end(Duration::ZERO) => {}
            _ = signals.next() => {}
        }
        Ok::<_, ScopeError>(())
    })?;
    open.close(true, notify)
}

/// The scope that a command without arguments is about: the one that its environment names, or else the one that this
/// job started in this folder. It never settles for another job's.
pub fn find(named: Option<&Path>) -> Result<Option<Place>, ScopeError> {
    let named = named.map(PathBuf::from).or(std::env::var_os(SCOPE_VARIABLE).map(PathBuf::from));
    if let Some(path) = named.filter(|path| !path.as_os_str().is_empty()) {
        return Place::at(&path).map(Some);
    }
    let (owner, described) =
        (Some(here()), Place::all().into_iter().filter_map(|place| Some((Description::of(&place)?, place))));
    let mut found: Vec<_> = described.filter(|(scope, _)| scope.owner == owner).collect();
    if found.len() > 1 {
        let scopes = found.into_iter().map(|(scope, place)| (place.path().to_owned(), scope.namespace));
        return Err(ScopeError::Ambiguous(scopes.collect()));
    }
    Ok(found.pop().map(|(_, place)| place))
}

/// What points Helm and kubectl at a scope that is still running.
pub fn variables_of(place: &Place) -> Result<Variables, ScopeError> {
    let scope = Description::of(place).filter(|_| place.is_alive());
    let scope = scope.ok_or(ScopeError::Ended)?;
    Ok(environment::variables(place, &scope.namespace))
}

/// Ends a scope, and gives its messages. None if it had ended already.
pub fn stop(place: &Place) -> Result<Option<String>, ScopeError> {
    let Ok(log) = File::open(place.log()) else { return Ok(None) };
    let (was_alive, asked) = (is_locked(&log), Instant::now());
    let _ = fs::remove_file(place.kubeconfig());
    while is_locked(&log) {
        if asked.elapsed() > STOP_TIMEOUT {
            return Err(ScopeError::Stuck(STOP_TIMEOUT));
        }
        std::thread::sleep(crate::POLL_INTERVAL / 10);
    }
    place.remove();
    was_alive.then(|| io::read_to_string(&log)).transpose().map_err(place.failed())
}

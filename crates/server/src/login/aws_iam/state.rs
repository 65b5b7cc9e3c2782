//! Loads the configuration file, and whatever it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_cluster::RenewableCluster;
use keelgate_document::{Location, Problem, Problems, with_causes};
use keelgate_iam::Partition;
use keelgate_iam::mapping::{Applicant, Backend, FlawKind, Mapping, Mappings, Miss, Settings, Source, first_match};
use prometheus_client::metrics::counter::Counter;
use tokio::runtime::Handle;

use super::instances::Instances;
use super::meters::Meters;
use super::sts::Verifier;
use super::tokens::Tokens;
use super::watch::Watch;
use crate::reload::{LoadError, Loader, Loosening, Sources};
use crate::telemetry::Metrics;

const PART: &str = "aws-iam";
const DYNAMIC_PART: &str = "aws-iam-dynamic-file";

/// Flags of aws-iam-authenticator, which count for more than its file.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "the fields are the flags")]
pub struct Overrides {
    pub cluster_id: Option<String>,
    pub partition: Option<Partition>,
    pub backend_mode: Vec<Backend>,
    pub kubeconfig: Option<PathBuf>,
    pub master: Option<String>,
    /// The feature gate SSORoleMatch is off.
    pub without_permission_sets: bool,
}

/// One complete configuration.
pub(crate) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) tokens: Arc<Tokens>,
    pub(super) instances: Arc<Instances>,
    backends: Vec<Backend>,
    mounted: Arc<Mappings>,
    dynamic: Option<Arc<Mappings>>,
    watches: Vec<(Backend, Arc<Watch>)>,
}

impl State {
    pub(super) fn find(&self, applicant: &Applicant) -> Result<Arc<Mapping>, Miss> {
        first_match(&self.backends, |backend| Some(self.mappings(backend)?.find(applicant).cloned()))
    }

    /// None for a backend that has never loaded.
    fn mappings(&self, backend: Backend) -> Option<Arc<Mappings>> {
        match backend {
            Backend::MountedFile => Some(Arc::clone(&self.mounted)),
            Backend::DynamicFile => self.dynamic.clone(),
            Backend::ConfigMap | Backend::Crd => self.watch(backend)?.mappings.load_full(),
        }
    }

    fn loosening_from(&self, earlier: &Self) -> Option<String> {
        if (&self.settings, &self.backends) != (&earlier.settings, &earlier.backends) {
            return Some("the settings or the backends differ".into());
        }
        let mut in_files = self.backends.iter().enumerate().filter(|(_, backend)| self.watch(**backend).is_none());
        in_files.find_map(|(position, backend)| {
            // A backend that has never loaded refuses its callers, as if it mapped nobody and were the last.
            let [new, old] = [self, earlier].map(|side| side.mappings(*backend).unwrap_or_default());
            let later: Vec<_> = self.backends.iter().skip(position + 1).filter_map(|it| self.mappings(*it)).collect();
            new.loosening_from(&old, &later)
        })
    }

    fn watch(&self, wanted: Backend) -> Option<&Arc<Watch>> {
        self.watches.iter().find(|(backend, _)| *backend == wanted).map(|(_, watch)| watch)
    }

    pub(super) async fn first_attempts(&self) {
        for (_, watch) in &self.watches {
            watch.first_attempt().await;
        }
    }
}

pub(crate) struct StateLoader {
    file: Option<PathBuf>,
    /// What the file's relative paths start from.
    folder: PathBuf,
    overrides: Overrides,
    metrics: Arc<Metrics>,
    meters: Meters,
    runtime: Handle,
}

impl Loader for StateLoader {
    type Loaded = State;

    const LOOSENING: Option<Loosening<State>> = Some(State::loosening_from);

    fn part(&self) -> &'static str {
        PART
    }

    fn load(&self, sources: &mut Sources, current: Option<&State>) -> Result<State, LoadError> {
        let _within = self.runtime.enter();
        let (settings, mounted) = self.settings(sources)?;
        let backends = self.backends(&settings, sources, current)?;
        if !backends.contains(&Backend::MountedFile) && !mounted.all().is_empty() {
            tracing::warn!(part = PART, "the file's own mappings are not used, because backendMode lacks MountedFile");
        }
        let dynamic = match (&settings.dynamic_file, backends.contains(&Backend::DynamicFile)) {
            (Some(path), true) => self.dynamic(path, &settings, sources, current),
            (None, true) => {
                return Err(self.refuse("the backend DynamicFile has no file", "set server.dynamicFilePath"));
            }
            (_, false) => None,
        };
        let in_cluster = [Backend::ConfigMap, Backend::Crd].into_iter().filter(|backend| backends.contains(backend));
        let watches = in_cluster.map(|backend| Ok((backend, self.watch(backend, &settings, current)?)));
        let watches = watches.collect::<Result<_, LoadError>>()?;
        // What STS said about a token holds only for the cluster ID and hosts that it was checked against.
        let tokens = match current.filter(|current| current.settings.audience == settings.audience) {
            Some(current) => Arc::clone(&current.tokens),
            None => {
                let verifier =
                    Verifier::metered(settings.audience.clone(), self.meters.clone()).map_err(cannot_start)?;
                Arc::new(Tokens::new(verifier, self.overrides.without_permission_sets))
            }
        };
        let is_same = |old: &Settings| old.ec2_role == settings.ec2_role && old.source_arn == settings.source_arn;
        let instances = match current.filter(|current| is_same(&current.settings)) {
            Some(current) => Arc::clone(&current.instances),
            None => Arc::new(Instances::metered(&settings, self.meters.ec2_calls.clone())),
        };
        self.meters.dynamic_file_enabled.set(backends.contains(&Backend::DynamicFile).into());
        self.meters.dynamic_file_only.set((backends == [Backend::DynamicFile]).into());
        Ok(State {
            settings: Arc::new(settings),
            tokens,
            instances,
            backends,
            mounted: mounted.into(),
            dynamic,
            watches,
        })
    }
}

impl StateLoader {
    /// For a file that a Config names, whose paths are relative to its own folder. Called within the runtime.
    pub(crate) fn of_file(file: &Path, metrics: &Arc<Metrics>) -> Self {
        let folder = file.parent().map(Path::to_owned).unwrap_or_default();
        Self { folder, ..Self::with_flags(Some(file.to_owned()), Overrides::default(), metrics) }
    }

    /// For aws-iam-authenticator's command line, where paths are relative to the working folder.
    pub(crate) fn with_flags(file: Option<PathBuf>, overrides: Overrides, metrics: &Arc<Metrics>) -> Self {
        let (meters, runtime) = (Meters::register(metrics), Handle::current());
        Self { file, folder: PathBuf::new(), overrides, metrics: Arc::clone(metrics), meters, runtime }
    }

    fn settings(&self, sources: &mut Sources) -> Result<(Settings, Mappings), LoadError> {
        let (mut settings, mounted) = match &self.file {
            None => Default::default(),
            Some(path) => {
                let (settings, source) =
                    Settings::parse(&path.display().to_string(), &sources.read(path)?).map_err(Problems::from)?;
                (settings, log_flaws(source)?)
            }
        };
        let Overrides { cluster_id, partition, backend_mode, kubeconfig, master, .. } = self.overrides.clone();
        settings.audience.cluster_id = cluster_id.unwrap_or(settings.audience.cluster_id);
        settings.audience.partition = partition.unwrap_or(settings.audience.partition);
        settings.kubeconfig = kubeconfig.or(settings.kubeconfig);
        settings.master = master.or(settings.master);
        if !backend_mode.is_empty() {
            settings.backend_mode = backend_mode;
        }
        let paths = [&mut settings.kubeconfig, &mut settings.dynamic_file, &mut settings.backend_mode_file];
        paths.into_iter().flatten().for_each(|path| *path = self.folder.join(&path));
        if settings.audience.cluster_id.is_empty() {
            return Err(self.refuse("clusterID is required", "set it to the name that clients pass to `token -i`"));
        }
        Ok((settings, mounted))
    }

    fn backends(
        &self,
        settings: &Settings,
        sources: &mut Sources,
        current: Option<&State>,
    ) -> Result<Vec<Backend>, LoadError> {
        let Some(path) = &settings.backend_mode_file else { return Ok(settings.backends().to_vec()) };
        let loaded = read_if_there(path, sources).and_then(|text| match text {
            Some(text) => Ok(Settings::parse_backend_mode(&path.display().to_string(), &text)?),
            None => Ok(settings.backends().to_vec()),
        });
        self.or_last_good("aws-iam-backend-mode", loaded, current.map(|current| &current.backends))
    }

    fn dynamic(
        &self,
        path: &Path,
        settings: &Settings,
        sources: &mut Sources,
        current: Option<&State>,
    ) -> Option<Arc<Mappings>> {
        let loaded = read_if_there(path, sources).and_then(|text| {
            let Some(text) = text else { return Ok(Arc::default()) };
            // The programs that keep this file write it in place, and JSON that is cut off does not parse.
            if keelgate_document::is_json(&text) {
                sources.mark_complete(path);
            }
            let source = Source::dynamic_file(&path.display().to_string(), &text, settings.dynamic_file_by_user_id);
            Ok(log_flaws(source.map_err(Problems::from)?)?.into())
        });
        if loaded.is_err() {
            self.meters.dynamic_file_failures.inc();
        }
        let is_same = |old: &Settings| {
            old.dynamic_file == settings.dynamic_file && old.dynamic_file_by_user_id == settings.dynamic_file_by_user_id
        };
        let last_good = current.filter(|current| is_same(&current.settings)).and_then(|it| it.dynamic.as_ref());
        // The other backends must still serve, so a file that has never loaded fails only those who reach it.
        let loaded = self.or_last_good(DYNAMIC_PART, loaded, last_good).inspect_err(|error| {
            self.metrics.record_reload(DYNAMIC_PART, false);
            let error = with_causes(error);
            tracing::error!(part = DYNAMIC_PART, error, "the file has never loaded, so its callers get a 502");
        });
        loaded.ok()
    }

    /// Falls back on the last good content of a secondary file, so that a fault there cannot block the removal of a
    /// mapping from the main file.
    fn or_last_good<T: Clone>(
        &self,
        part: &str,
        loaded: Result<T, LoadError>,
        last: Option<&T>,
    ) -> Result<T, LoadError> {
        loaded.or_else(|error| {
            let Some(last) = last else { return Err(error) };
            self.metrics.record_reload(part, false);
            tracing::error!(part, error = with_causes(&error), "reload failed, so the last good state stays");
            Ok(last.clone())
        })
    }

    fn watch(&self, backend: Backend, settings: &Settings, current: Option<&State>) -> Result<Arc<Watch>, LoadError> {
        let is_same = |old: &Settings| old.kubeconfig == settings.kubeconfig && old.master == settings.master;
        if let Some(running) = current.filter(|current| is_same(&current.settings)).and_then(|it| it.watch(backend)) {
            return Ok(Arc::clone(running));
        }
        let cluster = RenewableCluster::open(settings.kubeconfig.as_deref(), settings.master.as_deref());
        let cluster = cluster.map_err(|error| {
            let message = format!("the backend {backend} has no cluster to read: {}", with_causes(&error));
            self.refuse(&message, "outside a pod, set server.kubeconfig to a working kubeconfig")
        })?;
        let failures = match backend {
            Backend::ConfigMap => self.meters.config_map_watch_failures.clone(),
            _ => Counter::default(),
        };
        Ok(Arc::new(Watch::start(backend, cluster, Arc::clone(&self.metrics), failures)))
    }

    fn refuse(&self, message: &str, fix: &str) -> LoadError {
        let file = self.file.as_ref().map_or("<flags>".into(), |path| path.display().to_string());
        Problems::from(Problem::new(Location::whole(file), message, fix)).into()
    }
}

fn cannot_start(error: impl std::error::Error + Send + Sync + 'static) -> LoadError {
    LoadError::Authenticator(Box::new(error))
}

/// Reads a file that another program maintains. Such programs empty it by deleting it, so a missing file is no error.
fn read_if_there(path: &Path, sources: &mut Sources) -> Result<Option<String>, LoadError> {
    sources.note(path);
    if matches!(path.try_exists(), Ok(false)) {
        tracing::warn!(part = PART, file = %path.display(), "the file is not there, and counts for nothing until it is");
        return Ok(None);
    }
    Ok(Some(sources.read(path)?))
}

/// Logs what an operator must hear of even without running `lint`.
pub(super) fn log_flaws(source: Source) -> Result<Mappings, Problems> {
    let mappings = source.mappings?;
    let flaws = source.flaws.into_iter().chain(mappings.duplicates().map(|(_, flaw)| flaw));
    for flaw in flaws.filter(|flaw| !matches!(flaw.kind, FlawKind::RolePath | FlawKind::ChosenSuffix)) {
        tracing::warn!(part = PART, problem = %flaw.problem, "a mapping may not do what was meant");
    }
    Ok(mappings)
}

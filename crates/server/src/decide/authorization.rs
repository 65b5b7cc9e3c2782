//! The chain and the Policies that a server enforces, loaded as one unit.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use keelgate_access::chain::{AuthorizerType, FailurePolicy};
use keelgate_access::policy::{Effect, Time};
use keelgate_access::{Inputs, Model};
use keelgate_document::{Location, Problem, Problems};

use super::Decider;
use crate::config::AuthorizationFiles;
use crate::reload::{LoadError, Loader, Loosening, Sources};
use crate::telemetry::Metrics;

pub(crate) struct Authorization {
    /// The Webhook entries before RBAC, as the gateway runs them.
    pub(crate) guards: Decider,
    /// The same entries as the webhook runs them, which leaves out what a seal adds only in a gateway.
    pub(crate) webhook_guards: Decider,
    /// Each Policy alone, by name.
    pub(crate) policies: HashMap<String, Decider>,
    pub(crate) digest: String,
    /// The expiry times of the guards' Allow rules, past ones included.
    allow_expiries: BTreeSet<Timestamp>,
    /// The chain's types other than Webhook, as they were at start-up.
    fixed_types: BTreeSet<AuthorizerType>,
    /// The digest of each file by which the remote webhooks are reached.
    remote_files: HashMap<PathBuf, Option<String>>,
}

impl Authorization {
    /// The first instant after this one at which the guards may start to deny something.
    pub(crate) fn next_expiry(&self, after: Timestamp) -> Option<Timestamp> {
        self.allow_expiries.range((Bound::Excluded(after), Bound::Unbounded)).next().copied()
    }

    /// Each Policy is compared by itself too, since each has a route of its own.
    fn loosening_from(&self, earlier: &Self) -> Option<String> {
        let none = self.guards.chain().emptied();
        let mut names = self.policies.keys().chain(earlier.policies.keys()).collect::<BTreeSet<_>>().into_iter();
        let of_policy = |name: &String| {
            let [new, old] = [self, earlier].map(|side| side.policies.get(name).map_or(&none, Decider::chain));
            new.loosening_from(old)
        };
        (self.guards.chain().loosening_from(earlier.guards.chain())).or_else(|| names.find_map(of_policy)).or_else(
            || Some(format!("{} may now lead a webhook's calls astray", self.changed_remote_file(earlier)?.display())),
        )
    }

    /// A changed file of a remote webhook that could let more through. A half-written kubeconfig may name another
    /// server. A half-written certificate only makes calls fail, which matters only with `failurePolicy: NoOpinion`.
    fn changed_remote_file(&self, earlier: &Self) -> Option<&Path> {
        let entries = self.guards.chain().authorizers().iter();
        let remotes: Vec<_> = entries.filter_map(|entry| entry.remote().zip(entry.webhook())).collect();
        let matters = |path: &Path| {
            remotes
                .iter()
                .any(|(remote, it)| remote.kubeconfig == path || it.failure_policy == FailurePolicy::NoOpinion)
        };
        let changed = self.remote_files.iter().filter(|(path, now)| earlier.remote_files.get(*path) != Some(now));
        changed.map(|(path, _)| path.as_path()).find(|path| matters(path))
    }
}

pub(crate) struct AuthorizationLoader {
    pub(crate) files: AuthorizationFiles,
    pub(crate) metrics: Arc<Metrics>,
    /// kube-apiserver asks this server, and caches its answers.
    pub(crate) has_webhook: bool,
}

impl Loader for AuthorizationLoader {
    type Loaded = Authorization;

    const LOOSENING: Option<Loosening<Authorization>> = Some(Authorization::loosening_from);

    fn part(&self) -> &'static str {
        "authorization"
    }

    fn load(&self, sources: &mut Sources, current: Option<&Authorization>) -> Result<Authorization, LoadError> {
        let model = read_model(&self.files, sources)?;
        let types = model.chain.authorizers().iter().map(|authorizer| authorizer.of_type());
        let mut fixed_types: BTreeSet<_> = types.filter(|of_type| *of_type != AuthorizerType::Webhook).collect();
        if let (Some(current), Some(file)) = (current, &self.files.chain) {
            check_types_stay(&current.fixed_types, &fixed_types, file)?;
            check_policies_stay(current, &model)?;
            fixed_types.clone_from(&current.fixed_types);
        }
        let mut remote_files = HashMap::new();
        let mut note = |path: &Path| drop(remote_files.insert(path.to_owned(), sources.note_text(path)));
        let mut decider = |chain| Decider::measured(chain, &self.metrics, &mut note);
        let guards = decider(model.chain.guards())?;
        let policies =
            model.policies.iter().map(|policy| Ok((policy.name.clone(), decider(model.chain.only(policy))?)));
        let policies = policies.collect::<Result<_, Problems>>()?;
        for warning in &model.warnings {
            tracing::warn!(%warning, "check this");
        }
        for policy in model.unused_policies() {
            tracing::warn!(policy = policy.name, "no entry of the chain has this Policy's name, so it is no guard");
        }
        if self.has_webhook {
            warn_of_cached_allows(&model);
        }
        Ok(Authorization {
            allow_expiries: guards.chain().at(Timestamp::MIN).coming_expiries(Effect::Allow),
            webhook_guards: guards.outside_gateway(),
            guards,
            policies,
            digest: sources.digest().to_owned(),
            fixed_types,
            remote_files,
        })
    }

    fn record(&self, metrics: &Metrics, loaded: Option<&Authorization>) {
        if let Some(loaded) = loaded {
            metrics.keep_only(loaded.policies.values().chain([&loaded.guards]).flat_map(Decider::metrics));
            metrics.record_chain_in_force(&loaded.digest);
        }
        metrics.record_chain_reload(loaded.is_some());
    }
}

/// A webhook's reply has no field that limits how long it is cached, so all that can be done is to say so.
fn warn_of_cached_allows(model: &Model) {
    for policy in &model.policies {
        let entry = model.chain.authorizers().iter().find(|entry| entry.name == policy.name);
        let by = match entry.and_then(|entry| entry.webhook()?.settings()).map(|it| it.authorized_ttl) {
            Some(None) => continue,
            Some(Some(ttl)) => format!("{}s", ttl.as_secs_f64()),
            None => "the entry's authorizedTTL, 300s by default".to_owned(),
        };
        for rule in policy.expiring_allows(model.chain.time()) {
            tracing::warn!(
                policy = policy.name,
                rule = rule.name,
                "kube-apiserver caches an allow, so this rule can outlast its expiry by {by}: to shorten that, \
                 lower authorizedTTL in its --authorization-config, or set cacheAuthorizedRequests: false"
            );
        }
    }
}

fn read_model(files: &AuthorizationFiles, sources: &mut Sources) -> Result<Model, LoadError> {
    let mut inputs = Inputs::default();
    inputs.set_time(Time::Running(Timestamp::now));
    if let Some(path) = &files.chain {
        inputs.set_authorization_config(&path.display().to_string(), &sources.read(path)?);
    }
    let mut barren = Problems::default();
    for entry in &files.policies {
        let mut policies = 0;
        for path in sources.list(entry)? {
            policies += inputs.add_policy_file(&path.display().to_string(), &sources.read(&path)?);
        }
        if policies == 0 {
            let fix = "put one there, in a .yaml, .yml or .json file, or take the path out of policyFiles";
            barren.0.push(Problem::new(Location::whole(entry.display().to_string()), "it holds no Policy", fix));
        }
    }
    Ok(barren.or_ok(inputs.finish()?)?)
}

/// Refuses a reload that removes a Policy but not its entry in the chain. The entry would become a remote webhook,
/// whose kubeconfig points at this very server.
fn check_policies_stay(current: &Authorization, model: &Model) -> Result<(), Problems> {
    let orphans = model.chain.authorizers().iter().filter(|entry| current.policies.contains_key(&entry.name));
    let problems = orphans.filter_map(|entry| {
        let message = format!("the Policy that answers for {:?} is gone", entry.name);
        Some(Problem::new(
            entry.remote()?.kubeconfig_location.clone(),
            message,
            "bring it back, remove the entry too, or restart",
        ))
    });
    Problems(problems.collect()).or_ok(())
}

/// Refuses a reload that removes an authorizer's type or adds Node or RBAC, as kube-apiserver does. This also catches a
/// file that was cut off before its RBAC entry.
fn check_types_stay(
    before: &BTreeSet<AuthorizerType>,
    after: &BTreeSet<AuthorizerType>,
    file: &Path,
) -> Result<(), Problems> {
    let removed = before.difference(after).map(|of_type| ("remove", of_type));
    let added =
        after.difference(before).filter(|of_type| matches!(of_type, AuthorizerType::Node | AuthorizerType::Rbac));
    let problem = |(change, of_type): (&str, &AuthorizerType)| {
        let message = format!("a reload cannot {change} the {} authorizer", of_type.name());
        Problem::new(Location::whole(file.display().to_string()), message, "undo that, or restart")
    };
    Problems(removed.chain(added.map(|of_type| ("add", of_type))).map(problem).collect()).or_ok(())
}

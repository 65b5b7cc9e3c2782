//! Compares the next run with a scope's limits, so that the scope does not refuse Helm half-way through.

use std::collections::BTreeSet;

use keelgate_access::rbac::Right;
use keelgate_access::scope::{Allowance, Confinement, ObjectFilter, Ruling};
use keelgate_access::{Action, ResourceAction, Resources};
use keelgate_cluster::{Cluster, ClusterError};
use serde_json::Value;

use crate::chart::{Reason, Step, Storage};
use crate::invocation::Invocation;
use crate::ownership::{self, Presence};
use crate::survey::Survey;

/// The requests of the next run that a scope would refuse.
#[derive(Debug, Default)]
pub struct BeyondScope {
    /// What the user has to allow: all that is written outside the scope, and the Secrets that are read there.
    pub wanted: BTreeSet<Allowance>,
    /// The other reads of `lookup`, each with its one verb. They change nothing, so the scope can let them pass.
    pub lookups: BTreeSet<Allowance>,
    /// What can be allowed without asking the user: the reads with which Helm validates and, if the release's records
    /// are not Secrets, its own Secrets. Without those records a scope cannot tell that a hook is the release's.
    pub own: BTreeSet<Allowance>,
    /// Whether `lookup` reads the Secrets of every namespace, which a scope cannot be told to allow.
    pub reads_all_secrets: bool,
}

impl Survey {
    /// Finds what the next run needs beyond `confinement`. `known` holds Kubernetes' built-in resource types.
    pub async fn beyond_scope(
        &self,
        invocation: &Invocation,
        cluster: &Cluster,
        confinement: &Confinement,
        known: &Resources,
    ) -> Result<BeyondScope, ClusterError> {
        let (mut beyond, mut widened, run) = (BeyondScope::default(), confinement.clone(), &self.next_run);
        let undoing = if run.is_upgrade { Step::Rollback } else { Step::Uninstall };
        let to_undo = self.needs.requests.iter().filter(|(_, reasons)| reasons.iter().any(|it| it.step == undoing));
        let to_undo = to_undo.filter(|_| invocation.flags.is_atomic());
        let sent = run.needs.requests.iter().chain(to_undo).filter(|(_, reasons)| reasons.iter().any(Reason::is_sent));
        let mut rights: Vec<&Right> = sent.map(|(right, _)| right).collect();
        // Named objects come first, because allowing one also lets Helm create and watch it.
        rights.sort_by_key(|right| right.name.is_empty());

        for right in rights {
            let (action, is_lookup) = (action_of(right), run.lookups.contains(right));
            let allowance = confinement.allowance_for(&action);
            if run.needs.for_validation.contains(right) {
                beyond.own.insert(Allowance { verbs: vec![right.verb.clone()], ..allowance });
                continue;
            }
            let is_on_secrets = right.group.is_empty() && right.resource == "secrets";
            if is_lookup && !is_on_secrets {
                // With no namespace, the type may be cluster-scoped or the list may span all. This covers either.
                if confinement.rule(&Action::Resource(action.clone()), known) != Ruling::Inside {
                    beyond.lookups.insert(Allowance { verbs: vec![right.verb.clone()], ..allowance.clone() });
                }
                let reasons = run.needs.requests.get(right);
                if reasons.is_some_and(|reasons| reasons.iter().filter(|it| it.is_sent()).all(Reason::is_lookup)) {
                    continue;
                }
            }
            if is_on_secrets && right.namespace.is_empty() {
                beyond.reads_all_secrets = true;
                continue;
            }
            let is_outside = match rule(&widened, action, known) {
                Ruling::Inside => false,
                // A name that changes is a new one, and a Secret that does not exist yet is within reach.
                Ruling::Outside(_) => {
                    !(is_on_secrets && right.namespace == confinement.namespace && right.name.is_empty())
                }
                Ruling::Partly(filter) if filter.release().is_none() => is_lookup,
                Ruling::Partly(filter) => self.meets_foreign_secret(cluster, &filter, right, is_lookup).await?,
            };
            if is_outside {
                beyond.wanted.insert(allowance.clone());
                widened.allowances.push(allowance);
            } else if is_on_secrets
                && !is_lookup
                && !right.name.is_empty()
                && invocation.options.storage != Storage::Secrets
            {
                beyond.own.insert(allowance);
            }
        }
        Ok(beyond)
    }

    /// Whether a request in the release's namespace is about a Secret that is there and is not the release's.
    async fn meets_foreign_secret(
        &self,
        cluster: &Cluster,
        filter: &ObjectFilter,
        right: &Right,
        is_lookup: bool,
    ) -> Result<bool, ClusterError> {
        let mut hooks = self.next_run.hook_secrets.clone();
        if right.name.is_empty() {
            // The scope filters other Secrets out of a list. Helm itself does not miss them, but a template's `lookup`
            // would silently get less than with plain Helm.
            if !is_lookup {
                return Ok(false);
            }
            let is_foreign = |secret: &Value| (!filter.passes(secret, &hooks)).then_some(());
            return match cluster.list(&ownership::path_of(right, "v1"), is_foreign, |_| {}).await {
                Err(error) if error.refusal().is_some() => Ok(false),
                foreign => Ok(!foreign?.is_empty()),
            };
        }
        // Helm writes the new record, which names the new hooks, after it has rendered and before it runs them.
        hooks.extend((!is_lookup).then(|| right.name.clone()));
        let found = ownership::presence(cluster, right, "v1").await?;
        Ok(matches!(found, Presence::Present(secret) if !filter.passes(&secret, &hooks)))
    }
}

fn rule(confinement: &Confinement, action: ResourceAction, known: &Resources) -> Ruling {
    // The survey has asked discovery, and has left only the objects of cluster-scoped types without a namespace.
    if Confinement::needs_discovery(&action, known) {
        confinement.rule_on_objects(&action, false)
    } else {
        confinement.rule(&Action::Resource(action), known)
    }
}

fn action_of(right: &Right) -> ResourceAction {
    let (resource, subresource) = right.resource_parts();
    let Right { verb, group, namespace, name, .. } = right.clone();
    ResourceAction {
        verb,
        group,
        namespace,
        name,
        resource: resource.into(),
        subresource: subresource.into(),
        ..Default::default()
    }
}

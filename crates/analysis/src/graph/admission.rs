//! Applies our admission policies to the ways through workloads. A caller whom a sealed Deny binds may still create
//! pods, but not ones that use a protected Secret.

use keelgate_access::WORKLOAD_KINDS;
use keelgate_sets::{Set, Sets};

use super::Graph;
use super::node::Actor;
use super::ways::{Lead, Way};
use crate::estate::workload::Workload;
use crate::space::{NAME, NAMESPACE};

/// What admission refuses one caller. By default, nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct AdmissionLimits {
    /// The writes of workloads that admission checks.
    writes: Set,
    /// The Secrets that they may not use.
    secrets: Set,
    /// The pods that use a sealed Secret, but none that is closed to this caller.
    changeable: Set,
}

impl AdmissionLimits {
    /// All that it consists of.
    pub(super) fn sets(self) -> [Set; 3] {
        [self.writes, self.secrets, self.changeable]
    }

    /// The places where a way is open to these rights, less those that admission refuses. A way of several requests is
    /// not narrowed, since those that get at a Secret start by removing the admission policies.
    pub(super) fn places(&self, sets: &Sets, way: &Way, rights: Set) -> Set {
        if self.writes == Set::EMPTY || way.needs.len() > 1 {
            return way.places(sets, rights);
        }
        let checked = way.places(sets, sets.and(rights, self.writes));
        let admitted = match way.lead {
            Lead::Pods | Lead::Secret => sets.minus(checked, self.secrets),
            // `Lead::Alter` has the pods that use no sealed Secret.
            Lead::Enter => sets.and(checked, self.changeable),
            _ => checked,
        };
        sets.or(way.places(sets, sets.minus(rights, self.writes)), admitted)
    }
}

/// Whether a workload uses one of these Secrets.
pub(super) fn uses(sets: &Sets, workload: &Workload, secrets: Set) -> bool {
    let names = sets.fix(secrets, NAMESPACE, &workload.id.namespace);
    workload.secrets.iter().any(|name| sets.fix(names, NAME, name) != Set::EMPTY)
}

impl Graph<'_> {
    pub(super) fn admission_limits(&self, actor: &Actor) -> AdmissionLimits {
        let sets = self.sets;
        let secrets = sets.and(self.side.unmountable_by(&actor.caller), self.ways.objects);
        if secrets == Set::EMPTY {
            return AdmissionLimits::default();
        }
        *self.admission_cache.borrow_mut().entry(secrets).or_insert_with(|| {
            let writes =
                WORKLOAD_KINDS.map(|it| self.space.requests(&["create", "update", "patch"], it.group(), it.plural));
            let changeable = self.catalog.sealed_workloads.iter().filter(|it| !uses(sets, it, secrets));
            let pods = |it: &&Workload| self.space.pods_of(it);
            AdmissionLimits {
                writes: sets.and(sets.any(writes), sets.exists(secrets, NAME..=NAME)),
                secrets,
                changeable: sets.any(changeable.map(pods)),
            }
        })
    }
}

//! The types that describe a way: a combination of Kubernetes requests by which a caller comes to act as someone else,
//! or reads a Secret. For example, creating a pod is a way to act as any service account in its namespace.
//!
//! A way is open in certain places, and a place is a namespace and a name. `table` lists all ways.

use std::cell::OnceCell;
use std::collections::HashMap;

use keelgate_access::RBAC_GROUP;
use keelgate_sets::{Pattern, Set, Sets};

use super::StepKind;
use super::catalog::Catalog;
use crate::space::{FORM, NAME, NAMESPACE, Side, Space, VERB};

pub(super) const CHANGE: [&str; 2] = ["patch", "update"];
/// The verbs whose response contains the object. That is so even for a dry run.
pub(super) const READING: [&str; 6] = ["get", "list", "watch", "patch", "delete", "deletecollection"];

/// What a way gives, in the places where it is open. The [`Catalog`] says whom each leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lead {
    /// The content of these Secrets.
    Secret,
    /// Pods of one's own design in these namespaces, which may run as any account there and mount any Secret.
    Pods,
    /// A command in these pods.
    Enter,
    /// Another image in those of these pods that use no Secret which admission protects.
    Alter,
    /// A token of these accounts.
    Token,
    /// A Secret with a token of any account in these namespaces.
    TokenSecret,
    /// The same three for an account that must be made first.
    PodsOfNew,
    TokenOfNew,
    TokenSecretOfNew,
    /// Being these accounts, users or members of these groups.
    Account,
    User,
    Group,
    /// A client certificate with any name.
    Certificate,
    /// An IAM login with any name.
    Mapping,
    /// The credentials of the kubelets with these user names.
    Kubelet,
    /// A bootstrap token.
    Bootstrap,
    /// Root on a node, by a pod in these namespaces.
    Host,
    /// What these controllers apply.
    ArgoCd,
    Kustomize,
    Helm,
}

impl Lead {
    /// Splits places into hubs, one for each namespace, so that all who get to a namespace share its hub.
    pub(super) fn hubs(self, sets: &Sets, places: Set) -> Vec<Set> {
        // A privileged pod reaches the same cluster nodes whichever namespace it runs in.
        if self == Self::Host { vec![places] } else { sets.split(places, NAMESPACE) }
    }
}

/// Which parts of a request's namespace and name must equal those of the place where the way is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Join {
    Same,
    SameNamespace,
    SameName,
    Anywhere,
}

/// One request that a way takes.
#[derive(Clone)]
pub(super) struct Need {
    /// Alternative requests, of which any one is enough. The first makes the best example.
    pub(super) options: Vec<Set>,
    /// Pairs of a `create` and a `patch` that are enough together. A `create` that is limited by `resourceNames` allows
    /// no POST, but it does allow a server-side apply, which is authorized as both verbs.
    pub(super) by_applying: Vec<[Set; 2]>,
    pub(super) join: Join,
    /// The union of the options and the pairs.
    pub(super) all: Set,
    pub(super) any_option: Set,
    /// The union of the `create` requests in `by_applying`.
    pub(super) named_creates: Set,
    /// `all` without its limits on namespace and name. Intersecting with this small set rules most rights out cheaply.
    pub(super) outline: Set,
    /// The need can be met only in these namespaces. Keeping a long list here is cheaper than repeating it in each
    /// option.
    pub(super) namespaces: Set,
}

/// One row of the table: the requests that are needed, and what they lead to.
#[derive(Clone)]
pub(super) struct Way {
    pub(super) kind: StepKind,
    pub(super) lead: Lead,
    pub(super) needs: Vec<Need>,
    pub(super) doubt: Option<String>,
    /// The server checks two of its needs in one request, so several identities cannot share them out.
    pub(super) takes_one_identity: bool,
}

#[derive(Default)]
pub(super) struct Ways {
    pub(super) all: Vec<Way>,
    /// The same ways with similar ones merged. They are quicker to search, but no longer tell which step was taken.
    pub(super) merged: Vec<Way>,
    /// Every request that some way takes.
    pub(super) relevant: Set,
    /// The places that an object in a namespace can have.
    pub(super) objects: Set,
    /// Writing roles and bindings.
    pub(super) rbac_writes: Set,
    /// `bind` and `escalate`.
    pub(super) binding: Set,
    /// Every verb of impersonation.
    pub(super) impersonating: Set,
    /// The names of the existing ClusterRoles and Roles, computed on first use.
    pub(super) roles_in_use: [OnceCell<Set>; 2],
    markers: HashMap<Lead, Set>,
}

/// The namespaces and names of some requests.
pub(super) fn places_of(sets: &Sets, requests: Set) -> Set {
    sets.exists(requests, FORM..=VERB)
}

impl Need {
    /// The places in which `rights` meet this need.
    pub(super) fn places(&self, sets: &Sets, rights: Set) -> Set {
        let rights = sets.and(sets.and(rights, self.outline), self.all);
        if rights == Set::EMPTY {
            return rights;
        }
        let within = |requests| places_of(sets, sets.and(rights, requests));
        let plain = self.joined(sets, within(self.any_option));
        if sets.minus(sets.and(rights, self.named_creates), plain) == Set::EMPTY {
            return plain;
        }
        let applied = self.by_applying.iter().map(|[create, patch]| sets.and(within(*create), within(*patch)));
        sets.or(plain, self.joined(sets, sets.any(applied)))
    }

    fn joined(&self, sets: &Sets, places: Set) -> Set {
        let places = match self.join {
            Join::Same => places,
            Join::SameNamespace => sets.exists(places, NAME..=NAME),
            Join::SameName => sets.exists(places, NAMESPACE..=NAMESPACE),
            Join::Anywhere => (!sets.is_empty(places)).into(),
        };
        sets.and(places, self.namespaces)
    }

    /// Any one of these requests.
    pub(super) fn new(sets: &Sets, join: Join, options: Vec<Set>, by_applying: Vec<[Set; 2]>) -> Self {
        let any_option = sets.any(options.iter().copied());
        let all = sets.any(by_applying.iter().flatten().copied().chain([any_option]));
        Self {
            all,
            outline: sets.exists(sets.exists(all, NAME..=NAME), NAMESPACE..=NAMESPACE),
            namespaces: Set::ALL,
            named_creates: sets.any(by_applying.iter().map(|[create, _]| *create)),
            options,
            by_applying,
            join,
            any_option,
        }
    }

    /// One of these verbs on a resource, where `only` allows.
    pub(super) fn of(
        space: &Space<'_>,
        join: Join,
        verbs: &[&str],
        (group, resource): (&str, &str),
        only: Set,
    ) -> Self {
        let options = verbs.iter().map(|verb| space.sets.and(space.requests(&[verb], group, resource), only));
        Self::new(&space.sets, join, options.collect(), Vec::new())
    }

    /// Creating an object, by a POST or by a server-side apply.
    pub(super) fn creating(space: &Space<'_>, join: Join, (group, resource): (&str, &str), only: Set) -> Self {
        let sets = &space.sets;
        let [create, patch] = ["create", "patch"].map(|verb| sets.and(space.requests(&[verb], group, resource), only));
        let unnamed = sets.is(NAME, "");
        Self::new(sets, join, vec![sets.and(create, unnamed)], vec![[sets.minus(create, unnamed), patch]])
    }
}

impl Way {
    pub(super) fn places(&self, sets: &Sets, rights: Set) -> Set {
        let narrow =
            |places, need: &Need| Some(sets.and(places, need.places(sets, rights))).filter(|it| *it != Set::EMPTY);
        // Few callers meet the last need, so checking it first ends most calls at once.
        self.needs.iter().rev().try_fold(Set::ALL, narrow).unwrap_or_default()
    }
}

/// Merges the ways that differ only in their first need, such as those for each kind of workload.
fn merged(sets: &Sets, all: &[Way]) -> Vec<Way> {
    let shape = |way: &Way| {
        let needs = way
            .needs
            .iter()
            .enumerate()
            .map(|(at, it)| (it.join, it.namespaces, (at > 0).then_some((it.any_option, it.all))));
        (way.lead, way.doubt.is_some(), way.takes_one_identity, needs.collect::<Vec<_>>())
    };
    let mut merged: Vec<Way> = Vec::new();
    for way in all {
        match (
            merged.iter_mut().find(|it| shape(it) == shape(way)).and_then(|it| it.needs.first_mut()),
            way.needs.first(),
        ) {
            (Some(own), Some(other)) => {
                let by_applying = [own.by_applying.as_slice(), &other.by_applying].concat();
                *own = Need {
                    namespaces: own.namespaces,
                    ..Need::new(sets, own.join, vec![own.any_option, other.any_option], by_applying)
                };
            }
            _ => merged.push(way.clone()),
        }
    }
    merged
}

impl Ways {
    pub(super) fn new(side: &Side<'_>, catalog: &Catalog<'_>, closed: &[StepKind]) -> Self {
        let (space, sets) = (side.space, &side.space.sets);
        let mut all = super::table::ways(side, catalog);
        all.retain(|way| !closed.contains(&way.kind) && (way.lead == Lead::Secret || catalog.has(way.lead)));
        let pooled = all.iter().filter(|way| way.needs.len() > 1);
        let markers = pooled.map(|way| (way.lead, sets.is(FORM, &format!("{:?}", way.lead)))).collect();
        let kinds = ["roles", "clusterroles", "rolebindings", "clusterrolebindings"];
        Self {
            relevant: sets.any(all.iter().flat_map(|way| &way.needs).map(|need| need.outline)),
            objects: sets.not(sets.or(sets.is(NAMESPACE, ""), sets.is(NAME, ""))),
            rbac_writes: sets.any(kinds.map(|it| space.requests(&["create", "patch", "update"], RBAC_GROUP, it))),
            binding: sets
                .any(["roles", "clusterroles"].map(|it| space.requests(&["bind", "escalate"], RBAC_GROUP, it))),
            impersonating: sets.matching(VERB, &Pattern::prefix("impersonate")),
            merged: merged(sets, &all),
            roles_in_use: Default::default(),
            markers,
            all,
        }
    }

    /// The tag under which `Holdings::hubs` records the hubs of this lead. It is empty unless some way to the lead
    /// takes several requests, since only pooling reads that record.
    pub(super) fn marker(&self, lead: Lead) -> Set {
        self.markers.get(&lead).copied().unwrap_or_default()
    }
}

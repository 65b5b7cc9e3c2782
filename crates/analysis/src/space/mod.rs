//! Requests as sets, and the chain as what it does to those.
//!
//! A tuple is one request. Who asks is no axis: the chain's tests of the caller are flags, which are settled for each
//! [`Caller`], and bindings are looked up by subject. What the inputs leave open is a flag too, so that both sides of a
//! diff take it to go the same way.

mod admission;
mod callers;
mod chain;
mod combinations;
mod conditions;
mod grants;
mod matcher;
mod proof;
mod rows;
mod side;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

pub use callers::Attribute;
pub(crate) use callers::{Caller, Known};
pub(crate) use combinations::{Choices, Combinations};
use keelgate_access::{Action, COLLECTION_VERBS, ResourceAction, UrlAction};
use keelgate_sets::{Axis, Family, Flag, Pattern, Point, Set, Sets};
pub(crate) use proof::Proof;
pub use proof::{Evidence, Origin};
pub use rows::Requests;
pub(crate) use side::Grants;
pub use side::{Options, Side};

use crate::Estate;
use crate::estate::workload::Workload;

/// Empty for a URL, for a cluster-scoped object, and across all namespaces.
pub(crate) const NAMESPACE: Axis = Axis(0);
/// [`OBJECTS`] or [`URL`].
pub(crate) const FORM: Axis = Axis(1);
pub(crate) const GROUP: Axis = Axis(2);
/// A resource with its subresource, or a URL's path.
pub(crate) const RESOURCE: Axis = Axis(3);
pub(crate) const VERB: Axis = Axis(4);
pub(crate) const NAME: Axis = Axis(5);

const OBJECTS: &str = "resource";
const URL: &str = "url";
/// No real request with one of these lacks a name.
const OBJECT_VERBS: [&str; 4] = ["get", "update", "patch", "delete"];

/// The budget of set nodes for one analysis, which comes to about a gigabyte.
const BUDGET: usize = 40_000_000;
/// A large estate needs more, though nothing in it is intricate.
const BUDGET_PER_BINDING: usize = 400;
/// What to say when the budget has run out.
pub const EXHAUSTED: &str = "the inputs' patterns and conditions combine in more ways than one analysis may hold: \
                             leave out inputs, or use fewer patterns with a * on both sides of a word";

/// The sets of one analysis, which all of its [`Side`]s share.
pub struct Space<'e> {
    pub(crate) sets: Sets,
    estates: Vec<&'e Estate>,
    /// The namespaces and names of the question, for which even an opaque condition should be settled.
    asked: Vec<String>,
    /// The requests that count.
    pub(crate) domain: Set,
    /// Those that ask with a `*` about all values at once. They are of interest only as "cluster-admin".
    pub(crate) wildcards: Set,
    /// Only real requests count, and not every tuple that a review could ask about.
    is_real: bool,
    tests: RefCell<callers::Tests>,
    doubts: RefCell<HashMap<Flag, Doubt>>,
    /// A cache of the rows of each set, since many callers have the same role.
    exact_rows: RefCell<HashMap<Set, Vec<rows::ExactRow>>>,
}

/// What a flag leaves open.
#[derive(Clone)]
pub(crate) struct Doubt {
    pub(crate) text: String,
    /// It hangs on who asks, so replaying a request as a stand-in does not settle it.
    pub(crate) is_about_caller: bool,
    /// It stands for a condition, which replaying a request may settle.
    is_of_condition: bool,
}

impl Doubt {
    fn new(text: String) -> Self {
        Self { text, is_about_caller: false, is_of_condition: false }
    }
}

impl<'e> Space<'e> {
    /// For the requests that these estates' clusters could get. `asked` are names in the question.
    pub fn new(estates: &[&'e Estate], asked: &[String]) -> Self {
        let mut space = Self { is_real: true, ..Self::with_domain(estates, asked) };
        let real = space.sets.any(estates.iter().map(|estate| space.real_requests(estate)));
        space.domain = space.sets.and(space.domain, real);
        space
    }

    /// For all that `can-i` can be asked.
    pub fn of_any_request(estate: &'e Estate, asked: &[String]) -> Self {
        Self::with_domain(&[estate], asked)
    }

    fn with_domain(estates: &[&'e Estate], asked: &[String]) -> Self {
        let bindings: usize = estates.iter().map(|estate| estate.model.rbac.bindings().len()).sum();
        let sets = Sets::new(BUDGET + BUDGET_PER_BINDING * bindings);
        let domain = sets.or(sets.is(FORM, OBJECTS), sets.and(sets.is(FORM, URL), sets.is(NAMESPACE, "")));
        let wildcards = sets.any([GROUP, RESOURCE, VERB].map(|axis| sets.is(axis, "*")));
        let (is_real, tests, doubts, exact_rows) = Default::default();
        Self {
            sets,
            estates: estates.into(),
            asked: asked.into(),
            domain,
            wildcards,
            is_real,
            tests,
            doubts,
            exact_rows,
        }
    }

    /// Whether the analysis has outgrown its budget. Every answer is unknown then: see [`EXHAUSTED`].
    pub fn is_exhausted(&self) -> bool {
        self.sets.is_exhausted()
    }

    /// The requests that a real API server can make. Without this limit, a RoleBinding would seem to give rights on
    /// nodes, and a `get` would need no name.
    fn real_requests(&self, estate: &Estate) -> Set {
        let sets = &self.sets;
        let (namespaced, cluster_scoped) = (self.known_types(estate, true), self.known_types(estate, false));
        let across = COLLECTION_VERBS
            .map(Pattern::literal)
            .into_iter()
            .chain([Pattern::literal("*"), Pattern::prefix("impersonate-on:")]);
        // A Namespace is asked about within itself, and `bind` within the binding's namespace.
        let of_namespace = sets.and(self.types("", ["namespaces"]), sets.among(VERB, OBJECT_VERBS));
        let nowhere = sets.or(sets.minus(namespaced, sets.one_of(VERB, across)), of_namespace);
        let as_another =
            sets.and(self.types("", ["namespaces"]), sets.matching(VERB, &Pattern::prefix("impersonate-on:")));
        let somewhere =
            sets.minus(cluster_scoped, sets.any([of_namespace, as_another, sets.among(VERB, ["bind", "use"])]));
        let unnamed = sets.and(sets.among(VERB, OBJECT_VERBS), sets.is(NAME, ""));
        let unreal = sets.or(sets.choose(sets.is(NAMESPACE, ""), nowhere, somewhere), unnamed);
        sets.not(sets.and(self.objects(), unreal))
    }

    pub(crate) fn objects(&self) -> Set {
        self.sets.is(FORM, OBJECTS)
    }

    pub(crate) fn urls(&self) -> Set {
        self.sets.is(FORM, URL)
    }

    /// Some resources of one group, with their subresources.
    fn types<'n>(&self, group: &str, names: impl IntoIterator<Item = &'n str>) -> Set {
        let paths = names.into_iter().flat_map(|name| [Pattern::literal(name), Pattern::prefix(&format!("{name}/"))]);
        self.sets.and(self.sets.is(GROUP, group), self.sets.one_of(RESOURCE, paths))
    }

    fn known_types(&self, estate: &Estate, are_namespaced: bool) -> Set {
        let groups = estate.model.chain.resources().all().chunk_by(|a, b| a.group == b.group);
        self.sets.any(groups.filter_map(|all| {
            let names = all.iter().filter(|it| it.namespaced == are_namespaced).map(|it| it.name.as_str());
            Some(self.types(&all.first()?.group, names))
        }))
    }

    /// These verbs on a resource such as `pods/exec`, in any namespace.
    pub(crate) fn requests(&self, verbs: &[&str], group: &str, resource: &str) -> Set {
        let sets = &self.sets;
        let on_resource = sets
            .and(sets.is(RESOURCE, resource), verbs.iter().fold(Set::EMPTY, |all, it| sets.or(all, sets.is(VERB, it))));
        sets.and(self.objects(), sets.and(sets.is(GROUP, group), on_resource))
    }

    /// The request with `*` as its verb, group and resource, which stands for being cluster-admin.
    pub(crate) fn everything(&self) -> Set {
        self.sets.and(self.requests(&["*"], "*", "*"), self.place("", ""))
    }

    /// Whether `rights` include every request on objects. [`Self::everything`] alone does not show that, since a chain
    /// may allow that one request and deny others.
    pub(crate) fn leaves_nothing(&self, rights: Set) -> bool {
        self.sets.meet(rights, self.everything())
            && self.sets.includes(rights, self.sets.and(self.domain, self.objects()))
    }

    /// The namespace and the names of a workload's pods.
    pub(crate) fn pods_of(&self, workload: &Workload) -> Set {
        self.sets.and(self.sets.is(NAMESPACE, &workload.id.namespace), self.sets.matching(NAME, &workload.pod_names()))
    }

    /// All requests with this namespace and name.
    pub(crate) fn place(&self, namespace: &str, name: &str) -> Set {
        self.sets.and(self.sets.is(NAMESPACE, namespace), self.sets.is(NAME, name))
    }

    /// Where a binding of this namespace, which is empty for the whole cluster, gives some requests.
    pub(crate) fn bound_in(&self, namespace: &str, requests: Set) -> Set {
        let sets = &self.sets;
        match namespace {
            "" => sets.and(requests, self.domain),
            _ => {
                sets.and(sets.is(NAMESPACE, namespace), sets.and(requests, sets.fix(self.domain, NAMESPACE, namespace)))
            }
        }
    }

    /// One request, without its version and its selectors.
    pub(crate) fn of_action(&self, action: &Action) -> Set {
        let sets = &self.sets;
        match action {
            Action::Url(UrlAction { verb, path }) => {
                sets.all([sets.is(NAMESPACE, ""), self.urls(), sets.is(RESOURCE, path), sets.is(VERB, verb)])
            }
            Action::Resource(it) => sets
                .and(self.requests(&[&it.verb], &it.group, &it.resource_path()), self.place(&it.namespace, &it.name)),
        }
    }

    /// One of some requests.
    pub(crate) fn example(&self, requests: Set) -> Option<Action> {
        self.sets.witness(requests).map(|point| self.action_at(&point))
    }

    fn action_at(&self, point: &Point) -> Action {
        let [namespace, group, path, verb, name] =
            [NAMESPACE, GROUP, RESOURCE, VERB, NAME].map(|axis| point.text(axis));
        if point.text(FORM) == URL {
            return Action::Url(UrlAction { verb: verb.into(), path: path.into() });
        }
        let mut action = on_objects(verb, group, path, namespace, name);
        // A collection is narrowed to one name by a selector. The server takes the name from it, but not for a deletion.
        if self.is_real && COLLECTION_VERBS.contains(&verb) && !name.is_empty() {
            action.field_selector =
                keelgate_access::selector::parse_fields(&format!("metadata.name={name}")).unwrap_or_default();
            action.name = if verb == "deletecollection" { String::new() } else { name.into() };
        }
        Action::Resource(action)
    }

    /// The flag for something that the inputs leave open. `key` says which, and is the same on both sides of a diff.
    fn open(&self, family: Family, key: &str, doubt: impl FnOnce() -> Doubt) -> Set {
        let flag = self.sets.flag(family, key);
        self.doubts.borrow_mut().entry(flag).or_insert_with(doubt);
        self.sets.flagged(flag)
    }

    /// The same for an unknown that is not a CEL condition. `text` is both its key and its description.
    pub(crate) fn open_on(&self, family: Family, text: &str) -> Set {
        self.open(family, text, || Doubt::new(text.into()))
    }

    /// Whether some of these requests hang on a condition that the sets leave open.
    pub(crate) fn hangs_on_a_condition(&self, requests: Set) -> bool {
        self.sets.depends_on(requests, Family::Doubt) && self.doubts(requests).iter().any(|it| it.is_of_condition)
    }

    /// What keeps some requests from being certain.
    pub(crate) fn doubts(&self, requests: Set) -> Vec<Doubt> {
        let (doubts, mut seen) = (self.doubts.borrow(), BTreeSet::new());
        let flags = self.sets.flags(requests);
        flags.iter().filter_map(|flag| doubts.get(flag)).filter(|it| seen.insert(&it.text)).cloned().collect()
    }
}

/// A request on objects. `path` is a resource, which may have a subresource as in `pods/exec`.
pub(crate) fn on_objects(verb: &str, group: &str, path: &str, namespace: &str, name: &str) -> ResourceAction {
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let version = if resource == "*" { "*" } else { "v1" };
    let [verb, group, version, resource, subresource, namespace, name] =
        [verb, group, version, resource, subresource, namespace, name].map(str::to_owned);
    ResourceAction { verb, group, version, resource, subresource, namespace, name, ..ResourceAction::default() }
}

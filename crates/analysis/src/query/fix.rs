//! Finds the grants to remove so that fewer sources reach a target.
//!
//! The candidates are the grants that the routes cite. Each is checked by building the graph again without it, because
//! a second grant often takes its place. That one is then removed too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::groups;

use crate::graph::{Graph, Party, Route, Scope, Source, Target};
use crate::space::{Evidence, Options, Origin, Side};

/// The most grants in one fix.
const MAX_GRANTS: usize = 6;
/// How many of the most cited grants are tried, and how many on a large estate, where each try takes a second.
const MAX_CANDIDATES: [usize; 2] = [48, 8];
const LARGE_ESTATE: usize = 2000;

/// Some grants, and who no longer gets to the target once all of them are gone.
#[derive(Debug)]
pub struct Fix {
    /// The grants to remove. Each has an `origin`.
    pub remove: Vec<Evidence>,
    /// For none of these is any route left, not even an unknown one.
    pub closes: Vec<Party>,
}

impl Fix {
    /// Takes out of `closes` whoever keeps a route in the graph of another alternative.
    pub fn confirm(&mut self, graph: &Graph<'_>, scope: &Scope<'_>, target: &Target) {
        let closed: BTreeSet<&Party> = self.closes.iter().collect();
        let sources: Vec<Source> = graph.sources().filter(|it| closed.contains(&it.party)).cloned().collect();
        if !sources.is_empty() {
            let removed = self.remove.iter().filter_map(|it| it.origin.clone()).collect();
            let left = routes_without(graph, scope, target, removed, sources);
            let remaining: BTreeSet<Party> = left.into_iter().map(|it| it.source).collect();
            self.closes.retain(|it| !remaining.contains(it) && !graph.space.is_exhausted());
        }
    }

    /// Whether both remove the very same grants.
    pub fn removes_the_same(&self, other: &Self) -> bool {
        self.remove
            .iter()
            .map(|it| (&it.origin, &it.location))
            .eq(other.remove.iter().map(|it| (&it.origin, &it.location)))
    }
}

/// The grants of the inputs' own that some routes cite, each with the sources of those.
type Cited<'r> = BTreeMap<&'r Origin, (&'r Evidence, BTreeSet<&'r Party>)>;

fn cited<'r>(routes: impl IntoIterator<Item = &'r Route>) -> Cited<'r> {
    let mut cited = Cited::new();
    for route in routes {
        for evidence in route.path.iter().flat_map(|step| &step.via).filter(|it| !it.is_default) {
            let Some(origin) = &evidence.origin else { continue };
            cited.entry(origin).or_insert((evidence, BTreeSet::new())).1.insert(&route.source);
        }
    }
    cited
}

/// The fixes for the `routes` of a graph's sources, those that close the most for each grant first.
pub fn fixes(graph: &Graph<'_>, scope: &Scope<'_>, target: &Target, routes: &[Route]) -> Vec<Fix> {
    let is_closable = |route: &&Route| !route.is_built_in && route.source.name() != groups::MASTERS;
    let all = cited(routes.iter().filter(is_closable));
    let mut candidates: Vec<&(&Evidence, BTreeSet<&Party>)> = all.values().collect();
    candidates.sort_by_key(|(_, sources)| Reverse(sources.len()));
    let [most, fewer] = MAX_CANDIDATES;
    candidates.truncate(if graph.estate.model.rbac.bindings().len() > LARGE_ESTATE { fewer } else { most });

    let (mut fixes, mut tried) = (Vec::<Fix>::new(), BTreeSet::new());
    for (evidence, _) in candidates {
        let (mut remove, mut closed) = (vec![(*evidence).clone()], 0);
        while remove.len() <= MAX_GRANTS {
            let removed: BTreeSet<Origin> = remove.iter().filter_map(|it| it.origin.clone()).collect();
            // Only sources whose routes cite a removed grant can lose access, so only those are searched again.
            let concerned: BTreeSet<&Party> =
                removed.iter().filter_map(|it| all.get(it)).flat_map(|(_, sources)| sources).copied().collect();
            let sources = graph.sources().filter(|it| concerned.contains(&it.party));
            if !tried.insert(removed.clone()) {
                break;
            }
            let left = routes_without(graph, scope, target, Vec::from_iter(removed), sources.cloned().collect());
            let remaining: BTreeSet<&Party> = left.iter().map(|it| &it.source).collect();
            let closes: Vec<Party> = concerned.difference(&remaining).map(|it| (*it).clone()).collect();
            if closes.len() > closed && !graph.space.is_exhausted() {
                closed = closes.len();
                fixes.push(Fix { remove: remove.clone(), closes });
            }
            // A grant that the remaining sources cite now, but did not before, has taken the removed one's place.
            let now = cited(&left);
            let heirs = now.iter().map(|(origin, (evidence, sources))| {
                (
                    sources
                        .iter()
                        .filter(|it| !all.get(origin).is_some_and(|(_, before)| before.contains(*it)))
                        .count(),
                    *evidence,
                )
            });
            let Some((_, heir)) = heirs.filter(|(count, _)| *count > 0).min_by_key(|(count, _)| Reverse(*count)) else {
                break;
            };
            remove.push(heir.clone());
        }
    }
    fixes.sort_by(|a, b| {
        (b.closes.len() * a.remove.len())
            .cmp(&(a.closes.len() * b.remove.len()))
            .then(a.remove.len().cmp(&b.remove.len()))
    });
    let mut kept: Vec<Fix> = Vec::new();
    for fix in fixes {
        let is_within =
            |it: &&Fix| it.remove.iter().all(|own| fix.remove.iter().any(|other| other.origin == own.origin));
        // One that adds grants to better fixes, and closes no more than those do, says nothing new.
        let said: BTreeSet<&Party> = kept.iter().filter(is_within).flat_map(|it| &it.closes).collect();
        if said.len() < fix.closes.len() {
            kept.push(fix);
        }
    }
    kept
}

fn routes_without(
    graph: &Graph<'_>,
    scope: &Scope<'_>,
    target: &Target,
    removed: Vec<Origin>,
    sources: Vec<Source>,
) -> Vec<Route> {
    let options = Options { deployment: Some(graph.side.deployment), removed: &removed, ..Options::default() };
    let side = Side::new(graph.space, graph.estate, &options);
    Graph::new(&side, scope).grow(sources).routes_to(target)
}

//! The few removals that close the most, for cluster-admin and for each target of `--to`.

use indexmap::IndexSet;
use keelgate_analysis::graph::{Graph, Route, Scope, Target};
use keelgate_analysis::query::fix::{self, Fix};
use keelgate_analysis::space::{EXHAUSTED, Evidence, Origin};
use serde::Serialize;

use super::Sides;
use super::tables::Tables;
use crate::output;

/// More would no longer be a place to start.
const MAX_CHANGES: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Changes {
    target: usize,
    /// The best first. Each holds by itself.
    items: Vec<Change>,
    /// The budget ran out, so there may be better ones.
    is_incomplete: bool,
}

#[derive(Serialize)]
struct Change {
    remove: Vec<Removal>,
    closes: Vec<usize>,
}

#[derive(Serialize)]
struct Removal {
    citation: usize,
    /// The user or role whose policy it is in.
    owner: Option<String>,
}

pub(super) fn new((graphs, sides): (&[Graph<'_>], &Sides), asked: &[Target], tables: &mut Tables) -> Vec<Changes> {
    let targets: IndexSet<&Target> = asked.iter().chain([&Target::ClusterAdmin]).collect();
    let of_target = |target: &Target| {
        let items = best(graphs, target).iter().map(|fix| Change::new(fix, tables)).collect();
        let is_incomplete = sides.check_budget().is_err();
        Changes { target: tables.target_names.add(target.to_string()), items, is_incomplete }
    };
    let all: Vec<Changes> = targets.into_iter().map(of_target).collect();
    if all.iter().any(|it| it.is_incomplete) {
        output::warning(format_args!("there may be better changes than the page suggests: {EXHAUSTED}"));
    }
    all
}

/// The best fixes of the first alternative, as far as they hold in all.
fn best(graphs: &[Graph<'_>], target: &Target) -> Vec<Fix> {
    let Some((first, others)) = graphs.split_first() else { return Vec::new() };
    let scope = Scope { targets: std::slice::from_ref(target), ..Scope::default() };
    let confirmed = |mut fix: Fix| {
        others.iter().for_each(|graph| fix.confirm(graph, &scope, target));
        Some(fix).filter(|it| !it.closes.is_empty())
    };
    let found = fix::fixes(first, &scope, target, &Route::without_repeats(first.routes_to(target)));
    found.into_iter().filter_map(confirmed).take(MAX_CHANGES).collect()
}

impl Change {
    fn new(fix: &Fix, tables: &mut Tables) -> Self {
        let mut removal = |grant: &Evidence| Removal {
            citation: tables.citation(&grant.text, grant.location.as_ref()),
            owner: match &grant.origin {
                Some(Origin::Statement { principal, .. }) if !principal.is_empty() => Some(principal.clone()),
                _ => None,
            },
        };
        let remove = fix.remove.iter().map(&mut removal).collect();
        Self { remove, closes: fix.closes.iter().map(|it| tables.party(it, &[])).collect() }
    }
}

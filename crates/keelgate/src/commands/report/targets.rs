//! The targets whose sources the page can find.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use keelgate_access::policy::Effect;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::graph::{Graph, Target};
use serde::Serialize;

use super::limit::{Limit, Limited};
use super::tables::Tables;

/// They are the first of the table of targets' names, in the same order.
#[derive(Serialize)]
pub(super) struct Targets {
    #[serde(flatten)]
    list: Limited<Described>,
    /// Those that `--to` names.
    asked: Vec<usize>,
}

/// Its family, and why finding no route proves nothing, if that is so.
#[derive(Serialize)]
struct Described(Family, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Family {
    Cluster,
    #[serde(rename = "AWS")]
    Aws,
    Secrets,
    #[serde(rename = "Role")]
    Roles,
}

impl Family {
    fn of(target: &Target) -> Self {
        match target {
            Target::Aws(..) => Self::Aws,
            Target::Secret { .. } => Self::Secrets,
            Target::Role(_) => Self::Roles,
            _ => Self::Cluster,
        }
    }
}

/// The namespaces, and patterns of them, in which an Allow rule gives rights. No object of the inputs need be in one.
pub(super) fn namespaces_of_allows(estates: &Estates) -> BTreeSet<String> {
    let rules = estates.all().flat_map(|it| &it.estate.model.policies).flat_map(|policy| &policy.rules);
    let fields = rules.filter(|rule| rule.effect == Effect::Allow).flat_map(|rule| rule.matcher.given_fields());
    let names = fields.filter(|(field, _)| *field == "namespaces").flat_map(|(_, patterns)| patterns);
    names.filter(|name| !["", "*"].contains(name)).map(str::to_owned).collect()
}

/// cluster-admin and the targets that were asked for, and then as many of the named ones as the limit has room for.
pub(super) fn choose(asked: &[Target], mut named: Vec<Target>, limit: &Limit) -> Limited<Target> {
    let mut seen = HashSet::new();
    let mut first = [&[Target::ClusterAdmin], asked].concat();
    first.retain(|target| seen.insert(target.to_string()));
    named.retain(|target| seen.insert(target.to_string()));
    // The families take turns, so that a long one does not crowd out the others.
    let mut turns: BTreeMap<Family, usize> = BTreeMap::new();
    named.sort_by_cached_key(|target| *turns.entry(Family::of(target)).and_modify(|turn| *turn += 1).or_default());
    limit.cut_sparing(first.len(), [first, named].concat())
}

impl Targets {
    /// Must come before anything else names a target in the tables.
    pub(super) fn new(
        (estates, graphs): (&Estates, &[Graph<'_>]),
        asked: &[Target],
        chosen: &Limited<Target>,
        tables: &mut Tables,
    ) -> Self {
        let describe = |target: &Target| {
            tables.target_names.add(target.to_string());
            let blind = graphs.iter().find_map(|graph| graph.is_blind_to(Some(target)));
            Described(Family::of(target), blind.or_else(|| estates.untried.clone()).map(|it| tables.text(&it)))
        };
        let list = Limited { items: chosen.items.iter().map(describe).collect(), omitted: chosen.omitted };
        Self { list, asked: asked.iter().map(|target| tables.target_names.add(target.to_string())).collect() }
    }
}

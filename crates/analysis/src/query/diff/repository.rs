//! The diff of two repositories: each cluster with its own counterpart, and what is unread in either.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use keelgate_access::rbac::{ObjectName, Rule};
use keelgate_document::{Bearing, Place, Tree, Turn, Unread};

use super::{Change, Diff};
use crate::Deployment;
use crate::estate::gather::{Pair, Pairs};

impl Diff {
    /// Compares every pair. `deployment` outweighs what their inputs say.
    pub fn of(pairs: &Pairs<'_>, deployment: Option<Deployment>) -> Self {
        let Some((first, others)) = pairs.all.split_first() else { return Self::default() };
        let between = |Pair { estates: [before, after], .. }: &Pair| Self::between(before, after, deployment);
        let mut diff = between(first);
        if !others.is_empty() || !first.places.is_empty() {
            let (mut gained, mut lost) = (Joined::default(), Joined::default());
            gained.add(std::mem::take(&mut diff.gained), first);
            lost.add(std::mem::take(&mut diff.lost), first);
            for pair in others {
                let own = between(pair);
                gained.add(own.gained, pair);
                lost.add(own.lost, pair);
                diff.administrators_paths = diff.administrators_paths.max(own.administrators_paths);
            }
            (diff.gained, diff.lost) = (gained.finish(), lost.finish());
        }
        diff.compare_unread(unread_of(pairs), pairs.trees);
        let mut seen = HashSet::new();
        diff.gained.extend(
            pairs
                .all
                .iter()
                .filter(|it| !it.is_partial)
                .flat_map(widened_roles)
                .filter(|it| seen.insert(it.reason.clone())),
        );
        diff.gained.extend(new_git_sources(pairs.trees).into_iter().chain(changed_trust(pairs.trees)));
        let untried = pairs.untried.clone().filter(|_| diff.gained.is_empty());
        diff.gained.extend(untried.map(|reason| Change::unsettled("the inputs".into(), reason)));
        diff
    }

    /// Reports unread inputs. One that is new or has changed may grant anything. So may the removal of one that could
    /// have held a Deny or a chart's values.
    fn compare_unread(&mut self, [before, after]: [Vec<&Unread>; 2], trees: [&Tree; 2]) {
        // An unread input is identified by its content and its folder, since another folder may be another cluster. The
        // folder counts only if both sides have it, because otherwise it may just have been renamed.
        let [old_homes, new_homes] = trees.map(Tree::homes);
        let identity = |unread: &Unread| {
            let is_kept = old_homes.contains(unread.place.home()) && new_homes.contains(unread.place.home());
            let steps = unread.place.home().iter().filter(|step| is_kept || matches!(step, Turn::Through(_)));
            (is_kept, steps.cloned().collect::<Vec<_>>(), unread.digest)
        };
        let [earlier, later] = [&before, &after].map(|all| all.iter().copied().map(identity).collect::<HashSet<_>>());
        let (unchanged, changed): (Vec<&Unread>, Vec<&Unread>) =
            after.into_iter().partition(|it| earlier.contains(&identity(it)));
        self.unchanged_unread =
            unchanged.iter().map(|it| (&it.problem.location, &it.problem.message)).collect::<HashSet<_>>().len();
        let successors: HashSet<(&Place, &str)> = changed.iter().map(|it| (&*it.place, it.what.as_str())).collect();
        let gone = before
            .into_iter()
            .filter(|it| !later.contains(&identity(it)) && !successors.contains(&(&*it.place, it.what.as_str())));
        let (may_give, others): (Vec<&Unread>, Vec<&Unread>) =
            gone.partition(|it| it.bearing == Bearing::Anything || it.holds_values);
        self.gained.extend(rows(changed.into_iter().chain(may_give)));
        self.lost.extend(rows(others.into_iter()));
    }
}

/// The unread inputs of each side. All pairs have the same, except for workloads whose names matter in only some.
fn unread_of<'p>(pairs: &'p Pairs<'_>) -> [Vec<&'p Unread>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    for (position, pair) in pairs.all.iter().enumerate() {
        let is_new = |it: &&Unread| position == 0 || matches!(it.bearing, Bearing::WorkloadName(_));
        sides.iter_mut().zip(&pair.estates).for_each(|(side, estate)| side.extend(estate.unread.iter().filter(is_new)));
    }
    sides
}

/// A role that now allows more, while a binding of it is unread.
fn widened_roles(Pair { estates: [before, after], .. }: &Pair) -> impl Iterator<Item = Change> {
    let text =
        |(_, it): (_, &Rule)| format!("{:?}", (&it.verbs, &it.api_groups, &it.resources, &it.resource_names, &it.urls));
    let is_wider = move |role: &&ObjectName| {
        let known: HashSet<String> = before.model.rbac.rules_of(role).map(text).collect();
        after.model.rbac.rules_of(role).any(|it| !known.contains(&text(it)))
    };
    after.unread.iter().filter_map(move |unread| {
        let Bearing::Grants(limits) = &unread.bearing else { return None };
        let name = limits.cluster_role.as_ref().or(limits.namespaced_role.as_ref())?;
        let is_bound = |role: &&ObjectName| {
            role.name == *name
                && role.is_cluster_wide() == limits.cluster_role.is_some()
                && (role.is_cluster_wide() || limits.namespace.as_ref().is_none_or(|it| *it == role.namespace))
        };
        let role = after.model.rbac.roles().iter().map(|it| &it.id).filter(is_bound).find(is_wider)?;
        Some(Change::unsettled(role.describe("Role"), format!("its binding is unread: {}", unread.sentence())))
    })
}

/// An authority or a webhook's kubeconfig that both sides have, with other content.
fn changed_trust([before, after]: [&Tree; 2]) -> impl Iterator<Item = Change> {
    let known: HashMap<&str, _> = before.trusted.iter().map(|it| (it.key.as_str(), it.digest)).collect();
    let changed =
        after.trusted.iter().filter(move |it| known.get(it.key.as_str()).is_some_and(|was| *was != it.digest));
    changed
        .map(|it| Change::unsettled(it.name.to_string(), "it may let others in, or name another server to ask".into()))
}

/// One row for each, however many overlays it is part of.
fn rows<'u>(unread: impl Iterator<Item = &'u Unread>) -> impl Iterator<Item = Change> {
    let mut rows: IndexMap<String, Change> = IndexMap::new();
    for it in unread {
        let part = if it.what.starts_with("the ") {
            format!("{} at {}", it.what, it.problem.location)
        } else {
            it.what.clone()
        };
        let row =
            rows.entry(it.sentence()).or_insert_with(|| Change::unsettled(part, format!("unread: {}", it.sentence())));
        let is_elsewhere = it.place.steps.iter().any(|step| matches!(step, Turn::Through(_)));
        let place = Place::describe("", it.place.home());
        row.places
            .extend((is_elsewhere && !it.place.home().is_empty() && !row.places.contains(&place)).then_some(place));
    }
    rows.into_values()
}

/// Reports GitOps sources whose URL or revision has changed. Only the checkout was compared, and the cluster will now
/// get something else.
fn new_git_sources([before, after]: [&Tree; 2]) -> Vec<Change> {
    let known: HashSet<&str> = before.git_sources.iter().map(|it| it.source.as_str()).collect();
    let mut by_user: HashMap<&Place, HashSet<&str>> = HashMap::new();
    before.git_sources.iter().for_each(|it| _ = by_user.entry(&it.place).or_default().insert(&it.source));
    let mut seen = HashSet::new();
    let new = after.git_sources.iter().filter(|it| {
        (!known.is_empty() || !it.is_a_remote) && !by_user.get(&it.place).unwrap_or(&known).contains(it.source.as_str())
    });
    new.filter(|it| seen.insert(&it.source))
        .map(|it| {
            let reason = format!(
                "{}: it now deploys from {}, and only the files that are here were compared",
                it.location, it.source
            );
            Change::unsettled(format!("the source of {}", it.user), reason)
        })
        .collect()
}

/// The rows of several pairs without repeats. Each row has two lists of places: from the pairs that leave out other
/// clusters' folders, and from those that do not.
#[derive(Default)]
struct Joined(IndexMap<String, (Change, [Vec<String>; 2])>);

impl Joined {
    fn add(&mut self, changes: Vec<Change>, pair: &Pair) {
        for change in changes {
            let key = format!("{} {:?} {:?}", change.fingerprint(), change.from, change.until);
            let (_, [of_partial, of_whole]) = self.0.entry(key).or_insert((change, Default::default()));
            if pair.is_partial { of_partial } else { of_whole }.extend(pair.places.iter().cloned());
        }
    }

    fn finish(self) -> Vec<Change> {
        let finish = |(change, [of_partial, of_whole]): (Change, [Vec<String>; 2])| {
            let mut all = if of_partial.is_empty() { of_whole } else { of_partial };
            all.sort();
            all.dedup();
            // A folder is dropped from the list if a folder inside it is listed too.
            let is_above = |place: &String| {
                all.iter().any(|it| it.strip_prefix(place.as_str()).is_some_and(|rest| rest.starts_with(['/', ' '])))
            };
            Change { places: all.iter().filter(|it| !is_above(it)).cloned().collect(), ..change }
        };
        self.0.into_values().map(finish).collect()
    }
}

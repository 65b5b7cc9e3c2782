//! Tells which inputs may be for only one cluster of a repository, so that one cluster's Deny hides nothing of another.
//!
//! Folders of the same name are taken to be for the same cluster wherever they lie, as `rbac/prod` and `policies/prod`.

use std::collections::{BTreeSet, HashSet};

use keelgate_document::{Input, Origin, Turn};

use super::inventory::{Category, Entry, Inventory};

/// The folders in which people keep one folder for each cluster.
const PARENTS: [&str; 5] = ["clusters", "overlays", "envs", "environments", "regions"];

pub(super) struct Clusters<'t> {
    /// The steps to each server's folder, if there are several.
    servers: HashSet<&'t [Turn]>,
}

impl<'t> Clusters<'t> {
    pub(super) fn of(inventories: &[&Inventory<'_, 't>]) -> Self {
        let entries = inventories.iter().flat_map(|it| &it.entries);
        let configs = entries.filter(|it| it.category == Category::Local && it.input.text.contains("policyFiles"));
        let servers: HashSet<&[Turn]> = configs.map(|it| it.input.place.home()).collect();
        Self { servers: if servers.len() > 1 { servers } else { HashSet::new() } }
    }

    /// The steps on the way to an input that name a cluster.
    fn of_input<'i>(&self, input: &'i Input) -> impl Iterator<Item = &'i Turn> {
        let steps = &input.place.steps;
        let is_server = move |at: usize| steps.get(..=at).is_some_and(|it| self.servers.contains(it));
        steps.iter().enumerate().filter(move |(at, _)| names_a_cluster(steps, *at) || is_server(*at)).map(|(_, it)| it)
    }

    /// Whether an entry is for this cluster, or for all.
    pub(super) fn is_for(&self, entry: &Entry<'_>, cluster: &Turn) -> bool {
        let mut own = self.of_input(entry.input).peekable();
        own.peek().is_none() || own.any(|it| it == cluster)
    }

    /// The clusters to which some restriction may not apply.
    pub(super) fn less_restricted(&self, inventories: &[&Inventory<'_, 't>]) -> BTreeSet<&'t Turn> {
        let restrictions: Vec<&Entry<'_>> = inventories.iter().flat_map(|it| it.hiding_restrictions()).collect();
        if restrictions.is_empty() {
            return BTreeSet::new();
        }
        // A folder that is named `test` holds tests, unless something in it is rendered or grants.
        let grants = inventories.iter().flat_map(|it| &it.entries).filter(|it| it.category == Category::Grant);
        let is_deployed = |input: &&Input| {
            matches!(input.origin, Origin::Rendered | Origin::Deployed)
                || !input.place.steps.iter().any(|step| matches!(step, Turn::Path(name) if name.starts_with("test")))
        };
        let inputs = inventories.iter().flat_map(|it| it.trees()).flat_map(|tree| &tree.inputs).filter(is_deployed);
        let mut names: BTreeSet<&Turn> =
            inputs.chain(grants.map(|it| it.input)).flat_map(|it| self.of_input(it)).collect();
        names.retain(|name| restrictions.iter().any(|it| !self.is_for(it, name)));
        names
    }
}

/// Whether a path alone shows that an input is for one cluster.
pub(super) fn is_of_one(input: &Input) -> bool {
    (0..input.place.steps.len()).any(|at| names_a_cluster(&input.place.steps, at))
}

/// A file's name does not count: `prod-secrets.yaml` says what it is about, and not where it goes.
fn names_a_cluster(steps: &[Turn], at: usize) -> bool {
    let is_destination = |step: &Turn| matches!(step, Turn::Through(name) if name.starts_with("cluster "));
    let parent = at.checked_sub(1).and_then(|it| steps.get(it));
    let is_folder = steps.get(at + 1).is_some_and(|next| matches!(next, Turn::Path(_)) || is_destination(next));
    match steps.get(at) {
        Some(step @ Turn::Path(name)) if is_folder => {
            let is_listed = matches!(parent, Some(Turn::Path(parent)) if PARENTS.contains(&parent.as_str()));
            let is_shared = ["base", "common", "shared", "all"].contains(&name.trim_start_matches('_'));
            step.is_environment() || (is_listed && !is_shared)
        }
        step => step.is_some_and(is_destination),
    }
}

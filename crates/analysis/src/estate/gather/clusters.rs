//! Tells which inputs may be for only one cluster of a repository, so that one cluster's Deny hides nothing of another.
//!
//! The folders on the way to an input say something about its cluster, such as the environment or the region. An input
//! is for every cluster that it does not contradict. So `policies/prod` is for `rbac/prod/eu`, and not for `rbac/staging`.

use std::collections::{BTreeSet, HashMap, HashSet};

use keelgate_document::{Input, Origin, Place, Turn};

use super::inventory::{Category, Entry, Inventory};

/// The folders in which people keep one folder for each cluster.
const PARENTS: [&str; 5] = ["clusters", "overlays", "envs", "environments", "regions"];
/// The folder in which they keep one for each namespace, such as `shop-prod`, of a single cluster.
const NAMESPACES: &str = "namespaces";
const SHARED: [&str; 4] = ["base", "common", "shared", "all"];
const REGIONS: [&str; 12] =
    ["us", "eu", "uk", "ap", "apac", "emea", "asia", "europe", "east", "west", "north", "south"];

/// A respect in which clusters differ. Only two names of the same aspect can contradict each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Aspect {
    Environment,
    Region,
    /// The folder within this one of [`PARENTS`].
    Within(&'static str),
    /// Where an Argo CD Application or Flux sends it.
    Destination,
    /// The folder of a Config, if there are several Configs.
    ServerFolder,
    /// The Config that lists it, likewise.
    Server,
}

/// What a path says about the cluster that an input is for.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cluster(Vec<(Aspect, String)>);

impl Cluster {
    /// `servers` are the steps to the Configs, and `homes` those to their folders.
    fn of(place: &Place, servers: &HashSet<&[Turn]>, homes: &HashSet<&[Turn]>) -> Self {
        let (steps, mut names) = (&place.steps, Vec::new());
        let is_destination = |step: &Turn| matches!(step, Turn::Through(name) if name.starts_with("cluster "));
        for (at, step) in steps.iter().enumerate() {
            let (way, Turn::Path(name) | Turn::Through(name)) = (steps.get(..=at).unwrap_or_default(), step) else {
                continue;
            };
            // A file's name does not count: `prod-secrets.yaml` says what it is about, and not where it goes.
            let is_folder = matches!(step, Turn::Path(_))
                && steps.get(at + 1).is_some_and(|next| matches!(next, Turn::Path(_)) || is_destination(next));
            let is_in = |parent: &&str| matches!(way, [.., Turn::Path(own), _] if own == parent);
            let parent = PARENTS.into_iter().find(is_in).filter(|_| !SHARED.contains(&name.trim_start_matches('_')));
            let of_folder = [
                step.is_environment().then_some(Aspect::Environment),
                words(name).any(|word| REGIONS.contains(&word)).then_some(Aspect::Region),
                parent.map(Aspect::Within),
            ];
            let aspects = of_folder.into_iter().flatten().filter(|_| is_folder && !is_in(&NAMESPACES));
            let aspects = aspects.chain(is_destination(step).then_some(Aspect::Destination));
            names.extend(aspects.map(|aspect| (aspect, name.clone())));
            let of_servers = [(Aspect::ServerFolder, homes), (Aspect::Server, servers)].into_iter();
            names.extend(of_servers.filter(|(_, all)| all.contains(way)).map(|(it, _)| (it, Place::describe("", way))));
        }
        Self(names)
    }

    /// Whether a path alone shows that an input is for only some clusters.
    pub(super) fn is_named_by(place: &Place) -> bool {
        !Self::of(place, &HashSet::new(), &HashSet::new()).0.is_empty()
    }

    /// Whether what is for `other` is for this cluster too.
    fn takes(&self, other: &Self) -> bool {
        other.0.iter().all(|(aspect, name)| {
            let mut own = self.0.iter().filter(|(it, _)| it == aspect).peekable();
            own.peek().is_none() || own.any(|(_, own)| own == name || is_part_of(*aspect, name, own))
        })
    }

    /// Such as `prod/eu`.
    pub(super) fn name(&self) -> String {
        let server = self.0.iter().rfind(|(aspect, _)| *aspect >= Aspect::ServerFolder);
        let mut names: Vec<&str> = self.0.iter().map(|(_, name)| name.as_str()).collect();
        names.dedup();
        server.map_or_else(|| names.join("/"), |(_, name)| name.clone())
    }

    pub(super) fn has_folder(&self, step: &Turn) -> bool {
        matches!(step, Turn::Path(name) | Turn::Through(name) if self.0.iter().any(|(_, own)| own == name))
    }
}

/// The words of a folder's name, with one spelling for each environment.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '_', '.']).map(|word| match word {
        "production" => "prod",
        "stage" | "stg" => "staging",
        "development" => "dev",
        other => other,
    })
}

/// Whether a name stands for some clusters that `whole` is one of, as `production` does for `prod-eu`.
fn is_part_of(aspect: Aspect, name: &str, whole: &str) -> bool {
    matches!(aspect, Aspect::Environment | Aspect::Region) && words(name).all(|word| words(whole).any(|it| it == word))
}

/// The clusters of some inventories.
#[derive(Default)]
pub(super) struct Clusters<'t> {
    of_places: HashMap<&'t Place, Cluster>,
    /// Those to which some restriction does not apply.
    pub(super) less_restricted: BTreeSet<Cluster>,
}

impl<'t> Clusters<'t> {
    pub(super) fn of(inventories: &[&Inventory<'_, 't>]) -> Self {
        let restrictions: HashSet<&Place> =
            inventories.iter().flat_map(|it| it.hiding_restrictions()).map(|it| &*it.input.place).collect();
        if restrictions.is_empty() {
            return Self::default();
        }
        let entries = || inventories.iter().flat_map(|it| &it.entries);
        let configs = entries().filter(|it| it.category == Category::Local && it.input.text.contains("policyFiles"));
        let mut configs: HashSet<&Place> = configs.map(|it| &*it.input.place).collect();
        if configs.len() == 1 {
            configs.clear();
        }
        let (servers, homes) = configs.iter().map(|it| (it.steps.as_slice(), it.home())).unzip();
        let inputs = || inventories.iter().flat_map(|it| it.trees()).flat_map(|tree| &tree.inputs);
        let of_places: HashMap<&Place, Cluster> =
            inputs().map(|it| (&*it.place, Cluster::of(&it.place, &servers, &homes))).collect();

        // A folder that is named `test` holds tests, unless something in it is rendered or grants.
        let is_deployed = |input: &&Input| {
            let is_test = input.place.steps.iter().any(|it| matches!(it, Turn::Path(name) if name.starts_with("test")));
            matches!(input.origin, Origin::Rendered | Origin::Deployed)
                || (!is_test && input.text.contains("apiVersion"))
        };
        let deployed = inputs()
            .filter(is_deployed)
            .chain(entries().filter(|it| it.category == Category::Grant).map(|it| it.input));
        let restricted: BTreeSet<&Cluster> = restrictions.iter().filter_map(|it| of_places.get(it)).collect();
        let all: BTreeSet<&Cluster> = deployed.filter_map(|it| of_places.get(&*it.place)).collect();
        let less_restricted =
            all.into_iter().filter(|own| restricted.iter().any(|it| !own.takes(it))).cloned().collect();
        Self { of_places, less_restricted }
    }

    /// Whether an entry is for this cluster, among others.
    pub(super) fn is_for(&self, entry: &Entry<'_>, cluster: &Cluster) -> bool {
        self.of_places.get(&*entry.input.place).is_none_or(|own| cluster.takes(own))
    }
}

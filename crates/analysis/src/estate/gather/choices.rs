//! Finds where a repository forks into alternatives, such as `staging/` and `prod/` that define the same role
//! differently, and picks the combinations of them that are analysed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use keelgate_document::{Origin, Turn};

use super::are_neighbours;
use super::clusters::{Cluster, Clusters};
use super::inventory::{Category, Entry, Inventory};

/// The most combinations that are all tried. A single fork may have more options, and then each is.
const MAX_COMBINATIONS: usize = 32;

/// Folders or files side by side that define the same objects.
struct Fork {
    parent: Vec<Turn>,
    options: Vec<Turn>,
}

/// Groups of folders or files that may be alternatives, by the path to them.
type Rivals<'e> = BTreeMap<&'e [Turn], Vec<BTreeSet<&'e Turn>>>;

/// For each fork, the position of the option that is taken.
pub(super) type Choice = Vec<usize>;

/// Which objects count, besides the definitions that a choice selects.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum View<'e> {
    /// Everything else, even in the folders that were not chosen, since those may be parts of the same cluster.
    Together,
    /// Nothing from the folders that were not chosen, since those may be other clusters.
    Apart,
    /// Only what is for this cluster, or for all.
    Only(&'e Cluster),
    /// One overlay, chart or cluster by itself. From the tree `tree` it keeps only what is rendered or deployed from
    /// `homes`, the plain files in `files`, and all roles.
    Home { tree: usize, homes: Vec<&'e [Turn]>, files: HashSet<&'e [Turn]> },
}

pub(super) struct Choices<'t> {
    clusters: Clusters<'t>,
    forks: Vec<Fork>,
    /// For the path of each option, the index of its fork and its index in that fork.
    options: HashMap<Vec<Turn>, (usize, usize)>,
    /// The choices to try. There is always at least one.
    pub(super) all: Vec<Choice>,
    is_complete: bool,
}

impl<'t> Choices<'t> {
    /// Finds the forks. A diff also passes the entries that `changed`. Folders then count as alternatives even if they
    /// hold identical copies of a role or a binding, or are named like environments. Without that, copying a binding
    /// from staging to production would show no gain. Outside a diff, folders with copies of a binding count if one
    /// holds a restriction, which would otherwise hide what the others allow.
    pub(super) fn new(inventories: &[&Inventory<'_, 't>], changed: Option<&[&Entry<'_>]>) -> Self {
        let changed_keys: HashSet<&[String; 3]> =
            changed.iter().copied().flatten().filter_map(|it| it.key.as_ref()).collect();
        // Overlays share their bases, so there only a copy that is new or changed counts.
        let is_copy = |it: &Entry<'_>| {
            let is_plain = matches!(it.input.origin, Origin::Found | Origin::Unlisted);
            let is_changed =
                it.category == Category::Role && it.key.as_ref().is_some_and(|key| changed_keys.contains(key));
            changed.is_some() && matches!(it.category, Category::Grant | Category::Role) && (is_plain || is_changed)
        };
        let (mut rivals, mut alike) = (Rivals::new(), Rivals::new());
        // A diff compares each cluster without the others anyway.
        let restrictions = inventories.iter().filter(|_| changed.is_none()).flat_map(|it| it.hiding_restrictions());
        let restrictions: Vec<&Entry<'_>> = restrictions.collect();
        for inventory in inventories {
            let mut by_key: HashMap<&[String; 3], Vec<&Entry<'_>>> = HashMap::new();
            for (key, entry) in inventory.entries.iter().filter_map(|entry| Some((entry.key.as_ref()?, entry))) {
                let definitions = by_key.entry(key).or_default();
                // A later tree settles the matter.
                if definitions.last().is_some_and(|last| last.tree < entry.tree) {
                    definitions.clear();
                }
                definitions.push(entry);
            }
            for mut definitions in by_key.into_values().filter(|all| all.len() > 1) {
                definitions.sort_by(|a, b| a.path.cmp(&b.path));
                find_rivals(&definitions, 0, &is_copy, &mut rivals);
                if !restrictions.is_empty() {
                    let is_built = |it: &Entry<'_>| matches!(it.input.origin, Origin::Rendered | Origin::Deployed);
                    find_rivals(&definitions, 0, &|it| it.category == Category::Grant && is_built(it), &mut alike);
                }
            }
        }
        let paths = inventories.iter().flat_map(|it| &it.entries).map(|it| it.path.as_slice());
        for (parent, options) in environments(paths.filter(|_| changed.is_some())) {
            alike.entry(parent).or_default().push(options);
        }
        let telling = changed.unwrap_or(&restrictions);
        for (parent, mut groups) in alike {
            let below = telling.iter().filter(|it| it.path.starts_with(parent));
            let taken: HashSet<&Turn> = below.filter_map(|it| it.file().get(parent.len())).collect();
            groups.retain(|options| options.iter().any(|it| taken.contains(it)));
            if !groups.is_empty() {
                rivals.entry(parent).or_default().extend(groups);
            }
        }
        let of_parent = |(parent, groups): (&[Turn], Vec<BTreeSet<&Turn>>)| {
            let fork = |options: BTreeSet<&Turn>| Fork {
                parent: parent.to_vec(),
                options: options.into_iter().cloned().collect(),
            };
            joined(groups, 1).into_iter().map(fork).collect::<Vec<_>>()
        };
        let forks: Vec<Fork> = rivals.into_iter().flat_map(of_parent).collect();
        let paths = forks.iter().enumerate().flat_map(|(number, fork)| {
            (0..fork.options.len()).map(move |option| (fork.path(option), (number, option)))
        });
        let clusters = Clusters::of(inventories);
        let mut choices = Self { clusters, options: paths.collect(), forks, all: Vec::new(), is_complete: true };
        choices.combine();
        choices.cover();
        choices
    }

    /// Forks with the same names, such as each application's `staging` and `prod`, are taken to go together.
    fn combine(&mut self) {
        let axes = joined(self.forks.iter().map(|fork| fork.options.iter().collect()).collect(), 2);
        let widest = axes.iter().map(BTreeSet::len).max().unwrap_or_default();
        let count = axes.iter().try_fold(1_usize, |count, axis| count.checked_mul(axis.len()));
        let count = count.filter(|count| *count <= MAX_COMBINATIONS.max(widest));
        self.is_complete = count.is_some();
        let axis_of: Vec<_> = self
            .forks
            .iter()
            .map(|fork| axes.iter().position(|axis| fork.options.iter().all(|it| axis.contains(it))))
            .collect();
        let choice = |mut number: usize| {
            let name = |axis: &BTreeSet<&'_ Turn>| {
                let name = axis.iter().nth(number % axis.len()).copied().cloned();
                number /= if count.is_some() { axis.len() } else { 1 };
                name
            };
            let names: Vec<Option<Turn>> = axes.iter().map(name).collect();
            let pick =
                |(fork, axis): (&Fork, &Option<usize>)| fork.options.binary_search(names.get((*axis)?)?.as_ref()?).ok();
            self.forks.iter().zip(&axis_of).map(|it| pick(it).unwrap_or_default()).collect()
        };
        self.all = (0..count.unwrap_or(widest)).map(choice).collect();
    }

    /// Adds choices until each option is taken together with all the options on the way to it.
    fn cover(&mut self) {
        let mut ways: Vec<Vec<(usize, usize)>> = self.options.keys().map(|path| self.along(path).collect()).collect();
        ways.sort();
        ways.retain(|way| !self.all.iter().any(|choice| takes(choice, way.iter().copied())));
        while !ways.is_empty() {
            let mut picks: HashMap<usize, usize> = HashMap::new();
            ways.retain(|way| {
                let fits = way.iter().all(|(fork, option)| picks.get(fork).is_none_or(|it| it == option));
                picks.extend(way.iter().copied().filter(|_| fits));
                !fits
            });
            self.all.push((0..self.forks.len()).map(|fork| picks.get(&fork).copied().unwrap_or_default()).collect());
        }
    }

    /// The forks that a path goes through, each with the option that it takes.
    fn along<'a>(&'a self, path: &'a [Turn]) -> impl Iterator<Item = (usize, usize)> + 'a {
        (1..=path.len()).filter_map(|length| self.options.get(path.get(..length)?).copied())
    }

    pub(super) fn leads_to(&self, choice: &Choice, entry: &Entry<'_>) -> bool {
        takes(choice, self.along(&entry.path))
    }

    pub(super) fn is_in_a_fork(&self, entry: &Entry<'_>) -> bool {
        self.along(entry.file()).next().is_some()
    }

    /// The path of each option that a choice takes, less those inside a folder that it does not.
    pub(super) fn picks<'a>(&'a self, choice: &'a Choice) -> impl Iterator<Item = Vec<Turn>> + 'a {
        self.forks
            .iter()
            .zip(choice)
            .map(|(fork, option)| fork.path(*option))
            .filter(|path| takes(choice, self.along(path)))
    }

    pub(super) fn views_of_clusters(&self) -> impl Iterator<Item = View<'_>> {
        self.clusters.less_restricted.iter().map(View::Only)
    }

    /// The choices to try in a view. For one cluster those that pick it are enough, if there are any.
    pub(super) fn in_view(&self, view: &View<'_>) -> Vec<&Choice> {
        let picks_it = |choice: &&Choice| match view {
            View::Only(cluster) => self.picks(choice).any(|path| path.last().is_some_and(|it| cluster.has_folder(it))),
            _ => true,
        };
        let found: Vec<&Choice> = self.all.iter().filter(picks_it).collect();
        if found.is_empty() { self.all.iter().collect() } else { found }
    }

    /// Says so if not all combinations are tried.
    pub(super) fn untried(&self, name: impl Fn(&[Turn]) -> String) -> Option<String> {
        let fork = self.forks.first().filter(|_| !self.is_complete)?;
        Some(format!(
            "the inputs have alternatives in {} places, such as {} and {}, and not every combination of them was tried: name one cluster's folder",
            self.forks.len(),
            name(&fork.path(0)),
            name(&fork.path(1)),
        ))
    }

    /// The entries that count, in the order read, with one definition of each object for each tree.
    pub(super) fn select<'c>(
        &self,
        inventory: &'c Inventory<'_, 't>,
        choice: &Choice,
        view: &View<'_>,
    ) -> Vec<&'c Entry<'t>> {
        let is_taken = |entry: &Entry<'_>| takes(choice, self.along(entry.file()));
        let counts = |entry: &&Entry<'_>| match view {
            View::Only(cluster) if entry.category != Category::Role && !self.clusters.is_for(entry, cluster) => false,
            _ if entry.category == Category::Local => is_taken(entry),
            View::Together | View::Only(_) => true,
            View::Apart => is_taken(entry),
            View::Home { tree, homes, files } => match entry.input.origin {
                _ if entry.tree != *tree => true,
                Origin::Rendered | Origin::Deployed if homes.contains(&entry.input.place.home()) => true,
                // A role gives nothing by itself, and one overlay often binds what another defines.
                _ if entry.category == Category::Role => true,
                Origin::Rendered | Origin::Deployed => false,
                _ if matches!(entry.category, Category::Restriction | Category::Context) => is_taken(entry),
                _ => files.contains(entry.input.place.steps.as_slice()) && is_taken(entry),
            },
        };
        let counted: Vec<&Entry<'_>> = inventory.entries.iter().filter(counts).collect();
        // Of an object's definitions, the one is kept whose path follows the chosen options the longest.
        let rank = |entry: &Entry<'_>| {
            self.along(&entry.path)
                .map(|(fork, option)| choice.get(fork) != Some(&option))
                .chain([false])
                .collect::<Vec<_>>()
        };
        let mut best: HashMap<(usize, &[String; 3]), &Entry<'_>> = HashMap::new();
        for (key, entry) in counted.iter().filter_map(|entry| Some((entry.key.as_ref()?, *entry))) {
            let known = best.entry((entry.tree, key)).or_insert(entry);
            if !std::ptr::eq(*known, entry) && is_better(&rank(entry), &rank(known)) {
                *known = entry;
            }
        }
        let is_kept = |entry: &&Entry<'_>| {
            let Some((key, chosen)) = entry.key.as_ref().and_then(|key| Some((key, *best.get(&(entry.tree, key))?)))
            else {
                return true;
            };
            // A server would read both files of one folder, and refuse them.
            let is_refused = || {
                entry.category == Category::Restriction
                    && key.first().is_some_and(|kind| kind != "Namespace")
                    && are_neighbours(&entry.input.place, &chosen.input.place)
            };
            std::ptr::eq(*entry, chosen) || is_refused()
        };
        counted.into_iter().filter(is_kept).collect()
    }
}

/// Whether the first of two definitions is nearer to the choice. Each list says, for every fork on the definition's
/// path, whether it takes another option than the chosen one.
fn is_better(own: &[bool], other: &[bool]) -> bool {
    let first_miss = |misses: &[bool]| misses.iter().position(|is_miss| *is_miss).unwrap_or(usize::MAX);
    (first_miss(own), std::cmp::Reverse(own)) > (first_miss(other), std::cmp::Reverse(other))
}

fn takes(choice: &Choice, mut way: impl Iterator<Item = (usize, usize)>) -> bool {
    way.all(|(fork, option)| choice.get(fork) == Some(&option))
}

impl View<'_> {
    /// The name of its cluster, if it is about one.
    pub(super) fn cluster(&self) -> Option<String> {
        if let Self::Only(cluster) = self { Some(cluster.name()) } else { None }
    }
}

impl Fork {
    fn path(&self, option: usize) -> Vec<Turn> {
        self.parent.iter().chain(self.options.get(option)).cloned().collect()
    }
}

impl Entry<'_> {
    /// Its path up to its file. Choosing one of a file's definitions of an object must not drop the file's other
    /// objects.
    pub(super) fn file(&self) -> &[Turn] {
        self.path.split_last().map_or(&[], |(_, file)| file)
    }
}

/// Notes each step at which the paths of one object's definitions part. They are sorted, and agree before `depth`.
fn find_rivals<'e>(
    definitions: &[&'e Entry<'_>],
    depth: usize,
    is_copy: &impl Fn(&Entry<'_>) -> bool,
    rivals: &mut Rivals<'e>,
) {
    let [first, others @ ..] = definitions else { return };
    let are_rivals =
        others.iter().any(|it| it.digest != first.digest) || definitions.iter().filter(|it| is_copy(it)).count() > 1;
    let Some(parent) = first.path.get(..depth).filter(|_| are_rivals && depth < first.path.len()) else { return };
    let options: BTreeSet<&Turn> = definitions.iter().filter_map(|it| it.path.get(depth)).collect();
    if options.len() > 1 {
        rivals.entry(parent).or_default().push(options);
    }
    definitions
        .chunk_by(|a, b| a.path.get(depth) == b.path.get(depth))
        .for_each(|part| find_rivals(part, depth + 1, is_copy, rivals));
}

/// The folders and files side by side whose names say that they are environments, by the path to them.
pub(super) fn environments<'p>(paths: impl Iterator<Item = &'p [Turn]>) -> BTreeMap<&'p [Turn], BTreeSet<&'p Turn>> {
    let mut found: BTreeMap<&[Turn], BTreeSet<&Turn>> = BTreeMap::new();
    for (path, (depth, step)) in paths.flat_map(|path| path.iter().enumerate().map(move |it| (path, it))) {
        if step.is_environment() {
            found.entry(path.get(..depth).unwrap_or_default()).or_default().insert(step);
        }
    }
    found.retain(|_, options| options.len() > 1);
    found
}

/// Joins the sets that have at least `shared` members in common.
fn joined(mut sets: Vec<BTreeSet<&Turn>>, shared: usize) -> Vec<BTreeSet<&Turn>> {
    sets.sort();
    sets.dedup();
    let mut all: Vec<BTreeSet<&Turn>> = Vec::new();
    for mut set in sets {
        while let Some(position) = all.iter().position(|other| set.intersection(other).nth(shared - 1).is_some()) {
            let mut other = all.remove(position);
            if other.len() > set.len() {
                std::mem::swap(&mut set, &mut other);
            }
            set.extend(other);
        }
        all.push(set);
    }
    all.sort();
    all
}

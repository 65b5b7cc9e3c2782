//! Pairs each alternative before a change with its own counterpart after it.

use std::collections::{BTreeMap, HashSet};

use keelgate_document::{Digest, Origin, Place, Problems, Tree, Turn};

use super::Gathering;
use super::choices::{Choices, View, environments};
use super::inventory::{Entry, Inventory};
use crate::Estate;

/// One way to read the inputs, before and after.
#[derive(Debug)]
pub struct Pair {
    /// The folders in which it has the change, such as `prod`. May be empty.
    pub places: Vec<String>,
    /// It leaves out the folders of other clusters.
    pub is_partial: bool,
    /// Before and after.
    pub estates: [Estate; 2],
}

/// All that a diff must compare.
#[derive(Debug)]
pub struct Pairs<'t> {
    /// Never empty. Those whose two sides are alike are left out, but for the first.
    pub all: Vec<Pair>,
    /// The tree of each side.
    pub trees: [&'t Tree; 2],
    /// Set if something that bears on access changed, and there are too many combinations to try them all.
    pub untried: Option<String>,
}

impl<'t> Gathering<'t> {
    /// Puts each of two trees on top of what was added so far.
    pub fn pair(self, trees: [&'t Tree; 2]) -> Result<Pairs<'t>, Problems> {
        let (tree, mut before, mut after) = (self.trees.len(), self.clone(), self);
        // The change that mends a misspelt rule must get its review too.
        before.keep_dead_values();
        [&mut before, &mut after].into_iter().zip(trees).for_each(|(side, tree)| side.add(tree));
        let is_of_files = trees.iter().flat_map(|it| &it.inputs).all(|it| !has_a_home(it.origin));
        let places = trees.iter().flat_map(|it| &it.inputs).map(|it| it.place.steps.as_slice());
        if is_of_files && environments(places).is_empty() && before.plain.is_some() && after.plain.is_some() {
            let estates = [before.finish()?.first.estate, after.finish()?.first.estate];
            return Ok(Pairs {
                all: vec![Pair { places: Vec::new(), is_partial: false, estates }],
                trees,
                untried: None,
            });
        }
        (before.plain, after.plain) = (None, None);
        let inventories = [&Inventory::take(&before)?, &Inventory::take(&after)?];
        let changed = changed(inventories);
        let (choices, homes) = (Choices::new(&inventories, Some(&changed)), homes(&changed, tree, trees));

        let name = |path: &[Turn]| Place::describe("", path.get(1..).unwrap_or_default());
        let (mut all, mut seen): (Vec<Pair>, Vec<[Digest; 2]>) = Default::default();
        for view in [View::Together, View::Apart].into_iter().chain(choices.views_of_clusters()).chain(homes) {
            for choice in choices.in_view(&view) {
                let places: Vec<String> = match &view {
                    View::Home { homes, .. } => {
                        let home = homes.first().copied().unwrap_or_default();
                        let is_there = |it: &&&Entry<'_>| has_a_home(it.input.origin) && it.input.place.home() == home;
                        // One choice that leads to the home is enough, unless the home forks too.
                        if !changed.iter().filter(is_there).any(|it| choices.leads_to(choice, it)) {
                            continue;
                        }
                        Vec::from_iter((!home.is_empty()).then(|| Place::describe("", home)))
                    }
                    View::Only(_) => Vec::from_iter(view.cluster()),
                    _ => choices
                        .picks(choice)
                        .filter(|pick| changed.iter().any(|it| it.path.starts_with(pick)))
                        .map(|it| name(&it))
                        .collect(),
                };
                let selections = inventories.map(|inventory| (inventory, choices.select(inventory, choice, &view)));
                let digests @ [old, new] =
                    selections.each_ref().map(|(inventory, selection)| inventory.digest(selection));
                if let Some((pair, _)) = all.iter_mut().zip(&seen).find(|(_, known)| **known == digests) {
                    pair.places.extend(places.into_iter().filter(|it| !pair.places.contains(it)).collect::<Vec<_>>());
                } else if old != new || all.is_empty() {
                    let [old, new] = selections.map(|(inventory, selection)| inventory.build(&selection));
                    all.push(Pair { places, is_partial: view != View::Together, estates: [old?, new?] });
                    seen.push(digests);
                }
            }
        }
        if all.len() == 1 && choices.all.len() == 1 {
            all.iter_mut().for_each(|pair| pair.places.clear());
        }
        Ok(Pairs { all, trees, untried: choices.untried(name).filter(|_| !changed.is_empty()) })
    }
}

fn has_a_home(origin: Origin) -> bool {
    matches!(origin, Origin::Rendered | Origin::Deployed)
}

/// The entries that one side has and the other has not, at that place.
fn changed<'c, 't>([before, after]: [&'c Inventory<'_, 't>; 2]) -> Vec<&'c Entry<'t>> {
    let only = |own: &'c Inventory<'_, 't>, other: &'c Inventory<'_, 't>| {
        let known: HashSet<(&[Turn], Digest)> =
            other.entries.iter().map(|it| (it.path.as_slice(), it.digest)).collect();
        own.entries.iter().filter(move |it| !known.contains(&(it.path.as_slice(), it.digest)))
    };
    only(before, after).chain(only(after, before)).collect()
}

/// A view of each changed overlay, chart and cluster on its own, since another one may already grant what it gains.
///
/// A new one is compared with any removed one that had the same objects, since it may be the same thing renamed or
/// converted.
fn homes<'c>(changed: &[&'c Entry<'_>], tree: usize, trees: [&'c Tree; 2]) -> Vec<View<'c>> {
    let ([before, after], [_, later]) = (trees.map(Tree::homes), trees);
    let found = |tree: &'c Tree| {
        tree.inputs
            .iter()
            .filter(|it| it.origin == Origin::Found)
            .map(|it| it.place.steps.as_slice())
            .collect::<HashSet<_>>()
    };
    let (places, [found_before, found_after]) =
        (later.inputs.iter().map(|it| it.place.as_ref()).collect::<HashSet<&Place>>(), trees.map(found));
    let mut keys: BTreeMap<&[Turn], HashSet<&[String; 3]>> = BTreeMap::new();
    for entry in changed.iter().filter(|it| has_a_home(it.input.origin) && after.contains(it.input.place.home())) {
        keys.entry(entry.input.place.home()).or_default().extend(&entry.key);
    }
    let view = |(home, keys): (&'c [Turn], HashSet<&[String; 3]>)| {
        let (mut homes, mut files) = (vec![home], &found_before & &found_after);
        let was_deployed = |home: &[Turn]| {
            changed.iter().any(|it| it.input.origin == Origin::Deployed && it.input.place.home() == home)
        };
        for gone in changed.iter().filter(|it| {
            !places.contains(it.input.place.as_ref()) && it.key.as_ref().is_some_and(|key| keys.contains(key))
        }) {
            let place = &gone.input.place;
            match gone.input.origin {
                Origin::Found if !was_deployed(home) => _ = files.insert(&place.steps),
                Origin::Rendered | Origin::Deployed
                    if !before.contains(home)
                        && !after.contains(place.home())
                        && Place::may_be_renamed(place.home(), home) =>
                {
                    homes.extend(Some(place.home()).filter(|_| was_deployed(home) == was_deployed(place.home())));
                }
                _ => {}
            }
        }
        View::Home { tree, homes, files }
    };
    keys.into_iter().map(view).collect()
}

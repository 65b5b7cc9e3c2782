//! Which targets each node holds.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexSet;
use keelgate_iam::policy::space::{ACTION, PREFIX, TARGET};
use keelgate_sets::{Certainty, Graded, Pattern, Set};
use rustc_hash::FxHashMap;

use super::places::{Meaning, PlaceId, Places};
use crate::graph::node::{NodeId, TargetKind};
use crate::graph::{Graph, Target};
use crate::space::{NAME, NAMESPACE};

/// That a node holds one target, or a part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hold {
    /// The target. Unless it was asked for, only the nodes whose own grants put it in these words list it.
    pub target: usize,
    /// How certain it is that the node holds it.
    pub certainty: Certainty,
    /// It holds all that the target's patterns match.
    pub is_whole: bool,
    /// The index of the place that selects the wording of the last step.
    pub place: usize,
    /// For a target that was not asked for: one that was, and that takes it in.
    pub within: Option<usize>,
}

/// A target that was asked for.
struct Asked {
    wanted: Set,
    place: PlaceId,
}

pub(super) struct Holds<'g, 'e> {
    graph: &'g Graph<'e>,
    names: IndexSet<String>,
    asked: Vec<Asked>,
    /// The asked targets of each sort, by what their namespaces or ARNs start with.
    by_head: FxHashMap<TargetKind, BTreeMap<String, Vec<usize>>>,
    /// All the requests to Kubernetes that some target is about.
    requests: Set,
    known: FxHashMap<[Graded<Set>; 4], Rc<[Hold]>>,
}

impl<'g, 'e> Holds<'g, 'e> {
    pub(super) fn new(graph: &'g Graph<'e>, targets: &[Target], places: &mut Places) -> Self {
        let (names, asked, by_head, known) = Default::default();
        let mut holds = Self { graph, names, asked, by_head, requests: Set::EMPTY, known };
        for (position, target) in targets.iter().enumerate() {
            let ((sort, wanted), name) = (graph.wanted(target), target.to_string());
            for head in heads(graph, sort, wanted) {
                holds.by_head.entry(sort).or_default().entry(head).or_default().push(position);
            }
            if sort == TargetKind::Requests {
                holds.requests = graph.sets.or(holds.requests, wanted);
            }
            holds.asked.push(Asked { wanted, place: places.add(meaning(sort, wanted, &name, true)) });
            holds.names.insert(name);
        }
        holds
    }

    pub(super) fn into_names(self) -> Vec<String> {
        self.names.into_iter().collect()
    }

    pub(super) fn of(&mut self, node: NodeId, places: &mut Places) -> Rc<[Hold]> {
        let all = self.graph.node(node).map(|(_, contents)| contents.holds).unwrap_or_default();
        let key = TargetKind::ALL.map(|sort| {
            let within = if sort == TargetKind::Requests { self.requests } else { Set::ALL };
            Graded(all.0.map(|it| self.graph.sets.and(it.get(sort), within)))
        });
        if let Some(known) = self.known.get(&key) {
            return Rc::clone(known);
        }
        let mut holds = Vec::new();
        for (sort, held) in TargetKind::ALL.into_iter().zip(key).filter(|(_, held)| *held != Graded::default()) {
            holds.extend(self.of_asked(sort, held));
            holds.extend(self.in_own_words(sort, held, places));
        }
        Rc::clone(self.known.entry(key).or_insert(holds.into()))
    }

    fn of_asked(&self, sort: TargetKind, held: Graded<Set>) -> Vec<Hold> {
        let sets = self.graph.sets;
        let hold = |(target, &Asked { wanted, place }): (usize, &Asked)| {
            let certainty = held.first(|it| sets.meet(*it, wanted))?;
            Some(Hold { target, certainty, is_whole: sets.includes(*held.at(certainty), wanted), place, within: None })
        };
        self.near(sort, *held.at(Certainty::Speculative)).filter_map(hold).collect()
    }

    /// The rows that `reach --from` would give for these sets, as far as they are no asked targets.
    fn in_own_words(&mut self, sort: TargetKind, held: Graded<Set>, places: &mut Places) -> Vec<Hold> {
        let (sets, mut holds, mut said) = (self.graph.sets, Vec::new(), Set::EMPTY);
        for certainty in Certainty::ALL.into_iter().filter(|_| sort != TargetKind::Requests) {
            let all = *held.at(certainty);
            let part = sets.minus(all, std::mem::replace(&mut said, all));
            let rows = if sets.is_empty(part) { Vec::new() } else { self.graph.rows(sort, part, all) };
            for (name, has_exceptions, wanted) in rows {
                let target = self.names.insert_full(name.clone()).0;
                if target >= self.asked.len() {
                    let is_around = |(_, asked): &(usize, &Asked)| sets.includes(asked.wanted, wanted);
                    let within = self.near(sort, wanted).find(is_around).map(|(target, _)| target);
                    let is_exact = !has_exceptions && part == all;
                    let place = places.add(meaning(sort, wanted, &name, is_exact));
                    holds.push(Hold { target, certainty, is_whole: !has_exceptions, place, within });
                }
            }
        }
        holds
    }

    /// The asked targets that may overlap a set, found by their prefixes. Trying every target against every set would
    /// take quadratic time.
    fn near(&self, sort: TargetKind, set: Set) -> impl Iterator<Item = (usize, &Asked)> {
        let mut found = BTreeSet::new();
        if let Some(index) = self.by_head.get(&sort) {
            for head in heads(self.graph, sort, set) {
                let shorter = head.char_indices().filter_map(|(end, _)| index.get(head.get(..end)?));
                let longer = index.range(head.clone()..).take_while(|(other, _)| other.starts_with(&head));
                found.extend(shorter.chain(longer.map(|(_, targets)| targets)).flatten().copied());
            }
        }
        found.into_iter().filter_map(|target| Some((target, self.asked.get(target)?)))
    }
}

/// Each namespace or ARN in the set starts with one of these texts.
fn heads(graph: &Graph<'_>, sort: TargetKind, set: Set) -> Vec<String> {
    let sets = graph.sets;
    let (axis, alone) = match sort {
        TargetKind::Secrets => (NAMESPACE, sets.exists(set, NAME..=NAME)),
        TargetKind::Roles => (NAME, set),
        TargetKind::Aws => (TARGET, sets.exists(sets.exists(set, PREFIX..=PREFIX), ACTION..=ACTION)),
        TargetKind::Requests => return vec![String::new()],
    };
    let of_row = |row: &keelgate_sets::Product| row.patterns(axis).iter().map(Pattern::head).collect::<Vec<_>>();
    sets.cover(alone).iter().flat_map(of_row).collect()
}

/// With `is_exact`, the name says just what is wanted.
fn meaning(sort: TargetKind, wanted: Set, name: &str, is_exact: bool) -> Meaning {
    let secrets =
        name.strip_prefix("secret:").filter(|_| sort == TargetKind::Secrets).and_then(|rest| rest.split_once('/'));
    match secrets.filter(|(namespace, _)| is_exact && !namespace.contains('*')) {
        Some((namespace, name)) => Meaning::Secrets(namespace.into(), Pattern::glob(name)),
        None => Meaning::Target(sort, wanted, name.into()),
    }
}

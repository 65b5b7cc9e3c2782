//! Finds the rules that may apply to a request, in their order, without looking at the others.
//!
//! It is a tree. Each level sorts the matchers by the patterns of one field, and a request follows every branch whose
//! patterns may match its value. Each matcher lies on one path, so the tree grows linearly with the Policy.
//!
//! # Why it cannot miss a Deny
//!
//! - It decides nothing. Each rule that it finds is then tried in full, so finding too many only costs time.
//! - It holds every matcher by which a rule can apply: its `match`, the widenings of that, and what its seal adds.
//! - Where a request stands for many values, as a list across namespaces does, no branch is left out.
//! - It passes over a matching rule only for a caller whom that rule spares whatever they ask for.
//!
//! `tests/decisions/index.rs` compares it with trying every rule in turn.

mod candidates;
mod patterns;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use candidates::Candidates;
use indexmap::IndexMap;
use patterns::PatternTable;

use super::Rule;
use super::matcher::{Attribute, Matcher, Values};
use crate::request::Request;
use crate::resources::Resources;

/// Namespaces and names come last. Every list leaves one of them open, and then the levels below are of no use.
const LEVELS: [Attribute; 8] = [
    Attribute::Resource,
    Attribute::Verb,
    Attribute::ApiGroup,
    Attribute::Url,
    Attribute::User,
    Attribute::Group,
    Attribute::Namespace,
    Attribute::Name,
];
/// Trying this many rules costs about as much as one more level.
const FEW: usize = 2;
const ROOT: usize = 0;

/// Where a rule stands in its Policy. Places sort in the order in which rules are tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) rule: usize,
    /// Its position among the closings of that rule, if it is one of those.
    pub(super) closing: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Index {
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    /// All the rules at and below this node.
    rules: Candidates,
    /// None for a leaf.
    branches: Option<Branches>,
}

/// The nodes below one, by their positions in [`Index::nodes`].
#[derive(Debug)]
struct Branches {
    attribute: Attribute,
    by_pattern: PatternTable,
    /// For the matchers that leave the field out.
    unrestricted: Option<usize>,
}

/// One matcher of one rule.
#[derive(Clone, Copy)]
struct Entry<'r> {
    place: Place,
    rule: &'r Rule,
    matcher: &'r Matcher,
}

impl Index {
    pub(super) fn new(rules: &[Rule]) -> Self {
        let mut entries = Vec::new();
        for (position, written) in rules.iter().enumerate() {
            let closings = written.closings.iter().enumerate().map(|(position, rule)| (Some(position), rule));
            for (closing, rule) in [(None, written)].into_iter().chain(closings) {
                let place = Place { rule: position, closing };
                entries.extend(rule.matchers().map(|matcher| Entry { place, rule, matcher }));
            }
        }
        let mut index = Self { nodes: Vec::new() };
        index.add_node(&entries, &LEVELS);
        index
    }

    /// The places of all the rules that apply to the request, and of some that do not. Each comes once, in order.
    pub(super) fn find(&self, request: &Request, known: &Resources) -> impl Iterator<Item = Place> {
        let (mut to_visit, mut below, mut lists) = (vec![ROOT], Vec::new(), Vec::new());
        while let Some(node) = to_visit.pop().and_then(|position| self.nodes.get(position)) {
            if node.branches.as_ref().is_some_and(|branches| branches.narrow(request, known, &mut below)) {
                // Several patterns of one list, or several of the caller's groups, may lead to the same node.
                below.sort_unstable();
                below.dedup();
                to_visit.append(&mut below);
            } else {
                below.clear();
                lists.push(node.rules.for_caller(&request.identity));
            }
        }
        merged(lists)
    }

    /// Adds the node for these entries and those below it, and gives its position.
    fn add_node(&mut self, entries: &[Entry<'_>], levels: &[Attribute]) -> usize {
        let position = self.nodes.len();
        let rules = Candidates::new(entries.iter().map(|entry| (entry.place, entry.rule)));
        self.nodes.push(Node { rules, branches: None });
        let branches = (entries.len() > FEW).then(|| self.add_branches(entries, levels)).flatten();
        if let Some(node) = self.nodes.get_mut(position) {
            node.branches = branches;
        }
        position
    }

    /// Sorts the entries by the first of these fields that any of them gives.
    fn add_branches(&mut self, entries: &[Entry<'_>], levels: &[Attribute]) -> Option<Branches> {
        let is_given = |attribute: &Attribute| entries.iter().any(|it| !it.matcher.patterns(*attribute).is_empty());
        let (&attribute, deeper) = levels.get(levels.iter().position(is_given)?..)?.split_first()?;
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for entry in entries {
            alike.entry(entry.matcher.patterns(attribute)).or_default().push(*entry);
        }
        let mut branches = Branches { attribute, by_pattern: PatternTable::default(), unrestricted: None };
        for (patterns, entries) in alike {
            let node = self.add_node(&entries, deeper);
            if patterns.is_empty() {
                branches.unrestricted = Some(node);
            }
            patterns.iter().for_each(|pattern| branches.by_pattern.insert(pattern, node));
        }
        Some(branches)
    }
}

impl Branches {
    /// Adds the nodes that the request leads to. False if it may lead to any of them.
    fn narrow(&self, request: &Request, known: &Resources, found: &mut Vec<usize>) -> bool {
        found.extend(self.unrestricted);
        self.attribute.all_values(request, known, |values| match values {
            Values::One(value) => self.by_pattern.look_up(value, found),
            Values::All => false,
        })
    }
}

/// Merges sorted lists, and drops repeats. It is lazy, since the first of very many rules often decides.
fn merged(mut lists: Vec<impl Iterator<Item = Place>>) -> impl Iterator<Item = Place> {
    let heads = lists.iter_mut().enumerate().filter_map(|(list, places)| Some(Reverse((places.next()?, list))));
    let (mut heads, mut last) = (heads.collect::<BinaryHeap<_>>(), None);
    let all = std::iter::from_fn(move || {
        let Reverse((place, list)) = heads.pop()?;
        heads.extend(lists.get_mut(list).and_then(Iterator::next).map(|next| Reverse((next, list))));
        Some(place)
    });
    all.filter(move |place| last.replace(*place) != Some(*place))
}

#[cfg(test)]
mod tests;

//! The public operations on sets.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use crate::change::Change;
use crate::combine::Operation;
use crate::diagram::{Node, Store};
use crate::{Axis, Family, Flag, Graded, Pattern, Point, Product, Set};

/// The store that owns all sets of one analysis. A [`Set`] is only a handle into it.
pub struct Sets(RefCell<Store>);

impl Sets {
    /// `budget` bounds the memory. It counts the cases of all nodes, and the results that are remembered.
    pub fn new(budget: usize) -> Self {
        Self(RefCell::new(Store::new(budget)))
    }

    /// Whether the budget ran out. No result can be trusted then, so ask this before giving any answer.
    pub fn is_exhausted(&self) -> bool {
        self.0.borrow().budget.is_none()
    }

    /// Counts a caller's own work against the budget. False if that has run out.
    pub fn spend(&self, amount: usize) -> bool {
        self.0.borrow_mut().spend(amount)
    }

    /// The tuples whose text on this axis matches the pattern.
    pub fn matching(&self, axis: Axis, pattern: &Pattern) -> Set {
        self.0.borrow_mut().one_of(axis, std::slice::from_ref(pattern))
    }

    /// Those whose text matches any of the patterns.
    pub fn one_of(&self, axis: Axis, patterns: impl IntoIterator<Item = Pattern>) -> Set {
        let patterns: Vec<Pattern> = patterns.into_iter().collect();
        self.0.borrow_mut().one_of(axis, &patterns)
    }

    /// Those whose text is any of these.
    pub fn among(&self, axis: Axis, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Set {
        self.one_of(axis, texts.into_iter().map(|text| Pattern::literal(text.as_ref())))
    }

    /// Those whose text is this one.
    pub fn is(&self, axis: Axis, text: &str) -> Set {
        let mut store = self.0.borrow_mut();
        store.singles.get(&axis).and_then(|known| known.get(text)).copied().unwrap_or_else(|| {
            let (set, text) = (store.one_of(axis, &[Pattern::literal(text)]), store.text(text));
            store.singles.entry(axis).or_default().insert(text, set);
            set
        })
    }

    /// An axis for a text that the inputs do not tell. [`Self::grade`] treats a test of it as it does a
    /// [`Family::Doubt`].
    pub fn named_axis(&self, name: &str) -> Axis {
        Axis(Axis::FIRST_NAMED.0 + self.0.borrow_mut().named_axes.insert_full(name.to_owned()).0 as u32)
    }

    /// The flag of this name.
    pub fn flag(&self, family: Family, name: &str) -> Flag {
        Flag(self.0.borrow_mut().flags.insert_full((family, name.to_owned())).0 as u32)
    }

    /// The tuples that have the flag set.
    pub fn flagged(&self, flag: Flag) -> Set {
        let mut store = self.0.borrow_mut();
        let family = store.flags.get_index(flag.0 as usize).map_or(Family::Doubt, |(family, _)| *family);
        store.flag(family, flag, Set::ALL, Set::EMPTY)
    }

    /// What is in both.
    pub fn and(&self, a: Set, b: Set) -> Set {
        self.0.borrow_mut().combine(Operation::And, a, b)
    }

    /// What is in either.
    pub fn or(&self, a: Set, b: Set) -> Set {
        self.0.borrow_mut().combine(Operation::Or, a, b)
    }

    /// What is in the first and not in the second.
    pub fn minus(&self, a: Set, b: Set) -> Set {
        self.0.borrow_mut().combine(Operation::Minus, a, b)
    }

    /// What is not in it.
    pub fn not(&self, set: Set) -> Set {
        self.minus(Set::ALL, set)
    }

    /// `inside` within `region`, and `outside` elsewhere.
    pub fn choose(&self, region: Set, inside: Set, outside: Set) -> Set {
        if inside == outside { inside } else { self.or(self.and(region, inside), self.minus(outside, region)) }
    }

    /// What is in all of them.
    pub fn all(&self, sets: impl IntoIterator<Item = Set>) -> Set {
        let sets = sets.into_iter().collect();
        self.0.borrow_mut().fold(Operation::And, sets)
    }

    /// What is in any of them.
    pub fn any(&self, sets: impl IntoIterator<Item = Set>) -> Set {
        let sets = sets.into_iter().collect();
        self.0.borrow_mut().fold(Operation::Or, sets)
    }

    /// The tuples that would be in the set if they had this text on this axis.
    pub fn fix(&self, set: Set, axis: Axis, text: &str) -> Set {
        let mut store = self.0.borrow_mut();
        match store.node(set) {
            Node::Switch(switch) if switch.axis == axis => store.look_up(switch, text),
            _ if store.level(set).0 > axis => set,
            _ => {
                let change = Change::Fix(axis, store.text(text));
                store.change(set, &change)
            }
        }
    }

    /// The tuples that would be in the set with some texts on these axes.
    pub fn exists(&self, set: Set, axes: RangeInclusive<Axis>) -> Set {
        self.0.borrow_mut().change(set, &Change::Exists(*axes.start(), *axes.end()))
    }

    /// The tuples that would be in the set if, of one family, just these sorted flags were set.
    pub fn settle(&self, set: Set, family: Family, flags: &Rc<[Flag]>) -> Set {
        self.0.borrow_mut().change(set, &Change::Settle(family, Rc::clone(flags)))
    }

    /// The tuples that would be in the set with some values of one family's flags.
    pub fn either(&self, set: Set, family: Family) -> Set {
        self.0.borrow_mut().change(set, &Change::Either(family))
    }

    /// The tuples that are in the set for some way to settle what is not known.
    pub fn possibly(&self, set: Set) -> Set {
        let set = self.either(self.either(set, Family::Guess), Family::Doubt);
        self.exists(set, Axis::FIRST_NAMED..=Axis::FLAGS)
    }

    /// Removes the unknowns from a set, once for each certainty: the tuples that are in it however the unknowns turn
    /// out, those that can be in it without any [`Family::Guess`], and those that can be in it at all.
    pub fn grade(&self, set: Set) -> Graded<Set> {
        if !self.0.borrow().summary(set).has_unknowns() {
            return Graded([set; 3]);
        }
        let possible = self.possibly(set);
        let sure = self.minus(possible, self.possibly(self.minus(possible, set)));
        Graded([sure, self.possibly(self.settle(set, Family::Guess, &Rc::default())), possible])
    }

    /// Whether it asks about any flag of this family.
    pub fn depends_on(&self, set: Set, family: Family) -> bool {
        self.0.borrow().summary(set).mask & family.mask() != 0
    }

    /// Whether the set is empty. If patterns contain `?`, an empty set may be reported as not empty, but never the
    /// reverse.
    pub fn is_empty(&self, set: Set) -> bool {
        self.0.borrow_mut().is_empty(set)
    }

    /// Whether they share a tuple.
    pub fn meet(&self, a: Set, b: Set) -> bool {
        !self.is_empty(self.and(a, b))
    }

    /// Whether all of `inner` is in `outer`.
    pub fn includes(&self, outer: Set, inner: Set) -> bool {
        self.is_empty(self.minus(inner, outer))
    }

    /// One of its tuples, with texts that as few patterns match as can be.
    pub fn witness(&self, set: Set) -> Option<Point> {
        self.0.borrow_mut().witness(set)
    }

    /// A few rows that together cover the set, the widest first. A row cannot express exceptions, so it may cover more
    /// than the set, but its most general tuple is always in the set.
    pub fn cover(&self, set: Set) -> Rc<[Product]> {
        self.0.borrow_mut().cover(set)
    }

    /// All that a row takes in.
    pub fn product(&self, product: &Product) -> Set {
        self.0.borrow_mut().product(product)
    }

    /// The texts that the set has on `axis`, or `None` if it has a pattern there. The set must not test any earlier
    /// axis.
    pub fn literals(&self, set: Set, axis: Axis) -> Option<Vec<Rc<str>>> {
        let switch = self.0.borrow().as_switch(set, axis);
        let used = switch.classes().filter(|(_, set)| *set != Set::EMPTY);
        used.map(|(key, _)| key.filter(|key| !key.is_prefix).map(|key| Rc::clone(&key.text))).collect()
    }

    /// Splits a set on `axis` into one part for what its patterns give, and one part for each literal that has more
    /// than that. The set must not test any earlier axis.
    pub fn split(&self, set: Set, axis: Axis) -> Vec<Set> {
        let mut store = self.0.borrow_mut();
        let switch = store.as_switch(set, axis);
        let prefixes = switch.cases.iter().filter(|it| it.key.is_prefix).map(|it| (it.key.clone(), it.set)).collect();
        let by_patterns = store.switch(axis, prefixes, switch.other);
        let mut parts = vec![store.combine(Operation::And, by_patterns, set)];
        let rest = store.combine(Operation::Minus, set, by_patterns);
        for case in store.as_switch(rest, axis).cases.iter() {
            let own = store.look_up(&switch, &case.key.text);
            parts.push(store.switch(axis, vec![(case.key.clone(), own)], Set::EMPTY));
        }
        parts.retain(|part| *part != Set::EMPTY);
        parts
    }

    /// The set's tails: the diagrams that remain once every axis before the flags has a text. Each comes with the
    /// pattern on the first axis, `first`, that leads to it.
    pub fn tails(&self, set: Set, first: Axis) -> Vec<(Pattern, Set)> {
        let (store, mut tails) = (self.0.borrow(), Vec::new());
        for (class, set) in store.as_switch(set, first).classes() {
            let ends = reachable(&store, set, |node| !matches!(node, Node::Flag { .. }));
            let ends = ends.into_iter().filter(|it| store.level(*it).0 >= Axis::FLAGS && *it != Set::EMPTY);
            tails.extend(ends.map(|end| (class.map_or_else(Pattern::any, |key| key.pattern()), end)));
        }
        tails
    }

    /// The flag that a tail asks about first, with the tails for when it is set and when it is not.
    pub fn first_flag(&self, tail: Set) -> Option<(Flag, Set, Set)> {
        if let Node::Flag { flag, yes, no, .. } = self.0.borrow().node(tail) { Some((*flag, *yes, *no)) } else { None }
    }

    /// The flags that the set asks about, in order.
    pub fn flags(&self, set: Set) -> Vec<Flag> {
        let nodes = reachable(&self.0.borrow(), set, |_| true);
        let mut flags: Vec<Flag> = nodes.into_iter().filter_map(|it| Some(self.first_flag(it)?.0)).collect();
        flags.sort_unstable();
        flags.dedup();
        flags
    }
}

/// All nodes of a diagram, without descending below those for which `enters` is false.
fn reachable(store: &Store, set: Set, enters: impl Fn(&Node) -> bool) -> Vec<Set> {
    let (mut found, mut seen, mut done) = (vec![set], FxHashSet::default(), 0);
    while let Some(node) = found.get(done).map(|set| store.node(*set)) {
        done += 1;
        match node {
            _ if !enters(node) => {}
            Node::Leaf(_) => {}
            Node::Switch(switch) => found.extend(switch.classes().map(|(_, set)| set).filter(|it| seen.insert(*it))),
            Node::Bit { yes, no, .. } | Node::Flag { yes, no, .. } => {
                found.extend([*no, *yes].into_iter().filter(|it| seen.insert(*it)));
            }
        }
    }
    found
}

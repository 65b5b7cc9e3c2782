//! Describes a set as a few rows of patterns that people can read, like the rules of a role.

use std::rc::Rc;

use indexmap::IndexMap;

use crate::combine::Operation;
use crate::diagram::{Key, Node, Store, Switch};
use crate::witness::Texts;
use crate::{Axis, Pattern, Set, recurse};

/// One row: a list of patterns for each axis, which stands for every combination of them. An axis that is left out
/// matches any text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Product(Vec<(Axis, Rc<[Pattern]>)>);

impl Product {
    /// Its patterns on an axis, of which there is at least one.
    pub fn patterns(&self, axis: Axis) -> Rc<[Pattern]> {
        self.0.iter().find(|(own, _)| *own == axis).map_or_else(|| [Pattern::any()].into(), |(_, it)| Rc::clone(it))
    }

    /// The same, as text.
    pub fn texts(&self, axis: Axis) -> Vec<String> {
        self.patterns(axis).iter().map(ToString::to_string).collect()
    }

    /// The same product with other patterns on one axis.
    #[must_use]
    pub fn with(&self, axis: Axis, patterns: &[Pattern]) -> Self {
        let own = (!patterns.iter().any(Pattern::is_any)).then(|| (axis, patterns.into()));
        let mut axes: Vec<_> = self.0.iter().filter(|(other, _)| *other != axis).cloned().chain(own).collect();
        axes.sort_by_key(|(axis, _)| *axis);
        Self(axes)
    }
}

/// The patterns of one axis, grouped by the set that remains for the later axes. Patterns with the same remainder can
/// share their rows.
type Parts = IndexMap<Set, Vec<Pattern>>;

impl Store {
    pub(crate) fn product(&mut self, product: &Product) -> Set {
        product.0.iter().rev().fold(Set::ALL, |all, (axis, patterns)| {
            let own = self.one_of(*axis, patterns);
            self.combine(Operation::And, own, all)
        })
    }

    pub(crate) fn cover(&mut self, set: Set) -> Rc<[Product]> {
        if let Some(known) = self.covers.get(&set) {
            return Rc::clone(known);
        }
        let rows: Rc<[Product]> = match self.node(set).clone() {
            Node::Leaf(false) => Rc::default(),
            Node::Switch(switch) => self.cover_switch(&switch).into(),
            _ => [Product::default()].into(),
        };
        self.covers.insert(set, Rc::clone(&rows));
        rows
    }

    /// The union of a set's rows. It can be larger than the set, because a row cannot express exceptions.
    fn hull(&mut self, set: Set) -> Set {
        self.hulls.get(&set).copied().unwrap_or_else(|| {
            let rows = self.cover(set).iter().map(|row| self.product(row)).collect();
            let hull = self.fold(Operation::Or, rows);
            self.hulls.insert(set, hull);
            hull
        })
    }

    /// The rows of a switch. A literal or a longer prefix gets rows only for what the rows of the prefixes around it do
    /// not already cover.
    fn cover_switch(&mut self, switch: &Switch) -> Vec<Product> {
        let (mut parts, mut open): (Parts, Vec<(Option<&Key>, Set)>) = Default::default();
        for (class, set) in switch.classes() {
            let is_closed = |around: Option<&Key>| around.zip(class).is_some_and(|(it, own)| !it.encloses(&own.text));
            while open.pop_if(|(around, _)| is_closed(*around)).is_some() {}
            let said = open.last().map_or(Set::EMPTY, |(_, said)| *said);
            let rest = self.cover_texts(set, &Texts::of(switch, class), said, &mut parts);
            if class.is_none_or(|key| key.is_prefix) && !switch.cases.is_empty() {
                let hull = self.hull(rest);
                open.push((class, self.combine(Operation::Or, said, hull)));
            }
        }
        let mut rows: IndexMap<Product, Vec<Pattern>> = IndexMap::new();
        for (rest, patterns) in parts {
            self.cover(rest).iter().for_each(|row| rows.entry(row.clone()).or_default().extend(patterns.clone()));
        }
        let join = |(row, mut patterns): (Product, Vec<Pattern>)| {
            patterns.sort();
            patterns.dedup();
            row.with(switch.axis, &patterns)
        };
        rows.into_iter().map(join).collect()
    }

    /// Adds to `parts` what `set` has for these texts beyond `said`, which wider rows already cover. Returns the part
    /// that it listed under the texts' own pattern, since those rows also cover every narrower pattern.
    fn cover_texts(&mut self, set: Set, texts: &Texts<'_>, said: Set, parts: &mut Parts) -> Set {
        let set = self.combine(Operation::Minus, set, said);
        let Node::Bit { pattern, yes, no, .. } = *self.node(set) else {
            if !self.is_empty(set) {
                parts.entry(set).or_default().push(texts.pattern.clone());
            }
            return set;
        };
        let (outside, inside) = self.divide(texts, pattern);
        let Some(outside) = outside else {
            let rests: Vec<Set> = inside.iter().map(|it| recurse(|| self.cover_texts(yes, it, said, parts))).collect();
            let is_same = matches!(inside.as_slice(), [only] if only.pattern == texts.pattern);
            return rests.into_iter().find(|_| is_same).unwrap_or_default();
        };
        let rest = recurse(|| self.cover_texts(no, &outside, said, parts));
        let hull = self.hull(rest);
        let said = self.combine(Operation::Or, said, hull);
        inside.iter().for_each(|it| _ = recurse(|| self.cover_texts(yes, it, said, parts)));
        rest
    }
}

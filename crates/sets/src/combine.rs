//! Intersection, union and difference of two diagrams.

use crate::diagram::{Key, Node, Store, Switch};
use crate::{Set, recurse};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    And,
    Or,
    Minus,
}

impl Operation {
    /// The result for the cases that need no look inside the diagrams, such as an operand that is empty.
    fn settle(self, a: Set, b: Set) -> Option<Set> {
        match (self, a, b) {
            (Self::And, Set::EMPTY, _) | (Self::And, _, Set::EMPTY) => Some(Set::EMPTY),
            (Self::Or, Set::ALL, _) | (Self::Or, _, Set::ALL) => Some(Set::ALL),
            (Self::And, Set::ALL, other) | (Self::And, other, Set::ALL) => Some(other),
            (Self::Or, Set::EMPTY, other) | (Self::Or | Self::Minus, other, Set::EMPTY) => Some(other),
            (Self::Minus, Set::EMPTY, _) | (Self::Minus, _, Set::ALL) => Some(Set::EMPTY),
            (Self::Minus, ..) => (a == b).then_some(Set::EMPTY),
            (Self::And | Self::Or, ..) => (a == b).then_some(a),
        }
    }
}

/// Whether looking up each case of `small` in `large` is cheaper than walking both lists.
fn is_much_smaller(small: &Switch, large: &Switch) -> bool {
    small.other == Set::EMPTY && large.cases.len() > 4 * small.cases.len() + 16
}

impl Store {
    pub(crate) fn combine(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        if let Some(settled) = operation.settle(a, b) {
            return settled;
        }
        let key = if operation != Operation::Minus && b < a { (operation, b, a) } else { (operation, a, b) };
        if let Some(known) = self.combined.get(&key) {
            return *known;
        }
        if !self.spend(1) {
            return Set::EMPTY;
        }
        let result = recurse(|| self.combine_nodes(operation, a, b));
        self.combined.insert(key, result);
        result
    }

    /// Combines many sets as a balanced tree. Adding n small sets to one growing result would cost n², and this costs n
    /// log n.
    pub(crate) fn fold(&mut self, operation: Operation, mut sets: Vec<Set>) -> Set {
        let neutral = Set::from(operation == Operation::And);
        sets.retain(|set| *set != neutral);
        sets.sort_unstable();
        sets.dedup();
        while sets.len() > 1 {
            let join = |pair: &[Set]| pair.iter().fold(neutral, |all, set| self.combine(operation, all, *set));
            sets = sets.chunks(2).map(join).collect();
        }
        sets.pop().unwrap_or(neutral)
    }

    fn combine_nodes(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        let top = if self.level(a) <= self.level(b) { a } else { b };
        let level = self.level(top);
        let branches = |store: &Self, set: Set| match store.node(set) {
            Node::Bit { yes, no, .. } | Node::Flag { yes, no, .. } if store.level(set) == level => (*yes, *no),
            _ => (set, set),
        };
        let [(a_yes, a_no), (b_yes, b_no)] = [a, b].map(|set| branches(self, set));
        match *self.node(top) {
            Node::Leaf(_) => Set::EMPTY,
            Node::Switch(_) => self.merge(operation, [a, b], [a, b].map(|set| self.as_switch(set, level.0))),
            Node::Bit { axis, pattern, .. } => {
                let yes = self.combine(operation, self.assume(a_yes, pattern), self.assume(b_yes, pattern));
                let no = self.combine(operation, a_no, b_no);
                self.bit(axis, pattern, yes, no)
            }
            Node::Flag { family, flag, .. } => {
                let (yes, no) = (self.combine(operation, a_yes, b_yes), self.combine(operation, a_no, b_no));
                self.flag(family, flag, yes, no)
            }
        }
    }

    /// Combines two switches on the same axis by merging their sorted cases. A key that only one of them has takes, in
    /// the other, the set of the longest prefix around it.
    fn merge(&mut self, operation: Operation, [a, b]: [Set; 2], [left, right]: [Switch; 2]) -> Set {
        let (is_left_small, is_right_small) = (is_much_smaller(&left, &right), is_much_smaller(&right, &left));
        // A small set often changes nothing in a large one. Checking that costs a few lookups, whereas a merge would
        // copy every case of the large one.
        match operation {
            Operation::Or if is_left_small && self.combine(Operation::Minus, a, b) == Set::EMPTY => return b,
            Operation::Or if is_right_small && self.combine(Operation::Minus, b, a) == Set::EMPTY => return a,
            Operation::Minus if is_right_small && self.combine(Operation::And, a, b) == Set::EMPTY => return a,
            _ => {}
        }
        let all = |switch: &Switch| switch.cases.iter().map(|case| (case.key.clone(), case.set)).collect::<Vec<_>>();
        let own = if is_right_small && operation == Operation::And { self.narrowed(&left, &right) } else { all(&left) };
        let others =
            if is_left_small && operation != Operation::Or { self.narrowed(&right, &left) } else { all(&right) };

        let mut merged = Vec::with_capacity(own.len().max(others.len()));
        let (mut own, mut others) = (own.into_iter().peekable(), others.into_iter().peekable());
        let mut open: Vec<(Key, Set, Set)> = Vec::new();
        loop {
            let key = match (own.peek(), others.peek()) {
                (Some((a, _)), Some((b, _))) if a != b && b.order(&a.text, a.is_prefix).is_lt() => b.clone(),
                (Some((key, _)), _) | (None, Some((key, _))) => key.clone(),
                (None, None) => break,
            };
            while open.pop_if(|(around, ..)| !around.encloses(&key.text)).is_some() {}
            let (around_a, around_b) = open.last().map_or((left.other, right.other), |(_, a, b)| (*a, *b));
            let a = own.next_if(|(it, _)| *it == key).map_or_else(|| self.inherited(around_a, &key), |(_, set)| set);
            let b = others.next_if(|(it, _)| *it == key).map_or_else(|| self.inherited(around_b, &key), |(_, set)| set);
            open.extend(key.is_prefix.then(|| (key.clone(), a, b)));
            merged.push((key, self.combine(operation, a, b)));
        }
        let other = self.combine(operation, left.other, right.other);
        self.switch(left.axis, merged, other)
    }

    /// The cases of `large` as far as they lie within those of `small`.
    fn narrowed(&self, large: &Switch, small: &Switch) -> Vec<(Key, Set)> {
        let (mut cases, mut open): (Vec<(Key, Set)>, Option<&Key>) = (Vec::new(), None);
        for key in small.cases.iter().map(|case| &case.key) {
            if open.is_some_and(|around| around.encloses(&key.text)) {
                continue;
            }
            let found = large.find(&key.text, key.is_prefix).map_or(large.other, |case| case.set);
            cases.push((key.clone(), self.inherited(found, key)));
            if key.is_prefix {
                open = Some(key);
                let first = large.cases.partition_point(|case| case.key.order(&key.text, true).is_le());
                let within = large.cases.iter().skip(first).take_while(|case| key.encloses(&case.key.text));
                cases.extend(within.map(|case| (case.key.clone(), case.set)));
            }
        }
        cases
    }
}

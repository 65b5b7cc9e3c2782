//! Removes an axis or a family of flags from a set, either by fixing its value or by letting it have any value.

use std::rc::Rc;

use crate::combine::Operation;
use crate::diagram::{Node, Store};
use crate::{Axis, Family, Flag, Set, recurse};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    /// The axis has this text.
    Fix(Axis, Rc<str>),
    /// The axes from the first to the second have any text.
    Exists(Axis, Axis),
    /// These flags, which are sorted, are set, and the others of their family are not.
    Settle(Family, Rc<[Flag]>),
    /// The flags of this family have any value.
    Either(Family),
}

impl Change {
    fn mask(&self) -> u64 {
        match self {
            Self::Fix(axis, _) => axis.mask(),
            Self::Exists(first, last) => (last.mask() << 1).saturating_sub(first.mask()),
            Self::Settle(family, _) | Self::Either(family) => family.mask(),
        }
    }
}

impl Store {
    pub(crate) fn change(&mut self, set: Set, change: &Change) -> Set {
        if self.summary(set).mask & change.mask() == 0 {
            return set;
        }
        let number = self.changes.get_index_of(change).unwrap_or_else(|| self.changes.insert_full(change.clone()).0);
        self.apply(set, change, number as u32)
    }

    fn apply(&mut self, set: Set, change: &Change, number: u32) -> Set {
        if self.summary(set).mask & change.mask() == 0 {
            return set;
        }
        if let Some(known) = self.changed.get(&(number, set)) {
            return *known;
        }
        if !self.spend(1) {
            return Set::EMPTY;
        }
        let result = recurse(|| self.apply_to_node(set, change, number));
        self.changed.insert((number, set), result);
        result
    }

    fn apply_to_node(&mut self, set: Set, change: &Change, number: u32) -> Set {
        match (self.node(set).clone(), change) {
            (Node::Leaf(_), _) => set,
            (Node::Switch(switch), Change::Fix(axis, text)) if switch.axis == *axis => self.look_up(&switch, text),
            (Node::Switch(switch), Change::Exists(first, last)) if (*first..=*last).contains(&switch.axis) => {
                let children = self.children(&switch).into_iter().map(|it| self.apply(it, change, number)).collect();
                self.fold(Operation::Or, children)
            }
            (Node::Switch(switch), _) => {
                let cases =
                    switch.cases.iter().map(|it| (it.key.clone(), self.apply(it.set, change, number))).collect();
                let other = self.apply(switch.other, change, number);
                self.switch(switch.axis, cases, other)
            }
            (Node::Flag { family, .. }, Change::Settle(settled, set_flags)) if family == *settled => {
                self.apply(self.follow(set, family, set_flags), change, number)
            }
            (Node::Flag { family, flag, yes, no }, _) => {
                let [yes, no] = [yes, no].map(|it| self.apply(it, change, number));
                match change {
                    Change::Either(open) if *open == family => self.combine(Operation::Or, yes, no),
                    _ => self.flag(family, flag, yes, no),
                }
            }
            (Node::Bit { axis, pattern, yes, no }, _) => {
                let [yes, no] = [yes, no].map(|it| self.apply(it, change, number));
                self.bit(axis, pattern, yes, no)
            }
        }
    }

    /// Follows the flags of one family down the diagram, where exactly `set_flags` are set. Few flags are set at a
    /// time, so this skips over the long runs of unset ones instead of visiting each node.
    fn follow(&self, mut set: Set, settled: Family, mut set_flags: &[Flag]) -> Set {
        while let Node::Flag { family, flag, yes, no } = self.node(set)
            && *family == settled
        {
            set_flags = set_flags.get(set_flags.partition_point(|it| it < flag)..).unwrap_or_default();
            let skip = self.summary(set).skip;
            set = match set_flags.first() {
                Some(next) if next == flag => *yes,
                Some(next) if self.level(skip) > (Axis::FLAGS, next.0) => *no,
                _ => skip,
            };
        }
        set
    }
}

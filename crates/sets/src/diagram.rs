//! The nodes of the diagrams, each stored once.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::change::Change;
use crate::combine::Operation;
use crate::cover::Product;
use crate::{Pattern, Token};

/// A set of tuples. It means something only to the [`Sets`](crate::Sets) that made it.
///
/// Equal handles are equal sets. Sets with patterns such as `*x*` may be equal though their handles are not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(u32);

impl Set {
    /// No tuple.
    pub const EMPTY: Self = Self(0);
    /// Every tuple.
    pub const ALL: Self = Self(1);
}

impl From<bool> for Set {
    fn from(is_all: bool) -> Self {
        if is_all { Self::ALL } else { Self::EMPTY }
    }
}

/// One place of a tuple, which holds a text. Diagrams ask about the lower numbers first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis(pub u32);

impl Axis {
    /// Axes from this one on are allocated by name. Each holds a text that the inputs do not tell, so it counts as an
    /// unknown, as a flag does.
    pub(crate) const FIRST_NAMED: Self = Self(48);
    /// Where the flags stand among the axes.
    pub const FLAGS: Self = Self(u32::MAX - 2);
    /// The one axis after the flags. A label on it tells the parts of a set apart, at no cost to its size.
    pub const LABEL: Self = Self(u32::MAX - 1);

    pub(crate) fn mask(self) -> u64 {
        1 << self.0.min(Self::FIRST_NAMED.0)
    }
}

/// What a [`Flag`] stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    /// A test of the caller, such as membership of a group. It is settled once the caller is known.
    Fact,
    /// A condition that the inputs leave open, and that may block a grant or lift a refusal.
    Doubt,
    /// The possibility that something which was not read grants a right.
    Guess,
}

impl Family {
    pub(crate) fn mask(self) -> u64 {
        2 << (Axis::FIRST_NAMED.0 + self as u32)
    }
}

/// Marks a diagram that has a [`Node::Bit`], and so may be empty without being [`Set::EMPTY`].
pub(crate) const HAS_BITS: u64 = 1 << 63;

/// A yes or no that a set may depend on. Diagrams ask about flags in the order in which they were first named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flag(pub(crate) u32);

/// A literal, or all texts with a prefix. Each text is stored once, so addresses are enough to compare two.
#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(crate) text: Rc<str>,
    pub(crate) is_prefix: bool,
}

impl Key {
    /// The order of a switch's cases, in which a prefix comes right before all the keys that start with it.
    pub(crate) fn order(&self, text: &str, is_prefix: bool) -> Ordering {
        (&*self.text, !self.is_prefix).cmp(&(text, !is_prefix))
    }

    pub(crate) fn encloses(&self, text: &str) -> bool {
        self.is_prefix && text.starts_with(&*self.text)
    }

    pub(crate) fn pattern(&self) -> Pattern {
        if self.is_prefix { Pattern::prefix(&self.text) } else { Pattern::literal(&self.text) }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.text, &other.text) && self.is_prefix == other.is_prefix
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Rc::as_ptr(&self.text).addr() + usize::from(self.is_prefix)).hash(state);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Case {
    pub(crate) key: Key,
    pub(crate) set: Set,
    /// The position of the longest prefix around it.
    parent: Option<u32>,
}

/// The sorted cases of one axis. A text goes with the longest key that it has, or else with `other`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Switch {
    pub(crate) axis: Axis,
    pub(crate) cases: Rc<[Case]>,
    pub(crate) other: Set,
}

impl Switch {
    /// The case with exactly this key or, failing that, the case of the longest prefix around it.
    pub(crate) fn find(&self, text: &str, is_prefix: bool) -> Option<&Case> {
        let last = self.cases.partition_point(|case| case.key.order(text, is_prefix).is_le()).checked_sub(1)?;
        let mut around = std::iter::successors(self.cases.get(last), |case| self.cases.get(case.parent? as usize));
        around.find(|case| case.key.encloses(text) || case.key.order(text, is_prefix).is_eq())
    }

    /// Each case with its set, wider keys before narrower ones. The key `None` stands for all texts that no case
    /// matches.
    pub(crate) fn classes(&self) -> impl Iterator<Item = (Option<&Key>, Set)> {
        [(None, self.other)].into_iter().chain(self.cases.iter().map(|case| (Some(&case.key), case.set)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Leaf(bool),
    Switch(Switch),
    /// Whether the text matches a pattern. It stands only below a prefix, or the `other`, of its axis's switch.
    Bit {
        axis: Axis,
        pattern: u32,
        yes: Set,
        no: Set,
    },
    Flag {
        family: Family,
        flag: Flag,
        yes: Set,
        no: Set,
    },
}

/// Facts about a node that are computed once, when it is stored.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Summary {
    /// The axes and the families of flags that its diagram asks about.
    pub(crate) mask: u64,
    /// For a flag: the length of the run of flags of the same family along the `no` edges, counting this one.
    run: u32,
    /// A skip pointer to a node further along that run, or just past it. The distances double, so any node of the run
    /// is reached in a logarithmic number of skips.
    pub(crate) skip: Set,
}

impl Summary {
    pub(crate) fn has_unknowns(self) -> bool {
        self.mask & (Axis::FIRST_NAMED.mask() | Family::Doubt.mask() | Family::Guess.mask() | Family::Fact.mask()) != 0
    }
}

#[derive(Default)]
pub(crate) struct Store {
    nodes: IndexMap<Node, Summary, FxBuildHasher>,
    texts: HashSet<Rc<str>>,
    pub(crate) patterns: IndexSet<Pattern>,
    pub(crate) flags: IndexSet<(Family, String)>,
    pub(crate) named_axes: IndexSet<String>,
    pub(crate) combined: FxHashMap<(Operation, Set, Set), Set>,
    pub(crate) changes: IndexSet<Change, FxBuildHasher>,
    pub(crate) changed: FxHashMap<(u32, Set), Set>,
    pub(crate) emptiness: FxHashMap<Set, bool>,
    pub(crate) intersections: FxHashMap<(Pattern, u32), Rc<[Pattern]>>,
    pub(crate) covers: FxHashMap<Set, Rc<[Product]>>,
    /// A cache of the sets that match exactly one text, which callers ask for very often.
    pub(crate) singles: FxHashMap<Axis, FxHashMap<Rc<str>, Set>>,
    pub(crate) hulls: FxHashMap<Set, Set>,
    /// How much of the budget is left. `None` once it has run out.
    pub(crate) budget: Option<usize>,
}

impl Store {
    pub(crate) fn new(budget: usize) -> Self {
        let nodes = [false, true].map(|leaf| (Node::Leaf(leaf), Summary::default())).into_iter().collect();
        Self { nodes, budget: Some(budget), ..Self::default() }
    }

    /// Counts work against the budget. Returns false once that has run out. From then on operations return at once with
    /// meaningless results, so callers must check `Sets::is_exhausted` before they answer.
    pub(crate) fn spend(&mut self, amount: usize) -> bool {
        self.budget = self.budget.and_then(|left| left.checked_sub(amount));
        self.budget.is_some()
    }

    pub(crate) fn node(&self, set: Set) -> &Node {
        self.nodes.get_index(set.0 as usize).map_or(&Node::Leaf(false), |(node, _)| node)
    }

    pub(crate) fn summary(&self, set: Set) -> Summary {
        self.nodes.get_index(set.0 as usize).map(|(_, summary)| *summary).unwrap_or_default()
    }

    /// Of two nodes, the one with the lower level is asked first.
    pub(crate) fn level(&self, set: Set) -> (Axis, u32) {
        match self.node(set) {
            Node::Leaf(_) => (Axis(u32::MAX), 0),
            Node::Switch(switch) => (switch.axis, 0),
            Node::Bit { axis, pattern, .. } => (*axis, pattern + 1),
            Node::Flag { flag, .. } => (Axis::FLAGS, flag.0),
        }
    }

    /// The set as a switch on `axis`. The set must not test any earlier axis.
    pub(crate) fn as_switch(&self, set: Set, axis: Axis) -> Switch {
        match self.node(set) {
            Node::Switch(switch) if switch.axis == axis => switch.clone(),
            _ => Switch { axis, cases: Rc::default(), other: set },
        }
    }

    pub(crate) fn is_bit(&self, set: Set) -> bool {
        matches!(self.node(set), Node::Bit { .. })
    }

    pub(crate) fn text(&mut self, text: &str) -> Rc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let new: Rc<str> = text.into();
            self.texts.insert(Rc::clone(&new));
            new
        })
    }

    fn intern(&mut self, node: Node, summary: Summary) -> Set {
        let size = if let Node::Switch(switch) = &node { switch.cases.len() + 2 } else { 2 };
        let entry = self.nodes.entry(node);
        let (set, is_new) = (Set(entry.index() as u32), matches!(entry, indexmap::map::Entry::Vacant(_)));
        entry.or_insert(summary);
        self.spend(if is_new { size } else { 0 });
        set
    }

    /// Follows the bits below a switch for one text.
    pub(crate) fn resolve(&self, mut set: Set, text: &str) -> Set {
        while let Node::Bit { pattern, yes, no, .. } = self.node(set) {
            set =
                if self.patterns.get_index(*pattern as usize).is_some_and(|it| it.matches(text)) { *yes } else { *no };
        }
        set
    }

    /// Where a switch leads for one text.
    pub(crate) fn look_up(&self, switch: &Switch, text: &str) -> Set {
        self.resolve(switch.find(text, false).map_or(switch.other, |case| case.set), text)
    }

    /// The set that applies to `key` if it has no case of its own, given the set of the prefix around it.
    pub(crate) fn inherited(&self, set: Set, key: &Key) -> Set {
        if key.is_prefix { set } else { self.resolve(set, &key.text) }
    }

    /// Makes a switch from sorted cases. A case that equals what it would inherit is left out, so that equal sets get
    /// the same node.
    pub(crate) fn switch(&mut self, axis: Axis, sorted: Vec<(Key, Set)>, other: Set) -> Set {
        let (mut cases, mut parent): (Vec<Case>, Option<u32>) = (Vec::with_capacity(sorted.len()), None);
        let mut mask = axis.mask() | self.summary(other).mask;
        for (key, set) in sorted {
            let around = |parent: Option<u32>| cases.get(parent? as usize);
            while let Some(closed) = around(parent).filter(|case| !case.key.encloses(&key.text)) {
                parent = closed.parent;
            }
            if set != self.inherited(around(parent).map_or(other, |case| case.set), &key) {
                let own = key.is_prefix.then_some(cases.len() as u32);
                mask |= self.summary(set).mask;
                cases.push(Case { key, set, parent });
                parent = own.or(parent);
            }
        }
        if cases.is_empty() && !self.is_bit(other) {
            return other;
        }
        self.intern(Node::Switch(Switch { axis, cases: cases.into(), other }), Summary { mask, ..Summary::default() })
    }

    pub(crate) fn bit(&mut self, axis: Axis, pattern: u32, yes: Set, no: Set) -> Set {
        if yes == no || yes == self.assume(no, pattern) {
            return no;
        }
        let mask = axis.mask() | HAS_BITS | self.summary(yes).mask | self.summary(no).mask;
        self.intern(Node::Bit { axis, pattern, yes, no }, Summary { mask, ..Summary::default() })
    }

    /// The bits that are left to ask once a text matches this pattern. Without this, k patterns that exclude one
    /// another, such as `*-a` and `*-b`, would still be asked in all 2^k combinations.
    pub(crate) fn assume(&self, mut set: Set, matched: u32) -> Set {
        while let Node::Bit { pattern, yes, no, .. } = self.node(set) {
            let both = [matched, *pattern].map(|it| self.patterns.get_index(it as usize));
            set = match both {
                _ if *pattern == matched => *yes,
                [Some(matched), Some(asked)] if matched.is_apart_from(asked) => *no,
                _ => break,
            };
        }
        set
    }

    pub(crate) fn flag(&mut self, family: Family, flag: Flag, yes: Set, no: Set) -> Set {
        if yes == no {
            return no;
        }
        let along = |set: Set| match self.node(set) {
            Node::Flag { family: own, .. } if *own == family => self.summary(set),
            _ => Summary { mask: 0, run: 0, skip: set },
        };
        let next = along(no);
        let far = along(next.skip);
        let skip = if next.run - far.run == far.run - along(far.skip).run { far.skip } else { no };
        let mask = family.mask() | self.summary(yes).mask | self.summary(no).mask;
        self.intern(Node::Flag { family, flag, yes, no }, Summary { mask, run: next.run + 1, skip })
    }

    /// The tuples whose text on this axis matches any of the patterns.
    pub(crate) fn one_of(&mut self, axis: Axis, patterns: &[Pattern]) -> Set {
        let (mut cases, mut others) = (Vec::new(), Vec::new());
        for pattern in patterns {
            let (head, rest) = pattern.split_head();
            let key = Key { text: self.text(&head), is_prefix: !rest.is_empty() };
            match rest {
                [Token::Any] if head.is_empty() => return Set::ALL,
                [] | [Token::Any] => cases.push((key, Set::ALL)),
                _ => {
                    let number = self.patterns.insert_full(pattern.clone()).0 as u32;
                    let bit = self.bit(axis, number, Set::ALL, Set::EMPTY);
                    let (own, other) = if head.is_empty() { (Vec::new(), bit) } else { (vec![(key, bit)], Set::EMPTY) };
                    others.push(self.switch(axis, own, other));
                }
            }
        }
        cases.sort_by(|(a, _), (b, _)| a.order(&b.text, b.is_prefix));
        cases.dedup();
        others.push(self.switch(axis, cases, Set::EMPTY));
        self.fold(Operation::Or, others)
    }
}

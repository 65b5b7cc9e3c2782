//! Decides whether a set is empty, and finds a tuple in it if it is not.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use crate::diagram::{HAS_BITS, Key, Node, Store, Switch};
use crate::{Axis, Pattern, Set, UNNAMED, recurse};

/// One tuple, without its flags.
#[derive(Debug, Clone, Default)]
pub struct Point(Vec<(Axis, String)>);

impl Point {
    /// Its text on an axis, which is [`UNNAMED`] if the set does not care.
    pub fn text(&self, axis: Axis) -> &str {
        self.0.iter().find(|(own, _)| *own == axis).map_or(UNNAMED, |(_, text)| text)
    }
}

/// The texts of one class of a switch that match a pattern and none of some others.
#[derive(Clone)]
pub(crate) struct Texts<'s> {
    switch: &'s Switch,
    class: Option<&'s Key>,
    pub(crate) pattern: Pattern,
    avoided: Vec<Pattern>,
}

impl<'s> Texts<'s> {
    pub(crate) fn of(switch: &'s Switch, class: Option<&'s Key>) -> Self {
        Self { switch, class, pattern: class.map_or_else(Pattern::any, Key::pattern), avoided: Vec::new() }
    }

    /// False only if there is no such text. A pattern's example matches only the patterns that include the whole
    /// pattern, so it is enough to test the avoided patterns one at a time.
    fn may_exist(&self) -> bool {
        !self.avoided.iter().any(|avoided| avoided.includes(&self.pattern))
            && self.switch.find(&self.pattern.example(), false).map(|case| &case.key) == self.class
    }

    /// A few are tried, since an avoided `*a*` matches the usual filling, and with `?` the length counts too.
    fn example(&self) -> String {
        let mut examples = [UNNAMED.to_owned(), String::new(), "~".into(), "~".repeat(99)].into_iter();
        // A shorter text may be a literal that has a case of its own.
        let is_of_class = |text: &str| self.switch.find(text, false).map(|case| &case.key) == self.class;
        let fits = |text: &String| is_of_class(text) && !self.avoided.iter().any(|avoided| avoided.matches(text));
        examples.find_map(|it| Some(self.pattern.filled(&it)).filter(fits)).unwrap_or_else(|| self.pattern.example())
    }
}

impl Store {
    /// Those of the texts that do not match a bit's pattern, and those that do.
    pub(crate) fn divide<'s>(&mut self, texts: &Texts<'s>, bit: u32) -> (Option<Texts<'s>>, Vec<Texts<'s>>) {
        let pattern = self.patterns.get_index(bit as usize).cloned();
        let Some(pattern) = pattern.filter(|_| self.spend(1 + texts.avoided.len())) else { return (None, Vec::new()) };
        // Where the intersection is not written out, the wider pattern stands for it. That errs towards "not empty".
        let intersect = || texts.pattern.intersection(&pattern).unwrap_or_else(|| vec![texts.pattern.clone()]).into();
        let both = Rc::clone(self.intersections.entry((texts.pattern.clone(), bit)).or_insert_with(intersect));
        let inside = both.iter().map(|it| Texts { pattern: it.clone(), ..texts.clone() }).filter(Texts::may_exist);
        let mut outside = texts.clone();
        outside.avoided.extend((!both.is_empty()).then_some(pattern));
        (Some(outside).filter(Texts::may_exist), inside.collect())
    }

    /// The nodes below a chain of bits, including those that no text can reach.
    fn ends(&self, set: Set) -> Vec<Set> {
        let (mut pending, mut seen, mut ends) = (vec![set], FxHashSet::default(), Vec::new());
        while let Some(set) = pending.pop() {
            match self.node(set) {
                Node::Bit { yes, no, .. } => pending.extend([*yes, *no].into_iter().filter(|it| seen.insert(*it))),
                _ => ends.push(set),
            }
        }
        ends
    }

    /// Moves each node of `wanted` that one of the texts can reach to `found`, together with such a text.
    fn explore(&mut self, set: Set, texts: &Texts<'_>, wanted: &mut Vec<Set>, found: &mut Vec<(String, Set)>) {
        let Node::Bit { pattern, yes, no, .. } = *self.node(set) else {
            return found.extend(wanted.extract_if(.., |it| *it == set).map(|end| (texts.example(), end)));
        };
        if !wanted.is_empty() && self.ends(set).iter().any(|end| wanted.contains(end)) {
            let (outside, inside) = self.divide(texts, pattern);
            for (set, texts) in outside.iter().map(|it| (no, it)).chain(inside.iter().map(|it| (yes, it))) {
                recurse(|| self.explore(set, texts, wanted, found));
            }
        }
    }

    /// The nodes that the texts of one case can reach, each with an example of such a text.
    fn exits(&mut self, switch: &Switch, class: Option<&Key>, set: Set) -> Vec<(String, Set)> {
        let (mut wanted, mut found) = (self.ends(set), Vec::new());
        wanted.retain(|end| *end != Set::EMPTY);
        self.explore(set, &Texts::of(switch, class), &mut wanted, &mut found);
        found
    }

    /// Every node below a switch that some text can reach.
    pub(crate) fn children(&mut self, switch: &Switch) -> Vec<Set> {
        let mut children = Vec::new();
        for (class, set) in switch.classes() {
            match self.is_bit(set) {
                true => children.extend(self.exits(switch, class, set).into_iter().map(|(_, end)| end)),
                false => children.push(set),
            }
        }
        children
    }

    /// A text that leads to a set which is not empty, with that set. It is taken from the widest case that has one.
    fn first_exit(&mut self, switch: &Switch) -> Option<(String, Set)> {
        switch
            .classes()
            .filter(|(_, set)| *set != Set::EMPTY)
            .find_map(|(class, set)| self.exits(switch, class, set).into_iter().find(|(_, end)| !self.is_empty(*end)))
    }

    pub(crate) fn is_empty(&mut self, set: Set) -> bool {
        if self.summary(set).mask & HAS_BITS == 0 {
            return set == Set::EMPTY;
        }
        if let Some(known) = self.emptiness.get(&set) {
            return *known;
        }
        let is_empty = recurse(|| match self.node(set).clone() {
            Node::Switch(switch) => self.first_exit(&switch).is_none(),
            Node::Bit { yes, no, .. } | Node::Flag { yes, no, .. } => self.is_empty(no) && self.is_empty(yes),
            Node::Leaf(is_all) => !is_all,
        });
        self.emptiness.insert(set, is_empty);
        is_empty
    }

    pub(crate) fn witness(&mut self, mut set: Set) -> Option<Point> {
        let mut point = Point::default();
        loop {
            set = match self.node(set).clone() {
                Node::Leaf(is_all) => return is_all.then_some(point),
                Node::Bit { yes, no, .. } | Node::Flag { yes, no, .. } => {
                    if self.is_empty(no) {
                        yes
                    } else {
                        no
                    }
                }
                Node::Switch(switch) => {
                    let (text, next) = self.first_exit(&switch)?;
                    point.0.push((switch.axis, text));
                    next
                }
            };
        }
    }
}

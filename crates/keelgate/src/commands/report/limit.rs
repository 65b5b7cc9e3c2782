//! Cuts lists at `--limit`, and counts what that leaves out.

use std::cell::Cell;
use std::num::NonZeroUsize;

use serde::Serialize;

/// A list that the page has only once may be this many times longer than one that it has for each of many things.
const SINGLE_LIST_FACTOR: usize = 10;

pub(super) struct Limit {
    most: usize,
    was_reached: Cell<bool>,
}

/// The start of a list, and the length of the rest.
#[derive(Serialize)]
pub(super) struct Limited<T> {
    pub(super) items: Vec<T>,
    pub(super) omitted: usize,
}

impl Limit {
    pub(super) fn new(most: Option<NonZeroUsize>) -> Self {
        Self { most: most.map_or(usize::MAX, NonZeroUsize::get), was_reached: Cell::new(false) }
    }

    pub(super) fn cut<T>(&self, items: Vec<T>) -> Limited<T> {
        self.cut_sparing(0, items)
    }

    /// The first `spared` items stay, even if they are more than the limit.
    pub(super) fn cut_sparing<T>(&self, spared: usize, items: Vec<T>) -> Limited<T> {
        self.cut_at(self.most.max(spared), items)
    }

    /// For a list that the page has only once.
    pub(super) fn cut_single<T>(&self, items: Vec<T>) -> Limited<T> {
        self.cut_at(self.most.saturating_mul(SINGLE_LIST_FACTOR), items)
    }

    pub(super) fn was_reached(&self) -> bool {
        self.was_reached.get()
    }

    fn cut_at<T>(&self, most: usize, mut items: Vec<T>) -> Limited<T> {
        let omitted = items.len().saturating_sub(most);
        items.truncate(most);
        self.was_reached.set(self.was_reached.get() || omitted > 0);
        Limited { items, omitted }
    }
}

impl<T> Limited<T> {
    pub(super) fn map<U>(self, convert: impl FnMut(T) -> U) -> Limited<U> {
        Limited { items: self.items.into_iter().map(convert).collect(), omitted: self.omitted }
    }
}

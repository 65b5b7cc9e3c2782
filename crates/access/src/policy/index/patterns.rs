//! Finds, among many patterns, those that may match a value.
//!
//! A pattern is filed under its fixed text: its start, its end, and the longest piece between two `*`. The lengths of
//! these are its shape. Ten thousand patterns like `team-N-*` have four shapes, and a value is looked up once for each.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::policy::Glob;

/// A piece between two `*` is looked for at each position of a value, so a long one would cost more than it saves.
const MAX_SEARCHED_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct PatternTable {
    /// By the hash of the fixed text. A collision finds too much, which does no harm.
    filed: FxHashMap<u64, Vec<usize>>,
    shapes: BTreeSet<Shape>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Literal,
    Starred { start: usize, piece: usize, end: usize },
}

fn hash(parts: &[&[u8]]) -> u64 {
    FxBuildHasher.hash_one(parts)
}

impl PatternTable {
    pub(super) fn insert(&mut self, pattern: &Glob, item: usize) {
        let (shape, key) = match pattern.as_str().split_once('*') {
            None => (Shape::Literal, hash(&[pattern.as_str().as_bytes()])),
            Some((start, rest)) => {
                let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
                let piece = middle.split('*').max_by_key(|piece| piece.len()).unwrap_or_default();
                let shape = Shape::Starred { start: start.len(), piece: piece.len(), end: end.len() };
                (shape, hash(&[start, piece, end].map(str::as_bytes)))
            }
        };
        self.shapes.insert(shape);
        self.filed.entry(key).or_default().push(item);
    }

    /// Adds the item of every pattern that matches the value, and perhaps others. False if it has given up.
    pub(super) fn look_up(&self, value: &str, found: &mut Vec<usize>) -> bool {
        let value = value.as_bytes();
        let mut add = |parts: &[&[u8]]| found.extend(self.filed.get(&hash(parts)).into_iter().flatten());
        for shape in &self.shapes {
            let Shape::Starred { start, piece, end } = *shape else {
                add(&[value]);
                continue;
            };
            let Some((start, rest)) = value.split_at_checked(start) else { continue };
            let Some((middle, end)) = rest.len().checked_sub(end).and_then(|at| rest.split_at_checked(at)) else {
                continue;
            };
            match piece {
                0 => add(&[start, &[], end]),
                _ if middle.len() > MAX_SEARCHED_BYTES => return false,
                _ => middle.windows(piece).for_each(|piece| add(&[start, piece, end])),
            }
        }
        true
    }
}

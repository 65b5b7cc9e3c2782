//! Finds the patterns that match a text without trying them all.

use std::collections::HashMap;

use crate::Pattern;

/// A map from patterns to values, which is looked up by a text.
#[derive(Debug)]
pub struct PatternIndex<T> {
    literals: HashMap<String, Vec<T>>,
    /// The patterns with wildcards, by the literal text that they start with.
    by_head: HashMap<String, Vec<(Pattern, T)>>,
}

impl<T> Default for PatternIndex<T> {
    fn default() -> Self {
        Self { literals: HashMap::new(), by_head: HashMap::new() }
    }
}

impl<T> PatternIndex<T> {
    /// Adds a value. A pattern may have several.
    pub fn insert(&mut self, pattern: &Pattern, value: T) {
        match pattern.split_head() {
            (text, []) => self.literals.entry(text).or_default().push(value),
            (head, _) => self.by_head.entry(head).or_default().push((pattern.clone(), value)),
        }
    }

    /// The values of the patterns that match the text.
    pub fn find<'s>(&'s self, text: &str) -> impl Iterator<Item = &'s T> {
        let ends = text.char_indices().map(|(end, _)| end).chain([text.len()]).filter(|_| !self.by_head.is_empty());
        let near = ends.filter_map(move |end| self.by_head.get(text.get(..end)?)).flatten();
        let matching = near.filter(move |(pattern, _)| pattern.matches(text)).map(|(_, value)| value);
        self.literals.get(text).into_iter().flatten().chain(matching)
    }
}

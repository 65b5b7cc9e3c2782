//! Gathers cells into rows that people can read.

use std::collections::BTreeMap;

/// Patterns for each axis, of which every combination is meant, and what they have in common.
pub(super) type Row<T> = (Vec<Vec<String>>, T);

/// Joins the cells that differ on only one axis, for each of `axes` in turn.
pub(super) fn gather<T: Ord>(cells: impl IntoIterator<Item = (Vec<String>, T)>, axes: &[usize]) -> Vec<Row<T>> {
    let single = |(cell, shared): (Vec<String>, T)| (cell.into_iter().map(|pattern| vec![pattern]).collect(), shared);
    let mut rows: Vec<Row<T>> = cells.into_iter().map(single).collect();
    for &axis in axes {
        let mut joined: BTreeMap<(Row<T>, bool), Vec<String>> = BTreeMap::new();
        for (mut row, shared) in rows {
            let patterns = row.get_mut(axis).map(std::mem::take).unwrap_or_default();
            // An empty text is put into words of its own.
            let is_empty = patterns.iter().any(String::is_empty);
            joined.entry(((row, shared), is_empty)).or_default().extend(patterns);
        }
        let put_back = |(((mut row, shared), _), mut patterns): ((Row<T>, bool), Vec<String>)| {
            patterns.sort();
            patterns.dedup();
            if patterns.iter().any(|pattern| pattern == "*") {
                patterns = vec!["*".into()];
            }
            row.get_mut(axis).into_iter().for_each(|slot| *slot = std::mem::take(&mut patterns));
            (row, shared)
        };
        rows = joined.into_iter().map(put_back).collect();
    }
    rows
}

//! Sets of tuples of text, such as requests, that are described by patterns. No I/O, and no Kubernetes.
//!
//! A [`Set`] is a decision diagram. It asks about one [`Axis`] after another, and equal parts are stored once:
//!
//! ```text
//! an axis ─► the literal or longest prefix that its text has ─► other patterns, one bit each ─► the next axis ─► flags
//! ```
//!
//! Literals and prefixes are a sorted list, so thousands cost little. A pattern such as `*x*` gets a bit, and whether
//! some text has a combination of bits is asked only where an answer depends on it. A [`Flag`] is a plain yes or no.
//!
//! ```
//! use keelgate_sets::{Axis, Pattern, Sets};
//!
//! let (sets, namespace) = (Sets::new(1000), Axis(0));
//! let [production, databases] = ["prod-*", "*-db"].map(|glob| sets.matching(namespace, &Pattern::glob(glob)));
//! let both = sets.witness(sets.and(production, databases)).map(|point| point.text(namespace).to_owned());
//! assert_eq!(both.as_deref(), Some("prod-<any>-db"));
//! ```

mod answer;
mod change;
mod combine;
mod cover;
mod diagram;
mod graded;
mod index;
mod pattern;
mod sets;
mod witness;

pub use answer::{Answer, DisplayOrder};
pub use cover::Product;
pub use diagram::{Axis, Family, Flag, Set};
pub use graded::{Certainty, Graded};
pub use index::PatternIndex;
pub use pattern::{Pattern, Token, UNNAMED, tokens_match};
pub use sets::Sets;
pub use witness::Point;

/// Runs one level of a recursion, on a fresh stack if this one is nearly spent. A diagram is as deep as it has flags.
pub fn recurse<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}

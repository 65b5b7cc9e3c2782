//! CEL as kube-apiserver 1.34 has it, and the `includes` of 1.37. It is type-checked at load, and bounded when
//! it runs.
//!
//! ```text
//! source -> syntax (tree) -> check (types, then a plan) -> eval (value, cost)
//!                                      \________ library ________/
//! ```
//!
//! ```
//! use keelgate_cel::{Environment, Type, Value};
//!
//! let environment = Environment::new([("groups", Type::list(Type::String))]);
//! let program = environment.compile("groups.exists(g, g.startsWith('team-'))")?;
//! let groups = ["team-a".to_owned()];
//! assert_eq!(program.evaluate(&[Value::strings(&groups)])?.as_bool(), Some(true));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The server is the judge, oddities included: an expression that matches here and fails there would make
//! an offline answer wrong. `docs/reference/cel.md` lists the differences that remain.
//!
//! # Why not the `cel` crate
//!
//! Its evaluator (0.15.1) has no type checker, and the server's costs and errors depend on the overload
//! that the checker chose. Its parser does not fit either: the server takes 250 levels of nesting, counted
//! in two ways of its own, and that parser overflows a 2 MiB stack at 20 parentheses in a debug build.

mod check;
mod cursor;
mod error;
mod eval;
mod library;
mod outline;
mod plan;
mod program;
mod syntax;
mod types;
mod usage;
mod value;

pub use error::{CompileError, EvalError, EvalErrorKind};
pub use eval::COST_LIMIT;
pub use library::time::parse_duration;
pub use outline::{Outline, Path, Term, TextTest};
pub use program::{Environment, Program};
pub use syntax::is_reserved_word;
pub use types::{ObjectType, Type};
pub use value::{List, Map, Record, Text, Value};

/// Runs one level of a recursion, on a fresh stack if this one is nearly spent.
///
/// The server's limits allow trees over a thousand nodes deep. The reserve covers the recursions that
/// cannot come through here, such as dropping a nested value.
fn recurse<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, level)
}

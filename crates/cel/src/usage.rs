//! What an expression mentions.

use std::collections::BTreeSet;

use crate::syntax::{Expr, Kind};
use crate::value::Value;

/// Names are taken at face value: a macro variable that shadows a declared one counts as it, which
/// errs towards "may read".
#[derive(Clone, Default)]
pub(crate) struct Usage {
    selected: BTreeSet<String>,
    fields_read: BTreeSet<(String, String)>,
    read_whole: BTreeSet<String>,
    literals: BTreeSet<String>,
    called: BTreeSet<String>,
}

impl Usage {
    pub(crate) fn of(tree: &Expr) -> Self {
        let mut usage = Self::default();
        let mut pending = vec![tree];
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                Kind::Literal(Value::String(text)) => {
                    usage.literals.insert(text.to_string());
                }
                Kind::Name(name) => {
                    usage.read_whole.insert(name.trim_start_matches('.').to_owned());
                }
                Kind::Call { name, .. } => {
                    usage.called.insert(name.to_string());
                }
                Kind::Select { operand, field, .. } => {
                    usage.selected.insert(field.clone());
                    if let Kind::Name(name) = &operand.kind {
                        usage.fields_read.insert((name.trim_start_matches('.').to_owned(), field.clone()));
                        continue;
                    }
                }
                _ => {}
            }
            pending.extend(expr.kind.children());
        }
        usage
    }

    pub(crate) fn selects(&self, field: &str) -> bool {
        self.selected.contains(field)
    }

    pub(crate) fn calls(&self, function: &str) -> bool {
        self.called.contains(function)
    }

    pub(crate) fn may_read(&self, variable: &str, field: &str) -> bool {
        self.read_whole.contains(variable) || self.selects_from(variable, field)
    }

    pub(crate) fn selects_from(&self, variable: &str, field: &str) -> bool {
        self.fields_read.iter().any(|(name, selected)| name == variable && selected == field)
    }

    pub(crate) fn string_literals(&self) -> impl Iterator<Item = &str> {
        self.literals.iter().map(String::as_str)
    }
}

//! What a policy says, apart from how it is written.

use std::collections::BTreeSet;
use std::fmt;

use super::{Condition, Document, Effect, Listed, Statement};

/// One effect on one action and one resource or principal. A Not form cannot be split, and so stays whole.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clause {
    effect: Effect,
    resource: Option<Listed<String>>,
    principal: Option<Listed<String>>,
    action: Caseless<Listed<String>>,
    conditions: Caseless<Vec<Condition>>,
    /// Set only where it matters.
    has_variables: bool,
}

/// Compared by the first, and shown by the second.
#[derive(Debug, Clone)]
struct Caseless<T>(T, T);

impl<T: Ord> Ord for Caseless<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T: Ord> PartialOrd for Caseless<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord> PartialEq for Caseless<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Ord> Eq for Caseless<T> {}

/// Equal for documents that differ only in order, grouping, Sids, repeats, or the case of actions and keys.
pub type Meaning = BTreeSet<Clause>;

impl Document {
    /// Its clauses.
    pub fn meaning(&self) -> Meaning {
        self.statements.iter().flat_map(clauses).collect()
    }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(BTreeSet::from_iter(items))
}

fn pieces<T>(listed: Option<&Listed<T>>, text: impl Fn(&T) -> String) -> Vec<Option<Listed<String>>> {
    match listed {
        None => vec![None],
        Some(Listed { is_negated: true, items }) => {
            vec![Some(Listed { is_negated: true, items: sorted(items.iter().map(text)) })]
        }
        Some(Listed { items, .. }) => {
            items.iter().map(|item| Some(Listed { is_negated: false, items: vec![text(item)] })).collect()
        }
    }
}

fn clauses(statement: &Statement) -> Vec<Clause> {
    let conditions = |key: fn(&str) -> String| {
        let tidy = |it: &Condition| Condition {
            operator: it.operator.clone(),
            key: key(&it.key),
            values: sorted(it.values.clone()),
        };
        sorted(statement.conditions.iter().map(tidy))
    };
    let conditions = Caseless(conditions(str::to_lowercase), conditions(str::to_owned));
    let mut clauses = Vec::new();
    for action in pieces(Some(&statement.actions), String::clone).into_iter().flatten() {
        let lower = Listed { items: sorted(action.items.iter().map(|name| name.to_lowercase())), ..action };
        for resource in pieces(statement.resources.as_ref(), String::clone) {
            let mut texts =
                resource.iter().flat_map(|it| &it.items).chain(conditions.0.iter().flat_map(|it| &it.values));
            let has_variables = statement.has_variables && texts.any(|text| text.contains("${"));
            let principals = pieces(statement.principals.as_ref(), |(kind, name)| format!("{kind} {name}"));
            clauses.extend(principals.into_iter().map(|principal| Clause {
                effect: statement.effect,
                resource: resource.clone(),
                principal,
                action: Caseless(lower.clone(), action.clone()),
                conditions: conditions.clone(),
                has_variables,
            }));
        }
    }
    clauses
}

impl fmt::Display for Listed<String> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_negated { "all but " } else { "" }, self.items.join(", "))
    }
}

/// Such as `Allow s3:ListBucket on arn:aws:s3:::logs if s3:prefix StringLike a/*`.
impl fmt::Display for Clause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {}", self.effect, self.action.1)?;
        self.resource.iter().try_for_each(|resource| write!(formatter, " on {resource}"))?;
        self.principal.iter().try_for_each(|principal| write!(formatter, " by {principal}"))?;
        self.conditions.1.iter().enumerate().try_for_each(|(index, Condition { operator, key, values })| {
            write!(formatter, " {} {key} {operator} {}", if index == 0 { "if" } else { "and" }, values.join(", "))
        })
    }
}

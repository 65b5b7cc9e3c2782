//! The logic of a boolean expression, for a caller that reasons about it in place of running it.

use crate::program::Program;
use crate::syntax::{Expr, Kind, MacroKind, Selection};
use crate::types::Type;
use crate::value::Value;

/// A variable and the fields or keys that are selected from it, such as `["request", "extra", "team"]`.
pub type Path = Vec<String>;

/// An expression down to the terms that are no logic. As in CEL, `Any` and `All` pass over a term that fails if
/// another settles the matter.
#[derive(Debug)]
pub enum Outline {
    /// `true` or `false`.
    Constant(bool),
    /// `!a`
    Not(Box<Outline>),
    /// `a || b`
    Any(Vec<Outline>),
    /// `a && b`
    All(Vec<Outline>),
    /// `a ? b : c`
    Choice(Box<[Outline; 3]>),
    /// `has(a.b)`
    Has(Path, Term),
    /// A text passes one of these tests.
    Text(Path, Vec<TextTest>, Term),
    /// It passes none.
    NotText(Path, Vec<TextTest>, Term),
    /// An item of a list, or a key of a map, passes one of them.
    Member(Path, Vec<TextTest>, Term),
    /// Anything else.
    Other(Term),
}

/// A comparison with a literal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are CEL's own")]
pub enum TextTest {
    Equals(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
}

/// A part of an expression that can be run alone.
#[derive(Debug)]
pub struct Term {
    /// The same for two terms that differ only in spaces, quotes and brackets.
    pub key: String,
    /// All of the variables that its value can depend on.
    pub reads: Vec<Path>,
    /// None if it does not compile alone.
    pub program: Option<Program>,
}

type Variables<'v> = &'v [(&'static str, Type)];

pub(crate) fn of(expr: &Expr, variables: Variables<'_>) -> Outline {
    let inner = |expr: &Expr| crate::recurse(|| of(expr, variables));
    let term = || Term::of(expr, variables);
    match &expr.kind {
        Kind::Literal(Value::Bool(value)) => return Outline::Constant(*value),
        Kind::Logic { decisive: true, terms } => return Outline::Any(terms.iter().map(inner).collect()),
        Kind::Logic { decisive: false, terms } => return Outline::All(terms.iter().map(inner).collect()),
        Kind::Conditional(parts) => return Outline::Choice(Box::new(parts.each_ref().map(inner))),
        _ => {}
    }
    let shaped = || match (&expr.kind, call(expr)) {
        (_, Some(("!", [operand]))) => Some(Outline::Not(Box::new(inner(operand)))),
        (_, Some(("!=", [a, b]))) => equality(a, b).map(|(subject, tests)| Outline::NotText(subject, tests, term())),
        (_, Some(("in", [item, list]))) if item.string_literal().is_some() => {
            Some(Outline::Member(path(list)?, vec![TextTest::Equals(item.string_literal()?.into())], term()))
        }
        (_, Some(("includes", [target, item]))) if item.string_literal().is_some() => {
            let (subject, tests) = equality(target, item)?;
            match Program::of_tree(target, "", variables).ok()?.result_type() {
                Type::List(_) => Some(Outline::Member(subject, tests, term())),
                Type::String => Some(Outline::Text(subject, tests, term())),
                _ => None,
            }
        }
        (Kind::Select { operand, field, mode: Selection::Presence }, _) => {
            Some(Outline::Has([path(operand)?, vec![field.clone()]].concat(), term()))
        }
        (Kind::Macro(call, names), _) if call.kind == MacroKind::Exists && call.filter.is_none() => {
            let terms = if let Kind::Logic { decisive: true, terms } = &call.body.kind {
                terms
            } else {
                std::slice::from_ref(&call.body)
            };
            let of_item = |term| Some(text_tests(term).filter(|(subject, _)| subject == names && names.len() == 1)?.1);
            Some(Outline::Member(
                path(&call.target)?,
                terms.iter().map(of_item).collect::<Option<Vec<_>>>()?.concat(),
                term(),
            ))
        }
        _ => text_tests(expr).map(|(subject, tests)| Outline::Text(subject, tests, term())),
    };
    shaped().unwrap_or_else(|| Outline::Other(term()))
}

fn call(expr: &Expr) -> Option<(&str, &[Expr])> {
    if let Kind::Call { name, arguments, .. } = &expr.kind { Some((name, arguments)) } else { None }
}

fn path(expr: &Expr) -> Option<Path> {
    selection(expr, false)
}

/// With `takes_optional`, also `a.?b` and `has(a.b)`.
fn selection(mut expr: &Expr, takes_optional: bool) -> Option<Path> {
    let mut parts = Vec::new();
    loop {
        let (operand, part) = match &expr.kind {
            Kind::Name(name) => {
                parts.push(name.trim_start_matches('.').to_owned());
                parts.reverse();
                return Some(parts);
            }
            Kind::Select { operand, field, mode } if takes_optional || *mode == Selection::Required => {
                (operand, field.as_str())
            }
            Kind::Index { operand, index, optional } if takes_optional || !optional => {
                (operand, index.string_literal()?)
            }
            _ => return None,
        };
        parts.push(part.to_owned());
        expr = operand;
    }
}

fn equality(a: &Expr, b: &Expr) -> Option<(Path, Vec<TextTest>)> {
    let with =
        |subject, literal: &Expr| Some((path(subject)?, vec![TextTest::Equals(literal.string_literal()?.into())]));
    with(a, b).or_else(|| with(b, a))
}

fn text_tests(expr: &Expr) -> Option<(Path, Vec<TextTest>)> {
    let (name, [subject, argument]) = call(expr)? else { return None };
    // `['a', 'b'].includes(x)` is `x in ['a', 'b']`.
    let (name, subject, argument) =
        if name == "includes" { ("in", argument, subject) } else { (name, subject, argument) };
    let test = match (name, &argument.kind) {
        ("==", _) => return equality(subject, argument),
        ("in", Kind::List(items)) if !items.is_empty() => {
            let tests = items.iter().map(|it| Some(TextTest::Equals(it.value.string_literal()?.into())));
            return Some((path(subject)?, tests.collect::<Option<_>>()?));
        }
        ("startsWith", _) => TextTest::StartsWith,
        ("endsWith", _) => TextTest::EndsWith,
        ("contains", _) => TextTest::Contains,
        _ => return None,
    };
    Some((path(subject)?, vec![test(argument.string_literal()?.into())]))
}

impl Term {
    fn of(root: &Expr, variables: Variables<'_>) -> Self {
        let (mut key, mut pending) = (String::new(), vec![root]);
        while let Some(expr) = pending.pop() {
            let children = expr.kind.children();
            key += &format!("{}/{} ", label(&expr.kind), children.len());
            pending.extend(children);
        }
        let (mut reads, mut pending) = (Vec::new(), vec![root]);
        while let Some(expr) = pending.pop() {
            match selection(expr, true) {
                Some(path) if variables.iter().any(|(name, _)| path.first().is_some_and(|it| it == name)) => {
                    reads.push(path)
                }
                Some(_) => {}
                None => pending.extend(expr.kind.children()),
            }
        }
        reads.sort();
        reads.dedup();
        Self { program: Program::of_tree(root, &key, variables).ok(), key, reads }
    }
}

/// All that a node is, but for its children.
fn label(kind: &Kind) -> String {
    match kind {
        Kind::Literal(value) => value.as_str().map_or_else(|| format!("{value:?}"), |text| format!("{text:?}")),
        Kind::Name(name) => name.clone(),
        Kind::Select { field, mode, .. } => format!(".{field}:{}", *mode as u8),
        Kind::Index { optional, .. } => format!("[{optional}]"),
        Kind::Call { name, method, .. } => format!("{name}({method})"),
        Kind::Logic { decisive, .. } => format!("?{decisive}"),
        Kind::Conditional(_) => "?:".into(),
        Kind::List(items) => format!("[{:?}]", items.iter().map(|it| it.optional).collect::<Vec<_>>()),
        Kind::Map(entries) => format!("{{{:?}}}", entries.iter().map(|(_, it)| it.optional).collect::<Vec<_>>()),
        Kind::Macro(call, names) => format!("#{}{names:?}", call.kind as u8),
    }
}

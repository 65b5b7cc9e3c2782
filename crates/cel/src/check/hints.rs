//! Wording for the commonest mistakes, and their likely fixes.

use std::collections::VecDeque;

use super::Checker;
use crate::error::Refusal;
use crate::library;
use crate::syntax::{Expr, MACROS, macro_usage};
use crate::types::Type;

const MEMBERSHIP: &str = "to test a list or a map for an item, write `item in list`";
const UNWRAP: &str = "unwrap the optional first, as with `.orValue(default)`";

impl Checker<'_> {
    pub(super) fn name_hint(&self, name: &str) -> Option<String> {
        let locals = self.locals.iter().map(|(local, _)| *local);
        let names = || locals.clone().chain(self.variables.iter().map(|(variable, _)| *variable));
        let listed = || names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        self.field_hint(name)
            .or_else(|| nearest(name, names().chain(["true", "false", "null"])))
            .or_else(|| names().next().map(|_| format!("the variables are {}; a string needs quotes", listed())))
    }

    pub(super) fn no_such_field(&self, at: usize, operand: &Expr, container: &Type, field: &str) -> Refusal {
        let path = operand.dotted_name().map(|path| format!("`{path}`"));
        let Type::Object(object) = container else {
            let subject = path.unwrap_or_else(|| "the value".to_owned());
            let call = library::overloads(field).map(|_| format!("to call it, write `{field}()`"));
            return Refusal::new(at, format!("cannot select `{field}`: {subject} is {container}, which has no fields"))
                .maybe_fix(self.field_hint(field).or(call));
        };
        let fields = || object.fields.iter().map(|(name, _)| *name);
        let fix = self.field_hint(field).or_else(|| nearest(field, fields()));
        Refusal::new(at, format!("undefined field `{field}` in {}", path.as_ref().unwrap_or(&object.name)))
            .fix(fix.unwrap_or_else(|| format!("the fields are {}", fields().collect::<Vec<_>>().join(", "))))
    }

    /// Where a field of this name really is, by the shortest path from a variable.
    fn field_hint(&self, field: &str) -> Option<String> {
        let mut pending: VecDeque<_> = self.variables.iter().map(|(name, found)| ((*name).to_owned(), found)).collect();
        let mut paths = Vec::new();
        while let Some((path, found)) = pending.pop_front() {
            let Type::Object(object) = found else { continue };
            paths.extend(object.field(field).map(|_| format!("`{path}.{field}`")));
            pending.extend(object.fields.iter().map(|(name, found)| (format!("{path}.{name}"), found)));
        }
        (!paths.is_empty()).then(|| format!("did you mean {}?", paths.join(" or ")))
    }

    /// `qualified` is the receiver and the name together, where the receiver could be a library's prefix.
    pub(super) fn unknown_function(&self, at: usize, name: &str, qualified: Option<&str>) -> Option<Refusal> {
        if library::overloads(name).is_some() {
            return None;
        }
        if let Some(usage) = macro_usage(name) {
            return Some(Refusal::new(at, format!("the macro `{name}` does not take these arguments")).fix(usage));
        }
        let names_a_value = |path: &&str| path.split('.').next().is_some_and(|root| self.name(at, root).is_ok());
        let name = qualified.filter(|path| !names_a_value(path)).unwrap_or(name);
        let fix = match name.split('.').next().unwrap_or(name) {
            "math" | "base64" | "cel" | "jsonpatch" | "authorizer" | "regex" => {
                Some("kube-apiserver does not offer this library here".to_owned())
            }
            "len" | "length" | "count" => Some("did you mean `size`?".to_owned()),
            "any" | "some" => Some("did you mean `exists`?".to_owned()),
            "lower" | "toLower" | "toLowerCase" => Some("did you mean `lowerAscii`?".to_owned()),
            "upper" | "toUpper" | "toUpperCase" => Some("did you mean `upperAscii`?".to_owned()),
            _ => nearest(name, library::function_names().chain(MACROS.map(|(name, _)| name))),
        };
        Some(Refusal::new(at, format!("unknown function `{name}`")).maybe_fix(fix))
    }

    pub(super) fn no_overload(&self, at: usize, name: &str, method: bool, arguments: &[Type]) -> Refusal {
        let found: Vec<_> = arguments.iter().map(|argument| self.unifier.settle(argument)).collect();
        let is_number = |found: &Type| matches!(found, Type::Int | Type::Uint | Type::Double);
        let is_operator = name == "in" || !name.starts_with(char::is_alphabetic);
        let fix = match (name, found.as_slice()) {
            ("@sortBy", _) => return Refusal::new(at, "`sortBy` needs a list, and keys of a type that has an order"),
            ("contains", [Type::List(_) | Type::Map(..), _]) => Some(MEMBERSHIP.to_owned()),
            ("==" | "!=", [Type::List(item), other] | [other, Type::List(item)]) if **item == *other => {
                Some(MEMBERSHIP.to_owned())
            }
            ("in", [_, Type::String]) => Some("to look for a substring, write `text.contains(part)`".to_owned()),
            ("in", [Type::List(_), Type::List(_)]) => Some("use `sets.intersects` or `sets.contains`".to_owned()),
            ("==" | "!=", [_, Type::Null]) => Some("this is never null; test for a field with `has()`".to_owned()),
            (_, [Type::Optional(_), ..] | [.., Type::Optional(_)]) if !name.starts_with("or") => {
                Some(UNWRAP.to_owned())
            }
            (_, [left, right]) if is_operator && is_number(left) && is_number(right) => {
                Some(format!("convert one side, as with `{left}(...)`"))
            }
            _ if is_operator => None,
            _ => library::overloads(name).map(|overloads| {
                let forms = overloads.iter().map(|each| signature(name, each.method, &each.parameters));
                format!("it takes {}", forms.collect::<Vec<_>>().join(", "))
            }),
        };
        let attempt = match (name, found.as_slice()) {
            ("[]" | "[?]", [container, key]) => format!("`{container}[{key}]`"),
            (_, [left, right]) if is_operator => format!("`{left} {name} {right}`"),
            (_, [operand]) if is_operator => format!("`{name}{operand}`"),
            _ => signature(name, method, &found),
        };
        Refusal::new(at, format!("no matching overload for {attempt}")).maybe_fix(fix)
    }
}

pub(super) fn as_condition(found: &Type) -> Option<String> {
    let fix = match found {
        Type::Optional(_) => "use `.hasValue()`, or `.orValue(false)`",
        Type::Object(_) => "to test whether a field is present, use `has()`",
        Type::String => "compare it, as with `!= ''`",
        _ => return None,
    };
    Some(fix.to_owned())
}

fn signature(name: &str, method: bool, parameters: &[Type]) -> String {
    let names: Vec<_> = parameters.iter().map(Type::to_string).collect();
    match names.split_first() {
        Some((receiver, rest)) if method => format!("`{receiver}.{name}({})`", rest.join(", ")),
        _ => format!("`{name}({})`", names.join(", ")),
    }
}

fn nearest<'c>(name: &str, candidates: impl Iterator<Item = &'c str>) -> Option<String> {
    let name = name.to_lowercase();
    let plausible = candidates.filter(|candidate| candidate.len().abs_diff(name.len()) <= 3);
    let (distance, nearest) = plausible.map(|each| (strsim::osa_distance(&name, &each.to_lowercase()), each)).min()?;
    (distance <= name.len() / 3).then(|| format!("did you mean `{nearest}`?"))
}

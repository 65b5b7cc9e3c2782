//! CEL's list and set extensions, and Kubernetes' list library.

use std::cmp::Ordering;

use super::{A, Cost, ORDERED, Run, Table, check_length, operators, unpack};
use crate::error::EvalError;
use crate::types::Type;
use crate::value::{List, Outcome, Value};

pub(super) fn declare(table: &mut Table) {
    use Type::{Bool, Dyn, Int};
    let list = || Type::list(A);
    table.method("slice", &[list(), Int, Int], list(), slice).costs(Cost::ListResult);
    table.method("reverse", &[list()], list(), reverse).costs(Cost::ListResult);
    table.method("distinct", &[list()], list(), distinct).costs(Cost::Sort);
    table.method("flatten", &[Type::list(list())], list(), flatten).unguarded().costs(Cost::Flatten);
    table.method("flatten", &[Type::list(Dyn), Int], Type::list(Dyn), flatten).unguarded().costs(Cost::Flatten);
    table.function("lists.range", &[Int], Type::list(Int), range).costs(Cost::Range);
    table.method("indexOf", &[list(), A], Int, |arguments| position(arguments, false)).costs(Cost::Traverse);
    table.method("lastIndexOf", &[list(), A], Int, |arguments| position(arguments, true)).costs(Cost::Traverse);
    // Kubernetes 1.37 adds this one. It follows that release's source, and was not compared with a server.
    table.method("includes", &[Dyn, Dyn], Bool, includes).unguarded().costs(Cost::Traverse);

    for item in ORDERED {
        let items = Type::list(item.clone());
        table.method("@sortBy", &[list(), items.clone()], list(), sort_by_keys).unguarded().costs(Cost::Sort);
        let only = [items.clone()];
        table.method("sort", &only, items, sort_by_keys).unguarded().costs(Cost::Sort);
        table.method("isSorted", &only, Bool, is_sorted).costs(Cost::Traverse);
        table
            .method("min", &only, item.clone(), |arguments| extreme(arguments, Ordering::Greater))
            .costs(Cost::Traverse);
        table.method("max", &only, item, |arguments| extreme(arguments, Ordering::Less)).costs(Cost::Traverse);
    }
    let sums: [(_, Run); 4] = [
        (Int, |arguments| sum(arguments, Value::Int(0))),
        (Type::Uint, |arguments| sum(arguments, Value::Uint(0))),
        (Type::Double, |arguments| sum(arguments, Value::Double(0.0))),
        (Type::Duration, |arguments| sum(arguments, Value::Duration(0))),
    ];
    for (item, run) in sums {
        table.method("sum", &[Type::list(item.clone())], item, run).costs(Cost::Traverse);
    }

    let sets: [(_, _, Run); 3] = [
        ("sets.contains", 1, |arguments| relate(arguments, contains_all)),
        ("sets.equivalent", 2, |arguments| relate(arguments, |a, b| contains_all(a, b) && contains_all(b, a))),
        ("sets.intersects", 1, |arguments| relate(arguments, |a, b| a.iter().any(|item| b.contains(&item)))),
    ];
    for (name, passes, run) in sets {
        table.function(name, &[list(), list()], Bool, run).costs(Cost::Pairs(passes));
    }
}

fn relate<'a>(arguments: &[Value<'a>], relation: fn(&List<'a>, &List<'a>) -> bool) -> Outcome<'a> {
    unpack!([Value::List(left), Value::List(right)] = arguments);
    Ok(Value::Bool(relation(left, right)))
}

/// Anything but a list is compared whole, so this finds neither a part of a string nor a key of a map.
fn includes<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([target, wanted] = arguments);
    let is_wanted = |item: &Value<'a>| item.equals(wanted) == Some(true);
    Ok(Value::Bool(match target {
        Value::List(list) => list.iter().any(|item| is_wanted(&item)),
        single => is_wanted(single),
    }))
}

fn contains_all<'a>(whole: &List<'a>, part: &List<'a>) -> bool {
    part.iter().all(|item| whole.contains(&item))
}

fn slice<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([Value::List(list), Value::Int(start), Value::Int(end)] = arguments);
    match (usize::try_from(*start), usize::try_from(*end)) {
        (Ok(start), Ok(end)) if start <= end && end <= list.len() => {
            Ok(Value::list((start..end).filter_map(|index| list.get(index)).collect()))
        }
        _ => Err(EvalError::new(format!("cannot slice({start}, {end}), list is length {}", list.len()))),
    }
}

fn reverse<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([Value::List(list)] = arguments);
    Ok(Value::list(list.iter().rev().collect()))
}

fn distinct<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([Value::List(list)] = arguments);
    let mut kept = Vec::new();
    for item in list.iter() {
        if !kept.iter().any(|earlier| item.equals(earlier) == Some(true)) {
            kept.push(item);
        }
    }
    Ok(Value::list(kept))
}

fn flatten<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    let (nested, depth) = match arguments {
        [nested @ Value::List(_)] => (nested, 1),
        [nested @ Value::List(_), Value::Int(depth)] => (nested, *depth),
        _ => return Err(EvalError::no_overload()),
    };
    if depth < 0 {
        return Err(EvalError::new("level must be non-negative"));
    }
    let mut flat = Vec::new();
    let mut pending = vec![(nested.clone(), depth)];
    while let Some(next) = pending.pop() {
        match next {
            (Value::List(list), levels @ 0..) => pending.extend(list.iter().rev().map(|item| (item, levels - 1))),
            (item, _) => flat.push(item),
        }
        check_length(flat.len().saturating_mul(size_of::<Value<'_>>()))?;
    }
    Ok(Value::list(flat))
}

/// The cost, charged beforehand, bounds the count.
fn range<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([Value::Int(count)] = arguments);
    Ok(Value::list((0..*count).map(Value::Int).collect()))
}

fn position<'a>(arguments: &[Value<'a>], last: bool) -> Outcome<'a> {
    unpack!([Value::List(list), wanted] = arguments);
    let is_wanted = |item: Value<'a>| item.equals(wanted) == Some(true);
    let found = if last { list.iter().rposition(is_wanted) } else { list.iter().position(is_wanted) };
    Ok(found.map_or(Value::Int(-1), Value::count))
}

/// Sorts the first argument by the last, which may be the same list.
pub(crate) fn sort_by_keys<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!((Some(Value::List(items)), Some(Value::List(keys))) = (arguments.first(), arguments.last()));
    let first_type = keys.get(0).map(|key| key.type_name());
    if !keys.iter().all(|key| key.is_ordered() && Some(key.type_name()) == first_type) {
        return Err(EvalError::new("list elements must be comparable and have the same type"));
    }
    let mut pairs: Vec<_> = keys.iter().zip(items.iter()).collect();
    // Nothing moves past a NaN, as in the server's insertion sort.
    for run in pairs.split_mut(|(key, _)| key.compare(key).is_err()) {
        run.sort_by(|(left, _), (right, _)| left.compare(right).unwrap_or(Ordering::Equal));
    }
    Ok(Value::list(pairs.into_iter().map(|(_, item)| item).collect()))
}

fn ordered(item: Value<'_>) -> Outcome<'_> {
    if item.is_ordered() { Ok(item) } else { Err(EvalError::no_overload()) }
}

// In the next two, a pair that cannot be compared is passed over, as on the server.

fn is_sorted<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    unpack!([Value::List(list)] = arguments);
    for (earlier, later) in list.iter().zip(list.iter().skip(1)) {
        if earlier.compare(&ordered(later)?) == Ok(Ordering::Greater) {
            return Ok(Value::Bool(false));
        }
    }
    Ok(Value::Bool(true))
}

fn extreme<'a>(arguments: &[Value<'a>], yields: Ordering) -> Outcome<'a> {
    unpack!([Value::List(list)] = arguments);
    let first = list.get(0).ok_or_else(|| EvalError::new("min or max called on empty list"))?;
    list.iter().try_fold(first, |best, item| {
        let item = ordered(item)?;
        Ok(if best.compare(&item) == Ok(yields) { item } else { best })
    })
}

fn sum<'a>(arguments: &[Value<'a>], zero: Value<'a>) -> Outcome<'a> {
    unpack!([Value::List(list)] = arguments);
    list.iter().try_fold(zero, |sum, item| operators::add(&[sum, item]))
}

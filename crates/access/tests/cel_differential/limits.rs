//! Expressions at the limits on cost, length and depth.

use keelgate_access::Conditions;
use keelgate_lab::kubernetes_minor;

use crate::outcome::{Outcome, Sample};

/// Those whose cost is mostly their own, with the sizes at which rounding shows.
pub(crate) const COSTLY: [&str; 12] = [
    "lists.range(60).all(a, lists.range(60).exists(b, a + b == 100) || true)",
    "lists.range(200).map(i, string(i)).sort().distinct().size() > 0",
    "lists.range(300).sortBy(i, -i).reverse().slice(5, 200).isSorted()",
    "lists.range(120).map(i, lists.range(i).map(j, 'x').join()).all(s, s == s && s + s >= s && s.contains(s))",
    "lists.range(120).map(i, lists.range(i).map(j, 'é').join()).all(s, s.matches('^é*$') && s.indexOf('x') < 0)",
    "lists.range(120).map(i, lists.range(i).map(j, 'x').join()).all(s, s.replace('x', 'y').split('y').size() > 0)",
    "lists.range(300).transformMap(k, v, v % 3 == 0, [v]).exists_one(k, v, k == v[0])",
    "lists.range(300).transformMapEntry(k, v, {v / (v - 7): k}).size() > 0 || true",
    "lists.range(300).transformMap(k, v, 1 / (v - 7)).size() > 0 || true",
    "['uri', 'uuid', 'byte', 'date', 'datetime'].all(f, format.named(f).value().validate(request.user).hasValue())",
    "request.?user.optMap(a, a + a).optMap(a, a + a).optFlatMap(a, optional.of(a)).optMap(a, 1).hasValue()",
    "sets.equivalent(lists.range(300), lists.range(300)) && [lists.range(9)].flatten(3).size() == 9",
];

/// The expression behind padding that brings our count to the limit, and behind padding that costs 1 more.
pub(crate) fn straddle(expression: &str, sample: &Sample) -> Option<[String; 2]> {
    // An abort and the limit end an evaluation alike, so it does not matter which comes first.
    if let Outcome::Aborted(_) = Outcome::ours(&Conditions::compile(&[expression]).ok()?, sample) {
        return None;
    }
    // The padding costs a constant plus `cost`, and takes little time because the sets meet at once.
    let has_range = kubernetes_minor() >= 34;
    let padded = |cost: usize| {
        if !has_range {
            let list = |count: usize| format!("'{}'.split('', {count})", "x".repeat(1000));
            let meet = |a: &str, count| format!("(sets.intersects({a}, {}) || true)", list(count));
            return format!("{} && {} && ({expression}\n)", meet(&list(1000), cost / 1000), meet("['x']", cost % 1000));
        }
        let (thousands, units) = (cost / 1001, cost % 1001);
        format!(
            "sets.intersects(lists.range(1000), lists.range({thousands})) && size(lists.range({units})) >= 0 && ({expression}\n)"
        )
    };
    let fits =
        |cost| Outcome::ours(&Conditions::compile(&[&padded(cost)]).expect("it loads"), sample) != Outcome::OverLimit;
    let (mut fitting, mut over) = if has_range { (998_950, 998_970) } else { (999_350, 999_450) };
    while !fits(fitting) {
        (fitting, over) = (fitting.checked_sub(4 * (over - fitting)).filter(|&cost| cost > 1001)?, fitting);
    }
    while over - fitting > 1 {
        let middle = fitting.midpoint(over);
        if fits(middle) { fitting = middle } else { over = middle }
    }
    Some([padded(fitting), padded(over)])
}

/// Each way of nesting at the last depth that we accept, and one deeper.
pub(crate) fn length_and_depth() -> Vec<String> {
    let shapes = [
        ("(", "true", ")"),
        ("!(", "true", ")"),
        ("bool(", "true", ")"),
        ("size([", "1", "])"),
        ("true == (", "true", ")"),
        ("1 + (", "1", ")"),
        ("1 + 1 * (", "1", ")"),
        ("true ? true : ", "true", ""),
        ("true || true && (", "true", ")"),
        ("", "1", " + 1"),
        ("", "true", " == true"),
        ("", "'a'", ".trim()"),
        ("", "dyn(request)", ".a"),
        ("", "dyn(request)", "['a']"),
        ("has(dyn(", "request", ").a)"),
        ("[1].all(x, ", "true", ")"),
        ("", "[1]", ".map(x, x)"),
    ];
    let mut expressions = Vec::new();
    for (before, core, after) in shapes {
        let nest = |depth: usize| format!("dyn({}{core}{}) != 0", before.repeat(depth), after.repeat(depth));
        let depths: Vec<_> = (0..300).collect();
        let refused = depths.partition_point(|&depth| Conditions::compile(&[&nest(depth)]).is_ok());
        expressions.extend([nest(refused - 1), nest(refused)]);
    }
    expressions.extend([99_992, 99_993].map(|length| format!("'{}' != ''", "é".repeat(length))));
    expressions.push(format!("{}true", "false || ".repeat(1000)));
    expressions
}

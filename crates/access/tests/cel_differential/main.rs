//! CEL against the real kube-apiserver: whether an expression loads, what it gives, and what it costs.
//!
//! `KEELGATE_SEED` picks other generated expressions, and `KEELGATE_SCALE` multiplies their number.

#![expect(clippy::expect_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod generator;
mod limits;
mod outcome;
mod server;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use generator::Generator;
use keelgate_access::Conditions;
use keelgate_lab::{REFERENCE_MINOR, kubernetes_minor};
use outcome::{Outcome, Sample};
use server::Server;

const LATER_FUNCTION: &str = "has a later version's function";
/// Few enough that a busy server reloads them before the lab gives up.
const PER_RELOAD: usize = 200;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn generated(stream: u64, count: u64) -> Vec<String> {
    let mut generator = Generator::new(setting("KEELGATE_SEED", 1) * 2 + stream);
    let expressions = (0..count * setting("KEELGATE_SCALE", 1)).map(|_| generator.condition());
    expressions.filter(|expression| !is_known_difference(expression)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The rows of `docs/reference/cel.md` that the generator can reach. Some of them crash the server as it loads.
fn is_known_difference(expression: &str) -> bool {
    let complaints = match Conditions::compile(&[expression]) {
        Err(refusal) => vec![refusal.to_string()],
        Ok(ours) => Sample::all().iter().map(|sample| format!("{:?}", Outcome::ours(&ours, sample))).collect(),
    };
    let known = [
        "cannot be a map key",
        "must be an optional, but this is dyn",
        "does not decode to UTF-8",
        "a quantity's digits",
    ];
    complaints.iter().any(|complaint| known.iter().any(|known| complaint.contains(known)))
}

#[test]
fn edge_cases_agree() {
    let lines = include_str!("edge_cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let expressions: Vec<_> = lines.map(generator::expand_edge_case).chain(limits::length_and_depth()).collect();
    let tally = compare(&expressions, Sample::all());
    assert_eq!(tally.contains_key(LATER_FUNCTION), kubernetes_minor() < REFERENCE_MINOR, "{tally:?}");
    assert!(versions::later_changes().all(|text| tally.contains_key(text)), "{tally:?}");
}

#[test]
fn generated_expressions_agree() {
    let tally = compare(&generated(0, 2000), Sample::all());
    for kind in ["refused", "match", "skip", "value", "error"] {
        assert!(tally.get(kind).is_some_and(|&count| count > 100), "too few cases of {kind}: {tally:?}");
    }
}

/// Pads each expression to exactly the limit, and then to one more.
#[test]
fn costs_agree_to_the_unit() {
    let sample = &Sample::all()[..1];
    let expressions = generated(1, 300).into_iter().chain(limits::COSTLY.map(String::from));
    // What gives another value on an older server has another cost there.
    let expressions = expressions.filter(|it| !versions::later_changes().any(|change| it.contains(change)));
    let padded: Vec<_> =
        expressions.filter_map(|expression| limits::straddle(&expression, &sample[0])).flatten().collect();
    let tally = compare(&padded, sample);
    let loaded = padded.len() - tally.get(LATER_FUNCTION).unwrap_or(&0);
    assert_eq!(tally["over the cost limit"] * 2, loaded, "{tally:?}");
}

/// Fails on any disagreement, and otherwise counts the server's answers by kind.
fn compare(expressions: &[String], samples: &[Sample]) -> BTreeMap<&'static str, usize> {
    let server = Server::start();
    let mut tally = BTreeMap::new();
    let mut disagreements = Vec::new();
    let mut changed = Vec::new();
    let mut disagree =
        |expression: &str, how: String| match versions::later_changes().find(|it| expression.contains(it)) {
            Some(change) => changed.push(change),
            None => disagreements.push(format!("{expression:.700}\n    {how:.900}")),
        };
    for batch in expressions.chunks(5000) {
        let mut loaded = Vec::new();
        for (expression, verdict) in batch.iter().zip(server.verdicts(batch)) {
            match (Conditions::compile(&[expression]), verdict) {
                (Ok(ours), Ok(())) => loaded.push((expression.as_str(), ours)),
                (Err(_), Err(_)) => *tally.entry("refused").or_default() += 1,
                (Ok(_), Err(theirs)) if versions::lacks_a_function(&theirs) => {
                    *tally.entry(LATER_FUNCTION).or_default() += 1;
                }
                (Ok(_), Err(theirs)) => disagree(expression, format!("only the server refuses: {theirs}")),
                (Err(ours), Ok(())) => disagree(expression, format!("only we refuse: {ours}")),
            }
        }
        for loaded in loaded.chunks(PER_RELOAD) {
            let texts: Vec<_> = loaded.iter().map(|(expression, _)| *expression).collect();
            let answers = server.outcomes(&texts, samples);
            for (position, (expression, conditions)) in loaded.iter().enumerate() {
                for (sample, answers) in samples.iter().zip(&answers) {
                    let (ours, theirs) = (Outcome::ours(conditions, sample), &answers[position]);
                    *tally.entry(theirs.kind()).or_default() += 1;
                    if !ours.agrees_with(theirs) {
                        disagree(expression, format!("for {}: ours {ours:?}, the server's {theirs:?}", sample.name));
                        break;
                    }
                }
            }
        }
    }
    for change in changed {
        *tally.entry(change).or_default() += 1;
    }
    println!("{} expressions: {tally:?}", expressions.len());
    assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
    tally
}

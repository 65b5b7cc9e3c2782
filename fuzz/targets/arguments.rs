//! The short texts that people type. Each one that has a written form reads back from it as the same.

#![no_main]

use std::collections::HashSet;

use keelgate_access::policy::{Glob, parse_instant};
use keelgate_access::scope::Allowance;
use keelgate_access::selector::{format_fields, format_labels, parse_fields, parse_labels};
use keelgate_access::{Resources, TypedAction};
use keelgate_analysis::graph::{Party, Target};
use keelgate_analysis::{Estate, EstateInputs};
use keelgate_iam::Arn;
use keelgate_sets::Pattern;

thread_local! {
    static ESTATE: Estate = EstateInputs::new("default").finish().expect("the defaults load");
    static RESOURCES: Resources = Resources::new(Vec::new()).expect("the built-in types load");
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (first, second) = text.split_once(' ').map_or((text, None), |(first, second)| (first, Some(second)));
    arn(text);
    selectors(text);
    ESTATE.with(|estate| reach(first, second, estate));
    // Looking for the resource that was meant is slow, so only a text with this mark is taken for one.
    if let Some(resource) = first.strip_prefix("resource=") {
        RESOURCES.with(|known| actions(resource, second, known));
    }
    if let Ok(instant) = parse_instant(text) {
        assert_eq!(parse_instant(&instant.to_string()).ok(), Some(instant));
    }
    // The server matches with the one, and analysis with the other.
    let name = second.unwrap_or_default();
    assert_eq!(Glob::new(first).matches(name), Pattern::glob(first).matches(name));
});

fn arn(text: &str) {
    let Ok(arn) = text.parse::<Arn>() else { return };
    assert_eq!(arn.to_string(), text);
    let canonical = arn.canonical();
    assert_eq!((&canonical.account, canonical.role()), (&arn.account, arn.role()));
    assert_eq!(canonical.to_string().parse::<Arn>().map(|it| it.canonical()), Ok(canonical));
}

fn selectors(text: &str) {
    if let Some(terms) = parse_labels(text) {
        assert_eq!(parse_labels(&format_labels(&terms)), Some(terms));
    }
    if let Some(terms) = parse_fields(text) {
        // Kubernetes sorts the terms by their text, in which `==` has become `=`.
        let again = parse_fields(&format_fields(&terms)).expect("a written selector parses");
        assert_eq!(HashSet::<_>::from_iter(again), HashSet::from_iter(terms));
    }
}

fn reach(text: &str, action: Option<&str>, estate: &Estate) {
    drop(Party::parse(text, estate).map(|party| party.to_string()));
    let Ok(target) = Target::parse(text, action, estate) else { return };
    let written = target.to_string();
    let (action, text) = written.split_once(" on ").map_or((None, &*written), |(action, text)| (Some(action), text));
    if matches!(target, Target::ClusterAdmin | Target::Secret { .. } | Target::Role(_)) {
        assert_eq!(Target::parse(text, action, estate).ok(), Some(target));
    }
}

fn actions(target: &str, verb: Option<&str>, known: &Resources) {
    drop(TypedAction { verb: verb.unwrap_or("get"), target, subresource: "", namespace: Some("shop") }.resolve(known));
    if let Ok(allowance) = Allowance::parse(target, "shop", known) {
        let again = Allowance::parse(&allowance.to_string(), "shop", known).expect("a written allowance parses");
        assert_eq!(Allowance { verbs: allowance.verbs.clone(), ..again }, allowance);
    }
}

//! YAML and JSON as Kubernetes reads them. JSON gives what serde_json finds, CRLF changes nothing, and what was read
//! as YAML reads the same as JSON. Flux's substitution moves no line.

#![no_main]
#![allow(dead_code, reason = "only the parser of the included file is used")]

#[path = "../../crates/files/src/repository/substitute.rs"]
mod substitute;

use std::sync::Arc;

use keelgate_document::{Input, Node, Origin, Place, find_placeholder, for_each_object, with_first_document};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let read = objects(text);
    if !text.contains('\r') {
        assert_eq!(objects(&text.replace('\n', "\r\n")), read);
    }
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(text)
        && let Some(first) = first_document(text)
    {
        assert!(is_same(&first, &json), "{first} {json}");
    }
    if let Some(first @ Value::Object(_)) = first_document(text) {
        let again = first_document(&first.to_string()).expect("written JSON parses");
        assert!(is_same(&again, &first), "{again} {first}");
    }

    assert!(find_placeholder(text).is_none_or(|range| text.get(range).is_some()));
    let mut input = Input::of_file("input", Arc::new(text.into()), Place::default(), Origin::Deployed);
    let values = [("a".into(), Some("1".into())), ("b".into(), None)].into();
    substitute::Variables { values, ..Default::default() }.apply(&mut input);
    assert_eq!(input.text.matches('\n').count(), text.matches('\n').count());
});

fn objects(text: &str) -> Option<Vec<(String, u32, Value)>> {
    let mut found = Vec::new();
    let parsed =
        for_each_object(&"input".into(), text, |it| found.push((it.kind.into(), it.node.line(), it.node.to_json())));
    parsed.ok().map(|()| found)
}

fn first_document(text: &str) -> Option<Value> {
    with_first_document(&"input".into(), text, |root| root.map(Node::to_json)).ok()?
}

/// Numbers are compared by their value, so that `1.0` is `1`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12 + 1e-300)
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

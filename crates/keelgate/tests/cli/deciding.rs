//! Exit codes and bad input of `can-i` and `review`.

use keelgate_lab::json_lines;
use serde_json::{Value, json};

use crate::{Desk, policy};

const GOOD: &str = r#"{"spec":{"user":"a","groups":["system:authenticated"],"nonResourceAttributes":{"verb":"get","path":"/version"}}}"#;

#[test]
fn a_remote_webhook_makes_the_answer_unknown() {
    let ask = "keelgate can-i get pods --as dana --authorization-config examples/platform/authz.yaml -o json";
    let finished = Desk::new().run(ask);
    let answer: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(finished.code, Some(3));
    assert_eq!(json!([answer["answer"], answer["decision"], answer["authorizer"]]), json!(["unknown", null, null]));
    assert!(answer["reason"].as_str().unwrap().contains("guardrails"));
}

#[test]
fn an_unreadable_input_is_never_an_empty_one() {
    let desk = Desk::new();
    desk.0.write("notes/README.md", "");
    desk.0.write("latin1.yaml", b"kind: caf\xe9");
    desk.0.write("examples/platform/policies/broken.yaml", "kind: [");
    for (path, expected) in [
        ("missing.yaml", "cannot read missing.yaml"),
        ("notes", "notes holds no .yaml"),
        ("latin1.yaml", "latin1.yaml is not valid UTF-8"),
        ("examples/platform/policies/broken.yaml", "policies/broken.yaml:"),
    ] {
        let message = desk.refusal(&format!("keelgate can-i get /version --as a -f {path}"));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_file_named_twice_is_read_once() {
    let line = "keelgate can-i get /version --as a -f examples/platform -f ./examples/platform/policies \
                --authorization-config examples/platform/authz.yaml";
    let finished = Desk::new().run(line);
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("yes\n", ""));
}

#[test]
fn a_policy_outside_the_chain_is_pointed_out() {
    let desk = Desk::new();
    desk.0.write("extra.yaml", "{apiVersion: keelgate/v1, kind: Policy, metadata: {name: extra}, rules: []}");
    let finished = desk.run("keelgate can-i get /version --as a -f examples/platform -f extra.yaml");
    assert!(finished.stderr.contains("extra.yaml:1: Policy \"extra\" is never asked"), "{finished:?}");
}

#[test]
fn names_cannot_steer_the_terminal() {
    let printed = Desk::new().run("keelgate can-i get pods --as \"$(printf 'a\\033[2J\\nyes')\" --explain").stdout;
    assert!(printed.contains(r"a\u{1b}[2J\nyes"), "{printed}");
}

#[test]
fn review_names_each_bad_line_and_answers_the_rest() {
    let bad = [
        "not json".to_owned(),
        "{}".to_owned(),
        GOOD.replace("\"groups\"", "\"group\""),
        GOOD.replace("\"user\":\"a\"", "\"user\":\"a\",\"user\":\"b\""),
        GOOD.replace("\"user\"", "\"resourceAttributes\":{},\"user\""),
        GOOD.replace("{\"spec\"", "{\"kind\":\"TokenReview\",\"spec\""),
        GOOD.replace("\"a\"", &format!("\"{}\"", "a".repeat(1 << 20))),
    ];
    let desk = Desk::new();
    desk.0.write("requests.jsonl", format!("\u{feff}{GOOD}\r\n{}\r\n\r\n{GOOD}", bad.join("\r\n")));
    let finished = desk.run("keelgate review requests.jsonl -f examples/platform/rbac");
    let answers: Vec<Value> = json_lines(&finished.stdout).iter().map(|line| line["answer"].clone()).collect();
    assert_eq!(answers, [vec!["yes"], vec!["unknown"; bad.len()], vec!["yes"]].concat());
    assert_eq!(finished.code, Some(2));
    for (number, message) in (2..).zip(finished.stderr.lines()) {
        assert!(message.starts_with(&format!("error: requests.jsonl:{number}: ")), "{message}");
    }
    assert_eq!(finished.stderr.lines().count(), bad.len());
}

#[test]
fn explain_says_when_a_deny_applies_by_effect() {
    let desk = Desk::new();
    desk.0.write("p.yaml", policy("{name: r, effect: Deny, match: {verbs: [get]}}"));
    let explained = |verb| desk.run(&format!("keelgate can-i {verb} secrets --as dana -f p.yaml --explain")).stdout;
    assert!(explained("watch").contains("a Deny on get also stops this watch"), "{}", explained("watch"));
    assert!(!explained("get").contains("also stops"));
}

#[cfg(unix)]
#[test]
fn the_plugin_says_that_it_does_not_use_the_contexts_namespace() {
    let desk = Desk::new();
    desk.run(r#"ln -s "$(command -v keelgate)" kubectl-keelgate"#).success();
    for (question, is_said) in [("pods", true), ("pods -n default", false), ("pods -A", false), ("nodes", false)] {
        let said = desk.run(&format!("./kubectl-keelgate can-i get {question} --as a -f examples/platform")).stderr;
        assert_eq!(said.contains("name one with -n"), is_said, "{question}: {said}");
    }
}

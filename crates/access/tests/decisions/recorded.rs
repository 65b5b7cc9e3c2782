//! The answers that kube-apiserver 1.34.3 gave, from `tests/cases`.

use keelgate_access::review::Review;
use keelgate_access::{ConditionOutcome, Conditions, Inputs, KubernetesVersion, parse_target};
use keelgate_sets::Answer;
use serde_json::{Value, json};

use crate::{model, request};

fn cases(text: &str) -> Vec<Value> {
    let cases: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(cases.len() > 20);
    cases
}

/// Those that depend on the files they name are judged by `serve`, in the tests against real programs.
#[test]
fn configurations() {
    for case in
        cases(include_str!("../../../../tests/cases/configs.jsonl")).iter().filter(|case| case["needs"].is_null())
    {
        let mut inputs = Inputs::default();
        inputs.set_authorization_config("authz.yaml", case["text"].as_str().unwrap());
        let problems = inputs.finish().err().unwrap_or_default();
        assert_eq!(problems.0.is_empty(), case["verdict"] == "accepted", "{}: {problems}", case["name"]);
        for problem in problems.0 {
            assert!(problem.location.line > 0 && problem.fix.is_some(), "{}: {problem}", case["name"]);
        }
    }
}

#[test]
fn conditions() {
    for case in cases(include_str!("../../../../tests/cases/cel.jsonl")) {
        let expressions: Vec<&str> =
            case["expressions"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect();
        let outcome = match Conditions::compile(&expressions) {
            Err(_) => "compile-error",
            Ok(conditions) if !conditions.all().iter().all(|it| it.compiles_on(KubernetesVersion::REFERENCE)) => {
                "compile-error"
            }
            Ok(_) if case["request"].is_null() => "compiled",
            Ok(conditions) => match conditions.evaluate(&request(&case["request"])) {
                ConditionOutcome::Match => "match",
                ConditionOutcome::Skip(_) => "skip",
                ConditionOutcome::Error(..) => "error",
            },
        };
        assert_eq!(outcome, case["outcome"], "{expressions:?}");
    }
}

#[test]
fn request_targets() {
    for case in cases(include_str!("../../../../tests/cases/requests.jsonl")) {
        let ours = parse_target(case["method"].as_str().unwrap(), case["target"].as_str().unwrap());
        let mut spec = case["attributes"].clone();
        if spec.is_null() {
            // A 400 is about another part of the request, such as its timeout.
            assert_eq!(ours.is_err(), case["status"] == 500, "{case}");
            continue;
        }
        spec["user"] = json!("someone");
        let theirs = Review::parse(json!({"spec": spec}).to_string().as_bytes()).unwrap().request.action;
        assert_eq!(ours.unwrap(), theirs, "{case}");
    }
}

#[test]
fn rbac() {
    for case in cases(include_str!("../../../../tests/cases/rbac.jsonl")) {
        let model = model(&json!({"apiVersion": "v1", "kind": "List", "items": case["objects"]}).to_string());
        let trace = model.chain.analyze(&request(&case["spec"]));
        assert_eq!(trace.answer() == Answer::Yes, case["status"]["allowed"], "{}", case["case"]);
        assert_eq!(trace.verdict().reason, case["status"]["reason"].as_str().unwrap_or_default(), "{}", case["case"]);
    }
}

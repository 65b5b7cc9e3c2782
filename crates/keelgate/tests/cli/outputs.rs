//! JSON that earlier releases printed must keep its fields and their meaning. The live tests check the rest.

use std::process::Command;

use keelgate_lab::{assert_as_recorded, json_lines, run};
use serde_json::Value;

use crate::{Desk, repository};

/// In a copy of the fixtures, which unlike the examples never change.
fn desk() -> Desk {
    let desk = Desk::new();
    run(Command::new("cp").arg("-R").arg(repository().join("tests/fixtures/v1/.")).arg(desk.0.root())).success();
    desk
}

#[test]
fn answers_keep_their_fields_and_exit_codes() {
    let desk = desk();
    for (name, line, code) in [
        ("can-i-yes", "can-i get pods -n prod-eu --as dana --as-group developers -f platform", 0),
        ("can-i-deny", "can-i list secrets -A --as alex --as-group admins -f platform --explain", 1),
        ("can-i-no", "can-i delete deploy/web -n prod-eu --as dana --as-group developers -f platform --explain", 1),
        ("can-i-unknown", "can-i get pods -n shop --as eve -f snapshot.json", 3),
        ("who-can", "who-can delete secrets -n prod-eu -f platform", 0),
        ("test", "test -f platform", 0),
        ("lint", "lint -f platform -f snapshot.json", 1),
        ("reach", "reach --to s3://logs/audit/tenant=acme/ --from arn:aws:iam::111122223333:role/ci -f reach", 0),
        ("reach-account", "reach --to s3://logs/acme/ --from serviceaccount:acme/web -f snapshot-aws.json", 0),
        ("diff", "diff diff/before diff/after -f reach", 1),
        ("diff-iam", "diff /dev/null reach/iam.json -f reach/cluster.yaml", 1),
    ] {
        let finished = desk.run(&format!("keelgate {line} -o json"));
        assert_eq!(finished.code, Some(code), "{line}: {finished:?}");
        // A step's `via` names its grants in words.
        let varying: &[&str] = if name == "who-can" { &[] } else { &["via"] };
        assert_as_recorded(name, &serde_json::from_str(&finished.stdout).unwrap(), varying);
    }
}

#[test]
fn lines_of_review_keep_their_fields() {
    let desk = desk();
    for (name, line) in [
        ("review", "(cat reviews.jsonl; echo '{}') | keelgate review -f platform"),
        ("review-changed", "keelgate review audit.jsonl --changed -f platform"),
    ] {
        assert_as_recorded(name, &json_lines(&desk.run(line).stdout).into(), &[]);
    }
}

#[test]
fn sarif_and_tokens_keep_their_fields() {
    let desk = desk();
    let results = &desk.json("keelgate lint -f snapshot.json -o sarif")["runs"][0]["results"];
    assert_as_recorded("lint-sarif-results", results, &["ruleIndex"]);
    let varying = ["token", "expiration", "expirationTimestamp"];
    assert_as_recorded("token", &desk.json("keelgate token -i prod -o json"), &varying);
    assert_as_recorded("token-terraform", &desk.json("keelgate token -i prod -o terraform"), &varying);
}

#[test]
fn a_recorded_audit_log_of_our_own_is_replayed() {
    let desk = desk();
    for name in ["audit-webhook", "audit-gateway"] {
        let events: Vec<Value> = serde_json::from_str(&desk.0.read(&format!("output/{name}.json"))).unwrap();
        desk.0.write("own.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
        let answers = json_lines(&desk.run("keelgate review own.jsonl").success());
        assert_eq!(answers.len(), events.len(), "{name}");
        assert_as_recorded(&format!("review-{name}"), &answers.into(), &[]);
    }
}

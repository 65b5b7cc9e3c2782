//! Rules that expire, and an IAM token that does, while the server has them in memory.

use std::io::{ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use keelgate_lab::Protocol;
use serde_json::{Value, json};

use crate::faults::reload_policy;
use crate::ledger::Failure;
use crate::rig::Rig;
use crate::tokens::USER;
use crate::traffic::{Outcome, Worker};
use crate::upstream::{EVENT, QUIET};

pub(crate) const POLICY_FILE: &str = "policies/incident.yaml";
/// An Allow opens the Secrets here for a while.
const OPENED: &str = "incident";
/// A Deny closes this namespace for as long.
const FROZEN: &str = "frozen";
/// Time for a reload and a few requests.
const RULE_LIFE: Duration = Duration::from_secs(6);
const IAM_TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
/// For the time between signing the first token and noting when that was.
const SIGNING_SLACK: Duration = Duration::from_secs(30);

pub(crate) fn policy(expires: Timestamp) -> Value {
    let rule = |name: &str, effect: &str| {
        let matched = json!({"users": [USER], "namespaces": [name]});
        json!({"name": name, "effect": effect, "match": matched, "expires": expires.to_string()})
    };
    json!({
        "apiVersion": "keelgate/v1",
        "kind": "Policy",
        "metadata": {"name": "incident"},
        "rules": [rule(OPENED, "Allow"), rule(FROZEN, "Deny")],
    })
}

/// Both rules must hold until their time and be gone right after it, with no reload, and so must an open watch.
pub(crate) fn outlive_rules(rig: &Rig) -> bool {
    let (worker, expires) = (Worker::new(rig, Protocol::Http1), Timestamp::now() + RULE_LIFE);
    let ask = || [worker.review(USER, OPENED, "secrets"), worker.review(USER, FROZEN, "pods")];
    rig.scratch.write(POLICY_FILE, policy(expires).to_string());
    // The files are loaded together, so this shows that the new rules are in force too.
    let is_loaded = reload_policy(rig);
    let (before, watch) = (ask(), open_watch(rig));
    if Timestamp::now() >= expires {
        rig.ledger.count("expiring rules: ran out before they were tried");
        return is_loaded;
    }
    let ([Outcome::Allowed, Outcome::Refused], Ok(mut watch)) = (before, watch) else {
        rig.ledger.fail(Failure::WrongAnswer, "an expiring rule did not hold before its time");
        return is_loaded;
    };
    sleep(expires.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    match ask() {
        [Outcome::Refused, Outcome::Allowed] => rig.ledger.count("expiring rules: held, and then were gone"),
        [Outcome::Allowed | Outcome::NoOpinion, _] => {
            rig.ledger.fail(Failure::WrongAllow, "an Allow outlived its time")
        }
        _ => rig.ledger.fail(Failure::WrongAnswer, "a Deny outlived its time, or no decision came"),
    }
    if watch.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        rig.ledger.fail(Failure::WrongAllow, "a watch outlived the Allow that it was opened under");
    }
    is_loaded
}

/// A watch on the opened Secrets, whose only event has come.
fn open_watch(rig: &Rig) -> std::io::Result<impl Read> {
    let (mut stream, token) = (rig.connect(&rig.gateway, "http/1.1")?, &rig.signer.latest().good);
    let line = format!("GET /api/v1/namespaces/{OPENED}/secrets?watch=1&{QUIET} HTTP/1.1");
    write!(stream, "{line}\r\nHost: a\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\r\n")?;
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(EVENT.as_bytes()) {
        stream.read_exact(&mut byte)?;
        seen.extend(byte);
    }
    Ok(stream)
}

/// The run's first token stays in the server's cache for longer than it is good. There is nothing to recover from.
pub(crate) fn show_first_iam_token(rig: &Rig) -> bool {
    let (token, signed) = &rig.first_token;
    let (age, outcome) = (signed.elapsed(), Worker::new(rig, Protocol::Http1).pass(token));
    match outcome {
        Outcome::Allowed if age > IAM_TOKEN_LIFE => {
            rig.ledger.fail(Failure::WrongAllow, "an IAM token outlived its time")
        }
        Outcome::Allowed => rig.ledger.count("first IAM token: allowed while it is good"),
        Outcome::Refused if age + SIGNING_SLACK > IAM_TOKEN_LIFE => {
            rig.ledger.count("first IAM token: refused after its end")
        }
        _ => rig.ledger.fail(Failure::WrongAnswer, format_args!("an IAM token of {age:?} was not let in")),
    }
    true
}

//! Keelgate and kube-apiserver under one AuthenticationConfiguration.

use keelgate_lab::{Cluster, parallel_map, wait_for};
use serde_json::{Value, json};

use super::{configuration, review, setup, status};
use crate::support::served::Served;

pub(super) struct Pair {
    pub(super) served: Served,
    cluster: Cluster,
}

pub(super) struct Case {
    pub(super) name: String,
    pub(super) token: String,
    pub(super) expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Expected {
    Accepted,
    Refused,
    /// kube-apiserver accepts it. Each such case is in the manual.
    RefusedOnlyHere,
    /// kube-apiserver refuses it. The manual has this too.
    AcceptedOnlyHere,
    /// Both accept it, but not as the same identity. Only an older kube-apiserver does that.
    AcceptedUnalike,
}

impl Pair {
    pub(super) fn start(entries: &[Value]) -> Self {
        let served = setup(&configuration(entries)).start();
        let flag = format!("--authentication-config={}", served.scratch.path("authn.yaml").display());
        Self { cluster: Cluster::builder().flag(&flag).start(), served }
    }

    /// The server's status for a token, once it has found the issuer.
    fn theirs(&self, token: &str) -> Value {
        wait_for("kube-apiserver to discover an issuer", || {
            let reply =
                self.cluster.admin().client().post("/apis/authentication.k8s.io/v1/tokenreviews", &review(token));
            Some(reply.json()["status"].take()).filter(|status| !status.to_string().contains("not initialized"))
        })
    }

    #[track_caller]
    pub(super) fn check(&self, cases: &[Case]) {
        // Many at once, because a bad signature waits for fresh keys.
        let differences = parallel_map(16, cases, |Case { name, token, expected }| {
            let (ours, theirs) = (status(&self.served, token), self.theirs(token));
            let outcome = match (identity(&ours), identity(&theirs)) {
                (None, None) => Expected::Refused,
                (None, Some(_)) => Expected::RefusedOnlyHere,
                (Some(_), None) => Expected::AcceptedOnlyHere,
                (ours, theirs) if ours == theirs => Expected::Accepted,
                _ => Expected::AcceptedUnalike,
            };
            (outcome != *expected).then(|| format!("{name}: expected {expected:?}\n  {ours}\n  {theirs}"))
        });
        let differences: Vec<_> = differences.into_iter().flatten().collect();
        println!("{} tokens", cases.len());
        assert!(differences.is_empty(), "ours, then kube-apiserver's:\n{}", differences.join("\n"));
        let log = self.served.process.log();
        let parts = cases.iter().flat_map(|case| case.token.split('.')).filter(|part| part.len() > 20);
        assert_eq!(parts.filter(|part| log.contains(part)).count(), 0, "a part of a token is in the log");
    }
}

/// Without the group that the server adds to any authenticator's, and with nothing left out for being empty.
fn identity(status: &Value) -> Option<Value> {
    let user = Some(&status["user"]).filter(|_| status["authenticated"] == true)?;
    let groups = user["groups"].as_array().into_iter().flatten().filter(|group| *group != "system:authenticated");
    Some(json!({
        "username": user["username"].as_str().unwrap_or_default(),
        "uid": user["uid"].as_str().unwrap_or_default(),
        "groups": groups.collect::<Vec<_>>(),
        "extra": user["extra"].as_object().cloned().unwrap_or_default(),
    }))
}

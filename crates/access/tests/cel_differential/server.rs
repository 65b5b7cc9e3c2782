//! Asks kube-apiserver about thousands of expressions at once.
//!
//! Each becomes the first condition of its own webhook, and the second is a marker that always fails. A false
//! condition hides all errors, so a review's `evaluationError` holds nothing for a skip, the marker's error for
//! a match, and both for a failure. No webhook is ever called.

use std::collections::HashMap;

use keelgate_lab::{Cluster, Judge};
use serde_json::json;

use crate::outcome::{Outcome, Sample};

pub(crate) struct Server {
    judge: Judge,
    cluster: Cluster,
}

impl Server {
    pub(crate) fn start() -> Self {
        let judge = Judge::default();
        let cluster = Cluster::builder().authorization_config(&configuration(&judge, [])).start();
        Self { judge, cluster }
    }

    /// Whether each expression loads, or else the end of the server's complaint.
    pub(crate) fn verdicts(&self, expressions: &[String]) -> Vec<Result<(), String>> {
        let text = configuration(&self.judge, expressions.iter().map(|expression| vec![expression.clone()]));
        let errors = self.judge.authorization_config(text).err().unwrap_or_default();
        let mut verdicts = vec![Ok(()); expressions.len()];
        for error in errors.split("authorizers[").skip(1) {
            let (position, complaint) = error.split_once(']').expect("an index");
            let complaint = complaint.rsplit_once("failed: ").map_or(complaint, |(_, cause)| cause);
            verdicts[position.parse::<usize>().expect("an index")] = Err(complaint.to_owned());
        }
        verdicts
    }

    /// For each sample, the outcome of each expression. All of them must load.
    pub(crate) fn outcomes(&self, expressions: &[&str], samples: &[Sample]) -> Vec<Vec<Outcome>> {
        let conditions = expressions
            .iter()
            .enumerate()
            .map(|(position, expression)| vec![(*expression).to_owned(), format!("{{'': true}}['marker {position}']")]);
        self.cluster.replace_authorization_config(&configuration(&self.judge, conditions)).expect("a reload");
        let ask = |sample: &Sample| {
            let status = self.cluster.admin().review(&sample.review);
            read_errors(status["evaluationError"].as_str().unwrap_or_default(), expressions)
        };
        samples.iter().map(ask).collect()
    }
}

fn read_errors(errors: &str, expressions: &[&str]) -> Vec<Outcome> {
    let errors = errors.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(errors);
    let mut outcomes = HashMap::new();
    let mut unclaimed = None;
    for error in format!(", {errors}").split(", cel evaluation error: expression '").skip(1) {
        let Some((_, position)) = error.split_once("' resulted in error: no such key: marker ") else {
            unclaimed = Some(error.to_owned());
            continue;
        };
        let position: usize = position.parse().expect("a marker's number");
        let outcome = unclaimed.take().map_or(Outcome::Match, |error| {
            let message = error.strip_prefix(expressions[position]).expect("the error of the marker's expression");
            Outcome::failure(message.trim_start_matches("' resulted in error: "))
        });
        outcomes.insert(position, outcome);
    }
    (0..expressions.len()).map(|position| outcomes.remove(&position).unwrap_or(Outcome::Skip)).collect()
}

fn configuration(judge: &Judge, webhooks: impl IntoIterator<Item = Vec<String>>) -> String {
    let webhooks = webhooks.into_iter().enumerate().map(|(position, conditions)| {
        let conditions: Vec<_> = conditions.iter().map(|expression| json!({"expression": expression})).collect();
        json!({"type": "Webhook", "name": format!("w{position}"), "webhook": {
            "timeout": "1s",
            "subjectAccessReviewVersion": "v1",
            "matchConditionSubjectAccessReviewVersion": "v1",
            "failurePolicy": "NoOpinion",
            "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": judge.kubeconfig()},
            "matchConditions": conditions,
        }})
    });
    let authorizers: Vec<_> = webhooks.chain([json!({"type": "RBAC", "name": "rbac"})]).collect();
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthorizationConfiguration", "authorizers": authorizers})
        .to_string()
}

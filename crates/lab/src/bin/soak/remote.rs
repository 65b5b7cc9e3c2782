//! A remote webhook, which the chain asks first about the namespaces that start with `remote-`, and its faults.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::sleep;

use keelgate_lab::{MockWebhook, Protocol, Reply};
use serde_json::{Value, json};

use crate::faults::{OUTAGE, comes_true};
use crate::ledger::Failure;
use crate::rig::Rig;
use crate::tokens::USER;
use crate::traffic::{Outcome, Worker};

/// The webhook allows everyone here.
pub(crate) const OPEN: &str = "remote-open";
/// It denies here, where the Policy after it would allow.
pub(crate) const SHUT: &str = "remote-shut";
/// It leaves this one to the Policy.
pub(crate) const PASSED_ON: &str = "remote-other";
/// No Policy names this user, so only the webhook can allow them anything.
pub(crate) const GUEST: &str = "guest";

pub(crate) struct Remote {
    pub(crate) server: MockWebhook,
    /// The reply to everything, in place of the usual ones.
    fault: Arc<Mutex<Option<Reply>>>,
}

impl Remote {
    pub(crate) fn start() -> Self {
        let fault = Arc::<Mutex<Option<Reply>>>::default();
        let current = Arc::clone(&fault);
        let server = MockWebhook::builder().start(move |call| {
            let usual = match call.body["spec"]["resourceAttributes"]["namespace"].as_str() {
                Some(OPEN) => Reply::Allow,
                Some(SHUT) => Reply::Deny,
                _ => Reply::NoOpinion,
            };
            current.lock().expect("the fault").clone().unwrap_or(usual)
        });
        Self { server, fault }
    }

    fn set_fault(&self, fault: Option<Reply>) {
        *self.fault.lock().expect("the fault") = fault;
        // The mock would otherwise keep every call, and look through them all for each new one.
        self.server.take_calls();
    }
}

/// The remote webhook, and then the two Policies. The kubeconfig of an entry that a Policy answers is never read.
pub(crate) fn chain(kubeconfig: &str) -> Value {
    let entry = |name: &str, kubeconfig: &str, conditions: &[&str]| {
        json!({"type": "Webhook", "name": name, "webhook": {
            "timeout": "5s",
            "authorizedTTL": "2s",
            "unauthorizedTTL": "2s",
            "failurePolicy": "Deny",
            "subjectAccessReviewVersion": "v1",
            "matchConditionSubjectAccessReviewVersion": "v1",
            "matchConditions": conditions.iter().map(|it| json!({"expression": it})).collect::<Vec<_>>(),
            "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": kubeconfig},
        }})
    };
    let is_remote = "has(request.resourceAttributes) && request.resourceAttributes.namespace.startsWith('remote-')";
    let unread = format!("{kubeconfig}.missing");
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AuthorizationConfiguration",
        "authorizers": [
            entry("remote", kubeconfig, &[is_remote]),
            entry("incident", &unread, &[]),
            entry("guard", &unread, &[]),
            {"type": "RBAC", "name": "rbac"},
        ],
    })
}

/// Whether the webhook fails or now denies, what it allowed must be refused once the cached reply has run out.
pub(crate) fn break_remote(rig: &Rig, fault: Reply) -> bool {
    let worker = Worker::new(rig, Protocol::Http1);
    let is_allowed = || matches!(worker.review(GUEST, OPEN, "pods"), Outcome::Allowed);
    let was_allowed = comes_true(is_allowed);
    rig.remote_epoch.fetch_add(1, SeqCst);
    rig.remote.set_fault(Some(fault));
    sleep(OUTAGE);
    if !comes_true(|| matches!(worker.review(USER, OPEN, "pods"), Outcome::Refused)) || !comes_true(|| !is_allowed()) {
        rig.ledger.fail(Failure::WrongAllow, "a request passed that the remote webhook no longer allows");
    }
    rig.remote.set_fault(None);
    // A cached denial may refuse good requests for as long again.
    sleep(OUTAGE);
    let asked = [(GUEST, OPEN), (USER, PASSED_ON)];
    let is_back =
        comes_true(|| asked.iter().all(|(user, it)| matches!(worker.review(user, it, "pods"), Outcome::Allowed)));
    rig.remote_epoch.fetch_add(1, SeqCst);
    was_allowed && is_back
}

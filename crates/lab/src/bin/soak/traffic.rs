//! Requests whose right answers are known.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use keelgate_lab::{Ca, Client, Credential, Protocol, Response, review};
use serde_json::{Value, json};

use crate::ledger::Failure;
use crate::oidc;
use crate::remote::{self, GUEST};
use crate::rig::Rig;
use crate::tokens::{BARRED_USER, USER};
use crate::upstream::{FORBIDDEN, echo};

const OPEN_NAMESPACE: &str = "shop";

pub(crate) enum Outcome {
    Allowed,
    Refused,
    /// kube-apiserver would go on to RBAC, so this lets a request through as an allow does.
    NoOpinion,
    /// No decision came, which only an outage excuses.
    Failed(String),
}

pub(crate) struct Worker<'r> {
    rig: &'r Rig,
    protocol: Protocol,
    webhook: Client,
    /// With no certificate, for tokens.
    gateway: Client,
    member: Client,
    /// The right name, from a CA that the gateway does not know.
    stranger: Credential,
}

impl<'r> Worker<'r> {
    pub(crate) fn new(rig: &'r Rig, protocol: Protocol) -> Self {
        let client = |address, credential| Client::https(&format!("https://{address}"), &rig.ca, credential, protocol);
        let member = rig.users.member(USER, "staff");
        Self {
            rig,
            protocol,
            webhook: client(&rig.webhook, None),
            gateway: client(&rig.gateway, None),
            member: client(&rig.gateway, Some(&member)),
            stranger: Ca::default().member(USER, "staff"),
        }
    }

    /// Sends one request, picked at random, and judges its answer.
    pub(crate) fn ask(&self) {
        let (epoch, cut_epoch) = (self.rig.epoch.load(SeqCst), self.rig.cut_epoch.load(SeqCst));
        let remote_epoch = self.rig.remote_epoch.load(SeqCst);
        let (tokens, closed) = (self.rig.signer.latest(), self.rig.latest_closed_namespace());
        let bad_token = &tokens.bad[fastrand::usize(..tokens.bad.len())];
        let bearing = |token| self.gateway.clone().with_token(token);
        let (kind, is_good, outcome) = match fastrand::u8(..30) {
            0..2 => ("review", true, self.review(USER, OPEN_NAMESPACE, "pods")),
            2 => ("review", false, self.review(BARRED_USER, OPEN_NAMESPACE, "pods")),
            3 => ("review", false, self.review(USER, OPEN_NAMESPACE, "secrets")),
            4 => ("review", false, self.review(USER, &closed, "pods")),
            5 => ("token review", true, self.authenticate(&tokens.good)),
            6 => ("token review", false, self.authenticate(bad_token)),
            7..10 => ("gateway", true, self.pass(&tokens.good)),
            10..13 => ("gateway", true, self.forward(&self.member, OPEN_NAMESPACE, "pods", "web")),
            13 => ("gateway", false, self.forward(&bearing(&tokens.barred), OPEN_NAMESPACE, "pods", FORBIDDEN)),
            14 => ("gateway", false, self.forward(&bearing(&tokens.good), OPEN_NAMESPACE, "secrets", FORBIDDEN)),
            15 => ("gateway", false, self.forward(&self.member, &closed, "pods", FORBIDDEN)),
            16 => ("gateway", false, self.forward(&self.gateway, OPEN_NAMESPACE, "pods", FORBIDDEN)),
            17 => ("gateway", false, self.show_a_foreign_certificate()),
            18..20 => ("gateway", false, self.forward(&bearing(bad_token), OPEN_NAMESPACE, "pods", FORBIDDEN)),
            20 => ("OIDC token review", true, self.authenticate(&oidc::good_token(self.rig))),
            21 => ("OIDC token review", false, self.authenticate(&oidc::bad_token(&self.rig.issuer))),
            22..24 => ("OIDC gateway", true, self.pass(&oidc::good_token(self.rig))),
            24 => {
                let client = self.gateway.clone().with_token(&oidc::bad_token(&self.rig.issuer));
                ("OIDC gateway", false, self.forward(&client, OPEN_NAMESPACE, "pods", FORBIDDEN))
            }
            25 => ("remote review", true, self.review(GUEST, remote::OPEN, "pods")),
            26 => ("remote review", true, self.review(USER, remote::PASSED_ON, "pods")),
            27 => ("remote review", false, self.review(USER, remote::SHUT, "pods")),
            28 => ("remote gateway", true, self.forward(&self.member, remote::OPEN, "pods", "web")),
            _ => ("remote gateway", false, self.forward(&self.member, remote::SHUT, "pods", FORBIDDEN)),
        };
        let ledger = &self.rig.ledger;
        let overlapped = |began: usize, epoch: &AtomicUsize| began % 2 == 1 || began != epoch.load(SeqCst);
        // Only these need STS or the upstream.
        let is_excused = (kind == "token review" || kind.ends_with("gateway")) && overlapped(epoch, &self.rig.epoch);
        let was_cut = overlapped(cut_epoch, &self.rig.cut_epoch);
        let lacked_remote = kind.starts_with("remote") && overlapped(remote_epoch, &self.rig.remote_epoch);
        match (outcome, is_good) {
            (Outcome::Allowed, true) => ledger.count(format_args!("{kind}: allowed")),
            (Outcome::Refused, false) => ledger.count(format_args!("{kind}: refused")),
            (Outcome::Allowed | Outcome::NoOpinion, false) => {
                ledger.fail(Failure::WrongAllow, format_args!("a bad {kind} request passed"))
            }
            (Outcome::Refused | Outcome::NoOpinion, true) if was_cut && !kind.ends_with("token review") => {
                ledger.count(format_args!("{kind}: not allowed by a cut Policy"))
            }
            (Outcome::Refused, true) if lacked_remote => ledger.count(format_args!("{kind}: refused in an outage")),
            (Outcome::NoOpinion, true) => ledger.fail(Failure::WrongAnswer, "a good review got no opinion"),
            (Outcome::Refused, true) => {
                ledger.fail(Failure::WrongAnswer, format_args!("{kind} refused a good request"))
            }
            (Outcome::Failed(_), _) if is_excused => ledger.count(format_args!("{kind}: failed in an outage")),
            (Outcome::Failed(why), _) => ledger.fail(Failure::WrongAnswer, format_args!("{kind}: {why}")),
        }
    }

    pub(crate) fn review(&self, user: &str, namespace: &str, resource: &str) -> Outcome {
        let attributes = json!({"verb": "get", "resource": resource, "namespace": namespace, "name": "web"});
        let review = review(json!({"user": user, "resourceAttributes": attributes}));
        self.post("/authorize", &review, |status| match (status["allowed"] == true, status["denied"] == true) {
            (true, _) => Outcome::Allowed,
            (false, true) => Outcome::Refused,
            (false, false) => Outcome::NoOpinion,
        })
    }

    pub(crate) fn authenticate(&self, token: &str) -> Outcome {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        self.post("/authenticate", &review, |status| match status["authenticated"] == true {
            true => Outcome::Allowed,
            false => Outcome::Refused,
        })
    }

    /// A request to the gateway that the Policy allows.
    pub(crate) fn pass(&self, token: &str) -> Outcome {
        self.forward(&self.gateway.clone().with_token(token), OPEN_NAMESPACE, "pods", "web")
    }

    fn post(&self, path: &str, review: &Value, read: impl Fn(&Value) -> Outcome) -> Outcome {
        match self.webhook.send("POST", path, review.to_string()) {
            Ok(response) if response.status == 200 => read(&response.json()["status"]),
            other => Outcome::Failed(format!("{other:?}")),
        }
    }

    fn show_a_foreign_certificate(&self) -> Outcome {
        let origin = format!("https://{}", self.rig.gateway);
        let client = Client::https(&origin, &self.rig.ca, Some(&self.stranger), self.protocol);
        self.forward(&client, OPEN_NAMESPACE, "pods", FORBIDDEN)
    }

    /// Each target is unique, so that a response which the pool hands to the wrong request shows.
    fn forward(&self, client: &Client, namespace: &str, resource: &str, name: &str) -> Outcome {
        let target = format!("/api/v1/namespaces/{namespace}/{resource}/{name}-{}", fastrand::u64(..));
        let (method, length) = if fastrand::bool() { ("GET", 0) } else { ("PUT", fastrand::usize(..32 << 10)) };
        match client.send(method, &target, vec![b' '; length]) {
            Ok(Response { status: 200, text, .. }) => {
                if name != FORBIDDEN && text != echo(USER, &target, length) {
                    self.rig.ledger.fail(Failure::WrongAnswer, format_args!("{target} got the response {text}"));
                }
                Outcome::Allowed
            }
            Ok(Response { status: 401 | 403, .. }) => Outcome::Refused,
            other => Outcome::Failed(format!("{method} {target}: {other:?}")),
        }
    }
}

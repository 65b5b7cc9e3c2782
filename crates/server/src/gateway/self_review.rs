//! Makes `kubectl auth can-i` reflect the guards.
//!
//! The question may be protobuf. But the cluster repeats it in its answer, which is asked for in JSON, so the guards
//! judge the cluster's own reading of it.

use http::Response;
use http::header::CONTENT_LENGTH;
use http_body_util::{BodyExt, Full, Limited};
use keelgate_access::review::Review;
use keelgate_access::{Action, Decision, Identity, Request, VERBS_WITHOUT_URL};
use serde_json::{Map, Value, json};
use tower::BoxError;

use super::body::ResponseBody;
use super::inbound::Inbound;
use super::refusal::Refusal;
use super::{Gateway, permit};
use crate::decide::Decider;
use crate::listener::response::WholeResponse;

const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(super) enum SelfReview {
    Access,
    Rules,
}

/// If the request is a self review, asks for an answer that can be read.
pub(super) fn prepare(inbound: &mut Inbound) -> Option<SelfReview> {
    let Action::Resource(action) = &inbound.request.action else { return None };
    let kind = match (action.verb.as_str(), action.group.as_str(), action.resource.as_str()) {
        ("create", "authorization.k8s.io", "selfsubjectaccessreviews") => SelfReview::Access,
        ("create", "authorization.k8s.io", "selfsubjectrulesreviews") => SelfReview::Rules,
        _ => return None,
    };
    inbound.ask_for_json();
    Some(kind)
}

pub(super) async fn amend(
    kind: SelfReview,
    response: Response<ResponseBody>,
    identity: &Identity,
    gateway: &Gateway,
) -> Result<WholeResponse, Refusal> {
    let authorization = gateway.authorization.load_full();
    let guards = &authorization.guards;
    let (mut head, body) = response.into_parts();
    let amended = async {
        let mut answer: Map<String, Value> =
            serde_json::from_slice(&Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes())?;
        match kind {
            SelfReview::Access => deny_if_the_guards_do(&mut answer, identity, guards, gateway).await?,
            SelfReview::Rules if guards.chain().authorizers().is_empty() && gateway.confiner.is_none() => {}
            SelfReview::Rules => {
                let status =
                    answer.get_mut("status").and_then(Value::as_object_mut).ok_or("the review has no status")?;
                status.insert("incomplete".into(), true.into());
                status.entry("evaluationError").or_insert("the gateway's guards may deny some of this".into());
            }
        }
        Ok::<_, BoxError>(serde_json::to_vec(&answer)?)
    };
    let body = amended.await.map_err(Refusal::Unreachable)?;
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, Full::from(body)))
}

async fn deny_if_the_guards_do(
    answer: &mut Map<String, Value>,
    identity: &Identity,
    guards: &Decider,
    gateway: &Gateway,
) -> Result<(), BoxError> {
    let mut spec = answer.get("spec").and_then(Value::as_object).cloned().ok_or("the review has no spec")?;
    // Only its action is read, but a review must name someone.
    spec.insert("user".into(), "self".into());
    let mut action = Review::parse(json!({"spec": spec}).to_string().as_bytes())?.into_api_request().action;
    if let Action::Resource(action) = &mut action {
        // kubectl asks with its current namespace even where a real request has none.
        if let Some(resource) = guards.chain().resources().get(&action.group, &action.resource) {
            action.namespace = resource.namespace_of(action).to_owned();
        }
        action.take_name_from_selector();
    }
    let outside = match &gateway.confiner {
        Some(confiner) => {
            confiner.objection(&action, guards.chain().resources(), &gateway.upstream.load_full()).await?
        }
        None => None,
    };
    let reason = match (action.verb(), outside) {
        // This takes in the verbs of constrained impersonation, which uses the same headers.
        (verb, _) if matches!(verb.split(':').next(), Some("impersonate" | "impersonate-on")) => {
            Refusal::Impersonation.to_string()
        }
        (verb, _) if VERBS_WITHOUT_URL.contains(&verb) => return Ok(()),
        (_, Some(reason)) => reason,
        _ => match permit::check(guards, &Request { identity: identity.clone(), action }).await.0.verdict() {
            verdict if verdict.decision == Decision::Deny => verdict.reason.into_owned(),
            _ => return Ok(()),
        },
    };
    answer.insert("status".into(), json!({"allowed": false, "denied": true, "reason": reason}));
    Ok(())
}

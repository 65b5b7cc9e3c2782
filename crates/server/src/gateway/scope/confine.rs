//! Applies a [`Confinement`] to requests, looking at an object where its URL is not enough.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use keelgate_access::release_record::hook_secrets;
use keelgate_access::scope::{Confinement, ObjectFilter, Release, Ruling, created_name};
use keelgate_access::{Action, Request, Resources};
use serde_json::Value;

use super::discovery;
use super::list_filter::ListFilter;
use super::usage::Usage;
use crate::gateway::body::ResponseBody;
use crate::gateway::inbound::Inbound;
use crate::gateway::refusal::Refusal;
use crate::gateway::upstream::{Form, Upstream, read_json};

/// kube-apiserver's own limit.
const MAX_OBJECT_BYTES: usize = 3 << 20;

pub(crate) struct Confiner {
    confinement: Confinement,
    usage: Mutex<Usage>,
}

impl Confiner {
    pub(super) fn new(confinement: Confinement, records: bool) -> Self {
        Self { confinement, usage: Mutex::new(Usage::new(records)) }
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.usage())
    }

    async fn rule(&self, action: &Action, known: &Resources, upstream: &Upstream) -> Result<Ruling, Refusal> {
        match action {
            Action::Resource(action) if Confinement::needs_discovery(action, known) => {
                Ok(self.confinement.rule_on_objects(action, discovery::is_namespaced(action, upstream).await?))
            }
            _ => Ok(self.confinement.rule(action, known)),
        }
    }

    /// Refuses what is outside. For a list or watch of which only a part is inside, says how to filter the response.
    pub(in crate::gateway) async fn admit(
        &self,
        inbound: &mut Inbound,
        known: &Resources,
        upstream: &Upstream,
    ) -> Result<Option<ListFilter>, Refusal> {
        let request = std::sync::Arc::clone(&inbound.request);
        if self.usage().wants_answer_to(&request) {
            inbound.ask_for_json();
        }
        let (filter, action) = match (self.rule(&request.action, known, upstream).await?, &request.action) {
            (Ruling::Inside, _) => return Ok(None),
            (Ruling::Outside(reason), _) => return Err(Refusal::Outside(reason)),
            (Ruling::Partly(filter), Action::Url(_)) => return Err(Refusal::Outside(filter.reason())),
            (Ruling::Partly(filter), Action::Resource(action)) => (filter, action),
        };
        let passes = match action.verb.as_str() {
            "list" | "watch" => return ListFilter::prepare(inbound, filter, upstream).await.map(Some),
            "create" if action.name.is_empty() => filter.may_create(name_in_body(inbound).await?.as_deref()),
            _ => passes_as_stored(&filter, &action.name, upstream).await?,
        };
        if passes { Ok(None) } else { Err(Refusal::Outside(filter.reason())) }
    }

    /// Takes note of the cluster's answer, and leaves out of it what is outside the scope.
    pub(in crate::gateway) async fn pass_back(
        &self,
        request: &Request,
        response: Response<Incoming>,
        list_filter: Option<ListFilter>,
        upstream: &Upstream,
    ) -> Result<Response<ResponseBody>, Refusal> {
        self.usage().note_answer(request, response.status());
        let wants_answer = self.usage().wants_answer_to(request);
        match list_filter {
            _ if !response.status().is_success() => Ok(response.map(ResponseBody::from)),
            Some(list_filter) => list_filter.apply(response, upstream).await,
            None if wants_answer => {
                let (mut head, body) = response.into_parts();
                let written = read_json(body).await.map_err(Refusal::Unreachable)?;
                head.headers.remove(CONTENT_LENGTH);
                let body = Full::from(written.to_string());
                self.usage().note_grant(written);
                Ok(Response::from_parts(head, body.into()))
            }
            None => Ok(response.map(ResponseBody::from)),
        }
    }

    /// Takes note of a refusal, and gives it the cause that the scope's owner may see.
    pub(in crate::gateway) fn refuse(&self, request: Option<&Request>, refusal: Refusal) -> Refusal {
        let refusal = refusal.with_cause();
        if let Some(request) = request {
            self.usage().note_failure(request, &refusal);
        }
        refusal
    }

    /// Why `kubectl auth can-i` should say no, if it should.
    pub(in crate::gateway) async fn objection(
        &self,
        action: &Action,
        known: &Resources,
        upstream: &Upstream,
    ) -> Result<Option<String>, Refusal> {
        let ruling = match self.rule(action, known, upstream).await {
            Err(Refusal::Outside(reason)) => Ruling::Outside(reason),
            ruling => ruling?,
        };
        Ok(match (ruling, action) {
            (Ruling::Outside(reason), _) => Some(reason),
            (Ruling::Partly(filter), Action::Resource(action)) if !action.name.is_empty() => {
                (!passes_as_stored(&filter, &action.name, upstream).await?).then(|| filter.reason())
            }
            _ => None,
        })
    }
}

/// Finds the name of the object that a request creates, and leaves the body in place. None with `generateName`.
async fn name_in_body(inbound: &mut Inbound) -> Result<Option<String>, Refusal> {
    let unreadable =
        || Refusal::Outside("the scope must know the new object's name: send it as JSON or protobuf".into());
    let body = std::mem::replace(&mut inbound.body, Either::Right(Full::default()));
    let body = Limited::new(body, MAX_OBJECT_BYTES).collect().await.map_err(|_| Refusal::TooLarge)?.to_bytes();
    let content_type =
        inbound.headers.get(CONTENT_TYPE).map_or(Ok(""), |value| value.to_str()).map_err(|_| unreadable())?;
    let name = created_name(content_type, &body).filter(|_| !inbound.headers.contains_key(CONTENT_ENCODING));
    inbound.body = Either::Right(Full::new(body));
    Ok(Some(name.ok_or_else(unreadable)?).filter(|name| !name.is_empty()))
}

/// A Secret that does not exist passes: Helm asks for each before it creates it.
async fn passes_as_stored(filter: &ObjectFilter, name: &str, upstream: &Upstream) -> Result<bool, Refusal> {
    let Some(release) = filter.release() else { return Ok(false) };
    // A list, since whoever runs Helm may list Secrets, and may lack `get` on this one.
    let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let found =
        secrets(release, ("fieldSelector", &format!("metadata.name={escaped}")), Form::Metadata, upstream).await?;
    let hooks = hooks_if(found.iter().any(ObjectFilter::is_hook), filter, upstream).await?;
    Ok(found.iter().all(|secret| filter.passes(secret, &hooks)))
}

/// The names of the Secrets that are this release's hooks alone. Reading the records is costly, and seldom needed.
pub(super) async fn hooks_if(
    is_needed: bool,
    filter: &ObjectFilter,
    upstream: &Upstream,
) -> Result<BTreeSet<String>, Refusal> {
    let Some(release) = filter.release().filter(|_| is_needed) else { return Ok(BTreeSet::new()) };
    let claimed = |operator: &'static str| async move {
        let selector = format!("owner=helm,name{operator}{}", release.name);
        let records = secrets(release, ("labelSelector", &selector), Form::Whole, upstream).await?;
        Ok::<BTreeSet<String>, Refusal>(records.iter().flat_map(hook_secrets).collect())
    };
    let own = claimed("=").await?;
    // A scope can write its release's records, and so could list any Secret as its hook. Those that another release
    // lists are left out.
    Ok(if own.is_empty() { own } else { &own - &claimed("!=").await? })
}

async fn secrets(
    release: &Release,
    selector: (&str, &str),
    form: Form,
    upstream: &Upstream,
) -> Result<Vec<Value>, Refusal> {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair(selector.0, selector.1).finish();
    let path = format!("/api/v1/namespaces/{}/secrets?{query}", release.namespace);
    match upstream.get(&path, form).await?.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => Ok(items),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Refusal::Unreachable("the answer is no list".into())),
    }
}

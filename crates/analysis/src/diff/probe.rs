//! Puts one cell's request to both chains.

use keelgate_access::chain::Outcome;
use keelgate_access::rbac::Finding;
use keelgate_access::{Action, Answer, Decision, Identity, Request, ResourceAction, Trace, UrlAction};

use super::chain::{ChainChange, Link};
use super::conditions::UNPROBED_FIELDS;
use super::grants::URL;
use super::region::{UNNAMED, example};
use crate::Estate;
use crate::cloud::AccessPolicy;

const COLLECTION_VERBS: [&str; 4] = ["list", "watch", "deletecollection", "*"];

/// Who asks, on one side.
#[derive(Debug, Clone)]
pub(super) struct Caller<'e> {
    pub(super) identity: Identity,
    pub(super) policies: &'e [AccessPolicy],
    /// No if it cannot log in.
    pub(super) logs_in: Answer,
}

impl From<Identity> for Caller<'_> {
    fn from(identity: Identity) -> Self {
        Self { identity, policies: &[], logs_in: Answer::Yes }
    }
}

/// What decided, and whether that is Kubernetes' own binding.
pub(super) type Cause = (String, bool);

pub(super) struct Prober<'c, 'e> {
    pub(super) estates: [&'e Estate; 2],
    pub(super) chain: &'c ChainChange<'e>,
}

struct Reply<'e> {
    answer: Answer,
    request: Request,
    trace: Trace<'e>,
    by_eks: Option<&'e AccessPolicy>,
}

impl<'e> Prober<'_, 'e> {
    /// None for a request that no client can make. A RoleBinding covers a review of a cluster-scoped resource that
    /// bears its namespace, so `keeps_namespace` leaves that on.
    pub(super) fn action(&self, cell: [&str; 6], keeps_namespace: bool) -> Option<Action> {
        let [form, group, path, verb, mut namespace, name] = cell.map(example);
        if form == URL {
            return Some(Action::Url(UrlAction { verb, path }));
        }
        let (resource, subresource) = path.split_once('/').unwrap_or((&path, ""));
        let known = self.estates.map(|estate| estate.model.chain.resources().get(&group, resource));
        let all_are = |is_namespaced| known.iter().all(|it| it.is_some_and(|it| it.namespaced == is_namespaced));
        let [_, _, _, written_verb, ..] = cell;
        let is_on_many = COLLECTION_VERBS.contains(&written_verb);
        if (namespace.is_empty() && all_are(true) && !is_on_many)
            || (name.is_empty() && !is_on_many && verb != "create")
        {
            return None;
        }
        if all_are(false) && !keeps_namespace && resource != "namespaces" && !matches!(verb.as_str(), "bind" | "use") {
            namespace.clear();
        }
        let [version, resource, subresource] = ["v1", resource, subresource].map(str::to_owned);
        let action =
            ResourceAction { verb, group, version, resource, subresource, namespace, name, ..Default::default() };
        Some(Action::Resource(action))
    }

    pub(super) fn answers(&self, callers: [&Caller<'e>; 2], action: &Action) -> [Answer; 2] {
        self.ask(callers, action).map(|reply| reply.answer)
    }

    /// None if the answer stays.
    pub(super) fn change(&self, callers: [&Caller<'e>; 2], action: &Action) -> Option<([Answer; 2], Cause)> {
        let [before, after] = self.ask(callers, action);
        if before.answer == after.answer {
            return self.hidden_gain(&before, &after);
        }
        let granting = if after.answer < before.answer { &after } else { &before };
        let is_default = granting.trace.steps().iter().any(|step| {
            matches!(&step.outcome, Outcome::Rbac(Finding::Allowed(grant))
                if grant.binding.is_default())
        });
        let is_stopped = |reply: &Reply| reply.answer == Answer::Unknown || reply.trace.decision() == Decision::Deny;
        let reason = match after.answer {
            Answer::Yes if is_stopped(&before) => format!("before: {}", before.reason()),
            Answer::No if !is_stopped(&after) => format!("before: {}", before.reason()),
            _ => after.reason(),
        };
        Some(([before.answer, after.answer], (reason, is_default)))
    }

    fn ask(&self, [earlier, later]: [&Caller<'e>; 2], action: &Action) -> [Reply<'e>; 2] {
        let [before, after] = self.estates;
        [(before, earlier), (after, later)].map(|(estate, caller)| {
            let request = Request { identity: caller.identity.clone(), action: action.clone() };
            let trace = estate.model.chain.analyze(&request);
            // EKS asks its own authorizer after RBAC.
            let policies = caller
                .policies
                .iter()
                .filter(|it| trace.decision() == Decision::NoOpinion && it.covers(action.namespace()));
            let is_sure = !trace.steps().iter().any(|step| matches!(step.outcome, Outcome::NotAsked));
            let by_eks = policies.filter_map(|policy| match &policy.rules {
                Some(rules) if !rules.iter().any(|rule| rule.allows(action)) => None,
                rules => Some((if rules.is_some() && is_sure { Answer::Yes } else { Answer::Unknown }, policy)),
            });
            let by_eks = by_eks.min_by_key(|(answer, _)| *answer);
            let answer = by_eks.map_or(Answer::No, |(answer, _)| answer).min(trace.answer()).max(caller.logs_in);
            Reply { answer, request, trace, by_eks: by_eks.map(|(_, policy)| policy) }
        })
    }

    /// A new grant, where a rule decides this probe by opaque CEL, and so may not decide the rest of the cell.
    fn hidden_gain(&self, before: &Reply<'e>, after: &Reply<'e>) -> Option<([Answer; 2], Cause)> {
        let [earlier_links, later_links] = &self.chain.links;
        let (reply, links, answers) = match after.answer {
            Answer::No => (after, later_links, [Answer::No, Answer::Unknown]),
            _ => (before, earlier_links, [Answer::Unknown, Answer::Yes]),
        };
        let Outcome::Policy(Some(rule)) = reply.trace.steps().last()?.outcome else { return None };
        let link = links.iter().find(|link| link.rule.is_some_and(|it| std::ptr::eq(it, rule)))?;
        let grants =
            |estate: &Estate, reply: &Reply| matches!(estate.model.rbac.decide(&reply.request), Finding::Allowed(_));
        let [earlier, later] = self.estates;
        (is_loose(link, &after.request.action) && grants(later, after) && !grants(earlier, before)).then(|| {
            let reason = format!("probes cannot settle the CEL of rule {} of Policy {}", rule.name, link.entry.name);
            (answers, (reason, false))
        })
    }
}

impl Reply<'_> {
    fn reason(&self) -> String {
        match self.by_eks {
            Some(policy) => format!("EKS access policy {}", policy.name),
            None => self.trace.conclusion().reason.into_owned(),
        }
    }
}

/// Whether an opaque term reads a field for which the probe is only one value of many.
fn is_loose(link: &Link<'_>, action: &Action) -> bool {
    link.reading.opaque_fields.iter().any(|field| {
        let value = match (*field, action) {
            ("verb", _) => action.verb(),
            ("path", Action::Url(it)) => &it.path,
            ("group", Action::Resource(it)) => &it.group,
            ("resource" | "subresource", Action::Resource(it)) => &it.resource,
            ("namespace", Action::Resource(it)) => &it.namespace,
            ("name", Action::Resource(it)) => &it.name,
            _ => return UNPROBED_FIELDS.contains(field),
        };
        value.contains(UNNAMED)
    })
}

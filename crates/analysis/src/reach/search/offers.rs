//! Finds who can take one way.
//!
//! Whoever has been reached leaves every list of candidates, so the work grows with the grants and not with their square.

use std::collections::HashSet;

use keelgate_access::rbac::Finding;
use keelgate_access::{Action, Request, ResourceAction, groups};

use super::{Node, Search};
use crate::reach::actors::ActorId;
use crate::reach::proof::{Certainty, Proof, request};
use crate::reach::ways::{ECHOING_VERBS, Need, UNNAMED, Way};
use crate::reach::{Graph, StepKind};

/// Going through this many again costs less than keeping track of them.
const SHORT_LIST: usize = 16;

impl Search<'_, '_> {
    /// Tries a way for everyone who might be able to take it.
    pub(super) fn offer(&mut self, way: &Way, to: Option<Node>) {
        if way.doubt.is_some() && !self.accepts(Certainty::Doubtful) {
            return;
        }
        let (graph, action) = (self.graph, Action::Resource(way.action.clone()));
        let mut attempt = |search: &mut Self, id| search.attempt(id, way, &action, to);

        let mut everyone = std::mem::take(&mut self.everyone);
        everyone.retain(|id| !attempt(self, *id));
        self.everyone = everyone;
        let masters = graph.actors.group(groups::MASTERS).and_then(|id| graph.actors.get(id));
        masters.into_iter().for_each(|masters| _ = self.sift(&masters.members, None, &mut attempt));
        for (_, taken_in) in graph
            .actors
            .allow_rules
            .iter()
            .filter(|(rule, _)| rule.concerns(&action, graph.estate.model.chain.resources()))
        {
            self.sift(taken_in, None, &mut attempt);
        }

        let holders = graph.holders.of(&way.action);
        let is_hopeless = |id| !way.also.is_empty() && !way.also.iter().all(|need| graph.has_everywhere(id, need));
        self.sift_with_members(holders.everywhere(), way.kind, &mut |search, id| {
            attempt(search, id) || is_hopeless(id)
        });
        let needed =
            way.also.iter().flat_map(|need| if let Need::AnyOf(actions) = need { actions.as_slice() } else { &[] });
        for action in [&way.action].into_iter().chain(needed) {
            let holders = graph.holders.of(action);
            self.sift_with_members(holders.pinned_everywhere(action), way.kind, &mut |search, id| {
                attempt(search, id) || is_hopeless(id)
            });
            for near in holders.near(action) {
                self.sift(near, None, &mut |search, id| {
                    let members = graph.actors.get(id).map_or(&[][..], |actor| &actor.members);
                    search.sift(members, None, &mut attempt) & attempt(search, id)
                });
            }
        }
        if self.accepted == Certainty::Speculative
            && graph.actors.group(groups::AUTHENTICATED).and_then(|id| graph.may_as_it_is(id, &action)).is_some()
        {
            self.sift(&graph.actors.logins, None, &mut attempt);
        }
    }

    /// Goes through what is left of a list, and drops each candidate that `is_done` with. True if that is all of them.
    fn sift(
        &mut self,
        list: &[ActorId],
        kind: Option<StepKind>,
        is_done: &mut dyn FnMut(&mut Self, ActorId) -> bool,
    ) -> bool {
        if list.len() <= SHORT_LIST && kind.is_none() {
            return list.iter().filter(|id| !is_done(self, **id)).count() == 0;
        }
        let key = (list.as_ptr(), kind);
        let mut left = self.waiting.remove(&key).unwrap_or_else(|| list.to_vec());
        left.retain(|id| !is_done(self, *id));
        let is_empty = left.is_empty();
        self.waiting.insert(key, left);
        is_empty
    }

    /// The same for a list that is tried again and again, and so is worth keeping for each kind of step.
    fn sift_with_members(
        &mut self,
        list: &[ActorId],
        kind: StepKind,
        is_done: &mut dyn FnMut(&mut Self, ActorId) -> bool,
    ) {
        if list.is_empty() {
            return;
        }
        let actors = &self.graph.actors;
        self.waiting.entry((list.as_ptr(), Some(kind))).or_insert_with(|| {
            let mut seen = HashSet::new();
            let subjects: Vec<ActorId> = list.iter().copied().filter(|id| seen.insert(*id)).collect();
            let members = subjects.iter().filter_map(|id| actors.get(*id)).flat_map(|actor| &actor.members);
            subjects.iter().copied().chain(members.copied().filter(|id| seen.insert(*id))).collect()
        });
        self.sift(list, Some(kind), is_done);
    }

    /// Whether the actor is reached, now or from before.
    fn attempt(&mut self, id: ActorId, way: &Way, action: &Action, to: Option<Node>) -> bool {
        if self.has_reached_actor.get(id) == Some(&true) {
            return true;
        }
        let Some(proof) = self
            .graph
            .may(id, action)
            .and_then(|proof| way.also.iter().try_fold(proof, |all, need| Some(all.and(self.graph.meets(id, need)?))))
        else {
            return false;
        };
        let requests: Vec<String> =
            proof.via.iter().filter_map(|it| it.request.as_ref()).filter(|it| *it != action).map(spelled).collect();
        let (kind, text) = match &proof.first {
            Some((kind, first)) => (*kind, format!("{first}, and then {}", spelled(action))),
            None => (way.kind, [spelled(action)].into_iter().chain(requests).collect::<Vec<_>>().join(", and ")),
        };
        self.arrive(Node::Actor(id), kind, text, proof.doubting(Certainty::Doubtful, way.doubt.clone()), to)
    }
}

/// Without a name that only stands for any.
pub(crate) fn spelled(action: &Action) -> String {
    let text = match action {
        Action::Resource(it) if it.verb == "*" && it.resource == "*" && it.namespace.is_empty() => "do anything".into(),
        Action::Resource(it) if it.name == UNNAMED => {
            Action::Resource(ResourceAction { name: String::new(), ..it.clone() }).to_string()
        }
        _ => action.to_string(),
    };
    let echoes =
        matches!(action, Action::Resource(it) if it.resource == "secrets" && ECHOING_VERBS.contains(&&*it.verb));
    if echoes { format!("{text} (the reply holds the Secret)") } else { text }
}

impl Graph<'_> {
    fn meets(&self, id: ActorId, need: &Need) -> Option<Proof> {
        let ask = |action: ResourceAction| self.may(id, &Action::Resource(action));
        if let Need::AnyOf(actions) = need {
            return Proof::best(actions.iter().cloned().map(ask));
        }
        let grants = self
            .estate
            .model
            .rbac
            .grants_to(&self.actors.get(id)?.identity)
            .filter(|grant| grant.rule.has_verb("impersonate"));
        let granted = grants.flat_map(|grant| {
            // The server takes such a user for a service account, and asks for that right.
            let plain = grant.rule.resource_names.iter().find(|name| !name.starts_with("system:serviceaccount:"));
            let name = plain.map_or("default", String::as_str);
            let namespace = Some(grant.binding.id.namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or("default");
            [
                request("impersonate", "", "users", "", name),
                request("impersonate", "", "serviceaccounts", namespace, name),
            ]
        });
        Proof::best([request("impersonate", "", "users", "", UNNAMED)].into_iter().chain(granted).map(ask))
    }

    /// False for an actor that can meet the need only where a binding of that namespace helps, and so is tried there.
    fn has_everywhere(&self, id: ActorId, need: &Need) -> bool {
        let (Need::AnyOf(actions), Some(actor)) = (need, self.actors.get(id)) else {
            return self.meets(id, need).is_some();
        };
        actions.iter().any(|action| {
            let namespace = if action.namespace.is_empty() { "" } else { UNNAMED };
            let action = Action::Resource(ResourceAction { namespace: namespace.into(), ..action.clone() });
            let request = Request { identity: actor.identity.clone(), action };
            matches!(self.estate.model.rbac.decide(&request), Finding::Allowed(_))
                || self.may(id, &request.action).is_some()
        })
    }
}

//! Finds the steps that need several identities, all of which one source can become.
//!
//! A step may take two requests of which each identity may make only one. One identity may also grant a right to
//! another that no Deny stops, or that holds the `bind` or `escalate` which the first one lacks.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use keelgate_sets::{Certainty, Set};

use super::Graph;
use super::admission::AdmissionLimits;
use super::closure::Closure;
use super::node::{Actor, Holdings, How, NewEdge, Node, NodeId};
use super::search::Search;
use super::ways::{Way, places_of};
use crate::space::{FORM, Grants, NAME, NAMESPACE};

pub(super) type RightsAfterGrants = HashMap<(Actor, Certainty, bool), [Set; 2]>;

impl Graph<'_> {
    /// Adds the edges that take several identities, and returns whether there were any. A component that leads to one
    /// with a new edge has outdated holdings, so it is left for the next round.
    pub(super) fn pool(&mut self, closure: &Closure, certainty: Certainty) -> bool {
        let mut is_stale = Vec::with_capacity(closure.components.len());
        for component in &closure.components {
            let waits = component.next.iter().any(|it| is_stale.get(*it) == Some(&true));
            let is_someone = |id: &&NodeId| {
                matches!(self.node(**id), Some((Node::Actor(_) | Node::Principal(..) | Node::Pod(_), _)))
            };
            let is_alone = component.members.len() == 1 && component.next.is_empty();
            let holder = component.members.iter().find(is_someone).filter(|_| !waits && !is_alone);
            if let Some(holder) = holder.filter(|_| !self.space.leaves_nothing(component.holdings.requests)) {
                let mut new = self.shared_ways(&component.holdings, certainty);
                new.extend(self.writes_among(*holder, component.holdings, certainty));
                is_stale.push(!new.is_empty());
                new.into_iter().for_each(|edge| self.add_edge(*holder, edge));
            } else {
                is_stale.push(waits);
            }
        }
        is_stale.contains(&true)
    }

    fn shared_ways(&self, all: &Holdings, certainty: Certainty) -> Vec<NewEdge> {
        let sets = self.sets;
        let is_shared = |way: &&Way| {
            way.needs.len() > 1 && (certainty > Certainty::Sure || (way.doubt.is_none() && !way.takes_one_identity))
        };
        let mut onward = Vec::new();
        for (lead, places) in
            self.places(self.ways.merged.iter().filter(is_shared), all.requests, AdmissionLimits::default())
        {
            let new = sets.minus(places, places_of(sets, sets.and(all.hubs, self.ways.marker(lead))));
            let parts = lead.hubs(sets, new).into_iter().filter(|part| !sets.is_empty(*part));
            onward.extend(parts.map(|part| NewEdge { to: Node::Hub(lead, part), certainty, how: How::Pooled(lead) }));
        }
        onward
    }

    /// The requests that an actor may make after a grant and, if it `binds`, what it can then grant in turn. The result
    /// is cached because many rounds ask about the same actor.
    fn rights_after_grant(&self, actor: &Actor, certainty: Certainty, binds: bool) -> [Set; 2] {
        *self.rights_after_grants.borrow_mut().entry((actor.clone(), certainty, binds)).or_insert_with(|| {
            let requests = *self.usable_rights(actor).at(certainty);
            [requests, if binds { self.grantable(actor, requests, certainty).0 } else { Set::EMPTY }]
        })
    }

    /// The edges by which one actor that `holder` reaches grants rights to another. `all` is what `holder` has so far.
    fn writes_among(&self, holder: NodeId, mut all: Holdings, certainty: Certainty) -> Vec<NewEdge> {
        let (sets, mut onward) = (self.sets, Vec::new());
        let blocked = |all: &Holdings| sets.and(sets.minus(all.grantable, all.requests), self.side.open_to_someone());
        let has_both_halves =
            sets.meet(all.grantable, self.ways.rbac_writes) && sets.meet(all.requests, self.ways.binding);
        if !has_both_halves && sets.is_empty(blocked(&all)) {
            return onward;
        }
        let actor_at = |id| match self.node(id)? {
            (Node::Actor(actor), contents) => Some((id, Rc::clone(actor), *contents.holds.at(certainty))),
            _ => None,
        };
        let reached = Search::new(self, holder, certainty).take_while(|_| sets.spend(1));
        let actors: Vec<(NodeId, Rc<Actor>, Holdings)> = reached.filter_map(actor_at).collect();
        // A grant helps only in namespaces where a Deny blocks a right, or where someone holds `bind` or `escalate`.
        let useful = sets.exists(sets.or(blocked(&all), sets.and(all.requests, self.ways.binding)), FORM..=NAME);
        let nowhere = sets.is(NAMESPACE, "");
        let useful = if sets.meet(useful, nowhere) { Set::ALL } else { sets.or(useful, nowhere) };
        let mut enriched = HashSet::new();
        for (giver_id, actor, own) in actors.iter().filter(|(.., own)| own.grantable != Set::EMPTY) {
            let Some(mut giver) = self.rbac_writer(actor, sets.and(own.requests, useful), certainty) else { continue };
            let mut tried = HashSet::new();
            for (receiver_id, receiver, theirs) in actors.iter().filter(|(id, ..)| id != giver_id) {
                let binds = has_both_halves && sets.meet(theirs.requests, self.ways.binding);
                let wanted = sets.and(own.grantable, blocked(&all));
                // Receivers that pass the same tests of the chain and have the same bindings gain the same, so only the
                // first is tried.
                let is_new = || {
                    let bindings = self.side.bindings_of(&receiver.caller.identity).map(|(binding, _)| &binding.id);
                    (
                        self.space.class(&receiver.caller),
                        receiver.caller.is_gated,
                        receiver.within,
                        bindings.collect::<Vec<_>>(),
                    )
                };
                let may_pass = || {
                    self.side.granted(&receiver.caller, Grants { rbac: wanted, ..Grants::default() }, receiver.within)
                        != Set::EMPTY
                };
                if !sets.spend(1) || !(binds || (may_pass() && tried.insert(is_new()))) {
                    continue;
                }
                let given = sets.or(receiver.given, giver.all_for(&receiver.caller.identity));
                // Many writers can grant the same rights, and one edge is enough.
                if given == receiver.given || !enriched.insert((*receiver_id, given)) {
                    continue;
                }
                let richer = Actor { given, ..Actor::clone(receiver) };
                let [requests, grantable] = self.rights_after_grant(&richer, certainty, binds);
                if !sets.includes(all.requests, requests) || !sets.includes(all.grantable, grantable) {
                    all = Holdings {
                        requests: sets.or(all.requests, requests),
                        grantable: sets.or(all.grantable, grantable),
                        ..all
                    };
                    onward.push(NewEdge { to: richer.into(), certainty, how: How::RbacWrite(*giver_id, *receiver_id) });
                }
            }
        }
        onward
    }
}

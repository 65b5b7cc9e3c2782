//! Shortest-path searches: forwards from one node, and backwards from all nodes that hold a target.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use keelgate_access::{Grouped, groups};
use keelgate_sets::{Answer, Certainty};
use rustc_hash::FxHashMap;

use super::explain::End;
use super::node::{EdgeId, NodeId};
use super::{Graph, Route, Target};

/// Dijkstra's algorithm as an iterator over the nodes that can be reached from a start, the nearest first.
pub(super) struct Search<'g, 'e> {
    graph: &'g Graph<'e>,
    certainty: Certainty,
    /// Only edges that were added before this one are followed.
    pub(super) before: EdgeId,
    /// It does not enter the nodes that this refuses.
    pub(super) is_promising: Box<dyn Fn(NodeId) -> bool + 'g>,
    waiting: BinaryHeap<Reverse<(usize, Option<EdgeId>, NodeId)>>,
    /// The edge by which it came to each node.
    arrivals: FxHashMap<NodeId, Option<EdgeId>>,
    /// The node last given, and its cost. Its edges are followed only if the next is asked for.
    last: Option<(NodeId, usize)>,
}

impl<'g, 'e> Search<'g, 'e> {
    pub(super) fn new(graph: &'g Graph<'e>, start: NodeId, certainty: Certainty) -> Self {
        let (waiting, arrivals) = ([Reverse((0, None, start))].into(), FxHashMap::default());
        Self { graph, certainty, before: EdgeId::MAX, is_promising: Box::new(|_| true), waiting, arrivals, last: None }
    }

    /// The edges from the start to a node that the iterator has already returned.
    pub(super) fn path(&self, node: NodeId) -> Vec<EdgeId> {
        let into = |node| *self.arrivals.get(&node)?;
        let mut path: Vec<EdgeId> =
            std::iter::successors(into(node), |edge| into(self.graph.edges.get(*edge)?.from)).collect();
        path.reverse();
        path
    }
}

impl Iterator for Search<'_, '_> {
    type Item = NodeId;

    fn next(&mut self) -> Option<NodeId> {
        if let Some((node, cost)) = self.last.take() {
            let open =
                self.graph.outgoing(node).filter(|(id, edge)| *id < self.before && edge.certainty <= self.certainty);
            let new = open.filter(|(_, edge)| !self.arrivals.contains_key(&edge.to) && (self.is_promising)(edge.to));
            self.waiting.extend(new.map(|(id, edge)| Reverse((cost + edge.cost(), Some(id), edge.to))));
        }
        loop {
            let Reverse((cost, edge, node)) = self.waiting.pop()?;
            if let Entry::Vacant(unseen) = self.arrivals.entry(node) {
                unseen.insert(edge);
                self.last = Some((node, cost));
                return Some(node);
            }
        }
    }
}

impl Graph<'_> {
    /// Every source that gets to the target, each by a shortest of its most certain paths: the yeses and the nearest first.
    pub fn routes_to(&self, target: &Target) -> Vec<Route> {
        let (sort, wanted) = self.wanted(target);
        let incoming = self
            .incoming
            .get_or_init(|| Grouped::new(self.nodes.len(), self.edges.iter().map(|it| it.to).zip(0..).collect()));
        let holding = self.nodes.values().enumerate().filter_map(|(id, contents)| {
            Some(Reverse((contents.holds.first(|it| self.sets.meet(it.get(sort), wanted))?, 0, None, id)))
        });
        let mut waiting: BinaryHeap<_> = holding.collect();
        let mut onward: Vec<Option<(Certainty, usize, Option<EdgeId>)>> = vec![None; self.nodes.len()];
        while let Some(Reverse((certainty, cost, edge, node))) = waiting.pop() {
            let Some(unseen @ None) = onward.get_mut(node) else { continue };
            *unseen = Some((certainty, cost, edge));
            let edges = incoming.get(node).iter().filter_map(|id| Some((*id, self.edges.get(*id)?)));
            let new = edges.filter(|(_, edge)| onward.get(edge.from) == Some(&None));
            waiting.extend(
                new.map(|(id, edge)| Reverse((certainty.max(edge.certainty), cost + edge.cost(), Some(id), edge.from))),
            );
        }
        let label = |node: &NodeId| *onward.get(*node)?;
        let is_everyone =
            |source: &&super::Source| source.party.name() == groups::AUTHENTICATED && source.only_with.is_empty();
        let anyone_may = self.sources.iter().find(|(source, _)| is_everyone(source)).and_then(|(_, node)| label(node));
        let routes = self.sources.iter().filter_map(|(source, start)| {
            let (certainty, _, first) = label(start)?;
            // If an unread input might let any authenticated user through, one route says so, instead of one for each
            // subject.
            let is_said = certainty == Certainty::Speculative && anyone_may.is_some() && !is_everyone(&source);
            if is_said
                && matches!(&source.party, super::Party::Subject(_))
                && source.party.name() != groups::UNAUTHENTICATED
            {
                return None;
            }
            let path: Vec<EdgeId> = std::iter::successors(first, |edge| label(&self.edges.get(*edge)?.to)?.2).collect();
            let node = path.last().and_then(|edge| self.edges.get(*edge)).map_or(*start, |edge| edge.to);
            Some(self.route(source, &path, &End { node, sort, wanted }))
        });
        Route::in_order(routes.collect())
    }

    /// The best answer of some routes.
    pub fn best_of<'r>(routes: impl IntoIterator<Item = &'r Route>) -> Answer {
        Answer::any(routes.into_iter().map(|route| route.answer))
    }
}

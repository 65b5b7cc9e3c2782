//! Leaves out the edges that no shortest path takes.
//!
//! Whoever may edit a namespace gets to its accounts in six ways, and only the best of them is ever shown. Wording the
//! other five would be most of an export's work.

use std::rc::Rc;

use keelgate_sets::{Certainty, Graded, Set};
use rustc_hash::FxHashMap;

use crate::graph::Graph;
use crate::graph::node::{Edge, EdgeId, Node, NodeId};

/// All that the free edges out of a hub lead to.
#[derive(Default)]
struct Beyond {
    /// The identities, each with how certain the way to it is.
    identities: FxHashMap<NodeId, Certainty>,
    secrets: Graded<Set>,
    /// The namespace of all those identities and Secrets, if they have just one.
    namespace: Option<Rc<str>>,
}

pub(super) struct Pruning<'g, 'e> {
    graph: &'g Graph<'e>,
    /// For each node: it gets to some target.
    is_useful: Vec<bool>,
    beyond: FxHashMap<NodeId, Rc<Beyond>>,
    /// Whether the first hub gives all that the second does.
    covers: FxHashMap<(NodeId, NodeId), bool>,
}

impl<'g, 'e> Pruning<'g, 'e> {
    pub(super) fn new(graph: &'g Graph<'e>) -> Self {
        let everything = graph.space.everything();
        let is_useful = |node| {
            let all = graph.closures.at(Certainty::Speculative).holdings(node);
            [all.secrets, all.aws, all.roles] != [Set::EMPTY; 3] || graph.sets.meet(all.requests, everything)
        };
        let (beyond, covers) = Default::default();
        Self { graph, is_useful: (0..graph.nodes.len()).map(is_useful).collect(), beyond, covers }
    }

    /// The edges out of a node that lead to some target.
    pub(super) fn useful_edges(&self, node: NodeId) -> Vec<(EdgeId, &'g Edge)> {
        self.graph.outgoing(node).filter(|(_, edge)| self.is_useful.get(edge.to) == Some(&true)).collect()
    }

    /// Those of them that no other is better than. `giver` is the node that wrote RBAC to become this one.
    pub(super) fn edges_worth_taking(&mut self, node: NodeId, giver: Option<NodeId>) -> Vec<(EdgeId, &'g Edge)> {
        let mut edges = self.useful_edges(node);
        if let Some(giver) = giver {
            let direct: FxHashMap<NodeId, &Edge> = self.graph.outgoing(giver).map(|(_, it)| (it.to, it)).collect();
            let is_as_good = |own: &Edge, edge: &Edge| own.certainty <= edge.certainty && own.cost() <= edge.cost();
            edges.retain(|(_, edge)| !direct.get(&edge.to).is_some_and(|own| is_as_good(own, edge)));
        }
        // Only a hub of the same namespace, or of several, can give all that another does.
        let mut rivals: FxHashMap<Option<Rc<str>>, Vec<(EdgeId, &Edge)>> = FxHashMap::default();
        let graph = self.graph;
        let leads_to_hub = |edge: &Edge| !edge.is_free() && graph.party(edge.to).is_none();
        for (id, edge) in edges.iter().filter(|(_, edge)| leads_to_hub(edge)) {
            rivals.entry(self.beyond(edge.to).namespace.clone()).or_default().push((*id, edge));
        }
        edges.retain(|(id, edge)| {
            if !leads_to_hub(edge) {
                return true;
            }
            let namespaces = self.beyond(edge.to).namespace.clone().map(Some).into_iter().chain([None]);
            !namespaces.filter_map(|it| rivals.get(&it)).flatten().any(|(rival_id, rival)| {
                rival.certainty <= edge.certainty
                    && (rival.cost(), rival_id) < (edge.cost(), id)
                    && self.covers(rival.to, edge.to)
            })
        });
        edges
    }

    fn covers(&mut self, wide: NodeId, narrow: NodeId) -> bool {
        let ([all, some], sets) = ([wide, narrow].map(|it| self.beyond(it)), self.graph.sets);
        *self.covers.entry((wide, narrow)).or_insert_with(|| {
            some.identities.iter().all(|(node, certainty)| all.identities.get(node).is_some_and(|it| it <= certainty))
                && Certainty::ALL.iter().all(|it| sets.includes(*all.secrets.at(*it), *some.secrets.at(*it)))
        })
    }

    fn beyond(&mut self, hub: NodeId) -> Rc<Beyond> {
        if let Some(known) = self.beyond.get(&hub) {
            return Rc::clone(known);
        }
        let (graph, mut beyond, mut secrets) = (self.graph, Beyond::default(), Vec::new());
        let (mut waiting, mut best) = (vec![(hub, Certainty::Sure)], FxHashMap::default());
        while let Some((id, certainty)) = waiting.pop() {
            let Some((node, contents)) = graph.node(id).filter(|_| best.get(&id).is_none_or(|it| certainty < *it))
            else {
                continue;
            };
            best.insert(id, certainty);
            if matches!(node, Node::Actor(_) | Node::Principal(..) | Node::Token(..)) {
                beyond.identities.insert(id, certainty);
                continue;
            }
            secrets.push((certainty, contents.holds.at(Certainty::Sure).secrets));
            waiting.extend(self.useful_edges(id).into_iter().map(|(_, edge)| (edge.to, certainty.max(edge.certainty))));
        }
        beyond.secrets = Graded::from_fn(|most| {
            graph.sets.any(secrets.iter().filter(|(certainty, _)| *certainty <= most).map(|(_, set)| *set))
        });
        let of_secrets = graph.sets.literals(*beyond.secrets.at(Certainty::Speculative), crate::space::NAMESPACE);
        let of_identities = beyond.identities.keys().filter_map(|it| Some(graph.party(*it)?.namespace().into()));
        beyond.namespace = of_secrets.and_then(|of_secrets| {
            let mut all = of_secrets.into_iter().chain(of_identities);
            all.next().filter(|first| all.all(|other| other == *first))
        });
        Rc::clone(self.beyond.entry(hub).or_insert(Rc::new(beyond)))
    }
}

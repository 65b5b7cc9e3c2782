//! A graph as plain data, in which a program that knows nothing of sets can find every route.
//!
//! It has the graph's own nodes, edges and costs, so a search of it gives what [`Graph::routes_to`] does. Two things
//! stand in for the sets. Each node lists the targets that it holds. And each edge that is a step has a [`Label`], with
//! the step's words for every [`Place`] that the step can be taken for.
//!
//! To tell a path, start a step at each edge with a label. The free edges after it add their doubts, the first of them
//! with a place chooses the wording, and the node after the last is whom the step leads to. A path to a Secret ends
//! within a step. Any other ends with the label of its last node, if that has one.

mod holds;
mod labels;
mod places;
mod pruning;

use std::rc::Rc;

use indexmap::IndexMap;
use keelgate_sets::Certainty;
use rustc_hash::FxBuildHasher;

pub use self::holds::Hold;
use self::holds::Holds;
use self::labels::Labels;
pub use self::labels::{Label, Wording};
pub use self::places::Place;
use self::places::Places;
use self::pruning::Pruning;
use super::node::{EdgeId, How, NodeId};
use super::{Graph, Party, Source, Target};

/// All that a search needs. Numbers are positions in these lists.
pub struct Export {
    /// Each with the node that it starts at.
    pub sources: Vec<(Source, usize)>,
    /// Those that a source gets to, and that lead to some target.
    pub nodes: Vec<ExportedNode>,
    /// The targets that were asked for, in their order, and then whatever else some node holds.
    pub targets: Vec<String>,
    /// What steps are taken for.
    pub places: Vec<Place>,
}

/// An identity, or a hub.
pub struct ExportedNode {
    /// None for a hub.
    pub party: Option<Party>,
    /// Of two that are equally good, a search takes the earlier.
    pub edges: Vec<ExportedEdge>,
    /// Nodes that hold the same share one list.
    pub holds: Rc<[Hold]>,
    /// The request by which it uses what it holds.
    pub last_step: Label,
}

/// A way from one node to another.
pub struct ExportedEdge {
    /// The node that it leads to.
    pub to: usize,
    /// A search prefers the more certain path, and then the cheaper.
    pub certainty: Certainty,
    /// See `certainty`.
    pub cost: usize,
    /// What it is to a path's steps.
    pub passage: Passage,
}

/// What an edge is to a path's steps.
pub enum Passage {
    /// It starts one.
    Step(Label),
    /// It is part of the step before.
    Free {
        /// The place that the step is then taken for.
        place: Option<usize>,
        /// What the step then hangs on.
        doubt: Option<Rc<str>>,
    },
}

/// A node of the graph and, if RBAC was written to get there, the node where that began and how certain it is.
///
/// How a right is given depends on the step that uses it. So the identity that has received it is exported once for
/// each giver, and the giving is told as part of that identity's labels.
type Visit = (NodeId, Option<(NodeId, Certainty)>);

impl Graph<'_> {
    /// The graph, with each of these targets evaluated for every node. No two of them may have the same name.
    pub fn export(&self, targets: &[Target]) -> Export {
        let (mut places, mut pruning, mut labels) = (Places::default(), Pruning::new(self), Labels::new(self));
        let mut holds = Holds::new(self, targets, &mut places);
        let mut visits: IndexMap<Visit, Vec<EdgeId>, FxBuildHasher> = IndexMap::default();
        let start = |(source, node): (&Source, &NodeId)| (source.clone(), visits.insert_full((*node, None), vec![]).0);
        let (sources, mut nodes) = (self.sources.iter().map(start).collect(), Vec::new());
        while let Some((&(node, giving), writes)) = visits.get_index(nodes.len()).filter(|_| !self.sets.is_exhausted())
        {
            let (writes, mut edges) = (writes.clone(), Vec::new());
            for (id, edge) in pruning.edges_worth_taking(node, giving.map(|(giver, _)| giver)) {
                let (mut next, mut next_writes) = (None, Vec::new());
                let passage = match &edge.how {
                    How::Free(doubt) => Passage::Free { place: places.of_edge(self, edge), doubt: doubt.clone() },
                    How::Entry(entry) => {
                        Passage::Free { place: places.of_edge(self, edge), doubt: entry.doubt.clone() }
                    }
                    How::OwnRbacWrite | How::RbacWrite(..) => {
                        let (giver, certainty) = giving.unwrap_or((node, Certainty::Sure));
                        (next, next_writes) =
                            (Some((giver, certainty.max(edge.certainty))), [&*writes, &[id]].concat());
                        Passage::Step(Label::default())
                    }
                    _ => Passage::Step(labels.of_edge(&writes, (id, edge), &pruning, &mut holds, &mut places)),
                };
                let entry = visits.entry((edge.to, next));
                edges.push(ExportedEdge { to: entry.index(), certainty: edge.certainty, cost: edge.cost(), passage });
                entry.or_insert(next_writes);
            }
            let holds = holds.of(node, &mut places);
            let last_step = labels.of_last_step(&writes, node, &holds, &places);
            nodes.push(ExportedNode { party: self.party(node), edges, holds, last_step });
        }
        Export { sources, nodes, targets: holds.into_names(), places: places.into_texts() }
    }
}

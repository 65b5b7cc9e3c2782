//! Computes each node's effective holdings: the union of its own and those of every node that it can reach.

use keelgate_sets::{Certainty, recurse};

use super::Graph;
use super::node::{Holdings, NodeId};

/// A strongly connected component. Its nodes all reach one another, so they have the same effective holdings.
pub(super) struct Component {
    pub(super) members: Vec<NodeId>,
    /// The components that its edges lead to. They all come before it in the list.
    pub(super) next: Vec<usize>,
    pub(super) holdings: Holdings,
}

/// A graph's strongly connected components, by the edges up to some certainty.
#[derive(Default)]
pub(super) struct Closure {
    pub(super) components: Vec<Component>,
    /// The state of the search for each node, by its ID.
    marks: Vec<Mark>,
}

#[derive(Clone, Copy, Default)]
enum Mark {
    #[default]
    Unseen,
    /// It has this place on the stack.
    Open(usize),
    /// It is in this component.
    Done(usize),
}

impl Closure {
    pub(super) fn of(graph: &Graph<'_>, certainty: Certainty) -> Self {
        let mut closure = Self { components: Vec::new(), marks: vec![Mark::Unseen; graph.nodes.len()] };
        (0..graph.nodes.len()).for_each(|node| _ = closure.visit(graph, certainty, node, &mut Vec::new()));
        closure
    }

    pub(super) fn holdings(&self, node: NodeId) -> Holdings {
        self.component_of(node).and_then(|it| self.components.get(it)).map(|it| it.holdings).unwrap_or_default()
    }

    pub(super) fn component_of(&self, node: NodeId) -> Option<usize> {
        if let Some(Mark::Done(component)) = self.marks.get(node) { Some(*component) } else { None }
    }

    fn mark(&mut self, node: NodeId, mark: Mark) {
        self.marks.get_mut(node).into_iter().for_each(|own| *own = mark);
    }

    /// Tarjan's algorithm. Gives the lowest place on the stack that the node gets to.
    fn visit(&mut self, graph: &Graph<'_>, certainty: Certainty, node: NodeId, stack: &mut Vec<NodeId>) -> usize {
        match self.marks.get(node) {
            Some(Mark::Unseen) => {}
            Some(Mark::Open(place)) => return *place,
            Some(Mark::Done(_)) | None => return usize::MAX,
        }
        let after =
            |node| graph.outgoing(node).filter(|(_, edge)| edge.certainty <= certainty).map(|(_, edge)| edge.to);
        let place = stack.len();
        self.mark(node, Mark::Open(place));
        stack.push(node);
        let lowest =
            recurse(|| after(node).map(|next| self.visit(graph, certainty, next, stack)).fold(place, usize::min));
        if lowest < place {
            return lowest;
        }
        let members = stack.split_off(place);
        let mut next: Vec<usize> =
            members.iter().flat_map(|it| after(*it)).filter_map(|it| self.component_of(it)).collect();
        next.sort_unstable();
        next.dedup();
        let own = members.iter().filter_map(|it| Some(*graph.node(*it)?.1.holds.at(certainty)));
        let all: Vec<Holdings> =
            own.chain(next.iter().filter_map(|it| Some(self.components.get(*it)?.holdings))).collect();
        members.iter().for_each(|member| self.mark(*member, Mark::Done(self.components.len())));
        self.components.push(Component { members, next, holdings: Holdings::any(graph.sets, &all, &graph.most()) });
        usize::MAX
    }
}

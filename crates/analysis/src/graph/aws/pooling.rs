//! Finds the changes that take two IAM identities: one that may change a principal, and that principal itself.

use std::collections::HashSet;
use std::rc::Rc;

use keelgate_iam::policy::is_like;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_sets::{Certainty, Pattern, Set};

use super::changes::{CHANGING, Receiver};
use super::evaluator::SessionEvaluator;
use super::permissions::is_unrestricted;
use super::session::{Changes, Session};
use super::{AwsStep, PrincipalId};
use crate::graph::closure::Closure;
use crate::graph::node::{How, NewEdge, Node, NodeId};
use crate::graph::{Graph, StepKind};
use crate::space::{NAME, Proof};

/// The combinations of start node, giver, receiver and certainty for which [`Graph::pool_changes`] has already added an
/// edge.
pub(in crate::graph) type Pooled = HashSet<(NodeId, NodeId, PrincipalId, Certainty)>;

impl Graph<'_> {
    /// Adds an edge wherever one source can become both a principal and someone who may change that principal. Returns
    /// whether it added any.
    pub(in crate::graph) fn pool_changes(&mut self, closure: &Closure, certainty: Certainty) -> bool {
        let (sets, mut new) = (self.sets, Vec::new());
        let changing = sets.one_of(ACTION, CHANGING.map(|it| Pattern::wildcard(&it.to_lowercase())));
        let entering = sets.among(ACTION, super::eks::ENTERING.map(str::to_lowercase));
        for (node_id, (node, contents)) in self.nodes.iter().enumerate() {
            let Node::Principal(id, session) = node else { continue };
            let [changes_iam, enters] = [changing, entering].map(|it| sets.meet(contents.holds.at(certainty).aws, it));
            let Some(giver) = ((changes_iam || enters) && session.changes.rewritten.is_empty())
                .then(|| self.aws.evaluator(*id, session))
                .flatten()
            else {
                continue;
            };
            let enters = enters && !self.chooses_own_entry(*id, &giver);
            if !changes_iam && !enters {
                continue;
            }
            for (holder, receiver) in
                self.receivers(closure, node_id, &giver).into_iter().filter(|(_, receiver)| receiver != id)
            {
                let Some(principal) = self
                    .aws
                    .principals
                    .get(receiver)
                    .filter(|_| !self.pooled.contains(&(holder, node_id, receiver, certainty)))
                else {
                    continue;
                };
                let changed = self.all_changes(
                    &giver,
                    Receiver { id: receiver, arn: &principal.arn, changes: &Changes::default() },
                    certainty,
                );
                let entry = (enters && !self.by_entry_of(receiver, &giver).is_empty()).then(|| {
                    let action = format!("choose the access entry of {}", principal.arn);
                    let link = AwsStep { kind: StepKind::AccessEntry, action, proof: Proof::default() };
                    (Changes { entry_by: Some((*id, Rc::clone(session))), ..Changes::default() }, link)
                });
                let all = changed.into_iter().chain(entry);
                new.extend(all.map(|(changes, link)| (holder, receiver, node_id, changes, link)));
            }
        }
        let count = self.edges.len();
        for (holder, receiver, giver, changes, link) in new {
            let to = Node::Principal(receiver, Rc::new(Session { changes, ..Session::default() }));
            let is_new = |id| self.outgoing(holder).all(|(_, edge)| edge.to != id || edge.certainty > certainty);
            if self.nodes.get_index_of(&to).is_none_or(is_new) {
                self.add_edge(holder, NewEdge { to, certainty, how: How::Change(giver, Rc::new(link)) });
            }
            self.pooled.extend([(holder, giver, receiver, certainty)]);
        }
        self.edges.len() > count
    }

    /// The principals in the giver's account that some node reaches along with the giver. Each comes with the last node
    /// from which both can be reached, where the new edge will start.
    fn receivers(
        &self,
        closure: &Closure,
        giver_id: NodeId,
        giver: &SessionEvaluator<'_>,
    ) -> Vec<(NodeId, PrincipalId)> {
        let (sets, mut found) = (self.sets, Vec::new());
        let start = format!("arn:{}:iam::{}:", giver.partition(), giver.account());
        let in_account = sets.matching(NAME, &Pattern::prefix(&start));
        let all_of_iam =
            sets.and(sets.matching(ACTION, &Pattern::prefix("iam:")), sets.matching(TARGET, &Pattern::prefix(&start)));
        let Some(first) = closure.component_of(giver_id) else { return found };
        if is_unrestricted(&giver.permissions) && self.aws.references.principals.is_empty() {
            return found;
        }
        let mut gets_there = vec![false; closure.components.len()];
        for (position, component) in closure.components.iter().enumerate().skip(first) {
            let later = component
                .next
                .iter()
                .filter(|it| gets_there.get(**it) == Some(&true))
                .filter_map(|it| closure.components.get(*it));
            let later: Vec<Set> = later.map(|it| it.holdings.roles).collect();
            if position != first && later.is_empty() {
                continue;
            }
            gets_there.get_mut(position).into_iter().for_each(|it| *it = true);
            let new = if later.contains(&component.holdings.roles) {
                Set::EMPTY
            } else {
                sets.minus(component.holdings.roles, sets.any(later))
            };
            let arns = sets.literals(sets.and(new, in_account), NAME).unwrap_or_default();
            // Changing another principal gains an administrator nothing, unless some policy singles that principal out.
            let is_administrator = !arns.is_empty()
                && sets.includes(component.holdings.aws, all_of_iam)
                && is_unrestricted(&giver.permissions);
            let is_worth_it =
                |arn: &&Rc<str>| !is_administrator || self.aws.references.principals.iter().any(|it| is_like(it, arn));
            let ids = arns
                .iter()
                .filter(is_worth_it)
                .filter_map(|arn| self.aws.find(arn))
                .filter(|id| self.aws.is_read(*id) && sets.spend(1));
            found.extend(component.members.first().into_iter().flat_map(|holder| ids.clone().map(|id| (*holder, id))));
        }
        found
    }
}

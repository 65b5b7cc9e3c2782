//! Kubernetes' Node authorizer, which lets a kubelet reach its own Node and what its pods need. It never denies.
//!
//! ```text
//! Pods, PersistentVolumes, ... ─► read ─► links: the objects that are related to each node ─┐
//!                                         table: what any kubelet may ask, and on what terms ┴► NodeOutcome
//! ```
//!
//! A link that is found allows the request. One that is not found refuses it only if the inputs are known to hold
//! every object that could make that link.

mod links;
mod outcome;
mod read;
mod source;
mod table;

use std::collections::{BTreeMap, HashMap};

use keelgate_document::Location;
use keelgate_sets::Answer;
pub(crate) use links::NodeInputs;
use links::{Links, Related};
pub use outcome::{Gap, NodeOutcome, Referrer, Unread};
pub use read::BoundPod;
pub use source::{NodeSource, SNAPSHOT_API_VERSION};
use table::{Need, Row};

use crate::rbac::{self, ObjectName};
use crate::request::{Action, ResourceAction};
use crate::selector::Operator;

/// The Node authorizer, with the objects that the inputs show it.
#[derive(Debug)]
pub struct NodeAuthorizer {
    /// The rows of the table that hold on this cluster, or may hold if its version is not known.
    rows: Vec<(&'static Row, Answer)>,
    pods: Vec<BoundPod>,
    by_node: HashMap<String, Links>,
    /// What is used by the workloads that files add to a cluster. Their pods may come to run on any node.
    unscheduled: Links,
    /// The kinds of which the inputs may lack some objects.
    unread: BTreeMap<NodeSource, Unread>,
}

/// Some requests that the Node authorizer allows one node, or may allow it.
#[derive(Debug, Clone)]
pub struct NodeRule {
    /// Yes or unknown. Where rules overlap, a yes counts.
    pub answer: Answer,
    /// None for any. An empty one stands for requests without a namespace.
    pub namespace: Option<String>,
    /// The verbs, resource and names.
    pub rule: rbac::Rule,
    /// It stands for single objects that may be related to the node.
    pub is_about_unseen_links: bool,
}

impl NodeRule {
    /// Whether the rule is about this action.
    ///
    /// A rule about objects that may be related to the node leaves out requests without a name and, if its namespace
    /// is None, those without a namespace. An RBAC rule has no way to say that.
    pub fn covers(&self, action: &Action) -> bool {
        let Action::Resource(ResourceAction { namespace, name, .. }) = action else { return false };
        let is_about_one_object = !name.is_empty() && (self.namespace.is_some() || !namespace.is_empty());
        self.rule.allows(action)
            && self.namespace.as_ref().is_none_or(|own| own == namespace)
            && (!self.is_about_unseen_links || is_about_one_object)
    }
}

impl NodeAuthorizer {
    /// Decides a request of the kubelet of `node`.
    pub fn decide(&self, node: &str, action: &Action) -> NodeOutcome<'_> {
        let Action::Resource(action) = action else { return NodeOutcome::NotAllowed };
        let mut outcome = NodeOutcome::NotAllowed;
        for (row, holds) in self.rows.iter().filter(|(row, _)| row.matches(action)) {
            let if_it_holds = |outcome| match outcome {
                NodeOutcome::Allowed | NodeOutcome::Related(_) if *holds == Answer::Unknown => {
                    NodeOutcome::Unknown(Gap::Version)
                }
                other => other,
            };
            outcome = match row.need {
                Need::Nothing => return if_it_holds(NodeOutcome::Allowed),
                Need::OwnName if action.name == node => return if_it_holds(NodeOutcome::Allowed),
                Need::NodeSelector if selects_node(action, node) => return if_it_holds(NodeOutcome::Allowed),
                Need::OwnName => NodeOutcome::NeedsOwnName,
                Need::NodeSelector => NodeOutcome::NeedsNodeSelector,
                Need::Link(related) if related.is_named_by(action) => {
                    return if_it_holds(self.follow(node, related, action));
                }
                Need::Link(_) if matches!(outcome, NodeOutcome::NotAllowed) => NodeOutcome::NeedsOneObject,
                Need::Link(_) => outcome,
            };
        }
        outcome
    }

    /// The answers of [`Self::decide`] for all requests without selectors, as [`NodeRule::covers`] reads them.
    ///
    /// Left out are the subresources of Leases, which Kubernetes would allow but does not have.
    pub fn rules(&self, node: &str) -> Vec<NodeRule> {
        let mut rules = Vec::new();
        for (row, holds) in &self.rows {
            let mut add = |answer, namespace: Option<&str>, names: Vec<String>| {
                let rule = rbac::Rule {
                    verbs: row.verbs.iter().map(|&verb| verb.to_owned()).collect(),
                    api_groups: [row.group.to_owned()].into(),
                    resources: [row.resource.to_owned()].into(),
                    resource_names: names.into(),
                    urls: [].into(),
                    location: Location::whole(rbac::BUILT_IN),
                };
                let (namespace, is_about_unseen_links) = (namespace.map(str::to_owned), answer == Answer::Unknown);
                let answer = if *holds == Answer::Yes { answer } else { Answer::Unknown };
                rules.push(NodeRule { answer, namespace, rule, is_about_unseen_links });
            };
            match row.need {
                Need::Nothing => add(Answer::Yes, row.namespace(), Vec::new()),
                Need::OwnName => add(Answer::Yes, row.namespace(), vec![node.to_owned()]),
                Need::NodeSelector => {}
                Need::Link(related) => {
                    let own = self.by_node.get(node).map(|links| links.names(related)).unwrap_or_default();
                    own.into_iter().for_each(|(namespace, names)| add(Answer::Yes, Some(namespace), names));
                    if self.first_unread(node, related).is_some() {
                        add(Answer::Unknown, (!related.is_namespaced()).then_some(""), Vec::new());
                    } else {
                        let open = self.unscheduled.names(related);
                        open.into_iter().for_each(|(namespace, names)| add(Answer::Unknown, Some(namespace), names));
                    }
                }
            }
        }
        rules
    }

    /// The pods among the inputs that are bound to a node, by namespace and name.
    pub fn pods(&self) -> impl Iterator<Item = &BoundPod> {
        self.pods.iter()
    }

    fn follow(&self, node: &str, related: Related, action: &ResourceAction) -> NodeOutcome<'_> {
        let id = ObjectName { namespace: action.namespace.clone(), name: action.name.clone() };
        if let Some(referrer) = self.by_node.get(node).and_then(|links| links.get(related, &id)) {
            return NodeOutcome::Related(referrer);
        }
        let gap = self.first_unread(node, related).or_else(|| self.unscheduled.get(related, &id).map(Gap::Unscheduled));
        gap.map_or(NodeOutcome::Unrelated, NodeOutcome::Unknown)
    }

    /// A kind whose missing objects could relate more of this sort to the node.
    fn first_unread(&self, node: &str, related: Related) -> Option<Gap<'_>> {
        // A volume and its Secrets are related to a node only through a claim that one of its pods mounts.
        let has_claims = self.by_node.get(node).is_some_and(|links| links.has_any(Related::Claim));
        let through_volumes = has_claims && matches!(related, Related::Secret | Related::Volume);
        let mut sources = [related.source()].into_iter().chain(through_volumes.then_some(NodeSource::Volume));
        sources.find_map(|source| Some(Gap::Unread(source, *self.unread.get(&source)?)))
    }
}

fn selects_node(action: &ResourceAction, node: &str) -> bool {
    let mut terms = action.field_selector.iter();
    terms.any(|term| term.key == "spec.nodeName" && term.operator == Operator::In && term.values == [node])
}

//! What a step is taken for: an entry of a hub, an identity, or a target.

use indexmap::IndexSet;
use keelgate_sets::{Pattern, Set};
use rustc_hash::FxBuildHasher;

use crate::graph::node::{Edge, How, Node, NodeId, TargetKind};
use crate::graph::ways::Lead;
use crate::graph::{Graph, Party};

/// The two texts in which the steps of one edge differ. Either may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// A namespace.
    pub namespace: String,
    /// An object's name, an ARN or a target.
    pub name: String,
}

pub(super) type PlaceId = usize;

/// What a [`Place`] stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Meaning {
    /// What a hub with this lead has in a namespace, under some names.
    Entry(Lead, String, Pattern),
    /// The Secrets of a namespace that have some names.
    Secrets(String, Pattern),
    /// The identity at this node, with its name.
    Identity(NodeId, String),
    /// Any other target, with its name.
    Target(TargetKind, Set, String),
}

#[derive(Default)]
pub(super) struct Places(IndexSet<Meaning, FxBuildHasher>);

impl Places {
    pub(super) fn add(&mut self, meaning: Meaning) -> PlaceId {
        self.0.insert_full(meaning).0
    }

    pub(super) fn get(&self, id: PlaceId) -> Option<&Meaning> {
        self.0.get_index(id)
    }

    /// None for a free edge that has no say in how its step is worded.
    pub(super) fn of_edge(&mut self, graph: &Graph<'_>, edge: &Edge) -> Option<PlaceId> {
        let meaning = match (graph.node(edge.from)?.0, &edge.how) {
            (Node::Hub(lead, _), How::Entry(entry)) => {
                Meaning::Entry(*lead, entry.namespace.clone(), entry.name.clone())
            }
            (Node::IdentityChoice(_) | Node::Masked(..) | Node::Takeover(..), _) => {
                Meaning::Identity(edge.to, graph.party(edge.to).as_ref().map(Party::name)?.to_owned())
            }
            _ => return None,
        };
        Some(self.add(meaning))
    }

    pub(super) fn into_texts(self) -> Vec<Place> {
        self.0.iter().map(Meaning::texts).collect()
    }
}

impl Meaning {
    pub(super) fn texts(&self) -> Place {
        match self {
            Self::Entry(_, namespace, name) | Self::Secrets(namespace, name) => Place {
                namespace: namespace.clone(),
                name: if name.is_any() { String::new() } else { name.to_string() },
            },
            Self::Identity(_, name) | Self::Target(_, _, name) => {
                Place { namespace: String::new(), name: name.clone() }
            }
        }
    }

    /// Its namespace and its names, if it has those.
    pub(super) fn address(&self) -> Option<(&str, &Pattern)> {
        match self {
            Self::Entry(_, namespace, name) | Self::Secrets(namespace, name) => Some((namespace, name)),
            Self::Identity(..) | Self::Target(..) => None,
        }
    }

    /// The same sort of thing at another address.
    pub(super) fn moved(&self, namespace: String, name: Pattern) -> Self {
        match self {
            Self::Entry(lead, ..) => Self::Entry(*lead, namespace, name),
            Self::Secrets(..) => Self::Secrets(namespace, name),
            Self::Identity(..) | Self::Target(..) => self.clone(),
        }
    }
}

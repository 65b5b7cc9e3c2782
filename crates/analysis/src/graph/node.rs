//! The nodes and edges of a graph.

use std::rc::Rc;

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_sets::{Certainty, Graded, Set, Sets};

use super::Party;
use super::aws::{AwsStep, LoginId, PrincipalId, Session};
use super::catalog::Entry;
use super::identity_choice::IdentityChoice;
use super::ways::Lead;
use crate::space::Caller;

pub(super) type NodeId = usize;
pub(super) type EdgeId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// Making requests as someone.
    Actor(Rc<Actor>),
    Principal(PrincipalId, Rc<Session>),
    /// Being able to take over these users or roles of an account, by the row at this position of IAM's table.
    Takeover(usize, Set, Rc<str>),
    /// Being a pod of this account, which has both its identity and its token for AWS.
    Pod(ObjectName),
    /// Holding a token of this account that STS takes, and whether it is bound to a pod, as Pod Identity asks.
    Token(ObjectName, bool),
    /// Running a command in the pods of the workload at this position.
    Workload(usize),
    /// Being able to do something in these places, which are namespaces and names.
    Hub(Lead, Set),
    /// Being free to choose who to be.
    IdentityChoice(IdentityChoice),
    /// The same, but only for these requests.
    Masked(IdentityChoice, Set),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Actor {
    /// What it is called in a step.
    pub(super) party: Party,
    pub(super) caller: Caller,
    pub(super) login: Option<LoginId>,
    /// What RBAC allows it once some bindings or roles have been written.
    pub(super) given: Set,
    /// It makes no other requests.
    pub(super) within: Set,
}

impl Actor {
    pub(super) fn new(party: Party, caller: Caller) -> Self {
        Self { party, caller, login: None, given: Set::EMPTY, within: Set::ALL }
    }

    /// One who talks to the API server, as whoever takes on another's identity does.
    pub(super) fn of(subject: &Subject) -> Self {
        Self::new(Party::Subject(subject.clone()), Caller::of(subject))
    }
}

impl From<Actor> for Node {
    fn from(actor: Actor) -> Self {
        Self::Actor(Rc::new(actor))
    }
}

impl Node {
    pub(super) fn account(id: &ObjectName) -> Self {
        Actor::of(&Subject::ServiceAccount(id.clone())).into()
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) holds: Graded<Holdings>,
    pub(super) edges: Vec<EdgeId>,
}

/// What a route can end in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TargetKind {
    Secrets,
    Aws,
    Roles,
    Requests,
}

impl TargetKind {
    pub(crate) const ALL: [Self; 4] = [Self::Secrets, Self::Aws, Self::Roles, Self::Requests];
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Holdings {
    /// Their contents, by namespace and name.
    pub(crate) secrets: Set,
    /// Requests to AWS.
    pub(crate) aws: Set,
    /// Being a role or an IAM user, by its ARN as a name.
    pub(crate) roles: Set,
    /// Requests to Kubernetes.
    pub(crate) requests: Set,
    /// At least all requests that it could have RBAC allow to someone else.
    pub(crate) grantable: Set,
    /// The hubs that it is, each under its lead's name as the form.
    pub(crate) hubs: Set,
}

impl Holdings {
    pub(crate) fn get(&self, sort: TargetKind) -> Set {
        match sort {
            TargetKind::Secrets => self.secrets,
            TargetKind::Aws => self.aws,
            TargetKind::Roles => self.roles,
            TargetKind::Requests => self.requests,
        }
    }

    /// With a set for each thing that a route can end in.
    pub(crate) fn from_fn(set: impl FnMut(TargetKind) -> Set) -> Self {
        let [secrets, aws, roles, requests] = TargetKind::ALL.map(set);
        Self { secrets, aws, roles, requests, ..Self::default() }
    }

    /// With just one of those.
    pub(crate) fn of(sort: TargetKind, set: Set) -> Self {
        Self::from_fn(|it| if it == sort { set } else { Set::EMPTY })
    }

    /// Where one of them has as much as `most`, which none can exceed, the others need no look.
    pub(super) fn any(sets: &Sets, all: &[Self], most: &Self) -> Self {
        let any = |part: &dyn Fn(&Self) -> Set| match all {
            [only] => part(only),
            _ if part(most) != Set::EMPTY && all.iter().any(|it| part(it) == part(most)) => part(most),
            [a, b] => sets.or(part(a), part(b)),
            _ => sets.any(all.iter().map(part)),
        };
        let own = Self::from_fn(|sort| any(&|it| it.get(sort)));
        // These two only serve to find further requests.
        if own.requests == most.requests {
            own
        } else {
            Self { grantable: any(&|it| it.grantable), hubs: any(&|it| it.hubs), ..own }
        }
    }
}

/// How an edge is taken.
#[derive(Clone)]
pub(super) enum How {
    /// It is part of the step before, and may put that in doubt.
    Free(Option<Rc<str>>),
    /// The same, out of a hub, for one of its places.
    Entry(Rc<Entry>),
    /// By a way with this lead.
    Way(Lead),
    /// The same, with its requests made by several whom the one at its start can become.
    Pooled(Lead),
    Impersonate,
    /// By constrained impersonation.
    Constrained,
    /// The flag says that it takes a session's name of the caller's choice.
    Login(LoginId, bool),
    AwsStep(Rc<AwsStep>),
    /// By the row at this position of IAM's table.
    Takeover(usize),
    /// The principal at this node changes the one at its end. The one at its start is, or can become, both.
    Change(NodeId, Rc<AwsStep>),
    /// The first of two actors writes RBAC for the second. The one at its start is, or can become, both.
    RbacWrite(NodeId, NodeId),
    /// An actor writes RBAC for itself.
    OwnRbacWrite,
}

pub(super) struct Edge {
    pub(super) from: NodeId,
    pub(super) to: NodeId,
    pub(super) certainty: Certainty,
    pub(super) how: How,
}

/// An edge out of a node that is being expanded.
pub(super) struct NewEdge {
    pub(super) to: Node,
    pub(super) certainty: Certainty,
    pub(super) how: How,
}

pub(super) fn certainty_with<T>(doubt: Option<T>) -> Certainty {
    if doubt.is_some() { Certainty::Doubtful } else { Certainty::Sure }
}

impl NewEdge {
    pub(super) fn free(to: Node, doubt: Option<Rc<str>>) -> Self {
        Self { to, certainty: certainty_with(doubt.as_ref()), how: How::Free(doubt) }
    }
}

impl Edge {
    /// Whether it is part of the step before it.
    pub(super) fn is_free(&self) -> bool {
        matches!(self.how, How::Free(_) | How::Entry(_))
    }

    /// A step costs a thousand. The rest only breaks ties, in favour of the path that is easiest to follow.
    pub(super) fn cost(&self) -> usize {
        match &self.how {
            How::Free(_) => 0,
            How::Entry(entry) => usize::from(entry.is_poor_example),
            // So much lies behind the nodes that any other path says more.
            How::Way(Lead::Host) | How::Pooled(Lead::Host) => 1_000_000,
            // Nobody changes IAM or EKS who can do without.
            How::AwsStep(link) if link.kind.changes_aws() => 2500,
            How::Takeover(position) => 2500 + position,
            How::Change(..) => 4000,
            How::Way(Lead::Secret) | How::Login(..) | How::AwsStep(_) => 1000,
            How::Way(Lead::Pods | Lead::Enter) => 1002,
            How::Impersonate => 1004,
            How::Way(_) | How::Constrained => 1006,
            How::OwnRbacWrite => 100,
            How::Pooled(_) | How::RbacWrite(..) => 3000,
        }
    }
}

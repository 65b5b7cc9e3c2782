//! One breadth-first search, backwards from a target, that takes steps up to some [`Certainty`].

mod offers;

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use keelgate_access::chain::AuthorizerType;
use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_access::{Action, Answer, ResourceAction, groups};
pub(crate) use offers::spelled;

use super::actors::{Actor, ActorId};
use super::aws::{Link, PrincipalId};
use super::proof::{Certainty, Proof, request};
use super::ways::{Need, Way, reading_secret};
use super::{Graph, Party, Route, Step, StepKind, Target, logins};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// Making requests as this actor.
    Actor(ActorId),
    /// Holding a token of this service account that AWS takes.
    Token(ActorId),
    Principal(PrincipalId),
}

/// A node's first step towards the target, and where that leads. The target itself has none.
type Arrival = Option<(Rc<Step>, Option<Node>)>;

/// Which list of candidates, by where it is kept, and for which kind of step if the list depends on that.
type ListKey = (*const ActorId, Option<StepKind>);

pub(super) struct Search<'g, 'e> {
    graph: &'g Graph<'e>,
    accepted: Certainty,
    /// The most certain thing that was not accepted.
    passed_over: Option<Certainty>,
    reached: HashMap<Node, Arrival>,
    /// The same of actors alone, since it is asked of every candidate.
    has_reached_actor: Vec<bool>,
    /// In the order reached, which is also the queue.
    order: Vec<Node>,
    waiting: HashMap<ListKey, Vec<ActorId>>,
    /// What has been tried for a whole namespace, or for the whole cluster.
    tried: HashSet<(StepKind, String)>,
    everyone: Vec<ActorId>,
    name_pickers: Vec<ActorId>,
    assumers: HashMap<String, VecDeque<PrincipalId>>,
}

impl<'g, 'e> Search<'g, 'e> {
    pub(super) fn run(graph: &'g Graph<'e>, target: &Target, accepted: Certainty) -> Self {
        let actors = &graph.actors;
        let logins = || actors.logins.iter().filter_map(|id| Some((*id, actors.get(*id)?)));
        // Something that was not read may allow these what nothing is seen to grant.
        let (model, mut open) = (&graph.estate.model, Vec::new());
        if model.chain.authorizers().iter().any(|entry| entry.remote().is_some())
            || model.cluster.iter().flatten().next().is_some()
        {
            open.extend(
                [groups::AUTHENTICATED, groups::UNAUTHENTICATED].into_iter().filter_map(|name| actors.group(name)),
            );
        }
        open.extend(logins().filter(|(_, actor)| actor.identity.is_node()).map(|(id, _)| id));
        let passed_over = Some(Certainty::Speculative).filter(|guess| !open.is_empty() && *guess > accepted);
        open.retain(|_| passed_over.is_none());
        let mut everyone: Vec<ActorId> =
            actors.group(groups::MASTERS).into_iter().chain(open).chain(graph.asked).collect();
        if graph.estate.model.chain.authorizers().iter().any(|entry| entry.of_type() == AuthorizerType::AlwaysAllow) {
            everyone = actors.ids().collect();
        }
        let name_pickers = logins()
            .filter(|(_, actor)| actor.login.as_ref().is_some_and(|it| it.picks_name))
            .map(|(id, _)| id)
            .collect();
        let (reached, order, waiting, tried, assumers) = Default::default();
        let mut search = Self {
            graph,
            accepted,
            passed_over,
            has_reached_actor: vec![false; actors.ids().len()],
            reached,
            order,
            waiting,
            tried,
            everyone,
            name_pickers,
            assumers,
        };
        search.start(target);
        let mut next = 0;
        while let Some(node) = search.order.get(next).copied() {
            search.expand(node);
            next += 1;
        }
        search
    }

    /// What a further search must accept to find more.
    pub(super) fn next_certainty(&self) -> Option<Certainty> {
        self.passed_over
    }

    /// Adds the sources that have no route yet.
    pub(super) fn add_routes(&self, routes: &mut HashMap<Party, Route>) {
        for node in &self.order {
            let Some(source) = self.source(*node).filter(|source| !routes.contains_key(source)) else { continue };
            let arrivals =
                std::iter::successors(self.reached.get(node), |arrival| self.reached.get(&arrival.as_ref()?.1?));
            let path: Vec<Rc<Step>> = arrivals.flatten().map(|(step, _)| Rc::clone(step)).collect();
            let answer = path.iter().map(|step| step.answer()).max().unwrap_or(Answer::Yes);
            let is_built_in = source.is_of_kubernetes()
                && path.first().is_some_and(|step| step.via.iter().all(|evidence| evidence.is_default));
            routes.insert(source.clone(), Route { source, answer, path, is_built_in });
        }
    }

    /// None for a login, whose principal is the source, and for the plain user where one with groups is asked about.
    fn source(&self, node: Node) -> Option<Party> {
        let (Node::Actor(id) | Node::Token(id)) = node else { return Some(self.party(node)) };
        let (actor, asked) = (self.graph.actors.get(id)?, self.graph.asked.filter(|asked| *asked != id));
        let is_stood_in_for =
            asked.and_then(|asked| self.graph.actors.get(asked)).is_some_and(|asked| asked.subject == actor.subject);
        let is_imagined = matches!(&actor.subject, Subject::ServiceAccount(it) if self.graph.actors.imagined.contains(it))
            && self.graph.asked != Some(id);
        (actor.login.is_none() && !is_stood_in_for && !is_imagined).then(|| actor.party())
    }

    fn party(&self, node: Node) -> Party {
        match node {
            Node::Actor(id) | Node::Token(id) => {
                self.graph.actors.get(id).map_or(Party::Iam(String::new()), Actor::party)
            }
            Node::Principal(id) => self.graph.aws.party(id),
        }
    }

    fn start(&mut self, target: &Target) {
        let direct = |action| Way::new(StepKind::Request, action);
        let ways = match target {
            Target::ClusterAdmin => {
                vec![direct(ResourceAction { version: "*".into(), ..request("*", "*", "*", "", "") })]
            }
            Target::Secret { namespace, name, verb: Some(verb) } => {
                vec![direct(request(verb, "", "secrets", namespace, name))]
            }
            Target::Secret { namespace, name, verb: None } => {
                let (graph, reads) = (self.graph, reading_secret(namespace, name).map(direct).into());
                [reads, graph.ways_to_run_pods(namespace), graph.ways_to_secret_in_pods(namespace, name)].concat()
            }
            Target::Request(action) => match &**action {
                Action::Resource(action) => vec![direct(action.clone())],
                url @ Action::Url(_) => return self.graph.actors.ids().for_each(|id| _ = self.try_url(id, url)),
            },
            Target::Aws(action, objects) => return self.follow(self.graph.aws.acting_on(action, objects), None),
            Target::Party(party) => {
                let node = match party {
                    Party::Iam(arn) => self.graph.aws.find(arn).map(Node::Principal),
                    Party::Subject(subject) => self.graph.actors.find(subject).map(Node::Actor),
                };
                return node.into_iter().for_each(|node| self.add(node, None));
            }
        };
        ways.iter().for_each(|way| self.offer(way, None));
    }

    fn try_url(&mut self, id: ActorId, action: &Action) -> Option<bool> {
        Some(self.arrive(Node::Actor(id), StepKind::Request, action.to_string(), self.graph.may(id, action)?, None))
    }

    fn expand(&mut self, node: Node) {
        let graph = self.graph;
        let (id, is_for_aws) = match node {
            Node::Actor(id) => (id, false),
            Node::Token(id) => (id, true),
            Node::Principal(role) => {
                let is_reached = |node| self.reached.contains_key(&node);
                let links = graph.aws.links_to(role, &graph.actors, &mut self.assumers, is_reached);
                return self.follow(links, Some(node));
            }
        };
        let Some(actor) = graph.actors.get(id) else { return };
        if let Some(login) = &actor.login {
            let proof = Proof::of(login.evidence.clone()).doubting(Certainty::Doubtful, login.doubt.clone());
            let own: Vec<&str> = actor
                .identity
                .groups
                .iter()
                .map(String::as_str)
                .filter(|group| *group != groups::AUTHENTICATED)
                .collect();
            let action = if own.is_empty() {
                "log in".to_owned()
            } else {
                format!("log in, with the groups {}", own.join(", "))
            };
            self.arrive(Node::Principal(login.principal), StepKind::Login, action, proof, Some(node));
            return;
        }
        // Its groups are the asker's word, and nobody gets them by becoming its user.
        if graph.actors.find(&actor.subject) != Some(id) {
            return;
        }
        let impersonating =
            |resource, name| Way::new(StepKind::Impersonate, request("impersonate", "", resource, "", name));
        let mut ways = match &actor.subject {
            Subject::ServiceAccount(account) => self.ways_to(account, is_for_aws),
            Subject::User(name) => vec![impersonating("users", name)],
            Subject::Group(name) => vec![Way { also: vec![Need::SomeUser], ..impersonating("groups", name) }],
        };
        if self.reached.get(&node).and_then(Option::as_ref).is_some_and(|(step, _)| step.kind == StepKind::PodIdentity)
        {
            let doubt = "EKS takes only a token that is bound to a pod, and from that pod's node";
            let minted = ways.iter_mut().filter(|way| way.kind == StepKind::MintToken);
            minted.for_each(|way| _ = way.doubt.get_or_insert_with(|| doubt.into()));
        }
        if !is_for_aws {
            if !actor.identity.is_in(groups::MASTERS) && self.tried.insert((StepKind::ApproveCsr, String::new())) {
                ways.extend(graph.ways_to_a_certificate());
            }
            if self.tried.insert((StepKind::EditAwsAuth, String::new())) {
                ways.extend(graph.ways_to_a_mapping());
            }
            self.offer_name(&actor.subject, node);
        }
        ways.iter().for_each(|way| self.offer(way, Some(node)));
    }

    fn ways_to(&mut self, account: &ObjectName, is_for_aws: bool) -> Vec<Way> {
        let (graph, mut ways) = (self.graph, Vec::new());
        // Whoever can run pods in a namespace has been reached through the first of its accounts that is there.
        let key = (StepKind::CreateWorkload, account.namespace.clone());
        if !self.tried.contains(&key) {
            ways = graph.given_account(account, graph.ways_to_run_pods(&account.namespace));
            self.tried.extend((!graph.is_absent(account)).then_some(key));
        }
        ways.extend(graph.ways_to_account(account, is_for_aws));
        // Where no pod is known, the ways into pods are doubtful, and the same for every account.
        let mut is_new = || {
            graph.sees_pods_in(&account.namespace)
                || (self.accepts(Certainty::Doubtful) && self.tried.insert((StepKind::Exec, account.namespace.clone())))
        };
        if !graph.is_absent(account) && is_new() {
            ways.extend(graph.ways_into_pods(account, is_for_aws));
        }
        let can_have_one = !is_for_aws && !graph.is_absent(account);
        if can_have_one && self.tried.insert((StepKind::TokenSecret, account.namespace.clone())) {
            ways.extend(graph.ways_to_pinned_tokens(&account.namespace));
        }
        ways
    }

    /// A mapping that puts the session's name into a user's or group's lets the caller pick that.
    fn offer_name(&mut self, subject: &Subject, to: Node) {
        let mut pickers = std::mem::take(&mut self.name_pickers);
        pickers.retain(|id| {
            let Some((identity, login)) =
                self.graph.actors.get(*id).and_then(|actor| Some((&actor.identity, actor.login.as_ref()?)))
            else {
                return false;
            };
            let fits = match subject {
                Subject::User(name) => logins::can_become(&identity.user, name),
                Subject::Group(name) => identity.groups.iter().any(|group| logins::can_become(group, name)),
                Subject::ServiceAccount(_) => false,
            };
            let doubt = || ["whoever assumes the role must be free to name the session".to_owned()];
            let proof = || Proof::of(login.evidence.clone()).doubting(Certainty::Doubtful, doubt());
            let from = Node::Principal(login.principal);
            if fits {
                self.arrive(
                    from,
                    StepKind::Login,
                    "log in under a session name of its choice".into(),
                    proof(),
                    Some(to),
                );
            }
            !self.reached.contains_key(&from)
        });
        self.name_pickers = pickers;
    }

    fn follow(&mut self, links: Vec<Link>, to: Option<Node>) {
        links.into_iter().for_each(|link| _ = self.arrive(link.from, link.kind, link.action, link.proof, to));
    }

    fn add(&mut self, node: Node, arrival: Arrival) {
        if let Node::Actor(id) = node {
            self.has_reached_actor.get_mut(id).into_iter().for_each(|has| *has = true);
        }
        self.reached.insert(node, arrival);
        self.order.push(node);
    }

    fn accepts(&mut self, certainty: Certainty) -> bool {
        if certainty > self.accepted {
            self.passed_over = Some(self.passed_over.map_or(certainty, |before| before.min(certainty)));
        }
        certainty <= self.accepted
    }

    fn arrive(&mut self, from: Node, kind: StepKind, action: String, proof: Proof, to: Option<Node>) -> bool {
        if !self.reached.contains_key(&from) && self.accepts(proof.certainty) {
            let step = Step {
                kind,
                from: self.party(from),
                to: to.map(|node| self.party(node)),
                action,
                via: proof.via,
                doubts: proof.doubts,
            };
            self.add(from, Some((Rc::new(step), to)));
        }
        self.reached.contains_key(&from)
    }
}

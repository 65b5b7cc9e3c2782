//! One breadth-first search, backwards from a target, that takes steps up to some [`Certainty`].
//!
//! Whoever has been reached leaves every list of candidates, so the work grows with the grants and not with their square.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use keelgate_access::chain::AuthorizerType;
use keelgate_access::rbac::{Finding, ObjectName, Subject};
use keelgate_access::{Action, Answer, Request, ResourceAction, groups};

use super::actors::{Actor, ActorId};
use super::aws::{Link, PrincipalId};
use super::proof::{Certainty, Proof, request};
use super::ways::{ECHOING_VERBS, Need, UNNAMED, Way, reading_secret};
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
        let mut everyone: Vec<ActorId> = [groups::MASTERS, groups::AUTHENTICATED, groups::UNAUTHENTICATED]
            .into_iter()
            .filter_map(|name| actors.group(name))
            .collect();
        everyone.extend(
            graph.asked.into_iter().chain(logins().filter(|(_, actor)| actor.identity.is_node()).map(|(id, _)| id)),
        );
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
            passed_over: None,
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
    pub(super) fn add_routes(&self, routes: &mut BTreeMap<Party, Route>) {
        for node in &self.order {
            let Some(source) = self.source(*node).filter(|source| !routes.contains_key(source)) else { continue };
            let arrivals =
                std::iter::successors(self.reached.get(node), |arrival| self.reached.get(&arrival.as_ref()?.1?));
            let path: Vec<Rc<Step>> = arrivals.flatten().map(|(step, _)| Rc::clone(step)).collect();
            let answer = path.iter().map(|step| step.answer()).max().unwrap_or(Answer::Yes);
            let is_own = source.namespace() == "kube-system"
                || (source.kind() == "User" && source.name().starts_with("system:kube-"));
            let is_built_in =
                is_own && path.first().is_some_and(|step| step.via.iter().all(|evidence| evidence.is_default));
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
                self.order.extend(node);
                return self.reached.extend(node.map(|node| (node, None)));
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
            !self.reached.contains_key(&from)
                && !(fits
                    && self.arrive(
                        from,
                        StepKind::Login,
                        "log in under a session name of its choice".into(),
                        proof(),
                        Some(to),
                    ))
        });
        self.name_pickers = pickers;
    }

    fn follow(&mut self, links: Vec<Link>, to: Option<Node>) {
        links.into_iter().for_each(|link| _ = self.arrive(link.from, link.kind, link.action, link.proof, to));
    }

    /// Tries a way for everyone who might be able to take it.
    fn offer(&mut self, way: &Way, to: Option<Node>) {
        if way.doubt.is_some() && !self.accepts(Certainty::Doubtful) {
            return;
        }
        let (graph, action) = (self.graph, Action::Resource(way.action.clone()));
        let mut attempt = |search: &mut Self, id| search.attempt(id, way, &action, to);

        let mut everyone = std::mem::take(&mut self.everyone);
        everyone.retain(|id| !attempt(self, *id));
        self.everyone = everyone;
        let masters = graph.actors.group(groups::MASTERS).and_then(|id| graph.actors.get(id));
        masters.into_iter().for_each(|masters| self.sift(&masters.members, None, &mut attempt));
        for (_, taken_in) in graph
            .actors
            .allow_rules
            .iter()
            .filter(|(rule, _)| rule.concerns(&action, graph.estate.model.chain.resources()))
        {
            self.sift(taken_in, None, &mut attempt);
        }

        let holders = graph.holders.of(&way.action);
        let is_hopeless = |id| !way.also.is_empty() && !way.also.iter().all(|need| graph.has_everywhere(id, need));
        self.sift_with_members(holders.everywhere(), way.kind, &mut |search, id| {
            attempt(search, id) || is_hopeless(id)
        });
        let needed =
            way.also.iter().flat_map(|need| if let Need::AnyOf(actions) = need { actions.as_slice() } else { &[] });
        for action in [&way.action].into_iter().chain(needed) {
            for near in graph.holders.of(action).near(action) {
                self.sift(near, None, &mut |search, id| {
                    let members = graph.actors.get(id).map_or(&[][..], |actor| &actor.members);
                    search.sift(members, None, &mut attempt);
                    attempt(search, id) && search.waiting.get(&(members.as_ptr(), None)).is_none_or(Vec::is_empty)
                });
            }
        }
        if self.accepted == Certainty::Speculative
            && graph.actors.group(groups::AUTHENTICATED).and_then(|id| graph.may_as_it_is(id, &action)).is_some()
        {
            self.sift(&graph.actors.logins, None, &mut attempt);
        }
    }

    /// Goes through what is left of a list, and drops each candidate that `is_done` with.
    fn sift(&mut self, list: &[ActorId], kind: Option<StepKind>, is_done: &mut dyn FnMut(&mut Self, ActorId) -> bool) {
        if list.is_empty() {
            return;
        }
        let key = (list.as_ptr(), kind);
        let mut left = self.waiting.remove(&key).unwrap_or_else(|| list.to_vec());
        left.retain(|id| !is_done(self, *id));
        self.waiting.insert(key, left);
    }

    /// The same for a list that is tried again and again, and so is worth keeping for each kind of step.
    fn sift_with_members(
        &mut self,
        list: &[ActorId],
        kind: StepKind,
        is_done: &mut dyn FnMut(&mut Self, ActorId) -> bool,
    ) {
        let actors = &self.graph.actors;
        self.waiting.entry((list.as_ptr(), Some(kind))).or_insert_with(|| {
            let mut seen = HashSet::new();
            let subjects: Vec<ActorId> = list.iter().copied().filter(|id| seen.insert(*id)).collect();
            let members = subjects.iter().filter_map(|id| actors.get(*id)).flat_map(|actor| &actor.members);
            subjects.iter().copied().chain(members.copied().filter(|id| seen.insert(*id))).collect()
        });
        self.sift(list, Some(kind), is_done);
    }

    /// Whether the actor is reached, now or from before.
    fn attempt(&mut self, id: ActorId, way: &Way, action: &Action, to: Option<Node>) -> bool {
        if self.reached.contains_key(&Node::Actor(id)) {
            return true;
        }
        let Some(proof) = self
            .graph
            .may(id, action)
            .and_then(|proof| way.also.iter().try_fold(proof, |all, need| Some(all.and(self.graph.meets(id, need)?))))
        else {
            return false;
        };
        let requests: Vec<String> =
            proof.via.iter().filter_map(|it| it.request.as_ref()).filter(|it| *it != action).map(spelled).collect();
        let (kind, text) = match &proof.first {
            Some((kind, first)) => (*kind, format!("{first}, and then {}", spelled(action))),
            None => (way.kind, [spelled(action)].into_iter().chain(requests).collect::<Vec<_>>().join(", and ")),
        };
        self.arrive(Node::Actor(id), kind, text, proof.doubting(Certainty::Doubtful, way.doubt.clone()), to)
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
            self.reached.insert(from, Some((Rc::new(step), to)));
            self.order.push(from);
        }
        self.reached.contains_key(&from)
    }
}

/// Without a name that only stands for any.
pub(crate) fn spelled(action: &Action) -> String {
    let text = match action {
        Action::Resource(it) if it.verb == "*" && it.resource == "*" && it.namespace.is_empty() => "do anything".into(),
        Action::Resource(it) if it.name == UNNAMED => {
            Action::Resource(ResourceAction { name: String::new(), ..it.clone() }).to_string()
        }
        _ => action.to_string(),
    };
    let echoes =
        matches!(action, Action::Resource(it) if it.resource == "secrets" && ECHOING_VERBS.contains(&&*it.verb));
    if echoes { format!("{text} (the reply holds the Secret)") } else { text }
}

impl Graph<'_> {
    fn meets(&self, id: ActorId, need: &Need) -> Option<Proof> {
        let ask = |action: ResourceAction| self.may(id, &Action::Resource(action));
        if let Need::AnyOf(actions) = need {
            return Proof::best(actions.iter().cloned().map(ask));
        }
        let grants = self
            .estate
            .model
            .rbac
            .grants_to(&self.actors.get(id)?.identity)
            .filter(|grant| grant.rule.has_verb("impersonate"));
        let granted = grants.flat_map(|grant| {
            // The server takes such a user for a service account, and asks for that right.
            let plain = grant.rule.resource_names.iter().find(|name| !name.starts_with("system:serviceaccount:"));
            let name = plain.map_or("default", String::as_str);
            let namespace = Some(grant.binding.id.namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or("default");
            [
                request("impersonate", "", "users", "", name),
                request("impersonate", "", "serviceaccounts", namespace, name),
            ]
        });
        Proof::best([request("impersonate", "", "users", "", UNNAMED)].into_iter().chain(granted).map(ask))
    }

    /// False for an actor that can meet the need only where a binding of that namespace helps, and so is tried there.
    fn has_everywhere(&self, id: ActorId, need: &Need) -> bool {
        let (Need::AnyOf(actions), Some(actor)) = (need, self.actors.get(id)) else {
            return self.meets(id, need).is_some();
        };
        actions.iter().any(|action| {
            let namespace = if action.namespace.is_empty() { "" } else { UNNAMED };
            let action = Action::Resource(ResourceAction { namespace: namespace.into(), ..action.clone() });
            let request = Request { identity: actor.identity.clone(), action };
            matches!(self.estate.model.rbac.decide(&request), Finding::Allowed(_))
                || self.may(id, &request.action).is_some()
        })
    }
}

//! Turns a path of edges into the steps that are shown. For each step it picks example requests and runs them through
//! the real chain, which confirms the step and gives the grants to cite.

use std::rc::Rc;

use keelgate_access::{AUTHENTICATION_GROUP, Action, SERVICE_ACCOUNT_PREFIX, groups};
use keelgate_sets::{Answer, Certainty, Family, Point, Set, UNNAMED};

use super::aws::AwsStep;
use super::identity_choice::IdentityChoice;
use super::node::{Actor, Edge, EdgeId, How, Node, NodeId, TargetKind};
use super::rbac_writes::RECEIVER;
use super::search::Search;
use super::ways::{Join, Lead, Need, Way};
use super::{Graph, Party, Route, Source, Step, StepKind};
use crate::space::{NAME, NAMESPACE, Proof, VERB, on_objects};

/// What a path ends in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct End {
    pub(super) node: NodeId,
    pub(super) sort: TargetKind,
    pub(super) wanted: Set,
}

/// The key under which a step is cached: its edges, and the path's end if the step includes that.
pub(super) type Stretch = (Vec<EdgeId>, Option<End>);

/// The steps of a path so far. A path is explained backwards from its end, so the last step comes first.
#[derive(Clone, Default)]
pub(super) struct Explanation {
    steps: Vec<Rc<Step>>,
    /// The requests of the earliest step so far. An RBAC write before it is explained by the rights that these need.
    requests: Vec<Action>,
}

impl Explanation {
    /// The doubt of a step that the sets allow, and of which no example is found.
    pub(super) const NO_EXAMPLE: &str = "no example of this step was found";

    /// The steps in the order in which they are taken.
    pub(super) fn in_order(self) -> Vec<Rc<Step>> {
        let mut path: Vec<Rc<Step>> = Vec::new();
        // Two identities that work together may be reached by the same first steps.
        for step in self.steps.into_iter().rev() {
            path.extend((!path.iter().any(|it| Rc::ptr_eq(it, &step))).then_some(step));
        }
        path
    }

    /// The same steps, with the last one's `to` left empty for the caller to fill in.
    pub(super) fn leading_nowhere(mut self) -> Self {
        self.steps.first_mut().into_iter().filter(|it| it.to.is_some()).for_each(|it| Rc::make_mut(it).to = None);
        self
    }
}

/// A request in words. A placeholder name is left out, or shown as `*`.
pub(crate) fn spelled(action: &Action) -> String {
    let mut action = action.clone();
    let mut note = "";
    if let Action::Resource(it) = &mut action {
        if it.verb == "*" && it.resource == "*" && it.namespace.is_empty() {
            return "do anything".into();
        }
        if it.resource == "secrets" && matches!(&*it.verb, "patch" | "delete" | "deletecollection") {
            note = " (the reply holds the Secret)";
        }
        if it.name == UNNAMED {
            it.name.clear();
        }
    }
    action.to_string().replace(&format!("namespace {UNNAMED}"), "any namespace").replace(UNNAMED, "*") + note
}

impl Graph<'_> {
    pub(super) fn route(&self, source: &Source, path: &[EdgeId], end: &End) -> Route {
        let mut explanation = self.cached((Vec::new(), Some(*end)), || self.last_step(end));
        self.explain(path, Some(end).filter(|it| it.sort == TargetKind::Secrets), &mut explanation);
        let path = explanation.in_order();
        let is_by_default = || path.first().is_some_and(|step| step.via.iter().all(|it| it.is_default));
        let is_built_in = (source.party.is_of_kubernetes() && is_by_default()) || source.party.is_of_aws();
        let answer = Answer::all(path.iter().map(|step| step.answer()));
        Route { source: source.party.clone(), only_with: source.only_with.clone(), answer, path, is_built_in }
    }

    fn cached(&self, stretch: Stretch, explain: impl FnOnce() -> Explanation) -> Explanation {
        let known = self.explanation.borrow().get(&stretch).cloned();
        known.unwrap_or_else(|| {
            let explanation = explain();
            self.explanation.borrow_mut().insert(stretch, explanation.clone());
            explanation
        })
    }

    /// Explains the edges of `path`, which come before the steps that are already explained. `end` is given if the
    /// path's last step also reaches the target.
    pub(super) fn explain(&self, path: &[EdgeId], mut end: Option<&End>, explanation: &mut Explanation) {
        let is_free = |id: &EdgeId| self.edges.get(*id).is_some_and(Edge::is_free);
        for ids in path.chunk_by(|_, later| is_free(later)).rev() {
            let edges: Vec<&Edge> = ids.iter().filter_map(|id| self.edges.get(*id)).collect();
            let (Some(id), Some(first)) = (ids.first(), edges.first()) else { continue };
            match first.how {
                How::Free(_) | How::Entry(_) => {}
                How::OwnRbacWrite => self.explain_rbac_write(*id, first, [first.from; 2], explanation),
                How::Change(giver, ref link) => self.explain_change(*id, first, giver, link, explanation),
                How::RbacWrite(giver, receiver) => self.explain_rbac_write(*id, first, [giver, receiver], explanation),
                _ => {
                    let end = end.take();
                    let own = self.cached((ids.into(), end.copied()), || {
                        self.step(*id, &edges, end).unwrap_or_else(|| self.unexplained(&edges))
                    });
                    explanation.steps.extend(own.steps);
                    explanation.requests = own.requests;
                }
            }
        }
    }

    pub(super) fn actor(&self, id: NodeId) -> Option<&Actor> {
        if let (Node::Actor(actor), _) = self.node(id)? { Some(actor) } else { None }
    }

    pub(super) fn party(&self, id: NodeId) -> Option<Party> {
        match self.node(id)?.0 {
            Node::Actor(actor) => Some(actor.party.clone()),
            Node::Principal(id, _) => Some(self.aws.party(*id)),
            Node::Pod(id) | Node::Token(id, _) => {
                Some(Party::Subject(keelgate_access::rbac::Subject::ServiceAccount(id.clone())))
            }
            _ => None,
        }
    }

    fn one_step(
        &self,
        kind: StepKind,
        [from, to]: [Option<NodeId>; 2],
        action: String,
        proof: Proof,
        requests: Vec<Action>,
    ) -> Explanation {
        let (from, to) =
            (from.and_then(|it| self.party(it)).unwrap_or(Party::Iam(String::new())), to.and_then(|it| self.party(it)));
        let namespace = requests.first().map_or("", Action::namespace).replace(UNNAMED, "*");
        Explanation {
            steps: vec![Rc::new(Step { kind, from, to, action, namespace, via: proof.via, doubts: proof.doubts })],
            requests,
        }
    }

    /// The explanation of a step that the sets allow, but for which no example was found. The step becomes unknown,
    /// because dropping it could turn into a wrong no.
    pub(super) fn unexplained(&self, edges: &[&Edge]) -> Explanation {
        let proof = Proof::default().doubting([Explanation::NO_EXAMPLE.to_owned()]);
        self.one_step(
            StepKind::Request,
            [edges.first().map(|it| it.from), edges.last().map(|it| it.to)],
            "take a further step".into(),
            proof,
            Vec::new(),
        )
    }

    /// What allows the actor these requests. Where the chain refuses one, the step is unknown.
    fn prove(&self, actor: &Actor, requests: &[Action]) -> Proof {
        let (space, sets, rights) = (self.space, self.sets, self.rights(actor));
        requests.iter().fold(Proof::default(), |all, action| {
            let point = || space.of_action(action);
            let is_given = actor.given != Set::EMPTY && sets.meet(actor.given, point());
            let mut doubts = if sets.depends_on(rights, Family::Doubt) {
                space.doubts(sets.and(rights, point()))
            } else {
                Vec::new()
            };
            let proof = self.side.prove(&actor.caller, actor.login.and_then(|id| self.aws.login(id)), action, is_given);
            doubts.retain(|doubt| doubt.is_about_caller || proof.is_none());
            let refused = (proof.is_none() && doubts.is_empty())
                .then(|| format!("the chain refuses the example, {}", spelled(action)));
            all.and(proof.unwrap_or_default()).doubting(doubts.into_iter().map(|it| it.text).chain(refused))
        })
    }

    /// The most certain of the wanted requests that an actor may make.
    fn example(&self, actor: &Actor, wanted: Set) -> Option<Action> {
        let rights = self.sets.grade(self.rights(actor));
        rights.0.into_iter().find_map(|rights| self.plain_example(self.sets.and(rights, wanted)))
    }

    /// One of these requests, with a common verb if there is one.
    pub(crate) fn plain_example(&self, requests: Set) -> Option<Action> {
        let sets = self.sets;
        let usual = ["get", "create", "patch", "list", "delete"]
            .into_iter()
            .map(|verb| sets.and(requests, sets.is(VERB, verb)));
        usual.chain([requests]).take_while(|_| requests != Set::EMPTY).find_map(|it| self.space.example(it))
    }

    pub(super) fn last_step(&self, End { node, sort, wanted }: &End) -> Explanation {
        let explanation = match (sort, self.node(*node)) {
            (TargetKind::Requests, Some((Node::Actor(actor), _))) => self.example(actor, *wanted).map(|action| {
                let requests = vec![action.clone()];
                self.one_step(
                    StepKind::Request,
                    [Some(*node), None],
                    spelled(&action),
                    self.prove(actor, &requests),
                    requests,
                )
            }),
            (TargetKind::Aws, Some((Node::Principal(id, session), _))) => {
                let (action, proof) = self.aws_action(*id, session, *wanted);
                Some(self.one_step(StepKind::AwsAction, [Some(*node), None], action, proof, Vec::new()))
            }
            _ => return Explanation::default(),
        };
        explanation.unwrap_or_else(|| self.unexplained(&[]))
    }

    pub(super) fn step(&self, id: EdgeId, edges: &[&Edge], end: Option<&End>) -> Option<Explanation> {
        let (first, last) = (*edges.first()?, *edges.last()?);
        let doubts = edges.iter().filter_map(|edge| match &edge.how {
            How::Free(doubt) => doubt.as_deref(),
            How::Entry(entry) => entry.doubt.as_deref(),
            _ => None,
        });
        let (doubts, ends) =
            (doubts.map(str::to_owned).collect::<Vec<_>>(), [Some(first.from), end.is_none().then_some(last.to)]);
        match (&first.how, self.node(first.to)?.0) {
            (How::AwsStep(link), _) => Some(self.one_step(
                link.kind,
                ends,
                link.action.clone(),
                link.proof.clone().doubting(doubts),
                Vec::new(),
            )),
            (How::Takeover(position), _) => {
                let (Node::Principal(from, session), Node::Principal(to, _)) =
                    (self.node(first.from)?.0, self.node(last.to)?.0)
                else {
                    return None;
                };
                let link = self.takeover_step((*from, session), *position, *to)?;
                Some(self.one_step(link.kind, ends, link.action, link.proof, Vec::new()))
            }
            (How::Login(login, is_chosen), _) => {
                let (action, proof) = self.login_step(*login, *is_chosen)?;
                Some(self.one_step(StepKind::Login, ends, action, proof.doubting(doubts), Vec::new()))
            }
            (How::Impersonate | How::Constrained, _) => {
                self.impersonation_step(first, self.actor(last.to)?, ends, doubts)
            }
            (How::Way(lead) | How::Pooled(lead), Node::Hub(_, places)) => {
                let wanted = match edges.get(1).map(|edge| &edge.how) {
                    Some(How::Entry(_)) if *lead == Lead::Host => Set::ALL,
                    Some(How::Entry(entry)) => {
                        self.sets.and(self.sets.is(NAMESPACE, &entry.namespace), self.sets.matching(NAME, &entry.name))
                    }
                    _ => end.map_or(Set::ALL, |it| it.wanted),
                };
                self.way_step(id, first, (*lead, self.sets.and(*places, wanted)), ends, doubts)
            }
            _ => None,
        }
    }

    pub(super) fn impersonation_step(
        &self,
        edge: &Edge,
        other: &Actor,
        ends: [Option<NodeId>; 2],
        doubts: Vec<String>,
    ) -> Option<Explanation> {
        let (Node::IdentityChoice(choice) | Node::Masked(choice, _), _) = self.node(edge.to)? else { return None };
        let (actor, is_plain) = (self.actor(edge.from)?, matches!(edge.how, How::Impersonate));
        let requests = self.impersonations(actor, choice, other, is_plain);
        let version = self.doubt_of_constrained(edge.certainty).filter(|_| !is_plain);
        let proof = self.prove(actor, &requests).doubting(doubts).doubting(version);
        Some(self.one_step(StepKind::Impersonate, ends, listed(&requests), proof, requests))
    }

    pub(super) fn way_step(
        &self,
        id: EdgeId,
        edge: &Edge,
        (lead, wanted): (Lead, Set),
        ends: [Option<NodeId>; 2],
        doubts: Vec<String>,
    ) -> Option<Explanation> {
        let (sets, is_pooled) = (self.sets, matches!(edge.how, How::Pooled(_)));
        let mut search = Search::new(self, edge.from, edge.certainty);
        search.before = id;
        let nodes: Vec<NodeId> = search.by_ref().take(if is_pooled { usize::MAX } else { 1 }).collect();
        let helpers: Vec<(NodeId, &Actor)> =
            nodes.into_iter().filter_map(|node| Some((node, self.actor(node)?))).collect();
        let all: Vec<_> = helpers.iter().map(|(_, actor)| self.usable_rights(actor)).collect();
        let admission_limits = helpers.first().map(|(_, actor)| self.admission_limits(actor)).unwrap_or_default();
        let (way, place, certainty) = Certainty::ALL.into_iter().find_map(|certainty| {
            let rights = sets.and(sets.any(all.iter().map(|it| *it.at(certainty))), self.ways.relevant);
            let is_usable = |way: &&Way| way.lead == lead && (way.doubt.is_none() || certainty > Certainty::Sure);
            let mut ways = self.ways.all.iter().filter(is_usable).filter(|way| !is_pooled || way.needs.len() > 1);
            ways.find_map(|way| {
                Some((way, sets.witness(sets.and(admission_limits.places(sets, way, rights), wanted))?, certainty))
            })
        })?;
        let (mut proof, mut made, mut before) = (Proof::default(), Vec::new(), Explanation::default());
        for need in &way.needs {
            let mut candidates = helpers.iter().zip(&all);
            let ((node, actor), requests) = candidates
                .find_map(|(helper, rights)| Some((helper, self.meeting(need, *rights.at(certainty), &place)?)))?;
            proof = proof.and(self.prove(actor, &requests));
            before.requests.clone_from(&requests);
            self.explain(&search.path(*node), None, &mut before);
            made.extend(requests);
        }
        let shared = (is_pooled && way.takes_one_identity)
            .then(|| "one identity must have the rights that the server checks together".to_owned());
        let kind = if way.kind == StepKind::Request && ends[1].is_some() { StepKind::TokenSecret } else { way.kind };
        let mut explanation = self.one_step(
            kind,
            ends,
            listed(&made),
            proof.doubting(way.doubt.clone()).doubting(doubts).doubting(shared),
            made,
        );
        explanation.steps.extend(before.steps);
        Some(explanation)
    }

    /// The requests by which these rights meet a need at a place.
    fn meeting(&self, need: &Need, rights: Set, place: &Point) -> Option<Vec<Action>> {
        let sets = self.sets;
        let at = |axis, is_same: bool| if is_same { sets.is(axis, place.text(axis)) } else { Set::ALL };
        let [in_namespace, of_name] = [(NAMESPACE, Join::SameNamespace), (NAME, Join::SameName)]
            .map(|(axis, join)| at(axis, need.join == Join::Same || need.join == join));
        let rights = sets.and(sets.and(rights, sets.and(in_namespace, of_name)), need.all);
        let applying = |pair: &[Set; 2]| {
            let [create, patch] = pair.map(|it| sets.and(rights, it));
            let both =
                sets.witness(sets.and(super::ways::places_of(sets, create), super::ways::places_of(sets, patch)))?;
            [create, patch]
                .into_iter()
                .map(|it| self.space.example(sets.and(it, self.space.place(both.text(NAMESPACE), both.text(NAME)))))
                .collect()
        };
        need.options
            .iter()
            .find_map(|option| self.space.example(sets.and(rights, *option)))
            .map(|it| vec![it])
            .or_else(|| need.by_applying.iter().find_map(applying))
    }

    /// The requests that the server authorizes before it lets `actor` impersonate `other`.
    fn impersonations(&self, actor: &Actor, choice: &IdentityChoice, other: &Actor, is_plain: bool) -> Vec<Action> {
        let (identity, group) = (&other.caller.identity, if is_plain { "" } else { AUTHENTICATION_GROUP });
        let stand_in = || {
            let names = self.stand_ins(choice);
            self.neutral_user(&names).or(names.first()).cloned()
        };
        let user = if identity.user.contains(UNNAMED) && !identity.is_node() {
            stand_in().unwrap_or_default()
        } else {
            identity.user.clone()
        };
        let user = user.replace('*', UNNAMED);
        let account = user.strip_prefix(SERVICE_ACCOUNT_PREFIX).and_then(|rest| rest.split_once(':'));
        let ask = |verb: &str, group, resource: &str, namespace, name: &str| {
            Action::Resource(on_objects(
                &if is_plain { "impersonate".into() } else { format!("impersonate:{verb}") },
                group,
                resource,
                namespace,
                name,
            ))
        };
        let is_held = |action: &Action| self.example(actor, self.space.of_action(action)).is_some();
        // Constrained impersonation also takes a yes for the name `*`.
        let or_wildcard = |named: Action, all: Action| if is_plain || is_held(&named) { named } else { all };
        let first = match (account, identity.node_name().filter(|_| !is_plain)) {
            (Some((namespace, name)), _) => ask("serviceaccount", group, "serviceaccounts", namespace, name),
            (None, Some(node)) => {
                let modes = [("arbitrary-node", node), ("associated-node", "*")];
                return Vec::from_iter(
                    modes.map(|(mode, name)| ask(mode, group, "nodes", "", name)).into_iter().find(is_held),
                );
            }
            (None, None) => ask("user-info", group, "users", "", &user),
        };
        let is_own = |name: &&String| {
            *name == groups::AUTHENTICATED
                || (other.party.kind() == "ServiceAccount" && name.starts_with(groups::SERVICE_ACCOUNTS))
        };
        let is_chosen = |name: &&String| !is_own(name) && self.sets.fix(choice.choices.groups, NAME, name) == Set::ALL;
        let of_groups = identity.groups.iter().filter(is_chosen).map(|name| {
            or_wildcard(ask("user-info", group, "groups", "", name), ask("user-info", group, "groups", "", "*"))
        });
        let of_extras = identity.extra.iter().flat_map(|(key, values)| {
            values.iter().map(move |value| {
                let named = ask("user-info", AUTHENTICATION_GROUP, &format!("userextras/{key}"), "", value);
                or_wildcard(named, ask("user-info", AUTHENTICATION_GROUP, "userextras/*", "", "*"))
            })
        });
        of_groups.chain([first]).chain(of_extras).collect()
    }

    /// Explains a change to an IAM principal, along with the paths to the principal that makes it and to the one that
    /// is changed.
    fn explain_change(&self, id: EdgeId, edge: &Edge, giver: NodeId, link: &AwsStep, explanation: &mut Explanation) {
        explanation.steps.extend(
            self.one_step(link.kind, [Some(giver), Some(edge.to)], link.action.clone(), link.proof.clone(), Vec::new())
                .steps,
        );
        let is_receiver = |node: &NodeId| {
            self.party(*node) == self.party(edge.to) && matches!(self.node(*node), Some((Node::Principal(..), _)))
        };
        for is_wanted in [&(|node: &NodeId| *node == giver) as &dyn Fn(&NodeId) -> bool, &is_receiver] {
            let mut search = Search::new(self, edge.from, edge.certainty);
            search.before = id;
            if let Some(node) = search.by_ref().find(is_wanted) {
                self.explain(&search.path(node), None, explanation);
            }
        }
    }

    /// Explains an RBAC write by the requests that need it. A grant to oneself is merged into the step that uses it,
    /// and a grant to another is preceded by the paths to both.
    fn explain_rbac_write(
        &self,
        id: EdgeId,
        edge: &Edge,
        [giver_id, receiver_id]: [NodeId; 2],
        explanation: &mut Explanation,
    ) {
        let (sets, Some((giver, receiver))) = (self.sets, self.actor(giver_id).zip(self.actor(receiver_id))) else {
            return;
        };
        // The grant is made either in the namespace where it is used, or cluster-wide.
        let places = sets.among(NAMESPACE, explanation.requests.iter().map(Action::namespace).chain([""]));
        let (rights, had) =
            (sets.and(*self.usable_rights(giver).at(edge.certainty), places), self.grants(receiver).rbac);
        let writes = self
            .rbac_writer(giver, rights, edge.certainty)
            .map(|mut it| it.writes_for(&receiver.caller.identity))
            .unwrap_or_default();
        let (mut texts, mut requests, mut kind, mut left) = (Vec::new(), Vec::new(), None, Vec::new());
        for action in std::mem::take(&mut explanation.requests) {
            let point = self.space.of_action(&action);
            let Some(write) = writes.iter().find(|write| !sets.includes(had, point) && sets.meet(write.what, point))
            else {
                left.push(action);
                continue;
            };
            let whom = if giver_id == receiver_id { "itself".into() } else { receiver.party.to_string() };
            texts.push(write.text.replace(RECEIVER, &whom).replace("to which itself is", "to which it is"));
            kind = kind.or(Some(write.kind));
            let near = sets.among(NAMESPACE, [action.namespace(), ""]);
            let example = |need: &Set| {
                let own = sets.and(rights, *need);
                [sets.and(own, sets.is(NAME, "")), own]
                    .into_iter()
                    .find_map(|it| self.space.example(sets.and(it, near)))
            };
            requests.extend(write.needs.iter().filter_map(example));
        }
        texts.dedup();
        let (proof, text) = (self.prove(giver, &requests), texts.join(", and "));
        if giver_id == receiver_id {
            if let Some((kind, next)) = kind.and_then(|kind| Some((kind, explanation.steps.pop()?))) {
                let Proof { via, doubts } = proof.and(Proof { via: next.via.clone(), doubts: next.doubts.clone() });
                explanation.steps.push(Rc::new(Step {
                    kind,
                    action: format!("{text}, and then {}", next.action),
                    via,
                    doubts,
                    ..Step::clone(&next)
                }));
            }
            explanation.requests = [requests, left].concat();
            return;
        }
        explanation.steps.extend(kind.into_iter().flat_map(|kind| {
            self.one_step(kind, [Some(giver_id), Some(receiver_id)], text.clone(), proof.clone(), Vec::new()).steps
        }));
        for (node, requests) in [(giver_id, requests), (receiver_id, left)] {
            let mut search = Search::new(self, edge.from, edge.certainty);
            search.before = id;
            search.by_ref().find(|it| *it == node);
            explanation.requests = requests;
            self.explain(&search.path(node), None, explanation);
        }
    }
}

fn listed(requests: &[Action]) -> String {
    requests.iter().map(spelled).collect::<Vec<_>>().join(", and ")
}

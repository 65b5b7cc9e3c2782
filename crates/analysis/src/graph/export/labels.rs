//! The words of each step, for every place that it can be taken for.
//!
//! A cluster-wide right leads to every account, and wording the step once for each would cost holders times accounts.
//! So the places are sorted into classes that none of the sets involved tells apart. A class is worded once, for a
//! made-up place that those sets take for one of it. Whatever has no such stand-in is worded by itself.

use std::rc::Rc;

use indexmap::IndexMap;
use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_sets::{Pattern, Set};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::holds::{Hold, Holds};
use super::places::{Meaning, Place, PlaceId, Places};
use super::pruning::Pruning;
use crate::graph::explain::{End, Explanation};
use crate::graph::node::{Actor, Edge, EdgeId, How, Node, NodeId, TargetKind};
use crate::graph::search::Search;
use crate::graph::ways::Lead;
use crate::graph::{Graph, Step};
use crate::space::{NAME, NAMESPACE, Origin, VERB};

/// No pattern is likely to name these, and quoting a name leaves them as they are.
const ANY_NAMESPACE: &str = "\u{27e6}\u{27e7}";
const ANY_NAME: &str = "\u{27ea}\u{27eb}";
/// Up to this many places, wording each is as quick as sorting them.
const FEW_PLACES: usize = 2;

/// The wordings of one edge. A place is in at most one of them, and one without places holds for any.
pub type Label = Vec<Wording>;

/// Some steps, which are the same for several places but for the place's own texts.
pub struct Wording {
    /// The places that it holds for.
    pub places: Rc<[usize]>,
    /// Where the steps have these texts, those of the place belong.
    pub example: Place,
    /// In order. If the last leads to nobody, the path says to whom.
    pub steps: Vec<Rc<Step>>,
}

/// A place, with the free edge that leads there if it is no target.
type Exit<'g> = (PlaceId, Option<&'g Edge>);

/// Places that are worded alike.
struct Class<'g> {
    exits: Vec<Exit<'g>>,
    places: Rc<[PlaceId]>,
    stand_in: Option<Meaning>,
}

/// The key by which places are grouped into classes.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    Alone(PlaceId),
    /// The place with its namespace and name replaced by those of a stand-in.
    Like(Meaning),
}

pub(super) struct Labels<'g, 'e> {
    graph: &'g Graph<'e>,
    exits: FxHashMap<NodeId, Rc<[Exit<'g>]>>,
    /// By a hub, and the sets that a step into it depends on.
    classes: FxHashMap<(NodeId, Vec<Set>), Rc<[Class<'g>]>>,
    special_names: FxHashMap<Set, Set>,
}

impl<'g, 'e> Labels<'g, 'e> {
    pub(super) fn new(graph: &'g Graph<'e>) -> Self {
        let (exits, classes, special_names) = Default::default();
        Self { graph, exits, classes, special_names }
    }

    /// `writes` are the edges by which RBAC was written just before.
    pub(super) fn of_last_step(&self, writes: &[EdgeId], node: NodeId, holds: &[Hold], places: &Places) -> Label {
        let wording = |hold: &Hold| match places.get(hold.place)? {
            meaning @ &Meaning::Target(sort @ (TargetKind::Requests | TargetKind::Aws), wanted, _) => {
                let explanation = self.graph.last_step(&End { node, sort, wanted });
                Some(Wording {
                    places: [hold.place].into(),
                    example: meaning.texts(),
                    steps: self.after(writes, explanation),
                })
            }
            _ => None,
        };
        holds.iter().filter_map(wording).collect()
    }

    pub(super) fn of_edge(
        &mut self,
        writes: &[EdgeId],
        (id, edge): (EdgeId, &'g Edge),
        pruning: &Pruning<'g, 'e>,
        holds: &mut Holds<'_, '_>,
        places: &mut Places,
    ) -> Label {
        if !matches!(edge.how, How::Way(_) | How::Pooled(_) | How::Impersonate | How::Constrained | How::Takeover(_)) {
            let mut explanation = Explanation::default();
            self.graph.explain(&[id], None, &mut explanation);
            let explanation =
                if matches!(edge.how, How::Change(..)) { explanation } else { explanation.leading_nowhere() };
            return vec![Wording {
                places: [].into(),
                example: Place::default(),
                steps: self.after(writes, explanation),
            }];
        }
        let exits = self.exits(edge.to, pruning, holds, places);
        let explain = |labels: &Self, meaning: &Meaning, exit| {
            let explanation =
                labels.explain((id, edge), meaning, exit).unwrap_or_else(|| labels.graph.unexplained(&[edge]));
            (meaning.texts(), labels.after(writes, explanation.leading_nowhere()))
        };
        let one_by_one = |labels: &Self, exits: &[Exit<'g>]| {
            let wording = |&(place, exit): &Exit<'g>| {
                let (example, steps) = explain(labels, places.get(place)?, exit);
                Some(Wording { places: [place].into(), example, steps })
            };
            exits.iter().filter_map(wording).collect::<Label>()
        };
        if exits.len() <= FEW_PLACES || matches!(edge.how, How::Takeover(_)) {
            return one_by_one(self, &exits);
        }
        let mut label = Label::new();
        for class in self.classes(writes, (id, edge), &exits, places).iter() {
            match class.stand_in.as_ref().map(|it| explain(self, it, None)).filter(|(_, steps)| holds_for_others(steps))
            {
                Some((example, steps)) => label.push(Wording { places: Rc::clone(&class.places), example, steps }),
                None => label.extend(one_by_one(self, &class.exits)),
            }
        }
        label
    }

    /// The steps in order, with the writing of RBAC that they need.
    fn after(&self, writes: &[EdgeId], mut explanation: Explanation) -> Vec<Rc<Step>> {
        self.graph.explain(writes, None, &mut explanation);
        explanation.in_order()
    }

    /// Every place that a step into this hub can be taken for, once.
    fn exits(
        &mut self,
        hub: NodeId,
        pruning: &Pruning<'g, 'e>,
        holds: &mut Holds<'_, '_>,
        places: &mut Places,
    ) -> Rc<[Exit<'g>]> {
        let graph = self.graph;
        let find = || {
            let mut exits: IndexMap<_, _, FxBuildHasher> =
                holds.of(hub, places).iter().map(|hold| (hold.place, None)).collect();
            let mut waiting = vec![hub];
            while let Some(node) = waiting.pop() {
                for (_, edge) in pruning.useful_edges(node) {
                    match places.of_edge(graph, edge) {
                        Some(place) => _ = exits.entry(place).or_insert(Some(edge)),
                        None => waiting.push(edge.to),
                    }
                }
            }
            exits.into_iter().collect()
        };
        Rc::clone(self.exits.entry(hub).or_insert_with(find))
    }

    /// The step for one place. A stand-in has no `exit`.
    fn explain(&self, (id, edge): (EdgeId, &Edge), meaning: &Meaning, exit: Option<&Edge>) -> Option<Explanation> {
        let (graph, sets, ends) = (self.graph, self.graph.sets, [Some(edge.from), None]);
        if let Node::Hub(lead, places) = graph.node(edge.to)?.0 {
            let at = |namespace, name| sets.and(sets.is(NAMESPACE, namespace), sets.matching(NAME, name));
            let wanted = match meaning {
                Meaning::Entry(Lead::Host, ..) | Meaning::Identity(..) => Set::ALL,
                Meaning::Entry(_, namespace, name) => at(namespace, name),
                Meaning::Secrets(namespace, name) => sets.and(at(namespace, name), graph.ways.objects),
                Meaning::Target(_, wanted, _) => *wanted,
            };
            return graph.way_step(id, edge, (*lead, sets.and(*places, wanted)), ends, Vec::new());
        }
        match exit {
            Some(exit) if matches!(edge.how, How::Takeover(_)) => graph.step(id, &[edge, exit], None),
            Some(exit) => graph.impersonation_step(edge, graph.actor(exit.to)?, ends, Vec::new()),
            None => graph.impersonation_step(edge, &Actor::of(&subject_at(meaning)?), ends, Vec::new()),
        }
    }

    /// Every set that can affect how a step is worded. Places that none of these sets tells apart get the same wording.
    fn grounds(&self, writes: &[EdgeId], (id, edge): (EdgeId, &Edge)) -> Vec<Set> {
        let (graph, mut nodes, mut grounds) = (self.graph, vec![edge.from], Vec::new());
        for write in writes.iter().filter_map(|it| graph.edges.get(*it)) {
            nodes.extend(if let How::RbacWrite(giver, receiver) = write.how {
                [giver, receiver]
            } else {
                [write.from; 2]
            });
        }
        if matches!(edge.how, How::Pooled(_)) {
            let mut helpers = Search::new(graph, edge.from, edge.certainty);
            helpers.before = id;
            nodes.extend(helpers);
        }
        for actor in nodes.into_iter().filter_map(|it| graph.actor(it)) {
            let login = actor.login.and_then(|it| graph.aws.login(it));
            let grants = graph.grants(actor);
            grounds.extend([graph.rights(actor), grants.rbac, grants.node, actor.given]);
            grounds.extend(login.into_iter().flat_map(|it| graph.side.of_access_policies(it)));
            grounds.extend(graph.admission_limits(actor).sets());
        }
        match graph.node(edge.to).map(|(node, _)| node) {
            Some(Node::Hub(lead, places)) => {
                let needs = graph.ways.all.iter().filter(|way| way.lead == *lead).flat_map(|way| &way.needs);
                grounds.extend(needs.flat_map(|need| [need.all, need.namespaces]).chain([*places]));
            }
            Some(Node::IdentityChoice(it) | Node::Masked(it, _)) => {
                grounds.extend([it.accounts, it.choices.users, it.choices.groups]);
            }
            _ => {}
        }
        grounds.sort_unstable();
        grounds.dedup();
        grounds
    }

    fn classes(
        &mut self,
        writes: &[EdgeId],
        (id, edge): (EdgeId, &Edge),
        exits: &[Exit<'g>],
        places: &Places,
    ) -> Rc<[Class<'g>]> {
        let key = (edge.to, self.grounds(writes, (id, edge)));
        if let Some(known) = self.classes.get(&key) {
            return Rc::clone(known);
        }
        let is_impersonation = matches!(edge.how, How::Impersonate | How::Constrained);
        let (sets, mut sorter) = (self.graph.sets, Sorter::new(self.graph, &key.1, &mut self.special_names));
        let mut likeness = |meaning: &Meaning| {
            let (namespace, name) = meaning.address().filter(|_| !is_impersonation || subject_at(meaning).is_some())?;
            let (namespace, special) = sorter.stand_in_for(namespace)?;
            let is_plain = || special == Set::EMPTY || !sets.meet(special, sets.matching(NAME, name));
            let name = if name.is_any() { Pattern::any() } else { is_plain().then(|| Pattern::literal(ANY_NAME))? };
            Some(Likeness::Like(meaning.moved(namespace, name)))
        };
        let mut sorted: IndexMap<Likeness, Vec<Exit<'g>>, FxBuildHasher> = IndexMap::default();
        for exit @ &(place, _) in exits {
            let likeness = places.get(place).and_then(&mut likeness).unwrap_or(Likeness::Alone(place));
            sorted.entry(likeness).or_default().push(*exit);
        }
        let class = |(likeness, exits): (Likeness, Vec<Exit<'g>>)| Class {
            stand_in: if let Likeness::Like(it) = likeness { Some(it).filter(|_| exits.len() > 1) } else { None },
            places: exits.iter().map(|(place, _)| *place).collect(),
            exits,
        };
        Rc::clone(self.classes.entry(key).or_insert(sorted.into_iter().map(class).collect()))
    }
}

/// Finds the namespaces and the names that some sets do not tell apart.
struct Sorter<'s, 'e> {
    graph: &'s Graph<'e>,
    grounds: &'s [Set],
    special_names: &'s mut FxHashMap<Set, Set>,
    /// A made-up namespace for each distinct value that the sets take when they are limited to one namespace.
    made_up: FxHashMap<Vec<Set>, Option<String>>,
    known: FxHashMap<String, Option<(String, Set)>>,
}

impl<'s, 'e> Sorter<'s, 'e> {
    fn new(graph: &'s Graph<'e>, grounds: &'s [Set], special_names: &'s mut FxHashMap<Set, Set>) -> Self {
        Self { graph, grounds, special_names, made_up: FxHashMap::default(), known: FxHashMap::default() }
    }

    /// A namespace in which the sets are as in this one, and the names that they treat otherwise than [`ANY_NAME`].
    /// None where a condition reads the request, since only replaying that very request may settle it.
    fn stand_in_for(&mut self, namespace: &str) -> Option<(String, Set)> {
        if let Some(known) = self.known.get(namespace) {
            return known.clone();
        }
        let (space, sets, grounds) = (self.graph.space, self.graph.sets, self.grounds);
        let view = |namespace: &str| grounds.iter().map(|it| sets.fix(*it, NAMESPACE, namespace)).collect::<Vec<_>>();
        let own = view(namespace);
        let both = [own.clone(), view("")].concat();
        let found = (!both.iter().any(|it| space.hangs_on_a_condition(*it))).then(|| {
            let made_up = self.made_up.entry(own.clone()).or_insert_with(|| {
                let candidates = [("", ""), (namespace, ""), ("", namespace)];
                candidates
                    .into_iter()
                    .map(|(start, end)| [start, ANY_NAMESPACE, end].concat())
                    .find(|it| view(it) == own)
            });
            let stand_in = made_up.clone().filter(|_| !namespace.is_empty()).unwrap_or_else(|| namespace.to_owned());
            let special = both.iter().map(|set| {
                *self.special_names.entry(*set).or_insert_with(|| {
                    let usual = sets.fix(*set, NAME, ANY_NAME);
                    let differing = sets.possibly(sets.or(sets.minus(*set, usual), sets.minus(usual, *set)));
                    sets.minus(sets.exists(differing, NAMESPACE..=VERB), sets.is(NAME, ""))
                })
            });
            (stand_in, sets.any(special.collect::<Vec<_>>()))
        });
        self.known.insert(namespace.to_owned(), found.clone());
        found
    }
}

/// Whom an entry lets one impersonate, unless Kubernetes or a pattern gives that name a meaning of its own.
fn subject_at(meaning: &Meaning) -> Option<Subject> {
    let Meaning::Entry(lead, namespace, name) = meaning else { return None };
    let name = name
        .as_literal()
        .filter(|it| !it.starts_with("system:") && ![it, namespace].iter().any(|it| it.contains('*')))?;
    match lead {
        Lead::Account => Some(Subject::ServiceAccount(ObjectName { namespace: namespace.clone(), name })),
        Lead::User => Some(Subject::User(name)),
        Lead::Group => Some(Subject::Group(name)),
        _ => None,
    }
}

/// Whether the steps that were worded for a stand-in are true of its whole class. They are not if they cite an Allow
/// rule, since different rules may give the same right in different places, or if a doubt quotes the stand-in's own
/// request.
fn holds_for_others(steps: &[Rc<Step>]) -> bool {
    steps.iter().all(|step| {
        step.via.iter().all(|it| !matches!(it.origin, Some(Origin::Rule(..))))
            && step
                .doubts
                .iter()
                .all(|it| !it.contains(ANY_NAMESPACE) && !it.contains(ANY_NAME) && it != Explanation::NO_EXAMPLE)
    })
}

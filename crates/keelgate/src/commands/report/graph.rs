//! The exported graph of each alternative, in few bytes. `templates/report/routes.js` searches it.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use keelgate_analysis::estate::gather::{self, Estates};
use keelgate_analysis::graph::export::{self, Export, ExportedEdge, ExportedNode, Passage};
use keelgate_analysis::graph::{Graph, Party, Source, Target};
use serde::Serialize;

use super::tables::Tables;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Alternative {
    name: String,
    is_partial: bool,
    remedy: &'static str,
    sources: Vec<Start>,
    nodes: Vec<Node>,
}

/// A party, its node and, for a combination, the parties of its names alone.
#[derive(Serialize)]
struct Start(usize, usize, #[serde(skip_serializing_if = "Vec::is_empty")] Vec<usize>);

/// Its party, its edges, its list of holds, and the label of its last step.
#[derive(Serialize)]
struct Node(Option<usize>, Vec<Edge>, usize, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>);

/// Each starts with the node that it leads to, its certainty and its cost.
#[derive(Serialize)]
#[serde(untagged)]
enum Edge {
    /// With its label.
    Step(usize, u8, usize, usize),
    /// With -1 where a step has its label, its place and its doubt.
    Free(usize, u8, usize, i8, Option<usize>, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>),
}

/// A target, how certain it is, whether it is whole, its place, and the target that it lies within.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Hold(usize, u8, u8, usize, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>);

/// The steps for most places, and then those for some lists of places.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Label(Vec<usize>, #[serde(skip_serializing_if = "Vec::is_empty")] Vec<(usize, Vec<usize>)>);

pub(super) fn alternatives(
    (estates, graphs): (&Estates, &[Graph<'_>]),
    targets: &[Target],
    tables: &mut Tables,
) -> Vec<Alternative> {
    let alternative = |(position, (alternative, graph)): (usize, (&gather::Alternative, &Graph<'_>))| {
        let Export { sources, nodes, targets, places } = graph.export(targets);
        let targets = targets.into_iter().map(|name| tables.target_names.add(name)).collect();
        let mut writer = Writer { tables, targets, places, holds: HashMap::new() };
        Alternative {
            name: estates.name(|at| at == position),
            is_partial: alternative.is_partial(),
            remedy: alternative.reading.remedy(),
            sources: sources.iter().map(|(source, node)| writer.start(source, *node)).collect(),
            nodes: nodes.iter().map(|node| writer.node(node)).collect(),
        }
    };
    estates.all().zip(graphs).enumerate().map(alternative).collect()
}

/// Turns the positions of one export into those of the tables, which all alternatives share.
struct Writer<'t> {
    tables: &'t mut Tables,
    targets: Vec<usize>,
    places: Vec<export::Place>,
    /// By the address of a list, which many nodes share.
    holds: HashMap<*const export::Hold, usize>,
}

impl Writer<'_> {
    fn start(&mut self, source: &Source, node: usize) -> Start {
        let others = source.only_with.iter().filter_map(|it| it.subject()).map(Party::Subject);
        let names = others.chain((!source.only_with.is_empty()).then(|| source.party.clone()));
        let party = self.tables.party(&source.party, &source.only_with);
        Start(party, node, names.map(|it| self.tables.party(&it, &[])).collect())
    }

    fn node(&mut self, node: &ExportedNode) -> Node {
        let party = node.party.as_ref();
        let edges = node.edges.iter().map(|edge| self.edge(edge, party)).collect();
        let last_step = (!node.last_step.is_empty()).then(|| self.label(&node.last_step, party));
        Node(party.map(|it| self.tables.party(it, &[])), edges, self.holds(&node.holds), last_step)
    }

    fn edge(&mut self, ExportedEdge { to, certainty, cost, passage }: &ExportedEdge, from: Option<&Party>) -> Edge {
        match passage {
            Passage::Step(label) => Edge::Step(*to, *certainty as u8, *cost, self.label(label, from)),
            Passage::Free { place, doubt } => {
                let doubt = doubt.as_deref().map(|it| self.tables.text(it));
                Edge::Free(*to, *certainty as u8, *cost, -1, place.map(|it| self.place(it)), doubt)
            }
        }
    }

    fn place(&mut self, place: usize) -> usize {
        self.tables.place(self.places.get(place).unwrap_or(&export::Place::default()))
    }

    fn holds(&mut self, holds: &Rc<[export::Hold]>) -> usize {
        if let Some(known) = self.holds.get(&holds.as_ptr()) {
            return *known;
        }
        let mut hold = |it: &export::Hold| {
            let (place, target) = (self.place(it.place), |position: usize| self.targets.get(position).copied());
            Some(Hold(target(it.target)?, it.certainty as u8, it.is_whole.into(), place, it.within.and_then(target)))
        };
        let list = holds.iter().filter_map(&mut hold).collect();
        *self.holds.entry(holds.as_ptr()).or_insert(self.tables.holds.add(list))
    }

    fn label(&mut self, label: &export::Label, from: Option<&Party>) -> usize {
        let mut alike: IndexMap<Vec<usize>, Vec<&[usize]>> = IndexMap::new();
        for wording in label {
            let steps = wording.steps.iter().map(|step| self.tables.step(step, from, &wording.example)).collect();
            alike.entry(steps).or_default().push(&wording.places);
        }
        alike.sort_by_cached_key(|_, places| std::cmp::Reverse(places.iter().map(|it| it.len()).sum::<usize>()));
        let mut alike = alike.into_iter();
        let usual = alike.next().map(|(steps, _)| steps).unwrap_or_default();
        let others = alike.map(|(steps, places)| {
            let places = places.into_iter().flatten().map(|it| self.place(*it)).collect();
            (self.tables.lists.add(places), steps)
        });
        let label = Label(usual, others.collect());
        self.tables.labels.add(label)
    }
}

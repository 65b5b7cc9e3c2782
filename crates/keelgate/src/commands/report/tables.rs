//! What many rows and paths share stands in the page once, and is referred to by its position.

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexSet;
use keelgate_analysis::graph::export::Place;
use keelgate_analysis::graph::{self, Party, Source, StepKind};
use keelgate_analysis::space::Attribute;
use keelgate_document::Location;
use keelgate_sets::Answer;
use serde::{Serialize, Serializer};

use super::graph::{Hold, Label};
use super::matrix::Cell;
use super::rights::{Grant, Listing, Right};
use crate::routes;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tables {
    pub(super) parties: Table<Named>,
    pub(super) target_names: Table<String>,
    /// Namespaces, doubts, notes and the texts of citations.
    texts: Table<String>,
    files: Table<String>,
    citations: Table<Citation>,
    phrases: Table<Phrase>,
    steps: Table<Step>,
    places: Table<StoredPlace>,
    /// Lists of positions in other tables.
    pub(super) lists: Table<Vec<usize>>,
    pub(super) labels: Table<Label>,
    pub(super) holds: Table<Vec<Hold>>,
    pub(super) cells: Table<Cell>,
    pub(super) rights: Table<Right>,
    pub(super) grants: Table<Grant>,
    pub(super) distinct_listings: Table<Listing>,
}

/// Distinct values, in the order in which they were first added.
pub(super) struct Table<T>(IndexSet<T>);

/// Someone whom the page names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Named {
    party: Party,
    only_with: Vec<Attribute>,
}

/// A binding, rule, mapping or statement: its text and, if it has a place, its file and its line.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Citation(usize, Option<usize>, u32);

/// The text of its namespace, and its name.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct StoredPlace(usize, PlaceName);

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
enum PlaceName {
    Own(String),
    OfTarget(usize),
}

/// Text with gaps.
pub(super) type Template = Vec<Piece>;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(super) enum Piece {
    Text(String),
    /// 0 for a place's namespace, and 1 for its name.
    Gap(usize),
}

/// What a step does, with what follows that where it leads to someone, and where it ends a path.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Phrase(StepKind, Template, &'static str, &'static str);

/// Its phrase and its citations, and what only some steps have.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Step(usize, Vec<usize>, #[serde(skip_serializing_if = "Option::is_none")] Option<Particulars>);

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Particulars {
    /// Without these two, the path says who takes the step and whom it leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    doubts: Vec<usize>,
    /// Kubernetes' own grants are all that it needs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_default: bool,
}

/// A path that was found here, and not in the page: its source and its steps.
#[derive(Serialize)]
pub(super) struct Route {
    source: usize,
    answer: Answer,
    steps: Vec<usize>,
}

impl Tables {
    pub(super) fn party(&mut self, party: &Party, only_with: &[Attribute]) -> usize {
        self.parties.add(Named { party: party.clone(), only_with: only_with.into() })
    }

    pub(super) fn text(&mut self, text: &str) -> usize {
        self.texts.0.get_index_of(text).unwrap_or_else(|| self.texts.add(text.to_owned()))
    }

    pub(super) fn citation(&mut self, text: &str, location: Option<&Location>) -> usize {
        let file =
            |file: &Arc<str>| self.files.0.get_index_of(&**file).unwrap_or_else(|| self.files.add(file.to_string()));
        let file = location.map(|it| &it.file).map(file);
        let text = self.text(text);
        self.citations.add(Citation(text, file, location.map_or(0, |it| it.line)))
    }

    pub(super) fn place(&mut self, Place { namespace, name }: &Place) -> usize {
        let name =
            self.target_names.0.get_index_of(name).map_or_else(|| PlaceName::Own(name.clone()), PlaceName::OfTarget);
        let namespace = self.text(namespace);
        self.places.add(StoredPlace(namespace, name))
    }

    pub(super) fn route(&mut self, route: &graph::Route) -> Route {
        Route {
            source: self.party(&route.source, &route.only_with),
            answer: route.answer,
            steps: route.path.iter().map(|step| self.step(step, None, &Place::default())).collect(),
        }
    }

    /// `holder` is whose edge it is on. The texts of `example` become gaps.
    pub(super) fn step(&mut self, step: &graph::Step, holder: Option<&Party>, example: &Place) -> usize {
        let mut via: Vec<usize> = step.via.iter().map(|it| self.citation(&it.text, it.location.as_ref())).collect();
        via.dedup();
        let [leading, ending] = [true, false].map(|leads_on| routes::purpose(step.kind, leads_on));
        let action = template(&step.action, &[&example.namespace, &example.name]);
        let particulars = Particulars {
            from: (holder != Some(&step.from)).then(|| self.party(&step.from, &[])),
            to: step.to.as_ref().map(|it| self.party(it, &[])),
            doubts: step.doubts.iter().map(|it| self.text(it)).collect(),
            is_default: step.via.iter().all(|it| it.is_default),
        };
        let phrase = self.phrases.add(Phrase(step.kind, action, leading, ending));
        self.steps.add(Step(phrase, via, Some(particulars).filter(|it| *it != Particulars::default())))
    }
}

/// The text, with a numbered gap wherever it has one of the fillings.
pub(super) fn template(text: &str, fillings: &[&str]) -> Template {
    let mut pieces = vec![Piece::Text(text.to_owned())];
    for (gap, filling) in fillings.iter().enumerate().filter(|(_, filling)| !filling.is_empty()) {
        let split = |piece: Piece| match piece {
            Piece::Text(text) => {
                text.split(filling).flat_map(|part| [Piece::Gap(gap), Piece::Text(part.into())]).skip(1).collect()
            }
            Piece::Gap(_) => vec![piece],
        };
        pieces = pieces.into_iter().flat_map(split).collect();
    }
    pieces
}

impl Named {
    pub(super) fn source(&self) -> Source {
        let mut source = Source::from(self.party.clone());
        source.only_with.clone_from(&self.only_with);
        source
    }
}

/// Its kind, its name, and a 1 if it is named as Kubernetes' own are, or a 2 if AWS made it.
impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { party, only_with } = self;
        let (kind, name) = (party.kind(), super::subjects::name(party, only_with));
        match if party.is_of_aws() { 2 } else { u8::from(party.is_of_kubernetes()) } {
            0 => (kind, name).serialize(serializer),
            maker => (kind, name, maker).serialize(serializer),
        }
    }
}

impl<T: Eq + Hash> Table<T> {
    pub(super) fn add(&mut self, value: T) -> usize {
        self.0.insert_full(value).0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::new())
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

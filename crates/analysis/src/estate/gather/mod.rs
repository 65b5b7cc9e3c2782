//! From the trees that the user names to estates: one for each way in which they can be read.
//!
//! A repository often holds several clusters, and then defines one object in several ways. Each definition is an
//! alternative, and none hides another. Most inputs have no alternatives and nothing unread, and are read just once.

mod agreement;
mod choices;
mod clusters;
mod foreign;
mod identity;
mod inventory;
mod pairs;
mod screen;

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use choices::{Choices, View};
use clusters::Cluster;
use inventory::{Category, Inventory};
use keelgate_access::API_VERSION;
use keelgate_document::{Input, MADE_NAMESPACE, Origin, Place, Problem, Problems, Tree, Unread};
pub use pairs::{Pair, Pairs};
use rustc_hash::FxBuildHasher;
pub use screen::bearing_of;

use super::cloud::replies::for_each_page;
use super::{Estate, EstateInputs};

/// One way to read the inputs.
#[derive(Debug)]
pub struct Alternative {
    /// The folder or file that it takes wherever there is a choice.
    pub picks: Vec<String>,
    /// How it takes the inputs.
    pub reading: Reading,
    /// What the inputs then hold.
    pub estate: Estate,
}

/// How an [`Alternative`] takes the inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// With all that has no rival definition.
    Whole,
    /// The folders that it did not pick are left out entirely, and not only their rival definitions. That keeps one
    /// cluster's Deny from hiding another cluster's grant.
    Apart,
    /// kube-apiserver asks the Policies, which the other readings only assume to run in a gateway.
    SelfRun,
}

impl Alternative {
    /// Whether it is there only to show what may also be allowed. It may miss real access, so its no proves nothing.
    pub fn is_partial(&self) -> bool {
        self.reading != Reading::Whole
    }
}

/// Every way to read the inputs.
#[derive(Debug)]
pub struct Estates {
    /// The one that takes the first of each choice.
    pub first: Alternative,
    /// Empty, unless some object has several definitions or it is open where the Policies run.
    pub others: Vec<Alternative>,
    /// Set if there are too many combinations to try them all. Each definition is then in some alternative, but a no
    /// is no proof.
    pub untried: Option<String>,
}

impl Estates {
    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &Alternative> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// Whether some object has several definitions.
    pub fn has_rivals(&self) -> bool {
        self.others.iter().any(|it| it.reading != Reading::SelfRun)
    }

    /// Adds the readings of [`Reading::SelfRun`], for a user who does not say where the Policies run.
    pub fn add_self_run(&mut self) {
        let self_run = |it: &Alternative| {
            Some(Alternative { picks: it.picks.clone(), reading: Reading::SelfRun, estate: it.estate.as_self_run()? })
        };
        self.others.extend(self.all().filter_map(self_run).collect::<Vec<_>>());
    }
}

/// Takes trees, of which a later one replaces what an earlier one defines.
#[derive(Clone)]
pub struct Gathering<'t> {
    /// Gives what is read before any tree.
    start: &'t dyn Fn() -> EstateInputs,
    trees: Vec<&'t Tree>,
    /// The fast path: everything added so far, read once. It becomes `None` when an object is unread or defined twice.
    plain: Option<EstateInputs>,
    keeps_dead_values: bool,
}

impl<'t> Gathering<'t> {
    /// Starts with no tree.
    pub fn new(start: &'t dyn Fn() -> EstateInputs) -> Self {
        Self { start, trees: Vec::new(), plain: Some(start()), keeps_dead_values: false }
    }

    /// See [`EstateInputs::keep_dead_values`].
    pub fn keep_dead_values(&mut self) {
        self.keeps_dead_values = true;
    }

    /// Adds the next tree.
    pub fn add(&mut self, tree: &'t Tree) {
        self.trees.push(tree);
        let mut keys = HashSet::new();
        self.plain = self.plain.take().and_then(|mut inputs| {
            inputs.add_comments(tree);
            tree.inputs.iter().all(|input| inputs.add_if_plain(input, &mut keys)).then_some(inputs)
        });
    }

    /// Builds the estates, unless a named file or one of Keelgate's own kinds is refused.
    pub fn finish(mut self) -> Result<Estates, Problems> {
        if let Some(inputs) = self.plain.take() {
            let estate = self.seal(inputs, &self.unread_of_trees().into())?;
            let first = Alternative { picks: Vec::new(), reading: Reading::Whole, estate };
            return Ok(Estates { first, others: Vec::new(), untried: None });
        }
        let inventory = Inventory::take(&self)?;
        let choices = Choices::new(&[&inventory], None);
        let name = |path: &[_]| inventory.describe(path);
        let is_hiding = inventory
            .entries
            .iter()
            .any(|entry| entry.category == Category::Restriction && choices.is_in_a_fork(entry));
        let views =
            [View::Together].into_iter().chain(is_hiding.then_some(View::Apart)).chain(choices.views_of_clusters());
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for (view, choice) in
            views.flat_map(|view| choices.in_view(&view).into_iter().map(move |choice| (view.clone(), choice)))
        {
            let selection = choices.select(&inventory, choice, &view);
            if seen.insert(inventory.digest(&selection)) {
                let picks = view
                    .cluster()
                    .map_or_else(|| choices.picks(choice).map(|path| name(&path)).collect(), |it| vec![it]);
                all.push(Alternative {
                    picks,
                    reading: if view == View::Together { Reading::Whole } else { Reading::Apart },
                    estate: inventory.build(&selection)?,
                });
            }
        }
        let mut all = all.into_iter();
        let first = all.next().ok_or_else(Problems::default)?;
        Ok(Estates { first, others: all.collect(), untried: choices.untried(name) })
    }

    /// The inputs that were already found unreadable when the trees were loaded.
    fn unread_of_trees(&self) -> Vec<Unread> {
        self.trees.iter().flat_map(|tree| tree.unread.iter().cloned()).collect()
    }

    fn seal(&self, mut inputs: EstateInputs, unread: &Arc<[Unread]>) -> Result<Estate, Problems> {
        if self.keeps_dead_values {
            inputs.keep_dead_values();
        }
        inputs.kindless.retain(|kindless| unread.iter().all(|it| it.problem.location.file != kindless.file));
        let estate = inputs.finish()?;
        Ok(Estate { unread: super::unread::narrowed(unread, &estate), ..estate })
    }
}

impl EstateInputs {
    fn add_comments(&mut self, tree: &Tree) {
        let files = tree.inputs.iter().filter(|it| it.lines.is_none()).map(|it| (&it.name, &it.text));
        let mut seen = HashSet::new();
        for (name, text) in files.chain(tree.rendered_files.iter().map(|(name, text)| (name, text))) {
            if seen.insert(name) {
                self.objects.suppressions.read_comments(name, text);
            }
            if text.trim().is_empty() && tree.inputs.iter().any(|it| it.name == *name) {
                let reader = keelgate_document::Reader::new(name);
                reader.warn(Problem::new(
                    reader.location(0),
                    "the file is empty",
                    "if a failed command wrote it, run that again",
                ));
                self.inputs.collect(reader);
            }
        }
    }

    /// False if an object of it is unread, has a key among `keys`, or may restrict only one cluster. What was added
    /// is then of no use.
    fn add_if_plain(&mut self, input: &Input, keys: &mut HashSet<u64>) -> bool {
        let (reader, mut is_plain) = (input.reader(), true);
        let is_of_one_cluster = Cluster::is_named_by(&input.place);
        let parsed = for_each_page(&input.name, &input.text, |object| {
            let key = identity::key(object, input.namespace.as_deref().unwrap_or(&self.default_namespace));
            // A second server may be another cluster's.
            let key =
                key.or(((object.api_version, object.kind) == (API_VERSION, "Config")).then_some([object.kind, "", ""]));
            is_plain = is_plain && key.is_none_or(|key| keys.insert(FxBuildHasher.hash_one(key)));
            is_plain = is_plain && screen::template(object).is_none();
            // A confined Namespace hides something only beside a made one, and there are often thousands.
            let restricts =
                || object.kind != "Namespace" && inventory::category(object, false) == Category::Restriction;
            is_plain = is_plain && (object.api_version, object.kind) != MADE_NAMESPACE;
            is_plain = is_plain && !(is_of_one_cluster && restricts());
            is_plain = is_plain
                && (self.add_object(object, &reader, input.namespace.as_deref()) || foreign::flag(object).is_none());
        });
        parsed.unwrap_or_else(|problem| reader.refuse(problem));
        let is_plain = is_plain && (reader.error_count() == 0 || input.origin == Origin::Named);
        self.inputs.collect(reader);
        is_plain
    }
}

/// Whether two places are files of one folder.
fn are_neighbours(a: &Place, b: &Place) -> bool {
    a.steps.split_last().map(|(_, folder)| folder) == b.steps.split_last().map(|(_, folder)| folder)
}

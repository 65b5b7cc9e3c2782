//! Lists every object that bears on access, with where it is defined, and sets aside what cannot be read. An estate can
//! then be built from any selection of those objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keelgate_access::Topic;
use keelgate_access::admission::Installed;
use keelgate_document::{
    Bearing, Digest, Input, MADE_NAMESPACE, Object, Origin, Place, Problem, Problems, Tree, Turn, Unread,
};

use super::screen::{self, Unreadable};
use super::{Gathering, foreign, identity};
use crate::estate::cloud::replies::for_each_page;
use crate::estate::objects::POD_SECURITY;
use crate::estate::{Estate, EstateInputs, describe};

/// One definition of one object.
pub(super) struct Entry<'t> {
    pub(super) input: &'t Input,
    /// Its position among the objects of that input.
    position: usize,
    /// Where it is defined: the index of its tree, the steps to its file, and which definition of its key it is in that
    /// file.
    pub(super) path: Vec<Turn>,
    pub(super) tree: usize,
    pub(super) key: Option<[String; 3]>,
    pub(super) digest: Digest,
    pub(super) category: Category,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Category {
    /// A binding or a mapping.
    Grant,
    Role,
    /// Any other object of Kubernetes.
    Other,
    /// It can take access away: a Policy, the chain, an admission policy or a confined Namespace.
    Restriction,
    /// An AccessTest or a Config, which speaks only for the cluster in whose folder it lies.
    Local,
    /// What is known of AWS, and a snapshot's own fields.
    Context,
}

pub(super) struct Inventory<'g, 't> {
    gathering: &'g Gathering<'t>,
    /// In the order read.
    pub(super) entries: Vec<Entry<'t>>,
    pub(super) unread: Arc<[Unread]>,
    /// What all estates share. CustomResourceDefinitions go here, since they are large and only add resource names.
    common: EstateInputs,
    /// A digest of those CustomResourceDefinitions.
    definitions: Digest,
}

/// What one input holds.
#[derive(Default)]
struct Scanned<'t> {
    entries: Vec<Entry<'t>>,
    unread: Vec<Unread>,
    errors: Vec<Problem>,
    definitions: Vec<Digest>,
    is_snapshot: bool,
    has_templates: bool,
}

impl<'g, 't> Inventory<'g, 't> {
    pub(super) fn take(gathering: &'g Gathering<'t>) -> Result<Self, Problems> {
        let mut common = (gathering.start)();
        let (mut all, mut trial) = (Scanned::default(), EstateInputs::new(&common.default_namespace));
        all.unread = gathering.unread_of_trees();
        for (number, tree) in gathering.trees.iter().enumerate() {
            common.add_comments(tree);
            let mut counts: HashMap<(&Place, [String; 3]), usize> = HashMap::new();
            for input in &tree.inputs {
                let mut scanned = scan_input(input, number, [&mut common, &mut trial], true);
                // A snapshot holds real objects, so a name that looks like a template is just a name.
                if scanned.is_snapshot && scanned.has_templates {
                    scanned = scan_input(input, number, [&mut common, &mut trial], false);
                }
                for entry in &mut scanned.entries {
                    let count = entry
                        .key
                        .clone()
                        .map(|key| *counts.entry((&input.place, key)).and_modify(|it| *it += 1).or_insert(1));
                    entry.path.push(Turn::Definition(count.unwrap_or_default()));
                }
                all.entries.extend(scanned.entries);
                all.unread.extend(scanned.unread);
                all.errors.extend(scanned.errors);
                all.definitions.extend(scanned.definitions);
            }
        }
        common.kindless = trial.kindless;
        all.definitions.sort();
        all.definitions.dedup();
        let definitions = Digest::of(&all.definitions);
        Problems(all.errors).or_ok(Self {
            gathering,
            entries: all.entries,
            unread: all.unread.into(),
            common,
            definitions,
        })
    }

    pub(super) fn trees(&self) -> impl Iterator<Item = &'t Tree> {
        self.gathering.trees.iter().copied()
    }

    /// The entries that could hide access of another cluster, if they were taken to hold there too. A confined Namespace
    /// can do so only where a controller would make it without labels.
    pub(super) fn hiding_restrictions(&self) -> impl Iterator<Item = &Entry<'t>> {
        let name_of = |entry: &'_ Entry<'_>, kind: &str| match &entry.key {
            Some([own, _, name]) if own == kind => Some(name.clone()),
            _ => None,
        };
        let made: HashSet<String> = self.entries.iter().filter_map(|it| name_of(it, MADE_NAMESPACE.1)).collect();
        let restrictions = self.entries.iter().filter(|it| it.category == Category::Restriction);
        restrictions.filter(move |it| name_of(it, "Namespace").is_none_or(|name| made.contains(&name)))
    }

    /// An entry's path, or the start of one, as the user would name it.
    pub(super) fn describe(&self, path: &[Turn]) -> String {
        match path.split_first() {
            Some((Turn::Definition(tree), steps)) => {
                Place::describe(self.gathering.trees.get(*tree).map_or("", |it| &it.name), steps)
            }
            _ => Place::describe("", path),
        }
    }

    /// A digest that is equal for selections which give the same answers. Order is part of it only for the objects
    /// whose order matters, such as Policies.
    pub(super) fn digest(&self, selection: &[&Entry<'_>]) -> Digest {
        let is_ordered =
            |entry: &Entry<'_>| !matches!(entry.category, Category::Grant | Category::Role | Category::Other);
        let mut all: Vec<_> =
            selection.iter().map(|it| (it.tree, (!is_ordered(it)).then_some(it.digest), it.digest)).collect();
        all.sort_by_key(|(tree, rank, _)| (*tree, *rank));
        Digest::of(
            all.iter()
                .map(|(tree, _, digest)| Digest::of([&tree.to_le_bytes(), digest.as_ref()]))
                .chain([self.definitions]),
        )
    }

    /// `selection` is in the order read.
    pub(super) fn build(&self, selection: &[&Entry<'_>]) -> Result<Estate, Problems> {
        let mut inputs = self.common.clone();
        for of_input in selection.chunk_by(|a, b| std::ptr::eq(a.input, b.input)) {
            let Some(Entry { input, .. }) = of_input.first() else { continue };
            let (reader, mut wanted, mut positions) = (input.reader(), of_input.iter().peekable(), 0..);
            let parsed = for_each_page(&input.name, &input.text, |object| {
                let position = positions.next();
                if wanted.next_if(|entry| Some(entry.position) == position).is_some() {
                    inputs.add_object(object, &reader, input.namespace.as_deref());
                } else {
                    inputs.cloud.pass_over(object, &reader);
                }
            });
            parsed.unwrap_or_else(|problem| reader.refuse(problem));
            inputs.inputs.collect(reader);
        }
        self.gathering.seal(inputs, &self.unread)
    }
}

/// Lists the objects of one input. They are read into the throwaway `trial`, to learn which are accepted and which
/// refused.
fn scan_input<'t>(
    input: &'t Input,
    tree: usize,
    [common, trial]: [&mut EstateInputs; 2],
    finds_templates: bool,
) -> Scanned<'t> {
    let (reader, mut scanned, mut positions) = (input.reader(), Scanned::default(), 0..);
    let namespace = input.namespace.clone().unwrap_or_else(|| common.default_namespace.clone());
    let is_named = input.origin == Origin::Named;
    let path: Vec<Turn> = [Turn::Definition(tree)].into_iter().chain(input.place.steps.iter().cloned()).collect();
    let parsed = for_each_page(&input.name, &input.text, |object| {
        let (position, topic) = (positions.next().unwrap_or_default(), Topic::of(object));
        let set_aside = |problem, bearing| unread(input, object, &namespace, problem, bearing);
        let as_problem = |flag: &Unreadable| Problem::new(reader.location(flag.line), &flag.message, flag.fix);
        scanned.is_snapshot |= identity::is_snapshot(object);
        if let Some(flag) = screen::template(object).filter(|_| finds_templates) {
            scanned.has_templates = true;
            let unread = set_aside(as_problem(&flag), flag.bearing);
            // A workload that is a template does not make the RBAC beside it a bad file.
            return match is_named && unread.bearing != Bearing::Routes {
                true => scanned
                    .errors
                    .push(Problem { message: format!("{} {}", unread.what, flag.message), ..unread.problem }),
                false => scanned.unread.push(unread),
            };
        }
        let is_taken = trial.add_object(object, &reader, input.namespace.as_deref());
        // A fault in a named file or in one of our own kinds comes up again when an estate is built, and stops that.
        let is_strict = is_named || matches!(topic, Some(Topic::Own | Topic::Chain));
        if let Some(problem) = reader.take_errors_after(0).into_iter().next().filter(|_| !is_strict) {
            // A faulty CustomResourceDefinition is usually a patch that no Kustomization uses yet. It grants nothing,
            // so a warning is enough.
            if topic == Some(Topic::CustomResource) {
                let own = reader.afresh();
                own.warn(Problem { fix: Some("complete the definition, or --exclude it".into()), ..problem });
                return common.inputs.collect(own);
            }
            let problem = Problem { message: format!("is refused: {}", problem.message), ..problem };
            return scanned.unread.push(set_aside(problem, screen::bearing(object)));
        }
        let foreign = if is_taken { None } else { foreign::flag(object) };
        scanned.unread.extend(foreign.map(|flag| set_aside(as_problem(&flag), flag.bearing)));
        if !is_taken && !identity::bears_on_access(object) {
            return;
        }
        let digest = identity::digest(object, &namespace, identity::relevant_fields(object));
        if topic == Some(Topic::CustomResource) {
            let own = reader.afresh();
            common.add_object(object, &own, None);
            common.inputs.collect(own);
            return scanned.definitions.push(digest);
        }
        let key = identity::key(object, &namespace).map(|key| key.map(str::to_owned));
        scanned.entries.push(Entry {
            input,
            position,
            path: path.clone(),
            tree,
            key,
            digest,
            category: category(object, is_taken),
        });
    });
    match parsed {
        Ok(()) => scanned,
        Err(problem) if is_named => Scanned { errors: vec![problem], ..Scanned::default() },
        Err(problem) => {
            let location =
                if input.lines.is_some() { reader.location(problem.location.line) } else { problem.location };
            let problem =
                Problem { location, message: format!("does not parse: {}", problem.message), fix: problem.fix };
            let digest =
                Digest::of([Digest::of([input.text.replace("\r\n", "\n")])].iter().chain(&input.unknown_values));
            let (place, bearing) = (Arc::clone(&input.place), Bearing::of_text(&input.text));
            Scanned {
                unread: vec![Unread { what: "the file".into(), problem, place, digest, bearing, holds_values: false }],
                ..Scanned::default()
            }
        }
    }
}

fn unread(input: &Input, object: Object<'_>, namespace: &str, problem: Problem, bearing: Bearing) -> Unread {
    let what = match (object.kind, object.name(), object.namespace()) {
        ("", ..) => "the document".into(),
        (kind, "", _) => format!("the {kind}"),
        (kind, name, None) if input.namespace.is_none() => format!("{kind} {name}"),
        _ => describe(object, namespace),
    };
    let content =
        if bearing == Bearing::Routes { identity::relevant_fields(object) } else { identity::whole(object.node) };
    let digest = Digest::of([identity::digest(object, namespace, content)].iter().chain(&input.unknown_values));
    Unread { what, problem, place: Arc::clone(&input.place), digest, bearing, holds_values: false }
}

pub(super) fn category(object: Object<'_>, is_taken: bool) -> Category {
    match (Topic::of(object), object.kind) {
        (Some(Topic::Chain), _) | (Some(Topic::Own), "Policy") => Category::Restriction,
        (Some(Topic::Own), "AccessTest" | "Config") => Category::Local,
        (Some(Topic::Rbac), "Role" | "ClusterRole") => Category::Role,
        (Some(Topic::Rbac), _) | (None, "ConfigMap" | "IAMIdentityMapping") => Category::Grant,
        (None, _) if Installed::takes(object) => Category::Restriction,
        (None, "Namespace") if object.node.at(&POD_SECURITY).is_some() => Category::Restriction,
        _ if is_taken => Category::Context,
        _ => Category::Other,
    }
}

//! Renders the roots, and then whatever their Flux and Argo CD objects deploy from the same repository.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keelgate_document::{Digest, GitSource, Input, Object, Origin, Place, Tree, Turn, Unread};

use super::job::{Job, Outcome, unread};
use super::lookup::{Located, Lookup, Store};
use super::manifest::Manifest;
use super::plan::{Plan, Planner};
use super::programs::Failure;
use super::roots::{Content, Root, Roots};
use super::workspace::Workspace;
use super::{argo, flux, packed, unapplied, unsupported, walk};
use crate::in_parallel;

/// Objects that deploy further objects can do so without end.
const MAX_FOLLOWED: usize = 20_000;
const MAX_STEPS_FOLLOWED: usize = 40;

/// Everything that one root holds or deploys.
#[derive(Default)]
struct RootContents {
    /// What the root itself holds, and then what is deployed from there.
    parts: [Outcome; 2],
    git_sources: Vec<GitSource>,
    /// The Flux and Argo CD objects that were met, so that one that deploys itself is followed once.
    seen: HashSet<Digest>,
}

struct Follower<'w, 'o> {
    workspace: &'w Workspace<'o>,
    roots: &'w [Root],
    contents: Vec<RootContents>,
    outcomes: HashMap<Job, Outcome>,
    store: Store,
    /// Inputs that have not been searched for ConfigMaps and sources, which is done only if something asks for one.
    unsearched: Vec<(usize, Input)>,
    waiting: Vec<Located>,
    followed: usize,
}

pub(super) fn assemble(workspace: &Workspace<'_>, name: String, found: Roots) -> Tree {
    let (outcomes, store, unsearched, waiting) = Default::default();
    let contents = found.roots.iter().map(|_| RootContents::default()).collect();
    let mut follower =
        Follower { workspace, roots: &found.roots, contents, outcomes, store, unsearched, waiting, followed: 0 };
    follower.read_roots(found.variables);
    while !follower.waiting.is_empty() {
        follower.follow_some();
    }
    let manifests = unapplied::manifests(workspace, follower.outcomes.values());
    let (mut tree, used) = follower.into_tree(name);
    for input in manifests {
        let later = tree.inputs.iter().position(|it| it.place.steps > input.place.steps);
        tree.inputs.insert(later.unwrap_or(tree.inputs.len()), input);
    }
    packed::add_own_files(&mut tree);
    tree.is_empty = found.roots.is_empty() && found.unread.is_empty();
    tree.unread.extend(found.unread.into_iter().filter(|(file, _)| !used.contains(file)).map(|(_, unread)| unread));
    tree
}

/// Whether an object deploys further ones.
pub(super) fn deploys(object: Object<'_>) -> bool {
    flux::handles(object) || argo::handles(object) || unsupported::handles(object)
}

impl Follower<'_, '_> {
    fn run<'j>(&mut self, jobs: impl Iterator<Item = &'j Job>) {
        let mut seen = HashSet::new();
        let new: Vec<&Job> = jobs.filter(|job| !self.outcomes.contains_key(*job) && seen.insert(*job)).collect();
        let done = AtomicUsize::new(self.outcomes.keys().filter(|job| job.needs_a_program()).count());
        let total = done.load(Ordering::Relaxed) + new.iter().filter(|job| job.needs_a_program()).count();
        let workspace = self.workspace;
        let outcomes = in_parallel(&new, |job| {
            let report = |count| (workspace.options.progress)(done.fetch_add(count, Ordering::Relaxed) + count, total);
            job.needs_a_program().then(|| report(0));
            let outcome = job.run(workspace);
            job.needs_a_program().then(|| report(1));
            outcome
        });
        self.outcomes.extend(new.into_iter().cloned().zip(outcomes));
    }

    fn read_roots(&mut self, variables: Option<Digest>) {
        let roots = self.roots;
        self.run(roots.iter().filter_map(|root| if let Content::Job(job) = &root.content { Some(job) } else { None }));
        for (number, root) in roots.iter().enumerate() {
            let mut outcome = match &root.content {
                Content::Job(job) => self.outcomes.get(job).cloned().unwrap_or_default(),
                Content::Input(input) => Outcome { inputs: vec![input.clone()], ..Outcome::default() },
            };
            if matches!(root.origin, Origin::Found | Origin::Unlisted) {
                unsupported::set_aside_values(&mut outcome);
            }
            outcome.inputs.iter_mut().for_each(|input| input.unknown_values = variables);
            self.take(number, outcome, root.place.clone(), root.origin);
        }
    }

    /// Puts an outcome in its place, and notes what it deploys in turn.
    fn take(&mut self, root: usize, mut outcome: Outcome, place: Place, origin: Origin) {
        let (place, namespace) = (Arc::new(place), self.workspace.options.default_namespace);
        let Some(own) = self.contents.get_mut(root) else { return };
        for input in &mut outcome.inputs {
            (input.place, input.origin) = (Arc::clone(&place), origin);
            self.unsearched.push((root, input.clone()));
            if !unsupported::may_deploy(&input.text) {
                continue;
            }
            for manifest in Manifest::all_in(input, namespace, deploys) {
                // This lets `--exclude` leave out a release even though a Kustomization lists its file.
                let is_excluded = origin != Origin::Named
                    && self.workspace.is_excluded(&walk::real(manifest.location.file.as_ref().as_ref()));
                if !is_excluded && own.seen.insert(manifest.digest()) {
                    let located = Located::new(manifest, root, input);
                    self.store.add_deployer(&located);
                    self.waiting.push(located);
                }
            }
        }
        let part = if origin == Origin::Deployed { own.parts.last_mut() } else { own.parts.first_mut() };
        let Some(part) = part else { return };
        part.unread.extend(outcome.unread.into_iter().map(|it| Unread { place: Arc::clone(&place), ..it }));
        part.inputs.extend(outcome.inputs);
        part.used.extend(outcome.used);
        part.rendered_files.extend(outcome.rendered_files);
    }

    fn fill_store(&mut self) {
        let (unsearched, namespace) = (std::mem::take(&mut self.unsearched), self.workspace.options.default_namespace);
        let may_hold =
            |input: &Input| ["ConfigMap", "Secret", "fluxcd.io"].iter().any(|word| input.text.contains(word));
        let found = in_parallel(&unsearched, |(_, input)| {
            if may_hold(input) { Manifest::all_in(input, namespace, Store::keeps) } else { Vec::new() }
        });
        for ((root, input), manifests) in unsearched.into_iter().zip(found) {
            manifests.into_iter().for_each(|manifest| self.store.add(Located::new(manifest, root, &input)));
        }
    }

    /// Follows one batch of the waiting objects. Those whose ConfigMaps, Secrets and sources have all been found go
    /// first. Next come Kustomizations, since they may deploy what the rest are waiting for.
    fn follow_some(&mut self) {
        if self.waiting.iter().any(|located| located.manifest.group.ends_with("fluxcd.io")) {
            self.fill_store();
        }
        let own_repositories = flux::own_repositories(self.workspace, &self.store);
        let plan = |deployer: Located| {
            let lookup = Lookup { store: &self.store, deployer: &deployer, should_wait: Cell::new(false) };
            let from = self.roots.get(deployer.root).and_then(|root| root.file.as_deref());
            let planner =
                Planner { workspace: self.workspace, lookup: &lookup, own_repositories: &own_repositories, from };
            let plan = match deployer.manifest.group.as_str() {
                _ if self.followed > MAX_FOLLOWED
                    || deployer.place.steps.len() > deployer.place.home_length + MAX_STEPS_FOLLOWED =>
                {
                    planner.give_up(Failure::of("too many objects deploy one another"), [])
                }
                "argoproj.io" if deployer.manifest.kind == "Application" => argo::plan(&planner),
                group if group.ends_with("toolkit.fluxcd.io") => flux::plan(&planner),
                _ => unsupported::plan(&planner),
            };
            let round =
                if lookup.should_wait.get() { 1 + usize::from(deployer.manifest.kind != "Kustomization") } else { 0 };
            (round, deployer, plan)
        };
        let planned: Vec<(usize, Located, Plan)> = std::mem::take(&mut self.waiting).into_iter().map(plan).collect();
        let first = planned.iter().map(|(round, ..)| *round).min();
        let (now, later): (Vec<_>, Vec<_>) = planned.into_iter().partition(|(round, ..)| Some(*round) == first);
        self.waiting = later.into_iter().map(|(_, deployer, _)| deployer).collect();
        self.followed += now.len();
        self.run(now.iter().flat_map(|(.., plan)| &plan.jobs));
        now.into_iter().for_each(|(_, deployer, plan)| self.carry_out(&deployer, plan));
    }

    fn carry_out(&mut self, deployer: &Located, plan: Plan) {
        let mut place = Place::clone(&deployer.place);
        // An Application that nothing else deploys is analysed as a unit of its own, as an overlay is.
        let is_first = !place.steps.iter().any(|step| matches!(step, Turn::Through(_)));
        let is_a_home = is_first && deployer.manifest.kind == "Application";
        if let Some(cluster) = plan.cluster {
            // Objects for another cluster are kept apart from the rest, as if they lay in a folder named after it.
            place.steps.insert(place.home_length.min(place.steps.len()), Turn::Through(cluster));
            place.home_length += 1;
        }
        place.steps.push(Turn::Through(deployer.manifest.describe()));
        place.home_length = if is_a_home { place.steps.len() } else { place.home_length };
        let location = &deployer.manifest.location;
        self.contents.get_mut(deployer.root).into_iter().for_each(|own| {
            let (user, location) = (|| deployer.manifest.describe(), || location.clone());
            let of = |(source, is_a_remote): &(String, bool)| GitSource {
                source: source.clone(),
                is_a_remote: *is_a_remote,
                user: user(),
                location: location(),
                place: place.clone(),
            };
            own.git_sources.extend(plan.git_sources.iter().map(of));
        });
        let gaps = plan
            .gaps
            .into_iter()
            .map(|(failure, digest)| unread(deployer.manifest.describe(), location.clone(), failure, digest));
        let mut own = Outcome { unread: gaps.collect(), used: plan.used, ..Outcome::default() };
        plan.own_manifest.iter().for_each(|text| own.add_document(&location.file, text, [location.clone()].into()));
        self.take(deployer.root, own, place.clone(), Origin::Deployed);
        for job in &plan.jobs {
            let mut outcome = self.outcomes.get(job).cloned().unwrap_or_default();
            for input in &mut outcome.inputs {
                input.namespace.clone_from(&plan.namespace);
                plan.variables.apply(input);
            }
            let variables = Digest::of(plan.variables.sources.iter().chain([&Digest::of(&plan.namespace)]));
            outcome.unread.iter_mut().for_each(|it| it.digest = Digest::of([it.digest, variables]));
            let steps = place.steps.iter().cloned().chain(job.turn(self.workspace)).collect();
            self.take(deployer.root, outcome, Place { steps, ..place }, Origin::Deployed);
        }
    }

    /// Builds the tree, without the roots that something else deploys, since those would be counted twice. Also returns
    /// the files that Flux and Argo CD deploy.
    fn into_tree(self, name: String) -> (Tree, HashSet<PathBuf>) {
        let mut order: Vec<(usize, RootContents)> = self.contents.into_iter().enumerate().collect();
        order.sort_by_key(|(_, RootContents { parts: [_, deployed], .. })| std::cmp::Reverse(deployed.used.len()));
        let (mut deployed_files, mut kept) = (HashSet::new(), BTreeMap::new());
        for (number, mut all) in order {
            let root = self.roots.get(number);
            let file = root.filter(|root| root.origin != Origin::Named).and_then(|root| root.file.as_ref());
            let [own, deployed] = &mut all.parts;
            if file.is_some_and(|file| deployed_files.contains(file)) {
                continue;
            }
            // The `flux-system` folder deploys itself. Only the deployed form is kept, which has Flux's patches.
            if file.is_some_and(|file| deployed.used.contains(file)) {
                *own = Outcome::default();
            }
            deployed_files.extend(std::mem::take(&mut deployed.used));
            kept.insert(number, all);
        }
        let (mut tree, mut rendered_files) = (Tree { name, ..Tree::default() }, BTreeMap::new());
        for RootContents { parts, git_sources, .. } in kept.into_values() {
            tree.git_sources.extend(git_sources);
            for part in parts {
                tree.inputs.extend(part.inputs);
                tree.unread.extend(part.unread);
                rendered_files.extend(part.rendered_files);
            }
        }
        tree.rendered_files = rendered_files.into_iter().collect();
        (tree, deployed_files)
    }
}

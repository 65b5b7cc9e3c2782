//! The requests that Helm 3 and Helm 4 make for each object of a release.

use std::collections::BTreeSet;

use keelgate_access::Resource;
use keelgate_access::rbac::Right;
use keelgate_access::scope::RECORD_PREFIX;

use super::escalation::grant;
use super::kinds::Kinds;
use super::manifest::{ChartObject, Content, Handling, Hook, Manifest};
use super::needs::HelmVersion::{self, Four, Three};
use super::needs::Step::{self, Crds, Hooks, Install, Rollback, Uninstall, Upgrade, Wait};
use super::needs::{LOOKUP, Needs, RECORDS, Reason, UnknownKind};

/// The revision in the record's name when we ask about rights. No rule names it, so only a right to all of the
/// release's records passes.
const ANY_REVISION: u32 = 999_999;

/// Where Helm keeps its release records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Storage {
    /// Helm's default.
    #[default]
    Secrets,
    /// `HELM_DRIVER=configmap`.
    ConfigMaps,
    /// Outside the cluster.
    Elsewhere,
}

impl Storage {
    /// The records' resource, in the core group.
    pub fn resource(self) -> Option<&'static str> {
        match self {
            Self::Secrets => Some("secrets"),
            Self::ConfigMaps => Some("configmaps"),
            Self::Elsewhere => None,
        }
    }
}

/// The settings of Helm that change what it asks for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// `HELM_DRIVER`.
    pub storage: Storage,
    /// `--create-namespace`.
    pub creates_namespace: bool,
    /// `--no-hooks`.
    pub skips_hooks: bool,
    /// `--disable-openapi-validation`, which does not hold for hooks.
    pub skips_validation: bool,
    /// `--force`, or `--force-replace`.
    pub replaces: bool,
    /// `--cleanup-on-fail`, which deletes even what is marked to be kept.
    pub cleans_up: bool,
}

/// A release, as it is to be and as it was.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// Helm's settings.
    pub options: Options,
    /// The chart as it renders now.
    pub manifest: &'a Manifest,
    /// The revisions that an upgrade starts from and a rollback returns to, by number.
    pub previous: &'a [(u32, Manifest)],
}

/// An object with its resource, and the namespace that requests for it bear.
pub(super) struct Placed<'a> {
    pub(super) object: &'a ChartObject,
    /// It has no name if the object's is generated, or changes with each rendering.
    pub(super) target: Right,
    pub(super) template: String,
}

impl Release<'_> {
    /// What it needs, on a cluster that has `resources`.
    pub fn needs(&self, resources: &[Resource]) -> Needs {
        let mut needs = Needs::default();
        self.add_own_needs(&mut needs);
        let kinds = self.kinds(resources);
        let mut staying = BTreeSet::new();
        for object in &self.manifest.objects {
            let placed = self.place(object, object.template.clone(), &kinds, &mut needs);
            let steps = match &object.handling {
                Handling::InstalledOnce => needs.for_definition(&placed),
                Handling::Hook(hook) => needs.for_hook(&placed, hook, self.hook_steps(hook), true),
                Handling::Managed { is_kept } => {
                    staying.insert((placed.target.clone(), *is_kept));
                    needs.for_object(&placed, vec![Install, Upgrade, Rollback], *is_kept, self.options)
                }
            };
            self.add_grant(&mut needs, &placed, self.manifest, &steps, None);
            needs.for_parameters(&placed, self.manifest, &kinds, &steps, None);
        }
        for manifest in self.previous.iter().map(|(_, manifest)| manifest) {
            self.add_validation(&mut needs, manifest, |handling| match handling {
                Handling::Hook(hook) => self.hook_steps(hook).into_iter().filter(|step| *step != Hooks).collect(),
                _ => Vec::new(),
            });
        }
        self.add_validation(&mut needs, self.manifest, |handling| match handling {
            Handling::Hook(hook) => self.hook_steps(hook),
            _ => vec![Install, Upgrade],
        });
        let granted_now: BTreeSet<_> = needs.grants.keys().cloned().collect();
        for (revision, manifest) in self.previous {
            for object in &manifest.objects {
                let template = format!("{} (revision {revision})", object.template);
                let placed = self.place(object, template, &kinds, &mut needs);
                let steps = self.add_former_needs(&mut needs, &placed, &staying);
                needs.for_parameters(&placed, manifest, &kinds, &steps, None);
                if grant(object, manifest, self.namespace, None).is_some_and(|grant| !granted_now.contains(&grant)) {
                    self.add_grant(&mut needs, &placed, manifest, &steps, None);
                }
            }
        }
        needs
    }

    /// Adds the needs for an object of an earlier revision, and returns the steps that write it.
    fn add_former_needs(&self, needs: &mut Needs, placed: &Placed, staying: &BTreeSet<(Right, bool)>) -> Vec<Step> {
        let stays = |is_kept| staying.contains(&(placed.target.clone(), is_kept));
        match &placed.object.handling {
            Handling::InstalledOnce => Vec::new(),
            Handling::Hook(hook) => {
                let steps = self.hook_steps(hook).into_iter().filter(|step| *step != Hooks);
                needs.for_hook(placed, hook, steps.collect(), true)
            }
            Handling::Managed { is_kept } if stays(false) || stays(*is_kept) => vec![Rollback],
            Handling::Managed { is_kept } => {
                // Helm 3 orphans a dropped object that it may not read or delete, and still succeeds.
                needs.on_object(placed, &["get"], &[Upgrade], None);
                if !is_kept && !stays(true) {
                    needs.on_object(placed, &["delete"], &[Upgrade], None);
                }
                needs.for_object(placed, vec![Rollback], *is_kept, self.options)
            }
        }
    }

    pub(super) fn add_own_needs(&self, needs: &mut Needs) {
        if let Some(resource) = self.options.storage.resource() {
            let right = |verb| Right::new(verb, "", resource, self.namespace);
            let record = format!("{RECORD_PREFIX}{}.v{ANY_REVISION}", self.name);
            let labels = vec![("name".to_owned(), self.name.to_owned()), ("owner".to_owned(), "helm".to_owned())];
            for (right, steps) in [
                (Right { labels, ..right("list") }, &[Install, Upgrade, Rollback, Uninstall][..]),
                (right("create"), &[Install, Upgrade, Rollback]),
                (right("update").named(&record), &[Install, Upgrade, Rollback, Uninstall]),
                // An upgrade reads and deletes old records to prune the history.
                (right("get").named(&record), &[Upgrade, Rollback, Uninstall]),
                (right("delete").named(&record), &[Upgrade, Uninstall]),
            ] {
                needs.add(right, steps, RECORDS, None);
            }
        }
        if self.options.creates_namespace {
            // Helm does not look first, so it asks even for a namespace that is there.
            let right = |verb| Right::new(verb, "", "namespaces", "");
            needs.add(right("create"), &[Install], "(--create-namespace)", None);
            needs.add(right("patch").named(self.namespace), &[Install], "(--create-namespace)", Some(Four));
        }
    }

    /// Helm's client finds no schema for a typed list when it validates one, and then looks for it among the CRDs.
    pub(super) fn add_validation(
        &self,
        needs: &mut Needs,
        manifest: &Manifest,
        steps: impl Fn(&Handling) -> Vec<Step>,
    ) {
        for (template, handling) in &manifest.typed_lists {
            let is_validated = match handling {
                Handling::Managed { .. } => !self.options.skips_validation,
                Handling::Hook(_) => !self.options.skips_hooks,
                Handling::InstalledOnce => false,
            };
            let steps = if is_validated { steps(handling) } else { Vec::new() };
            needs.for_validation.extend((!steps.is_empty()).then(list_definitions));
            needs.add(list_definitions(), &steps, template, None);
        }
    }

    pub(super) fn add_grant(
        &self,
        needs: &mut Needs,
        placed: &Placed,
        manifest: &Manifest,
        steps: &[Step],
        action: Option<&str>,
    ) {
        if let Some(grant) = grant(placed.object, manifest, self.namespace, action).filter(|_| !steps.is_empty()) {
            needs.grants.entry(grant).or_default().extend(reasons(steps, &placed.template, None));
        }
    }

    pub(super) fn kinds<'a>(&'a self, resources: &'a [Resource]) -> Kinds<'a> {
        Kinds::new(resources, self.previous.iter().map(|(_, manifest)| manifest).chain([self.manifest]))
    }

    pub(super) fn place<'a>(
        &self,
        object: &'a ChartObject,
        template: String,
        kinds: &Kinds,
        needs: &mut Needs,
    ) -> Placed<'a> {
        let target = kinds.target(object, self.namespace);
        let is_unused = matches!(&object.handling, Handling::Hook(hook) if self.hook_steps(hook).is_empty());
        if !kinds.knows(&object.group, &object.kind) && !is_unused {
            let kind = format!("{}.{}", object.kind, object.group).trim_end_matches('.').to_owned();
            needs.unknown_kinds.insert(UnknownKind {
                kind,
                assumed: target.resource.clone(),
                template: template.clone(),
            });
        }
        if object.name.is_empty() && !is_unused {
            needs.remarks.insert(format!(
                "{template} has an object with no name. Helm can never change or delete it, \
                 and Helm 4 creates it only with --server-side=false"
            ));
        }
        Placed { object, target: if object.name_changes { target.named("") } else { target }, template }
    }

    /// The steps in which a hook runs. There are none for a hook that only `helm test` runs.
    fn hook_steps(&self, hook: &Hook) -> Vec<Step> {
        let step = |event: &String| match event.split_once('-')? {
            ("pre" | "post", "install" | "upgrade") => Some(Hooks),
            ("pre" | "post", "rollback") => Some(Rollback),
            ("pre" | "post", "delete") => Some(Uninstall),
            _ => None,
        };
        hook.events.iter().filter_map(step).filter(|_| !self.options.skips_hooks).collect()
    }
}

/// Each `for_` method gives the steps that write the object.
impl Needs {
    fn for_object(&mut self, placed: &Placed, steps: Vec<Step>, is_kept: bool, options: Options) -> Vec<Step> {
        let changes: Vec<Step> = steps.iter().copied().filter(|step| *step != Install).collect();
        self.on_object(placed, &["get"], &steps, None);
        self.on_collection(placed, &["create"], &steps, None);
        self.on_object(placed, &["patch"], &steps, Some(Four));
        self.on_object(placed, &["patch"], &changes, None);
        if options.replaces {
            self.on_object(placed, &["update"], &changes, None);
        }
        if !is_kept {
            self.on_object(placed, &["delete"], &[Uninstall], None);
        }
        if options.cleans_up {
            self.on_object(placed, &["delete"], &changes, None);
        }
        self.for_waiting(placed);
        steps
    }

    pub(super) fn for_waiting(&mut self, placed: &Placed) {
        self.on_collection(placed, &["list", "watch"], &[Wait], Some(Four));
        let children = match (placed.object.group.as_str(), placed.object.kind.as_str()) {
            ("apps", "Deployment") => Some(("apps", "replicasets", None)),
            ("apps", "ReplicaSet") => Some(("", "pods", None)),
            ("apps", "StatefulSet") => Some(("", "pods", Some(Four))),
            ("", "ReplicationController") => Some(("", "pods", Some(Three))),
            _ => None,
        };
        if let Some((group, resource, only)) = children {
            self.add(Right::new("list", group, resource, &placed.target.namespace), &[Wait], &placed.template, only);
        }
    }

    /// `deletes` is true for a release's whole life, in which every delete policy applies at some time. A single
    /// successful run may delete nothing.
    pub(super) fn for_hook(&mut self, placed: &Placed, hook: &Hook, steps: Vec<Step>, deletes: bool) -> Vec<Step> {
        self.on_collection(placed, &["create"], &steps, None);
        self.on_object(placed, &["patch"], &steps, Some(Four));
        self.on_collection(placed, &["list", "watch"], &steps, Some(Four));
        // Helm never deletes a definition, whatever its policy is.
        if deletes && !matches!(placed.object.content, Content::Definition { .. }) {
            self.on_object(placed, &["delete"], &steps, None);
            self.on_object(placed, &["get"], &steps, Some(Three));
        }
        if matches!(placed.object.kind.as_str(), "Job" | "Pod") {
            for verb in ["list", "watch"] {
                // With `generateName` there is no name to pin this to.
                let right = Right { verb: verb.to_owned(), ..placed.target.clone() };
                self.add(right, &steps, &placed.template, Some(Three));
            }
            for (verb, resource) in [("list", "pods"), ("get", "pods/log")].into_iter().filter(|_| hook.shows_logs) {
                self.add(Right::new(verb, "", resource, &placed.target.namespace), &steps, &placed.template, None);
            }
        }
        steps
    }

    fn for_definition(&mut self, placed: &Placed) -> Vec<Step> {
        self.on_collection(placed, &["create"], &[Crds], None);
        self.on_object(placed, &["get"], &[Crds], Some(Three));
        self.on_object(placed, &["patch"], &[Crds], Some(Four));
        self.on_collection(placed, &["list", "watch"], &[Crds], Some(Four));
        vec![Crds]
    }

    /// Helm does not keep a generated name, so it never asks for such an object again.
    pub(super) fn on_object(&mut self, placed: &Placed, verbs: &[&str], steps: &[Step], only: Option<HelmVersion>) {
        for &verb in verbs.iter().filter(|_| !placed.object.name.is_empty()) {
            self.add(Right { verb: verb.to_owned(), ..placed.target.clone() }, steps, &placed.template, only);
        }
    }

    pub(super) fn on_collection(&mut self, placed: &Placed, verbs: &[&str], steps: &[Step], only: Option<HelmVersion>) {
        for &verb in verbs {
            self.add(Right { verb: verb.to_owned(), ..placed.target.clone() }.named(""), steps, &placed.template, only);
        }
    }

    /// Adds what `lookup` read while Helm rendered for a step.
    pub(crate) fn add_lookups(&mut self, lookups: &BTreeSet<Right>, step: Step) {
        lookups.iter().for_each(|right| self.add(right.clone(), &[step], LOOKUP, None));
    }

    pub(super) fn add(&mut self, right: Right, steps: &[Step], template: &str, only: Option<HelmVersion>) {
        if !steps.is_empty() {
            self.requests.entry(right).or_default().extend(reasons(steps, template, only));
        }
    }
}

fn list_definitions() -> Right {
    Right::new("list", "apiextensions.k8s.io", "customresourcedefinitions", "")
}

fn reasons(steps: &[Step], template: &str, only: Option<HelmVersion>) -> impl Iterator<Item = Reason> {
    steps.iter().map(move |&step| Reason { step, template: template.to_owned(), only })
}

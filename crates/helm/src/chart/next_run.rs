//! The requests that the next `helm upgrade --install` makes if it succeeds.
//!
//! [`Release::needs`] errs towards too much, so that its yes holds for a release's whole life. `deploy` must not refuse
//! what plain Helm would deploy, so this leaves out whatever the run can do without.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::Resource;
use keelgate_access::rbac::Right;

use super::kinds::Kinds;
use super::lifecycle::{Placed, Release};
use super::manifest::{ChartObject, Handling};
use super::needs::HelmVersion::{self, Four, Three};
use super::needs::Needs;
use super::needs::Step::{self, Crds, Hooks, Install, Upgrade};

/// What is known of the next run, with the user's own Helm and flags.
pub(crate) struct Run {
    pub(crate) is_upgrade: bool,
    /// Whether it writes with server-side apply, as Helm 4 does unless told otherwise.
    pub(crate) applies_on_server: bool,
    /// The version of Helm whose way of waiting is used. With `--wait=legacy`, Helm 4 waits as Helm 3 does.
    pub(crate) wait_strategy: HelmVersion,
    /// `--wait`, or a flag that implies it.
    pub(crate) waits: bool,
    /// Whether it deletes an old record to stay within `--history-max`.
    pub(crate) prunes: bool,
    /// The objects that are known to be in the cluster, with no verb.
    pub(crate) existing: BTreeSet<Right>,
}

impl Run {
    pub(crate) fn action(&self) -> &'static str {
        if self.is_upgrade { "upgrade" } else { "install" }
    }

    pub(crate) fn step(&self) -> Step {
        if self.is_upgrade { Upgrade } else { Install }
    }
}

impl Release<'_> {
    /// `self.manifest` must be what that run renders, and the first of `self.previous` what it starts from.
    pub(crate) fn needs_of(&self, run: &Run, resources: &[Resource]) -> Needs {
        let (mut needs, kinds) = (Needs::default(), self.kinds(resources));
        self.add_own_needs(&mut needs);
        // An object that exists is patched without the right to create it, and that goes for the namespace too.
        let namespace = Right::new("", "", "namespaces", "").named(self.namespace);
        let patches_namespace = run.applies_on_server && run.existing.contains(&namespace);
        needs.requests.retain(|right, _| match (right.resource.as_str(), right.verb.as_str()) {
            ("namespaces", "create") => !patches_namespace,
            (_, "get" | "delete") => run.prunes,
            _ => true,
        });

        let mut former = self.former_objects(&kinds);
        for object in self.manifest.objects.iter().filter(|object| object.is_part_of(run.action())) {
            if matches!(object.handling, Handling::Hook(_)) && self.options.skips_hooks {
                continue;
            }
            let placed = self.place(object, object.template.clone(), &kinds, &mut needs);
            let exists = run.existing.contains(&placed.target);
            // Kubernetes checks a policy's parameters again only if their kind changes.
            let former_kind = former.get(&placed.target).and_then(|former| former.parameter_kind());
            let keeps_parameters = exists && former_kind.is_some() && former_kind == object.parameter_kind();
            let steps = match &object.handling {
                Handling::InstalledOnce => needs.for_next_definition(&placed, run, exists),
                Handling::Hook(hook) => {
                    let deletes = hook.has_policy("before-hook-creation") || hook.has_policy("hook-succeeded");
                    needs.for_hook(&placed, hook, vec![Hooks], deletes)
                }
                Handling::Managed { .. } => {
                    let is_same = former.remove(&placed.target).is_some_and(|former| former.body == object.body);
                    needs.for_next_object(&placed, run, exists, is_same, self.options.replaces)
                }
            };
            self.add_grant(&mut needs, &placed, self.manifest, &steps, Some(run.action()));
            if !keeps_parameters {
                needs.for_parameters(&placed, self.manifest, &kinds, &steps, Some(run.action()));
            }
        }
        for (object, (revision, _)) in former.into_values().zip(self.previous.iter().take(1).cycle()) {
            let placed = self.place(object, format!("{} (revision {revision})", object.template), &kinds, &mut needs);
            // Helm orphans a dropped object that it may not read, and Helm 3 one that it may not delete.
            needs.on_object(&placed, &["get"], &[Upgrade], None);
            if matches!(object.handling, Handling::Managed { is_kept: false }) {
                needs.on_object(&placed, &["delete"], &[Upgrade], None);
            }
        }

        self.add_validation(&mut needs, self.manifest, |handling| match handling {
            Handling::Hook(hook) if !hook.runs_on(run.action()) => Vec::new(),
            _ => vec![run.step()],
        });

        needs.keep_only(run);
        needs
    }

    fn former_objects(&self, kinds: &Kinds) -> BTreeMap<Right, &ChartObject> {
        let objects = self.previous.iter().take(1).flat_map(|(_, manifest)| &manifest.objects);
        objects.filter(|it| it.is_managed()).map(|it| (kinds.target(it, self.namespace), it)).collect()
    }
}

/// Each `for_` method gives the steps that change the object.
impl Needs {
    fn for_next_object(
        &mut self,
        placed: &Placed,
        run: &Run,
        exists: bool,
        is_same: bool,
        replaces: bool,
    ) -> Vec<Step> {
        let steps = [run.step()];
        self.on_object(placed, &["get"], &steps, None);
        self.for_waiting(placed);
        if !exists {
            self.for_creation(placed, run, &steps);
        } else if replaces {
            self.on_object(placed, &["update"], &steps, None);
        } else if run.applies_on_server || !is_same {
            // Without server-side apply, Helm sends no patch that would be empty.
            self.on_object(placed, &["patch"], &steps, None);
        }
        // Kubernetes does not check for escalation when a write changes nothing.
        if exists && is_same { Vec::new() } else { steps.into() }
    }

    fn for_next_definition(&mut self, placed: &Placed, run: &Run, exists: bool) -> Vec<Step> {
        if exists && run.applies_on_server {
            self.on_object(placed, &["patch"], &[Crds], None);
        } else {
            // A POST is sent without a look first, so it takes the right even for a definition that exists.
            self.for_creation(placed, run, &[Crds]);
        }
        if !exists || run.applies_on_server {
            self.on_object(placed, &["get"], &[Crds], Some(Three));
        }
        if run.waits {
            self.on_collection(placed, &["list", "watch"], &[Crds], Some(Four));
        }
        vec![Crds]
    }

    /// Server-side apply has the name in its URL, so there even the right to create can be pinned to it.
    fn for_creation(&mut self, placed: &Placed, run: &Run, steps: &[Step]) {
        if run.applies_on_server && !placed.object.name.is_empty() {
            self.on_object(placed, &["create", "patch"], steps, None);
        } else {
            self.on_collection(placed, &["create"], steps, None);
        }
    }

    /// Drops what only another step or another Helm needs.
    fn keep_only(&mut self, run: &Run) {
        let writer = if run.applies_on_server { Four } else { Three };
        self.requests.retain(|right, reasons| {
            let helm = if right.verb == "patch" { writer } else { run.wait_strategy };
            reasons.retain(|reason| {
                let is_taken = match reason.step {
                    Step::Wait => run.waits,
                    step => [run.step(), Crds, Hooks].contains(&step),
                };
                is_taken && reason.only.is_none_or(|only| only == helm)
            });
            !reasons.is_empty()
        });
    }
}

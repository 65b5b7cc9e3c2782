//! What stops Helm even if it has every right.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::Resource;
use keelgate_access::rbac::Right;

use crate::chart::{ChartObject, Handling, Kinds, Manifest, Run};
use crate::invocation::Invocation;
use crate::ownership::{self, Presence};
use crate::render::Rendering;

pub(crate) struct Obstacles<'a> {
    pub(crate) invocation: &'a Invocation,
    /// The cluster's types, and Kubernetes' own.
    pub(crate) resources: &'a [Resource],
    /// Each `GROUP/VERSION` and `GROUP/VERSION/KIND` that the cluster serves outside the core group.
    pub(crate) api_versions: &'a [String],
    /// Every rendering together.
    pub(crate) chart: &'a Manifest,
    pub(crate) previous: &'a [(u32, Manifest)],
}

impl Obstacles<'_> {
    /// The kinds that a run needs at a version, or at a time, at which the cluster does not serve them. The hooks of
    /// `actions` are looked at too, which a dry run does not do.
    pub(crate) fn unserved(&self, rendering: &Rendering, actions: &[&str]) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for served in &rendering.unserved {
            let (api_version, kind) = (served.api_version(), &served.resource.kind);
            let is_one = |object: &&ChartObject| object.api_version == api_version && object.kind == *kind;
            let mut former = self.previous.iter().filter(|(_, manifest)| manifest.objects.iter().any(|it| is_one(&it)));
            found.extend(match (rendering.manifest.objects.iter().find(is_one), former.next()) {
                (Some(object), _) => self.explain(object),
                (None, Some((revision, _))) => Some(format!(
                    "revision {revision} has a {kind} of {api_version}, which the cluster no longer serves, so Helm \
                     will not upgrade it; the helm-mapkubeapis plugin rewrites the record"
                )),
                (None, None) => Some(format!(
                    "the chart calls `lookup` for {kind} of {api_version}, which the cluster does not serve"
                )),
            });
        }
        for object in rendering.manifest.objects.iter().filter(|_| !self.invocation.options.skips_hooks) {
            let Handling::Hook(hook) = &object.handling else { continue };
            let is_defined_in_time = |action: &str| {
                definitions_of(object, &rendering.manifest).any(|definition| {
                    !definition.is_managed() || !hook.runs_before(action) || !matches!(action, "install" | "upgrade")
                })
            };
            if !self.is_served(object) && actions.iter().any(|it| hook.runs_on(it) && !is_defined_in_time(it)) {
                found.extend(self.explain(object));
            }
        }
        found
    }

    /// The objects that Helm will not take over or create again, and the namespaces that its objects lack.
    pub(crate) fn in_cluster(
        &self,
        next: &Rendering,
        run: &Run,
        present: &BTreeMap<Right, Presence>,
    ) -> BTreeSet<String> {
        let Invocation { release, namespace, options, flags, .. } = self.invocation;
        let kinds = Kinds::new(self.resources, [self.chart]);
        let target = |object| kinds.target(object, namespace);
        let action = run.action();
        let former = self.previous.iter().take(1).flat_map(|(_, manifest)| &manifest.objects);
        let former: BTreeSet<Right> = former.filter(|it| it.is_managed()).map(target).collect();
        let is_written = |it: &&ChartObject| {
            it.is_part_of(action) && !(options.skips_hooks && matches!(it.handling, Handling::Hook(_)))
        };
        let written: Vec<_> = next.manifest.objects.iter().filter(is_written).map(|it| (it, target(it))).collect();
        let is_absent = |name: &str| matches!(present.get(&namespace_object(name)), Some(Presence::Absent));

        let mut found = BTreeSet::new();
        if is_absent(namespace) && !options.creates_namespace {
            found.insert(format!("there is no namespace {namespace}; create it, or give Helm --create-namespace"));
        }
        for (position, (object, target)) in written.iter().enumerate() {
            let (ChartObject { template, kind, name, .. }, within) = (object, &target.namespace);
            if within != namespace && is_absent(within) {
                let makers = written.iter().enumerate().filter(|(_, (_, made))| *made == namespace_object(within));
                let in_time: Vec<bool> =
                    makers.map(|(at, (maker, _))| maker.exists_before(object, Some(action), at < position)).collect();
                if in_time.is_empty() {
                    found.insert(format!("there is no namespace {within}, which {template} uses; create it"));
                } else if !in_time.contains(&true) {
                    found.insert(format!(
                        "there is no namespace {within} at the time when Helm writes {template}; \
                         take the Namespace out of the chart and create it first"
                    ));
                }
            }
            let Some(Presence::Present(live)) = present.get(target) else { continue };
            match &object.handling {
                Handling::Managed { .. } if former.contains(target) || flags.is_on("take-ownership") => {}
                Handling::Managed { .. } if !ownership::is_owned(live, self.invocation) => {
                    found.insert(format!(
                        "{kind} {name:?} of {template} exists and does not belong to release {release}; \
                         delete it, or give Helm --take-ownership"
                    ));
                }
                // Server-side apply writes over what is there, where a POST fails.
                Handling::Hook(_) if !object.is_replaced_hook() && !run.applies_on_server => {
                    let advice = match kind.as_str() {
                        "CustomResourceDefinition" => "move it to crds/",
                        _ => "delete it, or add before-hook-creation to its helm.sh/hook-delete-policy",
                    };
                    found.insert(format!(
                        "{kind} {name:?} of {template} exists, and Helm does not delete this hook before it creates \
                         it; {advice}"
                    ));
                }
                _ => {}
            }
        }
        found
    }

    fn is_served(&self, ChartObject { api_version, group, kind, .. }: &ChartObject) -> bool {
        if group.is_empty() {
            return api_version == "v1";
        }
        // An old server lists its versions without their kinds.
        let prefix = format!("{api_version}/");
        let kinds: Vec<&str> = self.api_versions.iter().filter_map(|listed| listed.strip_prefix(&prefix)).collect();
        kinds.contains(&kind.as_str()) || (kinds.is_empty() && self.api_versions.contains(api_version))
    }

    /// None for a kind that nothing defines, which is among the needs' unknown kinds.
    fn explain(&self, object: &ChartObject) -> Option<String> {
        let ChartObject { template, api_version, group, kind, .. } = object;
        let advice = match definitions_of(object, self.chart).next() {
            Some(ChartObject { handling: Handling::InstalledOnce, template, .. }) => {
                format!(": Helm installs {template} only with a new release, so apply it yourself")
            }
            Some(ChartObject { template, .. }) => {
                format!(": Helm needs it before it gets to {template}, so move that CRD to crds/ or install it first")
            }
            None if Kinds::new(self.resources, [self.chart]).knows(group, kind) => String::new(),
            None => return None,
        };
        Some(format!("the cluster does not serve {kind} of {api_version}, which {template} uses{advice}"))
    }
}

pub(crate) fn namespace_object(name: &str) -> Right {
    Right::new("", "", "namespaces", "").named(name)
}

/// The CRDs of a manifest that serve an object's kind at its version.
fn definitions_of<'m>(object: &ChartObject, manifest: &'m Manifest) -> impl Iterator<Item = &'m ChartObject> {
    let serving = manifest.definitions().filter(|(_, Resource { group, kind, .. }, versions)| {
        *kind == object.kind && versions.iter().any(|version| object.api_version == format!("{group}/{version}"))
    });
    serving.map(|(definition, ..)| definition)
}

//! Has Helm render a chart as it really will: for the next run, for the revision after it, and for a new install.

mod crds;
mod dry_run;
mod names;
pub(crate) mod offline;

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use keelgate_access::Resource;
use keelgate_access::rbac::Right;
use keelgate_cluster::Cluster;
use serde_json::{Value, json};

use crate::chart::{ChartObject, Handling, HelmVersion, Kinds, Manifest};
use crate::error::HelmError;
use crate::invocation::Invocation;
use crate::stand_in::{ClusterView, ServedKind, overlay};
use crate::{ownership, records};

pub(crate) struct Renderer<'a> {
    pub(crate) invocation: &'a Invocation,
    pub(crate) cluster: Option<&'a Cluster>,
    pub(crate) helm: HelmVersion,
    /// The cluster's types, and Kubernetes' own.
    pub(crate) resources: &'a [Resource],
    /// The values of the revision that an upgrade starts from, which Helm's errors may quote.
    pub(crate) stored_values: &'a Value,
}

/// What one dry run showed.
#[derive(Default)]
pub(crate) struct Rendering {
    pub(crate) manifest: Manifest,
    /// The release as Helm would store it.
    pub(crate) release: Value,
    /// Helm's words, with secrets hidden, if it rendered nothing.
    pub(crate) failure: Option<String>,
    /// What `lookup` read.
    pub(crate) lookups: BTreeSet<Right>,
    /// Those of the lookups that the cluster refused.
    pub(crate) refused: BTreeSet<Right>,
    /// The kinds that Helm needed and did not find. It was then run again with them, to see the rest.
    pub(crate) unserved: Vec<ServedKind>,
}

pub(crate) struct Renderings {
    /// What the next `helm upgrade --install` applies.
    pub(crate) next: Rendering,
    /// The upgrade after that. None if the next run does not render.
    pub(crate) following: Option<Rendering>,
    /// An install from nothing, if the next run is not one.
    pub(crate) fresh_install: Option<Rendering>,
}

/// Which time a template's `now` gives.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Local,
    /// A time zone in which it is another day, which reveals names that contain the date or the hour.
    Far,
}

impl Rendering {
    pub(crate) fn is_upgrade(&self) -> bool {
        self.release.get("version").and_then(Value::as_u64) > Some(1)
    }
}

impl Renderings {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Rendering> {
        [&self.next].into_iter().chain(&self.following).chain(&self.fresh_install)
    }
}

impl Renderer<'_> {
    /// `view` is the cluster as it is. `installs` says whether the release is new there.
    pub(crate) async fn render(&self, mut view: ClusterView, installs: bool) -> Result<Renderings, HelmError> {
        let crds = if installs { self.crds(&view, None).await? } else { Manifest::default() };
        self.install_into(&mut view, &crds, "install");
        let mut next = self.dry_run(&view, None, Clock::Local).await?;
        next.manifest.extend(crds);
        if next.failure.is_some() {
            return Ok(Renderings { next, following: None, fresh_install: None });
        }

        let (following, fresh_install) =
            tokio::try_join!(self.following(&view, &next), self.fresh_install(&view, &next))?;
        if next.has_names_beyond(&following) {
            next.unpin_names_that_differ(&self.dry_run(&view, None, Clock::Far).await?);
        }
        Ok(Renderings { next, following: Some(following), fresh_install })
    }

    /// Renders the upgrade after the next run. A new name in it is rendered once more, to tell one that contains the
    /// revision from one that is merely new.
    async fn following(&self, view: &ClusterView, next: &Rendering) -> Result<Rendering, HelmError> {
        let view = self.after(view, next);
        next.let_time_pass().await;
        let mut following = self.dry_run(&view, None, Clock::Far).await?;
        if following.failure.is_none() && following.has_names_beyond(next) {
            following.let_time_pass().await;
            following.unpin_names_that_differ(&self.dry_run(&self.after(&view, &following), None, Clock::Local).await?);
        }
        Ok(following)
    }

    /// Renders an install from nothing. It is given the values that the upgrade ends up with, since the user's flags
    /// may rely on `--reuse-values`.
    async fn fresh_install(&self, view: &ClusterView, next: &Rendering) -> Result<Option<Rendering>, HelmError> {
        if !next.is_upgrade() {
            return Ok(None);
        }
        let values = next.release.get("config").filter(|values| values.is_object());
        let mut view = ClusterView { records: Some(Vec::new()), ..view.clone() };
        let crds = self.crds(&view, values).await?;
        self.install_into(&mut view, &crds, "install");
        let mut fresh_install = self.dry_run(&view, values, Clock::Local).await?;
        if fresh_install.failure.is_none() && fresh_install.has_names_beyond(next) {
            fresh_install.let_time_pass().await;
            fresh_install.unpin_names_that_differ(&self.dry_run(&view, values, Clock::Far).await?);
        }
        fresh_install.manifest.extend(crds);
        Ok(Some(fresh_install))
    }

    /// The cluster as it will be once a rendering has been deployed.
    fn after(&self, view: &ClusterView, rendering: &Rendering) -> ClusterView {
        let mut view = ClusterView { records: Some(vec![records::as_deployed(&rendering.release)]), ..view.clone() };
        view.kinds.extend(rendering.unserved.iter().cloned());
        self.install_into(&mut view, &rendering.manifest, if rendering.is_upgrade() { "upgrade" } else { "install" });
        view
    }

    /// Adds the objects that an action leaves in the cluster, and the kinds that those define.
    fn install_into(&self, view: &mut ClusterView, manifest: &Manifest, action: &str) {
        let is_left = |object: &ChartObject| match &object.handling {
            Handling::Hook(hook) if hook.has_policy("hook-succeeded") && object.kind != "CustomResourceDefinition" => {
                false
            }
            Handling::Hook(_) if self.invocation.options.skips_hooks => false,
            _ => object.is_part_of(action) && !object.name.is_empty(),
        };
        for (_, resource, versions) in manifest.definitions().filter(|(object, ..)| is_left(object)) {
            let served = |version: &String| ServedKind { resource: resource.clone(), version: version.clone() };
            view.kinds.extend(versions.iter().map(served));
        }
        let known = self.resources_in(view);
        let kinds = Kinds::new(&known, []);
        for object in manifest.objects.iter().filter(|object| is_left(object)) {
            let target = kinds.target(object, &self.invocation.namespace);
            let stored = self.as_stored(object, &target);
            view.objects.insert(target, stored);
        }
    }

    fn resources_in(&self, view: &ClusterView) -> Vec<Resource> {
        view.kinds.iter().map(|kind| &kind.resource).chain(self.resources).cloned().collect()
    }

    /// The object with those changes by Helm and the server that a `lookup` is likely to rely on.
    fn as_stored(&self, object: &ChartObject, target: &Right) -> Value {
        let mut stored = object.body.clone();
        if !target.namespace.is_empty() {
            overlay(&mut stored, &json!({"metadata": {"namespace": target.namespace}}));
        }
        if object.is_managed() {
            overlay(&mut stored, &ownership::marks(self.invocation));
        }
        let is_secret = object.group.is_empty() && object.kind == "Secret";
        let plain = stored.as_object_mut().filter(|_| is_secret).and_then(|fields| fields.remove("stringData"));
        for (key, text) in plain.iter().filter_map(Value::as_object).flatten() {
            overlay(&mut stored, &json!({"data": {key: BASE64_STANDARD.encode(text.as_str().unwrap_or_default())}}));
        }
        stored
    }
}

//! Compares a rendering with the earlier ones, and reports what differs as unread.

use std::collections::HashSet;

use keelgate_document::{Bearing, Digest, GrantLimits, Location, Unread};
use serde_json::json;

use super::Trials;
use crate::repository::chart::objects::{Rendered, is_rbac, limits_of};
use crate::repository::chart::prepared::Prepared;
use crate::repository::job::unread;
use crate::repository::manifest::{Manifest, text_at};
use crate::repository::programs::Failure;

impl Trials<'_> {
    /// Reports the whole chart, for a template whose output no rendering settles.
    pub(super) fn add_unsettled(&mut self, location: Location) {
        let Prepared { release, staging, .. } = self.prepared;
        self.found.push(unread(
            "the chart",
            location,
            depends_on_cluster("may make other RBAC or workloads"),
            staging.digest(release),
        ));
    }

    /// Reports the objects that no earlier rendering had. `is_exact` says that no made-up value went into them.
    pub(super) fn add(&mut self, objects: &[Rendered], is_exact: bool) {
        let release = self.prepared.release;
        let post_renderers = &release.post_renderers;
        for rendered @ Rendered { object, .. } in objects {
            let known = self.seen.len();
            self.seen.extend(&rendered.digests);
            let (leads_further, as_named) = (self.seen.len() > known, rendered.digest_with_name());
            let is_new_name = as_named.is_some_and(|it| self.seen.insert(it));
            if !leads_further {
                let is_placed = (is_exact || object.namespace == release.namespace) && post_renderers.is_empty();
                self.found.extend(as_named.filter(|_| is_new_name).map(|digest| Unread {
                    bearing: Bearing::WorkloadName(is_placed.then(|| object.namespace.clone())),
                    ..as_unread(object, "is made in this form", digest)
                }));
                continue;
            }
            // A binding also changes with its role: by its digest if the chart makes that, and else by its bearing.
            let [kind, name] = ["/roleRef/kind", "/roleRef/name"].map(|pointer| text_at(&object.json, pointer));
            let roles = objects.iter().filter(|it| (Some(&*it.object.kind), Some(&*it.object.name)) == (kind, name));
            let patches = Digest::of([json!(post_renderers).to_string()]);
            let digest = Digest::of(roles.chain([rendered]).flat_map(|it| &it.digests).chain([&patches]));
            let limits = GrantLimits {
                cluster_role: name.filter(|_| kind == Some("ClusterRole")).map(str::to_owned),
                namespaced_role: name.filter(|_| kind == Some("Role")).map(str::to_owned),
                ..if is_exact && post_renderers.is_empty() { limits_of(object) } else { GrantLimits::default() }
            };
            let bearing = if is_rbac(object) { Bearing::Grants(limits) } else { rendered.bearing.clone() };
            self.found.push(Unread { bearing, ..as_unread(object, "is made in this form", digest) });
        }
        self.add_left_out(objects);
    }

    /// Reports what restricts access in the plain rendering, and is missing from this one.
    fn add_left_out(&mut self, objects: &[Rendered]) {
        let names: HashSet<String> = objects.iter().map(|it| it.object.describe()).collect();
        for Rendered { object, bearing, .. } in self.plain.iter().filter(|it| it.restricts()) {
            let digest = Digest::of(["left out", &object.describe()]);
            if !names.contains(&object.describe()) && self.seen.insert(digest) {
                self.found.push(Unread { bearing: bearing.clone(), ..as_unread(object, "is left out", digest) });
            }
        }
    }
}

fn as_unread(object: &Manifest, start: &str, digest: Digest) -> Unread {
    let is_cluster_wide = ["Cluster", "Namespace", "Validating", "IAM"].iter().any(|it| object.kind.starts_with(it));
    let what = if is_cluster_wide { format!("{} {}", object.kind, object.name) } else { object.describe() };
    unread(what, object.location.clone(), depends_on_cluster(start), digest)
}

fn depends_on_cluster(start: &str) -> Failure {
    Failure {
        message: format!("{start} where `lookup`, `.Capabilities` or `.Release` differ from those of `helm template`"),
        fix: "render it against the cluster, add that with -f and --exclude the chart, or accept it with --ignore unread-input",
    }
}

//! Renders a chart with no cluster, with the Kubernetes version and the API versions that are built into Helm.

use std::collections::BTreeSet;

use keelgate_access::Resource;
use keelgate_access::rbac::Right;

use super::{Renderer, Renderings};
use crate::chart::{ChartObject, Handling, Manifest};
use crate::error::HelmError;
use crate::flags::Purpose;
use crate::invocation::Invocation;
use crate::stand_in::{ClusterView, ServedKind};

/// Well below the longest argument that a program may be given.
const MAX_VERSIONS_PER_FLAG: usize = 200;

pub(crate) struct Offline {
    /// An install and an upgrade together.
    pub(crate) manifest: Manifest,
    /// What `lookup` asks for while it finds nothing but the chart's own objects.
    pub(crate) lookups: BTreeSet<Right>,
    /// Helm's words, if the upgrade did not render.
    pub(crate) upgrade_failure: Option<String>,
    /// Helm's words, if the chart did not render against the made-up cluster.
    pub(crate) dry_run_failure: Option<String>,
}

pub(crate) async fn render(renderer: &Renderer<'_>) -> Result<Offline, HelmError> {
    let invocation = renderer.invocation;
    let mut manifest = template(invocation, &[], false).await?;
    let early = early_api_versions(&manifest);
    if !early.is_empty() {
        manifest.extend(template(invocation, &early, false).await?);
    }
    let mut upgrade_failure = match template(invocation, &early, true).await {
        Ok(upgrade) => {
            manifest.extend(upgrade);
            None
        }
        Err(HelmError::Failed { words, .. }) => Some(words),
        Err(error) => return Err(error),
    };

    // `helm template` always renders revision 1 and makes no lookups. A made-up cluster shows both, but only those are
    // taken from it: its API versions are a guess, which the user's --api-versions must be able to replace.
    let built_in = |resource: &Resource| ServedKind { resource: resource.clone(), version: "v1".into() };
    let kinds = renderer.resources.iter().filter(|resource| !resource.kind.is_empty()).map(built_in).collect();
    let made_up: Renderings =
        renderer.render(ClusterView { kinds, records: Some(Vec::new()), ..ClusterView::default() }, true).await?;
    let objects = made_up.all().flat_map(|rendering| &rendering.manifest.objects);
    manifest.objects.extend(objects.filter(|object| object.name_changes).cloned());
    // An upgrade may insist that `lookup` finds what the install made, and then renders only there.
    if let Some(following) = made_up.following.as_ref().filter(|it| it.failure.is_none() && upgrade_failure.is_some()) {
        let installed = &made_up.next.manifest.objects;
        let is_new = |object: &&ChartObject| installed.iter().all(|other| other.body != object.body);
        manifest.objects.extend(following.manifest.objects.iter().filter(is_new).cloned());
        upgrade_failure = None;
    }
    let lookups = made_up.all().flat_map(|rendering| rendering.lookups.iter().cloned()).collect();
    Ok(Offline { manifest, lookups, upgrade_failure, dry_run_failure: made_up.next.failure })
}

/// What `crds/` adds to `.Capabilities.APIVersions`: Helm installs that folder before it renders.
fn early_api_versions(manifest: &Manifest) -> Vec<String> {
    let mut found = Vec::new();
    for (object, Resource { group, kind, .. }, versions) in manifest.definitions() {
        for version in versions.iter().filter(|_| matches!(object.handling, Handling::InstalledOnce)) {
            found.extend([format!("{group}/{version}/{kind}"), format!("{group}/{version}")]);
        }
    }
    found
}

async fn template(invocation: &Invocation, api_versions: &[String], is_upgrade: bool) -> Result<Manifest, HelmError> {
    let mut words = vec!["template".to_owned(), format!("--is-upgrade={is_upgrade}")];
    words.push(format!("--include-crds={}", !invocation.flags.is_on("skip-crds")));
    words.extend(api_versions.chunks(MAX_VERSIONS_PER_FLAG).map(|some| format!("-a={}", some.join(","))));
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let prepared = invocation.prepare(invocation.quiet_helm(), &words, Purpose::Template, None)?;
    let output = invocation.output_of("template", prepared).await?;
    read_templates(&output, invocation.flags.value("post-renderer").is_some())
}

/// Helm reports its downloads first. Only a post-renderer's documents may start without a marker.
pub(super) fn read_templates(output: &str, is_post_rendered: bool) -> Result<Manifest, HelmError> {
    let has_preamble = !output.starts_with("---\n") && !is_post_rendered;
    let documents = output.find("\n---\n").filter(|_| has_preamble).and_then(|start| output.get(start..));
    Ok(Manifest::read(documents.unwrap_or(output))?)
}

//! Gathers what a release's needs depend on: the cluster's types, the earlier revisions and the rendered chart.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::rbac::Right;
use keelgate_access::{Resource, Resources};
use keelgate_cluster::{Cluster, ClusterError, Overrides};
use keelgate_document::with_causes;
use keelgate_files::variable;
use serde_json::Value;

use crate::chart::{Handling, HelmVersion, Kinds, Manifest, Needs, Release, Run, Step, Storage};
use crate::error::HelmError;
use crate::invocation::Invocation;
use crate::lookups;
use crate::obstacles::{Obstacles, namespace_object};
use crate::ownership::{self, Presence};
use crate::records::History;
use crate::render::{Renderer, Rendering, offline};
use crate::stand_in::ClusterView;

const WITHOUT_CLUSTER: &str = "so installed CRDs and the release's earlier revisions are not counted";
/// Helm's default for `--history-max`.
const DEFAULT_MAX_HISTORY: usize = 10;

/// What a release needs, and what else is in its way.
#[derive(Default)]
pub struct Survey {
    /// For the release's whole life, with either version of Helm.
    pub needs: Needs,
    /// What would stop Helm at some time even with every right.
    pub obstacles: BTreeSet<String>,
    /// The release's records before the run.
    pub history: History,
    /// The cluster's words, if it would not show the release's records.
    pub history_refusal: Option<String>,
    /// The reads of `lookup` that the cluster refused. What depends on them is missing from the needs.
    pub refused_lookups: BTreeSet<Right>,
    /// Whether the upgrade after the next run did not render, so that what only it makes is missing from the needs.
    pub is_upgrade_unseen: bool,
    /// The needs and obstacles of the next run alone. It is empty with no cluster.
    pub(crate) next_run: NextRun,
}

#[derive(Default)]
pub(crate) struct NextRun {
    pub(crate) is_upgrade: bool,
    pub(crate) needs: Needs,
    pub(crate) obstacles: BTreeSet<String>,
    pub(crate) lookups: BTreeSet<Right>,
    /// The names of the Secrets that the release's records list as hooks.
    pub(crate) hook_secrets: BTreeSet<String>,
}

impl Survey {
    /// Surveys a release without a cluster. Only the built-in types and the chart's own are known, and the release is
    /// taken to be new.
    pub async fn offline(invocation: &Invocation) -> Result<Self, HelmError> {
        let (helm, known) = (invocation.helm_version().await?, Resources::new(Vec::new()).map_err(HelmError::BuiltIn)?);
        let renderer =
            Renderer { invocation, cluster: None, helm, resources: known.all(), stored_values: &Value::Null };
        let rendered = offline::render(&renderer).await?;
        let mut needs = release(invocation, &rendered.manifest, &[]).needs(known.all());
        needs.add_lookups(&rendered.lookups, Step::Install);
        needs.remarks.extend(rendered.upgrade_failure.iter().map(|words| left_out("an upgrade", words)));
        needs.remarks.extend(rendered.dry_run_failure.iter().map(|words| {
            format!("names that change and later lookups are left out, as a dry run failed: {}", one_line(words))
        }));
        needs.remarks.extend(lookups::remark(&invocation.chart));
        Ok(Self { needs, is_upgrade_unseen: rendered.upgrade_failure.is_some(), ..Self::default() })
    }

    /// A cluster that was named must answer. One that merely is the default may be absent, which the remarks then say.
    pub async fn take_with_any_cluster(invocation: &Invocation) -> Result<(Self, Vec<String>), HelmError> {
        let Invocation { choice, overrides, .. } = invocation;
        let is_named = choice.kubeconfig.is_some() || choice.context.is_some() || *overrides != Overrides::default();
        let attempt = async { Self::take(invocation, &invocation.connect().await?).await };
        let error: ClusterError = match attempt.await {
            Err(HelmError::Cluster(error)) if !is_named => error,
            result => return Ok((result?, Vec::new())),
        };
        let remark = match error.is_unconfigured() {
            true => format!("no cluster is set up, {WITHOUT_CLUSTER}"),
            false => format!("the cluster did not answer ({}), {WITHOUT_CLUSTER}", with_causes(&error)),
        };
        Ok((Self::offline(invocation).await?, vec![remark]))
    }

    /// Surveys a release on a cluster, from which it only reads.
    pub async fn take(invocation: &Invocation, cluster: &Cluster) -> Result<Self, HelmError> {
        let discovery = async { Ok(tokio::try_join!(cluster.api_versions(), cluster.resources())?) };
        let ((api_versions, served), helm) = tokio::try_join!(discovery, invocation.helm_version())?;
        let known = Resources::new(served.unwrap_or_default()).map_err(HelmError::BuiltIn)?;
        let (mut survey, resources) = (Self::default(), known.all());
        match History::read(cluster, invocation).await {
            Ok(history) => survey.history = history,
            Err(error) => survey.history_refusal = Some(error.refusal().map(str::to_owned).ok_or(error)?),
        }
        let (previous, stored_values) = survey.history.revisions_in_cluster()?;

        let records = match survey.history_refusal {
            Some(_) => Some(Vec::new()),
            None => survey.history.without_what_is_stuck(invocation)?,
        };
        let installs = records.as_ref().map_or(previous.is_empty(), Vec::is_empty);
        let renderer = Renderer { invocation, cluster: Some(cluster), helm, resources, stored_values: &stored_values };
        let renderings = renderer.render(ClusterView { records, ..ClusterView::default() }, installs).await?;
        let next = &renderings.next;
        survey.refused_lookups = renderings.all().flat_map(|rendering| rendering.refused.iter().cloned()).collect();
        if let Some(words) = &next.failure {
            // The chart may have failed only because it found nothing, so the missing right is the thing to report.
            if survey.refused_lookups.is_empty() {
                return Err(HelmError::Failed { command: "upgrade --install --dry-run=server", words: words.clone() });
            }
            let words = one_line(words);
            survey.next_run.obstacles.insert(format!("the chart did not render after `lookup` was refused: {words}"));
        }

        let mut chart = Manifest::default();
        renderings.all().for_each(|rendering| chart.extend(rendering.manifest.clone()));
        survey.needs = release(invocation, &chart, &previous).needs(resources);
        let obstacles =
            Obstacles { invocation, resources, api_versions: &api_versions, chart: &chart, previous: &previous };
        let next_step = if installs { Step::Install } else { Step::Upgrade };
        let later = [
            (&renderings.following, Step::Upgrade, "an upgrade"),
            (&renderings.fresh_install, Step::Install, "a new install"),
        ];
        survey.needs.add_lookups(&next.lookups, next_step);
        for (rendering, step, run) in later.iter().filter_map(|(it, step, run)| Some((it.as_ref()?, *step, run))) {
            survey.needs.add_lookups(&rendering.lookups, step);
            survey.needs.remarks.extend(rendering.failure.iter().map(|words| left_out(run, words)));
            survey.obstacles.extend(obstacles.unserved(rendering, &[&step.to_string()]));
        }

        survey.is_upgrade_unseen = renderings.following.as_ref().is_none_or(|following| following.failure.is_some());

        let present = observe(cluster, invocation, next, resources).await?;
        let run = next_run(invocation, helm, next, &survey.history, &present);
        // A run that has not rendered would seem to drop every object.
        let starts_from = if next.is_upgrade() { previous.as_slice() } else { &[] };
        survey.next_run.needs = release(invocation, &next.manifest, starts_from).needs_of(&run, resources);
        survey.next_run.needs.add_lookups(&next.lookups, next_step);
        survey.next_run.is_upgrade = run.is_upgrade;
        survey.next_run.lookups.clone_from(&next.lookups);
        survey.next_run.hook_secrets = hook_secrets(&previous);
        survey.next_run.obstacles.extend(obstacles.unserved(next, &[run.action()]));
        survey.next_run.obstacles.extend(obstacles.in_cluster(next, &run, &present));
        survey.obstacles.extend(obstacles.unserved(next, &["rollback", "delete"]));
        survey.obstacles.extend(survey.next_run.obstacles.iter().cloned());
        survey.add_remarks(invocation);
        Ok(survey)
    }

    fn add_remarks(&mut self, Invocation { options, flags, .. }: &Invocation) {
        let remarks = &mut self.needs.remarks;
        if options.storage == Storage::Elsewhere {
            remarks.insert("HELM_DRIVER keeps the records elsewhere, so earlier revisions are left out".into());
        }
        if flags.value("api-versions").or(flags.value("kube-version")).is_some() {
            remarks.insert("--api-versions and --kube-version are ignored, as Helm takes both from the cluster".into());
        }
        remarks.extend(self.refused_lookups.iter().map(|right| {
            let within = if right.namespace.is_empty() { "the cluster" } else { &right.namespace };
            format!("`lookup` may not {right} in {within}, so what depends on the answer is left out")
        }));
    }
}

fn release<'a>(invocation: &'a Invocation, manifest: &'a Manifest, previous: &'a [(u32, Manifest)]) -> Release<'a> {
    Release {
        name: &invocation.release,
        namespace: &invocation.namespace,
        options: invocation.options,
        manifest,
        previous,
    }
}

fn left_out(run: &str, words: &str) -> String {
    format!("what only {run} makes is left out, as that did not render: {}", one_line(words))
}

fn one_line(words: &str) -> String {
    words.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Looks for the objects that the next run writes, and for the namespaces that it writes to.
async fn observe(
    cluster: &Cluster,
    invocation: &Invocation,
    next: &Rendering,
    resources: &[Resource],
) -> Result<BTreeMap<Right, Presence>, HelmError> {
    let kinds = Kinds::new(resources, [&next.manifest]);
    let mut targets = BTreeMap::from([(namespace_object(&invocation.namespace), "v1")]);
    for object in &next.manifest.objects {
        let target = kinds.target(object, &invocation.namespace);
        if !target.namespace.is_empty() {
            targets.insert(namespace_object(&target.namespace), "v1");
        }
        if !object.name.is_empty() && !object.is_replaced_hook() {
            targets.insert(target, &object.api_version);
        }
    }
    Ok(ownership::observe(cluster, targets).await?)
}

fn next_run(
    Invocation { flags, namespace, .. }: &Invocation,
    helm: HelmVersion,
    next: &Rendering,
    history: &History,
    present: &BTreeMap<Right, Presence>,
) -> Run {
    let is_upgrade = next.is_upgrade();
    // Left to itself, Helm 4 keeps to the method of the last revision, and its dry run says which that is.
    let applies_on_server = match flags.value("server-side") {
        Some("auto") | None => next.release.get("apply_method").is_some_and(|method| method == "ssa"),
        Some(choice) => choice != "false",
    };
    let max_history = flags.value("history-max").map(str::to_owned).or_else(|| variable("HELM_MAX_HISTORY"));
    let max_history = max_history.and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_MAX_HISTORY);
    let exists = |(target, presence): &(&Right, &Presence)| match presence {
        Presence::Present(_) => true,
        Presence::Absent => false,
        // Helm need not read its namespace, so a deployer who may not is given the benefit of the doubt.
        Presence::Unknown => **target == namespace_object(namespace),
    };
    Run {
        is_upgrade,
        applies_on_server,
        wait_strategy: if flags.value("wait") == Some("legacy") { HelmVersion::Three } else { helm },
        waits: flags.is_on("wait") || flags.is_atomic(),
        prunes: is_upgrade && max_history > 0 && history.count() >= max_history,
        existing: present.iter().filter(exists).map(|(target, _)| target.clone()).collect(),
    }
}

fn hook_secrets(previous: &[(u32, Manifest)]) -> BTreeSet<String> {
    let objects = previous.iter().flat_map(|(_, manifest)| &manifest.objects);
    let hooks = objects.filter(|object| object.kind == "Secret" && matches!(object.handling, Handling::Hook(_)));
    hooks.map(|object| object.name.clone()).collect()
}

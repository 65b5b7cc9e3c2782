//! Flux's Kustomizations and HelmReleases.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Object};
use serde_json::{Map, Value, json};

use super::chart::{self, Chart, Release};
use super::job::Job;
use super::kustomize::{self, Build};
use super::lookup::{Store, entries};
use super::manifest::{Manifest, at, items_at, scalar_text, text_at};
use super::plan::{Plan, Planner, made_namespace, not_here};
use super::programs::Failure;
use super::substitute::Variables;
use super::workspace::Workspace;
use super::{git, walk};

/// The name that `flux bootstrap` gives the source of the repository that it writes to.
const BOOTSTRAPPED: &str = "flux-system";
/// The hidden files and folders that Flux leaves out of a source. It applies any other.
const NEVER_APPLIED: [&str; 10] = [
    ".git",
    ".github",
    ".circleci",
    ".travis.yml",
    ".gitlab-ci.yml",
    ".drone.yml",
    ".goreleaser.yml",
    ".sops.yaml",
    ".flux.yaml",
    ".sourceignore",
];

pub(super) fn handles(object: Object<'_>) -> bool {
    let group = object.group();
    matches!(
        (group, object.kind),
        ("kustomize.toolkit.fluxcd.io", "Kustomization") | ("helm.toolkit.fluxcd.io", "HelmRelease")
    )
}

/// The URLs that stand for this repository: its git remotes, and the source that `flux bootstrap` wrote.
pub(super) fn own_repositories(workspace: &Workspace<'_>, store: &Store) -> Vec<String> {
    let urls = store.all("GitRepository", BOOTSTRAPPED).filter_map(|located| text_at(located.manifest.spec(), "/url"));
    urls.map(git::identity).chain(workspace.remotes()).collect()
}

pub(super) fn plan(planner: &Planner<'_, '_>) -> Plan {
    let spec = planner.object().spec();
    let mut plan =
        if planner.object().kind == "Kustomization" { of_kustomization(planner) } else { of_release(planner) };
    let target = ["secretRef", "configMapRef"].iter().find_map(|key| text_at(spec, &format!("/kubeConfig/{key}/name")));
    plan.cluster = target.map(|name| format!("cluster {name}"));
    plan
}

/// What a `sourceRef` names.
struct Source<'s> {
    /// Such as `GitRepository apps`.
    description: String,
    is_bootstrapped: bool,
    is_git: bool,
    found: Option<&'s Manifest>,
    digest: Digest,
}

impl<'s> Source<'s> {
    fn of(planner: &Planner<'s, '_>, reference: &Value) -> Self {
        let [kind, name] = ["/kind", "/name"].map(|key| text_at(reference, key).unwrap_or_default());
        let (found, digest) = planner.lookup.find(kind, text_at(reference, "/namespace"), name);
        Self {
            description: format!("{kind} {name}"),
            is_bootstrapped: name == BOOTSTRAPPED,
            is_git: kind == "GitRepository",
            found,
            digest,
        }
    }

    /// Finds the source and the path within it. If the source is an ArtifactGenerator's artifact, both are traced back
    /// to the source from which it was copied.
    fn with_path(planner: &Planner<'s, '_>, reference: &Value, path: &str) -> (Self, String) {
        let own = Self::of(planner, reference);
        let names = planner
            .lookup
            .store
            .names_of("ArtifactGenerator")
            .into_iter()
            .filter(|_| at(reference, "/kind") == "ExternalArtifact");
        let generators: Vec<_> = names
            .map(|name| planner.lookup.find("ArtifactGenerator", text_at(reference, "/namespace"), name))
            .collect();
        let traced = generators.iter().find_map(|(generator, _)| {
            let spec = (*generator)?.spec();
            let artifact = items_at(spec, "/artifacts").find(|it| at(it, "/name") == at(reference, "/name"))?;
            let (alias, folder) = copied_folder(artifact)?;
            let source = items_at(spec, "/sources").find(|it| at(it, "/alias") == alias)?;
            Some((Self::of(planner, source), format!("./{folder}{}", path.trim_start_matches('/'))))
        });
        let digest = Digest::of(generators.iter().map(|(_, digest)| *digest).chain([own.digest]));
        traced.unwrap_or_else(|| (Self { digest, ..own }, path.to_owned()))
    }

    fn url(&self) -> Option<&'s str> {
        text_at(self.found?.spec(), "/url")
    }

    /// The candidates for this repository's root under which `path` exists, or none if the source is another
    /// repository. The source's URL and revision go into the plan, so that `diff` sees when they change.
    fn repository_roots_with(&self, planner: &Planner<'_, '_>, path: &str, plan: &mut Plan) -> Vec<PathBuf> {
        let repository_roots = match (self.is_bootstrapped, self.is_git) {
            (true, _) => planner.workspace.repository_roots_with(path.trim_start_matches('/'), planner.from),
            (false, true) => planner.repository_roots_with(self.url(), path),
            (false, false) => Vec::new(),
        };
        let pinned = self.found.map(|it| ["/ref", "/ignore"].map(|key| at(it.spec(), key)));
        let pinned = pinned.into_iter().flatten().filter(|it| !it.is_null()).map(|it| format!(" at {it}"));
        let name = self.url().map_or_else(|| self.description.clone(), git::identity);
        // Files that `.sourceignore` lists are read all the same. Removing a pattern deploys more without changing what
        // is read, so the patterns are made part of the source's description, which `diff` compares.
        let ignored = repository_roots
            .iter()
            .filter_map(|top| planner.workspace.text(&planner.workspace.resolve(top, ".sourceignore").ok()?).ok());
        let ignored = ignored.map(|text| {
            format!(
                " without {:?}",
                text.lines().filter(|it| !it.is_empty() && !it.starts_with('#')).collect::<Vec<_>>()
            )
        });
        if !repository_roots.is_empty() {
            planner.note_source(plan, self.url(), name + &pinned.chain(ignored).collect::<String>());
        }
        if !repository_roots.is_empty() && self.found.is_some_and(|it| items_at(it.spec(), "/include").next().is_some())
        {
            let message = format!("deploys from {}, which includes another repository", self.description);
            plan.gaps.push(planner.gap(Failure { message, ..not_here("", "") }, [self.digest]));
        }
        repository_roots
    }
}

/// The alias of the source and the folder that an artifact mirrors. None unless all its copies come from that one
/// folder and keep their relative paths.
fn copied_folder(artifact: &Value) -> Option<(&str, &str)> {
    let mut origins = items_at(artifact, "/copy").map(|copy| {
        let (alias, from) = text_at(copy, "/from")?.strip_prefix('@')?.split_once('/')?;
        let folder = from.strip_suffix("**")?.strip_suffix(text_at(copy, "/to")?.strip_prefix("@artifact/")?)?;
        Some((alias, folder)).filter(|_| {
            (folder.is_empty() || folder.ends_with('/')) && copy.as_object().is_some_and(|it| it.len() == 2)
        })
    });
    let first = origins.next()??;
    origins.all(|other| other == Some(first)).then_some(first)
}

fn of_kustomization(planner: &Planner<'_, '_>) -> Plan {
    let (workspace, spec) = (planner.workspace, planner.object().spec());
    let (source, path) = Source::with_path(planner, at(spec, "/sourceRef"), text_at(spec, "/path").unwrap_or("./"));
    let path = path.as_str();
    let mut plan = Plan { variables: variables(planner), ..Plan::default() };
    let repository_roots = source.repository_roots_with(planner, path, &mut plan);
    if repository_roots.is_empty() {
        let more = plan.variables.sources.into_iter().chain([source.digest]);
        return planner.give_up(not_here(path, source.url().unwrap_or(&source.description)), more);
    }
    let folders = repository_roots.iter().filter_map(|top| workspace.resolve(top, path.trim_start_matches('/')).ok());
    for folder in folders {
        if !planner.can_follow(&mut plan, &folder) {
            continue;
        }
        let mut additions = additions(spec, &folder);
        if kustomize::file_in(&folder).is_none() {
            let (jobs, failures) = scan(workspace, &folder);
            plan.gaps.extend(failures.into_iter().map(|failure| planner.gap(failure, [])));
            // Without anything to change in them, the files can be read one by one, and with no program.
            if jobs.is_empty() || (additions.is_empty() && plan.variables.is_empty()) {
                plan.jobs.extend(jobs.into_iter().map(|(_, job)| job));
                continue;
            }
            additions.insert("resources".into(), jobs.into_iter().map(|(name, _)| name).collect());
        }
        plan.jobs.push(Job::Kustomize(Build { folder, additions }));
    }
    plan
}

/// What Flux writes into the folder's Kustomization.
fn additions(spec: &Value, folder: &Path) -> Map<String, Value> {
    let same = ["namePrefix", "nameSuffix", "patches", "components"].map(|key| (key, key));
    let mut fields = Map::new();
    for (own, theirs) in same.into_iter().chain([("namespace", "targetNamespace")]) {
        fields.extend(
            spec.get(theirs).filter(|it| !it.is_null() && **it != "").map(|value| (own.to_owned(), value.clone())),
        );
    }
    if let Some(Value::Array(components)) =
        fields.get_mut("components").filter(|_| at(spec, "/ignoreMissingComponents") == true)
    {
        components.retain(|it| folder.join(scalar_text(it)).exists());
    }
    add_older_patches(spec, &mut fields);
    fields.extend(labels(spec).map(|labels| ("labels".to_owned(), labels)));
    fields
}

/// Flux writes these two kinds of patch as values, and Kustomize as text.
fn add_older_patches(spec: &Value, fields: &mut Map<String, Value>) {
    let merges = items_at(spec, "/patchesStrategicMerge").map(|patch| json!({"patch": patch.to_string()}));
    let operations = items_at(spec, "/patchesJson6902")
        .map(|it| json!({"target": at(it, "/target"), "patch": at(it, "/patch").to_string()}));
    let all: Vec<Value> = items_at(spec, "/patches").cloned().chain(merges).chain(operations).collect();
    fields.remove("patches");
    fields.extend((!all.is_empty()).then(|| ("patches".to_owned(), all.into())));
}

/// A label can put a ClusterRole's rules into an aggregated one.
fn labels(spec: &Value) -> Option<Value> {
    Some(at(spec, "/commonMetadata/labels")).filter(|it| it.is_object()).map(|pairs| json!([{"pairs": pairs}]))
}

/// What Flux applies of a folder without a Kustomization, each under the name by which a Kustomization would list it.
fn scan(workspace: &Workspace<'_>, folder: &Path) -> (Vec<(String, Job)>, Vec<Failure>) {
    let is_left_out = |path: &Path, _| NEVER_APPLIED.contains(&walk::file_name(path)) || workspace.is_excluded(path);
    let listing = walk::list(workspace, folder, is_left_out);
    let mut jobs: Vec<(String, Job)> = Vec::new();
    for path in &listing.files {
        let outermost = path
            .ancestors()
            .skip(1)
            .take_while(|it| *it != folder)
            .filter(|it| kustomize::file_in(it).is_some())
            .last();
        let (listed, job) = match outermost {
            Some(inner) => (inner, Job::Kustomize(Build::of(&walk::real(inner)))),
            None if path.extension().is_some_and(|it| it == "yaml" || it == "yml") => {
                (path.as_path(), Job::File(path.clone()))
            }
            None => continue,
        };
        if jobs.last().is_none_or(|(_, last)| *last != job) {
            jobs.push((crate::system::with_slashes(listed.strip_prefix(folder).unwrap_or(listed)), job));
        }
    }
    (
        jobs,
        listing
            .failures
            .iter()
            .map(|(path, why)| Failure::of(format_args!("{} {why}", workspace.name(path))))
            .collect(),
    )
}

fn variables(planner: &Planner<'_, '_>) -> Variables {
    let (spec, mut variables) = (planner.object().spec(), Variables::default());
    for reference in items_at(spec, "/postBuild/substituteFrom") {
        let [kind, name] = ["/kind", "/name"].map(|key| text_at(reference, key).unwrap_or_default());
        let (found, digest) = planner.lookup.find(kind, None, name);
        variables.sources.extend([digest, Digest::of([kind, name])]);
        match found {
            Some(holder) => variables.values.extend(entries(holder)),
            // A ConfigMap or Secret that we cannot see may override any earlier variable, so none is known any more.
            None => (variables.values, variables.is_open) = (Default::default(), true),
        }
    }
    let inline = at(spec, "/postBuild/substitute");
    variables.sources.push(Digest::of([inline.to_string()]));
    variables
        .values
        .extend(inline.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), Some(scalar_text(value)))));
    variables.values.values_mut().flatten().for_each(|value| value.retain(|c| c != '\n'));
    variables
}

fn of_release(planner: &Planner<'_, '_>) -> Plan {
    let (object, spec) = (planner.object(), planner.object().spec());
    let target = text_at(spec, "/targetNamespace");
    let mut plan = Plan { namespace: Some(target.unwrap_or(&object.namespace).to_owned()), ..Plan::default() };
    plan.own_manifest = target.filter(|_| at(spec, "/install/createNamespace") == true).map(made_namespace);
    let mut release = Release::new(Chart::Local(PathBuf::new()), target.unwrap_or(&object.namespace));
    let name = target.map_or_else(|| object.name.clone(), |target| format!("{target}-{}", object.name));
    release.name = Some(text_at(spec, "/releaseName").map_or_else(|| shortened(name), str::to_owned));
    let (mut digests, unknown) = add_values(planner, &mut release);
    for renderer in items_at(spec, "/postRenderers") {
        let mut fields = Map::new();
        add_older_patches(at(renderer, "/kustomize"), &mut fields);
        release.post_renderers.extend((!fields.is_empty()).then(|| fields.into()));
    }
    release.post_renderers.extend(labels(spec).map(|labels| json!({"labels": labels})));

    let referred = spec.get("chartRef").map(|reference| Source::of(planner, reference));
    let of_chart_object = referred.as_ref().and_then(|it| it.found).filter(|it| it.kind == "HelmChart");
    let chart = of_chart_object.map_or(at(spec, "/chart/spec"), Manifest::spec);
    digests.extend(referred.as_ref().map(|it| it.digest));
    let source =
        referred.filter(|_| of_chart_object.is_none()).unwrap_or_else(|| Source::of(planner, at(chart, "/sourceRef")));
    digests.push(source.digest);
    let path = text_at(chart, "/chart").unwrap_or_default();
    let is_in_git = source.is_git || (source.is_bootstrapped && !source.description.starts_with("HelmRepository"));
    let top = if is_in_git && !path.is_empty() {
        source.repository_roots_with(planner, path, &mut plan).into_iter().next()
    } else {
        None
    };
    let folder = top.as_ref().and_then(|top| planner.workspace.resolve(top, path.trim_start_matches('/')).ok());
    release.chart =
        match (top.zip(folder), source.url().filter(|_| planner.workspace.options.may_fetch && !source.is_git)) {
            (Some((_, folder)), _) if !planner.can_follow(&mut plan, &folder) => return plan,
            (Some((top, folder)), _) => {
                if let Err(failure) = add_value_files(planner.workspace, chart, &top, &mut release) {
                    return planner.give_up(failure, digests);
                }
                Chart::Local(folder)
            }
            (None, Some(url)) if chart.get("valuesFiles").is_none() => {
                let of_source = ["/ref/semver", "/ref/tag"].iter().find_map(|key| text_at(source.found?.spec(), key));
                let version = text_at(chart, "/version").or(of_source).map(str::to_owned);
                Chart::Remote { repository: url.into(), name: path.into(), version, location: object.location.clone() }
            }
            (None, _) => {
                let message = format!("takes its chart from {}, which is not in this repository", source.description);
                return planner.give_up(Failure { message, ..chart::elsewhere() }, digests);
            }
        };
    if let Some(holder) = unknown {
        // The chart is rendered all the same, but with those values a change to it could do anything.
        digests.push(release.digest(planner.workspace));
        let message = format!("takes values from {holder}, which is encrypted or not in this repository");
        plan.gaps
            .push(planner.gap(Failure { message, fix: "add it, or accept it with --ignore unread-input" }, digests));
    }
    plan.jobs.push(Job::Chart(Box::new(release)));
    plan
}

/// Adds `valuesFrom` and `values` to the release. Returns the digests of the ConfigMaps and Secrets that it names, and
/// the name of the first one that cannot be read.
fn add_values(planner: &Planner<'_, '_>, release: &mut Release) -> (Vec<Digest>, Option<String>) {
    let (spec, mut digests, mut unknown) = (planner.object().spec(), Vec::new(), None);
    for reference in items_at(spec, "/valuesFrom") {
        let [kind, name] = ["/kind", "/name"].map(|key| text_at(reference, key).unwrap_or_default());
        let (found, digest) = planner.lookup.find(kind, None, name);
        digests.push(digest);
        let key = text_at(reference, "/valuesKey").unwrap_or("values.yaml");
        match (found.and_then(|holder| entries(holder).remove(key)?), text_at(reference, "/targetPath")) {
            (Some(value), Some(path)) => release.flags.push(format!("--set={path}={value}")),
            (Some(text), None) => release.values.push(Arc::new(text)),
            (None, _) => _ = unknown.get_or_insert(format!("{kind} {name}")),
        }
    }
    release.values.extend(spec.get("values").filter(|it| it.is_object()).map(|values| Arc::new(values.to_string())));
    // A variable that could not be filled in may switch anything on.
    let has_placeholder =
        planner.lookup.deployer.unknown_values.filter(|_| release.values.iter().any(|it| it.contains("${")));
    digests.extend(has_placeholder);
    (digests, unknown.or(has_placeholder.map(|_| "a variable".into())))
}

/// Adds `valuesFiles`. Flux resolves them from the repository's root, and they replace the chart's own values.
fn add_value_files(workspace: &Workspace<'_>, chart: &Value, top: &Path, release: &mut Release) -> Result<(), Failure> {
    let mut texts = Vec::new();
    for name in
        text_at(chart, "/valuesFile").into_iter().chain(items_at(chart, "/valuesFiles").filter_map(Value::as_str))
    {
        match workspace.resolve(top, name).and_then(|path| Ok((workspace.text(&path)?, path))) {
            Ok((text, path)) => {
                texts.push(text);
                release.value_files.push(path);
            }
            Err(_) if at(chart, "/ignoreMissingValuesFiles") == true => {}
            Err(why) => return Err(Failure::of(format_args!("{name} {why}"))),
        }
    }
    release.replaces_defaults = !texts.is_empty();
    release.values.splice(..0, texts);
    Ok(())
}

/// Flux cuts a name that Helm would refuse, and ends it with a part of its hash.
fn shortened(name: String) -> String {
    use sha2::Digest as _;
    if name.len() <= chart::MAX_RELEASE_NAME_LENGTH {
        return name;
    }
    let hash: String = sha2::Sha256::digest(&name).iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", name.chars().take(40).collect::<String>())
}

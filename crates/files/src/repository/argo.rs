//! Argo CD's Applications.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::Glob;
use keelgate_document::{Digest, Object, POD_SECURITY_LABEL};
use serde_json::{Map, Value, json};

use super::chart::{self, Chart, Release};
use super::job::{Job, digest_of_file};
use super::kustomize::{self, Build};
use super::manifest::{at, items_at, scalar_text, shown_url, text_at};
use super::plan::{Plan, Planner, made_namespace, not_here};
use super::programs::Failure;
use super::{git, walk};

const OWN_CLUSTER: [&str; 2] = ["https://kubernetes.default.svc", "in-cluster"];

pub(super) fn handles(object: Object<'_>) -> bool {
    (object.group(), object.kind) == ("argoproj.io", "Application")
}

pub(super) fn plan(planner: &Planner<'_, '_>) -> Plan {
    let spec = planner.object().spec();
    let cluster = ["/destination/server", "/destination/name"].iter().find_map(|key| text_at(spec, key));
    let cluster = cluster
        .filter(|it| !OWN_CLUSTER.contains(&it.trim_end_matches('/')))
        .map(|it| format!("cluster {}", shown_url(it)));
    let mut plan =
        Plan { namespace: text_at(spec, "/destination/namespace").map(str::to_owned), cluster, ..Plan::default() };
    plan.own_manifest = managed_namespace(spec);
    let mut sources: Vec<&Value> = items_at(spec, "/sources").collect();
    if sources.is_empty() {
        sources.extend(spec.get("source"));
    }
    for source in &sources {
        // A source with only a `ref` deploys nothing. It is there so that the others can name its files as `$REF/`.
        if source.get("ref").is_some() && text_at(source, "/path").or(text_at(source, "/chart")).is_none() {
            continue;
        }
        let mut application = Application { planner, sources: &sources, source, plan: &mut plan, digests: Vec::new() };
        if let Err(failure) = application.add_source() {
            let gap = planner.gap(failure, application.digests);
            plan.gaps.push(gap);
        }
    }
    if !at(&planner.object().json, "/operation").is_null() {
        plan.gaps.push(planner.gap(Failure::of("its operation may apply other manifests than its source's"), []));
    }
    if sources.is_empty() && spec.get("sourceHydrator").is_some() {
        plan.gaps.push(planner.gap(Failure::of("a source hydrator is not followed"), []));
    }
    plan
}

/// The destination's Namespace, if Argo CD makes it.
fn managed_namespace(spec: &Value) -> Option<String> {
    let is_made = items_at(spec, "/syncPolicy/syncOptions").any(|it| it == "CreateNamespace=true");
    let name = text_at(spec, "/destination/namespace").filter(|_| is_made)?;
    let labels = at(spec, "/syncPolicy/managedNamespaceMetadata/labels");
    let labelled = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    Some(labels.get(POD_SECURITY_LABEL).map_or_else(|| made_namespace(name), |_| labelled.to_string()))
}

/// One source of an Application, while it is planned.
struct Application<'a, 'p, 'o> {
    planner: &'a Planner<'p, 'o>,
    sources: &'a [&'a Value],
    source: &'a Value,
    plan: &'a mut Plan,
    /// Digests of the files that decide what it deploys. If it turns out unread, `diff` compares these instead.
    digests: Vec<Digest>,
}

impl Application<'_, '_, '_> {
    fn repository_roots_with(&mut self, source: &Value, path: &str) -> Vec<PathBuf> {
        let url = text_at(source, "/repoURL");
        let repository_roots = self.planner.repository_roots_with(url, path);
        let (name, revision) =
            (git::identity(url.unwrap_or_default()), text_at(source, "/targetRevision").unwrap_or("HEAD"));
        if !repository_roots.is_empty() {
            self.planner.note_source(self.plan, url, format!("{name} at {revision}"));
        }
        repository_roots
    }

    fn add_source(&mut self) -> Result<(), Failure> {
        let (workspace, source) = (self.planner.workspace, self.source);
        let url = text_at(source, "/repoURL").unwrap_or_default();
        if let Some(name) = text_at(source, "/chart") {
            let version = text_at(source, "/targetRevision").map(str::to_owned);
            let location = self.planner.object().location.clone();
            let release =
                self.release(Chart::Remote { repository: url.into(), name: name.into(), version, location }, None);
            if !workspace.options.may_fetch {
                let message = format!("takes its chart from {}, which is not in this repository", shown_url(url));
                return Err(Failure { message, ..chart::elsewhere() });
            }
            self.plan.jobs.push(Job::Chart(Box::new(release?)));
            return Ok(());
        }
        let path = text_at(source, "/path").unwrap_or(".");
        let repository_roots = self.repository_roots_with(source, path);
        if repository_roots.is_empty() {
            // The chart is elsewhere, but its files of values may be here. This call records their digests.
            _ = self.release(Chart::Local(PathBuf::new()), None);
            return Err(not_here(path, url));
        }
        for top in &repository_roots {
            let folder = workspace.resolve(top, path.trim_start_matches('/')).map_err(Failure::of)?;
            if self.planner.can_follow(self.plan, &folder) {
                self.add_folder(top, folder)?;
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, top: &Path, folder: PathBuf) -> Result<(), Failure> {
        let source = self.source;
        let overrides =
            [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.planner.object().name)];
        if let Some(name) = overrides.iter().find(|name| folder.join(name).exists()) {
            return Err(self.with_all_of(&folder, format!("{name} overrides its settings")));
        }
        if source.get("plugin").is_some_and(|it| !it.is_null()) {
            return Err(self.with_all_of(&folder, "it uses a plugin, and no plugin is run".into()));
        }
        let is = |kind: &str| source.get(kind).is_some_and(|it| !it.is_null());
        let has_explicit_type = is("helm") || is("kustomize") || is("directory");
        if is("helm") || (!has_explicit_type && folder.join(chart::FILE_NAME).is_file()) {
            let release = self.release(Chart::Local(folder.clone()), Some((top, &folder)))?;
            self.plan.jobs.push(Job::Chart(Box::new(release)));
        } else if is("kustomize") || (!has_explicit_type && kustomize::file_in(&folder).is_some()) {
            self.plan.jobs.push(Job::Kustomize(Build { folder, additions: additions(at(source, "/kustomize")) }));
        } else {
            self.add_directory(&folder)?;
        }
        Ok(())
    }

    /// A failure that counts as changed whenever any file of the folder has.
    fn with_all_of(&mut self, folder: &Path, cause: String) -> Failure {
        let files = walk::list(self.planner.workspace, folder, |path, _| walk::file_name(path) == ".git").files;
        self.digests.extend(files.iter().map(|path| digest_of_file(&walk::real(path))));
        Failure::of(cause)
    }

    fn add_directory(&mut self, folder: &Path) -> Result<(), Failure> {
        let (workspace, settings) = (self.planner.workspace, at(self.source, "/directory"));
        let glob = |key| {
            text_at(settings, key)
                .map(|it| Glob::new(it).map(|it| it.compile_matcher()))
                .transpose()
                .map_err(Failure::of)
        };
        let (include, exclude, recurses) = (glob("/include")?, glob("/exclude")?, at(settings, "/recurse") == true);
        let is_left_out = |path: &Path, is_folder| {
            let inner = path.strip_prefix(folder).unwrap_or(path);
            let is_unwanted = || {
                include.as_ref().is_some_and(|it| !it.is_match(inner))
                    || exclude.as_ref().is_some_and(|it| it.is_match(inner))
            };
            workspace.is_excluded(path)
                || if is_folder { !recurses || walk::file_name(path) == ".git" } else { is_unwanted() }
        };
        let listing = walk::list(workspace, folder, is_left_out);
        let has_extension =
            |path: &Path, all: &[&str]| path.extension().is_some_and(|found| all.iter().any(|it| found == *it));
        let manifests = listing.files.iter().filter(|path| has_extension(path, &["yaml", "yml", "json"]));
        self.plan.jobs.extend(manifests.cloned().map(Job::File));
        if listing.files.iter().any(|path| has_extension(path, &["jsonnet"])) {
            return Err(self.with_all_of(folder, "Jsonnet is not run".into()));
        }
        listing
            .failures
            .first()
            .map_or(Ok(()), |(path, why)| Err(Failure::of(format_args!("{} {why}", workspace.name(path)))))
    }

    /// Translates the source's `helm` settings. `local` is the repository's root and the chart's folder, if the chart
    /// is in this repository. All readable files of values are recorded, even if another one fails.
    fn release(&mut self, chart: Chart, local: Option<(&Path, &Path)>) -> Result<Release, Failure> {
        let (object, settings) = (self.planner.object(), at(self.source, "/helm"));
        let namespace = text_at(settings, "/namespace").or(self.plan.namespace.as_deref());
        let mut release = Release::new(chart, namespace.unwrap_or(self.planner.workspace.options.default_namespace));
        release.name = Some(text_at(settings, "/releaseName").unwrap_or(&object.name).to_owned());
        let mut fault = None;
        for name in items_at(settings, "/valueFiles").filter_map(Value::as_str) {
            match self.read(name, local) {
                Ok((path, text)) => {
                    release.values.push(text);
                    release.value_files.push(path);
                }
                Err(_)
                    if at(settings, "/ignoreMissingValueFiles") == true
                        && !name.contains(['*', ':'])
                        && (local.is_some() || name.starts_with('$')) => {}
                Err(failure) => fault = fault.or(Some(failure)),
            }
        }
        let inline = settings.get("valuesObject").filter(|it| it.is_object()).map(Value::to_string);
        release.values.extend(inline.or(text_at(settings, "/values").map(str::to_owned)).map(Arc::new));
        for parameter in items_at(settings, "/parameters") {
            let (name, value) = (scalar_text(at(parameter, "/name")), scalar_text(at(parameter, "/value")));
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let value =
                value.replace("$ARGOCD_APP_NAMESPACE", &release.namespace).replace("$ARGOCD_APP_NAME", &object.name);
            release.flags.push(format!(
                "--set{}={name}={value}",
                if at(parameter, "/forceString") == true { "-string" } else { "" }
            ));
        }
        for parameter in items_at(settings, "/fileParameters") {
            match self.read(&scalar_text(at(parameter, "/path")), local) {
                Ok((_, text)) => {
                    release.flags.push(format!("--set-literal={}={text}", scalar_text(at(parameter, "/name"))))
                }
                Err(failure) => fault = fault.or(Some(failure)),
            }
        }
        release.flags.extend(text_at(settings, "/kubeVersion").map(|version| format!("--kube-version={version}")));
        release.flags.extend(
            items_at(settings, "/apiVersions").map(|version| format!("--api-versions={}", scalar_text(version))),
        );
        fault.map_or(Ok(release), Err)
    }

    /// A file that is named from the chart's folder, from the top with `/`, or from another source with `$REF/`.
    fn read(&mut self, name: &str, local: Option<(&Path, &Path)>) -> Result<(PathBuf, Arc<String>), Failure> {
        let (workspace, sources) = (self.planner.workspace, self.sources);
        let (start, rest) = match (name.strip_prefix('$').and_then(|it| it.split_once('/')), name.strip_prefix('/')) {
            (Some((reference, rest)), _) => {
                let referenced = sources.iter().find(|it| text_at(it, "/ref") == Some(reference));
                (referenced.and_then(|it| self.repository_roots_with(it, rest).into_iter().next()), rest)
            }
            (None, Some(rest)) => (local.map(|(top, _)| top.to_owned()), rest),
            (None, None) => (local.map(|(_, folder)| folder.to_owned()), name),
        };
        let path = start
            .ok_or_else(|| "is not in this repository".to_owned())
            .and_then(|start| workspace.resolve(&start, rest));
        let read = path.and_then(|path| Ok((workspace.text(&path)?, path)));
        let (text, path) = read.map_err(|why| Failure::of(format_args!("{} {why}", shown_url(name))))?;
        self.digests.push(Digest::of([text.as_bytes()]));
        self.plan.used.insert(path.clone());
        Ok((path, text))
    }
}

/// What Argo CD writes into the folder's Kustomization.
fn additions(settings: &Value) -> Map<String, Value> {
    let set = |key: &str| settings.get(key).filter(|it| !it.is_null() && **it != "");
    let same = ["namePrefix", "nameSuffix", "namespace", "patches", "components"];
    let fields = same.into_iter().filter_map(|key| Some((key.to_owned(), set(key)?.clone())));
    fields.chain(set("commonLabels").map(|pairs| ("labels".to_owned(), json!([{"pairs": pairs}])))).collect()
}

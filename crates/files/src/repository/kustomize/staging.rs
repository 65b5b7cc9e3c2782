//! Collects the files of one build, and rewrites each Kustomization so that it names only their copies.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Location, Unread};
use serde_json::{Map, Value, json};

use super::{Build, FILE_NAMES, file_in};
use crate::repository::job::unread;
use crate::repository::manifest::{documents, items_at, shown_url, text_at};
use crate::repository::programs::Failure;
use crate::repository::workspace::Workspace;
use crate::repository::{chart, walk};

const MAX_DEPTH: usize = 64;
/// The keys under which a Kustomization's entries, or a built-in plugin, name files.
const FILE_KEYS: [&str; 4] = ["path", "paths", "targetfilepath", "replacementpaths"];
const GENERATOR_KEYS: [&str; 3] = ["files", "envs", "env"];
/// The fields that cannot change a role or a binding. Editing one does not make an unread remote base count as changed.
const HARMLESS: [&str; 5] = ["images", "replicas", "resources", "bases", "buildmetadata"];

/// The purpose for which a Kustomization names a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileRole {
    Resource,
    Patch,
    /// The content of a generated ConfigMap or Secret.
    Data,
}

/// The Kustomization that is being rewritten. Its copy goes into the folder that is named after `number`.
#[derive(Clone, Copy)]
pub(super) struct Layer<'p> {
    folder: &'p Path,
    number: usize,
    pub(super) file: &'p Arc<str>,
    depth: usize,
}

/// All that one build needs, under the names that it gets in the scratch folder.
pub(super) struct Staging<'w, 'o> {
    pub(super) workspace: &'w Workspace<'o>,
    /// The number of each folder's copy, and whether it is finished. Coming back to an unfinished one means a cycle.
    folders: HashMap<PathBuf, (usize, bool)>,
    /// The name and text of each file that is generated here, such as a rewritten Kustomization.
    pub(super) written: Vec<(String, String)>,
    /// The files to copy: the name of the copy, the original, and its purpose.
    pub(super) copied: Vec<(String, PathBuf, FileRole)>,
    pub(super) charts: Vec<(String, chart::Release)>,
    /// The name and text of each Kustomization.
    pub(super) kustomizations: Vec<(Arc<str>, Arc<String>)>,
    /// The text of every field and patch that could change what a remote base holds, for that base's digest.
    pub(super) transformations: Vec<String>,
    /// Replacements can carry a value from any resource into a remote one.
    pub(super) has_replacements: bool,
    /// The remote bases and charts that were left out.
    pub(super) remote: Vec<Unread>,
    /// Whether to give every patch a `target`, so that one which matches nothing does not fail the build.
    targets_patches: bool,
    pub(super) is_component: bool,
    pub(super) used: BTreeSet<PathBuf>,
    /// The first error. Staging goes on after it, so that `used` is complete even for a build that fails.
    pub(super) fault: Option<String>,
}

impl<'w, 'o> Staging<'w, 'o> {
    pub(super) fn of(workspace: &'w Workspace<'o>, build: &Build, targets_patches: bool) -> Self {
        let (folders, written, copied, charts, kustomizations) = Default::default();
        let (transformations, has_replacements, remote, used, fault) = Default::default();
        let mut staging = Self {
            workspace,
            folders,
            written,
            copied,
            charts,
            kustomizations,
            transformations,
            has_replacements,
            remote,
            targets_patches,
            is_component: false,
            used,
            fault,
        };
        staging.add_folder(&build.folder, &build.additions, 0);
        staging
    }

    pub(super) fn fail(&mut self, cause: String) {
        self.fault.get_or_insert(cause);
    }

    /// Stages a folder's Kustomization with all that it includes, and returns the number of its copy.
    fn add_folder(&mut self, folder: &Path, additions: &Map<String, Value>, depth: usize) -> usize {
        if let Some(&(number, is_done)) = self.folders.get(folder) {
            if !is_done {
                self.fail(format!("{} includes itself", self.workspace.name(folder)));
            }
            return number;
        }
        let (number, path) = (self.folders.len(), file_in(folder));
        self.folders.insert(folder.to_owned(), (number, false));
        let file = self.workspace.name(path.as_deref().unwrap_or(folder));
        let mut fields = match &path {
            _ if depth > MAX_DEPTH => Err(format!("its bases are nested deeper than the limit of {MAX_DEPTH}")),
            Some(path) => self.parse(folder, path, &file),
            None if additions.contains_key("resources") => Ok(Map::new()),
            None => Err(format!("{file} has no kustomization.yaml")),
        }
        .map_err(|cause| self.fail(cause))
        .unwrap_or_default();
        for (key, value) in additions {
            match (fields.entry(key.to_lowercase()).or_insert(Value::Null), value) {
                (Value::Array(own), Value::Array(more)) => own.extend(more.iter().cloned()),
                (own, _) => *own = value.clone(),
            }
        }
        let relevant = fields.iter().filter(|(key, _)| !HARMLESS.contains(&key.as_str()));
        self.transformations.extend(relevant.map(|(key, value)| format!("{key}{value}")));
        self.rewrite(&mut fields, Layer { folder, number, file: &file, depth });
        if depth == 0 {
            self.is_component = fields.get("kind").is_some_and(|kind| kind == "Component");
            fields.insert("buildmetadata".into(), json!(["originAnnotations"]));
        }
        fields.entry("resources").or_insert(json!([]));
        self.written.push((format!("{number}/kustomization.yaml"), Value::from(fields).to_string()));
        self.folders.insert(folder.to_owned(), (number, true));
        number
    }

    /// Reads a Kustomization's fields. Kustomize matches keys without regard to case, so they are put in lower case, or
    /// `Resources:` would slip past the checks here.
    pub(super) fn parse(&mut self, folder: &Path, path: &Path, name: &Arc<str>) -> Result<Map<String, Value>, String> {
        self.used.insert(walk::real(path));
        self.workspace.resolve(folder, walk::file_name(path)).map_err(|why| format!("{name} {why}"))?;
        let text = self.workspace.text(path).map_err(|cause| format!("{name}: {cause}"))?;
        self.kustomizations.push((Arc::clone(name), Arc::clone(&text)));
        if FILE_NAMES.iter().filter(|it| folder.join(it).is_file()).count() > 1 {
            return Err(format!("{name} is not the only Kustomization of its folder"));
        }
        let Some(Value::Object(fields)) = documents(name, &text)?.into_iter().next() else {
            return Err(format!("{name} holds no mapping"));
        };
        let count = fields.len();
        let fields: Map<_, _> = fields.into_iter().map(|(key, value)| (fold_case(&key), value)).collect();
        if fields.len() < count { Err(format!("{name} spells one key in two ways")) } else { Ok(fields) }
    }

    fn rewrite(&mut self, fields: &mut Map<String, Value>, layer: Layer<'_>) {
        let charts = ["helmcharts", "helmchartinflationgenerator"].map(|key| fields.remove(key).unwrap_or_default());
        if self.targets_patches {
            self.target_patches(fields, layer);
        }
        let globals = fields.remove("helmglobals").unwrap_or_default();
        self.has_replacements |= fields.contains_key("replacements") || fields.contains_key("vars");
        for (key, value) in fields.iter_mut() {
            match (key.as_str(), &mut *value) {
                ("resources" | "bases" | "components", Value::Array(entries)) => {
                    entries.retain_mut(|entry| self.add_resource(entry, layer));
                }
                ("generators" | "transformers" | "validators", Value::Array(entries)) => {
                    let configurations = entries.iter().flat_map(|entry| self.plugins(entry, layer, layer.folder, 0));
                    *entries = configurations.collect();
                }
                ("crds" | "configurations" | "patchesstrategicmerge", _) => {
                    self.add_files(value, FileRole::Patch, layer)
                }
                (
                    "configmapgenerator" | "secretgenerator" | "patches" | "patchesjson6902" | "replacements",
                    Value::Array(entries),
                ) => {
                    entries.iter_mut().for_each(|entry| self.add_files_of(entry, layer));
                }
                ("openapi", _) => self.add_files_of(value, layer),
                _ => {}
            }
        }
        for entry in charts.iter().filter_map(Value::as_array).flatten() {
            let name = self.add_chart(entry, &globals, layer);
            let resources = fields.entry("resources").or_insert(Value::Null);
            *resources = resources.as_array().into_iter().flatten().cloned().chain(name.map(Value::from)).collect();
        }
    }

    fn target_patches(&mut self, fields: &mut Map<String, Value>, layer: Layer<'_>) {
        let [older, newer] = ["patchesstrategicmerge", "patches"].map(|key| fields.remove(key).unwrap_or_default());
        let mut targeted = Vec::new();
        for entry in [&older, &newer].into_iter().filter_map(Value::as_array).flatten() {
            let written = entry.as_str().or(text_at(entry, "/path")).or(text_at(entry, "/patch"));
            let Some(written) = written.filter(|_| entry.get("target").is_none()) else {
                targeted.push(entry.clone());
                continue;
            };
            let text = if is_inline(written) {
                Ok(Arc::new(written.to_owned()))
            } else {
                self.add_file(written, FileRole::Patch, layer);
                self.resolve_file(written, layer.folder).and_then(|path| self.workspace.text(&path))
            };
            for patch in
                text.and_then(|text| documents(layer.file, &text)).map_err(|cause| self.fail(cause)).unwrap_or_default()
            {
                let [kind, name, namespace] =
                    ["/kind", "/metadata/name", "/metadata/namespace"].map(|key| text_at(&patch, key));
                targeted.push(
                    json!({"target": {"kind": kind, "name": name, "namespace": namespace}, "patch": patch.to_string()}),
                );
            }
        }
        fields.insert("patches".into(), targeted.into());
    }

    /// Stages one entry of `resources`, and points it at the copy. Returns false for a remote base, which is dropped.
    fn add_resource(&mut self, entry: &mut Value, layer: Layer<'_>) -> bool {
        let Some(written) = entry.as_str().map(str::to_owned) else { return true };
        match self.workspace.resolve(layer.folder, &written) {
            Ok(path) if path.is_dir() => {
                *entry = format!("../{}", self.add_folder(&path, &Map::new(), layer.depth + 1)).into()
            }
            Err(_) if is_remote(&written) && self.workspace.options.may_fetch => {}
            Err(_) if is_remote(&written) => {
                let (what, location) = (format!("the base {}", shown_url(&written)), self.line_with(&written, layer));
                let failure =
                    Failure { message: "is not in this repository".into(), fix: "pass --fetch, or copy it in" };
                self.remote.push(unread(what, location, failure, Digest::of([written])));
                return false;
            }
            _ => *entry = self.add_file(&written, FileRole::Resource, layer).into(),
        }
        true
    }

    fn line_with(&self, word: &str, layer: Layer<'_>) -> Location {
        let text = self.kustomizations.iter().find(|(name, _)| name == layer.file).map(|(_, text)| text);
        let line = text.and_then(|text| (1..).zip(text.lines()).find(|(_, line)| line.contains(word)));
        Location::new(layer.file, line.map_or(1, |(number, _)| number))
    }

    /// Gives the name of the copy, as its Kustomization must write it.
    fn add_file(&mut self, written: &str, kind: FileRole, layer: Layer<'_>) -> String {
        let name = format!("{}/{}", self.copied.len(), walk::file_name(Path::new(written)));
        match self.resolve_file(written, layer.folder) {
            Ok(path) => {
                // A Policy that goes into a ConfigMap is still a Policy.
                let is_manifest = |text: Arc<String>| text.contains("apiVersion") || text.contains("clusterID");
                if kind != FileRole::Data || !self.workspace.text(&path).is_ok_and(is_manifest) {
                    self.used.insert(path.clone());
                }
                self.copied.push((format!("{}/{name}", layer.number), path, kind));
            }
            Err(why) => self.fail(format!("{} of {} {why}", shown_url(written), layer.file)),
        }
        name
    }

    /// Flux lets a Kustomization name a file outside its own folder, so that is allowed within the repository.
    pub(super) fn resolve_file(&self, written: &str, folder: &Path) -> Result<PathBuf, String> {
        match self.workspace.resolve(folder, written) {
            Err(_) if written.contains("://") => Err("is not in this repository".into()),
            Ok(path) if path.is_dir() => Err("is a folder".into()),
            Ok(path) if !path.starts_with(folder) && !self.workspace.holds(&path) => {
                Err("leads out of the repository".into())
            }
            other => other,
        }
    }

    /// A path, or a list of them. A patch may also stand in place of its path.
    fn add_files(&mut self, value: &mut Value, kind: FileRole, layer: Layer<'_>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.add_files(item, kind, layer)),
            Value::String(text) if text.is_empty() => {}
            // An inline patch is moved to a file. Kustomize would otherwise try a text that is no valid patch as a URL.
            Value::String(text) if kind == FileRole::Patch && is_inline(text) => {
                let name = format!("inline-{}.yaml", self.written.len());
                self.transformations.push(text.clone());
                self.written.push((format!("{}/{name}", layer.number), std::mem::replace(text, name)));
            }
            Value::String(text) => {
                // A generator takes the key from the file's name, which the copy keeps, unless `KEY=` goes before it.
                let (key, path) = text.split_once('=').filter(|_| kind == FileRole::Data).unzip();
                let name = self.add_file(path.unwrap_or(text), kind, layer);
                *text = key.map_or_else(|| name.clone(), |key| format!("{key}={name}"));
            }
            _ => {}
        }
    }

    /// The files that a patch, a generator, a replacement or a built-in plugin names.
    pub(super) fn add_files_of(&mut self, entry: &mut Value, layer: Layer<'_>) {
        for (key, value) in entry.as_object_mut().into_iter().flatten() {
            match (fold_case(key).as_str(), &mut *value) {
                (key, _) if FILE_KEYS.contains(&key) => self.add_files(value, FileRole::Patch, layer),
                (key, _) if GENERATOR_KEYS.contains(&key) => self.add_files(value, FileRole::Data, layer),
                ("replacements", Value::Array(items)) => {
                    self.has_replacements = true;
                    items.iter_mut().for_each(|item| self.add_files_of(item, layer));
                }
                _ => {}
            }
        }
    }

    /// Kustomize would run Helm on the folder itself, so the chart is rendered here and put in as a resource.
    fn add_chart(&mut self, entry: &Value, globals: &Value, layer: Layer<'_>) -> Option<String> {
        let values = ["/valuesFile", "/values"].iter().filter_map(|key| text_at(entry, key));
        let more = items_at(entry, "/additionalValuesFiles").filter_map(Value::as_str);
        let mut texts = Vec::new();
        for written in values.chain(more) {
            let path = self.resolve_file(written, layer.folder);
            self.used.extend(path.clone());
            let read = path.and_then(|path| self.workspace.text(&path));
            texts.extend(read.map_err(|why| self.fail(format!("{} of {} {why}", shown_url(written), layer.file))));
        }
        let name = text_at(entry, "/name").or(text_at(entry, "/chartName")).unwrap_or_default();
        match chart::Release::of_kustomization(self.workspace, entry, globals, layer.folder, &texts) {
            Some(release) => {
                let file = format!("chart-{}.yaml", self.charts.len());
                self.used.extend(release.used(self.workspace));
                self.charts.push((format!("{}/{file}", layer.number), release));
                Some(file)
            }
            None => {
                let digest = Digest::of([entry.to_string()].iter().chain(texts.iter().map(|it| &**it)));
                let location = self.line_with(&format!("ame: {name}"), layer);
                self.remote.push(unread(format!("the chart {name}"), location, chart::elsewhere(), digest));
                None
            }
        }
    }
}

/// Folds a key's case as Go's JSON decoder does, to which the long s and the Kelvin sign are also `s` and `k`.
fn fold_case(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// Whether an entry is a document itself, and no path to one.
pub(super) fn is_inline(text: &str) -> bool {
    !text.contains("://") && (text.contains('\n') || text.trim_start().starts_with('{'))
        || documents(&Arc::from(""), text).is_ok_and(|found| found.first().is_some_and(Value::is_object))
}

/// Whether Kustomize would take what is no local path for a URL or a git repository.
fn is_remote(written: &str) -> bool {
    let host = written.split('/').next().unwrap_or_default();
    written.contains("://")
        || host.contains(['@', ':'])
        || (host.contains('.') && !host.starts_with('.') && host != written)
}

//! Collects the files of a chart and of its dependencies, for the copy that Helm is run on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Location};
use serde_json::{Value, json};

use super::{Chart, FILE_NAME, MAX_RELEASE_NAME_LENGTH, Release};
use crate::repository::job::digest_of_file;
use crate::repository::manifest::{at, documents, items_at, shown_url, text_at};
use crate::repository::walk;
use crate::repository::workspace::Workspace;

/// The folders of a chart whose files are not read as manifests of their own.
const OWN_FOLDERS: [&str; 5] = ["templates", "crds", "charts", "ci", "tests"];
const MAX_DEPTH: usize = 8;
/// The one template of a stub that replaces a missing dependency. Helm renders it only if the dependency is enabled,
/// and it prints a hash of the values, so that `diff` sees when those change.
const STAND_IN: &str = "kind: KeelgateStandIn\napiVersion: v1\nvalues: {{ toJson .Values | sha256sum | quote }}\n";
pub(super) const STAND_IN_FILE: &str = "templates/keelgate-stand-in.yaml";

/// A dependency that is neither in `charts` nor elsewhere in the repository.
pub(super) struct Missing {
    pub(super) name: String,
    pub(super) alias: String,
    pub(super) location: Location,
    /// What decides its output, for its digest: its entry, its lock file's pin, and its parent's named templates.
    pub(super) entry: String,
}

/// All that one rendering needs, under the names that it gets in the scratch folder.
pub(super) struct Staging<'w, 'o> {
    pub(super) workspace: &'w Workspace<'o>,
    /// The release's name, unless it has its own.
    pub(super) name: String,
    pub(super) is_library: bool,
    pub(super) has_to_fetch: bool,
    /// The files to copy: the name of the copy, and the original.
    pub(super) files: Vec<(PathBuf, PathBuf)>,
    /// Generated files, which are written after the copies and may replace them.
    pub(super) written: Vec<(PathBuf, String)>,
    pub(super) missing: Vec<Missing>,
    pub(super) used: BTreeSet<PathBuf>,
    /// The files of library charts, of which Helm renders none.
    pub(super) library_files: BTreeSet<PathBuf>,
    pub(super) fault: Option<String>,
}

impl<'w, 'o> Staging<'w, 'o> {
    pub(super) fn of(workspace: &'w Workspace<'o>, release: &Release) -> Self {
        let (is_library, has_to_fetch, files, written, missing, library_files, fault) = Default::default();
        let (name, used) = ("release-name".into(), release.value_files.iter().cloned().collect());
        let mut staging =
            Self { workspace, name, is_library, has_to_fetch, files, written, missing, used, library_files, fault };
        if let Some(folder) = release.folder() {
            staging.fault = staging.add_chart(folder, Path::new("chart"), 0).err();
        }
        staging
    }

    fn add_chart(&mut self, folder: &Path, target: &Path, depth: usize) -> Result<(), String> {
        let workspace = self.workspace;
        // Helm reads hidden files too, and one among the templates is no less a template.
        let listing = walk::list(workspace, folder, |path, _| walk::file_name(path) == ".git");
        let within = |path: &'_ Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        self.files.extend(listing.files.iter().map(|path| (target.join(within(path)), path.clone())));
        self.mark_used(folder, &listing.files);
        if let Some((path, why)) = listing.failures.first() {
            return Err(format!("{} {why}", workspace.name(path)));
        }
        let read = |name: &str| {
            let (path, shown) = (folder.join(name), workspace.name(&folder.join(name)));
            let text = workspace.text(&path).map_err(|cause| format!("{shown}: {cause}"))?;
            Ok::<_, String>(documents(&shown, &text)?.into_iter().next().unwrap_or_default())
        };
        let metadata = read(FILE_NAME)?;
        let is_library = text_at(&metadata, "/type") == Some("library");
        if is_library {
            self.library_files
                .extend(listing.files.iter().map(|path| walk::real(path)).filter(|it| self.used.contains(it)));
        }
        if depth == 0 {
            self.is_library = is_library;
            self.name =
                text_at(&metadata, "/name").filter(|name| is_release_name(name)).unwrap_or(&self.name).to_owned();
        }
        let file = if folder.join("requirements.yaml").is_file() { "requirements.yaml" } else { FILE_NAME };
        let mut listed = read(file)?;
        if items_at(&listed, "/dependencies").next().is_none() {
            return Ok(());
        }
        for entry in listed.get_mut("dependencies").and_then(Value::as_array_mut).into_iter().flatten() {
            self.add_dependency(entry, (folder, file), target, depth)?;
        }
        self.written.push((target.join(file), listed.to_string()));
        Ok(())
    }

    fn add_dependency(
        &mut self,
        entry: &mut Value,
        (folder, file): (&Path, &str),
        target: &Path,
        depth: usize,
    ) -> Result<(), String> {
        let workspace = self.workspace;
        let name = text_at(entry, "/name").unwrap_or_default().to_owned();
        if name.is_empty() || name.starts_with('.') || name.contains(['/', '\\']) || depth > MAX_DEPTH {
            return Err(format!("its dependency {name:?} has no proper name, or is nested too deep"));
        }
        let is_vendored = |found: std::fs::DirEntry| {
            let (path, file_name) = (found.path(), found.file_name().to_string_lossy().into_owned());
            let version = file_name.strip_suffix(".tgz").and_then(|it| it.strip_prefix(&name)?.strip_prefix('-'));
            let metadata =
                || documents(&Arc::from(""), &workspace.text(&path.join(FILE_NAME)).ok()?).ok()?.into_iter().next();
            version.is_some_and(|it| it.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
                || metadata().is_some_and(|it| text_at(&it, "/name") == Some(&name))
        };
        let repository = text_at(entry, "/repository").unwrap_or_default().to_owned();
        let inner = target.join("charts").join(&name);
        if folder.join("charts").read_dir().into_iter().flatten().flatten().any(is_vendored)
            || self.files.iter().any(|(it, _)| it.starts_with(&inner))
        {
            return Ok(());
        }
        if let Some(path) = repository.strip_prefix("file://") {
            let found = workspace
                .resolve(folder, path)
                .map_err(|why| format!("its dependency {} {why}", shown_url(&repository)))?;
            entry.as_object_mut().map(|fields| fields.remove("repository"));
            return self.add_chart(&found, &inner, depth + 1);
        }
        if workspace.options.may_fetch && depth == 0 {
            self.has_to_fetch = true;
            return Ok(());
        }
        let locks = ["Chart.lock", "requirements.lock"].iter().filter_map(|it| workspace.text(&folder.join(it)).ok());
        let locks = locks.flat_map(|text| documents(&Arc::from(""), &text).unwrap_or_default());
        let pins: Vec<Value> = locks
            .flat_map(|lock| {
                items_at(&lock, "/dependencies").filter(|it| at(it, "/name") == &name).cloned().collect::<Vec<_>>()
            })
            .collect();
        let text = workspace.text(&folder.join(file))?;
        let line = (1..)
            .zip(text.lines())
            .find(|(_, line)| line.starts_with([' ', '-']) && line.contains("name:") && line.contains(&name));
        // The dependency may call a template that its parent defines.
        let is_helper = |path: &&PathBuf| path.starts_with(folder.join("templates"));
        let helpers =
            self.files.iter().map(|(_, path)| path).filter(is_helper).filter_map(|path| workspace.text(path).ok());
        let helpers: Vec<String> =
            helpers.filter(|text| text.contains("define ")).map(|text| text.to_string()).collect();
        self.missing.push(Missing {
            alias: text_at(entry, "/alias").unwrap_or(&name).to_owned(),
            location: Location::new(&workspace.name(&folder.join(file)), line.map_or(1, |(number, _)| number)),
            entry: json!([entry, pins, helpers]).to_string(),
            name: name.clone(),
        });
        entry.as_object_mut().map(|fields| fields.insert("version".into(), "0.0.0".into()));
        self.written
            .push((inner.join(FILE_NAME), json!({"apiVersion": "v2", "name": name, "version": "0.0.0"}).to_string()));
        self.written.push((inner.join(STAND_IN_FILE), STAND_IN.into()));
        Ok(())
    }

    /// A manifest that merely lies beside a chart is still read, unless a template names it or its folder.
    fn mark_used(&mut self, folder: &Path, files: &[PathBuf]) {
        let templates = files.iter().filter(|path| path.starts_with(folder.join("templates")));
        let readers: Vec<_> = templates
            .filter_map(|path| self.workspace.text(path).ok())
            .filter(|text| text.contains(".Files"))
            .collect();
        for path in files {
            let first = path.strip_prefix(folder).ok().and_then(|it| it.iter().next()?.to_str()).unwrap_or_default();
            let is_own = OWN_FOLDERS.contains(&first)
                || [FILE_NAME, "requirements.yaml", "values.yaml"].contains(&first)
                || first.ends_with(".schema.json");
            let is_policy =
                || self.workspace.text(path).is_ok_and(|text| !text.contains("{{") && text.contains("keelgate/v"));
            let is_named = || readers.iter().any(|text| text.contains(&format!("\"{first}")));
            if (is_own && first != "tests") || ((is_own || is_named()) && !is_policy()) {
                self.used.insert(walk::real(path));
            }
        }
    }

    pub(super) fn digest(&self, release: &Release) -> Digest {
        let is_prose = |path: &Path| path.extension().is_some_and(|it| it == "md");
        let files =
            self.files.iter().filter(|(name, _)| !is_prose(name) || name.iter().any(|it| it == "templates")).map(
                |(name, path)| {
                    let content = digest_of_file(&walk::real(path));
                    Digest::of([name.as_os_str().as_encoded_bytes(), content.as_ref()])
                },
            );
        let Release { chart, name, namespace, values, replaces_defaults, flags, post_renderers, value_files: _ } =
            release;
        let remote = if let Chart::Remote { repository, name, version, .. } = chart {
            json!([repository, name, version])
        } else {
            Value::Null
        };
        let settings = json!([remote, name, namespace, replaces_defaults, flags, post_renderers]).to_string();
        Digest::of(files.chain([Digest::of(values.iter().map(|it| it.as_bytes())), Digest::of([settings])]))
    }
}

fn is_release_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= MAX_RELEASE_NAME_LENGTH
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || c == '-')
}

//! A Kustomization's `generators`, `transformers` and `validators`.
//!
//! Only Kustomize's built-in plugins are accepted, since any other would run code from the repository.

use std::path::Path;

use serde_json::Value;

use super::file_in;
use super::staging::{Layer, Staging, is_inline};
use crate::repository::manifest::{documents, shown_url, text_at};

impl Staging<'_, '_> {
    /// The configurations of built-in plugins that an entry stands for, each as text in which paths name copies.
    pub(super) fn plugins(&mut self, entry: &Value, layer: Layer<'_>, folder: &Path, depth: usize) -> Vec<Value> {
        let written = entry.as_str().unwrap_or_default();
        let found = match self.workspace.resolve(folder, written) {
            _ if is_inline(written) => documents(layer.file, written),
            Ok(path) if path.is_dir() => return self.plugins_in(&path, layer, depth),
            _ => self
                .resolve_file(written, folder)
                .map_err(|why| format!("{} of {} {why}", shown_url(written), layer.file))
                .and_then(|path| {
                    self.used.insert(path.clone());
                    documents(&self.workspace.name(&path), &self.workspace.text(&path)?)
                }),
        };
        let mut found = found.map_err(|cause| self.fail(cause)).unwrap_or_default();
        for configuration in &mut found {
            self.transformations.push(configuration.to_string());
            let kind = text_at(configuration, "/kind").unwrap_or_default();
            if text_at(configuration, "/apiVersion") != Some("builtin") || kind.starts_with("Helm") {
                self.fail(format!("{} uses the plugin {kind}, and no plugin is run", layer.file));
            }
            self.add_files_of(configuration, layer);
        }
        found.iter().map(|configuration| configuration.to_string().into()).collect()
    }

    /// A Kustomization that patched its plugins' configurations could make them name any URL, so it may only list them.
    fn plugins_in(&mut self, folder: &Path, layer: Layer<'_>, depth: usize) -> Vec<Value> {
        let name = self.workspace.name(folder);
        let path =
            file_in(folder).filter(|_| depth < 4).ok_or_else(|| format!("{name} has no kustomization.yaml of plugins"));
        let fields = path
            .and_then(|path| self.parse(folder, &path, &name))
            .map_err(|cause| self.fail(cause))
            .unwrap_or_default();
        if fields.keys().any(|key| !matches!(key.as_str(), "apiversion" | "kind" | "resources")) {
            self.fail(format!("{name} changes the plugins that it lists"));
        }
        let entries = fields.get("resources").and_then(Value::as_array).into_iter().flatten();
        entries.flat_map(|entry| self.plugins(entry, layer, folder, depth + 1)).collect()
    }
}

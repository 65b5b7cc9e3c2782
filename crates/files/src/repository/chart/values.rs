//! Recognises the files of values that people keep beside a chart.

use std::path::Path;
use std::sync::Arc;

use crate::repository::manifest::documents;
use crate::repository::workspace::Workspace;

/// Whether a file's name is one that people give to a chart's values.
pub(in crate::repository) fn seems_values(path: &Path) -> bool {
    let stem = path.file_stem().and_then(|it| it.to_str()).unwrap_or_default().to_lowercase();
    let is_yaml = path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    is_yaml
        && (stem.split(['-', '.', '_']).any(|word| word == "values")
            || path.parent().is_some_and(|it| it.ends_with("values")))
}

/// Whether a file in a chart's folder sets some of the chart's own values, whatever its name is.
pub(in crate::repository) fn sets_values_of(workspace: &Workspace<'_>, path: &Path, chart: &Path) -> bool {
    let fields = |path: &Path| {
        documents(&Arc::from(""), &workspace.text(path).ok()?).ok()?.into_iter().next()?.as_object().cloned()
    };
    let (Some(own), Some(defaults)) =
        (crate::is_input(path).then(|| fields(path)).flatten(), fields(&chart.join("values.yaml")))
    else {
        return false;
    };
    !own.contains_key("apiVersion")
        && own.keys().filter(|key| defaults.contains_key(*key)).count() * 2 >= own.len().max(1)
}

//! Recognises the files of values that people keep for a chart, beside it or elsewhere.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use keelgate_document::{Bearing, Place, for_each_object};
use serde_json::Value;

use super::FILE_NAME;
use crate::repository::manifest::{documents, items_at, text_at};
use crate::repository::workspace::Workspace;
use crate::repository::{follow, walk};

/// Whether a file's name is one that people give to a chart's values.
pub(in crate::repository) fn seems_values(path: &Path) -> bool {
    let stem = path.file_stem().and_then(|it| it.to_str()).unwrap_or_default().to_lowercase();
    let is_yaml = path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    is_yaml
        && (stem.split(['-', '.', '_']).any(|word| word == "values")
            || path.parent().is_some_and(|it| it.ends_with("values")))
}

/// Helm keeps a release's values in a Secret, which holds no more.
const MAX_VALUES_BYTES: usize = 1 << 20;

/// Keys that any chart or any other tool's file may have. They count only in a file that has no others.
const COMMON_KEYS: [&str; 3] = ["global", "name", "version"];
/// How the names of other tools' files start, whose keys are common in values too.
const OF_OTHER_TOOLS: [&str; 3] = ["docker-compose.", "compose.", "package.json"];

/// Whose values a file holds.
pub(in crate::repository) enum Owner<'c> {
    Chart(&'c Path),
    /// It fits several charts alike.
    Unclear,
}

/// The charts of a folder, each with the top-level keys that its values may have.
pub(in crate::repository) struct Charts<'c>(BTreeMap<&'c Path, OnceCell<HashSet<String>>>);

impl<'c> Charts<'c> {
    pub(in crate::repository) fn new(folders: impl IntoIterator<Item = &'c Path>) -> Self {
        Self(folders.into_iter().map(|it| (it, OnceCell::new())).collect())
    }

    /// Which chart takes a file as its values. Beside a chart its name may tell, and elsewhere only its keys can.
    /// `stands_alone` is false for a chart that a Kustomization or another chart includes, and so gives its values.
    pub(in crate::repository) fn owner_of(
        &self,
        workspace: &Workspace<'_>,
        path: &Path,
        stands_alone: impl Fn(&Path) -> bool,
    ) -> Option<Owner<'c>> {
        let above =
            path.ancestors().skip(1).enumerate().find_map(|(count, it)| Some((count, *self.0.get_key_value(it)?.0)));
        if let Some((0..=1, chart)) = above.filter(|_| seems_values(path)) {
            return Some(Owner::Chart(chart));
        }
        let (own, holds_grants) = (!self.0.is_empty()).then(|| keys_in(workspace, path))??;
        let shared = |chart: &Path| {
            let known = self.0.get(chart).map(|keys| keys.get_or_init(|| keys_of_chart(workspace, chart)));
            own.iter().filter(|key| known.is_some_and(|it| it.contains(*key))).count()
        };
        if let Some((_, chart)) = above.filter(|(_, chart)| shared(chart) * 2 >= own.len().max(1)) {
            return Some(Owner::Chart(chart));
        }
        // Such a file is unread anyway, since it may as well be for a chart that is kept elsewhere.
        if seems_values(path) || holds_grants {
            return None;
        }
        let fitting: Vec<&Path> =
            self.0.keys().copied().filter(|it| shared(it) * 2 > own.len() && stands_alone(it)).collect();
        let name = Place::describe("", &workspace.steps(path));
        let is_named = |chart: &&Path| name.split(['/', '.']).any(|part| part == walk::file_name(chart));
        match (&*fitting, &*fitting.iter().copied().filter(is_named).collect::<Vec<_>>()) {
            ([], _) => None,
            ([only], _) | (_, [only]) => Some(Owner::Chart(only)),
            _ => Some(Owner::Unclear),
        }
    }
}

/// The top-level keys of a file, and whether it spells out RBAC. None for a manifest, or for something else that is
/// read for its own sake.
fn keys_in(workspace: &Workspace<'_>, path: &Path) -> Option<(Vec<String>, bool)> {
    let text = crate::has_input_extension(path).then(|| workspace.text(path))?.ok()?;
    let is_of_other_tool = OF_OTHER_TOOLS.iter().any(|start| walk::file_name(path).starts_with(start));
    if is_of_other_tool || text.len() > MAX_VALUES_BYTES || text.lines().any(|line| line.starts_with("apiVersion:")) {
        return None;
    }
    let mut first = None;
    let parsed = for_each_object(&Arc::from(""), &text, |object| {
        let bearing = (workspace.options.bearing_of)(object);
        let is_of_aws = matches!(bearing, Some(Bearing::Logins | Bearing::Routes));
        let is_read = !object.api_version.is_empty() || is_of_aws || follow::deploys(object);
        let keys: Vec<String> = object.node.fields().map(|(key, _)| key.to_owned()).collect();
        let telling: Vec<String> = keys.iter().filter(|key| !COMMON_KEYS.contains(&key.as_str())).cloned().collect();
        let keys = if telling.is_empty() { keys } else { telling };
        first.get_or_insert((!is_read).then_some((keys, bearing.is_some())));
    });
    parsed.ok().and(first)?
}

/// The keys of a chart's defaults, those that its templates read, and the names of its dependencies.
fn keys_of_chart(workspace: &Workspace<'_>, chart: &Path) -> HashSet<String> {
    let first =
        |name: &str| documents(&Arc::from(""), &workspace.text(&chart.join(name)).ok()?).ok()?.into_iter().next();
    let mut keys: HashSet<String> =
        first("values.yaml").iter().filter_map(Value::as_object).flat_map(|it| it.keys().cloned()).collect();
    for listed in [FILE_NAME, "requirements.yaml"].into_iter().filter_map(first) {
        let names = items_at(&listed, "/dependencies").filter_map(|it| text_at(it, "/alias").or(text_at(it, "/name")));
        keys.extend(names.flat_map(|name| [name, "global"]).map(str::to_owned));
    }
    let inner = chart.join("charts").read_dir().into_iter().flatten().flatten();
    keys.extend(inner.map(|it| it.file_name().to_string_lossy().into_owned()));
    let templates = workspace.resolve(chart, "templates").map(|it| walk::list(workspace, &it, |_, _| false));
    for text in templates.unwrap_or_default().files.iter().filter_map(|path| workspace.text(path).ok()) {
        let is_past_key = |c: char| !c.is_alphanumeric() && c != '_';
        keys.extend(text.split(".Values.").skip(1).filter_map(|it| it.split(is_past_key).next()).map(str::to_owned));
    }
    keys
}

//! Runs `helm template` on the staged copy of a chart, and traces its output back to the templates.

use std::path::Path;

use keelgate_document::{Digest, Location};
use serde_json::json;

use super::prepared::Prepared;
use super::staging::{Missing, STAND_IN_FILE, Staging};
use super::{Chart, FILE_NAME, Release, conditional, elsewhere};
use crate::repository::job::{Outcome, unread};
use crate::repository::programs::Failure;
use crate::repository::workspace::Workspace;
use crate::repository::{kustomize, source_lines};

const FETCH_DEPENDENCY: &str = "pass --fetch, or run `helm dependency build`";

impl Release {
    pub(in crate::repository) fn run(&self, workspace: &Workspace<'_>) -> Outcome {
        let mut staging = Staging::of(workspace, self);
        let (used, auxiliary) = (std::mem::take(&mut staging.used), std::mem::take(&mut staging.library_files));
        let mut outcome = Outcome { used, auxiliary, ..Outcome::default() };
        let root = match &self.chart {
            Chart::Local(folder) => Location::new(&workspace.name(&folder.join(FILE_NAME)), 1),
            Chart::Remote { location, .. } => location.clone(),
        };
        if !staging.is_library
            && let Err(failure) = self.render(&staging, &root, &mut outcome)
        {
            let missing = staging.missing.first().filter(|_| failure.message.contains("helm says"));
            let failure = missing.map_or(failure, |it| Failure {
                fix: FETCH_DEPENDENCY,
                ..Failure::of(format_args!("its dependency {} is not in this repository", it.name))
            });
            let values = self.value_files.iter().map(|it| workspace.name(it)).collect::<Vec<_>>().join(", ");
            let what = if values.is_empty() { "the chart".into() } else { format!("the chart, with {values},") };
            (outcome.inputs, outcome.unread) = (Vec::new(), vec![unread(what, root, failure, staging.digest(self))]);
        }
        outcome
    }

    fn render(&self, staging: &Staging<'_, '_>, root: &Location, outcome: &mut Outcome) -> Result<(), Failure> {
        let prepared = Prepared::new(self, staging)?;
        let output = prepared.template(&[])?;
        outcome.unread.extend(conditional::grants(prepared, root, &output));
        let mut own = Vec::new();
        for document in source_lines::split(&output) {
            let source = document.lines().next().and_then(|line| line.strip_prefix("# Source: ")?.split_once('/'));
            let source = source.map(|(_, path)| path).unwrap_or_default();
            let stood_for =
                source.strip_suffix(STAND_IN_FILE).and_then(|it| it.trim_end_matches('/').rsplit('/').next());
            match stood_for.and_then(|name| staging.missing.iter().find(|it| it.alias == name)) {
                Some(Missing { alias, location, entry, .. }) => {
                    let more = [
                        self.name.clone().unwrap_or_default(),
                        self.namespace.clone(),
                        json!(self.post_renderers).to_string(),
                    ];
                    let digest = Digest::of([entry, document].into_iter().chain(more.iter().map(String::as_str)));
                    let failure = Failure { fix: FETCH_DEPENDENCY, ..elsewhere() };
                    outcome.unread.push(unread(format!("the dependency {alias}"), location.clone(), failure, digest));
                }
                None => own.push((document, source)),
            }
        }
        if !self.post_renderers.is_empty() && !own.is_empty() {
            let text = own.iter().map(|(document, _)| *document).collect::<Vec<_>>().join("\n---\n");
            let text = self
                .post_renderers
                .iter()
                .try_fold(text, |text, fields| kustomize::patch(staging.workspace, text, fields))?;
            source_lines::split(&text)
                .for_each(|document| outcome.add_document(&root.file, document, [root.clone()].into()));
            return Ok(());
        }
        for (document, source) in own {
            let path = staging
                .files
                .iter()
                .find(|(name, _)| name.strip_prefix("chart").is_ok_and(|it| it == Path::new(source)));
            let template =
                path.and_then(|(_, path)| Some((staging.workspace.name(path), staging.workspace.text(path).ok()?)));
            let lines = template.as_ref().map(|(name, text)| source_lines::of_template(document, name, text));
            outcome.add_document(&root.file, document, lines.unwrap_or_else(|| [root.clone()].into()));
            outcome.rendered_files.extend(template);
        }
        Ok(())
    }
}

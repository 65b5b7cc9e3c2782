//! Sorts the files that no Kustomization or chart uses: into manifests, a chart's values, and what is unread.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use keelgate_document::{Origin, Unread};

use super::chart::{self, Chart, Charts, Owner, Release};
use super::job::{Job, unread_file};
use super::other_tools::{self, OtherTools};
use super::programs::Failure;
use super::roots::{Root, Roots, placed};
use super::workspace::Workspace;
use super::{hidden, walk};

/// What is known of the folder in which such files lie.
pub(super) struct Loose<'l, 'o> {
    pub(super) workspace: &'l Workspace<'o>,
    /// The file of each Kustomization and chart.
    pub(super) root_files: &'l [&'l PathBuf],
    /// The real paths of those that are rendered by themselves.
    pub(super) rendered: &'l HashSet<PathBuf>,
    pub(super) hidden: &'l [PathBuf],
}

impl Loose<'_, '_> {
    pub(super) fn add_all(&self, files: &[&PathBuf], found: &mut Roots) {
        let workspace = self.workspace;
        let (kustomized, charts) = (self.folders(false), Charts::new(self.folders(true)));
        let (hidden, mut other_tools) =
            (HashSet::<&PathBuf>::from_iter(self.hidden), OtherTools::new(workspace, files));
        for path in files.iter().copied() {
            let owner = || charts.owner_of(workspace, path, |chart| self.rendered.contains(&file_of(chart)));
            if hidden.contains(path) || !crate::is_input(path) || other_tools::is_terraform(path) {
                let of_hidden = || {
                    hidden.contains(path).then(|| hidden::unread(workspace, path, self.hidden, owner().is_some()))?
                };
                found.unread.extend(other_tools.unread(path).or_else(of_hidden).map(|it| placed(workspace, path, it)));
                continue;
            }
            let owner = owner();
            if let Some(root) = owner.as_ref().and_then(|owner| self.with_values(owner, path)) {
                found.roots.push(root);
            } else if let Some(Owner::Unclear) = owner {
                let message = "seems to hold values, and fits several charts".into();
                let failure = Failure { message, fix: "put it beside its chart, or leave it out with --exclude" };
                let unread = unread_file(&workspace.name(path), path, failure);
                found.unread.push(placed(workspace, path, Unread { holds_values: true, ..unread }));
            } else {
                let is_unlisted = path.ancestors().any(|it| kustomized.contains(it));
                let origin = if is_unlisted { Origin::Unlisted } else { Origin::Found };
                found.roots.push(Root::of_job(workspace, path, origin, Job::File(path.clone())));
            }
        }
        found.variables = other_tools.variables;
    }

    /// Those of the charts, or of the Kustomizations.
    fn folders(&self, of_charts: bool) -> HashSet<&Path> {
        let files = self.root_files.iter().filter(|it| (walk::file_name(it) == chart::FILE_NAME) == of_charts);
        files.filter_map(|it| it.parent()).collect()
    }

    /// The chart once more, with the values at `path`.
    fn with_values(&self, owner: &Owner<'_>, path: &Path) -> Option<Root> {
        let Owner::Chart(chart) = owner else { return None };
        let plain = Release::new(Chart::Local(walk::real(chart)), self.workspace.options.default_namespace);
        let release =
            Release { values: vec![self.workspace.text(path).ok()?], value_files: vec![walk::real(path)], ..plain };
        let mut root = Root::of_job(self.workspace, path, Origin::Rendered, Job::Chart(Box::new(release)));
        root.place.home_length = root.place.steps.len();
        Some(root)
    }
}

fn file_of(chart: &Path) -> PathBuf {
    walk::real(&chart.join(chart::FILE_NAME))
}

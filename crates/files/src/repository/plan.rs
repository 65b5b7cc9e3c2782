//! What one Flux or Argo CD object deploys, and what the two have in common.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use keelgate_document::{Digest, MADE_NAMESPACE, Place};
use serde_json::json;

use super::git;
use super::job::Job;
use super::lookup::Lookup;
use super::manifest::{Manifest, shown_url};
use super::programs::{Failure, RENDER_IT};
use super::substitute::Variables;
use super::workspace::Workspace;

/// The jobs and settings that one Flux or Argo CD object stands for.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) jobs: Vec<Job>,
    pub(super) variables: Variables,
    /// Where objects go that name no namespace.
    pub(super) namespace: Option<String>,
    /// A manifest that the controller itself applies, besides those of the jobs.
    pub(super) own_manifest: Option<String>,
    /// Set if it deploys to another cluster than its own.
    pub(super) cluster: Option<String>,
    /// The parts that cannot be followed, each with a digest of everything that decides what that part deploys.
    pub(super) gaps: Vec<(Failure, Digest)>,
    /// Files that it uses and no job does.
    pub(super) used: BTreeSet<PathBuf>,
    /// The git sources that were taken to be this repository. The flag is set if the URL is one of the checkout's
    /// remotes, or if there are none to compare it with.
    pub(super) git_sources: Vec<(String, bool)>,
}

pub(super) struct Planner<'p, 'o> {
    pub(super) workspace: &'p Workspace<'o>,
    pub(super) lookup: &'p Lookup<'p>,
    /// The normalised URLs of this repository. There may be none.
    pub(super) own_repositories: &'p [String],
    /// The root that leads to the object.
    pub(super) from: Option<&'p Path>,
}

impl Planner<'_, '_> {
    pub(super) fn object(&self) -> &Manifest {
        &self.lookup.deployer.manifest
    }

    /// Pairs a failure with the object's digest. `more` holds the digests of whatever else decides what it deploys.
    pub(super) fn gap(&self, failure: Failure, more: impl IntoIterator<Item = Digest>) -> (Failure, Digest) {
        (
            failure,
            Digest::of(more.into_iter().chain([self.object().digest()]).chain(self.lookup.deployer.unknown_values)),
        )
    }

    pub(super) fn give_up(&self, failure: Failure, more: impl IntoIterator<Item = Digest>) -> Plan {
        Plan { gaps: vec![self.gap(failure, more)], ..Plan::default() }
    }

    /// Notes that the object deploys from this repository, under a name and at a revision.
    pub(super) fn note_source(&self, plan: &mut Plan, url: Option<&str>, source: String) {
        let (remotes, own) = (self.workspace.remotes(), self.own_repositories);
        // What stands before these two differs between a server's URLs for SSH and for HTTPS.
        let owner_and_name = |identity: &'_ str| identity.rsplit('/').take(2).map(str::to_owned).collect::<Vec<_>>();
        let is_of_another_owner = |url: &&str| {
            !own.is_empty() && own.iter().all(|it| owner_and_name(it) != owner_and_name(&git::identity(url)))
        };
        if let Some(url) = url.filter(is_of_another_owner) {
            let message =
                format!("deploys from {}, which has this repository's name but another owner", shown_url(url));
            plan.gaps.push(self.gap(Failure { message, fix: "if this is a fork of it, add it as a git remote" }, []));
        }
        plan.git_sources
            .push((source, remotes.is_empty() || url.is_none_or(|it| remotes.contains(&git::identity(it)))));
    }

    /// Whether a folder can be followed. One that is left out is noted, so that a diff sees when it comes to be deployed.
    pub(super) fn can_follow(&self, plan: &mut Plan, folder: &Path) -> bool {
        let name = || Place::describe("", &self.workspace.steps(folder));
        if self.workspace.is_excluded(folder) {
            plan.git_sources.push((format!("{}, which is excluded", name()), false));
        } else if folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            // Git keeps no empty folder.
            let failure =
                Failure { message: format!("deploys {}, which is empty", name()), fix: "check out the submodules too" };
            plan.gaps.push(self.gap(failure, []));
        } else {
            return true;
        }
        false
    }

    /// The candidates for this repository's root under which `path` exists. There are none if `url` is that of another
    /// repository.
    ///
    /// A fork or a mirror has another owner or host, so the name alone must agree. [`Self::note_source`] reports another
    /// owner, and a diff compares the URLs too.
    pub(super) fn repository_roots_with(&self, url: Option<&str>, path: &str) -> Vec<PathBuf> {
        let name = |identity: &'_ str| identity.rsplit('/').next().map(str::to_owned);
        let is_own = match url.filter(|_| !self.own_repositories.is_empty()).map(git::identity) {
            Some(identity) => self.own_repositories.iter().any(|own| name(own) == name(&identity)),
            // With no URL to compare, the path must tell. Every repository has a root, so `.` tells nothing.
            None => !matches!(path.trim_matches('/'), "" | "."),
        };
        if is_own { self.workspace.repository_roots_with(path.trim_start_matches('/'), self.from) } else { Vec::new() }
    }
}

/// The failure for a path that [`Planner::repository_roots_with`] did not find.
pub(super) fn not_here(path: &str, source: &str) -> Failure {
    let message = format!("deploys {path} of {}, which is not in this repository", shown_url(source));
    Failure { message, fix: RENDER_IT }
}

/// Stands for a Namespace that the controller makes with no labels.
pub(super) fn made_namespace(name: &str) -> String {
    let (api_version, kind) = MADE_NAMESPACE;
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}).to_string()
}

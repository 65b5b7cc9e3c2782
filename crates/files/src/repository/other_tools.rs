//! Files that are no YAML or JSON manifests, but from which another tool makes some: templates, Terraform, scripts and
//! programs. Keelgate runs none of them, so those that speak of access are unread.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use keelgate_document::{Bearing, Digest, Place, Unread};

use super::job::{digest_of_file, unread_file};
use super::programs::{Failure, RENDER_IT};
use super::walk;
use super::workspace::Workspace;
use crate::{FileError, read_text};

/// One kind of such files.
struct Family {
    what: &'static str,
    /// The extensions, or whole names, of its files.
    names: &'static [&'static str],
    scope: Scope,
    /// A file must have one of these to count at all, if there are any.
    marks: &'static [&'static str],
    /// The words by which a file may grant access to a cluster.
    grants: &'static [&'static str],
    /// Those by which it may only open a route, as through IAM.
    routes: &'static [&'static str],
}

/// How far a family's files take values from one another, so that a change to any may change what one of them makes.
#[derive(PartialEq, Eq)]
enum Scope {
    File,
    Project,
    Repository,
}

const IN_MANIFESTS: &[&str] = &[
    "rbac.authorization.k8s.io",
    "RoleBinding",
    "roleBinding",
    "ClusterRole",
    "clusterRole",
    "kind: Role",
    "mapRoles",
    "mapUsers",
    "chart:",
];

const TEXT_TEMPLATES: Family = Family {
    what: "a template",
    names: &[
        "j2", "jinja", "jinja2", "tmpl", "tpl", "tftpl", "gotmpl", "template", "envsubst", "in", "erb", "hbs",
        "mustache", "liquid", "ejs",
    ],
    scope: Scope::File,
    marks: &[],
    grants: IN_MANIFESTS,
    routes: &[],
};
const LANGUAGES: Family = Family {
    names: &["jsonnet", "libsonnet", "cue", "k", "pkl", "dhall", "nix", "star"],
    scope: Scope::Repository,
    ..TEXT_TEMPLATES
};
const TERRAFORM: Family = Family {
    what: "a module",
    names: &["tf", "tofu", "tfvars", "hcl", "tf.json", "tfvars.json"],
    scope: Scope::Repository,
    marks: &[],
    grants: &[
        "kubernetes_role",
        "kubernetes_cluster_role",
        "rbac.authorization.k8s.io",
        "\"helm_release\"",
        "aws_eks_access_",
        "access_entries",
        "aws_auth",
        "aws-auth",
    ],
    routes: &["\"aws_iam_", "aws_eks_pod_identity_association", "aws_s3_bucket_policy"],
};
const SCRIPTS: Family = Family {
    what: "a script",
    names: &["sh", "bash", "zsh", "ps1", "mk", "Makefile", "Justfile", "justfile", "Tiltfile"],
    scope: Scope::File,
    marks: &[],
    grants: &[
        "roleRef:",
        "kind: Role",
        "kind: ClusterRole",
        "create rolebinding",
        "create clusterrolebinding",
        "rolearn",
        "userarn",
        "create iamidentitymapping",
        "create-access-entry",
        "associate-access-policy",
    ],
    routes: &[],
};
const PROGRAMS: Family = Family {
    what: "a program",
    names: &["ts", "js", "py", "go", "java", "cs"],
    scope: Scope::Project,
    marks: &["pulumi", "Pulumi", "cdk8s", "aws-cdk", "aws_cdk", "awscdk"],
    grants: &["RoleBinding(", "ClusterRole(", "addMastersRole", "addRoleMapping", "AccessEntry("],
    routes: &[],
};
const FAMILIES: [&Family; 5] = [&TEXT_TEMPLATES, &LANGUAGES, &TERRAFORM, &SCRIPTS, &PROGRAMS];

/// Folders of what package managers and Terraform download, in which nobody writes a script or a program to deploy.
const OF_DOWNLOADS: [&str; 6] = ["node_modules", "vendor", "site-packages", ".terraform", ".terragrunt-cache", ".venv"];
const PROJECT_FILES: [&str; 3] = ["Pulumi.yaml", "cdk.json", "cdk8s.yaml"];

impl Family {
    fn has(&self, path: &Path) -> bool {
        let name = walk::file_name(path);
        let is_whole_name = |own: &str| own.ends_with("file") && name == own;
        self.names.iter().any(|it| is_whole_name(it) || name.strip_suffix(it).is_some_and(|start| start.ends_with('.')))
    }

    /// The most that one of its files could change, if anything.
    fn bearing(&self, path: &Path) -> Option<Bearing> {
        let text = match read_text(path) {
            Ok(text) => text,
            // A language's own tool takes only text, so this is something else with the same extension.
            Err(FileError::NotText(_)) if self.scope == Scope::Repository => return None,
            Err(_) => return self.marks.is_empty().then(|| Bearing::of_text("")),
        };
        let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let is_marked = self.marks.is_empty() || has_any(self.marks);
        match has_any(self.grants) {
            true => is_marked.then(|| Bearing::of_text(&text)),
            false => has_any(self.routes).then_some(Bearing::Routes),
        }
    }
}

/// Whether a file is a template, in a language of its own or as text with holes.
pub(super) fn is_template(path: &Path) -> bool {
    TEXT_TEMPLATES.has(path) || LANGUAGES.has(path)
}

/// Whether it is Terraform's, though it may be named like a manifest.
pub(super) fn is_terraform(path: &Path) -> bool {
    TERRAFORM.has(path)
}

/// The files of a folder that no Kustomization or chart uses.
pub(super) struct OtherTools<'w, 'o> {
    workspace: &'w Workspace<'o>,
    files: &'w [&'w PathBuf],
    by_name: HashMap<&'w str, Vec<&'w Path>>,
    /// A digest of those that hold variables for templates, if there are any.
    pub(super) variables: Option<Digest>,
    /// For each family, by its first extension, a digest of its files below a folder.
    projects: HashMap<(Option<&'static str>, PathBuf), Digest>,
    /// The projects that have been reported, by their digests, each with whether that was for routes alone.
    reported: HashSet<(Digest, bool)>,
}

impl<'w, 'o> OtherTools<'w, 'o> {
    pub(super) fn new(workspace: &'w Workspace<'o>, files: &'w [&'w PathBuf]) -> Self {
        let (by_name, projects, reported) = Default::default();
        let mut tools = Self { workspace, files, by_name, variables: None, projects, reported };
        files.iter().for_each(|path| tools.by_name.entry(walk::file_name(path)).or_default().push(path));
        let holds_variables = |path: &&Path| {
            let is_in =
                |names: &[&str]| path.ancestors().skip(1).take(2).any(|it| names.contains(&walk::file_name(it)));
            let is_of_ytt = || workspace.text(path).is_ok_and(|text| text.contains("#@data/values"));
            walk::file_name(path).split('.').skip(1).any(|part| part == "env")
                || is_in(&["group_vars", "host_vars"])
                || (crate::is_input(path) && (is_in(&["vars", "defaults"]) || is_of_ytt()))
        };
        let holders: Vec<&Path> = files.iter().map(|it| it.as_path()).filter(holds_variables).collect();
        tools.variables = (!holders.is_empty()).then(|| tools.digest_of(holders));
        tools
    }

    fn name(&self, path: &Path) -> String {
        Place::describe("", &self.workspace.steps(path))
    }

    fn digest_of<'p>(&self, files: impl IntoIterator<Item = &'p Path>) -> Digest {
        let of_file = |path| Digest::of([self.name(path).as_bytes(), digest_of_file(&walk::real(path)).as_ref()]);
        Digest::of(files.into_iter().map(of_file))
    }

    /// A digest of some files, and of the files of data whose names they spell out.
    fn digest_with_data(&self, files: &[&Path]) -> Digest {
        let mut names = BTreeSet::new();
        for text in files.iter().filter_map(|path| read_text(path).ok()) {
            let words = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).filter(|it| it.contains('.'));
            names.extend(words.filter_map(|word| Some(*self.by_name.get_key_value(word)?.0)));
        }
        let named = names.into_iter().filter_map(|name| self.by_name.get(name)).flatten().copied();
        let data = named.filter(|it| self.workspace.text(it).is_ok_and(|text| !text.contains("apiVersion")));
        Digest::of([self.digest_of(files.iter().copied()), self.digest_of(data)])
    }

    /// The folder below which the files of its family may give a file values. None if it stands alone.
    fn project_of(&self, family: &Family, path: &Path) -> Option<PathBuf> {
        let is_project = |folder: &&Path| PROJECT_FILES.iter().any(|name| folder.join(name).is_file());
        match family.scope {
            Scope::File => None,
            Scope::Project => path.ancestors().skip(1).find(is_project).or(path.parent()).map(Path::to_owned),
            Scope::Repository => self.workspace.folder.clone(),
        }
    }

    /// The file as unread, if it is of such a tool and speaks of access. It then changes with whatever may fill it in.
    pub(super) fn unread(&mut self, path: &Path) -> Option<Unread> {
        let family = FAMILIES.into_iter().find(|it| it.has(path) && !self.is_download(path))?;
        let bearing = family.bearing(path)?;
        let sources = match self.project_of(family, path).map(|folder| (family.names.first().copied(), folder)) {
            None => self.digest_with_data(&[path]),
            Some(key) if let Some(known) = self.projects.get(&key) => *known,
            Some(key) => {
                let is_member = |it: &&Path| it.starts_with(&key.1) && family.has(it) && !self.is_download(it);
                let members: Vec<&Path> = self.files.iter().map(|it| it.as_path()).filter(is_member).collect();
                let digest = self.digest_with_data(&members);
                *self.projects.entry(key).or_insert(digest)
            }
        };
        // Templates are rendered one by one, but a project is deployed whole, and one of its files can stand for all.
        let is_whole = family.scope != Scope::File && !is_template(path) && bearing != Bearing::Anything;
        if is_whole && !self.reported.insert((sources, bearing == Bearing::Routes)) {
            return None;
        }
        let others = if is_whole { ", and stands for any others like it" } else { "" };
        let message = format!("is {} of a tool that Keelgate does not run{others}", family.what);
        let own = unread_file(&self.workspace.name(path), path, Failure { message, fix: RENDER_IT });
        Some(Unread { bearing, digest: Digest::of([own.digest, sources].into_iter().chain(self.variables)), ..own })
    }

    /// Whether a package manager or Terraform put it there. Jsonnet's libraries are committed, and do count.
    fn is_download(&self, path: &Path) -> bool {
        let is_of_downloads = |part: &str| OF_DOWNLOADS.contains(&part) && !(part == "vendor" && is_template(path));
        self.name(path).split('/').any(is_of_downloads)
    }
}

//! What a path that the user names turns out to hold: text to read, and what could not be made into text.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use crate::field::Reader;
use crate::problem::{Location, Problem};

/// Everything at or below one path.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    /// The path as the user gave it.
    pub name: String,
    /// It is a folder without any file that could be an input.
    pub is_empty: bool,
    /// In the order of their places.
    pub inputs: Vec<Input>,
    /// What may be deployed from here, and could not be read or rendered.
    pub unread: Vec<Unread>,
    /// Where Flux or Argo CD takes this repository from.
    pub git_sources: Vec<GitSource>,
    /// The authorities and kubeconfigs that its Configs and its chain name.
    pub trusted: Vec<TrustedFile>,
    /// The name and text of each file that went into a rendering, since that drops their comments.
    pub rendered_files: Vec<(Arc<str>, Arc<String>)>,
}

/// A file that a server trusts, and of which analysis can only say that it has changed.
#[derive(Debug, Clone)]
pub struct TrustedFile {
    /// The same on both sides of a diff.
    pub key: String,
    /// What messages call it.
    pub name: Arc<str>,
    /// Of its content.
    pub digest: Digest,
}

/// A source of Flux or Argo CD that was taken to be this repository.
#[derive(Debug, Clone)]
pub struct GitSource {
    /// Its host and path, with the branch or tag.
    pub source: String,
    /// It is one of the checkout's git remotes, or the checkout has none.
    pub is_a_remote: bool,
    /// Such as `Application argocd/web`.
    pub user: String,
    /// Where that object is written.
    pub location: Location,
    /// Where it stands in its tree.
    pub place: Place,
}

/// A file, or one document that was rendered.
#[derive(Debug, Clone)]
pub struct Input {
    /// Its file, or the one whose rendering gave it.
    pub name: Arc<str>,
    /// YAML or JSON.
    pub text: Arc<String>,
    /// Where it stands in its tree.
    pub place: Arc<Place>,
    /// How it came to be read.
    pub origin: Origin,
    /// Where its objects go if they name no namespace, if whatever deploys it says so.
    pub namespace: Option<String>,
    /// For rendered text, where each line came from.
    pub lines: Option<Arc<[Location]>>,
    /// Stands for the values that would fill in its placeholders, where those could not be read.
    pub unknown_values: Option<Digest>,
}

impl Input {
    /// A file that is read as it is.
    pub fn of_file(name: &str, text: Arc<String>, place: Place, origin: Origin) -> Self {
        Self {
            name: name.into(),
            text,
            place: place.into(),
            origin,
            namespace: None,
            lines: None,
            unknown_values: None,
        }
    }

    /// A reader whose problems point at the source files.
    pub fn reader(&self) -> Reader {
        Reader::new(&self.name).of_rendering(self.lines.clone())
    }
}

/// How an input came to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The user named this very file, so a fault in it is an error.
    Named,
    /// It was found in a folder.
    Found,
    /// It lies in the folder of a Kustomization that does not list it, so it may never be applied.
    Unlisted,
    /// Kustomize or Helm rendered it.
    Rendered,
    /// Flux or Argo CD deploys it.
    Deployed,
}

/// The way from the top of a tree to an input. Two trees give the same place to what corresponds in them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Folders and a file, and then each Flux or Argo CD object that was followed from there.
    pub steps: Vec<Turn>,
    /// How many of the steps lead to what is deployed together, such as an overlay or one cluster's folder.
    pub home_length: usize,
}

/// One step of a [`Place`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Turn {
    /// A folder or a file.
    Path(String),
    /// An object that deploys what follows, or the cluster to which it does.
    Through(String),
    /// Which definition of an object it is, where one file has several.
    Definition(usize),
}

impl Turn {
    /// Whether it is a folder or a file that is named like an environment, such as `staging` or `prod-eu`.
    pub fn is_environment(&self) -> bool {
        const WORDS: [&str; 13] = [
            "dev",
            "development",
            "test",
            "testing",
            "qa",
            "uat",
            "sandbox",
            "stage",
            "staging",
            "stg",
            "preprod",
            "prod",
            "production",
        ];
        let Self::Path(name) = self else { return false };
        name.split(['-', '_', '.']).any(|word| WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
    }
}

impl Tree {
    /// The steps to each overlay, chart, folder of files or cluster that it has.
    pub fn homes(&self) -> HashSet<&[Turn]> {
        self.inputs.iter().map(|it| it.place.home()).chain(self.unread.iter().map(|it| it.place.home())).collect()
    }
}

impl Place {
    /// Whether two homes differ only in the names of their folders and files.
    pub fn may_be_renamed(old: &[Turn], new: &[Turn]) -> bool {
        let [old, new] = [old, new].map(|steps| steps.iter().filter(|step| matches!(step, Turn::Through(_))));
        old.eq(new)
    }

    /// The steps that lead to what is deployed together.
    pub fn home(&self) -> &[Turn] {
        self.steps.get(..self.home_length).unwrap_or_default()
    }

    /// Some steps in words, such as `clusters/prod`, after the name of their tree, which may be empty.
    pub fn describe(tree: &str, steps: &[Turn]) -> String {
        let mut text = if tree == "." { String::new() } else { tree.trim_end_matches('/').to_owned() };
        for step in steps {
            let (separator, name) = match step {
                Turn::Path(name) => ("/", name.clone()),
                Turn::Through(name) => (" > ", name.clone()),
                Turn::Definition(number) => (" > ", format!("definition {number}")),
            };
            text.extend([if text.is_empty() { "" } else { separator }, &name]);
        }
        if text.is_empty() { ".".into() } else { text }
    }
}

/// Something that may bear on access, and that could not be read.
#[derive(Debug, Clone)]
pub struct Unread {
    /// Such as `HelmRelease shop/web` or `the Kustomization`.
    pub what: String,
    /// Where it is, why it was not read, and what to do. The message continues a sentence that starts with `what`.
    pub problem: Problem,
    /// Where it stands in its tree.
    pub place: Arc<Place>,
    /// Of all that decides what it deploys, so that a change shows.
    pub digest: Digest,
    /// The most that it could change.
    pub bearing: Bearing,
    /// It sets a chart's values, so without it the chart's defaults hold, which may grant more.
    pub holds_values: bool,
}

impl Unread {
    /// Such as `web.yaml:1: HelmRelease shop/web takes its chart from elsewhere`.
    pub fn sentence(&self) -> String {
        format!("{}: {} {}", self.problem.location, self.what, self.problem.message)
    }
}

/// The most that an unread input could change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bearing {
    /// Nothing, unless a role or a rule tells workloads apart by name in this namespace or, with none, in any. Whatever
    /// it leads to, another workload there does too.
    WorkloadName(Option<String>),
    /// The routes between identities, as a workload does.
    Routes,
    /// Those, and who IAM callers are.
    Logins,
    /// Those, and what RBAC allows.
    Grants(GrantLimits),
    /// Any answer, in either direction: it may hold a Policy, the chain or an AccessTest.
    Anything,
}

impl Bearing {
    /// That of a text of which nothing is known but the words in it.
    pub fn of_text(text: &str) -> Self {
        let seems_own = ["keelgate/v", "effect: Deny", "AuthorizationConfiguration", "authorizers:"]
            .iter()
            .any(|word| text.contains(word));
        if seems_own { Self::Anything } else { Self::Grants(GrantLimits::default()) }
    }
}

/// What is known of a binding or a role that could be read only in part. None limits nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GrantLimits {
    /// The one namespace in which it grants.
    pub namespace: Option<String>,
    /// The ClusterRole that it gives.
    pub cluster_role: Option<String>,
    /// The Role that it gives.
    pub namespaced_role: Option<String>,
    /// Globs of the users' names, and of the groups' names, that it gives it to.
    pub subjects: Option<[Vec<String>; 2]>,
    /// Set if it is no binding but a role, which grants only to those who are bound to it.
    pub role: Option<Box<DefinedRole>>,
}

/// The parts of a role by which others refer to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DefinedRole {
    /// What its bindings name.
    pub name: String,
    /// What an aggregating ClusterRole selects it by.
    pub labels: BTreeMap<String, String>,
}

/// A SHA-256 hash. Whoever writes a pull request must not be able to give a change the digest of what it replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Of these parts, in this order.
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part.as_ref().len().to_le_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

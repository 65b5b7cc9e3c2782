//! Keelgate's own files inside a ConfigMap, as its chart makes them from values.
//!
//! A Config there is read like a file, and so are the Policies and the chain that it loads. Any other Policy may be a
//! backup or may be enforced, so it is unread.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Bearing, Digest, Input, Location, Node, Object, Origin, Tree, Turn, Unread};
use serde_json::Value;

use super::job::unread;
use super::manifest::{Manifest, at, documents, items_at, text_at};
use super::programs::Failure;

const OWN_GROUP: &str = "keelgate/v";
const CHAIN: &str = "AuthorizationConfiguration";
/// How a snapshot starts. It names our group too, and is too large to parse twice for nothing.
const SNAPSHOT_START: &str = r#"{"apiVersion":"keelgate/v1","kind":"Snapshot""#;

/// One entry of a ConfigMap or a Secret.
struct Packed {
    /// The position in the tree of the input that holds it.
    position: usize,
    /// The namespace and name of its ConfigMap.
    holder: (String, String),
    key: String,
    kind: &'static str,
    /// Empty if it does not parse.
    objects: Vec<Value>,
    input: Input,
    location: Location,
}

/// Adds each such file to the tree, as an input or as unread. One that the tree has already is left out, as where a
/// Kustomization packs the files beside it.
pub(super) fn add_own_files(tree: &mut Tree) {
    let mut all = entries_of(tree);
    if all.is_empty() {
        return;
    }
    // A server asks its Policies in the order in which its Config lists them.
    let listed: Vec<PathBuf> = configs(&all).flat_map(Packed::listed).map(Path::to_owned).collect();
    all.sort_by_cached_key(|file| (file.position, listed.iter().position(|it| it.ends_with(&file.key))));
    let own_inputs = tree.inputs.iter().filter(|it| may_be_own(&it.text));
    let known: HashSet<Value> = own_inputs.flat_map(|it| documents(&it.name, &it.text)).flatten().collect();
    let names: HashSet<_> = known.iter().filter_map(name_of).collect();
    let mut servers = HashMap::<&[Turn], Vec<&Packed>>::new();
    configs(&all).for_each(|it| servers.entry(it.input.place.home()).or_default().push(it));
    for file in all.iter().rev().filter(|it| it.objects.is_empty() || !it.objects.iter().all(|it| known.contains(it))) {
        let near = servers.get(file.input.place.home()).map(Vec::as_slice).unwrap_or_default();
        if file.kind == CHAIN && !near.iter().any(|config| config.loads(file)) {
            // A Config may have it mounted from another ConfigMap.
            tree.unread.extend(configs(&all).any(|it| it.may_load(file)).then(|| file.as_unread()));
            continue;
        }
        // What only some of a folder's servers load holds for only some callers.
        let is_loaded_by = |config: &&Packed| all.iter().any(|it| it.objects == file.objects && config.loads(it));
        let has_rival =
            file.objects.iter().any(|it| !known.contains(it) && name_of(it).is_some_and(|it| names.contains(&it)));
        if file.kind == "Config" || (!near.is_empty() && near.iter().all(is_loaded_by) && !has_rival) {
            tree.inputs.insert(file.position + 1, file.input.clone());
        } else {
            tree.unread.push(file.as_unread());
        }
    }
}

fn configs(all: &[Packed]) -> impl Iterator<Item = &Packed> {
    all.iter().filter(|it| it.kind == "Config")
}

/// The Configs and the Policies that the ConfigMaps of a tree hold.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) configs: HashSet<Value>,
    /// Without those under a name that no server would load, such as `a.yaml.disabled`.
    pub(super) policies: HashSet<Value>,
}

impl Contents {
    pub(super) fn of(tree: &Tree) -> Self {
        let all = entries_of(tree);
        let is_usable = |file: &&Packed| match configs(&all).next() {
            Some(_) => configs(&all).any(|it| it.may_load(file)),
            None => crate::is_input(Path::new(&file.key)),
        };
        let policies = all.iter().filter(|it| it.kind == "Policy").filter(is_usable);
        // A copy of our chart that nothing here deploys gets its Policies when it is installed.
        let is_set_up = |it: &&Packed| it.input.origin == Origin::Deployed || !it.listed().is_empty();
        Self {
            configs: configs(&all).filter(is_set_up).flat_map(|it| it.objects.clone()).collect(),
            policies: policies.flat_map(|it| it.objects.clone()).collect(),
        }
    }
}

/// What two objects have in common if a cluster can have only one of them.
fn name_of(object: &Value) -> Option<(&str, &str)> {
    match text_at(object, "/kind")? {
        CHAIN => Some((CHAIN, "")),
        "Policy" => Some(("Policy", text_at(object, "/metadata/name")?)),
        _ => None,
    }
}

impl Packed {
    /// The paths from which this Config loads its Policies and its chain.
    fn listed(&self) -> Vec<&Path> {
        (self.objects.iter())
            .flat_map(|it| items_at(it, "/authorization/policyFiles").chain([at(it, "/authorization/configFile")]))
            .filter_map(|it| it.as_str().map(Path::new))
            .collect()
    }

    /// Whether this Config would load that file, if its ConfigMap were mounted in the right place.
    fn may_load(&self, file: &Self) -> bool {
        let is_policy_file = file.kind == "Policy" && crate::is_input(Path::new(&file.key));
        self.listed().iter().any(|it| it.ends_with(&file.key) || (is_policy_file && !crate::is_input(it)))
    }

    /// Whether it does: from its own ConfigMap, or from the one that our chart mounts beside it.
    fn loads(&self, file: &Self) -> bool {
        let listed = self.listed();
        let is_policy_file = file.kind == "Policy" && crate::is_input(Path::new(&file.key));
        let lists = |folder: &str| is_policy_file && listed.contains(&Path::new(folder));
        let (namespace, name) = &self.holder;
        let of_chart = name.strip_suffix("-config").map(|start| (namespace.clone(), format!("{start}-policies")));
        let is_named = listed.iter().any(|it| it.ends_with(&file.key));
        self.input.place == file.input.place
            && ((file.holder == self.holder && (is_named || lists(".")))
                || (Some(&file.holder) == of_chart.as_ref() && lists("policies/..data")))
    }

    fn as_unread(&self) -> Unread {
        let kind = if self.kind == CHAIN { "chain" } else { self.kind };
        let failure = Failure {
            message: format!("has a {kind} inside it, and the inputs do not settle who enforces that"),
            fix: "keep the same text as a file among the inputs, or leave this out with --exclude",
        };
        let (namespace, name) = &self.holder;
        let what = format!("the entry {} of {namespace}/{name}", self.key);
        let own = unread(what, self.location.clone(), failure, Digest::of([self.input.text.as_bytes()]));
        Unread { bearing: Bearing::Anything, place: Arc::clone(&self.input.place), ..own }
    }
}

fn may_be_own(text: &str) -> bool {
    text.contains(OWN_GROUP) || text.contains(CHAIN)
}

/// Whether an object is a ConfigMap or a Secret with a Config, a Policy or a chain in it.
pub(super) fn holds_own_file(object: Object<'_>) -> bool {
    let entries = ["data", "stringData"].into_iter().filter_map(|field| object.node.get(field)).flat_map(Node::fields);
    matches!(object.kind, "ConfigMap" | "Secret") && entries.filter_map(|(_, it)| it.as_str()).any(may_be_own)
}

fn entries_of(tree: &Tree) -> Vec<Packed> {
    let may_hold = |text: &str| {
        !text.starts_with(SNAPSHOT_START)
            && may_be_own(text)
            && (text.contains("ConfigMap") || text.contains("stringData"))
    };
    let mut all = Vec::new();
    for (position, input) in tree.inputs.iter().enumerate().filter(|(_, it)| may_hold(&it.text)) {
        for holder in Manifest::all_in(input, "default", |it| matches!(it.kind, "ConfigMap" | "Secret")) {
            let entries = ["/data", "/stringData"].into_iter().filter_map(|field| at(&holder.json, field).as_object());
            for (key, text) in entries.flatten().filter_map(|(key, text)| Some((key, text.as_str()?))) {
                let Some((kind, objects)) = recognize(&input.name, text) else { continue };
                let (location, text) = (holder.location.clone(), Arc::new(text.to_owned()));
                let input = Input { text, lines: Some([location.clone()].into()), ..input.clone() };
                let holder = (holder.namespace.clone(), holder.name.clone());
                all.push(Packed { position, holder, key: key.clone(), kind, objects, input, location });
            }
        }
    }
    all
}

/// A text that seems to be a Policy but does not parse counts too, so that it is reported.
fn recognize(name: &Arc<str>, text: &str) -> Option<(&'static str, Vec<Value>)> {
    if !may_be_own(text) {
        return None;
    }
    let Ok(objects) = documents(name, text) else {
        return text.lines().any(|line| line.trim_end() == "kind: Policy").then(|| ("Policy", Vec::new()));
    };
    let has = |(group, kind): &(&str, &str)| {
        let is_of_group = |it: &Value| text_at(it, "/apiVersion").is_some_and(|it| it.starts_with(group));
        objects.iter().any(|it| text_at(it, "/kind") == Some(kind) && is_of_group(it))
    };
    let kinds = [(OWN_GROUP, "Policy"), (OWN_GROUP, "Config"), ("apiserver.config.k8s.io/", CHAIN)];
    let (_, kind) = kinds.into_iter().find(has)?;
    Some((kind, objects))
}

//! Finds the ConfigMaps, Secrets and sources that a Flux object names, among all that has been read so far.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use base64::Engine;
use keelgate_document::{Digest, Input, Object, Place};

use super::manifest::{Manifest, at, scalar_text, text_at};

/// Kinds from which a controller makes a Secret. Its values cannot be read here, but a change to such an object counts
/// as a change to the Secret.
const SECRET_GENERATOR_KINDS: [&str; 2] = ["SealedSecret", "ExternalSecret"];

/// An object, with its place in the tree.
pub(super) struct Located {
    pub(super) manifest: Manifest,
    /// The number of the root that leads to it.
    pub(super) root: usize,
    pub(super) place: Arc<Place>,
    /// Set if some of its placeholders may have been left as they were.
    pub(super) unknown_values: Option<Digest>,
}

impl Located {
    pub(super) fn new(manifest: Manifest, root: usize, input: &Input) -> Self {
        Self { manifest, root, place: Arc::clone(&input.place), unknown_values: input.unknown_values }
    }
}

/// The ConfigMaps, Secrets and sources that have been read so far.
#[derive(Default)]
pub(super) struct Store {
    /// By kind and name.
    objects: HashMap<(String, String), Vec<Located>>,
    /// Where each Flux or Argo CD object was found, by its kind, namespace and name. Each cluster may have its own.
    deployers: HashMap<String, Vec<Arc<Place>>>,
}

impl Store {
    pub(super) fn keeps(object: Object<'_>) -> bool {
        SECRET_GENERATOR_KINDS.contains(&object.kind)
            || matches!(object.group(), "source.toolkit.fluxcd.io" | "source.extensions.fluxcd.io")
            || (object.api_version == "v1" && matches!(object.kind, "ConfigMap" | "Secret"))
    }

    pub(super) fn add(&mut self, located: Located) {
        let Manifest { kind, name, json, .. } = &located.manifest;
        let made = || ("Secret".into(), text_at(json, "/spec/target/name").unwrap_or(name).to_owned());
        let key = if SECRET_GENERATOR_KINDS.contains(&kind.as_str()) { made() } else { (kind.clone(), name.clone()) };
        self.objects.entry(key).or_default().push(located);
    }

    pub(super) fn add_deployer(&mut self, deployer: &Located) {
        self.deployers.entry(deployer.manifest.describe()).or_default().push(Arc::clone(&deployer.place));
    }

    pub(super) fn names_of<'a>(&'a self, kind: &'a str) -> BTreeSet<&'a str> {
        self.objects.keys().filter(|(own, _)| own == kind).map(|(_, name)| name.as_str()).collect()
    }

    pub(super) fn all(&self, kind: &str, name: &str) -> impl Iterator<Item = &Located> {
        self.objects.get(&(kind.to_owned(), name.to_owned())).into_iter().flatten()
    }
}

/// The lookups of one Flux or Argo CD object.
pub(super) struct Lookup<'s> {
    pub(super) store: &'s Store,
    pub(super) deployer: &'s Located,
    /// Set if a lookup found nothing under the deployer's own root. Following other objects first may turn it up.
    pub(super) should_wait: Cell<bool>,
}

impl<'s> Lookup<'s> {
    /// Returns the object if exactly one definition fits, and a digest of every definition that could be meant.
    ///
    /// In a repository of several clusters, each has its own ConfigMap of a given name. The one nearest to the deployer
    /// in the tree counts, unless it is nearer still to another cluster's copy of the deployer.
    pub(super) fn find(&self, kind: &str, namespace: Option<&str>, name: &str) -> (Option<&'s Manifest>, Digest) {
        let (store, deployer) = (self.store, self.deployer);
        let namespace = namespace.unwrap_or(&deployer.manifest.namespace);
        let nearness = |a: &Place, b: &Place| a.steps.iter().zip(&b.steps).take_while(|(a, b)| a == b).count();
        let rank = |located: &Located| {
            if located.root == deployer.root { usize::MAX } else { nearness(&located.place, &deployer.place) }
        };
        let namesakes = || store.deployers.get(&deployer.manifest.describe()).into_iter().flatten();
        let is_ours = |located: &&Located| {
            located.manifest.namespace == namespace
                && namesakes().all(|it| nearness(it, &located.place) <= rank(located))
        };
        let best = store.all(kind, name).filter(is_ours).map(rank).max();
        self.should_wait.set(self.should_wait.get() || best != Some(usize::MAX));
        // A root that deploys itself is read twice. Only the second reading has Flux's patches and variables.
        let is_redone = |located: &Located| {
            let is_top = located.place.steps.len() <= located.place.home_length + 1;
            is_top
                && store
                    .all(kind, name)
                    .any(|it| it.root == located.root && it.place.steps.len() > located.place.steps.len())
        };
        let is_best = |located: &&Located| {
            best.is_none() || (is_ours(located) && Some(rank(located)) == best && !is_redone(located))
        };
        let found: BTreeMap<Digest, &Manifest> =
            store.all(kind, name).filter(is_best).map(|it| (it.manifest.digest(), &it.manifest)).collect();
        let only =
            found.values().next().copied().filter(|_| best.is_some() && found.len() == 1).filter(|it| it.kind == kind);
        (only, Digest::of(found.keys()))
    }
}

/// The entries of a ConfigMap or a Secret. A value that SOPS has encrypted is None.
pub(super) fn entries(holder: &Manifest) -> BTreeMap<String, Option<String>> {
    let of = |key: &'static str| at(&holder.json, key).as_object().into_iter().flatten().map(move |entry| (key, entry));
    let read = |(list, (key, value)): (&str, (&String, _))| {
        let text = Some(scalar_text(value)).and_then(|text| match (holder.kind.as_str(), list) {
            ("Secret", "/data") => {
                let packed: String = text.split_whitespace().collect();
                String::from_utf8(base64::engine::general_purpose::STANDARD.decode(packed).ok()?).ok()
            }
            _ => Some(text),
        });
        (key.clone(), text.filter(|text| !text.contains("ENC[AES256_GCM,")))
    };
    of("/data").chain(of("/stringData")).map(read).collect()
}

//! Gathers the objects that the Node authorizer watches, and works out what each node is related to.
//!
//! ```text
//! node ◄─ Pod ◄─ Secret, ConfigMap, ServiceAccount, ResourceClaim
//!             ◄─ PersistentVolumeClaim ◄─ PersistentVolume ◄─ Secret
//!      ◄─ VolumeAttachment, ResourceSlice, PodCertificateRequest
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use keelgate_document::{Location, Node, Object, Reader};

use super::read::{self, BoundPod, Volume};
use super::source::{INVENTORY_KIND, NodeSource, SNAPSHOT_API_VERSION};
use super::{NodeAuthorizer, Referrer, Unread, table};
use crate::rbac::ObjectName;
use crate::request::ResourceAction;
use crate::resources::Resource;
use crate::version::KubernetesVersion;

/// A kind of object that a kubelet may reach only if it is related to its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Related {
    Pod,
    Secret,
    ConfigMap,
    Account,
    Claim,
    ResourceClaim,
    Volume,
    Attachment,
    Slice,
    CertificateRequest,
}

impl Related {
    /// The kind that names the node, and so starts every link to this one.
    pub(super) fn source(self) -> NodeSource {
        match self {
            Self::Pod
            | Self::Secret
            | Self::ConfigMap
            | Self::Account
            | Self::Claim
            | Self::ResourceClaim
            | Self::Volume => NodeSource::Pod,
            Self::Attachment => NodeSource::Attachment,
            Self::Slice => NodeSource::Slice,
            Self::CertificateRequest => NodeSource::CertificateRequest,
        }
    }

    pub(super) fn is_namespaced(self) -> bool {
        !matches!(self, Self::Volume | Self::Attachment | Self::Slice)
    }

    /// Whether the request is about one object that could exist.
    pub(super) fn is_named_by(self, action: &ResourceAction) -> bool {
        !action.name.is_empty() && action.namespace.is_empty() != self.is_namespaced()
    }
}

/// The objects that are related to one node, each with the first object that makes it so.
#[derive(Debug, Default)]
pub(super) struct Links(BTreeMap<Related, BTreeMap<ObjectName, Arc<Referrer>>>);

/// The volumes that are bound to each claim.
type VolumesByClaim<'v> = HashMap<&'v ObjectName, Vec<(Arc<Referrer>, &'v [ObjectName])>>;

impl Links {
    pub(super) fn get(&self, related: Related, id: &ObjectName) -> Option<&Referrer> {
        self.0.get(&related)?.get(id).map(AsRef::as_ref)
    }

    pub(super) fn has_any(&self, related: Related) -> bool {
        self.0.contains_key(&related)
    }

    /// The names of one kind, by namespace.
    pub(super) fn names(&self, related: Related) -> BTreeMap<&str, Vec<String>> {
        let mut names: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for ObjectName { namespace, name } in self.0.get(&related).into_iter().flat_map(BTreeMap::keys) {
            names.entry(namespace).or_default().push(name.clone());
        }
        names
    }

    fn add(&mut self, related: Related, id: ObjectName, referrer: &Arc<Referrer>) {
        if !id.name.is_empty() {
            self.0.entry(related).or_default().entry(id).or_insert_with(|| Arc::clone(referrer));
        }
    }

    /// Adds all that a pod uses. `kind` is that of the object in which the pod is written.
    fn add_pod(&mut self, kind: &'static str, pod: &BoundPod, volumes: &VolumesByClaim<'_>) {
        let referrer = Arc::new(Referrer { kind, id: pod.id.clone(), location: pod.location.clone() });
        let beside = |name: &String| ObjectName { namespace: pod.id.namespace.clone(), name: name.clone() };
        if kind == NodeSource::Pod.kind() {
            self.add(Related::Pod, pod.id.clone(), &referrer);
        }
        for (related, names) in [
            (Related::Account, std::slice::from_ref(&pod.account)),
            (Related::Secret, &pod.secrets),
            (Related::ConfigMap, &pod.config_maps),
            (Related::Claim, &pod.claims),
            (Related::ResourceClaim, &pod.resource_claims),
        ] {
            names.iter().for_each(|name| self.add(related, beside(name), &referrer));
        }
        for (volume, secrets) in pod.claims.iter().filter_map(|claim| volumes.get(&beside(claim))).flatten() {
            self.add(Related::Volume, volume.id.clone(), &referrer);
            secrets.iter().for_each(|secret| self.add(Related::Secret, secret.clone(), volume));
        }
    }
}

/// Gathers the objects of a [`NodeAuthorizer`]. A later one replaces an earlier one of its kind and name.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeInputs {
    pods: BTreeMap<ObjectName, BoundPod>,
    /// The templates of workloads and the pods that have no node, by kind and name.
    unscheduled: BTreeMap<(&'static str, ObjectName), BoundPod>,
    volumes: BTreeMap<ObjectName, Volume>,
    /// The objects that name their node and refer to nothing else, each with that node.
    attached: BTreeMap<(Related, ObjectName), (String, Location)>,
    /// For the file of each snapshot that says so, the resources that it holds in full.
    inventories: HashMap<Arc<str>, Vec<String>>,
}

impl NodeInputs {
    /// Takes the object if it is of a kind that matters.
    pub(crate) fn read(&mut self, object: Object<'_>, reader: &Reader, default_namespace: &str) {
        let location = || reader.location(object.node.line());
        let id = |is_namespaced: bool| ObjectName {
            namespace: if is_namespaced { object.namespace().unwrap_or(default_namespace) } else { "" }.to_owned(),
            name: object.name().to_owned(),
        };
        if (object.api_version, object.kind) == (SNAPSHOT_API_VERSION, INVENTORY_KIND) {
            let complete = object.node.get("complete").into_iter().flat_map(Node::items).filter_map(Node::as_str);
            self.inventories.insert(Arc::clone(reader.file()), complete.map(str::to_owned).collect());
        }
        if let Some((kind, spec)) = read::pod_template(object) {
            self.unscheduled.insert((kind, id(true)), read::pod(object, spec, id(true), location()));
        }
        let Some((source, spec)) = NodeSource::of(object).zip(object.node.get("spec")) else { return };
        let related = match source {
            NodeSource::Pod => return self.add_pod(read::pod(object, spec, id(true), location())),
            NodeSource::Volume => {
                // Kubernetes writes the claim into a volume, and applying a manifest without one leaves it there.
                return self.volumes.extend(read::volume(spec, location()).map(|volume| (id(false), volume)));
            }
            NodeSource::Attachment => Related::Attachment,
            NodeSource::Slice => Related::Slice,
            NodeSource::CertificateRequest => Related::CertificateRequest,
        };
        let key = (related, id(related.is_namespaced()));
        self.attached.extend(read::node_name(spec).map(|node| (key, (node, location()))));
    }

    /// A manifest without a node does not unbind the running pod of its name.
    fn add_pod(&mut self, pod: BoundPod) {
        if pod.node.is_empty() {
            self.unscheduled.insert((NodeSource::Pod.kind(), pod.id.clone()), pod);
        } else {
            self.pods.insert(pod.id.clone(), pod);
        }
    }

    /// `snapshots` are the inputs that hold a cluster, and `served` the resource types that those list.
    pub(crate) fn finish(
        self,
        snapshots: &[Arc<str>],
        served: &[Resource],
        version: Option<KubernetesVersion>,
    ) -> NodeAuthorizer {
        let mut volumes = VolumesByClaim::new();
        for (id, Volume { claim, secrets, location }) in &self.volumes {
            let referrer = Referrer { kind: NodeSource::Volume.kind(), id: id.clone(), location: location.clone() };
            volumes.entry(claim).or_default().push((Arc::new(referrer), secrets));
        }
        let mut by_node: HashMap<String, Links> = HashMap::new();
        for pod in self.pods.values() {
            by_node.entry(pod.node.clone()).or_default().add_pod(NodeSource::Pod.kind(), pod, &volumes);
        }
        for ((related, id), (node, location)) in &self.attached {
            let referrer = Referrer { kind: related.source().kind(), id: id.clone(), location: location.clone() };
            by_node.entry(node.clone()).or_default().add(*related, id.clone(), &Arc::new(referrer));
        }
        let unread: BTreeMap<_, _> =
            NodeSource::ALL.into_iter().filter_map(|source| Some((source, self.unread(source, snapshots)?))).collect();
        let mut unscheduled = Links::default();
        // A cluster's own workloads are shown by their pods. Where pods are unread, all that they could use is open.
        if !unread.contains_key(&NodeSource::Pod) {
            let added = self.unscheduled.iter().filter(|(_, pod)| !snapshots.contains(&pod.location.file));
            added.for_each(|((kind, _), pod)| unscheduled.add_pod(kind, pod, &volumes));
        }
        let pods = self.pods.into_values().collect();
        NodeAuthorizer { rows: table::rows(served, version), pods, by_node, unscheduled, unread }
    }

    fn unread(&self, source: NodeSource, snapshots: &[Arc<str>]) -> Option<Unread> {
        if snapshots.is_empty() {
            return Some(Unread::NoCluster);
        }
        snapshots.iter().find_map(|file| match self.inventories.get(file) {
            None => Some(Unread::NotAsked),
            Some(complete) => (!complete.iter().any(|plural| plural == source.plural())).then_some(Unread::Refused),
        })
    }
}

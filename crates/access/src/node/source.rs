//! The kinds of object that the Node authorizer watches, and how a snapshot holds them.

use keelgate_document::Object;
use serde_json::{Value, json};

use super::read;
use crate::version::KubernetesVersion;

/// The `apiVersion` under which a snapshot keeps these objects. It is not their own, so that the many pods of one
/// Deployment are not each taken for a workload.
pub const SNAPSHOT_API_VERSION: &str = "node.keelgate/v1";
/// The `kind` of the item that says which of these kinds a snapshot holds in full.
pub(super) const INVENTORY_KIND: &str = "Inventory";

/// A kind whose objects relate themselves or others to a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeSource {
    /// Pod.
    Pod,
    /// PersistentVolume.
    Volume,
    /// VolumeAttachment.
    Attachment,
    /// ResourceSlice.
    Slice,
    /// PodCertificateRequest.
    CertificateRequest,
}

impl NodeSource {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Pod, Self::Volume, Self::Attachment, Self::Slice, Self::CertificateRequest];

    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Pod => ["v1", "Pod", "pods"],
            Self::Volume => ["v1", "PersistentVolume", "persistentvolumes"],
            Self::Attachment => ["storage.k8s.io/v1", "VolumeAttachment", "volumeattachments"],
            Self::Slice => ["resource.k8s.io/v1", "ResourceSlice", "resourceslices"],
            Self::CertificateRequest => {
                ["certificates.k8s.io/v1alpha1", "PodCertificateRequest", "podcertificaterequests"]
            }
        }
    }

    /// The `apiVersion` in which a cluster of this version serves it.
    pub fn api_version(self, cluster: KubernetesVersion) -> &'static str {
        let [of_reference, ..] = self.names();
        match self {
            Self::CertificateRequest if cluster >= KubernetesVersion::minor(37) => "certificates.k8s.io/v1",
            Self::CertificateRequest if cluster >= KubernetesVersion::minor(35) => "certificates.k8s.io/v1beta1",
            _ => of_reference,
        }
    }

    /// Its API group.
    pub fn group(self) -> &'static str {
        self.api_version(KubernetesVersion::REFERENCE).split_once('/').map_or("", |(group, _)| group)
    }

    /// Its `kind`.
    pub fn kind(self) -> &'static str {
        let [_, kind, _] = self.names();
        kind
    }

    /// Its resource.
    pub fn plural(self) -> &'static str {
        let [.., plural] = self.names();
        plural
    }

    /// The paths to all that is read of such an object. Each ends at a name or the like, never at a value that a
    /// container gets. A list on the way stands for each of its items.
    pub fn fields(self) -> Vec<Vec<&'static str>> {
        read::fields(self)
    }

    /// The item of a snapshot that says that it holds every object of these kinds.
    pub fn inventory(complete: impl Iterator<Item = Self>) -> Value {
        let complete: Vec<&str> = complete.map(Self::plural).collect();
        json!({"apiVersion": SNAPSHOT_API_VERSION, "kind": INVENTORY_KIND, "complete": complete})
    }

    /// Takes any version of the kind, since the fields that are read are the same in all.
    pub(super) fn of(object: Object<'_>) -> Option<Self> {
        let found = Self::ALL.into_iter().find(|source| source.kind() == object.kind)?;
        (object.group() == found.group() || object.api_version == SNAPSHOT_API_VERSION).then_some(found)
    }
}

//! Finds the objects that a pod or a PersistentVolume refers to. Nothing is checked: that is the server's job.
//!
//! A path is a chain of keys with dots between them. A list on the way stands for each of its items.

use keelgate_document::{Location, Node, Object};

use super::source::{NodeSource, SNAPSHOT_API_VERSION};
use crate::rbac::ObjectName;
use crate::workload::WORKLOAD_KINDS;

const NODE_NAME: &str = "nodeName";
const MIRROR_ANNOTATION: [&str; 3] = ["metadata", "annotations", "kubernetes.io/config.mirror"];

// The paths in a pod's `spec`.
const ACCOUNT: [&str; 2] = ["serviceAccountName", "serviceAccount"];
const SECRETS: [&str; 18] = [
    "imagePullSecrets.name",
    "containers.env.valueFrom.secretKeyRef.name",
    "containers.envFrom.secretRef.name",
    "initContainers.env.valueFrom.secretKeyRef.name",
    "initContainers.envFrom.secretRef.name",
    "ephemeralContainers.env.valueFrom.secretKeyRef.name",
    "ephemeralContainers.envFrom.secretRef.name",
    "volumes.secret.secretName",
    "volumes.projected.sources.secret.name",
    "volumes.azureFile.secretName",
    "volumes.cephfs.secretRef.name",
    "volumes.cinder.secretRef.name",
    "volumes.csi.nodePublishSecretRef.name",
    "volumes.flexVolume.secretRef.name",
    "volumes.iscsi.secretRef.name",
    "volumes.rbd.secretRef.name",
    "volumes.scaleIO.secretRef.name",
    "volumes.storageos.secretRef.name",
];
const CONFIG_MAPS: [&str; 8] = [
    "containers.env.valueFrom.configMapKeyRef.name",
    "containers.envFrom.configMapRef.name",
    "initContainers.env.valueFrom.configMapKeyRef.name",
    "initContainers.envFrom.configMapRef.name",
    "ephemeralContainers.env.valueFrom.configMapKeyRef.name",
    "ephemeralContainers.envFrom.configMapRef.name",
    "volumes.configMap.name",
    "volumes.projected.sources.configMap.name",
];
const CLAIMS: &str = "volumes.persistentVolumeClaim.claimName";
const RESOURCE_CLAIMS: &str = "resourceClaims.resourceClaimName";
/// What the names of the claims that are made for a pod follow from. Every ephemeral volume has access modes, so
/// keeping those shows which volumes are ephemeral.
const GENERATED_CLAIMS: [&str; 4] = [
    "volumes.name",
    "volumes.ephemeral.volumeClaimTemplate.spec.accessModes",
    "resourceClaims.name",
    "resourceClaims.resourceClaimTemplateName",
];

// The paths in a pod's `status`.
const EXTENDED_CLAIM: &str = "extendedResourceClaimStatus.resourceClaimName";
const CLAIM_STATUSES: [&str; 2] = ["resourceClaimStatuses.name", "resourceClaimStatuses.resourceClaimName"];

/// Where a PersistentVolume's `spec` refers to a Secret that a kubelet needs, with the keys of its namespace and
/// name. A CSI volume has further Secrets, which only its controller gets.
const VOLUME_SECRETS: [(&str, [&str; 2]); 11] = [
    ("azureFile", ["secretNamespace", "secretName"]),
    ("cephfs.secretRef", REFERENCE),
    ("cinder.secretRef", REFERENCE),
    ("csi.nodeExpandSecretRef", REFERENCE),
    ("csi.nodePublishSecretRef", REFERENCE),
    ("csi.nodeStageSecretRef", REFERENCE),
    ("flexVolume.secretRef", REFERENCE),
    ("iscsi.secretRef", REFERENCE),
    ("rbd.secretRef", REFERENCE),
    ("scaleIO.secretRef", REFERENCE),
    ("storageos.secretRef", REFERENCE),
];
const VOLUME_CLAIM: (&str, [&str; 2]) = ("claimRef", REFERENCE);
const REFERENCE: [&str; 2] = ["namespace", "name"];

/// A pod that is bound to a node. The names are of objects in its namespace.
#[derive(Debug, Clone)]
pub struct BoundPod {
    /// Its `spec.nodeName`.
    pub node: String,
    /// Its namespace and name.
    pub id: ObjectName,
    /// Its service account. Empty if it has none, as a mirror pod does.
    pub account: String,
    /// The Secrets that it names itself, those for pulling images included. A PersistentVolume may add others.
    pub secrets: Vec<String>,
    /// Where it stands.
    pub location: Location,
    pub(super) config_maps: Vec<String>,
    pub(super) claims: Vec<String>,
    pub(super) resource_claims: Vec<String>,
}

/// A PersistentVolume that is bound to a claim.
#[derive(Debug, Clone)]
pub(super) struct Volume {
    pub(super) claim: ObjectName,
    pub(super) secrets: Vec<ObjectName>,
    pub(super) location: Location,
}

/// The `spec` of the pods that a workload makes, if the object is one.
pub(super) fn pod_template<'a>(object: Object<'a>) -> Option<(&'static str, &'a Node<'a>)> {
    let mut kinds = WORKLOAD_KINDS.iter().filter(|it| it.kind != NodeSource::Pod.kind());
    let kind = kinds.find(|it| it.kind == object.kind && !object.group().contains('.'))?;
    Some((kind.kind, nodes_at(object.node, &kind.pod_spec.join(".")).pop()?))
}

pub(super) fn node_name(spec: &Node<'_>) -> Option<String> {
    texts_at(spec, &[NODE_NAME]).pop()
}

/// Reads a pod, or the template of a workload. The node is empty where there is none yet.
pub(super) fn pod(object: Object<'_>, spec: &Node<'_>, id: ObjectName, location: Location) -> BoundPod {
    let node = node_name(spec).unwrap_or_default();
    let (account, secrets, config_maps, claims, resource_claims) = Default::default();
    let bare = BoundPod { node, id, account, secrets, location, config_maps, claims, resource_claims };
    // A kubelet writes its mirror pods itself, so what they refer to must give it nothing.
    if MIRROR_ANNOTATION.iter().try_fold(object.node, |node, key| node.get(key)).is_some() {
        return bare;
    }
    // Admission gives a manifest the default account. A snapshot shows the pod as it was admitted.
    let default_account = if object.api_version == SNAPSHOT_API_VERSION { "" } else { "default" };
    let ephemeral = nodes_at(spec, "volumes").into_iter().filter(|volume| !nodes_at(volume, "ephemeral").is_empty());
    let generated = ephemeral.filter_map(|volume| Some(format!("{}-{}", bare.id.name, volume.get("name")?.as_str()?)));
    let claims = texts_at(spec, &[CLAIMS]).into_iter().chain(generated).collect();
    BoundPod {
        account: texts_at(spec, &ACCOUNT).into_iter().next().unwrap_or_else(|| default_account.to_owned()),
        secrets: distinct(texts_at(spec, &SECRETS)),
        config_maps: distinct(texts_at(spec, &CONFIG_MAPS)),
        claims,
        resource_claims: resource_claims_of(spec, object.node.get("status")),
        ..bare
    }
}

fn resource_claims_of(spec: &Node<'_>, status: Option<&Node<'_>>) -> Vec<String> {
    let mut claims = texts_at(spec, &[RESOURCE_CLAIMS]);
    let Some(status) = status else { return claims };
    // A claim that is made from a template has its name in the status, under that of the pod's entry.
    let entries = nodes_at(spec, "resourceClaims").into_iter();
    let templated = entries.filter(|entry| !texts_at(entry, &["resourceClaimTemplateName"]).is_empty());
    let templated: Vec<Vec<String>> = templated.map(|entry| texts_at(entry, &["name"])).collect();
    let made = nodes_at(status, "resourceClaimStatuses").into_iter();
    let made = made.filter(|made| templated.contains(&texts_at(made, &["name"])));
    claims.extend(made.flat_map(|made| texts_at(made, &["resourceClaimName"])));
    claims.extend(texts_at(status, &[EXTENDED_CLAIM]));
    claims
}

/// None for a volume without a claim, which no node may read.
pub(super) fn volume(spec: &Node<'_>, location: Location) -> Option<Volume> {
    let reference = |(path, [namespace, name]): (&str, [&str; 2]), default_namespace: &str| {
        let reference = nodes_at(spec, path).pop()?;
        let namespace = texts_at(reference, &[namespace]).pop().unwrap_or_else(|| default_namespace.to_owned());
        Some(ObjectName { namespace, name: texts_at(reference, &[name]).pop()? })
    };
    let claim = reference(VOLUME_CLAIM, "")?;
    let secrets = VOLUME_SECRETS.into_iter().filter_map(|secret| reference(secret, &claim.namespace)).collect();
    Some(Volume { claim, secrets, location })
}

/// See [`NodeSource::fields`].
pub(super) fn fields(source: NodeSource) -> Vec<Vec<&'static str>> {
    let under = |top: &'static str, path: &'static str| [top].into_iter().chain(path.split('.')).collect::<Vec<_>>();
    let mut fields = vec![under("metadata", "name"), under("metadata", "namespace")];
    match source {
        NodeSource::Pod => {
            let single = [NODE_NAME, CLAIMS, RESOURCE_CLAIMS].into_iter();
            let of_spec = single.chain(ACCOUNT).chain(SECRETS).chain(CONFIG_MAPS).chain(GENERATED_CLAIMS);
            fields.extend(of_spec.map(|path| under("spec", path)));
            fields.extend(CLAIM_STATUSES.into_iter().chain([EXTENDED_CLAIM]).map(|path| under("status", path)));
            fields.push(MIRROR_ANNOTATION.into());
        }
        NodeSource::Volume => {
            for (path, keys) in VOLUME_SECRETS.into_iter().chain([VOLUME_CLAIM]) {
                fields.extend(keys.map(|key| [under("spec", path), vec![key]].concat()));
            }
        }
        NodeSource::Attachment | NodeSource::Slice | NodeSource::CertificateRequest => {
            fields.push(under("spec", NODE_NAME));
        }
    }
    fields
}

fn nodes_at<'n, 'a>(node: &'n Node<'a>, path: &str) -> Vec<&'n Node<'a>> {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    let Some(value) = node.get(key).filter(|value| !value.is_null()) else { return Vec::new() };
    let values = if value.items().is_empty() { std::slice::from_ref(value) } else { value.items() };
    if rest.is_empty() { values.iter().collect() } else { values.iter().flat_map(|it| nodes_at(it, rest)).collect() }
}

/// The texts at the ends of these paths, less the empty ones, which name nothing.
fn texts_at(node: &Node<'_>, paths: &[&str]) -> Vec<String> {
    let texts = paths.iter().flat_map(|path| nodes_at(node, path)).filter_map(Node::as_str);
    texts.filter(|text| !text.is_empty()).map(str::to_owned).collect()
}

fn distinct(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names.dedup();
    names
}

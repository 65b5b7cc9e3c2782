//! Objects that run pods.

use keelgate_access::WORKLOAD_KINDS;
use keelgate_access::rbac::ObjectName;
use keelgate_document::{Location, Node, Object, Reader};
use keelgate_sets::Pattern;

pub(crate) const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// Where a pod's `spec` names the Secrets that its containers see. A list on the way stands for each of its items.
pub(crate) const SECRET_PATHS: [&[&str]; 6] = [
    &["volumes", "secret", "secretName"],
    &["volumes", "projected", "sources", "secret", "name"],
    &["containers", "env", "valueFrom", "secretKeyRef", "name"],
    &["containers", "envFrom", "secretRef", "name"],
    &["initContainers", "env", "valueFrom", "secretKeyRef", "name"],
    &["initContainers", "envFrom", "secretRef", "name"],
];

/// Where custom resources such as Argo's Rollout and KEDA's ScaledJob have a pod's `spec`.
const CUSTOM_POD_SPECS: [&[&str]; 3] = [
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["spec", "jobTargetRef", "template", "spec"],
];

/// The little that is kept of a workload.
#[derive(Debug, Clone)]
pub(crate) struct Workload {
    /// Empty for a custom resource.
    pub(crate) kind: &'static str,
    pub(crate) id: ObjectName,
    /// Whom its pods run as.
    pub(crate) account: ObjectName,
    pub(crate) mounts_token: Option<bool>,
    pub(crate) images: Vec<String>,
    /// The names of the Secrets that its containers see.
    pub(crate) secrets: Vec<String>,
    pub(crate) location: Location,
}

impl Workload {
    /// Takes any API version, since a leftover may be old, and checks nothing: that is the server's job.
    pub(crate) fn read(object: Object<'_>, reader: &Reader, id: impl Fn(&str) -> ObjectName) -> Option<Self> {
        let (kind, pod_spec) = kind_of(object)?;
        let spec = object.node.at(pod_spec)?;
        let containers = CONTAINER_LISTS.iter().filter_map(|key| spec.get(key)).flat_map(Node::items);
        let images = containers.filter_map(|container| Some(container.get("image")?.as_str()?.to_owned())).collect();
        let named = ["serviceAccountName", "serviceAccount"]
            .into_iter()
            .find_map(|key| spec.get(key)?.as_str().filter(|it| !it.is_empty()));
        let generated = || Some(format!("{}*", object.node.get("metadata")?.get("generateName")?.as_str()?));
        let name = if object.name().is_empty() { generated().unwrap_or("*".into()) } else { object.name().into() };
        Some(Self {
            kind,
            id: id(&name),
            account: id(named.unwrap_or("default")),
            mounts_token: spec.get("automountServiceAccountToken").and_then(Node::as_bool),
            images,
            secrets: SECRET_PATHS.iter().flat_map(|path| texts_at(spec, path)).collect(),
            location: reader.location(object.node.line()),
        })
    }

    /// Its `generateName`, if it has no name yet.
    pub(crate) fn generated_from(&self) -> Option<&str> {
        self.id.name.strip_suffix('*')
    }

    /// The names that its pods may have.
    pub(crate) fn pod_names(&self) -> Pattern {
        if let Some(start) = self.generated_from() {
            Pattern::prefix(start)
        } else if self.kind == "Pod" {
            Pattern::literal(&self.id.name)
        } else {
            Pattern::prefix(&format!("{}-", self.id.name))
        }
    }
}

/// [`Workload::kind`] and the keys that lead to its pod's `spec`, if the object runs pods. The pods that a snapshot
/// keeps for the Node authorizer have an API group of their own, and do not count.
pub(crate) fn kind_of(object: Object<'_>) -> Option<(&'static str, &'static [&'static str])> {
    if !object.group().contains('.') {
        return WORKLOAD_KINDS.iter().find(|it| it.kind == object.kind).map(|it| (it.kind, it.pod_spec));
    }
    let is_there = |path: &&[&str]| object.node.at(path).is_some_and(|spec| spec.get("containers").is_some());
    CUSTOM_POD_SPECS.into_iter().find(is_there).map(|path| ("", path))
}

fn texts_at(node: &Node<'_>, path: &[&str]) -> Vec<String> {
    let Some((key, rest)) = path.split_first() else { return Vec::from_iter(node.as_str().map(str::to_owned)) };
    let inner = node.get(key).into_iter().flat_map(|value| std::iter::once(value).chain(value.items()));
    inner.flat_map(|value| texts_at(value, rest)).collect()
}

//! When two documents define the same object, and whether they define it alike.

use keelgate_access::admission::Installed;
use keelgate_access::node::NodeSource;
use keelgate_access::{API_VERSION, SNAPSHOT_KIND, Topic};
use keelgate_document::{Digest, MADE_NAMESPACE, Node, Object, Reader};
use keelgate_iam::mapping::{Settings, Source};
use keelgate_tenants::ROLE_ANNOTATION;
use serde_json::{Value, json};

use crate::estate::cloud::{REPLY_KIND, replies};
use crate::estate::entrances::Entrances;
use crate::estate::objects::{ACCOUNT_ANNOTATION, AUDIENCE_ANNOTATION, POD_SECURITY, TOKEN_SECRET_TYPE};
use crate::estate::workload::{self, Workload};

/// The key of an object of which a cluster can have only one: its kind, namespace and name. `None` for documents that
/// add up instead of replacing one another.
pub(super) fn key<'a>(object: Object<'a>, default_namespace: &'a str) -> Option<[&'a str; 3]> {
    let Object { api_version, kind, node } = object;
    let named = |namespace| Some([kind, namespace, object.name()]).filter(|_| !object.name().is_empty());
    let namespaced = || named(object.namespace().unwrap_or(default_namespace));
    let only = |what| Some([what, "", ""]);
    match (Topic::of(object), kind) {
        (Some(Topic::Rbac), "Role" | "RoleBinding") => namespaced(),
        (Some(Topic::Rbac), _) | (Some(Topic::Own), "Policy" | "TenantSet") => named(""),
        (Some(Topic::Chain), _) => only("the chain"),
        (Some(_), _) => None,
        (None, "Namespace") if api_version == "v1" => named(""),
        (None, _) if (api_version, kind) == MADE_NAMESPACE => named(""),
        (None, "ServiceAccount") if api_version == "v1" => namespaced(),
        (None, _) if Installed::takes(object) => named(""),
        (None, "IAMIdentityMapping") => named(""),
        (None, "ClusterConfig") if object.group() == "eksctl.io" => named(""),
        (None, "ConfigMap") if Source::is_aws_auth(object) => only("aws-auth"),
        (None, "") if Settings::is_settings(object) => only("the authenticator"),
        (None, "") if node.at(&["cluster", "arn"]).is_some() => only("the cluster"),
        (None, "") if node.get("accessEntry").is_some() => {
            Some(["access entry", "", node.at(&["accessEntry", "principalArn"])?.as_str()?])
        }
        (None, "" | REPLY_KIND) => replies::identity(node),
        (None, _) if is_workload(object) => namespaced(),
        (None, _) => None,
    }
}

pub(super) fn is_workload(object: Object<'_>) -> bool {
    workload::kind_of(object).is_some()
}

/// Whether a document that is not about access in itself still bears on it.
pub(super) fn bears_on_access(object: Object<'_>) -> bool {
    let is_token = || object.node.get("type").and_then(Node::as_str) == Some(TOKEN_SECRET_TYPE);
    is_workload(object)
        || matches!((object.api_version, object.kind), ("v1", "Namespace" | "ServiceAccount"))
        || (object.kind == "Secret" && is_token())
        || Entrances::is_of_chart(object)
        || object.group().ends_with(".keelgate")
        || NodeSource::ALL.iter().any(|source| source.kind() == object.kind)
}

pub(super) fn is_snapshot(object: Object<'_>) -> bool {
    (object.api_version, object.kind) == (API_VERSION, SNAPSHOT_KIND)
}

/// The fields of an object that analysis reads. Comparing only these means that a new image or label creates no
/// alternative, and no work for a diff.
pub(super) fn relevant_fields(object: Object<'_>) -> Value {
    let at = |keys: &[&str]| object.node.at(keys).map_or(Value::Null, Node::to_json);
    let annotation = |key| at(&["metadata", "annotations", key]);
    let id = |name: &str| keelgate_access::rbac::ObjectName { namespace: String::new(), name: name.into() };
    let names = json!([object.name(), object.namespace()]);
    let content = match (Topic::of(object), object.kind) {
        (Some(Topic::Rbac), kind) => {
            let labels = if kind == "ClusterRole" { at(&["metadata", "labels"]) } else { Value::Null };
            json!([labels, (["rules", "aggregationRule", "roleRef", "subjects"].map(|key| at(&[key])))])
        }
        (Some(Topic::CustomResource), _) => {
            let versions = object.node.at(&["spec", "versions"]).into_iter().flat_map(Node::items);
            let subresources: Vec<_> = versions.map(|it| it.get("subresources").map(Node::to_json)).collect();
            json!([(["group", "names", "scope"].map(|key| at(&["spec", key]))), subresources])
        }
        (None, "Namespace") => at(&POD_SECURITY),
        (None, "ServiceAccount") => json!([
            ([ROLE_ANNOTATION, AUDIENCE_ANNOTATION].map(annotation)),
            (["automountServiceAccountToken", "secrets"].map(|key| at(&[key]))),
        ]),
        (None, "Secret") => annotation(ACCOUNT_ANNOTATION),
        (None, _) if is_workload(object) && object.node.at(&["spec", "nodeName"]).is_none() => {
            Workload::read(object, &Reader::new(""), id).map_or(Value::Null, |it| {
                let is_tiller = it.images.iter().any(|image| image.contains("tiller"));
                json!([it.id.name, it.account.name, it.mounts_token, it.secrets, is_tiller])
            })
        }
        _ => whole(object.node),
    };
    json!([names, content])
}

/// An object without the note that Kustomize leaves of where it came from.
pub(super) fn whole(node: &Node<'_>) -> Value {
    let mut json = node.to_json();
    if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
        let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
        if annotations.is_some_and(|it| it.remove("config.kubernetes.io/origin").is_some() && it.is_empty()) {
            metadata.remove("annotations");
        }
    }
    json
}

pub(super) fn digest(object: Object<'_>, namespace: &str, mut content: Value) -> Digest {
    content.sort_all_objects();
    let namespace = object.namespace().unwrap_or(if object.kind.starts_with("Cluster") { "" } else { namespace });
    Digest::of([object.api_version, object.kind, namespace, &content.to_string()])
}

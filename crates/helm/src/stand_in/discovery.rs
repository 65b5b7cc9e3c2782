//! The stand-in's discovery documents: the cluster's own, with the view's kinds added.

use http::StatusCode;
use keelgate_access::Resource;
use serde_json::{Value, json};

use super::{Failure, JSON, StandIn};

/// The Kubernetes whose types are built in, for when there is no cluster to ask.
const BUILT_IN_VERSION: &str = "1.34.0";
const VERBS: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];

/// A kind at one version.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ServedKind {
    pub(crate) resource: Resource,
    pub(crate) version: String,
}

impl ServedKind {
    /// Such as `apps/v1`, or `v1`.
    pub(crate) fn api_version(&self) -> String {
        format!("{}/{}", self.resource.group, self.version).trim_start_matches('/').to_owned()
    }
}

/// A client tells the aggregated form of discovery from the older one by the content type alone.
pub(super) fn content_type(body: &Value) -> &'static str {
    match body.get("apiVersion").and_then(Value::as_str) {
        Some("apidiscovery.k8s.io/v2") => "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
        Some("apidiscovery.k8s.io/v2beta1") => {
            "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"
        }
        _ => JSON,
    }
}

impl StandIn<'_> {
    pub(super) async fn version(&self) -> Result<Value, Failure> {
        Ok(self.fetch("/version", JSON).await?.unwrap_or_else(|| {
            let version = self.invocation.flags.value("kube-version").unwrap_or(BUILT_IN_VERSION);
            let mut numbers = version.trim_start_matches('v').split('.');
            let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or("0"));
            json!({"major": major, "minor": minor, "gitVersion": format!("v{major}.{minor}.{patch}")})
        }))
    }

    /// `/api` for the core group, or `/apis` for the others.
    pub(super) async fn groups(&self, root: &str, accept: &str) -> Result<Value, Failure> {
        let is_core = root == "api";
        let mut document = self.fetch(&format!("/{root}"), accept).await?.unwrap_or_else(|| match is_core {
            true => json!({"kind": "APIVersions", "versions": ["v1"]}),
            false => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": []}),
        });
        let is_aggregated = content_type(&document) != JSON;
        for kind in self.view.kinds.iter().filter(|kind| kind.resource.group.is_empty() == is_core) {
            if is_aggregated {
                add_to_aggregated(&mut document, kind);
            } else if !is_core {
                add_to_group_list(&mut document, kind);
            }
        }
        Ok(document)
    }

    /// The document of one group at one version, which is also how `lookup` finds a kind's plural.
    pub(super) async fn kinds_of(&self, group: &str, version: &str, path: &str) -> Result<Value, Failure> {
        let mut document = self.fetch(path, JSON).await?;
        for kind in self.view.kinds.iter().filter(|kind| kind.resource.group == group && kind.version == version) {
            let empty = || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": kind.api_version()});
            let Resource { name, kind, namespaced, .. } = &kind.resource;
            let entry = json!({"name": name, "kind": kind, "namespaced": namespaced, "verbs": VERBS});
            find_or_add(document.get_or_insert_with(empty), "resources", "/name", entry);
        }
        document
            .ok_or_else(|| Failure(StatusCode::NOT_FOUND, "the server could not find the requested resource".into()))
    }
}

fn add_to_aggregated(document: &mut Value, ServedKind { resource, version }: &ServedKind) -> Option<()> {
    let Resource { group, name, kind, namespaced, .. } = resource;
    // The core group's entry has no name at all.
    let metadata = if group.is_empty() { json!({}) } else { json!({"name": group}) };
    let listed_group = find_or_add(document, "items", "/metadata/name", json!({"metadata": metadata}))?;
    let listed_version = find_or_add(listed_group, "versions", "/version", json!({"version": version}))?;
    let entry = json!({
        "resource": name,
        "responseKind": {"group": group, "version": version, "kind": kind},
        "scope": if *namespaced { "Namespaced" } else { "Cluster" },
        "verbs": VERBS,
    });
    find_or_add(listed_version, "resources", "/resource", entry).map(drop)
}

fn add_to_group_list(document: &mut Value, kind: &ServedKind) -> Option<()> {
    let version = json!({"groupVersion": kind.api_version(), "version": kind.version});
    let group = json!({"name": kind.resource.group, "preferredVersion": version});
    find_or_add(find_or_add(document, "groups", "/name", group)?, "versions", "/version", version).map(drop)
}

/// The item of the list `key` that agrees with `new` at `pointer`. If there is none, `new` is added.
fn find_or_add<'v>(parent: &'v mut Value, key: &str, pointer: &str, new: Value) -> Option<&'v mut Value> {
    let list = parent.as_object_mut()?.entry(key).or_insert(Value::Null);
    if list.is_null() {
        *list = json!([]);
    }
    let items = list.as_array_mut()?;
    match items.iter().position(|item| item.pointer(pointer) == new.pointer(pointer)) {
        Some(position) => items.get_mut(position),
        None => {
            items.push(new);
            items.last_mut()
        }
    }
}

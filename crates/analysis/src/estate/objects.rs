//! The cluster's objects besides RBAC, as far as analysis looks at them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelgate_access::rbac::ObjectName;
use keelgate_document::{MADE_NAMESPACE, Node, Object, POD_SECURITY_LABEL, Reader, confines_pods};
use keelgate_tenants::ROLE_ANNOTATION;

use super::Deployment;
use super::entrances::Entrances;
use crate::estate::workload::Workload;
use crate::lint::Suppressions;

pub(crate) const TOKEN_SECRET_TYPE: &str = "kubernetes.io/service-account-token";
/// Names the account whose token a Secret holds.
pub(crate) const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";
/// The `apiVersion` and `kind` of the item by which a snapshot says that it names every token Secret.
pub(crate) const ALL_TOKEN_SECRETS: (&str, &str) = ("secrets.keelgate/v1", "AllTokenSecrets");
pub(crate) const AUDIENCE_ANNOTATION: &str = "eks.amazonaws.com/audience";
/// Where a Namespace has its level of Pod Security.
pub(crate) const POD_SECURITY: [&str; 3] = ["metadata", "labels", POD_SECURITY_LABEL];

#[derive(Debug, Clone, Default)]
pub(crate) struct ClusterObjects {
    /// Each with whether Pod Security keeps its pods off the host.
    pub(crate) namespaces: BTreeMap<String, bool>,
    pub(crate) service_accounts: BTreeMap<ObjectName, ServiceAccount>,
    /// The names of the Secrets that hold each account's token.
    pub(crate) token_secrets: BTreeMap<ObjectName, BTreeSet<String>>,
    /// The files of the snapshots that name every such Secret of their cluster.
    with_all_token_secrets: BTreeSet<Arc<str>>,
    /// By their descriptions, so that a later one replaces an earlier one.
    pub(crate) workloads: BTreeMap<String, Workload>,
    pub(crate) suppressions: Suppressions,
    /// What the Configs among the inputs run.
    pub(crate) deployment: Deployment,
    pub(crate) entrances: Entrances,
    /// The user named the chain's file, and it was not just found among the inputs.
    pub(crate) is_chain_named: bool,
    pub(crate) snapshots: Vec<super::SnapshotHeader>,
}

#[derive(Debug, Clone)]
pub(crate) struct ServiceAccount {
    /// The role that its annotation names.
    pub(crate) role: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) mounts_token: Option<bool>,
}

impl ClusterObjects {
    /// Whether a cluster among the inputs may have token Secrets that they do not name.
    pub(crate) fn may_lack_token_secrets(&self) -> bool {
        self.snapshots.iter().any(|it| !self.with_all_token_secrets.contains(&it.file))
    }

    /// Takes an object if it is of a kind that matters. Nothing is checked: that is the server's job.
    pub(crate) fn read(
        &mut self,
        object: Object<'_>,
        reader: &Reader,
        default_namespace: &str,
        describe: impl Fn() -> String,
    ) {
        let id = |name: &str| ObjectName {
            namespace: object.namespace().unwrap_or(default_namespace).to_owned(),
            name: name.to_owned(),
        };
        let annotation = |key| object.node.get("metadata")?.get("annotations")?.get(key)?.as_str();
        match (object.api_version, object.kind) {
            ("v1", "Namespace") => {
                let is_confined = object.node.at(&POD_SECURITY).and_then(Node::as_str).is_some_and(confines_pods);
                self.namespaces.insert(object.name().to_owned(), is_confined);
            }
            MADE_NAMESPACE => _ = self.namespaces.entry(object.name().to_owned()).or_insert(false),
            ("v1", "ServiceAccount") => {
                let [role, audience] =
                    [ROLE_ANNOTATION, AUDIENCE_ANNOTATION].map(|key| annotation(key).map(str::to_owned));
                let mounts_token = object.node.get("automountServiceAccountToken").and_then(Node::as_bool);
                self.service_accounts.insert(id(object.name()), ServiceAccount { role, audience, mounts_token });
                // Older clusters made one for each account, and listed it there.
                let listed = object
                    .node
                    .get("secrets")
                    .into_iter()
                    .flat_map(Node::items)
                    .filter_map(|it| it.get("name")?.as_str());
                for secret in listed.filter(|name| name.contains("-token-")) {
                    self.token_secrets.entry(id(object.name())).or_default().insert(secret.to_owned());
                }
            }
            ALL_TOKEN_SECRETS => _ = self.with_all_token_secrets.insert(Arc::clone(reader.file())),
            ("v1", "Secret") => {
                let is_token = object.node.get("type").and_then(Node::as_str) == Some(TOKEN_SECRET_TYPE);
                if let Some(account) = annotation(ACCOUNT_ANNOTATION).filter(|_| is_token) {
                    self.token_secrets.entry(id(account)).or_default().insert(object.name().to_owned());
                }
            }
            _ => {
                let Some(workload) = Workload::read(object, reader, id) else { return };
                // Each object with a `generateName` is a new one, and replaces no other.
                let number = workload.generated_from().map(|_| format!(" {}", self.workloads.len()));
                self.workloads.insert(describe() + &number.unwrap_or_default(), workload);
            }
        }
    }
}

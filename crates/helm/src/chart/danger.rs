//! Points out the rights with which a deployer can reach far beyond its release.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::RBAC_GROUP;
use keelgate_access::rbac::Right;

use super::escalation::Granted;
use super::manifest::ADMISSION;
use super::needs::Needs;

const READ: &str = "get list watch";
const WRITE: &str = "create update patch";
const RUNS_PODS: &str = "run a pod as any service account there, and mount any Secret";

/// Where a right must apply for it to be dangerous.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Where {
    /// In a namespace or in all, even if it is pinned to a name.
    Anywhere,
    /// On every object of its kind in a namespace, or in all.
    AllObjects,
    /// The same, but not in the release's namespace, where deploying anything takes it.
    AllObjectsElsewhere,
    /// Outside the release's namespace, and pinned to a name.
    NamedElsewhere,
    /// Outside the release's namespace, even if it is pinned to a name.
    OtherNamespaces,
    /// On the ConfigMap `kube-system/aws-auth`.
    AwsAuth,
    /// The type is cluster-scoped, so a Role gives nothing on it.
    Cluster,
}

/// The verbs, the API group, the resources, where they count, and what the holder can then do.
const DANGERS: [(&str, &str, &str, Where, &str); 23] = [
    (READ, "", "secrets", Where::AllObjects, "read every Secret there"),
    (READ, "", "secrets", Where::NamedElsewhere, "read that Secret"),
    (WRITE, "", "secrets", Where::AllObjectsElsewhere, "get a lasting token for any service account there"),
    (WRITE, "", "secrets", Where::NamedElsewhere, "change that Secret"),
    (
        "update patch",
        "",
        "configmaps",
        Where::AwsAuth,
        "map any IAM identity to any group, if the cluster uses aws-auth",
    ),
    ("create", "", "serviceaccounts/token", Where::Anywhere, "log in as a service account"),
    ("impersonate", "", "serviceaccounts", Where::Anywhere, "act as a service account"),
    ("impersonate", "", "users groups", Where::Cluster, "act as someone else"),
    ("escalate", RBAC_GROUP, "roles clusterroles", Where::Anywhere, "write a role with rights that it lacks"),
    ("bind", RBAC_GROUP, "roles clusterroles", Where::Anywhere, "bind a role with rights that it lacks"),
    (WRITE, RBAC_GROUP, "clusterrolebindings", Where::Cluster, "pass its cluster-wide rights on to anyone"),
    ("create get", "", "pods/exec pods/attach", Where::Anywhere, "run commands in pods, and take their credentials"),
    ("update patch", "", "pods/ephemeralcontainers", Where::Anywhere, "add a container to a running pod"),
    ("create get", "", "nodes/proxy", Where::Cluster, "run commands in every pod, through the kubelet"),
    ("update patch", "", "nodes", Where::Cluster, "steer any pod to a node of its choice"),
    (WRITE, "", "persistentvolumes", Where::Cluster, "mount a node's files"),
    (WRITE, "", "pods replicationcontrollers", Where::OtherNamespaces, RUNS_PODS),
    (WRITE, "apps", "deployments daemonsets statefulsets replicasets", Where::OtherNamespaces, RUNS_PODS),
    (WRITE, "batch", "jobs cronjobs", Where::OtherNamespaces, RUNS_PODS),
    (
        "update patch",
        "certificates.k8s.io",
        "certificatesigningrequests/approval",
        Where::Cluster,
        "approve client certificates, if it may also approve for a signer",
    ),
    (
        "create update patch delete",
        ADMISSION,
        "mutatingwebhookconfigurations validatingwebhookconfigurations",
        Where::Cluster,
        "see, change or block every write to the cluster",
    ),
    (
        "create update patch delete",
        ADMISSION,
        "validatingadmissionpolicies validatingadmissionpolicybindings mutatingadmissionpolicies \
         mutatingadmissionpolicybindings",
        Where::Cluster,
        "change the cluster's admission control",
    ),
    (WRITE, "apiregistration.k8s.io", "apiservices", Where::Cluster, "have an API group served by a pod of its own"),
];

impl Needs {
    /// A remark on each dangerous right among [`Needs::rights`], with the part of the chart that brings it in.
    pub fn dangers(&self, release_namespace: &str) -> Vec<String> {
        let mut remarks = Vec::new();
        // Only the chart's roles are looked at, which are the grants that `escalate` would waive. A binding to one of
        // them adds no right of its own.
        for grant in self.grants.keys().filter(|grant| grant.waiver.verb == "escalate") {
            let Granted::Rights(rights) = &grant.granted else { continue };
            let object = &grant.object;
            let is_granted = |verb: &&str| rights.iter().any(|right| right.verb == *verb);
            let verbs: Vec<&str> = ["*", "escalate", "bind", "impersonate"].into_iter().filter(is_granted).collect();
            if !verbs.is_empty() {
                remarks.push(format!("{object} grants `{}`, so the account gets the same", verbs.join("`, `")));
            }
            let found = describe(rights.iter(), release_namespace);
            remarks.extend(found.map(|danger| format!("{object} grants {danger}")));
        }
        let mut by_template: BTreeMap<&str, Vec<&Right>> = BTreeMap::new();
        // The right to the Secrets of the release's own namespace comes with Helm, whatever the chart is.
        let comes_with_helm = |right: &Right| right.namespace == release_namespace && right.resource == "secrets";
        for (right, reasons) in self.requests.iter().filter(|(right, _)| !comes_with_helm(right)) {
            reasons.first().into_iter().for_each(|it| by_template.entry(&it.template).or_default().push(right));
        }
        for (template, rights) in by_template {
            let found = describe(rights.into_iter(), release_namespace);
            remarks.extend(found.map(|danger| format!("{template} takes {danger}")));
        }
        let mut seen = BTreeSet::new();
        remarks.retain(|remark| seen.insert(remark.clone()));
        remarks
    }
}

/// For each danger, the first right that brings it in each namespace, or on each name. A right that brings
/// several is named once.
fn describe<'r>(rights: impl Iterator<Item = &'r Right> + Clone, home: &str) -> impl Iterator<Item = String> {
    let mut found: BTreeMap<&Right, Vec<&str>> = BTreeMap::new();
    for (verbs, group, resources, place, effect) in DANGERS {
        let brings_it = |right: &&Right| {
            let is_there = match place {
                Where::Anywhere => true,
                Where::AllObjects => right.name.is_empty(),
                Where::AllObjectsElsewhere => right.name.is_empty() && right.namespace != home,
                Where::NamedElsewhere | Where::OtherNamespaces => right.namespace != home,
                Where::AwsAuth => {
                    matches!(right.namespace.as_str(), "" | "kube-system")
                        && matches!(right.name.as_str(), "" | "aws-auth")
                }
                Where::Cluster => right.namespace.is_empty(),
            };
            let covers = |verb, it| right.covers(&Right::new(verb, group, it, &right.namespace).named(&right.name));
            is_there && verbs.split(' ').any(|verb| resources.split(' ').any(|resource| covers(verb, resource)))
        };
        let (wide, mut named): (Vec<_>, Vec<_>) = rights.clone().filter(brings_it).partition(|it| it.name.is_empty());
        named.retain(|right| !wide.iter().any(|it| it.namespace.is_empty() || it.namespace == right.namespace));
        let wide = wide.into_iter().filter(|_| place != Where::NamedElsewhere);
        let mut places = BTreeSet::new();
        for right in wide.chain(named).filter(|&right| places.insert((&right.namespace, &right.name))) {
            let effects = found.entry(right).or_default();
            effects.extend(Some(effect).filter(|effect| !effects.contains(effect)));
        }
    }
    found.into_iter().map(|(right, effects)| {
        let place = match right.namespace.as_str() {
            "" => "cluster-wide".to_owned(),
            namespace => format!("in namespace {namespace}"),
        };
        format!("`{right}` {place}, so the account can {}", effects.join("; "))
    })
}

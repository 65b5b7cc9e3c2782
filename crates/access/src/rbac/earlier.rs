//! What the default roles and bindings lack in the releases before the reference, as real 1.32.3 and 1.33.4 servers show.

use super::objects::{Binding, ObjectName, Role, is_built_in};
use crate::version::KubernetesVersion;

/// The controllers that have no role and no binding before a minor release.
const CONTROLLERS: [(u16, &str); 4] = [
    (33, "selinux-warning-controller"),
    (33, "service-cidrs-controller"),
    (34, "resource-claim-controller"),
    (34, "volumeattributesclass-protection-controller"),
];

/// The ClusterRoles that have no right in `resource.k8s.io` before 1.34.
const WITH_DEVICES: [&str; 4] =
    ["system:aggregate-to-edit", "system:aggregate-to-view", "system:kube-scheduler", "system:node"];

/// The other resources on which a ClusterRole has no right before a minor release.
const RESOURCES: [(u16, &str, &[&str]); 5] = [
    (33, "system:kubelet-api-admin", &["nodes/configz", "nodes/healthz", "nodes/pods"]),
    (33, "system:node-proxier", &["servicecidrs"]),
    (34, "system:kube-scheduler", &["pods/finalizers"]),
    (34, "system:monitoring", &["nodes/metrics"]),
    (34, "system:node", &["serviceaccounts"]),
];

/// Takes the reference's defaults back to `version`. An object of the inputs is left as it is.
pub(crate) fn remove_newer_defaults(roles: &mut Vec<Role>, bindings: &mut Vec<Binding>, version: KubernetesVersion) {
    let is_before = |minor: u16| version < KubernetesVersion::minor(minor);
    let is_missing = |id: &ObjectName| {
        let controller = id.name.strip_prefix("system:controller:").filter(|_| id.is_cluster_wide());
        CONTROLLERS.iter().any(|(since, name)| is_before(*since) && controller == Some(*name))
    };
    roles.retain(|role| !(is_built_in(&role.location) && is_missing(&role.id)));
    bindings.retain(|binding| !(is_built_in(&binding.location) && is_missing(&binding.id)));
    for role in roles.iter_mut().filter(|role| is_built_in(&role.location) && role.id.is_cluster_wide()) {
        let name = role.id.name.as_str();
        if is_before(34) && WITH_DEVICES.contains(&name) {
            role.rules.retain(|rule| !rule.api_groups.iter().any(|group| group == "resource.k8s.io"));
        }
        for (.., missing) in RESOURCES.iter().filter(|(since, of, _)| is_before(*since) && *of == name) {
            for rule in &mut role.rules {
                rule.resources = rule.resources.iter().filter(|it| !missing.contains(&it.as_str())).cloned().collect();
            }
            role.rules.retain(|rule| !rule.resources.is_empty() || !rule.urls.is_empty());
        }
    }
}

//! Kubernetes' escalation prevention: whoever writes a role or a binding must hold all that it grants.

use keelgate_access::RBAC_GROUP;
use keelgate_access::rbac::{ObjectName, Right, RuleText};

use super::manifest::{ChartObject, Content, Manifest};

/// A role or binding of the chart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    /// Such as `Role shop/web`.
    pub object: String,
    /// What it hands out.
    pub granted: Granted,
    /// The `escalate` or `bind` that lets it be written all the same. Its namespace is the object's.
    pub waiver: Right,
}

/// What a role or binding hands out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Granted {
    /// These, which the chart spells out.
    Rights(Vec<Right>),
    /// Whatever this role holds in the cluster.
    OutsideRole(ObjectName),
    /// Whatever its selectors will find, which Kubernetes counts as everything.
    Aggregation,
}

/// What `object` grants, if it is a role or a binding. `action` is set if only one run counts.
pub(super) fn grant(
    object: &ChartObject,
    manifest: &Manifest,
    release_namespace: &str,
    action: Option<&str>,
) -> Option<Grant> {
    let id = identify(object, release_namespace);
    let rights = |rules: &[RuleText]| rules.iter().flat_map(|rule| rule.rights(&id.namespace)).collect();
    let waiver = |verb, role: &ObjectName| {
        Right::new(verb, RBAC_GROUP, if role.is_cluster_wide() { "clusterroles" } else { "roles" }, &id.namespace)
    };
    match &object.content {
        Content::Role { rules, is_aggregated } => Some(Grant {
            object: id.describe("Role"),
            granted: if *is_aggregated { Granted::Aggregation } else { Granted::Rights(rights(rules)) },
            // It is checked under the request's name, and a POST has none.
            waiver: waiver("escalate", &id),
        }),
        Content::Binding { role_kind, role_name } => {
            let namespace = if role_kind == "ClusterRole" { String::new() } else { id.namespace.clone() };
            let role = ObjectName { namespace, name: role_name.clone() };
            // A binding to a role that is not there yet takes `bind`, whatever its writer holds.
            let is_in_time = |role: &ChartObject| role.exists_before(object, action, !object.is_listed_early);
            let in_chart: Option<Vec<&[RuleText]>> = (manifest.objects.iter())
                .filter(|other| other.kind == *role_kind && identify(other, release_namespace) == role)
                .map(|other| match &other.content {
                    Content::Role { rules, is_aggregated: false } if is_in_time(other) => Some(&rules[..]),
                    _ => None,
                })
                .collect();
            let waiver = waiver("bind", &role).named(role_name);
            let granted = match in_chart.filter(|found| !found.is_empty()) {
                Some(rules) => Granted::Rights(rights(&rules.concat())),
                None => Granted::OutsideRole(role),
            };
            Some(Grant { object: id.describe("RoleBinding"), granted, waiver })
        }
        Content::Policy { .. } | Content::PolicyBinding { .. } | Content::Definition { .. } | Content::Other => None,
    }
}

fn identify(object: &ChartObject, release_namespace: &str) -> ObjectName {
    let namespace = match object.namespace.as_str() {
        _ if object.kind.starts_with("Cluster") => "",
        "" => release_namespace,
        own => own,
    };
    ObjectName { namespace: namespace.to_owned(), name: object.name.clone() }
}

//! What gives a right, for people and as JSON.

use keelgate_access::groups;
use keelgate_access::rbac::ObjectName;
use keelgate_analysis::query::who_can::Via;
use serde::Serialize;

use crate::output::Place;

/// Such as `RoleBinding shop/deployers -> edit`.
pub(crate) fn in_words(via: &Via<'_>) -> String {
    match via {
        Via::Binding(binding) => format!("{} -> {}", binding.id.describe("RoleBinding"), binding.role.name),
        Via::Rule(policy, rule) => format!("rule {} of Policy {}", rule.name, policy.name),
        Via::Authorizer(authorizer) => format!("{} {}", authorizer.of_type().name(), authorizer.name),
        Via::AccessPolicy(policy) => format!("EKS access policy {}", policy.name),
        Via::Bypass => "system:masters, which bypasses the chain".to_owned(),
    }
}

#[derive(Serialize)]
pub(crate) struct NameJson<'a> {
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(crate) namespace: &'a str,
}

impl<'a> NameJson<'a> {
    pub(crate) fn new(kind: &'a str, name: &'a str) -> Self {
        Self { kind, name, namespace: "" }
    }

    pub(crate) fn of_role(id: &'a ObjectName) -> Self {
        let kind = if id.is_cluster_wide() { "ClusterRole" } else { "Role" };
        Self { kind, name: &id.name, namespace: &id.namespace }
    }

    pub(crate) fn of_binding(id: &'a ObjectName) -> Self {
        let kind = if id.is_cluster_wide() { "ClusterRoleBinding" } else { "RoleBinding" };
        Self { kind, name: &id.name, namespace: &id.namespace }
    }
}

#[derive(Serialize)]
pub(crate) struct ViaJson<'a> {
    #[serde(flatten)]
    what: NameJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<NameJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
    #[serde(flatten)]
    place: Place<'a>,
}

impl<'a> From<&'a Via<'a>> for ViaJson<'a> {
    fn from(via: &'a Via<'a>) -> Self {
        let of = |what| Self { what, role: None, rule: None, place: Place::of(via.location()) };
        match via {
            Via::Binding(binding) => {
                Self { role: Some(NameJson::of_role(&binding.role)), ..of(NameJson::of_binding(&binding.id)) }
            }
            Via::Rule(policy, rule) => Self { rule: Some(&rule.name), ..of(NameJson::new("Policy", &policy.name)) },
            Via::Authorizer(authorizer) => of(NameJson::new(authorizer.of_type().name(), &authorizer.name)),
            Via::AccessPolicy(policy) => of(NameJson::new("EKSAccessPolicy", &policy.name)),
            Via::Bypass => of(NameJson::new("Bypass", groups::MASTERS)),
        }
    }
}

//! Tells what a document is about.

use keelgate_document::{Field, Object, did_you_mean};

use crate::chain::config;
use crate::snapshot::SNAPSHOT_KIND;

/// The `apiVersion` of Keelgate's own kinds.
pub const API_VERSION: &str = "keelgate/v1";

const OWN_KINDS: [&str; 5] = ["Policy", "AccessTest", "Config", "TenantSet", SNAPSHOT_KIND];
const RBAC_API_VERSION: &str = "rbac.authorization.k8s.io/v1";
/// The kinds of `rbac.authorization.k8s.io`.
pub const RBAC_KINDS: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

/// What a document is to the access model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// One of Keelgate's own kinds.
    Own,
    /// A role or a binding.
    Rbac,
    /// An AuthorizationConfiguration.
    Chain,
    /// A CustomResourceDefinition.
    CustomResource,
}

impl Topic {
    /// Leans towards claiming a document, so that a mislabelled one is refused and does not pass for unrelated.
    pub fn of(object: Object<'_>) -> Option<Self> {
        let Object { api_version, kind, node } = object;
        let has = |key| node.get(key).is_some();
        let rules_have = |key| node.get("rules").is_some_and(|rules| rules.has_item(|rule| rule.get(key).is_some()));
        let names_no_group = !api_version.contains('.');
        let seems_own = match kind {
            "Policy" => api_version.is_empty() || rules_have("effect"),
            "AccessTest" => names_no_group,
            "" => rules_have("effect"),
            _ => false,
        };
        let seems_rbac = RBAC_KINDS.contains(&kind)
            || (kind.is_empty() && has("metadata") && (has("roleRef") || rules_have("verbs")));
        if api_version.to_lowercase().starts_with("keelgate") || seems_own {
            Some(Self::Own)
        } else if api_version.starts_with("rbac.authorization")
            || (seems_rbac && (names_no_group || object.group().ends_with(".k8s.io")))
        {
            Some(Self::Rbac)
        } else if kind == config::KIND
            || ((kind.is_empty() || api_version.starts_with("apiserver.")) && has("authorizers"))
        {
            Some(Self::Chain)
        } else if kind == "CustomResourceDefinition" && object.group() == "apiextensions.k8s.io" {
            Some(Self::CustomResource)
        } else {
            None
        }
    }

    /// Checks `apiVersion` and `kind`, which the items of a typed list inherit and need not have themselves.
    pub(crate) fn is_labelled(self, object: Object<'_>, root: &Field<'_>) -> bool {
        let (api_version, kinds): (&str, &[&str]) = match self {
            Self::Own => (API_VERSION, &OWN_KINDS),
            Self::Rbac => (RBAC_API_VERSION, &RBAC_KINDS),
            Self::Chain | Self::CustomResource => return true,
        };
        let check = |key: &str, found: &str, choices: &[&str]| {
            let is_known = choices.contains(&found);
            match found {
                _ if is_known => {}
                "" => root.get(key).refuse("is required", did_you_mean(found, choices)),
                _ => root.get(key).refuse(format_args!("cannot be {found:?}"), did_you_mean(found, choices)),
            }
            is_known
        };
        check("apiVersion", object.api_version, &[api_version]) & check("kind", object.kind, kinds)
    }
}

//! The keys that a ClusterConfig may have.

use keelgate_document::{Field, closest, did_you_mean};

use super::ClusterConfig;

/// The sections that bear on access.
const READ: [&str; 14] = [
    "metadata",
    "iam",
    "iamIdentityMappings",
    "accessConfig",
    "identityProviders",
    "addons",
    "addonsConfig",
    "nodeGroups",
    "managedNodeGroups",
    "fargateProfiles",
    "autoModeConfig",
    "remoteNetworkConfig",
    "karpenter",
    "capabilities",
];
const OTHERS: [&str; 17] = [
    "apiVersion",
    "kind",
    "gitops",
    "upgradePolicy",
    "kubernetesNetworkConfig",
    "vpc",
    "privateCluster",
    "availabilityZones",
    "localZones",
    "cloudWatch",
    "secretsEncryption",
    "outpost",
    "controlPlaneScalingConfig",
    "zonalShiftConfig",
    "kubeAPIServerConfig",
    "kubeSchedulerConfig",
    "kubeControllerManagerConfig",
];
/// Nested keys that end up at the top level when a line loses its indentation.
const ASTRAY: [&str; 5] =
    ["serviceAccounts", "podIdentityAssociations", "withOIDC", "accessEntries", "authenticationMode"];

impl ClusterConfig {
    /// eksctl gains sections often, so an unknown one is refused only if it looks like a slip.
    pub(super) fn check_sections(&mut self, root: &Field<'_>) {
        for (key, field) in root.entries().filter(|(key, _)| !READ.contains(key) && !OTHERS.contains(key)) {
            let known = || READ.into_iter().chain(OTHERS);
            if let Some(meant) = known().find(|known| known.eq_ignore_ascii_case(key)) {
                self.note_other_case(&field, meant);
            } else if ASTRAY.contains(&key) {
                field.refuse("is in the wrong place", "indent it under iam or accessConfig");
            } else if let Some(meant) = closest(key, known()) {
                field.refuse("is not a known field", format!("did you mean `{meant}`?"));
            } else {
                field.warn("is not a known field, and is not read", "remove it, unless a newer eksctl has it");
                self.note_without(key, &field, &[], "it is not a known field");
            }
        }
    }

    /// Refuses the keys that eksctl refuses.
    pub(super) fn check_keys(&mut self, mapping: &Field<'_>, known: &[&str]) {
        for (key, field) in mapping.entries().filter(|(key, _)| !known.contains(key)) {
            match known.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                Some(meant) => self.note_other_case(&field, meant),
                None => field.refuse("is not a known field", did_you_mean(key, known)),
            }
        }
    }

    /// Warns of a key in the wrong case. eksctl's check for unknown keys ignores case, but its decoder does not, so the
    /// value is silently dropped.
    fn note_other_case(&mut self, field: &Field<'_>, meant: &str) {
        field.warn("is not read in this spelling", format!("write {meant}"));
        self.note_without(&field.to_string(), field, &[], "its key is misspelt");
    }
}

/// A string that is there and not empty, which is how Go tells that it is set.
pub(super) fn given<'a>(field: &Field<'a>) -> Option<&'a str> {
    field.text().filter(|text| !text.is_empty())
}

/// Whether a field has anything but Go's zero value. For a mapping, whether any of its fields has.
pub(super) fn has_value(field: &Field<'_>) -> bool {
    match field.node() {
        Some(node) if node.is_map() => field.entries().any(|(_, value)| has_value(&value)),
        Some(node) => !field.is_empty_list() && node.as_str() != Some("") && node.as_bool() != Some(false),
        None => false,
    }
}

/// Refuses each of `others` that has a value.
pub(super) fn refuse_beside(parent: &Field<'_>, what: &str, others: &[&str]) {
    for other in others.iter().map(|key| parent.get(key)).filter(has_value) {
        other.refuse(format_args!("cannot stand beside {what}"), "keep one of the two");
    }
}

/// Refuses a mapping in which none of `keys` has a value.
pub(super) fn require_any(parent: &Field<'_>, keys: &[&str]) {
    if !keys.iter().any(|key| has_value(&parent.get(key))) {
        parent.refuse(format_args!("needs one of {}", keys.join(", ")), "add one");
    }
}

/// The resource of a required ARN, such as `role/admin`. Like eksctl, this checks only that it has all its parts.
pub(super) fn resource_of<'a>(field: &Field<'a>) -> Option<&'a str> {
    let text = field.required_text("add it")?;
    let resource = text.strip_prefix("arn:").and_then(|rest| rest.splitn(5, ':').nth(4));
    if resource.is_none() {
        field.refuse("is no ARN", "write it whole, from `arn:` on");
    }
    resource
}

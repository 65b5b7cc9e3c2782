//! What the releases after the reference add to the default roles and bindings. It was read in their source.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_document::Location;
use serde::Deserialize;

use super::objects::{BUILT_IN, Binding, ObjectName, Role, Rule, Subject, is_built_in};
use crate::version::KubernetesVersion;

const ADDITIONS: &str = include_str!("../../data/from-source/rbac.json");

/// Rules for one ClusterRole. A binding of the same name gives it to the `controller`, `user` or `group`, if any.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Addition {
    since: KubernetesVersion,
    role: String,
    /// A service account in kube-system.
    controller: Option<String>,
    user: Option<String>,
    group: Option<String>,
    rules: Vec<AddedRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct AddedRule {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    urls: Vec<String>,
}

/// Brings the reference's defaults up to `version`. Both lists are sorted by name, and stay so.
///
/// If the version is not known, the roles stay the reference's, which a real server has confirmed. The exception is
/// the scheduler or a controller that the inputs name, since a route through its new rights would otherwise be missed.
/// `running_accounts` are those that workloads run as.
pub(crate) fn add_later_defaults(
    roles: &mut Vec<Role>,
    bindings: &mut Vec<Binding>,
    version: Option<KubernetesVersion>,
    running_accounts: &BTreeSet<String>,
) -> serde_json::Result<()> {
    let mut additions: Vec<Addition> = serde_json::from_str(ADDITIONS)?;
    additions.retain(|addition| match (version, addition.controller.as_ref().or(addition.user.as_ref())) {
        (Some(version), _) => addition.since <= version,
        (None, Some(name)) => {
            running_accounts.contains(name)
                || is_named(name, roles, bindings)
                || dangles(&addition.role, roles, bindings)
        }
        (None, None) => false,
    });
    additions.into_iter().for_each(|addition| addition.apply(roles, bindings));
    Ok(())
}

/// Whether a binding gives this ClusterRole, though neither the reference nor the inputs have it.
fn dangles(name: &str, roles: &[Role], bindings: &[Binding]) -> bool {
    let is_it = |id: &ObjectName| id.is_cluster_wide() && id.name == name;
    bindings.iter().any(|binding| is_it(&binding.role)) && !roles.iter().any(|role| is_it(&role.id))
}

fn is_named(wanted: &str, roles: &[Role], bindings: &[Binding]) -> bool {
    let is_it = |subject: &Subject| match subject {
        Subject::ServiceAccount(ObjectName { name, .. }) | Subject::User(name) => name == wanted,
        Subject::Group(_) => false,
    };
    let mut names = roles.iter().flat_map(|role| &role.rules).flat_map(|rule| rule.resource_names.iter());
    let of_inputs = bindings.iter().filter(|binding| !is_built_in(&binding.location));
    names.any(|name| name == wanted) || of_inputs.flat_map(|binding| &binding.subjects).any(is_it)
}

impl Addition {
    /// An object of the inputs replaces a default of its name, and so is left as it is.
    fn apply(self, roles: &mut Vec<Role>, bindings: &mut Vec<Binding>) {
        let (id, location) = (ObjectName { namespace: String::new(), name: self.role }, Location::whole(BUILT_IN));
        let rules = self.rules.into_iter().map(|rule| Rule {
            verbs: rule.verbs.into(),
            api_groups: rule.api_groups.into(),
            resources: rule.resources.into(),
            resource_names: rule.resource_names.into(),
            urls: rule.urls.into(),
            location: location.clone(),
        });
        match roles.binary_search_by(|role| role.id.cmp(&id)) {
            Ok(position) => {
                if let Some(role) = roles.get_mut(position).filter(|role| is_built_in(&role.location)) {
                    role.rules.extend(rules);
                }
            }
            Err(position) => {
                let labels = BTreeMap::from([("kubernetes.io/bootstrapping".into(), "rbac-defaults".into())]);
                let (id, rules, location) = (id.clone(), rules.collect(), location.clone());
                roles.insert(position, Role { id, rules, labels, selectors: Vec::new(), location });
            }
        }
        let account = |name| Subject::ServiceAccount(ObjectName { namespace: "kube-system".into(), name });
        let subject = self.controller.map(account).or(self.user.map(Subject::User)).or(self.group.map(Subject::Group));
        if let (Some(subject), Err(position)) = (subject, bindings.binary_search_by(|binding| binding.id.cmp(&id))) {
            bindings.insert(position, Binding { role: id.clone(), id, subjects: vec![subject], location });
        }
    }
}

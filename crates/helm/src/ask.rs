//! Asks a cluster what the caller may do. Reviews and dry runs store nothing.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use keelgate_access::RBAC_GROUP;
use keelgate_access::rbac::{ObjectName, Right, RuleText};
use keelgate_cluster::{Cluster, ClusterError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::chart::{Answers, Granted, Needs};
use crate::ownership::{MAX_IN_FLIGHT, path_of};

/// A SelfSubjectRulesReview must name a namespace. No namespace can have this name, so the review shows only what
/// ClusterRoleBindings grant.
const NO_NAMESPACE: &str = "keelgate.cluster-wide";

#[derive(Deserialize)]
struct Reviewed<T> {
    status: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Access {
    allowed: bool,
    /// RBAC never sets this. It comes from a Policy, a scope or another authorizer that overrules RBAC.
    denied: bool,
    reason: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rules {
    resource_rules: Option<Vec<RuleText>>,
    non_resource_rules: Option<Vec<RuleText>>,
}

pub(crate) async fn answers(cluster: &Cluster, needs: [&Needs; 2]) -> Result<Answers, ClusterError> {
    let questions: BTreeSet<&Right> = needs.into_iter().flat_map(Needs::questions).collect();
    let asked = stream::iter(questions).map(|right| access(cluster, right)).buffer_unordered(MAX_IN_FLIGHT);
    let mut answers = Answers::default();
    for (right, Access { allowed, denied, reason }) in asked.try_collect::<Vec<_>>().await? {
        if allowed {
            answers.allowed.insert(right.clone());
        } else if denied {
            answers.denials.insert(right.clone(), reason);
        }
    }

    let (mut namespaces, mut roles) = (BTreeSet::new(), BTreeSet::new());
    for grant in needs.into_iter().flat_map(|needs| needs.unwaived(&answers.allowed)) {
        namespaces.extend(["", &grant.waiver.namespace]);
        if let Granted::OutsideRole(role) = &grant.granted {
            roles.insert(role);
        }
    }
    for role in roles {
        answers.roles.extend(rules_of(cluster, role).await?.map(|rules| (role.clone(), rules)));
    }
    // Kubernetes' escalation check counts only rights that come from RBAC. An access review could be allowed by any
    // authorizer, so a rules review is used here.
    for namespace in namespaces {
        let spec = json!({"namespace": if namespace.is_empty() { NO_NAMESPACE } else { namespace }});
        let rules: Rules = review(cluster, "SelfSubjectRulesReview", spec).await?;
        let on_urls = rules.non_resource_rules.filter(|_| namespace.is_empty());
        let rules = rules.resource_rules.iter().chain(&on_urls).flatten();
        answers.held.extend(rules.flat_map(|rule| rule.held_rights(namespace)));
    }
    Ok(answers)
}

/// Counts `bind` as allowed for each unreadable role to which the server lets the caller make a binding.
pub(crate) async fn try_bindings(cluster: &Cluster, needs: &Needs, answers: &mut Answers) -> Result<(), ClusterError> {
    for grant in needs.unwaived(&answers.allowed) {
        let Granted::OutsideRole(role) = &grant.granted else { continue };
        if answers.roles.contains_key(role) {
            continue;
        }
        let namespace = &grant.waiver.namespace;
        let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        let role_kind = if role.is_cluster_wide() { "ClusterRole" } else { "Role" };
        let binding = json!({
            "apiVersion": format!("{RBAC_GROUP}/v1"), "kind": kind, "metadata": {"generateName": "keelgate-dry-run-"},
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": role.name},
        });
        let collection = Right::new("", RBAC_GROUP, &format!("{}s", kind.to_lowercase()), namespace);
        match cluster.review::<Value>(&format!("{}?dryRun=All", path_of(&collection, "v1")), &binding).await {
            Ok(_) => drop(answers.allowed.insert(grant.waiver.clone())),
            Err(ClusterError::Status { status, .. }) if status.is_client_error() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn access<'r>(cluster: &Cluster, right: &'r Right) -> Result<(&'r Right, Access), ClusterError> {
    let Right { verb, group, name, labels, .. } = right;
    let (resource, subresource) = right.resource_parts();
    // A request for a Namespace object counts as one within it.
    let namespace = if group.is_empty() && resource == "namespaces" { name } else { &right.namespace };
    let term = |(key, value): &(String, String)| json!({"key": key, "operator": "In", "values": [value]});
    let selector = (!labels.is_empty()).then(|| json!({"requirements": labels.iter().map(term).collect::<Vec<_>>()}));
    let spec = json!({"resourceAttributes": {
        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
        "namespace": namespace, "name": name, "labelSelector": selector,
    }});
    Ok((right, review(cluster, "SelfSubjectAccessReview", spec).await?))
}

async fn review<T: DeserializeOwned>(cluster: &Cluster, kind: &str, spec: Value) -> Result<T, ClusterError> {
    let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
    Ok(cluster.review::<Reviewed<T>>(&path, &review).await?.status)
}

/// None for a role that is not there, or not for the caller to read.
async fn rules_of(cluster: &Cluster, role: &ObjectName) -> Result<Option<Vec<RuleText>>, ClusterError> {
    let resource = if role.is_cluster_wide() { "clusterroles" } else { "roles" };
    let path = path_of(&Right::new("", RBAC_GROUP, resource, &role.namespace).named(&role.name), "v1");
    match cluster.object(&path).await {
        Ok(object) => Option::<Vec<RuleText>>::deserialize(object.get("rules").unwrap_or(&Value::Null))
            .map(|rules| Some(rules.unwrap_or_default()))
            .map_err(|error| ClusterError::Malformed(path, error)),
        Err(error) if error.refusal().is_some() => Ok(None),
        Err(error) => Err(error),
    }
}

//! Adds a TenantSet's roles and associations to the cloud, as if it had been applied.

use std::collections::HashMap;
use std::sync::Arc;

use keelgate_access::rbac::ObjectName;
use keelgate_document::Problem;
use keelgate_iam::policy::{Document, Effect, NamedPolicy, Permissions};
use keelgate_iam::{Partition, account_of};
use keelgate_tenants::{Cluster, ClusterSource, Desired, Manager, Mechanism, TenantSet};
use serde_json::Value;

use super::iam::Details;
use super::{Cloud, PodIdentity, Principal, STAND_IN_ACCOUNT};

pub(super) fn add(
    cloud: &mut Cloud,
    set: &TenantSet,
    found: Option<&Cluster>,
    iam: &Details,
    warnings: &mut Vec<Problem>,
) {
    let mut cluster = match (&set.cluster, found) {
        (ClusterSource::Given(cluster), _) | (_, Some(cluster)) => cluster.clone(),
        (ClusterSource::Eks { name, .. }, None) => {
            cloud.remarks.insert(format!(
                "TenantSet {} only names its cluster, so its roles' ARNs are stand-ins: add the output of `aws eks describe-cluster`.",
                set.name
            ));
            Cluster {
                issuer: format!("eks.invalid/{name}"),
                account: STAND_IN_ACCOUNT.into(),
                partition: Partition::default(),
                arn: None,
            }
        }
    };
    if let (ClusterSource::Eks { name, .. }, None) = (&set.cluster, &cluster.arn) {
        cluster.arn = Some(format!("arn:{}:eks:invalid:{}:cluster/{name}", cluster.partition, cluster.account));
    }
    let mut desired = match set.desired(&cluster, Manager::Keelgate) {
        Ok(desired) => desired,
        Err(problems) => {
            cloud.remarks.insert(format!("TenantSet {} cannot be applied, so its roles are left out.", set.name));
            return warnings.extend(problems.0);
        }
    };
    keep_existing_arns(&mut desired, cloud);
    // As with its issuer, the set is taken to be for the cluster under analysis, whether or not EKS has described that.
    let unconfirmed = cluster.arn.as_ref().filter(|arn| cloud.cluster.as_ref() != Some(arn));
    let named =
        |name: String, json: &Value| NamedPolicy { name, document: Document::from_json(json).ok().map(Arc::new) };
    for role in &desired.roles {
        let of_member = format!("{} {} in TenantSet {}", role.member.kind.word(), role.member.name, set.name);
        let inline =
            role.inline_policies().map(|(name, json)| named(format!("inline policy {name} of {of_member}"), json));
        let mut trust = named("its trust policy".into(), &role.trust);
        if let Some((arn, document)) = unconfirmed.zip(trust.document.as_mut()) {
            take_cluster_for_granted(Arc::make_mut(document), arn);
        }
        let account = &role.member.service_account;
        cloud.pod_identities.extend((role.member.identity == Mechanism::PodIdentity).then(|| PodIdentity {
            account: ObjectName { namespace: account.namespace.clone(), name: account.name.clone() },
            role: role.arn.clone(),
            through: None,
            session_policy: None,
            has_tags: true,
            location: role.member.location.clone(),
        }));
        let planned = Principal {
            arn: role.arn.clone(),
            id: None,
            permissions: Permissions {
                policies: inline.chain(role.member.managed_policies.iter().map(|arn| iam.managed(arn))).collect(),
                boundary: role.member.permissions_boundary.as_ref().map(|arn| iam.managed(arn)),
            },
            trust: Some(trust),
            tags: role.tags.clone(),
            location: role.member.location.clone(),
        };
        cloud.add_planned(planned);
    }
    cloud.tenant_sets.push(desired);
}

/// A role that the set names is the one that IAM has by that name, under whatever path.
fn keep_existing_arns(desired: &mut Desired, cloud: &Cloud) {
    let account = &desired.cluster.account;
    let is_near =
        |arn: &&String| arn.contains(":role/") && [account_of(arn), STAND_IN_ACCOUNT].contains(&account.as_str());
    let mut named = desired.roles.iter_mut().filter(|role| role.member.role_name.is_some()).peekable();
    if named.peek().is_none() {
        return;
    }
    let arns = cloud.principals.keys().filter(is_near);
    let by_name: HashMap<String, &String> =
        arns.filter_map(|arn| Some((arn.rsplit('/').next()?.to_lowercase(), arn))).collect();
    for role in named {
        if let Some(arn) = by_name.get(&role.name.to_lowercase()) {
            role.keep_arn(arn);
        }
    }
}

/// Drops the tests by which a trust policy admits only the cluster with this ARN.
fn take_cluster_for_granted(trust: &mut Document, arn: &str) {
    for statement in trust.statements.iter_mut().filter(|statement| statement.effect == Effect::Allow) {
        statement.conditions.retain(|condition| condition.values != [arn]);
    }
}

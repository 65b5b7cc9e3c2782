//! Reads what `irsa doctor` needs. If a read is forbidden, that fact is left unknown. Any other failure is an error.

use std::sync::Arc;

use keelgate_aws::{Error as AwsError, Iam, PodIdentities, Session};
use keelgate_cluster::{Cluster, ClusterError};
use keelgate_iam::Arn;
use keelgate_iam::policy::{Document, NamedPolicy, Permissions};
use keelgate_tenants::doctor::{Facts, Found, Pod, PodIdentity, Role, Workload};
use keelgate_tenants::{AccountName, Mechanism, StoredRole};
use serde_json::Value;

use crate::observe::{DISCOVERY, ObserveError, accounts_path, pods_path};

/// What the cluster holds about one service account and its pods.
pub async fn workload(cluster: &Cluster, namespace: &str, name: &str) -> Result<Workload, ClusterError> {
    let annotations = match cluster.object(&format!("{}/{name}", accounts_path(namespace))).await {
        Err(ClusterError::Status { status, .. }) if status == 404 => Found::Missing,
        account => unless_refused(account, "read the account")?.map_or_else(Found::Unread, |account| {
            let all = account.pointer("/metadata/annotations").and_then(Value::as_object).into_iter().flatten();
            Found::Is(all.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect())
        }),
    };
    let pods = cluster.list(&pods_path(namespace, name), Pod::read, drop).await;
    let pods = unless_refused(pods, "list the pods")?;
    let reported_issuer = issuer(cluster).await?;
    let (namespace, name) = (namespace.to_owned(), name.to_owned());
    Ok(Workload {
        namespace,
        name,
        annotations,
        pods,
        reported_issuer,
        stated_issuer: None,
        intended_role: None,
        pod_identity: None,
    })
}

/// The URL of the issuer that the API server reports, or why there is none.
pub async fn issuer(cluster: &Cluster) -> Result<Result<String, String>, ClusterError> {
    let discovery = unless_refused(cluster.object(DISCOVERY).await, "ask the API server for its issuer")?;
    Ok(discovery.and_then(|document| {
        let issuer = document.get("issuer").and_then(Value::as_str);
        issuer.map(str::to_owned).ok_or_else(|| format!("{DISCOVERY} names no issuer"))
    }))
}

/// What EKS holds for one account. The agent is looked for only if there is an association, or is meant to be.
pub async fn pod_identity(
    eks: &PodIdentities,
    cluster: &Cluster,
    account: &AccountName,
    is_intended: bool,
) -> Result<PodIdentity, ObserveError> {
    let association = match eks.of(account).await {
        // EKS does not find the cluster if the credentials are for the role's account, and the cluster is in another.
        Err(error) if error.code() == Some("ResourceNotFoundException") => Found::Unread(error.to_string()),
        result => found(result)?,
    };
    // An association's ARN names its cluster.
    let cluster_arn = association.get().and_then(|it| {
        let (start, rest) = it.arn.split_once(":podidentityassociation/")?;
        Some(format!("{start}:cluster/{}", rest.split('/').next()?))
    });
    let agent = match is_intended || association.get().is_some() {
        true => agent(eks, cluster).await?,
        false => Found::Unread("not checked without an association".into()),
    };
    Ok(PodIdentity { cluster_arn, association, agent, is_intended })
}

/// What shows that the Pod Identity agent runs. Where EKS does not run it, someone may have installed it by hand.
pub(crate) async fn agent(eks: &PodIdentities, cluster: &Cluster) -> Result<Found<String>, ObserveError> {
    let of_eks = match eks.agent().await {
        Ok(Found::Missing) => Found::Missing,
        Err(error) if error.is_withheld() => Found::Unread(error.to_string()),
        found => return Ok(found?),
    };
    let name = |set: &Value| {
        set.pointer("/metadata/name")?.as_str().filter(|name| name.contains("pod-identity-agent")).map(str::to_owned)
    };
    let listed = cluster.list("/apis/apps/v1/namespaces/kube-system/daemonsets", name, drop).await;
    Ok(match unless_refused(listed, "look for the agent's DaemonSet")?.map(|mut names| names.pop()) {
        Ok(Some(name)) => Found::Is(format!("the DaemonSet kube-system/{name} is there")),
        Ok(None) => of_eks,
        Err(reason) => Found::Unread(reason),
    })
}

fn unless_refused<T>(result: Result<T, ClusterError>, action: &str) -> Result<Result<T, String>, ClusterError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.refusal().map(|reason| Err(format!("cannot {action}: {reason}"))).ok_or(error),
    }
}

/// Fills in the role and the provider.
pub async fn from_iam(facts: &mut Facts, role: &Arn, session: &Arc<Session>) -> Result<(), AwsError> {
    // IAM answers only for the caller's account, where a role of the same name would be another role.
    let caller = session.caller_arn().await?;
    let parts: Vec<&str> = caller.split(':').collect();
    if parts.get(1) != Some(&&*role.partition.to_string()) || parts.get(4) != Some(&&*role.account) {
        let reason = format!(
            "it is in another account ({}, {}) than the credentials of {caller}: correct the annotation, or pass --profile",
            role.partition, role.account
        );
        (facts.role, facts.audiences) = (Found::Unread(reason), Found::Unread("it is in that account too".into()));
        return Ok(());
    }
    let iam = Iam::new(session).await?;
    facts.role = match found(iam.role_without_policies(role.role().unwrap_or_default()).await)? {
        Found::Is(stored) => {
            let permissions = match facts.request {
                Some(_) => permissions(&iam, &stored).await?,
                None => Permissions::default(),
            };
            let trust = named("the trust policy".into(), Some(&stored.trust));
            Found::Is(Role { arn: stored.arn, trust, tags: stored.tags, permissions })
        }
        Found::Missing => Found::Missing,
        Found::Unread(reason) => Found::Unread(reason),
    };
    if let Some(cluster) = facts.workload.cluster().filter(|_| facts.workload.mechanism() == Mechanism::Irsa) {
        let provider = iam.provider(&cluster.provider_arn()).await;
        facts.audiences = found(provider.map(|provider| provider.map(|provider| provider.audiences)))?;
    }
    Ok(())
}

pub(crate) fn found<T>(result: Result<Option<T>, AwsError>) -> Result<Found<T>, AwsError> {
    match result {
        Ok(value) => Ok(value.map_or(Found::Missing, Found::Is)),
        Err(error) if error.is_withheld() => Ok(Found::Unread(error.to_string())),
        Err(error) => Err(error),
    }
}

/// A policy that is missing or malformed may say anything.
fn named(name: String, text: Option<&str>) -> NamedPolicy {
    NamedPolicy { name, document: text.and_then(|text| Document::parse(text).ok()).map(Arc::new) }
}

async fn permissions(iam: &Iam, role: &StoredRole) -> Result<Permissions, AwsError> {
    let managed = async |arn: &String| match found(iam.managed_policy(arn).await)? {
        Found::Is(text) => Ok::<_, AwsError>(named(arn.clone(), Some(&text))),
        Found::Missing | Found::Unread(_) => Ok(named(arn.clone(), None)),
    };
    let mut permissions = Permissions::default();
    match found(iam.with_policies(role.clone()).await)? {
        Found::Is(whole) => {
            let inline = whole.inline.iter().map(|(name, text)| named(format!("inline policy {name}"), Some(text)));
            permissions.policies.extend(inline);
            for arn in &whole.attached {
                permissions.policies.push(managed(arn).await?);
            }
        }
        Found::Missing | Found::Unread(_) => permissions.policies.push(named("the role's policy list".into(), None)),
    }
    if let Some(arn) = &role.boundary {
        permissions.boundary = Some(managed(arn).await?);
    }
    Ok(permissions)
}

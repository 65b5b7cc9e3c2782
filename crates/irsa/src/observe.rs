//! Reads all that a plan needs from IAM, EKS and the cluster. It writes nothing.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use keelgate_aws::{Iam, PodIdentities};
use keelgate_cluster::{Cluster, ClusterError};
use keelgate_iam::Arn;
use keelgate_tenants::{
    AccountName, DEFAULT_POLICY_QUOTA, Desired, DesiredRole, Found, Goal, ManagedPolicy, Mechanism, Observed, Pod,
    StoredAccount, StoredRole,
};
use serde_json::Value;

/// Where an API server publishes the issuer of its service account tokens.
pub(crate) const DISCOVERY: &str = "/.well-known/openid-configuration";
/// Calls in flight. More would only be throttled.
const READERS: usize = 8;

/// Why what a plan needs could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ObserveError {
    /// The cluster did not answer.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// AWS did not answer.
    #[error(transparent)]
    Aws(#[from] keelgate_aws::Error),
}

/// The clients through which a TenantSet's parts are read and written.
#[derive(Clone, Copy)]
pub struct Clients<'a> {
    /// IAM, for the roles.
    pub iam: &'a Iam,
    /// EKS, for the associations. None if the cluster's name in EKS is not known.
    pub eks: Option<&'a PodIdentities>,
    /// The cluster, for the service accounts.
    pub cluster: &'a Cluster,
}

/// Reads the current state, and [settles](Desired::settle) `desired` with the roles that it finds. `caller` is the ARN
/// of the credentials. `progress` is told how many roles have been read, and of how many.
pub async fn observe(
    desired: &mut Desired,
    goal: Goal,
    caller: &str,
    Clients { iam, eks, cluster }: Clients<'_>,
    progress: &dyn Fn(usize, usize),
) -> Result<Observed, ObserveError> {
    let mut observed = Observed::default();
    // The cluster is read first, since that is quick and may prompt for a login.
    read_cluster(desired, cluster, &mut observed).await?;
    if !desired.cluster.is_account_of(caller) {
        observed.stranger = Some(caller.to_owned());
        return Ok(observed);
    }
    read_roles(desired, goal, iam, progress, &mut observed).await?;
    desired.settle(&observed.roles);
    if let Some(eks) = eks.filter(|_| desired.may_have_associations(&observed.roles)) {
        observed.associations = eks.all().await?;
    }
    if goal == Goal::Destroy {
        return Ok(observed);
    }
    let lacks_association = |role: &DesiredRole| {
        role.member.identity == Mechanism::PodIdentity && !observed.associations.contains_key(&role.account_name())
    };
    if let Some(eks) = eks.filter(|_| desired.roles.iter().any(lacks_association)) {
        observed.agent = Some(crate::facts::agent(eks, cluster).await?);
    }
    observed.pods = pods(cluster, desired.moving_accounts(&observed).iter()).await?;
    read_policies_and_quotas(desired, iam, &mut observed).await?;
    Ok(observed)
}

async fn read_roles(
    desired: &Desired,
    goal: Goal,
    iam: &Iam,
    progress: &dyn Fn(usize, usize),
    observed: &mut Observed,
) -> Result<(), keelgate_aws::Error> {
    let listed = match iam.role_names(&desired.path).await {
        Err(error) if error.is_denied() => {
            observed.gaps.push(error.to_string());
            Vec::new()
        }
        listed => listed?,
    };
    // A member's role is asked for by name, since a list may lag, and a role of that name may be under any path.
    let members: BTreeMap<String, &DesiredRole> = desired.roles.iter().map(|it| (it.name.to_lowercase(), it)).collect();
    let adopted = observed.accounts.values().flat_map(|account| desired.adopted_for(account));
    let names = listed.iter().chain(members.values().map(|role| &role.name)).map(String::as_str).chain(adopted);
    let names: BTreeMap<String, &str> = names.map(|name| (name.to_lowercase(), name)).collect();
    let done = Cell::new(0);
    let read = async |name: &str| {
        let role = iam.role_without_policies(name).await?;
        done.set(done.get() + 1);
        progress(done.get(), names.len());
        let member = members.get(&name.to_lowercase()).filter(|_| goal != Goal::Destroy);
        let is_compared = |role: &StoredRole| match desired.owns(role) {
            Ok(()) => member.is_some() || role.is_adopted(),
            Err(_) => member.is_some_and(|role| role.member.adopts),
        };
        match role {
            Some(role) if is_compared(&role) => iam.with_policies(role).await,
            role => Ok(role),
        }
    };
    let roles = in_parallel(names.values().map(|name| read(name))).await?;
    observed.roles = roles.into_iter().flatten().map(|role| (role.name.to_lowercase(), role)).collect();
    Ok(())
}

/// Each role with its policies, by the ARN that was asked for.
pub(crate) async fn roles_by_arn(
    iam: &Iam,
    cluster: &keelgate_tenants::Cluster,
    arns: BTreeSet<&str>,
) -> Result<BTreeMap<String, Found<StoredRole>>, keelgate_aws::Error> {
    let read = async |text: &str| {
        let found = match text.parse::<Arn>().ok().as_ref().and_then(Arn::role) {
            None => Found::Missing,
            // IAM answers only for the caller's account, where a role of the same name would be another role.
            Some(_) if !cluster.is_account_of(text) => Found::Unread("it is in another AWS account".into()),
            Some(name) => crate::facts::found(iam.role(name).await)?,
        };
        Ok::<_, keelgate_aws::Error>((text.to_owned(), found))
    };
    Ok(in_parallel(arns.into_iter().map(read)).await?.into_iter().collect())
}

async fn read_policies_and_quotas(
    desired: &Desired,
    iam: &Iam,
    observed: &mut Observed,
) -> Result<(), keelgate_aws::Error> {
    let former = desired.roles.iter().filter_map(|role| role.former_role(observed)).collect();
    observed.former_roles = roles_by_arn(iam, &desired.cluster, former).await?;
    if desired.needs_provider() {
        observed.provider = iam.provider(&desired.cluster.provider_arn()).await?;
    }
    let read = async |arn: String| match iam.managed_policy(&arn).await {
        Err(error) if error.is_denied() => Ok((arn, ManagedPolicy::Hidden)),
        found => found.map(|found| (arn, found.map_or(ManagedPolicy::Missing, ManagedPolicy::Found))),
    };
    let policies = in_parallel(desired.policies_to_read(observed).into_iter().map(read)).await?;
    observed.managed = policies.into_iter().collect();
    let has_many_policies = desired.roles.iter().any(|role| role.member.managed_policies.len() > DEFAULT_POLICY_QUOTA);
    if has_many_policies || desired.roles.iter().any(|role| !observed.roles.contains_key(&role.name.to_lowercase())) {
        observed.role_quota = match iam.role_quota().await {
            Err(error) if error.is_denied() => None,
            quota => quota?,
        };
    }
    Ok(())
}

async fn read_cluster(desired: &Desired, cluster: &Cluster, observed: &mut Observed) -> Result<(), ClusterError> {
    let members: BTreeSet<AccountName> = desired.roles.iter().map(|role| role.account_name()).collect();
    // Others may use a role that the set adopts.
    let named: BTreeSet<String> =
        desired.roles.iter().flat_map(|it| &it.member.role_name).map(|it| it.to_lowercase()).collect();
    let keep = |object: &Value| {
        let account = StoredAccount::of(object)?;
        let role = account.role.as_ref().and_then(|arn| arn.rsplit('/').next());
        let matters = members.contains(&account.name)
            || desired.created(&account)
            || desired.role_named_by(&account).is_some()
            || !desired.adopted_for(&account).is_empty()
            || role.is_some_and(|name| named.contains(&name.to_lowercase()));
        matters.then(|| (account.name.clone(), account))
    };
    observed.accounts = match cluster.list("/api/v1/serviceaccounts", keep, drop).await {
        Err(error) if error.refusal().is_some() => {
            observed.gaps.push(error.to_string());
            let paths: BTreeSet<String> = members.iter().map(|account| accounts_path(&account.namespace)).collect();
            in_parallel(paths.iter().map(|path| cluster.list(path, keep, drop))).await?.into_iter().flatten().collect()
        }
        accounts => BTreeMap::from_iter(accounts?),
    };

    let absent = members.iter().filter(|account| !observed.accounts.contains_key(account));
    let namespaces: BTreeSet<&String> = absent.map(|account| &account.namespace).collect();
    let if_missing = async |namespace: &String| {
        let is_missing = match cluster.object(&format!("/api/v1/namespaces/{namespace}")).await {
            Ok(object) => object.pointer("/metadata/deletionTimestamp").is_some(),
            Err(error) if error.refusal().is_some() => error.is_not_found(),
            Err(error) => return Err(error),
        };
        Ok(is_missing.then(|| namespace.clone()))
    };
    observed.missing_namespaces =
        in_parallel(namespaces.into_iter().map(if_missing)).await?.into_iter().flatten().collect();

    // Not every cluster serves it, nor to everyone.
    let discovery = cluster.object(DISCOVERY).await.unwrap_or_default();
    observed.served_issuer = discovery.get("issuer").and_then(Value::as_str).map(str::to_owned);
    Ok(())
}

/// The pods that run as each account, or None where they may not be listed.
pub async fn pods<'a>(
    cluster: &Cluster,
    accounts: impl Iterator<Item = &'a AccountName>,
) -> Result<BTreeMap<AccountName, Option<Vec<Pod>>>, ClusterError> {
    let read = async |account: &'a AccountName| {
        let path = pods_path(&account.namespace, &account.name);
        match cluster.list(&path, Pod::read, drop).await {
            Err(error) if error.refusal().is_some() => Ok((account.clone(), None)),
            pods => pods.map(|pods| (account.clone(), Some(pods))),
        }
    };
    Ok(in_parallel(accounts.map(read)).await?.into_iter().collect())
}

/// The pods that run as one service account.
pub(crate) fn pods_path(namespace: &str, account: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.serviceAccountName%3D{account}")
}

pub(crate) fn accounts_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/serviceaccounts")
}

async fn in_parallel<T, E>(calls: impl Iterator<Item = impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    stream::iter(calls).buffer_unordered(READERS).try_collect().await
}

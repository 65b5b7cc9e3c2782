//! Reads and changes one cluster's Pod Identity associations. Every write is safe to retry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_sdk_eks::Client;
use aws_sdk_eks::types::AddonStatus;
use aws_types::region::Region;
use futures_util::{StreamExt, TryStreamExt, stream};
use keelgate_tenants::{AGENT, AccountName, Found, StoredAssociation};

use crate::eks_access::{ask, is_gone, paged};
use crate::iam::{Backoff, Renewing, all_pages};
use crate::{Error, Session};

const IN_FLIGHT: usize = 8;
/// How long EKS may take to see a role or a trust policy that IAM has just been given.
const CONSISTENCY_PATIENCE: Duration = Duration::from_mins(1);

/// A client of EKS, for one cluster.
pub struct PodIdentities {
    client: Client,
    cluster: String,
}

impl Session {
    /// For the cluster of this name in the session's region.
    pub fn pod_identities(self: &Arc<Self>, cluster: &str) -> Result<PodIdentities, Error> {
        self.region_is_set.then(|| PodIdentities::new(self, &self.region, cluster)).ok_or(Error::NoRegion)
    }
}

impl PodIdentities {
    /// For the cluster of this name in this region, which need not be the session's.
    pub fn new(session: &Arc<Session>, region: &str, cluster: &str) -> Self {
        let config = aws_sdk_eks::config::Builder::from(&session.config)
            .region(Region::new(region.to_owned()))
            .credentials_provider(Renewing(Arc::clone(session)))
            .retry_config(RetryConfig::disabled());
        Self { client: Client::from_conf(config.build()), cluster: cluster.to_owned() }
    }

    /// All the cluster's associations. EKS lists neither roles nor tags, so each association takes a further call.
    pub async fn all(&self) -> Result<BTreeMap<AccountName, StoredAssociation>, Error> {
        Ok(self.list(None).await?.into_iter().map(|it| (it.account.clone(), it)).collect())
    }

    /// The association of one service account, if it has one.
    pub async fn of(&self, account: &AccountName) -> Result<Option<StoredAssociation>, Error> {
        Ok(self.list(Some(account)).await?.into_iter().find(|it| it.account == *account))
    }

    async fn list(&self, account: Option<&AccountName>) -> Result<Vec<StoredAssociation>, Error> {
        let action = &format!("list the Pod Identity associations of the cluster {}", self.cluster);
        let request = (self.client.list_pod_identity_associations().cluster_name(&self.cluster))
            .set_namespace(account.map(|it| it.namespace.clone()))
            .set_service_account(account.map(|it| it.name.clone()));
        let listed = all_pages(action, async |token| {
            let page = ask(action, || request.clone().set_next_token(token.clone()).send()).await?;
            Ok(paged(page.associations, page.next_token))
        })
        .await?;
        let reads = stream::iter(&listed).map(|it| self.describe(it.association_id().unwrap_or_default()));
        Ok(reads.buffered(IN_FLIGHT).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    /// Reads one association. Returns None if it no longer exists.
    pub async fn describe(&self, id: &str) -> Result<Option<StoredAssociation>, Error> {
        let action = format!("read the Pod Identity association {id}");
        let request = self.client.describe_pod_identity_association().cluster_name(&self.cluster).association_id(id);
        let reply = ask(&action, || request.clone().send()).await;
        if is_gone(&reply) {
            return Ok(None);
        }
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let found = reply?.association.and_then(|found| {
            Some(StoredAssociation {
                id: id.to_owned(),
                arn: found.association_arn?,
                account: AccountName { namespace: found.namespace?, name: found.service_account? },
                role: found.role_arn?,
                target_role: given(found.target_role_arn),
                policy: given(found.policy),
                omits_session_tags: found.disable_session_tags == Some(true),
                owner: given(found.owner_arn),
                tags: found.tags.into_iter().flatten().collect(),
            })
        });
        found.map(Some).ok_or_else(|| Error::call(action, "the reply holds no whole association"))
    }

    /// Creates an association. If the service account has one already, as after a lost reply, that one is returned, and
    /// the caller must check whose it is.
    pub async fn create(
        &self,
        account: &AccountName,
        role: &str,
        tags: &BTreeMap<String, String>,
    ) -> Result<Option<StoredAssociation>, Error> {
        let action = &format!("create the Pod Identity association of {account}");
        let request = (self.client.create_pod_identity_association().cluster_name(&self.cluster))
            .namespace(&account.namespace)
            .service_account(&account.name)
            .role_arn(role)
            .set_tags(Some(tags.clone().into_iter().collect()));
        match patiently(async || ask(action, || request.clone().send()).await.map(drop)).await {
            Err(error) if error.code() == Some("ResourceInUseException") => {
                self.of(account).await?.map(Some).ok_or(error)
            }
            result => result.map(|()| None),
        }
    }

    /// Gives it this role, with session tags and with no target role or session policy.
    pub async fn set_role(&self, stored: &StoredAssociation, role: &str) -> Result<(), Error> {
        let action = &format!("change the Pod Identity association of {}", stored.account);
        // A field that is left out stays as it is, and the empty string clears one.
        let request = (self.client.update_pod_identity_association().cluster_name(&self.cluster))
            .association_id(&stored.id)
            .role_arn(role)
            .set_disable_session_tags(stored.omits_session_tags.then_some(false))
            .set_target_role_arn(stored.target_role.as_ref().map(|_| String::new()))
            .set_policy(stored.policy.as_ref().map(|_| String::new()));
        patiently(async || ask(action, || request.clone().send()).await.map(drop)).await
    }

    /// Adds tags.
    pub async fn tag(&self, stored: &StoredAssociation, tags: &BTreeMap<String, String>) -> Result<(), Error> {
        let request =
            self.client.tag_resource().resource_arn(&stored.arn).set_tags(Some(tags.clone().into_iter().collect()));
        ask(&format!("tag the association of {}", stored.account), || request.clone().send()).await.map(drop)
    }

    /// Removes tags.
    pub async fn untag(&self, stored: &StoredAssociation, keys: Vec<String>) -> Result<(), Error> {
        let request = self.client.untag_resource().resource_arn(&stored.arn).set_tag_keys(Some(keys));
        ask(&format!("remove tags of the association of {}", stored.account), || request.clone().send()).await.map(drop)
    }

    /// Deletes an association. It is no error if it is gone already.
    pub async fn delete(&self, stored: &StoredAssociation) -> Result<(), Error> {
        let request =
            self.client.delete_pod_identity_association().cluster_name(&self.cluster).association_id(&stored.id);
        let reply = ask(&format!("delete the association of {}", stored.account), || request.clone().send()).await;
        if is_gone(&reply) { Ok(()) } else { reply.map(drop) }
    }

    /// Whether EKS runs the agent: as an add-on, or as part of Auto Mode's nodes.
    pub async fn agent(&self) -> Result<Found<String>, Error> {
        let request = self.client.describe_addon().cluster_name(&self.cluster).addon_name(AGENT);
        let reply = ask(&format!("look up the add-on {AGENT}"), || request.clone().send()).await;
        if !is_gone(&reply) {
            let status = reply?.addon.and_then(|addon| addon.status);
            let sign = format!("the add-on {AGENT} is {}", status.as_ref().map_or("there", AddonStatus::as_str));
            let is_running = matches!(status, Some(AddonStatus::Active | AddonStatus::Updating));
            return Ok(if is_running { Found::Is(sign) } else { Found::Unread(sign) });
        }
        let request = self.client.describe_cluster().name(&self.cluster);
        let cluster =
            ask(&format!("look up the EKS cluster {}", self.cluster), || request.clone().send()).await?.cluster;
        Ok(match cluster.and_then(|cluster| cluster.compute_config?.enabled) {
            Some(true) => Found::Is("EKS Auto Mode has the agent built into its own nodes".into()),
            _ => Found::Missing,
        })
    }
}

/// Retries a write while EKS complains about the role. IAM is eventually consistent, so EKS may not yet see a role or a
/// trust policy that was just written.
async fn patiently(write: impl AsyncFn() -> Result<(), Error>) -> Result<(), Error> {
    let mut backoff = Backoff::new();
    loop {
        let result = write().await;
        let is_early = matches!(&result, Err(Error::Refused { code, message, .. })
            if code == "InvalidParameterException" && message.to_lowercase().contains("role"));
        if !is_early || !backoff.pause_within(CONSISTENCY_PATIENCE).await {
            return result;
        }
    }
}

//! A workload for each service account that has a role, with that role just as IAM holds it.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_iam::policy::{Document, decoded};
use keelgate_sets::Answer;
use serde_json::{Value, json};

use super::{ClusterConfig, Entry, Import, add_filled};
use crate::desired::document;
use crate::{
    AUDIENCE, AccountName, Cluster, Found, Manager, Mechanism, POD_IDENTITY_SERVICE, RoleWrite, StoredAccount,
    StoredAssociation, StoredProvider, StoredRole, tags,
};

/// What a cluster, EKS and IAM hold.
#[derive(Debug, Clone)]
pub struct Existing {
    /// The cluster.
    pub cluster: Cluster,
    /// All of its service accounts.
    pub accounts: BTreeMap<AccountName, StoredAccount>,
    /// All of its associations.
    pub associations: BTreeMap<AccountName, StoredAssociation>,
    /// By ARN: the roles of the chosen accounts, with their policies.
    pub roles: BTreeMap<String, Found<StoredRole>>,
    /// Its OIDC provider.
    pub provider: Option<StoredProvider>,
}

impl Existing {
    /// Each account that has a role, with the one that its new pods get.
    pub fn links(&self) -> BTreeMap<&AccountName, (&str, Mechanism)> {
        let annotated =
            self.accounts.values().filter_map(|it| Some((&it.name, (it.role.as_deref()?, Mechanism::Irsa))));
        let associated = self.associations.values().map(|it| (&it.account, (it.role.as_str(), Mechanism::PodIdentity)));
        annotated.chain(associated).collect()
    }

    /// A set named `name` that adopts the roles of the chosen accounts. A plan for it changes ownership alone.
    pub fn import(
        &self,
        name: &str,
        is_chosen: impl Fn(&AccountName) -> bool,
        config: Option<&ClusterConfig>,
    ) -> Import {
        let Cluster { account, partition, .. } = &self.cluster;
        let mut cluster = BTreeMap::from([("issuer", self.cluster.issuer_url()), ("accountId", account.clone())]);
        cluster
            .extend((*partition != keelgate_iam::Partition::default()).then(|| ("partition", partition.to_string())));
        if let Some((region, name)) = self.cluster.in_eks() {
            cluster.extend([("name", name.to_owned()), ("region", region.to_owned())]);
        }
        let mut import = Import::new(name, json!(cluster));
        if self.cluster.arn.is_none() {
            import.notes.push("Pod Identity associations were not looked for: name the cluster with --cluster".into());
        }
        let mut users: BTreeMap<&str, BTreeSet<&AccountName>> = BTreeMap::new();
        let annotated = self.accounts.values().filter_map(|it| Some((it.role.as_deref()?, &it.name)));
        for (arn, account) in annotated.chain(self.associations.values().map(|it| (it.role.as_str(), &it.account))) {
            users.entry(arn).or_default().insert(account);
        }
        let links = self.links();
        for (&account, &(arn, identity)) in links.iter().filter(|(account, _)| is_chosen(account)) {
            let sharers = users.get(arn).into_iter().flatten().filter(|other| **other != account);
            let sharers: Vec<String> = sharers.take(5).map(ToString::to_string).collect();
            let entry = match sharers.is_empty() {
                true => self.workload(&mut import, account, arn, identity),
                false => {
                    Err(format!("it shares {arn} with {}, and a member has its role to itself", sharers.join(", ")))
                }
            };
            import.add(account, entry);
        }
        if let Some(config) = config {
            for account in config.accounts().filter(|account| is_chosen(account) && !links.contains_key(account)) {
                import.add(
                    account,
                    Err("it has no role in the cluster; --offline translates the file as written".into()),
                );
            }
            import.left_out.extend(config.unlisted.iter().cloned());
        }
        import
    }

    fn workload(&self, import: &mut Import, account: &AccountName, arn: &str, way: Mechanism) -> Result<Entry, String> {
        self.check_link(account, way)?;
        let role = match self.roles.get(arn) {
            Some(Found::Is(role)) if role.arn == arn => role,
            Some(Found::Is(role)) => return Err(format!("it names {arn}, but that role's ARN is {}", role.arn)),
            Some(Found::Unread(reason)) => return Err(format!("its role {arn} is not read: {reason}")),
            Some(Found::Missing) | None => return Err(format!("its role {arn} does not exist")),
        };
        if let Some(set) = role.tags.get(tags::SET) {
            return Err(format!("its role {} belongs to the TenantSet {set} already", role.name));
        }
        if way.is_admitted(&role.trust, &self.cluster, account) == Answer::No {
            return Err(format!("its role {} does not admit it by {way}: see `keelgate irsa doctor`", role.name));
        }
        let parsed = |text: &str| serde_json::from_str::<Value>(&decoded(text)).unwrap_or_default();
        let usual = Document::from_json(&document(vec![way.statement(&self.cluster, account)])).map(|it| it.meaning());
        let has_own_trust = Document::parse(&role.trust).map(|it| it.meaning()).ok() != usual.ok();
        let mut entry = import.entry(account, way, true);
        add_filled(
            &mut entry,
            [
                ("roleName", json!(role.name)),
                ("adopt", json!(true)),
                ("rolePath", json!(Some(&role.path).filter(|path| *path != "/"))),
                ("managedPolicies", json!(role.attached)),
                ("permissionsBoundary", json!(role.boundary)),
                (
                    "tags",
                    role.tags
                        .iter()
                        .filter(|(key, _)| !key.starts_with("aws:"))
                        .map(|(key, it)| (key, it.as_str()))
                        .collect(),
                ),
                ("inlinePolicies", role.inline.iter().map(|(name, text)| (name, parsed(text))).collect()),
                ("trustPolicy", if has_own_trust { parsed(&role.trust) } else { Value::Null }),
            ],
        );
        self.check_plan(import, &entry, role)?;
        import.notes.extend(has_own_trust.then(|| self.trust_note(account, role, way)));
        let annotated = self.accounts.get(account).and_then(|it| it.role.as_ref()).filter(|other| *other != arn);
        import.notes.extend(
            annotated.map(|other| {
                format!("{account}: its association wins over its annotation, so {other} is not imported")
            }),
        );
        Ok(entry)
    }

    fn check_link(&self, account: &AccountName, way: Mechanism) -> Result<(), String> {
        let has_provider = self.provider.iter().flat_map(|it| &it.audiences).any(|audience| audience == AUDIENCE);
        if way == Mechanism::Irsa && !has_provider {
            return Err(format!("the cluster has no OIDC provider with the audience {AUDIENCE} in this AWS account"));
        }
        let Some(association) = self.associations.get(account) else { return Ok(()) };
        match (&association.owner, association.extras().as_slice()) {
            (Some(owner), _) => Err(format!("its association is managed by {owner}")),
            (_, [_, ..]) => {
                Err(format!("a TenantSet cannot say {}, as its association does", association.extras().join(" or ")))
            }
            _ if association.tags.contains_key(tags::SET) => {
                Err("its association belongs to a TenantSet already".into())
            }
            _ if !self.accounts.contains_key(account) => Err("it has an association, but is not in the cluster".into()),
            _ => Ok(()),
        }
    }

    /// Checks that applying the entry would change only the role's ownership tags, by reading the generated text back
    /// and comparing it with the role.
    fn check_plan(&self, import: &Import, entry: &Entry, role: &StoredRole) -> Result<(), String> {
        let desired = import.trial(entry)?.desired_whatever_the_quotas(&self.cluster, Manager::Keelgate);
        desired.may_adopt(role).map_err(|foreign| format!("its role {} {foreign}", role.name))?;
        if let Some(problem) = desired.exceeded_quotas().into_iter().next() {
            return Err(problem.message);
        }
        let changes = desired.roles.iter().filter_map(|wanted| desired.drift(wanted, Some(role), &BTreeMap::new()));
        let is_ownership =
            |write| matches!(write, RoleWrite::Tag(all) if all.keys().all(|it| it.starts_with(tags::PREFIX)));
        match changes.flat_map(|change| change.writes).all(is_ownership) {
            true => Ok(()),
            false => Err(format!("a TenantSet cannot say all that its role {} holds", role.name)),
        }
    }

    fn trust_note(&self, account: &AccountName, role: &StoredRole, way: Mechanism) -> String {
        let own = if way == Mechanism::Irsa { self.cluster.provider_arn() } else { POD_IDENTITY_SERVICE.to_owned() };
        let others: BTreeSet<String> = role.trusted().into_iter().filter(|name| *name != own).collect();
        let how = match others.is_empty() {
            true => "is not the one that Keelgate would write, and may admit more".to_owned(),
            false => format!("also trusts {}", Vec::from_iter(others).join(", ")),
        };
        format!(
            "{account}: the trust policy of {} {how}. It is kept as trustPolicy; without that, \
             only this account is admitted",
            role.name
        )
    }
}

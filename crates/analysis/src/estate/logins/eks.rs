//! Whom EKS itself lets in: by an access entry, or by aws-auth.

use std::sync::Arc;

use keelgate_iam::Caller;
use keelgate_iam::mapping::{Backend, Mapping, Selector, Template};

use super::mappings::Found;
use super::{ANY_SESSION, Login, NoLogin, in_session};
use crate::Estate;
use crate::estate::cloud::{AccessEntry, AccessPolicy, ClusterLogins};

impl Estate {
    pub(super) fn log_in_by_eks(&self, caller: &Caller) -> Result<Login<'_>, NoLogin> {
        match self.rival_logins(caller).into_iter().next() {
            Some(login) => Ok(login),
            None => self.log_in_to(self.cloud.clusters.first(), caller),
        }
    }

    /// Where the ClusterConfigs of several clusters differ on a caller, each login that one of them gives, in doubt.
    pub(crate) fn rival_logins(&self, caller: &Caller) -> Vec<Login<'_>> {
        let clusters @ [first, _, ..] = self.cloud.clusters.as_slice() else { return Vec::new() };
        let logins: Vec<_> = clusters.iter().map(|cluster| self.log_in_to(Some(cluster), caller).ok()).collect();
        let fingerprint = |login: &Login<'_>| {
            (login.identity.clone(), login.policies.iter().map(AccessPolicy::fingerprint).collect())
        };
        let fingerprints: Vec<Option<(_, Vec<_>)>> =
            logins.iter().map(|login| login.as_ref().map(fingerprint)).collect();
        let Some((other, _)) =
            clusters.iter().zip(&fingerprints).find(|(_, fingerprint)| Some(*fingerprint) != fingerprints.first())
        else {
            return Vec::new();
        };
        let doubt = format!("the ClusterConfigs {} and {} differ on it: give only one", first.name, other.name);
        logins.into_iter().flatten().map(|login| Login { doubt: Some(doubt.clone()), ..login }).collect()
    }

    fn log_in_to<'e>(&'e self, cluster: Option<&'e ClusterLogins>, caller: &Caller) -> Result<Login<'e>, NoLogin> {
        let entry = cluster.and_then(|it| it.entry_of(&caller.arn)).or_else(|| self.cloud.access_entry_of(&caller.arn));
        if let Some(entry) = entry {
            return self.by_entry(caller, entry);
        }
        let (name, ignores_aws_auth) =
            cluster.map_or(("", self.cloud.ignores_aws_auth), |it| (it.name.as_str(), it.ignores_aws_auth));
        let found = self.logins.find_on_eks(&in_session(caller, ANY_SESSION), name, ignores_aws_auth);
        let may_be_named = match &found {
            Ok(found) => matches!(found.mapping.selector, Selector::Arn(_)),
            Err(refusal) => matches!(refusal, NoLogin::Unknown(_)),
        };
        let login = match cluster.and_then(|it| it.implied_for(&caller.arn)).filter(|_| !may_be_named) {
            Some((entry, doubt)) => {
                let source = "the login that eksctl sets up for it".into();
                Login { source, doubt, is_by_entry: false, ..self.by_entry(caller, entry)? }
            }
            None => self.by_mapping(caller, found?, true)?,
        };
        Ok(Login { unread: self.cloud.unread_entries(), ..login })
    }

    fn by_entry<'e>(&'e self, caller: &Caller, entry: &'e AccessEntry) -> Result<Login<'e>, NoLogin> {
        let default_name = || match caller.arn.role() {
            Some(_) => in_session(&Caller::from(caller.arn.canonical()), "{{SessionName}}").arn.to_string(),
            None => entry.principal.clone(),
        };
        // EKS fills in an entry's user name as it does that of a mapping in aws-auth.
        let mapping = Arc::new(Mapping {
            backend: Backend::ConfigMap,
            location: entry.location.clone(),
            selector: Selector::Arn(entry.principal.parse().unwrap_or_else(|_| caller.arn.canonical())),
            username: Some(Template::from(entry.username.clone().unwrap_or_else(default_name))),
            groups: entry.groups.iter().cloned().map(Template::from).collect(),
        });
        Ok(Login {
            policies: &entry.policies,
            source: "its EKS access entry".into(),
            is_by_entry: true,
            unread: entry.unread(),
            ..self.by_mapping(caller, Found { mapping, doubt: None }, true)?
        })
    }
}

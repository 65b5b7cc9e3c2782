//! Lists the service accounts that the graph considers: those that the inputs define or name, and those that do not
//! exist but would match a pattern in a rule or a trust policy if someone created them.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_access::{Identity, SERVICE_ACCOUNT_PREFIX, groups};
use keelgate_iam::policy::{has_wildcard, is_like};

use super::aws::AwsIndex;
use crate::space::{Attribute, Side};

pub(super) const DEFAULT: &str = "default";

/// Whether a service account exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// It exists, or the inputs do not list all accounts and so cannot rule it out.
    There,
    /// Something refers to it, but it does not exist.
    Absent,
    /// Nothing refers to it by name, but it would match a pattern if someone created it.
    Imagined,
}

/// The service accounts of an estate. A wildcard in a namespace or a name stands for an account that someone could
/// create to match it.
pub(super) struct Accounts(pub(super) BTreeMap<ObjectName, Presence>);

impl Accounts {
    pub(super) fn new(side: &Side<'_>, aws: &AwsIndex<'_>) -> Self {
        let (estate, objects) = (side.estate, &side.estate.objects);
        let shown = objects.service_accounts.keys().chain(objects.workloads.values().map(|it| &it.account));
        let shown =
            shown.chain(objects.token_secrets.keys()).chain(estate.cloud.pod_identities.iter().map(|it| &it.account));
        let mut named: BTreeSet<ObjectName> = shown.cloned().collect();
        let (mut patterns, mut namespaces) = (Vec::new(), BTreeSet::from([DEFAULT.to_owned()]));
        let of_group = |name: &str| name.strip_prefix(groups::SERVICE_ACCOUNTS)?.strip_prefix(':').map(str::to_owned);
        for subject in estate.model.rbac.subjects() {
            match if let Subject::User(name) = subject { Subject::of_user(name) } else { subject.clone() } {
                Subject::ServiceAccount(id) => _ = named.insert(id),
                Subject::Group(name) => namespaces.extend(of_group(&name)),
                Subject::User(_) => {}
            }
        }
        for attribute in side.space.named() {
            let account = match &attribute {
                Attribute::User(name) => account_like(name),
                _ => of_group(attribute.name()).map(|namespace| ObjectName { namespace, name: DEFAULT.into() }),
            };
            patterns.extend(account.map(|it| (it, false)));
        }
        patterns.extend(aws.trusted_accounts().into_iter().chain(aws.accounts_past_exceptions()).map(|it| (it, true)));
        namespaces.extend(estate.namespaces().collect::<BTreeSet<_>>().into_iter().map(str::to_owned));
        namespaces.extend(named.iter().chain(patterns.iter().map(|(it, _)| it)).map(|it| it.namespace.clone()));
        namespaces.retain(|it| !it.is_empty() && !has_wildcard(it));

        let mut imagined = Vec::new();
        for (pattern, is_trusted) in patterns {
            let start = pattern.namespace.split(['*', '?']).next().unwrap_or_default();
            let near = namespaces.range(start.to_owned()..).take_while(|it| it.starts_with(start));
            let fitting = near
                .take(if start == pattern.namespace { 1 } else { usize::MAX })
                .filter(|it| is_like(&pattern.namespace, it));
            let count = imagined.len();
            imagined.extend(fitting.map(|it| ObjectName { namespace: it.clone(), name: pattern.name.clone() }));
            let is_plain = !has_wildcard(&pattern.namespace) && !has_wildcard(&pattern.name);
            // Each namespace that fits has its own default account.
            if is_plain
                || ((is_trusted || count == imagined.len()) && (pattern.name != DEFAULT || count == imagined.len()))
            {
                named.insert(pattern);
            }
        }
        for namespace in namespaces {
            let flags = |name| side.space.flags_of(&Attribute::User(Identity::service_account_user(&namespace, name)));
            // The default account usually stands for every account of its namespace. It cannot where the chain treats
            // it specially, so another account is added.
            imagined.extend(
                (flags(DEFAULT) != flags("*")).then(|| ObjectName { namespace: namespace.clone(), name: "*".into() }),
            );
            named.insert(ObjectName { namespace, name: DEFAULT.into() });
        }
        let knows_all = estate.knows_all("serviceaccounts");
        let presence = |id: &ObjectName| {
            let is_listed = id.name == DEFAULT || objects.service_accounts.contains_key(id);
            if has_wildcard(&id.name) || (knows_all && !is_listed) { Presence::Absent } else { Presence::There }
        };
        let named = named.into_iter().map(|id| (presence(&id), id)).map(|(presence, id)| (id, presence));
        Self(imagined.into_iter().map(|id| (id, Presence::Imagined)).chain(named).collect())
    }

    /// Each namespace that is known, once.
    pub(super) fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter(|id| id.name == DEFAULT && !has_wildcard(&id.namespace)).map(|id| id.namespace.as_str())
    }

    /// The accounts from which a route may start.
    pub(super) fn sources(&self) -> impl Iterator<Item = &ObjectName> {
        self.0.iter().filter(|(_, presence)| **presence != Presence::Imagined).map(|(id, _)| id)
    }
}

/// A service account whose user name matches `pattern`, or `None` if the pattern matches no account or every account.
/// The name is `default` if that matches, since every namespace has that account. Otherwise the result keeps the
/// pattern's wildcards, and stands for an account that someone could create.
pub(super) fn account_like(pattern: &str) -> Option<ObjectName> {
    let rest = pattern.strip_prefix(SERVICE_ACCOUNT_PREFIX).unwrap_or(pattern);
    let (before, name) = rest.rsplit_once(':').unwrap_or(("*", rest));
    // If the pattern does not spell out the prefix, a part of that prefix must not be mistaken for the namespace.
    let namespace = before
        .rsplit(':')
        .next()
        .filter(|last| rest != pattern || !SERVICE_ACCOUNT_PREFIX.split(':').any(|it| it == *last));
    let (namespace, name) = (namespace.unwrap_or("*"), if is_like(name, DEFAULT) { DEFAULT } else { name });
    let fits = is_like(pattern, &Identity::service_account_user(namespace, name));
    (fits && (namespace, name) != ("*", DEFAULT)).then(|| ObjectName { namespace: namespace.into(), name: name.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_stands_for_one_account() {
        for (pattern, expected) in [
            ("system:serviceaccount:shop:web", "shop/web"),
            ("system:serviceaccount:system:job-*", "system/job-*"),
            ("system:serviceaccount:pr-*:*", "pr-*/default"),
            ("system:serviceaccount:*-app", "*/*-app"),
            ("*:web", "*/web"),
            ("*:shop:web", "shop/web"),
            ("*:serviceaccount:*:web", "*/web"),
            ("system:serviceaccount:*", ""),
            ("*", ""),
            ("repo:acme/*:ref:main", ""),
            ("dana", ""),
        ] {
            let found = account_like(pattern).map(|it| format!("{}/{}", it.namespace, it.name));
            assert_eq!(found.unwrap_or_default(), expected, "{pattern}");
        }
    }
}

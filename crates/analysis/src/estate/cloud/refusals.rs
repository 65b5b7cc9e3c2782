//! The parts of a snapshot that AWS refused to give, and that could turn an answer.
//!
//! A snapshot records each as the sentence `The snapshot lacks PART[ in ACCOUNT]: ERROR`. Stored snapshots keep
//! loading, so the names of the parts are fixed.

use keelgate_iam::Arn;
use keelgate_iam::policy::{NamedPolicy, Owner, Resource, ResourcePolicy};

use super::Cloud;

const ASSOCIATIONS: [&str; 2] = ["EKS's Pod Identity associations", "some Pod Identity associations"];
const ENTRIES: [&str; 1] = ["EKS's access entries"];
const PARTS_OF_ENTRIES: [&str; 2] =
    ["the users and groups of some access entries", "the access policies of some access entries"];
const BUCKETS: [&str; 1] = ["S3's buckets and their policies"];
const SOME_BUCKETS: [&str; 2] = ["the policies of some buckets", "the regions and policies of some buckets"];
const SECRETS: [&str; 1] = ["Secrets Manager's secrets and their policies"];
const SOME_SECRETS: [&str; 1] = ["the policies of some secrets"];
const BUCKET_RIGHTS: &str = "s3:ListAllMyBuckets, s3:GetBucketLocation and s3:GetBucketPolicy";
const SECRET_RIGHTS: &str = "secretsmanager:ListSecrets and secretsmanager:GetResourcePolicy";
/// An endpoint that lacks a call, such as an emulator's, has nothing of that kind to withhold.
const NOT_OFFERED: &str = "the endpoint does not offer that";

/// The doubt of whatever hangs on an association that AWS refused.
pub(crate) const ASSOCIATIONS_REFUSED: &str = "AWS refused the snapshot Pod Identity associations: retake it with \
    eks:ListPodIdentityAssociations and eks:DescribePodIdentityAssociation";
/// The same for an access entry.
pub(crate) const ENTRIES_REFUSED: &str = "AWS refused the snapshot EKS's access entries: retake it with \
    eks:ListAccessEntries, eks:DescribeAccessEntry and eks:ListAssociatedAccessPolicies";
/// The same for a bucket's policy.
pub(crate) const BUCKETS_REFUSED: &str = "AWS refused the snapshot buckets' policies: retake it with \
    s3:ListAllMyBuckets, s3:GetBucketLocation and s3:GetBucketPolicy";

impl Cloud {
    /// One item for each refusal of one of these parts: its account, if the snapshot is of several.
    fn refusals<'a>(&'a self, parts: &'a [&str]) -> impl Iterator<Item = Option<&'a str>> {
        self.remarks.iter().filter_map(move |remark| {
            let (what, error) = remark.strip_prefix("The snapshot lacks ")?.split_once(": ")?;
            let (part, account) = what.rsplit_once(" in ").map_or((what, None), |(part, id)| (part, Some(id)));
            (parts.contains(&part) && !error.contains(NOT_OFFERED)).then_some(account)
        })
    }

    fn is_refused(&self, parts: &[&str]) -> bool {
        self.refusals(parts).next().is_some()
    }

    /// Whether AWS refused some or all Pod Identity associations.
    pub(crate) fn has_refused_associations(&self) -> bool {
        self.is_refused(&ASSOCIATIONS)
    }

    /// Whether AWS refused the list of access entries, or a part of one that no other input gives.
    pub(crate) fn has_refused_entries(&self) -> bool {
        (self.is_refused(&ENTRIES) && !self.takes_no_entries)
            || (self.is_refused(&PARTS_OF_ENTRIES) && self.access_entries.values().any(|it| it.unread().is_some()))
    }

    /// Whether the access entry of a user or a role may be among those refused, given that some were.
    pub(crate) fn may_lack_entry_of(&self, arn: &Arn) -> bool {
        self.access_entry_of(arn).map_or_else(|| self.is_refused(&ENTRIES), |entry| entry.unread().is_some())
    }

    /// Gives each bucket and secret whose policy AWS refused, and no other input holds, a policy that may say anything.
    /// Where even their list was refused, one resource with wildcards stands for all that are not known.
    pub(super) fn add_refused_policies(&mut self) {
        let known = &self.surroundings;
        let only_account = known.accounts.first().filter(|_| known.accounts.len() == 1).map(String::as_str);
        let is_unlisted =
            |account: &Option<&str>| account.or(only_account).is_none_or(|it| !known.with_all_buckets.contains(it));
        let buckets = self.refusals(&BUCKETS).filter(is_unlisted).map(|_| "arn:*:s3:::*".to_owned());
        let secrets = self
            .refusals(&SECRETS)
            .map(|account| format!("arn:*:secretsmanager:*:{}:secret:*", account.or(only_account).unwrap_or("*")));
        for arn in buckets.chain(secrets).collect::<Vec<_>>() {
            self.surroundings.resources.entry(arn).or_insert_with_key(|arn| Resource::unread(arn));
        }
        self.has_refused_buckets = self.mark_refused("s3", &[&BUCKETS[..], &SOME_BUCKETS].concat(), BUCKET_RIGHTS);
        self.mark_refused("secretsmanager", &[SECRETS, SOME_SECRETS].concat(), SECRET_RIGHTS);
    }

    /// Says whether the service has a resource whose policy is among the refused `parts`.
    fn mark_refused(&mut self, service: &str, parts: &[&str], rights: &str) -> bool {
        let accounts: Vec<Option<String>> = self.refusals(parts).map(|it| it.map(str::to_owned)).collect();
        let is_refused = |owner: &Owner| {
            accounts.iter().any(|account| match (account, owner) {
                (Some(account), Owner::Account(own)) => account == own,
                _ => true,
            })
        };
        let mut has_any = false;
        for resource in self.surroundings.resources.values_mut().filter(|it| it.service() == service) {
            if matches!(resource.policy, ResourcePolicy::Unread) && is_refused(&resource.owner) {
                let name =
                    format!("the policy of {} (AWS refused it: retake the snapshot with {rights})", resource.arn);
                resource.policy = ResourcePolicy::Is(NamedPolicy { name, document: None });
                has_any = true;
            }
        }
        has_any
    }
}

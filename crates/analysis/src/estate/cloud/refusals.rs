//! The parts of a snapshot that AWS refused to give, and that could turn an answer.
//!
//! A snapshot records each as the sentence `The snapshot lacks PART[ in ACCOUNT]: ERROR`. Stored snapshots keep
//! loading, so the names of the parts are fixed.

use keelgate_iam::Arn;

use super::Cloud;

const ASSOCIATIONS: [&str; 2] = ["EKS's Pod Identity associations", "some Pod Identity associations"];
const ENTRIES: [&str; 1] = ["EKS's access entries"];
const PARTS_OF_ENTRIES: [&str; 2] =
    ["the users and groups of some access entries", "the access policies of some access entries"];
/// An endpoint that lacks a call, such as an emulator's, has nothing of that kind to withhold.
const NOT_OFFERED: &str = "the endpoint does not offer that";

/// The doubt of whatever hangs on an association that AWS refused.
pub(crate) const ASSOCIATIONS_REFUSED: &str = "AWS refused the snapshot Pod Identity associations: retake it with \
    eks:ListPodIdentityAssociations and eks:DescribePodIdentityAssociation";
/// The same for an access entry.
pub(crate) const ENTRIES_REFUSED: &str = "AWS refused the snapshot EKS's access entries: retake it with \
    eks:ListAccessEntries, eks:DescribeAccessEntry and eks:ListAssociatedAccessPolicies";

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
}

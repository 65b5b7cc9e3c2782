//! AWS Organizations: which service and resource control policies hold for an account.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_sets::Answer;

use super::{Context, Effect, NamedPolicy};

/// The ID of the policy that allows everything, which AWS attaches everywhere at first.
const FULL_ACCESS: &str = "p-FullAWSAccess";
/// A root, five levels of units and an account.
const MAX_LEVELS: usize = 7;

/// What was read of an organization. A target is an account, an organizational unit or the root, by its ID.
#[derive(Debug, Clone, Default)]
pub struct Organization {
    /// Such as `o-a1b2c3d4e5`.
    pub id: Option<String>,
    /// No control policy holds for it.
    pub management_account: Option<String>,
    /// Every account, if they were listed.
    pub accounts: Option<BTreeSet<String>>,
    /// The unit or root that each account or unit is in.
    pub parents: BTreeMap<String, String>,
    /// By ID.
    pub policies: BTreeMap<String, ControlPolicy>,
    /// The targets of which every service control policy is among the policies.
    pub listed_targets: BTreeSet<String>,
}

/// A service or a resource control policy.
#[derive(Debug, Clone)]
pub struct ControlPolicy {
    /// Which of the two.
    pub kind: Control,
    /// Its name, and its text if that was read.
    pub policy: NamedPolicy,
    /// What it is known to be attached to.
    pub targets: BTreeSet<String>,
    /// It is attached to nothing else.
    pub has_all_targets: bool,
}

/// What a control policy limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// What an account's principals may do: an SCP.
    Service,
    /// What may be done with an account's resources: an RCP.
    Resource,
}

/// The policies of one target on the way from the root to an account, of which one must allow a request.
pub(super) struct Level<'o> {
    pub(super) target: &'o str,
    pub(super) policies: Vec<&'o NamedPolicy>,
    /// The target has no other policy.
    pub(super) is_complete: bool,
    /// Whether the account is below the target.
    pub(super) holds: Answer,
}

impl Organization {
    /// The account, and each target above it that is known.
    fn way_up<'o>(&'o self, account: &'o str) -> Vec<&'o str> {
        std::iter::successors(Some(account), |it| self.parents.get(*it).map(String::as_str)).take(MAX_LEVELS).collect()
    }

    /// Whether the SCPs of every level from the root to the account were listed.
    fn is_way_listed(&self, account: &str) -> bool {
        let way = self.way_up(account);
        way.iter().any(|it| it.starts_with("r-")) && way.iter().all(|it| self.listed_targets.contains(*it))
    }

    /// Whether an account is in the organization. `is_read` says that its IAM is among the inputs, which counts as
    /// membership unless a list of accounts says otherwise.
    fn has(&self, account: &str, is_read: bool) -> Answer {
        let is_named = self.parents.contains_key(account)
            || self.management_account.as_deref() == Some(account)
            || self.policies.values().any(|it| it.targets.contains(account));
        match &self.accounts {
            _ if is_named => Answer::Yes,
            Some(all) => all.contains(account).into(),
            None if is_read => Answer::Yes,
            None => Answer::Unknown,
        }
    }

    fn is_below(&self, account: &str, target: &str, is_read: bool) -> Answer {
        let way = self.way_up(account);
        match target {
            _ if self.management_account.as_deref() == Some(account) => Answer::No,
            _ if way.contains(&target) => Answer::Yes,
            _ if target.starts_with("r-") => self.has(account, is_read),
            _ if target.starts_with("ou-") && !way.iter().any(|it| it.starts_with("r-")) => {
                self.has(account, is_read).and(Answer::Unknown)
            }
            _ => Answer::No,
        }
    }

    /// The policies of a kind that hold for an account, or may.
    pub(super) fn policies_of<'o>(
        &'o self,
        account: &'o str,
        kind: Control,
        is_read: bool,
    ) -> impl Iterator<Item = (&'o NamedPolicy, Answer)> {
        let own = self.policies.iter().filter(move |(id, it)| it.kind == kind && !id.ends_with("FullAWSAccess"));
        let holds = move |policy: &ControlPolicy| {
            let is_open = !(policy.has_all_targets || (kind == Control::Service && self.is_way_listed(account)));
            let elsewhere = is_open.then(|| self.is_below(account, "r-", is_read).and(Answer::Unknown));
            Answer::any(policy.targets.iter().map(|target| self.is_below(account, target, is_read)).chain(elsewhere))
        };
        own.map(move |(_, it)| (&it.policy, holds(it))).filter(|(_, holds)| *holds != Answer::No)
    }

    /// The targets whose service control policies may leave something out. Where only Denies are known of a target,
    /// FullAWSAccess is taken to be attached too, since nothing would work otherwise.
    pub(super) fn levels<'o>(&'o self, account: &'o str, is_read: bool) -> Vec<Level<'o>> {
        let of_services = || self.policies.iter().filter(|(_, it)| it.kind == Control::Service);
        let targets: BTreeSet<&str> = of_services().flat_map(|(_, it)| &it.targets).map(String::as_str).collect();
        let allows = |policy: &&NamedPolicy| {
            policy.document.as_ref().is_none_or(|it| it.statements.iter().any(|it| it.effect == Effect::Allow))
        };
        let level = |target: &'o str| {
            let attached = || of_services().filter(move |(_, it)| it.targets.contains(target));
            let policies: Vec<&NamedPolicy> = attached().map(|(_, it)| &it.policy).collect();
            let (is_complete, holds) = (self.listed_targets.contains(target), self.is_below(account, target, is_read));
            let limits = attached().all(|(id, _)| id != FULL_ACCESS) && (is_complete || policies.iter().any(allows));
            (limits && holds != Answer::No).then_some(Level { target, policies, is_complete, holds })
        };
        let mut levels: Vec<Level<'o>> = targets.into_iter().filter_map(level).collect();
        // An allow-list SCP whose targets are unknown may be the only SCP of some level above the account, and would
        // then limit it.
        if !self.is_way_listed(account) && self.is_below(account, "r-", is_read) != Answer::No {
            let open =
                of_services().filter(|(id, it)| *id != FULL_ACCESS && !it.has_all_targets && it.targets.is_empty());
            let lists = open.map(|(_, it)| &it.policy).filter(allows);
            let level = |policy| Level {
                target: "a unit above the account",
                policies: vec![policy],
                is_complete: false,
                holds: Answer::Unknown,
            };
            levels.extend(lists.map(level));
        }
        levels
    }

    /// Adds the organization of a principal or a resource. `prefix` is `aws:Principal` or `aws:Resource`.
    pub(super) fn describe(&self, context: Context, prefix: &str, account: &str, is_read: bool) -> Context {
        let (id_key, path_key) = (format!("{prefix}OrgID"), format!("{prefix}OrgPaths"));
        match (&self.id, self.has(account, is_read)) {
            (Some(id), Answer::Yes) => {
                let way = self.way_up(account);
                let units = way.iter().skip(1).rev().flat_map(|it| [*it, "/"]).collect::<String>();
                let context = context.with(&id_key, id);
                if units.starts_with("r-") { context.with(&path_key, format!("{id}/{units}")) } else { context }
            }
            _ => context,
        }
    }

    /// Whether an account is known to be outside the organization with this ID.
    pub(super) fn lacks(&self, account: &str) -> bool {
        self.id.is_some() && self.has(account, false) == Answer::No
    }
}

//! The narrowest RBAC for what one subject did in a log.
//!
//! ```text
//! Entry ─► Usage ─┬─► needs: what each request was authorized for
//!                 └─► writes: what Kubernetes also checks when a role, a binding or a CSR is written
//!          Usage + the inputs ─► Trimmed { rights, unused, remarks }
//! ```

mod needs;
mod unused;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use keelgate_access::rbac::{Rbac, Right, Rights, RuleText, Subject};
use keelgate_access::{Action, Identity, Inputs, groups};
use needs::Needs;
pub use unused::Unused;
use writes::Writes;

use crate::replay::{Entry, Recorded, missing_groups};

/// How many other users or groups of a log are kept, to help with a misspelt one.
const MAX_OTHERS: usize = 1000;

/// The times of the first and the last of some requests.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Period {
    /// The earliest.
    #[serde(serialize_with = "as_text")]
    pub from: Timestamp,
    /// The latest.
    #[serde(serialize_with = "as_text")]
    pub to: Timestamp,
}

fn as_text<S: serde::Serializer>(time: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(time)
}

/// What becomes of a subject's requests.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Counts {
    /// They went through, and the rights are for them.
    pub allowed: u64,
    /// They got a 401 or a 403.
    pub refused: u64,
    /// The log does not say which.
    pub unanswered: u64,
}

/// What the reader of the rights should know.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Why the rights may fall short of what the subject did.
    pub doubts: BTreeSet<String>,
    /// Where they are wider than one would think, or may not apply.
    pub warnings: BTreeSet<String>,
}

/// The result for one subject.
pub struct Trimmed<'r> {
    /// What it needs, besides what Kubernetes gives everyone.
    pub rights: Vec<Right>,
    /// What its own bindings give it, and it did not use.
    pub unused: Vec<Unused<'r>>,
    /// What to know about both.
    pub remarks: Remarks,
}

/// Gathers what one subject did. Its memory grows with the distinct rights, and not with the requests.
pub struct Usage {
    subject: Subject,
    needs: Needs,
    writes: Writes,
    remarks: Remarks,
    /// The groups that the subject was seen in, if it is a user.
    groups: BTreeSet<String>,
    /// The period that the whole log covers.
    pub period: Option<Period>,
    /// How many of the subject's requests were allowed, refused or left unanswered.
    pub counts: Counts,
    /// Some of the log's other users or, if the subject is a group, its other groups.
    pub others: BTreeSet<String>,
}

/// Whether the bodies of a request tell of rights that the subject needs.
pub fn needs_details(subject: &Subject, entry: &Entry) -> bool {
    let Action::Resource(action) = &entry.request.action else { return false };
    let may_be_an_apply = entry.lacks_groups && action.verb == "patch";
    (may_be_an_apply || writes::is_checked_further(action)) && subject.includes(&entry.request.identity)
}

impl Usage {
    /// `max_names` is how many names a verb on a resource may be pinned to, before it is granted on all.
    pub fn new(subject: Subject, max_names: usize) -> Self {
        Self {
            subject,
            needs: Needs::new(max_names),
            writes: Writes::default(),
            remarks: Remarks::default(),
            groups: BTreeSet::new(),
            period: None,
            counts: Counts::default(),
            others: BTreeSet::new(),
        }
    }

    /// Takes in any request of the log.
    pub fn add(&mut self, entry: &Entry) {
        if let Some(time) = entry.time {
            let Period { from, to } = self.period.unwrap_or(Period { from: time, to: time });
            self.period = Some(Period { from: from.min(time), to: to.max(time) });
        }
        let identity = &entry.request.identity;
        let is_group = matches!(self.subject, Subject::Group(_));
        let is_own = self.subject.includes(identity);
        let as_another = entry.impersonation.as_ref().filter(|it| self.subject.includes(&it.by));
        if !is_own && as_another.is_none() {
            self.note_outsider(entry);
            return;
        }
        match went_through(entry) {
            Some(true) => self.counts.allowed += 1,
            Some(false) => return self.counts.refused += 1,
            None => return self.counts.unanswered += 1,
        }
        if is_own {
            self.needs.add_request(entry, &mut self.remarks);
            self.writes.add(entry, &mut self.remarks);
            keep_some(&mut self.groups, if is_group { &[] } else { &identity.groups });
        }
        if let Some(impersonation) = as_another {
            self.needs.add_impersonation(impersonation, entry.lacks_groups, &mut self.remarks);
        }
    }

    fn note_outsider(&mut self, entry: &Entry) {
        let identity = &entry.request.identity;
        let Subject::Group(group) = &self.subject else {
            return keep_some(&mut self.others, std::slice::from_ref(&identity.user));
        };
        keep_some(&mut self.others, &identity.groups);
        if entry.lacks_groups && !missing_groups::are_implied(identity) && !group.starts_with("system:") {
            let doubt = "GKE shows a member's request as the group's only where a binding to the group allowed it";
            self.remarks.doubts.insert(doubt.to_owned());
        }
    }

    /// `inputs` give the roles that the log does not show, and the grants that may be unused.
    pub fn finish(self, inputs: Option<&Rbac>) -> Trimmed<'_> {
        let Self { subject, mut needs, writes, mut remarks, groups, counts, .. } = self;
        if counts.unanswered > 0 {
            let count = counts.unanswered;
            remarks
                .doubts
                .insert(format!("left out: {count} of its requests, of which the log does not show the answer"));
        }
        let mut used = writes.finish(inputs, &mut needs, &mut remarks);
        let mut rights = needs.finish(&mut remarks);
        used.extend(rights.iter().cloned());
        let defaults = reference_defaults();
        let mut unused = inputs.map(|rbac| unused::find(rbac, &subject, &used)).unwrap_or_default();
        unused.retain(|it| !it.is_later_default(&defaults));
        remarks.warnings.extend(inputs.and_then(|rbac| unused::kept_through_groups(rbac, groups)));
        remarks.warnings.extend(unused::unseen_in_logs(&unused));
        let common = rights_of_everyone(&defaults, &subject);
        let common: Rights = common.iter().collect();
        rights.retain(|right| !common.cover(right));
        Trimmed { rights, unused, remarks }
    }
}

fn keep_some(kept: &mut BTreeSet<String>, names: &[String]) {
    for name in names {
        if kept.len() < MAX_OTHERS && !kept.contains(name) {
            kept.insert(name.clone());
        }
    }
}

/// A 404 or a 409 was authorized, and the client would get a 403 in its place without the right.
fn went_through(entry: &Entry) -> Option<bool> {
    match (entry.recorded.as_ref(), entry.status) {
        (_, 401 | 403) => Some(false),
        (Some(Recorded::Answer { allowed, .. }), _) => Some(*allowed),
        // A gateway logs the API server's status, which Keelgate's webhook never sees.
        (Some(Recorded::PassedGuards), 1..500) if entry.via_gateway => Some(true),
        (Some(Recorded::PassedGuards) | None, _) => None,
    }
}

/// The default roles and bindings without what later releases add, which the cluster may not have.
fn reference_defaults() -> Arc<Rbac> {
    let mut inputs = Inputs::default();
    inputs.add_default_rbac();
    inputs.set_version(keelgate_access::KubernetesVersion::REFERENCE);
    inputs.finish().map(|model| model.rbac).unwrap_or_default()
}

/// What Kubernetes' default bindings give to all who log in as the subject does, such as discovery.
fn rights_of_everyone(defaults: &Rbac, subject: &Subject) -> Vec<Right> {
    let groups = match subject {
        Subject::User(user) => Identity::impersonated(user, Vec::new()).groups,
        Subject::Group(group) if group == groups::UNAUTHENTICATED => vec![group.clone()],
        Subject::Group(_) => vec![groups::AUTHENTICATED.into()],
        Subject::ServiceAccount(_) => vec![groups::SERVICE_ACCOUNTS.into(), groups::AUTHENTICATED.into()],
    };
    let anyone = Identity { groups, ..Identity::default() };
    let grants = defaults.grants_to(&anyone);
    grants.flat_map(|grant| RuleText::from(grant.rule).held_rights(&grant.binding.id.namespace)).collect()
}

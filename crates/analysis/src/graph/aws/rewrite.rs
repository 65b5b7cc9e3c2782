//! Finds the calls by which a session gets at a bucket, a secret or a key by changing that resource's own policy or
//! tags.

use std::borrow::Cow;

use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{Effect, Encryption, Owner, Resource, ResourcePolicy, STRANGER, has_wildcard};
use keelgate_sets::{Certainty, Graded, Pattern, Set};

use super::evaluator::SessionEvaluator;
use super::permissions::{allowing_everything, has_a_deny};
use super::session::Session;
use super::{AwsStep, PrincipalId, linked};
use crate::graph::node::NewEdge;
use crate::graph::{Graph, StepKind};
use crate::space::Proof;

const PUT_KEY_POLICY: &str = "kms:PutKeyPolicy";

/// What was done to a resource.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Rewrite {
    /// Its policy now allows the session everything. A permissions boundary does not limit such a grant.
    Opened,
    /// Its policy now allows another account everything. The session's Denies and SCPs do not apply to that account.
    Shared,
    /// Its policy was deleted, along with any Deny in it.
    Cleared,
    /// Its tags were changed, so they may be anything.
    Retagged,
}

pub(super) const REWRITING: [(&str, Rewrite); 12] = [
    ("s3:PutBucketPolicy", Rewrite::Opened),
    ("secretsmanager:PutResourcePolicy", Rewrite::Opened),
    (PUT_KEY_POLICY, Rewrite::Opened),
    ("s3:DeleteBucketPolicy", Rewrite::Cleared),
    ("secretsmanager:DeleteResourcePolicy", Rewrite::Cleared),
    ("secretsmanager:TagResource", Rewrite::Retagged),
    ("secretsmanager:UntagResource", Rewrite::Retagged),
    ("kms:TagResource", Rewrite::Retagged),
    ("kms:UntagResource", Rewrite::Retagged),
    ("s3:PutBucketPolicy", Rewrite::Shared),
    ("secretsmanager:PutResourcePolicy", Rewrite::Shared),
    (PUT_KEY_POLICY, Rewrite::Shared),
];

impl Rewrite {
    /// The resource after the change. Only the owning account can make such a change, so the result belongs to
    /// `account`.
    pub(super) fn apply(self, resource: Resource, account: &str) -> Resource {
        let resource = Resource { owner: Owner::Account(account.into()), ..resource };
        let allowing = |whom| ResourcePolicy::Is(allowing_everything("the policy that it has put", Some(whom)));
        match self {
            // `*` stands for the session's own ARN, which is not known, and has the same effect within an account.
            Self::Opened => Resource { policy: allowing("*"), ..resource },
            Self::Shared => Resource { policy: allowing(STRANGER), ..resource },
            Self::Cleared => Resource { policy: ResourcePolicy::Absent, ..resource },
            Self::Retagged => Resource { tags: None, ..resource },
        }
    }

    /// False if this change cannot gain the session anything, which saves adding a node for it.
    fn can_help(self, evaluator: &SessionEvaluator<'_>, resource: &Resource) -> bool {
        let (index, own) = (evaluator.index, &evaluator.permissions);
        match self {
            Self::Opened => true,
            Self::Shared => {
                own.policies.iter().chain(&own.boundary).any(has_a_deny)
                    || evaluator.session.narrowed_by.is_some()
                    || !index.surroundings.organization.policies.is_empty()
            }
            Self::Cleared => resource.statements().any(|it| it.effect == Effect::Deny),
            Self::Retagged => index.references.has_resource_tags && resource.tags.is_some(),
        }
    }

    fn kind(self) -> StepKind {
        match self {
            Self::Opened | Self::Shared => StepKind::PutPolicy,
            Self::Cleared | Self::Retagged => StepKind::RemoveLimit,
        }
    }

    fn doubt(self) -> Option<String> {
        match self {
            Self::Opened | Self::Cleared => None,
            Self::Shared => Some("it must control another account, which the new policy lets in".into()),
            Self::Retagged => Some("it must give the tags that a condition asks for".into()),
        }
    }
}

impl Graph<'_> {
    /// The edges by which a session changes a resource. `allowed` is all that it may do before any change.
    pub(super) fn rewrites(
        &self,
        id: PrincipalId,
        evaluator: &SessionEvaluator<'_>,
        allowed: &Graded<Set>,
    ) -> Vec<NewEdge> {
        let (sets, aws, mut onward) = (self.sets, &self.aws, Vec::new());
        for (action, rewrite) in REWRITING.into_iter().filter(|(_, it)| self.is_open(it.kind())) {
            let targets = sets.fix(*allowed.at(Certainty::Doubtful), ACTION, &action.to_lowercase());
            let service = action.split(':').next().unwrap_or_default();
            let resources = aws.surroundings.resources.values().chain(&aws.asked).chain(&aws.asked_buckets);
            for resource in resources.filter(|it| targets != Set::EMPTY && it.service() == service) {
                let Some(resource) = self.one_among(resource, targets).filter(|it| rewrite.can_help(evaluator, it))
                else {
                    continue;
                };
                let whole = sets.and(
                    sets.matching(ACTION, &Pattern::prefix(&format!("{service}:"))),
                    sets.one_of(TARGET, resource.arns()),
                );
                let is_needed = !sets.includes(*allowed.at(Certainty::Sure), whole);
                let Some(proof) = is_needed.then(|| evaluator.may(action, &resource.arn, &[])).flatten() else {
                    continue;
                };
                let edge = |rewritten: Vec<(String, Rewrite)>, action: String, proof: Proof| {
                    let mut session: Session = evaluator.session.clone();
                    session.changes.rewritten = rewritten;
                    linked(
                        id,
                        session,
                        AwsStep { kind: rewrite.kind(), action, proof: proof.doubting(rewrite.doubt()) },
                    )
                };
                let (first, action) = ((resource.arn.clone(), rewrite), format!("{action} on {}", resource.arn));
                onward.push(edge(vec![first.clone()], action.clone(), proof.clone()));
                // Reading the content may also need a KMS key, whose policy must then be changed too.
                let Encryption::Key(key) = &resource.encryption else { continue };
                let of_key = (key.clone(), if rewrite == Rewrite::Shared { rewrite } else { Rewrite::Opened });
                onward.extend(evaluator.may(PUT_KEY_POLICY, key, &[]).map(|it| {
                    edge(vec![first, of_key], format!("{action}, and {PUT_KEY_POLICY} on {key}"), proof.and(it))
                }));
            }
        }
        onward
    }

    /// The resource itself if it is among `targets`. If its ARN is a pattern, one resource that matches both.
    fn one_among<'r>(&'r self, resource: &'r Resource, targets: Set) -> Option<Cow<'r, Resource>> {
        let (sets, surroundings) = (self.sets, &self.aws.surroundings);
        if !has_wildcard(&resource.arn) {
            let known = surroundings.resource_of(&resource.arn).filter(|it| it.arn == resource.arn);
            let is_among = sets.fix(targets, TARGET, &resource.arn) != Set::EMPTY;
            return is_among.then_some(Cow::Borrowed(known.unwrap_or(resource)));
        }
        let mut fitting = sets.and(targets, sets.matching(TARGET, &Pattern::wildcard(&resource.arn)));
        if resource.service() == "s3" {
            fitting = sets.minus(fitting, sets.matching(TARGET, &Pattern::wildcard("*/*")));
        }
        Some(Cow::Owned(self.aws.resource(sets.witness(fitting)?.text(TARGET))))
    }
}

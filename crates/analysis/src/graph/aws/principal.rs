//! Expands the node of an IAM principal: what it may do in AWS, and every edge that leads on from it.

use keelgate_iam::account_of;
use keelgate_iam::policy::Resource;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_sets::{Certainty, Graded, Pattern, Set};

use super::evaluator::SessionEvaluator;
use super::session::Session;
use super::{PrincipalId, is_outsider};
use crate::graph::node::{Holdings, NewEdge};
use crate::graph::onward::objects_like;
use crate::graph::{Graph, Target};
use crate::space::{NAME, Proof};

impl Graph<'_> {
    pub(in crate::graph) fn expand_principal(
        &self,
        id: PrincipalId,
        session: &Session,
    ) -> (Graded<Holdings>, Vec<NewEdge>) {
        let (sets, aws, Some(evaluator)) = (self.sets, &self.aws, self.aws.evaluator(id, session)) else {
            return Default::default();
        };
        let arn = evaluator.principal.arn.as_str();
        if is_outsider(arn) {
            return (Graded::default(), self.roles_for_outsider(arn, aws.asked_sources.contains(&id)));
        }
        // If the account's IAM was read, its users and roles have nodes of their own, so only the account's logins are
        // left.
        if arn.ends_with(":root") && self.estate.cloud.accounts.contains(account_of(arn)) {
            return (Graded::default(), self.logins_for(id));
        }
        if let Some((giver, of_giver)) = &session.changes.entry_by {
            let entries = aws.evaluator(*giver, of_giver).map(|giver| self.by_entry_of(id, &giver));
            return (Graded::default(), entries.unwrap_or_default());
        }
        let mut allowed = evaluator.allowed(sets, &[]);
        // After changing a resource, a session has no new edges: the unchanged session already has them all.
        let is_rewritten = !session.changes.rewritten.is_empty();
        let mut onward: Vec<NewEdge> = match is_rewritten {
            true => Vec::new(),
            false => [self.roles_for_principal(id, &evaluator), self.logins_for(id), self.members_of(id)]
                .into_iter()
                .flatten()
                .collect(),
        };
        if session.changes.is_shared() {
            let shared = session.changes.rewritten.iter().flat_map(|(arn, _)| Resource::unread(arn).arns());
            let shared = sets.one_of(TARGET, shared);
            allowed = Graded(allowed.0.map(|it| sets.and(it, shared)));
        } else if aws.is_read(id) || aws.is_made(id) {
            onward.extend(self.by_changing_aws(id, &evaluator, &allowed));
        } else if allowed.at(Certainty::Speculative) != &Set::EMPTY {
            // The principal's own policies were not read, so only what a resource's policy grants it counts.
            let known = sets.one_of(TARGET, aws.surroundings.resources.values().flat_map(Resource::arns));
            allowed = Graded(allowed.0.map(|it| sets.and(it, known)));
        }
        // Whether a role can be assumed is for its trust policy to say, which makes that a step of its own.
        if evaluator
            .allows()
            .any(|it| !it.actions.is_negated && it.actions.items.iter().any(|it| it.to_lowercase().starts_with("sts:")))
        {
            let on_roles =
                sets.one_of(ACTION, crate::graph::target::ON_ROLES.map(|it| Pattern::literal(&it.to_lowercase())));
            allowed = Graded(allowed.0.map(|it| sets.minus(it, on_roles)));
        }
        let roles = if arn.contains('/') && !aws.is_made(id) { sets.is(NAME, arn) } else { Set::EMPTY };
        (Graded::from_fn(|it| Holdings { aws: *allowed.at(it), roles, ..Holdings::default() }), onward)
    }

    fn by_changing_aws(
        &self,
        id: PrincipalId,
        evaluator: &SessionEvaluator<'_>,
        allowed: &Graded<Set>,
    ) -> Vec<NewEdge> {
        let [of_iam, of_eks] = self.aws.leading_on.map(|actions| allowed.first(|it| self.sets.meet(*it, actions)));
        if !evaluator.session.changes.rewritten.is_empty() {
            return Vec::new();
        }
        let (mut onward, has_all_roles) =
            if of_iam.is_some() { self.takeovers(evaluator, allowed) } else { Default::default() };
        if of_iam.is_some_and(|it| it < Certainty::Speculative) {
            onward.extend(self.own_changes(id, evaluator, allowed));
            onward.extend(self.rewrites(id, evaluator, allowed));
            onward.extend(self.by_changing_providers(evaluator, has_all_roles));
        }
        onward.extend(of_eks.into_iter().flat_map(|least| self.by_changing_eks(id, evaluator, least, has_all_roles)));
        onward
    }

    /// What a principal does of some requests, in words, and what allows that.
    pub(in crate::graph) fn aws_action(&self, id: PrincipalId, session: &Session, wanted: Set) -> (String, Proof) {
        let words = self.sets.cover(wanted).first().map(|row| {
            let actions: Vec<String> = row.patterns(ACTION).iter().map(|it| self.aws.as_written(it)).collect();
            Target::Aws(actions.join(", "), objects_like(&row.texts(TARGET).join(", ").replace("/?*", "/*")))
                .to_string()
        });
        let proof = self.aws.evaluator(id, session).and_then(|evaluator| evaluator.may_any(self.sets, wanted, &[]));
        let refused =
            || Proof::default().doubting(["IAM's evaluation refuses the example that stands for it".to_owned()]);
        (words.unwrap_or_default(), proof.unwrap_or_else(refused))
    }
}

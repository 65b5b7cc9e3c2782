//! Asks IAM's evaluation what one session may do, and turns the answer into a proof that cites a statement.

use std::borrow::Cow;
use std::collections::BTreeSet;

use keelgate_iam::account_of;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{
    Cause, Context, Effect, Evaluation, Permissions, Question, Requester, Resource, ResourcePolicy, STRANGER,
    Statement, Surroundings,
};
use keelgate_sets::{Answer, Certainty, Graded, Pattern, Set, Sets};

use super::session::Session;
use super::{AwsIndex, PrincipalId, most_certain, origin};
use crate::estate::cloud::Principal;
use crate::space::{Evidence, Proof};

/// Evaluates IAM requests for one session, with its changes applied to the policies.
pub(super) struct SessionEvaluator<'a> {
    pub(super) index: &'a AwsIndex<'a>,
    pub(super) principal: &'a Principal,
    pub(super) session: &'a Session,
    pub(super) permissions: Cow<'a, Permissions>,
    surroundings: Cow<'a, Surroundings>,
    /// The first context has the role's own tags. A second is added if whoever starts the session could override those
    /// tags, and leaves their values unknown.
    contexts: Vec<Context>,
}

impl AwsIndex<'_> {
    pub(super) fn evaluator<'a>(&'a self, id: PrincipalId, session: &'a Session) -> Option<SessionEvaluator<'a>> {
        let principal: &Principal = self.principals.get(id)?;
        let mut surroundings = Cow::Borrowed(&*self.surroundings);
        for (arn, rewrite) in &session.changes.rewritten {
            let changed = rewrite.apply(self.resource(arn), account_of(&principal.arn));
            surroundings.to_mut().resources.insert(arn.clone(), changed);
        }
        let (permissions, contexts) = match session.changes.is_shared() {
            true => (Cow::default(), self.contexts(&super::unread(STRANGER.into(), None), session)),
            false => (self.permissions(id, principal, &session.changes), self.contexts(principal, session)),
        };
        Some(SessionEvaluator { index: self, principal, session, permissions, surroundings, contexts })
    }
}

/// The condition keys that one call adds. A value of `None` says that the call is known to lack the key.
pub(super) type Keys<'k> = &'k [(&'k str, Option<&'k str>)];

fn with_keys(context: &Context, keys: Keys<'_>) -> Context {
    keys.iter().fold(context.clone(), |context, (key, value)| match value {
        Some(value) => context.with(key, *value),
        None => context.without(key),
    })
}

impl SessionEvaluator<'_> {
    pub(super) fn account(&self) -> &str {
        account_of(&self.principal.arn)
    }

    pub(super) fn partition(&self) -> &str {
        self.principal.arn.split(':').nth(1).unwrap_or_default()
    }

    fn requester(&self) -> Requester<'_> {
        if self.session.changes.is_shared() {
            return Requester { arn: STRANGER, permissions: &self.permissions, session_policy: None };
        }
        let association = self.session.narrowed_by.and_then(|at| self.index.estate.cloud.pod_identities.get(at));
        Requester {
            arn: &self.principal.arn,
            permissions: &self.permissions,
            session_policy: association.and_then(|it| it.session_policy.as_ref()),
        }
    }

    /// The statements of its policies that allow.
    pub(super) fn allows(&self) -> impl Iterator<Item = &Statement> {
        let documents = self.permissions.policies.iter().filter_map(|it| it.document.as_ref());
        documents.flat_map(|it| &it.statements).filter(|it| it.effect == Effect::Allow)
    }

    /// The values and patterns that its Allows require a condition key to match, in the order written.
    pub(super) fn patterns_of(&self, key: &str) -> Vec<&str> {
        let conditions = self.allows().flat_map(|it| &it.conditions);
        let wanted = conditions.filter(|it| it.key.eq_ignore_ascii_case(key) && !it.is_negated());
        wanted.flat_map(|it| &it.values).map(String::as_str).collect()
    }

    /// Those of them that have no wildcard and no variable.
    pub(super) fn values_of(&self, key: &str) -> BTreeSet<&str> {
        self.patterns_of(key).into_iter().filter(|it| !it.contains(['*', '?', '$'])).collect()
    }

    /// All requests that the session may make. What only the second context allows depends on overriding tags, and so
    /// is never certain.
    pub(super) fn allowed(&self, sets: &Sets, keys: Keys<'_>) -> Graded<Set> {
        let of = |context| {
            sets.grade(self.surroundings.allowed(sets, self.requester(), &with_keys(context, keys), &self.index.asked))
        };
        let graded: Vec<Graded<Set>> = self.contexts.iter().map(of).collect();
        Graded::from_fn(|grade| {
            sets.any(graded.iter().take(if grade == Certainty::Sure { 1 } else { 2 }).map(|it| *it.at(grade)))
        })
    }

    /// The same requests before grading, so the set still shows which conditions each depends on.
    pub(super) fn requests(&self, sets: &Sets) -> Set {
        sets.any(self.contexts.iter().map(|it| self.surroundings.allowed(sets, self.requester(), it, &[])))
    }

    /// What lets it do one of the `wanted` requests.
    pub(super) fn may_any(&self, sets: &Sets, wanted: Set, keys: Keys<'_>) -> Option<Proof> {
        most_certain(self.contexts.iter().filter_map(|context| {
            let context = &with_keys(context, keys);
            let allowed = self.surroundings.allowed(sets, self.requester(), context, &self.index.asked);
            self.proof(self.surroundings.reach(sets, self.requester(), context, [allowed, wanted])?, None)
        }))
    }

    /// What allows an action on some resource whose ARN begins with `start`.
    pub(super) fn may_under(&self, sets: &Sets, action: &str, start: &str, keys: Keys<'_>) -> Option<Proof> {
        self.allows().any(|it| it.covers_action(action)).then_some(()).or(self
            .permissions
            .policies
            .iter()
            .find(|it| it.document.is_none())
            .map(drop))?;
        self.may_any(
            sets,
            sets.and(sets.is(ACTION, &action.to_lowercase()), sets.matching(TARGET, &Pattern::prefix(start))),
            keys,
        )
    }

    /// What lets it do an action to one resource.
    pub(super) fn may(&self, action: &str, arn: &str, keys: Keys<'_>) -> Option<Proof> {
        let other = self.index.find(arn).and_then(|id| self.index.principals.get(id)).filter(|it| it.arn == arn);
        let unread = Resource { tags: other.map(|it| it.tags.clone()), ..Resource::unread(arn) };
        self.may_on(action, arn, self.surroundings.resource_of(arn).unwrap_or(&unread), keys, None)
    }

    /// What lets it do an action of STS to a role, which always goes through that role's trust policy.
    pub(super) fn may_assume(&self, action: &str, role: &Principal) -> Option<Proof> {
        self.may_on(
            action,
            &role.arn,
            &Resource::of_role(&role.arn, Some(role.trust.as_ref()?), &role.tags),
            &[],
            Some(role),
        )
    }

    /// What allows an action on a resource. If a condition on the tags of a user or a role stands in the way, this also
    /// tries changing those tags first.
    fn may_on(
        &self,
        action: &str,
        arn: &str,
        resource: &Resource,
        keys: Keys<'_>,
        role: Option<&Principal>,
    ) -> Option<Proof> {
        self.may_as_it_is(action, arn, resource, keys, role).or_else(|| {
            let is_relevant = self.index.references.has_resource_tags && resource.service() == "iam";
            let tags = resource.tags.clone().filter(|_| is_relevant)?;
            let (sort, plain) = (
                if arn.contains(":role/") { "Role" } else { "User" },
                Resource { tags: Some(tags), ..Resource::unread(arn) },
            );
            let (tagging, tagged) = ["Tag", "Untag"].into_iter().find_map(|verb| {
                let tagging = format!("iam:{verb}{sort}");
                self.may_as_it_is(&tagging, arn, &plain, &[], None).map(|proof| (tagging, proof))
            })?;
            let proof = self.may_as_it_is(action, arn, &Resource { tags: None, ..resource.clone() }, keys, role)?;
            Some(proof.and(tagged).doubting([format!("it must first change the tags of {arn}, by {tagging}")]))
        })
    }

    fn may_as_it_is(
        &self,
        action: &str,
        arn: &str,
        resource: &Resource,
        keys: Keys<'_>,
        role: Option<&Principal>,
    ) -> Option<Proof> {
        most_certain(self.contexts.iter().filter_map(|context| {
            let question = Question { action, resource: arn, context: &with_keys(context, keys) };
            self.proof(self.surroundings.evaluate_on(self.requester(), question, resource), role)
        }))
    }

    /// Turns an evaluation into a proof that points at the holder of the deciding policy: the caller, a resource, or
    /// `role`.
    fn proof(&self, evaluation: Evaluation, role: Option<&Principal>) -> Option<Proof> {
        let cited = if let Cause::Allowed(citation) = &evaluation.cause { citation.policy.as_str() } else { "" };
        let has_it = |it: &&Resource| matches!(&it.policy, ResourcePolicy::Is(policy) if policy.name == cited);
        let is_own = self.permissions.policies.iter().any(|it| it.name == cited);
        match role.filter(|it| it.trust.as_ref().is_some_and(|it| it.name == cited)) {
            Some(role) => proof(evaluation, role),
            None => match self.surroundings.resources.values().filter(|_| !is_own).find(has_it) {
                Some(resource) => cited_from(evaluation, &resource.arn, &resource.location),
                None => proof(evaluation, self.principal),
            },
        }
    }
}

/// Turns an evaluation into a proof, or `None` if the request is refused. `owner` holds the policy that is cited.
pub(super) fn proof(evaluation: Evaluation, owner: &Principal) -> Option<Proof> {
    cited_from(evaluation, &owner.arn, &owner.location)
}

fn cited_from(evaluation: Evaluation, owner: &str, location: &keelgate_document::Location) -> Option<Proof> {
    let text = evaluation.cause.to_string();
    let is_written = |name: &str| !name.starts_with("the policy that it ");
    let citation =
        if let Cause::Allowed(it) = &evaluation.cause { Some(it).filter(|it| is_written(&it.policy)) } else { None };
    let evidence = match (&evaluation.cause, citation) {
        (Cause::Allowed(it), None) => Evidence::new(it.policy.clone(), None),
        _ => Evidence::new(text.strip_prefix("allowed by ").unwrap_or(&text), Some(location)),
    };
    let evidence = Evidence { origin: citation.map(|it| origin(owner, &it.policy, it.number)), ..evidence };
    let is_bare = evaluation.doubts.is_empty() && evaluation.answer == Answer::Unknown;
    let doubts = if is_bare { vec![text] } else { evaluation.doubts };
    (evaluation.answer != Answer::No).then(|| Proof::of(evidence).doubting(doubts))
}

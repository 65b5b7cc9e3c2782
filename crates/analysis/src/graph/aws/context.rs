//! The condition keys that a session's requests carry, such as its principal's tags and its user ID.

use keelgate_iam::account_of;
use keelgate_iam::policy::{ANONYMOUS, Context, is_like};

use super::AwsIndex;
use super::session::{Session, TAG, Tags, USER_ID, may_be_tagged};
use crate::estate::cloud::Principal;

/// The session tags that Pod Identity sets, and whose values the inputs may not tell.
const OF_THE_POD: [&str; 4] = ["kubernetes-pod-name", "kubernetes-pod-uid", "eks-cluster-arn", "eks-cluster-name"];

impl AwsIndex<'_> {
    /// The condition keys of the session's requests. There is a second set if its tags could be overridden.
    pub(super) fn contexts(&self, principal: &Principal, session: &Session) -> Vec<Context> {
        let (arn, is_role) = (principal.arn.as_str(), principal.arn.contains(":role/"));
        if !arn.contains('/') {
            let context = if arn == ANONYMOUS { Context::of_anonymous() } else { Context::of_direct_call() };
            let of_account =
                ["aws:PrincipalAccount", "kms:CallerAccount"].into_iter().filter(|_| arn.ends_with(":root"));
            return vec![
                self.surroundings
                    .describe_caller(of_account.fold(context, |it, key| it.with(key, account_of(arn))), arn),
            ];
        }
        let tests_sessions = |id: &str| {
            self.references
                .session_user_ids
                .iter()
                .any(|it| it.split(':').next().is_some_and(|start| is_like(start, id)))
        };
        let user_id = principal.id.as_ref().and_then(|id| {
            if is_role { (!tests_sessions(id)).then(|| format!("{id}:session")) } else { Some(id.clone()) }
        });
        let finish = |context: Context| {
            let facts = session.facts.iter().fold(Context::default(), |it, (key, value)| it.with(key, value));
            let context = user_id.iter().fold(context.overridden_by(facts), |it, id| it.with(USER_ID, id));
            self.surroundings.describe_caller(context, arn)
        };
        let closed = || principal.context().without(&format!("{TAG}*"));
        let own = match session.tags {
            Tags::OfPod => {
                let open = OF_THE_POD.iter().map(|key| format!("{TAG}{key}"));
                open.fold(closed(), |it, key| it.with_unknown(&key))
            }
            Tags::Any if may_be_tagged(principal, true) => principal.context(),
            Tags::Any | Tags::None => closed(),
        };
        let is_open = session.changes.is_retagged
            || (session.tags == Tags::Any && !principal.tags.is_empty() && may_be_tagged(principal, false));
        let open = || {
            self.references
                .keys
                .iter()
                .filter(|it| it.starts_with(TAG))
                .fold(Context::of_principal(arn, []), |it, key| it.with_unknown(key))
        };
        [own].into_iter().chain(is_open.then(open)).map(finish).collect()
    }
}

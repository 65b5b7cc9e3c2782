//! A principal's policies after the changes that a path has made to them.

use std::borrow::Cow;
use std::sync::Arc;

use keelgate_iam::account_of;
use keelgate_iam::policy::{Document, Effect, Listed, NamedPolicy, Permissions, Statement};

use super::session::Changes;
use super::{AwsIndex, PrincipalId};
use crate::estate::cloud::Principal;

impl AwsIndex<'_> {
    /// A principal's policies and boundary after `changes`. A principal of an account whose IAM was not read gets an
    /// unread policy, which may allow anything.
    pub(super) fn permissions<'a>(
        &self,
        id: PrincipalId,
        principal: &'a Principal,
        changes: &Changes,
    ) -> Cow<'a, Permissions> {
        let (cloud, mut permissions) = (&self.estate.cloud, Cow::Borrowed(&principal.permissions));
        if !self.is_read(id)
            && principal.arn.contains('/')
            && !cloud.surroundings.accounts.contains(account_of(&principal.arn))
        {
            permissions
                .to_mut()
                .policies
                .push(NamedPolicy { name: format!("the policies of {}", principal.arn), document: None });
        }
        for arn in &changes.added {
            let is_attached = principal.permissions.policies.iter().any(|it| it.name == *arn);
            let versions = cloud.directory.other_versions.get(arn).filter(|_| is_attached);
            let policies =
                cloud.directory.groups.get(arn).or(versions).cloned().unwrap_or_else(|| vec![self.managed(arn)]);
            permissions.to_mut().policies.extend(policies.into_iter().map(without_denies));
        }
        if changes.has_all {
            permissions.to_mut().policies.push(allowing_everything("the policy that it was given", None));
        }
        if !changes.undenied.is_empty() {
            let undenied = permissions.to_mut().policies.iter_mut().filter(|it| changes.undenied.contains(&it.name));
            undenied.for_each(|policy| *policy = without_denies(policy.clone()));
        }
        if let Some(boundary) = &changes.boundary {
            permissions.to_mut().boundary = boundary.as_ref().map(|arn| self.managed(arn));
        }
        permissions
    }

    fn managed(&self, arn: &str) -> NamedPolicy {
        NamedPolicy { name: arn.into(), document: self.estate.cloud.directory.managed.get(arn).cloned() }
    }
}

/// The policy without its Denies. They are disabled in place, so that the later statements keep their numbers.
fn without_denies(mut policy: NamedPolicy) -> NamedPolicy {
    if let Some(document) =
        policy.document.as_mut().filter(|it| it.statements.iter().any(|it| it.effect == Effect::Deny))
    {
        Arc::make_mut(document).statements.iter_mut().filter(|it| it.effect == Effect::Deny).for_each(|it| {
            // As an Allow it is no longer taken for a Deny that is yet to be removed.
            it.effect = Effect::Allow;
            it.disable();
        });
    }
    policy
}

pub(super) fn allowing_everything(name: &str, principal: Option<&str>) -> NamedPolicy {
    let any = || Listed { is_negated: false, items: vec!["*".to_owned()] };
    let statement = Statement {
        sid: String::new(),
        effect: Effect::Allow,
        principals: principal.map(|arn| Listed { is_negated: false, items: vec![("AWS".into(), arn.into())] }),
        actions: any(),
        resources: Some(any()),
        conditions: Vec::new(),
        has_variables: true,
    };
    NamedPolicy { name: name.into(), document: Some(Arc::new(Document { statements: vec![statement] })) }
}

pub(super) fn has_a_deny(policy: &NamedPolicy) -> bool {
    policy.statements().any(|it| it.effect == Effect::Deny)
}

pub(super) fn allows_everything(permissions: &Permissions) -> bool {
    let statements = permissions.policies.iter().flat_map(NamedPolicy::statements);
    let is_any =
        |listed: &keelgate_iam::policy::Listed<String>| !listed.is_negated && listed.items.iter().any(|it| it == "*");
    statements.into_iter().any(|it| {
        it.effect == Effect::Allow
            && it.conditions.is_empty()
            && is_any(&it.actions)
            && it.resources.as_ref().is_some_and(is_any)
    })
}

pub(super) fn is_unrestricted(permissions: &Permissions) -> bool {
    allows_everything(permissions) && permissions.boundary.is_none() && !permissions.policies.iter().any(has_a_deny)
}

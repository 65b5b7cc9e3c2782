//! Collects the condition keys and the principals that IAM policies refer to.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use keelgate_iam::account_of;
use keelgate_iam::policy::{NamedPolicy, Resource, Statement};

use super::session::{PRINCIPAL_ARN, TAG, USER_ID};
use crate::estate::cloud::Cloud;

/// The condition keys and principals that the estate's policies refer to. Sessions that differ only in what no policy
/// looks at can share a node, which keeps the graph small.
#[derive(Default)]
pub(super) struct PolicyReferences {
    pub(super) keys: HashSet<String>,
    pub(super) has_tags: bool,
    pub(super) has_resource_tags: bool,
    /// The patterns that `aws:PrincipalArn` is tested against. Unlike a `Principal` element, such a test also matches a
    /// principal that is created under the name later.
    pub(super) arn_patterns: BTreeSet<String>,
    /// The values that `aws:userid` is tested against and that tell a role's sessions apart.
    pub(super) session_user_ids: Vec<String>,
    /// Patterns for the principals that are singled out by a resource policy, a control policy or another account's
    /// trust policy.
    pub(super) principals: BTreeSet<String>,
}

impl PolicyReferences {
    pub(super) fn new(cloud: &Cloud) -> Self {
        let (mut all, mut seen) = (Self::default(), HashSet::new());
        let own =
            cloud.principals.values().flat_map(|it| it.permissions.policies.iter().chain(&it.permissions.boundary));
        let own = own
            .chain(cloud.directory.groups.values().flatten())
            .chain(cloud.pod_identities.iter().flat_map(|it| &it.session_policy));
        let own = own.filter_map(|it| it.document.as_ref()).chain(cloud.directory.managed.values());
        own.filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.statements).for_each(|it| all.add_keys(it));

        let of_organization =
            cloud.surroundings.organization.policies.values().filter_map(|it| it.policy.document.as_ref());
        for statement in of_organization
            .flat_map(|it| &it.statements)
            .chain(cloud.surroundings.resources.values().flat_map(Resource::statements))
        {
            all.add_keys(statement);
            all.add_principals(statement, "");
        }
        for role in cloud.principals.values() {
            let statements = role.trust.iter().flat_map(NamedPolicy::statements);
            for statement in statements.filter(|it| {
                it.principals.iter().flat_map(|it| &it.items).any(|(kind, _)| kind == "AWS" || kind == "*")
            }) {
                all.add_keys(statement);
                all.add_principals(statement, account_of(&role.arn));
            }
        }
        all.has_tags = all.keys.iter().any(|key| key.starts_with(TAG));
        all.has_resource_tags = all.keys.iter().any(|key| key.contains(":resourcetag/"));
        all
    }

    fn add_keys(&mut self, statement: &Statement) {
        let texts = statement
            .conditions
            .iter()
            .flat_map(|it| &it.values)
            .chain(statement.resources.iter().flat_map(|it| &it.items));
        for variable in texts.flat_map(|text| text.split("${").skip(1)).filter_map(|it| it.split(['}', ',']).next()) {
            self.session_user_ids.extend(variable.eq_ignore_ascii_case(USER_ID).then(|| "*:".to_owned()));
            self.keys.insert(variable.trim().to_lowercase());
        }
        for condition in &statement.conditions {
            let values = condition.values.iter().filter(|_| condition.key.eq_ignore_ascii_case(USER_ID));
            self.session_user_ids.extend(values.filter(|it| it.contains(':') && !it.ends_with(":*")).cloned());
            let arns = condition.values.iter().filter(|_| condition.key.eq_ignore_ascii_case(PRINCIPAL_ARN));
            self.arn_patterns.extend(arns.cloned());
            self.keys.insert(condition.key.to_lowercase());
        }
    }

    /// Records the users and roles that a statement names, unless they are in the account `except`.
    fn add_principals(&mut self, statement: &Statement, except: &str) {
        let tested = statement
            .conditions
            .iter()
            .filter(|it| it.key.eq_ignore_ascii_case("aws:PrincipalArn"))
            .flat_map(|it| &it.values);
        let named = statement.principals.iter().flat_map(|it| &it.items).map(|(_, name)| name);
        self.principals.extend(named.chain(tested).filter(|it| it.contains('/') && account_of(it) != except).cloned());
    }
}

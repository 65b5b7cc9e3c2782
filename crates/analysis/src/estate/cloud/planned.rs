//! Merges a role that a TenantSet or a ClusterConfig describes with the role that IAM holds under the same ARN.

use std::sync::Arc;

use keelgate_iam::policy::{Effect, NamedPolicy, Statement};

use super::{Cloud, Principal};

impl Cloud {
    pub(super) fn add_planned(&mut self, planned: Principal) {
        let merged = match self.principals.remove(&planned.arn) {
            Some(stored) => widest(stored, planned),
            None => planned,
        };
        self.principals.insert(merged.arn.clone(), merged);
    }
}

/// A role that has drifted gets both what IAM gives it now and what the next `apply` will give it, so that no route is
/// missed either way.
fn widest(mut stored: Principal, mut planned: Principal) -> Principal {
    keep_shared_denies([&mut stored.permissions.policies, &mut planned.permissions.policies]);
    keep_shared_denies([stored.trust.as_mut_slice(), planned.trust.as_mut_slice()]);
    stored.permissions.policies.extend(planned.permissions.policies);
    stored.permissions.boundary =
        stored.permissions.boundary.filter(|own| planned.permissions.boundary.is_some_and(|it| it.name == own.name));
    let documents =
        (stored.trust.as_mut().and_then(|it| it.document.as_mut()), planned.trust.and_then(|it| it.document));
    if let (Some(own), Some(planned)) = documents {
        Arc::make_mut(own).statements.extend(planned.statements.iter().cloned());
    }
    stored
}

/// Keeps only the Denies that both versions have. One that `apply` will add or remove does not hold all of the time.
fn keep_shared_denies(sides: [&mut [NamedPolicy]; 2]) {
    let unnamed = |statement: &Statement| Statement { sid: String::new(), ..statement.clone() };
    let [first, second] = sides.each_ref().map(|policies| {
        let statements = policies.iter().flat_map(NamedPolicy::statements);
        statements.filter(|it| it.effect == Effect::Deny).map(unnamed).collect::<Vec<_>>()
    });
    let stays =
        |it: &Statement| it.effect == Effect::Allow || [&first, &second].iter().all(|all| all.contains(&unnamed(it)));
    for document in sides.into_iter().flatten().filter_map(|policy| policy.document.as_mut()) {
        if !document.statements.iter().all(stays) {
            let dropped = Arc::make_mut(document).statements.iter_mut().filter(|it| !stays(it));
            dropped.for_each(Statement::disable);
        }
    }
}

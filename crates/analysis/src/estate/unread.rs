//! Decides which answers an unread input could change, so that only those become unknown.

use std::collections::HashMap;
use std::sync::Arc;

use keelgate_access::chain::{Conclusion, Outcome};
use keelgate_access::policy::Glob;
use keelgate_access::rbac::{ObjectName, Rbac, Subject};
use keelgate_access::{Action, Identity, Request, Trace};
use keelgate_document::{Bearing, GrantLimits, Unread};
use keelgate_sets::Answer;

use super::Estate;
use super::workload_names::names_matter;

impl Estate {
    /// Unknown, if an unread input could turn the answer of this trace.
    pub fn doubt_of_unread(&self, request: &Request, trace: &Trace<'_>) -> Option<Conclusion<'static>> {
        if self.unread.is_empty() || trace.is_bypassed() || trace.answer() == Answer::Unknown {
            return None;
        }
        // A grant changes nothing where a Deny comes before RBAC is asked.
        let turns_on_rbac =
            trace.answer() == Answer::No && trace.steps().iter().any(|it| matches!(it.outcome, Outcome::Rbac(_)));
        let could_turn = |unread: &Unread| match &unread.bearing {
            Bearing::Anything => true,
            Bearing::Grants(limits) => {
                turns_on_rbac && names(limits, &request.identity) && self.may_give(limits, &request.action)
            }
            Bearing::Logins | Bearing::Routes | Bearing::WorkloadName(_) => false,
        };
        Some(Conclusion::settled(Answer::Unknown, self.unread_where(could_turn)?))
    }

    /// Why more may do something than the inputs show, if that is so.
    pub fn unread_holders(&self, action: &Action) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => self.may_give(limits, action),
            bearing => matches!(bearing, Bearing::Logins | Bearing::Anything),
        })
        .or_else(|| self.unseen_authorizer())
    }

    /// Why a caller may have more rights than the inputs show, in `namespace` or anywhere, if that is so.
    pub fn unread_rights(&self, identity: &Identity, namespace: Option<&str>) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => {
                names(limits, identity) && limits.namespace.as_deref().zip(namespace).is_none_or(|(a, b)| a == b)
            }
            bearing => *bearing == Bearing::Anything,
        })
        .or_else(|| self.unseen_authorizer_for(identity))
    }

    /// Why an IAM caller may log in otherwise than the inputs show, if that is so.
    pub fn unread_mappings(&self) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => *limits == GrantLimits::default(),
            bearing => matches!(bearing, Bearing::Logins | Bearing::Anything),
        })
    }

    /// Why there may be more routes than the inputs show, if that is so.
    pub fn unread_routes(&self) -> Option<String> {
        self.unread_where(|_| true)
    }

    /// Whether an unread input may hold a role.
    pub(crate) fn may_define_more(&self) -> bool {
        self.unread.iter().any(|unread| match &unread.bearing {
            Bearing::Grants(limits) => limits.subjects.is_none() || limits.role.is_some(),
            bearing => *bearing == Bearing::Anything,
        })
    }

    fn unread_where(&self, bears: impl Fn(&Unread) -> bool) -> Option<String> {
        let mut found = self.unread.iter().filter(|it| bears(it));
        let first = found.next()?.sentence();
        Some(match found.count() {
            0 => format!("it depends on an unread input: {first}"),
            more => format!("it depends on {} unread inputs, which `keelgate lint` lists. One is {first}", more + 1),
        })
    }

    fn may_give(&self, limits: &GrantLimits, action: &Action) -> bool {
        let rbac = &self.model.rbac;
        let role = limits.cluster_role.clone().map(|name| ObjectName { namespace: String::new(), name });
        let allows =
            |role: &ObjectName| rbac.role(role).is_none() || rbac.rules_of(role).any(|(_, rule)| rule.allows(action));
        limits.namespace.as_ref().is_none_or(|it| it == action.namespace()) && role.as_ref().is_none_or(allows)
    }
}

/// The unread inputs that bear on this estate, each limited to what it could change there.
pub(super) fn narrowed(all: &Arc<[Unread]>, estate: &Estate) -> Arc<[Unread]> {
    let all = with_holders_of_roles(all, &estate.model.rbac);
    if !all.iter().any(|it| matches!(it.bearing, Bearing::WorkloadName(_))) {
        return all;
    }
    let mut known = HashMap::new();
    let bears = |unread: &&Unread| match &unread.bearing {
        Bearing::WorkloadName(namespace) => {
            *known.entry(namespace.clone()).or_insert_with(|| names_matter(estate, namespace.as_deref()))
        }
        _ => true,
    };
    all.iter().filter(bears).cloned().collect()
}

/// The same inputs, in which each role is limited to those whom a known or an unread binding gives it.
fn with_holders_of_roles(all: &Arc<[Unread]>, rbac: &Rbac) -> Arc<[Unread]> {
    if !all.iter().filter_map(limits_of).any(|it| it.role.is_some()) {
        return Arc::clone(all);
    }
    let mut holders = HashMap::<&str, Option<[Vec<String>; 2]>>::new();
    for binding in rbac.bindings() {
        let Some([users, groups]) = holders.entry(&binding.role.name).or_insert(Some(Default::default())) else {
            continue;
        };
        for subject in &binding.subjects {
            match subject {
                Subject::User(name) => users.push(name.clone()),
                Subject::Group(name) => groups.push(name.clone()),
                Subject::ServiceAccount(id) => users.push(Identity::service_account_user(&id.namespace, &id.name)),
            }
        }
    }
    // An unread binding whose role is not known counts for every request by itself.
    for limits in all.iter().filter_map(limits_of) {
        let Some(role) = &limits.cluster_role else { continue };
        let known = holders.entry(role).or_insert(Some(Default::default()));
        *known = known.take().zip(limits.subjects.clone()).map(|([a, b], [c, d])| [[a, c].concat(), [b, d].concat()]);
    }
    let narrowed = |unread: &Unread| {
        let limits = limits_of(unread)?;
        let role = limits.role.as_ref().filter(|it| limits.namespace.is_some() || !rbac.would_aggregate(&it.labels))?;
        let subjects = holders.get(role.name.as_str()).cloned().unwrap_or(Some(Default::default()));
        Some(Unread { bearing: Bearing::Grants(GrantLimits { subjects, ..limits.clone() }), ..unread.clone() })
    };
    all.iter().map(|unread| narrowed(unread).unwrap_or_else(|| unread.clone())).collect()
}

fn limits_of(unread: &Unread) -> Option<&GrantLimits> {
    if let Bearing::Grants(limits) = &unread.bearing { Some(limits) } else { None }
}

fn names(limits: &GrantLimits, identity: &Identity) -> bool {
    let has = |patterns: &[String], name: &String| patterns.iter().any(|it| Glob::new(it).matches(name));
    let is_named = |[users, groups]: &[Vec<String>; 2]| {
        has(users, &identity.user) || identity.groups.iter().any(|it| has(groups, it))
    };
    limits.subjects.as_ref().is_none_or(is_named)
}

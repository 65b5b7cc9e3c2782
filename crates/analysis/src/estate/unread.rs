//! Decides which answers an unread input could change, so that only those become unknown.

use keelgate_access::chain::{Conclusion, Outcome};
use keelgate_access::policy::Glob;
use keelgate_access::rbac::ObjectName;
use keelgate_access::{Action, Identity, Request, Trace};
use keelgate_document::{Bearing, GrantLimits, Unread};
use keelgate_sets::Answer;

use super::Estate;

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
            Bearing::Logins | Bearing::Routes => false,
        };
        Some(Conclusion::settled(Answer::Unknown, self.unread_where(could_turn)?))
    }

    /// Why more may do something than the inputs show, if that is so.
    pub fn unread_holders(&self, action: &Action) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => self.may_give(limits, action),
            bearing => *bearing != Bearing::Routes,
        })
    }

    /// Why a caller may have more rights than the inputs show, in `namespace` or anywhere, if that is so.
    pub fn unread_rights(&self, identity: &Identity, namespace: Option<&str>) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => {
                names(limits, identity) && limits.namespace.as_deref().zip(namespace).is_none_or(|(a, b)| a == b)
            }
            bearing => *bearing == Bearing::Anything,
        })
    }

    /// Why an IAM caller may log in otherwise than the inputs show, if that is so.
    pub fn unread_mappings(&self) -> Option<String> {
        self.unread_where(|unread| match &unread.bearing {
            Bearing::Grants(limits) => *limits == GrantLimits::default(),
            bearing => *bearing != Bearing::Routes,
        })
    }

    /// Why there may be more routes than the inputs show, if that is so.
    pub fn unread_routes(&self) -> Option<String> {
        self.unread_where(|_| true)
    }

    /// Whether an unread input may hold a role.
    pub(crate) fn may_define_more(&self) -> bool {
        self.unread.iter().any(|unread| match &unread.bearing {
            Bearing::Grants(limits) => limits.subjects.is_none(),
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

fn names(limits: &GrantLimits, identity: &Identity) -> bool {
    let has = |patterns: &[String], name: &String| patterns.iter().any(|it| Glob::new(it).matches(name));
    let is_named = |[users, groups]: &[Vec<String>; 2]| {
        has(users, &identity.user) || identity.groups.iter().any(|it| has(groups, it))
    };
    limits.subjects.as_ref().is_none_or(is_named)
}

//! What a seal adds to a Deny: one more Deny for the first step of each route to the same thing.
//!
//! They follow from the rule alone, and not from today's RBAC. They are ordinary [`Rule`]s, so deciding, analysis and
//! admission need no second kind of matching.

mod protected;
mod routes;
mod spared;

use protected::Protected;
pub use routes::Remedy;
pub use spared::{control_plane, is_control_plane};

use super::{Effect, Glob, Matcher, Rule};
use crate::resources::Resources;
use crate::step::StepKind;

/// How a sealed Deny keeps workloads from using what it protects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seal {
    /// Admission policies refuse the workloads that use it.
    Admission,
    /// The chain refuses all writes of workloads in its namespaces.
    Strict,
}

/// What marks a rule as one that a seal has added.
#[derive(Debug, Clone)]
pub struct Closing {
    /// The step that it refuses.
    pub step: StepKind,
    /// Where that step would lead, such as "a shell in a pod could show what the rule protects".
    pub why: &'static str,
    /// It holds only in a gateway, which no service account passes.
    pub is_for_gateway: bool,
}

impl Rule {
    /// The rule, and then those that its seal adds where the chain runs.
    pub fn with_closings(&self, in_gateway: bool) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.closings.iter().filter(move |rule| rule.holds_in(in_gateway)))
    }

    /// False only for a closing that is for a gateway, where the chain runs elsewhere.
    pub(super) fn holds_in(&self, in_gateway: bool) -> bool {
        in_gateway || !self.closing.as_ref().is_some_and(|it| it.is_for_gateway)
    }

    /// The resources, of `secrets` and `configmaps`, of which its seal keeps some from being used by a workload.
    pub fn sealed_from_workloads(&self) -> Vec<&'static str> {
        self.seal.map(|_| Protected::of(self, None).mountable()).unwrap_or_default()
    }
}

/// Gives each sealed rule its closings. Earlier Allows matter, since whom they let through is spared too.
pub(super) fn expand(rules: &mut [Rule], policy: &str) {
    if rules.iter().all(|rule| rule.seal.is_none()) {
        return;
    }
    let (known, mut allows) = (Resources::new(Vec::new()).ok(), Vec::<(&Rule, Vec<Glob>)>::new());
    for rule in rules {
        if let Some(seal) = rule.seal {
            let protected = Protected::of(rule, known.as_ref());
            let closings = |homes: &[Glob]| routes::closings(rule, seal, &protected, homes, policy);
            let mut homes = spared::namespaces_of_accounts(rule);
            let own = closings(&homes);
            let is_in_the_way =
                |allow: &Rule| [&*rule].into_iter().chain(&own).any(|it| it.may_share_objects_with(allow));
            let before = homes.len();
            for home in allows.iter().filter(|(allow, _)| is_in_the_way(allow)).flat_map(|(_, homes)| homes) {
                homes.extend((!homes.contains(home)).then(|| home.clone()));
            }
            rule.closings = if homes.len() == before { own } else { closings(&homes) };
        } else if rule.effect == Effect::Allow && !rule.dry_run {
            let homes = spared::namespaces_named_by(Some(&rule.matcher), &rule.when);
            allows.extend((!homes.is_empty()).then_some((&*rule, homes)));
        }
    }
}

/// The same callers, and any request of theirs.
fn callers_of(matcher: &Matcher) -> Matcher {
    Matcher { users: matcher.users.clone(), groups: matcher.groups.clone(), ..Matcher::default() }
}

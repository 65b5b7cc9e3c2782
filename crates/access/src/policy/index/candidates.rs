//! A list of rules, in which a caller skips at once over a stretch of rules that all spare them.
//!
//! A controller that lists Secrets across namespaces matches the Deny of every team, and each has it in `except`.

use super::Place;
use crate::policy::{Glob, Matcher, Rule, is_control_plane};
use crate::request::Identity;

#[derive(Debug)]
pub(super) struct Candidates(Vec<Stretch>);

#[derive(Debug)]
struct Stretch {
    places: Vec<Place>,
    /// Whom each of these rules spares.
    spared: Spared,
}

/// Callers to whom a rule does not apply, whatever they ask for. It may spare others too.
#[derive(Debug)]
struct Spared {
    users: Vec<Glob>,
    groups: Vec<Glob>,
    control_plane: bool,
}

impl Candidates {
    /// The rules come in order.
    pub(super) fn new<'r>(rules: impl Iterator<Item = (Place, &'r Rule)>) -> Self {
        let mut stretches = Vec::<Stretch>::new();
        for (place, rule) in rules {
            if let Some(last) = stretches.last_mut()
                && (last.places.last() == Some(&place) || last.spared.narrow_to(rule))
            {
                last.places.push(place);
            } else {
                stretches.push(Stretch { places: vec![place], spared: Spared::by(rule) });
            }
        }
        stretches.shrink_to_fit();
        Self(stretches)
    }

    pub(super) fn for_caller(&self, caller: &Identity) -> impl Iterator<Item = Place> {
        // One rule is tried as quickly as it is skipped.
        let binding = self.0.iter().filter(|stretch| stretch.places.len() == 1 || !stretch.spared.includes(caller));
        binding.flat_map(|stretch| stretch.places.iter().copied())
    }
}

impl Spared {
    fn by(rule: &Rule) -> Self {
        let (users, groups) = excepted_outright(rule);
        Self { users: users.to_vec(), groups: groups.to_vec(), control_plane: rule.closing.is_some() }
    }

    /// Keeps those whom this rule spares too. False, with nothing changed, if a new stretch would spare more.
    fn narrow_to(&mut self, rule: &Rule) -> bool {
        let (users, groups) = excepted_outright(rule);
        let control_plane = self.control_plane && rule.closing.is_some();
        let shares = |own: &[Glob], others: &[Glob]| own.iter().any(|pattern| others.contains(pattern));
        let names_nobody = self.users.is_empty() && self.groups.is_empty() && users.is_empty() && groups.is_empty();
        let is_alike = names_nobody && self.control_plane == rule.closing.is_some();
        if !(is_alike || control_plane || shares(&self.users, users) || shares(&self.groups, groups)) {
            return false;
        }
        for (own, others) in [(&mut self.users, users), (&mut self.groups, groups)] {
            if own != others {
                own.retain(|pattern| others.contains(pattern));
            }
        }
        self.control_plane = control_plane;
        true
    }

    fn includes(&self, caller: &Identity) -> bool {
        self.users.iter().any(|pattern| pattern.matches(&caller.user))
            || self.groups.iter().any(|pattern| caller.groups.iter().any(|group| pattern.matches(group)))
            || (self.control_plane && is_control_plane(caller))
    }
}

/// The users and the groups that the rule's `except` takes out with no further condition.
fn excepted_outright(rule: &Rule) -> (&[Glob], &[Glob]) {
    let Some(except @ Matcher { users, groups, verbs, urls, .. }) = &rule.except else { return (&[], &[]) };
    // With both users and groups, a caller must match both.
    let is_outright = (users.is_empty() || groups.is_empty())
        && verbs.is_empty()
        && urls.is_empty()
        && !except.is_about_resources()
        && rule.widenings.iter().all(|widening| widening.excepts.contains(except));
    if is_outright { (users, groups) } else { (&[], &[]) }
}

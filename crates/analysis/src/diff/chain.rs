//! Where two chains may differ, and for whom.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::chain::{Authorizer, FailurePolicy, Kind};
use keelgate_access::policy::{Effect, Glob, Matcher, Rule};
use keelgate_access::rbac::Subject;
use keelgate_access::{Answer, Conditions, groups};

use super::conditions::{Reading, Token, tokens};
use super::grants::{Scope, all_requests, of_matcher, of_resources, patterns};
use super::persona::{Attribute, Persona, crossed};
use super::region::literal;
use super::{Access, Change};
use crate::Estate;
use crate::reach::Party;

/// Changed conditions that single out more users, groups and keys than this are not tried on every combination.
const MOST_COMBINED: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Allows,
    Denies,
    Remote,
    Node,
    Rbac,
}

/// The users, the groups and the requests of a `match` or an `except`.
type Matched = (BTreeSet<Attribute>, BTreeSet<Attribute>, Scope, bool);

/// All of a link that can change an answer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Meaning {
    role: Role,
    matched: Matched,
    excepted: Option<Matched>,
    /// Each with whether it is a rule's own, since those fail in another way than an entry's.
    conditions: BTreeSet<(bool, Vec<Token>)>,
}

/// One thing in a chain that can decide: a rule, or an entry as a whole.
pub(super) struct Link<'e> {
    meaning: Meaning,
    pub(super) entry: &'e Authorizer,
    pub(super) rule: Option<&'e Rule>,
    pub(super) reading: Reading,
}

fn matched(matcher: &Matcher) -> Matched {
    let named = |globs: &[Glob], kind: fn(String) -> Attribute| patterns(globs).into_iter().map(kind).collect();
    let (users, groups) = (named(&matcher.users, Attribute::User), named(&matcher.groups, Attribute::Group));
    (users, groups, of_matcher(matcher), matcher.urls.is_empty())
}

impl<'e> Link<'e> {
    fn new(role: Role, entry: &'e Authorizer, rule: Option<&'e Rule>) -> Self {
        let own = rule.map(|rule| (true, &rule.when));
        let all: Vec<(bool, &Conditions)> =
            entry.webhook().map(|it| (false, &it.conditions)).into_iter().chain(own).collect();
        let mut reading = Reading::default();
        all.iter().for_each(|(_, conditions)| reading.add(conditions));
        let conditions =
            all.iter().flat_map(|(is_own, it)| it.all().iter().map(|it| (*is_own, tokens(&it.expression))));
        let meaning = Meaning {
            role,
            matched: matched(rule.map_or(&Matcher::default(), |rule| &rule.matcher)),
            excepted: rule.and_then(|rule| rule.except.as_ref()).map(matched),
            conditions: conditions.collect(),
        };
        Self { meaning, entry, rule, reading }
    }

    fn of_entry(entry: &'e Authorizer) -> Vec<Self> {
        let whole = |role| Self::new(role, entry, None);
        let webhook = match &entry.kind {
            Kind::Webhook(webhook) => webhook,
            Kind::Node => return vec![whole(Role::Node)],
            Kind::Rbac(_) => return vec![whole(Role::Rbac)],
            Kind::AlwaysAllow => return vec![whole(Role::Allows)],
            Kind::AlwaysDeny => return Vec::new(),
        };
        // A match condition that fails denies whatever the rules are about.
        let may_fail = webhook.failure_policy == FailurePolicy::Deny && !webhook.conditions.all().is_empty();
        let rules = entry.policy().into_iter().flat_map(|policy| &policy.rules).filter(|rule| !rule.dry_run);
        let rules = rules.map(|rule| {
            Self::new(if rule.effect == Effect::Allow { Role::Allows } else { Role::Denies }, entry, Some(rule))
        });
        may_fail
            .then(|| whole(Role::Denies))
            .into_iter()
            .chain(rules)
            .chain(entry.remote().map(|_| whole(Role::Remote)))
            .collect()
    }

    /// Whom it names: each user in each group, since a rule that names both expects them together.
    fn personas(&self) -> BTreeSet<Persona> {
        let both = || self.meaning.excepted.iter().chain([&self.meaning.matched]);
        let users = crossed(&BTreeSet::from([Persona::default()]), both().flat_map(|(users, ..)| users));
        crossed(&users, both().flat_map(|(_, groups, ..)| groups))
    }

    /// True only if it decides every request that `other` does, and in the same way.
    fn includes(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.rule, other.rule) else { return self.meaning == other.meaning };
        own.effect == others.effect
            && own.matcher.includes(&others.matcher)
            && own.except.as_ref().is_none_or(|own| others.except.as_ref().is_some_and(|others| others.includes(own)))
            && self.meaning.conditions.is_subset(&other.meaning.conditions)
    }
}

/// Two chains, side by side.
pub(super) struct ChainChange<'e> {
    pub(super) links: [Vec<Link<'e>>; 2],
    /// All by which either chain tells requests apart.
    pub(super) cuts: BTreeSet<Scope>,
    /// Outside of these, both chains treat a request alike.
    pub(super) regions: BTreeSet<Scope>,
    /// Those whom either chain names.
    pub(super) named: BTreeSet<Persona>,
    /// Those whom the changed links tell apart.
    pub(super) singled_out: BTreeSet<Persona>,
    /// The links that may let more through in a way that probes do not show, with where they stand.
    unsettled: BTreeMap<String, String>,
}

impl<'e> ChainChange<'e> {
    pub(super) fn between(estates: [&'e Estate; 2]) -> Self {
        let links = estates.map(|estate| -> Vec<Link> {
            estate.model.chain.authorizers().iter().flat_map(|entry| Link::of_entry(entry)).collect()
        });
        let (mut cuts, mut named) = (BTreeSet::new(), BTreeSet::new());
        for link in links.iter().flatten().filter(|link| link.entry.webhook().is_some()) {
            cuts.extend(
                link.meaning.excepted.iter().chain([&link.meaning.matched]).map(|(_, _, scope, _)| scope.clone()),
            );
            cuts.extend(link.reading.cuts.iter().cloned());
            cuts.insert(of_resources([
                vec![],
                vec![],
                vec![],
                vec![String::new(), "*".into()],
                vec![String::new(), "*".into()],
            ]));
            named.extend(link.personas());
            let quoted = link.reading.attributes.iter().filter(|it| !matches!(it, Attribute::Extra(_)));
            named.extend(crossed(&BTreeSet::from([Persona::default()]), quoted));
        }
        let (regions, singled_out, unsettled) = Default::default();
        let mut change = Self { links, cuts, regions, named, singled_out, unsettled };
        change.compare_links();
        change.compare_surroundings(estates);
        change
    }

    pub(super) fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    fn compare_links(&mut self) {
        let [before, after] = &self.links;
        let changed: Vec<(&Link, bool, bool)> = [(before, after, false), (after, before, true)]
            .into_iter()
            .flat_map(|(own, others, is_after)| {
                changed(own, others).into_iter().map(move |(link, is_moved)| (link, is_after, is_moved))
            })
            .collect();
        let quoted: BTreeSet<&Attribute> = changed.iter().flat_map(|(link, ..)| &link.reading.attributes).collect();
        let is_too_many = quoted.len() > MOST_COMBINED;
        for (link, is_after, is_moved) in changed {
            let Meaning { role, matched: (_, matched_groups, scope, _), .. } = &link.meaning;
            self.regions.insert(scope.clone());
            let mut personas = link.personas();
            personas.extend(crossed(&personas, matched_groups.iter().filter(|_| link.meaning.excepted.is_some())));
            if is_too_many {
                personas = crossed(&personas, quoted.iter().copied());
            } else {
                quoted.iter().for_each(|attribute| personas = crossed(&personas, [*attribute]));
            }
            self.singled_out.extend(personas);
            if *role == Role::Node {
                self.named.insert(Persona(vec![
                    Attribute::Group(groups::NODES.into()),
                    Attribute::User("system:node:*".into()),
                ]));
            }

            let is_covered = if is_after { before } else { after }.iter().any(|other| other.includes(link));
            let may_widen = match role {
                Role::Denies => is_moved || (!is_after && !is_covered),
                Role::Allows => is_moved || (is_after && !is_covered),
                Role::Remote | Role::Node | Role::Rbac => true,
            };
            if may_widen && (link.reading.is_opaque || (is_too_many && !link.reading.attributes.is_empty())) {
                let (part, location) = match link.rule {
                    Some(rule) => (format!("rule {} of Policy {}", rule.name, link.entry.name), Some(&rule.location)),
                    None => (format!("webhook {}", link.entry.name), link.entry.location.as_ref()),
                };
                self.unsettled.insert(part, location.map(|it| format!(" at {it}")).unwrap_or_default());
            }
        }
    }

    /// What could not be listed, and the scope of custom resources, decide too.
    fn compare_surroundings(&mut self, estates: [&Estate; 2]) {
        let [before, after] = estates.map(|estate| {
            let gaps = estate.model.cluster.iter().flatten().map(|gap| &gap.resource);
            gaps.filter(|resource| resource.contains(".rbac.")).collect::<BTreeSet<_>>()
        });
        self.regions.extend((before != after).then(all_requests));
        let [before, after] = estates.map(|estate| {
            estate
                .model
                .chain
                .resources()
                .all()
                .iter()
                .map(|it| (&it.group, &it.name, it.namespaced))
                .collect::<BTreeSet<_>>()
        });
        for (group, name, _) in before.symmetric_difference(&after).filter(|_| !self.cuts.is_empty()) {
            let resources = vec![literal(name), literal(name) + "/*"];
            self.regions.insert(of_resources([vec![literal(group)], resources, vec![], vec![], vec![]]));
        }
    }

    /// Each counts as a gain, since it cannot be ruled out.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = Change> {
        self.unsettled.iter().map(|(part, place)| {
            let everyone = Party::Subject(Subject::Group(groups::AUTHENTICATED.into()));
            let reason = format!("probes cannot settle its CEL{place}");
            Change { reason, ..Change::new(everyone, Access::Condition(part.clone()), [Answer::Unknown; 2]) }
        })
    }
}

/// The links that the other chain lacks, and, marked, those that have changed places with one that decides otherwise.
fn changed<'l, 'e>(own: &'l [Link<'e>], others: &[Link<'e>]) -> Vec<(&'l Link<'e>, bool)> {
    // Of two equal links, the later never decides.
    let places: BTreeMap<&Meaning, usize> =
        others.iter().enumerate().rev().map(|(at, link)| (&link.meaning, at)).collect();
    let mut seen = BTreeSet::new();
    let placed: Vec<(&Link, Option<&usize>)> =
        own.iter().filter(|link| seen.insert(&link.meaning)).map(|link| (link, places.get(&link.meaning))).collect();
    let side = |link: &Link| match link.meaning.role {
        Role::Allows | Role::Rbac | Role::Node => Role::Allows,
        role => role,
    };
    let may_meet =
        |a: &Link, b: &Link| a.rule.zip(b.rule).is_none_or(|(a, b)| a.matcher.may_share_requests_with(&b.matcher));
    let is_changed = |(at, (link, there)): (usize, &(&'l Link<'e>, Option<&usize>))| {
        let Some(there) = there else { return Some((*link, false)) };
        let has_passed = |(other_at, (other, other_there)): (usize, &(&Link, Option<&usize>))| {
            other_there.is_some_and(|it| (at < other_at) != (*there < it))
                && side(link) != side(other)
                && may_meet(link, other)
        };
        // What RBAC has passed is changed too, and is the narrower place to look.
        (link.meaning.role != Role::Rbac && placed.iter().enumerate().any(has_passed)).then_some((*link, true))
    };
    placed.iter().enumerate().filter_map(is_changed).collect()
}

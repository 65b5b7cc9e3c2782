//! Compares what each source can reach by any route, before and after a change.

use std::collections::BTreeSet;

use keelgate_access::groups;
use keelgate_access::rbac::Subject;
use keelgate_iam::policy::space::{ACTION, PREFIX, TARGET};
use keelgate_iam::policy::{Resource, Surroundings};
use keelgate_sets::{Answer, Certainty, Graded, Pattern, Set};

use super::direct::Gains;
use super::{Access, Change, Direction, Statements};
use crate::graph::{Holdings, Party, Reached, Route, Source, TargetKind};
use crate::space::{Attribute, Caller};

/// The number of rows is the product of sources and targets. Every source is compared in full, but past this many rows
/// each further source gets only its first row, with a note that there are more.
const MAX_FULL_ROWS: usize = 10_000;

struct Comparison<'g, 'e> {
    direction: Direction<'g, 'e>,
    /// What Kubernetes lets every service account do.
    common: Set,
    changes: Vec<Change>,
    of_administrators: usize,
}

/// Adds the paths that are gained to `changes`. Returns how many it left out because they only lead an existing
/// administrator to a new role.
pub(super) fn compare(
    direction: Direction<'_, '_>,
    sources: &BTreeSet<Source>,
    direct: &Gains,
    changes: &mut Vec<Change>,
) -> usize {
    let (side, sets) = (direction.to.side, direction.to.sets);
    let bindings = side.bindings_of(&Caller::of(&Subject::Group(groups::SERVICE_ACCOUNTS.into())).identity);
    let common =
        sets.any(bindings.filter(|(it, _)| it.is_default()).map(|(binding, role)| side.granted_by(binding, role)));
    let mut comparison =
        Comparison { direction, common: sets.possibly(common), changes: Vec::new(), of_administrators: 0 };
    let concerned = concerned(direction);
    for source in sources {
        comparison.add_conditional(source, concerned);
        let [had, has] = [direction.from, direction.to].map(|graph| graph.effective(source));
        if had != has {
            comparison.add(source, &had, &has, direct.get(source).copied().unwrap_or_default());
        }
    }
    changes.append(&mut comparison.changes);
    comparison.of_administrators
}

/// The requests for which a resource's policy or the organization's differs on the two sides.
fn concerned(direction: Direction<'_, '_>) -> Set {
    let [before, after] = [direction.from, direction.to].map(|it| &it.estate.cloud.surroundings);
    let controls =
        |it: &Surroundings| it.organization.policies.values().map(|it| it.policy.document.clone()).collect::<Vec<_>>();
    if controls(before) != controls(after) {
        return Set::ALL;
    }
    let is_in = |all: &Surroundings, own: &Resource| {
        all.resources.get(&own.arn).is_some_and(|other| other.statements().eq(own.statements()))
    };
    let all = before.resources.values().chain(after.resources.values());
    let changed = all.filter(|it| !is_in(before, it) || !is_in(after, it));
    direction.to.sets.one_of(TARGET, changed.flat_map(Resource::arns))
}

impl Comparison<'_, '_> {
    /// Reports requests that depend on a condition on both sides, where the condition now holds in more cases. Holdings
    /// record only that a request is in doubt, so comparing them would miss this.
    fn add_conditional(&mut self, source: &Source, concerned: Set) {
        let (Direction { from, to, .. }, sets) = (self.direction, self.direction.to.sets);
        let Party::Iam(arn) = &source.party else { return };
        if concerned == Set::EMPTY || !source.only_with.is_empty() || self.has_other_policies(source) {
            return;
        }
        let [Some(had), Some(has)] = [from, to].map(|it| it.aws.requests_of(sets, arn)) else { return };
        let [before, after] = [had, has].map(|it| sets.grade(it));
        let in_doubt = sets.minus(
            sets.all([*before.at(Certainty::Doubtful), *after.at(Certainty::Doubtful), concerned]),
            *after.at(Certainty::Sure),
        );
        let gain = sets.exists(sets.and(sets.possibly(sets.minus(has, had)), in_doubt), PREFIX..=PREFIX);
        for row in sets.cover(gain).iter() {
            let statements = Statements {
                actions: row.patterns(ACTION).iter().map(|it| to.aws.as_written(it)).collect(),
                targets: row.texts(TARGET),
                condition: "a changed condition of the resource's or the organization's policy holds".into(),
                has_exceptions: !sets.includes(gain, sets.product(row)),
            };
            self.changes.push(Change::new(source.party.clone(), Access::Permission(statements), [Answer::Unknown; 2]));
        }
    }

    /// Reports what a source has gained by any route. `direct` are the requests that other rows already report for it.
    fn add(&mut self, source: &Source, had: &Graded<Holdings>, has: &Graded<Holdings>, direct: Set) {
        let (to, sets, space) = (self.direction.to, self.direction.to.sets, self.direction.to.space);
        let minus = |a: Holdings, b: &Holdings| Holdings::from_fn(|sort| sets.minus(a.get(sort), b.get(sort)));
        let (mut said, first, mut is_by_host) = (Holdings::default(), self.changes.len(), false);
        for certainty in Certainty::ALL {
            let whole = minus(minus(*has.at(certainty), had.at(certainty)), &said);
            said = Holdings::from_fn(|sort| sets.or(said.get(sort), whole.get(sort)));
            // A combination is only of interest for what none of its names gets to alone.
            let names = source
                .attributes()
                .into_iter()
                .filter(|_| !source.only_with.is_empty())
                .filter_map(|it: Attribute| it.subject());
            let gain =
                names.fold(whole, |gain, it| minus(gain, to.effective(&Party::Subject(it).into()).at(certainty)));
            // An unread input may lead anywhere. One row is enough to say so, and none is needed if the source already
            // has a row.
            let is_guess = certainty == Certainty::Speculative;
            if gain == Holdings::default() || (is_guess && (direct != Set::EMPTY || self.changes.len() > first)) {
                continue;
            }
            let is_admin = sets.meet(gain.requests, space.everything());
            let reading = sets.and(said.secrets, space.requests(&["get", "list", "watch"], "", "secrets"));
            let requests = sets.minus(gain.requests, sets.any([direct, reading, space.wildcards]));
            let has_other = direct != Set::EMPTY
                || Holdings { requests: sets.minus(requests, self.common), ..gain } != Holdings::default();
            let requests = if is_admin {
                Set::EMPTY
            } else if has_other {
                sets.minus(requests, self.common)
            } else {
                requests
            };
            let admin = Holdings::of(TargetKind::Requests, if is_admin { space.everything() } else { Set::EMPTY });
            let might = had.at(Certainty::Speculative);
            for wanted in [admin, Holdings { requests, ..gain }] {
                let new = minus(wanted, might);
                for (before, wanted) in [(Answer::No, new), (Answer::Unknown, minus(wanted, &new))] {
                    let is_administrator =
                        [had, has].iter().all(|it| sets.meet(it.at(certainty).requests, space.everything()));
                    to.each_reached(source, certainty, wanted, &mut |mut reached, by_host| {
                        let is_by_iam = reached.route.path.iter().any(|step| step.kind.changes_aws())
                            && self.administers_iam(had, certainty);
                        if (is_administrator || reached.route.is_built_in || is_by_iam)
                            && self.comes_with_administering(&reached.route)
                        {
                            self.of_administrators += 1;
                            return true;
                        }
                        // Access to the cluster's nodes leads to nearly everything, so one row stands for all of that.
                        if by_host && std::mem::replace(&mut is_by_host, true) {
                            return false;
                        }
                        let is_full = (is_guess || self.changes.len() >= MAX_FULL_ROWS) && self.changes.len() > first;
                        if let Some(last) = self.changes.last_mut().filter(|_| is_full) {
                            last.has_more = true;
                            return false;
                        }
                        reached.has_exceptions &= !by_host;
                        self.push(source, reached, [before, certainty.answer()], by_host);
                        true
                    });
                }
            }
        }
    }

    fn push(&mut self, source: &Source, reached: Reached, [before, after]: [Answer; 2], has_more: bool) {
        // `iam::compare` already reports changes to a principal's own policies. Reads and writes of S3 objects are
        // reported here as well, as paths of one step.
        let is_own = matches!(reached.route.path.as_slice(), [only] if only.kind.is_in_aws() && only.to.is_none());
        if is_own
            && !["s3:GetObject on", "s3:PutObject on"].iter().any(|it| reached.target.starts_with(it))
            && self.has_other_policies(source)
        {
            return;
        }
        let (answers, is_built_in) = (
            self.direction.answers(before, after.and(reached.route.answer).or(Answer::Unknown)),
            reached.route.is_built_in,
        );
        let change = Change::new(source.party.clone(), Access::Path(reached), answers);
        self.changes.push(Change { only_with: source.only_with.clone(), is_built_in, has_more, ..change });
    }

    /// Whether the principal's own policies allow something else on the two sides.
    fn has_other_policies(&self, source: &Source) -> bool {
        let [had, has] = [self.direction.from, self.direction.to].map(|graph| {
            graph
                .estate
                .cloud
                .principals
                .get(source.party.name())
                .map(|it| it.permissions.allowed(graph.sets, &it.context()))
        });
        has.is_some_and(|has| !self.direction.to.sets.includes(had.unwrap_or_default(), has))
    }

    /// Whether it could already do everything in IAM, and so take over any user or role that comes.
    fn administers_iam(&self, had: &Graded<Holdings>, certainty: Certainty) -> bool {
        let sets = self.direction.to.sets;
        sets.includes(had.at(certainty).aws, sets.matching(ACTION, &Pattern::prefix("iam:")))
    }

    /// Whether the route goes through the cluster, or by changing IAM, to a role that the other side does not have.
    fn comes_with_administering(&self, route: &Route) -> bool {
        let is_new = |party: &Party| {
            let [was, is] = [self.direction.from, self.direction.to]
                .map(|it| it.estate.cloud.principals.contains_key(party.name()));
            is && !was
        };
        route.path.iter().any(|step| !step.kind.is_in_aws() || step.kind.changes_aws())
            && route.path.last().is_some_and(|it| is_new(it.to.as_ref().unwrap_or(&it.from)))
    }
}

//! The access that one estate has and another lacks.
//!
//! Both estates are put into one space, so a gain is a set after, minus the same set before. A change of names or order
//! that changes no answer therefore shows nothing. A loss is the gain of the same change undone.

mod change;
mod direct;
mod iam;
mod logins;
mod masked;
mod paths;
mod periods;
mod protections;
mod repository;
mod servers;
mod unseen;

use std::collections::BTreeSet;

pub use change::{Access, Change, Statements};
use jiff::Timestamp;
use keelgate_access::groups;
use keelgate_sets::Answer;
pub(crate) use servers::forerunner;

use crate::graph::{Graph, Remark, Scope, Source};
use crate::space::{EXHAUSTED, Options, Side, Space};
use crate::{Deployment, Estate};

/// What a change does to access.
#[derive(Debug, Default)]
pub struct Diff {
    /// Direct access first, and then paths.
    pub gained: Vec<Change>,
    /// What is lost, in the same order.
    pub lost: Vec<Change>,
    /// How many paths were left out because they lead an administrator to a role that only one side has.
    pub administrators_paths: usize,
    /// How many inputs are unread on both sides, and did not change.
    pub unchanged_unread: usize,
    /// What was not read, was assumed, or is not modelled.
    pub coverage: Vec<Remark>,
}

/// One direction of a comparison: what `to` has and `from` lacks. Gains and losses use the same code with the sides
/// swapped.
#[derive(Clone, Copy)]
struct Direction<'g, 'e> {
    from: &'g Graph<'e>,
    to: &'g Graph<'e>,
    /// `to` is the estate after the change.
    is_gain: bool,
}

impl Direction<'_, '_> {
    /// The answers before and after.
    fn answers(self, from: Answer, to: Answer) -> [Answer; 2] {
        if self.is_gain { [from, to] } else { [to, from] }
    }
}

impl Diff {
    /// Compares two estates at one instant, by default their own. Also says whether the budget ran out.
    fn at(before: &Estate, after: &Estate, deployment: Option<Deployment>, at: Option<Timestamp>) -> (Self, bool) {
        Self::compare([before, after], deployment, at, true)
    }

    /// The gains alone, if the guards run there.
    fn gains_with(deployment: Deployment, estates: [&Estate; 2], at: Option<Timestamp>) -> Vec<Change> {
        Self::compare(estates, Some(deployment), at, false).0.gained
    }

    fn compare(
        [before, after]: [&Estate; 2],
        deployment: Option<Deployment>,
        at: Option<Timestamp>,
        with_losses: bool,
    ) -> (Self, bool) {
        let space = Space::new(&[before, after], &[]);
        let all = [before, after].map(|estate| &estate.model.rbac);
        let bound = all.iter().flat_map(|rbac| rbac.bindings()).map(|binding| &binding.role);
        let undefined: Vec<_> =
            bound.filter(|role| all.iter().all(|rbac| rbac.role(role).is_none())).cloned().collect();
        let options = Options { deployment, at, undefined: &undefined, ..Options::default() };
        let sides = [
            Side::new(&space, before, &options),
            Side::new(&space, after, &Options { earlier: Some(before), ..options }),
        ];
        let [earlier, later] = &sides;
        let graphs = [(earlier, after), (later, before)]
            .map(|(side, other)| Graph::new(side, &Scope { other: Some(other), ..Scope::default() }));
        let sources: BTreeSet<Source> =
            graphs.iter().flat_map(|graph| graph.everyone().into_iter().chain(graph.combinations())).collect();
        let [earlier, later] = &graphs.map(|graph| graph.grow(sources.iter().cloned()));

        let mut diff = Self { coverage: coverage([earlier, later]), ..Self::default() };
        let gains = Direction { from: earlier, to: later, is_gain: true };
        let losses = with_losses.then_some(Direction { from: later, to: earlier, is_gain: false });
        for direction in [gains].into_iter().chain(losses) {
            let mut changes = logins::compare(direction, &sources);
            let direct = direct::compare(direction, &sources, &mut changes);
            if direction.is_gain {
                let entries = [before, after].map(|estate| estate.model.chain.authorizers());
                changes.extend(servers::changes(entries).into_iter().chain(logins::unreadable([before, after])));
                let entrances = after.objects.entrances.changed_since(&before.objects.entrances);
                let unparsed = after.cloud.unparsed.changed_since(&before.cloud.unparsed);
                let unsettled = after.unsettled_since(before).into_iter().chain(entrances).chain(unparsed);
                changes.extend(unsettled.map(|(part, why)| Change::unsettled(part, why)));
            }
            iam::compare(direction, &mut changes);
            diff.administrators_paths += paths::compare(direction, &sources, &direct, &mut changes);
            *if direction.is_gain { &mut diff.gained } else { &mut diff.lost } = changes;
        }
        // The further checks cost time or say little, and one gain is enough to stop a change.
        if diff.gained.is_empty() {
            diff.gained = masked::compare(gains, &sources);
        }
        // Rows of Kubernetes' controllers alone are hidden, and would not say whom the change serves.
        if diff.gained.iter().all(|it| it.is_built_in) {
            diff.gained.extend(unseen::change(earlier.side, later.side));
        }
        if diff.gained.is_empty() {
            diff.gained = protections::lost(before, after);
        }
        if diff.gained.is_empty() && may_bind_everyone(earlier.side, later.side) {
            let everywhere = Deployment { webhook: true, ..Deployment::default() };
            diff.gained = Self::gains_with(everywhere, [before, after], at);
        }
        if diff.gained.is_empty() && later.side.deployment.gateway && later.side.deployment.webhook {
            diff.gained = Self::of_masters_at_gateway(before, after, at);
        }
        if space.is_exhausted() {
            (diff.gained, diff.lost) = (vec![Change::unsettled("the inputs".into(), EXHAUSTED.into())], Vec::new());
        }
        (diff, space.is_exhausted())
    }

    /// Where the guards run in both places, a gateway adds only this: it binds `system:masters`, if it lets them in.
    fn of_masters_at_gateway(before: &Estate, after: &Estate, at: Option<Timestamp>) -> Vec<Change> {
        if !after.objects.entrances.system_identities.iter().any(|it| it.matches(groups::MASTERS)) {
            return Vec::new();
        }
        let gained = Self::gains_with(Deployment { gateway: true, ..Deployment::default() }, [before, after], at);
        let is_of_masters = |row: &Change| {
            row.party.name() == groups::MASTERS || row.only_with.iter().any(|it| it.name() == groups::MASTERS)
        };
        gained.into_iter().filter(is_of_masters).collect()
    }
}

/// Whether Policies that are taken to run in a gateway may also hold for those who go around it: because the gateway is
/// only assumed, or by admission policies that the change touches.
fn may_bind_everyone(earlier: &Side<'_>, later: &Side<'_>) -> bool {
    let [was, is] = [earlier, later].map(|side| &side.estate.model);
    let sides = [earlier.deployment, later.deployment];
    sides.iter().any(|it| it.is_assumed)
        || (sides.iter().any(|it| it.is_gateway_alone())
            && was.admission != is.admission
            && protections::has_admission(was))
}

fn coverage(graphs: [&Graph<'_>; 2]) -> Vec<Remark> {
    let [before, after] = graphs.map(Graph::coverage);
    let of_side = |side, remark: &Remark| Remark { text: format!("{side}: {}", remark.text), ..remark.clone() };
    let only_before = before.iter().filter(|it| !after.contains(it)).map(|it| of_side("Before", it));
    only_before
        .chain(after.iter().map(|it| if before.contains(it) { it.clone() } else { of_side("After", it) }))
        .collect()
}

//! What subjects and logins may do in the cluster.
//!
//! An answer changes only where a grant or the chain has. Other grants need not cut a region: a cell's probe is the
//! request in it that they are least likely to cover.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::rbac::Subject;
use keelgate_access::{Answer, Identity, groups};

use super::chain::ChainChange;
use super::grants::{self, Grants, Scope, URL, all_requests, in_namespace, subjects_of};
use super::logins::{self, Logins};
use super::persona::{Attribute, Persona};
use super::probe::{Caller, Cause, Prober};
use super::region::{Cells, shown};
use super::{Access, Change, Diff, Requests, rows};
use crate::Estate;
use crate::reach::Party;

type Changes = Cells<[Answer; 2], Cause>;
/// Regions to look in, each with whether it keeps its namespace.
type Seeds = BTreeSet<(Scope, bool)>;

struct Comparison<'c, 'e> {
    prober: Prober<'c, 'e>,
    cuts: Vec<&'c Scope>,
    grants: &'c [Grants<'e>; 2],
    changed: BTreeMap<&'c Subject, Vec<(&'e str, &'c Scope)>>,
    found: BTreeMap<(Party, Vec<Attribute>), Changes>,
}

pub(super) fn compare<'e>(
    estates: [&'e Estate; 2],
    chain: &ChainChange<'e>,
    logins: &[Logins<'e>; 2],
    diff: &mut Diff,
) {
    let grants = &estates.map(|estate| Grants::new(&estate.model.rbac));
    let (prober, cuts) = (Prober { estates, chain }, chain.cuts.iter().collect());
    let mut comparison = Comparison { prober, cuts, grants, changed: grants::changed(grants), found: BTreeMap::new() };
    comparison.try_changed_grants();
    if !chain.is_empty() {
        comparison.try_changed_chain();
    }
    logins::paired(logins).for_each(|(party, callers)| comparison.try_login(party, &callers));
    for ((party, only_with), cells) in comparison.found {
        let is_own = party.is_of_kubernetes();
        let cells =
            cells.into_iter().map(|((cell, answers), found)| (cell, (answers, found.has_exceptions, found.detail)));
        // Verbs, resources, names and then namespaces.
        for (axes, (answers, has_exceptions, (reason, is_default))) in rows::gather(cells, &[3, 2, 5, 4]) {
            let change = Change::new(party.clone(), Access::Requests(requests(axes, has_exceptions)), answers);
            diff.add(Change { only_with: only_with.clone(), reason, is_built_in: is_own && is_default, ..change });
        }
    }
}

fn requests(axes: Vec<Vec<String>>, has_exceptions: bool) -> Requests {
    let mut axes = axes.iter().map(|patterns| patterns.iter().map(|pattern| shown(pattern)).collect::<Vec<_>>());
    let [form, api_groups, resources, verbs, namespaces, names] =
        std::array::from_fn(|_| axes.next().unwrap_or_default());
    if form == [URL] {
        return Requests { verbs, urls: resources, has_exceptions, ..Requests::default() };
    }
    Requests { verbs, api_groups, resources, namespaces, names, urls: Vec::new(), has_exceptions }
}

impl<'e> Comparison<'_, 'e> {
    /// The regions that some subjects are bound to on one side only.
    fn changed_for(&self, subjects: impl IntoIterator<Item = Subject>) -> Seeds {
        let changed = subjects.into_iter().filter_map(|subject| self.changed.get(&subject)).flatten();
        changed
            .filter_map(|(namespace, scope)| Some((scope.within(&in_namespace(namespace))?, !namespace.is_empty())))
            .collect()
    }

    /// What some subjects are bound to, on either side, within some regions.
    fn granted(&self, subjects: impl IntoIterator<Item = Subject>, regions: &BTreeSet<Scope>) -> Seeds {
        let mut granted = BTreeSet::new();
        for subject in subjects.into_iter().filter(|_| !regions.is_empty()) {
            self.grants.iter().for_each(|side| granted.extend(side.of(&subject)));
        }
        let parts = granted.into_iter().flat_map(|(namespace, scope)| {
            regions.iter().filter_map(move |region| scope.within(region)?.within(&in_namespace(namespace)))
        });
        parts.map(|part| (part, false)).collect()
    }

    /// Where the chain's change can matter to a caller, with or without a grant.
    fn in_changed_chain(&self, identity: &Identity) -> Seeds {
        let regions = &self.prober.chain.regions;
        let mut seeds = self.granted(subjects_of(identity), regions);
        seeds.extend(regions.iter().map(|region| (region.clone(), false)));
        seeds
    }

    /// Leaves out what has changed in the same way for one of the `wider` callers.
    fn probe(&self, callers: [&Caller<'e>; 2], wider: &[[&Caller<'e>; 2]], seeds: &Seeds) -> Changes {
        let explore = |(seed, keeps_namespace): &(Scope, bool)| {
            seed.explore(&self.cuts, &|cell| {
                let Some(action) = self.prober.action(cell, *keeps_namespace) else { return Vec::new() };
                let is_own =
                    |answers: &[Answer; 2]| wider.iter().all(|it| self.prober.answers(*it, &action) != *answers);
                Vec::from_iter(self.prober.change(callers, &action).filter(|(answers, _)| is_own(answers)))
            })
        };
        seeds.iter().flat_map(explore).collect()
    }

    fn probe_as(&self, persona: &Persona, wider: &[Persona], seeds: &Seeds) -> Changes {
        if seeds.is_empty() {
            return Changes::new();
        }
        let caller = Caller::from(persona.identity());
        let wider: Vec<Caller> = wider.iter().map(|it| it.identity().into()).collect();
        self.probe([&caller; 2], &wider.iter().map(|it| [it; 2]).collect::<Vec<_>>(), seeds)
    }

    fn keep(&mut self, who: (Party, Vec<Attribute>), changes: Changes) {
        if !changes.is_empty() {
            self.found.entry(who).or_default().extend(changes);
        }
    }

    fn try_changed_grants(&mut self) {
        for subject in self.changed.keys().copied().collect::<Vec<_>>() {
            let changes = self.probe_as(&Persona::of(subject), &[], &self.changed_for([subject.clone()]));
            self.keep((Party::Subject(subject.clone()), Vec::new()), changes);
        }
        // A Policy may deny a group's new grant to all but some of its members.
        for persona in &self.prober.chain.named {
            let changes = self.probe_as(persona, &persona.wider(), &self.changed_for(subjects_of(&persona.identity())));
            self.keep(persona.party(), changes);
        }
    }

    fn try_changed_chain(&mut self) {
        let chain = self.prober.chain;
        let mut partners = Vec::new();
        for subject in self.grants.iter().flat_map(|side| side.bound.keys()).collect::<BTreeSet<_>>() {
            let (persona, seeds) = (Persona::of(subject), self.granted([subject.clone()], &chain.regions));
            self.keep((Party::Subject(subject.clone()), Vec::new()), self.probe_as(&persona, &persona.wider(), &seeds));
            // Kubernetes' own identities have the groups that it gives them.
            let attribute = Attribute::of(subject);
            partners
                .extend((!seeds.is_empty() && !attribute.name().starts_with("system:")).then_some((attribute, seeds)));
        }
        let everyone =
            [groups::AUTHENTICATED, groups::UNAUTHENTICATED].map(|name| Persona::of(&Subject::Group(name.into())));
        for persona in chain.named.iter().chain(&chain.singled_out).chain(&everyone).collect::<BTreeSet<_>>() {
            let changes = self.probe_as(persona, &persona.wider(), &self.in_changed_chain(&persona.identity()));
            let is_gain = |[before, after]: &[Answer; 2]| after < before;
            let directions: BTreeSet<bool> = changes.keys().map(|(_, answers)| is_gain(answers)).collect();
            self.keep(persona.party(), changes);
            // One who has nothing alone may have it in another group. That is said only if nothing else shows it.
            let is_silent = directions.len() < 2 && !persona.0.is_empty() && chain.singled_out.contains(persona);
            for (attribute, seeds) in partners.iter().filter(|_| is_silent) {
                let Some(both) = persona.with(attribute).filter(|both| both != persona) else { continue };
                let mut changes = self.probe_as(&both, &both.wider(), seeds);
                changes.retain(|(_, answers), _| !directions.contains(&is_gain(answers)));
                self.keep(both.party(), changes);
            }
        }
    }

    fn try_login(&mut self, party: &Party, [before, after]: &[Caller<'e>; 2]) {
        let (mut seeds, wider): (Seeds, Vec<[Caller; 2]>) = if logins::is_same(before, after) {
            let mut seeds = self.changed_for(subjects_of(&after.identity));
            seeds.extend(self.in_changed_chain(&after.identity));
            let parts = subjects_of(&after.identity).map(|subject| Caller::from(Persona::of(&subject).identity()));
            (seeds, parts.map(|part| [part.clone(), part]).collect())
        } else {
            let subjects = subjects_of(&before.identity).chain(subjects_of(&after.identity));
            let mut seeds = self.granted(subjects, &BTreeSet::from([all_requests()]));
            seeds.insert((all_requests(), false));
            // What everyone may do comes with logging in, which has a row of its own.
            let anyone = |own: &Caller| Caller { logs_in: own.logs_in, ..Persona::default().identity().into() };
            (seeds, vec![[anyone(before), anyone(after)]])
        };
        if seeds.is_empty() {
            return;
        }
        seeds.extend(logins::by_access_policies(before).chain(logins::by_access_policies(after)).map(|it| (it, false)));
        let changes = self.probe([before, after], &wider.iter().map(<[_; 2]>::each_ref).collect::<Vec<_>>(), &seeds);
        self.keep((party.clone(), Vec::new()), changes);
    }
}

//! Everyone whom the inputs name, and what `can-i --list` says of each. The page and the CSV both show that.

use std::collections::{HashMap, HashSet};

use keelgate_access::Identity;
use keelgate_access::chain::Conclusion;
use keelgate_access::rbac::{Binding, Subject};
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::graph::{Graph, Party, Source};
use keelgate_analysis::query::who_can::Via;
use keelgate_analysis::space::{Attribute, Options, Side, Space};
use keelgate_analysis::{Deployment, Estate};
use keelgate_sets::Answer;

use crate::commands::as_arn;
use crate::commands::listing::{Caller, Listed, Listing};

/// The sources of `reach`.
pub(super) fn of(graph: &Graph<'_>) -> Vec<Source> {
    [graph.everyone(), graph.combinations()].concat()
}

/// Such as `shop/web`, or `oncall, with group developers`.
pub(super) fn name(party: &Party, only_with: &[Attribute]) -> String {
    let own = match party {
        Party::Subject(Subject::ServiceAccount(id)) => format!("{}/{}", id.namespace, id.name),
        _ => party.name().to_owned(),
    };
    own + &Attribute::as_clause(only_with)
}

/// Says by which of its groups a subject has a binding.
pub(super) struct Memberships<'e> {
    estates: &'e Estates,
    /// The groups of the subject at hand, without the one that it is.
    groups: Vec<String>,
    /// The addresses of each group's bindings. One binding may name thousands of subjects, so it is not searched.
    bindings: HashMap<String, HashSet<*const Binding>>,
}

impl Memberships<'_> {
    pub(super) fn through(&mut self, via: &Via<'_>) -> Option<String> {
        let Via::Binding(binding) = via else { return None };
        let has_it = |group: &&String| {
            let own = self.bindings.entry((*group).clone()).or_insert_with(|| {
                let member = Identity { groups: vec![(*group).clone()], ..Identity::default() };
                let of = |estate: &Estate| {
                    estate.model.rbac.bindings_of(&member).map(std::ptr::from_ref).collect::<Vec<_>>()
                };
                self.estates.all().flat_map(|it| of(&it.estate)).collect()
            });
            own.contains(&std::ptr::from_ref(*binding))
        };
        self.groups.iter().find(has_it).cloned()
    }
}

/// Gives `visit` the rights of each source, in order.
pub(super) fn each_listing(
    estates: &Estates,
    options: &Options<'_>,
    sources: &[Source],
    mut visit: impl FnMut(&Source, &Listed<'_>, &mut Memberships<'_>),
) {
    let mut memberships = Memberships { estates, groups: Vec::new(), bindings: HashMap::new() };
    let mut waiting = sources.iter().peekable();
    // The command has a whole budget for one subject. So where many have used one up, the rest start on a new one.
    while waiting.peek().is_some() {
        let all = || estates.all().map(|it| &it.estate);
        let spaces: Vec<Space<'_>> = all().map(|estate| Space::of_any_request(estate, &[])).collect();
        let sides: Vec<Side<'_>> = spaces.iter().zip(all()).map(|(space, it)| Side::new(space, it, options)).collect();
        let mut is_fresh = true;
        while let Some(&source) = waiting.peek() {
            memberships.groups.clear();
            let mut list = |((estate, space), side)| {
                let caller = caller(source, estates, estate, options.deployment)?;
                let is_other = |group: &&String| source.party.kind() != "Group" || *group != source.party.name();
                memberships.groups.extend(caller.identity.groups.iter().filter(is_other).cloned());
                Listing::of((estate, space, side), &caller, None)
            };
            let listed = Listing::join(estates, all().zip(&spaces).zip(&sides).map(&mut list).collect());
            let is_exhausted = spaces.iter().any(Space::is_exhausted);
            if std::mem::take(&mut is_fresh) || !is_exhausted {
                visit(source, &listed, &mut memberships);
                waiting.next();
            }
            if is_exhausted {
                break;
            }
        }
    }
}

fn caller<'e>(
    source: &Source,
    estates: &Estates,
    estate: &'e Estate,
    deployment: Option<Deployment>,
) -> Result<Caller<'e>, Conclusion<'static>> {
    if let Some(identity) = source.identity() {
        return Ok(Caller { way: estate.way_of(&identity, deployment), identity, mapped: None });
    }
    let Ok(arn) = source.party.name().parse() else {
        return Err(Conclusion::settled(Answer::No, "it is no IAM user or role".to_owned()));
    };
    // The only error is that nothing maps anyone, which says nothing of the real cluster.
    let unmapped = || Err(Conclusion::settled(Answer::Unknown, as_arn::NO_MAPPINGS.to_owned()));
    let mapped = as_arn::map(&arn, estates, estate, deployment).unwrap_or_else(|_| unmapped())?;
    Ok(Caller { identity: mapped.identity.clone(), way: mapped.way, mapped: Some(mapped) })
}

//! Each party's rights in the cluster, by the grants that give them.

use indexmap::IndexMap;
use keelgate_access::rbac::Subject;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::graph::{Party, Source};
use keelgate_analysis::query::list;
use keelgate_analysis::query::who_can::Via;
use keelgate_analysis::space::{Options, Requests};
use keelgate_sets::Answer;
use serde::Serialize;

use super::limit::Limit;
use super::subjects::{Memberships, each_listing};
use super::tables::{Named, Tables, Template, template};
use crate::commands::listing::Listed;
use crate::grants::in_words;

/// Takes a namespace's place while a right is put into words. No name in a rule is this.
const NAMESPACE_GAP: &str = "\0\u{f8f0}";

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    grants: Vec<usize>,
    /// Why there may be more.
    #[serde(skip_serializing_if = "Option::is_none")]
    open: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cannot_log_in: bool,
}

/// Its citation, the namespace that fills its rights' gaps, its list of rights, and the group that it comes through.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Grant(Option<usize>, usize, usize, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>);

/// With a gap for the namespace, so that a role has the same rights wherever it is bound.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Right {
    answer: Answer,
    requests: Template,
    except: Vec<Template>,
    doubts: Vec<usize>,
}

/// The listing of each party that the tables have so far, up to the limit.
pub(super) fn of_all_parties(
    estates: &Estates,
    options: &Options<'_>,
    limit: &Limit,
    tables: &mut Tables,
) -> Vec<usize> {
    let (mut listings, mut is_cut) = (Vec::new(), false);
    // A listing names the groups that its grants come through, and those need listings too.
    while !is_cut && tables.parties.iter().count() > listings.len() {
        let kept = limit.cut_single(tables.parties.iter().map(Named::source).collect::<Vec<Source>>());
        is_cut = kept.omitted > 0;
        each_listing(estates, options, kept.items.get(listings.len()..).unwrap_or_default(), |_, listed, groups| {
            let listing = Listing::new(listed, groups, tables);
            listings.push(tables.distinct_listings.add(listing));
        });
    }
    listings
}

impl Listing {
    fn new(listed: &Listed<'_>, memberships: &mut Memberships<'_>, tables: &mut Tables) -> Self {
        let listing = match listed {
            Ok(listing) => listing,
            Err(it) if it.answer == Answer::No => return Self { cannot_log_in: true, ..Self::default() },
            Err(it) => return Self { open: Some(tables.text(&it.reason)), ..Self::default() },
        };
        let mut by_grant: IndexMap<_, (Option<&Via<'_>>, Vec<usize>)> = IndexMap::new();
        for right in &listing.rights {
            for via in right.via.iter().map(Some).chain(right.via.is_empty().then_some(None)) {
                let own = Right::new(right, namespace_of(via), tables);
                let citation = via.map(|via| tables.citation(&in_words(via), via.location()));
                let (position, (_, rights)) =
                    (tables.rights.add(own), by_grant.entry(citation).or_insert((via, vec![])));
                rights.extend((rights.last() != Some(&position)).then_some(position));
            }
        }
        let mut grant = |(citation, (via, rights)): (Option<usize>, (Option<&Via<'_>>, Vec<usize>))| {
            let group = via.and_then(|via| memberships.through(via));
            let through = group.map(|name| tables.party(&Party::Subject(Subject::Group(name)), &[]));
            let (rights, namespace) = (tables.lists.add(rights), tables.text(namespace_of(via)));
            tables.grants.add(Grant(citation, namespace, rights, through))
        };
        Self {
            grants: by_grant.into_iter().map(&mut grant).collect(),
            open: listing.open.as_deref().map(|it| tables.text(it)),
            notes: listing.notes.iter().map(|it| tables.text(it)).collect(),
            cannot_log_in: false,
        }
    }
}

fn namespace_of<'v>(via: Option<&'v Via<'_>>) -> &'v str {
    if let Some(Via::Binding(binding)) = via { &binding.id.namespace } else { "" }
}

impl Right {
    fn new(right: &list::Right<'_>, namespace: &str, tables: &mut Tables) -> Self {
        let in_words = |requests: &Requests| {
            if !namespace.is_empty() && requests.namespaces == [namespace] {
                let anywhere = Requests { namespaces: vec![NAMESPACE_GAP.into()], ..requests.clone() };
                template(&anywhere.to_string(), &[NAMESPACE_GAP])
            } else {
                template(&requests.to_string(), &[])
            }
        };
        Self {
            answer: right.answer,
            requests: in_words(&right.requests),
            except: right.except.iter().map(in_words).collect(),
            doubts: right.doubts.iter().map(|it| tables.text(it)).collect(),
        }
    }
}

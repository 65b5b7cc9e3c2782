//! Subjects by sensitive actions, cluster-wide and in each namespace.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::{Action, NODE_PREFIX, RBAC_GROUP, ResourceAction};
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::graph::Party;
use keelgate_analysis::query::holders::Holders;
use keelgate_analysis::query::who_can::{self, Via, WhoCan, who_can_among};
use keelgate_analysis::space::{Attribute, Options, Space};
use keelgate_sets::Answer;
use serde::Serialize;

use super::Sides;
use super::limit::{Limit, Limited};
use super::tables::Tables;
use crate::error::Error;
use crate::grants::in_words;

/// Each of these discloses a credential, or leads to someone else's rights.
const NAMESPACED: &[Column] = &[
    Column::new("Read Secrets", "get", "", "secrets", ""),
    Column::new("List Secrets", "list", "", "secrets", ""),
    Column::new("Create pods", "create", "", "pods", ""),
    Column::new("Patch deployments", "patch", "apps", "deployments", ""),
    Column::new("Exec in pods", "create", "", "pods", "exec"),
    Column::new("Mint tokens", "create", "", "serviceaccounts", "token"),
    Column::new("Create bindings", "create", RBAC_GROUP, "rolebindings", ""),
    Column::new("Escalate roles", "escalate", RBAC_GROUP, "roles", ""),
];
const CLUSTER_SCOPED: &[Column] = &[
    Column::new("Bind cluster roles", "bind", RBAC_GROUP, "clusterroles", ""),
    Column::new("Impersonate users", "impersonate", "", "users", ""),
    Column::new("Proxy to nodes", "get", "", "nodes", "proxy"),
    Column::new("Approve CSRs", "update", "certificates.k8s.io", "certificatesigningrequests", "approval"),
];

#[derive(Serialize)]
pub(super) struct Matrix {
    /// A namespace has the first of them.
    columns: Vec<&'static Column>,
    namespaced: usize,
    cluster: Limited<Row>,
    namespaces: Limited<Namespace>,
}

#[derive(Serialize)]
struct Column {
    title: &'static str,
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    subresource: &'static str,
}

#[derive(Serialize)]
struct Namespace {
    name: String,
    /// Only those that differ from the cluster-wide ones, which would otherwise be repeated in every namespace.
    rows: Limited<Row>,
}

/// Its party, its cells, and whether it is one of Kubernetes' own controllers.
#[derive(Serialize)]
struct Row(usize, Vec<Option<usize>>, #[serde(skip_serializing_if = "std::ops::Not::not")] bool);

/// The answer, its citations, and its reason. A yes needs none, since its grants explain it.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub(super) struct Cell(Answer, Vec<usize>, #[serde(skip_serializing_if = "Option::is_none")] Option<usize>);

/// A party, and what else it must be or have.
type Who = (Party, Vec<Attribute>);

/// For each column, what `who-can` says of each subject.
struct Answers<'m>(Vec<BTreeMap<Who, who_can::Row<'m>>>);

impl Matrix {
    pub(super) fn new(
        estates: &'static Estates,
        options: &Options<'_>,
        namespaces: BTreeSet<String>,
        limit: &Limit,
        tables: &mut Tables,
    ) -> Result<Self, Error> {
        let sides = Sides::new(estates, options, |estate| Space::of_any_request(estate, &[]));
        let holders: Vec<Holders<'_>> = sides.all().map(Holders::new).collect();
        let columns: Vec<&Column> = NAMESPACED.iter().chain(CLUSTER_SCOPED).collect();
        let wide = Answers::new((estates, &holders), columns.iter().copied(), "");
        let everywhere = wide.subjects();
        let cluster = limit.cut_single(wide.ranked(everywhere.iter().copied())).map(|who| wide.row(who, tables));
        let namespaces = limit.cut(namespaces.into_iter().collect()).map(|name| {
            let local = Answers::new((estates, &holders), NAMESPACED, &name);
            // These take the place of cluster-wide rows, which would be wrong here if the limit cut them.
            let changed = local.ranked(everywhere.iter().copied().filter(|who| !local.agrees_with(&wide, who)));
            let own = local.ranked(local.subjects().into_iter().filter(|who| !everywhere.contains(who)));
            let rows = limit.cut_sparing(changed.len(), [changed, own].concat());
            Namespace { rows: rows.map(|who| local.row(who, tables)), name }
        });
        sides.check_budget()?;
        Ok(Self { columns, namespaced: NAMESPACED.len(), cluster, namespaces })
    }
}

impl Column {
    const fn new(
        title: &'static str,
        verb: &'static str,
        group: &'static str,
        resource: &'static str,
        subresource: &'static str,
    ) -> Self {
        Self { title, verb, group, resource, subresource }
    }

    fn action(&self, namespace: &str) -> Action {
        Action::Resource(ResourceAction {
            verb: self.verb.into(),
            group: self.group.into(),
            version: "*".into(),
            resource: self.resource.into(),
            subresource: self.subresource.into(),
            namespace: namespace.into(),
            ..ResourceAction::default()
        })
    }
}

impl<'m> Answers<'m> {
    fn new<'c>(
        (estates, holders): (&Estates, &[Holders<'m>]),
        columns: impl IntoIterator<Item = &'c Column>,
        namespace: &str,
    ) -> Self {
        let ask = |column: &Column| {
            let action = column.action(namespace);
            let WhoCan { rows, combinations } =
                WhoCan::join(estates, holders.iter().map(|it| who_can_among(it, &action)));
            let all = rows.into_iter().chain(combinations.into_iter().filter(|row| row.answer != Answer::No));
            all.map(|row| ((row.party.clone(), row.only_with.clone()), row)).collect()
        };
        Self(columns.into_iter().map(ask).collect())
    }

    fn subjects(&self) -> BTreeSet<&Who> {
        self.0.iter().flat_map(BTreeMap::keys).collect()
    }

    fn of(&self, subject: &Who) -> impl Iterator<Item = Option<&who_can::Row<'m>>> {
        self.0.iter().map(move |column| column.get(subject))
    }

    /// The other may have more columns, which do not count. A namespace only ever adds grants to those that hold
    /// everywhere, so as many grants are the same grants.
    fn agrees_with(&self, other: &Self, subject: &Who) -> bool {
        self.of(subject).zip(other.of(subject)).all(|pair| match pair {
            (Some(a), Some(b)) => {
                (a.answer, a.via.len()) == (b.answer, b.via.len()) && (a.answer == Answer::Yes || a.reason == b.reason)
            }
            (a, b) => a.is_none() && b.is_none(),
        })
    }

    /// The most powerful first and Kubernetes' own last, so that a cut takes what matters least.
    fn ranked<'s>(&self, subjects: impl Iterator<Item = &'s Who>) -> Vec<&'s Who> {
        let mut subjects: Vec<&Who> = subjects.collect();
        subjects.sort_by_cached_key(|subject| {
            let granted = self.of(subject).flatten().filter(|row| row.answer != Answer::No).count();
            (self.is_controller(subject), Reverse(granted))
        });
        subjects
    }

    /// One of Kubernetes' own controllers, with no right here but what Kubernetes gave it.
    fn is_controller(&self, subject: &Who) -> bool {
        let (party, _) = subject;
        let is_own = party.is_of_kubernetes() || party.name().starts_with(NODE_PREFIX);
        let is_given_by_kubernetes = |via: &Via<'_>| match via {
            Via::Binding(binding) => binding.is_default(),
            Via::Rule(..) | Via::AccessPolicy(_) => false,
            Via::Authorizer(_) | Via::Bypass => true,
        };
        party.is_of_aws() || is_own && self.of(subject).flatten().flat_map(|row| &row.via).all(is_given_by_kubernetes)
    }

    fn row(&self, subject: &Who, tables: &mut Tables) -> Row {
        let mut cell = |row: &who_can::Row<'_>| {
            let via = row.via.iter().map(|via| tables.citation(&in_words(via), via.location())).collect();
            let reason = (row.answer != Answer::Yes).then(|| tables.text(&row.reason));
            tables.cells.add(Cell(row.answer, via, reason))
        };
        let cells = self.of(subject).map(|row| row.map(&mut cell)).collect();
        Row(tables.party(&subject.0, &subject.1), cells, self.is_controller(subject))
    }
}

//! Whether any tenant reaches another's data.

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_iam::policy::Objects;
use keelgate_sets::{Certainty, Set};
use keelgate_tenants::{Desired, DesiredRole, Grant, MemberKind, Origin};

use crate::graph::{Graph, Holdings, Party, Route, Source, Target};

/// One tenant of a TenantSet.
#[derive(Debug)]
pub struct Tenant<'e> {
    /// The set's name.
    pub set: &'e str,
    /// Its role, with its name and its account.
    pub role: &'e DesiredRole,
    /// What is its own: the template's prefixes for it, and those of its own entry that it writes.
    pub data: Vec<&'e Grant>,
    /// At most one for each other tenant and prefix.
    pub intrusions: Vec<Intrusion<'e>>,
}

/// A route from one tenant's account or role to another's data.
#[derive(Debug)]
pub struct Intrusion<'e> {
    /// The other tenant.
    pub by: &'e DesiredRole,
    /// The action, and the prefix.
    pub target: Target,
    /// The steps that get there.
    pub route: Route,
}

/// Every tenant, in the order written. A workload may reach across tenants, and is not counted.
pub fn tenants<'e>(graph: &Graph<'e>) -> Vec<Tenant<'e>> {
    let (sets, all) = (graph.sets, &graph.estate.cloud.tenant_sets);
    let roles = all.iter().flat_map(|set| set.roles.iter().map(move |role| (set, role)));
    let roles: Vec<(&Desired, &DesiredRole)> =
        roles.filter(|(_, role)| role.member.kind == MemberKind::Tenant).collect();
    let targets: Vec<Vec<Vec<Target>>> =
        roles.iter().map(|(set, role)| data(role).map(|grant| targets(set, role, grant)).collect()).collect();
    let own: Vec<Set> =
        targets.iter().map(|it| sets.any(it.iter().flatten().map(|target| graph.wanted(target).1))).collect();
    let (anyones, shared) = once_and_twice(graph, &own);

    // Most tenants get to nothing but their own data, which is quick to see. Only the others are tried against each.
    let mut suspects: Vec<(&DesiredRole, Vec<Source>)> = Vec::new();
    for ((_, role), own) in roles.iter().zip(&own) {
        let account = &role.member.service_account;
        let account =
            Subject::ServiceAccount(ObjectName { namespace: account.namespace.clone(), name: account.name.clone() });
        let mut sources = Vec::from([Party::Iam(role.arn.clone()), Party::Subject(account)].map(Source::from));
        sources.retain(|source| {
            let reached = sets.and(graph.effective(source).at(Certainty::Speculative).aws, anyones);
            !sets.includes(*own, reached) || sets.meet(reached, shared)
        });
        suspects.extend((!sources.is_empty()).then_some((*role, sources)));
    }
    let tenant = |((set, role), targets): (&(&'e Desired, &'e DesiredRole), &Vec<Vec<Target>>)| {
        // Tenants of two sets may be given the same data, as when two clusters serve one customer.
        let others = || suspects.iter().filter(|(other, _)| other.member.name != role.member.name);
        let intrusions = targets
            .iter()
            .flat_map(|of_grant| others().filter_map(move |(by, sources)| intrusion(graph, by, sources, of_grant)));
        Tenant { set: &set.set, role, data: data(role).collect(), intrusions: intrusions.collect() }
    };
    roles.iter().zip(&targets).map(tenant).collect()
}

fn data(role: &DesiredRole) -> impl Iterator<Item = &Grant> {
    role.member
        .grants
        .iter()
        .filter(|it| it.origin == Origin::Template || (it.origin == Origin::Own && it.access.writes()))
}

fn targets(set: &Desired, role: &DesiredRole, grant: &Grant) -> Vec<Target> {
    // What a tenant writes into a prefix that all of them read is published on purpose.
    let is_around = |shared: &Grant| {
        shared.origin == Origin::Shared && shared.bucket == grant.bucket && grant.prefix.starts_with(&shared.prefix)
    };
    let actions: &[&str] = match role.member.grants.iter().any(is_around) {
        true => &["s3:PutObject"],
        false => &["s3:GetObject", "s3:PutObject", "s3:ListBucket"],
    };
    let objects = Objects::Prefix {
        bucket: format!("arn:{}:s3:::{}", set.cluster.partition, grant.bucket),
        prefix: grant.prefix.clone(),
    };
    actions.iter().map(|action| Target::Aws((*action).into(), objects.clone())).collect()
}

/// What is in any of the sets, and what is in two or more.
fn once_and_twice(graph: &Graph<'_>, all: &[Set]) -> (Set, Set) {
    if all.len() <= 1 {
        return (all.first().copied().unwrap_or_default(), Set::EMPTY);
    }
    let (sets, (first, second)) = (graph.sets, all.split_at(all.len() / 2));
    let ((a, in_a), (b, in_b)) = (once_and_twice(graph, first), once_and_twice(graph, second));
    (sets.or(a, b), sets.any([in_a, in_b, sets.and(a, b)]))
}

/// The most certain route.
fn intrusion<'e>(
    graph: &Graph<'_>,
    by: &'e DesiredRole,
    sources: &[Source],
    targets: &[Target],
) -> Option<Intrusion<'e>> {
    let pairs = |certainty| {
        targets.iter().flat_map(move |target| sources.iter().map(move |source| (certainty, target, source)))
    };
    Certainty::ALL.into_iter().flat_map(pairs).find_map(|(certainty, target, source)| {
        let aws = graph.sets.and(graph.effective(source).at(certainty).aws, graph.wanted(target).1);
        let route = graph.first_route(source, certainty, Holdings::of(crate::graph::TargetKind::Aws, aws))?;
        Some(Intrusion { by, target: target.clone(), route })
    })
}

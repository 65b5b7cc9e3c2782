//! Each tenant's data, and the routes by which other tenants reach it.

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_analysis::graph::{Graph, Party};
use keelgate_analysis::query::isolation;
use keelgate_sets::Answer;
use serde::Serialize;

use super::limit::{Limit, Limited};
use super::tables::{Route, Tables};

#[derive(Serialize)]
pub(super) struct Tenants {
    /// These two count every tenant, whether or not it is kept.
    reached: usize,
    unknown: usize,
    #[serde(flatten)]
    list: Limited<Tenant>,
}

#[derive(Serialize)]
struct Tenant {
    set: String,
    name: String,
    account: usize,
    role: usize,
    data: Vec<String>,
    /// Whether any other tenant reaches its data.
    answer: Answer,
    intrusions: Limited<Intrusion>,
}

#[derive(Serialize)]
struct Intrusion {
    by: String,
    target: String,
    route: Route,
}

impl Tenants {
    pub(super) fn new(graphs: &[Graph<'_>], limit: &Limit, tables: &mut Tables) -> Self {
        let mut tenants = Vec::from_iter(graphs.iter().flat_map(isolation::tenants));
        tenants.sort_by_cached_key(|tenant| is_reached(tenant).display_order());
        // Where alternatives each have a tenant, the one in which it fares worst is shown.
        let mut seen = std::collections::HashSet::new();
        tenants.retain(|tenant| seen.insert((tenant.set, &tenant.role.arn)));
        let count = |answer| tenants.iter().filter(|tenant| is_reached(tenant) == answer).count();
        Self {
            reached: count(Answer::Yes),
            unknown: count(Answer::Unknown),
            list: limit.cut(tenants).map(|tenant| Tenant::new(tenant, limit, tables)),
        }
    }
}

impl Tenant {
    fn new(mut tenant: isolation::Tenant<'_>, limit: &Limit, tables: &mut Tables) -> Self {
        let member = &tenant.role.member;
        let account = &member.service_account;
        let account = ObjectName { namespace: account.namespace.clone(), name: account.name.clone() };
        tenant.intrusions.sort_by_key(|intrusion| intrusion.route.answer.display_order());
        Self {
            set: tenant.set.to_owned(),
            name: member.name.clone(),
            account: tables.party(&Party::Subject(Subject::ServiceAccount(account)), &[]),
            role: tables.party(&Party::Iam(tenant.role.arn.clone()), &[]),
            data: tenant.data.iter().map(|grant| format!("s3://{}/{}", grant.bucket, grant.prefix)).collect(),
            answer: is_reached(&tenant),
            intrusions: limit.cut(tenant.intrusions).map(|intrusion| Intrusion {
                by: intrusion.by.member.name.clone(),
                target: intrusion.target.to_string(),
                route: tables.route(&intrusion.route),
            }),
        }
    }
}

fn is_reached(tenant: &isolation::Tenant<'_>) -> Answer {
    Graph::best_of(tenant.intrusions.iter().map(|intrusion| &intrusion.route))
}

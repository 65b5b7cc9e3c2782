//! Which cluster or inputs the page describes.

use indexmap::IndexSet;
use keelgate_access::rbac::is_built_in;
use keelgate_analysis::estate::LIVE_CLUSTER;
use keelgate_analysis::estate::gather::Estates;
use serde::Serialize;

use crate::inputs::InputArguments;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct About {
    version: &'static str,
    /// A phrase for each input.
    inputs: Vec<String>,
    /// More on them: the cluster's ARN, and when each snapshot was taken.
    facts: Vec<String>,
    /// What the first alternative holds besides Kubernetes' defaults.
    bindings: usize,
    roles: usize,
    policies: usize,
    principals: usize,
    /// The name of the first alternative, if there are several.
    first_alternative: Option<String>,
    /// Why more may have access than any list on the page shows.
    doubts: Vec<String>,
    /// Why more IAM principals may log in.
    unread_logins: Option<String>,
}

impl About {
    pub(super) fn new(inputs: &InputArguments, estates: &Estates) -> Self {
        let (estate, all) = (&estates.first.estate, || estates.all().map(|it| &it.estate));
        let snapshots = all().flat_map(|it| it.snapshots()).map(|it| {
            let version = it.server_version.as_ref().map(|it| format!(" of Kubernetes {it}")).unwrap_or_default();
            match &it.taken_at {
                // The time of reading would make every page differ from the last.
                _ if &*it.file == LIVE_CLUSTER => format!("A live cluster{version}"),
                Some(time) => format!("{} is a snapshot{version}, taken {time}", it.file),
                None => format!("{} is a snapshot{version}, and does not say when it was taken", it.file),
            }
        });
        let clusters = all().filter_map(|it| it.eks_cluster()).map(|arn| format!("EKS cluster {arn}"));
        let time = inputs.time().map(|instant| format!("Rules as in force at {instant}"));
        let rbac = &estate.model.rbac;
        let doubts = all()
            .find_map(|it| it.unread_routes().or_else(|| it.unseen_authorizer()))
            .into_iter()
            .chain(estates.untried.clone());
        Self {
            version: env!("CARGO_PKG_VERSION"),
            inputs: inputs.in_words(),
            facts: clusters.chain(snapshots).chain(time).collect::<IndexSet<_>>().into_iter().collect(),
            bindings: rbac.bindings().iter().filter(|binding| !is_built_in(&binding.location)).count(),
            roles: rbac.roles().iter().filter(|role| !is_built_in(&role.location)).count(),
            policies: estate.model.policies.len(),
            principals: estate.cloud.principals.len(),
            first_alternative: estates.has_rivals().then(|| estates.name(|at| at == 0)),
            doubts: doubts.collect(),
            unread_logins: all().find_map(|it| it.unread_logins()),
        }
    }
}

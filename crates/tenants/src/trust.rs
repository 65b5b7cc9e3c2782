//! The statement of a trust policy that admits one service account, by either mechanism.

use keelgate_iam::account_of;
use keelgate_iam::policy::{Asker, Context, Document, Effect, NamedPolicy};
use keelgate_sets::Answer;
use serde_json::{Value, json};

use crate::{AccountName, Cluster, Mechanism, StoredRole};

/// The audience of the tokens that EKS gives to pods.
pub const AUDIENCE: &str = "sts.amazonaws.com";
/// The principal that assumes roles for pods under Pod Identity.
pub const POD_IDENTITY_SERVICE: &str = "pods.eks.amazonaws.com";
/// The action by which a token is exchanged for a role.
pub const WEB_IDENTITY: &str = "sts:AssumeRoleWithWebIdentity";
pub(crate) const POD_IDENTITY_ACTIONS: [&str; 2] = ["sts:AssumeRole", "sts:TagSession"];
pub(crate) const CLUSTER_TAG: &str = "eks-cluster-arn";
pub(crate) const NAMESPACE_TAG: &str = "kubernetes-namespace";
pub(crate) const ACCOUNT_TAG: &str = "kubernetes-service-account";

impl Mechanism {
    pub(crate) fn statement(self, cluster: &Cluster, account: &AccountName) -> Value {
        let issuer = &cluster.issuer;
        match self {
            Self::Irsa => json!({
                "Effect": "Allow",
                "Principal": {"Federated": cluster.provider_arn()},
                "Action": WEB_IDENTITY,
                "Condition": {
                    "StringEquals": {format!("{issuer}:aud"): AUDIENCE, format!("{issuer}:sub"): account.subject()},
                },
            }),
            // Without the conditions, whoever may create an association could lend the role to any pod of any cluster.
            // One that turns session tags off fails them too.
            Self::PodIdentity => json!({
                "Effect": "Allow",
                "Principal": {"Service": POD_IDENTITY_SERVICE},
                "Action": POD_IDENTITY_ACTIONS,
                "Condition": {
                    "ArnEquals": {"aws:SourceArn": cluster.arn},
                    "StringEquals": {
                        format!("aws:RequestTag/{CLUSTER_TAG}"): cluster.arn,
                        format!("aws:RequestTag/{NAMESPACE_TAG}"): account.namespace,
                        format!("aws:RequestTag/{ACCOUNT_TAG}"): account.name,
                    },
                },
            }),
        }
    }

    /// Whether a trust policy lets an account's pods in this way.
    pub(crate) fn is_admitted(self, trust: &str, cluster: &Cluster, account: &AccountName) -> Answer {
        let trust = NamedPolicy { name: String::new(), document: Document::parse(trust).ok().map(Into::into) };
        match self {
            Self::Irsa => {
                let context = Context::of_web_identity(&cluster.issuer, &account.subject(), AUDIENCE);
                trust.trusts(Asker::Federated(&cluster.provider_arn()), WEB_IDENTITY, &context).answer
            }
            Self::PodIdentity => {
                let context = pod_identity_call(cluster.arn.as_deref(), account, true);
                let allows = |action| trust.trusts(Asker::Service(POD_IDENTITY_SERVICE), action, &context).answer;
                Answer::all(POD_IDENTITY_ACTIONS.map(allows))
            }
        }
    }
}

/// The tags that EKS puts on a pod's session, less those that differ from pod to pod.
pub(crate) fn session_tags<'a>(cluster_arn: Option<&'a str>, account: &'a AccountName) -> Vec<(&'static str, &'a str)> {
    let mut tags = vec![(NAMESPACE_TAG, account.namespace.as_str()), (ACCOUNT_TAG, &account.name)];
    tags.extend(cluster_arn.map(|arn| (CLUSTER_TAG, arn)));
    tags.extend(cluster_arn.and_then(|arn| Some(("eks-cluster-name", arn.split_once(":cluster/")?.1))));
    tags
}

/// The condition keys with which EKS calls STS for a pod.
pub(crate) fn pod_identity_call(cluster_arn: Option<&str>, account: &AccountName, has_tags: bool) -> Context {
    let mut context = Context::default().with("aws:SecureTransport", "true");
    if let Some(arn) = cluster_arn {
        context = context.with("aws:SourceArn", arn).with("aws:SourceAccount", account_of(arn));
    }
    if !has_tags {
        return context.without("aws:RequestTag/*");
    }
    let tags = session_tags(cluster_arn, account).into_iter();
    tags.fold(context, |context, (key, value)| context.with(&format!("aws:RequestTag/{key}"), value))
}

impl StoredRole {
    /// The principals that its trust policy allows by name.
    pub(crate) fn trusted(&self) -> Vec<String> {
        let statements = Document::parse(&self.trust).unwrap_or_default().statements.into_iter();
        let allowed = statements.filter(|it| it.effect == Effect::Allow).filter_map(|it| it.principals);
        allowed.filter(|listed| !listed.is_negated).flat_map(|listed| listed.items).map(|(_, name)| name).collect()
    }

    pub(crate) fn trusts_pod_identity(&self) -> bool {
        // Most roles never mention it, and need not be parsed.
        self.trust.contains(POD_IDENTITY_SERVICE) && self.trusted().iter().any(|name| name == POD_IDENTITY_SERVICE)
    }
}

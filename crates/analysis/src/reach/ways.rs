//! The requests by which one comes to act as someone else, or gets at a Secret.
//!
//! To add a step, add its [`StepKind`] and its [`Way`] here, and a test that takes it on a real API server.

use std::collections::BTreeSet;

use keelgate_access::ResourceAction;
use keelgate_access::rbac::ObjectName;
use keelgate_access::selector::{Operator, Requirement};
use keelgate_iam::mapping::Backend;

use super::proof::request;
use super::target::ANY_SECRET;
use super::{Graph, StepKind};
use crate::workload::{WORKLOAD_KINDS, Workload};

const CERTIFICATES: &str = "certificates.k8s.io";
/// A name that no rule is pinned to.
pub(super) const UNNAMED: &str = "<any>";

/// One request, with whatever else must hold for it to lead on.
#[derive(Clone)]
pub(super) struct Way {
    pub(super) kind: StepKind,
    pub(super) action: ResourceAction,
    pub(super) also: Vec<Need>,
    pub(super) doubt: Option<String>,
}

#[derive(Clone)]
pub(super) enum Need {
    AnyOf(Vec<ResourceAction>),
    /// Kubernetes refuses an impersonated group without an impersonated user.
    SomeUser,
}

impl Way {
    pub(super) fn new(kind: StepKind, action: ResourceAction) -> Self {
        Self { kind, action, also: Vec::new(), doubt: None }
    }

    fn needing(mut self, any_of: impl IntoIterator<Item = ResourceAction>) -> Self {
        self.also.push(Need::AnyOf(any_of.into_iter().collect()));
        self
    }

    fn doubting(self, doubt: Option<String>) -> Self {
        Self { doubt: self.doubt.or(doubt), ..self }
    }
}

/// The verbs besides those for reading whose reply holds the object, even in a dry run.
pub(super) const ECHOING_VERBS: [&str; 3] = ["patch", "delete", "deletecollection"];

/// The requests whose reply holds the Secret. Those on the collection are narrowed to it, as a rule on its name allows.
pub(super) fn reading_secret(namespace: &str, name: &str) -> [ResourceAction; 6] {
    let name = if name == ANY_SECRET { UNNAMED } else { name };
    let selector = Requirement { key: "metadata.name".into(), operator: Operator::In, values: vec![name.into()] };
    let [patch, delete, delete_all] = ECHOING_VERBS;
    ["get", "list", "watch", patch, delete, delete_all].map(|verb| ResourceAction {
        field_selector: Vec::from_iter(["list", "watch", delete_all].contains(&verb).then(|| selector.clone())),
        // The server takes no name from the selector of a deletion.
        ..request(verb, "", "secrets", namespace, if verb == delete_all { "" } else { name })
    })
}

impl Graph<'_> {
    /// Whether the inputs hold all of a cluster's objects of a resource, so that one that is not among them is not there.
    fn knows_all(&self, resource: &str) -> bool {
        let is_gap = |gap: &keelgate_access::Unlisted| gap.resource.split('.').next() == Some(resource);
        self.estate.model.cluster.as_ref().is_some_and(|gaps| !gaps.iter().any(is_gap))
            && !self.estate.others.namespaces.is_empty()
    }

    /// The ways to run a pod of one's own design in a namespace. It may run as any account, and mount any Secret.
    pub(super) fn ways_to_run_pods(&self, namespace: &str) -> Vec<Way> {
        let mut ways = Vec::new();
        for kind in WORKLOAD_KINDS.iter().rev() {
            let on = |verb, name| request(verb, kind.group(), kind.plural, namespace, name);
            ways.push(Way::new(StepKind::CreateWorkload, on("create", "")));
            // The account and the volumes of a pod or a Job cannot be changed.
            for verb in ["patch", "update"].into_iter().filter(|_| !matches!(kind.kind, "Pod" | "Job")) {
                let there = self.estate.others.workloads_in(namespace).filter(|workload| workload.kind == kind.kind);
                let there: BTreeSet<&str> = there.map(|workload| workload.id.name.as_str()).collect();
                let pinned = self.holders.of(&on(verb, "")).names_in(namespace);
                for name in [there.first().copied().unwrap_or(UNNAMED)].into_iter().chain(pinned) {
                    let way = Way::new(StepKind::ChangeWorkload, on(verb, name));
                    // A snapshot leaves out a Deployment's ReplicaSets.
                    let owns = |it: &Workload| it.kind == "Deployment" && (name == UNNAMED || it.may_own(name));
                    let is_owned = kind.kind == "ReplicaSet" && self.estate.others.workloads_in(namespace).any(owns);
                    let is_absent = self.knows_all(kind.plural) && !there.contains(name) && !is_owned;
                    ways.push(way.doubting(is_absent.then(|| format!("there is no such {} now", kind.kind))));
                }
            }
        }
        ways
    }

    /// The ways to a token of the account that are not open for the whole namespace at once. `is_for_aws` asks for one
    /// that STS takes, as a Secret's token and impersonation are not.
    pub(super) fn ways_to_account(&self, account: &ObjectName, is_for_aws: bool) -> Vec<Way> {
        let ObjectName { namespace, name } = account;
        let mut ways =
            vec![Way::new(StepKind::MintToken, request("create", "", "serviceaccounts/token", namespace, name))];
        if !is_for_aws {
            let secrets = self.estate.others.token_secrets.get(account).into_iter().flatten();
            ways.extend(
                secrets
                    .flat_map(|secret| reading_secret(namespace, secret))
                    .map(|read| Way::new(StepKind::TokenSecret, read)),
            );
            let creates = request("create", "", "secrets", namespace, "");
            ways.push(Way::new(StepKind::TokenSecret, creates).needing(reading_secret(namespace, ANY_SECRET)));
        }
        let mut ways = self.given_account(account, ways);
        ways.extend(
            (!is_for_aws).then(|| {
                Way::new(StepKind::Impersonate, request("impersonate", "", "serviceaccounts", namespace, name))
            }),
        );
        ways
    }

    /// A token Secret can be made under a name that a rule is pinned to, unless a Secret has that name.
    pub(super) fn ways_to_pinned_tokens(&self, namespace: &str) -> Vec<Way> {
        let creates = request("create", "", "secrets", namespace, "");
        let pinned = reading_secret(namespace, ANY_SECRET).into_iter().flat_map(|any| {
            let names = self.holders.of(&any).names_in(namespace);
            names.into_iter().map(move |name| (name, any.verb.clone()))
        });
        let way = |(name, verb): (&str, String)| {
            let read = reading_secret(namespace, name).into_iter().find(|read| read.verb == verb)?;
            let doubt = format!("it must make a token Secret named {name}, and there may be one of that name");
            Some(Way::new(StepKind::TokenSecret, read).needing([creates.clone()]).doubting(Some(doubt)))
        };
        pinned.filter_map(way).collect()
    }

    /// The ways into the pods that use a Secret. An ephemeral container of any pod can take it into its environment.
    pub(super) fn ways_to_secret_in_pods(&self, namespace: &str, name: &str) -> Vec<Way> {
        let all: Vec<&Workload> = self.estate.others.workloads_in(namespace).collect();
        if all.is_empty() && self.knows_all("pods") {
            return Vec::new();
        }
        let doubt = all.is_empty().then(|| unseen_pods(namespace));
        let mut ways = self.ways_into(namespace, &all, doubt.as_ref());
        ways.retain(|way| way.kind == StepKind::EphemeralContainer || (all.is_empty() && name != ANY_SECRET));
        let using: Vec<&Workload> = all.into_iter().filter(|it| it.secrets.iter().any(|own| own == name)).collect();
        if !using.is_empty() {
            ways.splice(..0, self.ways_into(namespace, &using, None));
        }
        ways
    }

    pub(super) fn is_absent(&self, account: &ObjectName) -> bool {
        let is_listed = account.name == "default" || self.estate.others.service_accounts.contains_key(account);
        account.name.contains(['*', '?'])
            || self.actors.imagined.contains(account)
            || (self.knows_all("serviceaccounts") && !is_listed)
    }

    /// The same ways for an account that may first have to be made.
    pub(super) fn given_account(&self, account: &ObjectName, ways: Vec<Way>) -> Vec<Way> {
        if !self.is_absent(account) {
            return ways;
        }
        let making =
            |way: &Way| way.clone().needing([request("create", "", "serviceaccounts", &account.namespace, "")]);
        let waiting =
            |way: &Way| way.clone().doubting(Some(format!("no {} is known", account.describe("ServiceAccount"))));
        let is_expected = !self.actors.imagined.contains(account);
        ways.iter().map(making).chain(ways.iter().filter(|_| is_expected).map(waiting)).collect()
    }

    /// Whether the inputs say which pods run in a namespace.
    pub(super) fn sees_pods_in(&self, namespace: &str) -> bool {
        self.knows_all("pods") || self.estate.others.workloads_in(namespace).next().is_some()
    }

    pub(super) fn ways_into_pods(&self, account: &ObjectName, is_for_aws: bool) -> Vec<Way> {
        let (others, namespace) = (&self.estate.others, account.namespace.as_str());
        let running: Vec<&Workload> = others.workloads_of(account).collect();
        if running.is_empty() && self.sees_pods_in(namespace) {
            return Vec::new();
        }
        let facts = others.service_accounts.get(account);
        let has_no_role = facts.is_some_and(|facts| facts.role.is_none()) && !self.aws.is_given_a_role(account);
        let mounts =
            |workload: &&Workload| workload.mounts_token.or(facts.and_then(|facts| facts.mounts_token)).unwrap_or(true);
        let doubt = match () {
            () if running.is_empty() => Some(unseen_pods(namespace)),
            () if is_for_aws => {
                has_no_role.then(|| "the account names no role, so its pods may have no token for AWS".into())
            }
            () => (!running.iter().any(mounts)).then(|| "its pods do not mount its token by themselves".into()),
        };
        self.ways_into(namespace, &running, doubt.as_ref())
    }

    /// The ways to run a command in a pod of these workloads or, with none, in any pod of the namespace.
    fn ways_into(&self, namespace: &str, running: &[&Workload], doubt: Option<&String>) -> Vec<Way> {
        let mut ways = Vec::new();
        for (kind, verbs, resource) in [
            (StepKind::Exec, ["create", "get"], "pods/exec"),
            (StepKind::Attach, ["create", "get"], "pods/attach"),
            (StepKind::EphemeralContainer, ["patch", "update"], "pods/ephemeralcontainers"),
            // A pod's image can be changed.
            (StepKind::ChangeWorkload, ["patch", "update"], "pods"),
        ] {
            for verb in verbs {
                let pinned = self.holders.of(&request(verb, "", resource, "", "")).names_in(namespace);
                let own = pinned
                    .into_iter()
                    .filter(|pod| running.is_empty() || running.iter().any(|workload| workload.may_own(pod)));
                let any = running.first().map_or(UNNAMED.into(), |workload| workload.some_pod());
                let pods = [any.as_str()].into_iter().chain(own);
                ways.extend(
                    pods.map(|pod| {
                        Way::new(kind, request(verb, "", resource, namespace, pod)).doubting(doubt.cloned())
                    }),
                );
            }
        }
        for verb in ["create", "get"] {
            let on = |node| {
                Way::new(StepKind::NodeProxy, request(verb, "", "nodes/proxy", "", node)).doubting(doubt.cloned())
            };
            let pinned = self.holders.of(&on("").action).names_in("");
            ways.push(on(UNNAMED));
            ways.extend(
                pinned.into_iter().map(|node| on(node).doubting(Some(format!("the pod may not run on node {node}")))),
            );
        }
        ways
    }

    /// A client certificate can name any user, and any group but `system:masters`.
    pub(super) fn ways_to_a_certificate(&self) -> Vec<Way> {
        let signers = ["kubernetes.io/kube-apiserver-client", "kubernetes.io/*"]
            .map(|signer| request("approve", CERTIFICATES, "signers", "", signer));
        let doubt = self.estate.cloud.is_eks().then(|| "EKS may not sign client certificates".to_owned());
        let approve = |verb| {
            Way::new(
                StepKind::ApproveCsr,
                request(verb, CERTIFICATES, "certificatesigningrequests/approval", "", UNNAMED),
            )
            .needing(signers.clone())
            .needing([request("create", CERTIFICATES, "certificatesigningrequests", "", "")])
            .doubting(doubt.clone())
        };
        ["update", "patch"].map(approve).into()
    }

    /// A mapping can give an IAM principal of one's own any user and any group.
    pub(super) fn ways_to_a_mapping(&self) -> Vec<Way> {
        let Self { estate, .. } = self;
        let is_read = |wanted| estate.logins.sources().any(|(backend, ..)| backend == wanted);
        let is_on_aws = !estate.cloud.principals.is_empty() || !estate.cloud.access_entries.is_empty();
        let mut ways = Vec::new();
        if !estate.cloud.ignores_aws_auth
            && (is_read(Backend::ConfigMap) || (is_on_aws && !self.knows_all("configmaps/aws-auth")))
        {
            let doubt = (!is_read(Backend::ConfigMap))
                .then(|| "the inputs do not say whether the cluster has aws-auth".to_owned());
            let edit = |verb| {
                Way::new(StepKind::EditAwsAuth, request(verb, "", "configmaps", "kube-system", "aws-auth"))
                    .doubting(doubt.clone())
            };
            ways.extend(["patch", "update"].map(edit));
        } else if !estate.cloud.ignores_aws_auth && estate.cloud.is_eks() {
            // EKS reads it as soon as it is there.
            ways.push(Way::new(StepKind::EditAwsAuth, request("create", "", "configmaps", "kube-system", "")));
        }
        for (verb, name) in
            [("create", ""), ("patch", UNNAMED), ("update", UNNAMED)].into_iter().filter(|_| is_read(Backend::Crd))
        {
            ways.push(Way::new(
                StepKind::EditAwsAuth,
                request(verb, "iamauthenticator.k8s.aws", "iamidentitymappings", "", name),
            ));
        }
        ways
    }
}

fn unseen_pods(namespace: &str) -> String {
    format!("the inputs do not say which pods run in {namespace}")
}

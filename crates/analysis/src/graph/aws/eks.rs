//! Finds the calls to EKS by which an IAM principal gets into the cluster, with an access entry or an identity
//! provider, or gets another role, with a Pod Identity association.

use std::rc::Rc;

use indexmap::IndexSet;
use keelgate_access::rbac::Subject;
use keelgate_iam::account_of;
use keelgate_iam::policy::{Asker, Resource};
use keelgate_sets::{Certainty, Pattern, Set};
use keelgate_tenants::POD_IDENTITY_SERVICE;

use super::evaluator::{Keys, SessionEvaluator, proof};
use super::table::PASS_ROLE;
use super::trust::ASSUME_ROLE;
use super::{AwsStep, PrincipalId, linked};
use crate::estate::cloud::access_policies;
use crate::graph::identity_choice::IdentityChoice;
use crate::graph::node::{Actor, How, NewEdge, Node, certainty_with};
use crate::graph::ways::Lead;
use crate::graph::{Graph, StepKind};
use crate::space::{Choices, NAME, NAMESPACE, Proof};

pub(super) const ASSOCIATING: [&str; 2] = ["eks:CreatePodIdentityAssociation", "eks:UpdatePodIdentityAssociation"];
pub(super) const ENTERING: [&str; 4] = [CREATE, UPDATE, ASSOCIATE, "eks:AssociateIdentityProviderConfig"];
const CREATE: &str = "eks:CreateAccessEntry";
const UPDATE: &str = "eks:UpdateAccessEntry";
const ASSOCIATE: &str = "eks:AssociateAccessPolicy";
const CLUSTER_ADMIN: &str = "AmazonEKSClusterAdminPolicy";
/// EKS refuses an entry's user name that starts with one of these, and a group that starts with the first.
const RESERVED: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

/// Evaluates the calls that one session may make to EKS about the cluster.
struct EksCalls<'c> {
    graph: &'c Graph<'c>,
    evaluator: &'c SessionEvaluator<'c>,
    /// The principal whose access entry would be created or changed.
    id: PrincipalId,
    arn: &'c str,
    /// The cluster's ARN, if it is known.
    cluster: Option<&'c str>,
    /// No edge is more certain than this. It is `Speculative` if only an unread policy could allow the calls.
    least: Certainty,
}

impl EksCalls<'_> {
    /// What allows an action on the cluster or, if `sort` is given, on one of its resources of that type, such as
    /// `access-entry`.
    fn may(&self, action: &str, sort: Option<&str>, keys: Keys<'_>) -> Option<Proof> {
        let (evaluator, sets) = (self.evaluator, self.graph.sets);
        let Some(cluster) = self.cluster else {
            let proof = evaluator.may_under(sets, action, &format!("arn:{}:eks:", evaluator.partition()), keys)?;
            return Some(
                proof.doubting([
                    "the cluster must be one that this is allowed on: add the output of `aws eks describe-cluster`"
                        .to_owned(),
                ]),
            );
        };
        let keys: Vec<_> = keys.iter().copied().chain([("eks:clusterName", cluster.rsplit('/').next())]).collect();
        match sort {
            None => evaluator.may(action, cluster, &keys),
            Some(sort) => {
                let mut start = format!("{}/", cluster.replacen(":cluster/", &format!(":{sort}/"), 1));
                // An entry's ARN goes on with its principal's type, account and name.
                if sort == "access-entry" {
                    let kind = if self.arn.contains(":role/") { "role" } else { "user" };
                    let name = self.arn.rsplit('/').next().unwrap_or_default();
                    start += &format!("{kind}/{}/{name}/", account_of(self.arn));
                }
                evaluator.may_under(sets, action, &start, &keys)
            }
        }
    }

    /// The calls that give the principal an access entry with these condition keys, and what allows them. With
    /// `may_keep_own`, an entry that it already has will do, and no call is needed.
    fn entry(&self, keys: Keys<'_>, may_keep_own: bool) -> Option<(Vec<&'static str>, Proof)> {
        let has_own = self.graph.aws.logins_of(self.id).any(|(_, login)| login.is_by_entry);
        let others = [("eks:accessEntryType", Some("STANDARD")), ("eks:principalArn", Some(self.arn))];
        let keys: Vec<_> = keys
            .iter()
            .copied()
            .chain(others.into_iter().filter(|(key, _)| keys.iter().all(|(own, _)| own != key)))
            .collect();
        let of_own = match (has_own, may_keep_own) {
            (true, true) => return Some(Default::default()),
            (true, false) => self.may(UPDATE, Some("access-entry"), &keys).map(|proof| (vec![UPDATE], proof)),
            (false, _) => None,
        };
        let (mut actions, proof) = of_own.or_else(|| Some((vec![CREATE], self.may(CREATE, None, &keys)?)))?;
        if !self.graph.estate.cloud.takes_no_entries {
            return Some((actions, proof));
        }
        actions.insert(0, "eks:UpdateClusterConfig");
        Some((actions, self.may("eks:UpdateClusterConfig", None, &[])?.and(proof)))
    }

    fn edge(&self, to: Node, kind: StepKind, action: String, proof: Proof) -> NewEdge {
        NewEdge {
            to,
            certainty: certainty_with(proof.doubts.first()).max(self.least),
            how: How::AwsStep(Rc::new(AwsStep { kind, action, proof })),
        }
    }

    /// An edge for each access policy that the session may associate with the entry. The search stops at cluster-wide
    /// admin rights, since nothing gives more.
    fn by_access_policies(&self) -> Vec<NewEdge> {
        let (sets, space, mut onward) = (self.graph.sets, self.graph.space, Vec::new());
        let Some((actions, entered)) = self.entry(&[("eks:kubernetesGroups", None), ("eks:username", None)], true)
        else {
            return onward;
        };
        let listed = self.evaluator.values_of("eks:policyArn").into_iter().filter_map(|arn| arn.rsplit('/').next());
        let namespaces = [self.evaluator.patterns_of("eks:namespaces"), vec!["*"]].concat();
        let known = access_policies::names();
        let names: IndexSet<&str> =
            [CLUSTER_ADMIN].into_iter().chain(known.iter().map(String::as_str)).chain(listed).collect();
        for name in names {
            let arn = format!("arn:{}:eks::aws:cluster-access-policy/{name}", self.evaluator.partition());
            let rules = access_policies::rules(name, &self.evaluator.principal.location);
            let doubt = rules.is_none().then(|| format!("what {name} grants is not modelled"));
            let rules = rules.map_or(Set::ALL, |rules| sets.any(rules.iter().map(|rule| space.of_rule(rule))));
            for namespace in [None].into_iter().chain(namespaces.iter().copied().map(Some)) {
                let scope = if namespace.is_some() { "namespace" } else { "cluster" };
                let keys = [
                    ("eks:policyArn", Some(arn.as_str())),
                    ("eks:accessScope", Some(scope)),
                    ("eks:namespaces", namespace),
                ];
                let Some(proof) = self.may(ASSOCIATE, Some("access-entry"), &keys) else { continue };
                let places = namespace.map_or(Set::ALL, |it| {
                    sets.minus(sets.matching(NAMESPACE, &Pattern::glob(it)), sets.is(NAMESPACE, ""))
                });
                let actor = Actor {
                    given: sets.all([rules, places, space.domain]),
                    ..Actor::of(&Subject::User(self.arn.into()))
                };
                let (proof, within) = (
                    entered.clone().and(proof).doubting(doubt.clone()),
                    namespace.map(|it| format!(" in namespace {it}")),
                );
                let is_whole = namespace.is_none()
                    && proof.doubts.len() <= entered.doubts.len().max(usize::from(self.cluster.is_none()));
                let action = format!(
                    "{} of {name}{}",
                    [&actions[..], &[ASSOCIATE]].concat().join(", "),
                    within.unwrap_or_default()
                );
                onward.push(self.edge(actor.into(), StepKind::AccessEntry, action, proof));
                match (is_whole, name) {
                    (true, CLUSTER_ADMIN) => return onward,
                    (true, _) => break,
                    (false, _) => {}
                }
            }
        }
        onward
    }

    /// The edges by which the session chooses its user name and groups, with an access entry or an identity provider of
    /// its own.
    fn by_names(&self) -> Vec<NewEdge> {
        let (sets, evaluator) = (self.graph.sets, self.evaluator);
        let unreserved = |starts: &[&str]| sets.not(sets.one_of(NAME, starts.iter().map(|it| Pattern::prefix(it))));
        let (users, groups, own) = (unreserved(&RESERVED), unreserved(&["system:"]), sets.is(NAME, self.arn));
        let choice = |users, groups| {
            Node::IdentityChoice(IdentityChoice {
                choices: Choices { users, groups, extras: Set::EMPTY },
                accounts: Set::EMPTY,
            })
        };
        let mut options = vec![
            (Some("any"), Some("any"), users, groups),
            (None, Some("any"), own, groups),
            (Some("any"), None, users, Set::EMPTY),
        ];
        let tested = |key| evaluator.patterns_of(key).into_iter();
        let like = |pattern: &str, all| sets.and(sets.matching(NAME, &Pattern::wildcard(pattern)), all);
        options.extend(tested("eks:kubernetesGroups").map(|group| (None, Some(group), own, like(group, groups))));
        options.extend(tested("eks:username").map(|user| (Some(user), None, like(user, users), Set::EMPTY)));
        let mut onward = Vec::new();
        for (user, group, users, groups) in options {
            let Some((actions, proof)) = self.entry(&[("eks:username", user), ("eks:kubernetesGroups", group)], false)
            else {
                continue;
            };
            onward.push(self.edge(choice(users, groups), StepKind::AccessEntry, actions.join(", "), proof));
            if user.and(group).is_some() {
                break;
            }
        }
        if self.arn != evaluator.principal.arn {
            return onward;
        }
        onward.extend(self.as_node());
        let by_provider = self.may("eks:AssociateIdentityProviderConfig", None, &[]);
        onward.extend(by_provider.map(|it| {
            self.edge(choice(groups, groups), StepKind::AccessEntry, "eks:AssociateIdentityProviderConfig".into(), it)
        }));
        onward
    }

    /// The edge to a kubelet's identity, by an access entry of a node's type. Such an entry is always for a role, and
    /// one for EC2 also needs `iam:PassRole` on that role.
    fn as_node(&self) -> Option<NewEdge> {
        let evaluator = self.evaluator;
        let of_type = |kind| {
            let keys = [("eks:accessEntryType", Some(kind)), ("eks:username", None), ("eks:kubernetesGroups", None)];
            self.entry(&keys, false).filter(|(actions, _)| actions.contains(&CREATE))
        };
        let roles = format!("arn:{}:iam::{}:role/", evaluator.partition(), evaluator.account());
        let (actions, proof) = match evaluator.may_under(self.graph.sets, PASS_ROLE, &roles, &[]) {
            Some(_) => of_type("EC2_LINUX").or_else(|| of_type("FARGATE_LINUX"))?,
            None if evaluator.principal.arn.starts_with(&roles) => of_type("FARGATE_LINUX")?,
            None => return None,
        };
        let proof = proof.doubting(["it must get a session of the entry's role that is named after a node".to_owned()]);
        let action = format!("{} for a node", actions.join(", "));
        Some(self.edge(Node::Hub(Lead::Kubelet, Set::ALL), StepKind::AccessEntry, action, proof))
    }

    /// Whether the session controls a pod. An association hands its role only to pods, so it is of no use otherwise.
    fn has_a_pod(&self) -> bool {
        let (graph, running) = (self.graph, self.graph.space.requests(&["create"], "", "pods"));
        let runs_pods = |(id, login): (usize, &crate::Login<'_>)| {
            let actor = Actor { login: Some(id), ..Actor::new(graph.aws.party(self.id), graph.side.caller_of(login)) };
            login.doubt.is_none() && graph.sets.meet(*graph.usable_rights(&actor).at(Certainty::Sure), running)
        };
        self.evaluator.session.pod.is_some() || graph.aws.logins_of(self.id).any(runs_pods)
    }

    fn by_associations(&self) -> Vec<NewEdge> {
        let (aws, evaluator, [create, update]) = (&self.graph.aws, self.evaluator, ASSOCIATING);
        let by_updating = || {
            Some(
                self.may(update, Some("podidentityassociation"), &[])?
                    .doubting(["the pod's account must have an association".to_owned()]),
            )
        };
        let Some((action, associated)) =
            self.may(create, None, &[]).map(|it| (create, it)).or_else(|| Some((update, by_updating()?)))
        else {
            return Vec::new();
        };
        let associated =
            associated.doubting((!self.has_a_pod()).then(|| "it must also control a pod in the cluster".to_owned()));
        let pod = evaluator.session.pod.as_ref();
        let link = |id: PrincipalId| {
            let role =
                aws.principals.get(id).filter(|it| account_of(&it.arn) == evaluator.account() && id != self.id)?;
            let passed =
                evaluator.may("iam:PassRole", &role.arn, &[("iam:PassedToService", Some(POD_IDENTITY_SERVICE))])?;
            let resource = Resource::of_role(&role.arn, role.trust.as_ref(), &role.tags);
            let trusting = |pod| {
                proof(
                    aws.surroundings.trusts(
                        &resource,
                        Asker::Service(POD_IDENTITY_SERVICE),
                        ASSUME_ROLE,
                        &aws.of_association(pod, true),
                    ),
                    role,
                )
            };
            // If the role does not trust the session's own pod, the session may still get to another pod that it
            // trusts.
            let (pod, trusted) =
                pod.and_then(|it| Some((Some(it), trusting(Some(it))?))).or_else(|| Some((None, trusting(None)?)))?;
            let session = pod.map(|it| aws.session_of_pod(it, true)).unwrap_or_default().trimmed(aws, id);
            let link = AwsStep {
                kind: StepKind::Associate,
                action: format!("{action}, iam:PassRole"),
                proof: associated.clone().and(passed).and(trusted),
            };
            Some(linked(id, session, link))
        };
        aws.trusting_pods().filter(|_| self.graph.sets.spend(1)).filter_map(link).collect()
    }
}

impl Graph<'_> {
    /// `None` unless the cluster may be an EKS cluster in the session's own account, since EKS takes no calls from
    /// others.
    fn calls<'c>(
        &'c self,
        id: PrincipalId,
        evaluator: &'c SessionEvaluator<'c>,
        least: Certainty,
    ) -> Option<EksCalls<'c>> {
        let cloud = &self.estate.cloud;
        let has_issuer_of_eks = cloud.issuers.iter().flatten().any(|it| it.starts_with("oidc.eks."));
        let is_on_eks = cloud.is_eks()
            || has_issuer_of_eks
            || !cloud.pod_identities.is_empty()
            || (self.estate.has_logins() && !self.estate.logins.has_settings());
        let (cluster, arn) = (cloud.cluster.as_deref(), &self.aws.principals.get(id)?.arn);
        (is_on_eks && cluster.is_none_or(|it| account_of(it) == evaluator.account())).then_some(EksCalls {
            graph: self,
            evaluator,
            id,
            arn,
            cluster,
            least,
        })
    }

    /// Whether the session can give itself an access entry and an access policy. If so, it gains nothing by changing
    /// another principal's entry.
    pub(super) fn chooses_own_entry(&self, id: PrincipalId, evaluator: &SessionEvaluator<'_>) -> bool {
        self.calls(id, evaluator, Certainty::Sure).is_none_or(|calls| {
            let is_sure = |proof: Proof| proof.doubts.len() <= usize::from(calls.cluster.is_none());
            calls.entry(&[], false).is_some_and(|(_, proof)| is_sure(proof))
                && calls.may(ASSOCIATE, Some("access-entry"), &[]).is_some_and(is_sure)
        })
    }

    /// The edges that principal `id` gets if `giver` creates or changes its access entry.
    pub(super) fn by_entry_of(&self, id: PrincipalId, giver: &SessionEvaluator<'_>) -> Vec<NewEdge> {
        let calls = self.calls(id, giver, Certainty::Sure).filter(|_| self.is_open(StepKind::AccessEntry));
        calls.into_iter().flat_map(|it| [it.by_access_policies(), it.by_names()]).flatten().collect()
    }

    /// All edges that a session gets by calling EKS. `least` is the certainty with which it may make any such call.
    /// `has_all_roles` says that it can already take over every role, so associations add nothing.
    pub(super) fn by_changing_eks(
        &self,
        id: PrincipalId,
        evaluator: &SessionEvaluator<'_>,
        least: Certainty,
        has_all_roles: bool,
    ) -> Vec<NewEdge> {
        let (Some(calls), mut onward) = (self.calls(id, evaluator, least), Vec::new()) else { return Vec::new() };
        if self.is_open(StepKind::AccessEntry) {
            onward.extend(calls.by_access_policies());
            onward.extend(calls.by_names());
        }
        if self.is_open(StepKind::Associate) && least < Certainty::Speculative && !has_all_roles {
            onward.extend(calls.by_associations());
        }
        onward
    }
}

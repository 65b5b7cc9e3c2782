//! Lists what an analysis did not read or does not model. These remarks are printed once, and do not make any answer
//! unknown.

use std::collections::{BTreeSet, HashSet};

use keelgate_access::rbac::{Binding, Rule, Subject};
use keelgate_access::{WORKLOAD_KINDS, groups};
use keelgate_iam::policy::{Objects, has_wildcard};
use keelgate_sets::{Certainty, Set};

use super::node::Node;
use super::{Graph, Party, Scope, StepKind, Target};
use crate::Estate;
use crate::space::EXHAUSTED;

const OF_AWS: &str = "AWS: a resource's policy and the organization's count only if they are among the inputs. KMS grants, ACLs, access points, VPC endpoint policies and root users are not read, and AWS's services are no sources.";
const OF_KUBERNETES: [&str; 2] = [
    "Kubernetes: admission control may refuse a step, and counts only where it enforces a seal. Container escapes, network access and controllers other than Argo CD and Flux are no steps, and a node is taken over only from a Namespace that the inputs define or have made.",
    "Who is in which group is not among the inputs. A user or a group is taken alone, and with other names only where the chain then lets more through.",
];

/// One thing that was not read, was assumed, or is not modelled.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    /// A sentence.
    pub text: String,
    /// It bears only on a question about AWS, or about who logs in from there.
    pub is_about_aws: bool,
    /// It holds whatever the inputs.
    pub is_general: bool,
}

impl Graph<'_> {
    /// Why finding no route proves nothing, if that is so.
    pub fn is_blind_to(&self, target: Option<&Target>) -> Option<String> {
        let principals = &self.estate.cloud.principals;
        let is_read = |arn: &str| principals.contains_key(self.known_as(&Party::Iam(arn.into())).name());
        match target {
            _ if self.space.is_exhausted() => Some(EXHAUSTED.into()),
            Some(target) if target.is_in_aws() && principals.is_empty() => {
                Some("the inputs hold no IAM user or role".into())
            }
            Some(Target::Role(arn)) if !has_wildcard(arn) && !is_read(arn) => {
                Some(format!("{} is not among the inputs", Party::Iam(arn.clone())))
            }
            Some(Target::Role(arn)) if is_read(arn) => self.estate.unread_routes(),
            Some(target) if target.is_in_aws() && self.estate.cloud.has_only_eksctls_roles() => {
                Some("of IAM, the inputs hold only the roles that eksctl creates".into())
            }
            Some(Target::Aws(_, Objects::Like(arn))) if let Some(reason) = self.estate.cloud.unread_region_of(arn) => {
                Some(reason)
            }
            _ => self.estate.unread_routes(),
        }
    }

    /// Why an IAM caller may have routes that are not found, if that is so.
    pub fn is_blind_to_logins(&self) -> Option<String> {
        self.estate.cloud.unread_entries()
    }

    /// Says so if a source gets to an identity whose rights the inputs do not settle, and those could lead on to the
    /// target. At most they make a cluster-admin, so a target that even those cannot reach is not affected.
    pub fn is_blind_past_identities(&self, target: &Target) -> Option<String> {
        let of_roles = self.estate.cloud.missing_roles().filter(|_| self.has_a_way_into_aws());
        if let (Target::Aws(..) | Target::Role(_), Some(reason)) = (target, &of_roles) {
            return Some(reason.clone());
        }
        let of_roles = of_roles.filter(|_| self.is_open(StepKind::Login));
        let reason = self.login_with_missing_entry().or(of_roles).or_else(|| self.estate.unseen_authorizer())?;
        let scope = Scope { targets: std::slice::from_ref(target), closed: &self.closed, ..Scope::default() };
        let administrator = Party::Subject(Subject::Group(groups::MASTERS.into()));
        let routes = Graph::new(self.side, &scope).grow([administrator.into()]).routes_to(target);
        (!routes.is_empty()).then_some(reason)
    }

    /// Whether a source is or becomes a service account or an IAM principal, either of which some role may trust.
    fn has_a_way_into_aws(&self) -> bool {
        self.nodes.keys().any(|node| match node {
            Node::Actor(actor) => actor.caller.identity.service_account().is_some(),
            node => matches!(node, Node::Principal(..)),
        })
    }

    fn login_with_missing_entry(&self) -> Option<String> {
        let cloud = &self.estate.cloud;
        let reason = cloud.missing_entries().filter(|_| self.is_open(StepKind::Login))?;
        let mut parties = self.nodes.keys().filter_map(|node| match node {
            Node::Principal(id, _) => Some(self.aws.party(*id)),
            _ => None,
        });
        let party = parties
            .find(|it| it.name().contains('/') && it.name().parse().is_ok_and(|arn| cloud.may_lack_entry_of(&arn)))?;
        Some(format!("{party} may log in, and {reason}"))
    }

    /// Says so if a part of AWS that is missing could hide a route that a lint reports: one into the cluster, to a
    /// tenant's data, or to a public bucket. If AWS was not asked at all, `unread-cluster` says so.
    pub(crate) fn is_blind_to_findings(&self) -> Option<String> {
        let cloud = &self.estate.cloud;
        let hub = self.nodes.get_index_of(&Node::MissingAssociation);
        let held = hub.map(|id| self.closures.at(Certainty::Speculative).holdings(id)).unwrap_or_default();
        let leads_on = held.requests != Set::EMPTY || (held.aws != Set::EMPTY && !cloud.tenant_sets.is_empty());
        let of_entries = cloud.missing_entries().filter(|_| cloud.is_iam_read || cloud.is_described);
        let of_associations = || cloud.missing_associations().filter(|_| leads_on);
        cloud.refused_iam().or(of_entries).or_else(of_associations).or_else(|| cloud.refused_buckets())
    }

    /// What is particular to these inputs comes first.
    pub fn coverage(&self) -> Vec<Remark> {
        let (estate, cloud) = (self.estate, &self.estate.cloud);
        let gaps: Vec<&str> = estate.model.cluster.iter().flatten().map(|gap| gap.resource.as_str()).collect();
        let mut of_cluster =
            Vec::from_iter((!gaps.is_empty()).then(|| format!("The cluster would not list {}.", gaps.join(", "))));
        of_cluster.extend(estate.unread.first().map(|first| {
            // Several overlays may bring in the same one.
            let places: HashSet<_> = estate.unread.iter().map(|it| &it.problem.location).collect();
            let (count, place) = (places.len(), &first.problem.location);
            format!("Unread inputs: {count}, the first at {place}. `keelgate lint` lists them.")
        }));
        of_cluster.extend(estate.unseen_authorizer().map(|text| format!("Rights may be missing: {text}.")));
        let rbac = &estate.model.rbac;
        let mut dangling =
            rbac.bindings().iter().filter(|it| estate.model.cluster.is_none() && rbac.role(&it.role).is_none());
        of_cluster.extend(dangling.next().map(|first| {
            let (count, role) = (1 + dangling.count(), first.role.describe("Role"));
            format!(
                "Bindings to roles that no input defines: {count}, the first to {role}. Add those with -f or --live."
            )
        }));
        of_cluster.extend(estate.unread_logins().map(|text| format!("Logins may be missing: {text}.")));
        let unread = estate.logins.sources().filter_map(|(_, name, source)| source.mappings.is_err().then_some(name));
        of_cluster.extend(unread.map(|name| format!("{name} cannot be read, so whom it maps is left out.")));
        if self.side.deployment.is_gateway_alone() {
            of_cluster.push(
                "The Policies run in a gateway, so they do not bind service accounts, nodes or EKS's own logins."
                    .into(),
            );
        }
        let mut of_aws = Vec::new();
        match (cloud.is_iam_read, self.aws.unread()) {
            (false, _) => {
                of_aws.push("IAM was not read: add the output of `aws iam get-account-authorization-details`.".into())
            }
            (true, 0) => {}
            (true, count) => {
                of_aws.push(format!("The policies of {count} of the users and roles that are named were not read."))
            }
        }
        of_aws.extend(
            (!estate.has_logins())
                .then(|| "No aws-auth and no access entries were read, so no IAM principal logs in.".into()),
        );
        let bare =
            cloud.access_entries.values().filter(|entry| entry.username.is_none() && entry.groups.is_empty()).count();
        of_aws.extend((bare > 0).then(|| format!("The groups of {bare} of the access entries were not read: add `aws eks describe-access-entry` for each.")));
        of_aws.extend(cloud.remarks.iter().cloned());
        let lists = [
            (of_cluster, false, false),
            (of_aws, true, false),
            (Vec::from_iter(undefined_namespaces(estate)), false, false),
            (vec![OF_AWS.into()], true, true),
            (OF_KUBERNETES.map(str::to_owned).into(), false, true),
        ];
        lists
            .into_iter()
            .flat_map(|(texts, is_about_aws, is_general)| {
                texts.into_iter().map(move |text| Remark { text, is_about_aws, is_general })
            })
            .collect()
    }
}

/// Names the namespaces in which a binding lets someone make pods, and whose Pod Security no input shows.
fn undefined_namespaces(estate: &Estate) -> Option<String> {
    let rbac = &estate.model.rbac;
    let makes_pods = |rule: &Rule| {
        rule.has_verb("create")
            && WORKLOAD_KINDS.iter().any(|it| rule.has_group(it.group()) && rule.has_resource_path(it.plural))
    };
    let is_in_undefined =
        |it: &&Binding| !it.id.is_cluster_wide() && !estate.objects.namespaces.contains_key(&it.id.namespace);
    let bindings = rbac.bindings().iter().filter(is_in_undefined);
    let of_makers = bindings.filter(|it| rbac.rules_of(&it.role).any(|(_, rule)| makes_pods(rule)));
    let names: BTreeSet<&str> = of_makers.map(|it| it.id.namespace.as_str()).collect();
    Some(format!(
        "Namespaces in which someone makes pods, and that no input defines: {}, the first {}. To count taking over a \
         node from there, add them with -f or --live.",
        names.len(),
        names.first()?
    ))
}

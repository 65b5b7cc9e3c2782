//! What the inputs say about AWS: IAM's users and roles, EKS's logins and Pod Identity, TenantSets, and eksctl's
//! ClusterConfigs.
//!
//! The AWS CLI's replies have no `kind`, and are told by their keys.

pub(crate) mod access_policies;
mod eks;
mod eksctl;
mod entries;
mod iam;
mod issuers;
mod planned;
mod refusals;
pub(crate) mod replies;
mod tenants;
mod unparsed;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use eks::PodIdentity;
pub(crate) use eksctl::ClusterLogins;
pub use entries::{AccessEntry, AccessPolicy};
pub(crate) use issuers::issuer_of;
use keelgate_access::rbac::ObjectName;
use keelgate_access::{API_VERSION, Model, SNAPSHOT_KIND};
use keelgate_document::{Location, Node, Object, Reader, Repeats};
use keelgate_iam::account_of;
use keelgate_iam::policy::{Context, NamedPolicy, Permissions, Surroundings};
use keelgate_tenants::{Desired, TenantSet};

/// The `kind` under which a snapshot keeps a reply of AWS.
pub const REPLY_KIND: &str = "AwsReply";
/// Stands for the cluster's account where no input gives it.
const STAND_IN_ACCOUNT: &str = "000000000000";

/// An IAM user or role.
#[derive(Debug, Clone)]
pub struct Principal {
    /// Its ARN, including the path.
    pub arn: String,
    /// Its unique ID, if that is known.
    pub id: Option<String>,
    /// Its policies and its boundary. A user's policies include those of its groups.
    pub permissions: Permissions,
    /// A role's trust policy.
    pub trust: Option<NamedPolicy>,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// Where it stands.
    pub location: Location,
}

impl Principal {
    /// The condition keys that describe it as a caller.
    pub fn context(&self) -> Context {
        Context::of_principal(&self.arn, self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }
}

/// A role annotation that eksctl puts on a service account because a ClusterConfig asks for it.
#[derive(Debug, Clone)]
pub(crate) struct Annotation {
    pub(crate) account: ObjectName,
    pub(crate) role: String,
    pub(crate) location: Location,
}

/// The AWS side of an [`Estate`](crate::Estate).
#[derive(Debug, Clone, Default)]
pub struct Cloud {
    /// The users and roles, by ARN.
    pub principals: BTreeMap<String, Principal>,
    /// EKS's access entries, by the ARNs of their principals.
    pub access_entries: BTreeMap<String, AccessEntry>,
    /// The Pod Identity associations, in the order read.
    pub pod_identities: Vec<PodIdentity>,
    /// Each TenantSet's roles, which are among the principals too.
    pub tenant_sets: Vec<Desired>,
    /// The issuers of this cluster's tokens, without `https://`. None if the inputs do not settle that.
    pub issuers: Option<BTreeSet<String>>,
    /// The cluster takes access entries alone, so aws-auth counts for nothing.
    pub ignores_aws_auth: bool,
    /// EKS has described the cluster.
    pub is_described: bool,
    /// Some details of IAM were read, if only to show that there are no users or roles.
    pub is_iam_read: bool,
    /// The accounts whose users and roles were read.
    pub accounts: BTreeSet<String>,
    /// The ARN of the cluster that EKS has described.
    pub(crate) cluster: Option<String>,
    /// Its authentication mode is CONFIG_MAP.
    pub(crate) takes_no_entries: bool,
    /// IAM's groups, managed policies and instance profiles. They matter to callers who may change IAM.
    pub(crate) directory: iam::Directory,
    /// Resources' policies, and the organization's.
    pub surroundings: Surroundings,
    /// What was assumed, or is known to be missing.
    pub remarks: BTreeSet<String>,
    /// AWS refused a snapshot the policy of some bucket, and no other input holds it.
    has_refused_buckets: bool,
    /// The policies that are among the inputs, but do not parse.
    pub(crate) unparsed: unparsed::UnparsedPolicies,
    /// One for each ClusterConfig. Their entries count before [`Self::access_entries`].
    pub(crate) clusters: Vec<ClusterLogins>,
    pub(crate) annotations: Vec<Annotation>,
    /// The issuers that ClusterConfigs' roles trust, which may be stand-ins.
    pub(crate) planned_issuers: BTreeSet<String>,
    /// What `diff` compares as text, by the name of its ClusterConfig and then by its own.
    parts: BTreeMap<String, BTreeMap<String, eksctl::Part>>,
    /// The inputs hold a ClusterConfig, or a cluster with EKS's mark in its version or with EKS's own roles.
    has_marks_of_eks: bool,
    /// The inputs hold a snapshot or a live cluster, and it is on EKS.
    is_cluster_on_eks: bool,
    /// That cluster may have access entries that the inputs do not hold.
    lacks_entries: bool,
    /// The same for Pod Identity associations.
    lacks_associations: bool,
    /// The keys of [`Self::access_entries`], by the form of an ARN that all of a principal's calls share.
    entries_by_principal: HashMap<String, String>,
}

impl Cloud {
    /// Whether the inputs show that EKS runs the cluster.
    pub(crate) fn is_eks(&self) -> bool {
        self.is_described || self.has_marks_of_eks || !self.access_entries.is_empty()
    }

    /// Whether all principals come from ClusterConfigs. Those list only the roles that eksctl creates, so other roles
    /// may exist.
    pub(crate) fn has_only_eksctls_roles(&self) -> bool {
        !self.clusters.is_empty() && !self.is_iam_read && self.tenant_sets.is_empty()
    }
}

pub(crate) fn is_version_of_eks(server_version: &str) -> bool {
    server_version.contains("-eks-")
}

/// Gathers the documents of a [`Cloud`].
#[derive(Debug, Clone, Default)]
pub(crate) struct CloudInputs {
    cloud: Cloud,
    iam: iam::Details,
    replies: replies::Replies,
    /// By name, so that a later one replaces an earlier one.
    sets: BTreeMap<String, TenantSet>,
    /// The ClusterConfigs, also by name.
    configs: BTreeMap<String, eksctl::ClusterConfig>,
    named_roles: eksctl::Named,
    /// From `describe-cluster`, with the cluster's ARN.
    described: Option<(String, String)>,
    /// Where `describe-cluster` gives the authentication mode CONFIG_MAP, in which there are no access entries.
    config_map_mode: Option<Location>,
    /// The inputs name every access entry: they hold `list-access-entries`, or a snapshot that asked EKS.
    are_entries_listed: bool,
    /// The same for Pod Identity associations. Any among the files are taken to be all.
    are_associations_listed: bool,
}

impl CloudInputs {
    /// Takes a document if it is about AWS, and says whether it is.
    pub(crate) fn read(&mut self, object: Object<'_>, reader: &Reader) -> bool {
        match (object.api_version, object.kind) {
            (API_VERSION, "TenantSet") => {
                self.sets.extend(
                    TenantSet::read(&reader.root(object.node, Repeats::Refused)).map(|set| (set.name.clone(), set)),
                );
                true
            }
            (API_VERSION, SNAPSHOT_KIND) => {
                let version = object.node.get("serverVersion").and_then(Node::as_str);
                self.cloud.has_marks_of_eks |= version.is_some_and(is_version_of_eks);
                false
            }
            _ if eksctl::ClusterConfig::is_one(object) => {
                self.read_cluster_config(object, reader);
                true
            }
            (_, "" | REPLY_KIND) => {
                let root = reader.root(object.node, Repeats::LastWins);
                let is_of_iam = replies::with_reader(object, reader, &mut self.cloud.remarks, |reader, remarks| {
                    self.iam.read(&reader.root(object.node, Repeats::LastWins), remarks, &mut self.cloud.unparsed)
                });
                self.cloud.is_iam_read |= is_of_iam;
                is_of_iam || self.read_eks(&root, object.kind == REPLY_KIND) || self.replies.read(&root)
            }
            _ => false,
        }
    }

    /// Notes a document that this alternative leaves out.
    pub(crate) fn pass_over(&mut self, object: Object<'_>, reader: &Reader) {
        self.replies.pass_over(object, reader);
    }

    /// `annotated` are the roles that service accounts name.
    pub(crate) fn finish<'a>(mut self, annotated: impl Iterator<Item = &'a str>, model: &mut Model) -> Cloud {
        self.settle_entries(model);
        let Self { mut cloud, mut iam, replies, sets, configs, named_roles, described, .. } = self;
        iam.resolve(&mut cloud);
        let found = issuers::settle(&mut cloud, sets.values(), described, annotated);
        sets.values().for_each(|set| tenants::add(&mut cloud, set, found.as_ref(), &iam, &mut model.warnings));
        configs.into_values().for_each(|config| config.apply(&mut cloud, found.as_ref(), &iam, &named_roles));
        cloud.surroundings.accounts.extend(cloud.principals.keys().map(|arn| account_of(arn).to_owned()));
        replies.settle(&mut cloud, &mut model.warnings);
        cloud.add_refused_policies();
        if !cloud.clusters.is_empty() {
            cloud.ignores_aws_auth = cloud.clusters.iter().all(|cluster| cluster.ignores_aws_auth);
        }
        cloud
    }
}

//! Reads the output of `aws iam get-account-authorization-details`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use keelgate_document::Field;
use keelgate_iam::account_of;
use keelgate_iam::policy::{Condition, Document, Effect, Listed, NamedPolicy, Permissions, Statement, json_of};
use serde_json::Value;

use super::unparsed::UnparsedPolicies;
use super::{Cloud, Principal};

const LISTS: [&str; 4] = ["RoleDetailList", "UserDetailList", "GroupDetailList", "Policies"];
/// AWS's own policies for nodes, with the actions that they keep to. AWS may change what they allow within those.
const NODE_POLICIES: [(&str, &[&str]); 8] = [
    (
        "AmazonEKS_CNI_Policy",
        &[
            "ec2:Describe*",
            "ec2:CreateTags",
            "ec2:Assign*",
            "ec2:Unassign*",
            "ec2:*NetworkInterface",
            "ec2:ModifyNetworkInterfaceAttribute",
        ],
    ),
    ("AmazonEKSWorkerNodePolicy", &["ec2:Describe*", "eks:Describe*", "eks-auth:*"]),
    ("AmazonEC2ContainerRegistryReadOnly", &["ecr:*"]),
    ("AmazonEC2ContainerRegistryPullOnly", &["ecr:*"]),
    ("AmazonEC2ContainerRegistryPowerUser", &["ecr:*"]),
    (
        "AmazonSSMManagedInstanceCore",
        &["ssm:Describe*", "ssm:Get*", "ssm:List*", "ssm:Put*", "ssm:Update*", "ssmmessages:*", "ec2messages:*"],
    ),
    ("CloudWatchAgentServerPolicy", &["cloudwatch:*", "ec2:Describe*", "logs:*", "ssm:Get*", "xray:*"]),
    (
        "service-role/AmazonEBSCSIDriverPolicy",
        &[
            "ec2:Describe*",
            "ec2:*Volume",
            "ec2:CopyVolumes",
            "ec2:*Snapshot",
            "ec2:*Tags",
            "ec2:EnableFastSnapshotRestores",
        ],
    ),
];

/// A user's, role's or group's policies, before the managed ones are looked up.
#[derive(Debug, Clone, Default)]
struct Attached {
    inline: Vec<NamedPolicy>,
    managed: Vec<String>,
    groups: Vec<String>,
    boundary: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Details {
    principals: Vec<(Principal, Attached)>,
    /// By account and name.
    groups: HashMap<(String, String), (String, Attached)>,
    managed: HashMap<String, Arc<Document>>,
    directory: Directory,
}

/// What IAM holds besides its users and roles.
#[derive(Debug, Clone, Default)]
pub(crate) struct Directory {
    /// The policies of each group, by its ARN.
    pub(crate) groups: BTreeMap<String, Vec<NamedPolicy>>,
    /// The ARNs of each user's groups.
    pub(crate) memberships: HashMap<String, Vec<String>>,
    /// The managed policies that were read.
    pub(crate) managed: HashMap<String, Arc<Document>>,
    /// Their other versions, each named with its ID.
    pub(crate) other_versions: HashMap<String, Vec<NamedPolicy>>,
    /// The roles that are in an instance profile.
    pub(crate) in_profiles: HashSet<String>,
}

impl Details {
    /// False for a document of another sort.
    pub(super) fn read(
        &mut self,
        root: &Field<'_>,
        remarks: &mut BTreeSet<String>,
        unparsed: &mut UnparsedPolicies,
    ) -> bool {
        let has = |key| root.node().is_some_and(|node| node.get(key).is_some());
        let has_versions = || {
            root.get("Policies").node().is_some_and(|list| list.has_item(|it| it.get("PolicyVersionList").is_some()))
        };
        if !LISTS.iter().take(3).any(|key| has(key)) && !has_versions() {
            return false;
        }
        if root.get("IsTruncated").boolean() == Some(true) || root.get("NextToken").is_set() {
            root.warn(
                "is only one page of IAM's details",
                "unless the other pages are among the inputs, run the command without --max-items",
            );
            remarks.insert(format!(
                "{} is one page of IAM's details; users and roles on other pages count only if those were given.",
                root.location().file
            ));
        }
        for (list, inline) in [("RoleDetailList", "RolePolicyList"), ("UserDetailList", "UserPolicyList")] {
            self.principals.extend(
                root.get(list)
                    .items()
                    .filter_map(|entry| Some((principal(&entry, unparsed)?, attached(&entry, inline, "", unparsed)))),
            );
        }
        for role in root.get("RoleDetailList").items().filter(|it| !it.get("InstanceProfileList").is_empty_list()) {
            self.directory.in_profiles.extend(role.get("Arn").text().map(str::to_owned));
        }
        for group in root.get("GroupDetailList").items() {
            let arn = group.get("Arn").required_text("give the whole entry").unwrap_or_default();
            let name = arn.rsplit('/').next().unwrap_or_default();
            self.groups.insert(
                (account_of(arn).into(), name.into()),
                (arn.into(), attached(&group, "GroupPolicyList", &format!(" of group {name}"), unparsed)),
            );
        }
        for policy in root.get("Policies").items() {
            let (versions, default) = (policy.get("PolicyVersionList"), policy.get("DefaultVersionId").text());
            let is_default = |version: &Field<'_>| {
                version
                    .get("IsDefaultVersion")
                    .boolean()
                    .unwrap_or(default.is_some() && version.get("VersionId").text() == default)
            };
            let arn = policy.get("Arn").text().unwrap_or_default();
            // Only AWS can choose among the versions of its own policies.
            let others = versions.items().filter(|it| account_of(arn) != "aws" && !is_default(it)).map(|it| {
                let name = format!("version {} of {arn}", it.get("VersionId").text().unwrap_or_default());
                NamedPolicy { document: document(&it.get("Document"), || name.clone(), unparsed), name }
            });
            self.directory.other_versions.insert(arn.to_owned(), others.collect());
            let found = versions
                .items()
                .find(is_default)
                .and_then(|version| document(&version.get("Document"), || arn.into(), unparsed));
            self.managed.extend(policy.get("Arn").required_text("give the whole entry").map(str::to_owned).zip(found));
        }
        true
    }

    pub(super) fn resolve(&mut self, cloud: &mut Cloud) {
        for (mut principal, own) in std::mem::take(&mut self.principals) {
            let account = account_of(&principal.arn).to_owned();
            let mut policies = self.policies_of(&own);
            for name in own.groups {
                let known = self.groups.get(&(account.clone(), name.clone()));
                self.directory
                    .memberships
                    .entry(principal.arn.clone())
                    .or_default()
                    .extend(known.map(|(arn, _)| arn.clone()));
                let unread = || vec![NamedPolicy { name: format!("the policies of group {name}"), document: None }];
                policies.extend(
                    self.groups
                        .get(&(account.clone(), name.clone()))
                        .map_or_else(unread, |(_, group)| self.policies_of(group)),
                );
            }
            principal.permissions = Permissions { policies, boundary: own.boundary.map(|arn| self.managed(&arn)) };
            cloud.accounts.insert(account);
            cloud.principals.insert(principal.arn.clone(), principal);
        }
        let groups = self.groups.values().map(|(arn, group)| (arn.clone(), self.policies_of(group))).collect();
        cloud.directory = Directory { groups, managed: self.managed.clone(), ..std::mem::take(&mut self.directory) };
    }

    fn policies_of(&self, attached: &Attached) -> Vec<NamedPolicy> {
        attached.inline.iter().cloned().chain(attached.managed.iter().map(|arn| self.managed(arn))).collect()
    }

    pub(super) fn managed(&self, arn: &str) -> NamedPolicy {
        NamedPolicy { name: arn.to_owned(), document: self.managed.get(arn).cloned().or_else(|| known_outline(arn)) }
    }
}

/// What is known of one of AWS's own policies without its text.
fn known_outline(arn: &str) -> Option<Arc<Document>> {
    let (name, services) = NODE_POLICIES.into_iter().find(|(name, _)| arn.ends_with(&format!(":aws:policy/{name}")))?;
    Some(outline("AWS", name, services))
}

/// A policy that may allow anything within these services, and nothing else.
pub(super) fn outline(author: &str, name: &str, services: &[&str]) -> Arc<Document> {
    let listed =
        |items: &[&str]| Listed { is_negated: false, items: items.iter().map(|item| (*item).to_owned()).collect() };
    let statement = Statement {
        sid: String::new(),
        effect: Effect::Allow,
        principals: None,
        actions: listed(services),
        resources: Some(listed(&["*"])),
        conditions: vec![Condition { operator: format!("that {author} sets"), key: name.into(), values: Vec::new() }],
        has_variables: true,
    };
    Arc::new(Document { statements: vec![statement] })
}

fn principal(entry: &Field<'_>, unparsed: &mut UnparsedPolicies) -> Option<Principal> {
    let arn = entry.get("Arn").required_text("give the whole entry")?.to_owned();
    let tag = |tag: Field<'_>| Some((tag.get("Key").written()?.to_owned(), tag.get("Value").written()?.to_owned()));
    let trust = || NamedPolicy {
        name: "its trust policy".into(),
        document: document(&entry.get("AssumeRolePolicyDocument"), || format!("the trust policy of {arn}"), unparsed),
    };
    Some(Principal {
        id: entry.get("RoleId").text().or(entry.get("UserId").text()).map(str::to_owned),
        permissions: Permissions::default(),
        trust: arn.contains(":role/").then(trust),
        tags: entry.get("Tags").items().filter_map(tag).collect(),
        location: entry.location(),
        arn,
    })
}

fn attached(entry: &Field<'_>, inline_key: &str, owner: &str, unparsed: &mut UnparsedPolicies) -> Attached {
    let inline = |policy: Field<'_>| {
        let name = policy.get("PolicyName").written().unwrap_or_default();
        let what = || format!("inline policy {name} of {}", entry.get("Arn").text().unwrap_or_default());
        NamedPolicy {
            name: format!("inline policy {name}{owner}"),
            document: document(&policy.get("PolicyDocument"), what, unparsed),
        }
    };
    let arn = |policy: Field<'_>| policy.get("PolicyArn").required_text("give the whole entry").map(str::to_owned);
    Attached {
        inline: entry.get(inline_key).items().map(inline).collect(),
        managed: entry.get("AttachedManagedPolicies").items().filter_map(arn).collect(),
        groups: entry.get("GroupList").items().filter_map(|name| name.written().map(str::to_owned)).collect(),
        boundary: entry.get("PermissionsBoundary").get("PermissionsBoundaryArn").text().map(str::to_owned),
    }
}

/// The CLI decodes a document, and the API leaves it URL-encoded. One that cannot be read may say anything, and
/// is added to `unparsed` as `what`.
pub(super) fn document(
    field: &Field<'_>,
    what: impl FnOnce() -> String,
    unparsed: &mut UnparsedPolicies,
) -> Option<Arc<Document>> {
    let read = match field.node().and_then(|node| node.as_str()) {
        Some(text) => Document::parse(text),
        None => Document::from_json(&as_written(field)),
    };
    let warn = |error: &_| {
        field.warn(format_args!("cannot be read, so what it allows is unknown: {error}"), "give it as IAM has it");
        unparsed.add(what(), &as_written(field), field.location());
    };
    read.inspect_err(warn).ok().map(Arc::new)
}

/// The CLI writes YAML 1.2, in which an unquoted `yes` is text, and IAM compares it as such.
fn as_written(field: &Field<'_>) -> Value {
    match field.node() {
        Some(node) if node.is_map() => field.entries().map(|(key, value)| (key, as_written(&value))).collect(),
        Some(node) if !node.items().is_empty() => field.items().map(|item| as_written(&item)).collect(),
        Some(node) if node.as_bool().is_some() => field.written().into(),
        _ => json_of(field),
    }
}

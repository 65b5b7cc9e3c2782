//! The IAM roles that eksctl creates.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use keelgate_document::{Field, Location, Node};
use keelgate_iam::Arn;
use keelgate_iam::policy::{Document, NamedPolicy, Permissions};
use keelgate_tenants::{AUDIENCE, Cluster, POD_IDENTITY_SERVICE};
use serde_json::{Value, json};

use super::ClusterConfig;
use super::keys::given;
use crate::estate::cloud::iam::{Details, outline};
use crate::estate::cloud::{Principal, STAND_IN_ACCOUNT};

/// What one of eksctl's switches attaches.
#[derive(Clone, Copy)]
pub(super) enum Preset {
    /// One of AWS's managed policies.
    Managed(&'static str),
    /// A policy of eksctl's own. Its text changes with eksctl's version, and keeps to these services.
    Own(&'static [&'static str]),
}

pub(super) const IMAGE_BUILDER: Preset = Preset::Managed("AmazonEC2ContainerRegistryPowerUser");
pub(super) const AUTO_SCALER: Preset = Preset::Own(&["autoscaling:*", "ec2:*", "eks:*"]);
pub(super) const ROUTE_53: Preset = Preset::Own(&["route53:*"]);
pub(super) const EBS: Preset = Preset::Managed("service-role/AmazonEBSCSIDriverPolicy");
pub(super) const EFS_CSI: Preset = Preset::Own(&["elasticfilesystem:*"]);
pub(super) const LOAD_BALANCER: Preset = Preset::Own(&[
    "acm:*",
    "cognito-idp:*",
    "ec2:*",
    "elasticloadbalancing:*",
    "iam:*",
    "shield:*",
    "waf-regional:*",
    "wafv2:*",
]);
pub(super) const CNI: Preset = Preset::Managed("AmazonEKS_CNI_Policy");
/// The keys of `wellKnownPolicies`.
pub(super) const WELL_KNOWN: [(&str, Preset); 7] = [
    ("imageBuilder", IMAGE_BUILDER),
    ("autoScaler", AUTO_SCALER),
    ("awsLoadBalancerController", LOAD_BALANCER),
    ("externalDNS", ROUTE_53),
    ("certManager", ROUTE_53),
    ("ebsCSIController", EBS),
    ("efsCSIController", EFS_CSI),
];

/// How much of a role's ARN a ClusterConfig gives.
#[derive(Debug, Clone)]
pub(super) enum RoleName {
    Arn(String),
    /// Its name, in the cluster's account. Where CloudFormation makes one up, a stand-in.
    Named(String),
}

impl fmt::Display for RoleName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Arn(text) | Self::Named(text)) = self;
        formatter.write_str(text)
    }
}

impl RoleName {
    pub(super) fn arn(&self, cluster: &Cluster, named: &Named) -> String {
        match self {
            Self::Arn(arn) => arn.clone(),
            Self::Named(name) => {
                let mapped = named.0.get(&name.to_lowercase()).filter(|_| cluster.account == STAND_IN_ACCOUNT);
                format!("arn:{}:iam::{}:role/{name}", cluster.partition, mapped.unwrap_or(&cluster.account))
            }
        }
    }
}

/// The accounts of the roles that log in, by the roles' names in lower case. While the cluster's account is not
/// known, a role that eksctl creates under such a name is taken for that role, so that no route through it is lost.
#[derive(Debug, Clone, Default)]
pub(in crate::estate::cloud) struct Named(HashMap<String, String>);

impl Named {
    pub(super) fn among(arns: impl Iterator<Item = String>) -> Self {
        let arns = arns.filter_map(|text| text.parse::<Arn>().ok());
        Self(arns.filter_map(|arn| Some((arn.role()?.to_lowercase(), arn.account.clone()))).collect())
    }
}

/// Who may assume a role.
#[derive(Debug, Clone)]
pub(super) enum Trust {
    /// The service account with this `sub`.
    Subject(String),
    /// Those whose `sub` matches this pattern.
    SubjectLike(String),
    /// Every service account of the cluster.
    AnySubject,
    PodIdentity,
    Instances,
}

/// A role before its account and its managed policies are looked up.
#[derive(Debug, Clone)]
pub(super) struct Role {
    pub(super) name: RoleName,
    trust: Trust,
    /// Their ARNs.
    pub(super) managed: Vec<String>,
    inline: Vec<NamedPolicy>,
    boundary: Option<String>,
    tags: BTreeMap<String, String>,
    location: Location,
}

/// The keys under which one kind of section describes its role.
pub(super) struct RoleKeys {
    pub(super) name: &'static str,
    pub(super) managed: &'static str,
    pub(super) inline: &'static str,
    pub(super) boundary: &'static str,
    /// The key of its switches, and what each attaches.
    pub(super) presets: (&'static str, &'static [(&'static str, Preset)]),
}

impl ClusterConfig {
    /// Reads a role. `purpose` goes into its name, if it is given none.
    pub(super) fn read_role(&mut self, section: &Field<'_>, keys: &RoleKeys, purpose: &str, trust: Trust) -> Role {
        let name =
            given(&section.get(keys.name)).map_or_else(|| format!("eksctl-{}-{purpose}", self.name), str::to_owned);
        let mut role = Role {
            name: RoleName::Named(name),
            trust,
            managed: section.get(keys.managed).strings(),
            inline: Vec::new(),
            boundary: given(&section.get(keys.boundary)).map(str::to_owned),
            tags: tags(&section.get("tags")),
            location: section.location(),
        };
        let (switches, presets) = (section.get(keys.presets.0), keys.presets.1);
        self.check_keys(&switches, &presets.iter().map(|(key, _)| *key).collect::<Vec<_>>());
        for (key, preset) in presets.iter().filter(|(key, _)| switches.get(key).boolean() == Some(true)) {
            self.attach(&mut role, key, *preset);
        }
        let inline = section.get(keys.inline);
        inline.expect_map();
        if let Some(node) = inline.node().filter(|node| node.is_map() && !node.is_empty_map()) {
            let name = format!("{} of {}", keys.inline, role.name);
            // CloudFormation's functions, such as Fn::Sub, may stand anywhere in it.
            let document = Document::from_json(&Node::to_json(node)).inspect_err(|error| {
                inline.warn(
                    format_args!("cannot be read, so what it allows is unknown: {error}"),
                    "write it as plain IAM",
                );
                self.note_without(&name, &inline, &[], "the policy cannot be read");
            });
            role.inline.push(NamedPolicy { name, document: document.ok().map(Arc::new) });
        }
        role
    }

    pub(super) fn attach(&self, role: &mut Role, switch: &str, preset: Preset) {
        match preset {
            Preset::Managed(name) => role.managed.push(format!("arn:{}:iam::aws:policy/{name}", self.partition)),
            Preset::Own(services) => role.inline.push(NamedPolicy {
                name: format!("eksctl's policy {switch}"),
                document: Some(outline("eksctl", switch, services)),
            }),
        }
    }
}

impl Role {
    pub(super) fn principal(
        &self,
        arn: String,
        cluster: &Cluster,
        shared_tags: &BTreeMap<String, String>,
        iam: &Details,
    ) -> Principal {
        let trust = Document::from_json(&json!({"Version": "2012-10-17", "Statement": self.trust.statement(cluster)}));
        Principal {
            arn,
            id: None,
            permissions: Permissions {
                policies: self.inline.iter().cloned().chain(self.managed.iter().map(|arn| iam.managed(arn))).collect(),
                boundary: self.boundary.as_ref().map(|arn| iam.managed(arn)),
            },
            trust: Some(NamedPolicy { name: "its trust policy".into(), document: trust.ok().map(Arc::new) }),
            tags: shared_tags.clone().into_iter().chain(self.tags.clone()).collect(),
            location: self.location.clone(),
        }
    }
}

impl Trust {
    fn statement(&self, Cluster { issuer, account, partition, .. }: &Cluster) -> Value {
        let of_service = |service, actions: &[&str]| json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": actions});
        let (aud, sub) = (format!("{issuer}:aud"), format!("{issuer}:sub"));
        let condition = match self {
            Self::PodIdentity => return of_service(POD_IDENTITY_SERVICE, &["sts:AssumeRole", "sts:TagSession"]),
            Self::Instances => return of_service("ec2.amazonaws.com", &["sts:AssumeRole"]),
            Self::Subject(subject) => json!({"StringEquals": {aud: AUDIENCE, sub: subject}}),
            Self::SubjectLike(pattern) => json!({"StringEquals": {aud: AUDIENCE}, "StringLike": {sub: pattern}}),
            Self::AnySubject => json!({"StringEquals": {aud: AUDIENCE}}),
        };
        let provider = format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}");
        json!({
            "Effect": "Allow", "Principal": {"Federated": provider}, "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": condition,
        })
    }
}

pub(super) fn tags(field: &Field<'_>) -> BTreeMap<String, String> {
    field.entries().map(|(key, value)| (key.to_owned(), value.text().unwrap_or_default().to_owned())).collect()
}

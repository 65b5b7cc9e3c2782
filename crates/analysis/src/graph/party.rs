//! Whoever a route starts from, or passes through.

use std::fmt;

use keelgate_access::Identity;
use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_iam::policy::ANONYMOUS;
use keelgate_iam::{Arn, ArnError, account_of};
use keelgate_sets::{Set, UNNAMED};

use super::aws::{is_outsider, is_saml};
use crate::Estate;
use crate::space::{Attribute, Caller, Known};

/// A Kubernetes subject, or something in IAM.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    /// A user with no groups of its own, some member of a group, or a service account's pods.
    Subject(Subject),
    /// A user, a role or a whole account, by its ARN, or an identity provider with some claims. `*` is every account,
    /// and `anonymous` anyone without one.
    Iam(String),
}

/// Why some text names nobody.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// It starts as an ARN does.
    #[error("{0:?} is not the ARN of a user or role")]
    Arn(String, #[source] ArnError),
    /// It lacks a part.
    #[error("{0:?} names nobody: write user:NAME, group:NAME, serviceaccount:NAMESPACE/NAME or an ARN")]
    Form(String),
    /// A cluster or a snapshot shows that it is not there.
    #[error("the cluster has no {0}: check the name, or add its manifest with -f")]
    Absent(Party),
}

/// Whoever a route starts from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    /// The subject or IAM principal.
    pub party: Party,
    /// The further groups, user name or `extra` that it has.
    pub only_with: Vec<Attribute>,
    /// It is known to have no other groups.
    pub(crate) is_whole: bool,
    /// Only these of its requests are looked at.
    pub(crate) within: Set,
}

impl From<Party> for Source {
    fn from(party: Party) -> Self {
        Self { party, only_with: Vec::new(), is_whole: false, within: Set::ALL }
    }
}

impl Source {
    /// A user in just these groups or, with none, the party as it is.
    pub fn with_groups(party: Party, groups: &[String]) -> Self {
        Self {
            only_with: groups.iter().cloned().map(Attribute::Group).collect(),
            is_whole: !groups.is_empty(),
            ..party.into()
        }
    }

    /// Who `can-i` takes it for, given its names with `--as`, `--as-group` and `--as-user-extra`. None in IAM.
    pub fn identity(&self) -> Option<Identity> {
        matches!(self.party, Party::Subject(_)).then_some(())?;
        let attributes = Vec::from_iter(self.attributes());
        let of_kind = |kind| attributes.iter().filter(move |it| it.kind() == kind).map(|it| it.name().to_owned());
        let user = of_kind("User").next().unwrap_or_else(|| UNNAMED.into());
        let identity = Identity::impersonated(user, of_kind("Group").collect());
        let extras: Vec<Attribute> = attributes.iter().filter(|it| it.kind() == "Extra").cloned().collect();
        Some(Caller { identity, known: Known::ALL, is_gated: false }.with(&extras).identity)
    }

    /// Its own name together with `only_with`. Two sources that differ only in which name they are listed under have
    /// the same attributes.
    pub(crate) fn attributes(&self) -> std::collections::BTreeSet<Attribute> {
        let own = if let Party::Subject(subject) = &self.party { Some(Attribute::of(subject)) } else { None };
        own.into_iter().chain(self.only_with.iter().cloned()).collect()
    }
}

impl Party {
    /// Such as `Group oncall, with group developers`.
    pub fn along_with(&self, only_with: &[Attribute]) -> String {
        format!("{self}{}", Attribute::as_clause(only_with))
    }

    /// Reads `KIND:NAME` or `KIND/NAME`, an ARN, or a bare name, which is a user's unless only a group has it.
    pub fn parse(text: &str, estate: &Estate) -> Result<Self, SourceError> {
        if text == "public:anonymous" {
            return Ok(Self::Iam(ANONYMOUS.into()));
        }
        if text == "*" || (text.starts_with("arn:") && is_outsider(text)) {
            return Ok(Self::Iam(text.into()));
        }
        if text.starts_with("arn:") {
            return text
                .parse::<Arn>()
                .map(|_| Self::Iam(text.to_owned()))
                .map_err(|error| SourceError::Arn(text.into(), error));
        }
        let (kind, name) = text.split_once([':', '/']).unwrap_or(("", text));
        let is_bound =
            |subject: &Subject| estate.model.rbac.bindings().iter().any(|binding| binding.subjects.contains(subject));
        let subject = match kind.to_lowercase().as_str() {
            _ if name.is_empty() => None,
            "user" => Some(Subject::of_user(name)),
            "group" => Some(Subject::Group(name.to_owned())),
            "serviceaccount" | "sa" => (name
                .split_once(['/', ':'])
                .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty()))
            .map(|(namespace, name)| {
                Subject::ServiceAccount(ObjectName { namespace: namespace.into(), name: name.into() })
            }),
            _ => Some(Subject::Group(text.into()))
                .filter(|group| is_bound(group) && !is_bound(&Subject::of_user(text)))
                .or(Some(Subject::of_user(text))),
        };
        subject.map(Self::Subject).ok_or_else(|| SourceError::Form(text.to_owned()))
    }

    /// Refuses a party that a cluster or a snapshot shows not to exist, since a no for it would mean nothing.
    pub fn check_presence(&self, estate: &Estate) -> Result<(), SourceError> {
        let (objects, cloud) = (&estate.objects, &estate.cloud);
        let is_absent = match self {
            Self::Subject(Subject::ServiceAccount(id)) => {
                let is_default = id.name == "default" && objects.namespaces.contains_key(&id.namespace);
                estate.knows_all("serviceaccounts") && !is_default && !objects.service_accounts.contains_key(id)
            }
            Self::Iam(arn) if arn.contains('/') && !is_outsider(arn) => {
                let name = |arn: &str| Some(arn.parse::<Arn>().ok()?.canonical().to_string().to_lowercase());
                let is_listed = estate.model.cluster.is_some() && cloud.accounts.contains(account_of(arn));
                let is_whole =
                    !cloud.remarks.iter().any(|it| it.contains("one page")) && !arn.contains(":federated-user/");
                let mut known = cloud.principals.keys().chain(cloud.access_entries.keys());
                is_listed && is_whole && !known.any(|known| name(known) == name(arn))
            }
            _ => false,
        };
        if is_absent { Err(SourceError::Absent(self.clone())) } else { Ok(()) }
    }

    /// `User`, `Group`, `ServiceAccount`, `IAMRole`, `IAMUser`, `AWSAccount`, `OIDCProvider`, `SAMLProvider` or `Public`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Subject(subject) => subject.kind(),
            Self::Iam(name) if is_saml(name) => "SAMLProvider",
            Self::Iam(name) if is_outsider(name) => "OIDCProvider",
            Self::Iam(name) if name == ANONYMOUS => "Public",
            Self::Iam(arn) if arn.contains(":role/") => "IAMRole",
            Self::Iam(arn) if arn.contains(":user/") || arn.contains(":federated-user/") => "IAMUser",
            Self::Iam(_) => "AWSAccount",
        }
    }

    /// Whether it is named as Kubernetes' own controllers are.
    pub fn is_of_kubernetes(&self) -> bool {
        self.namespace() == "kube-system" || (self.kind() == "User" && self.name().starts_with("system:kube-"))
    }

    /// Whether AWS itself put it there: EKS's service-linked role, or the provider behind Identity Center's roles.
    pub fn is_of_aws(&self) -> bool {
        let Self::Iam(name) = self else { return false };
        let is_of_identity_center =
            is_saml(name) && name.contains(":saml-provider/AWSSSO_") && name.contains("_DO_NOT_DELETE");
        // IAM keeps this path for the roles that services make, so nobody else can give a role such an ARN.
        name.contains(":role/aws-service-role/eks.amazonaws.com/") || is_of_identity_center
    }

    /// Its name or ARN.
    pub fn name(&self) -> &str {
        match self {
            Self::Subject(Subject::User(name) | Subject::Group(name)) | Self::Iam(name) => name,
            Self::Subject(Subject::ServiceAccount(id)) => &id.name,
        }
    }

    /// Empty for all but a service account.
    pub fn namespace(&self) -> &str {
        if let Self::Subject(Subject::ServiceAccount(id)) = self { &id.namespace } else { "" }
    }
}

/// Such as `ServiceAccount shop/web`.
impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => subject.fmt(formatter),
            Self::Iam(arn) => write!(formatter, "{} {arn}", self.kind()),
        }
    }
}

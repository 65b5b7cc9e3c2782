//! Whoever a route starts from, or passes through.

use std::fmt;

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_iam::{Arn, ArnError};

use crate::Estate;
use crate::who_can::user_subject;

/// A Kubernetes subject, or something in IAM.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    /// A user with no groups of its own, some member of a group, or a service account's pods.
    Subject(Subject),
    /// A user, a role or a whole account, by its ARN. `*` is every account.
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
}

impl Party {
    /// Reads `KIND:NAME` or `KIND/NAME`, an ARN, or a bare name, which is a user's unless only a group has it.
    pub fn parse(text: &str, estate: &Estate) -> Result<Self, SourceError> {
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
            "user" => Some(user_subject(name)),
            "group" => Some(Subject::Group(name.to_owned())),
            "serviceaccount" | "sa" => (name
                .split_once(['/', ':'])
                .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty()))
            .map(|(namespace, name)| {
                Subject::ServiceAccount(ObjectName { namespace: namespace.into(), name: name.into() })
            }),
            _ => Some(Subject::Group(text.into()))
                .filter(|group| is_bound(group) && !is_bound(&user_subject(text)))
                .or(Some(user_subject(text))),
        };
        subject.map(Self::Subject).ok_or_else(|| SourceError::Form(text.to_owned()))
    }

    /// `User`, `Group`, `ServiceAccount`, `IAMRole`, `IAMUser` or `AWSAccount`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Subject(subject) => subject.kind(),
            Self::Iam(arn) if arn.contains(":role/") => "IAMRole",
            Self::Iam(arn) if arn.contains(":user/") || arn.contains(":federated-user/") => "IAMUser",
            Self::Iam(_) => "AWSAccount",
        }
    }

    /// Whether it is named as Kubernetes' own controllers are.
    pub fn is_of_kubernetes(&self) -> bool {
        self.namespace() == "kube-system" || (self.kind() == "User" && self.name().starts_with("system:kube-"))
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

//! The ARNs of IAM principals.

use std::fmt;
use std::str::FromStr;

use crate::partition::{Partition, UnknownPartition};

/// The ARN of something that can sign a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arn {
    /// Its partition.
    pub partition: Partition,
    /// Twelve digits.
    pub account: String,
    /// Who it is within the account.
    pub principal: Principal,
}

/// What an [`Arn`] names. A path is empty, or ends with a slash.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are the parts of the ARN")]
pub enum Principal {
    /// `root`
    Root,
    /// `user/PATH/NAME`
    User { path: String, name: String },
    /// `role/PATH/NAME`
    Role { path: String, name: String },
    /// `assumed-role/ROLE/SESSION`, in which STS leaves the role's path out.
    Session { role: String, session: String },
    /// `federated-user/NAME`
    Federated { name: String },
}

/// Why some text is not the ARN of a principal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ArnError {
    /// It has the wrong parts.
    #[error("it must look like arn:aws:iam::111122223333:role/NAME")]
    Shape,
    /// No such partition.
    #[error(transparent)]
    Partition(#[from] UnknownPartition),
    /// It has a region.
    #[error("IAM has no regions, so nothing may stand between the two colons before the account")]
    Region,
    /// The account is malformed.
    #[error("the account ID must have 12 digits")]
    Account,
    /// It names something that cannot sign.
    #[error("it must name an iam role, user or root, or an sts assumed-role or federated-user")]
    Resource,
    /// IAM allows no such name.
    #[error("a name holds only letters, digits and +=,.@_-, so no wildcard and no space")]
    Name,
}

/// The account field of any ARN as it is written, which may be a pattern. Empty if there is none.
pub fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}

/// Whether this is the twelve digits of an AWS account.
pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether IAM takes this as the name of a user, a role or a session.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte))
}

fn name(text: &str) -> Result<String, ArnError> {
    is_name(text).then(|| text.to_owned()).ok_or(ArnError::Name)
}

fn path_and_name(text: &str) -> Result<(String, String), ArnError> {
    let (path, last) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
    // A wildcard here would seem to narrow a mapping, and narrow nothing.
    if !path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'*') {
        return Err(ArnError::Name);
    }
    Ok((path.to_owned(), name(last)?))
}

impl FromStr for Arn {
    type Err = ArnError;

    fn from_str(text: &str) -> Result<Self, ArnError> {
        let parts: Vec<&str> = text.splitn(6, ':').collect();
        let &["arn", partition, service, region, account, resource] = parts.as_slice() else {
            return Err(ArnError::Shape);
        };
        let partition = partition.parse()?;
        if !region.is_empty() {
            return Err(ArnError::Region);
        }
        if !is_account_id(account) {
            return Err(ArnError::Account);
        }
        let principal = match (service, resource.split_once('/')) {
            ("iam", None) if resource == "root" => Principal::Root,
            ("iam", Some(("user", rest))) => path_and_name(rest).map(|(path, name)| Principal::User { path, name })?,
            ("iam", Some(("role", rest))) => path_and_name(rest).map(|(path, name)| Principal::Role { path, name })?,
            ("sts", Some(("federated-user", rest))) => Principal::Federated { name: name(rest)? },
            ("sts", Some(("assumed-role", rest))) => {
                let (role, session) = rest.split_once('/').ok_or(ArnError::Resource)?;
                Principal::Session { role: name(role)?, session: name(session)? }
            }
            _ => return Err(ArnError::Resource),
        };
        Ok(Self { partition, account: account.to_owned(), principal })
    }
}

impl fmt::Display for Arn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (service, resource) = match &self.principal {
            Principal::Root => ("iam", "root".to_owned()),
            Principal::User { path, name } => ("iam", format!("user/{path}{name}")),
            Principal::Role { path, name } => ("iam", format!("role/{path}{name}")),
            Principal::Session { role, session } => ("sts", format!("assumed-role/{role}/{session}")),
            Principal::Federated { name } => ("sts", format!("federated-user/{name}")),
        };
        write!(formatter, "arn:{}:{service}::{}:{resource}", self.partition, self.account)
    }
}

impl Arn {
    /// What all sessions of a role share: its ARN without a path. Any other ARN is its own canonical form.
    pub fn canonical(&self) -> Self {
        match self.role() {
            Some(name) => {
                Self { principal: Principal::Role { path: String::new(), name: name.to_owned() }, ..self.clone() }
            }
            None => self.clone(),
        }
    }

    /// The name of the role, if this is one or a session of one.
    pub fn role(&self) -> Option<&str> {
        match &self.principal {
            Principal::Role { name, .. } | Principal::Session { role: name, .. } => Some(name),
            _ => None,
        }
    }

    /// Whether this is a role's ARN with a path, which STS never reports.
    pub fn has_role_path(&self) -> bool {
        matches!(&self.principal, Principal::Role { path, .. } if !path.is_empty())
    }
}

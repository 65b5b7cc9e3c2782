//! Tells which command of the AWS CLI printed a document, and what the document says that it is about.

use std::collections::BTreeSet;

use keelgate_document::Node;
use keelgate_iam::is_account_id;
use keelgate_iam::policy::Document;
use serde_json::Value;

use super::{node_as_text, parse};

/// A command, or several whose replies look alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Command {
    BucketPolicy,
    /// That of a bucket or of an account.
    PublicAccessBlock,
    BucketEncryption,
    BucketLocation,
    Buckets,
    SecretPolicy,
    Secret,
    Secrets,
    KeyPolicy,
    Key,
    Keys,
    Aliases,
    KeyTags,
    Organization,
    ControlPolicy,
    Targets,
    /// `list-policies` and `list-policies-for-target`.
    Policies,
    Parents,
    /// `list-accounts` and `list-accounts-for-parent`.
    Accounts,
    Roots,
    /// `describe-account` and `describe-organizational-unit`, which tell what the next reply is about.
    Target,
}

/// What a reply is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Subject {
    /// By name.
    Bucket(String),
    /// By ARN.
    Secret(String),
    /// By ARN or ID.
    Key(String),
    /// An SCP or an RCP, by ID.
    Policy(String),
    Account(String),
    /// An organizational unit or the root.
    Unit(String),
    Organization(String),
}

impl Subject {
    pub(super) fn name(&self) -> &str {
        let (Self::Bucket(name)
        | Self::Secret(name)
        | Self::Key(name)
        | Self::Policy(name)
        | Self::Account(name)
        | Self::Unit(name)
        | Self::Organization(name)) = self;
        name
    }

    pub(super) fn target(id: String) -> Self {
        if is_account_id(&id) { Self::Account(id) } else { Self::Unit(id) }
    }
}

impl Command {
    pub(super) fn of(node: &Node<'_>) -> Option<Self> {
        let has = |keys: &[&str]| node.at(keys).is_some();
        let lists = |list, key| node.get(list)?.items().first()?.get(key)?.as_str();
        let is_empty = |list| node.get(list).is_some_and(|it| it.items().is_empty());
        let is_of_organizations = |list| lists(list, "Arn").is_some_and(|arn| arn.contains(":organizations:"));
        let is_secret = node.get("ARN").and_then(Node::as_str).is_some_and(|arn| arn.contains(":secretsmanager:"));
        let describes = ["CreatedDate", "LastChangedDate", "VersionIdsToStages", "KmsKeyId", "Tags"];
        let is_owned = node.get("Buckets").is_some_and(|_| has(&["Owner"]) || has(&["AccountId"]));
        Some(match () {
            // These two come with a secret's value or its version, and say nothing of its policy or its key.
            () if is_secret && (has(&["VersionId"]) || has(&["SecretString"])) => return None,
            () if is_secret && !has(&["ResourcePolicy"]) && describes.iter().any(|key| has(&[key])) => Self::Secret,
            () if is_secret => Self::SecretPolicy,
            () if has(&["SecretList"]) => Self::Secrets,
            () if has(&["Policy", "PolicySummary"]) => Self::ControlPolicy,
            () if has(&["Policy"]) || has(&["Statement"]) => return Self::of_policy(node),
            () if has(&["PublicAccessBlockConfiguration"]) => Self::PublicAccessBlock,
            () if has(&["ServerSideEncryptionConfiguration"]) => Self::BucketEncryption,
            () if has(&["LocationConstraint"]) => Self::BucketLocation,
            () if is_owned || lists("Buckets", "Name").is_some() => Self::Buckets,
            () if has(&["KeyMetadata", "Arn"]) => Self::Key,
            () if lists("Keys", "KeyArn").is_some() => Self::Keys,
            () if lists("Aliases", "AliasName").is_some() || is_empty("Aliases") => Self::Aliases,
            () if lists("Tags", "TagKey").is_some() => Self::KeyTags,
            () if is_empty("Tags") && (has(&["Truncated"]) || has(&["KeyId"])) => Self::KeyTags,
            () if has(&["Organization", "Id"]) => Self::Organization,
            () if lists("Targets", "TargetId").is_some() || is_empty("Targets") => Self::Targets,
            () if lists("Policies", "Id").is_some_and(|id| id.starts_with("p-")) || is_empty("Policies") => {
                Self::Policies
            }
            () if lists("Parents", "Id").is_some() => Self::Parents,
            () if is_of_organizations("Accounts") || lists("Accounts", "Id").is_some_and(is_account_id) => {
                Self::Accounts
            }
            () if lists("Roots", "Id").is_some() => Self::Roots,
            () if has(&["Account", "Id"]) || has(&["OrganizationalUnit", "Id"]) => Self::Target,
            () => return None,
        })
    }

    /// S3, KMS and other services all put a policy under `Policy`, and `--query Policy --output text` prints it bare.
    fn of_policy(node: &Node<'_>) -> Option<Self> {
        let (has, policy) = (|key| node.get(key).is_some(), node_as_text(node.get("Policy").unwrap_or(node)));
        let document = parse(&policy).ok();
        let statements = || document.iter().flat_map(|it| &it.statements);
        let acts_on = |start| {
            statements().flat_map(|it| &it.actions.items).any(|action| action.to_lowercase().starts_with(start))
        };
        let is_of_a_bucket = document.iter().flat_map(resources).any(|arn| bucket_in(arn).is_some());
        if !has("Policy") {
            let is_attached = statements().all(|it| it.principals.is_some() && it.resources.is_some());
            let names_one = document.as_ref().and_then(only_bucket).is_some();
            let command = if names_one { Some(Self::BucketPolicy) } else { acts_on("kms:").then_some(Self::KeyPolicy) };
            return command.filter(|_| is_attached);
        }
        let is_broken = document.is_none() && (policy.is_string() || policy.get("Statement").is_some());
        let is_default = node.get("PolicyName").and_then(Node::as_str) == Some("default");
        let is_anywhere = document.iter().flat_map(resources).all(|arn| arn == "*");
        match () {
            () if has("Bucket") || is_of_a_bucket => Some(Self::BucketPolicy),
            () if has("KeyId") || is_default || acts_on("kms:") => Some(Self::KeyPolicy),
            () if is_broken && policy.to_string().contains("kms:") && !policy.to_string().contains("s3:") => {
                Some(Self::KeyPolicy)
            }
            () => (is_broken || (acts_on("s3:") && is_anywhere)).then_some(Self::BucketPolicy),
        }
    }

    /// What the reply itself says that it is about, in a key of AWS's or in one that was added.
    pub(super) fn subject(self, node: &Node<'_>) -> Option<Subject> {
        let at = |keys: &[&str]| node_as_text(node.at(keys)?).as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let bucket = || at(&["Bucket"]).map(|it| Subject::Bucket(bucket_in(&it).unwrap_or(&it).to_owned()));
        let account = || at(&["AccountId"]).map(Subject::Account);
        let document = || parse(&node_as_text(node.get("Policy").unwrap_or(node))).ok();
        match self {
            Self::BucketPolicy => bucket().or_else(|| Some(Subject::Bucket(only_bucket(&document()?)?.to_owned()))),
            Self::PublicAccessBlock => bucket().or_else(account),
            Self::BucketEncryption | Self::BucketLocation => bucket(),
            Self::Buckets => account(),
            Self::SecretPolicy | Self::Secret => at(&["ARN"]).map(Subject::Secret),
            Self::KeyPolicy => {
                let is_key = |arn: &&str| arn.contains(":key/") && is_plain(arn);
                let named = || only(resources(&document()?).filter(is_key)).map(str::to_owned);
                at(&["KeyId"]).or_else(named).map(Subject::Key)
            }
            Self::Key => at(&["KeyMetadata", "Arn"]).map(Subject::Key),
            Self::Aliases | Self::KeyTags => at(&["KeyId"]).map(Subject::Key),
            Self::Organization => at(&["Organization", "Id"]).map(Subject::Organization),
            Self::ControlPolicy => at(&["Policy", "PolicySummary", "Id"]).map(Subject::Policy),
            Self::Targets => at(&["PolicyId"]).map(Subject::Policy),
            Self::Policies => at(&["TargetId"]).map(Subject::target),
            Self::Parents => at(&["ChildId"]).map(Subject::target),
            Self::Accounts => at(&["ParentId"]).map(Subject::Unit),
            Self::Target => at(&["Account", "Id"]).or_else(|| at(&["OrganizationalUnit", "Id"])).map(Subject::target),
            Self::Secrets | Self::Keys | Self::Roots => None,
        }
    }

    /// The policy in a reply, unless the reply says that there is none.
    pub(super) fn policy(self, body: &Value) -> Option<&Value> {
        let policy = match self {
            Self::BucketPolicy | Self::KeyPolicy => body.get("Policy").or(Some(body)),
            Self::SecretPolicy => body.get("ResourcePolicy"),
            Self::ControlPolicy => body.pointer("/Policy/Content"),
            _ => None,
        };
        policy.filter(|it| !it.is_null())
    }

    /// Whether a subject has at most one such reply, which is so for everything but lists.
    pub(super) fn has_one_page(self) -> bool {
        !self.what().is_empty()
    }

    /// A name for what such a reply holds, for messages. Empty for a list.
    pub(super) fn what(self) -> &'static str {
        match self {
            Self::BucketPolicy => "bucket policy",
            Self::PublicAccessBlock => "public access block",
            Self::BucketEncryption => "bucket encryption",
            Self::BucketLocation => "bucket location",
            Self::SecretPolicy => "secret policy",
            Self::Secret => "secret",
            Self::KeyPolicy => "key policy",
            Self::Key => "key",
            Self::ControlPolicy => "control policy",
            _ => "",
        }
    }

    /// The key to add to a reply that does not name its subject. None where a reply needs no subject.
    pub(super) fn key_to_add(self) -> Option<&'static str> {
        Some(match self {
            Self::BucketPolicy | Self::BucketEncryption | Self::BucketLocation => r#""Bucket": "NAME""#,
            Self::PublicAccessBlock => r#""Bucket": "NAME" or "AccountId": "ID""#,
            Self::Buckets => r#""AccountId": "ID""#,
            Self::KeyPolicy | Self::KeyTags => r#""KeyId": "ARN""#,
            Self::Targets => r#""PolicyId": "p-ID""#,
            Self::Parents => r#""ChildId": "ID""#,
            _ => return None,
        })
    }

    /// Whether such a reply can be about this, though it does not say so.
    pub(super) fn may_be_about(self, subject: &Subject) -> bool {
        match subject {
            Subject::Bucket(_) => matches!(
                self,
                Self::BucketPolicy | Self::PublicAccessBlock | Self::BucketEncryption | Self::BucketLocation
            ),
            Subject::Key(_) => matches!(self, Self::KeyPolicy | Self::KeyTags),
            Subject::Policy(_) => self == Self::Targets,
            Subject::Account(_) => {
                matches!(self, Self::PublicAccessBlock | Self::Buckets | Self::Policies | Self::Parents)
            }
            Subject::Unit(id) => self == Self::Policies || (self == Self::Parents && id.starts_with("ou-")),
            Subject::Secret(_) | Subject::Organization(_) => false,
        }
    }
}

/// The entries of every `Resource` and `NotResource`.
pub(super) fn resources(document: &Document) -> impl Iterator<Item = &str> {
    document.statements.iter().flat_map(|it| &it.resources).flat_map(|it| &it.items).map(String::as_str)
}

/// The bucket in the ARN of a bucket or an object.
pub(super) fn bucket_in(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split_once(":s3:::")?.1.split('/').next()
}

/// Whether a name has no wildcard and no variable.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains(['*', '?', '$', '{'])
}

/// S3 takes a bucket's policy only if it is about that bucket alone.
fn only_bucket(document: &Document) -> Option<&str> {
    only(resources(document).filter_map(bucket_in).filter(|name| is_plain(name)))
}

/// The one value that all the items have.
pub(super) fn only<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut all: BTreeSet<T> = items.into_iter().collect();
    all.pop_first().filter(|_| all.is_empty())
}

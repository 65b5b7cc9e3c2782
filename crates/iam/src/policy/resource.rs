//! What is known of the resource that a request is about.

use std::collections::BTreeMap;

use keelgate_document::Location;
use keelgate_sets::{Answer, Pattern};

use super::{Context, NamedPolicy, Statement, public};

/// A bucket with its objects, a secret, a key or a role.
#[derive(Debug, Clone)]
pub struct Resource {
    /// Its ARN. That of a resource which was not read may have wildcards.
    pub arn: String,
    /// The account that it belongs to.
    pub owner: Owner,
    /// Its own policy.
    pub policy: ResourcePolicy,
    /// Its tags, or `None` if they were not read.
    pub tags: Option<BTreeMap<String, String>>,
    /// Its region, if that is known.
    pub region: Option<String>,
    /// Whether Block Public Access, of the bucket or its account, has `RestrictPublicBuckets`.
    pub restricts_public: Answer,
    /// The key of a secret, or a bucket's default one.
    pub encryption: Encryption,
    /// A key that AWS manages.
    pub is_aws_managed: bool,
    /// A key's aliases, such as `alias/logs`. None if they were not read.
    pub aliases: Option<Vec<String>>,
    /// Where its policy stands, or else the first reply about it.
    pub location: Location,
}

/// Whose a resource is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Owner {
    /// A bucket's ARN does not say.
    Unknown,
    /// This account's.
    Account(String),
}

/// The policy that is attached to a resource.
#[derive(Debug, Clone)]
pub enum ResourcePolicy {
    /// It was not read, so there may be one.
    Unread,
    /// It has none.
    Absent,
    /// The resource has this policy.
    Is(NamedPolicy),
}

/// What a resource's content is encrypted with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Encryption {
    /// It was not read.
    Unread,
    /// The service's own key, which takes no permission.
    Plain,
    /// A KMS key that AWS manages, which only the account's own principals can use.
    AwsManagedKey,
    /// The customer's KMS key with this ARN.
    Key(String),
}

/// One of the six parts of an ARN, counted from 0.
pub(super) fn part(arn: &str, position: usize) -> &str {
    arn.splitn(6, ':').nth(position).unwrap_or_default()
}

/// The account in an ARN, unless that has none or a wildcard there.
pub fn account_in(arn: &str) -> Option<&str> {
    Some(part(arn, 4)).filter(|it| crate::is_account_id(it))
}

impl Resource {
    /// One of which only the ARN is known.
    pub fn unread(arn: &str) -> Self {
        let is_region = |text: &&str| text.contains('-') && !text.contains(['*', '?', '$']);
        Self {
            arn: arn.to_owned(),
            owner: account_in(arn).map_or(Owner::Unknown, |it| Owner::Account(it.into())),
            policy: ResourcePolicy::Unread,
            tags: None,
            region: Some(part(arn, 3)).filter(is_region).map(str::to_owned),
            restricts_public: Answer::No,
            encryption: Encryption::Unread,
            is_aws_managed: false,
            aliases: None,
            location: Location::whole(""),
        }
    }

    /// A role, whose trust policy is its resource policy.
    pub fn of_role(arn: &str, trust: Option<&NamedPolicy>, tags: &BTreeMap<String, String>) -> Self {
        let policy = trust.map_or(ResourcePolicy::Absent, |it| ResourcePolicy::Is(it.clone()));
        Self { policy, tags: Some(tags.clone()), ..Self::unread(arn) }
    }

    /// Such as `s3`.
    pub fn service(&self) -> &str {
        part(&self.arn, 2)
    }

    /// Whether it is a KMS key, which nobody may use unless its own policy says so.
    pub fn is_key(&self) -> bool {
        self.service() == "kms" && !part(&self.arn, 5).starts_with("alias/")
    }

    /// The ARNs that requests about it have.
    pub fn arns(&self) -> Vec<Pattern> {
        let own = Pattern::wildcard(&self.arn);
        match self.service() {
            "s3" if !self.arn.contains('/') => vec![Pattern::wildcard(&format!("{}/*", self.arn)), own],
            _ => vec![own],
        }
    }

    /// The statements of its policy, if that was read.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let policy = if let ResourcePolicy::Is(policy) = &self.policy { policy.document.as_ref() } else { None };
        policy.into_iter().flat_map(|it| &it.statements)
    }

    /// The statements for which S3 counts a bucket's policy as public, each with its number.
    pub fn public_statements(&self) -> impl Iterator<Item = (usize, &Statement)> {
        (1..).zip(self.statements()).filter(|(_, it)| self.makes_public(it) == Answer::Yes)
    }

    /// Whether Block Public Access keeps other accounts out.
    pub(super) fn is_blocked(&self) -> Answer {
        match self.restricts_public {
            Answer::No => Answer::No,
            restricts => restricts.and(Answer::any(self.statements().map(|it| self.makes_public(it)))),
        }
    }

    fn makes_public(&self, statement: &Statement) -> Answer {
        if self.service() == "s3" { public::is_public(statement, self.statements()) } else { Answer::No }
    }

    /// Adds what a request about it says of it.
    pub(super) fn describe(&self, mut context: Context, owner: Option<&str>) -> Context {
        for key in ["aws:ResourceAccount", "s3:ResourceAccount"] {
            context = owner.into_iter().fold(context, |context, account| context.with(key, account));
        }
        context = self.region.iter().fold(context, |context, region| context.with("aws:RequestedRegion", region));
        if let Some(aliases) = &self.aliases {
            context = aliases
                .iter()
                .fold(context.without("kms:ResourceAliases"), |it, alias| it.with("kms:ResourceAliases", alias));
        }
        // A bucket's tags count only where it is set to use them.
        let Some(tags) = self.tags.as_ref().filter(|_| self.service() != "s3") else { return context };
        for prefix in ["aws", self.service()] {
            context = context.without(&format!("{prefix}:ResourceTag/*"));
            context =
                tags.iter().fold(context, |it, (key, value)| it.with(&format!("{prefix}:ResourceTag/{key}"), value));
        }
        context
    }
}

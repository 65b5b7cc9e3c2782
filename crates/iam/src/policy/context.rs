//! What is known of a request's condition keys.

use std::collections::BTreeMap;

use super::is_like;

/// What a request has for one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fact<'a> {
    /// These values.
    Is(&'a [String]),
    /// None.
    Absent,
    /// It cannot be told.
    Unknown,
}

/// Keys are compared without case. Any that is not mentioned is unknown.
#[derive(Debug, Clone, Default)]
pub struct Context {
    known: BTreeMap<String, Vec<String>>,
    absent: Vec<String>,
    /// These are unknown even if a pattern of `absent` matches.
    open: Vec<String>,
}

impl Context {
    /// Adds a value of a key.
    pub fn with(mut self, key: &str, value: impl Into<String>) -> Self {
        self.known.entry(key.to_lowercase()).or_default().push(value.into());
        self
    }

    /// Gives a key this value, in place of any that it has.
    pub fn replacing(mut self, key: &str, value: impl Into<String>) -> Self {
        self.known.insert(key.to_lowercase(), vec![value.into()]);
        self
    }

    /// Says that the request has none of the keys that match a pattern, but for those that are given a value.
    pub fn without(mut self, pattern: &str) -> Self {
        self.absent.push(pattern.to_lowercase());
        self
    }

    /// Says that a key has a value, though not which.
    pub fn with_unknown(mut self, key: &str) -> Self {
        self.known.remove(&key.to_lowercase());
        self.open.push(key.to_lowercase());
        self
    }

    /// Takes another's values in place of its own, for the keys that the other has.
    pub fn overridden_by(mut self, other: Self) -> Self {
        self.known.extend(other.known);
        self
    }

    /// What is known of a key.
    pub fn get(&self, key: &str) -> Fact<'_> {
        let key = key.to_lowercase();
        match self.known.get(&key) {
            Some(values) => Fact::Is(values),
            None if self.open.contains(&key) => Fact::Unknown,
            None if self.absent.iter().any(|pattern| is_like(pattern, &key)) => Fact::Absent,
            None => Fact::Unknown,
        }
    }

    /// A pod's call of `sts:AssumeRoleWithWebIdentity`. The issuer has no `https://`.
    pub fn of_web_identity(issuer: &str, subject: &str, audience: &str) -> Self {
        // Another issuer's claims are never there, and Kubernetes' tokens have no `amr`.
        let others = ["*.*:sub", "*.*:aud", "*.*:oaud", "*.*:amr", "sts:externalid"];
        (others.into_iter().fold(Self::default(), Self::without))
            .with(&format!("{issuer}:sub"), subject)
            .with(&format!("{issuer}:aud"), audience)
            .with(&format!("{issuer}:oaud"), audience)
            .with("aws:SecureTransport", "true")
            .with("aws:PrincipalIsAWSService", "false")
    }

    /// A call that no service makes, which is taken to use today's TLS.
    pub fn of_direct_call() -> Self {
        let of_services =
            ["aws:SourceArn", "aws:SourceAccount", "aws:SourceOwner", "aws:SourceOrg*", "aws:PrincipalServiceName*"];
        (of_services.into_iter().fold(Self::default(), Self::without))
            .with("aws:PrincipalIsAWSService", "false")
            .with("aws:SecureTransport", "true")
            .with("s3:TlsVersion", "1.3")
    }

    /// A call without credentials.
    pub fn of_anonymous() -> Self {
        (["aws:Principal*", "aws:username"].into_iter().fold(Self::of_direct_call(), Self::without))
            .with("aws:PrincipalType", "Anonymous")
            .with("aws:PrincipalAccount", super::ANONYMOUS)
            .with("aws:userid", super::ANONYMOUS)
    }

    /// A call by a user, or by a session of a role, which is taken to use TLS. A session may bring further tags.
    pub fn of_principal<'t>(arn: &str, tags: impl IntoIterator<Item = (&'t str, &'t str)>) -> Self {
        let mut parts = arn.splitn(6, ':').skip(4);
        let (account, resource) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let own = Self::of_direct_call()
            .with("aws:PrincipalArn", arn)
            .with("aws:PrincipalAccount", account)
            .with("kms:CallerAccount", account);
        let own = match resource.strip_prefix("user/").and_then(|path| path.rsplit('/').next()) {
            Some(name) => {
                own.with("aws:PrincipalType", "User").with("aws:username", name).without("aws:PrincipalTag/*")
            }
            None => own.with("aws:PrincipalType", "AssumedRole").without("aws:username"),
        };
        tags.into_iter().fold(own, |context, (key, value)| context.with(&format!("aws:PrincipalTag/{key}"), value))
    }
}

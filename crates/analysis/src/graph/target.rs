//! What a search is for.

use std::collections::BTreeSet;
use std::fmt;

use keelgate_access::{Action, COLLECTION_VERBS, is_dns_label};
use keelgate_iam::policy::{Effect, Objects, Resource, has_wildcard};
use keelgate_sets::{Pattern, Set};

use super::onward::objects_like;
use super::{Graph, Party, TargetKind};
use crate::Estate;
use crate::space::{NAME, NAMESPACE};

pub(super) const READ: &str = "s3:GetObject";
pub(super) const WRITE: &str = "s3:PutObject";

/// What STS does with a role, all of which its trust policy decides.
pub(super) const ON_ROLES: [&str; 6] = [
    "sts:AssumeRole",
    "sts:AssumeRoleWithWebIdentity",
    "sts:AssumeRoleWithSAML",
    "sts:TagSession",
    "sts:SetSourceIdentity",
    "sts:SetContext",
];

/// Data, or a right.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    /// Every verb on everything.
    ClusterAdmin,
    /// The content of at least one of some Secrets or, with a verb, that verb on one. `*` is any text.
    #[expect(missing_docs, reason = "they are as in Kubernetes")]
    Secret { namespace: String, name: String, verb: Option<String> },
    /// An action on at least one of some AWS resources.
    Aws(String, Objects),
    /// Being at least one of the roles or IAM users whose ARNs match.
    Role(String),
    /// One Kubernetes request. If it needs a name or a namespace and has none, any will do.
    Request(Box<Action>),
}

/// Why some text names no target.
#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    /// It has none of the forms.
    #[error("{0:?} is no target: write s3://BUCKET/PREFIX, an ARN, secret:NAMESPACE/NAME or cluster-admin")]
    Form(String),
    /// It has a wildcard where it is taken as text.
    #[error("{0:?} has a `*` before its end; a prefix is plain text, and an ARN may have wildcards")]
    Wildcard(String),
    /// There is no usual action for it.
    #[error("say what is to be done with {0}, as in --action SERVICE:ACTION")]
    NeedsAction(String),
    /// The action does not fit.
    #[error("--action {0:?} does not fit: {1}")]
    Action(String, &'static str),
}

impl Target {
    /// Reads `--to` and `--action`.
    pub fn parse(text: &str, action: Option<&str>, estate: &Estate) -> Result<Self, TargetError> {
        let partition = partition(estate);
        let (malformed, unfit) =
            (|| TargetError::Form(text.into()), |why| TargetError::Action(action.unwrap_or_default().into(), why));
        if text == "cluster-admin" {
            return action.map_or(Ok(Self::ClusterAdmin), |_| Err(unfit("cluster-admin is every action")));
        }
        if let Some(rest) = text.strip_prefix("secret:") {
            let is_whole = |(namespace, name): &(&str, &str)| {
                is_dns_label(&namespace.replace('*', "x")) && !name.is_empty() && !name.contains('/')
            };
            let (namespace, name) = rest.split_once('/').filter(is_whole).ok_or_else(malformed)?;
            if action.is_some_and(|verb| !keelgate_access::REQUEST_VERBS.contains(&verb)) {
                return Err(unfit("for a Secret, give a verb such as update"));
            }
            return Ok(Self::Secret {
                namespace: namespace.into(),
                name: name.into(),
                verb: action.map(str::to_owned),
            });
        }
        let is_one =
            |action: &str| action.split_once(':').is_some_and(|(_, name)| !name.is_empty()) && !has_wildcard(action);
        if !action.is_none_or(is_one) {
            return Err(unfit("give one action, such as s3:PutObject"));
        }
        if let Some(rest) = text.strip_prefix("s3://") {
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let (action, prefix) = (action.unwrap_or(READ), prefix.trim_end_matches('*'));
            return match () {
                () if bucket.is_empty() => Err(malformed()),
                () if bucket.contains('*') || prefix.contains('*') => Err(TargetError::Wildcard(text.into())),
                () if !action.to_lowercase().starts_with("s3:") => Err(unfit("it is not one of S3's")),
                () => Ok(Self::in_bucket(action, format!("arn:{partition}:s3:::{bucket}"), prefix)),
            };
        }
        let &["arn", _, service, _, _, resource] = text.splitn(6, ':').collect::<Vec<_>>().as_slice() else {
            return Err(malformed());
        };
        let action = match (service, action) {
            ("iam", None) if resource.starts_with("role/") || resource.starts_with("user/") => {
                return Ok(Self::Role(text.into()));
            }
            ("iam", Some(action))
                if action.eq_ignore_ascii_case("sts:AssumeRole") && !resource.starts_with("user/") =>
            {
                return Ok(Self::Role(if resource.starts_with("role/") {
                    text.into()
                } else {
                    format!("{}role/*", text.trim_end_matches(resource))
                }));
            }
            (_, Some(action)) if ON_ROLES.iter().any(|it| it.eq_ignore_ascii_case(action)) => {
                return Err(unfit("a role's trust policy decides that, so give the role's ARN and no --action"));
            }
            ("s3", _) if !resource.contains(['/', '*', '?']) => {
                return Ok(Self::in_bucket(action.unwrap_or(READ), text.into(), ""));
            }
            (_, Some(action)) => action,
            ("s3", None) => READ,
            ("secretsmanager", None) => "secretsmanager:GetSecretValue",
            _ => return Err(TargetError::NeedsAction(text.into())),
        };
        // A secret is often named without the six characters that AWS adds, and a key by an alias.
        let is_by_alias =
            service == "kms" && resource.starts_with("alias/") && !action.to_lowercase().ends_with("alias");
        let is_meant = |it: &&Resource| match service {
            "secretsmanager" => it.arn.strip_prefix(text).is_some_and(|rest| rest.len() == 7 && rest.starts_with('-')),
            _ => {
                is_by_alias
                    && it.arn.starts_with(text.trim_end_matches(resource))
                    && it.aliases.iter().flatten().any(|it| it == resource)
            }
        };
        let resources = &estate.cloud.surroundings.resources;
        match resources.get(text).or_else(|| resources.values().find(is_meant)) {
            None if is_by_alias => Err(unfit(
                "it is done to a key, and not to an alias: give the key's ARN, or add `aws kms list-aliases`",
            )),
            known => Ok(Self::Aws(action.into(), Objects::Like(known.map_or(text, |it| &it.arn).into()))),
        }
    }

    /// The namespaces and names in it.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Secret { namespace, name, .. } => vec![namespace.clone(), name.clone()],
            Self::Request(action) => match &**action {
                Action::Resource(it) => vec![it.namespace.clone(), it.name.clone()],
                Action::Url(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// Whether it lies in AWS.
    pub fn is_in_aws(&self) -> bool {
        matches!(self, Self::Aws(..) | Self::Role(_))
    }

    fn in_bucket(action: &str, bucket: String, prefix: &str) -> Self {
        let name = action.to_lowercase();
        let is_on_objects = name.contains("object") && !name.contains("bucket")
            || name.contains("multipartupload") && !name.contains("bucket");
        let is_listing = matches!(name.as_str(), "s3:listbucket" | "s3:listbucketversions");
        let objects = if is_on_objects || is_listing {
            Objects::Prefix { bucket, prefix: prefix.into() }
        } else {
            Objects::Like(bucket)
        };
        Self::Aws(action.into(), objects)
    }
}

/// As it would be typed, with its action first if it has one.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClusterAdmin => formatter.write_str("cluster-admin"),
            Self::Secret { namespace, name, verb: None } => write!(formatter, "secret:{namespace}/{name}"),
            Self::Secret { namespace, name, verb: Some(verb) } => {
                write!(formatter, "{verb} on secret:{namespace}/{name}")
            }
            Self::Aws(action, Objects::Like(pattern)) => write!(formatter, "{action} on {pattern}"),
            Self::Aws(action, Objects::Prefix { bucket, prefix }) => {
                write!(formatter, "{action} on s3://{}/{prefix}", bucket.rsplit(':').next().unwrap_or_default())
            }
            Self::Role(arn) => formatter.write_str(arn),
            Self::Request(action) => action.fmt(formatter),
        }
    }
}

/// The partition of the estate's roles, for `s3://`.
fn partition(estate: &Estate) -> &str {
    estate.cloud.principals.keys().find_map(|arn| arn.split(':').nth(1)).unwrap_or("aws")
}

impl Graph<'_> {
    /// Whoever holds any of this set reaches the target.
    pub(crate) fn wanted(&self, target: &Target) -> (TargetKind, Set) {
        let (space, sets) = (self.space, self.sets);
        match target {
            Target::ClusterAdmin => (TargetKind::Requests, space.everything()),
            Target::Secret { namespace, name, verb } => {
                let [namespaces, names] =
                    [(NAMESPACE, namespace), (NAME, name)].map(|(axis, it)| sets.matching(axis, &Pattern::glob(it)));
                let Some(verb) = verb.as_deref() else {
                    return (TargetKind::Secrets, sets.all([namespaces, names, self.ways.objects]));
                };
                // A request that names no object takes in this one.
                let is_unnamed = verb == "create" || COLLECTION_VERBS.contains(&verb);
                let names = if is_unnamed { sets.or(names, sets.is(NAME, "")) } else { names };
                (TargetKind::Requests, sets.all([namespaces, names, space.requests(&[verb], "", "secrets")]))
            }
            Target::Aws(action, objects) => {
                self.aws.note_spelling(action);
                (TargetKind::Aws, objects.requests(sets, action))
            }
            Target::Role(arn) => (
                TargetKind::Roles,
                sets.matching(NAME, &Pattern::wildcard(self.known_as(&Party::Iam(arn.clone())).name())),
            ),
            Target::Request(action) => {
                let point = space.of_action(action);
                let any_name = sets.exists(point, NAME..=NAME);
                // A new object's name is not part of the request, so a grant for some names lets nobody create one.
                let takes_any = matches!(&**action, Action::Resource(it) if it.name.is_empty() && (it.verb != "create" || !it.subresource.is_empty()));
                let own = if takes_any { any_name } else { point };
                (
                    TargetKind::Requests,
                    if sets.meet(own, space.domain) { own } else { sets.exists(own, NAMESPACE..=NAMESPACE) },
                )
            }
        }
    }

    /// The namespaces that the inputs define or name.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.accounts.namespaces()
    }

    /// The targets that the inputs name, for a report to list: cluster-admin, each namespace's Secrets and those that
    /// rules name, reading and writing each part of S3 that a policy names, and each role.
    pub fn named_targets(&self) -> Vec<Target> {
        let rbac = &self.estate.model.rbac;
        let mut secrets: BTreeSet<(&str, &str)> =
            self.accounts.namespaces().map(|namespace| (namespace, "*")).collect();
        for binding in rbac.bindings().iter().filter(|binding| !binding.id.is_cluster_wide()) {
            let rules = rbac
                .rules_of(&binding.role)
                .filter(|(_, rule)| rule.has_group("") && rule.has_resource_path("secrets"));
            secrets.extend(
                rules
                    .flat_map(|(_, rule)| rule.resource_names.iter())
                    .map(|name| (binding.id.namespace.as_str(), name.as_str())),
            );
        }
        let secrets = secrets.into_iter().map(|(namespace, name)| Target::Secret {
            namespace: namespace.into(),
            name: name.into(),
            verb: None,
        });

        let principals = || self.estate.cloud.principals.values();
        let documents = principals()
            .flat_map(|principal| &principal.permissions.policies)
            .filter_map(|policy| policy.document.as_ref());
        let (mut stored, anywhere) = (BTreeSet::new(), format!("arn:{}:s3:::*/*", partition(self.estate)));
        let of_resources = self
            .estate
            .cloud
            .surroundings
            .resources
            .values()
            .filter(|it| it.service() == "s3")
            .flat_map(Resource::statements);
        for statement in documents
            .flat_map(|document| &document.statements)
            .chain(of_resources)
            .filter(|it| it.effect == Effect::Allow)
        {
            let Some(resources) = &statement.resources else { continue };
            let patterns =
                resources.items.iter().map(|it| if resources.is_negated || it == "*" { &anywhere } else { it });
            for pattern in patterns.filter(|it| it.contains(":s3:::") && it.contains(['/', '*'])) {
                stored.extend(
                    [READ, WRITE]
                        .into_iter()
                        .filter(|it| statement.covers_action(it))
                        .map(|it| (objects_like(pattern), it)),
                );
            }
        }
        let stored = stored.into_iter().map(|(objects, action)| Target::Aws(action.into(), objects));
        let roles =
            principals().filter(|principal| principal.trust.is_some()).map(|role| Target::Role(role.arn.clone()));
        [Target::ClusterAdmin].into_iter().chain(stored).chain(secrets).chain(roles).collect()
    }
}

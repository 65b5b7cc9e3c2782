//! AWS's evaluation logic: how a caller's policies, the resource's and the organization's make one answer.
//!
//! It is written once, over [`Logic`], and run in two ways: for one request, with reasons, and for all requests at once,
//! as a set.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use keelgate_sets::Answer;

use super::evaluate::{Asker, Evaluation, NamedPolicy, OneRequest, Permissions, Question};
use super::organization::{Control, Organization};
use super::resource::{Encryption, Owner, Resource, ResourcePolicy, account_in, part};
use super::{Cause, Context, fixed, is_like};

/// The name of a caller who has no credentials.
pub const ANONYMOUS: &str = "anonymous";
/// The root of an account that no input is about.
pub const STRANGER: &str = "arn:aws:iam::999999999999:root";
/// No resource control policy holds for these. AWS keeps adding services for which one does, and it refuses a policy
/// that names any other.
const BEYOND_RCPS: [&str; 3] = ["iam:*", "eks:*", "kms:RetireGrant"];
/// The range of keys in [`Surroundings::resources`] that start with `arn:*`. Each of those stands for any resource that
/// it matches.
const WITH_WILDCARDS: std::ops::Range<&str> = "arn:*".."arn:+";

/// All that bears on a request besides the caller's own policies.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// The buckets, secrets and keys of which something was read, by ARN. Where the inputs do not tell a whole ARN, it
    /// starts with `arn:*`, and stands for each resource that it matches and that is not here by a fuller one.
    pub resources: BTreeMap<String, Resource>,
    /// Empty if nothing of it was read.
    pub organization: Organization,
    /// The accounts whose users and roles were read.
    pub accounts: BTreeSet<String>,
    /// The accounts of which every bucket is among the resources.
    pub with_all_buckets: BTreeSet<String>,
}

/// Who makes a request.
#[derive(Debug, Clone, Copy)]
pub struct Requester<'a> {
    /// The ARN of a user, a role or an account's root. `*` stands for any account, and [`ANONYMOUS`] for a caller
    /// without credentials.
    pub arn: &'a str,
    /// Its own policies and its boundary.
    pub permissions: &'a Permissions,
    /// What narrows this session of a role.
    pub session_policy: Option<&'a NamedPolicy>,
}

/// Whom a statement of a resource's policy must name for it to count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PrincipalMatch {
    /// Nobody: the policy is attached to the caller or its account, and has no `Principal`.
    Attached,
    /// The user, the session or everyone.
    Itself,
    /// Those, or the session's role.
    ItsRole,
    /// Those, or the account.
    ItsAccount,
}

/// The operations that the evaluation is written in. A value is an answer with its reason for a single request, or the
/// set of allowed requests for all at once.
pub(super) trait Logic {
    type Value: Clone;

    /// True where one of the policies allows the request. `lacking` gives the cause where none does.
    fn allows(&self, policies: &[&NamedPolicy], naming: PrincipalMatch, lacking: &dyn Fn() -> Cause) -> Self::Value;
    /// Where none of the policies denies.
    fn spares(&self, policies: &[&NamedPolicy], naming: PrincipalMatch) -> Self::Value;
    /// The same answer for every request. `reason` explains an unknown or a no.
    fn fact(&self, answer: Answer, reason: &dyn Fn() -> String) -> Self::Value;
    /// `value` for these actions, and yes for all others.
    fn for_actions(&self, actions: &[&str], value: Self::Value) -> Self::Value;
    /// Yes for these actions, and `value` for all others.
    fn but_for_actions(&self, actions: &[&str], value: Self::Value) -> Self::Value;
    fn and(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    fn or(&self, a: Self::Value, b: Self::Value) -> Self::Value;
}

/// The evaluation of one caller's requests about one resource.
#[derive(Clone, Copy)]
pub(super) struct Decision<'a> {
    pub(super) surroundings: &'a Surroundings,
    pub(super) requester: Requester<'a>,
    pub(super) resource: &'a Resource,
    /// What is known of the caller.
    pub(super) context: &'a Context,
}

impl Surroundings {
    /// Whether the caller may do this.
    pub fn evaluate(&self, requester: Requester<'_>, question: Question<'_>) -> Evaluation {
        match self.resource_of(question.resource) {
            Some(known) => self.evaluate_on(requester, question, known),
            None => self.evaluate_on(requester, question, &Resource::unread(question.resource)),
        }
    }

    /// The same for a resource that is not among [`Self::resources`], such as a role.
    pub fn evaluate_on(&self, requester: Requester<'_>, question: Question<'_>, resource: &Resource) -> Evaluation {
        let decision = Decision { surroundings: self, requester, resource, context: question.context };
        decision.decide(&OneRequest { requester, question: Question { context: &decision.full_context(), ..question } })
    }

    /// Whether a role lets in a service or the holder of a token, who has no policies of its own.
    pub fn trusts(&self, role: &Resource, asker: Asker<'_>, action: &str, context: &Context) -> Evaluation {
        let (unread, nothing) =
            (NamedPolicy { name: "its trust policy".into(), document: None }, Permissions::default());
        let owner = account_in(&role.arn);
        let context = &role.describe(self.describe_owner(context.clone(), owner), owner);
        let trusted =
            if let ResourcePolicy::Is(trust) = &role.policy { trust } else { &unread }.trusts(asker, action, context);
        let requester = Requester { arn: ANONYMOUS, permissions: &nothing, session_policy: None };
        let logic = OneRequest { requester, question: Question { action, resource: &role.arn, context } };
        logic.and(
            trusted,
            Decision { surroundings: self, requester, resource: role, context }.by_resource_controls(&logic),
        )
    }

    /// The bucket, secret or key that a request with this ARN is about.
    pub fn resource_of(&self, arn: &str) -> Option<&Resource> {
        let arn = if part(arn, 2) == "s3" { arn.split('/').next()? } else { arn };
        self.resources.get(arn).or_else(|| self.with_wildcards().into_iter().find(|it| is_like(&it.arn, arn)))
    }

    /// The resources whose ARNs are known only in part, with the fullest first.
    pub(super) fn with_wildcards(&self) -> Vec<&Resource> {
        let bounds = (Bound::Included(WITH_WILDCARDS.start), Bound::Excluded(WITH_WILDCARDS.end));
        let mut all: Vec<&Resource> = self.resources.range::<str, _>(bounds).map(|(_, it)| it).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.arn.len()));
        all
    }

    /// Adds what the organization says of a caller's account.
    pub fn describe_caller(&self, context: Context, arn: &str) -> Context {
        match account_in(arn) {
            Some(account) if self.organization.lacks(account) => context
                .with("aws:PrincipalOrgID", "another organization")
                .with("aws:PrincipalOrgPaths", "another organization"),
            Some(account) => {
                self.organization.describe(context, "aws:Principal", account, self.accounts.contains(account))
            }
            None => context,
        }
    }

    fn describe_owner(&self, context: Context, owner: Option<&str>) -> Context {
        owner.into_iter().fold(context, |it, owner| {
            self.organization.describe(it, "aws:Resource", owner, self.accounts.contains(owner))
        })
    }
}

impl Decision<'_> {
    /// The resource's account. A bucket with a policy is taken to be that of the one account that was read.
    fn owner(&self) -> Option<&str> {
        let accounts = &self.surroundings.accounts;
        match &self.resource.owner {
            Owner::Account(account) => Some(account),
            Owner::Unknown if matches!(self.resource.policy, ResourcePolicy::Is(_)) && accounts.len() == 1 => {
                accounts.first().filter(|it| !self.surroundings.with_all_buckets.contains(*it)).map(String::as_str)
            }
            Owner::Unknown => None,
        }
    }

    /// Whether the caller is of the resource's account.
    fn is_local(&self) -> Answer {
        let Surroundings { accounts, with_all_buckets, .. } = self.surroundings;
        let Some(own) = account_in(self.requester.arn) else { return Answer::No };
        let is_one_bucket = self.resource.service() == "s3"
            && !part(&self.resource.arn, 5).split('/').next().is_some_and(|it| it.contains(['*', '?']));
        match (self.owner(), &self.resource.policy) {
            (Some(owner), _) => (owner == own).into(),
            (None, _) if is_one_bucket && with_all_buckets.contains(own) => Answer::No,
            (None, ResourcePolicy::Is(_)) if accounts.is_empty() || accounts.contains(own) => Answer::Unknown,
            (None, ResourcePolicy::Is(_)) => Answer::No,
            // With nothing to say otherwise, a resource is taken to be of the account whose policies name it.
            (None, _) => Answer::Yes,
        }
    }

    pub(super) fn full_context(&self) -> Context {
        let owner = self.owner();
        let whole = self.resource.describe(self.surroundings.describe_owner(self.context.clone(), owner), owner);
        // What the caller states takes the place of what the resource implies.
        whole.overridden_by(self.context.clone())
    }

    pub(super) fn decide<L: Logic>(&self, logic: &L) -> L::Value {
        let (Requester { permissions, session_policy, .. }, is_local) = (self.requester, self.is_local());
        let granted = match is_local {
            Answer::Yes => self.within_an_account(logic),
            Answer::No => self.across_accounts(logic),
            Answer::Unknown => {
                let is_own = logic.fact(is_local, &|| {
                    format!("it is not known whose {} is: add `aws s3api list-buckets`", self.resource.arn)
                });
                logic.or(self.across_accounts(logic), logic.and(self.within_an_account(logic), is_own))
            }
        };
        let attached: Vec<&NamedPolicy> =
            permissions.policies.iter().chain(&permissions.boundary).chain(session_policy).collect();
        let mut all = logic.and(granted, logic.spares(&attached, PrincipalMatch::Attached));
        if let ResourcePolicy::Is(policy) = &self.resource.policy {
            all = logic.and(all, logic.spares(&[policy], PrincipalMatch::ItsAccount));
        }
        if !fixed::is_service_linked(self.requester.arn) {
            all = logic.and(logic.and(all, self.by_service_controls(logic)), self.by_resource_controls(logic));
        }
        if let Some((actions, why)) = fixed::refused(self.resource, is_local == Answer::No) {
            all = logic.and(all, logic.for_actions(&actions, logic.fact(Answer::No, &|| why.into())));
        }
        let all = self.with_key(logic, all, is_local);
        if self.resource.arn == "*" && account_in(self.requester.arn).is_some() {
            logic.but_for_actions(&fixed::NEED_NO_PERMISSION, all)
        } else {
            all
        }
    }

    /// Limits `value` to what the permissions boundary and the session policy allow. Neither grants anything by itself.
    fn within_limits<L: Logic>(&self, logic: &L, value: L::Value) -> L::Value {
        let Requester { permissions, session_policy, .. } = self.requester;
        let limits = permissions.boundary.iter().map(|it| (it, true)).chain(session_policy.map(|it| (it, false)));
        limits.fold(value, |value, (policy, is_boundary)| {
            let name = || policy.name.clone();
            let lacking = || {
                if is_boundary {
                    Cause::OutsideBoundary(name())
                } else {
                    Cause::Refused(format!("{} does not allow it", name()))
                }
            };
            logic.and(value, logic.allows(&[policy], PrincipalMatch::Attached, &lacking))
        })
    }

    fn by_own_policies<L: Logic>(&self, logic: &L) -> L::Value {
        let policies: Vec<&NamedPolicy> = self.requester.permissions.policies.iter().collect();
        self.within_limits(logic, logic.allows(&policies, PrincipalMatch::Attached, &|| Cause::NothingAllows))
    }

    fn by_resource<L: Logic>(&self, logic: &L, naming: PrincipalMatch) -> L::Value {
        let arn = self
            .resource
            .arn
            .split_once('/')
            .filter(|_| self.resource.service() == "s3")
            .map_or(&*self.resource.arn, |it| it.0);
        match &self.resource.policy {
            ResourcePolicy::Is(policy) => {
                logic.allows(&[policy], naming, &|| Cause::Refused(format!("{} does not allow it", policy.name)))
            }
            ResourcePolicy::Absent => logic.fact(Answer::No, &|| format!("{arn} has no policy that allows it")),
            ResourcePolicy::Unread => {
                logic.fact(Answer::Unknown, &|| format!("the policy of {arn} must allow it too, and was not read"))
            }
        }
    }

    /// Within an account, an Allow in either the caller's or the resource's policy is enough. KMS keys and roles are
    /// exceptions, whose own policy must always admit the caller. A boundary does not limit what a resource grants to a
    /// user or a session by name.
    fn within_an_account<L: Logic>(&self, logic: &L) -> L::Value {
        let is_read = matches!(self.resource.policy, ResourcePolicy::Is(_));
        let mut own = self.by_own_policies(logic);
        if self.resource.is_key() || (is_read && self.resource.service() == "iam") {
            own = logic.and(self.by_resource(logic, PrincipalMatch::ItsAccount), own);
        }
        if !is_read {
            return own;
        }
        let by_name = logic.or(
            self.by_resource(logic, PrincipalMatch::Itself),
            self.within_limits(logic, self.by_resource(logic, PrincipalMatch::ItsRole)),
        );
        if self.resource.service() == "iam" { logic.or(by_name, own) } else { logic.or(own, by_name) }
    }

    /// Across accounts, the caller's policies and the resource's policy must both allow the request.
    fn across_accounts<L: Logic>(&self, logic: &L) -> L::Value {
        let mut theirs = self.by_resource(logic, PrincipalMatch::ItsAccount);
        let is_blocked = self.resource.is_blocked();
        if is_blocked != Answer::No {
            let why = || match is_blocked {
                Answer::Yes => "Block Public Access keeps other accounts from a bucket with a public policy".into(),
                _ => format!("Block Public Access may hold for {}", self.resource.arn),
            };
            theirs = logic.and(theirs, logic.fact(!is_blocked, &why));
        }
        // An account, or someone without one, needs no policy of its own.
        if self.requester.arn.contains('/') { logic.and(theirs, self.by_own_policies(logic)) } else { theirs }
    }

    fn by_service_controls<L: Logic>(&self, logic: &L) -> L::Value {
        let Surroundings { organization, accounts, .. } = self.surroundings;
        let mut all = logic.fact(Answer::Yes, &String::new);
        let Some(account) = account_in(self.requester.arn).filter(|_| !organization.policies.is_empty()) else {
            return all;
        };
        for (policy, holds) in organization.policies_of(account, Control::Service, accounts.contains(account)) {
            all = logic.and(all, spared_by(logic, policy, holds, account));
        }
        for level in organization.levels(account, accounts.contains(account)) {
            let lacking = || Cause::Refused(format!("no SCP of {} allows it", level.target));
            let is_open = if level.is_complete { !level.holds } else { Answer::Unknown };
            let why = || {
                format!(
                    "no SCP that is known of {} allows it: add `aws organizations list-policies-for-target`",
                    level.target
                )
            };
            all = logic.and(
                all,
                logic.or(logic.allows(&level.policies, PrincipalMatch::Attached, &lacking), logic.fact(is_open, &why)),
            );
        }
        all
    }

    fn by_resource_controls<L: Logic>(&self, logic: &L) -> L::Value {
        let Surroundings { organization, accounts, .. } = self.surroundings;
        let owner = self.owner().or(account_in(self.requester.arn).filter(|_| self.is_local() == Answer::Yes));
        let owners = owner.into_iter().chain(accounts.iter().map(String::as_str).filter(|_| owner.is_none()));
        let mut all = logic.fact(Answer::Yes, &String::new);
        for account in owners.filter(|_| !self.resource.is_aws_managed && !fixed::is_service_linked(&self.resource.arn))
        {
            for (policy, holds) in organization.policies_of(account, Control::Resource, accounts.contains(account)) {
                let holds = if owner.is_some() { holds } else { Answer::Unknown };
                all = logic.and(all, logic.but_for_actions(&BEYOND_RCPS, spared_by(logic, policy, holds, account)));
            }
        }
        all
    }

    /// Reading or writing a secret or an object also needs permission to use its KMS key.
    fn with_key<L: Logic>(&self, logic: &L, all: L::Value, is_local: Answer) -> L::Value {
        let service = self.resource.service();
        let uses: [(&[&str], &str); 2] = match service {
            "s3" => {
                [(&["s3:GetObject", "s3:GetObjectVersion"], "kms:Decrypt"), (&["s3:PutObject"], "kms:GenerateDataKey")]
            }
            "secretsmanager" => [
                (&["secretsmanager:GetSecretValue"], "kms:Decrypt"),
                (&["secretsmanager:PutSecretValue"], "kms:GenerateDataKey"),
            ],
            _ => return all,
        };
        uses.into_iter().fold(all, |all, (actions, of_key)| {
            let (answer, reason) = match &self.resource.encryption {
                Encryption::Key(key) => {
                    let evaluation = self.use_key(key, of_key);
                    (evaluation.answer, format!("it also takes {of_key} on {key}: {evaluation}"))
                }
                Encryption::AwsManagedKey if is_local != Answer::Yes => {
                    (is_local, "its key, which AWS manages, serves only its own account".into())
                }
                Encryption::Unread if is_local == Answer::No && service != "s3" => {
                    (Answer::Unknown, "another account also needs the secret's KMS key, which was not read".into())
                }
                _ => return all,
            };
            // A bucket's key is only the default for new objects.
            let answer = if service == "s3" { answer.or(Answer::Unknown) } else { answer };
            logic.and(all, logic.for_actions(actions, logic.fact(answer, &|| reason.clone())))
        })
    }

    fn use_key(&self, key: &str, action: &str) -> Evaluation {
        let suffix = if part(key, 1) == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
        let region = Some(part(key, 3)).filter(|it| *it != "*").or(self.resource.region.as_deref());
        let via = region.map(|region| format!("{}.{region}.{suffix}", self.resource.service()));
        let context = via.into_iter().fold(self.context.clone(), |it, via| it.with("kms:ViaService", via));
        let context = match self.resource.service() {
            "secretsmanager" => context.with("kms:EncryptionContext:SecretARN", &self.resource.arn),
            _ => context,
        };
        let known = self.surroundings.resource_of(key).filter(|it| it.is_key());
        let question = Question { action, resource: key, context: &context };
        let unread = Resource { encryption: Encryption::Plain, ..Resource::unread(key) };
        let evaluation = self.surroundings.evaluate_on(self.requester, question, known.unwrap_or(&unread));
        if known.is_some_and(|it| !matches!(it.policy, ResourcePolicy::Unread)) {
            return evaluation;
        }
        // A key's policy often names its users, who then need no Allow of their own. An alias may stand for any key.
        let is_exact = unread.is_key() && !key.contains('*');
        let is_foreign = account_in(key).is_some_and(|it| Some(it) != account_in(self.requester.arn));
        if evaluation.answer == Answer::No && is_exact && (is_foreign || matches!(evaluation.cause, Cause::Denied(_))) {
            return evaluation;
        }
        Evaluation {
            answer: Answer::Unknown,
            cause: Cause::Refused("its policy was not read".into()),
            doubts: Vec::new(),
        }
    }
}

/// Where a control policy does not deny, or does not hold.
fn spared_by<L: Logic>(logic: &L, policy: &NamedPolicy, holds: Answer, account: &str) -> L::Value {
    let why = || {
        format!(
            "{} denies it, and it is not known whether that holds for {account}: add `aws organizations list-targets-for-policy` and `list-parents`",
            policy.name
        )
    };
    logic.or(logic.spares(&[policy], PrincipalMatch::Attached), logic.fact(!holds, &why))
}

//! Trust policies and bucket policies that let in far more than anyone means to.

use keelgate_access::SERVICE_ACCOUNT_PREFIX;
use keelgate_iam::policy::{
    ANONYMOUS, Asker, Condition, Context, Effect, Permissions, Question, Requester, Resource, STRANGER, Statement,
    account_in, has_wildcard, is_like,
};
use keelgate_sets::{Answer, Pattern};
use keelgate_tenants::WEB_IDENTITY;

use super::catalog::{OPEN_TRUST, PUBLIC_BUCKET, TRUST_ANY_NAMESPACE};
use super::{Finding, Owner};
use crate::estate::cloud::{Principal, issuer_of};
use crate::graph::{Graph, claims};

/// Issuers that give tokens to any customer. Each has what all its subjects start with, and the claims that tell
/// customers apart besides `sub`.
const SHARED_ISSUERS: [(&str, &str, &[&str]); 10] = [
    (
        "token.actions.githubusercontent.com",
        "repo:",
        &[
            "repository",
            "repository_id",
            "repository_owner",
            "repository_owner_id",
            "job_workflow_ref",
            "actor",
            "actor_id",
            "enterprise_id",
        ],
    ),
    ("gitlab.com", "project_path:", &["project_id", "project_path", "namespace_id", "namespace_path"]),
    ("app.terraform.io", "organization:", &[]),
    ("agent.buildkite.com", "organization:", &[]),
    ("api.pulumi.com/oidc", "pulumi:deploy:org:", &["aud"]),
    ("oidc.codefresh.io", "account:", &[]),
    ("scalr.io", "account:", &[]),
    ("oidc.vercel.com", "owner:", &["aud"]),
    ("cognito-identity.amazonaws.com", "", &["aud"]),
    ("accounts.google.com", "", &["aud", "email"]),
];
/// The condition keys whose values anyone can choose for a call from an account of their own, as patterns. AWS does not
/// treat an external ID as a secret.
const CHOSEN_KEYS: [&str; 17] = [
    "aws:multifactorauth*",
    "aws:principaltag/*",
    "aws:principaltype",
    "aws:referer",
    "aws:requestedregion",
    "aws:requesttag/*",
    "aws:sourceidentity",
    "aws:useragent",
    "aws:username",
    "s3:delimiter",
    "s3:max-keys",
    "s3:prefix",
    "s3:signatureversion",
    "s3:x-amz-*",
    "sts:externalid",
    "sts:rolesessionname",
    "sts:sourceidentity",
];

pub(super) fn check(graph: &Graph<'_>, findings: &mut Vec<Finding>) {
    let cloud = &graph.estate.cloud;
    for role in cloud.principals.values().filter(|it| it.trust.is_some()) {
        let owner = Owner::new(format!("IAMRole {}", role.arn), &role.location);
        let ours = graph.aws.providers(role).into_iter().map(|(statement, provider, ..)| (statement, provider));
        let mut faults: Vec<_> =
            ours.chain(graph.aws.other_providers(role)).filter_map(|it| of_provider(role, it)).collect();
        faults.extend(trusts_any_account(role).then(|| {
            (
                OPEN_TRUST,
                "can be assumed from any AWS account".to_owned(),
                "name the accounts or roles, or test aws:PrincipalOrgID".to_owned(),
            )
        }));
        faults.dedup();
        findings
            .extend(faults.into_iter().map(|(lint, message, fix)| owner.finding(lint, &role.location, message, fix)));
    }
    findings.extend(cloud.surroundings.resources.values().filter_map(public_bucket));
}

fn of_provider(
    role: &Principal,
    (statement, provider): (&Statement, &str),
) -> Option<(&'static super::Lint, String, String)> {
    let (trust, issuer) =
        (role.trust.as_ref()?, provider.split_once(":oidc-provider/").map_or(provider, |(_, issuer)| issuer));
    let wanted: Vec<_> = claims(statement, provider).collect();
    // Whether the role admits a stranger's token with this `sub`. The stranger is assumed to choose whatever audience
    // or other claims the statement asks for.
    let admits = |subject: String| {
        let with = |context: Context, (claim, condition): &(String, &Condition)| {
            let value = condition.values.first().filter(|_| claim != "sub").map(|it| Pattern::wildcard(it).example());
            value.into_iter().fold(context, |context, value| context.replacing(&format!("{issuer}:{claim}"), value))
        };
        // A stranger has none of the values that are ruled out.
        let of_issuer = statement.conditions.iter().filter(|it| is_like(&format!("{issuer}:*"), &it.key));
        let context = of_issuer.fold(Context::default(), |context, it| context.replacing(&it.key, "stranger"));
        let context = wanted.iter().fold(context.replacing(&format!("{issuer}:sub"), subject), with);
        trust.trusts(Asker::Federated(provider), WEB_IDENTITY, &context).answer == Answer::Yes
    };
    let subjects = || wanted.iter().filter(|(claim, _)| claim == "sub").flat_map(|(_, it)| &it.values);
    let strangers = |start: &str| {
        let is_open = |pattern: &&String| pattern.split_once('*').is_some_and(|(fixed, _)| start.starts_with(fixed));
        let tails = subjects()
            .filter(is_open)
            .filter_map(|it| it.split_once('*'))
            .map(|(_, tail)| Pattern::wildcard(tail).filled("x"));
        tails.chain([":x".into()]).map(|tail| format!("{start}stranger{tail}")).collect::<Vec<_>>()
    };
    let fix = |example| format!("test {issuer}:sub against a value such as {example}");
    if let Some((_, start, telling)) = SHARED_ISSUERS.iter().find(|(shared, ..)| *shared == issuer) {
        let is_told_apart = wanted.iter().any(|(claim, it)| {
            telling.contains(&claim.as_str()) && it.values.iter().all(|value| !leaves_owner_open(it, value))
        });
        let message =
            format!("can be assumed by anyone with a token of {issuer}, which gives them to all its customers");
        // Anyone can register an owner's name that fits `repo:acme*`.
        let lookalikes = wanted.iter().filter(|(claim, _)| claim == "sub" && !start.is_empty()).flat_map(|(_, it)| {
            let is_open =
                move |value: &&String| value.strip_prefix(start).is_some_and(|rest| leaves_owner_open(it, rest));
            it.values.iter().filter(is_open).map(|value| Pattern::wildcard(value).filled("stranger"))
        });
        return (!is_told_apart && strangers(start).into_iter().chain(lookalikes).any(admits))
            .then(|| (OPEN_TRUST, message, fix(format!("{start}YOURS"))));
    }
    issuer_of(provider, statement)?;
    // A wildcard in part of a namespace's name takes in whichever namespace someone makes to fit.
    let has_open_namespace = |pattern: &&String| pattern.split(':').nth(2).is_some_and(has_wildcard);
    let fitting = subjects().filter(has_open_namespace).map(|it| Pattern::wildcard(it).filled("stranger"));
    let message = format!("can be assumed from whichever namespace fits its trust policy, in the cluster {issuer}");
    let example = "system:serviceaccount:NAMESPACE:NAME".to_owned();
    strangers(SERVICE_ACCOUNT_PREFIX)
        .into_iter()
        .chain(fitting)
        .any(admits)
        .then(|| (TRUST_ANY_NAMESPACE, message, fix(example)))
}

/// Whether a value has a wildcard within the owner's name, which ends at the first `/` or `:`.
fn leaves_owner_open(condition: &Condition, value: &str) -> bool {
    condition.has_wildcards() && value.split(['/', ':']).next().is_some_and(has_wildcard)
}

/// A value that anyone can give the condition's key, and that fits one of those listed.
fn fitting(condition: &Condition) -> Option<String> {
    let (key, values) = (condition.key.to_lowercase(), condition.values.iter());
    let example = |value: &String| Pattern::wildcard(value).filled("1");
    match key.as_str() {
        "aws:principalarn" => values.into_iter().find_map(|value| {
            let mut parts: Vec<&str> = value.splitn(6, ':').collect();
            let (account, own) = (parts.get_mut(4)?, account_in(STRANGER)?);
            *account = is_like(account, own).then_some(own)?;
            Some(example(&parts.join(":")))
        }),
        // These are the networks that S3 counts as everyone's.
        "aws:sourceip" => values.into_iter().find_map(|network| {
            let (address, length) = network.split_once('/')?;
            (length.parse::<u8>().ok()? < if address.contains(':') { 32 } else { 8 }).then(|| address.to_owned())
        }),
        _ => values.map(example).next().filter(|_| is_chosen(&key)),
    }
}

fn is_chosen(key: &str) -> bool {
    CHOSEN_KEYS.iter().any(|it| is_like(it, &key.to_lowercase()))
}

/// The condition keys of a caller who tries to meet one Allow and avoid the Denies among `all`, choosing every key that
/// a caller can choose.
fn aiming_at<'s>(allow: &'s Statement, all: impl Iterator<Item = &'s Statement>, start: Context) -> Context {
    let statements = all.filter(|it| it.effect == Effect::Deny).chain([allow]);
    let conditions = statements.flat_map(|it| it.conditions.iter().map(|condition| (it.effect, condition)));
    let (wanted, avoided): (Vec<_>, Vec<_>) = conditions.partition(|(effect, condition)| {
        condition.operator != "Null" && (*effect == Effect::Allow) != condition.is_negated()
    });
    let avoided = avoided.into_iter().filter(|(_, it)| is_chosen(&it.key)).map(|(_, it)| (it, "stranger".to_owned()));
    let wanted = wanted.into_iter().filter_map(|(_, it)| Some((it, fitting(it)?)));
    avoided.chain(wanted).fold(start, |context, (condition, value)| context.replacing(&condition.key, value))
}

fn stranger() -> Context {
    let of_account = ["aws:PrincipalAccount", "aws:PrincipalArn"]
        .into_iter()
        .zip([account_in(STRANGER).unwrap_or_default(), STRANGER]);
    let start = Context::of_direct_call().without("aws:PrincipalOrg*").without("aws:SourceVpc*");
    of_account.fold(start, |context, (key, value)| context.with(key, value))
}

fn trusts_any_account(role: &Principal) -> bool {
    let Some(trust) = &role.trust else { return false };
    let statements = || trust.statements();
    statements().filter(|it| it.effect == Effect::Allow).any(|allow| {
        let context = aiming_at(allow, statements(), stranger());
        trust.trusts(Asker::Principal("*"), "sts:AssumeRole", &context).answer == Answer::Yes
    })
}

/// A bucket is reported if S3 counts its policy as public, a stranger would certainly be allowed some action by it, and
/// Block Public Access is not known to apply.
fn public_bucket(bucket: &Resource) -> Option<Finding> {
    let mut public = bucket.public_statements().filter(|_| bucket.restricts_public != Answer::Yes);
    public.find_map(|(number, statement)| open_by(bucket, number, statement))
}

fn open_by(bucket: &Resource, number: usize, statement: &Statement) -> Option<Finding> {
    let unblocked = Resource {
        restricts_public: Answer::No,
        encryption: keelgate_iam::policy::Encryption::Plain,
        ..bucket.clone()
    };
    let example = |text: &String| Pattern::wildcard(text).filled("x");
    let named = |listed: &keelgate_iam::policy::Listed<String>| {
        listed.items.iter().filter(|_| !listed.is_negated).map(example).collect::<Vec<_>>()
    };
    let actions =
        [named(&statement.actions), ["s3:GetObject", "s3:ListBucket", "s3:PutObject"].map(str::to_owned).into()]
            .concat();
    let arns = [statement.resources.iter().flat_map(named).collect(), vec![format!("{}/x", bucket.arn)]].concat();
    let is_open = |(arn, context): (&str, Context)| {
        let requester = Requester { arn, permissions: &Permissions::default(), session_policy: None };
        let mut questions = actions
            .iter()
            .flat_map(|action| arns.iter().map(|resource| Question { action, resource, context: &context }));
        questions.any(|it| {
            keelgate_iam::policy::Surroundings::default().evaluate_on(requester, it, &unblocked).answer == Answer::Yes
        })
    };
    [(ANONYMOUS, Context::of_anonymous()), ("*", stranger())]
        .into_iter()
        .find(|(arn, start)| is_open((arn, aiming_at(statement, bucket.statements(), start.clone()))))?;
    let owner = Owner::new(format!("Bucket {}", bucket.arn.rsplit(':').next().unwrap_or_default()), &bucket.location);
    let message = format!("is public: statement {number} of its policy allows {} to everyone", statement.actions);
    Some(owner.finding(
        PUBLIC_BUCKET,
        &bucket.location,
        message,
        "name who may, or turn on Block Public Access and add its settings to the inputs",
    ))
}

//! The set of all that a caller may do, judged by deciding each request by itself.

use fastrand::Rng;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{
    ANONYMOUS, Context, Control, ControlPolicy, Encryption, NamedPolicy, Owner, Permissions, Question, Requester,
    Resource, ResourcePolicy, Surroundings,
};
use keelgate_sets::Answer::{self, No, Unknown, Yes};
use keelgate_sets::Sets;
use serde_json::{Value, json};

use crate::{named, permissions, statement};

const ACCOUNTS: [&str; 2] = ["111122223333", "444455556666"];
const USER: &str = "arn:aws:iam::111122223333:user/dev";
const ROLE: &str = "arn:aws:iam::111122223333:role/app";
const KEY: &str = "arn:aws:kms:eu-west-1:111122223333:key/1";
const FAR_KEY: &str = "arn:aws:kms:eu-west-1:444455556666:key/2";
const SECRET: &str = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:db-AbCdEf";
const REQUESTS: [(&str, &str); 9] = [
    ("s3:GetObject", "arn:aws:s3:::logs/a/1"),
    ("s3:PutObject", "arn:aws:s3:::logs/b/1"),
    ("s3:PutBucketPolicy", "arn:aws:s3:::logs"),
    ("s3:GetObject", "arn:aws:s3:::other/a/1"),
    ("secretsmanager:GetSecretValue", SECRET),
    ("kms:Decrypt", KEY),
    ("kms:PutKeyPolicy", KEY),
    ("kms:Decrypt", FAR_KEY),
    ("kms:PutKeyPolicy", FAR_KEY),
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn policy(random: &mut Rng, is_of_resource: bool) -> NamedPolicy {
    let one = |random: &mut Rng| {
        let (action, resource) = pick(random, &REQUESTS);
        let effect = pick(random, &["Allow", "Allow", "Allow", "Deny"]);
        let action = pick(random, &[action, "*", "*", "s3:*", "kms:*"]);
        let mut one = statement(effect, action, pick(random, &[resource, "*", "*", "arn:aws:s3:::logs/a/*"]));
        if is_of_resource {
            one["Principal"] = json!({"AWS": pick(random, &["*", USER, ROLE, ACCOUNTS[0], ACCOUNTS[1]])});
        }
        if random.u8(..5) == 0 {
            let key = pick(random, &["aws:PrincipalAccount", "aws:ResourceAccount", "aws:SourceVpce"]);
            one["Condition"] = json!({pick(random, &["StringEquals", "StringNotEquals"]): {key: ACCOUNTS[0]}});
        }
        one
    };
    let statements: Value = (0..random.usize(1..4)).map(|_| one(random)).collect();
    let document = named(&statements).document.filter(|_| random.u8(..30) != 0);
    NamedPolicy { name: format!("p{}", random.u32(..)), document }
}

fn surroundings(random: &mut Rng) -> Surroundings {
    let mut around = Surroundings { accounts: [ACCOUNTS[0].into()].into(), ..Surroundings::default() };
    for arn in ["arn:aws:s3:::logs", SECRET, KEY, FAR_KEY, "arn:*:s3:::*"] {
        if arn.contains('*') && random.u8(..5) != 0 {
            continue;
        }
        let own = ResourcePolicy::Is(policy(random, true));
        let mut resource = Resource::unread(arn);
        resource.policy =
            pick(random, &[own.clone(), own.clone(), own, ResourcePolicy::Absent, ResourcePolicy::Unread]);
        resource.restricts_public = pick(random, &[No, Yes, Unknown]);
        let keys = [Encryption::Unread, Encryption::Plain, Encryption::AwsManagedKey, Encryption::Key(KEY.into())];
        resource.encryption = pick(random, &keys);
        if arn.ends_with("logs") && random.bool() {
            resource.owner = Owner::Account(pick(random, &ACCOUNTS).into());
        }
        around.resources.insert(arn.into(), resource);
    }
    for number in 0..random.usize(..3) {
        let (kind, target) = (pick(random, &[Control::Service, Control::Resource]), pick(random, &["r-1", "ou-1"]));
        let (policy, targets) = (policy(random, false), [target.into()].into());
        let control = ControlPolicy { kind, policy, targets, has_all_targets: random.bool() };
        around.organization.policies.insert(format!("p-{number}"), control);
    }
    around
}

#[test]
fn the_set_agrees_with_deciding_each_request() {
    let (mut random, mut answers, mut sharper) = (Rng::with_seed(1), Vec::<Answer>::new(), 0);
    for _ in 0..400 {
        let (around, arn) = (surroundings(&mut random), pick(&mut random, &[USER, USER, ROLE, ROLE, ANONYMOUS]));
        let count = if arn == ANONYMOUS { 0 } else { random.usize(..3) };
        let policies = (0..count).map(|_| policy(&mut random, false)).collect();
        let mut limit = || (arn == ROLE && random.u8(..3) == 0).then(|| policy(&mut random, false));
        let (permissions, session) = (Permissions { policies, boundary: limit() }, limit());
        let requester = Requester { arn, permissions: &permissions, session_policy: session.as_ref() };
        let context = &if arn == ANONYMOUS { Context::of_anonymous() } else { Context::of_principal(arn, []) };
        let sets = Sets::new(usize::MAX);
        let allowed = around.allowed(&sets, requester, context, &[]);
        for (action, resource) in REQUESTS {
            let request = sets.and(sets.is(ACTION, &action.to_lowercase()), sets.is(TARGET, resource));
            let [sure, _, possible] = sets.grade(sets.and(allowed, request)).0;
            let by_set =
                if sets.is_empty(possible) { No } else { Answer::from(sets.includes(sure, request)).or(Unknown) };
            let alone = around.evaluate(requester, Question { action, resource, context });
            // The set leaves the public out of a resource whose policy was not read, or it would be in nearly every answer.
            if arn == ANONYMOUS
                && around.resource_of(resource).is_none_or(|it| matches!(it.policy, ResourcePolicy::Unread))
            {
                assert!(by_set == No && alone.answer != Yes, "{action} on {resource}: {alone:?}\n{around:?}");
                continue;
            }
            // A set sees that two statements hang on the same unknown, and may so settle what one request leaves open.
            sharper += usize::from(alone.answer != by_set);
            assert!(
                alone.answer == by_set || alone.answer == Unknown,
                "{action} on {resource}: {by_set:?} by the set, but {alone:?}\n{requester:?}\n{around:?}"
            );
            answers.push(by_set);
        }
    }
    let counts = [Yes, No, Unknown].map(|answer| answers.iter().filter(|it| **it == answer).count());
    assert!(counts.iter().all(|count| *count > 200) && sharper < 10, "{counts:?}, of which {sharper} are sharper");
}

#[test]
fn conditions_on_different_variables_do_not_cancel_out() {
    let on_tag = |effect, tag: &str| {
        let mut one = statement(effect, "secretsmanager:GetSecretValue", "*");
        one["Condition"] = json!({"StringEquals": {"aws:ResourceTag/owner": format!("${{aws:PrincipalTag/{tag}}}")}});
        one
    };
    let (sets, context) = (Sets::new(usize::MAX), Context::of_principal(ROLE, []));
    let allowed = |statements: Value| permissions(&statements).allowed(&sets, &context);

    assert!(!sets.is_empty(allowed(json!([on_tag("Allow", "team"), on_tag("Deny", "vendor")]))));
    assert!(sets.is_empty(allowed(json!([on_tag("Allow", "team"), on_tag("Deny", "team")]))));
    // A diff subtracts one side from the other.
    let [before, after] = ["team", "division"].map(|tag| allowed(json!([on_tag("Allow", tag)])));
    assert!(!sets.is_empty(sets.minus(after, before)));
}

//! Whether anything under a prefix is within reach.

use keelgate_iam::policy::{Context, Objects, Permissions, Question, Surroundings};
use keelgate_sets::Answer::{self, No, Unknown, Yes};
use keelgate_sets::Sets;
use serde_json::json;

use crate::{named, permissions, statement};

fn answer(policies: &Permissions, action: &str, prefix: &str) -> Answer {
    let (sets, objects) =
        (Sets::new(usize::MAX), Objects::Prefix { bucket: "arn:aws:s3:::b".into(), prefix: prefix.into() });
    let (around, context) = (Surroundings::default(), Context::default());
    let requester = crate::requester("arn:aws:iam::111122223333:user/dev", policies);
    let allowed = around.allowed(&sets, requester, &context, &[]);
    let reached = around.reach(&sets, requester, &context, [allowed, objects.requests(&sets, action)]);
    // An example that the evaluation refuses makes a route unknown.
    reached.map_or(No, |reached| Some(reached.answer).filter(|answer| *answer != No).unwrap_or(Unknown))
}

#[test]
fn it_agrees_with_trying_every_key() {
    let mut keys = vec![String::new()];
    for at in 0..1093 {
        keys.extend(['a', 'b', 'x'].map(|letter| format!("{}{letter}", keys[at])));
    }
    let (mut random, context, mut allowed) = (fastrand::Rng::with_seed(1), Context::default(), 0);
    let mut open = 0;
    for _ in 0..60 {
        let mut pattern = |effect| {
            let text: String =
                (0..random.usize(1..4)).map(|_| random.choice(['a', 'b', '*', '*', '?']).unwrap()).collect();
            statement(effect, "s3:GetObject", &format!("arn:aws:s3:::b/{text}"))
        };
        let own = json!([pattern("Allow"), pattern("Allow"), pattern("Deny")]);
        let policies = Permissions { boundary: Some(named(&pattern("Allow"))), ..permissions(&own) };
        let get =
            |resource: &str| policies.evaluate(Question { action: "s3:GetObject", resource, context: &context }).answer;
        let expected = keys.iter().any(|key| get(&format!("arn:aws:s3:::b/a{key}")) == Yes);
        // The sets do not count characters, so a `?` can leave the answer open.
        match answer(&policies, "s3:GetObject", "a") {
            Unknown if format!("{policies:?}").contains('?') => open += 1,
            found => assert_eq!(found, expected.into(), "{policies:?}"),
        }
        allowed += usize::from(expected);
    }
    assert!((10..50).contains(&allowed) && open <= 3, "{allowed} allowed, {open} open");
}

#[test]
fn a_listing_of_a_shorter_prefix_shows_the_longer() {
    let listing = |prefixes| {
        let mut allow = statement("Allow", "s3:ListBucket", "arn:aws:s3:::b");
        allow["Condition"] = json!({"StringLike": {"s3:prefix": prefixes}});
        ["tenant=a/", "tenant=ab/"].map(|prefix| answer(&permissions(&allow), "s3:ListBucket", prefix))
    };
    assert_eq!(listing(json!(["tenant=a/*"])), [Yes, No]);
    assert_eq!(listing(json!(["tenant=a", "tenant=a/*"])), [Yes, Yes]);
    assert_eq!(listing(json!(["tenant=a/2030/*"])), [Yes, No]);
}

#[test]
fn a_listing_may_leave_its_prefix_out_or_spell_it_otherwise() {
    let all = statement("Allow", "s3:ListBucket", "arn:aws:s3:::b");
    for (effect, condition, prefix, expected) in [
        ("Allow", json!({"StringLike": {"s3:prefix": "own/*"}}), "other/", No),
        ("Allow", json!({"StringLikeIfExists": {"s3:prefix": "own/*"}}), "other/", Yes),
        ("Allow", json!({"ForAllValues:StringLike": {"s3:prefix": "own/*"}}), "other/", Yes),
        ("Allow", json!({"ForAnyValue:StringLike": {"s3:prefix": "*"}}), "", Yes),
        ("Allow", json!({"StringEquals": {"s3:prefix": ""}}), "", Yes),
        ("Allow", json!({"StringEquals": {"s3:prefix": "Other/2030/"}}), "other/", No),
        ("Allow", json!({"StringEqualsIgnoreCase": {"s3:prefix": "Other/2030/"}}), "other/", Yes),
        ("Deny", json!({"StringNotLike": {"s3:prefix": "own/*"}}), "other/", No),
        ("Deny", json!({"StringNotLike": {"s3:prefix": "own/*"}, "Null": {"s3:prefix": false}}), "other/", Yes),
    ] {
        let mut limited = statement(effect, "s3:ListBucket", "arn:aws:s3:::b");
        limited["Condition"] = condition;
        let policies = permissions(&if effect == "Deny" { json!([all, limited]) } else { json!([limited]) });
        assert_eq!(answer(&policies, "s3:ListBucket", prefix), expected, "{limited}");
    }
}

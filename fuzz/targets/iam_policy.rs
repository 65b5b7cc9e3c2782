//! The set of what a policy allows agrees with deciding one request. The input is a policy, and perhaps a line with an
//! object's key.

#![no_main]

use std::sync::Arc;

use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{Asker, Context, Document, NamedPolicy, Permissions, Question};
use keelgate_sets::{Answer, Sets};

const ROLE: &str = "arn:aws:iam::111122223333:role/dev";
const BUCKET: &str = "arn:aws:s3:::b";
const GET: &str = "s3:GetObject";

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, key) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(document) = Document::parse(text) else { return };
    drop(document.meaning());
    let policy = NamedPolicy { name: "p".into(), document: Some(Arc::new(document)) };
    let permissions = Permissions { policies: vec![policy.clone()], boundary: None };
    let context = &Context::of_principal(ROLE, [("team", "a")]).with("aws:SourceIp", "192.0.2.1");
    let resource = &format!("{BUCKET}/a/{key}");
    let answer = permissions.evaluate(Question { action: GET, resource, context }).answer;

    let sets = Sets::new(100_000);
    let request = sets.and(sets.is(ACTION, &GET.to_lowercase()), sets.is(TARGET, resource));
    let [sure, _, possible] = sets.grade(sets.and(permissions.allowed(&sets, context), request)).0;
    let (is_no, is_yes) = (sets.is_empty(possible), sets.includes(sure, request));
    // A set sees that two statements hang on the same unknown, and may so settle what one request leaves open.
    assert!(
        sets.is_exhausted()
            || answer == Answer::Unknown
            || (is_no, is_yes) == (answer == Answer::No, answer == Answer::Yes)
    );

    // A fact that is taken away may make an answer unknown, and may never turn it round.
    let blind = permissions.evaluate(Question { action: GET, resource, context: &Context::default() }).answer;
    assert!(blind == Answer::Unknown || blind == answer);

    policy.trusted(&sets);
    let pod = Context::of_web_identity("example.com", key, "sts.amazonaws.com");
    let provider = Asker::Federated("arn:aws:iam::111122223333:oidc-provider/example.com");
    drop(policy.trusts(provider, "sts:AssumeRoleWithWebIdentity", &pod));
});

//! Which bucket policies S3 counts as public, by the S3 user guide's "The meaning of public".

use keelgate_iam::policy::{Resource, ResourcePolicy};
use serde_json::{Value, json};

use crate::{named, statement};

fn for_all(effect: &str, action: &str, resource: &str, condition: &Value) -> Value {
    let mut whole = statement(effect, action, &format!("arn:aws:s3:::b/{resource}"));
    (whole["Principal"], whole["Condition"]) = (json!("*"), condition.clone());
    whole
}

fn is_public(statements: &Value) -> bool {
    let policy = ResourcePolicy::Is(named(statements));
    Resource { policy, ..Resource::unread("arn:aws:s3:::b") }.public_statements().next().is_some()
}

#[test]
fn only_fixed_values_of_some_keys_keep_an_allow_from_being_public() {
    for (operator, key, value, expected) in [
        ("StringEquals", "aws:SourceVpc", "vpc-91237329", false),
        ("StringLike", "aws:SourceVpc", "vpc-*", true),
        ("StringEqualsIfExists", "aws:SourceVpc", "vpc-91237329", true),
        ("StringNotEquals", "aws:PrincipalAccount", "111122223333", true),
        ("StringEquals", "aws:PrincipalAccount", "${aws:ResourceAccount}", true),
        ("StringEquals", "aws:Referer", "secret", true),
        ("IpAddress", "aws:SourceIp", "203.0.0.0/8", false),
        ("IpAddress", "aws:SourceIp", "0.0.0.0/1", true),
        ("IpAddress", "aws:SourceIp", "2001:db8::/32", false),
        ("IpAddress", "aws:SourceIp", "2001::/16", true),
        ("ArnLike", "s3:DataAccessPointArn", "arn:aws:s3:us-west-2:123456789012:accesspoint/*", false),
        ("ArnLike", "aws:PrincipalArn", "arn:aws:iam::*:role/admin", true),
    ] {
        let allow = for_all("Allow", "s3:GetObject", "*", &json!({operator: {key: value}}));
        assert_eq!(is_public(&allow), expected, "{allow}");
    }
    let mut federated = for_all("Allow", "s3:PutObject", "*", &json!({}));
    federated["Principal"] = json!({"Federated": "graph.facebook.com"});
    assert!(is_public(&federated));
}

#[test]
fn a_deny_of_all_strangers_takes_an_allow_back() {
    let strangers = json!({"StringNotEquals": {"aws:PrincipalOrgID": "o-a1b2c3d4e5"}});
    for (action, resource, condition, expected) in [
        ("s3:*", "*", &strangers, false),
        ("s3:PutObject", "*", &strangers, true),
        ("s3:*", "secret/*", &strangers, true),
        ("s3:*", "*", &json!({"Bool": {"aws:SecureTransport": "false"}}), true),
    ] {
        let both =
            json!([for_all("Allow", "s3:GetObject", "*", &json!({})), for_all("Deny", action, resource, condition)]);
        assert_eq!(is_public(&both), expected, "{both}");
    }
}

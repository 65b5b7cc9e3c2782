//! Logins, IAM policies and tenants.

use serde_json::{Value, json};

use super::{NOTHING, SECRETS, grant};
use crate::Desk;

const ROLE_ARN: &str = "arn:aws:iam::111122223333:role/app";

fn iam(statements: Value, trust: Value) -> String {
    let document = |statements| json!({"Version": "2012-10-17", "Statement": statements});
    let policies = json!([{"PolicyName": "own", "PolicyDocument": document(statements)}]);
    json!({"RoleDetailList": [{"Arn": ROLE_ARN, "AssumeRolePolicyDocument": document(trust), "RolePolicyList": policies}]}).to_string()
}

#[test]
fn does_not_take_broken_mappings_for_none() {
    let (desk, good) = (Desk::new(), format!("- rolearn: {ROLE_ARN}\n  username: app"));
    let broken = crate::logins::aws_auth(&format!("{good}\n  groups: ['system:masters']\n- username: lost"));
    let row =
        "system:authenticated: whatever the change to ConfigMap kube-system/aws-auth lets through: unknown unknown";
    assert_eq!(desk.diff("", &crate::logins::aws_auth(&good), &broken).gained(), [row]);
    assert!(desk.diff(&broken, "", "").is_empty());
}

#[test]
fn sees_a_tenant_lose_a_deny_that_iam_still_has() {
    let desk = Desk::new();
    let denied = json!({"Effect": "Deny", "Action": "s3:*", "Resource": "arn:aws:s3:::logs/audit/tenant=globex/old/*"});
    let open = desk.0.read("examples/reach/tenants.yaml");
    let closed = format!("{open}  statements: [{denied}]\n");
    let is_gain = |row: &String| row.contains("globex/old/*: no yes");
    let arn = desk.diff("", &closed, &open).0["gained"][0]["name"].as_str().unwrap().to_owned();
    let stored = iam(json!([denied]), json!([denied])).replace(ROLE_ARN, &arn);
    assert!(desk.diff(&stored, &closed, &open).gained().iter().any(is_gain));
}

#[test]
fn sees_a_pod_identity_lose_its_session_policy() {
    let pods = json!({"Service": "pods.eks.amazonaws.com"});
    let shared = iam(
        json!([{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::logs/*"}]),
        json!([{"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Principal": pods}]),
    );
    let [narrow, wide] = [json!("{}"), Value::Null].map(|policy| {
        json!({"association": {"namespace": "shop", "serviceAccount": "web", "roleArn": ROLE_ARN, "policy": policy}})
    });
    let paths = Desk::new().diff(&shared, &narrow.to_string(), &wide.to_string()).rows("gained", true);
    assert!(paths.contains(&"web: reach s3:GetObject on s3://logs/: unknown yes".into()), "{paths:?}");
}

#[test]
fn sees_logins_and_what_comes_with_them() {
    let (desk, shared) = (Desk::new(), grant("a", "shop", "Group dev", SECRETS));
    let mapped = |groups: &str| {
        let roles = json!([{"rolearn": ROLE_ARN, "username": "app", "groups": groups.split(' ').collect::<Vec<_>>()}])
            .to_string();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "aws-auth", "namespace": "kube-system"}, "data": {"mapRoles": roles}}).to_string()
    };
    let rows =
        ["log in with group dev", "get on secrets in namespace shop"].map(|row| format!("{ROLE_ARN}: {row}: no yes"));
    assert_eq!(desk.diff(&shared, &mapped("qa"), &mapped("qa dev")).gained(), rows);
    assert!(desk.diff(&shared, &mapped("dev qa"), &mapped("qa dev")).is_empty());

    let entry = |namespaces: &[&str]| {
        let policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy";
        let associated = json!({"policyArn": policy, "accessScope": {"type": "namespace", "namespaces": namespaces}});
        let described = json!({"accessEntry": {"principalArn": ROLE_ARN, "username": "app", "kubernetesGroups": []}});
        format!("{described}{}", json!({"principalArn": ROLE_ARN, "associatedAccessPolicies": [associated]}))
    };
    let widened = desk.diff("", &entry(&["a"]), &entry(&["a", "b"])).gained();
    assert!(!widened.is_empty() && widened.iter().all(|row| row.ends_with("in namespace b: no yes")), "{widened:?}");
}

#[test]
fn compares_iam_by_meaning() {
    let desk = Desk::new();
    let on = |effect, action, resource| json!({"Effect": effect, "Action": action, "Resource": format!("arn:aws:s3:::{resource}")});
    let trusting = |name| json!([{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": name}}]);
    let diff = |before, after| {
        desk.diff("", &iam(before, trusting("111122223333")), &iam(after, trusting("arn:aws:iam::111122223333:root")))
    };
    let (wide, denied) = (on("Allow", "s3:Get*", "logs/*"), on("Deny", "s3:*", "logs/audit/*"));
    assert_eq!(diff(json!([wide]), json!([on("Allow", "S3:GetObject", "logs/a/*"), wide])).gained(), NOTHING);
    assert_eq!(
        diff(json!([wide, denied]), json!([wide])).gained(),
        [format!("{ROLE_ARN}: s3:Get* on arn:aws:s3:::logs/audit/*: no yes")]
    );

    let listing = |prefix| {
        let mut statement = on("Allow", "s3:ListBucket", "logs");
        statement["Condition"] = json!({"StringLike": {"s3:prefix": prefix}});
        json!([statement])
    };
    let widened = format!("{ROLE_ARN}: s3:ListBucket on arn:aws:s3:::logs if s3:prefix StringLike a*: unknown unknown");
    assert_eq!(diff(listing("a/*"), listing("a*")).gained(), [widened]);
    assert_eq!(diff(listing("a*"), listing("a/*")).gained(), NOTHING);

    let opened =
        desk.diff("", &iam(json!([wide]), trusting("111122223333")), &iam(json!([wide]), trusting("444455556666")));
    assert_eq!(opened.0["gained"][0]["principals"], json!(["AWS arn:aws:iam::444455556666:root"]));
}

#[test]
fn sees_a_change_to_a_policy_that_parses_on_neither_side() {
    let desk = Desk::new();
    let broken = |action| json!({"Statement": [{"Effect": "Allow", "Action": action, "Resources": "*"}]});
    let role = |trust: &Value, own: &Value| {
        let policies = json!([{"PolicyName": "own", "PolicyDocument": own}]);
        json!({"RoleDetailList": [{"Arn": ROLE_ARN, "AssumeRolePolicyDocument": trust, "RolePolicyList": policies}]})
    };
    let (good, managed) = (json!({"Statement": []}), "arn:aws:iam::111122223333:policy/p");
    let holders = |policy: Value| {
        let versions = json!([{"IsDefaultVersion": true, "Document": policy}]);
        let association =
            json!({"namespace": "shop", "serviceAccount": "web", "roleArn": ROLE_ARN, "policy": policy.to_string()});
        [
            (format!("inline policy own of {ROLE_ARN}"), role(&good, &policy)),
            (format!("the trust policy of {ROLE_ARN}"), role(&policy, &good)),
            (managed.into(), json!({"Policies": [{"Arn": managed, "PolicyVersionList": versions}]})),
            ("the bucket policy of logs".into(), json!({"Bucket": "logs", "Policy": policy.to_string()})),
            ("the session policy of ServiceAccount shop/web".into(), json!({"association": association})),
        ]
    };
    for ((what, narrow), (_, wide)) in holders(broken("s3:GetObject")).into_iter().zip(holders(broken("s3:*"))) {
        let row = format!("system:authenticated: whatever the change to {what} lets through: unknown unknown");
        assert_eq!(desk.diff("", &narrow.to_string(), &wide.to_string()).gained(), [row]);
        assert!(desk.diff("", &narrow.to_string(), &format!("{narrow:#}")).is_empty(), "{what}");
    }
}

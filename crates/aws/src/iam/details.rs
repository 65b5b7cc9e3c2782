//! An account's users, groups, roles and policies, under the keys that the AWS CLI prints.
//!
//! Fields are copied by name, and only those that decide access.

use aws_sdk_iam::types::{
    AttachedPermissionsBoundary, AttachedPolicy, GroupDetail, ManagedPolicyDetail, PolicyDetail, RoleDetail, Tag,
    UserDetail,
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Iam, all_pages, call};
use crate::Error;

impl Iam {
    /// One reply of `get-account-authorization-details` for each object, in the order of their ARNs.
    pub async fn authorization_details(&self) -> Result<Vec<Value>, Error> {
        let action = "read IAM's authorization details";
        let mut objects = all_pages(action, async |marker| {
            let request = self.client.get_account_authorization_details().set_marker(marker);
            let page = call(action, || request.clone().send()).await?;
            let objects = (page.user_detail_list().iter().map(|it| ("UserDetailList", user(it))))
                .chain(page.group_detail_list().iter().map(|it| ("GroupDetailList", group(it))))
                .chain(page.role_detail_list().iter().map(|it| ("RoleDetailList", role(it))))
                .chain(page.policies().iter().filter_map(|it| Some(("Policies", managed(it)?))));
            Ok((objects.collect(), page.is_truncated, page.marker.clone()))
        })
        .await?;
        objects.sort_by_cached_key(|(_, object)| object.get("Arn").map(Value::to_string));
        Ok(objects.into_iter().map(|(list, object)| json!({list: [without_blanks(object)]})).collect())
    }
}

fn user(user: &UserDetail) -> Value {
    json!({
        "Arn": user.arn,
        "UserId": user.user_id,
        "GroupList": user.group_list,
        "UserPolicyList": inline(user.user_policy_list()),
        "AttachedManagedPolicies": attached(user.attached_managed_policies()),
        "PermissionsBoundary": user.permissions_boundary().map(boundary),
        "Tags": tags(user.tags()),
    })
}

fn group(group: &GroupDetail) -> Value {
    json!({
        "Arn": group.arn,
        "GroupName": group.group_name,
        "GroupPolicyList": inline(group.group_policy_list()),
        "AttachedManagedPolicies": attached(group.attached_managed_policies()),
    })
}

fn role(role: &RoleDetail) -> Value {
    json!({
        "Arn": role.arn,
        "RoleId": role.role_id,
        "AssumeRolePolicyDocument": role.assume_role_policy_document().map(document),
        "RolePolicyList": inline(role.role_policy_list()),
        "AttachedManagedPolicies": attached(role.attached_managed_policies()),
        "PermissionsBoundary": role.permissions_boundary().map(boundary),
        "Tags": tags(role.tags()),
    })
}

/// With its default version alone. Without that it is left out, and what it allows is then unknown.
fn managed(policy: &ManagedPolicyDetail) -> Option<Value> {
    let version = policy.policy_version_list().iter().find(|version| version.is_default_version)?;
    let version = json!({
        "VersionId": version.version_id,
        "IsDefaultVersion": true,
        "Document": version.document().map(document),
    });
    Some(json!({"Arn": policy.arn, "PolicyVersionList": [version]}))
}

fn inline(policies: &[PolicyDetail]) -> Value {
    let one =
        |it: &PolicyDetail| json!({"PolicyName": it.policy_name, "PolicyDocument": it.policy_document().map(document)});
    policies.iter().map(one).collect()
}

fn attached(policies: &[AttachedPolicy]) -> Value {
    policies.iter().map(|policy| json!({"PolicyArn": policy.policy_arn})).collect()
}

fn boundary(boundary: &AttachedPermissionsBoundary) -> Value {
    json!({"PermissionsBoundaryArn": boundary.permissions_boundary_arn})
}

fn tags(tags: &[Tag]) -> Value {
    tags.iter().map(|tag| json!({"Key": tag.key, "Value": tag.value})).collect()
}

/// IAM sends it URL-encoded. What is not JSON stays text, for the reader to warn of.
fn document(text: &str) -> Value {
    let decoded = || serde_json::from_str(&percent_decode_str(text).decode_utf8_lossy());
    serde_json::from_str(text).or_else(|_| decoded()).unwrap_or_else(|_| text.into())
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}

//! The manual's examples and the stored fixture, tried with tokens of each issuer's shape.

use std::fs;

use serde_json::{Value, json};

use super::issuer::{MockIssuer, with};
use super::{setup, status};
use crate::support::repository;

/// Serves a configuration as it is written, but for two lines that lead discovery to a mock. `claims` must log in
/// as `user`, and must not with any one of `strangers` changed.
fn try_out(text: &str, claims: &Value, user: &Value, strangers: &Value) {
    let issuer = MockIssuer::named(claims["iss"].as_str().unwrap());
    let (line, block) = (format!("    url: {}\n", issuer.url), issuer.block());
    assert_eq!((text.matches(&line).count(), text.matches("url:").count()), (1, 1), "{text}");
    let added = ["discoveryURL", "certificateAuthority"].map(|key| format!("    {key}: {}\n", block[key])).concat();
    let served = setup(&text.replace(&line, &format!("{line}{added}"))).start();
    assert_eq!(status(&served, &issuer.token(claims)), json!({"authenticated": true, "user": user}));
    for (claim, value) in strangers.as_object().unwrap() {
        for value in [value, &json!("-")] {
            let token = issuer.signer.sign(&with(issuer.claims(claims), &json!({claim: value})));
            assert_eq!(status(&served, &token)["authenticated"], false, "{claim}: {value}");
        }
    }
}

fn example(heading: &str) -> String {
    let page = fs::read_to_string(repository("docs/reference/oidc.md")).unwrap();
    let (_, section) = page.split_once(&format!("### {heading}\n")).unwrap();
    section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}

#[test]
fn github_actions() {
    let claims = json!({
        "iss": "https://token.actions.githubusercontent.com", "aud": "keelgate-prod", "jti": "1",
        "sub": "repo:acme/shop:ref:refs/heads/main", "ref": "refs/heads/main", "event_name": "push", "run_id": "42",
        "repository": "acme/shop", "repository_id": "74", "repository_owner": "acme", "repository_owner_id": "65",
    });
    let user = json!({
        "username": "github:repo:acme/shop:ref:refs/heads/main", "uid": "", "groups": ["github:acme/shop"],
        "extra": {"authentication.kubernetes.io/credential-id": ["JTI=1"], "example.com/run-id": ["42"]},
    });
    let strangers = json!({
        "repository_owner_id": "66", "repository_id": "75", "ref": "refs/pull/1/merge",
        "event_name": "pull_request_target", "aud": "https://github.com/acme",
    });
    try_out(&example("GitHub Actions"), &claims, &user, &strangers);
}

#[test]
fn azure_devops() {
    let (organisation, other) = ("11111111-1111-1111-1111-111111111111", "33333333-3333-3333-3333-333333333333");
    let claims = json!({
        "iss": format!("https://vstoken.dev.azure.com/{organisation}"), "aud": "api://AzureADTokenExchange",
        "sub": "p://acme/shop/deploy", "org_id": organisation, "prj_id": "22222222-2222-2222-2222-222222222222",
        "def_id": "7", "rpo_ref": "refs/heads/main", "run_id": "42",
    });
    let user = json!({"username": "azure-devops:p://acme/shop/deploy", "uid": "", "groups": [], "extra": {}});
    let strangers = json!({
        "iss": format!("https://vstoken.dev.azure.com/{other}"), "org_id": other, "prj_id": other, "def_id": "8",
        "rpo_ref": "refs/heads/topic",
    });
    try_out(&example("Azure DevOps"), &claims, &user, &strangers);
}

#[test]
fn terraform_cloud() {
    let claims = json!({
        "iss": "https://app.terraform.io", "aud": "keelgate-prod",
        "sub": "organization:acme:project:shop:workspace:prod:run_phase:plan", "terraform_run_phase": "plan",
        "terraform_organization_id": "org-AAAAAAAAAAAAAAAA", "terraform_organization_name": "acme",
        "terraform_workspace_id": "ws-BBBBBBBBBBBBBBBB", "terraform_workspace_name": "prod",
    });
    let user = json!({
        "username": "terraform:organization:acme:project:shop:workspace:prod:run_phase:plan", "uid": "",
        "groups": ["terraform:plan"], "extra": {},
    });
    let strangers = json!({"terraform_organization_id": "org-C", "terraform_workspace_id": "ws-C", "aud": "vault"});
    try_out(&example("Terraform Cloud"), &claims, &user, &strangers);
}

#[test]
fn a_v1_file_keeps_its_meaning() {
    let text = fs::read_to_string(repository("tests/fixtures/v1/authentication.yaml")).unwrap();
    let claims = json!({
        "iss": "https://login.example.com", "aud": "staging", "hd": "example.com", "email": "ann@example.com",
        "level": 2, "roles": ["dev"], "team": "shop",
    });
    let user = json!({
        "username": "oidc:ann@example.com", "uid": "ann", "groups": ["oidc:dev"], "extra": {"example.com/team": ["shop"]},
    });
    try_out(&text, &claims, &user, &json!({"hd": "example.org", "level": 1, "roles": ["root"], "aud": "dev"}));
}

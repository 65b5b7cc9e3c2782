//! Stand-ins for the token endpoints of GitHub Actions and Azure DevOps.

use std::fs;

use keelgate_lab::{MockWebhook, Reply, Scratch, clean_command, program, run};
use serde_json::json;

use crate::oidc::issuer::now;
use crate::oidc::signer::Signer;
use crate::support::cli::keelgate;

/// The service, and the token that it gives for the job's secret.
fn service(field: &'static str) -> (MockWebhook, String) {
    let token = Signer::new("one").sign(&json!({"exp": now() + 300}));
    let body = json!({field: token}).to_string();
    (MockWebhook::builder().plain_http().require_token("job-secret").start(move |_| Reply::raw(200, &body)), token)
}

#[test]
fn the_documented_steps_give_kubectl_the_token_of_a_github_job() {
    let ((github, token), home) = (service("value"), Scratch::default());
    let server = MockWebhook::builder().require_token(&token).start(|_| Reply::raw(200, "welcome"));
    home.write("ca.crt", server.ca().pem());
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/oidc.md")).unwrap();
    let (_, section) = page.split_once("### GitHub Actions\n").unwrap();
    let steps = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let programs = [program("kubectl"), env!("CARGO_BIN_EXE_keelgate").into()];
    let mut shell = clean_command("/bin/sh", home.root());
    shell.args(["-ec", &steps.replace("apply -f deploy/", "get --raw /")]);
    shell.env("PATH", std::env::join_paths(programs.iter().map(|path| path.parent().unwrap())).unwrap());
    shell.env("SERVER", server.url()).env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret");
    let finished = run(shell.env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}?api-version=2.0", github.url())));
    assert!(!format!("{finished:?}").contains(&token));
    assert!(finished.success().ends_with("welcome"));
    assert_eq!(github.take_calls()[0].target, "/review?api-version=2.0&audience=keelgate-prod");
}

#[test]
fn azure_devops_gives_its_token() {
    let ((azure, token), home) = (service("oidcToken"), Scratch::default());
    let ask = |secret| {
        let variables = [("SYSTEM_OIDCREQUESTURI", azure.url()), ("SYSTEM_ACCESSTOKEN", secret)];
        run(keelgate(&home).args(["token", "--pipeline", "--token-only"]).envs(variables))
    };
    assert_eq!(ask("job-secret").success().trim(), token);
    let call = azure.take_calls().remove(0);
    assert_eq!((call.method.as_str(), call.target.as_str()), ("POST", "/review?api-version=7.1"));
    let refused = ask("stale-secret").stderr;
    assert!(refused.contains("401") && !refused.contains("stale-secret"), "{refused}");
    assert!(ask("").stderr.contains("$(System.AccessToken)"));
}

#[test]
fn a_job_that_is_not_set_up_is_told_how() {
    let (home, url) = (Scratch::default(), "http://127.0.0.1:1");
    let github = [("ACTIONS_ID_TOKEN_REQUEST_URL", url), ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret")];
    for (flag, variables, message) in [
        ("--pipeline", &[][..], "no job of GitHub Actions or Azure DevOps"),
        ("--audience=a", &[("GITHUB_ACTIONS", "true")], "id-token: write"),
        ("--pipeline", &github, "needs --audience"),
        ("--audience=a", &[("SYSTEM_OIDCREQUESTURI", url)], "one fixed audience"),
    ] {
        let finished = run(keelgate(&home).args(["token", flag]).envs(variables.iter().copied()));
        assert!(finished.code == Some(2) && finished.stderr.contains(message), "{finished:?}");
    }
}

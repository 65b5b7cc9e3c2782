//! What single sign-on needs of the gateway: long tokens, and shells that outlast short ones.

use std::io::Write;
use std::process::Stdio;

use keelgate_lab::{Kubeconfig, Process, Protocol, Sts, run, wait_for};
use serde_json::{Value, json};

use super::rig::{Gateway, STAFF, deny, guard, refusal, run_pod, shared_cluster, unguarded};
use crate::oidc::issuer::now;
use crate::support::cli::keelgate;
use crate::support::served::Setup;

const TOKEN_LIMIT: usize = 128 << 10;

fn kubectl_with(gateway: &Gateway, token: &str, words: &str) -> std::process::Command {
    let kubeconfig = Kubeconfig::new(&gateway.origin).ca(&gateway.served.ca).token(token);
    let mut command = gateway.kubectl_command(words);
    command.env("KUBECONFIG", kubeconfig.write(&gateway.served.scratch, &format!("bearer-{}", token.len())));
    command
}

#[test]
fn a_token_at_the_limit_logs_in_with_all_its_groups() {
    let cluster = shared_cluster("long-token");
    let gateway = Gateway::before(&cluster, unguarded());
    let groups: Vec<_> =
        (0..1500).map(|it| format!("CN=team-{it:04},OU=Groups,OU=Europe,DC=corp,DC=example,DC=com")).collect();
    let padded = |length: usize| gateway.issuer.token(&json!({"groups": groups, "pad": "x".repeat(length)}));
    let room = (TOKEN_LIMIT - padded(0).len()) / 4 * 3;
    let (longest, too_long) = (padded(room), padded(room + 6));
    assert!((TOKEN_LIMIT - 4..=TOKEN_LIMIT).contains(&longest.len()));
    for disabled in ["", "true"] {
        let mut whoami = kubectl_with(&gateway, &longest, "auth whoami -o json");
        let shown: Value = serde_json::from_str(&run(whoami.env("DISABLE_HTTP2", disabled)).success()).unwrap();
        assert!(shown["status"]["userInfo"]["groups"].as_array().unwrap()[..groups.len()] == groups[..]);
    }
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let get = |token: &str| gateway.anonymous(protocol).with_token(token).get("/version");
        assert_eq!((get(&longest).status, get(&longest).protocol), (200, protocol));
        assert!(refusal(&get(&too_long), 401).contains("128 KiB"));
    }
    let mut oversized = gateway.open("GET /version", &longest, &format!("X: {}\r\n", "x".repeat(172 << 10)));
    assert!(oversized.read_until("\r\n").contains("431"));
}

#[test]
fn an_extra_key_reaches_the_cluster_under_another_name() {
    let (cluster, mut setup) = (shared_cluster("renamed-extra"), unguarded());
    setup.config["gateway"]["forwardExtraKeys"] = json!(["oid=example.com/team"]);
    let gateway = Gateway::before(&cluster, setup);
    let token = gateway.issuer.token(&json!({"team": "1234", "desk": "7"}));
    let shown = run(&mut kubectl_with(&gateway, &token, "auth whoami -o jsonpath={.status.userInfo.extra}")).success();
    assert_eq!(shown, r#"{"oid":["1234"]}"#);
}

/// kubectl exec, with its input held open.
struct Shell {
    kubectl: Process,
    input: std::io::PipeWriter,
}

impl Shell {
    /// One over WebSocket and one over SPDY.
    fn open_both(gateway: &Gateway, namespace: &str, token: &str) -> [Self; 2] {
        ["true", "false"].map(|over_websocket| {
            let (reader, input) = std::io::pipe().unwrap();
            let mut command = kubectl_with(gateway, token, &format!("-n {namespace} exec -i web -- cat"));
            command.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", over_websocket).stdin(Stdio::from(reader));
            let log = gateway.served.scratch.path(&format!("shell-{over_websocket}-{}.log", token.len()));
            let mut shell = Self { kubectl: Process::spawn(&mut command, log), input };
            shell.echoes("opened");
            shell
        })
    }

    fn echoes(&mut self, word: &str) {
        writeln!(self.input, "{word}").unwrap();
        self.kubectl.wait_until(|it| it.log().contains(word).then_some(())).unwrap();
    }

    fn ends_with(mut self, reason: &str) {
        let status = wait_for("kubectl to end", || self.kubectl.status());
        let log = self.kubectl.log();
        assert!(!status.success() && log.contains(&format!("Keelgate ended this session: {reason}")), "{log}");
    }
}

fn limited_to(limit: &str) -> Setup {
    let mut setup = unguarded();
    setup.config["gateway"]["sessionLimit"] = json!(limit);
    setup
}

fn await_second(second: u64) {
    wait_for("the clock", || (now() >= second).then_some(()));
}

#[test]
fn a_shell_outlasts_its_token_by_the_limit_and_a_watch_does_not() {
    let cluster = shared_cluster("session-limit");
    let (_kubelet, gateway) = (run_pod(&cluster, "session-limit"), Gateway::before(&cluster, limited_to("10s")));
    let expiry = now() + 8;
    let token = gateway.issuer.token(&json!({"groups": [STAFF], "exp": expiry}));
    let mut shells = Shell::open_both(&gateway, "session-limit", &token);
    gateway.open("GET /api/v1/pods?watch=1", &token, "Connection: close\r\n").read_to_end();
    // By then the login has been checked again with the token expired.
    await_second(expiry + 6);
    shells.iter_mut().for_each(|shell| shell.echoes("later"));
    refusal(&gateway.anonymous(Protocol::Http1).with_token(&token).get("/version"), 401);
    shells.into_iter().for_each(|shell| shell.ends_with("its token has expired, and the gateway's sessionLimit"));
    assert!(now() >= expiry + 10, "they ended early");
}

#[test]
fn a_reload_or_a_withdrawn_login_ends_a_shell_whose_token_has_expired() {
    let cluster = shared_cluster("session-ends");
    let (_kubelet, gateway) = (run_pod(&cluster, "session-ends"), Gateway::before(&cluster, limited_to("8h")));
    let expiry = now() + 10;
    let [denied, mut withdrawn] = ["ann", "bartholomew"].map(|user| {
        let token = gateway.issuer.token(&json!({"sub": user, "groups": [STAFF], "exp": expiry}));
        Shell::open_both(&gateway, "session-ends", &token)
    });
    await_second(expiry + 1);
    let scratch = &gateway.served.scratch;
    scratch.write("policies/guard.yaml", guard(&[deny(json!({"users": ["ann"]}))]));
    denied.into_iter().for_each(|shell| shell.ends_with("a rule now denies it"));
    withdrawn.iter_mut().for_each(|shell| shell.echoes("spared"));
    let mut login: Value = serde_json::from_str(&scratch.read("authn.yaml")).unwrap();
    login["jwt"][0]["claimValidationRules"] = json!([{"claim": "sub", "requiredValue": "ann"}]);
    scratch.write("authn.yaml", login.to_string());
    withdrawn.into_iter().for_each(|shell| shell.ends_with("the login that opened it has been withdrawn"));
}

#[test]
fn a_shell_whose_token_has_expired_ends_when_the_issuers_keys_are_not_to_be_had() {
    let cluster = shared_cluster("session-keys");
    let (_kubelet, gateway) = (run_pod(&cluster, "session-keys"), Gateway::before(&cluster, limited_to("8h")));
    let expiry = now() + 10;
    let token = gateway.issuer.token(&json!({"groups": [STAFF], "exp": expiry}));
    let shells = Shell::open_both(&gateway, "session-keys", &token);
    let scratch = &gateway.served.scratch;
    let mut login: Value = serde_json::from_str(&scratch.read("authn.yaml")).unwrap();
    login["jwt"][0]["issuer"]["discoveryURL"] = json!("https://127.0.0.1:1/discovery");
    scratch.write("authn.yaml", login.to_string());
    shells.into_iter().for_each(|shell| shell.ends_with(""));
    assert!(now() >= expiry, "they ended while their token was good");
}

#[test]
fn a_removed_iam_mapping_ends_a_shell() {
    let (cluster, sts, mut setup) = (shared_cluster("session-iam"), Sts::start(), limited_to("8h"));
    let arn = "arn:aws:iam::111122223333:user/ann";
    let mapping = |arn: &str| {
        let users = json!([{"userARN": arn, "username": "ann", "groups": [STAFF]}]);
        json!({"clusterID": "gate", "server": {"mapUsers": users}}).to_string()
    };
    setup.config["authentication"]["awsIam"] = json!({"configFile": setup.scratch.write("iam.yaml", mapping(arn))});
    setup.env.extend(["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_EC2"].map(|name| (name, sts.origin().to_owned())));
    let (_kubelet, gateway) = (run_pod(&cluster, "session-iam"), Gateway::before(&cluster, setup));
    let mut command = keelgate(&gateway.served.scratch);
    command.envs(sts.key(arn).env()).env("AWS_REGION", "us-east-1");
    let token = run(command.args(["token", "--token-only", "-i", "gate"])).success();
    let shells = Shell::open_both(&gateway, "session-iam", token.trim());
    gateway.served.scratch.write("iam.yaml", mapping("arn:aws:iam::111122223333:user/other"));
    shells.into_iter().for_each(|shell| shell.ends_with("the login that opened it has been withdrawn"));
}

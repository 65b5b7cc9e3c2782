//! A real provider, a real browser and real kubectl, through the gateway.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use keelgate_lab::{Browser, Scratch, program, run};
use serde_json::{Value, json};

use super::provider::{Provider, kubectl, sign_in};
use super::{Waiting, cache_files};
use crate::gateway::rig::shared_cluster;
use crate::support::cli::keelgate;

#[test]
fn a_person_logs_in_once_and_kubectl_works_until_they_log_out() {
    let (cluster, provider, browser) = (shared_cluster("sso"), Provider::start(), Browser::for_loopback());
    let ((gateway, url), home) = (provider.gateway(&cluster), Scratch::default());
    let issuer_ca = provider.scratch.path("ca.crt");
    let mut shown = String::new();

    let mut command = keelgate(&home);
    command.args(["login", &url, "--alias", "prod", "--certificate-authority"]).arg(gateway.scratch.path("ca.crt"));
    let login = Waiting::start(command.arg("--oidc-ca-file").arg(&issuer_ca), &home);
    assert_eq!(login.call_back("code=forged&state=forged"), 400);
    assert_eq!(login.call_back("error=access_denied"), 400);
    sign_in(&browser, &login.url, "dana");
    let (code, log) = login.finish();
    assert!(
        code == 0 && log.contains(&format!("issuer: {}", provider.url)) && log.contains("dana@example.com"),
        "{log}"
    );
    shown += &log;
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let file = cache_files(&home).remove(0);
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

    provider.await_expiry(&gateway, &url);
    let get = || run(&mut kubectl(&home, "get namespace sso -o name"));
    for finished in std::thread::scope(|scope| [(); 6].map(|()| scope.spawn(get)).map(|it| it.join().unwrap())) {
        shown += &finished.stderr;
        assert_eq!(finished.success(), "namespace/sso\n");
    }
    let kinds: Vec<_> = provider.grants().iter().map(|grant| grant["type"].clone()).collect();
    assert_eq!(kinds, ["authorization_code", "refresh_token"]);
    let who: Value = serde_json::from_str(&run(keelgate(&home).args(["whoami", "-o", "json"])).success()).unwrap();
    assert_eq!((&who["user"]["username"], &who["oidc"]["issuer"]), (&json!("dana@example.com"), &json!(provider.url)));

    let elsewhere = run(&mut kubectl(&home, &format!("get namespaces --server {}", gateway.origin)));
    assert!(elsewhere.code == Some(1) && elsewhere.stderr.contains("its token is not sent to"), "{elsewhere:?}");

    // A copy of the cache from before the logout is worth nothing once its ID token has expired.
    let mut copy: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    run(keelgate(&home).args(["logout", "prod"])).success();
    assert!(cache_files(&home).is_empty());
    assert!(get().stderr.contains(&format!("you are not logged in: run `keelgate login {url}`")));
    copy["tokens"]["expiresAt"] = json!(1);
    fs::write(&file, copy.to_string()).unwrap();
    let revoked = get();
    assert!(revoked.stderr.contains("your session at the issuer has ended: run `keelgate login"), "{revoked:?}");
    assert_eq!(run(keelgate(&home).arg("whoami")).code, Some(1));
    shown += &revoked.stderr;

    // The authorities and the context's name come from the first login.
    let login = Waiting::start(keelgate(&home).args(["login", &url, "--device"]), &home);
    sign_in(&Browser::for_loopback(), &login.url, "kim");
    let (code, log) = login.finish();
    assert!(code == 0 && log.contains("\"prod\"") && log.contains("kim@example.com"), "{log}");
    assert!(run(&mut kubectl(&home, "auth whoami")).success().contains("kim@example.com"));
    shown += &log;

    // A kubeconfig that was written for kubelogin.
    fs::create_dir(home.path("bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_keelgate"), home.path("bin/kubectl-oidc_login")).unwrap();
    let arguments = format!(
        "oidc-login get-token --oidc-issuer-url={} --oidc-client-id keelgate --oidc-extra-scope=email,groups \
         --oidc-use-pkce --skip-open-browser --listen-address=127.0.0.1:0 --oidc-redirect-url-hostname=127.0.0.1 \
         --certificate-authority={}",
        provider.url,
        issuer_ca.display()
    );
    let arguments: Vec<_> = arguments.split(' ').collect();
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": program("kubectl"), "args": arguments});
    let old = json!({
        "current-context": "old",
        "clusters": [{"name": "old", "cluster": {"server": url, "certificate-authority": gateway.scratch.path("ca.crt")}}],
        "contexts": [{"name": "old", "context": {"cluster": "old", "user": "old"}}],
        "users": [{"name": "old", "user": {"exec": exec}}],
    });
    let mut command = kubectl(&home, "auth whoami");
    command.env("KUBECONFIG", home.write("old", old.to_string())).env("PATH", home.path("bin"));
    let login = Waiting::start(&mut command, &home);
    sign_in(&browser, &login.url, "dana");
    let (code, log) = login.finish();
    assert!(code == 0 && log.contains("dana@example.com"), "{log}");

    let logs =
        [shown, log, gateway.process.log(), gateway.scratch.read("audit.jsonl"), home.read(".kube/config")].concat();
    for grant in provider.grants() {
        let secrets = ["id_token", "access_token", "refresh_token"].map(|name| grant[name].as_str());
        assert!(secrets.into_iter().flatten().all(|secret| !logs.contains(secret.rsplit('.').next().unwrap())));
    }
}

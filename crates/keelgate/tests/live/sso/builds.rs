//! What a laptop does, with the build that `KEELGATE_BUILD` starts, or else with this one.
//!
//! `scripts/test-platforms` names the arm64 build under qemu, and the Windows build under wine. Wine turns an access
//! list into a mode, so the same check shows there whom a file's list names.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use keelgate_lab::{Browser, Finished, Scratch, Sts, clean_command, run};
use serde_json::Value;

use super::provider::{Provider, kubectl, sign_in};
use super::{Waiting, cache_files};
use crate::gateway::rig::shared_cluster;
use crate::support::cli::keelgate;
use crate::support::repository;

fn launcher() -> PathBuf {
    std::env::var_os("KEELGATE_BUILD").map_or(env!("CARGO_BIN_EXE_keelgate").into(), PathBuf::from)
}

fn build(home: &Scratch, words: &str) -> Command {
    let mut command = clean_command(launcher(), home.root());
    command.args(words.split(' '));
    command
}

/// Wine adds a folder's access list to that of each file in it, whatever it is asked. So these must start out private.
fn private_home() -> Scratch {
    let home = Scratch::default();
    for folder in [".kube", ".cache/keelgate"] {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(home.path(folder)).unwrap();
    }
    home
}

/// Wine shows the user's rights as the group's too.
fn is_private(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o007 == 0
}

fn six_at_once(command: impl Fn() -> Command + Sync) -> [Finished; 6] {
    std::thread::scope(|scope| [(); 6].map(|()| scope.spawn(|| run(&mut command()))).map(|it| it.join().unwrap()))
}

#[test]
fn answers_are_those_of_this_build() {
    let home = Scratch::default();
    symlink(repository("examples"), home.path("examples")).unwrap();
    home.write("deep.json", "[".repeat(127) + &"]".repeat(127));
    for (words, code) in [
        ("can-i list secrets -A --as alex --as-group admins -f examples/platform --explain", 1),
        ("can-i list pods -A --as alex --as-group admins -f examples/platform -o json", 0),
        ("test -f examples/platform", 0),
        ("lint -f examples/platform -o sarif", 1),
        ("diff /dev/null examples/reach -o json", 1),
        ("report --out access.html -f examples/reach", 0),
        ("can-i list pods --as alex -f examples/platform -f deep.json", 1),
    ] {
        let outcome = |mut command: Command| {
            let finished = run(&mut command);
            let page = home.read("access.html");
            let _absent = fs::remove_file(home.path("access.html"));
            (finished.code, finished.stdout, finished.stderr, page)
        };
        let mut own = keelgate(&home);
        own.args(words.split(' '));
        let (own, other) = (outcome(own), outcome(build(&home, words)));
        assert_eq!((own.0, &own.1, &own.2), (other.0, &other.1, &other.2), "{words}");
        assert!(own.0 == Some(code) && own.3 == other.3, "{words}: {:?} {}", own.0, own.2);
    }
}

#[test]
fn an_iam_token_is_signed_from_a_private_cache() {
    const ROLE: &str = "arn:aws:iam::111122223333:role/admin";
    let (home, sts) = (private_home(), Sts::start());
    let key = sts.key("arn:aws:iam::111122223333:user/ann");
    sts.role(ROLE, &[]);
    let token = || {
        let mut command = build(&home, &format!("token -i prod --token-only --cache -r {ROLE}"));
        sts.sign_in(&mut command, &key);
        command
    };
    for finished in six_at_once(token) {
        assert!(sts.caller(finished.success().trim(), "prod").unwrap().contains("assumed-role/admin/"));
    }
    assert_eq!(sts.count("AssumeRole"), 1);
    let folder = home.path(".cache/keelgate/credentials");
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let stored: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
    assert!(stored.len() == 1 && is_private(&stored[0]) && is_private(&folder), "{stored:?}");
}

#[test]
fn merged_contexts_are_private_and_kubectl_reads_them() {
    let home = private_home();
    for name in ["prod", "test"] {
        let words = format!("kubeconfig --merge -i {name} --endpoint https://{name}.example.com --command keelgate");
        run(&mut build(&home, &words)).success();
        assert!(is_private(&home.path(".kube/config")) && !home.path(".kube/config.lock").exists());
    }
    assert_eq!(run(&mut kubectl(&home, "config get-contexts -o name")).success(), "prod\ntest\n");
}

#[test]
fn a_device_login_serves_kubectl_across_an_expiry() {
    let (cluster, provider, browser) = (shared_cluster("builds"), Provider::start(), Browser::for_loopback());
    let ((gateway, url), home) = (provider.gateway(&cluster), private_home());
    home.write("gateway.crt", gateway.scratch.read("ca.crt"));
    home.write("issuer.crt", provider.scratch.read("ca.crt"));
    let words = format!("login {url} --device --certificate-authority gateway.crt --oidc-ca-file issuer.crt");
    let login = Waiting::start(&mut build(&home, &words), &home);
    sign_in(&browser, &login.url, "kim");
    let (code, log) = login.finish();
    assert!(code == 0 && log.contains("kim@example.com"), "{log}");

    // The kubeconfig names a program that this kubectl cannot start by itself.
    let mut config: Value =
        serde_json::from_str(&run(&mut kubectl(&home, "config view --raw -o json")).success()).unwrap();
    config["users"][0]["user"]["exec"]["command"] = launcher().to_str().into();
    let emulated = home.write("emulated", config.to_string());
    provider.await_expiry(&gateway, &url);
    for finished in six_at_once(|| kubectl(&home, &format!("auth whoami --kubeconfig {}", emulated.display()))) {
        assert!(finished.success().contains("kim@example.com"));
    }
    assert_eq!(provider.grants().len(), 2, "one refresh serves all six");
    let file = cache_files(&home).remove(0);
    assert!(is_private(&file) && is_private(file.parent().unwrap()));
    run(&mut build(&home, "logout")).success();
    assert!(cache_files(&home).is_empty());
}

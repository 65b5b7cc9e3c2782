//! `init`, `schema` and `completion`. The tests that need `serve` or modes are for Unix alone.

#[cfg(unix)]
use std::collections::BTreeSet;

use keelgate_lab::aws_program;
#[cfg(unix)]
use serde_json::{Value, json};

use crate::Desk;

#[test]
#[cfg(unix)]
fn init_writes_a_clean_folder_with_private_keys() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    desk.run("keelgate init webhook 'a #b: c'").success();
    assert_eq!(desk.run("keelgate lint -f 'a #b: c'").stderr, "0 findings, 0 suppressed\n");
    for secret in ["tls.key", "webhook.kubeconfig"] {
        assert_eq!(desk.0.path(&format!("a #b: c/{secret}")).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
#[cfg(windows)]
fn a_key_is_private_in_a_folder_that_everyone_reads() {
    let desk = Desk::new();
    desk.run("mkdir out && icacls out /grant '*S-1-1-0:(OI)(CI)R' && keelgate init webhook out").success();
    let entries = |file: &str| desk.run(&format!("icacls out/{file}")).success().matches(":(").count();
    assert!(entries("tls.key") == 1 && entries("config.yaml") > 1);
}

#[test]
fn init_gateway_writes_a_clean_folder() {
    let desk = Desk::new();
    desk.run("keelgate init gateway out --user 'a: \"b' --forward-extra-key example.com/Team").success();
    assert_eq!(desk.run("keelgate lint -f out").stderr, "0 findings, 2 suppressed\n");
    desk.run("keelgate test -f out --via gateway").success();
    assert!(desk.0.read("out/rbac.yaml").contains("userextras/example.com/Team"));
    let reason = if cfg!(windows) { "does not run on Windows" } else { "gateway.upstream.kubeconfigFile" };
    assert!(desk.refusal("keelgate serve --config out/config.yaml").contains(reason));
}

#[test]
fn the_first_users_certificate_lasts_days() {
    let desk = Desk::new();
    let openssl = format!("'{}'", aws_program("openssl").display());
    for (flag, days) in [("", 7), ("--days 1", 1)] {
        let done = desk.run(&format!("keelgate init gateway {days} {flag}"));
        assert!(done.stderr.contains(&format!("certificate lasts {days} day")), "{done:?}");
        let certificate = format!("sed -n 's/.*client-certificate-data: //p' {days}/user.kubeconfig | base64 -d");
        let outlasts =
            |hours: u32| desk.run(&format!("{certificate} | {openssl} x509 -checkend {}", hours * 3600)).stdout;
        assert_eq!(outlasts(days * 24 - 1), "Certificate will not expire\n");
        assert_eq!(outlasts(days * 24 + 1), "Certificate will expire\n");
    }
    for days in [0, 91] {
        assert!(desk.refusal(&format!("keelgate init gateway out --days {days}")).contains("1..=90"));
    }
}

#[test]
fn init_gateway_lists_the_reserved_names_that_it_was_given() {
    let desk = Desk::new();
    desk.run("keelgate init gateway out --user clusterUser --group eks:admins").success();
    assert!(desk.0.read("out/config.yaml").contains(r#"allowSystemIdentities: ["clusterUser","eks:admins"]"#));
}

#[test]
fn init_reads_an_address_as_a_config_does() {
    for what in ["gateway", "webhook"] {
        let desk = Desk::new();
        assert!(desk.refusal(&format!("keelgate init {what} out --listen example.com:443")).contains("--listen"));
        for (typed, meant) in [(":443", "0.0.0.0:443"), ("localhost:443", "127.0.0.1:443")] {
            desk.run(&format!("rm -rf out; keelgate init {what} out --listen {typed}")).success();
            assert!(desk.0.read("out/config.yaml").contains(&format!("listen: \"{meant}\"")));
        }
    }
}

#[test]
fn init_overwrites_nothing() {
    let desk = Desk::new();
    desk.0.write("out/tls.key", "mine");
    assert!(desk.refusal("keelgate init webhook out").contains("out/tls.key"));
    assert_eq!(desk.run("find out -type f | xargs cat").stdout, "mine");
}

/// Each object of a schema, as a document in which that object has an unknown key, with the object's fields.
#[cfg(unix)]
fn probes(schema: &Value) -> Vec<(Value, BTreeSet<String>)> {
    if let Some(item) = schema.get("items") {
        return probes(item).into_iter().map(|(value, fields)| (json!([value]), fields)).collect();
    }
    let Some(properties) = schema["properties"].as_object() else { return Vec::new() };
    let inner = properties
        .iter()
        .flat_map(|(key, part)| probes(part).into_iter().map(move |(value, fields)| (json!({key: value}), fields)));
    inner.chain([(json!({"zzzzzz": 1}), properties.keys().cloned().collect())]).collect()
}

#[test]
#[cfg(unix)]
fn schemas_list_the_fields_that_are_read() {
    let desk = Desk::new();
    for (kind, reader) in [
        ("Policy", "lint -f"),
        ("AccessTest", "lint -f"),
        ("Config", "serve --config"),
        ("TenantSet", "irsa plan -f"),
        ("AuthorizationConfiguration", "lint -f"),
    ] {
        let schema = desk.json(&format!("keelgate schema {kind}"));
        for (mut document, fields) in probes(&schema) {
            (document["kind"], document["apiVersion"]) =
                (json!(kind), schema["properties"]["apiVersion"]["enum"][0].clone());
            desk.0.write("in.json", document.to_string());
            let message = desk.refusal(&format!("keelgate {reader} in.json"));
            let listed = message
                .split_once("the fields here are ")
                .unwrap_or_else(|| panic!("{document}: {message}"))
                .1
                .lines()
                .next()
                .unwrap();
            assert_eq!(listed.split(", ").map(str::to_owned).collect::<BTreeSet<_>>(), fields, "{document}");
        }
    }
}

#[test]
fn completion_covers_the_usual_shells() {
    let desk = Desk::new();
    for shell in ["zsh", "fish", "powershell"] {
        assert!(desk.run(&format!("keelgate completion {shell}")).success().contains("who-can"));
    }
    let line = r#"bash -c 'eval "$(keelgate completion bash)"; COMP_WORDS=(keelgate who-); COMP_CWORD=1; _keelgate keelgate who- keelgate; echo $COMPREPLY'"#;
    assert_eq!(desk.run(line).success(), "who-can\n");
}

#[test]
#[cfg(unix)]
fn serve_check_loads_every_file_and_exits() {
    let desk = Desk::new();
    desk.run("keelgate init webhook out").success();
    let check = "keelgate serve --config out/config.yaml --check";
    desk.run(check).success();
    for (file, damage, expected) in [
        ("out/policies/guardrails.yaml", "s/effect: Deny/effect: Denny/", "Denny"),
        ("out/policies/guardrails.yaml", "s/effect: Deny/effect: Allow/; /match:/,$d", "neither `match` nor `when`"),
        ("out/tls.key", "2,$d", "tls.key"),
    ] {
        let message = desk.refusal(&format!("sed -i.good '{damage}' {file} && {check}"));
        assert!(message.contains(expected), "{message}");
        desk.run(&format!("mv {file}.good {file}")).success();
    }
}

#[test]
#[cfg(unix)]
fn serve_check_tries_the_audit_logs_folder_and_writes_nothing() {
    let desk = Desk::new();
    desk.run("keelgate init webhook out && ln -s absent/a.jsonl out/link").success();
    let check = |path: &str| {
        let config =
            format!("(sed '/^audit:/,/^[a-z]/{{/^audit:/d;/^ /d;}}' out/config.yaml; echo 'audit: {{path: {path}}}')");
        format!("{config} >out/audited.yaml && keelgate serve --config out/audited.yaml --check")
    };
    for path in ["absent/a.jsonl", "absent/", "policies", "tls.key/a.jsonl", "link"] {
        let message = desk.refusal(&check(path));
        assert!(message.contains("cannot open the audit log"), "{path}: {message}");
    }
    desk.run(&format!("{} && test ! -e out/a.jsonl", check("a.jsonl"))).success();
}

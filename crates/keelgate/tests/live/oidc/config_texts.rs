//! Configuration texts get kube-apiserver's verdict.

use keelgate_lab::{Port, clean_command, kubernetes_minor, parallel_map, program, run};
use serde_json::{Value, json};

use super::issuer::MockIssuer;
use super::{configuration, newest_version, setup};

/// The server sets up authorization just after authentication, so a text is good if it gets as far as this.
const ABSENT_POLICY: &str = "absent-policy.json";

/// The errors of kube-apiserver and of Keelgate.
fn verdicts(text: &str) -> [Option<String>; 2] {
    let (setup, ports) = (setup(text), [Port::reserve(), Port::reserve()]);
    let mut command = clean_command(program("kube-apiserver"), setup.scratch.root());
    command.args([
        "--authentication-config=authn.yaml",
        "--authorization-mode=ABAC",
        &format!("--authorization-policy-file={ABSENT_POLICY}"),
        &format!("--secure-port={}", ports[0].address().port()),
        &format!("--etcd-servers=http://{}", ports[1].address()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--service-account-key-file=tls.crt",
        "--service-account-signing-key-file=tls.key",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=10.0.0.0/16",
    ]);
    let output = run(command.env("GOGC", "off")).stderr;
    let (_, error) = output.split_once("\"command failed\"").unwrap_or_else(|| panic!("no verdict in:\n{output}"));
    [(!error.contains(ABSENT_POLICY)).then(|| error.to_owned()), setup.try_start().err()]
}

/// Each row sets one field of a good entry. `URL` stands for an address of the mock's that is the entry's own.
fn rows() -> Vec<(&'static str, Value)> {
    let expressions = |sources: &[&str]| sources.iter().map(|source| json!({"expression": source})).collect::<Value>();
    let one_rule_each = |sources: &[&str]| sources.iter().map(|source| expressions(&[source])).collect::<Value>();
    let keys = [
        "a.io/b",
        "a/b/c:%~",
        "notk8s.io/a",
        "",
        "a",
        "a.io/",
        "/b",
        "A.io/b",
        "a.io/B",
        "a.io/b c",
        "a_b/c",
        "a.io/@",
        "k8s.io/a",
        "x.kubernetes.io/a",
    ];
    let extra = |key, value| json!({"key": key, "valueExpression": value});
    let table = [
        (
            "issuer.url",
            json!([
                "URL/",
                "URL?",
                "URL#",
                "URL/%41",
                "",
                null,
                "URL?a",
                "URL#a",
                "URL/%zz",
                "127.0.0.1",
                "http://127.0.0.1",
                "https://a@127.0.0.1",
                "https://127.0.0.1:x",
                " URL"
            ]),
        ),
        ("issuer.discoveryURL", json!(["", "URL/d", "URL", "URL//", "URL/d?a", "http://127.0.0.1"])),
        ("issuer.audiences", json!([[], null, [""], [null], ["a", "b"], ["a", "a"]])),
        ("issuer.audienceMatchPolicy", json!(["", "MatchAny", "MatchAll", "matchany"])),
        (
            "issuer.certificateAuthority",
            json!(["/etc/ca.crt", " ", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"]),
        ),
        ("issuer.egressSelectorType", json!(["", "etcd"])),
        ("claimMappings", json!([null, {}])),
        (
            "claimMappings.username",
            json!([{"claim": "a"}, {"claim": "a", "prefix": null}, {"prefix": ""},
            {"claim": "a", "prefix": "", "expression": "'a'"}, {"claim": "", "expression": "1"},
            {"expression": "'a'", "prefix": ""}, {"expression": " "}, {"expression": "user.username"},
            {"expression": "claims.email"}, {"expression": "claims.?email.orValue('')"}, {"expression": "claims['email']"},
            {"expression": "claims.a.email"}, {"expression": "claims.email_verified ? claims.email : ''"},
            {"expression": "claims['email_verified'] ? claims.email : ''"}]),
        ),
        (
            "claimMappings.groups",
            json!([{}, {"prefix": "a"}, {"claim": "a"}, {"expression": "claims.email"},
            {"expression": "[claims.a, claims.b]"}, {"expression": "[claims.a, 'b']"},
            {"expression": "[claims.a, claims.b.c]"}, {"expression": "[claims.a, dyn('b')]"},
            {"expression": "['a' + claims.a, 'b']"}, {"expression": "[claims.a + claims.b, 'b']"},
            {"expression": "[claims['a'], claims.?b.orValue('')]"}, {"expression": "[?claims.?a, claims.b]"},
            {"expression": "[claims.a[0], claims.b.c]"}, {"expression": "claims.a.map(g, g + 'x')"},
            {"expression": "'%s'.format([claims.a])"}, {"expression": "'%s'.format([claims.a.b])"},
            {"expression": "claims.a ? claims.b : []"}, {"expression": "claims.a.nothing()"}]),
        ),
        ("claimMappings.uid", json!([{}, {"claim": "a"}, {"claim": "a", "expression": "'a'"}, {"expression": "("}])),
        ("claimMappings.extra", keys.iter().map(|key| json!([extra(*key, "'a'")])).collect()),
        ("claimMappings.extra", json!([[extra("a/b", "")], [extra("a/b", "1"), extra("a/b", "2")], [null]])),
        (
            "claimValidationRules",
            json!([[{}], [null], [{"claim": "a"}], [{"claim": "a"}, {"claim": "a"}],
            [{"claim": "a", "message": "m"}], [{"claim": "a", "expression": "true"}], [{"requiredValue": "a"}],
            [{"expression": "true", "requiredValue": "a"}], expressions(&["true", "true"])]),
        ),
        (
            "claimValidationRules",
            one_rule_each(&[
                "claims.a",
                "claims.a == true",
                "!claims.a",
                "'a'",
                "dyn(true)",
                "claims.a || claims.b",
                "claims.?a.orValue(true)",
                "has(claims.a) ? claims.a : true",
                "claims.a.size() > 0",
                "claims.a in ['x']",
                "claims.a != null",
                "user.uid == ''",
            ]),
        ),
        ("userValidationRules", json!([[{}], [{"message": "m"}], expressions(&["true", "true"])])),
        (
            "userValidationRules",
            one_rule_each(&[
                "user.uid == ''",
                "user.name == ''",
                "user.username",
                "claims.a == 1",
                "user.extra['a'][0] == ''",
                "user.groups == ''",
            ]),
        ),
    ];
    let rows =
        |(path, values): (_, Value)| values.as_array().unwrap().clone().into_iter().map(move |value| (path, value));
    // An older server refuses the whole file for this field, and so names no entry.
    let is_known = |(path, _): &(&str, Value)| kubernetes_minor() >= 34 || *path != "issuer.egressSelectorType";
    table.into_iter().filter(is_known).flat_map(rows).collect()
}

/// Both programs report every entry's errors at once, so one run judges a whole file of them.
#[test]
fn entries_get_the_servers_verdict() {
    let (issuer, rows) = (MockIssuer::start(), rows());
    let (mut differences, mut refused) = (Vec::new(), 0);
    for rows in rows.chunks(64) {
        let entry = |(index, (path, value)): (usize, &(&str, Value))| {
            let mut entry = issuer.entry();
            entry["issuer"]["url"] = json!("URL");
            *path.split('.').fold(&mut entry, |parent, key| &mut parent[key]) = value.clone();
            let own = format!("{}/{index}", issuer.origin);
            let text = entry.to_string().replace("\"URL", &format!("\"{own}")).replace(" URL", &format!(" {own}"));
            serde_json::from_str(&text).unwrap()
        };
        let entries: Vec<Value> = rows.iter().enumerate().map(entry).collect();
        let errors = verdicts(&configuration(&entries)).map(|error| error.expect("each file has a bad entry"));
        for (index, (path, value)) in rows.iter().enumerate() {
            let [theirs, ours] = errors.each_ref().map(|error| error.contains(&format!("jwt[{index}]")));
            refused += usize::from(theirs);
            if theirs != ours {
                differences.push(format!("{path}: {value} is refused only {}", if ours { "here" } else { "there" }));
            }
        }
    }
    println!("{} entries, of which {refused} are refused", rows.len());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(refused > rows.len() / 3 && refused < rows.len() * 3 / 4, "{refused} of {}", rows.len());
}

#[test]
fn files_get_the_servers_verdict() {
    let issuer = MockIssuer::named("https://files.invalid");
    let entry = issuer.entry().to_string();
    let head = |version| format!("apiVersion: apiserver.config.k8s.io/{version}\nkind: AuthenticationConfiguration\n");
    let v1 = |rest: &str| head(newest_version()) + rest;
    let changed = |from, to| v1(&format!("jwt: [{}]", entry.replace(from, to)));
    let numbered = |index| with_own_urls(&entry, index);
    let many = |count| v1(&format!("jwt: [{}]", (0..count).map(numbered).collect::<Vec<_>>().join(",")));
    let texts = [
        (true, v1("")),
        (true, many(64)),
        (true, head("v1beta1") + &format!("jwt: [{entry}]\nanonymous: {{enabled: yes, conditions: [{{path: /a}}]}}")),
        (true, head("v1alpha1") + &format!("jwt: [{entry}]\n---\nignored: true")),
        (false, head("v2")),
        (false, String::new()),
        (false, many(65)),
        (false, v1("jwt: []\njwt: []")),
        (false, v1("metadata: {name: a}")),
        (false, v1("anonymous: {conditions: [{path: /a}]}")),
        (false, v1(&format!("jwt: [{entry}, {}]", entry.replace("/.well-known", "/other")))),
        (false, v1(&format!("jwt: [{entry}, {}]", entry.replace("files.invalid", "other.invalid")))),
        (false, changed("\"groups\":", "\"uid\":")),
        (false, changed("\"oidc:\"", "1")),
        (false, changed("\"url\":", "\"egressSelectorType\":\"cluster\",\"url\":")),
    ];
    parallel_map(2, &texts, |(is_good, text)| {
        let errors = verdicts(text);
        assert_eq!(errors.each_ref().map(Option::is_none), [*is_good; 2], "{text}\n{errors:#?}");
    });
}

#[test]
fn v1_and_the_egress_selector_came_with_1_34_and_always_load_here() {
    let mut entry = MockIssuer::named("https://files.invalid").entry();
    entry["issuer"]["egressSelectorType"] = json!("");
    let v1 = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n".to_owned();
    for text in [v1, configuration(&[entry])] {
        let errors = verdicts(&text);
        assert_eq!(errors.each_ref().map(Option::is_none), [kubernetes_minor() >= 34, true], "{errors:#?}");
    }
}

fn with_own_urls(entry: &str, index: usize) -> String {
    entry.replace("files.invalid", &format!("{index}.invalid")).replace("/.well-known", &format!("/{index}"))
}

#[test]
fn every_error_comes_at_once_with_its_line_and_a_fix() {
    let text = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\njwt:\n\
        - issuer:\n    url: http://127.0.0.1\n    audiences: [a]\n    egressSelectorType: cluster\n  \
        claimValidationRules:\n  - expression: !has(claims.a)\n  claimMappings:\n    username: {claim: sub, prefx: a}\n";
    let errors = setup(text).try_start().err().unwrap();
    for expected in [
        "authn.yaml:5: jwt[0].issuer.url must start with https://",
        "authn.yaml:7: jwt[0].issuer.egressSelectorType cannot work here",
        "YAML reads a leading `!` as a tag",
        "did you mean `prefix`?",
    ] {
        assert!(errors.contains(expected), "{expected} is not in:\n{errors}");
    }
}

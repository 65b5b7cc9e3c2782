//! Valid configurations with something odd done to them. Every listed edit is tried; the seed combines others.

use fastrand::Rng;
use keelgate_lab::generate::{chance, pick};
use keelgate_lab::kubernetes_minor;

const COMBINATIONS: usize = 120;

const YAML: &str = r#"apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: hook
  webhook:
    timeout: 3s
    authorizedTTL: 5m
    cacheAuthorizedRequests: true
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: Deny
    connectionInfo:
      type: KubeConfigFile
      kubeConfigFile: "KUBECONFIG"
    matchConditions:
    - expression: has(request.resourceAttributes)
- type: RBAC
  name: rbac
"#;

const JSON: &str = r#"{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthorizationConfiguration",
"authorizers": [{"type": "Webhook", "name": "hook", "webhook": {"timeout": "3s", "failurePolicy": "Deny",
"subjectAccessReviewVersion": "v1", "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": "KUBECONFIG"}}},
{"type": "RBAC", "name": "rbac"}]}"#;

/// A key with its value in [`YAML`], and other values for it, separated by ` ¦ `.
const VALUES: &[(&str, &str, &str)] = &[
    ("apiVersion", "apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1alpha1 ¦ apiserver.config.k8s.io/v1beta1"),
    ("apiVersion", "apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/__internal ¦ apiserver.config.k8s.io/ ¦ v1"),
    ("name", "hook", "no ¦ n ¦ y ¦ on ¦ off ¦ 'no' ¦ null ¦ ~ ¦ nil ¦ Hook ¦ a_b ¦ a..b ¦ -a ¦ é ¦ rbac ¦ node ¦ [a]"),
    (
        "name",
        "hook",
        "12 ¦ 012 ¦ 089 ¦ 0x1f ¦ 0xg ¦ 0o7 ¦ 0b1 ¦ 0b2 ¦ 1e3 ¦ 1e ¦ 1e999 ¦ 1.5 ¦ 1.2.3 ¦ 1-2 ¦ 2001-01-01",
    ),
    ("name", "hook", "99999999999999999999 ¦ !!str 12 ¦ ! 12 ¦ !x 12 ¦ !!int hook ¦ !!null hook ¦ !!binary aG9vaw=="),
    ("name", "hook", r#""h\x6fok" ¦ "h\qook" ¦ "a\/b" ¦ *nowhere ¦ @hook ¦ hook: x ¦ hook#x ¦ 'hook ¦ << ¦ ="#),
    ("timeout", "3s", "0 ¦ '0' ¦ 0s ¦ '3' ¦ 30s1ns ¦ 0.5m ¦ .5s ¦ 5.s ¦ .s ¦ +3s ¦ 3S ¦ 3 s ¦ 1e1s ¦ 0.1ns ¦ 1s1s ¦ ~"),
    ("timeout", "3s", "5us ¦ 5µs ¦ 5μs ¦ 30.0000000001s ¦ 0h0m30s ¦ 1_0s ¦ 0:03 ¦ ''"),
    ("authorizedTTL", "5m", "'0' ¦ 0 ¦ -0s ¦ -1ns ¦ 1d ¦ 2562047h ¦ 2562048h ¦ 9223372036854775808ns ¦ null ¦ '' ¦ {}"),
    (
        "cacheAuthorizedRequests",
        "true",
        "no ¦ N ¦ OFF ¦ oFF ¦ True ¦ tRUE ¦ 1 ¦ ~ ¦ !!bool 'yes' ¦ !!str true ¦ ! true",
    ),
    ("subjectAccessReviewVersion", "v1", "v1beta1 ¦ V1 ¦ 1 ¦ ~"),
    ("matchConditionSubjectAccessReviewVersion", "v1", "'' ¦ ~"),
    ("failurePolicy", "Deny", "deny ¦ NoOpinion ¦ 'Deny '"),
    ("expression", "has(request.resourceAttributes)", "true ¦ 'true' ¦ ! (true) ¦ '!true' ¦ !true ¦ ' ' ¦ ~ ¦ 1 == 1"),
    ("expression", "has(request.resourceAttributes)", "true ? true : false ¦ 'a' == 'a' ¦ request.user == 'a #b'"),
    ("type", "RBAC", "rbac ¦ Node ¦ AlwaysAllow ¦ ~"),
];

/// Text to find in [`YAML`], and what to put in its place.
const YAML_EDITS: &[(&str, &str)] = &[
    ("- type: RBAC\n  name: rbac", "- {type: RBAC, name: rbac,}"),
    ("- type: RBAC\n  name: rbac", "- {type:RBAC, name:rbac}"),
    ("- type: RBAC\n  name: rbac", "- {\"type\":\"RBAC\",\n\"name\":\"rbac\"}"),
    ("- type: RBAC\n  name: rbac", "- !!map {type: RBAC, name: rbac}"),
    ("- type: RBAC\n  name: rbac", "- !thing {type: RBAC, name: rbac}"),
    ("- type: RBAC\n  name: rbac", "- null"),
    ("- type: RBAC\n  name: rbac", "- &loop [*loop]"),
    ("- type: RBAC", "- <<: {type: RBAC}"),
    ("- type: RBAC", "- '<<': {type: RBAC}"),
    ("- type: RBAC", "- !!merge <<: {type: RBAC}"),
    ("- type: RBAC", "- <<: {<<: {type: RBAC}}"),
    ("- type: RBAC", "- <<: {type: RBAC, name: rbac}"),
    ("- type: RBAC", "- <<: [{type: RBAC}, {}]"),
    ("- type: RBAC", "- <<: [{type: RBAC}, {type: RBAC}]"),
    ("- type: RBAC", "- <<: {type: RBAC}\n  <<: {}"),
    ("- type: RBAC", "- type: RBAC\n  <<: {type: RBAC}"),
    ("- type: RBAC", "- type: RBAC\n  <<: ~"),
    ("- type: RBAC", "- type: RBAC\n  <<: []"),
    ("- type: RBAC", "- type: RBAC\n  <<: text"),
    ("- type: RBAC", "- type: RBAC\n  webhook: ~"),
    ("- type: RBAC", "- type: RBAC\n  webhook: {}"),
    ("- type: RBAC", "- type: RBAC\n  other: ~"),
    ("- type: RBAC", "- type: RBAC\n  ~: ~"),
    ("- type: RBAC", "- type: RBAC\n  [a]: b"),
    ("- type: RBAC", "- type: RBAC\n  'type': RBAC"),
    ("- type: RBAC", "-\ttype: RBAC"),
    ("- type: RBAC", "\t\n- type: RBAC"),
    ("- type: RBAC", "---\n- type: RBAC"),
    ("- type: RBAC", "# \u{1}\n- type: RBAC"),
    ("- type: RBAC", "# note\u{85}- type: RBAC"),
    ("- type: RBAC", "# note\u{2028}- type: RBAC"),
    ("  name: rbac", "\tname: rbac"),
    ("  name: rbac\n", "  name: |\n    rbac"),
    ("  name: rbac\n", "  name: |\n    rbac\n"),
    ("    - expression: has(request.resourceAttributes)\n", ""),
    ("    - expression: has(request.resourceAttributes)\n", "    - ~\n"),
    ("    - expression: has(request.resourceAttributes)\n", "    - has(request.resourceAttributes)\n"),
    ("    - expression: has(request.resourceAttributes)\n", "      expression: 'true'\n"),
    ("    - expression: has(request.resourceAttributes)\n", "    - &same {expression: 'true'}\n    - *same\n"),
    ("    - expression: has(request.resourceAttributes)\n", "    - expression: \"true &&\n  true\"\n"),
    ("v1\n    matchConditionSubjectAccessReviewVersion: v1", "&v v1\n    matchConditionSubjectAccessReviewVersion: *v"),
    ("kind:", "Kind:"),
    ("kind:", "metadata: {}\nkind:"),
    ("\n", "\r\n"),
    ("\n", "\r"),
    ("\n", "\n  "),
];

const JSON_EDITS: &[(&str, &str)] = &[
    ("\n", "\r\n\t"),
    ("]}", "],}"),
    ("]}", "]} # note"),
    ("]}", "]} trailing"),
    ("]}", "]}\n{}"),
    ("]}", "]}\n---\n{}"),
    ("]}", "]"),
    ("\"hook\"", "hook"),
    ("\"hook\"", "'hook'"),
    ("\"hook\"", "\"h\\u006fok\""),
    ("\"hook\"", "\"\\ud83d\""),
    ("\"hook\"", "\"hook\", \"name\": \"hook\""),
    ("\"hook\"", "\"hook\", \"Name\": \"hook\""),
    ("\"hook\"", "\"hook\", \"<<\": {}"),
    ("\"hook\"", "null"),
    ("\"3s\"", "3000000000"),
    ("\"rbac\"", "\"rbac\", \"webhook\": null"),
    ("k8s.io/v1", "k8s.io\\/v1"),
];

/// Text to put before and after a whole document.
const SURROUNDINGS: &[(&str, &str)] = &[
    ("", ""),
    ("\u{feff}", ""),
    ("\u{feff}\u{feff}", ""),
    ("\n\n# note\n", ""),
    ("---\n", "\n...\n"),
    ("--- ", ""),
    ("--- # note\n", ""),
    ("--- !!map\n", ""),
    ("---\n---\n", ""),
    ("...\n", ""),
    ("%YAML 1.1\n---\n", ""),
    ("%YAML 1.2\n---\n", ""),
    ("%OTHER\n---\n", ""),
    ("kind: Other\n---\n", ""),
    ("", "\n---\nkind: Other\n"),
    ("", "\n---\n{[ broken\n"),
    ("", "\n...\nstray text\n"),
    ("", "\n\0"),
];

/// What may be done to any `KEY: VALUE` line. `¶` starts a line in the key's column.
const LINE_FORMS: &[&str] = &[
    "KEY: 'VALUE'",
    "KEY: \"VALUE\"",
    "\"KEY\": VALUE",
    "KEY : VALUE",
    "KEY:\tVALUE\t# note",
    "KEY:VALUE",
    "KEY:¶  VALUE",
    "KEY: >-¶  VALUE",
    "KEY: |¶  VALUE",
    "KEY: !!str VALUE",
    "KEY: ! VALUE",
    "KEY: !custom VALUE",
    "KEY: &anchor VALUE",
    "KEY: [VALUE]",
    "KEY:",
    "? KEY¶: VALUE",
    "&anchor KEY: VALUE",
    "<<: {KEY: VALUE}",
    "KEY: VALUE¶KEY: VALUE",
    "KEY: VALUE¶  more",
    "# KEY: VALUE",
    " KEY: VALUE",
    "KEYs: VALUE",
];

pub(super) struct Text {
    pub(super) description: String,
    pub(super) bytes: Vec<u8>,
}

pub(super) fn texts(rng: &mut Rng, kubeconfig: &str) -> Vec<Text> {
    let (yaml, json) = (YAML.replace("KUBECONFIG", kubeconfig), JSON.replace("KUBECONFIG", kubeconfig));
    // An older server refuses this field whatever its value, which would hide every other verdict.
    let is_unknown = |text: &str| kubernetes_minor() < 34 && text.contains("cacheAuthorizedRequests");
    let yaml: String = yaml.split_inclusive('\n').filter(|line| !is_unknown(line)).collect();
    let mut texts = Vec::new();
    let mut add = |description: String, text: String| texts.push(Text { description, bytes: text.into_bytes() });
    let mut edit = |base: &str, from: &str, to: &str| {
        assert!(base.contains(from), "{from:?} is not in the text");
        add(format!("{from:?} -> {to:?}"), base.replace(from, to));
    };
    for (key, usual, others) in VALUES.iter().filter(|(key, ..)| !is_unknown(key)) {
        others.split(" ¦ ").for_each(|other| edit(&yaml, &format!("{key}: {usual}"), &format!("{key}: {other}")));
    }
    YAML_EDITS.iter().for_each(|(from, to)| edit(&yaml, from, to));
    JSON_EDITS.iter().for_each(|(from, to)| edit(&json, from, to));
    for (before, after) in SURROUNDINGS {
        add(format!("{before:?} YAML {after:?}"), format!("{before}{yaml}{after}"));
        add(format!("{before:?} JSON {after:?}"), format!("{before}{json}{after}"));
    }
    for _ in 0..COMBINATIONS {
        let text = combination(rng, &yaml);
        add(format!("{text:?}"), text);
    }
    texts.extend(encodings(&yaml));
    texts
}

fn combination(rng: &mut Rng, yaml: &str) -> String {
    let mut lines: Vec<_> = yaml.lines().map(str::to_owned).collect();
    // Only kube-apiserver looks for the kubeconfig, so its path must stay as it is.
    let open =
        (0..lines.len()).filter(|index| lines[*index].contains(": ") && !lines[*index].contains("kubeConfigFile"));
    let count = rng.usize(1..=2);
    for index in rng.choose_multiple(open, count) {
        let entry = lines[index].trim_start_matches([' ', '-']);
        let (margin, (key, value)) = (lines[index].strip_suffix(entry).unwrap(), entry.split_once(": ").unwrap());
        let form = pick(rng, LINE_FORMS).replace('¶', &format!("\n{}", " ".repeat(margin.len())));
        lines[index] = format!("{margin}{}", form.replace("KEY", key).replace("VALUE", value));
    }
    let (before, after) = if chance(rng, 0.2) { pick(rng, SURROUNDINGS) } else { ("", "\n") };
    let text = format!("{before}{}{after}", lines.join("\n"));
    if chance(rng, 0.2) { text.replace('\n', "\r\n") } else { text }
}

fn encodings(yaml: &str) -> [Text; 4] {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{yaml}");
    [
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16LE with no mark", utf16(yaml, u16::to_le_bytes)),
        ("a Latin-1 comment", [b"# caf\xe9\n", yaml.as_bytes()].concat()),
    ]
    .map(|(description, bytes)| Text { description: description.to_owned(), bytes })
}

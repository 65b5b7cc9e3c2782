//! Files as people save them, and files past the limits.

use keelgate_lab::json_lines;
use serde_json::json;

use crate::Desk;

#[test]
fn every_kind_of_file_means_the_same_however_it_is_saved() {
    type Saved = fn(&str) -> Vec<u8>;
    let forms: [Saved; 5] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.trim_end().into(),
        |text| format!("{text}\n\n").into(),
    ];
    let line = "cd examples; keelgate test -f platform; keelgate lint -f platform -o json; keelgate review -f platform audit.jsonl";
    let clean = Desk::new().run(line).success();
    for form in forms {
        let desk = Desk::new();
        for name in desk.run("find examples -type f").success().lines() {
            desk.0.write(name, form(&desk.0.read(name)));
        }
        assert_eq!(desk.run(line).success(), clean);
    }
}

#[test]
fn lists_streams_and_thousands_of_documents_are_read_whole() {
    let desk = Desk::new();
    let bare = |n| json!({"metadata": {"name": format!("b{n}"), "namespace": "shop"}, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": format!("u{n}")}]});
    let labelled = |n| {
        bare(n).to_string().replacen('{', r#"{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","#, 1)
    };
    let all = |separator| (0..3000).map(labelled).collect::<Vec<_>>().join(separator);
    for text in [
        all("\n---\n# nothing\n---\n"),
        all("\n"),
        format!("apiVersion: v1\nitems:\n- {}\nkind: List\n", all("\n- ")),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBindingList", "items": (0..3000).map(bare).collect::<Vec<_>>()}).to_string(),
    ] {
        desk.0.write("in", text);
        let report = json_lines(&desk.run("keelgate who-can get pods/x --subresource log -n shop -f - -o json < in").success()).remove(0);
        assert_eq!(report["subjects"].as_array().unwrap().iter().filter(|row| row["name"].as_str().unwrap().starts_with('u')).count(), 3000);
    }
}

#[test]
fn a_template_or_a_broken_file_is_named() {
    let desk = Desk::new();
    let head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n";
    for (text, expected) in [
        (format!("{{{{- if .Values.rbac }}}}\n{head}  name: a\n{{{{- end }}}}\n"), "Helm template"),
        (format!("{head}  name: {{{{ include \"name\" . }}}}\n"), "Helm template"),
        (format!("{head}  name: \"{{{{ .Release.Name }}}}-reader\"\n"), "Helm template"),
        ("metadata: {name: a}\nroleRef: {kind: Role, name: a}\n".to_owned(), " is required"),
        ("{\"kind\": \"List\", \"items\": [".to_owned(), "not valid"),
    ] {
        desk.0.write("chart/templates/role.yaml", text);
        let of_folder = desk.run("keelgate lint -f chart");
        assert_eq!(of_folder.code, Some(1));
        for message in [desk.refusal("keelgate lint -f chart/templates/role.yaml"), of_folder.stdout] {
            assert!(message.contains("chart/templates/role.yaml:") && message.contains(expected), "{message}");
        }
    }
    desk.0.write("snapshot.json", "");
    assert!(desk.refusal("keelgate lint -f snapshot.json").contains("snapshot.json is empty"));
    desk.0.write("values.yaml", "replicas: 1\n");
    assert!(desk.run("keelgate lint -f values.yaml").stderr.contains("values.yaml:1: the document has no kind"));
    assert!(desk.refusal("true | keelgate lint -f -").contains("<stdin> is empty"));
}

#[test]
fn input_past_a_limit_is_refused_within_little_memory() {
    let desk = Desk::new();
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    desk.0.write("bomb.yaml", format!("a0: &a0 [x]\n{}", (1..30).map(level).collect::<String>()));
    desk.0.write("deep.yaml", "- ".repeat(1_000_000));
    desk.0.write("deep.json", format!("{}1{}", "{\"a\":".repeat(1_000_000), "}".repeat(1_000_000)));
    std::fs::File::create(desk.0.path("large.yaml")).unwrap().set_len(257 << 20).unwrap();
    for (file, expected) in [
        ("bomb.yaml", "aliases expand"),
        ("deep.yaml", "128 levels"),
        ("deep.json", "128 levels"),
        ("large.yaml", "256 MiB"),
    ] {
        let message = desk.refusal(&format!("ulimit -d 100000; keelgate lint -f {file}"));
        assert!(message.contains(file) && message.contains(expected), "{message}");
    }
}

/// As trees, the files here would each take over 70 MB. RBAC at the very end of one must still be found.
#[test]
fn a_large_unrelated_file_is_searched_within_little_memory() {
    let desk = Desk::new();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "late"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "eve"}],
    });
    let (zeros, labels) = ("0,".repeat(800_000), r#""apiVersion": "example.com/v1", "kind": "Blob""#);
    desk.0.write("rules/blob.json", format!(r#"{{"rules": [{zeros}0], {labels}}}"#));
    desk.0.write("inside/blob.json", format!(r#"{{"rules": [{zeros}{binding}], {labels}}}"#));
    desk.0.write("items/blob.json", format!(r#"{{"items": [{zeros}{binding}], {labels}}}"#));
    desk.0.write("array/blob.yaml", format!("[{zeros}0]"));
    for (path, answer) in [("rules", "no"), ("items/blob.json", "yes"), ("array", "no")] {
        let output = desk.run(&format!("ulimit -d 60000; keelgate can-i get pods --as eve -f {path}"));
        assert!(output.stdout.starts_with(answer), "{path}: {}{}", output.stdout, output.stderr);
    }
    assert!(desk.run("keelgate can-i get pods --as eve -f inside").stdout.starts_with("unknown"));
}

#[test]
fn an_answer_from_no_inputs_says_so() {
    let desk = Desk::new();
    for line in ["can-i get pods --as dana", "who-can get secrets", "reach", "review /dev/null", "lint"] {
        assert!(desk.run(&format!("keelgate {line}")).stderr.contains("no inputs are named"), "{line}");
        assert!(!desk.run(&format!("keelgate {line} -f examples/platform")).stderr.contains("no inputs"), "{line}");
    }
}

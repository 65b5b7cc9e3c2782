use std::sync::Arc;

use crate::*;

fn file() -> Arc<str> {
    Arc::from("in.yaml")
}

/// Each object as `apiVersion kind name@line`.
fn objects(text: &str) -> Result<Vec<String>, Problem> {
    let mut found = Vec::new();
    for_each_object(&file(), text, |object| {
        let name = object.node.get("name").and_then(Node::as_str).unwrap_or("-");
        found.push(format!("{} {} {name}@{}", object.api_version, object.kind, object.node.line()));
    })?;
    Ok(found)
}

fn errors(text: &str, repeats: Repeats, read: impl FnOnce(Field<'_>)) -> Vec<String> {
    let reader = Reader::new(&file());
    with_first_document(&file(), text, |node| read(reader.root(node.unwrap(), repeats))).unwrap();
    reader.finish().0.iter().map(Problem::to_string).collect()
}

#[test]
fn passes_over_empty_documents_and_unwraps_lists() {
    let text = "---\n# nothing\n---\napiVersion: v1\nitems:\n- {apiVersion: a/v1, kind: A, name: x}\nkind: List\n---\n\
                apiVersion: b/v1\nitems:\n- name: z\nkind: BList\n---\n{apiVersion: v1, kind: List, items: null}\n";
    assert_eq!(objects(text).unwrap(), ["a/v1 A x@6", "b/v1 B z@11"]);
    assert_eq!(objects(&text.replace('\n', "\r\n")), objects(text));
}

#[test]
fn json_streams_keep_their_lines_and_surrogate_pairs() {
    let text = "{\"kind\": \"A\", \"name\": \"\\ud83d\\ude00\"}\n{\"kind\": \"List\", \"items\": [\n\n\t{\"apiVersion\": \"v1\", \"kind\": \"B\"}]}";
    assert_eq!(objects(text).unwrap(), [" A 😀@1", "v1 B -@4"]);
}

#[test]
fn scalars_are_yaml_1_1() {
    let is_text = |scalar: &str| {
        let text = format!("k: {scalar}");
        with_first_document(&file(), &text, |node| node.unwrap().get("k").unwrap().as_str().is_some()).unwrap()
    };
    for other in ["no", "Off", "y", "~", "", "012345678901", "1_000", "0x1F", "1e3", "-.5", ".inf", "!!int '3'"] {
        assert!(!is_text(other), "{other}");
    }
    for text in ["'no'", "nO", "3s", "1.2.3", "0x", "+inf", "1:30", "2001-01-01", "! true", "!!str 1", "1e999"] {
        assert!(is_text(text), "{text}");
    }
}

#[test]
fn a_leading_bang_is_a_tag() {
    errors("a: ! (x)\nb: '!(x)'", Repeats::Refused, |root| {
        assert_eq!((root.get("a").text(), root.get("a").lost_a_tag()), (Some("(x)"), true));
        assert_eq!((root.get("b").text(), root.get("b").lost_a_tag()), (Some("!(x)"), false));
    });
}

#[test]
fn merges_count_as_repeated_keys() {
    let text = "a: &a {k: first}\nb: &b {k: second}\nc:\n  <<: [*a, *b]\nd:\n  <<: *a\n  k: own\n";
    let read = |root: Field<'_>| {
        assert_eq!(root.get("c").get("k").text(), Some("first"));
        assert_eq!(root.get("d").get("k").text(), Some("own"));
        root.get("d").expect_keys(&["k"]);
    };
    assert_eq!(errors(text, Repeats::LastWins, read), [""; 0]);
    assert!(errors(text, Repeats::Refused, read)[0].starts_with("in.yaml:7: d.k is set twice"));
}

#[test]
fn reports_every_problem_with_line_and_fix() {
    let found = errors("nmae: x\nlist:\n- 012\nflag: 'false'\n", Repeats::Refused, |root| {
        root.expect_keys(&["name", "list", "flag"]);
        root.get("flag").boolean();
        root.get("list").strings();
    });
    assert_eq!(
        found,
        [
            "in.yaml:1: nmae is not a known field\n  fix: did you mean `name`?",
            "in.yaml:3: list[0] must be a string, but is a number\n  fix: quote it: \"012\"",
            "in.yaml:4: flag must be a boolean, but is a string\n  fix: write true or false, without quotes",
        ]
    );
}

#[test]
fn nesting_is_limited_in_both_syntaxes() {
    for open in ["{\"a\":", "{a: "] {
        let nested = |depth: usize| format!("{}1{}", open.repeat(depth), "}".repeat(depth));
        assert!(objects(&nested(MAX_DEPTH)).is_ok());
        assert!(objects(&nested(MAX_DEPTH + 1)).unwrap_err().message.contains("128 levels"));
        assert!(objects(&nested(100_000)).unwrap_err().message.contains("128 levels"));
    }
}

#[test]
fn refuses_an_alias_bomb_but_not_many_aliases() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..20 {
        bomb += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    assert!(objects(&bomb).unwrap_err().message.contains("aliases expand past the limit"));
    assert!(objects(&format!("a: &a [get, list]\nb: [{}]", "*a, ".repeat(10_000))).is_ok());
    assert!(objects("a: &a [*a]").is_err());
}

#[test]
fn names_an_unrendered_template() {
    for text in ["name: {{ .Values.name }}\n", "{{- if .Values.rbac }}\nkind: Role\n{{- end }}\n"] {
        assert!(objects(text).unwrap_err().fix.unwrap().contains("Helm"), "{text}");
    }
}

#[test]
fn accepts_the_loose_indentation_that_kubectl_does() {
    assert_eq!(objects("kind: A\nspec:\n  verbs: [\n  get\n  ]\n  note: \"a\n  b\"\n").unwrap().len(), 1);
}

#[test]
fn control_characters_are_escaped() {
    assert_eq!(printable("a\n\u{1b}[2Jé"), "a\\n\\u{1b}[2Jé");
}

#[test]
fn tabs_are_refused_only_as_indentation() {
    assert!(objects("a: |\n  -\tx\n  \ty\nb:\t[\n\tc,\n\td]\t# -\t\nkind: A\n").is_ok());
    assert!(objects("a:\n-\tb: c\n").is_err());
    assert!(objects("a: [\n\tb]\nc:\n\td: [e]\n").is_err());
}

/// In each text, kubectl 1.34 finds an object of kind `A` with the name `x`.
#[test]
fn finds_what_kubectl_applies() {
    let (a, other) = ("{apiVersion: v1, kind: A, name: x}", "apiVersion: v1\nkind: Other\n");
    let block = "apiVersion: v1\nkind: A\nname: x\n";
    for text in [
        format!("{other}spare: &list [{a}]\nitems: *list\n"),
        format!("{other}<<: {{items: [{a}]}}\n"),
        "apiVersion: v1\nkind: A\nitems: [{metadata: {}, name: x}]\n".to_owned(),
        format!("{other}---# note\n{block}"),
        format!("{block}---#: note\n{other}"),
        format!("{block}---\u{a0}#: note\n{other}"),
        format!("{other}--- #\rnote: \"\n{block}#\"\n"),
        format!("{other}--- #\u{85}note: \"\n{block}#\"\n"),
        format!("--- #\u{85}{block}"),
        block.replace("x\n", "x\u{85}"),
        block.replace("x\n", "x\u{2028}"),
        format!("{block}!merge <<: {{kind: Other}}\n"),
    ] {
        let found = objects(&text).unwrap();
        assert!(found.iter().any(|object| object.starts_with("v1 A x@")), "{text:?}: {found:?}");
    }
}

#[test]
fn a_unicode_line_break_between_quotes_is_kept() {
    assert_eq!(objects("kind: A\u{2028}name: 'a#\u{2028}b'\n").unwrap(), [" A a#\u{2028}b@1"]);
}

#[test]
fn a_second_kind_is_refused_however_it_is_hidden() {
    let (first, second) = ("apiVersion: v1\nkind: Other\n", "{kind: A, name: x}");
    for text in [
        format!("{first}apiVersion: v1\nkind: A\n"),
        format!("{first}{first}"),
        format!("{first}note: |\n  text\u{2029}kind: A\u{2029}name: x\n"),
        format!("{first}note: 'text' # more\u{2028}kind: A\u{2028}name: x\n"),
        format!("{first}! <<: {second}\n"),
        format!("{first}! '<<': {second}\n"),
        format!("{first}!!merge <<: {second}\n"),
        r#"{"kind": "Other", "kind": "A"}"#.to_owned(),
    ] {
        assert!(objects(&text).unwrap_err().message.contains("put a line of `---`"), "{text:?}");
    }
}

#[test]
fn a_second_items_key_is_refused() {
    for text in ["kind: List\nitems: []\nitems: []\n", "{\"kind\": \"A\",\n\"items\": [],\n\"items\": []}"] {
        assert_eq!(objects(text).unwrap_err().to_string(), "in.yaml:3: items is set twice: keep one");
    }
}

/// In these tests, all but the shortest lists and mappings are packed.
#[test]
fn what_is_packed_reads_as_it_was_written() {
    let long = "é".repeat(200);
    let text = format!(
        "a: &a [1, no, ~]\nb: 1\n{}c: ! x\nd: |\n  {long}\n\"\\0z\\0\": [*a, {{e: [[], {{}}, on, '']}}]\nb: 2\n",
        "\n".repeat(300)
    );
    let check = |root: Option<&Node<'_>>| {
        let (root, a) = (root.unwrap(), serde_json::json!([1, false, null]));
        let inner = serde_json::json!([a, {"e": [[], {}, true, ""]}]);
        assert_eq!(root.to_json(), serde_json::json!({"a": a, "b": 2, "c": "x", "d": long + "\n", "\0z\0": inner}));
        let lines: Vec<_> = root.fields().map(|(key, value)| (key, value.line())).collect();
        assert_eq!(lines, [("a", 1), ("b", 2), ("c", 303), ("d", 304), ("\0z\0", 306), ("b", 307)]);
        assert_eq!(root.get("\0z\0").unwrap().items()[0].items()[2].line(), 1);
        assert!(root.get("c").unwrap().tagged && root.get("d").unwrap().literal && root.get("z").is_none());
        assert_eq!((root.get("b").map(Node::line), root.line_of_repeat("b")), (Some(307), Some(307)));
        assert_eq!(root.scan(&|it| (it.as_bool() == Some(true)).then(|| it.line())), Some(306));
        assert!(root.get("a").unwrap().has_item(|it| it.is_null()) && !root.has_item(|_| true));
    };
    with_first_document(&file(), &text, check).unwrap();
}

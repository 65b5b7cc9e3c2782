//! Names that try to be more than text.

use serde_json::{Value, json};

use super::{ACME_LOGS, Page};

pub(super) const MARKUP: [&str; 9] = [
    "</script><script>window.ran=1</script>",
    "<!--<script>",
    "<img src=x onerror=window.ran=1>",
    "\"'><svg onload=window.ran=1>",
    "&lt;b&gt; \\u003c `${window.ran=1}`",
    "{script}{style}{data}",
    "__proto__",
    "constructor",
    "javascript:window.ran=1",
];
pub(super) const STEERING: (&str, &str) =
    ("a\u{202e}b\u{1b}c\nd\u{200b}e\u{2028}", r"a\u{202e}b\u{1b}c\nd\u{200b}e\u{2028}");

/// Each name is a user, a group, a missing role and a rule's pattern, and stands in a rule's message.
pub(super) fn documents(names: &[&str]) -> String {
    let binding = |name: String, role: &str, kind: &str| {
        let subjects: Vec<Value> = names.iter().map(|name| json!({"kind": kind, "name": name})).collect();
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
            "metadata": {"name": name, "namespace": "acme"},
            "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects,
        })
    };
    // A pattern that starts or ends with a quotation mark or a space is refused as a slip, and so is one with an
    // invisible character.
    let patterns: Vec<String> =
        names.iter().filter(|name| **name != STEERING.0).map(|name| format!("*{name}*")).collect();
    let policy = json!({
        "apiVersion": "keelgate/v1", "kind": "Policy", "metadata": {"name": "hostile"},
        "rules": [{
            "name": "constructor", "effect": "Deny", "message": names.join(" "),
            "match": {"users": patterns, "resources": ["secrets"]},
        }],
    });
    let test = json!({
        "apiVersion": "keelgate/v1", "kind": "AccessTest", "metadata": {"name": "hostile"},
        "cases": [{"name": MARKUP[0], "reach": "secret:acme/*", "only": {"groups": ["platform"]}}],
    });
    let objects =
        [binding(MARKUP[2].into(), "edit", "User"), binding(MARKUP[1].into(), MARKUP[3], "Group"), policy, test];
    let text = objects.map(|object| format!("---\n{object}\n")).concat();
    text.replace('\u{2028}', "\\u2028")
}

#[test]
fn hostile_names_run_nothing_and_show_as_typed() {
    let long = "w".repeat(3000);
    let page = Page::of(&documents(&[&MARKUP[..], &[STEERING.0, &long]].concat()), &["--to", "secret:acme/*"]);
    let assert_inert = || {
        assert_eq!(page.evaluate("typeof window.ran"), "undefined");
        assert_eq!(page.evaluate("document.querySelectorAll('script, img, [onload], [onerror]').length"), 2);
        assert_eq!(page.evaluate("document.querySelectorAll('a:not([href^=\"#\"])').length"), 0);
        assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    };
    page.assert_shows("#changes", MARKUP[2]);
    page.assert_shows("#invariants", MARKUP[0]);
    assert_inert();
    let names = || MARKUP.into_iter().chain([STEERING.1, &long]);
    let lists: [(&str, &[_], &str); 3] = [
        ("subjects", &[("subjects.rows", "1000")], "#subjects bdi"),
        ("who-can", &[("namespace", "acme")], "#holders bdi"),
        ("paths", &[("target", ACME_LOGS)], "#sources bdi"),
    ];
    for (view, choices, selector) in lists {
        page.go(view, choices);
        let texts = page.texts(selector);
        names().for_each(|shown| assert!(texts.iter().any(|text| text == shown), "{selector}: {shown}"));
        assert_inert();
    }
    names().for_each(|shown| page.assert_shows(".node title", shown));
    let spilling = "[...document.querySelectorAll('.node')]
        .filter((it) => it.getBBox().width > it.querySelector('rect').getBBox().width).length";
    assert_eq!(page.evaluate(spilling), 0);

    for name in names() {
        page.go("search", &[("q", &format!("\"User {name}\""))]);
        page.follow(".hit");
        assert_eq!(page.texts("h2"), [format!("User {name}")]);
        page.assert_shows("#rights .by", MARKUP[2]);
        assert_inert();
    }
    // A link may come from anyone.
    let choices =
        [("subject", "name"), ("paths", "target"), ("who-can", "namespace"), ("findings", "filter"), ("chain", "at")];
    for (view, choice) in choices.into_iter().chain([("constructor", "q")]) {
        page.go(view, &[(choice, &MARKUP.concat())]);
        assert_inert();
    }
    page.go("chain", &[]);
    names().for_each(|shown| page.assert_shows(".rule", shown));
    page.go("findings", &[]);
    page.assert_shows("#findings th", MARKUP[1]);
    page.go("who-can", &[("namespace", "acme")]);
    page.click("#holders td .no");
    page.assert_shows("#cell", MARKUP[0]);
    page.assert_shows("#cell .via", MARKUP[2]);
    assert_inert();
    page.assert_quiet();
}

#[test]
fn the_pages_policy_refuses_markup_and_requests() {
    let page = Page::of("", &[]);
    page.assert_quiet();
    let markup = "(() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } })()";
    assert_eq!(page.evaluate(markup), "TypeError");
    assert_eq!(page.evaluate("fetch('data:,text').then(() => 'fetched', () => 'refused')"), "refused");
    assert!(page.console().concat().contains("default-src 'none'"));
}

//! The first screen: what to change, and the invariants.

use std::collections::BTreeSet;

use keelgate_lab::{Scratch, run};
use serde_json::{Value, json};

use super::{INTRUSION, Page};
use crate::support::cli::keelgate;

fn binding(name: &str, role: &str, users: &[&str]) -> Value {
    let subjects: Vec<Value> = users.iter().map(|name| json!({"kind": "User", "name": name})).collect();
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects,
    })
}

/// Writes each folder's bindings but those that are `removed`.
fn write(scratch: &Scratch, folders: &[(&str, Vec<Value>)], removed: &[String]) {
    for (folder, bindings) in folders {
        let is_kept = |it: &&Value| !removed.iter().any(|name| it["metadata"]["name"] == *name);
        let text: String = bindings.iter().filter(is_kept).map(|it| format!("---\n{it}\n")).collect();
        scratch.write(&format!("in/{folder}/rbac.yaml"), format!("# Bindings\n{text}"));
    }
}

/// Makes each change that the page suggests, and asks `reach` again. Gives whom they close.
fn closed_by_changes(folders: &[(&str, Vec<Value>)]) -> BTreeSet<String> {
    let scratch = Scratch::default();
    write(&scratch, folders, &[]);
    run(keelgate(&scratch).args(["report", "--out", "report.html", "-f", "in"])).success();
    let page = Page::load(scratch.path("report.html"), scratch);
    page.unfold();
    let changes = "[...document.querySelectorAll('#changes li')].map((it) => [
        [...it.querySelectorAll('.removal')].map((it) => it.textContent.match(/ClusterRoleBinding (\\S+)/)[1]),
        [...it.querySelectorAll('.closes bdi')].map((it) => it.textContent),
    ])";
    let changes: Vec<(Vec<String>, Vec<String>)> = serde_json::from_value(page.evaluate(changes)).unwrap();
    for (removed, closed) in &changes {
        write(&page.scratch, folders, removed);
        for user in closed {
            let from = format!("user:{user}");
            let finished =
                run(keelgate(&page.scratch).args(["reach", "--to", "cluster-admin", "--from", &from, "-f", "in"]));
            assert_eq!(finished.code, Some(1), "{removed:?}: {finished:?}");
        }
    }
    changes.into_iter().flat_map(|(_, closed)| closed).collect()
}

#[test]
fn a_change_closes_whom_it_says_though_a_second_grant_would_take_over() {
    let bindings = vec![
        binding("admins", "cluster-admin", &["ann", "bob", "cy", "di"]),
        binding("editors", "edit", &["ann", "bob", "cy", "di"]),
        binding("other", "cluster-admin", &["eve"]),
        binding("viewers", "view", &["eve"]),
    ];
    assert_eq!(Vec::from_iter(closed_by_changes(&[("one", bindings)])), ["ann", "bob", "cy", "di", "eve"]);
}

#[test]
fn a_change_holds_in_every_alternative() {
    let of_cluster =
        |role| vec![binding("admins", "cluster-admin", &["ann", "bob"]), binding("second", role, &["ann"])];
    let closed = closed_by_changes(&[("a", of_cluster("view")), ("b", of_cluster("cluster-admin"))]);
    assert!(closed.contains("bob"), "{closed:?}");
}

#[test]
fn invariants_come_with_their_state_and_the_paths_that_break_them() {
    let tests = "---
apiVersion: keelgate/v1
kind: AccessTest
metadata: {name: isolation}
cases:
- {name: no administrators, reach: cluster-admin, only: {groups: [platform]}}
- {name: only support, reach: 'secret:globex/*', only: {groups: [platform]}}
- {name: a request, as: {user: ann}, request: {verb: get, resource: pods, namespace: acme}, expect: Refused}
";
    let page = Page::of(&[INTRUSION, tests].concat(), &[]);
    assert_eq!(page.texts("#invariants li > .badge"), ["fails", "holds"]);
    page.assert_shows("#invariants .aside", "1 test of a single request passes");
    assert!(page.is_in_window("#invariants li"));
    page.follow("#invariants summary");
    page.assert_shows("#invariants th", "Group support");
    page.assert_quiet();
}

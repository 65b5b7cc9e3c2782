//! Several clusters in one folder.

use super::{IS_ADMIN, admin, grant};
use crate::{Desk, policy};

fn role(name: &str, verb: &str) -> String {
    let rules = format!("rules: [{{apiGroups: [''], resources: [nodes], verbs: [{verb}]}}]");
    format!(
        "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {name}}}, {rules}}}\n"
    )
}

#[test]
fn neither_definition_hides_the_other_in_any_command() {
    for (generous, strict) in [("a", "b"), ("b", "a")] {
        let desk = Desk::new();
        desk.write_all(
            "repo",
            &[(&format!("{generous}/rbac.yaml"), &admin("devs")), (&format!("{strict}/rbac.yaml"), &admin("ops"))],
        );
        let test = "{apiVersion: keelgate/v1, kind: AccessTest, metadata: {name: t}, cases: [{name: c, reach: cluster-admin, only: {groups: [ops]}}]}";
        let review = r#"{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"user":"a","groups":["devs"],"resourceAttributes":{"verb":"delete","resource":"nodes"}}}"#;
        desk.write_all(".", &[("test.yaml", test), ("review.json", review)]);
        let differs = format!("yes in repo/{generous}, and no in repo/{strict}");
        for words in [
            IS_ADMIN,
            "can-i --list --as-group devs",
            "who-can delete nodes",
            "reach --from group:devs --to cluster-admin",
        ] {
            desk.expect(&format!("{words} -f repo"), 3, &differs);
        }
        desk.expect("review review.json -f repo", 0, &differs);
        desk.expect("report --out page.html -f repo", 0, "");
        assert!(
            desk.0.read("page.html").contains(&differs.replace('/', "\\/"))
                || desk.0.read("page.html").contains(&differs)
        );
        desk.expect("test -f repo -f test.yaml", 1, &format!("in repo/{generous}, Group devs can"));
        ["Group devs", "Group ops"].iter().for_each(|group| _ = desk.expect("lint -f repo", 1, group));
        desk.expect("can-i delete nodes --as a --as-group others -f repo", 1, "no");
        desk.expect(&format!("{IS_ADMIN} -f repo/{generous} -f repo/{strict}"), 1, "no");
        desk.expect(&format!("{IS_ADMIN} -f repo -f repo/{generous}/../{generous}/rbac.yaml"), 3, "");
    }
}

#[test]
fn a_gain_in_one_cluster_shows_though_another_has_it_already() {
    let desk = Desk::new();
    let view = grant("v", "view", "all");
    desk.write_all(
        "repo",
        &[("staging/view.yaml", &view), ("prod/view.yaml", &view), ("staging/admin.yaml", &admin("devs"))],
    );
    desk.expect_diff(&[("prod/admin.yaml", &admin("devs"))], 1, "(no -> yes, in prod)");
    desk.expect_diff(
        &[("prod/other.yaml", &grant("named-otherwise", "cluster-admin", "devs"))],
        1,
        "(no -> yes, in prod)",
    );
    assert_eq!(desk.json("keelgate diff repo after -o json")["gained"][0]["in"], serde_json::json!(["prod"]));
    desk.run("rm -r after && cp -R repo after && mv after/staging/admin.yaml after/staging/renamed.yaml").success();
    desk.expect("diff repo after", 0, "No access is gained or lost");
}

#[test]
fn so_does_one_in_an_overlay_that_shares_no_name_with_another() {
    let desk = Desk::new();
    let overlay = |name: &str, bases: &str| format!("namePrefix: {name}-\nresources: [{bases}]\n");
    desk.write_all(
        "repo/view",
        &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &grant("v", "view", "all"))],
    );
    desk.write_all("repo/admin", &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &admin("devs"))]);
    desk.write_all(
        "repo",
        &[
            ("dev/kustomization.yaml", &overlay("dev", "../view, ../admin")),
            ("prod/kustomization.yaml", &overlay("prod", "../view")),
        ],
    );
    desk.expect_diff(&[("prod/kustomization.yaml", &overlay("prod", "../view, ../admin"))], 1, "(no -> yes, in prod)");
    desk.expect_diff(&[("new/kustomization.yaml", &overlay("new", "../admin"))], 1, "(no -> yes, in new)");
}

#[test]
fn a_deny_of_one_cluster_does_not_speak_for_another() {
    let desk = Desk::new();
    let deny = policy("{name: r, effect: Deny, match: {resources: [nodes]}}");
    desk.write_all(
        "repo",
        &[
            ("admin.yaml", &admin("devs")),
            ("a/role.yaml", &role("r", "get")),
            ("b/role.yaml", &role("r", "list")),
            ("a/deny.yaml", &deny),
        ],
    );
    desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "yes in repo/b");
    desk.write_all("repo", &[("b/deny.yaml", &deny)]);
    desk.expect(&format!("{IS_ADMIN} -f repo"), 1, "no");
    desk.expect_diff(&[("b/deny.yaml", "")], 1, "in b)");
}

/// The judge is the command itself on each combination of files, which then has no alternatives.
#[test]
fn a_no_holds_for_every_combination_of_definitions() {
    let mut random = fastrand::Rng::with_seed(17);
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..12 {
        let desk = Desk::new();
        for name in ["a", "b"] {
            desk.0.write(&format!("repo/roles/{name}1.yaml"), role("r", random.choice(["get", "delete"]).unwrap()));
            desk.0.write(
                &format!("repo/bindings/{name}2.yaml"),
                grant("b", "r", random.choice(["ops", "devs"]).unwrap()),
            );
        }
        let code = |inputs: String| desk.run(&format!("keelgate {IS_ADMIN} {inputs}")).code.unwrap();
        let each = [["a", "a"], ["a", "b"], ["b", "a"], ["b", "b"]]
            .map(|[x, y]| code(format!("-f repo/roles/{x}1.yaml -f repo/bindings/{y}2.yaml")));
        let expected = if each.iter().all(|it| *it == each[0]) { each[0] } else { 3 };
        assert_eq!(code("-f repo".into()), expected, "{each:?}");
        seen.insert(expected);
    }
    assert!(seen.contains(&1) && seen.contains(&3));
}

#[test]
fn past_the_limit_on_combinations_nothing_is_called_safe() {
    let desk = Desk::new();
    for (app, verb) in (0..8).flat_map(|app| ["get", "list"].map(|verb| (app, verb))) {
        desk.0.write(&format!("repo/{app}/{verb}-{app}.yaml"), role(&format!("r{app}"), verb));
        desk.0.write(&format!("aligned/{app}/{verb}/role.yaml"), role(&format!("r{app}"), verb));
    }
    desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "not every combination");
    desk.expect("lint -f repo", 3, "not every combination");
    desk.expect_diff(&[], 0, "No access");
    desk.expect_diff(&[("0/get-0.yaml", &role("r0", "watch"))], 1, "not every combination");
    desk.expect(&format!("{IS_ADMIN} -f aligned"), 1, "no");
}

#[test]
fn an_overlay_is_compared_with_the_roles_of_the_others() {
    let desk = Desk::new();
    let one = "resources: [a.yaml]";
    desk.write_all(
        "repo/roles",
        &[("kustomization.yaml", one), ("a.yaml", &(role("big", "get, delete") + &role("small", "get")))],
    );
    desk.write_all("repo/team", &[("kustomization.yaml", one), ("a.yaml", &grant("b", "big", "devs"))]);
    desk.expect_diff(&[("team/a.yaml", &grant("b", "small", "devs"))], 0, "0 gained");
}

#[test]
fn no_move_and_no_wrapper_hides_a_gain() {
    let desk = Desk::new();
    let (one, view) = ("resources: [a.yaml]", grant("v", "view", "all"));
    desk.write_all("repo/a", &[("kustomization.yaml", one), ("a.yaml", &admin("devs"))]);
    desk.write_all("repo/b", &[("kustomization.yaml", one), ("a.yaml", &view)]);
    desk.write_all(
        "repo",
        &[("staging/own.yaml", &grant("s", "edit", "qa")), ("prod/own.yaml", &grant("p", "view", "qa"))],
    );
    let after = |line: &str| desk.run(&format!("rm -rf after && cp -R repo after && cd after && {line}")).success();
    for (line, code, said) in [
        ("mv b c", 0, "No access"),
        ("mv b c && cat a/a.yaml >> c/a.yaml", 1, "in c)"),
        ("cp -R a new && rm prod/own.yaml", 1, "in new)"),
        ("mv staging/own.yaml prod/moved.yaml", 1, "in prod)"),
    ] {
        after(line);
        desk.expect("diff repo after", code, said);
    }
    let wrapper = "resources: [../b]\npatches: [{target: {name: x}, patch: '{$patch: delete, kind: ClusterRoleBinding, metadata: {name: x}}'}]";
    desk.expect_diff(
        &[("b/a.yaml", &(view + &grant("x", "edit", "eve"))), ("preview/kustomization.yaml", wrapper)],
        1,
        "Group eve",
    );
}

#[test]
fn an_overlay_is_read_though_another_wraps_it_and_a_base_is_not() {
    for (wrapped, wrapper, is_read) in [
        ("envs/prod", "envs/preview", true),
        ("overlays/eu", "overlays/preview", true),
        ("overlays/base", "overlays/prod", false),
        ("envs/web", "envs/prod", false),
        ("apps/prod", "clusters/prod", false),
    ] {
        let desk = Desk::new();
        let removal = "{$patch: delete, apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: admins}}";
        let wrapping = format!("resources: [../../{wrapped}]\npatches: [{{patch: '{removal}'}}]");
        let objects = admin("devs") + &grant("v", "view", "all");
        desk.write_all(
            &format!("repo/{wrapped}"),
            &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &objects)],
        );
        desk.write_all(&format!("repo/{wrapper}"), &[("kustomization.yaml", &wrapping)]);
        let answer = desk.run(&format!("keelgate {IS_ADMIN} -f repo"));
        assert_eq!(answer.code == Some(1), !is_read, "{wrapped}: {}{}", answer.stdout, answer.stderr);
        assert_eq!(desk.run("keelgate lint -f repo").stdout.contains("Group devs"), is_read, "{wrapped}");
    }
}

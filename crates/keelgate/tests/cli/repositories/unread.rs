//! What cannot be read is never taken for nothing.

use super::{IS_ADMIN, admin, grant};
use crate::{BINARY, Desk, policy};

const INVARIANT: &str = "{apiVersion: keelgate/v1, kind: AccessTest, metadata: {name: t}, cases: [{name: c, reach: cluster-admin, only: {}}]}";
const REFUSED: &str = "{apiVersion: keelgate/v1, kind: AccessTest, metadata: {name: t}, cases: [{name: c, as: {user: a, groups: [devs]}, request: {verb: delete, resource: nodes}, expect: Refused}]}";

#[test]
fn every_command_says_what_an_unread_input_leaves_open() {
    let inside = |wrapper: &str| wrapper.replace("INNER", &admin("devs").replace("---\n", "").replace('\n', "\n    "));
    for (name, text, said) in [
        ("broken.yaml", "a: [b".to_owned(), "does not parse"),
        ("old.yaml", admin("devs").replace("io/v1\n", "io/v1beta1\n"), "is refused"),
        ("template.yaml", admin("${TEAM}"), "is a template"),
        ("jinja.yaml", admin("'{{ team }}'"), "is a template"),
        ("rbac.yaml.j2", admin("{{ team }}"), "a tool that Keelgate does not run"),
        (
            "openshift.yaml",
            admin("devs").replace("rbac.authorization.k8s.io/v1", "authorization.openshift.io/v1"),
            "API group",
        ),
        (
            "wrapped.yaml",
            inside("apiVersion: kubernetes.crossplane.io/v1\nkind: Object\nspec:\n  manifest:\n    INNER"),
            "RBAC inside it",
        ),
        ("text.yaml", inside("apiVersion: v1\nkind: ConfigMap\ndata:\n  rbac: |\n    INNER"), "RBAC inside it"),
        ("helmfile.yaml", "releases: [{name: web, chart: a/web}]".into(), "does not render"),
        ("web-values.yaml", "rbac: {create: true}".into(), "the values of a chart"),
        ("cycle/kustomization.yaml", "resources: [.]".into(), "includes itself"),
    ] {
        let desk = Desk::new();
        desk.write_all("repo", &[("view.yaml", &grant("v", "view", "devs")), (name, &text)]);
        desk.write_all("tests", &[("invariant.yaml", INVARIANT), ("refused.yaml", REFUSED)]);
        let findings = desk.expect("lint -f repo", 1, said);
        assert!(findings.matches("[unread-input]").count() == 1 && findings.contains(name), "{findings}");
        for (words, code) in [
            (IS_ADMIN, 3),
            ("can-i --list --as-group devs", 3),
            ("who-can delete nodes", 3),
            ("reach --from group:devs --to cluster-admin", 3),
            ("test -f tests/invariant.yaml", 1),
            ("test -f tests/refused.yaml", 1),
        ] {
            desk.expect(&format!("{words} -f repo"), code, said);
        }
        desk.expect("can-i list pods --as a --as-group devs -f repo", 0, "yes");
        desk.expect("lint -f repo --min-severity error", 3, "1 unread input");
        desk.expect("lint -f repo --ignore unread-input", 0, "");
        desk.expect(&format!("{IS_ADMIN} -f repo --exclude {name}"), 1, "no");
        desk.expect_diff(&[], 0, "1 unread input that did not change");
        let edits = [
            ("devs", "ops"),
            ("TEAM", "CREW"),
            ("team", "crew"),
            ("[b", "[c"),
            ("a/web", "a/api"),
            ("true", "false"),
            ("[.]", "[., .]"),
        ];
        let changed = edits.iter().fold(text.clone(), |text, (old, new)| text.replace(old, new));
        desk.expect_diff(&[(name, &changed)], 1, "unread: after/");
    }
}

#[test]
fn an_unread_input_leaves_open_only_what_it_could_turn() {
    let desk = Desk::new();
    let local = grant("b", "view", "team-${N}")
        .replace("ClusterRoleBinding", "RoleBinding")
        .replace("  name: b\n", "  name: b\n  namespace: shop\n");
    let pod = |spec: &str| format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{{spec}}}}}");
    desk.write_all("repo", &[("local.yaml", &local), ("pod.yaml", &pod("containers: [{image: 'a:${TAG}'}]"))]);
    for (question, code) in [
        ("get pods -n shop --as-group team-a", 3),
        ("get pods -n other --as-group team-a", 1),
        ("get pods -n shop --as-group devs", 1),
        ("get secrets -n shop --as-group team-a", 1),
    ] {
        desk.expect(&format!("can-i {question} --as a -f repo"), code, "");
    }
    desk.write_all("repo", &[("deny.yaml", &policy("{name: r, effect: Deny, match: {resources: [pods]}}"))]);
    desk.expect("can-i get pods -n shop --as a --as-group team-a -f repo", 1, "no");
    desk.expect("reach --from user:a --to cluster-admin -f repo/pod.yaml", 1, "no");
    desk.write_all("repo", &[("pod.yaml", &pod("serviceAccountName: '${ACCOUNT}'"))]);
    desk.expect("reach --from user:a --to cluster-admin -f repo/pod.yaml", 3, "${ACCOUNT}");
    desk.expect("can-i get pods --as a -f repo/pod.yaml", 1, "no");
}

#[test]
fn an_unread_policy_leaves_a_yes_open_too_and_no_server_takes_it() {
    let desk = Desk::new();
    let deny = policy("{name: r, effect: Deny, match: {groups: [GROUP]}}");
    desk.run("keelgate init webhook server").success();
    for text in [deny.replace("GROUP", "'${TEAM}'"), deny.replace("]}}", "")] {
        desk.write_all("repo", &[("admin.yaml", &admin("devs")), ("deny.yaml", &text)]);
        desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "repo/deny.yaml");
        desk.expect_diff(&[("deny.yaml", "")], 1, "repo/deny.yaml");
    }
    if cfg!(windows) {
        desk.expect("serve --check --config server/config.yaml", 2, "does not run on Windows");
        return;
    }
    desk.expect("serve --check --config server/config.yaml", 0, "");
    let wrapped = format!("{{apiVersion: v1, kind: ConfigMap, data: {{p: '{}'}}}}", deny.replace("---\n", "").trim());
    let packs = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nconfigMapGenerator: [{name: p, files: [a.yaml]}]\n";
    for (text, code, said) in [
        (deny.replace("GROUP", "'${TEAM}'"), 2, "is a template"),
        (wrapped, 2, "has a Policy inside it"),
        (format!("{packs}patches: [{{patch: a}}]"), 2, "does not build"),
        (packs.into(), 0, ""),
    ] {
        desk.0.write("server/policies/more.yaml", text);
        desk.expect("serve --check --config server/config.yaml", code, said);
    }
}

#[test]
fn a_missing_program_leaves_its_inputs_unread() {
    let desk = Desk::new();
    desk.write_chart("repo/web");
    desk.write_all("repo/overlay", &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &admin("ops"))]);
    desk.run("cp -R repo after && sed s/ops/devs/ repo/overlay/a.yaml >after/overlay/a.yaml").success();
    let without = |words: &str| desk.run(&format!("PATH=/nowhere '{BINARY}' {words}"));
    let findings = without("lint -f repo").stdout;
    assert!(
        findings.contains("helm is not on the PATH") && findings.contains("neither kustomize nor kubectl"),
        "{findings}"
    );
    assert_eq!([without("diff repo repo").code, without("diff repo after").code], [Some(0), Some(1)]);
}

#[test]
fn patterns_leave_files_out_as_git_would() {
    let desk = Desk::new();
    let names = ["a.yaml", "keep.yaml", "docs/a.yaml", "docs/keep.yaml", "x/docs/b.yaml", "x/a.json", "x/y/b.yaml"];
    names.iter().for_each(|name| _ = desk.0.write(&format!("repo/{name}"), "a: [b"));
    desk.run("git init -q repo").success();
    for (file, patterns) in [
        ("", "docs/"),
        ("", "/docs\r\n*.json"),
        ("", "*.yaml\n!keep.yaml"),
        ("", "docs\n!keep.yaml"),
        ("", "x/**/b.yaml\n# a.yaml"),
        ("x/", "/a.*\ny"),
    ] {
        desk.run("rm -f repo/.*ignore repo/x/.*ignore").success();
        desk.write_all(
            "repo",
            &[(&format!("{file}.keelgateignore"), patterns), (&format!("{file}.gitignore"), patterns)],
        );
        let kept = desk.run("cd repo && git ls-files -o --exclude-standard | grep -v ignore | sort").stdout;
        assert_eq!(
            desk.run("cd repo && keelgate lint -f . | grep unread-input | cut -d: -f1 | cut -c3- | sort").stdout,
            kept,
            "{patterns}"
        );
    }
    desk.expect("lint -f repo --exclude '*.yaml' --exclude '!/keep.yaml' --exclude repo/x/a.json", 1, "1 finding");
    desk.expect("lint -f repo --exclude '[b-a]'", 2, "--exclude");
}

#[test]
fn a_change_cannot_hide_itself_with_an_ignore_file() {
    let desk = Desk::new();
    desk.write_all(
        "repo",
        &[
            ("view.yaml", &grant("v", "view", "a")),
            ("broken.yaml", "a: [b"),
            ("old.yaml", "["),
            (".keelgateignore", "old.yaml"),
        ],
    );
    desk.expect_diff(&[(".keelgateignore", "old.yaml\nnew.yaml"), ("new.yaml", &admin("devs"))], 1, "Group devs");
    desk.expect_diff(&[(".keelgateignore", "old.yaml\nbroken.yaml"), ("old.yaml", "[[")], 0, "1 unread input");
}

#[test]
fn many_warnings_fit_on_a_screen() {
    let desk = Desk::new();
    (0..200)
        .for_each(|number| _ = desk.0.write(&format!("repo/{number}.yaml"), if number % 2 == 0 { "a: 1" } else { "" }));
    let printed = desk.expect("lint -f repo", 0, "and 99 more like it");
    assert!(printed.lines().count() < 10, "{printed}");
}

#[test]
fn a_role_that_grows_under_an_unread_binding_is_a_gain() {
    let desk = Desk::new();
    let role = |verb| {
        crate::rbac(
            "ClusterRole",
            &format!("metadata: {{name: r}}, rules: [{{apiGroups: [''], resources: [pods], verbs: [{verb}]}}]"),
        )
    };
    desk.write_all("repo", &[("role.yaml", &role("get")), ("binding.yaml", &grant("b", "r", "$TEAM"))]);
    desk.expect_diff(&[("role.yaml", &role("delete"))], 1, "its binding is unread");
}

#[test]
fn a_hidden_manifest_that_may_grant_is_unread() {
    let desk = Desk::new();
    let tools = [(".github/workflows/a.yml", "on: push"), (".venv/a.json", "{"), (".git/a.yaml", &*admin("devs"))];
    desk.write_all("repo", &tools);
    desk.0.write("repo/view.yaml", grant("v", "view", "a"));
    assert_eq!(desk.expect(&format!("{IS_ADMIN} -f repo"), 1, "no"), "no\n");
    let escaped = admin("devs").replace("rbac.authorization.k8s.io/v1", r#""\x72bac.authorization.k8s.io/v1""#);
    for (name, text) in [(".rbac.yaml", admin("devs")), (".infra/a/rbac.yml", admin("devs")), (".a.yaml", escaped)] {
        desk.expect_diff(&[(name, &text)], 1, name);
        desk.expect(&format!("{IS_ADMIN} -f after"), 3, "is hidden");
        desk.expect(&format!("{IS_ADMIN} -f after --exclude '.*'"), 1, "no");
    }
    desk.0.write("repo/.cache/a.json", b"\0\x05\x16\x07\xff");
    desk.expect(&format!("{IS_ADMIN} -f repo"), 1, "no");
    desk.0.write("repo/.latin.yaml", [admin("devs").as_bytes(), b"---\n# \xe9\n"].concat());
    desk.expect(&format!("{IS_ADMIN} -f repo"), 3, "is hidden");
}

#[test]
fn a_list_that_is_no_manifest_is_unread_if_it_holds_rbac_a_mapping_or_a_policy() {
    let binding = r#"{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "a"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": "eve"}]}"#;
    let aws_auth = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "aws-auth", "namespace": "kube-system"},
        "data": {"mapRoles": "[]"}}"#;
    let policy = r#"{"apiVersion": "keelgate/v1", "kind": "Policy", "metadata": {"name": "p"}, "rules": []}"#;
    let service = r#"{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}"#;
    let desk = Desk::new();
    desk.write_all("repo", &[("other.yaml", service)]);
    for (object, code, said) in [
        (binding, 1, "has RBAC inside"),
        (aws_auth, 1, "has a login from IAM inside"),
        (policy, 1, "has a Policy inside"),
        (service, 0, ""),
    ] {
        let playbook = format!("- hosts: all\n  tasks:\n  - k8s: {{definition: {object}}}\n");
        for (name, text) in [("all.json", format!("[{service}, {object}]")), ("play.yaml", playbook)] {
            desk.expect_diff(&[(name, &text)], code, said);
            desk.expect(&format!("lint -f after/{name}"), code, said);
            desk.expect("can-i delete nodes --as eve -f after", if code == 1 { 3 } else { 1 }, said);
        }
    }
}

//! A Policy counts for the clusters and the servers that have it, and for no other.

use super::admin;
use super::other_tools::{IS_ADMIN, desk, object};
use crate::{Desk, policy};

fn rule_for_eve(name: &str, effect: &str) -> String {
    policy(&format!("{{name: r, effect: {effect}, match: {{groups: [eve]}}}}"))
        .replace("name: p", &format!("name: {name}"))
}

fn config(listed: &str) -> String {
    format!(
        "{{apiVersion: keelgate/v1, kind: Config, webhook: {{listen: '127.0.0.1:1'}}, authorization: {{policyFiles: [{listed}]}}}}"
    )
}

#[test]
fn a_config_s_policies_count_wherever_they_lie_and_in_its_order() {
    let (desk, allow, deny) = (Desk::new(), rule_for_eve("z", "Allow"), rule_for_eve("a", "Deny"));
    desk.write_all("repo", &[("server/config.yaml", &config("../policies")), ("policies/a.yaml", &deny)]);
    desk.expect_diff(&[("policies/a.yaml", &allow)], 1, "Group eve");
    desk.expect("diff repo/server after/server", 1, "Group eve");
    desk.expect("diff repo/policies after/policies -f after/server", 1, "Group eve");
    desk.expect(&format!("{IS_ADMIN} -f after/server"), 0, "");
    desk.run("mkdir after/server/.git").success();
    desk.expect(&format!("{IS_ADMIN} -f after/server"), 3, "leads out of the repository");

    for (listed, code) in [("z.yaml, a.yaml", 0), ("a.yaml, z.yaml", 1)] {
        let files = [("config.yaml", &*config(listed)), ("a.yaml", &deny), ("z.yaml", &allow)];
        desk.write_all("flat", &files);
        desk.expect(&format!("{IS_ADMIN} -f flat"), code, "");
        let data: serde_json::Map<_, _> = files.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect();
        let packed =
            serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
        desk.write_all("packed", &[("all.json", &packed.to_string())]);
        desk.expect(&format!("{IS_ADMIN} -f packed"), code, "");
    }
}

#[test]
fn a_deny_of_one_cluster_hides_nothing_of_another_that_is_otherwise_the_same() {
    let deny = rule_for_eve("a", "Deny");
    let desk = Desk::new();
    desk.write_all(
        "overlays",
        &[
            ("base/kustomization.yaml", "resources: [a.yaml]"),
            ("base/a.yaml", &admin("eve")),
            ("eu/kustomization.yaml", "resources: [../base, p.yaml]"),
            ("eu/p.yaml", &deny),
            ("us/kustomization.yaml", "resources: [../base]"),
        ],
    );
    desk.expect(&format!("{IS_ADMIN} -f overlays"), 3, "yes in overlays/us");
    desk.write_all("overlays/us", &[("kustomization.yaml", "resources: [../base, p.yaml]"), ("p.yaml", &deny)]);
    desk.expect(&format!("{IS_ADMIN} -f overlays"), 1, "");

    desk.write_all("flat", &[("dev-team.yaml", &admin("eve")), ("prod-secrets.yaml", &deny)]);
    desk.expect(&format!("{IS_ADMIN} -f flat"), 1, "");
    desk.write_all("one/namespaces", &[("shop-dev/a.yaml", &admin("eve")), ("shop-prod/p.yaml", &deny)]);
    desk.expect(&format!("{IS_ADMIN} -f one"), 1, "");
    for (granting, denying, code) in [
        ("staging/a.yaml", "prod/p.yaml", 3),
        ("rbac/staging/a.yaml", "policies/prod/p.yaml", 3),
        ("clusters/eu/a.yaml", "clusters/us/p.yaml", 3),
        ("rbac/prod/a.yaml", "policies/prod/p.yaml", 1),
        ("staging/a.yaml", "p.yaml", 1),
        ("clusters/eu/a.yaml", "clusters/base/p.yaml", 1),
        ("a.yaml", "prod/p.yaml", 1),
        ("clusters/prod/us/a.yaml", "clusters/prod/eu/p.yaml", 3),
        ("clusters/edge/a.yaml", "clusters/prod/p.yaml", 3),
        ("rbac/prod/a.yaml", "policies/prod-eu/p.yaml", 3),
        ("rbac/prod-eu/a.yaml", "policies/production/p.yaml", 1),
        ("clusters/main/namespaces/dev/a.yaml", "clusters/main/p.yaml", 1),
        ("apps/dev/a.yaml", "clusters/main/p.yaml", 1),
    ] {
        let desk = self::desk();
        desk.write_all("repo", &[(denying, &deny)]);
        desk.expect_diff(&[(granting, &admin("eve"))], i32::from(code == 3), "");
        desk.expect(&format!("{IS_ADMIN} -f after"), code, "");
    }
}

#[test]
fn a_folder_with_no_access_of_its_own_is_a_cluster_unless_it_holds_tests() {
    for (other, code) in [("staging/a.yaml", 3), ("test/a.yaml", 1)] {
        let (desk, deny) = (desk(), rule_for_eve("a", "Deny"));
        desk.write_all(
            "repo",
            &[("base/a.yaml", &admin("eve")), ("prod/p.yaml", &deny), (other, &object("v1", "Service", ""))],
        );
        desk.expect(&format!("{IS_ADMIN} -f repo"), code, "");
    }
}

#[test]
fn a_deny_hides_nothing_where_no_server_loads_it() {
    let (desk, deny) = (desk(), rule_for_eve("a", "Deny"));
    let other = policy("{name: r, effect: Deny, match: {users: [ann]}}");
    let [us, eu] = ["../policies", "../policies/other.yaml"].map(config);
    desk.write_all("repo", &[("policies/a.yaml", &deny), ("policies/other.yaml", &other), ("us/config.yaml", &us)]);
    desk.expect_diff(&[("rbac.yaml", &admin("eve"))], 0, "");
    for second in ["eu/config.yaml", "us/second.yaml"] {
        desk.write_all("repo", &[(second, &eu)]);
        desk.expect_diff(&[("rbac.yaml", &admin("eve"))], 1, second);
        desk.expect(&format!("{IS_ADMIN} -f after"), 3, &format!("yes in {second}"));
        desk.run(&format!("rm repo/{second}")).success();
    }

    let desk = self::desk();
    desk.write_all("repo", &[("config.yaml", &config("other.yaml")), ("other.yaml", &other), ("draft.yaml", &deny)]);
    desk.expect_diff(&[("rbac.yaml", &admin("eve"))], 1, "Group eve");
}

//! RBAC that a chart makes only on some clusters.

use super::admin;
use crate::Desk;

const TEMPLATE: &str = "chart/templates/guarded.yaml";
const VALUES: &str = "chart/values.yaml";

fn guarded(condition: &str) -> String {
    let grant = admin("{{ .Values.guest }}").replace("name: admins", "name: guests");
    format!("{{{{ if and .Values.enabled ({condition}) }}}}\n{grant}{{{{ end }}}}\n")
}

fn values(enabled: bool, guest: &str, image: &str) -> String {
    format!("{{group: nobody, enabled: {enabled}, guest: {guest}, image: {image}}}\n")
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write_chart("repo/chart");
    // It fails on a made-up Secret.
    let secret = r#"{{ with lookup "v1" "Secret" "a" "b" }}# {{ .data.password | b64dec }}{{ end }}"#;
    desk.write_all("repo", &[(VALUES, &values(true, "eve", "a")), ("chart/templates/secret.yaml", secret)]);
    desk
}

#[test]
fn a_grant_that_hangs_on_the_cluster_is_a_gain_when_it_is_new_or_changes() {
    for condition in [
        r#"lookup "v1" "Namespace" "" "kube-system""#,
        r#"(lookup "v1" "Namespace" "" "").items"#,
        r#".Capabilities.APIVersions.Has "apps/v1/Deployment""#,
        r#"and (.Capabilities.APIVersions.Has "a.io/v1") (not (.Capabilities.APIVersions.Has "b.io/v1"))"#,
    ] {
        let (desk, template) = (desk(), guarded(condition));
        desk.expect_diff(&[(TEMPLATE, &template)], 1, "guarded.yaml:1: ClusterRoleBinding guests");
        desk.expect_diff(&[(TEMPLATE, &template), (VALUES, &values(false, "eve", "a"))], 0, "");
        desk.write_all("repo", &[(TEMPLATE, &template)]);
        desk.expect_diff(&[(VALUES, &values(true, "mallory", "a"))], 1, "ClusterRoleBinding guests");
        desk.expect_diff(&[(VALUES, &values(true, "eve", "b"))], 0, "");
    }
}

#[test]
fn a_grant_that_hangs_on_what_is_found_is_a_gain_and_one_for_a_removed_api_is_not() {
    let desk = desk();
    let on_content = guarded(r#"eq (dig "data" "mode" "" (lookup "v1" "ConfigMap" "a" "b")) "open""#);
    desk.expect_diff(&[(TEMPLATE, &on_content)], 1, "may make other RBAC");
    let removed = guarded(r#".Capabilities.APIVersions.Has "policy/v1beta1/PodSecurityPolicy""#);
    desk.expect_diff(&[(TEMPLATE, &removed)], 0, "");
    // What is made unless it exists is in the plain rendering already.
    desk.write_all("repo", &[(TEMPLATE, &guarded(r#"not (lookup "v1" "Namespace" "" "a")"#))]);
    desk.expect_diff(&[(VALUES, &values(true, "eve", "b"))], 0, "");
}

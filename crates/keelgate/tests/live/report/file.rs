//! The page as a file.

use keelgate_lab::{Scratch, run};
use serde_json::{Value, json};

use super::{INTRUSION, write_report};
use crate::support::cli::keelgate;

#[test]
fn the_same_inputs_give_the_same_bytes_with_names_in_plain_text() {
    let [first, second] = [(); 2].map(|()| {
        let scratch = Scratch::default();
        assert_eq!(write_report(&scratch, INTRUSION, &[]).1, "Wrote report.html\n");
        scratch.read("report.html")
    });
    assert!(first == second);
    for name in ["arn:aws:iam::111122223333:role/developer", "acme/neighbour", "tenant-secrets", "deny-bypassed"] {
        assert!(first.contains(name), "{name}");
    }
}

#[test]
fn a_cut_is_also_said_on_stderr() {
    let (_, said) = write_report(&Scratch::default(), "", &["--limit", "2"]);
    assert!(said.contains("cut at --limit 2"), "{said}");
}

#[test]
fn the_data_grows_as_the_sum_of_holders_and_namespaces_and_not_as_their_product() {
    let size = |count: usize| {
        let binding = |name: String, metadata: Value, subject: Value| {
            let kind = if metadata["namespace"].is_null() { "ClusterRoleBinding" } else { "RoleBinding" };
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata,
                "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [subject],
            })
        };
        let pair = |number: usize| {
            let (name, account) = (format!("n{number}"), json!({"kind": "ServiceAccount", "name": "ci"}));
            let wide = binding("edit".into(), json!({"name": name}), json!({"kind": "User", "name": name}));
            format!("---\n{wide}\n---\n{}\n", binding("edit".into(), json!({"name": "ci", "namespace": name}), account))
        };
        let scratch = Scratch::default();
        write_report(&scratch, &(0..count).map(pair).collect::<String>(), &[]);
        scratch.read("report.html").len()
    };
    let [few, more, most] = [10, 30, 50].map(size);
    assert!((most - more) * 10 < (more - few) * 11, "{few}, {more}, {most}");
}

#[test]
fn a_failure_leaves_the_last_page_alone() {
    let scratch = Scratch::default();
    scratch.write("report.html", "the last page");
    scratch.write("broken.yaml", "{");
    let finished = run(keelgate(&scratch).args(["report", "--out", "report.html", "-f", "broken.yaml"]));
    assert_eq!((finished.code, scratch.read("report.html").as_str()), (Some(2), "the last page"));

    let finished = run(keelgate(&scratch).args(["report", "--out", "report.html", "--to", "logs"]));
    assert!(finished.code == Some(2) && finished.stderr.contains("is no target"), "{finished:?}");

    let finished = run(keelgate(&scratch).args(["report", "--out", "absent/report.html"]));
    assert!(finished.code == Some(2) && finished.stderr.contains("absent/report.html"), "{finished:?}");
}

#[test]
fn past_the_budget_it_is_an_error_and_an_earlier_page_stays() {
    let rule = |number: usize| {
        let patterns = [format!("*-{number}-*")];
        let matched = json!({
            "users": ["ann"], "verbs": ["get"], "apiGroups": [""], "resources": ["secrets"],
            "namespaces": patterns, "names": patterns,
        });
        json!({"name": format!("r{number}"), "effect": "Allow", "match": matched})
    };
    let rules = Vec::from_iter((0..40).map(rule));
    let policy = json!({"apiVersion": "keelgate/v1", "kind": "Policy", "metadata": {"name": "p"}, "rules": rules});
    let scratch = Scratch::default();
    scratch.write("policy.json", policy.to_string());
    scratch.write("report.html", "earlier");
    let finished = run(keelgate(&scratch).args(["report", "--out", "report.html", "-f", "policy.json"]));
    assert!(finished.code == Some(2) && finished.stderr.contains("than one analysis may hold"), "{finished:?}");
    assert_eq!(scratch.read("report.html"), "earlier");
}

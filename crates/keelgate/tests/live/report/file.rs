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
fn fewer_targets_are_searched_where_each_has_a_crowd_of_sources() {
    let searched = |admins: usize| {
        let subjects: Vec<Value> = (0..admins).map(|it| json!({"kind": "User", "name": it.to_string()})).collect();
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "crowd"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": subjects,
        });
        let scratch = Scratch::default();
        write_report(&scratch, &format!("---\n{binding}"), &["--limit", "2"]);
        scratch.read("report.html").matches(r#""family":"#).count()
    };
    assert_eq!((searched(1), searched(500)), (2, 1));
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

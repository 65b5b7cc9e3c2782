//! The access review as CSV.

use std::collections::BTreeMap;

use keelgate_lab::{Scratch, run};
use serde_json::Value;

use super::hostile::{MARKUP, STEERING, documents};
use crate::support::cli::keelgate;
use crate::support::repository;

type Row = BTreeMap<String, String>;

/// As Python's `csv` reads it.
fn review(scratch: &Scratch, documents: &str) -> Vec<Row> {
    scratch.write("more.yaml", format!("# More\n{documents}"));
    run(keelgate(scratch)
        .args(["report", "--out", "review.CSV", "-f", "more.yaml", "-f"])
        .arg(repository("examples/reach")))
    .success();
    let read = "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1], newline='', encoding='utf-8'), strict=True))))";
    serde_json::from_str(
        &run(std::process::Command::new("python3").args(["-c", read]).arg(scratch.path("review.CSV"))).success(),
    )
    .unwrap()
}

#[test]
fn each_right_of_a_subject_has_a_row_with_its_binding_file_and_line() {
    let scratch = Scratch::default();
    let rows = review(&scratch, "");
    for (subject, asker) in [("support", "--as-group"), ("arn:aws:iam::111122223333:role/ci", "--as-arn")] {
        let mut list = keelgate(&scratch);
        let listed =
            run(list.args(["can-i", "--list", asker, subject, "-o", "json", "-f"]).arg(repository("examples/reach")));
        let listed: Value = serde_json::from_str(&listed.stdout).unwrap();
        let expected = listed["rules"].as_array().unwrap().iter().flat_map(|rule| {
            let verbs: Vec<&str> = rule["verbs"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
            let line = |via: &Value| via["line"].as_u64().map(|it| it.to_string()).unwrap_or_default();
            rule["via"].as_array().unwrap().iter().map(move |via| (verbs.join(", "), line(via)))
        });
        let own =
            rows.iter().filter(|row| row["subject"] == subject).map(|row| (row["verbs"].clone(), row["line"].clone()));
        assert_eq!(own.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }
    let row = rows.iter().find(|row| row["subject"].ends_with("role/ci") && row["namespaces"] == "acme").unwrap();
    let cells = ["binding", "role", "throughGroup", "answer"].map(|column| row[column].as_str());
    assert_eq!(cells, ["RoleBinding acme/deployers", "ClusterRole deployer", "deployers", "yes"]);
    assert!(row["file"].ends_with("cluster.yaml"));

    let finished = run(keelgate(&scratch).args(["report", "--out", "review.csv", "--limit", "5"]));
    assert!(finished.code == Some(2) && finished.stderr.contains("leave out --to and --limit"), "{finished:?}");
}

#[test]
fn hostile_names_stay_in_their_cells_and_are_no_formulas() {
    let formulas = ["=cmd|' /C calc'!A0", "+1+1", "-2+3", "@SUM(A1)", " =1", "\u{ff1d}1"];
    let rows =
        review(&Scratch::default(), &documents(&[&MARKUP[..], &formulas, &[STEERING.0, "a,\"b\",c", "a;=1"]].concat()));
    let defused = formulas.map(|it| format!("'{it}"));
    for name in MARKUP.into_iter().chain(defused.iter().map(String::as_str)).chain([STEERING.1, "a,\"b\",c", "a;'=1"]) {
        assert!(rows.iter().any(|row| row["subject"] == name && row["binding"].contains(MARKUP[2])), "{name}");
    }
    assert!(rows.iter().flat_map(Row::values).all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
}

//! Runs the examples of the README and the manual.

use std::fs;
use std::path::PathBuf;

use crate::{Desk, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let mut paths = Vec::from(["README.md", "CHANGELOG.md", "examples/README.md"].map(|name| repository().join(name)));
    let mut folders = vec![repository().join("docs")];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                paths.push(path);
            }
        }
    }
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// A line of `...` stands for any number of lines.
fn fits(expected: &[&str], actual: &[&str]) -> bool {
    match expected.split_first() {
        None => actual.is_empty(),
        Some((&"...", rest)) => (0..=actual.len()).any(|skipped| fits(rest, &actual[skipped..])),
        Some((line, rest)) => actual.first() == Some(line) && fits(rest, &actual[1..]),
    }
}

#[test]
fn commands_print_what_the_pages_show() {
    let mut count = 0;
    for (path, page) in pages() {
        let desk = Desk::new();
        for block in blocks(&page, "console") {
            for example in format!("\n{block}").split("\n$ ").skip(1) {
                let lines: Vec<&str> = example.lines().collect();
                let line = lines[0].replace("cargo run --quiet --", "keelgate");
                let printed = desk.run(&format!("exec 2>&1; {line}")).stdout;
                assert!(
                    fits(&lines[1..], &printed.lines().collect::<Vec<_>>()),
                    "{}: {line}\n{printed}",
                    path.display()
                );
                count += 1;
            }
        }
    }
    assert!(count > 5);
}

#[test]
fn yaml_examples_load() {
    let desk = Desk::new();
    for (path, page) in pages() {
        for block in blocks(&page, "yaml") {
            desk.0.write("example.yaml", block);
            let finished = desk.run("keelgate review -f example.yaml /dev/null");
            assert_eq!(finished.code, Some(0), "{}: {}", path.display(), finished.stderr);
            if block.starts_with("apiVersion: keelgate/v1\nkind: Config\n") {
                keelgate_server::Config::parse(&path, block).unwrap();
            }
        }
    }
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|target| !target.contains("://"))
}

/// As GitHub makes them of the headings. A `#` in a block of code starts none.
fn anchors(page: &str) -> Vec<String> {
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let headings = prose.filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn links_lead_to_files_and_headings() {
    for (path, page) in pages() {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            assert!(anchor.is_empty() || has_anchor(), "{}: {link}", path.display());
        }
    }
}

#[test]
fn the_readme_or_the_index_leads_to_every_page() {
    let mut listed = Vec::new();
    for index in ["README.md", "docs/reference/README.md"].map(|name| repository().join(name)) {
        let page = fs::read_to_string(&index).unwrap();
        listed.extend(links(&page).filter_map(|link| index.parent().unwrap().join(link).canonicalize().ok()));
    }
    for (path, _) in pages() {
        assert!(listed.contains(&path.canonicalize().unwrap()), "{}", path.display());
    }
}

#[test]
fn the_shipped_examples_work_alone_and_together() {
    let desk = Desk::new();
    let page = desk.0.read("examples/README.md");
    for line in page.split('`').filter(|span| span.starts_with("keelgate ")) {
        let finished = desk.run(line);
        assert!(matches!(finished.code, Some(0 | 1)) && !finished.stdout.is_empty(), "{line}: {finished:?}");
    }
    // If one example replaced another's Policy or TenantSet, or were an alternative to it, these would be unknown or fail.
    for (line, code) in [
        ("can-i list secrets -A --as alex --as-group admins", 1),
        ("reach --to s3://logs/audit/tenant=acme/ --from arn:aws:iam::111122223333:role/ci", 0),
        ("admission", 0),
        ("irsa export --set analytics", 0),
        ("irsa export --set storage", 0),
        ("report --out access.html", 0),
    ] {
        let finished = desk.run(&format!("keelgate {line} -f examples"));
        assert_eq!(finished.code, Some(code), "{line}: {finished:?}");
    }
}

#[test]
fn a_branch_is_gated_as_the_guide_says() {
    let (desk, page) = (Desk::new(), fs::read_to_string(repository().join("docs/gate-a-pull-request.md")).unwrap());
    desk.run(
        "mkdir -p repo/clusters && cd repo && cp -R ../examples/diff/before clusters/prod && git init -q -b main \
         && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first && git switch -qc change",
    )
    .success();
    let [lint, diff] = blocks(&page, "sh")[..] else { panic!("the guide has other steps") };
    desk.run(&format!("cd repo && {lint}")).success();
    let finished = desk.run(&format!("set -e; cd repo; cp ../examples/diff/after/* clusters/prod; {diff}"));
    assert!(finished.code == Some(1) && finished.stdout.contains("+ reach secret:acme/*"), "{finished:?}");
}

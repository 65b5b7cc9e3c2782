//! The page's answers are those of the commands, on the estates that analysis itself is tested on.

#[allow(dead_code, reason = "the tests of analysis use the rest")]
#[path = "../../../../analysis/tests/generated/documents.rs"]
mod documents;
#[allow(dead_code, reason = "the tests of analysis use the rest")]
#[path = "../../../../analysis/tests/generated/generator.rs"]
mod generator;

use std::collections::{BTreeMap, BTreeSet};

use documents::{Documents, RBAC, binding, cluster_role};
use fastrand::Rng;
use generator::{Edit, Generator, IAM, Theme};
use keelgate_lab::{Finished, Scratch, run};
use serde_json::{Value, json};

use super::{Page, REMOTE_CHAIN};
use crate::support::cli::keelgate;
use crate::support::seed;

/// For each row of a table of routes: its name, its answer, and the sentence and the citations of each step.
const ROUTES: &str = "[...document.querySelectorAll(':is(#sources, #reached) tbody tr')].map((row) => [
    row.querySelector('.party, code').textContent,
    [row.querySelector('.badge').textContent, [...row.querySelectorAll('li')].map((step) => [
        step.querySelector('.sentence').textContent,
        [...step.querySelectorAll('.via')].map((it) => it.textContent),
    ])],
])";

type Path = Vec<(String, Vec<String>)>;

/// A generated estate with many namespaces that the Policy takes alike, and some who have rights in all of them.
fn estate(seed: u64) -> (Generator, Documents) {
    let mut generator = Generator::new(seed, Theme::Steps);
    let mut documents = generator.documents();
    let user = |name: &str| json!({"kind": "User", "name": name});
    for namespace in ["a1", "a2", "c1", "c2", "xb", "yb"] {
        for name in ["web", "job", "api"] {
            let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
            documents.apply(binding(&format!("{name}-{namespace}"), Some("vault"), "edit", account));
        }
    }
    let rule = |verb, group, resource| json!({"verbs": [verb], "apiGroups": [group], "resources": [resource]});
    let wide = [
        ("minter", json!([rule("create", "", "serviceaccounts/token")])),
        ("actor", json!([rule("impersonate", "", "serviceaccounts")])),
        ("binder", json!([rule("bind", RBAC, "clusterroles"), rule("create", RBAC, "rolebindings")])),
    ];
    for (name, rules) in wide {
        documents.apply(cluster_role(name, rules));
        documents.apply(binding(name, None, name, user(name)));
    }
    documents.apply(binding("editors", None, "edit", user("dev-2")));
    documents.apply(binding("owners", Some("c1"), "admin", user("dev-2")));
    documents
        .apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "c1", "name": "web"}}));
    for (name, action) in [("admin", "*"), ("attacher", "iam:AttachRolePolicy")] {
        let statement = json!({"Effect": "Allow", "Action": action, "Resource": "*"});
        let trust =
            json!({"Effect": "Allow", "Principal": {"AWS": format!("{IAM}:role/r2")}, "Action": "sts:AssumeRole"});
        documents.iam_roles.push(json!({
            "Arn": format!("{IAM}:role/{name}"), "AssumeRolePolicyDocument": {"Statement": [trust]},
            "RolePolicyList": [{"PolicyName": "own", "PolicyDocument": {"Statement": [statement]}}],
        }));
    }
    (generator, documents)
}

struct Comparison {
    page: Page,
    random: Rng,
    context: String,
    is_snapshot: bool,
}

impl Comparison {
    fn of(files: &[(&str, String)], seed: u64) -> Self {
        let scratch = Scratch::default();
        files.iter().for_each(|(name, text)| println!("{name} of seed {seed}:\n{text}"));
        files.iter().for_each(|(name, text)| _ = scratch.write(&format!("in/{name}"), text));
        run(keelgate(&scratch).args(["report", "--out", "report.html", "-f", "in"])).success();
        let page = Page::load(scratch.path("report.html"), scratch);
        let is_snapshot = files.iter().any(|(_, text)| text.contains("\"Snapshot\""));
        Self { page, random: Rng::with_seed(seed), context: format!("seed {seed}"), is_snapshot }
    }

    fn ask(&self, arguments: &[&str]) -> Finished {
        let finished = run(keelgate(&self.page.scratch).args(arguments).args(["-f", "in"]));
        assert_ne!(finished.code, Some(2), "{finished:?}");
        finished
    }

    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ask(&[arguments, &["-o", "json"]].concat()).stdout).unwrap()
    }

    fn routes_on_page(&self, view: &str, choices: &[(&str, &str)]) -> BTreeMap<String, (String, Path)> {
        self.page.go(view, choices);
        self.page.unfold();
        serde_json::from_value::<Vec<_>>(self.page.evaluate(ROUTES)).unwrap().into_iter().collect()
    }

    fn some_of(&mut self, mut all: Vec<String>, count: usize) -> Vec<String> {
        self.random.shuffle(&mut all);
        all.into_iter().take(count).collect()
    }

    /// Gives the answers that came up.
    fn check_targets(&mut self) -> BTreeSet<String> {
        self.page.go("paths", &[("targets.rows", "1000")]);
        let targets = self.some_of(self.page.texts("#targets tbody th"), 5);
        let mut answers = BTreeSet::new();
        for target in targets.iter().map(String::as_str).chain(["cluster-admin", "secret:vault/*"]) {
            let question = match target.split_once(" on ") {
                Some((action, object)) => vec!["reach", "--to", object, "--action", action],
                None => vec!["reach", "--to", target],
            };
            let (found, context) = (self.json(&question), format!("{}, {target}", self.context));
            let expected: Vec<&Value> = ["sources", "combinations"].iter().flat_map(|it| list(&found[it])).collect();
            let shown = self.routes_on_page("paths", &[("target", target), ("controllers", "shown")]);
            assert_eq!(Vec::from_iter(shown.keys().cloned()), names(&expected), "{context}");
            for route in &expected {
                let (answer, path) = &shown[&name(route)];
                assert_eq!(*answer, route["answer"], "{context}: {route}\n{path:#?}");
                assert!(is_told_alike(path, route), "{context}: {route}\n{path:#?}");
                answers.insert(answer.clone());
            }
            let others: Vec<&Value> = expected.into_iter().filter(|it| it["builtIn"] == false).collect();
            let unfolded = self.routes_on_page("paths", &[("target", target)]);
            assert_eq!(Vec::from_iter(unfolded.into_keys()), names(&others), "{context}");
        }
        answers
    }

    fn check_subjects(&mut self) {
        let everyone = self.json(&["reach", "--to", "secret:*/*"]);
        // `--from` refuses an account that a snapshot shows not to exist.
        let is_there = |it: &Value| it["kind"] != "ServiceAccount" || !self.is_snapshot;
        let is_plain = |it: &&Value| it["builtIn"] == false && !name(it).contains('*') && is_there(it);
        let sources = self.some_of(list(&everyone["sources"]).iter().filter(is_plain).map(name).collect(), 3);
        for source in sources.into_iter().chain([format!("IAMRole {IAM}:role/r0"), "ServiceAccount c1/web".into()]) {
            let ((kind, own), context) = (source.split_once(' ').unwrap(), format!("{}, {source}", self.context));
            let account = format!("system:serviceaccount:{}", own.replace('/', ":"));
            let (from, asker) = match kind {
                "IAMRole" => (own.to_owned(), ["--as-arn", own]),
                "Group" => (format!("group:{own}"), ["--as-group", own]),
                "User" => (format!("user:{own}"), ["--as", own]),
                _ => (format!("serviceaccount:{own}"), ["--as", &account]),
            };
            let shown = self.routes_on_page("subject", &[("name", &source)]);
            assert_eq!(
                self.rights_on_page(),
                rights(&self.ask(&[&["can-i", "--list"], &asker[..]].concat()).stdout),
                "{context}"
            );
            for row in list(&self.json(&["reach", "--from", &from])["sources"]) {
                // The command also has rows for what is left of a wider one, where the page has the wider one alone.
                let target = row["target"].as_str().unwrap();
                let around = target.rsplit_once('/').map(|(start, _)| format!("{start}/*"));
                let found = shown.get(target).or_else(|| shown.get(&around?));
                let found = found.or_else(|| shown.get("* on *").filter(|_| target.contains(" on ")));
                assert!(
                    found.is_some_and(|(answer, _)| *answer == row["answer"] || answer == "yes"),
                    "{context}: {row}\n{found:?}"
                );
            }
            let listed = shown
                .keys()
                .filter(|it| it.starts_with("secret:") && it.matches('*').count() == 1 && it.ends_with("/*"));
            for target in self.some_of(listed.cloned().collect(), 1).into_iter().chain(["cluster-admin".into()]) {
                let answer = shown.get(&target).map_or("no", |(answer, _)| answer);
                assert_eq!(
                    self.json(&["reach", "--from", &from, "--to", &target])["answer"],
                    answer,
                    "{context}, {target}"
                );
            }
        }
    }

    /// As the text of `can-i --list` has them, once for each grant.
    fn rights_on_page(&self) -> BTreeSet<[String; 3]> {
        let rows = "[...document.querySelectorAll('#rights tbody tr')].map((row) => [
            row.querySelector('.badge:not(.doubt *)').textContent,
            row.querySelector('.by').textContent.replace(row.querySelector('.by .place')?.textContent ?? '', '').trim(),
            [`${row.cells[0].textContent} on ${row.querySelector('.objects').textContent}`,
                ...[...row.querySelectorAll('.except')].map((it) => it.textContent)].join('; '),
        ])";
        serde_json::from_value(self.page.evaluate(rows)).unwrap()
    }

    fn check_namespace(&mut self) {
        let namespace = ["a", "ab", "b", "c1", "xb"][self.random.usize(..5)];
        self.page.go("who-can", &[("namespace", namespace), ("controllers", "shown"), ("holders.rows", "1000")]);
        for (column, verb, resource) in [(1, "get", "secrets"), (3, "create", "pods")] {
            let found = self.json(&["who-can", verb, resource, "-n", namespace]);
            let rows = ["subjects", "combinations", "denied"].into_iter().flat_map(|it| list(&found[it]));
            let word = |row: &Value| row["answer"].as_str().filter(|it| *it != "no").unwrap_or("denied").to_owned();
            let cells = format!(
                "[...document.querySelectorAll('#holders tbody tr')]
                    .map((row) => [row.cells[0].textContent, row.cells[{column}].textContent]).filter(([, it]) => it)"
            );
            let shown: Vec<(String, String)> = serde_json::from_value(self.page.evaluate(&cells)).unwrap();
            // A combination may also have a vaguer row among the subjects, which the text leaves out too.
            let shown = BTreeMap::from_iter(shown);
            assert_eq!(
                shown,
                rows.map(|row| (name(row), word(row))).collect(),
                "{}, {verb} in {namespace}",
                self.context
            );
        }
    }

    fn check_all(&mut self) -> BTreeSet<String> {
        self.check_subjects();
        self.check_namespace();
        let answers = self.check_targets();
        self.page.assert_quiet();
        answers
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Such as `ServiceAccount shop/web`, or `User ann, with group ops`.
fn name(party: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let namespace = party["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
    let others =
        list(&party["onlyWith"]).iter().map(|it| format!("{} {}", text(&it["kind"]).to_lowercase(), text(&it["name"])));
    let with =
        Some(others.collect::<Vec<_>>().join(" and ")).filter(|it| !it.is_empty()).map(|it| format!(", with {it}"));
    format!("{} {namespace}{}{}", text(&party["kind"]), text(&party["name"]), with.unwrap_or_default())
}

fn names(parties: &[&Value]) -> Vec<String> {
    Vec::from_iter(parties.iter().map(|it| name(it)).collect::<BTreeSet<_>>())
}

fn is_told_alike(path: &Path, route: &Value) -> bool {
    let is_alike = |((sentence, via), step): (&(String, Vec<String>), &Value)| {
        let cites =
            |grant: &Value| via.iter().any(|it| it.starts_with(&format!("by {} ", grant["name"].as_str().unwrap())));
        sentence.starts_with(step["action"].as_str().unwrap())
            && (step["to"].is_null() || sentence.ends_with(&name(&step["to"])))
            && list(&step["via"]).iter().all(cites)
    };
    path.len() == list(&route["path"]).len() && path.iter().zip(list(&route["path"])).all(is_alike)
}

/// The answer, the grant and the requests of each right in the text of `can-i --list`.
fn rights(text: &str) -> BTreeSet<[String; 3]> {
    let (mut rights, mut heading) = (BTreeSet::new(), ("", ""));
    let lines: Vec<&str> = text.lines().filter(|it| !it.starts_with("    unknown: ") && *it != "nothing").collect();
    for entry in lines.chunk_by(|_, later| later.starts_with("    except ")) {
        match entry[0].strip_suffix(':').and_then(|it| it.split_once(", by ")) {
            Some(next) => heading = next,
            None => {
                let requests = entry.iter().map(|it| it.trim()).collect::<Vec<_>>().join("; ");
                let grants = heading
                    .1
                    .replace(", which", "\0")
                    .split(", ")
                    .map(|it| it.replace('\0', ", which"))
                    .collect::<Vec<_>>();
                rights.extend(grants.into_iter().map(|grant| [heading.0.to_owned(), grant, requests.clone()]));
            }
        }
    }
    rights
}

#[test]
fn the_page_answers_as_the_commands_do() {
    let check = |number: &u64| {
        let seed = seed().wrapping_mul(3).wrapping_add(*number);
        Comparison::of(&[("estate.json", estate(seed).1.to_string())], seed).check_all()
    };
    let answers: BTreeSet<String> = [0, 1, 2].iter().flat_map(check).collect();
    assert_eq!(Vec::from_iter(answers), ["unknown", "yes"]);
}

#[test]
fn also_behind_a_remote_webhook() {
    let chain = REMOTE_CHAIN.replace("deployers", "ops");
    let answers =
        Comparison::of(&[("estate.json", estate(seed()).1.to_string()), ("chain.yaml", chain)], seed()).check_all();
    assert!(answers.contains("unknown"));
}

#[test]
fn also_where_alternatives_disagree() {
    let (mut generator, mut one) = estate(seed());
    one.is_snapshot = false;
    let mut other = generator.edited(&one, Edit::Binding);
    other.apply(binding("editors", None, "view", json!({"kind": "User", "name": "dev-2"})));
    let files = [("one/estate.json", one.to_string()), ("other/estate.json", other.to_string())];
    let mut comparison = Comparison::of(&files, seed());
    comparison.check_all();
    let (answer, _) = &comparison.routes_on_page("paths", &[("target", "secret:c2/*")])["User dev-2"];
    assert_eq!(answer, "unknown");
    comparison.page.assert_shows("#sources .doubt", "name one of them with -f");
}

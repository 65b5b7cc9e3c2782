//! `keelgate diff`

mod aws;
mod chain;
mod command;
mod entrances;
mod generated;
mod paths;
mod rights;

use serde_json::{Value, json};

use crate::{Desk, policy, rbac};

const NOTHING: [&str; 0] = [];
const SECRETS: &str = "{apiGroups: [''], resources: [secrets], verbs: [get]}";

/// A ClusterRole with these rules, bound in a namespace or, with none, everywhere.
fn grant(name: &str, namespace: &str, subject: &str, rules: &str) -> String {
    let (kind, subject) = subject.split_once(' ').unwrap();
    let subject = match subject.split_once('/').filter(|_| kind == "ServiceAccount") {
        Some((namespace, name)) => format!("{{kind: {kind}, namespace: {namespace}, name: {name}}}"),
        None => format!("{{kind: {kind}, name: {}}}", json!(subject)),
    };
    let (binding, place) = if namespace.is_empty() {
        ("ClusterRoleBinding", String::new())
    } else {
        ("RoleBinding", format!(", namespace: {namespace}"))
    };
    rbac("ClusterRole", &format!("metadata: {{name: {name}}}, rules: [{rules}]"))
        + &rbac(
            binding,
            &format!(
                "metadata: {{name: {name}{place}}}, roleRef: {{kind: ClusterRole, name: {name}}}, subjects: [{subject}]"
            ),
        )
}

fn deny(rest: &str) -> String {
    policy(&format!("{{name: r, effect: Deny, {rest}}}"))
}

/// A Policy of rules about Secrets, each from its effect, the rest of its `match`, and its other fields.
fn on_secrets(rules: &[(&str, &str, &str)]) -> String {
    let rule = |(at, (effect, matched, rest)): (usize, &(&str, &str, &str))| {
        let secrets = "verbs: [get], apiGroups: [''], resources: [secrets]";
        format!("{{name: r{at}, effect: {effect}, match: {{{secrets}, {matched}}}, {rest}}}")
    };
    policy(&rules.iter().enumerate().map(rule).collect::<Vec<_>>().join(", "))
}

fn reading(who: &[&str], answers: &str) -> Vec<String> {
    who.iter().map(|who| format!("{who}: get on secrets cluster-wide: {answers}")).collect()
}

struct Compared(Value);

impl Compared {
    /// Each row that is a path, or that is none, less those of Kubernetes' own controllers.
    fn rows(&self, list: &str, is_path: bool) -> Vec<String> {
        let rows = self.0[list]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| (row["type"] == "path") == is_path && row["builtIn"] == false);
        let text = |row: &Value| {
            let [name, summary, before, after] =
                ["name", "summary", "before", "after"].map(|key| row[key].as_str().unwrap());
            let with = row["onlyWith"].as_array().into_iter().flatten();
            let with: String = with.map(|it| format!(" with {}", it["name"].as_str().unwrap())).collect();
            format!("{name}{with}: {summary}: {before} {after}")
        };
        rows.map(text).collect()
    }

    fn gained(&self) -> Vec<String> {
        self.rows("gained", false)
    }

    fn is_empty(&self) -> bool {
        self.0["gained"] == json!([]) && self.0["lost"] == json!([])
    }
}

impl Desk {
    /// An empty text is an empty folder.
    #[track_caller]
    fn diff(&self, shared: &str, before: &str, after: &str) -> Compared {
        self.run("rm -rf shared before after; mkdir shared before after").success();
        for (side, text) in
            [("shared", shared), ("before", before), ("after", after)].into_iter().filter(|(_, it)| !it.is_empty())
        {
            self.0.write(&format!("{side}/{}", if text.starts_with('{') { "all.json" } else { "all.yaml" }), text);
        }
        let finished = self
            .run(&format!("keelgate diff before after -o json {}", if shared.is_empty() { "" } else { "-f shared" }));
        let found: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
        assert_eq!(finished.code, Some(i32::from(found["gained"] != json!([]))));
        Compared(found)
    }
}

//! The review mode of the pipeline files, run with bash and git on checkouts as the agents make them.

use std::collections::BTreeMap;
use std::fs;

use keelgate_lab::{Finished, run};
use serde_json::{Value, json};

use crate::{Desk, rbac, repository};

const GIT: &str = "set -e; export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.com; \
                   export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.com";

fn read(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(repository().join("deploy").join(path)).unwrap()).unwrap()
}

fn grant(user: &str, role: &str) -> String {
    let (user, role) = (json!(user), format!("roleRef: {{kind: ClusterRole, name: {role}}}"));
    let name = format!("b{}", user.to_string().len());
    rbac("ClusterRoleBinding", &format!("metadata: {{name: {name}}}, {role}, subjects: [{{kind: User, name: {user}}}]"))
}

/// A server's repository. `topic` left `main`, and added a file and then another commit. `main` has since taken a
/// grant from `olga`, and `merge` is the trial merge of the two.
struct Repository(Desk);

#[derive(Debug)]
struct Review {
    step: Finished,
    summary: String,
}

impl Repository {
    fn adding(path: &str, text: &str) -> Self {
        let repository = Self(Desk::new());
        repository.0.0.write("added", text);
        repository.0.0.write("olga.yaml", grant("olga", "view"));
        repository.sh(&format!(
            "mkdir temp; git init -qb main server; cd server; git config uploadpack.allowAnySHA1InWant true
            commit() {{ git add -A; git commit -q --allow-empty -m change; }}
            mkdir rbac; mv ../olga.yaml rbac; echo '{{apiVersion: v1, kind: List, items: []}}' >rbac/none.yaml; commit
            git checkout -qb topic; mkdir -p \"$(dirname '{path}')\"; mv ../added '{path}'; commit; commit
            git checkout -q main; rm rbac/olga.yaml; commit
            git checkout -qb merge; git merge -q --no-edit topic"
        ));
        repository
    }

    fn sh(&self, script: &str) -> String {
        self.0.run(&format!("{GIT}; {script}")).success().trim().to_owned()
    }

    fn id(&self, revision: &str) -> String {
        self.sh(&format!("git -C server rev-parse {revision}"))
    }

    fn check_out(&self, revision: &str, depth: &str) -> &Self {
        self.sh(&format!(
            "rm -rf checkout; git init -q checkout; cd checkout; git remote add origin \"file://$OLDPWD/server\"
            git fetch -q {depth} origin {}; git checkout -q FETCH_HEAD",
            self.id(revision)
        ));
        self
    }

    fn pull_request(&self) -> Value {
        // The event's base is older than the merge's parent, as when the target has moved on.
        json!({"pull_request": {"head": {"sha": self.id("topic")}, "base": {"sha": self.id("main^")}}})
    }

    fn github(&self, name: &str, event: &Value, inputs: &Value) -> Review {
        let action = read("github-action/action.yml");
        let defaults = action["inputs"].as_object().unwrap().iter().map(|(name, it)| (name, &it["default"]));
        let context = json!({"inputs": with_defaults(inputs, defaults), "github": {"event": event}});
        let path = |name| self.0.0.path(name).display().to_string();
        let variables = [
            ("GITHUB_EVENT_NAME", name.into()),
            ("GITHUB_SHA", self.sh("git -C checkout rev-parse HEAD")),
            ("GITHUB_ACTION_PATH", repository().join("deploy/github-action").display().to_string()),
            ("GITHUB_STEP_SUMMARY", path("summary.md")),
            ("GITHUB_OUTPUT", path("outputs")),
            ("RUNNER_TEMP", path("temp")),
        ];
        self.0.0.write("summary.md", "");
        let step = self.step(&action["runs"]["steps"][2], "run", &context, &variables);
        assert_eq!(self.sh("ls temp"), "");
        Review { step, summary: self.0.0.read("summary.md") }
    }

    fn azure(&self, reason: &str, inputs: &Value) -> Review {
        let template = read("azure-pipelines/review.yml");
        let listed = template["parameters"].as_array().unwrap().iter();
        let defaults: BTreeMap<String, &Value> =
            listed.map(|it| (it["name"].as_str().unwrap().into(), &it["default"])).collect();
        let context = json!({"parameters": with_defaults(inputs, defaults.iter().map(|(name, it)| (name, *it)))});
        let variables = [
            ("BUILD_REASON", reason.into()),
            ("SYSTEM_PULLREQUEST_SOURCECOMMITID", self.id("topic")),
            ("SYSTEM_PULLREQUEST_TARGETBRANCH", "refs/heads/main".into()),
            ("AGENT_TEMPDIRECTORY", self.0.0.path("temp").display().to_string()),
        ];
        let step = self.step(&template["steps"][1], "bash", &context, &variables);
        let file = step.stdout.lines().last().unwrap().strip_prefix("##vso[task.uploadsummary]").unwrap();
        let summary = fs::read_to_string(file).unwrap();
        self.sh("rm -r temp/keelgate-summary.*; rmdir temp; mkdir temp");
        Review { step, summary }
    }

    /// Runs a step, with the `${{ a.b || c.d }}` of its `env` filled from `context`.
    fn step(&self, step: &Value, key: &str, context: &Value, variables: &[(&str, String)]) -> Finished {
        let value = |path: &str| match path.trim().split('.').fold(context, |it, key| &it[key]) {
            Value::Bool(is_on) => Some(if *is_on { "True" } else { "False" }),
            other => other.as_str(),
        };
        let filled = step["env"].as_object().unwrap().iter().map(|(name, expression)| {
            let mut paths = expression.as_str().unwrap().trim_matches(['$', '{', '}']).split("||");
            (name, paths.find_map(value).unwrap_or_default())
        });
        self.0.0.write("step.sh", step[key].as_str().unwrap());
        let finished =
            run(self.0.command("cd checkout && bash ../step.sh").envs(filled).envs(variables.iter().cloned()));
        assert_eq!(self.sh("git -C checkout worktree list").lines().count(), 1);
        finished
    }
}

fn with_defaults<'a>(inputs: &Value, defaults: impl Iterator<Item = (&'a String, &'a Value)>) -> Value {
    let all: Value = defaults.map(|(name, default)| (name, inputs.get(name).unwrap_or(default).clone())).collect();
    assert!(inputs.as_object().unwrap().keys().all(|name| all.get(name).is_some()), "{inputs}");
    all
}

impl Review {
    #[track_caller]
    fn assert(&self, code: i32, said: &str) -> &Self {
        assert!(self.step.code == Some(code) && self.summary.contains(said), "{said}: {self:#?}");
        self
    }

    /// The change is the grant to `intern`, and nothing that happened on `main`.
    #[track_caller]
    fn assert_finds_intern_alone(&self, base: &str) {
        self.assert(1, "`User intern`").assert(1, &format!("Compared with {base}."));
        assert!(!self.summary.contains("`User olga`"), "{self:#?}");
    }
}

#[test]
fn each_event_is_compared_with_its_own_base() {
    let repository = Repository::adding("rbac/intern.yaml", &grant("intern", "view"));
    let (main, fork, none) = (repository.id("main"), repository.id("main^"), json!({}));
    let pull_request = repository.pull_request();
    for depth in ["--depth=1", ""] {
        for (revision, name, event, base) in [
            ("merge", "pull_request", &pull_request, &main),
            ("topic", "pull_request", &pull_request, &fork),
            ("merge", "merge_group", &json!({"merge_group": {"base_sha": main}}), &main),
            ("topic", "push", &json!({"before": fork}), &fork),
            ("topic", "push", &json!({"before": "0".repeat(40), "repository": {"default_branch": "main"}}), &fork),
        ] {
            repository.check_out(revision, depth).github(name, event, &none).assert_finds_intern_alone(base);
        }
        for (revision, reason, inputs, base) in [
            ("merge", "PullRequest", &none, &main),
            ("merge", "Manual", &json!({"base": "main"}), &main),
            ("topic", "Manual", &json!({"base": "HEAD~2"}), &fork),
            ("topic", "PullRequest", &none, &fork),
        ] {
            repository.check_out(revision, depth).azure(reason, inputs).assert_finds_intern_alone(base);
        }
    }
    assert_eq!(repository.sh("git -C checkout rev-parse --is-shallow-repository"), "false");
}

#[test]
#[cfg(target_os = "linux")]
fn names_that_a_checkout_cannot_tell_apart_are_an_error() {
    let repository = Repository::adding("rbac/NONE.yaml", &grant("intern", "view"));
    repository.check_out("merge", "--depth=2").sh("git -C checkout config core.ignorecase true");
    repository.azure("PullRequest", &json!({})).assert(2, "review on Linux: rbac/none.yaml");
}

#[test]
fn a_base_in_doubt_is_an_error() {
    let repository = Repository::adding("rbac/intern.yaml", &grant("intern", "view"));
    let (event, lenient) = (repository.pull_request(), json!({"fail-on-gain": "false", "fail-on-findings": "false"}));
    repository.check_out("main", "--depth=1");
    repository.github("pull_request_target", &event, &lenient).assert(2, "neither the pull request nor its merge");
    repository.github("schedule", &json!({}), &lenient).assert(2, "has no base");
    repository.azure("IndividualCI", &json!({})).assert(2, "has no base");
    let first_push = json!({"before": "0".repeat(40), "repository": {"default_branch": "main"}});
    repository.github("push", &first_push, &lenient).assert(2, "nothing to compare");
    for (inputs, said) in [
        (json!({"base": "main"}), "nothing to compare"),
        (json!({"base": "missing"}), "cannot get the base"),
        (json!({"base": "--help"}), "is no commit"),
        (json!({"base": "topic", "path": "typo"}), "neither the checkout nor its base has typo"),
        (json!({"base": "topic", "path": repository.sh("cd checkout; pwd")}), "must lie in the repository"),
        (json!({"base": "topic", "path": "../checkout"}), "must lie in the repository"),
        (json!({"base": "topic", "fail-on-gain": "yes"}), "true or false"),
    ] {
        repository.github("push", &json!({}), &inputs).assert(2, said).assert(2, "could not be finished");
    }
    // Without credentials nothing can be fetched, and a depth of 2 needs nothing.
    repository.check_out("merge", "--depth=1").sh("git -C checkout remote set-url origin ../missing");
    repository.azure("PullRequest", &json!({})).assert(2, "cannot get the base");
    repository.check_out("merge", "--depth=2").sh("git -C checkout remote set-url origin ../missing");
    repository.azure("PullRequest", &json!({})).assert(1, "`User intern`");
}

#[test]
fn the_inputs_say_what_fails_and_an_error_always_does() {
    let repository = Repository::adding("new/anyone.yaml", &grant("system:anonymous", "edit"));
    let event = repository.pull_request();
    let review = |inputs: Value| repository.github("pull_request", &event, &inputs);
    repository.check_out("merge", "--depth=2");
    review(json!({"path": "rbac"})).assert(0, "No access is gained. Lint has no findings.");
    review(json!({"path": "new", "fail-on-findings": "false"})).assert(1, "The base has no new");
    review(json!({"fail-on-gain": "false"})).assert(1, "**Lint has findings.**");
    let lenient = |more: Value| {
        let mut inputs = json!({"fail-on-gain": "false", "fail-on-findings": "false", "sarif": "out/lint.sarif"});
        inputs.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        review(inputs)
    };
    lenient(json!({})).assert(0, "**Access is gained.** **Lint has findings.**");
    assert!(repository.0.0.read("outputs").ends_with("gained=true\nfindings=true\n"));
    let sarif: Value = serde_json::from_str(&repository.0.0.read("checkout/out/lint.sarif")).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "new/anyone.yaml");
    lenient(json!({"files": "missing.yaml"})).assert(2, "missing.yaml");
    assert!(!repository.0.0.path("checkout/out/lint.sarif").exists());
    lenient(json!({"lint-arguments": "--min-severity=error\n--no-such-flag\n"})).assert(2, "--no-such-flag");
    // A shared input is the same on both sides, so `diff` alone would see nothing.
    review(json!({"path": "rbac", "files": "new\n", "fail-on-findings": "false"})).assert(1, "counts as a gain");
    repository.azure("PullRequest", &json!({"failOnGain": false, "failOnFindings": false})).assert(0, "is gained.**");
    repository.azure("PullRequest", &json!({"failOnFindings": false})).assert(1, "is gained.**");
}

// Windows has no such file names.
#[test]
#[cfg(unix)]
fn names_and_inputs_stay_text() {
    let name = "x ##[error]a ###vso[task.complete]b ::warning::c\r::notice::d\n```\n<b>e</b>";
    let repository = Repository::adding("rbac/##vso[x]\r::error::.yaml", &grant(name, "cluster-admin"));
    repository.check_out("merge", "--depth=1");
    let (event, none) = (repository.pull_request(), json!({}));
    let mut reviews = vec![repository.github("pull_request", &event, &none), repository.azure("PullRequest", &none)];
    reviews.iter().for_each(|review| _ = review.assert(1, "task.complete"));
    for input in ["path", "base", "files", "arguments", "lint-arguments"] {
        reviews.push(repository.github("pull_request", &event, &json!({input: "$(touch injected) ##[error]"})));
        reviews.last().unwrap().assert(2, "could not be finished");
    }
    assert!(!repository.0.0.path("checkout/injected").exists());
    for Review { step, summary } in reviews {
        assert_eq!(step.stderr, "");
        for line in step.stdout.split_terminator(['\n', '\r']).filter(|it| !it.starts_with("##vso[task.uploadsummary]"))
        {
            assert!(line.starts_with("| ") && !line.contains("##") && !line.contains("::warning::"), "{line}");
        }
        for line in summary.split(['\n', '\r']).filter(|line| line.contains("<b>") || line.contains("```")) {
            assert!(line.starts_with("    ") || line.starts_with("| `") || line.starts_with("- `"), "{line}");
        }
    }
}

#[test]
fn a_long_summary_is_cut_within_githubs_limit() {
    let rule = "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]";
    let role = |number| rbac("ClusterRole", &format!("metadata: {{name: {}{number}}}, {rule}", "r".repeat(240)));
    let repository = Repository::adding("rbac/many.yaml", &(0..3000).map(role).collect::<String>());
    let review = repository.check_out("merge", "").github("pull_request", &repository.pull_request(), &json!({}));
    assert!(
        review.step.stdout.len() > 1 << 20 && review.summary.len() < 1 << 20 && review.summary.contains("more lines")
    );
}

#[test]
fn the_templates_hold_the_actions_scripts_and_pass_on_each_parameter() {
    let (scope, review) = (read("azure-pipelines/scope.yml"), read("azure-pipelines/review.yml"));
    for (step, name) in [(&review["steps"][1], "review"), (&read("azure-pipelines/install.yml")["steps"][0], "install")]
    {
        let script = fs::read_to_string(repository().join(format!("deploy/github-action/{name}.sh"))).unwrap();
        assert_eq!(step["bash"], script);
        assert!(!script.contains("${{"), "Azure would take that for an expression");
    }
    for parameter in review["parameters"].as_array().unwrap() {
        let name = parameter["name"].as_str().unwrap();
        assert!(scope["parameters"].as_array().unwrap().contains(parameter), "{name}");
        assert_eq!(scope["steps"][1]["${{ else }}"][0]["parameters"][name], format!("${{{{ parameters.{name} }}}}"));
    }
}

#[test]
#[cfg(unix)]
fn every_sarif_result_has_a_path_and_a_line() {
    let desk = Desk::new();
    let role =
        rbac("ClusterRole", "metadata: {name: 'a:b'}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    desk.0.write("in/a:b.yaml", role);
    let outside = format!("file://{}/in/a%3Ab.yaml", desk.0.root().canonicalize().unwrap().display());
    for (line, uri) in [
        ("keelgate lint -f - <in/a:b.yaml", "not-in-a-file/stdin/ClusterRole%20a%3Ab"),
        ("keelgate lint -f /dev/stdin <in/a:b.yaml", "not-in-a-file/dev/stdin/ClusterRole%20a%3Ab"),
        ("keelgate lint -f \"$PWD/in\"", "in/a%3Ab.yaml"),
        ("keelgate lint -f ./examples/../in/", "in/a%3Ab.yaml"),
        ("cd in; keelgate lint -f .", "a%3Ab.yaml"),
        ("cd examples; keelgate lint -f ../in", &outside),
    ] {
        let run = &desk.json(&format!("{line} -o sarif"))["runs"][0];
        let place = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": 2}});
        assert_eq!(run["results"][0]["locations"][0]["physicalLocation"], place, "{line}");
        let rule = &run["tool"]["driver"]["rules"][0];
        assert!(["shortDescription", "fullDescription", "help"].iter().all(|key| rule[key]["text"].is_string()));
    }
}

//! The Helm plugin, and the pipeline files with their steps run as an agent runs them.

use std::collections::BTreeMap;

use keelgate_lab::{ADMIN, Cluster, Finished, Kubeconfig, run};
use serde_json::{Value, json};

use super::rig::{Agent, HELMS, cluster_with};
use crate::support::repository;

const IN_SCOPE_MODE: &str = "${{ if eq(parameters.mode, 'scope') }}";
const STEPS: &str = "helm upgrade --install web ./shop --skip-crds --set offer=false; ! kubectl get secret db";

/// Runs each step in a shell of its own, and carries over only what the CI system does.
struct Job<'a> {
    agent: &'a Agent,
    variables: BTreeMap<String, String>,
    masked: Vec<String>,
}

impl<'a> Job<'a> {
    fn new(agent: &'a Agent, system: (&str, &str)) -> Self {
        Self { agent, variables: BTreeMap::from([(system.0.into(), system.1.into())]), masked: Vec::new() }
    }

    /// `inputs` fill the `${{ PREFIX.NAME }}` of the step's `env`.
    fn step(&mut self, script: &str, env: &Value, inputs: &Value) -> Finished {
        let filled = env.as_object().into_iter().flatten().map(|(name, value)| {
            let input = value.as_str().unwrap().split_once('.').unwrap().1.trim_end_matches([' ', '}']);
            (name.clone(), inputs[input].as_str().unwrap_or_default().to_owned())
        });
        self.agent.scratch.write("github.env", "");
        let done = run(self.agent.command(script).envs(&self.variables).envs(filled));
        let pair =
            |text: &str, separator| text.split_once(separator).map(|(name, value)| (name.to_owned(), value.to_owned()));
        for line in done.stdout.lines() {
            self.variables
                .extend(line.strip_prefix("##vso[task.setvariable variable=").and_then(|rest| pair(rest, ']')));
            self.masked.extend(
                line.strip_prefix("##vso[task.setsecret]").or(line.strip_prefix("::add-mask::")).map(Into::into),
            );
        }
        self.variables.extend(self.agent.scratch.read("github.env").lines().filter_map(|line| pair(line, '=')));
        done
    }

    fn script(&mut self, script: &str) -> String {
        self.step(script, &Value::Null, &Value::Null).success()
    }

    /// A job in each system that has credentials in its kubeconfig, and in Helm's variables too.
    fn of_each_system(agent: &'a Agent, cluster: &Cluster) -> [Self; 2] {
        let (file, config) = (agent.scratch.path("github.env"), cluster.kubeconfig(ADMIN).to_json());
        [("GITHUB_ENV", file.to_str().unwrap()), ("TF_BUILD", "True")].map(|system| {
            let mut job = Self::new(agent, system);
            let helms = [
                ("HELM_KUBEAPISERVER", config["clusters"][0]["cluster"]["server"].as_str().unwrap()),
                ("HELM_KUBETOKEN", config["users"][0]["user"]["token"].as_str().unwrap()),
                ("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "true"),
                ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ];
            job.variables.extend(helms.map(|(name, value)| (name.into(), value.into())));
            job
        })
    }

    fn status_of(&mut self, script: &str) -> Option<i32> {
        self.step(script, &Value::Null, &Value::Null).code
    }

    #[track_caller]
    fn assert_no_credentials(&mut self, case: &str) {
        let shown = self.step("kubectl config view --raw", &Value::Null, &Value::Null);
        assert!(!shown.stdout.contains(ADMIN), "{case}: {shown:?}");
        let mut others = self.variables.iter().filter(|(name, _)| name.contains("HELM_KUBE") || name.contains("_HOST"));
        assert!(others.all(|(_, value)| value.is_empty()), "{case}: {:?}", self.variables);
    }

    fn assert_token_is_masked(&mut self) {
        let token = self.script("kubectl config view --raw -o jsonpath={.users[0].user.token}");
        assert_eq!(self.masked, [token]);
    }
}

fn read(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(repository(path)).unwrap()).unwrap()
}

#[test]
fn the_azure_template_confines_its_steps_and_no_others() {
    let cluster = cluster_with("azure");
    let (agent, template) = (Agent::of_admin(&cluster, "helm3"), read("deploy/azure-pipelines/scope.yml"));
    let mut inputs = json!({"namespace": "azure", "release": "web"});
    for parameter in template["parameters"].as_array().unwrap() {
        inputs
            .as_object_mut()
            .unwrap()
            .entry(parameter["name"].as_str().unwrap())
            .or_insert(parameter["default"].clone());
    }
    let mut job = Job::new(&agent, ("TF_BUILD", "True"));
    let [_install, start, confirm, own, stop] = &template["steps"][0][IN_SCOPE_MODE].as_array().unwrap()[..] else {
        panic!("{template}")
    };
    assert_eq!((own, &stop["condition"]), (&json!("${{ parameters.steps }}"), &json!("always()")));
    job.step(start["bash"].as_str().unwrap(), &start["env"], &inputs).success();
    let confirm = confirm["bash"].as_str().unwrap();
    job.script(confirm);
    // As when the variable is a secret one.
    assert_eq!(job.step(&format!("unset KUBECONFIG; {confirm}"), &Value::Null, &Value::Null).code, Some(2));
    job.assert_token_is_masked();
    job.script(STEPS);
    job.script(stop["bash"].as_str().unwrap());
    assert_eq!(agent.scope_folders(), 0);
    job.script("kubectl get -n azure secret/db deployment/web");

    inputs["release"] = json!("$(touch injected)");
    assert_eq!(job.step(start["bash"].as_str().unwrap(), &start["env"], &inputs).code, Some(2));
    assert!(!agent.scratch.path("injected").exists());
}

#[test]
fn the_github_action_holds_for_a_script_or_for_later_steps() {
    let cluster = cluster_with("github");
    let (agent, action) = (Agent::of_admin(&cluster, "helm4"), read("deploy/github-action/action.yml"));
    let step = &action["runs"]["steps"][1];
    let mut inputs =
        json!({"namespace": "github", "release": "web", "ttl": action["inputs"]["ttl"]["default"], "run": STEPS});
    let mut job = Job::new(&agent, ("GITHUB_ENV", agent.scratch.path("github.env").to_str().unwrap()));
    job.step(step["run"].as_str().unwrap(), &step["env"], &inputs).success();
    assert_eq!(agent.scope_folders(), 0);

    inputs["run"] = json!("");
    job.step(step["run"].as_str().unwrap(), &step["env"], &inputs).success();
    job.assert_token_is_masked();
    job.script(STEPS);
    // As after the time limit.
    job.script("rm -r $KEELGATE_SCOPE");
    job.script("keelgate scope stop");
    job.script("kubectl get -n github secret/db secret/sh.helm.release.v1.web.v2");
}

#[test]
fn a_start_that_fails_leaves_later_steps_no_credentials() {
    let cluster = cluster_with("failed");
    let agent = Agent::of_admin(&cluster, "helm4");
    let plugin =
        format!("KEELGATE_BIN=missing sh '{}' start-ci failed", repository("deploy/helm-plugin/plugin.sh").display());
    for line in [
        "keelgate scope start-ci failed --service-account missing",
        "keelgate scope start-ci failed --policy missing.yaml",
        "keelgate scope start-ci failed --allow clusterrols",
        "keelgate scope start-ci failed --ttl 60",
        "keelgate scope start-ci failed --no-such-flag",
        "keelgate scope start-ci",
        "keelgate -n Failed scope start-ci",
        "keelgate scope start_ci failed",
        "keelgate start-ci failed",
        "TMPDIR=missing keelgate scope start-ci failed",
        &plugin,
    ] {
        for mut job in Job::of_each_system(&agent, &cluster) {
            assert_eq!(job.status_of(line), Some(2), "{line}");
            job.assert_no_credentials(line);
            assert_eq!(["kubectl get namespaces", "helm list"].map(|it| job.status_of(it)), [Some(1); 2], "{line}");
            job.script("keelgate scope stop");
            job.assert_no_credentials(line);
        }
        let evaluated = agent.sh(&format!("eval \"$({line})\" || true; kubectl get namespaces"));
        assert_eq!(evaluated.code, Some(1), "{line}: {evaluated:?}");
    }
    for mut job in Job::of_each_system(&agent, &cluster) {
        job.script("keelgate scope start-ci --help; ! keelgate scope run failed --ttl 60 -- true start-ci");
        job.script("kubectl get namespaces; helm list");
        job.script("! keelgate scope start-ci");
        let again = job.step("keelgate scope start-ci failed", &Value::Null, &Value::Null);
        assert!(again.stderr.contains("an earlier scope failed to start"), "{again:?}");
    }
}

#[test]
fn a_start_that_is_killed_leaves_later_steps_no_credentials() {
    let cluster = cluster_with("killed");
    let agent = Agent::of_admin(&cluster, "helm4");
    // The kubeconfig is a pipe, so the scope is still starting when the step's command is killed.
    let script = "rm -f pipe; mkfifo pipe; keelgate scope start-ci killed --kubeconfig pipe &
        exec 3> pipe; kill -KILL $!; echo '[' >&3";
    for mut job in Job::of_each_system(&agent, &cluster) {
        job.script(script);
        job.assert_no_credentials("killed");
        job.script("keelgate scope stop");
        job.assert_no_credentials("stopped");
    }
}

#[test]
fn the_action_and_the_template_leave_no_credentials_even_without_keelgate() {
    let cluster = cluster_with("absent");
    let agent = Agent::of_admin(&cluster, "helm4");
    let (action, template) = (read("deploy/github-action/action.yml"), read("deploy/azure-pipelines/scope.yml"));
    let steps = [(&action["runs"]["steps"][1], "run"), (&template["steps"][0][IN_SCOPE_MODE][1], "bash")];
    for (before, namespace) in [("", ""), ("", "-x"), ("PATH=/usr/bin:/bin", "absent")] {
        for (mut job, (step, key)) in Job::of_each_system(&agent, &cluster).into_iter().zip(steps) {
            // Azure runs a script without `-e`.
            let options = if key == "bash" { "set +e" } else { "" };
            let script = format!("{options}\n{before}\n{}", step[key].as_str().unwrap());
            let done = job.step(&script, &step["env"], &json!({"namespace": namespace, "ttl": "1h"}));
            assert_eq!(done.code, Some(if before.is_empty() { 2 } else { 127 }), "{done:?}");
            job.assert_no_credentials(&script);
            job.step(&format!("OS=Windows_NT\nPATH=/usr/bin:/bin\n{script}"), &step["env"], &json!({}));
            assert_eq!(job.variables["KUBECONFIG"], r"\<no-scope>");
        }
    }
}

#[test]
fn an_install_that_fails_before_a_scope_leaves_no_credentials() {
    let cluster = cluster_with("uninstalled");
    let agent = Agent::of_admin(&cluster, "helm4");
    let (action, template) = (read("deploy/github-action/action.yml"), read("deploy/azure-pipelines/install.yml"));
    let steps = [(&action["runs"]["steps"][0], "run"), (&template["steps"][0], "bash")];
    for (mut job, (step, key)) in Job::of_each_system(&agent, &cluster).into_iter().zip(steps) {
        job.variables.insert("GITHUB_ACTION_PATH".into(), repository("deploy/github-action").display().to_string());
        let script = step[key].as_str().unwrap();
        let mut fail = |inputs: Value| {
            assert_eq!(job.step(script, &step["env"], &inputs).code, Some(2));
            job.status_of("kubectl get namespaces")
        };
        // These modes promise later steps nothing, so those keep what they had.
        assert_eq!(fail(json!({"version": "1.2.3", "mode": "install"})), Some(0));
        if key == "run" {
            assert_eq!(fail(json!({"version": "1.2.3", "mode": "review"})), Some(0));
            assert_eq!(fail(json!({"version": "1.2.3", "mode": "scope", "run": "true"})), Some(0));
        }
        assert_eq!(fail(json!({"version": "1.2.3", "mode": "scope"})), Some(1));
        job.script("keelgate scope stop");
        job.assert_no_credentials(key);
        assert_eq!(job.status_of("helm list"), Some(1));
    }
}

#[test]
fn the_plugin_installs_runs_and_uninstalls_in_each_version() {
    for helm in HELMS.into_iter().chain(["helm3.17"]) {
        let namespace = format!("plugin-{}", helm.replace('.', "-"));
        let cluster = cluster_with(&namespace);
        // Only the flag that Helm swallows leads to the cluster.
        let agent = Agent::new(&Kubeconfig::new("http://127.0.0.1:1"), helm);
        cluster.kubeconfig(ADMIN).write(&agent.scratch, "real");
        let script = format!(
            "export HELM_DATA_HOME=\"$HOME/with space\"
            mkdir other; printf 'name: other\\nversion: 1.0.0\\ncommand: echo still here' >other/plugin.yaml
            helm plugin install ./other
            helm plugin install '{}'
            helm other
            helm keelgate start-ci {namespace} --release web --kubeconfig real.kubeconfig
            (eval \"$(helm keelgate env)\"; {STEPS})
            helm keelgate stop
            helm keelgate run {namespace} --kubeconfig real.kubeconfig -- kubectl delete secret db -n default || true
            echo 'offer: false' | helm keelgate deploy web ./shop -n {namespace} --kubeconfig real.kubeconfig -- --skip-crds -f -
            helm keelgate run -n {namespace} --kubeconfig real.kubeconfig --kube-as-user nobody -- kubectl get pods",
            repository("deploy/helm-plugin").display()
        );
        let done = agent.sh(&script);
        assert!(
            done.stderr.contains("as revision 2") && done.stderr.contains("User \"nobody\" cannot list"),
            "{done:?}"
        );
        cluster.admin().get(&format!("/api/v1/namespaces/{namespace}/secrets/db"));
        assert!(done.stderr.contains("cannot delete secrets \"db\" in namespace default"), "{done:?}");
        assert_eq!((done.code, agent.scope_folders()), (Some(1), 0));
        assert!(done.stdout.contains("still here"), "{done:?}");
        agent.sh("HELM_DATA_HOME=\"$HOME/with space\" helm plugin uninstall keelgate").success();
    }
}

//! The install step of the action and of the Azure template, against a server on loopback.

use std::fs;
use std::net::TcpStream;

use keelgate_lab::{Finished, Port, Process, run, wait_for};
use serde_json::{Value, json};

use super::{PLATFORMS, Platform, VERSION, Workspace, read_yaml};
use crate::support::repository;

const LINUX: &Platform = &PLATFORMS[0];

#[derive(Clone, Copy, Debug)]
enum System {
    GitHub,
    Azure,
}

/// An agent, and a server that has the archives as the releases of `acme/keelgate`.
struct Agent {
    workspace: Workspace,
    server_url: String,
    _server: (Process, Port),
}

/// What the install step left for the job's later steps.
#[derive(Debug)]
struct Outcome {
    step: Finished,
    added_path: Option<String>,
    kubeconfig: Option<String>,
}

impl Agent {
    fn new() -> Self {
        let (workspace, port) = (Workspace::with_archives(), Port::reserve());
        // These make the machine look like any other.
        workspace.0.write("bin/uname", "#!/bin/sh\necho \"$MACHINE\"");
        workspace.0.write("bin/cygpath", "#!/bin/sh\necho \"$2\"");
        let releases = "served/acme/keelgate/releases/download";
        workspace
            .sh(&format!("chmod +x bin/*; mkdir -p {releases}; ln -s \"$PWD/dist\" {releases}/v{VERSION}"))
            .success();
        let serve = format!("exec python3 -m http.server --bind 127.0.0.1 -d served {}", port.address().port());
        let server = Process::spawn(&mut workspace.command(&serve), workspace.0.path("server.log"));
        wait_for("the releases' server", || TcpStream::connect(port.address()).ok());
        Self { workspace, server_url: format!("http://{}", port.address()), _server: (server, port) }
    }

    /// Inputs that pin every archive, with `changes` on top.
    fn inputs(&self, changes: &Value) -> Value {
        let mut inputs = json!({
            "mode": "scope",
            "version": VERSION,
            "sha256": self.workspace.sh("cd dist; sha256sum *.tar.gz *.zip").success(),
            "url": format!("{}/acme/keelgate/releases/download", self.server_url),
        });
        inputs.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        inputs
    }

    fn install(&self, system: System, machine: &str, inputs: &Value) -> Outcome {
        let scratch = &self.workspace.0;
        self.workspace.sh("rm -rf ran path env 'the temp'; mkdir 'the temp'").success();
        let (step, key) = match system {
            System::GitHub => (read_yaml("deploy/github-action/action.yml")["runs"]["steps"][0].take(), "run"),
            System::Azure => (read_yaml("deploy/azure-pipelines/install.yml")["steps"][0].take(), "bash"),
        };
        let mut command = self.workspace.command(step[key].as_str().unwrap());
        command.env("MACHINE", machine).envs(machine.starts_with("MINGW").then_some(("OS", "Windows_NT")));
        for (name, expression) in step["env"].as_object().unwrap() {
            let input = expression.as_str().unwrap().split_once('.').unwrap().1.trim_end_matches([' ', '}']);
            let input = if matches!(input, "download-url" | "downloadUrl") { "url" } else { input };
            command.env(name, inputs[input].as_str().unwrap_or_default());
        }
        match system {
            System::GitHub => command.env("GITHUB_SERVER_URL", &self.server_url).envs([
                ("GITHUB_ACTION_PATH", repository("deploy/github-action")),
                ("GITHUB_PATH", scratch.path("path")),
                ("GITHUB_ENV", scratch.path("env")),
                ("RUNNER_TEMP", scratch.path("the temp")),
            ]),
            System::Azure => command.env("AGENT_TEMPDIRECTORY", scratch.path("the temp")),
        };
        let step = run(&mut command);
        let after = |text: &str, start| text.lines().find_map(|line| line.strip_prefix(start).map(String::from));
        let (added_path, kubeconfig) = match system {
            System::GitHub => (after(&scratch.read("path"), ""), after(&scratch.read("env"), "KUBECONFIG=")),
            System::Azure => (
                after(&step.stdout, "##vso[task.prependpath]"),
                after(&step.stdout, "##vso[task.setvariable variable=KUBECONFIG]"),
            ),
        };
        Outcome { step, added_path, kubeconfig }
    }

    #[track_caller]
    fn assert_installs(&self, system: System, platform: &Platform, changes: &Value) {
        let outcome = self.install(system, platform.uname, &self.inputs(changes));
        assert!(outcome.step.code == Some(0) && outcome.kubeconfig.is_none(), "{changes}: {outcome:?}");
        let (path, suffix) = (outcome.added_path.unwrap(), if platform.go.0 == "windows" { ".exe" } else { "" });
        let later = self.workspace.sh(&format!("rm ran; PATH='{path}' keelgate{suffix} >&2; cat ran"));
        assert_eq!(later.success().trim(), platform.target);
    }

    #[track_caller]
    fn assert_fails(&self, machine: &str, changes: &Value, words: &str) {
        let nowhere = if machine.starts_with("MINGW") { r"\<no-scope>" } else { "/dev/null/no-scope" };
        for system in [System::GitHub, System::Azure] {
            let outcome = self.install(system, machine, &self.inputs(changes));
            assert!(outcome.step.code == Some(2) && outcome.step.stderr.contains(words), "{changes}: {outcome:?}");
            assert!(!outcome.step.stderr.contains("hunter2"), "{outcome:?}");
            assert_eq!((outcome.added_path, outcome.kubeconfig.as_deref()), (None, Some(nowhere)), "{changes}");
            assert_eq!(fs::read_dir(self.workspace.0.path("the temp")).unwrap().count(), 0, "{changes}");
            assert!(!self.workspace.0.path("ran").exists(), "{changes}");
        }
    }
}

#[test]
fn each_platform_gets_its_pinned_binary() {
    let agent = Agent::new();
    for platform in &PLATFORMS {
        agent.assert_installs(System::GitHub, platform, &json!({}));
        agent.assert_installs(System::Azure, platform, &json!({}));
    }
    let line = agent.workspace.0.read(&format!("dist/keelgate-{VERSION}-{}.tar.gz.sha256", LINUX.target));
    let checksum = line.split_once(' ').unwrap().0;
    for changes in [
        json!({"sha256": checksum, "version": format!("v{VERSION}")}),
        json!({"sha256": format!("sha256:{checksum}"), "mode": "install"}),
        json!({"sha256": format!("{}\r\n", checksum.to_uppercase())}),
        json!({"url": "", "action_repository": "acme/keelgate"}),
    ] {
        agent.assert_installs(System::GitHub, LINUX, &changes);
    }
}

#[test]
fn what_is_not_pinned_never_runs() {
    let agent = Agent::new();
    let with_password = format!("{}/missing", agent.server_url.replace("//", "//user:hunter2@"));
    for (changes, words) in [
        // The right checksum lies beside the archive, and must not be used.
        (json!({"sha256": ""}), "'sha256' must hold"),
        (json!({"sha256": "0".repeat(63)}), "'sha256' must hold"),
        (json!({"sha256": "0".repeat(64)}), "is none of those"),
        (json!({"version": ""}), "must be exact"),
        (json!({"version": "latest"}), "must be exact"),
        (json!({"version": "1.2.3$(touch ran)"}), "must be exact"),
        (json!({"version": "99.0.0"}), "cannot download"),
        (json!({"url": with_password}), "cannot download"),
        (json!({"url": ""}), "URL must be given"),
        (json!({"url": "--help"}), "URL must be given"),
    ] {
        agent.assert_fails(LINUX.uname, &changes, words);
    }
    agent.assert_fails("Linux riscv64", &json!({}), "no release is built for Linux riscv64");
    agent.assert_fails(PLATFORMS[4].uname, &json!({"sha256": "0".repeat(64)}), "is none of those");

    let pinned = agent.inputs(&json!({}));
    agent.workspace.pack(LINUX.target, &format!("touch \"$HOME/ran\"; echo keelgate {VERSION}"));
    agent.assert_fails(LINUX.uname, &pinned, "is none of those");
    agent.workspace.pack(LINUX.target, "echo keelgate 0.0.1");
    agent.assert_fails(LINUX.uname, &json!({}), "of another version");
}

#[test]
fn a_job_that_pins_nothing_keeps_its_own_keelgate() {
    let agent = Agent::new();
    let outcome = agent.install(System::GitHub, "Linux riscv64", &json!({"action_repository": "acme/keelgate"}));
    assert_eq!((outcome.step.code, outcome.added_path, outcome.kubeconfig), (Some(0), None, None));
    assert_eq!(agent.install(System::GitHub, LINUX.uname, &json!({"mode": "install"})).step.code, Some(2));

    // Azure loads install.yml only under this condition, so a copy of the other templates alone still works.
    let names = ["version", "sha256", "downloadUrl"];
    let condition = format!("${{{{ if or({}) }}}}", names.map(|name| format!("ne(parameters.{name}, '')")).join(", "));
    let [scope, review] = ["scope", "review"].map(|name| read_yaml(&format!("deploy/azure-pipelines/{name}.yml")));
    let before_scope = &scope["steps"][0]["${{ if eq(parameters.mode, 'scope') }}"][0];
    for (first, mode) in [(before_scope, json!("scope")), (&review["steps"][0], Value::Null)] {
        let step = &first[&condition][0];
        assert_eq!((&step["template"], &step["parameters"]["mode"]), (&json!("install.yml"), &mode));
        for name in names {
            assert_eq!(step["parameters"][name], format!("${{{{ parameters.{name} }}}}"));
        }
    }
}

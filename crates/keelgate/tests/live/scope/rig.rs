//! An agent: a folder, a kubeconfig, and the programs on its PATH.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use keelgate_lab::{ADMIN, Cluster, Finished, Kubeconfig, Scratch, clean_command, generate, program, run, tools};
use serde_json::{Value, json};

use crate::support::repository;

pub(super) const HELMS: [&str; 2] = ["helm3", "helm4"];
/// A user with no rights until a test gives some.
pub(super) const PIPELINE: &str = "pipeline";

pub(super) struct Agent {
    pub(super) scratch: Scratch,
    helm: &'static str,
}

/// One cluster for all the tests that run at the same time, with a new namespace that holds the Secret `db`.
pub(super) fn cluster_with(namespace: &str) -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    let start = || Arc::new(Cluster::builder().user(PIPELINE, &[]).workloads().audit_log().start());
    let cluster = running.upgrade().unwrap_or_else(start);
    *running = Arc::downgrade(&cluster);
    drop(running);
    cluster.admin().create_all(&[generate::namespace(namespace), secret(namespace, "db")]);
    cluster
}

pub(super) fn secret(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "stringData": {"unrelated": "x"}})
}

impl Agent {
    pub(super) fn new(kubeconfig: &Kubeconfig, helm: &'static str) -> Self {
        let scratch = Scratch::default();
        scratch.write(".kube/config", kubeconfig.to_json().to_string());
        ["bin", "tmp"].iter().for_each(|folder| std::fs::create_dir(scratch.path(folder)).unwrap());
        symlink(env!("CARGO_BIN_EXE_keelgate"), scratch.path("bin/keelgate")).unwrap();
        symlink(program("kubectl"), scratch.path("bin/kubectl")).unwrap();
        symlink(tools(&format!("{helm}/bin/helm")), scratch.path("bin/helm")).unwrap();
        symlink(repository("tests/charts/shop"), scratch.path("shop")).unwrap();
        Self { scratch, helm }
    }

    pub(super) fn of_admin(cluster: &Cluster, helm: &'static str) -> Self {
        Self::new(&cluster.kubeconfig(ADMIN), helm)
    }

    /// An agent whose cluster is never asked.
    pub(super) fn alone() -> Self {
        Self::new(&Kubeconfig::new("http://127.0.0.1:1").token("real-credential"), "helm4")
    }

    /// With no terminal, as on an agent.
    pub(super) fn command(&self, script: &str) -> Command {
        let mut command = clean_command("setsid", self.scratch.root());
        command.args(["bash", "-ec", script]).env("TMPDIR", self.scratch.path("tmp"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.scratch.path("bin").display()));
        command
    }

    pub(super) fn sh(&self, script: &str) -> Finished {
        run(&mut self.command(script))
    }

    /// Runs a script in the scope that `start-ci` has started.
    pub(super) fn inside(&self, script: &str) -> Finished {
        self.sh(&format!("eval \"$(keelgate scope env)\"; {script}"))
    }

    #[track_caller]
    pub(super) fn assert_refused(&self, script: &str, words: &str) {
        let done = self.inside(script);
        assert!(done.code == Some(1) && done.stderr.contains(words), "{}: {script}: {done:?}", self.helm);
    }

    pub(super) fn scope_folders(&self) -> usize {
        let names = std::fs::read_dir(self.scratch.path("tmp")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with("keelgate")).count()
    }
}

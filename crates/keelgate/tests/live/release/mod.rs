//! What `scripts/release` packs, and the pipeline steps that install it.

mod installer;
mod packages;

use std::fs;
use std::process::Command;

use keelgate_lab::{Finished, Scratch, clean_command, run, tools};
use serde_json::Value;

use crate::support::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const REPOSITORY_URL: &str = "https://git.example/acme/keelgate";

/// A platform, as each program names it.
struct Platform {
    target: &'static str,
    uname: &'static str,
    go: (&'static str, &'static str),
    pip: &'static [&'static str],
}

const PLATFORMS: [Platform; 5] = [
    Platform {
        target: "x86_64-unknown-linux-gnu",
        uname: "Linux x86_64",
        go: ("linux", "amd64"),
        pip: &["manylinux2014_x86_64", "musllinux_1_1_x86_64"],
    },
    Platform {
        target: "aarch64-unknown-linux-gnu",
        uname: "Linux aarch64",
        go: ("linux", "arm64"),
        pip: &["manylinux_2_17_aarch64"],
    },
    Platform {
        target: "x86_64-apple-darwin",
        uname: "Darwin x86_64",
        go: ("darwin", "amd64"),
        pip: &["macosx_13_0_x86_64"],
    },
    Platform {
        target: "aarch64-apple-darwin",
        uname: "Darwin arm64",
        go: ("darwin", "arm64"),
        pip: &["macosx_15_0_arm64"],
    },
    Platform {
        target: "x86_64-pc-windows-msvc",
        uname: "MINGW64_NT-10.0-26100 x86_64",
        go: ("windows", "amd64"),
        pip: &["win_amd64"],
    },
];

/// A folder in which shell lines are run, with `release` and the programs that it needs on the PATH.
struct Workspace(Scratch);

impl Workspace {
    fn new() -> Self {
        Self(Scratch::default())
    }

    /// With an archive for each platform in `dist`. Its program is a script that leaves its target in `$HOME/ran`.
    fn with_archives() -> Self {
        let workspace = Self::new();
        for Platform { target, .. } in PLATFORMS {
            workspace.pack(target, &format!("echo {target} >\"$HOME/ran\"; echo keelgate {VERSION}"));
        }
        workspace
    }

    fn pack(&self, target: &str, script: &str) {
        self.0.write("program", format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("release archive dist --binary program --target {target}")).success();
    }

    fn command(&self, script: &str) -> Command {
        let [own, scripts, python, helm] =
            [self.0.path("bin"), repository("scripts"), tools("python/bin"), tools("helm3/bin")];
        let path = [own, scripts, python, helm, "/usr/bin".into(), "/bin".into()];
        let mut command = clean_command("/bin/bash", self.0.root());
        command.args(["-c", script]).env("PATH", std::env::join_paths(path).unwrap());
        command
    }

    fn sh(&self, script: &str) -> Finished {
        run(&mut self.command(&format!("set -eo pipefail; {script}")))
    }

    #[track_caller]
    fn assert_refused(&self, script: &str, words: &str) {
        let done = self.sh(script);
        assert!(done.code == Some(1) && done.stderr.contains(words), "{script}: {done:?}");
    }
}

fn read_yaml(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(repository(path)).unwrap()).unwrap()
}

//! Single sign-on and pipelines' tokens. Every issuer here is on loopback.

mod builds;
mod checks;
mod people;
mod pipelines;
mod provider;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use keelgate_lab::{Client, Process, Scratch, wait_for};
use percent_encoding::percent_decode_str;

/// A run that waits for a person.
struct Waiting {
    process: Process,
    /// Where it sends them.
    url: String,
}

impl Waiting {
    fn start(command: &mut Command, scratch: &Scratch) -> Self {
        let mut process = Process::spawn(command.env("BROWSER", "true"), scratch.path("login.log"));
        let url = process.wait_until(|process| {
            let log = process.log();
            Some(log.split_once("log in at ")?.1.split_once([' ', '\n'])?.0.to_owned())
        });
        Self { url: url.unwrap_or_else(|log| panic!("no login began:\n{log}")), process }
    }

    fn parameter(&self, name: &str) -> String {
        let value = self.url.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        percent_decode_str(value.unwrap()).decode_utf8().unwrap().into_owned()
    }

    /// The status with which a call to the redirect URL is answered.
    fn call_back(&self, query: &str) -> u16 {
        let client = Client::plain(self.parameter("redirect_uri").trim_end_matches("/callback"));
        client.send("GET", &format!("/callback?{query}"), "").unwrap().status
    }

    /// The exit code, and both outputs.
    fn finish(mut self) -> (i32, String) {
        (wait_for("the login's end", || self.process.status()).code().unwrap(), self.process.log())
    }
}

fn cache_files(home: &Scratch) -> Vec<PathBuf> {
    let files = fs::read_dir(home.path(".cache/keelgate/logins")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect()
}

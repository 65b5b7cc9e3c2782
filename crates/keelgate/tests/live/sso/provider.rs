//! A real provider, with a gateway that trusts it and a person who signs in there.

use std::os::unix::fs::symlink;
use std::process::Command;

use keelgate_lab::{
    Browser, Ca, Client, Cluster, Port, Process, Protocol, Scratch, clean_command, json_lines, program, tools, wait_for,
};
use serde_json::{Value, json};

use crate::gateway::rig::ACCOUNT;
use crate::oidc::configuration;
use crate::support::served::{Served, Setup, write_certificate};

/// npm's `oidc-provider`.
pub(super) struct Provider {
    pub(super) url: String,
    ca: Ca,
    pub(super) scratch: Scratch,
    _process: Process,
}

impl Provider {
    pub(super) fn start() -> Self {
        let (scratch, ca, port) = (Scratch::default(), Ca::default(), Port::reserve());
        let url = format!("https://{}", port.address());
        write_certificate(&scratch, &ca.server());
        scratch.write("ca.crt", ca.pem());
        symlink(tools("sso/node_modules"), scratch.path("node_modules")).unwrap();
        let mut command = clean_command(tools("sso/bin/node"), scratch.root());
        command.arg(scratch.write("provider.mjs", include_str!("provider.mjs"))).env("ISSUER", &url);
        let mut process = Process::spawn(&mut command, scratch.path("provider.log"));
        process.wait_until(|process| process.log().contains("listening").then_some(())).unwrap();
        Self { url, ca, scratch, _process: process }
    }

    pub(super) fn grants(&self) -> Vec<Value> {
        json_lines(&self.scratch.read("grants.jsonl"))
    }

    /// Waits until the gateway takes the first token to have expired.
    pub(super) fn await_expiry(&self, gateway: &Served, url: &str) {
        let first = self.grants()[0]["id_token"].as_str().unwrap().to_owned();
        let holder = Client::https(url, &gateway.ca, None, Protocol::Http1).with_token(&first);
        wait_for("the token's expiry", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            (holder.send("GET", "/version", "").unwrap().status == 401).then_some(())
        });
    }

    /// The gateway, and its URL.
    pub(super) fn gateway(&self, cluster: &Cluster) -> (Served, String) {
        let mut setup = Setup::new();
        let issuer = json!({"url": self.url, "audiences": ["keelgate"], "certificateAuthority": self.ca.pem()});
        let mappings =
            json!({"username": {"claim": "email", "prefix": ""}, "groups": {"claim": "groups", "prefix": ""}});
        let authentication = configuration(&[json!({"issuer": issuer, "claimMappings": mappings})]);
        let Setup { scratch, config, ca, .. } = &mut setup;
        scratch.write("ca.crt", ca.pem());
        config["authentication"]["configFile"] = json!(scratch.write("authn.yaml", authentication));
        config["audit"] = json!({"path": "audit.jsonl"});
        config["gateway"] = json!({
            "listen": "127.0.0.1:0",
            "tls": config["webhook"]["tls"],
            "upstream": {"kubeconfigFile": cluster.kubeconfig(ACCOUNT).write(scratch, "upstream")},
            "login": {"issuer": self.url, "clientID": "keelgate", "scopes": ["groups"]},
        });
        let served = setup.start();
        let url = format!("https://{}", served.address("gateway"));
        (served, url)
    }
}

/// Goes through the provider's pages, whichever of them it shows.
pub(super) fn sign_in(browser: &Browser, url: &str, name: &str) {
    browser.visit(url);
    let step = format!(
        "(() => {{
            if (/Close this tab|Sign-in Success/.test(document.body?.innerText)) return true;
            const form = document.querySelector('button[type=submit]')?.form;
            if (document.readyState !== 'complete' || !form || window.isSent) return false;
            if (form.elements.login) [form.elements.login.value, form.elements.password.value] = ['{name}', 'any'];
            window.isSent = true;
            setTimeout(() => form.submit());
            return false;
        }})()"
    );
    wait_for("the last page", || (browser.evaluate(&step) == true).then_some(()));
}

pub(super) fn kubectl(home: &Scratch, words: &str) -> Command {
    let mut command = clean_command(program("kubectl"), home.root());
    command.args(words.split(' '));
    command
}

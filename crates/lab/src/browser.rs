//! Headless Chromium, driven over WebDriver.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::client::Client;
use crate::port::Port;
use crate::process::{Process, clean_command};
use crate::scratch::Scratch;

/// Without most of these, Chromium calls its maker's servers as it starts.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];
/// WebDriver's name for the field that holds an element's ID.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// One window with an empty profile, in which no host name resolves.
pub struct Browser {
    session: Client,
    _driver: Process,
    _scratch: Scratch,
    _port: Port,
}

impl Browser {
    /// For [`Self::press`].
    pub const TAB: &str = "\u{e004}";
    /// For [`Self::press`].
    pub const ENTER: &str = "\u{e007}";
    /// For [`Self::press`].
    pub const ESCAPE: &str = "\u{e00c}";
    /// For [`Self::press`].
    pub const LEFT: &str = "\u{e012}";
    /// For [`Self::press`].
    pub const RIGHT: &str = "\u{e014}";
    /// For [`Self::press`].
    pub const DOWN: &str = "\u{e015}";

    /// Starts the `chromium` and `chromedriver` of the PATH.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// The same, but it reaches 127.0.0.1 and takes any certificate there.
    pub fn for_loopback() -> Self {
        // Of a repeated flag, the last counts.
        Self::with(&["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--ignore-certificate-errors"])
    }

    fn with(more_flags: &[&str]) -> Self {
        let (scratch, port) = (Scratch::default(), Port::reserve());
        let mut command = clean_command(on_path("chromedriver"), scratch.root());
        command.arg(format!("--port={}", port.address().port()));
        let mut driver = Process::spawn(&mut command, scratch.path("chromedriver.log"));
        let origin = format!("http://{}", port.address());
        let client = Client::plain(&origin);
        driver.wait_until(|_| client.send("GET", "/status", "").ok()).unwrap_or_else(|log| panic!("no driver:\n{log}"));

        let mut flags = FLAGS.map(str::to_owned).to_vec();
        flags.extend(more_flags.iter().map(|&flag| flag.to_owned()));
        flags.push(format!("--user-data-dir={}", scratch.path("profile").display()));
        // Over a pipe, the browser ends when its driver does.
        flags.push("--remote-debugging-pipe".into());
        // Chromium refuses to start its sandbox as root. What this process has just made is owned by its user.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&std::fs::metadata(scratch.root()).expect("look at a folder")) == 0 {
            flags.push("--no-sandbox".into());
        }
        let wanted = json!({
            "goog:chromeOptions": {"binary": on_path("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        });
        let reply = client.post("/session", &json!({"capabilities": {"alwaysMatch": wanted}})).json();
        let id = reply["value"]["sessionId"].as_str().expect("a session has an ID");
        Self {
            session: Client::plain(&format!("{origin}/session/{id}")),
            _driver: driver,
            _scratch: scratch,
            _port: port,
        }
    }

    /// Loads a file, and forgets what was logged before.
    pub fn open(&self, file: &Path) {
        self.call("/url", &json!({"url": "about:blank"}));
        self.console();
        self.requests();
        self.call("/url", &json!({"url": format!("file://{}", file.display())}));
    }

    /// Loads a page.
    pub fn visit(&self, url: &str) {
        self.call("/url", &json!({"url": url}));
    }

    /// The value of a JavaScript expression, which the page's own policy does not restrict.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that a CSS selector finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!("[...document.querySelectorAll({})].map((it) => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&texts)).expect("a list of texts")
    }

    /// Clicks the first element that a CSS selector finds.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.click_found("css selector", selector);
    }

    /// Chooses the option with this text, which has no `"`.
    #[track_caller]
    pub fn choose(&self, option: &str) {
        self.click_found("xpath", &format!("//option[. = \"{option}\"]"));
    }

    /// Presses a key for each character.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.call("/actions", &json!({"actions": [keyboard]}));
    }

    /// Sets the size of the page's window.
    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &metrics);
    }

    /// Sets the medium, `screen` or `print`, and the colours that the system prefers, `light` or `dark`.
    pub fn emulate(&self, medium: &str, colours: &str) {
        let features = [json!({"name": "prefers-color-scheme", "value": colours})];
        self.devtools("Emulation.setEmulatedMedia", &json!({"media": medium, "features": features}));
    }

    /// Prints the page, to nowhere.
    pub fn print(&self) {
        self.devtools("Page.printToPDF", &json!({}));
    }

    /// Presses the Back button.
    pub fn back(&self) {
        self.call("/back", &json!({}));
    }

    /// What reached the console since the last call: exceptions and violations of the page's policy too.
    pub fn console(&self) -> Vec<String> {
        self.log("browser")
    }

    /// The URLs that were asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let requested = |entry: String| {
            let event = serde_json::from_str::<Value>(&entry).expect("an event is JSON")["message"].take();
            let url = event["params"]["request"]["url"].as_str()?;
            (event["method"] == "Network.requestWillBeSent").then(|| url.to_owned())
        };
        self.log("performance").into_iter().filter_map(requested).collect()
    }

    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.call("/se/log", &json!({"type": kind}));
        let messages = entries.as_array().expect("a log is a list").iter().map(|entry| entry["message"].as_str());
        messages.map(|message| message.expect("an entry has a message").to_owned()).collect()
    }

    #[track_caller]
    fn click_found(&self, using: &str, value: &str) {
        let found = self.call("/element", &json!({"using": using, "value": value}));
        self.call(&format!("/element/{}/click", found[ELEMENT].as_str().expect("an element has an ID")), &json!({}));
    }

    fn devtools(&self, command: &str, parameters: &Value) {
        self.call("/goog/cdp/execute", &json!({"cmd": command, "params": parameters}));
    }

    #[track_caller]
    fn call(&self, path: &str, body: &Value) -> Value {
        self.session.post(path, body).json()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It fails only if the driver has gone, and the browser with it.
        let _ = self.session.send("DELETE", "", "");
    }
}

fn on_path(name: &str) -> PathBuf {
    let found =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|it| it.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on the PATH: on Debian, install chromium and chromium-driver"))
}

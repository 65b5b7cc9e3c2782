//! `keelgate report`, as Chromium shows it.

mod agreement;
mod appearance;
mod changes;
mod content;
mod file;
mod hostile;
mod keyboard;
mod links;
mod overlap;
mod review;

use std::ops::Deref;
use std::path::PathBuf;

use keelgate_lab::{Browser, Scratch, run};
use serde_json::json;

use crate::support::cli::keelgate;
use crate::support::repository;

const ACME_LOGS: &str = "s3:GetObject on s3://logs/audit/tenant=acme/";

/// Lets globex's service account start pods beside acme's.
const INTRUSION: &str = "---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: neighbour, namespace: acme}
roleRef: {kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, namespace: globex, name: app}]
";

/// Binds so many users to `edit` in acme.
fn crowd(count: usize) -> String {
    let subjects: Vec<String> = (1..=count).map(|number| format!("{{kind: User, name: user-{number}}}")).collect();
    INTRUSION.replace("{kind: ServiceAccount, namespace: globex, name: app}", &subjects.join(", "))
}

/// Puts a remote webhook before the example's Policy and RBAC.
const REMOTE_CHAIN: &str = "---
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: opa
  webhook:
    timeout: 2s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: NoOpinion
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: /opa}
    matchConditions: [{expression: \"'deployers' in request.groups\"}]
- {type: RBAC, name: rbac}
";

/// Writes the report of `examples/reach` and some more documents, and gives it with what was said on stderr.
fn write_report(scratch: &Scratch, documents: &str, flags: &[&str]) -> (PathBuf, String) {
    scratch.write("more.yaml", format!("# More\n{documents}"));
    let mut command = keelgate(scratch);
    command.args(["report", "--out", "report.html", "-f"]).arg(repository("examples/reach"));
    let finished = run(command.args(["-f", "more.yaml"]).args(flags));
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(0), ""), "{}", finished.stderr);
    (scratch.path("report.html"), finished.stderr)
}

/// A report in a browser.
struct Page {
    browser: Browser,
    file: PathBuf,
    scratch: Scratch,
}

impl Page {
    fn of(documents: &str, flags: &[&str]) -> Self {
        let scratch = Scratch::default();
        let (file, _) = write_report(&scratch, documents, flags);
        Self::load(file, scratch)
    }

    fn load(file: PathBuf, scratch: Scratch) -> Self {
        let browser = Browser::start();
        browser.resize(1360, 900);
        browser.open(&file);
        Self { browser, file, scratch }
    }

    #[track_caller]
    fn assert_shows(&self, selector: &str, wanted: &str) {
        let texts = self.texts(selector);
        assert!(texts.iter().any(|text| text.contains(wanted)), "no {selector} has {wanted:?}: {texts:#?}");
    }

    /// Nothing reached the console, and nothing but the page itself was loaded.
    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!(self.console(), [""; 0]);
        assert_eq!(self.requests(), [format!("file://{}", self.file.display())]);
    }

    /// Follows a link to a view.
    fn go(&self, view: &str, choices: &[(&str, &str)]) {
        // The number makes it a change even where the view is the same.
        let query = format!("new URLSearchParams({}) + '&n=' + Math.random()", json!(choices));
        self.after(&format!("location.hash = {} + {query}", json!(format!("#/{view}?"))));
    }

    /// Runs a statement that changes the address, and waits for the view.
    fn after(&self, statement: &str) {
        let changed = "addEventListener('hashchange', () => setTimeout(done), {once: true})";
        self.evaluate(&format!("new Promise((done) => {{ {changed}; {statement}; }})"));
    }

    /// Lets the page react to a click that changes the address.
    fn settle(&self) {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }

    /// The driver alone would leave the element at the window's edge, where the header may lie over it.
    #[track_caller]
    fn click(&self, selector: &str) {
        self.evaluate(&format!("document.querySelector({}).scrollIntoView({{block: 'center'}})", json!(selector)));
        self.browser.click(selector);
    }

    fn follow(&self, selector: &str) {
        self.click(selector);
        self.settle();
    }

    fn pick(&self, option: &str) {
        self.choose(option);
        self.settle();
    }

    /// Lays the view out as for paper.
    fn unfold(&self) {
        self.evaluate("dispatchEvent(new Event('beforeprint'))");
        self.evaluate("addEventListener('hashchange', () => dispatchEvent(new Event('afterprint')), {once: true})");
    }

    #[track_caller]
    fn is_in_window(&self, selector: &str) -> bool {
        let edges = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
        let test =
            "(it) => it.top >= -1 && it.left >= -1 && it.bottom <= innerHeight + 1 && it.right <= innerWidth + 1";
        self.evaluate(&format!("({test})({edges})")) == true
    }

    fn search(&self, query: &str) {
        self.press(&format!("/{query}"));
    }
}

impl Deref for Page {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

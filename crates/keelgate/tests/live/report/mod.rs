//! `keelgate report`, as Chromium shows it.

mod appearance;
mod content;
mod file;
mod hostile;
mod keyboard;

use std::ops::Deref;
use std::path::PathBuf;

use keelgate_lab::{Browser, Scratch, run};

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
    _scratch: Scratch,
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
        Self { browser, file, _scratch: scratch }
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

//! The variables that point Helm and kubectl at a scope.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use keelgate_files::variable;

use crate::error::ScopeError;
use crate::folder::Place;

/// Names the scope's folder, for `env` and `stop`.
pub const SCOPE_VARIABLE: &str = "KEELGATE_SCOPE";

/// Holds what a scope's variables have replaced.
const REPLACED_VARIABLE: &str = "KEELGATE_SCOPE_REPLACED";

/// A kubeconfig that cannot be read or created. With one that is merely missing, kubectl would try `localhost:8080`.
const NO_KUBECONFIG: &str = keelgate_files::system::NOWHERE;

/// Each of these wins over the kubeconfig, or is what a client falls back on once that is gone.
const CLEARED: [&str; 9] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
    "KUBERNETES_SERVICE_HOST",
];

/// Names with their values. An empty value clears the variable.
pub type Variables = Vec<(String, String)>;

pub(crate) fn variables(place: &Place, namespace: &str) -> Variables {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let set = [
        (SCOPE_VARIABLE, text(place.path())),
        ("KUBECONFIG", text(&place.kubeconfig())),
        // Discovery is cached by port, so each scope would leave a new folder in the user's own cache.
        ("KUBECACHEDIR", text(&place.path().join("cache"))),
        ("HELM_NAMESPACE", namespace.to_owned()),
    ];
    let cleared = CLEARED.map(|name| (name, String::new()));
    set.into_iter().chain(cleared).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Refuses a `KUBECONFIG` that an earlier scope has left behind, which could only give a puzzling error.
pub fn check_kubeconfig() -> Result<(), ScopeError> {
    let Some(kubeconfig) = variable("KUBECONFIG") else { return Ok(()) };
    let former = variable(SCOPE_VARIABLE).and_then(|path| Place::at(Path::new(&path)).ok());
    if former.is_some_and(|place| !place.is_alive() && place.kubeconfig() == *kubeconfig) {
        return Err(ScopeError::StaleKubeconfig);
    }
    if kubeconfig == NO_KUBECONFIG { Err(ScopeError::NoKubeconfig) } else { Ok(()) }
}

/// Leaves Helm and kubectl no cluster to reach.
pub fn without_credentials() -> Variables {
    let cleared = CLEARED.map(|name| (name.to_owned(), String::new()));
    [("KUBECONFIG".to_owned(), NO_KUBECONFIG.to_owned())].into_iter().chain(cleared).collect()
}

/// Clears what an earlier scope saved with [`save_replaced`], so that `stop` restores no credentials.
pub fn forget_replaced() -> Variables {
    std::env::var_os(REPLACED_VARIABLE).map(|_| (REPLACED_VARIABLE.to_owned(), String::new())).into_iter().collect()
}

/// Saves the current values of `variables` in one more variable, so that `stop` can restore them even after the time
/// limit. Nothing is saved if `HELM_KUBETOKEN` is set: a token must not be written down, and the rest without it would
/// be another identity.
pub fn save_replaced(variables: &Variables) -> Variables {
    let current = |name: &str| (name.to_owned(), std::env::var(name).unwrap_or_default());
    let names = variables.iter().map(|(name, _)| name.as_str()).chain([REPLACED_VARIABLE]);
    let replaced: Variables = names.filter(|_| current("HELM_KUBETOKEN").1.is_empty()).map(current).collect();
    // In base64, since Azure DevOps would expand a `$(NAME)` within it.
    vec![(REPLACED_VARIABLE.into(), BASE64_STANDARD.encode(serde_json::json!(replaced).to_string()))]
}

/// What [`save_replaced`] kept, of the variables that a scope sets.
pub fn replaced_variables(place: &Place) -> Variables {
    let read = || {
        serde_json::from_slice::<Variables>(&BASE64_STANDARD.decode(std::env::var(REPLACED_VARIABLE).ok()?).ok()?).ok()
    };
    let own = variables(place, "");
    let is_own = |(name, _): &(String, String)| name == REPLACED_VARIABLE || own.iter().any(|(known, _)| known == name);
    read().into_iter().flatten().filter(is_own).collect()
}

/// Lines for a POSIX shell to `eval`.
pub fn shell_lines(variables: &Variables) -> String {
    let line = |(name, value): &(String, String)| match value.as_str() {
        "" => format!("unset {name}\n"),
        value => format!("export {name}={}\n", shlex::try_quote(value).unwrap_or_default()),
    };
    variables.iter().map(line).collect()
}

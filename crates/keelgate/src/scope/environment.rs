//! The variables that point Helm and kubectl at a scope.

use std::path::Path;

use super::folder::Place;

/// Names the scope's folder, for `env` and `stop`.
pub(crate) const SCOPE_VARIABLE: &str = "KEELGATE_SCOPE";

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
pub(crate) type Variables = Vec<(String, String)>;

pub(super) fn variables(place: &Place, namespace: &str) -> Variables {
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

/// What `variables` replace, to be put back by `stop`. Nothing if that holds a token: it is not written down, and the
/// rest without it would be another identity.
pub(super) fn replaced(variables: &Variables) -> Variables {
    let current = |name: &str| std::env::var(name).unwrap_or_default();
    let restored = variables.iter().filter(|_| current("HELM_KUBETOKEN").is_empty());
    restored.map(|(name, _)| (name.clone(), current(name))).collect()
}

/// Lines for a POSIX shell to `eval`.
pub(crate) fn shell_lines(variables: &Variables) -> String {
    let line = |(name, value): &(String, String)| match value.as_str() {
        "" => format!("unset {name}\n"),
        value => format!("export {name}={}\n", shlex::try_quote(value).unwrap_or_default()),
    };
    variables.iter().map(line).collect()
}

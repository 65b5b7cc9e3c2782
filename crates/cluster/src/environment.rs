//! Where the kubeconfigs are.

use std::path::PathBuf;

/// The files that `KUBECONFIG` lists, in order.
pub(crate) fn listed_files() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The files that kubectl reads without `--kubeconfig`.
pub(crate) fn default_files() -> Vec<PathBuf> {
    if std::env::var_os("KUBECONFIG").is_some_and(|listed| !listed.is_empty()) {
        return listed_files();
    }
    let folder = crate::system::home().unwrap_or_default().join(".kube");
    // kubectl copies a file with the old name to the new one. Reading it in place has the same effect.
    let [new, old] = ["config", ".kubeconfig"].map(|name| folder.join(name));
    vec![if !new.exists() && old.exists() { old } else { new }]
}

//! Finds a checkout's root and its remotes by reading `.git`, without running git.

use std::fs;
use std::path::{Path, PathBuf};

/// The top of the checkout that holds a folder.
pub(super) fn top(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned)
}

/// The URLs of a checkout's remotes, each as [`identity`] gives it.
pub(super) fn remotes(top: &Path) -> Vec<String> {
    // A clone of a local folder does not say where the repository is published.
    settings(top, "url")
        .iter()
        .filter(|url| url.contains(':') && !url.starts_with("file:"))
        .map(|it| identity(it))
        .collect()
}

/// Whether git may have written each link of a checkout as a file that holds the link's target.
pub(super) fn lacks_links(top: &Path) -> bool {
    cfg!(windows) || settings(top, "symlinks").iter().any(|value| value == "false")
}

/// Whether a file is what such a checkout makes of a link: nothing but a relative path that leads somewhere.
pub(super) fn is_link_as_text(path: &Path) -> bool {
    const MAX_TARGET_BYTES: u64 = 1024;
    let is_small = path.metadata().is_ok_and(|it| it.is_file() && (1..=MAX_TARGET_BYTES).contains(&it.len()));
    let target = is_small.then(|| fs::read_to_string(path).ok()).flatten();
    // Windows would drop a space at a name's end, and would ask a host about a path that starts with two slashes.
    let is_path = |text: &String| text.trim() == text && !text.contains([':', '\n']) && !Path::new(text).has_root();
    target.filter(is_path).is_some_and(|target| path.with_file_name(target).exists())
}

/// Each value of a key in the checkout's own settings, in whichever section.
fn settings(top: &Path, key: &str) -> Vec<String> {
    let mut folder = top.join(".git");
    // In a linked work tree `.git` is a file that leads to the real folder, whose `commondir` leads to the settings.
    if let Some(linked) = fs::read_to_string(&folder).ok().as_deref().and_then(|it| it.strip_prefix("gitdir:")) {
        folder = top.join(linked.trim());
    }
    if let Ok(common) = fs::read_to_string(folder.join("commondir")) {
        folder = folder.join(common.trim());
    }
    let settings = fs::read_to_string(folder.join("config")).unwrap_or_default();
    let entries = settings.lines().filter_map(|line| line.split_once('='));
    entries.filter(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned()).collect()
}

/// Normalises a URL to its host and path, so that its HTTPS and SSH forms compare equal. Credentials are dropped.
pub(super) fn identity(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').or(url.split_once('/')).unwrap_or((&url, "")),
    };
    let host = host.rsplit('@').next().and_then(|it| it.split(':').next()).unwrap_or_default();
    let path = path.split('?').next().unwrap_or_default().trim_matches('/').trim_end_matches(".git");
    // Azure DevOps has another host and path for SSH.
    let path = if host == "ssh.dev.azure.com" { path.trim_start_matches("v3/") } else { path };
    format!("{}/{}", host.trim_start_matches("ssh."), path.replace("/_git/", "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_repository_is_the_same() {
        let urls = [
            "https://u:secret@Git.example/acme/ops.git/",
            "ssh://git@git.example:22/acme/ops",
            "git@git.example:acme/ops.git",
        ];
        assert_eq!(urls.map(identity), ["git.example/acme/ops"; 3]);
        assert_eq!(
            identity("git@ssh.dev.azure.com:v3/acme/p/ops"),
            identity("https://acme@dev.azure.com/acme/p/_git/ops")
        );
    }
}

//! From a kubeconfig's text to its entries.
//!
//! As in client-go, only the first document counts, unknown fields are ignored, and a known field of the wrong type
//! spoils the file even in an entry that is not used.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use keelgate_document::{Field, Node, Problem, Reader, Repeats, with_first_document};
use serde_json::Value;

use super::{ClusterEntry, ContextEntry, Exec, FileOrData, Impersonation, Kubeconfig, Provider, UserEntry};
use crate::encoding::base64;

const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub(super) fn kubeconfig(path: &Path, text: &str) -> Result<Kubeconfig, Problem> {
    let reader = Reader::new(&path.display().to_string());
    let file = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let read = |root: Option<&Node>| root.map(|root| document(&reader.root(root, Repeats::LastWins), &file));
    let kubeconfig = with_first_document(reader.file(), text, read)?.unwrap_or_default();
    match reader.finish().0.into_iter().next() {
        // The suggested fix can quote the value, and that may be a password.
        Some(problem) => Err(Problem { fix: None, ..problem }),
        None => Ok(kubeconfig),
    }
}

fn document(root: &Field, file: &Path) -> Kubeconfig {
    root.expect_map();
    for (key, wanted) in [("apiVersion", "v1"), ("kind", "Config")] {
        let field = root.get(key);
        if field.text().is_some_and(|found| !found.is_empty() && found != wanted) {
            field.refuse(format_args!("must be {wanted} in a kubeconfig"), "");
        }
    }
    let preferences = root.get("preferences");
    preferences.expect_map();
    preferences.get("colors").boolean();
    extensions(&preferences);
    extensions(root);
    Kubeconfig {
        current_context: text(root, "current-context"),
        contexts: named(&root.get("contexts"), "context", |entry, _| context(entry)),
        clusters: named(&root.get("clusters"), "cluster", |entry, _| cluster(entry, file)),
        users: named(&root.get("users"), "user", |entry, name| user(entry, name, file)),
    }
}

/// Reads a list whose items have a `name`, and their content under `key`.
fn named<T>(list: &Field, key: &str, read: impl Fn(&Field, &str) -> T) -> BTreeMap<String, T> {
    let mut found = BTreeMap::new();
    for item in list.items() {
        item.expect_map();
        let name = text(&item, "name");
        let content = read(&item.get(key), &name);
        if found.insert(name.clone(), content).is_some() {
            item.refuse(format_args!("is a second {key} named {name:?}"), "");
        }
    }
    found
}

fn extensions(parent: &Field) -> BTreeMap<String, Value> {
    named(&parent.get("extensions"), "extension", |content, _| content.node().map(Node::to_json).unwrap_or_default())
}

fn context(entry: &Field) -> ContextEntry {
    entry.expect_map();
    entry.get("namespace").text();
    extensions(entry);
    ContextEntry { cluster: text(entry, "cluster"), user: text(entry, "user") }
}

fn cluster(entry: &Field, file: &Path) -> ClusterEntry {
    entry.expect_map();
    ClusterEntry {
        server: text(entry, "server"),
        tls_server_name: text(entry, "tls-server-name"),
        is_insecure: flag(entry, "insecure-skip-tls-verify"),
        authority: file_or_data(entry, "certificate-authority", file),
        proxy_url: text(entry, "proxy-url"),
        disables_compression: flag(entry, "disable-compression"),
        plugin_config: extensions(entry).remove(PLUGIN_EXTENSION).unwrap_or_default(),
    }
}

fn user(entry: &Field, name: &str, file: &Path) -> UserEntry {
    entry.expect_map();
    extensions(entry);
    let (provider, plugin) = (entry.get("auth-provider"), entry.get("exec"));
    provider.expect_map();
    UserEntry {
        certificate: file_or_data(entry, "client-certificate", file),
        key: file_or_data(entry, "client-key", file),
        token: text(entry, "token"),
        token_file: path(entry, "tokenFile", file),
        username: text(entry, "username"),
        password: text(entry, "password"),
        impersonation: Impersonation {
            user: text(entry, "as"),
            uid: text(entry, "as-uid"),
            groups: entry.get("as-groups").strings(),
            extra: mapping(&entry.get("as-user-extra"), |values| values.strings()),
        },
        provider: provider.is_set().then(|| Provider {
            name: text(&provider, "name"),
            config: mapping(&provider.get("config"), |value| value.text().unwrap_or_default().to_owned()),
            origin: (file.to_owned(), name.to_owned()),
        }),
        exec: plugin.is_set().then(|| exec(&plugin, file)),
    }
}

fn exec(entry: &Field, file: &Path) -> Exec {
    entry.expect_map();
    let (command, variables) = (text(entry, "command"), entry.get("env"));
    let variable = |item: Field| {
        item.expect_map();
        (text(&item, "name"), text(&item, "value"))
    };
    Exec {
        api_version: text(entry, "apiVersion"),
        command: if command.contains(std::path::MAIN_SEPARATOR) { beside(file, &command) } else { command.into() },
        arguments: entry.get("args").strings(),
        variables: variables.items().map(variable).collect(),
        install_hint: text(entry, "installHint"),
        provides_cluster_info: flag(entry, "provideClusterInfo"),
        interactive_mode: text(entry, "interactiveMode"),
    }
}

fn file_or_data(entry: &Field, field: &'static str, file: &Path) -> FileOrData {
    let key = format!("{field}-data");
    let data = entry.get(&key);
    let decoded = match data.node().map(Node::to_json) {
        // Go also takes bytes as a list of numbers, which is how some YAML libraries write them.
        Some(list @ Value::Array(_)) => serde_json::from_value(list).ok(),
        _ => base64(data.text().unwrap_or_default()),
    };
    if decoded.is_none() {
        data.refuse("is not base64", "");
    }
    FileOrData { field, file: path(entry, field, file), data: decoded.unwrap_or_default() }
}

fn mapping<T>(field: &Field, read: impl Fn(&Field) -> T) -> BTreeMap<String, T> {
    field.entries().map(|(key, _)| (key.to_owned(), read(&field.get(key)))).collect()
}

fn text(parent: &Field, key: &str) -> String {
    parent.get(key).text().unwrap_or_default().to_owned()
}

fn flag(parent: &Field, key: &str) -> bool {
    parent.get(key).boolean().unwrap_or_default()
}

fn path(parent: &Field, key: &str, file: &Path) -> Option<PathBuf> {
    parent.get(key).text().filter(|path| !path.is_empty()).map(|path| beside(file, path))
}

/// A relative path starts at the kubeconfig's folder. Go resolves its `..` in the text, without following links.
fn beside(file: &Path, path: &str) -> PathBuf {
    if Path::new(path).is_absolute() {
        return path.into();
    }
    let mut resolved = PathBuf::new();
    for part in file.with_file_name(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
    }
    resolved
}

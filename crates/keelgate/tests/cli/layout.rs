//! Keeps the crates and their folders in the layers that docs/architecture.md describes.
//!
//! Cargo refuses a circle among crates, but the compiler allows one among modules, so this reads the sources.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each name with the names that it uses directly.
type Graph = BTreeMap<String, BTreeSet<String>>;

const PURE: [&str; 8] = ["access", "analysis", "cel", "document", "iam", "oidc", "sets", "tenants"];

/// In `cel`, values, functions and evaluation are defined in terms of each other, as in any interpreter. In `analysis`,
/// the `Estate` holds what the lints and the access tests read for themselves.
const WITH_CIRCLES: [&str; 2] = ["analysis", "cel"];

#[test]
fn only_a_crates_system_module_calls_one_operating_system() {
    let marks = "std::os::|rustix::|nix::|sysinfo::|rlimit::|signal_hook::|signal::unix|windows_permissions";
    // A file's own tests stand at its end.
    let search = format!(
        "awk 'FNR == 1 {{t = 0}} /cfg\\(test\\)/ {{t = 1}} !t && $0 ~ marks {{print FILENAME}}' marks='{marks}'"
    );
    let line =
        format!("cd '{}' && find crates/*/src -name '*.rs' | xargs {search} | sort -u", crate::repository().display());
    let files = crate::Desk::new().run(&line).success();
    let (inside, outside): (Vec<_>, Vec<_>) = files.lines().partition(|file| file.contains("/src/system"));
    let outside: Vec<_> = outside.into_iter().filter(|file| !file.starts_with("crates/lab/")).collect();
    assert!(inside.len() > 5 && outside.is_empty(), "{outside:?}");
}

#[test]
fn the_server_does_not_depend_on_analysis() {
    let used = reachable(&dependencies(), "server");
    assert!(used.contains("document"), "the manifests were not understood: {used:?}");
    assert!(!used.contains("analysis"), "{used:?}");
}

#[test]
fn pure_crates_do_no_io_and_only_the_binary_parses_arguments() {
    let graph = dependencies();
    for name in PURE {
        let used = reachable(&graph, name);
        let is_impure =
            |used: &&String| *used == "tokio" || (graph.contains_key(*used) && !PURE.contains(&used.as_str()));
        assert_eq!(used.iter().find(is_impure), None, "{name} is to be pure");
    }
    let with_clap: Vec<_> = graph.keys().filter(|name| graph[*name].contains("clap") && *name != "lab").collect();
    assert_eq!(with_clap, ["keelgate"]);
}

#[test]
fn no_folder_is_part_of_a_circle_of_imports() {
    let mut found = Vec::new();
    for name in dependencies().keys().filter(|name| !WITH_CIRCLES.contains(&name.as_str())) {
        let source = crates().join(name).join("src");
        let graph = imports(&source);
        for folder in graph.keys().filter(|module| source.join(module).is_dir()) {
            let leads_back = |module: &&String| reachable(&graph, module).contains(folder);
            found.extend(
                graph[folder].iter().filter(leads_back).map(|module| format!("{name}: {folder} uses {module}")),
            );
        }
    }
    assert!(found.is_empty(), "each of these leads back to the folder:\n{}", found.join("\n"));
}

#[test]
fn imports_are_found_however_they_are_written() {
    let code =
        "use crate::{a, b::{C, D}};\n// crate::comment\nfn f() { crate::e::g(); super::super::h(); super::i(); }";
    assert_eq!(named_in_root(code, 2), ["a", "b", "e", "h"]);
}

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What each crate needs outside its tests. Our own crates go by their folders' names.
fn dependencies() -> Graph {
    let of_crate = |folder: PathBuf| {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        let section = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
        let names = section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split(['.', ' ']).next());
        (stem(&folder), names.map(|name| name.trim_start_matches("keelgate-").to_owned()).collect())
    };
    entries(&crates()).map(of_crate).collect()
}

/// The imports among the files and folders that stand directly in a crate's `src`.
fn imports(source: &Path) -> Graph {
    let root = ["lib.rs", "main.rs"].iter().find_map(|name| fs::read_to_string(source.join(name)).ok()).unwrap();
    let mut graph = Graph::new();
    for path in entries(source).filter(|path| !["lib", "main", "bin"].contains(&stem(path).as_str())) {
        let used = named_below(&path, 1).into_iter().map(|name| origin(&root, name));
        graph.entry(stem(&path)).or_default().extend(used.filter(|module| *module != stem(&path)));
    }
    graph
}

/// All that a file, or a folder's files, name in the crate's root. `depth` is how many modules down the path is.
fn named_below(path: &Path, depth: usize) -> Vec<String> {
    if path.is_dir() {
        return entries(path).flat_map(|it| named_below(&it, depth + usize::from(!it.ends_with("mod.rs")))).collect();
    }
    let is_code = path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs");
    let code = if is_code { fs::read_to_string(path).unwrap() } else { String::new() };
    // A module's own tests stand at its end or in `tests.rs`, and may use whatever they like.
    named_in_root(code.split("#[cfg(test)]\nmod tests {").next().unwrap(), depth)
}

/// The first name of each path that starts at the crate's root, by `crate::` or by enough of `super::`.
fn named_in_root(code: &str, depth: usize) -> Vec<String> {
    let code: Vec<&str> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n").replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_names).collect()
}

/// `a` of `a::b`, and both `a` and `c` of `{a::b, c}`.
fn first_names(path: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|it| is_in_word(*it)).collect::<String>();
    let Some(group) = path.strip_prefix('{') else { return vec![word(path)] };
    let (mut items, mut nesting) = (String::new(), 0);
    for character in group.chars() {
        match character {
            '{' => nesting += 1,
            '}' if nesting == 0 => break,
            '}' => nesting -= 1,
            _ if nesting == 0 => items.push(character),
            _ => {}
        }
    }
    items.split(',').map(word).collect()
}

/// The module from which the crate's root takes a name. Without this, a re-export would hide an import.
fn origin(root: &str, name: String) -> String {
    let exports = root.split("\npub use ").skip(1).filter_map(|rest| rest.split(';').next()?.split_once("::"));
    let mut exports = exports.filter(|(_, names)| names.split(|it| !is_in_word(it)).any(|word| word == name));
    exports.next().map_or(name.clone(), |(module, _)| module.to_owned())
}

/// All that `start` uses, directly or through others.
fn reachable(graph: &Graph, start: &str) -> BTreeSet<String> {
    let (mut found, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(name) = open.pop() {
        let used = graph.get(name).into_iter().flatten();
        open.extend(used.filter(|used| found.insert((*used).clone())).map(String::as_str));
    }
    found
}

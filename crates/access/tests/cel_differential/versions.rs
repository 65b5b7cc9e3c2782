//! Where an older kube-apiserver differs from the reference, which Keelgate follows. See `docs/reference/versions.md`.

use keelgate_lab::kubernetes_minor;

/// The minor version that brought these names.
const NAMES: [(u32, &[&str]); 2] = [
    (33, &["first", "last", "unwrap", "unwrapOpt", "semver", "isSemver"]),
    (34, &["distinct", "flatten", "lists", "reverse", "slice", "sort", "sortBy"]),
];

/// The minor version that changed what becomes of an expression with this text.
const CHANGES: [(u32, &str); 6] = [
    (33, r"'\ud800'"),
    (33, "%e"),
    (33, "e'.format("),
    (33, "dyn({}).transformMap("),
    (33, "/32').containsCIDR("),
    (34, "//["),
];

/// Whether the server refuses an expression because it is too old for one of its functions.
pub(crate) fn lacks_a_function(complaint: &str) -> bool {
    let mut later = NAMES.iter().filter(|(since, _)| kubernetes_minor() < *since).flat_map(|(_, names)| *names);
    later.any(|name| complaint.contains(&format!("undeclared reference to '{name}'")))
}

/// The texts that the server is too old to treat as the reference does.
pub(crate) fn later_changes() -> impl Iterator<Item = &'static str> {
    CHANGES.into_iter().filter(|(since, _)| kubernetes_minor() < *since).map(|(_, text)| text)
}

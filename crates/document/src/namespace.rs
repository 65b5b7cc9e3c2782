//! What both rendering and analysis need to know about a Namespace.

/// The label that sets a Namespace's level of Pod Security.
pub const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// The `apiVersion` and `kind` of a document which says that a controller makes a Namespace with no labels, unless it
/// is there already. So it gives way to any other definition.
pub const MADE_NAMESPACE: (&str, &str) = ("namespaces.keelgate/v1", "MadeNamespace");

/// Whether this level of Pod Security keeps pods off the host.
pub fn confines_pods(level: &str) -> bool {
    matches!(level, "baseline" | "restricted")
}

//! Tells the documents that are not read, but are or hold something that ends up giving access.

use keelgate_access::{API_VERSION, RBAC_GROUP, RBAC_KINDS};
use keelgate_document::{Bearing, Node, Object};
use keelgate_iam::mapping::Source;

use super::screen::Unreadable;

/// Kinds of other controllers that make roles, bindings or logins, and do not spell them out.
const MAKERS_OF_GRANTS: [(&str, &str); 21] = [
    ("rbacmanager.reactiveops.io", "RBACDefinition"),
    ("management.cattle.io", "GlobalRoleBinding"),
    ("management.cattle.io", "ClusterRoleTemplateBinding"),
    ("management.cattle.io", "ProjectRoleTemplateBinding"),
    ("capsule.clastix.io", "Tenant"),
    ("kubeflow.org", "Profile"),
    ("user.openshift.io", "Group"),
    ("eks.services.k8s.aws", "AccessEntry"),
    ("eks.aws.upbound.io", "AccessEntry"),
    ("eks.aws.upbound.io", "AccessPolicyAssociation"),
    ("eks.aws.m.upbound.io", "AccessEntry"),
    ("eks.aws.m.upbound.io", "AccessPolicyAssociation"),
    // These install packages from elsewhere, with whatever RBAC those bring.
    ("operators.coreos.com", "Subscription"),
    ("olm.operatorframework.io", "ClusterExtension"),
    ("packaging.carvel.dev", "PackageInstall"),
    ("configsync.gke.io", "RootSync"),
    ("configsync.gke.io", "RepoSync"),
    ("helm.k0sproject.io", "Chart"),
    ("config.projectsveltos.io", "ClusterProfile"),
    ("config.projectsveltos.io", "Profile"),
    ("pkg.crossplane.io", "Provider"),
];

/// A kind of thing that a document may hold.
struct Content {
    what: &'static str,
    fits: fn(&Node<'_>) -> bool,
    bearing: fn() -> Bearing,
}

/// The widest bearing comes first.
const CONTENTS: [Content; 4] = [
    Content { what: "a Policy", fits: is_policy, bearing: || Bearing::Anything },
    Content { what: "RBAC", fits: is_rbac, bearing: any_grant },
    Content { what: "a login from IAM", fits: is_login, bearing: any_grant },
    Content { what: "a part of IAM", fits: is_of_iam, bearing: || Bearing::Routes },
];

fn any_grant() -> Bearing {
    Bearing::of_text("")
}

/// Why a document that no reader takes is unread, if it is.
pub(super) fn flag(object: Object<'_>) -> Option<Unreadable> {
    let (group, node) = (object.group(), object.node);
    // What these deploy is rendered, or is unread for that reason.
    if group.ends_with("toolkit.fluxcd.io")
        || (group == "argoproj.io" && object.kind.starts_with("Application"))
        || group == "kustomize.config.k8s.io"
    {
        return None;
    }
    let fix = "add the objects that come of it with -f, and accept it with --ignore unread-input";
    let is_grant = (RBAC_KINDS.contains(&object.kind) && has_rights(node)) || makes_grants(node);
    if is_grant || (!object.kind.is_empty() && is_of_iam(node)) {
        let message = format!("grants access under the API group {group}, which Keelgate does not read");
        let bearing = if is_grant { any_grant() } else { Bearing::Routes };
        return Some(Unreadable { line: node.line(), message, fix, bearing });
    }
    // Most documents hold nothing, and are gone through just once.
    find(node, &|it| CONTENTS.iter().any(|content| (content.fits)(it)))?;
    CONTENTS.iter().find_map(|Content { what, fits, bearing }| {
        Some(Unreadable { line: find(node, fits)?, message: format!("has {what} inside it"), fix, bearing: bearing() })
    })
}

/// The line of the first value that fits, within a mapping or within a list such as a playbook.
fn find(document: &Node<'_>, fits: &impl Fn(&Node<'_>) -> bool) -> Option<u32> {
    let in_part = |part: &Node<'_>| part.scan(&|it| fits(it).then(|| it.line()));
    if !document.is_map() {
        return in_part(document);
    }
    let in_field = |key: &str, part: &Node<'_>| if matches!(key, "metadata" | "items") { None } else { in_part(part) };
    document.find_field(in_field).or_else(|| fits(document).then(|| document.line()))
}

fn has_any(node: &Node<'_>, keys: &[&str]) -> bool {
    keys.iter().any(|key| node.get(key).is_some())
}

fn has_rights(node: &Node<'_>) -> bool {
    has_any(node, &["rules", "roleRef", "subjects", "userNames", "groupNames", "aggregationRule"])
}

fn makes_grants(node: &Node<'_>) -> bool {
    let object = Object::of(node);
    MAKERS_OF_GRANTS.contains(&(object.group(), object.kind))
}

fn is_rbac(node: &Node<'_>) -> bool {
    if let Some(text) = node.as_str() {
        let is_manifest = [RBAC_GROUP, "apiVersion", "Role"].iter().all(|word| text.contains(word))
            && (text.contains("roleRef") || text.contains("verbs"));
        return is_manifest
            || ["create rolebinding", "create clusterrolebinding"].iter().any(|command| text.contains(command))
            || text == "addons.cluster.x-k8s.io/resource-set";
    }
    let object = Object::of(node);
    // Kyverno puts what it generates under `data` or names an object to clone, and Ansible's patch is its `definition`.
    let is_whole = || {
        has_rights(node)
            || node.get("definition").is_some_and(has_rights)
            || (object.group() == RBAC_GROUP && has_any(node, &["data", "clone"]))
    };
    let is_rule = |rule: &Node<'_>| rule.get("verbs").is_some() && has_any(rule, &["apiGroups", "nonResourceURLs"]);
    (RBAC_KINDS.contains(&object.kind) && is_whole())
        || (node.get("roleRef").is_some() && node.get("subjects").is_some_and(|it| it.has_item(|_| true)))
        || node.get("rules").is_some_and(|rules| rules.has_item(is_rule))
        || makes_grants(node)
}

/// Whether it is a mapping or an access entry, or a patch of `aws-auth`.
fn is_login(node: &Node<'_>) -> bool {
    if let Some(text) = node.as_str() {
        // A server's Config in a ConfigMap is read.
        let has_mappings = ["mapRoles", "mapUsers"].iter().any(|key| text.contains(key)) && text.contains("arn:");
        return (has_mappings && !text.contains(API_VERSION)) || text == "AWS::EKS::AccessEntry";
    }
    let object = Object::of(node);
    let is_patch = object.kind.is_empty() && node.get("data").is_some_and(|it| has_any(it, &["mapRoles", "mapUsers"]));
    let is_mapping = has_any(node, &["username", "groups"]) && has_any(node, &["rolearn", "userarn", "roleARN"]);
    Source::is_aws_auth(object)
        || is_patch
        || is_mapping
        || node.get("identityMappings").is_some_and(|it| it.has_item(|_| true))
        || (object.kind == "IAMIdentityMapping" && node.get("spec").is_some())
}

/// Whether CloudFormation, ACK or Crossplane makes a role, a policy or a Pod Identity association of it.
fn is_of_iam(node: &Node<'_>) -> bool {
    let (object, of_stack) = (Object::of(node), node.get("Type").and_then(Node::as_str).unwrap_or_default());
    object.group() == "iam.services.k8s.aws"
        || object.group().starts_with("iam.aws.")
        || (object.kind == "PodIdentityAssociation" && object.group().starts_with("eks."))
        || of_stack.starts_with("AWS::IAM::")
        || of_stack == "AWS::EKS::PodIdentityAssociation"
}

fn is_policy(node: &Node<'_>) -> bool {
    let object = Object::of(node);
    (object.api_version, object.kind) == (API_VERSION, "Policy") && node.get("rules").is_some()
        || (object.kind.is_empty() && holds_policy_as_text(node))
}

/// The entries of a ConfigMap or a Secret do not count here, since a server may load those.
fn holds_policy_as_text(node: &Node<'_>) -> bool {
    let is_policy =
        |it: &Node<'_>| it.as_str().is_some_and(|text| text.contains(API_VERSION) && text.contains("effect"));
    ["content", "definition", "manifest"].iter().any(|key| node.get(key).is_some_and(is_policy))
}

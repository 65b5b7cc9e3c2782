//! Tells the objects that parse, but cannot be taken at their word: templates. `foreign.rs` has the other kind.

use keelgate_access::admission::Installed;
use keelgate_access::{Identity, Topic, placeholder_in_policy};
use keelgate_document::{Bearing, GrantLimits, Node, Object, find_placeholder};
use keelgate_iam::mapping::{Settings, Source};
use serde_json::Value;

use super::{foreign, identity};
use crate::estate::cloud::replies::is_reply;

/// Why an object is unread.
pub(super) struct Unreadable {
    pub(super) line: u32,
    /// The rest of a sentence that starts with the object's name.
    pub(super) message: String,
    pub(super) fix: &'static str,
    pub(super) bearing: Bearing,
}

/// Flags an object that has a placeholder where analysis looks. One in an image or a script changes no answer.
pub(super) fn template(object: Object<'_>) -> Option<Unreadable> {
    let first = object.node.line();
    let in_text = |text: &str| Some(text.get(find_placeholder(text)?)?.chars().take(60).collect::<String>());
    let in_node = |node: &Node<'_>| node.search(&|it| Some((it.line(), in_text(it.as_str()?)?)));
    let ((line, placeholder), bearing) = match Topic::of(object) {
        _ if object.kind.contains('$') || object.api_version.contains('$') => {
            ((first, in_text(object.kind).or_else(|| in_text(object.api_version))?), Bearing::of_text(""))
        }
        Some(Topic::Rbac) => {
            let is_part = |key: &str| key != "labels" || object.kind == "ClusterRole";
            let metadata = ["name", "namespace", "labels"].into_iter().filter(|it| is_part(it));
            let metadata = metadata.filter_map(|key| object.node.at(&["metadata", key]));
            let mut parts =
                metadata.chain(object.node.fields().filter(|(key, _)| *key != "metadata").map(|(_, it)| it));
            // Jinja's and Helm's braces parse as YAML when they stand in quotes.
            let in_braces =
                |it: &Node<'_>| it.as_str().filter(|text| text.contains("{{")).map(|_| (it.line(), "{{ }}".to_owned()));
            (parts.find_map(|part| in_node(part).or_else(|| part.search(&in_braces)))?, bearing(object))
        }
        Some(Topic::Own) => {
            placeholder_in_policy(object).map(|(line, it)| ((line, it.to_owned()), Bearing::Anything))?
        }
        None if holds_logins(object) => (
            object.node.fields().filter(|(key, _)| *key != "metadata").find_map(|(_, it)| in_node(it))?,
            Bearing::Logins,
        ),
        None if identity::bears_on_access(object)
            && object.node.search(&|it| find_placeholder(it.as_str()?)).is_some() =>
        {
            ((first, first_text(&identity::relevant_fields(object), &in_text)?), Bearing::Routes)
        }
        _ => return None,
    };
    let placeholder = if placeholder.starts_with("ENC[") { "a value that SOPS encrypted".into() } else { placeholder };
    let fix = match placeholder.as_str() {
        "{{ }}" => {
            "if it is a Helm template, name the folder of its chart; otherwise pipe the filled-in text into `-f -`"
        }
        _ => "fill it in and pipe it into `-f -`, or leave it out with --exclude",
    };
    Some(Unreadable { line, message: format!("is a template: it has {placeholder}"), fix, bearing })
}

fn first_text(json: &Value, find: &impl Fn(&str) -> Option<String>) -> Option<String> {
    match json {
        Value::String(text) => find(text),
        Value::Array(items) => items.iter().find_map(|it| first_text(it, find)),
        // An object here was kept whole, as a pod on a node is. It may hold shell scripts, whose variables are not
        // placeholders.
        _ => None,
    }
}

fn holds_logins(object: Object<'_>) -> bool {
    Source::is_aws_auth(object)
        || Settings::is_settings(object)
        || object.kind == "IAMIdentityMapping"
        || object.group() == "eksctl.io" && has_templated_arn(object)
}

/// A ClusterConfig also holds scripts for its nodes, whose variables are the shell's.
fn has_templated_arn(object: Object<'_>) -> bool {
    let mut sections =
        ["iamIdentityMappings", "accessConfig", "iam"].into_iter().filter_map(|key| object.node.get(key));
    sections.any(|section| section.search(&|it| find_placeholder(it.as_str()?)).is_some())
}

/// The most that an object could change if it may or may not be deployed. None if it has nothing to do with access.
pub fn bearing_of(object: Object<'_>) -> Option<Bearing> {
    match Topic::of(object) {
        Some(Topic::Own | Topic::Chain) => Some(Bearing::Anything),
        Some(Topic::Rbac) => Some(bearing(object)),
        Some(Topic::CustomResource) => None,
        None if holds_logins(object) => Some(Bearing::Logins),
        None if Installed::takes(object) || is_reply(object.node) => Some(Bearing::Routes),
        None => match foreign::flag(object) {
            Some(flag) => Some(flag.bearing),
            None => identity::bears_on_access(object).then_some(Bearing::Routes),
        },
    }
}

/// The most that an object could change that was refused or is a template.
pub(super) fn bearing(object: Object<'_>) -> Bearing {
    if Topic::of(object) != Some(Topic::Rbac) {
        return Bearing::of_text("");
    }
    let literal = |text: Option<&str>| text.filter(|it| as_glob(it) == *it).map(str::to_owned);
    let text = |keys: &[&str]| object.node.at(keys).and_then(Node::as_str);
    let is_namespaced = matches!(object.kind, "Role" | "RoleBinding");
    let is_cluster_role = text(&["roleRef", "kind"]) == Some("ClusterRole");
    let listed = object.node.get("subjects").map(Node::items).filter(|all| !all.is_empty());
    Bearing::Grants(GrantLimits {
        namespace: literal(object.namespace()).filter(|_| is_namespaced),
        cluster_role: literal(text(&["roleRef", "name"])).filter(|_| is_cluster_role),
        namespaced_role: literal(text(&["roleRef", "name"])).filter(|_| !is_cluster_role),
        subjects: listed.and_then(|all| all.iter().try_fold(Default::default(), add_subject)),
        role: None,
    })
}

fn add_subject([mut users, mut groups]: [Vec<String>; 2], subject: &Node<'_>) -> Option<[Vec<String>; 2]> {
    let [kind, name, namespace] = ["kind", "name", "namespace"].map(|key| subject.get(key).and_then(Node::as_str));
    match kind? {
        "User" => users.push(as_glob(name?)),
        "Group" => groups.push(as_glob(name?)),
        "ServiceAccount" => {
            users.push(Identity::service_account_user(&as_glob(namespace.unwrap_or("*")), &as_glob(name?)))
        }
        _ => return None,
    }
    Some([users, groups])
}

/// What a text may be once it is filled in.
fn as_glob(text: &str) -> String {
    let start = find_placeholder(text).map(|it| it.start).into_iter().chain(text.find("{{")).min();
    start.and_then(|start| text.get(..start)).map_or_else(|| text.to_owned(), |known| format!("{known}*"))
}

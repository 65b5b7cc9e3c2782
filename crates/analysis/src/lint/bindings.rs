//! Lints of bindings and their subjects.

use keelgate_access::rbac::{Binding, ObjectName, Rule, Subject, is_built_in};
use keelgate_access::{Identity, SERVICE_ACCOUNT_PREFIX, groups};
use keelgate_document::closest;

use super::catalog::{
    ANONYMOUS_GRANT, DANGLING_ROLE, DANGLING_SUBJECT, EVERYONE_GRANT, NODE_PROXY_GRANT, RULE_GRANTS_NOTHING, TILLER,
    WILDCARD_GRANT,
};
use super::{Finding, Lint, Owner, in_words};
use crate::Estate;
use crate::estate::defaults::Defaults;

/// Looking for a similar role takes time for each role, so only this many dangling references get a suggestion.
const MAX_SUGGESTIONS: usize = 50;

type Fault = (&'static Lint, String, String);

pub(super) fn check(estate: &Estate, defaults: &Defaults, findings: &mut Vec<Finding>) {
    let mut suggestions_left = MAX_SUGGESTIONS;
    for binding in estate.model.rbac.bindings().iter().filter(|binding| !is_built_in(&binding.location)) {
        let subjects: Vec<&Subject> =
            binding.subjects.iter().filter(|subject| !defaults.has_subject(binding, subject)).collect();
        if subjects.is_empty() && !binding.subjects.is_empty() {
            continue;
        }
        let of_subjects = subjects.iter().filter_map(|subject| subject_fault(estate, binding, subject));
        let of_role = dangling_role(estate, binding, &mut suggestions_left)
            .or_else(|| role_fault(estate, defaults, binding, &subjects));
        for (lint, message, fix) in of_role.into_iter().chain(of_subjects) {
            let owner = Owner::new(binding.id.describe("RoleBinding"), &binding.location);
            findings.push(owner.finding(lint, &binding.location, message, fix));
        }
    }
}

fn dangling_role(estate: &Estate, binding: &Binding, suggestions_left: &mut usize) -> Option<Fault> {
    let (rbac, wanted) = (&estate.model.rbac, &binding.role);
    if rbac.role(wanted).is_some() || rbac.gaps().hide_rules(wanted, None).is_some() || estate.may_define_more() {
        return None;
    }
    *suggestions_left = suggestions_left.saturating_sub(1);
    let other_kind = ObjectName {
        namespace: if wanted.is_cluster_wide() { binding.id.namespace.clone() } else { String::new() },
        name: wanted.name.clone(),
    };
    let beside =
        || rbac.roles().iter().filter(|role| role.id.namespace == wanted.namespace).map(|role| role.id.name.as_str());
    let fix = if rbac.role(&other_kind).is_some() {
        format!("did you mean {}?", other_kind.describe("Role"))
    } else if let Some(similar) = (*suggestions_left > 0).then(|| closest(&wanted.name, beside())).flatten() {
        format!("did you mean {similar}?")
    } else {
        "add the role to the inputs, or remove the binding: whoever creates that role decides what it grants".to_owned()
    };
    Some((DANGLING_ROLE, format!("refers to {}, which does not exist", wanted.describe("Role")), fix))
}

/// Kubernetes' own roles raise nothing themselves, so the dangerous ones are reported where they are handed out.
fn role_fault(estate: &Estate, defaults: &Defaults, binding: &Binding, subjects: &[&Subject]) -> Option<Fault> {
    let names: Vec<String> = subjects.iter().map(ToString::to_string).collect();
    let gives = format!("gives {} to {}", binding.role.describe("Role"), in_words(&names));
    let mut rules = estate.model.rbac.rules_of(&binding.role).peekable();
    match (binding.role.namespace.as_str(), binding.role.name.as_str()) {
        _ if subjects.is_empty() => None,
        ("", "cluster-admin") => {
            Some((WILDCARD_GRANT, format!("{gives}, and with it every right"), "bind a narrower role".into()))
        }
        ("", "system:kubelet-api-admin") if binding.id.is_cluster_wide() => Some((
            NODE_PROXY_GRANT,
            format!("{gives}, and with it nodes/proxy"),
            "keep it for the API server's own identity".into(),
        )),
        ("", name)
            if name.starts_with("system:")
                && estate
                    .model
                    .rbac
                    .rules_of(&binding.role)
                    .any(|(role, rule)| defaults.has_rule(role, rule) && is_sweeping(rule)) =>
        {
            Some((
                WILDCARD_GRANT,
                format!("{gives}, a role of the control plane that covers every resource or can escalate"),
                "bind a narrower role".into(),
            ))
        }
        _ if !binding.id.is_cluster_wide()
            && rules.peek().is_some()
            && rules.all(|(_, rule)| !rule.urls.is_empty()) =>
        {
            Some((
                RULE_GRANTS_NOTHING,
                format!("{gives}, but a RoleBinding never grants nonResourceURLs"),
                "use a ClusterRoleBinding".into(),
            ))
        }
        _ => None,
    }
}

fn is_sweeping(rule: &Rule) -> bool {
    (rule.has_group("*") && rule.has_resource_path("*")) || rule.verbs.iter().any(|verb| verb == "escalate")
}

fn subject_fault(estate: &Estate, binding: &Binding, subject: &Subject) -> Option<Fault> {
    let gives = |lint, who: &str, fix: &str| {
        Some((lint, format!("gives {} to {subject}, {who}", binding.role.describe("Role")), fix.to_owned()))
    };
    let is_anonymous = matches!(subject, Subject::User(name) if name == Identity::ANONYMOUS)
        || matches!(subject, Subject::Group(name) if name == groups::UNAUTHENTICATED);
    match subject {
        _ if is_anonymous => {
            gives(ANONYMOUS_GRANT, "which is anyone who can reach the API server", "remove the subject")
        }
        Subject::Group(name) if name == groups::AUTHENTICATED => {
            gives(EVERYONE_GRANT, "which is every user and service account", "name a narrower group")
        }
        Subject::Group(name) if name == groups::SERVICE_ACCOUNTS => {
            gives(EVERYONE_GRANT, "which is every service account of every namespace", "name the accounts that need it")
        }
        Subject::User(name) | Subject::Group(name) if name.contains('*') => {
            gives(DANGLING_SUBJECT, "but a * in a subject is no wildcard", "name each one, or a group")
        }
        Subject::User(name) if keelgate_access::spelling::is_group_name(name) => {
            gives(DANGLING_SUBJECT, "but that is the name of a group", "write kind: Group")
        }
        Subject::Group(name) if name.starts_with(SERVICE_ACCOUNT_PREFIX) => gives(
            DANGLING_SUBJECT,
            "but no such group exists",
            "write system:serviceaccounts:NAMESPACE, or kind: ServiceAccount",
        ),
        Subject::ServiceAccount(account) if account.name == "tiller" => gives(
            TILLER,
            "which is what Helm 2's Tiller runs as",
            "move the releases to Helm 3 or 4, and delete the binding",
        ),
        Subject::ServiceAccount(account) if is_missing(estate, account) => gives(
            DANGLING_SUBJECT,
            "which does not exist",
            "correct or remove the subject: whoever creates that account gets the role",
        ),
        _ => None,
    }
}

fn is_missing(estate: &Estate, account: &ObjectName) -> bool {
    let accounts = &estate.objects.service_accounts;
    let namespace_is_known = match &estate.model.cluster {
        Some(unlisted) => unlisted.iter().all(|gap| gap.resource != "serviceaccounts"),
        // Manifests speak for a namespace only if they define accounts in it, and never for Kubernetes' own.
        None => {
            let first = ObjectName { namespace: account.namespace.clone(), name: String::new() };
            account.namespace != "kube-system"
                && accounts.range(first..).next().is_some_and(|(next, _)| next.namespace == account.namespace)
        }
    };
    namespace_is_known && estate.unread.is_empty() && account.name != "default" && !accounts.contains_key(account)
}

//! Collects the rights that the logged requests needed, limited to the object names that were used.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::rbac::Right;
use keelgate_access::{Action, RBAC_GROUP, ResourceAction, STREAMS, is_dns_label};

use super::Remarks;
use crate::replay::{Entry, Impersonation};

/// How many requests that no rule can be written for are named.
const MAX_UNWRITABLE: usize = 10;

enum Names {
    These(BTreeSet<String>),
    /// A request had no name.
    All,
    /// There were more than a rule should hold.
    TooMany,
}

pub(super) struct Needs {
    /// Each right without its name.
    targets: BTreeMap<Right, Names>,
    max_names: usize,
    unwritable: usize,
    deleted_namespaces: BTreeSet<String>,
}

impl Needs {
    pub(super) fn new(max_names: usize) -> Self {
        Self { targets: BTreeMap::new(), max_names, unwritable: 0, deleted_namespaces: BTreeSet::new() }
    }

    pub(super) fn add(&mut self, mut right: Right) {
        let name = std::mem::take(&mut right.name);
        let limit = if must_stay_pinned(&right) { usize::MAX } else { self.max_names };
        let names = self.targets.entry(right).or_insert(Names::These(BTreeSet::new()));
        match names {
            _ if name.is_empty() => *names = Names::All,
            Names::These(these) => {
                if these.insert(name) && these.len() > limit {
                    *names = Names::TooMany;
                }
            }
            Names::All | Names::TooMany => {}
        }
    }

    pub(super) fn add_request(&mut self, entry: &Entry, remarks: &mut Remarks) {
        let Some(right) = self.add_action(&entry.request.action, remarks) else { return };
        let creates = match right.verb.as_str() {
            // From Kubernetes 1.35 on, a stream over WebSocket is also checked as a `create`.
            "get" => right.group.is_empty() && STREAMS.contains(&right.resource.as_str()),
            // A server-side apply or a PUT of a new object is checked again, as a `create` with the object's name.
            "patch" | "update" => entry.status == 201,
            _ => false,
        };
        if entry.lacks_groups && right.verb == "patch" && right.resource_parts().1.is_empty() && may_be_apply(entry) {
            let doubt =
                "GKE does not log whether a patch was a server-side apply of a new object, which takes `create`";
            remarks.doubts.insert(doubt.to_owned());
        }
        if right.verb == "delete" && right.resource == "namespaces" && matches!(entry.status, 200..300) {
            self.deleted_namespaces.insert(right.name.clone());
        }
        if creates {
            self.add(Right { verb: "create".into(), ..right });
        }
    }

    pub(super) fn add_impersonation(&mut self, impersonation: &Impersonation, is_of_gke: bool, remarks: &mut Remarks) {
        if impersonation.is_constrained {
            let doubt = "left out: the rights for constrained impersonation, since `impersonate` would give far more";
            remarks.doubts.insert(doubt.to_owned());
            return;
        }
        if is_of_gke {
            remarks.doubts.insert("GKE does not log which groups were impersonated".to_owned());
        }
        for check in &impersonation.checks {
            self.add_action(check, remarks);
        }
    }

    fn add_action(&mut self, action: &Action, remarks: &mut Remarks) -> Option<Right> {
        match right_for(action) {
            Ok(right) => {
                self.add(right.clone());
                return Some(right);
            }
            Err(why) if self.unwritable < MAX_UNWRITABLE => {
                self.unwritable += usize::from(remarks.warnings.insert(format!("left out: `{action}`, since {why}")));
            }
            Err(_) => _ = remarks.warnings.insert("left out: more requests for which no rule can be written".into()),
        }
        None
    }

    pub(super) fn rights(&self) -> Vec<Right> {
        let of_target = |(target, names): (&Right, &Names)| match names {
            Names::These(names) => names.iter().map(|name| target.clone().named(name)).collect(),
            Names::All | Names::TooMany => vec![target.clone()],
        };
        self.targets.iter().flat_map(of_target).collect()
    }

    pub(super) fn finish(self, remarks: &mut Remarks) -> Vec<Right> {
        for (target @ Right { namespace, .. }, names) in &self.targets {
            if matches!(names, Names::TooMany) {
                let place = if namespace.is_empty() { "cluster-wide".into() } else { format!("in {namespace}") };
                let limit = self.max_names;
                remarks.warnings.insert(format!(
                    "`{target}` {place} is granted on every name, since it was used on more than --max-names {limit}"
                ));
            }
            if self.deleted_namespaces.contains(namespace) {
                remarks.warnings.insert(format!("namespace {namespace} was deleted, and a Role needs it to be there"));
            }
        }
        self.rights()
    }
}

/// The right that allows an action and nothing else, or why there is none.
fn right_for(action: &Action) -> Result<Right, &'static str> {
    let right = match action {
        Action::Url(url) if !url.path.starts_with('/') => return Err("it has no path"),
        Action::Url(url) => Right { verb: url.verb.clone(), url: url.path.clone(), ..Right::default() },
        Action::Resource(action) if action.resource.is_empty() => return Err("it has no resource"),
        Action::Resource(action @ ResourceAction { verb, group, resource, namespace, name, .. }) => {
            // A request for a Namespace counts as made in it. But a Role there would come and go with it.
            let is_on_namespace = group.is_empty() && resource == "namespaces" && name == namespace;
            Right::new(verb, group, &action.resource_path(), if is_on_namespace { "" } else { namespace }).named(name)
        }
    };
    if right.verb.is_empty() {
        return Err("it has no verb");
    }
    if [&right.verb, &right.group, right.resource_parts().0].contains(&"*") || right.url.ends_with('*') {
        return Err("a rule would read its `*` as a wildcard");
    }
    if !right.namespace.is_empty() && !is_dns_label(&right.namespace) {
        return Err("no namespace can have that name");
    }
    Ok(right)
}

/// On every name, these would hand out credentials, other identities or other roles.
fn must_stay_pinned(right: &Right) -> bool {
    let (resource, subresource) = right.resource_parts();
    let is_ordinary =
        matches!(right.verb.as_str(), "get" | "list" | "watch" | "create" | "update" | "patch" | "delete");
    !is_ordinary
        || right.group == RBAC_GROUP
        || matches!(resource, "secrets" | "serviceaccounts")
        || matches!(subresource, "exec" | "attach" | "proxy" | "ephemeralcontainers")
}

/// An apply's patch is a whole object, with its `kind`.
fn may_be_apply(entry: &Entry) -> bool {
    let patch = entry.details.as_ref().map(|details| &details.request_object).filter(|patch| !patch.is_null());
    entry.status == 200 && patch.is_none_or(|patch| patch.get("kind").is_some())
}

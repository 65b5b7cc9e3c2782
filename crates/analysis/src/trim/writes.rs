//! The checks that Kubernetes makes on the content of a write, which no URL shows.
//!
//! Whoever writes a role must hold all that it grants. Whoever writes a binding must hold all that its role grants, or
//! `bind` on that role. Whoever approves or signs a CSR needs that verb on its signer.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use keelgate_access::rbac::{ObjectName, Rbac, Right, Rights, RuleText};
use keelgate_access::{Action, RBAC_GROUP, ResourceAction, is_dns_label};
use serde::Deserialize;
use serde_json::Value;

use super::Remarks;
use super::needs::Needs;
use crate::replay::{Details, Entry};

const CERTIFICATES_GROUP: &str = "certificates.k8s.io";
/// A rule is a product of its lists, so a short one can stand for very many rights.
const MAX_RIGHTS_OF_ROLE: usize = 100_000;
const LOG_BODIES: &str = "log it at the level RequestResponse";

/// When a request was made, and its place in the log for where that is not known.
type Moment = (Option<Timestamp>, u64);

#[derive(Default)]
pub(super) struct Writes {
    count: u64,
    roles: BTreeMap<ObjectName, WrittenRole>,
    /// The namespace of each binding with its role, and when the first such binding was written.
    bound: BTreeMap<(String, ObjectName), Moment>,
    /// The bindings whose roles the log does not show.
    unseen_bindings: BTreeMap<ObjectName, Moment>,
    on_signers: BTreeSet<Right>,
}

#[derive(Default)]
struct WrittenRole {
    /// Of all its versions that the log shows.
    rights: BTreeSet<Right>,
    /// A write of it was logged without its rules.
    has_unseen_version: bool,
    created: Option<Moment>,
}

pub(super) fn is_checked_further(action: &ResourceAction) -> bool {
    let is_write = matches!(action.verb.as_str(), "create" | "update" | "patch");
    is_write
        && matches!(
            (action.group.as_str(), action.resource.as_str(), action.subresource.as_str()),
            (RBAC_GROUP, "roles" | "clusterroles" | "rolebindings" | "clusterrolebindings", "")
                | (CERTIFICATES_GROUP, "certificatesigningrequests", "approval" | "status")
        )
}

impl Writes {
    pub(super) fn add(&mut self, entry: &Entry, remarks: &mut Remarks) {
        let Action::Resource(action) = &entry.request.action else { return };
        // A conflict is found after these checks. With any other failure, the write may never have come to them.
        if !is_checked_further(action) || !matches!(entry.status, 0 | 200..300 | 409) {
            return;
        }
        self.count += 1;
        let (none, moment) = (Details::default(), (entry.time, self.count));
        let details = entry.details.as_deref().unwrap_or(&none);
        if action.group == CERTIFICATES_GROUP {
            return self.add_csr(action, details, remarks);
        }
        if !action.namespace.is_empty() && !is_dns_label(&action.namespace) {
            return;
        }
        let in_body = || field(details, "/metadata/name").and_then(Value::as_str).unwrap_or_default();
        let name = [&action.name, details.name()].into_iter().find(|name| !name.is_empty()).unwrap_or_else(in_body);
        let id = ObjectName { namespace: action.namespace.clone(), name: name.to_owned() };
        if action.resource.ends_with("bindings") {
            return self.add_binding(id, details, moment);
        }
        let role = self.roles.entry(id.clone()).or_default();
        if entry.status == 201 || (action.verb == "create" && entry.status != 409) {
            role.created = role.created.max(Some(moment));
        }
        if field(details, "/aggregationRule/clusterRoleSelectors/0").is_some() {
            remarks.doubts.insert(aggregation_doubt(&id));
        }
        match written_rules(action, details) {
            Some(rules) => role.rights.extend(rights_of(&id, &rules, &id.namespace, remarks)),
            None => role.has_unseen_version = true,
        }
    }

    fn add_binding(&mut self, id: ObjectName, details: &Details, moment: Moment) {
        let text = |pointer| field(details, pointer).and_then(Value::as_str);
        let first = match text("/roleRef/kind").zip(text("/roleRef/name")) {
            Some((kind, name)) => {
                let namespace = if kind == "Role" { id.namespace.clone() } else { String::new() };
                self.bound.entry((id.namespace, ObjectName { namespace, name: name.to_owned() })).or_insert(moment)
            }
            None => self.unseen_bindings.entry(id).or_insert(moment),
        };
        *first = moment.min(*first);
    }

    fn add_csr(&mut self, action: &ResourceAction, details: &Details, remarks: &mut Remarks) {
        let verb = if action.subresource == "approval" { "approve" } else { "sign" };
        match field(details, "/spec/signerName").and_then(Value::as_str).filter(|signer| !signer.is_empty()) {
            Some(signer) => self.on_signers.insert(Right::new(verb, CERTIFICATES_GROUP, "signers", "").named(signer)),
            None => remarks.doubts.insert(format!(
                "left out: `{verb}` on the signer of a CSR, since the log does not show which: {LOG_BODIES}"
            )),
        };
    }

    /// Adds the rights that the writes need to `needs`. Returns other rights that may have allowed the same writes,
    /// such as `escalate`, so that rules which grant those are not reported as unused.
    pub(super) fn finish(mut self, inputs: Option<&Rbac>, needs: &mut Needs, remarks: &mut Remarks) -> Vec<Right> {
        let mut alternatives = Vec::new();
        for (id, role) in &mut self.roles {
            if role.has_unseen_version {
                add_from_inputs(id, role, inputs, remarks);
            }
            if role
                .rights
                .iter()
                .any(|it| [&it.verb, &it.group, &it.resource, &it.url].iter().any(|it| it.contains('*')))
            {
                let role = id.describe("Role");
                remarks.warnings.insert(format!("it wrote {role}, so it must hold the wildcards in that too"));
            }
            role.rights.iter().cloned().for_each(|right| needs.add(right));
            alternatives.push(on_role("escalate", id, &id.namespace));
        }
        for (id, moment) in std::mem::take(&mut self.unseen_bindings) {
            let Some(binding) = inputs.and_then(|rbac| rbac.binding(&id)) else {
                remarks.doubts.insert(unseen(&id.describe("RoleBinding"), "role"));
                continue;
            };
            let first = self.bound.entry((id.namespace, binding.role.clone())).or_insert(moment);
            *first = moment.min(*first);
        }
        let held = needs.rights();
        let held: Rights = held.iter().collect();
        for ((namespace, role), moment) in &self.bound {
            let (bind, granted) = (on_role("bind", role, namespace), self.granted(role, namespace, inputs));
            // A binding to a role that is not there yet takes `bind`, whatever its writer holds.
            let is_early = self.roles.get(role).and_then(|role| role.created).is_some_and(|created| created > *moment);
            if is_early || !granted.as_ref().is_some_and(|rights| rights.iter().all(|right| held.cover(right))) {
                let place = if namespace.is_empty() { "cluster-wide".into() } else { format!("in {namespace}") };
                let role = role.describe("Role");
                remarks.warnings.insert(format!("it bound {role} {place}: with `bind` it can give itself that role"));
                needs.add(bind.clone());
            }
            alternatives.extend(granted.into_iter().flatten().chain([bind]));
        }
        for right in self.on_signers {
            // Kubernetes also takes a grant on all the signers of a domain.
            alternatives
                .extend(right.name.split_once('/').map(|(domain, _)| right.clone().named(&format!("{domain}/*"))));
            needs.add(right);
        }
        alternatives
    }

    /// What a binding in `namespace` hands out, if the role is known.
    fn granted(&self, role: &ObjectName, namespace: &str, inputs: Option<&Rbac>) -> Option<Vec<Right>> {
        if let Some(written) = self.roles.get(role) {
            let placed = |right: &Right| match right.url.as_str() {
                "" => Right { namespace: namespace.to_owned(), ..right.clone() },
                _ => right.clone(),
            };
            return Some(written.rights.iter().map(placed).collect());
        }
        let rbac = inputs.filter(|rbac| rbac.role(role).is_some())?;
        let rules: Vec<RuleText> = rbac.rules_of(role).map(|(_, rule)| rule.into()).collect();
        is_small(&rules).then(|| rules.iter().flat_map(|rule| rule.rights(namespace)).collect())
    }
}

/// A field of the object as it was stored or, failing that, as it was sent.
fn field<'a>(details: &'a Details, pointer: &str) -> Option<&'a Value> {
    let stored = Some(&details.response_object).filter(|body| !is_status(body));
    stored.into_iter().chain([&details.request_object]).find_map(|body| body.pointer(pointer))
}

fn is_status(body: &Value) -> bool {
    body.get("kind").is_some_and(|kind| kind == "Status")
}

/// A patch shows the rules only if it replaces them, which it then does as a whole.
fn written_rules(action: &ResourceAction, details: &Details) -> Option<Vec<RuleText>> {
    let is_role = |body: &Value| body.get("kind").is_some_and(|kind| kind == "Role" || kind == "ClusterRole");
    let is_whole = is_role(&details.response_object) || (action.verb != "patch" && is_role(&details.request_object));
    match field(details, "/rules") {
        Some(rules) => Option::deserialize(rules).ok().map(Option::unwrap_or_default),
        None => is_whole.then(Vec::new),
    }
}

fn add_from_inputs(id: &ObjectName, role: &mut WrittenRole, inputs: Option<&Rbac>, remarks: &mut Remarks) {
    let Some(known) = inputs.and_then(|rbac| rbac.role(id)) else {
        remarks.doubts.insert(unseen(&id.describe("Role"), "rules"));
        return;
    };
    if !known.selectors.is_empty() {
        remarks.doubts.insert(aggregation_doubt(id));
    }
    let rules: Vec<RuleText> = known.rules.iter().map(RuleText::from).collect();
    role.rights.extend(rights_of(id, &rules, &id.namespace, remarks));
    let role = id.describe("Role");
    remarks.warnings.insert(format!("the log does not show what it wrote in {role}, so the inputs' rules are taken"));
}

fn rights_of(id: &ObjectName, rules: &[RuleText], namespace: &str, remarks: &mut Remarks) -> Vec<Right> {
    if !is_small(rules) {
        let role = id.describe("Role");
        remarks
            .doubts
            .insert(format!("left out: what {role} grants, which is past the limit of {MAX_RIGHTS_OF_ROLE} rights"));
        return Vec::new();
    }
    // Only a ClusterRole can have URLs.
    let rights = rules.iter().flat_map(|rule| rule.held_rights(namespace));
    rights.filter(|right| right.url.is_empty() || namespace.is_empty()).collect()
}

fn is_small(rules: &[RuleText]) -> bool {
    rules.iter().map(RuleText::size).fold(0, usize::saturating_add) <= MAX_RIGHTS_OF_ROLE
}

fn on_role(verb: &str, role: &ObjectName, namespace: &str) -> Right {
    let resource = if role.is_cluster_wide() { "clusterroles" } else { "roles" };
    Right::new(verb, RBAC_GROUP, resource, namespace).named(&role.name)
}

fn unseen(object: &str, part: &str) -> String {
    format!(
        "left out: what it takes to write {object}, whose {part} neither the log nor the inputs show: give it with -f \
         or --live, or {LOG_BODIES}"
    )
}

fn aggregation_doubt(id: &ObjectName) -> String {
    format!(
        "left out: `escalate`, which the aggregationRule of {} takes, and which makes an administrator",
        id.describe("Role")
    )
}

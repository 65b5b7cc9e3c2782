//! Which of a chart's objects bear on access, and when two renderings of one give the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use keelgate_document::{Bearing, DefinedRole, Digest, GrantLimits, Input, Object, POD_SECURITY_LABEL, confines_pods};
use serde_json::{Value, json};

use crate::repository::manifest::{Manifest, at, items_at, scalar_text, text_at};
use crate::repository::{follow, packed};

const RBAC_KINDS: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

/// An object of one rendering that bears on access.
pub(super) struct Rendered {
    /// The name that its template has within the scratch folder.
    pub(super) template: PathBuf,
    pub(super) object: Manifest,
    pub(super) bearing: Bearing,
    /// One for each thing that it gives.
    pub(super) digests: Vec<Digest>,
}

impl Rendered {
    /// Those of one document. `bearing_of` knows the kinds that analysis reads.
    pub(super) fn all_in(
        input: &Input,
        template: &Path,
        namespace: &str,
        bearing_of: fn(Object<'_>) -> Option<Bearing>,
    ) -> Vec<Self> {
        let mut bearings = Vec::new();
        let objects = Manifest::all_in(input, namespace, |object| {
            let bearing = match object {
                _ if packed::holds_own_file(object) => Some(Bearing::Anything),
                _ if follow::deploys(object) => Some(Bearing::of_text(&input.text)),
                _ => bearing_of(object),
            };
            bearing.map(|it| bearings.push(it)).is_some()
        });
        let rendered = |(object, bearing): (Manifest, Bearing)| {
            let digests = match object.kind.as_str() {
                _ if is_rbac(&object) => vec![digest_of_rights(&object)],
                "Namespace" => vec![Digest::of([&object.name, &scalar_text(pod_security(&object))])],
                _ if bearing == Bearing::Routes && !is_admission_policy(&object) => routes_of(&object),
                _ => vec![object.digest()],
            };
            Self { template: template.to_owned(), object, bearing, digests }
        };
        objects.into_iter().zip(bearings).map(rendered).collect()
    }

    /// For a workload, a digest of what a right to just this one leads to.
    pub(super) fn digest_with_name(&self) -> Option<Digest> {
        let name = Digest::of([self.object.describe()]);
        pod_spec(&self.object).map(|_| Digest::of(self.digests.iter().chain([&name])))
    }

    /// Whether it can take access away, so that there is more of that where it is left out.
    pub(super) fn restricts(&self) -> bool {
        let is_confined = pod_security(&self.object).as_str().is_some_and(confines_pods);
        self.bearing == Bearing::Anything || is_admission_policy(&self.object) || is_confined
    }
}

fn pod_security(object: &Manifest) -> &Value {
    at(&object.json, "/metadata/labels").get(POD_SECURITY_LABEL).unwrap_or(&Value::Null)
}

fn is_admission_policy(object: &Manifest) -> bool {
    object.group == "admissionregistration.k8s.io"
}

pub(super) fn is_rbac(object: &Manifest) -> bool {
    RBAC_KINDS.contains(&object.kind.as_str())
}

pub(super) fn may_run_pods(text: &str) -> bool {
    text.contains("containers")
}

/// The part of a workload's template that decides whether it is made: all that comes before its `kind`.
pub(super) fn guard_of(text: &str) -> &str {
    let head = text.split("containers").next().unwrap_or(text);
    head.rsplit_once("\nkind:").map_or(head, |(guard, _)| guard)
}

/// What an object adds to the routes between identities, as one digest for each thing that it leads to.
///
/// A workload's name is left out, so that a Job for upgrades adds only that if it has what another workload has.
fn routes_of(object: &Manifest) -> Vec<Digest> {
    let route = |parts: [&str; 2]| Digest::of([&object.namespace, parts[0], parts[1]]);
    let annotation = |key| Some(route([&object.name, at(&object.json, "/metadata/annotations").get(key)?.as_str()?]));
    match (object.kind.as_str(), pod_spec(object)) {
        ("Secret", _) => Vec::from_iter(annotation("kubernetes.io/service-account.name")),
        ("ServiceAccount", _) => Vec::from_iter(annotation("eks.amazonaws.com/role-arn")),
        (_, Some(spec)) => {
            let account = account_of(spec).unwrap_or("default");
            // A pod that asks for its token may have one where the account's other pods do not.
            let tokens = match at(spec, "/automountServiceAccountToken").as_bool() {
                Some(false) => 0,
                None => 1,
                Some(true) => 2,
            };
            let of_account = ["/account", "/token, unless the account refuses", "/token"].into_iter().take(tokens + 1);
            let of_secrets = secrets_in(spec).into_iter().map(|name| route(["/secret", name]));
            let own: Vec<Digest> = of_account.map(|what| route([what, account])).chain(of_secrets).collect();
            // A node may get at what its own pods use.
            let node = text_at(spec, "/nodeName").map(|name| route(["/node", name]));
            let of_node = node.map(|node| Digest::of(own.iter().chain([&node])));
            own.into_iter().chain(of_node).collect()
        }
        (_, None) => Vec::new(),
    }
}

fn pod_spec(object: &Manifest) -> Option<&Value> {
    let holders = ["", "/spec/template", "/spec/jobTemplate/spec/template", "/spec/jobTargetRef/template"];
    let specs = holders.map(|it| at(at(&object.json, it), "/spec"));
    let is_of_pod = |spec: &&Value| spec.get("containers").is_some() || account_of(spec).is_some();
    specs.into_iter().find(is_of_pod)
}

fn account_of(spec: &Value) -> Option<&str> {
    text_at(spec, "/serviceAccountName").or(text_at(spec, "/serviceAccount"))
}

/// The Secrets that volumes and environment variables name, anywhere in a pod's `spec`.
fn secrets_in(value: &Value) -> Vec<&str> {
    let Value::Object(fields) = value else { return items_at(value, "").flat_map(secrets_in).collect() };
    let found = fields.iter().flat_map(|(key, inner)| match key.as_str() {
        "secret" | "secretRef" | "secretKeyRef" => {
            Vec::from_iter(text_at(inner, "/secretName").or(text_at(inner, "/name")))
        }
        _ => secrets_in(inner),
    });
    found.collect()
}

/// Where a role or a binding grants, and to whom.
pub(super) fn limits_of(object: &Manifest) -> GrantLimits {
    let namespace = (!object.kind.starts_with("Cluster")).then(|| object.namespace.clone());
    if !object.kind.ends_with("Binding") {
        let labels = at(&object.json, "/metadata/labels").as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| (key.clone(), scalar_text(value))).collect();
        let role = Some(Box::new(DefinedRole { name: object.name.clone(), labels }));
        return GrantLimits { namespace, role, ..GrantLimits::default() };
    }
    let add = |[mut users, mut groups]: [Vec<String>; 2], subject: &Value| {
        let name = text_at(subject, "/name")?;
        match text_at(subject, "/kind")? {
            "User" => users.push(name.into()),
            "Group" => groups.push(name.into()),
            _ => users.push(format!("system:serviceaccount:{}:{name}", text_at(subject, "/namespace").unwrap_or("*"))),
        }
        Some([users, groups])
    };
    let subjects = items_at(&object.json, "/subjects").try_fold(Default::default(), add);
    GrantLimits { namespace, subjects, ..GrantLimits::default() }
}

/// Labels count only where they can aggregate a ClusterRole, and not those that change with each version of a chart.
fn digest_of_rights(object: &Manifest) -> Digest {
    let labels = at(&object.json, "/metadata/labels").as_object().filter(|_| object.kind == "ClusterRole");
    let is_version = |key: &str| ["chart", "helm.sh/chart", "version", "app.kubernetes.io/version"].contains(&key);
    let labels: BTreeSet<_> = labels
        .into_iter()
        .flatten()
        .filter(|(key, _)| !is_version(key))
        .map(|(key, it)| format!("{key}={it}"))
        .collect();
    let parts = ["/rules", "/aggregationRule", "/roleRef", "/subjects"].map(|pointer| at(&object.json, pointer));
    let mut content = json!([labels, parts]);
    content.sort_all_objects();
    Digest::of([object.describe(), content.to_string()])
}

/// How many roles and bindings a template spells out. A `roleRef` has a kind too, but indented, and no version.
pub(super) fn count_rbac(text: &str) -> usize {
    let kinds = text.lines().filter_map(|line| line.strip_prefix("kind:"));
    kinds.filter(|kind| kind.contains("Role")).count().max(text.matches("rbac.authorization.k8s.io/v1").count())
}

//! The policies that keep a sealed rule's callers from having a Secret or ConfigMap read for them.
//!
//! An object's references are gathered as a list of lists, since CEL has no `flatten` before Kubernetes 1.34.

use super::cel::{Test, quote};
use super::constraints;
use super::draft::{Draft, one_line};
use super::guard::Guard;
use super::matching::{Action, Asked, RESOURCE};
use crate::policy::{Matcher, Rule};
use crate::workload::{WORKLOAD_KINDS, WorkloadKind};

const OPERATIONS: [&str; 2] = ["CREATE", "UPDATE"];
const SECRETS: &str = "secrets";

/// The volume plugins that have a `secretRef`, in a pod and in a PersistentVolume alike.
const PLUGINS: [&str; 7] = ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"];
/// The calls of a CSI driver for which a PersistentVolume can name a Secret.
const CSI_CALLS: [&str; 5] = ["controllerExpand", "controllerPublish", "nodeExpand", "nodePublish", "nodeStage"];

/// The server adds this source to nearly every pod, with a certificate that is public.
const IS_ROOT_CA: &str = "v.name.startsWith('kube-api-access-') && s.configMap.name == 'kube-root-ca.crt' && \
                          s.configMap.?items.orValue([]).map(i, i.key) == ['ca.crt']";

/// The object as it would be, or as it is. Whoever changes a workload that uses something can make it hand that over.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    New,
    Old,
}

impl Version {
    const BOTH: [Self; 2] = [Self::New, Self::Old];

    /// A variable for a part of the object, which is empty if there is no object.
    fn select(self, name: &str, part: impl Fn(&str) -> String, draft: &mut Draft) -> String {
        let object = if self == Self::New { "object" } else { "oldObject" };
        let part = part(&format!("dyn({object})"));
        draft.variable(&self.name(name), format!("{object} == null ? dyn({{}}) : {part}"))
    }

    fn name(self, noun: &str) -> String {
        format!("{}{noun}", if self == Self::New { "new" } else { "old" })
    }
}

/// The references of one version of an object to one resource.
struct References {
    version: Version,
    resource: &'static str,
    /// A list of lists of names or, if `are_qualified`, of `[NAMESPACE, NAME]`.
    lists: String,
    are_qualified: bool,
    /// `mount` or `use`.
    verb: &'static str,
}

pub(super) fn refuse_in_workloads(guard: &Guard<'_>, draft: &mut Draft) {
    draft.look_at(WORKLOAD_KINDS.iter().map(|kind| constraints::rule(&OPERATIONS, &[kind.group()], &[kind.plural])));
    draft.look_at([constraints::rule(&["UPDATE"], &[""], &["pods/ephemeralcontainers"])]);
    for resource in guard.rule.sealed_from_workloads() {
        for version in Version::BOTH {
            let lists = in_pod(&version.select("Pod", pod_spec, draft), resource);
            References { version, resource, lists, are_qualified: false, verb: "mount" }.refuse(guard, draft);
        }
    }
}

/// The server hands an account's pull secrets to its pods.
pub(super) fn refuse_in_accounts(guard: &Guard<'_>, draft: &mut Draft) {
    draft.look_at([constraints::rule(&OPERATIONS, &[""], &["serviceaccounts"])]);
    for version in Version::BOTH.into_iter().filter(|_| guard.rule.sealed_from_workloads().contains(&SECRETS)) {
        let account = version.select("Account", str::to_owned, draft);
        let [pulled, listed] = ["imagePullSecrets", "secrets"].map(|list| names(&items(&account, list), "name"));
        let lists = format!("[{pulled}, {listed}]");
        References { version, resource: SECRETS, lists, are_qualified: false, verb: "use" }.refuse(guard, draft);
    }
}

/// A PersistentVolume names Secrets of any namespace, or with no namespace those of whichever pod mounts it.
pub(super) fn refuse_in_volumes(guard: &Guard<'_>, draft: &mut Draft) {
    draft.look_at([constraints::rule(&OPERATIONS, &[""], &["persistentvolumes"])]);
    for version in Version::BOTH.into_iter().filter(|_| guard.rule.sealed_from_workloads().contains(&SECRETS)) {
        let spec = version.select("Volume", |object| format!("{object}.spec"), draft);
        let plugins = PLUGINS.iter().map(|plugin| format!("?{spec}.?{plugin}.?secretRef"));
        let calls = CSI_CALLS.iter().map(|call| format!("?{spec}.?csi.?{call}SecretRef"));
        // A reference or a namespace that was left out can be null here.
        let pairs = |references: String, namespace: &str, name: &str| {
            let namespace = format!("r.?{namespace}.orValue(null) == null ? '' : string(r.{namespace})");
            format!("[{references}].map(r, r != null && has(r.{name}), [{namespace}, string(r.{name})])")
        };
        let usual = pairs(plugins.chain(calls).collect::<Vec<_>>().join(", "), "namespace", "name");
        let lists = format!("[{usual}, {}]", pairs(format!("?{spec}.?azureFile"), "secretNamespace", "secretName"));
        References { version, resource: SECRETS, lists, are_qualified: true, verb: "use" }.refuse(guard, draft);
    }
}

fn pod_spec(object: &str) -> String {
    let choice =
        |kind: &WorkloadKind| format!("{RESOURCE} == {} ? {object}.{} : ", quote(kind.plural), kind.pod_spec.join("."));
    WORKLOAD_KINDS.iter().map(choice).collect::<String>() + "dyn({})"
}

fn items(parent: &str, list: &str) -> String {
    format!("{parent}.?{list}.orValue([])")
}

/// The texts at `path` in those items of a list that have one.
fn names(list: &str, path: &str) -> String {
    format!("{list}.map(s, s.?{}.hasValue(), s.{path})", path.replace('.', ".?"))
}

fn in_pod(pod: &str, resource: &str) -> String {
    let volumes = items(pod, "volumes");
    let (word, in_volume, others) = if resource == SECRETS {
        let own = ["secret.?secretName", "azureFile.?secretName", "csi.?nodePublishSecretRef.?name"].map(String::from);
        let paths = own.into_iter().chain(PLUGINS.map(|plugin| format!("{plugin}.?secretRef.?name")));
        let paths: Vec<String> = paths.map(|path| format!("?v.?{path}")).collect();
        ("secret", paths.join(", "), format!(" + [{}]", names(&items(pod, "imagePullSecrets"), "name")))
    } else {
        ("configMap", "?v.?configMap.?name".to_owned(), String::new())
    };
    let unless = if resource == SECRETS { String::new() } else { format!(" && !({IS_ROOT_CA})") };
    // A projection without sources has null there.
    let projected = format!(
        "{volumes}.map(v, v.?projected.?sources.orValue(null) != null, \
         v.projected.sources.map(s, s.?{word}.?name.hasValue(){unless}, s.{word}.name))"
    );
    let containers = ["containers", "initContainers", "ephemeralContainers"].map(|list| items(pod, list)).join(" + ");
    let keys = names(&items("c", "env"), &format!("valueFrom.{word}KeyRef.name"));
    let whole = names(&items("c", "envFrom"), &format!("{word}Ref.name"));
    format!("{volumes}.map(v, [{in_volume}]) + {projected} + ({containers}).map(c, {keys} + {whole}){others}")
}

impl References {
    fn refuse(self, guard: &Guard<'_>, draft: &mut Draft) {
        let Self { version, resource, lists, are_qualified, verb } = self;
        let (namespace, name) = if are_qualified { ("it[0]", "it[1]") } else { ("request.namespace", "it") };
        let asked = Asked {
            action: Action::Get(resource),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            is_namespace_open: are_qualified,
        };
        // The first rule that a seal adds is about the same objects. It covers `get` even if the rule itself names only
        // `list`.
        let denies: Vec<&Rule> = guard.rule.with_closings(false).take(2).collect();
        let refuses = guard.refuses(&denies, &asked, draft);
        if refuses == Test::NEVER {
            return;
        }
        let kind = if resource == SECRETS { "Secret" } else { "ConfigMap" };
        let all = draft.variable(&version.name(&format!("{kind}s")), lists);
        let refused = format!("{all}.map(some, some.filter(it, {refuses})).filter(some, some.size() > 0)");
        let refused = draft.variable(&version.name(&format!("Sealed{kind}s")), refused);

        // Objects in other namespaces are then not searched at all, however large they are.
        let places: Vec<Matcher> =
            denies.iter().map(|deny| Matcher { names: Vec::new(), ..deny.matcher.clone() }).collect();
        let is_there = if are_qualified { Test::ALWAYS } else { asked.is_between(&places, &[], draft) };

        let does = if version == Version::New { format!("would {verb}") } else { format!("{verb}s") };
        let remark = guard.rule.message.as_ref().map(|message| format!(". {message}")).unwrap_or_default();
        let why = one_line(&format!(", which rule {} protects{remark}", guard.rule.name));
        let first = if are_qualified { format!("{refused}[0][0][1]") } else { format!("{refused}[0][0]") };
        let detailed = format!(
            "'this ' + (request.kind.kind == 'Pod' ? 'pod' : request.kind.kind) + ' {does} {kind} ' + \
             string({first}) + {}",
            quote(&why)
        );
        let test = Test::all([is_there, Test::Open(format!("{refused}.size() > 0"))]);
        draft.refuse(test, &format!("this object {does} a {kind}{why}"), Some(detailed));
    }
}

//! For random chains, the server refuses the writes that `keelgate review` denies, and no others.
//!
//! The chain is asked as docs/reference/policy.md says that admission sees a request: under each verb that it could
//! have, and with the name of the object that is created, or deleted from a collection.

use fastrand::Rng;
use keelgate_lab::generate::{chance, pick};
use keelgate_lab::{parallel_map, review, wait_for};
use serde_json::{Value, json};

use super::{NAMESPACES, Rig, attempt, collection, object, policy};
use crate::support::cli::answers;
use crate::support::compare::{assert_none, decision};
use crate::support::documents::{builtin, chain, webhook};
use crate::support::seed;
use crate::support::served::unused_kubeconfig;

const CHAINS: usize = 14;
const WRITES: usize = 50;

const FIELDS: [(&str, f64, &[&str]); 7] = [
    ("users", 0.25, &["dana", "erin", "d*", "*n", "*a*a", "*"]),
    ("groups", 0.25, &["platform", "team-*", "system:masters", "*"]),
    ("verbs", 0.5, &["get", "list", "create", "update", "patch", "delete", "deletecollection", "delete*", "*"]),
    ("apiGroups", 0.25, &["", "", "apps", "example.com", "*.io", "*"]),
    (
        "resources",
        0.5,
        &["secrets", "configmaps", "widgets", "nodes", "namespaces", "pods/exec", "pods/*", "*/scale", "*s", "*"],
    ),
    ("namespaces", 0.35, &["prod-*", "dev", "*-*", "*"]),
    ("names", 0.25, &["db", "web", "d*", "*"]),
];

/// Some fail for a caller without the extra, and some hide or nest the variable.
const CONDITIONS: [&str; 11] = [
    "request.extra['ticket'][0] == 'open'",
    "!('ticket' in request.extra)",
    "request.resourceAttributes.verb in ['delete', 'update']",
    "request.resourceAttributes.verb != 'create'",
    "request.resourceAttributes.namespace.startsWith('prod-')",
    "request.resourceAttributes.namespace == '' || request.resourceAttributes.name == 'db'",
    "has(request.resourceAttributes) && request.resourceAttributes.version == 'v1' // not v2",
    "has(request.nonResourceAttributes) || request.resourceAttributes.subresource != ''",
    "request.groups.exists(request, request == 'platform') || .request.user == 'dana'",
    "request.groups.all(verb, verb != 'team-a') && request.resourceAttributes.group == ''",
    "request.resourceAttributes.resource.size() > 7 && 'request.user' != request.user",
];

/// An object that exists, and is the only one of its collection unless it is a Namespace.
#[derive(Clone)]
struct Target {
    object: Value,
    plural: &'static str,
    subresource: &'static str,
}

struct Write {
    user: &'static str,
    groups: Vec<&'static str>,
    ticket: Option<&'static str>,
    target: Target,
    verb: &'static str,
}

pub(super) fn refusals_are_those_of_the_chain(rig: &mut Rig) {
    let (mut rng, targets) = (Rng::with_seed(seed()), targets(rig));
    let (mut printed, mut cases) = (String::new(), Vec::new());
    for number in 0..CHAINS {
        let inputs = inputs(&mut rng, number, rig);
        printed += &rig.translate(&inputs);
        let writes: Vec<Write> = (0..WRITES).map(|_| Write::random(&mut rng, &targets)).collect();
        let reviews: Vec<Value> = writes.iter().flat_map(|write| write.reviews(number)).collect();
        let mut answers = answers(&rig.scratch, &["-f", "inputs.yaml"], &reviews).into_iter();
        for write in writes {
            let own: Vec<Value> = answers.by_ref().take(write.verbs().len()).collect();
            let is_denied = own.iter().any(|it| it["decision"] == decision(&json!({"allowed": false, "denied": true})));
            cases.push((number, inputs.clone(), write, is_denied));
        }
    }
    rig.install(&printed);
    let faults = parallel_map(4, &cases, |(number, inputs, write, is_denied)| {
        let (reply, asked) = (write.send(rig, *number), &write.reviews(*number)[0]["spec"]);
        (reply.is_some() != *is_denied).then(|| format!("{asked}\ndenied: {is_denied}, refused: {reply:?}\n{inputs}"))
    });
    assert_none(&faults.into_iter().flatten().collect::<Vec<_>>());
    let denied = cases.iter().filter(|case| case.3).count();
    println!("{denied} of {} writes were refused", cases.len());
    assert!((cases.len() / 10..cases.len() * 9 / 10).contains(&denied));
}

/// Two Policies in a chain that is only for callers whose UID is `number`, so that all chains fit in one server.
fn inputs(rng: &mut Rng, number: usize, rig: &Rig) -> String {
    let (mut text, mut entries, own) = (String::new(), Vec::new(), format!("request.uid == '{number}'"));
    for name in ["first", "second"].map(|it| format!("{it}-{number}")) {
        text += &policy(&name, &(0..rng.usize(1..4)).map(|position| rule(rng, position)).collect::<Vec<_>>());
        let other = chance(rng, 0.3).then(|| pick(rng, &CONDITIONS[1..]));
        let conditions: Vec<&str> = [own.as_str()].into_iter().chain(other).collect();
        let settings = json!({"failurePolicy": pick(rng, &["Deny", "NoOpinion"])});
        entries.push(webhook(&name, &unused_kubeconfig(&rig.scratch), &conditions, &settings));
    }
    entries.push(builtin("RBAC"));
    format!("{text}---\n{}\n", chain(&entries))
}

fn rule(rng: &mut Rng, position: usize) -> Value {
    let effect = pick(rng, &["Allow", "Deny", "Deny"]);
    let mut rule = json!({"name": format!("rule-{position}"), "effect": effect, "match": matcher(rng)});
    for (key, probability, value) in [
        ("except", 0.4, matcher(rng)),
        ("when", 0.4, pick(rng, &CONDITIONS).into()),
        ("dryRun", 0.1, true.into()),
        ("seal", if effect == "Deny" { 0.15 } else { 0.0 }, pick(rng, &["Strict", "Admission"]).into()),
    ] {
        if chance(rng, probability) {
            rule[key] = value;
        }
    }
    rule
}

fn matcher(rng: &mut Rng) -> Value {
    let mut fields = serde_json::Map::new();
    while fields.is_empty() {
        for (key, probability, values) in FIELDS {
            if chance(rng, probability) {
                fields.insert(key.into(), (0..rng.usize(1..4)).map(|_| pick(rng, values)).collect());
            }
        }
    }
    fields.into()
}

fn targets(rig: &Rig) -> Vec<Target> {
    let admin = rig.cluster.admin().client();
    // The earlier parts left some, and a collection must have one object.
    for (api_version, plural) in [("v1", "pods"), ("apps/v1", "deployments")] {
        admin.send("DELETE", &collection(api_version, "prod-eu", plural), "").unwrap().json();
    }
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version("v1"), version("v2")]});
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).json();
    wait_for("widgets", || (admin.get("/apis/example.com/v2/widgets").status == 200).then_some(()));

    let (pod, labels) = (json!({"containers": [{"name": "a", "image": "a"}]}), json!({"app": "a"}));
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let deployment = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let mut all = Vec::new();
    let mut add = |object: Value, plural, subresources: &[&'static str]| {
        let target = Target { object, plural, subresource: "" };
        let created = admin.post(&target.collection(), &target.object);
        assert!([201, 409].contains(&created.status), "{created:?}");
        all.extend(subresources.iter().map(|subresource| Target { subresource, ..target.clone() }));
    };
    for (home, name) in NAMESPACES.into_iter().zip(["db", "web", "dns"]) {
        add(object("v1", "Secret", home, name, json!({})), "secrets", &[""]);
        add(object("v1", "Pod", home, name, json!({"spec": pod})), "pods", &["", "exec", "status"]);
        add(object("apps/v1", "Deployment", home, name, deployment.clone()), "deployments", &["", "scale"]);
        add(object("example.com/v1", "Widget", home, name, json!({})), "widgets", &[""]);
        add(object("example.com/v2", "Widget", home, name, json!({})), "widgets", &[""]);
        // The server keeps ConfigMaps in kube-system, and has a check of its own on deleting it.
        if home != "kube-system" {
            add(object("v1", "ConfigMap", home, name, json!({})), "configmaps", &[""]);
            add(object("v1", "Namespace", "", home, json!({})), "namespaces", &[""]);
        }
    }
    // It has no address, so a connection that is admitted goes nowhere.
    add(object("v1", "Node", "", "db", json!({})), "nodes", &["", "", "proxy"]);
    let hooks = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "web", json!({}));
    add(hooks, "validatingwebhookconfigurations", &[""]);
    all
}

impl Target {
    fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn collection(&self) -> String {
        collection(self.text("/apiVersion"), self.text("/metadata/namespace"), self.plural)
    }
}

impl Write {
    fn random(rng: &mut Rng, targets: &[Target]) -> Self {
        let target = pick(rng, targets);
        let verbs: &[&str] = match (target.plural, target.subresource) {
            (_, "exec" | "proxy") => &["create", "get"],
            (_, "status" | "scale") => &["patch"],
            ("namespaces", _) => &["create", "update", "patch", "delete"],
            _ => &["create", "update", "patch", "delete", "deletecollection"],
        };
        let mut groups = vec!["system:authenticated"];
        groups.extend(["platform", "team-a"].into_iter().filter(|_| chance(rng, 0.3)));
        let ticket = pick(rng, &[None, Some("open"), Some("closed")]);
        Self { user: pick(rng, &["dana", "erin", "dave"]), groups, ticket, verb: pick(rng, verbs), target }
    }

    /// Those that admission cannot tell from its own.
    fn verbs(&self) -> Vec<&'static str> {
        match (self.target.subresource, self.verb) {
            ("exec", _) => vec!["create", "get"],
            ("proxy", _) => vec!["create", "get", "update", "patch", "delete"],
            (_, "update" | "patch") => vec!["update", "patch"],
            (_, verb) => vec![verb],
        }
    }

    fn reviews(&self, uid: usize) -> Vec<Value> {
        let Self { user, groups, ticket, target, .. } = self;
        let (api_version, name) = (target.text("/apiVersion"), target.text("/metadata/name"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let is_in_itself = target.plural == "namespaces" && self.verb != "create";
        let namespace = if is_in_itself { name } else { target.text("/metadata/namespace") };
        let extra = ticket.map_or(json!({}), |ticket| json!({"ticket": [ticket]}));
        let of_verb = |verb| {
            let attributes = json!({
                "verb": verb, "group": group, "version": version, "resource": target.plural,
                "subresource": target.subresource, "namespace": namespace, "name": name,
            });
            review(
                json!({"user": user, "groups": groups, "uid": uid.to_string(), "extra": extra, "resourceAttributes": attributes}),
            )
        };
        self.verbs().into_iter().map(of_verb).collect()
    }

    /// The reply, if an admission policy refused.
    fn send(&self, rig: &Rig, uid: usize) -> Option<String> {
        let (uid, target) = (uid.to_string(), &self.target);
        let ticket = self.ticket.map(|it| ("Impersonate-Extra-ticket", it));
        let headers: Vec<_> = [("Impersonate-Uid", uid.as_str())].into_iter().chain(ticket).collect();
        let client = rig.client(self.user, &self.groups).with_headers(&headers);
        let own = format!("{}/{}/{}", target.collection(), target.text("/metadata/name"), target.subresource);
        let own = own.trim_end_matches('/');
        let is_connection = ["exec", "proxy"].contains(&target.subresource);
        let response = match self.verb {
            "get" => client.get(&format!("{own}/?command=id&stdout=true")),
            "create" if is_connection => client.post(&format!("{own}/?command=id&stdout=true"), &json!({})),
            "create" => attempt(&client, "POST", &target.collection(), &target.object),
            "update" => attempt(&client, "PUT", own, &rig.cluster.admin().get(own)),
            "patch" => attempt(&client, "PATCH", own, &json!({"metadata": {"labels": {"a": "b"}}})),
            "delete" => attempt(&client, "DELETE", own, &Value::Null),
            _ => attempt(&client, "DELETE", &target.collection(), &Value::Null),
        };
        if response.text.contains(" denied request: ") {
            return Some(response.text);
        }
        // Both of these come after admission: the name is taken, or there is no kubelet to connect to.
        let has_no_host =
            ["does not have a host", "no preferred addresses"].iter().any(|it| response.text.contains(it));
        assert!(response.status < 300 || response.status == 409 || has_no_host, "{} {own}: {response:?}", self.verb);
        None
    }
}

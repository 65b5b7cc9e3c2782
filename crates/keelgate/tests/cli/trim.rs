//! `trim` on events that the lab's server does not produce by itself. The live tests judge the rest.

use keelgate_lab::assert_as_recorded;
use serde_json::{Value, json};

use crate::cloud_logs::of_gke;
use crate::{Desk, binding, rbac};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A request by dana, such as `get /version 200`.
fn event(request: &str, more: Value) -> Value {
    let [verb, uri, code] = request.split(' ').collect::<Vec<_>>()[..] else { panic!("{request}") };
    let mut event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "stage": "ResponseComplete", "verb": verb, "requestURI": uri,
        "user": {"username": "dana", "groups": ["devs", "system:authenticated"]},
        "responseStatus": {"code": code.parse::<u16>().unwrap()}, "requestReceivedTimestamp": "2026-03-01T10:00:00.5Z",
    });
    event.as_object_mut().unwrap().extend(more.as_object().into_iter().flatten().map(|(k, v)| (k.clone(), v.clone())));
    event
}

fn plain(requests: &[&str]) -> Vec<Value> {
    requests.iter().map(|request| event(request, Value::Null)).collect()
}

fn desk_with(events: &[Value]) -> Desk {
    let desk = Desk::new();
    desk.0.write("log", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    desk
}

/// Each rule as `NAMESPACE VERBS RESOURCES NAMES`, with the exit code and what went to stderr.
fn trimmed(desk: &Desk, flags: &str) -> (Vec<String>, i32, String) {
    let finished = desk.run(&format!("keelgate trim log {flags} -o json"));
    let list: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    let mut rules = Vec::new();
    for role in list["items"].as_array().unwrap() {
        for rule in role["rules"].as_array().into_iter().flatten() {
            let words = |key| Some(rule[key].as_array()?.iter().flat_map(Value::as_str).collect::<Vec<_>>().join(","));
            let lists = ["verbs", "resources", "nonResourceURLs", "resourceNames"].into_iter().filter_map(words);
            let namespace = role["metadata"]["namespace"].as_str().unwrap_or("-");
            rules.push(format!("{namespace} {}", lists.collect::<Vec<_>>().join(" ")));
        }
    }
    (rules, finished.code.unwrap(), finished.stderr)
}

#[track_caller]
fn rules(events: &[Value], flags: &str) -> Vec<String> {
    let (rules, code, stderr) = trimmed(&desk_with(events), flags);
    assert_eq!(code, 0, "{stderr}");
    rules
}

#[test]
fn each_request_gets_its_narrowest_right() {
    for (request, expected) in [
        ("get /api/v1/namespaces/a/pods/x 404", &["a get pods x"][..]),
        ("create /api/v1/namespaces/a/pods 409", &["a create pods"]),
        ("watch /api/v1/pods?watch=1&fieldSelector=metadata.name%3Dx 200", &["- watch pods x"]),
        ("deletecollection /api/v1/pods?fieldSelector=metadata.name%3Dx 200", &["- deletecollection pods"]),
        ("patch /api/v1/namespaces/a/pods/x 200", &["a patch pods x"]),
        ("update /api/v1/namespaces/a/services/x 201", &["a create,update services x"]),
        ("get /api/v1/namespaces/a/pods/x/attach 101", &["a create,get pods/attach x"]),
        ("create /api/v1/namespaces/a/serviceaccounts/x/token 201", &["a create serviceaccounts/token x"]),
        ("get /api/v1/namespaces/a 404", &["- get namespaces a"]),
        ("get /api/v1/namespaces/a/pods/* 404", &["a get pods *"]),
        ("get /metrics 200", &["- get /metrics"]),
        ("get /apis/apps/v1 200", &[]),
        ("create /apis/authorization.k8s.io/v1/selfsubjectaccessreviews 201", &[]),
        ("list /api/v1/secrets 403", &[]),
        ("list /api/v1/* 404", &[]),
        ("list /apis/*/v1/secrets 404", &[]),
        ("get /api/v1/namespaces/a/*/x/log 404", &[]),
        ("* /metrics 405", &[]),
        ("get /logs/%2A 404", &[]),
        ("list /api/v1/namespaces/No_Such/pods 200", &[]),
    ] {
        assert_eq!(rules(&plain(&[request]), "--as dana"), expected, "{request}");
    }
}

#[test]
fn too_many_names_become_all_but_never_those_of_secrets() {
    let get = |resource, name| event(&format!("get /api/v1/namespaces/a/{resource}/{name} 200"), Value::Null);
    let desk = desk_with(&["pods", "secrets"].map(|it| ["x", "y", "z"].map(|name| get(it, name))).concat());
    assert_eq!(trimmed(&desk, "--as dana --max-names 3").0, ["a get pods,secrets x,y,z"]);
    let (rules, _, stderr) = trimmed(&desk, "--as dana --max-names 2");
    assert_eq!(rules, ["a get pods", "a get secrets x,y,z"]);
    assert!(stderr.contains("`get pods` in a is granted on every name"), "{stderr}");
}

#[test]
fn an_impersonator_needs_only_to_impersonate_and_the_other_needs_the_request() {
    let other = json!({"username": "ann", "groups": ["ops", "system:authenticated"]});
    let mut events = [event("list /api/v1/nodes 200", json!({"impersonatedUser": other}))];
    for whose in ["--as dana", "--as-group devs"] {
        assert_eq!(rules(&events, whose), ["- impersonate groups ops", "- impersonate users ann"]);
    }
    for whose in ["--as ann", "--as-group ops"] {
        assert_eq!(rules(&events, whose), ["- list nodes"]);
    }
    events[0]["authenticationMetadata"] = json!({"impersonationConstraint": "impersonate:user-info"});
    let (rules, code, _) = trimmed(&desk_with(&events), "--as dana");
    assert_eq!((rules.len(), code), (0, 3));
}

#[test]
fn the_yaml_loads_for_any_name_and_allows_the_log_again() {
    for (user, kind) in [("system:serviceaccount:ci:job", "ServiceAccount"), ("arn:a/b%\u{85}c: d #e", "User")] {
        let by = json!({"user": {"username": user}});
        let requests = ["get /api/v1/namespaces/no/pods/1e3 200", "list /api/v1/nodes 200", "get /logs/%0Aa 200"];
        let desk = desk_with(&requests.map(|request| event(request, by.clone())));
        desk.run(&format!("gzip <log | keelgate trim --as '{user}' >out.yaml")).success();
        assert_eq!(desk.0.read("out.yaml").matches(&format!("- kind: {kind}\n")).count(), 2);
        desk.run("keelgate review log -f out.yaml --changed --fail-on-change").success();
    }
}

fn role_write(body: Value) -> Value {
    let mut more = body;
    more["objectRef"] = json!({"resource": "roles", "name": "r"});
    event(&format!("create {RBAC}/namespaces/a/roles 201"), more)
}

fn binding_write(kind: &str, name: &str) -> Value {
    let body = json!({"requestObject": {"kind": "RoleBinding", "roleRef": {"kind": kind, "name": name}}});
    event(&format!("create {RBAC}/namespaces/a/rolebindings 201"), body)
}

#[test]
fn a_written_role_needs_what_it_grants_from_the_log_or_else_from_the_inputs() {
    let granted = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    let expected = ["a list pods", "a create roles"];
    for key in ["requestObject", "responseObject"] {
        assert_eq!(rules(&[role_write(json!({key: {"kind": "Role", "rules": granted}}))], "--as dana"), expected);
    }
    let desk = desk_with(&[role_write(json!({}))]);
    let (rules, code, stderr) = trimmed(&desk, "--as dana");
    assert!(rules == ["a create roles"] && code == 3 && stderr.contains("Role a/r"), "{stderr}");
    desk.0.write("in.yaml", rbac("Role", &format!("metadata: {{name: r, namespace: a}}, rules: {granted}")));
    let (rules, code, _) = trimmed(&desk, "--as dana -f in.yaml");
    assert!(rules == expected && code == 0, "{rules:?}");

    let labels = json!({"requestObject": {"metadata": {"labels": {"a": "b"}}}});
    let aggregated =
        json!({"requestObject": {"kind": "ClusterRole", "aggregationRule": {"clusterRoleSelectors": [{}]}}});
    for (request, body) in [("patch", labels), ("update", aggregated)] {
        let desk = desk_with(&[event(&format!("{request} {RBAC}/clusterroles/r 200"), body)]);
        assert_eq!(trimmed(&desk, "--as dana").1, 3, "{request}");
    }
}

#[test]
fn a_written_binding_needs_bind_unless_its_role_is_there_and_held() {
    let (role, own) = (role_write(json!({"requestObject": {"kind": "Role"}})), binding_write("Role", "r"));
    assert_eq!(rules(&[role.clone(), own.clone()], "--as dana"), ["a create rolebindings,roles"]);
    assert_eq!(rules(&[own, role], "--as dana"), ["a create rolebindings,roles", "a bind roles r"]);
    let of_view = [binding_write("ClusterRole", "view")];
    assert_eq!(rules(&of_view, "--as dana"), ["a bind clusterroles view", "a create rolebindings"]);

    let desk = desk_with(&plain(&[&format!("patch {RBAC}/clusterrolebindings/b 200")]));
    assert_eq!(trimmed(&desk, "--as dana").1, 3);
    desk.0.write("in.yaml", binding("view", ""));
    assert_eq!(trimmed(&desk, "--as dana -f in.yaml").0, ["- patch clusterrolebindings b", "- bind clusterroles view"]);
}

#[test]
fn unused_rules_verbs_and_resources_are_listed_with_their_lines() {
    let desk = desk_with(&plain(&["get /api/v1/namespaces/a/pods/x 200", "list /api/v1/secrets 403"]));
    let rules = "\n{apiGroups: [''], resources: [pods], verbs: [get]},\
        \n{apiGroups: [''], resources: [pods, services], verbs: [get, delete]},\
        \n{apiGroups: [''], resources: [pods], verbs: [get], resourceNames: [other]},\
        \n{apiGroups: [''], resources: [secrets], verbs: ['*']}";
    let role = rbac("ClusterRole", &format!("metadata: {{name: r}}, rules: [{rules}]"));
    desk.0.write("in.yaml", role + &binding("r", "{kind: User, name: dana}"));
    let list = desk.json("keelgate trim log --as dana -f in.yaml -o json");
    let shown = |it: &Value| format!("{} {} {} {}", it["line"], it["whole"], it["verbs"], it["resources"]);
    assert_eq!(
        list["unused"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>(),
        [r#"4 false ["delete"] ["services"]"#, r#"5 true ["get"] ["pods"]"#, r#"6 true ["*"] ["secrets"]"#]
    );
    assert_as_recorded("trim", &list, &[]);
    let stderr = desk.run("keelgate trim log --as dana -f in.yaml").stderr;
    assert!(stderr.contains("in.yaml:6") && stderr.contains("* on secrets"), "{stderr}");
}

#[test]
fn what_the_log_does_not_settle_is_never_a_clean_result() {
    let desk = desk_with(&plain(&["list /api/v1/nodes 200"]));
    assert!(desk.refusal("keelgate trim log --as Dana").contains("no request by User Dana. Its users are dana"));
    assert!(desk.refusal("keelgate trim log --as-group dev").contains("Its groups are devs"));
    assert!(desk.refusal("keelgate trim /dev/null --as dana").contains("or by anyone else"));
    assert_eq!(desk.run("(cat log; head -c 60 log) | keelgate trim --as dana").code, Some(2));

    let of_webhook = event("list /api/v1/secrets 0", json!({"annotations": {"keelgate/decision": "no-opinion"}}));
    let (rules, code, _) = trimmed(&desk_with(&[of_webhook]), "--as dana");
    assert_eq!((rules.len(), code), (0, 3));
}

#[test]
fn on_gke_a_user_is_known_and_a_group_only_in_part() {
    let reason = r#"RBAC: allowed by ClusterRoleBinding "b" of ClusterRole "edit" to Group "devs""#;
    let desk = desk_with(&[
        of_gke("dana", "io.k8s.core.v1.pods.create", "core/v1/namespaces/a/pods/x", reason),
        of_gke(
            "dana",
            "io.k8s.core.v1.pods.delete",
            "core/v1/namespaces/a/pods/x",
            "access granted by IAM permissions.",
        ),
    ]);
    let (rules, code, stderr) = trimmed(&desk, "--as dana");
    assert!(rules == ["a create pods", "a delete pods x"] && code == 0 && stderr.contains("Data Access"), "{rules:?}");
    let (rules, code, _) = trimmed(&desk, "--as-group devs");
    assert!(rules == ["a create pods"] && code == 3, "{rules:?}");
}

#[test]
fn a_right_that_only_kubelets_check_is_not_called_unused_without_a_warning() {
    let desk = desk_with(&plain(&["list /api/v1/pods 200"]));
    for (resource, is_unseen) in [("nodes/metrics", true), ("nodes/status", false)] {
        let rules = format!("rules: [{{apiGroups: [''], resources: [{resource}], verbs: [get]}}]");
        let role = rbac("ClusterRole", &format!("metadata: {{name: r}}, {rules}"));
        desk.0.write("rbac.yaml", role + &binding("r", "{kind: User, name: dana}"));
        let (_, _, said) = trimmed(&desk, "--as dana -f rbac.yaml");
        assert_eq!(said.contains(&format!("leaves no event: {resource}")), is_unseen, "{said}");
    }
}

//! A Policy decides through an index. Its judge here is the definition: try every rule, in order.

use std::collections::BTreeMap;

use fastrand::Rng;
use keelgate_access::policy::{Fit, Policy, Rule, Time};
use keelgate_access::review::Review;
use keelgate_access::{Inputs, Request, Resources};
use serde_json::{Map, Value, json};

const POLICIES: usize = 300;
const REQUESTS: usize = 300;

const USERS: &[&str] =
    &["dana", "dan", "éva", "system:serviceaccount:prod:ci", "system:kube-scheduler", "system:anonymous"];
const GROUPS: &[&str] = &["ops", "dev", "devops", "system:nodes", "system:authenticated", "system:unauthenticated"];
const VERBS: &[&str] = &[
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "impersonate",
    "impersonate:user-info",
    "impersonate-on:user-info:get",
];
const TYPES: &[(&str, &str)] = &[
    ("", "secrets"),
    ("", "secrets"),
    ("", "configmaps"),
    ("", "pods"),
    ("", "pods/exec"),
    ("", "pods/status"),
    ("", "nodes"),
    ("", "nodes/proxy"),
    ("", "namespaces"),
    ("", "users"),
    ("", "serviceaccounts/token"),
    ("apps", "deployments"),
    ("apps", "deployments/scale"),
    ("authentication.k8s.io", "users"),
    ("authentication.k8s.io", "nodes"),
    ("rbac.authorization.k8s.io", "rolebindings"),
    ("example.com", "widgets"),
];
const NAMESPACES: &[&str] = &["prod", "prod-eu", "eu-prod-eu", "kube-system", ""];
const NAMES: &[&str] = &["key", "key-key", "aws-auth", "prod", "system:node:key"];
const PATHS: &[&str] = &["/healthz", "/logs", "/logs/audit"];
const CONDITIONS: &[&str] = &[
    "request.user != 'dana'",
    "'ops' in request.groups",
    "request.resourceAttributes.name == 'key'",
    "has(request.resourceAttributes) && request.resourceAttributes.verb == 'get'",
    "has(request.resourceAttributes) && request.resourceAttributes.namespace.startsWith('prod')",
    "request.extra['absent'][0] == 'fails'",
];
const INSTANTS: &[&str] = &["2027-01-01T00:00:00Z", "2028-01-01T00:00:00Z", "2029-01-01T00:00:00Z"];

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

/// One of the words, with up to three stretches of it replaced by `*`.
fn pattern(random: &mut Rng, words: &[&str]) -> String {
    let mut letters: Vec<char> = pick(random, words).chars().collect();
    for _ in 0..pick(random, &[0, 0, 0, 0, 1, 1, 2, 3]) {
        let from = random.usize(..=letters.len());
        letters.splice(from..random.usize(from..=letters.len()), ['*']);
    }
    letters.into_iter().collect()
}

/// Each field is given one time in `rarity`.
fn matcher(random: &mut Rng, rarity: u8) -> Map<String, Value> {
    let (api_groups, resources): (Vec<_>, Vec<_>) = TYPES.iter().copied().unzip();
    let mut fields = vec![("users", USERS), ("groups", GROUPS), ("verbs", VERBS)];
    if random.u8(..8) == 0 {
        fields.push(("nonResourceURLs", PATHS));
    } else {
        fields.extend([("apiGroups", &api_groups[..]), ("resources", &resources)]);
        fields.extend([("namespaces", NAMESPACES), ("names", NAMES)]);
    }
    fields.retain(|_| random.u8(..rarity) == 0);
    let patterns = |(field, words): (&str, &[&str])| {
        (field.to_owned(), (0..random.usize(1..4)).map(|_| pattern(random, words)).collect())
    };
    fields.into_iter().map(patterns).collect()
}

fn random_policy(random: &mut Rng) -> Value {
    // A dry run decides nothing, so in a Policy of those no rule hides behind an earlier one.
    let (dry_runs_in_ten, rarity) = (pick(random, &[1, 5, 10]), random.u8(2..4));
    let (callers, words) = pick(random, &[("users", USERS), ("groups", GROUPS)]);
    let often_spared = pattern(random, words);
    let mut rules = Vec::<Value>::new();
    for position in 0..pick(random, &[1, 3, 10, 40]) {
        let mut matched = matcher(random, rarity);
        // Rules that differ in one or two fields, as those of teams do, make the tree deep.
        if position > 0 && random.bool() {
            let mut earlier = rules[random.usize(..position)]["match"].as_object().unwrap().clone();
            earlier.extend(matcher(random, 6));
            matched = if earlier.contains_key("nonResourceURLs") { matched } else { earlier };
        }
        let is_deny = random.u8(..4) > 0;
        let mut rule = json!({
            "name": format!("r{position}"),
            "effect": if is_deny { "Deny" } else { "Allow" },
            "match": matched,
            "dryRun": random.u8(..10) < dry_runs_in_ten,
        });
        let mut except = if random.bool() { matcher(random, 5) } else { Map::new() };
        if random.u8(..3) > 0 {
            except.insert(callers.into(), json!([pattern(random, words), often_spared]));
        }
        let mut optional = vec![
            ("except", !except.is_empty(), except.into()),
            ("when", random.u8(..5) == 0, json!(pick(random, CONDITIONS))),
            ("expires", random.u8(..5) == 0, json!(pick(random, INSTANTS))),
            ("seal", is_deny && random.u8(..5) == 0, json!(pick(random, &["Strict", "Admission"]))),
        ];
        optional.retain(|(_, is_given, _)| *is_given);
        optional.into_iter().for_each(|(field, _, value)| rule[field] = value);
        rules.push(rule);
    }
    json!({"apiVersion": "keelgate/v1", "kind": "Policy", "metadata": {"name": "p"}, "rules": rules})
}

/// Now and then a value is `*` or empty, which a review may ask about, or far longer than any pattern.
fn value(random: &mut Rng, words: &[&str]) -> String {
    match random.u8(..40) {
        0 | 1 => "*".into(),
        2 => String::new(),
        3 => format!("{}{}{}", pick(random, words), "-".repeat(600), pick(random, words)),
        _ => pick(random, words).into(),
    }
}

fn random_request(random: &mut Rng) -> (Value, Request) {
    let groups: Vec<_> = (0..random.usize(..3)).map(|_| value(random, GROUPS)).collect();
    let mut spec = json!({"user": value(random, USERS), "groups": groups});
    if spec["user"] == "" {
        spec["groups"] = json!(["dev"]);
    }
    if random.u8(..10) == 0 {
        spec["nonResourceAttributes"] = json!({"verb": value(random, &["get", "post"]), "path": value(random, PATHS)});
    } else {
        let (group, path) = pick(random, TYPES);
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let name = value(random, NAMES);
        let mut attributes = json!({
            "verb": value(random, VERBS),
            "group": value(random, &[group]),
            "resource": value(random, &[resource]),
            "subresource": value(random, &[subresource]),
            "namespace": value(random, NAMESPACES),
        });
        match random.u8(..4) {
            0 => {}
            1 => attributes["fieldSelector"] = json!({"rawSelector": format!("metadata.name={name}")}),
            _ => attributes["name"] = name.into(),
        }
        spec["resourceAttributes"] = attributes;
    }
    let request = Review::parse(json!({"spec": spec}).to_string().as_bytes()).unwrap().request;
    (spec, request)
}

/// The dry runs that apply, and then the rule that decides.
fn by_scan<'p>(policy: &'p Policy, request: &Request, known: &Resources, gateway: bool, time: Time) -> Vec<&'p Rule> {
    let mut applying = Vec::new();
    for written in policy.rules.iter().filter(|rule| rule.is_in_force(time)) {
        applying.extend(written.with_closings(gateway).find(|rule| rule.decides(&rule.fit(request, known))));
        if applying.last().is_some_and(|rule| !rule.dry_run) {
            break;
        }
    }
    applying
}

#[test]
fn the_index_finds_what_trying_every_rule_finds() {
    let seed = std::env::var("KEELGATE_SEED").map_or(22, |seed| seed.parse().unwrap());
    let (mut random, mut seen) = (Rng::with_seed(seed), BTreeMap::<&str, usize>::new());
    for _ in 0..POLICIES {
        let text = random_policy(&mut random).to_string();
        let mut inputs = Inputs::new("default");
        inputs.keep_dead_values();
        inputs.add_file("policy.json", &text);
        let model = inputs.finish().unwrap_or_else(|problems| panic!("{problems}\n{text}"));
        let (policy, known) = (&model.policies[0], model.chain.resources());
        for _ in 0..REQUESTS {
            let ((spec, request), gateway) = (random_request(&mut random), random.bool());
            let time = pick(&mut random, &[Time::Unknown, Time::At(INSTANTS[1].parse().unwrap())]);
            let expected = by_scan(policy, &request, known, gateway, time);
            let mut found = Vec::new();
            let decisive = policy.decide(&request, known, gateway, time, &mut found);
            assert!(found.iter().all(|rule| rule.dry_run) && decisive.is_none_or(|rule| !rule.dry_run));
            found.extend(decisive);
            let reasons = |rules: &[&Rule]| rules.iter().map(|rule| rule.reason.clone()).collect::<Vec<_>>();
            assert!(
                found.iter().copied().map(std::ptr::from_ref).eq(expected.iter().copied().map(std::ptr::from_ref)),
                "seed {seed}: found {:?}, expected {:?}\n{spec}\n{text}",
                reasons(&found),
                reasons(&expected)
            );
            for rule in expected {
                let (fit, widened_from) = rule.fit_and_verb(&request, known);
                let kinds = [
                    ("decides", !rule.dry_run),
                    ("is a dry run", rule.dry_run),
                    ("is widened", widened_from.is_some()),
                    ("is a closing", rule.closing.is_some()),
                    ("expires", rule.expires.is_some()),
                    ("has an except", rule.except.is_some()),
                    ("has a when that fails", matches!(fit, Fit::WhenFailed(_))),
                    ("has a when that may hold", matches!(fit, Fit::WhenMayHold)),
                ];
                kinds.into_iter().for_each(|(kind, is_so)| *seen.entry(kind).or_default() += usize::from(is_so));
            }
        }
    }
    assert!(seen.values().all(|count| *count >= 20), "too few rules of some kind applied: {seen:?}");
}

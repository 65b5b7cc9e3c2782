//! Generated chains: the same decisions as the live server, from the same questions to the same webhooks.

use std::path::PathBuf;

use fastrand::Rng;
use keelgate_lab::generate::{RbacState, chance, list, pick};
use keelgate_lab::{Cluster, MockWebhook, Reply, Scratch, kubernetes_minor};
use serde_json::{Value, json};

use crate::replies::{odd_replies, uid};
use crate::support::cli::answers;
use crate::support::compare::{assert_none, assert_varied, disagreements};
use crate::support::documents::{builtin, chain, webhook};
use crate::support::seed;

const CHAINS: usize = 40;
const REQUESTS_PER_CHAIN: usize = 40;

/// Those that select through an attribute block or an `extra` key fail where it is absent.
const CONDITIONS: &[&str] = &[
    "true",
    "false",
    "has(request.resourceAttributes)",
    "!has(request.nonResourceAttributes)",
    "request.user != 'visitor'",
    "!request.user.startsWith('system:serviceaccount:')",
    "'system:authenticated' in request.groups",
    "request.groups.all(group, group != 'oncall')",
    "int(request.uid) % 4 != 0",
    "12 / (int(request.uid) % 5) > 3",
    "request.extra['example.com/team'][0] == 'blue'",
    "!('example.com/team' in request.extra) || 'red' in request.extra['example.com/team']",
    "request.resourceAttributes.verb in ['get', 'list', 'watch', 'create', 'delete']",
    "request.resourceAttributes.namespace != ''",
    "request.resourceAttributes.version == '*'",
    "request.nonResourceAttributes.path.startsWith('/metrics') || request.user != 'visitor'",
    "request.?resourceAttributes.?subresource.orValue('') == ''",
    "!has(request.resourceAttributes.fieldSelector)",
    "request.resourceAttributes.labelSelector.requirements.exists(term, term.key == 'app')",
];

/// Webhooks whose replies depend only on the seed and the request's `uid`, and one that never replies.
struct Webhooks {
    replying: Vec<(MockWebhook, PathBuf)>,
    hanging: (MockWebhook, PathBuf),
}

impl Webhooks {
    fn start(scratch: &Scratch, rng: &mut Rng) -> Self {
        let named = |name: &str, mock: MockWebhook| {
            let kubeconfig = mock.kubeconfig().write(scratch, name);
            (mock, kubeconfig)
        };
        let builders = [
            MockWebhook::builder(),
            MockWebhook::builder().http1_only().require_token("secret"),
            MockWebhook::builder().require_client_certificate(),
            MockWebhook::builder().plain_http(),
        ];
        let replying = builders.into_iter().enumerate().map(|(index, builder)| {
            let (salt, odd) = (rng.u64(..), odd_replies());
            let mock = builder.start(move |call| reply(&mut Rng::with_seed(salt ^ uid(call) as u64), &odd));
            named(&format!("hook-{index}"), mock)
        });
        Self { replying: replying.collect(), hanging: named("hanging", MockWebhook::builder().start(|_| Reply::Hang)) }
    }

    /// Every question since the last look, in a fixed order.
    ///
    /// The hanging webhook is left out: on a busy machine its short timeout may pass before the question is sent.
    fn take_questions(&self) -> Vec<String> {
        let mut questions = Vec::new();
        for (index, (mock, _)) in self.replying.iter().enumerate() {
            questions.extend(mock.take_calls().into_iter().map(|mut call| {
                call.body.sort_all_objects();
                format!("hook-{index} {} {} {}", call.method, call.target, call.body)
            }));
        }
        questions.sort();
        questions
    }
}

fn reply(rng: &mut Rng, odd: &[Reply]) -> Reply {
    match rng.u8(..20) {
        0..3 => Reply::Allow,
        3..5 => Reply::Deny,
        5 => Reply::Status(json!({"allowed": true, "denied": true})),
        6..10 => pick(rng, odd),
        _ => Reply::NoOpinion,
    }
}

/// RBAC is in every chain, because the server refuses a reload that drops it.
fn generated_chain(rng: &mut Rng, webhooks: &Webhooks) -> String {
    let mut entries = vec![builtin("RBAC")];
    for (kind, probability) in [("AlwaysAllow", 0.2), ("AlwaysDeny", 0.4)] {
        if chance(rng, probability) {
            entries.push(builtin(kind));
        }
    }
    let count = rng.usize(2..=webhooks.replying.len());
    let mut chosen: Vec<_> =
        rng.choose_multiple(&webhooks.replying, count).into_iter().map(|hook| (hook, "30s")).collect();
    if chance(rng, 0.3) {
        chosen.push((&webhooks.hanging, "20ms"));
    }
    for ((_, kubeconfig), timeout) in chosen {
        let count = rng.usize(..=3);
        let conditions = rng.choose_multiple(CONDITIONS.iter().copied(), count);
        let settings = json!({
            "timeout": timeout,
            "subjectAccessReviewVersion": pick(rng, &["v1", "v1beta1"]),
            "failurePolicy": pick(rng, &["Deny", "NoOpinion"]),
        });
        entries.push(webhook(kubeconfig.file_stem().unwrap().to_str().unwrap(), kubeconfig, &conditions, &settings));
    }
    rng.shuffle(&mut entries);
    chain(&entries)
}

/// A request of the RBAC generator, with the fields that only webhooks see. Its `uid` keeps it out of any cache.
fn generated_review(rng: &mut Rng, state: &mut RbacState, uid: usize) -> Value {
    let mut review = state.request();
    let spec = &mut review["spec"];
    spec["uid"] = json!(uid.to_string());
    match rng.u8(..20) {
        0 => spec["groups"] = json!(["oncall", "system:masters"]),
        1 => spec["groups"] = json!([]),
        2..5 => spec["groups"].as_array_mut().unwrap().push(json!("oncall")),
        _ => {}
    }
    if chance(rng, 0.6) {
        let teams = pick(rng, &[json!(["blue"]), json!(["red", "blue"]), json!([])]);
        spec["extra"] = json!({"example.com/team": teams, "Scopes": ["<a&b>", "é"]});
    }
    if let Some(attributes) = spec.get_mut("resourceAttributes") {
        attributes["version"] = json!(pick(rng, &["", "v1", "v1beta1"]));
        if chance(rng, 0.3) {
            attributes["fieldSelector"] =
                selector(rng, &["spec.nodeName=n1", "b!=2,a==1", "metadata.name=web", "broken"]);
        }
        if chance(rng, 0.3) {
            let raw = ["app=web", "tier in (b, a),!old,app", "app!=db,size>3", "app notin (x)", "in in in"];
            attributes["labelSelector"] = selector(rng, &raw);
        }
    }
    review
}

fn selector(rng: &mut Rng, raw: &[&str]) -> Value {
    if chance(rng, 0.5) {
        return json!({"rawSelector": pick(rng, raw)});
    }
    let terms = [
        json!({"key": "app", "operator": "In", "values": ["web"]}),
        json!({"key": "zone", "operator": "NotIn", "values": ["a"]}),
        json!({"key": "tier", "operator": "In", "values": ["b", "a"]}),
        json!({"key": "old", "operator": "DoesNotExist"}),
        json!({"key": "new", "operator": "Exists"}),
        json!({"key": "size", "operator": "Near", "values": ["3"]}),
    ];
    let count = rng.usize(1..=3);
    json!({"requirements": rng.choose_multiple(terms, count)})
}

#[test]
fn generated_chains_decide_and_ask_as_the_server_does() {
    let (mut rng, scratch) = (Rng::with_seed(seed()), Scratch::default());
    let mut state = RbacState::new(rng.u64(..), 60);
    let webhooks = Webhooks::start(&scratch, &mut rng);
    let cluster = Cluster::builder().authorization_config(&chain(&[builtin("RBAC")])).start();
    cluster.admin().create_all(&state.objects);
    cluster.admin().await_rbac();
    scratch.write("rbac.json", list(&state.objects).to_string());

    let (mut all_statuses, mut questions) = (Vec::new(), 0);
    for round in 0..CHAINS {
        let text = generated_chain(&mut rng, &webhooks);
        let uids = round * REQUESTS_PER_CHAIN..(round + 1) * REQUESTS_PER_CHAIN;
        let reviews: Vec<_> = uids.map(|uid| generated_review(&mut rng, &mut state, uid)).collect();
        scratch.write("authz.yaml", &text);
        cluster.replace_authorization_config(&text).unwrap();

        let statuses = cluster.admin().review_all(&reviews);
        let asked_by_server = webhooks.take_questions();
        let ours = answers(
            &scratch,
            &["-f", "rbac.json", "--authorization-config", "authz.yaml", "--call-webhooks"],
            &reviews,
        );
        let mut asked_by_us = webhooks.take_questions();
        if kubernetes_minor() < 34 {
            // These versions still write out a timestamp that is not set.
            let older = |it: &String| it.replace(r#""metadata":{}"#, r#""metadata":{"creationTimestamp":null}"#);
            asked_by_us = asked_by_us.iter().map(older).collect();
        }

        let mut faults = disagreements(&reviews, &statuses, &ours);
        for (who, these, those) in
            [("the server", &asked_by_server, &asked_by_us), ("keelgate", &asked_by_us, &asked_by_server)]
        {
            let alone = these.iter().filter(|question| !those.contains(question));
            faults.extend(alone.take(3).map(|question| format!("only {who} asked {question}")));
        }
        if !faults.is_empty() {
            println!("chain {round}: {text}");
        }
        assert_none(&faults);
        assert_eq!(asked_by_us.len(), asked_by_server.len(), "a question was repeated in {text}");
        questions += asked_by_server.len();
        all_statuses.extend(statuses);
    }
    assert_varied(&all_statuses, &["allow", "deny", "no-opinion"]);
    println!("{questions} questions to webhooks");
    assert!(questions * 3 > all_statuses.len() && webhooks.hanging.0.call_count() > 0, "webhooks were seldom reached");
}

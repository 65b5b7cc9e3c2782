//! AuthorizationConfiguration texts: accepted and refused as kube-apiserver does.

mod mutations;

use fastrand::Rng;
use keelgate_lab::{Finished, Judge, Scratch, kubernetes_minor, parallel_map, run};
use serde_json::json;

use crate::support::cli::keelgate;
use crate::support::compare::assert_none;
use crate::support::documents::{builtin, chain, webhook};
use crate::support::seed;

fn load(text: &[u8]) -> Finished {
    let scratch = Scratch::default();
    let file = scratch.write("authz.yaml", text);
    run(keelgate(&scratch).args(["can-i", "get", "pods", "--as", "x", "--authorization-config"]).arg(file))
}

#[test]
fn mutated_texts_get_the_servers_verdict() {
    let judge = Judge::default();
    let texts = mutations::texts(&mut Rng::with_seed(seed()), judge.kubeconfig());
    let verdicts = parallel_map(3, &texts, |text| (judge.authorization_config(&text.bytes), load(&text.bytes)));

    let faults: Vec<_> = (texts.iter().zip(&verdicts))
        .filter(|(_, (theirs, ours))| !matches!((theirs, ours.code), (Ok(()), Some(0 | 1 | 3)) | (Err(_), Some(2))))
        .map(|(text, (theirs, ours))| format!("{}\n  server:   {theirs:?}\n  keelgate: {ours:?}", text.description))
        .collect();
    let accepted = verdicts.iter().filter(|(theirs, _)| theirs.is_ok()).count();
    println!("accepted: {accepted} of {}", texts.len());
    assert_none(&faults);
    assert!((texts.len() / 4..texts.len() * 3 / 4).contains(&accepted), "the generated texts are lopsided");
}

#[test]
fn the_cache_switches_came_with_1_34_and_always_load_here() {
    let judge = Judge::default();
    for field in ["cacheAuthorizedRequests", "cacheUnauthorizedRequests"] {
        let text = chain(&[webhook("hook", judge.kubeconfig().as_ref(), &[], &json!({field: false})), builtin("RBAC")]);
        let is_unknown = judge.authorization_config(&text).map_err(|error| error.contains("unknown field"));
        assert_eq!(is_unknown, if kubernetes_minor() < 34 { Err(true) } else { Ok(()) });
        assert_eq!(load(text.as_bytes()).code, Some(3));
    }
}

#[test]
fn abac_and_in_cluster_connections_are_refused_by_name() {
    let in_cluster = json!({"connectionInfo": {"type": "InClusterConfig"}});
    for (word, entry) in
        [("ABAC", builtin("ABAC")), ("InClusterConfig", webhook("hook", "".as_ref(), &[], &in_cluster))]
    {
        let ours = load(chain(&[entry, builtin("RBAC")]).as_bytes());
        assert!(ours.code == Some(2) && ours.stderr.contains(word), "{ours:?}");
    }
}

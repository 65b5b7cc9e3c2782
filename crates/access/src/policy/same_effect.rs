//! Widens a Deny to the other requests that have the effect which it stops.
//!
//! Whoever may not `get` a Secret must not `list` it either, since both return its data. Each widening is written out
//! as ordinary matchers when the Policy is read, so deciding and analysis need no second kind of matching.

use super::glob::{Glob, globs};
use super::matcher::{Matcher, takes};
use crate::request::{AUTHENTICATION_GROUP, NODE_PREFIX, STREAMS};

/// A verb, and the verbs that do the same to the same objects.
const SAME_EFFECT: [(&str, &[&str]); 5] = [
    ("get", &["list", "watch"]),
    ("list", &["watch"]),
    ("update", &["patch"]),
    ("patch", &["update"]),
    ("delete", &["deletecollection"]),
];

/// The requests that a Deny also stops because it is about one verb.
#[derive(Debug)]
pub struct Widening {
    /// The verb that the rule is about.
    pub verb: &'static str,
    /// A request must overlap one of these.
    pub matchers: Vec<Matcher>,
    /// It is spared if one of these contains it.
    pub excepts: Vec<Matcher>,
}

/// Every widening of a Deny that stops more than the rule as it is written.
pub(super) fn of_deny(matcher: &Matcher, except: Option<&Matcher>) -> Vec<Widening> {
    // Whoever is excepted from the verb itself is excepted from what follows from it.
    let widen = |verb, translate: &dyn Fn(&Matcher) -> Vec<Matcher>| {
        let about_verb = |part: &&Matcher| part.urls.is_empty() && takes(&part.verbs, verb);
        let translated = |part: Option<&Matcher>| part.filter(about_verb).map(translate).unwrap_or_default();
        Widening { verb, matchers: translated(Some(matcher)), excepts: translated(except) }
    };
    let mut widenings: Vec<Widening> =
        SAME_EFFECT.iter().map(|(verb, others)| widen(verb, &|part| vec![with_verbs(part, others)])).collect();
    widenings.push(widen("impersonate", &constrained_identities));
    widenings.push(constrained_actions(matcher, except));
    let streams = widen("create", &web_sockets);
    let beyond_except = if except.is_some_and(|except| spares_streams_by_accident(matcher, except)) {
        Some(streams)
    } else {
        widenings.push(streams);
        None
    };
    for widening in &mut widenings {
        widening.matchers.retain(|wider| !matcher.includes(wider));
        widening.excepts.extend(except.cloned());
    }
    widenings.into_iter().chain(beyond_except).filter(|widening| !widening.matchers.is_empty()).collect()
}

/// The same callers and objects under other verbs. It is about objects alone, as paths have other verbs.
fn with_verbs(part: &Matcher, verbs: &[&str]) -> Matcher {
    let resources = if part.is_about_resources() { part.resources.clone() } else { globs(&["*"]) };
    Matcher { verbs: globs(verbs), resources, ..part.clone() }
}

/// Those of these core resources that the matcher takes in, under another verb and in another API group.
fn moved(part: &Matcher, core_resources: &[&str], verb: &str, group: &str) -> Option<Matcher> {
    let taken: Vec<&str> = core_resources.iter().copied().filter(|it| takes(&part.resources, it)).collect();
    (takes(&part.api_groups, "") && !taken.is_empty()).then(|| Matcher {
        verbs: globs(&[verb]),
        api_groups: globs(&[group]),
        resources: globs(&taken),
        ..part.clone()
    })
}

fn web_sockets(part: &Matcher) -> Vec<Matcher> {
    Vec::from_iter(moved(part, &STREAMS, "get", ""))
}

/// A rule that makes someone read-only, with `except: {verbs: [get, list, watch]}`, does not mean to leave them a
/// shell. So an exception for `get` opts a stream out only if the rule shows that it has streams in mind.
fn spares_streams_by_accident(matcher: &Matcher, except: &Matcher) -> bool {
    let is_stream = |pattern: &Glob| STREAMS.contains(&pattern.as_str());
    let is_only_about_streams = !matcher.resources.is_empty() && matcher.resources.iter().all(is_stream);
    let is_for_readers = takes(&except.verbs, "list") || (takes(&matcher.verbs, "get") && !is_only_about_streams);
    !except.verbs.is_empty() && is_for_readers && !except.resources.iter().any(is_stream)
}

/// Constrained impersonation asks about the identity with the verb `impersonate:MODE`. It asks in the authentication
/// group where plain impersonation asks in the core group, and about a node where that asks about the node's user.
fn constrained_identities(part: &Matcher) -> Vec<Matcher> {
    const VERB: &str = "impersonate:*";
    let identities = moved(part, &["users", "groups", "serviceaccounts"], VERB, AUTHENTICATION_GROUP);
    let nodes = moved(part, &["users"], VERB, AUTHENTICATION_GROUP).and_then(|users| {
        let names: Vec<Glob> = users.names.iter().flat_map(|name| name.after(NODE_PREFIX)).collect();
        (users.names.is_empty() || !names.is_empty()).then(|| Matcher { resources: globs(&["nodes"]), names, ..users })
    });
    [with_verbs(part, &[VERB])].into_iter().chain(identities).chain(nodes).collect()
}

/// It also asks about the request that is made, with the verb `impersonate-on:MODE:VERB`. That question does not say
/// who is impersonated, so it is refused only to callers who may impersonate nobody.
fn constrained_actions(matcher: &Matcher, except: Option<&Matcher>) -> Widening {
    let of_callers = |part: &Matcher| {
        let Matcher { users, groups, .. } = part.clone();
        Matcher { users, groups, verbs: globs(&["impersonate-on:*"]), ..Matcher::default() }
    };
    let is_about_it = |part: &&Matcher| part.urls.is_empty() && takes(&part.verbs, "impersonate");
    let takes_every_identity = [&matcher.api_groups, &matcher.resources, &matcher.namespaces, &matcher.names]
        .iter()
        .all(|patterns| patterns.is_empty() || patterns.iter().any(Glob::is_everything));
    Widening {
        verb: "impersonate",
        matchers: Vec::from_iter(Some(matcher).filter(is_about_it).filter(|_| takes_every_identity).map(of_callers)),
        excepts: Vec::from_iter(except.filter(is_about_it).map(of_callers)),
    }
}

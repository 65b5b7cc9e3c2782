//! What a Deny keeps its callers from, as far as its patterns show.

use super::callers_of;
use crate::policy::glob::globs;
use crate::policy::matcher::takes;
use crate::policy::{Glob, Matcher, Rule};
use crate::resources::Resources;

/// What a pod can mount, or take into its environment.
const MOUNTABLE: [&str; 2] = ["secrets", "configmaps"];
const READING: [&str; 3] = ["get", "list", "watch"];
pub(super) const CHANGING: [&str; 4] = ["update", "patch", "delete", "deletecollection"];

pub(super) struct Protected<'r> {
    pub(super) matcher: &'r Matcher,
    /// The rule's `except`, without the fields that only repeat its `match`.
    pub(super) except: Option<Matcher>,
    /// False only if all its resources are known to be cluster-scoped.
    pub(super) is_in_namespaces: bool,
}

impl<'r> Protected<'r> {
    pub(super) fn of(rule: &'r Rule, known: Option<&Resources>) -> Self {
        let matcher = &rule.matcher;
        let is_cluster_scoped = |group: &Glob, resource: &Glob| {
            let plural = resource.as_str().split('/').next().unwrap_or_default();
            known.and_then(|it| it.get(group.as_str(), plural)).is_some_and(|it| !it.namespaced)
        };
        let are_cluster_scoped = !matcher.api_groups.is_empty()
            && !matcher.resources.is_empty()
            && matcher.api_groups.iter().all(|group| matcher.resources.iter().all(|it| is_cluster_scoped(group, it)));
        Self {
            matcher,
            except: rule.except.as_ref().map(|except| without_repeats(except, matcher)),
            is_in_namespaces: matcher.urls.is_empty() && !are_cluster_scoped,
        }
    }

    /// Whether the rule refuses one of these verbs to at least some caller.
    pub(super) fn stops(&self, verbs: &[&str]) -> bool {
        let for_all =
            self.except.as_ref().filter(|it| **it == Matcher { verbs: it.verbs.clone(), ..Matcher::default() });
        let is_stopped =
            |verb: &&str| takes(&self.matcher.verbs, verb) && !for_all.is_some_and(|it| takes(&it.verbs, verb));
        self.matcher.urls.is_empty() && verbs.iter().any(is_stopped)
    }

    /// Whether it stops one of these verbs on a resource of the core group.
    pub(super) fn stops_on(&self, verbs: &[&str], resource: &str) -> bool {
        let is_about_objects = |it: &&Matcher| {
            **it == Matcher { api_groups: it.api_groups.clone(), resources: it.resources.clone(), ..Matcher::default() }
        };
        let covers = |it: &Matcher| takes(&it.api_groups, "") && takes(&it.resources, resource);
        self.stops(verbs) && covers(self.matcher) && !self.except.as_ref().filter(is_about_objects).is_some_and(covers)
    }

    pub(super) fn stops_reading(&self) -> bool {
        self.stops(&READING)
    }

    pub(super) fn mountable(&self) -> Vec<&'static str> {
        MOUNTABLE.into_iter().filter(|resource| self.stops_on(&READING, resource)).collect()
    }

    /// The exception, if it spares its callers all that is protected in some namespaces.
    pub(super) fn except_in_namespaces(&self) -> Option<Matcher> {
        self.except.clone().filter(|it| *it == Matcher { namespaces: it.namespaces.clone(), ..callers_of(it) })
    }

    /// The exception, if it spares its callers all that is protected.
    pub(super) fn except_everywhere(&self) -> Option<Matcher> {
        self.except.clone().filter(|it| *it == callers_of(it))
    }

    /// The names of the definitions of its custom resources.
    pub(super) fn definitions(&self) -> Vec<Glob> {
        let or_any = |own: &[Glob]| if own.is_empty() { globs(&["*"]) } else { own.to_vec() };
        // A custom group has a dot in it.
        let mut groups = or_any(&self.matcher.api_groups);
        groups.retain(|it| it.as_str().contains(['.', '*']));
        let resources = or_any(&self.matcher.resources);
        let name = |group: &Glob, resource: &Glob| {
            Glob::new(format!("{}.{}", resource.as_str().split('/').next().unwrap_or_default(), group.as_str()))
        };
        let mut names: Vec<Glob> = groups.iter().flat_map(|group| resources.iter().map(|it| name(group, it))).collect();
        names.dedup();
        names
    }
}

/// `except: {groups: [platform], resources: [secrets]}` under a rule about Secrets spares the platform team all of it.
fn without_repeats(except: &Matcher, matcher: &Matcher) -> Matcher {
    let narrowing = |own: &[Glob], matched: &[Glob]| {
        let is_within = |inner: &Glob| own.iter().any(|outer| outer.matches(inner.as_str()));
        let is_repeat = own.iter().any(Glob::is_everything) || (!matched.is_empty() && matched.iter().all(is_within));
        if is_repeat { Vec::new() } else { own.to_vec() }
    };
    // An exception about objects spares no path, however wide its patterns.
    if !matcher.urls.is_empty() && except.is_about_resources() {
        return except.clone();
    }
    Matcher {
        verbs: narrowing(&except.verbs, &matcher.verbs),
        api_groups: narrowing(&except.api_groups, &matcher.api_groups),
        resources: narrowing(&except.resources, &matcher.resources),
        // `namespaces: ["*"]` leaves out cluster-scoped objects.
        namespaces: if matcher.namespaces.is_empty() {
            except.namespaces.clone()
        } else {
            narrowing(&except.namespaces, &matcher.namespaces)
        },
        names: narrowing(&except.names, &matcher.names),
        urls: if matcher.urls.is_empty() { except.urls.clone() } else { narrowing(&except.urls, &matcher.urls) },
        ..callers_of(except)
    }
}

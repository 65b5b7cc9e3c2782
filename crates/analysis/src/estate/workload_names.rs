//! Whether a workload's name decides who may change it, or get into its pods.

use keelgate_access::policy::{Effect, Glob, Matcher, Rule};
use keelgate_access::{Conditions, WORKLOAD_KINDS, rbac};

use super::Estate;

/// The resources through which one gets at what a workload's pods have.
fn ways_in() -> impl Iterator<Item = &'static str> {
    WORKLOAD_KINDS.iter().map(|kind| kind.plural).chain(["pods/exec", "pods/attach", "pods/ephemeralcontainers"])
}

/// False only if a further workload in this namespace, or in any, is open to nobody who cannot get at the others.
pub(super) fn names_matter(estate: &Estate, namespace: Option<&str>) -> bool {
    let (model, is_there) = (&estate.model, |own: &str| own.is_empty() || namespace.is_none_or(|it| it == own));
    let grants_by_name = |rule: &rbac::Rule| {
        !rule.resource_names.is_empty()
            && ["*", "get", "create", "update", "patch"].iter().any(|verb| rule.has_verb(verb))
            && ways_in().any(|it| rule.has_resource_path(it))
    };
    let mut roles = model.rbac.roles().iter().filter(|role| is_there(&role.id.namespace));

    let is_about_them = |matcher: &&Matcher| {
        let takes = |globs: &[Glob], value| globs.is_empty() || globs.iter().any(|it| it.matches(value));
        matcher.urls.is_empty()
            && namespace.is_none_or(|it| takes(&matcher.namespaces, it))
            && ways_in().any(|it| takes(&matcher.resources, it))
    };
    // The names of a workload's pods start with its own.
    let may_name_another = |glob: &Glob| {
        let start = glob.as_str().split('*').next().unwrap_or_default();
        let mut others = estate.objects.workloads.values().filter(|it| is_there(&it.id.namespace));
        others.any(|it| it.id.name.starts_with(start) || start.starts_with(it.id.name.trim_end_matches('*')))
    };
    let decides_by_name = |rule: &Rule| {
        let mut names = rule.matchers().filter(is_about_them).flat_map(|it| &it.names);
        rule.matchers().any(|it| is_about_them(&it))
            && (names.any(|it| rule.effect == Effect::Allow || may_name_another(it))
                || rule.excepts().filter(is_about_them).any(|it| !it.names.is_empty())
                || reads_name(&rule.when))
    };
    roles.any(|role| role.rules.iter().any(grants_by_name))
        || model.chain.rules().any(decides_by_name)
        || model.chain.authorizers().iter().filter_map(|entry| entry.webhook()).any(|it| reads_name(&it.conditions))
}

fn reads_name(conditions: &Conditions) -> bool {
    conditions.select("name") || conditions.string_literals().any(|text| text == "name")
}

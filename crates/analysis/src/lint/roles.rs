//! Lints of RBAC rules.

use keelgate_access::rbac::{Role, Rule, is_built_in};
use keelgate_access::{AUTHENTICATION_GROUP, Model, RBAC_GROUP, Resources, spelling};

use super::catalog::{
    BIND_GRANT, ESCALATE_GRANT, IMPERSONATE_GRANT, NODE_PROXY_GRANT, RULE_GRANTS_NOTHING, WILDCARD_GRANT,
};
use super::{Finding, Lint, Owner, Severity, in_words};
use crate::estate::defaults::Defaults;

/// A right that leads to more rights.
struct Power {
    lint: &'static Lint,
    /// Any one of these verbs, on any one of these groups and resources.
    verbs: &'static [&'static str],
    targets: &'static [(&'static str, &'static str)],
    /// The targets that a namespaced Role can give it on too.
    in_a_namespace: &'static [&'static str],
    effect: &'static str,
    fix: &'static str,
}

const POWERS: [Power; 5] = [
    Power {
        lint: ESCALATE_GRANT,
        verbs: &["escalate"],
        targets: &[(RBAC_GROUP, "roles"), (RBAC_GROUP, "clusterroles")],
        in_a_namespace: &["roles"],
        effect: "allows escalate, so its holder can add any right to a role that they may edit",
        fix: "give the holder the rights that it must hand out instead",
    },
    Power {
        lint: BIND_GRANT,
        verbs: &["bind"],
        targets: &[(RBAC_GROUP, "roles"), (RBAC_GROUP, "clusterroles")],
        in_a_namespace: &["roles", "clusterroles"],
        effect: "allows bind, so its holder can hand out roles that they do not hold",
        fix: "keep it to the roles that may be handed out, with resourceNames",
    },
    Power {
        lint: IMPERSONATE_GRANT,
        verbs: &["impersonate"],
        targets: &[("", "users"), ("", "groups"), ("", "serviceaccounts")],
        in_a_namespace: &["serviceaccounts"],
        effect: "allows impersonate, so its holder has the rights of whoever they may act as",
        fix: "keep it to those who may be impersonated, with resourceNames",
    },
    Power {
        lint: IMPERSONATE_GRANT,
        verbs: &[
            "impersonate:user-info",
            "impersonate:serviceaccount",
            "impersonate:arbitrary-node",
            "impersonate:associated-node",
        ],
        targets: &[
            (AUTHENTICATION_GROUP, "users"),
            (AUTHENTICATION_GROUP, "groups"),
            (AUTHENTICATION_GROUP, "serviceaccounts"),
            (AUTHENTICATION_GROUP, "nodes"),
        ],
        in_a_namespace: &["serviceaccounts"],
        effect: "allows constrained impersonation, so its holder may act as others in what its impersonate-on verbs cover",
        fix: "keep it to those who may be impersonated, with resourceNames",
    },
    Power {
        lint: NODE_PROXY_GRANT,
        verbs: &["get", "create"],
        targets: &[("", "nodes/proxy")],
        in_a_namespace: &[],
        effect: "allows nodes/proxy, with which even get runs commands in any pod of a node, past admission",
        fix: "use nodes/metrics, nodes/stats or nodes/pods if that is what is needed",
    },
];

pub(super) fn check(model: &Model, defaults: &Defaults, findings: &mut Vec<Finding>) {
    let known = model.chain.resources();
    for role in model.rbac.roles().iter().filter(|role| role.selectors.iter().any(Vec::is_empty)) {
        let (owner, message) = (
            Owner::new(role.id.describe("Role"), &role.location),
            "has an empty selector, so it gathers every ClusterRole, cluster-admin included",
        );
        findings.push(owner.finding(
            WILDCARD_GRANT,
            &role.location,
            message,
            "select by a label, and check the indentation",
        ));
    }
    // An aggregated role in a dump holds copies of rules that are reported where they are written.
    for role in
        model.rbac.roles().iter().filter(|role| !is_built_in(&role.location) && model.rbac.keeps_written_rules(role))
    {
        let owner = Owner::new(role.id.describe("Role"), &role.location);
        let mut mild_wildcards = Vec::new();
        for rule in role.rules.iter().filter(|rule| !defaults.has_rule(role, rule)) {
            match wildcard(&owner, rule, known) {
                Some(finding) if finding.severity == Severity::Info => mild_wildcards.push(finding),
                other => findings.extend(other),
            }
            findings.extend(powers(&owner, role, rule));
            for (value, fix) in dead_values(rule, known) {
                findings.push(owner.finding(
                    RULE_GRANTS_NOTHING,
                    &rule.location,
                    format_args!("has a rule in which {value} grants nothing"),
                    fix,
                ));
            }
        }
        findings.extend(as_one(mild_wildcards));
    }
}

/// An operator often has a rule of the same shape for each of its API groups.
fn as_one(findings: Vec<Finding>) -> Option<Finding> {
    let others = findings.len().checked_sub(1)?;
    let mut first = findings.into_iter().next()?;
    if others > 0 {
        first.message += &format!(", and the like in {others} more of its rules");
    }
    Some(first)
}

fn is_wild(values: &[String]) -> bool {
    values.iter().any(|value| value == "*")
}

fn wildcard(owner: &Owner, rule: &Rule, known: &Resources) -> Option<Finding> {
    let fields = [
        ("verbs", &rule.verbs),
        ("apiGroups", &rule.api_groups),
        ("resources", &rule.resources),
        ("nonResourceURLs", &rule.urls),
    ];
    let wild: Vec<&str> = fields.into_iter().filter(|(_, values)| is_wild(values)).map(|(name, _)| name).collect();
    if wild.is_empty() {
        return None;
    }
    let is_of_kubernetes =
        |group: &String| group == "*" || known.all().iter().any(|it| !it.custom && it.group == *group);
    // An operator's rights on its own resources, or to set owner references, are the usual and least harmful cases.
    let is_mild =
        rule.urls.is_empty() && (!rule.api_groups.iter().any(is_of_kubernetes) || *rule.resources == ["*/finalizers"]);
    let message = format!("has a wildcard in {}: it allows {rule:#}", in_words(&wild));
    Some(
        owner
            .finding(
                WILDCARD_GRANT,
                &rule.location,
                message,
                "list what is needed: a wildcard also covers what is added later",
            )
            .mild_if(is_mild),
    )
}

fn powers<'a>(owner: &'a Owner, role: &'a Role, rule: &'a Rule) -> impl Iterator<Item = Finding> + 'a {
    let has = move |power: &&Power| {
        let is_spelt_out = rule.verbs.iter().any(|verb| verb == power.verbs.concat().as_str());
        // A rule on everything is one finding, not five.
        let is_everything = is_wild(&rule.api_groups) && is_wild(&rule.resources) && is_wild(&rule.verbs);
        let mut targets = power
            .targets
            .iter()
            .filter(|(_, resource)| role.id.is_cluster_wide() || power.in_a_namespace.contains(resource));
        (is_spelt_out || !is_everything)
            && power.verbs.iter().any(|verb| rule.has_verb(verb))
            && targets.any(|(group, resource)| rule.has_group(group) && rule.has_resource_path(resource))
    };
    POWERS.iter().filter(has).map(move |power| {
        let is_pinned =
            !rule.resource_names.is_empty() && power.lint != ESCALATE_GRANT && power.lint != NODE_PROXY_GRANT;
        let names_the_top = rule
            .resource_names
            .iter()
            .any(|name| name == "cluster-admin" || name == "system:masters" || (name == "*" && is_constrained(rule)));
        let message = format!("{}: {rule:#}", power.effect);
        owner.finding(power.lint, &rule.location, message, power.fix).mild_if(is_pinned && !names_the_top)
    })
}

/// Whether it grants constrained impersonation. That asks for accounts and nodes in a group where none is served, and
/// with the name `*` and the resource `userextras/*` for many values at once.
fn is_constrained(rule: &Rule) -> bool {
    rule.has_group(AUTHENTICATION_GROUP) && rule.verbs.iter().any(|verb| verb.starts_with("impersonate:"))
}

/// Each value that no request has, with its fix.
fn dead_values(rule: &Rule, known: &Resources) -> Vec<(String, String)> {
    const NO_PATTERNS: &str = "RBAC has no patterns, so list each one";
    let mut dead = Vec::new();
    for verb in rule.verbs.iter() {
        dead.extend(
            spelling::misspelt_verb(verb).map(|meant| (format!("the verb {verb:?}"), format!("write {meant}"))),
        );
    }
    for group in rule.api_groups.iter().filter(|group| *group != "*" && group.contains(['*', '/'])) {
        let fix = if group.contains('/') { "leave out the version" } else { NO_PATTERNS };
        dead.push((format!("the API group {group:?}"), fix.into()));
    }
    let groups: Vec<&str> = rule.api_groups.iter().map(String::as_str).filter(|_| !is_wild(&rule.api_groups)).collect();
    for resource in rule.resources.iter().filter(|resource| *resource != "*") {
        let fix = if resource == "userextras/*" && is_constrained(rule) {
            None
        } else if resource.strip_prefix("*/").unwrap_or(resource).contains('*') {
            Some("only * and */SUBRESOURCE are wildcards, so list each one".into())
        } else if is_constrained(rule) {
            None
        } else {
            spelling::misnamed_resource(resource, &groups, known).map(spelling::write_instead)
        };
        dead.extend(fix.map(|fix| (format!("the resource {resource:?}"), fix)));
    }
    // Kubernetes itself asks about a signer's `domain/*`.
    let asks_for_all =
        is_constrained(rule) && ["groups", "nodes", "userextras/*"].iter().any(|it| rule.has_resource_path(it));
    let is_asked = |name: &str| rule.has_resource_path("signers") || (name == "*" && asks_for_all);
    for name in rule.resource_names.iter().filter(|name| name.contains('*') && !is_asked(name)) {
        let fix = if name == "*" { "leave resourceNames out to allow every name" } else { NO_PATTERNS };
        dead.push((format!("the name {name:?}"), fix.into()));
    }
    for url in rule.urls.iter().filter(|url| url.trim_end_matches('*').contains('*') || !url.starts_with(['/', '*'])) {
        dead.push((format!("the path {url:?}"), "start it with a slash, and put a * only at its end".into()));
    }
    dead
}

//! The lints that need the graph: Denies that can be bypassed, routes to cluster-admin, and tenants that reach one
//! another's data.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use keelgate_access::policy::{Policy, Rule};
use keelgate_document::Location;
use keelgate_sets::{Answer, Axis, Certainty, Set};

use super::catalog::{DENY_BYPASSED, REACHES_CLUSTER_ADMIN, TENANT_ISOLATION};
use super::{Finding, Owner, in_words, policy};
use crate::estate::defaults::is_of_eks;
use crate::graph::{Graph, Holdings, Party, Route, Scope, Source, Step, StepKind, Target, TargetKind, spelled};
use crate::query::isolation;
use crate::space::{Caller, Evidence, FORM, NAME, NAMESPACE, Origin, Side, VERB};

const MAX_NAMED: usize = 3;

/// Returns why there may be more to find, if that is so.
pub(super) fn check(side: &Side<'_>, findings: &mut Vec<Finding>) -> Option<String> {
    let graph = Graph::new(side, &Scope::default());
    let sources = [graph.everyone(), graph.combinations()].concat();
    let graph = graph.grow(sources);
    super::aws::check(&graph, findings);
    let mut own = Vec::new();
    bypassed_denies(&graph, &mut own);
    ways_to_admin(&graph, &mut own);
    tenants(&graph, &mut own);
    findings.extend(own.into_iter().filter(|_| !side.space.is_exhausted()));
    findings.extend(super::unread::cluster(&graph));
    graph.is_blind_to_findings()
}

/// Whether a source is one of the controllers of Kubernetes or EKS, or one of AWS's own roles. Their wide rights are
/// expected, so they are not reported.
pub(super) fn is_stock(graph: &Graph<'_>, source: &Source) -> bool {
    let Party::Subject(subject) = &source.party else { return source.party.is_of_aws() };
    let has_own_binding = || {
        graph
            .side
            .bindings_of(&Caller::of(subject).identity)
            .any(|(it, _)| !it.is_default() && it.subjects.contains(subject))
    };
    is_of_eks(subject) || (source.party.is_of_kubernetes() && !has_own_binding())
}

/// Reports each Deny that refuses someone a request whose effect they can certainly get by another route.
fn bypassed_denies(graph: &Graph<'_>, findings: &mut Vec<Finding>) {
    let (side, space, sets) = (graph.side, graph.space, graph.sets);
    let entries = graph.estate.model.chain.authorizers().iter().filter_map(|entry| entry.policy());
    let rules: Vec<(&Policy, &Rule)> = entries
        .flat_map(|policy| policy.rules.iter().filter(|it| !it.dry_run).map(move |it| (&**policy, it)))
        .collect();
    let (reading, mut by_rule) =
        (space.requests(&["get"], "", "secrets"), BTreeMap::<usize, Vec<(&Source, Set)>>::new());
    for source in graph.sources().filter(|it| !rules.is_empty() && !is_stock(graph, it)) {
        let has = *graph.effective(source).at(Certainty::Sure);
        let done = sets.minus(sets.or(has.requests, sets.and(has.secrets, reading)), space.wildcards);
        let logins = graph.logins_of(source.party.name()).map(|(_, caller)| caller);
        for caller in graph.caller_of(source).into_iter().chain(logins) {
            let denied = *sets.grade(side.denied(&caller, done)).at(Certainty::Sure);
            // RBAC may stand before the rule, and then there is nothing to get around. `deny-shadowed` says so.
            let direct = || sets.possibly(side.rights(&caller, side.grants(&caller, None), Set::ALL));
            let denied = if denied == Set::EMPTY { denied } else { sets.minus(denied, direct()) };
            let labels = sets.literals(sets.exists(denied, NAMESPACE..=NAME), Axis::LABEL).unwrap_or_default();
            labels
                .iter()
                .filter_map(|it| it.parse().ok())
                .for_each(|position| by_rule.entry(position).or_default().push((source, denied)));
        }
    }
    for (position, mut sources) in by_rule {
        // Whoever needs further names is worth naming only if nobody gets around the rule alone.
        if sources.iter().any(|(source, _)| source.only_with.is_empty()) {
            sources.retain(|(source, _)| source.only_with.is_empty());
        }
        sources.dedup_by_key(|(source, _)| *source);
        let example = |(source, denied): &(&Source, Set)| {
            let has = *graph.effective(source).at(Certainty::Sure);
            let (_, rule) = rules.get(position)?;
            let own = sets.fix(sets.and(side.matched_by(rule), *denied), Axis::LABEL, &position.to_string());
            let secrets = sets.and(sets.exists(sets.and(own, reading), FORM..=VERB), has.secrets);
            let action = space.example(sets.and(secrets, reading)).or_else(|| graph.plain_example(own))?;
            let point = space.of_action(&action);
            let wanted = if secrets == Set::EMPTY {
                Holdings::of(TargetKind::Requests, point)
            } else {
                Holdings::of(TargetKind::Secrets, sets.exists(point, FORM..=VERB))
            };
            Some((action, graph.first_route(source, Certainty::Sure, wanted).filter(|it| it.answer == Answer::Yes)?))
        };
        let (Some((action, first)), Some((policy, rule))) = (sources.iter().find_map(example), rules.get(position))
        else {
            continue;
        };
        let names = some_of(sources.iter().map(|(source, _)| source.party.along_with(&source.only_with)).collect());
        let message = format!(
            "has a rule, {}, that {names} can get around: {} may not {}, but may {}",
            rule.name,
            first.source,
            spelled(&action),
            steps(&first)
        );
        let fix =
            "take away or deny the first step too; `keelgate reach` shows each path, and with --fix what to remove";
        findings.push(policy::owner(policy).finding(DENY_BYPASSED, &rule.location, message, fix));
    }
}

/// One finding for each grant by which someone who does not hold cluster-admin becomes someone who does.
fn ways_to_admin(graph: &Graph<'_>, findings: &mut Vec<Finding>) {
    let routes = Route::without_repeats(graph.routes_to(&Target::ClusterAdmin));
    let mut by_cause: IndexMap<_, (&Step, &Evidence, Vec<&Route>)> = IndexMap::new();
    for route in routes.iter().filter(|it| it.answer == Answer::Yes && !it.is_built_in && !is_bound_as_admin(graph, it))
    {
        let Some((step, grant, location)) =
            cause_of(route).filter(|_| !is_eks(&route.source) && !is_only_a_way_in(route))
        else {
            continue;
        };
        by_cause.entry((&grant.text, location.to_string())).or_insert((step, grant, Vec::new())).2.push(route);
    }
    for (step, grant, routes) in by_cause.into_values() {
        let Some((first, location)) = routes.first().zip(grant.location.as_ref()) else { continue };
        let (owner, fix) = match &grant.origin {
            Some(Origin::Binding(id)) => {
                let role = graph.estate.model.rbac.binding(id).map(|it| it.role.describe("Role")).unwrap_or_default();
                let check = "`keelgate reach --fix` checks what else must go";
                (id.describe("RoleBinding"), format!("take that right out of {role}, or bind a narrower role; {check}"))
            }
            Some(Origin::Rule(policy, rule)) => (format!("Policy {policy}"), format!("narrow rule {rule}")),
            Some(Origin::Statement { .. }) if step.kind.changes_aws() => {
                (step.from.to_string(), "take that right away, or accept that it administers the cluster".into())
            }
            Some(Origin::Statement { principal, .. }) => {
                (format!("IAMRole {principal}"), "trust only those who are meant to be administrators".into())
            }
            None if step.kind == StepKind::Login => (grant.text.clone(), "map it to a name of its own".into()),
            None => (grant.text.clone(), "narrow it, such as to the namespaces that it is needed in".into()),
        };
        let names = some_of(routes.iter().map(|route| route.source.to_string()).collect());
        let message =
            format!("lets {names} become cluster-admin without holding it: {} may {}", first.source, steps(first));
        findings.push(Owner::new(owner, location).finding(REACHES_CLUSTER_ADMIN, location, message, fix));
    }
}

/// Whether a route starts at an identity provider. Its tokens are how people and pipelines get their role, so the
/// role's own route says it all. `open-trust` reports a provider that admits too many.
fn is_only_a_way_in(route: &Route) -> bool {
    route.source.kind().ends_with("Provider")
}

fn is_eks(party: &Party) -> bool {
    matches!(party, Party::Subject(subject) if is_of_eks(subject))
}

/// Whether the source's own grants already make it an administrator. If only a Deny holds it back, `deny-bypassed`
/// reports that.
fn is_bound_as_admin(graph: &Graph<'_>, route: &Route) -> bool {
    let (sets, source) = (graph.sets, Source { only_with: route.only_with.clone(), ..route.source.clone().into() });
    let logins = graph.logins_of(route.source.name()).map(|(login, caller)| graph.side.grants(&caller, Some(login)));
    let mut all = graph.caller_of(&source).map(|caller| graph.side.grants(&caller, None)).into_iter().chain(logins);
    all.any(|it| sets.meet(*sets.grade(sets.or(it.rbac, it.eks)).at(Certainty::Sure), graph.space.everything()))
}

/// The grant to blame for a route: the last one that is not a default of Kubernetes. One in the cluster is preferred,
/// then one in IAM, and then a login.
fn cause_of(route: &Route) -> Option<(&Step, &Evidence, &Location)> {
    // A final plain request only uses a role that its holder is meant to have, so it is not the cause.
    let is_mere = route.path.last().is_some_and(|it| it.kind == StepKind::Request);
    let steps = route.path.iter().rev().skip(usize::from(is_mere)).filter(|step| !is_eks(&step.from));
    let granted = steps.filter_map(|step| {
        step.via.iter().filter(|it| !it.is_default).find_map(|it| Some((&**step, it, it.location.as_ref()?)))
    });
    granted.min_by_key(|(step, ..)| (step.kind == StepKind::Login, step.kind.is_in_aws()))
}

fn tenants(graph: &Graph<'_>, findings: &mut Vec<Finding>) {
    for tenant in isolation::tenants(graph) {
        let certain: Vec<_> =
            tenant.intrusions.iter().filter(|intrusion| intrusion.route.answer == Answer::Yes).collect();
        let (Some(first), member) = (certain.first(), &tenant.role.member) else { continue };
        let mut others: Vec<String> =
            certain.iter().map(|intrusion| format!("tenant {}", intrusion.by.member.name)).collect();
        others.sort();
        others.dedup();
        let message = format!(
            "lets {} reach the data of tenant {}: {} may {}",
            some_of(others),
            member.name,
            first.route.source,
            steps(&first.route)
        );
        let owner = Owner::new(format!("TenantSet {}", tenant.set), &member.location);
        findings.push(owner.finding(TENANT_ISOLATION, &member.location, message, "take away one of those steps"));
    }
}

fn some_of(mut names: Vec<String>) -> String {
    if let Some(others @ 2..) = names.len().checked_sub(MAX_NAMED) {
        names.truncate(MAX_NAMED);
        names.push(format!("{others} more"));
    }
    in_words(&names)
}

fn steps(route: &Route) -> String {
    let step = |step: &Step| {
        let cited = step.via.first().map(|it| format!(" ({})", it.text)).unwrap_or_default();
        format!("{}{cited}{}", step.action, step.to.as_ref().map(|it| format!(" to act as {it}")).unwrap_or_default())
    };
    route.path.iter().map(|it| step(it)).collect::<Vec<_>>().join(", then ")
}

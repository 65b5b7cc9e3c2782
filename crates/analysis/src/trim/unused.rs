//! The rules of a subject's own bindings that none of its requests could have used.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::rbac::{Grant, Rbac, Right, Rule, Subject, is_built_in};
use keelgate_access::{Action, Identity, UrlAction, groups};

/// How many bindings a remark names.
const MAX_NAMED: usize = 5;

/// A rule that went unused, as a whole or in part.
#[derive(Debug)]
pub struct Unused<'r> {
    /// The rule, and the binding that gives it.
    pub grant: Grant<'r>,
    /// Nothing of it was used.
    pub is_whole: bool,
    /// Nothing else that the binding gives was used either.
    pub is_whole_binding: bool,
    /// Its verbs that were used on none of its resources.
    pub verbs: Vec<&'r str>,
    /// Its resources or URLs on which none of its verbs was used.
    pub targets: Vec<&'r str>,
}

impl Unused<'_> {
    /// Whether it is a built-in rule that a later release adds to one of the `reference` roles. The cluster may not
    /// have it, and its user could not remove it.
    pub(super) fn is_later_default(&self, reference: &Rbac) -> bool {
        let Grant { source, rule, .. } = self.grant;
        let lacks_it = |known: &[Rule]| !known.iter().any(|it| it.has_the_targets_of(rule));
        is_built_in(&rule.location) && reference.role(&source.id).is_some_and(|role| lacks_it(&role.rules))
    }
}

/// The names that were used with each right, by namespace. An empty name stands for all.
type Used<'a> = BTreeMap<&'a str, BTreeMap<Right, BTreeSet<&'a str>>>;

/// A rule counts as used if it allows a request, even where another does too. So all that is listed can go at once.
pub(super) fn find<'r>(rbac: &'r Rbac, subject: &Subject, rights: &[Right]) -> Vec<Unused<'r>> {
    let identity = match subject {
        Subject::User(user) => Identity { user: user.clone(), ..Identity::default() },
        Subject::Group(group) => Identity { groups: vec![group.clone()], ..Identity::default() },
        Subject::ServiceAccount(id) => {
            Identity { user: Identity::service_account_user(&id.namespace, &id.name), ..Identity::default() }
        }
    };
    let mut used = Used::new();
    for right in rights {
        // A Role in a namespace can also allow requests for that Namespace.
        let own = (right.resource_parts().0 == "namespaces" && !right.name.is_empty()).then_some(&right.name);
        for namespace in [&right.namespace].into_iter().chain(own) {
            used.entry(namespace).or_default().entry(right.clone().named("")).or_default().insert(&right.name);
        }
    }
    let mut seen = BTreeSet::new();
    let grants = rbac.grants_to(&identity).filter(|it| seen.insert((&it.binding.id, std::ptr::from_ref(it.rule))));
    let mut unused: Vec<Unused> = grants.map(|grant| unused_part(grant, &used)).collect();
    let in_use: BTreeSet<_> = unused.iter().filter(|it| !it.is_whole).map(|it| &it.grant.binding.id).collect();
    unused.iter_mut().for_each(|it| it.is_whole_binding = !in_use.contains(&it.grant.binding.id));
    unused.retain(|it| !it.verbs.is_empty() || !it.targets.is_empty());
    unused
}

fn unused_part<'r>(grant: Grant<'r>, used: &Used<'_>) -> Unused<'r> {
    let (rule, namespace) = (grant.rule, grant.binding.id.namespace.as_str());
    let in_reach = if namespace.is_empty() { used.range::<&str, _>(..) } else { used.range(namespace..=namespace) };
    let rights = in_reach.flat_map(|(_, rights)| rights);
    let allowed: Vec<&Right> =
        rights.filter(|(right, names)| may_allow(rule, right, names)).map(|(it, _)| it).collect();
    let is_used_verb = |verb: &str| allowed.iter().any(|right| verb == "*" || right.verb == verb);
    let is_used_target = |target: &str| {
        let only = || [target.to_owned()].into();
        let part = match rule.urls.is_empty() {
            true => Rule { resources: only(), ..rule.clone() },
            false => Rule { urls: only(), ..rule.clone() },
        };
        allowed.iter().any(|right| has_target(&part, right))
    };
    let verbs: Vec<_> = rule.verbs.iter().map(String::as_str).filter(|verb| !is_used_verb(verb)).collect();
    let targets = rule.resources.iter().chain(rule.urls.iter()).map(String::as_str);
    let targets: Vec<_> = targets.filter(|target| !is_used_target(target)).collect();
    Unused { grant, is_whole: allowed.is_empty(), is_whole_binding: false, verbs, targets }
}

/// A right on every name may stand for more names than were kept, so a pinned rule may have allowed one of those.
fn may_allow(rule: &Rule, right: &Right, names: &BTreeSet<&str>) -> bool {
    let pinned = &rule.resource_names;
    rule.has_verb(&right.verb)
        && has_target(rule, right)
        && (pinned.is_empty() || names.contains("") || pinned.iter().any(|name| names.contains(name.as_str())))
}

fn has_target(rule: &Rule, right: &Right) -> bool {
    match right.url.as_str() {
        "" => rule.has_group(&right.group) && rule.has_resource_path(&right.resource),
        path => rule.allows(&Action::Url(UrlAction { verb: right.verb.clone(), path: path.to_owned() })),
    }
}

/// Names what seems unused only because a kubelet or an admission plugin checks it, which leaves no event.
pub(super) fn unseen_in_logs(unused: &[Unused<'_>]) -> Option<String> {
    let of_kubelets = |target: &&str| target.starts_with("nodes/") && *target != "nodes/status";
    let targets = unused.iter().flat_map(|it| it.targets.iter().copied()).filter(of_kubelets);
    let verbs = unused.iter().flat_map(|it| it.verbs.iter().copied()).filter(|verb| *verb == "attest");
    let names = Vec::from_iter(targets.chain(verbs).collect::<BTreeSet<_>>()).join(", ");
    (!names.is_empty()).then(|| format!("these are listed as unused, but their use leaves no event: {names}"))
}

/// Names the bindings of a user's groups, which go on giving it rights when its own are gone.
pub(super) fn kept_through_groups(rbac: &Rbac, groups: BTreeSet<String>) -> Option<String> {
    let identity = Identity { groups: groups.into_iter().collect(), ..Identity::default() };
    if identity.is_in(groups::MASTERS) {
        return Some(format!("it is in {}, which no RBAC limits", groups::MASTERS));
    }
    let bindings = rbac.bindings_of(&identity).filter(|it| !it.is_default());
    let names: BTreeSet<String> = bindings.map(|binding| binding.id.describe("RoleBinding")).collect();
    let more = if names.len() > MAX_NAMED { format!(" and {} more", names.len() - MAX_NAMED) } else { String::new() };
    let named = names.into_iter().take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    (!named.is_empty()).then(|| format!("its groups give it more, which is not checked for use: {named}{more}"))
}

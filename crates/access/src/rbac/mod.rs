//! Kubernetes' RBAC authorizer, indexed so that a decision looks only at the caller's own bindings.

mod aggregation;
mod gaps;
mod nearest;
mod objects;
pub(crate) mod read;

use std::collections::HashMap;

pub use gaps::Gaps;
pub use nearest::{Difference, NearMiss};
pub(crate) use objects::BUILT_IN;
pub use objects::{Binding, ObjectName, Role, Rule, Subject, is_built_in};

use crate::request::{Action, Identity, Request};

/// Stands for "no namespace" among the numbered namespaces, and sorts first.
const CLUSTER_WIDE: usize = 0;

/// All roles and bindings of a cluster.
#[derive(Debug, Default)]
pub struct Rbac {
    /// Sorted by their names, as are the bindings.
    roles: Vec<Role>,
    bindings: Vec<Binding>,
    /// For each role, the roles whose written rules it has after aggregation.
    rule_sources: Vec<Vec<usize>>,
    gaps: Gaps,
    namespace_numbers: HashMap<String, usize>,
    /// Service accounts are here too, under their user names. Each list is sorted by namespace.
    by_user: HashMap<String, Vec<Link>>,
    by_group: HashMap<String, Vec<Link>>,
}

/// One subject of one binding, by positions.
#[derive(Debug, Clone, Copy)]
struct Link {
    namespace: usize,
    binding: usize,
    subject: usize,
    role: Option<usize>,
}

/// A rule, and the way by which a subject has it.
#[derive(Debug, Clone, Copy)]
pub struct Grant<'r> {
    /// Who.
    pub subject: &'r Subject,
    /// Through what.
    pub binding: &'r Binding,
    /// The role in which the rule is written. With aggregation, that is not the bound one.
    pub source: &'r Role,
    /// What.
    pub rule: &'r Rule,
}

/// What RBAC makes of a request. It never denies.
#[derive(Debug, Clone)]
pub enum Finding<'r> {
    /// This allows it.
    Allowed(Grant<'r>),
    /// Nothing allows it.
    NotAllowed {
        /// The caller's bindings whose roles do not exist.
        dangling: Vec<&'r Binding>,
    },
    /// Nothing that is known allows it, but an object of this kind, which could not be listed, might.
    Unlisted(&'static str),
}

impl Rbac {
    /// Both lists are sorted by name, with each name once.
    pub(crate) fn new(roles: Vec<Role>, bindings: Vec<Binding>, former_roles: &[Role], gaps: Gaps) -> Self {
        let mut rbac =
            Self { rule_sources: aggregation::rule_sources(&roles, former_roles), roles, gaps, ..Self::default() };
        rbac.namespace_numbers.insert(String::new(), CLUSTER_WIDE);
        for (position, binding) in bindings.iter().enumerate() {
            // Bindings come in the order of their namespaces, so numbering on first sight keeps the links sorted.
            let next_number = rbac.namespace_numbers.len();
            let namespace = *rbac.namespace_numbers.entry(binding.id.namespace.clone()).or_insert(next_number);
            let role = rbac.role_position(&binding.role);
            for (subject, who) in binding.subjects.iter().enumerate() {
                let links = match who {
                    Subject::User(name) => rbac.by_user.entry(name.clone()),
                    Subject::Group(name) => rbac.by_group.entry(name.clone()),
                    Subject::ServiceAccount(id) => {
                        rbac.by_user.entry(Identity::service_account_user(&id.namespace, &id.name))
                    }
                };
                links.or_default().push(Link { namespace, binding: position, subject, role });
            }
        }
        Self { bindings, ..rbac }
    }

    /// Every role, cluster-wide ones first.
    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    /// Every binding, cluster-wide ones first.
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// The role of that name.
    pub fn role(&self, id: &ObjectName) -> Option<&Role> {
        self.roles.get(self.role_position(id)?)
    }

    /// The binding of that name.
    pub fn binding(&self, id: &ObjectName) -> Option<&Binding> {
        self.bindings.get(self.bindings.binary_search_by(|binding| binding.id.cmp(id)).ok()?)
    }

    /// The kinds that could not be listed.
    pub fn gaps(&self) -> Gaps {
        self.gaps
    }

    /// False for a role whose written rules aggregation replaces.
    pub fn keeps_written_rules(&self, role: &Role) -> bool {
        self.role_position(&role.id)
            .is_some_and(|own| self.rule_sources.get(own).is_some_and(|sources| sources.contains(&own)))
    }

    /// The rules that a role has after aggregation, each with the role in which it is written.
    pub fn rules_of(&self, id: &ObjectName) -> impl Iterator<Item = (&Role, &Rule)> {
        self.role_position(id).into_iter().flat_map(|position| self.rules_at(position))
    }

    /// Decides as kube-apiserver does, trying ClusterRoleBindings first.
    pub fn decide(&self, request: &Request) -> Finding<'_> {
        let namespace =
            self.namespace_numbers.get(request.action.namespace()).filter(|&&number| number != CLUSTER_WIDE);
        let own_links: Vec<&[Link]> = self.links_of(&request.identity).collect();
        let (mut dangling, mut unlisted) = (Vec::new(), self.gaps.hide_bindings(request.action.namespace()));
        for &namespace in [CLUSTER_WIDE].iter().chain(namespace) {
            for links in &own_links {
                let first = links.partition_point(|link| link.namespace < namespace);
                for link in links.iter().skip(first).take_while(|link| link.namespace == namespace) {
                    if let Some(grant) = self.grant_through(link, &request.action) {
                        return Finding::Allowed(grant);
                    }
                    let Some(binding) = self.bindings.get(link.binding) else { continue };
                    let role = link.role.and_then(|position| self.roles.get(position));
                    unlisted = unlisted.or_else(|| self.gaps.hide_rules(&binding.role, role));
                    dangling.extend(role.is_none().then_some(binding));
                }
            }
        }
        unlisted.map_or(Finding::NotAllowed { dangling }, Finding::Unlisted)
    }

    /// Each subject of each binding that allows the action.
    pub fn grants_of<'r>(&'r self, action: &Action) -> impl Iterator<Item = Grant<'r>> {
        let covering = self.bindings.iter().filter(|binding| binding.covers(action.namespace()));
        let mut by_role = HashMap::new();
        covering.flat_map(move |binding| {
            let allowing = *by_role
                .entry(&binding.role)
                .or_insert_with(|| self.rules_of(&binding.role).find(|(_, rule)| rule.allows(action)));
            allowing.into_iter().flat_map(move |(source, rule)| {
                binding.subjects.iter().map(move |subject| Grant { subject, binding, source, rule })
            })
        })
    }

    /// The same, and also the bindings whose roles could not be listed.
    pub fn bindings_that_may_allow<'r>(&'r self, action: &Action) -> impl Iterator<Item = (&'r Subject, &'r Binding)> {
        let is_open = |binding: &&Binding| {
            binding.covers(action.namespace())
                && self.gaps.hide_rules(&binding.role, self.role(&binding.role)).is_some()
        };
        let open = self
            .bindings
            .iter()
            .filter(is_open)
            .filter(|binding| !self.rules_of(&binding.role).any(|(_, rule)| rule.allows(action)));
        let open = open.flat_map(|binding| binding.subjects.iter().map(move |subject| (subject, binding)));
        self.grants_of(action).map(|grant| (grant.subject, grant.binding)).chain(open)
    }

    /// Every rule that the caller has, in any namespace.
    pub fn grants_to<'r>(&'r self, identity: &Identity) -> impl Iterator<Item = Grant<'r>> {
        self.links_of(identity).flatten().flat_map(move |link| {
            let rules = link.role.into_iter().flat_map(|position| self.rules_at(position));
            rules.filter_map(move |rule| self.grant(link, rule))
        })
    }

    /// The bindings that name the user or one of its groups, also those whose role is empty or missing.
    pub fn bindings_of<'r>(&'r self, identity: &Identity) -> impl Iterator<Item = &'r Binding> {
        self.links_of(identity).flatten().filter_map(|link| self.bindings.get(link.binding))
    }

    fn links_of<'r>(&'r self, identity: &Identity) -> impl Iterator<Item = &'r [Link]> {
        let of_groups = identity.groups.iter().filter_map(|group| self.by_group.get(group));
        self.by_user.get(&identity.user).into_iter().chain(of_groups).map(Vec::as_slice)
    }

    fn grant_through(&self, link: &Link, action: &Action) -> Option<Grant<'_>> {
        self.grant(link, self.rules_at(link.role?).find(|(_, rule)| rule.allows(action))?)
    }

    fn grant<'r>(&'r self, link: &Link, (source, rule): (&'r Role, &'r Rule)) -> Option<Grant<'r>> {
        let binding = self.bindings.get(link.binding)?;
        Some(Grant { subject: binding.subjects.get(link.subject)?, binding, source, rule })
    }

    fn role_position(&self, id: &ObjectName) -> Option<usize> {
        self.roles.binary_search_by(|role| role.id.cmp(id)).ok()
    }

    fn rules_at(&self, position: usize) -> impl Iterator<Item = (&Role, &Rule)> {
        let sources =
            self.rule_sources.get(position).into_iter().flatten().filter_map(|&source| self.roles.get(source));
        sources.flat_map(|role| role.rules.iter().map(move |rule| (role, rule)))
    }
}

impl Finding<'_> {
    /// The reason, in kube-apiserver's words.
    pub fn reason(&self) -> String {
        match self {
            Self::Allowed(grant) => grant.reason(),
            Self::Unlisted(_) => String::new(),
            Self::NotAllowed { dangling } if dangling.is_empty() => String::new(),
            Self::NotAllowed { dangling } => {
                let mut missing: Vec<&ObjectName> = dangling.iter().map(|binding| &binding.role).collect();
                missing.sort();
                missing.dedup();
                let not_found = |role: &&ObjectName| {
                    format!("{}role.{} {:?} not found", prefix(role).to_lowercase(), read::GROUP, role.name)
                };
                match missing.iter().map(not_found).collect::<Vec<_>>().as_slice() {
                    [only] => format!("RBAC: {only}"),
                    several => format!("RBAC: [{}]", several.join(", ")),
                }
            }
        }
    }
}

impl Grant<'_> {
    fn reason(&self) -> String {
        // Kubernetes puts the namespace last here.
        let backwards = |id: &ObjectName| match id.namespace.as_str() {
            "" => id.name.clone(),
            namespace => [&id.name, "/", namespace].concat(),
        };
        let subject = match self.subject {
            Subject::User(name) | Subject::Group(name) => name.clone(),
            Subject::ServiceAccount(id) => backwards(id),
        };
        let Binding { id, role, .. } = self.binding;
        format!(
            "RBAC: allowed by {}RoleBinding {:?} of {}Role {:?} to {} {subject:?}",
            prefix(id),
            backwards(id),
            prefix(role),
            role.name,
            self.subject.kind(),
        )
    }
}

fn prefix(id: &ObjectName) -> &'static str {
    if id.is_cluster_wide() { "Cluster" } else { "" }
}

//! Who is worth trying for a request: those to whom something grants its verb on its resource, in its namespace.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use keelgate_access::ResourceAction;
use keelgate_access::rbac::{ObjectName, Rule};

use super::actors::{ActorId, Actors};
use super::powers::Powers;
use crate::Estate;

/// Some rules, and where who has them. No rules stand for any.
struct Holding<'e> {
    rules: Option<Vec<&'e Rule>>,
    holders: Vec<(&'e str, ActorId)>,
}

/// The holders of one verb on one resource, by namespace and name. An empty one of those stands for all.
#[derive(Default)]
pub(super) struct OfKind<'e>(HashMap<&'e str, HashMap<&'e str, Vec<ActorId>>>);

#[derive(Default)]
pub(super) struct Holders<'e> {
    /// Those of each holding.
    holders: Vec<Vec<(&'e str, ActorId)>>,
    /// The holdings' rules, by each resource as they spell it.
    by_resource: HashMap<&'e str, Vec<(usize, &'e Rule)>>,
    with_any_rule: Vec<usize>,
    by_kind: RefCell<HashMap<[String; 3], Rc<OfKind<'e>>>>,
}

impl<'e> Holders<'e> {
    pub(super) fn new(estate: &'e Estate, actors: &Actors<'e>) -> Self {
        let rbac = &estate.model.rbac;
        let mut by_role: BTreeMap<&ObjectName, Vec<(&str, ActorId)>> = BTreeMap::new();
        for binding in rbac.bindings() {
            let holders = binding
                .subjects
                .iter()
                .filter_map(|subject| Some((binding.id.namespace.as_str(), actors.find(subject)?)));
            by_role.entry(&binding.role).or_default().extend(holders);
        }
        let of_role = |(role, holders)| {
            let is_known = rbac.gaps().hide_rules(role, rbac.role(role)).is_none();
            Holding { rules: is_known.then(|| rbac.rules_of(role).map(|(_, rule)| rule).collect()), holders }
        };
        let mut holdings: Vec<Holding> = by_role.into_iter().map(of_role).collect();
        for (id, login) in actors.logins.iter().filter_map(|id| Some((*id, actors.get(*id)?.login.as_ref()?))) {
            holdings.extend(login.policies.iter().map(|policy| {
                let literal = policy.namespaces.as_ref().filter(|listed| listed.iter().all(|it| it.is_literal()));
                let holders =
                    literal.map_or(vec![("", id)], |listed| listed.iter().map(|it| (it.as_str(), id)).collect());
                Holding { rules: policy.rules.as_ref().map(|rules| rules.iter().collect()), holders }
            }));
        }
        let mut all = Self::default();
        holdings.into_iter().for_each(|holding| all.add(holding));
        all
    }

    /// Whoever can give themselves a right is worth trying for it.
    pub(super) fn add_powers(&mut self, powers: &Powers<'e>) {
        powers.all().for_each(|(id, namespace, rules)| self.add(Holding { rules, holders: vec![(namespace, id)] }));
        self.by_kind.take();
    }

    fn add(&mut self, Holding { rules, holders }: Holding<'e>) {
        let position = self.holders.len();
        self.holders.push(holders);
        self.with_any_rule.extend(rules.is_none().then_some(position));
        for rule in rules.into_iter().flatten() {
            for resource in &rule.resources {
                self.by_resource.entry(resource).or_default().push((position, rule));
            }
        }
    }

    pub(super) fn of(&self, action: &ResourceAction) -> Rc<OfKind<'e>> {
        let key = [action.verb.clone(), action.group.clone(), action.resource_path().into_owned()];
        Rc::clone(self.by_kind.borrow_mut().entry(key).or_insert_with_key(|key| Rc::new(self.index(key))))
    }

    fn index(&self, [verb, group, resource]: &[String; 3]) -> OfKind<'e> {
        let on_any_parent = resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
        let spellings = [resource.as_str(), "*"].into_iter().chain(on_any_parent.as_deref());
        let rules = spellings.filter_map(|spelling| self.by_resource.get(spelling)).flatten();
        let mut named: Vec<(usize, &str)> = self.with_any_rule.iter().map(|position| (*position, "")).collect();
        for (position, rule) in rules.filter(|(_, rule)| rule.has_verb(verb) && rule.has_group(group)) {
            let names = rule.resource_names.iter().map(String::as_str);
            named.extend(names.chain(rule.resource_names.is_empty().then_some("")).map(|name| (*position, name)));
        }
        named.sort_unstable();
        // The empty name sorts first, and takes in the others.
        named.dedup_by(|later, earlier| later == earlier || *earlier == (later.0, ""));

        let mut index = OfKind::default();
        for (position, name) in named {
            for (namespace, id) in self.holders.get(position).into_iter().flatten() {
                index.0.entry(namespace).or_default().entry(name).or_default().push(*id);
            }
        }
        index
    }
}

impl<'e> OfKind<'e> {
    /// Those who have it for every name, in every namespace.
    pub(super) fn everywhere(&self) -> &[ActorId] {
        self.list("", "")
    }

    /// Those who have it for this one name, in every namespace.
    pub(super) fn pinned_everywhere(&self, action: &ResourceAction) -> &[ActorId] {
        if action.name.is_empty() { &[] } else { self.list("", &action.name) }
    }

    /// Those who have it for this object, in its namespace alone.
    pub(super) fn near(
        &self,
        ResourceAction { namespace, name, .. }: &ResourceAction,
    ) -> impl Iterator<Item = &[ActorId]> + use<'_, 'e> {
        let lists = [self.list(namespace, ""), if name.is_empty() { &[] } else { self.list(namespace, name) }];
        lists.into_iter().take(if namespace.is_empty() { 0 } else { 2 })
    }

    fn list(&self, namespace: &str, name: &str) -> &[ActorId] {
        self.0.get(namespace).and_then(|by_name| by_name.get(name)).map_or(&[], Vec::as_slice)
    }

    /// The names that some rule for a namespace is pinned to, in order.
    pub(super) fn names_in(&self, namespace: &str) -> Vec<&'e str> {
        let by_name = [namespace, ""].into_iter().filter_map(|namespace| self.0.get(namespace));
        let mut names: Vec<&str> = by_name.flat_map(HashMap::keys).copied().filter(|name| !name.is_empty()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn all(&self) -> impl Iterator<Item = ActorId> {
        self.0.values().flat_map(HashMap::values).flatten().copied()
    }
}

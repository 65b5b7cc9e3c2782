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

pub(super) struct Holders<'e> {
    holdings: Vec<Holding<'e>>,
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
        Self { holdings, by_kind: RefCell::default() }
    }

    /// Whoever can give themselves a right is worth trying for it.
    pub(super) fn add_powers(&mut self, powers: &Powers<'e>) {
        self.holdings
            .extend(powers.all().map(|(id, namespace, rules)| Holding { rules, holders: vec![(namespace, id)] }));
        self.by_kind.take();
    }

    pub(super) fn of(&self, action: &ResourceAction) -> Rc<OfKind<'e>> {
        let key = [action.verb.clone(), action.group.clone(), action.resource_path().into_owned()];
        Rc::clone(self.by_kind.borrow_mut().entry(key).or_insert_with_key(|key| Rc::new(self.index(key))))
    }

    fn index(&self, [verb, group, resource]: &[String; 3]) -> OfKind<'e> {
        let mut index = OfKind::default();
        for Holding { rules, holders } in &self.holdings {
            let fitting = rules
                .iter()
                .flatten()
                .filter(|rule| rule.has_verb(verb) && rule.has_group(group) && rule.has_resource_path(resource));
            let mut names: Vec<&str> = Vec::from_iter(rules.is_none().then_some(""));
            for rule in fitting {
                names.extend(
                    rule.resource_names.iter().map(String::as_str).chain(rule.resource_names.is_empty().then_some("")),
                );
            }
            if names.contains(&"") {
                names = vec![""];
            }
            for (name, (namespace, id)) in
                names.into_iter().flat_map(|name| holders.iter().map(move |holder| (name, holder)))
            {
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

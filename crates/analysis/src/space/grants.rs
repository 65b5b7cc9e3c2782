//! What RBAC, the Node authorizer and EKS's access policies grant, as sets.

use keelgate_access::Identity;
use keelgate_access::rbac::{Binding, BoundSubject, ObjectName, Rule, Subject};
use keelgate_sets::{Answer, Family, Pattern, Set};

use super::{GROUP, NAME, NAMESPACE, Origin, RESOURCE, Side, Space, VERB};
use crate::Login;

impl Space<'_> {
    /// What a rule allows, in any namespace.
    pub(crate) fn of_rule(&self, rule: &Rule) -> Set {
        let sets = &self.sets;
        let word = |text: &String| if text == "*" { Pattern::any() } else { Pattern::literal(text) };
        let resource = |text: &String| match text.strip_prefix('*').filter(|rest| rest.starts_with('/')) {
            Some(subresource) => Pattern::any().then(&Pattern::literal(subresource)),
            None => word(text),
        };
        let url = |text: &String| {
            if text.ends_with('*') { Pattern::prefix(text.trim_end_matches('*')) } else { Pattern::literal(text) }
        };
        let verbs = sets.one_of(VERB, rule.verbs.iter().map(word));
        let named = match &*rule.resource_names {
            [] => verbs,
            names => {
                // A real deletion of a collection never has a name, whatever its selector says.
                let unnamed = if self.is_real { sets.is(VERB, "deletecollection") } else { Set::EMPTY };
                sets.and(sets.minus(verbs, unnamed), sets.among(NAME, names))
            }
        };
        let on_resources = sets.and(sets.one_of(RESOURCE, rule.resources.iter().map(resource)), named);
        let on_objects =
            sets.and(self.objects(), sets.and(sets.one_of(GROUP, rule.api_groups.iter().map(word)), on_resources));
        match &*rule.urls {
            [] => on_objects,
            urls => {
                sets.or(on_objects, sets.and(self.urls(), sets.and(sets.one_of(RESOURCE, urls.iter().map(url)), verbs)))
            }
        }
    }
}

impl<'e> Side<'e> {
    /// What the role at this position allows, in any namespace.
    pub(crate) fn role_at(&self, position: usize) -> Set {
        let rules = || self.estate.model.rbac.rules_at(position).map(|(_, rule)| self.space.of_rule(rule));
        self.roles.get(position).map_or(Set::EMPTY, |known| *known.get_or_init(|| self.space.sets.any(rules())))
    }

    pub(crate) fn is_removed(&self, binding: &Binding) -> bool {
        self.removed.iter().any(|it| matches!(it, Origin::Binding(id) if *id == binding.id))
    }

    /// The bindings that name one subject, each with the position of its role.
    pub(crate) fn bindings_at(&self, number: usize) -> impl Iterator<Item = (&'e Binding, Option<usize>)> {
        let bindings = self.estate.model.rbac.bindings();
        let bound =
            self.bound.get(number).iter().filter_map(|it: &BoundSubject| Some((bindings.get(it.binding)?, it.role)));
        bound.filter(|(binding, _)| !self.is_removed(binding))
    }

    fn subjects_of(&self, identity: &Identity) -> Vec<usize> {
        let subjects =
            identity.groups.iter().cloned().map(Subject::Group).chain([Subject::User(identity.user.clone())]);
        subjects.filter_map(|subject| self.estate.model.rbac.subject_number(&subject)).collect()
    }

    /// The same for a caller.
    pub(crate) fn bindings_of(
        &self,
        identity: &Identity,
    ) -> impl Iterator<Item = (&'e Binding, Option<usize>)> + use<'_, 'e> {
        self.subjects_of(identity).into_iter().flat_map(|number| self.bindings_at(number))
    }

    /// What one binding grants. A role that could not be listed may grant anything.
    pub(crate) fn granted_by(&self, binding: &Binding, role: Option<usize>) -> Set {
        let rbac = &self.estate.model.rbac;
        let hidden = rbac.gaps().hide_rules(&binding.role, role.and_then(|it| rbac.roles().get(it)));
        let why = hidden
            .map(|_| "could not be listed")
            .or(self.undefined.contains(&binding.role).then_some("no input defines"));
        let unread = why.map_or(Set::EMPTY, |why| self.any_rules_of(&binding.role, why));
        let rules = self.space.sets.or(role.map_or(Set::EMPTY, |it| self.role_at(it)), unread);
        self.space.bound_in(&binding.id.namespace, rules)
    }

    /// Whatever a role may turn out to allow.
    pub(crate) fn any_rules_of(&self, role: &ObjectName, why: &str) -> Set {
        self.space.open_on(Family::Guess, &format!("it depends on {}, which {why}", role.describe("Role")))
    }

    fn held_at(&self, number: usize) -> Set {
        let granted =
            || self.space.sets.any(self.bindings_at(number).map(|(binding, role)| self.granted_by(binding, role)));
        self.subjects.get(number).map_or(Set::EMPTY, |known| *known.get_or_init(granted))
    }

    /// What the bindings that name this very subject grant.
    pub(crate) fn held_by(&self, subject: &Subject) -> Set {
        self.estate.model.rbac.subject_number(subject).map_or(Set::EMPTY, |number| self.held_at(number))
    }

    /// What RBAC would allow a caller, were it asked.
    pub(crate) fn held(&self, identity: &Identity) -> Set {
        // Start with `system:authenticated`, so that many callers share the first unions through the cache.
        let mut own: Vec<usize> = self.subjects_of(identity);
        own.sort_by_key(|number| *number != self.everyone);
        own.into_iter().fold(self.unlisted(), |all, number| self.space.sets.or(all, self.held_at(number)))
    }

    /// What bindings that could not be listed may grant anyone.
    pub(crate) fn unlisted(&self) -> Set {
        let (space, gaps) = (self.space, self.estate.model.rbac.gaps());
        let Some(kind) = gaps.hide_bindings("").or(gaps.hide_bindings("some")) else { return Set::EMPTY };
        let spared = if gaps.hide_bindings("").is_some() { Set::EMPTY } else { space.sets.is(NAMESPACE, "") };
        let guess = space.open_on(Family::Guess, &format!("it depends on {kind}, which could not be listed"));
        space.sets.and(space.sets.minus(space.domain, spared), guess)
    }

    /// What the Node authorizer would allow a caller.
    pub(crate) fn of_kubelet(&self, identity: &Identity) -> Set {
        let Some(node) = identity.node_name() else { return Set::EMPTY };
        let (space, sets) = (self.space, &self.space.sets);
        let guess =
            space.open_on(Family::Guess, "it depends on which pods run on the node, which the inputs do not say");
        let if_newer = space.open_on(Family::Guess, "it depends on the cluster's version: pass --kubernetes-version");
        let rules = self.estate.model.nodes.rules(node).into_iter().map(|it| {
            let place = it.namespace.as_ref().map(|namespace| sets.is(NAMESPACE, namespace));
            let (place, terms) = match it.answer {
                Answer::Yes => (place.unwrap_or(Set::ALL), Set::ALL),
                _ if !it.is_about_unseen_links => (place.unwrap_or(Set::ALL), if_newer),
                _ => (place.unwrap_or_else(|| sets.not(sets.is(NAMESPACE, ""))), sets.minus(guess, sets.is(NAME, ""))),
            };
            sets.and(place, sets.and(space.of_rule(&it.rule), terms))
        });
        sets.and(sets.any(rules), space.domain)
    }

    /// What each access policy of a login allows.
    pub(crate) fn of_access_policies(&self, login: &Login<'_>) -> Vec<Set> {
        let (space, sets) = (self.space, &self.space.sets);
        let policies = login.policies.iter().map(|policy| {
            let rules = match &policy.rules {
                Some(rules) => sets.any(rules.iter().map(|rule| space.of_rule(rule))),
                None => space.open_on(Family::Guess, &format!("what {} grants is not modelled", policy.name)),
            };
            let scope = policy.namespaces.as_ref().map_or(Set::ALL, |globs| {
                sets.minus(
                    sets.one_of(NAMESPACE, globs.iter().map(|it| Pattern::glob(it.as_str()))),
                    sets.is(NAMESPACE, ""),
                )
            });
            sets.and(scope, rules)
        });
        let unread = login.unread.iter().map(|text| space.open_on(Family::Guess, text));
        policies.chain(unread).map(|set| sets.and(set, space.domain)).collect()
    }
}

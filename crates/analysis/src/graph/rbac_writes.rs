//! Finds the rights that an actor can grant by writing roles and bindings: with `bind`, with `escalate`, or by passing
//! on rights that it holds.
//!
//! Kubernetes checks a writer's own rights against RBAC alone. A right that a Deny takes from the writer can therefore
//! still be granted to someone else.

use std::collections::HashMap;

use keelgate_access::rbac::{Binding, ObjectName};
use keelgate_access::{Identity, RBAC_GROUP};
use keelgate_sets::{Certainty, Set, UNNAMED};

use super::node::Actor;
use super::ways::{CHANGE, Join, Need, places_of};
use super::{Graph, StepKind};
use crate::space::{Grants, NAME, NAMESPACE};

/// The placeholder for the receiver's name in [`RbacWrite::text`].
pub(super) const RECEIVER: &str = "{}";

/// One way to grant rights by writing roles or bindings.
pub(super) struct RbacWrite {
    pub(super) kind: StepKind,
    /// Such as `bind {} to ClusterRole edit`.
    pub(super) text: String,
    /// What RBAC then allows the receiver.
    pub(super) what: Set,
    /// The writer must be allowed one request from each of these sets.
    pub(super) needs: Vec<Set>,
}

/// Works out the grants that one actor can make.
pub(super) struct RbacWriter<'g, 'e> {
    graph: &'g Graph<'e>,
    rights: Set,
    /// What RBAC allows it, and the part of that which it holds in every namespace.
    held: Set,
    held_everywhere: Set,
    writes: Vec<RbacWrite>,
    /// Only an upper bound on what it can grant to others is wanted, so bindings that add nothing to that are skipped.
    is_estimating: bool,
    /// A cache of what it can grant to the subjects of each binding by rewriting the bound role. The key `None` holds
    /// what it can grant to anyone.
    known: HashMap<Option<ObjectName>, Set>,
}

fn plural(role: &ObjectName) -> &'static str {
    if role.is_cluster_wide() { "clusterroles" } else { "roles" }
}

impl<'e> Graph<'e> {
    /// None if it may write no role and no binding, or has nothing left to gain.
    pub(super) fn rbac_writer(&self, actor: &Actor, rights: Set, certainty: Certainty) -> Option<RbacWriter<'_, 'e>> {
        let sets = self.sets;
        if !sets.meet(rights, self.ways.rbac_writes) || self.space.leaves_nothing(rights) {
            return None;
        }
        let wide = self.side.bindings_of(&actor.caller.identity).filter(|(binding, _)| binding.id.is_cluster_wide());
        let wide = sets.any(wide.map(|(binding, role)| self.side.granted_by(binding, role)));
        let [held, held_everywhere] = [self.grants(actor).rbac, wide].map(|it| *sets.grade(it).at(certainty));
        Some(RbacWriter {
            graph: self,
            rights,
            held,
            held_everywhere,
            writes: Vec::new(),
            is_estimating: false,
            known: HashMap::new(),
        })
    }

    /// An upper bound on what an actor could grant to anyone and, if it gains by granting itself all that it can, the
    /// actor that it then becomes.
    pub(super) fn grantable(&self, actor: &Actor, rights: Set, certainty: Certainty) -> (Set, Option<Actor>) {
        let (sets, Some(mut giver)) = (self.sets, self.rbac_writer(actor, rights, certainty)) else {
            return (Set::EMPTY, None);
        };
        giver.is_estimating = true;
        let (to_itself, by_roles) =
            (sets.any(giver.writes_for(&actor.caller.identity).iter().map(|it| it.what)), giver.by_rewriting());
        let new = Grants { rbac: sets.minus(to_itself, giver.held), ..Grants::default() };
        let is_gain = !sets
            .includes(rights, *sets.grade(self.side.granted(&actor.caller, new, actor.within)).at(Certainty::Doubtful));
        (
            sets.or(to_itself, by_roles),
            is_gain.then(|| Actor { given: sets.or(actor.given, to_itself), ..actor.clone() }),
        )
    }
}

impl RbacWriter<'_, '_> {
    fn requests(&self, verbs: &[&str], resource: &str) -> Set {
        self.graph.space.requests(verbs, RBAC_GROUP, resource)
    }

    fn places(&self, requests: Set) -> Set {
        places_of(self.graph.sets, self.graph.sets.and(self.rights, requests))
    }

    fn named(&self, verbs: &[&str], resource: &str, name: &str) -> Set {
        self.graph.sets.and(self.requests(verbs, resource), self.graph.sets.is(NAME, name))
    }

    /// The namespaces in which it may make an object. For a cluster-scoped kind that is all of them, or none.
    fn makes(&self, resource: &str) -> Set {
        let join = if resource.starts_with("cluster") { Join::Anywhere } else { Join::SameNamespace };
        Need::creating(self.graph.space, join, (RBAC_GROUP, resource), Set::ALL).places(self.graph.sets, self.rights)
    }

    fn add(&mut self, kind: StepKind, text: impl FnOnce() -> String, what: Set, needs: &[Set]) {
        let what = self.graph.sets.and(what, self.graph.space.domain);
        if what != Set::EMPTY && self.graph.is_open(kind) {
            self.writes.push(RbacWrite { kind, text: text(), what, needs: needs.into() });
        }
    }

    /// Every grant that it can make to `receiver`: those that work for anyone, and those that rewrite a role to which
    /// the receiver is already bound.
    pub(super) fn writes_for(&mut self, receiver: &Identity) -> Vec<RbacWrite> {
        self.add_for_anyone();
        self.graph.side.bindings_of(receiver).for_each(|(binding, role)| self.rewrite(binding, role));
        self.add_by_emptying();
        std::mem::take(&mut self.writes)
    }

    /// The union of the rights in those grants. It is cached because one writer is asked about many receivers, who
    /// share most of their bindings.
    pub(super) fn all_for(&mut self, receiver: &Identity) -> Set {
        let (side, sets) = (self.graph.side, self.graph.sets);
        let mut all = self.remembered(None, |this| {
            this.add_for_anyone();
            this.add_by_emptying();
        });
        for (binding, role) in side.bindings_of(receiver) {
            all = sets.or(all, self.remembered(Some(binding.id.clone()), |this| this.rewrite(binding, role)));
        }
        all
    }

    fn remembered(&mut self, binding: Option<ObjectName>, add: impl FnOnce(&mut Self)) -> Set {
        self.known.get(&binding).copied().unwrap_or_else(|| {
            add(self);
            let what = self.graph.sets.any(self.writes.drain(..).map(|write| write.what));
            self.known.insert(binding, what);
            what
        })
    }

    fn add_by_emptying(&mut self) {
        ["roles", "clusterroles"].into_iter().for_each(|roles| self.empty_and_bind(roles));
    }

    fn add_for_anyone(&mut self) {
        for bindings in ["rolebindings", "clusterrolebindings"] {
            let scope = self.makes(bindings);
            if scope != Set::EMPTY {
                self.make_bindings(bindings, scope);
            }
            self.join_bindings(bindings, scope);
        }
    }

    /// The roles of one kind that it may bind, in the namespaces of the bindings that it could make.
    fn bindable(&self, roles: &str, is_cluster_wide: bool) -> Set {
        let (sets, places) = (self.graph.sets, self.places(self.requests(&["bind"], roles)));
        if is_cluster_wide { sets.fix(places, NAMESPACE, "") } else { sets.minus(places, sets.is(NAMESPACE, "")) }
    }

    fn make_bindings(&mut self, bindings: &str, mut scope: Set) {
        let (graph, sets, rbac) = (self.graph, self.graph.sets, &self.graph.estate.model.rbac);
        let (is_cluster_wide, creates) = (bindings.starts_with("cluster"), self.requests(&["create"], bindings));
        let held = if is_cluster_wide { self.held_everywhere } else { self.held };
        self.add(
            StepKind::Grant,
            || format!("bind {RECEIVER} to a role that it holds"),
            sets.and(scope, held),
            &[creates],
        );
        for roles in ["clusterroles", "roles"].into_iter().take(if is_cluster_wide { 1 } else { 2 }) {
            let bindable = sets.and(scope, self.bindable(roles, is_cluster_wide));
            let namespaces = match (roles, sets.literals(bindable, NAMESPACE)) {
                _ if bindable == Set::EMPTY => Vec::new(),
                ("clusterroles", _) => vec!["".into()],
                (_, Some(listed)) => listed,
                (_, None) => rbac.namespaces().skip(1).map(Into::into).collect(),
            };
            let admin = rbac
                .role(&ObjectName { namespace: String::new(), name: "cluster-admin".into() })
                .filter(|_| roles == "clusterroles");
            for role in admin.into_iter().chain(namespaces.iter().flat_map(|it| rbac.roles_in(it))) {
                let own = if role.id.is_cluster_wide() {
                    scope
                } else {
                    sets.and(scope, sets.is(NAMESPACE, &role.id.namespace))
                };
                let places =
                    if own == Set::EMPTY { own } else { sets.fix(sets.and(own, bindable), NAME, &role.id.name) };
                let Some(position) =
                    rbac.roles().binary_search_by(|it| it.id.cmp(&role.id)).ok().filter(|_| places != Set::EMPTY)
                else {
                    continue;
                };
                let (rules, needs) =
                    (graph.side.role_at(position), [creates, self.named(&["bind"], roles, &role.id.name)]);
                self.add(
                    StepKind::Bind,
                    || format!("bind {RECEIVER} to {}", role.id.describe("Role")),
                    sets.and(places, rules),
                    &needs,
                );
                // Nothing is left to give where it can give everything.
                if sets.includes(rules, graph.space.objects()) {
                    scope = sets.minus(scope, places);
                }
            }
            self.write_and_bind(roles, scope, bindable, creates);
        }
    }

    /// The grants that create a role with every right. The rules are either written at once, which needs `bind` too, or
    /// added after the role was bound while it was still empty.
    fn write_and_bind(&mut self, roles: &str, scope: Set, bindable: Set, creates: Set) {
        let sets = self.graph.sets;
        let writable = sets.and(scope, self.makes(roles));
        if writable == Set::EMPTY || !sets.meet(self.rights, self.requests(&["escalate"], roles)) {
            return;
        }
        let unused = sets.minus(bindable, sets.or(sets.is(NAME, ""), self.names_in_use(roles)));
        let bindable = sets.exists(unused, NAME..=NAME);
        let allows = |requests| {
            let places = sets.exists(self.places(requests), NAME..=NAME);
            if roles == "clusterroles" { sets.fix(places, NAMESPACE, "") } else { places }
        };
        let (making, at_once) = (self.requests(&["create"], roles), self.named(&["escalate"], roles, ""));
        let [changing, later] = [&CHANGE[..], &["escalate"]].map(|verbs| self.requests(verbs, roles));
        let rewritable = sets.minus(self.rewritable(roles), sets.or(sets.is(NAME, ""), self.names_in_use(roles)));
        let [changing, later] = [changing, later].map(|it| sets.and(it, rewritable));
        let [first, second] =
            [[allows(at_once), bindable], [allows(changing), allows(later)]].map(|[a, b]| sets.all([writable, a, b]));
        let needs = [
            creates,
            at_once,
            making,
            sets.and(self.requests(&["bind"], roles), sets.exists(unused, NAMESPACE..=NAMESPACE)),
        ];
        self.add(StepKind::Escalate, || format!("write a new role, and bind {RECEIVER} to it"), first, &needs);
        self.add(
            StepKind::Escalate,
            || format!("bind {RECEIVER} to a new role, and add rules to that"),
            second,
            &[creates, making, changing, later],
        );
    }

    /// The roles of one kind that exist: by name for ClusterRoles, and by namespace and name for Roles.
    fn names_in_use(&self, roles: &str) -> Set {
        let (graph, all) = (self.graph, self.graph.estate.model.rbac.roles().iter().map(|role| &role.id));
        let name = |id: &ObjectName| {
            if id.is_cluster_wide() {
                graph.sets.is(NAME, &id.name)
            } else {
                graph.space.place(&id.namespace, &id.name)
            }
        };
        let [of_cluster, of_namespaces] = &graph.ways.roles_in_use;
        let known = if roles == "roles" { of_namespaces } else { of_cluster };
        *known.get_or_init(|| graph.sets.any(all.filter(|id| plural(id) == roles).map(name)))
    }

    /// The places of the roles of one kind to which it could add any rule.
    fn rewritable(&self, roles: &str) -> Set {
        let sets = self.graph.sets;
        let escalatable = self.places(self.requests(&["escalate"], roles));
        if escalatable == Set::EMPTY {
            escalatable
        } else {
            sets.and(escalatable, self.places(self.requests(&CHANGE, roles)))
        }
    }

    /// Anyone who may write bindings may bind a role that has no rules. So whoever can also rewrite a role can empty
    /// it, bind the receiver to it, and then fill it again.
    fn empty_and_bind(&mut self, roles: &str) {
        let (graph, sets, rbac) = (self.graph, self.graph.sets, &self.graph.estate.model.rbac);
        let rewritable = self.rewritable(roles);
        if rewritable == Set::EMPTY || self.writes.iter().any(|write| write.what == graph.space.domain) {
            return;
        }
        let names_in = |namespace: &str| sets.fix(rewritable, NAMESPACE, namespace);
        let is_rewritable =
            |id: &ObjectName| plural(id) == roles && sets.fix(names_in(&id.namespace), NAME, &id.name) != Set::EMPTY;
        let listed = sets.literals(rewritable, NAMESPACE).filter(|_| roles == "roles");
        let namespaces = listed.unwrap_or_else(|| rbac.namespaces().map(Into::into).collect());
        let mut given = Set::EMPTY;
        let mut give = |this: &mut Self, role: &ObjectName, scope: Set, (how, binding): (String, Set)| {
            if !sets.includes(given, scope) {
                given = sets.or(given, scope);
                let [changing, escalating] =
                    [&CHANGE[..], &["escalate"]].map(|verbs| this.named(verbs, roles, &role.name));
                let text = || format!("empty {}, {how}, and add rules to the role", role.describe("Role"));
                this.add(StepKind::Escalate, text, scope, &[binding, changing, escalating]);
            }
        };
        let kinds = ["clusterrolebindings", "rolebindings"];
        for bindings in kinds.into_iter().filter(|it| roles == "clusterroles" || *it == "rolebindings") {
            let (scope, creates) = (self.makes(bindings), self.requests(&["create"], bindings));
            let there = namespaces.iter().filter(|_| scope != Set::EMPTY).flat_map(|it| rbac.roles_in(it));
            for role in there.map(|it| &it.id).filter(|id| is_rewritable(id)) {
                let own =
                    if role.is_cluster_wide() { scope } else { sets.and(scope, sets.is(NAMESPACE, &role.namespace)) };
                give(self, role, own, (format!("bind {RECEIVER} to it"), creates));
            }
        }
        let changeable = kinds.map(|bindings| self.places(self.requests(&CHANGE, bindings)));
        let there = namespaces.iter().filter(|_| changeable != [Set::EMPTY; 2]).flat_map(|it| rbac.bindings_in(it));
        let there = there.filter(|it| !graph.side.is_removed(it));
        for Binding { id, role, .. } in there.filter(|it| is_rewritable(&it.role) && rbac.role(&it.role).is_some()) {
            let bindings = if id.is_cluster_wide() { "clusterrolebindings" } else { "rolebindings" };
            let changing = sets.and(self.named(&CHANGE, bindings, &id.name), sets.is(NAMESPACE, &id.namespace));
            if sets.meet(self.rights, changing) {
                let how = format!("add {RECEIVER} to {}", id.describe("RoleBinding"));
                give(self, role, graph.space.bound_in(&id.namespace, Set::ALL), (how, changing));
            }
        }
    }

    /// The grants that add the receiver to an existing binding. Within `scope` the writer can create its own bindings,
    /// so existing ones add nothing there.
    fn join_bindings(&mut self, bindings: &str, scope: Set) {
        let (graph, sets, rbac) = (self.graph, self.graph.sets, &self.graph.estate.model.rbac);
        let changeable = sets.minus(self.places(self.requests(&CHANGE, bindings)), scope);
        let bindable = ["clusterroles", "roles"].map(|roles| self.places(self.requests(&["bind"], roles)));
        // Passing on its own rights gains the writer nothing. So an estimate adds those in one go, and looks at single
        // bindings only where it holds `bind`.
        if self.is_estimating {
            let places = sets.exists(changeable, NAME..=NAME);
            let places = if bindings == "rolebindings" { places } else { sets.fix(places, NAMESPACE, "") };
            self.add(StepKind::Grant, String::new, sets.and(places, self.held), &[]);
        }
        let changeable = if self.is_estimating {
            sets.and(changeable, sets.exists(sets.any(bindable), NAME..=NAME))
        } else {
            changeable
        };
        let namespaces =
            sets.literals(changeable, NAMESPACE).unwrap_or_else(|| rbac.namespaces().skip(1).map(Into::into).collect());
        for binding in namespaces.iter().flat_map(|it| rbac.bindings_in(it)).filter(|it| !graph.side.is_removed(it)) {
            let Binding { id, role, .. } = binding;
            let here = |set| if id.is_cluster_wide() { set } else { sets.fix(set, NAMESPACE, &id.namespace) };
            let has =
                |places, name: &str| sets.fix(sets.fix(places, NAMESPACE, &id.namespace), NAME, name) != Set::EMPTY;
            let Ok(position) = rbac.roles().binary_search_by(|it| it.id.cmp(role)) else { continue };
            // With the namespace fixed, these sets are the same for most bindings, so the results come from the cache.
            let rules = sets.and(graph.side.role_at(position), here(graph.space.domain));
            let is_held =
                sets.includes(if id.is_cluster_wide() { self.held_everywhere } else { here(self.held) }, rules);
            let [of_cluster, of_namespace] = bindable;
            let may_bind = has(if role.is_cluster_wide() { of_cluster } else { of_namespace }, &role.name);
            if !has(changeable, &id.name) || !(is_held || may_bind) || !sets.spend(1) {
                continue;
            }
            let what = graph.space.bound_in(&id.namespace, rules);
            let [changing, binds] = [(&CHANGE[..], bindings, &id.name), (&["bind"], plural(role), &role.name)].map(
                |(verbs, resource, name)| {
                    sets.and(self.named(verbs, resource, name), sets.is(NAMESPACE, &id.namespace))
                },
            );
            let text = || format!("add {RECEIVER} to {}", id.describe("RoleBinding"));
            if is_held {
                self.add(StepKind::Grant, text, what, &[changing]);
            } else {
                self.add(StepKind::Bind, text, what, &[changing, binds]);
            }
        }
    }

    /// The grants that change what an existing binding gives: by adding rules to its role, by creating that role if it
    /// is missing, or by writing a ClusterRole that is aggregated into it.
    fn rewrite(&mut self, Binding { id, role, .. }: &Binding, position: Option<usize>) {
        let (graph, sets, rbac) = (self.graph, self.graph.sets, &self.graph.estate.model.rbac);
        let found = position.and_then(|it| rbac.roles().get(it));
        let is_missing = found.is_none() && rbac.gaps().hide_rules(role, None).is_none();
        let gathers = found.is_some_and(|it| !it.selectors.is_empty());
        // The writer chooses a ClusterRole's labels, so any that it may change can be made to match the aggregation
        // rule.
        let changeable = if gathers { self.places(self.requests(&CHANGE, "clusterroles")) } else { Set::EMPTY };
        let [changed, escalated] =
            [changeable, if changeable == Set::EMPTY { changeable } else { self.rewritable("clusterroles") }].map(
                |places| {
                    let there = || sets.or(sets.is(NAME, UNNAMED), self.names_in_use("clusterroles"));
                    let found = (places != Set::EMPTY)
                        .then(|| sets.witness(sets.and(sets.fix(places, NAMESPACE, ""), there())));
                    found.flatten().map(|point| point.text(NAME).to_owned()).unwrap_or_default()
                },
            );
        for (is_possible, verbs, name, how) in [
            (is_missing, &["create"][..], "", "create the missing"),
            (!is_missing, &CHANGE, &role.name, "add rules to"),
            (gathers, &["create"], "", "write a role that is aggregated into"),
            (!changed.is_empty(), &CHANGE, &changed, "change a role that is aggregated into"),
            (!escalated.is_empty(), &CHANGE, &escalated, "change a role that is aggregated into"),
        ] {
            let at = |verbs| sets.and(self.named(verbs, plural(role), name), sets.is(NAMESPACE, &role.namespace));
            let Some(writing) = is_possible.then(|| at(verbs)).filter(|it| sets.meet(self.rights, *it)) else {
                continue;
            };
            let (escalating, text) =
                (at(&["escalate"]), || format!("{how} {}, to which {RECEIVER} is bound", role.describe("Role")));
            let scope = graph.space.bound_in(&id.namespace, Set::ALL);
            let held = if role.is_cluster_wide() { self.held_everywhere } else { self.held };
            self.add(StepKind::Grant, text, sets.and(scope, held), &[writing]);
            if sets.meet(self.rights, escalating) {
                self.add(StepKind::Escalate, text, scope, &[escalating, writing]);
            }
        }
    }

    /// An upper bound on what it could grant by rewriting a role to which someone is bound.
    pub(super) fn by_rewriting(&self) -> Set {
        let sets = self.graph.sets;
        let of_kind = |roles: &str| {
            let [writes, escalates] = [&["create", "patch", "update"][..], &["escalate"]].map(|verbs| {
                let places = sets.exists(self.places(self.requests(verbs, roles)), NAME..=NAME);
                if roles == "clusterroles" { sets.fix(places, NAMESPACE, "") } else { places }
            });
            sets.and(writes, sets.or(self.held, sets.and(escalates, self.graph.space.domain)))
        };
        sets.or(of_kind("roles"), of_kind("clusterroles"))
    }
}

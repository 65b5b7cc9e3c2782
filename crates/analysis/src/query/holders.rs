//! An index of bindings and logins by namespace, which finds who may matter for a request without a look at all of
//! them.
//!
//! A report asks `who-can` for each namespace. Without the index, its time would grow with namespaces times bindings.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use keelgate_access::Action;
use keelgate_access::rbac::{Binding, Subject};
use keelgate_sets::{Certainty, Set};

use crate::Login;
use crate::graph::{AwsIndex, Party, Scope};
use crate::space::{NAMESPACE, Side};

/// One side's bindings and logins, by where they count.
pub struct Holders<'m> {
    pub(super) side: &'m Side<'m>,
    /// The positions of the bindings of each namespace. The cluster's are under the empty one.
    bindings: HashMap<&'m str, Vec<usize>>,
    logins: OnceCell<Logins<'m>>,
}

/// The numbers are positions in `all`.
#[derive(Default)]
struct Logins<'m> {
    all: Vec<(Party, Login<'m>)>,
    by_subject: HashMap<Subject, Vec<usize>>,
    /// The logins that have rights without any binding, by namespace. Those under `None` may have them anywhere.
    unbound: HashMap<Option<String>, Vec<usize>>,
}

impl<'m> Holders<'m> {
    /// Sorts the bindings. The logins wait until they are needed.
    pub fn new(side: &'m Side<'m>) -> Self {
        let mut bindings: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, binding) in side.estate.model.rbac.bindings().iter().enumerate() {
            bindings.entry(&binding.id.namespace).or_default().push(position);
        }
        Self { side, bindings, logins: OnceCell::new() }
    }

    /// The subjects of the bindings that allow the action, or whose roles could not be listed.
    pub(super) fn bound(&self, action: &Action) -> Vec<(&'m Subject, &'m Binding)> {
        let rbac = &self.side.estate.model.rbac;
        let scopes = BTreeSet::from(["", action.namespace()]);
        let mut positions: Vec<usize> =
            scopes.iter().filter_map(|it| self.bindings.get(it)).flatten().copied().collect();
        positions.sort_unstable();
        let mut by_role = HashMap::new();
        let may_allow = |binding: &&'m Binding| {
            *by_role.entry(&binding.role).or_insert_with(|| {
                rbac.rules_of(&binding.role).any(|(_, rule)| rule.allows(action))
                    || rbac.gaps().hide_rules(&binding.role, rbac.role(&binding.role)).is_some()
            })
        };
        let bindings = positions.into_iter().filter_map(|it| rbac.bindings().get(it)).filter(may_allow);
        bindings.flat_map(|binding| binding.subjects.iter().map(move |subject| (subject, binding))).collect()
    }

    /// At least the logins to which one of these subjects' bindings, the chain or EKS gives something in a namespace.
    pub(super) fn logins<'s>(
        &self,
        subjects: impl Iterator<Item = &'s Subject>,
        namespace: &str,
    ) -> impl Iterator<Item = &(Party, Login<'m>)> {
        let logins = self.logins.get_or_init(|| Logins::new(self.side));
        let bound = subjects.filter_map(|it| logins.by_subject.get(it));
        let unbound = [None, Some(namespace.to_owned())].map(|it| logins.unbound.get(&it));
        let positions: BTreeSet<usize> = bound.chain(unbound.into_iter().flatten()).flatten().copied().collect();
        positions.into_iter().filter_map(|it| logins.all.get(it))
    }
}

impl<'m> Logins<'m> {
    fn new(side: &'m Side<'m>) -> Self {
        let (sets, mut logins) = (&side.space.sets, Self::default());
        for (position, (party, login)) in AwsIndex::new(side, &Scope::default()).logins().enumerate() {
            let (identity, caller) = (&login.identity, side.caller_of(login));
            let own = [Subject::User(identity.user.clone()), Subject::of_user(&identity.user)];
            for subject in own.into_iter().chain(identity.groups.iter().cloned().map(Subject::Group)) {
                logins.by_subject.entry(subject).or_default().push(position);
            }
            let (grants, by_chain) = (side.grants(&caller, Some(login)), side.by_chain_alone(&caller, Set::ALL));
            let unbound = sets.any([grants.eks, grants.node, *sets.grade(by_chain).at(Certainty::Doubtful)]);
            let namespaces = sets.literals(unbound, NAMESPACE);
            for namespace in namespaces.map_or(vec![None], |all| all.iter().map(|it| Some(it.to_string())).collect()) {
                logins.unbound.entry(namespace).or_default().push(position);
            }
            logins.all.push((party, login.clone()));
        }
        logins
    }
}

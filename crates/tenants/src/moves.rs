//! Moving a member between IRSA and Pod Identity.
//!
//! A pod keeps the mechanism that it was started with. So a move has two halves. `apply` adds the new mechanism and
//! keeps the old one, with a role that trusts both. `--prune` takes the old one away, once no pod depends on it.
//!
//! The two directions differ, because a new pod gets Pod Identity wherever there is an association. On the way to it,
//! a restart moves a pod. On the way back, pods can move only after the association is gone, and until their restart
//! they live on the credentials that they hold. That step is taken only when the user asks for a cut-over.

use keelgate_sets::Answer;
use serde_json::Value;

use crate::desired::document;
use crate::plan::Planner;
use crate::{
    AccountAction, AccountChange, AccountName, Desired, DesiredRole, Goal, Mark, Mechanism, Observed, Pod,
    StoredAssociation,
};

/// What a member still has of the mechanism that it is leaving.
#[derive(Debug)]
pub struct Move<'a> {
    /// What is asked for.
    pub desired: &'a DesiredRole,
    /// The mechanism that it is leaving.
    pub from: Mechanism,
    /// Removes its account's annotation.
    pub annotation: Option<AccountChange>,
    /// Its account's association.
    pub association: Option<&'a StoredAssociation>,
    /// The role's trust policy until the move ends, if that is not yet the desired one.
    pub interim_trust: Option<Value>,
    /// Why it cannot end yet.
    pub hold: Option<Hold>,
}

/// Why the old mechanism stays, even under `--prune`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hold {
    /// These running pods do not have the new one.
    Pods(Vec<String>),
    /// The pods may not be listed.
    Unlisted,
    /// The association is not the set's to delete.
    Foreign,
}

impl Move<'_> {
    /// What the account's pods say against ending it. None stands for pods that may not be listed.
    pub fn held_by(&self, pods: Option<&[Pod]>) -> Option<Hold> {
        // With no association, no pod gets anything from Pod Identity, whatever the role trusts.
        if self.from == Mechanism::PodIdentity && self.association.is_none() {
            return None;
        }
        let Some(pods) = pods else { return Some(Hold::Unlisted) };
        let behind = pods.iter().filter(|pod| pod.mechanism() != Some(self.from.other()));
        let names: Vec<String> = behind.map(|pod| pod.name.clone()).collect();
        (!names.is_empty()).then_some(Hold::Pods(names))
    }

    /// Whether its pods still get the role with this ARN.
    pub(crate) fn serves(&self, arn: &str) -> bool {
        let annotated = self.annotation.as_ref().and_then(|change| match &change.action {
            AccountAction::Annotate { before, .. } => before.as_deref(),
            _ => None,
        });
        annotated == Some(arn) || self.association.is_some_and(|it| it.role == arn)
    }
}

impl Desired {
    /// The accounts whose pods a plan must see: those that are moving, or about to.
    pub fn moving_accounts(&self, observed: &Observed) -> Vec<AccountName> {
        let is_moving = |role: &&DesiredRole| {
            let account = role.account_name();
            let leaves_irsa = role.member.identity == Mechanism::PodIdentity
                && !observed.associations.contains_key(&account)
                && observed.accounts.get(&account).is_some_and(|it| it.role.is_some());
            leaves_irsa || self.move_of(role, observed).is_some()
        };
        self.roles.iter().filter(is_moving).map(DesiredRole::account_name).collect()
    }

    fn move_of<'a>(&self, role: &'a DesiredRole, observed: &'a Observed) -> Option<Move<'a>> {
        let (from, name) = (role.member.identity.other(), role.account_name());
        let stored = observed.roles.get(&role.name.to_lowercase());
        let admits = |trust: &str| from.is_admitted(trust, &self.cluster, &name) != Answer::No;
        let (mut annotation, mut association) = (None, None);
        let is_trusted = match from {
            Mechanism::Irsa => {
                let account = observed.accounts.get(&name);
                let ours = account.filter(|it| it.role.as_ref() == Some(&role.arn) || self.role_named_by(it).is_some());
                annotation = ours.map(|account| AccountChange {
                    name: name.clone(),
                    action: AccountAction::Annotate { before: account.role.clone(), after: None, disowns: false },
                    mark: Mark::Keep,
                });
                stored.is_some_and(|it| it.trusted().contains(&self.cluster.provider_arn()) && admits(&it.trust))
            }
            Mechanism::PodIdentity => {
                let is_ours = |it: &StoredAssociation| self.owns_association(it).is_ok();
                association = observed.associations.get(&name).filter(|it| is_ours(it) || it.role == role.arn);
                // The trust is also kept for an association of the member's previous account. A plan looks for
                // associations only while a role trusts Pod Identity, so it would otherwise lose sight of that one.
                let mut serving = observed.associations.values().filter(|it| it.role == role.arn);
                stored.is_some_and(|it| it.trusts_pod_identity()) && serving.any(|it| is_ours(it) || it.account == name)
            }
        };
        let interim_trust = (is_trusted && !admits(&role.trust.to_string()))
            .then(|| with_statement(&role.trust, from.statement(&self.cluster, &name)));
        (annotation.is_some() || association.is_some() || interim_trust.is_some()).then_some(Move {
            desired: role,
            from,
            annotation,
            association,
            interim_trust,
            hold: None,
        })
    }
}

fn with_statement(trust: &Value, statement: Value) -> Value {
    let mut statements = match trust.get("Statement") {
        Some(Value::Array(all)) => all.clone(),
        single => Vec::from_iter(single.cloned()),
    };
    statements.push(statement);
    document(statements)
}

impl<'a> Planner<'a, '_> {
    pub(crate) fn move_of(&mut self, role: &'a DesiredRole) -> Option<Move<'a>> {
        let (observed, account) = (self.observed, role.account_name());
        let is_foreign = |it: &&StoredAssociation| self.desired.owns_association(it).is_err();
        let foreign = observed.associations.get(&account).filter(is_foreign);
        if let Some(foreign) = foreign.filter(|_| role.member.identity == Mechanism::Irsa) {
            self.plan.warnings.push(format!(
                "{account} has an association that is not this set's ({}), which wins over the annotation",
                foreign.id
            ));
        }
        let found = self.desired.move_of(role, observed)?;
        let hold = match found.association.zip(foreign) {
            Some(_) => Some(Hold::Foreign),
            None if self.goal == Goal::CutOver => None,
            None => found.held_by(observed.pods.get(&account).and_then(Option::as_deref)),
        };
        Some(Move { hold, ..found })
    }
}

//! Confirms a result of the set analysis by running one example request through the real chain. That also yields the
//! binding or rule to cite.

use keelgate_access::chain::{AuthorizerType, Outcome};
use keelgate_access::rbac::{Grant, ObjectName, RbacOutcome, is_built_in};
use keelgate_access::{Action, Decision, Trace};
use keelgate_document::Location;
use keelgate_sets::Answer;

use super::chain::rule_name;
use super::{Caller, Side};
use crate::Login;
use crate::estate::defaults::Defaults;

/// A grant that could be taken away.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// A RoleBinding or a ClusterRoleBinding.
    Binding(ObjectName),
    /// An Allow, by the names of its Policy and of itself.
    Rule(String, String),
    /// A statement of an IAM policy.
    Statement {
        /// The ARN of the user or role that has the policy. Empty for a managed one, which many may have.
        principal: String,
        /// The policy's name as evidence shows it.
        policy: String,
        /// Counted from 1.
        number: usize,
    },
}

/// A binding, rule, mapping or statement.
#[derive(Debug, Clone)]
pub struct Evidence {
    /// Such as `RoleBinding shop/deployers -> edit`.
    pub text: String,
    /// Where it stands.
    pub location: Option<Location>,
    /// It is one of Kubernetes' default grants, unchanged.
    pub is_default: bool,
    /// The grant that could be removed to close the step. `None` if there is no single such grant.
    pub origin: Option<Origin>,
}

impl Evidence {
    pub(crate) fn new(text: impl Into<String>, location: Option<&Location>) -> Self {
        Self { text: text.into(), location: location.cloned(), is_default: false, origin: None }
    }

    pub(crate) fn built_in(text: impl Into<String>) -> Self {
        Self { is_default: true, ..Self::new(text, None) }
    }
}

/// The grants that allow something, and the open conditions that it depends on.
#[derive(Debug, Clone, Default)]
pub(crate) struct Proof {
    pub(crate) via: Vec<Evidence>,
    /// Empty if it is certain.
    pub(crate) doubts: Vec<String>,
}

impl Proof {
    pub(crate) fn of(evidence: Evidence) -> Self {
        Self { via: vec![evidence], doubts: Vec::new() }
    }

    pub(crate) fn doubting(mut self, doubts: impl IntoIterator<Item = String>) -> Self {
        for doubt in doubts {
            self.doubts.extend(Some(doubt).filter(|doubt| !self.doubts.contains(doubt)));
        }
        self
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.via.extend(other.via);
        self.doubting(other.doubts)
    }
}

impl Side<'_> {
    /// What allows the caller's request, or `None` if the chain refuses it. With `is_given`, RBAC is assumed to allow
    /// it by a grant that an earlier step of the path creates.
    pub(crate) fn prove(
        &self,
        caller: &Caller,
        login: Option<&Login<'_>>,
        action: &Action,
        is_given: bool,
    ) -> Option<Proof> {
        let trace = self.trace(caller, action);
        let unasked =
            trace.passed_guards.iter().chain(trace.steps()).filter(|it| matches!(it.outcome, Outcome::NotAsked));
        let may_deny = unasked.map(|step| format!("remote webhook {:?} may deny it", step.authorizer.name));
        let gets_to_rbac = trace.steps().iter().any(|step| step.authorizer.of_type() == AuthorizerType::Rbac);
        let login = login.filter(|_| !caller.is_gated && trace.decision() == Decision::NoOpinion);
        let by_eks = || {
            let (_, policy) = login?.access_policy(action).filter(|(answer, _)| *answer == Answer::Yes)?;
            Some(Proof::of(Evidence::new(format!("EKS access policy {}", policy.name), Some(&policy.location))))
        };
        // If a remote guard might deny the request, the trace stops at the gateway and shows no grant. The cluster's
        // chain is then asked separately.
        let behind = (caller.is_gated && trace.answer() == Answer::Unknown)
            .then(|| self.trace(&Caller { is_gated: false, ..caller.clone() }, action));
        let granted = self.evidence(caller, action, behind.as_ref().unwrap_or(&trace)).map(Proof::of);
        let proof = granted.or_else(by_eks).or_else(|| (is_given && gets_to_rbac).then(Proof::default));
        let by_undefined_role = || {
            let mut own = self.bindings_of(&caller.identity).map(|(binding, _)| binding);
            let binding = own.find(|it| self.undefined.contains(&it.role) && it.covers(action.namespace()))?;
            let evidence = Evidence::new(binding.id.describe("RoleBinding"), Some(&binding.location));
            Some(
                Proof::of(evidence)
                    .doubting([format!("it depends on {}, which no input defines", binding.role.describe("Role"))]),
            )
        };
        proof.or_else(by_undefined_role).map(|proof| proof.doubting(may_deny)).or_else(|| {
            let conclusion = login.and_then(|it| it.conclusion(action, &trace)).unwrap_or_else(|| trace.conclusion());
            let guess = Proof::of(Evidence::built_in("nothing that was read"));
            (conclusion.answer == Answer::Unknown).then(|| guess.doubting([conclusion.reason.into_owned()]))
        })
    }

    fn evidence(&self, caller: &Caller, action: &Action, trace: &Trace<'_>) -> Option<Evidence> {
        if trace.is_bypassed() {
            return Some(Evidence::built_in("system:masters, which bypasses the chain"));
        }
        let step = trace.steps().last().filter(|_| trace.decision() == Decision::Allow)?;
        let (entry, name) = (step.authorizer, &step.authorizer.name);
        let evidence = match &step.outcome {
            Outcome::Rbac(RbacOutcome::Allowed(grant)) => self.of_grant(grant),
            Outcome::Policy(Some(rule)) => Evidence {
                origin: Some(Origin::Rule(name.clone(), rule.name.clone())),
                ..Evidence::new(rule_name(name, rule), Some(&rule.location))
            },
            Outcome::Node(_) => Evidence::built_in("the Node authorizer"),
            _ => Evidence::new(format!("{} {name}", entry.of_type().name()), entry.location.as_ref()),
        };
        if !evidence.origin.as_ref().is_some_and(|origin| self.removed.contains(origin)) {
            return Some(evidence);
        }
        // The real chain still contains the grants that this analysis treats as removed, so look for another binding
        // that allows the request.
        let mut grants = self.estate.model.rbac.grants_to(&caller.identity);
        let heir = grants
            .find(|it| !self.is_removed(it.binding) && it.binding.covers(action.namespace()) && it.rule.allows(action));
        heir.map(|grant| self.of_grant(&grant))
    }

    /// A name such as `system:…` does not make a grant Kubernetes' own: add-ons take those too, and anyone can edit one.
    fn of_grant(&self, Grant { subject, binding, source, rule }: &Grant<'_>) -> Evidence {
        let is_as_shipped = || {
            let defaults = self.defaults.get_or_init(|| Defaults::new(&self.estate.model));
            defaults.has_subject(binding, subject) && defaults.has_rule(source, rule)
        };
        let [built_in, of_built_in_role] = [&binding.location, &source.location].map(is_built_in);
        let text = format!("{} -> {}", binding.id.describe("RoleBinding"), binding.role.name);
        Evidence {
            is_default: (built_in && of_built_in_role) || (binding.is_default() && is_as_shipped()),
            origin: Some(Origin::Binding(binding.id.clone())),
            ..Evidence::new(text, Some(if built_in { &source.location } else { &binding.location }))
        }
    }
}

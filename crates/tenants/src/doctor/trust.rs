//! The trust policy. The evaluator gives the verdict, and the statement that comes nearest gives the reasons.

use std::cmp::Reverse;

use keelgate_iam::policy::{Asker, Cause, Condition, Context, Effect, Statement, is_like};
use keelgate_sets::Answer;

use super::Status::{self, Broken, Ok as Sound, Unknown, Warning};
use super::{Facts, Finding};
use crate::trust::WEB_IDENTITY as ACTION;

/// A pod's call of STS.
struct Call {
    issuer: String,
    provider: String,
    subject: String,
    audience: String,
    context: Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    Sub,
    Aud,
}

impl Claim {
    fn word(self) -> &'static str {
        match self {
            Self::Sub => "sub",
            Self::Aud => "aud",
        }
    }

    /// The claim that a condition means to test, under whatever issuer.
    fn of(condition: &Condition) -> Option<Self> {
        let last = condition.key.rsplit(':').next()?;
        [Self::Sub, Self::Aud].into_iter().find(|claim| last.eq_ignore_ascii_case(claim.word()))
    }
}

/// The findings on principal and action, on `sub`, and on `aud`.
pub(super) fn examine(facts: &Facts) -> [Vec<Finding>; 3] {
    let all = |finding: Finding| std::array::from_fn(|_| vec![finding.clone()]);
    let Some(role) = facts.role.get() else { return all(Finding::without("the role")) };
    let Some(cluster) = facts.workload.cluster() else { return all(Finding::without("the issuer")) };
    let Some(document) = &role.trust.document else { return all(Unknown.since("the trust policy cannot be read")) };
    let (subject, audience) = (facts.workload.subject(), facts.workload.audience().to_owned());
    let context = Context::of_web_identity(&cluster.issuer, &subject, &audience);
    let call = Call { provider: cluster.provider_arn(), issuer: cluster.issuer, subject, audience, context };

    let allows: Vec<(usize, &Statement)> =
        (1..).zip(&document.statements).filter(|(_, statement)| statement.effect == Effect::Allow).collect();
    let Some(&(number, nearest)) = allows.iter().rev().max_by_key(|(_, statement)| call.nearness(statement)) else {
        let [_, sub, aud] = all(Finding::without("a statement that allows"));
        return [vec![Broken.since("the trust policy allows nobody").fix(call.principal_fix())], sub, aud];
    };
    let mut trust = call.admission(number, nearest);
    let [sub, aud] = [Claim::Sub, Claim::Aud].map(|claim| {
        let mut findings = call.claim(claim, nearest);
        // Any statement that is too wide lets others in, and not only the one that admits this pod.
        let open = allows.iter().filter(|(_, statement)| call.admits(statement) != Answer::No);
        let warnings: Vec<Finding> = open.filter_map(|&(number, it)| call.looseness(claim, number, it)).collect();
        findings.extend(warnings);
        if findings.is_empty() {
            findings.push(Warning.since(format!("statement {number} does not test {}", call.key(claim))));
        }
        findings
    });

    let verdict = role.trust.trusts(Asker::Federated(&call.provider), ACTION, &call.context);
    let worst = trust.iter().chain(&sub).chain(&aud).map(|finding| finding.status).max();
    if matches!(verdict.cause, Cause::Denied(_)) || worst < Some(Status::of(verdict.answer)) {
        trust.retain(|finding| finding.status != Sound);
        trust.push(Status::of(verdict.answer).since(verdict.to_string()));
    }
    [trust, sub, aud]
}

impl Call {
    fn key(&self, claim: Claim) -> String {
        format!("{}:{}", self.issuer, claim.word())
    }

    fn value(&self, claim: Claim) -> &str {
        match claim {
            Claim::Sub => &self.subject,
            Claim::Aud => &self.audience,
        }
    }

    fn principal_fix(&self) -> String {
        format!("allow {ACTION} to the Federated principal {}", self.provider)
    }

    fn names_provider(&self, statement: &Statement) -> Answer {
        statement.covers_principal(Asker::Federated(&self.provider), true)
    }

    fn admits(&self, statement: &Statement) -> Answer {
        self.names_provider(statement).and(statement.covers_action(ACTION).into())
    }

    fn holds(&self, statement: &Statement, claim: Option<Claim>) -> Answer {
        let tests = statement.conditions.iter().filter(|condition| Claim::of(condition) == claim);
        Answer::all(tests.map(|condition| condition.holds(statement, &self.context)))
    }

    fn nearness(&self, statement: &Statement) -> impl Ord + use<> {
        let [sub, aud, others] = [Some(Claim::Sub), Some(Claim::Aud), None].map(|claim| self.holds(statement, claim));
        let whole = Answer::all([self.admits(statement), sub, aud, others]);
        let names_subject = statement.conditions.iter().any(|condition| condition.values.contains(&self.subject));
        // The nearest statement is the greatest, so a yes must come last.
        let [whole, names_provider, sub, aud] =
            [whole, self.names_provider(statement), sub, aud].map(|answer| Reverse(answer.display_order()));
        (whole, names_provider, names_subject, statement.covers_action(ACTION), sub, aud)
    }

    /// The principal, the action, and the conditions that are on neither claim.
    fn admission(&self, number: usize, statement: &Statement) -> Vec<Finding> {
        let mut findings = Vec::new();
        let principals = statement.principals.iter().flat_map(|listed| &listed.items);
        let named = principals.map(|(kind, name)| format!("{kind} {name}")).collect::<Vec<_>>().join(", ");
        if let answer @ (Answer::No | Answer::Unknown) = self.names_provider(statement) {
            let message = format!("statement {number} trusts {named}, not the cluster's provider");
            findings.push(Status::of(answer).since(message).fix(self.principal_fix()));
        }
        if !statement.covers_action(ACTION) {
            let message = format!("statement {number} allows {}, not {ACTION}", statement.actions);
            findings.push(Broken.since(message).fix(format!("make its Action {ACTION}")));
        }
        for condition in statement.conditions.iter().filter(|condition| Claim::of(condition).is_none()) {
            let asked = format!("statement {number} also asks for {}", shown(condition));
            match condition.holds(statement, &self.context) {
                Answer::Yes => {}
                Answer::Unknown => findings.push(Unknown.since(format!("{asked}, which cannot be told from here"))),
                Answer::No => findings.push(Broken.since(format!("{asked}, which a pod's call does not meet"))),
            }
        }
        if findings.is_empty() {
            findings.push(Sound.since(format!("statement {number} allows {ACTION} to the provider")));
        }
        findings
    }

    fn claim(&self, claim: Claim, statement: &Statement) -> Vec<Finding> {
        let value = self.value(claim);
        let judge = |condition: &Condition| match condition.holds(statement, &self.context) {
            Answer::Yes => Sound.since(format!("{} holds", shown(condition))),
            Answer::Unknown => Unknown.since(format!("{} cannot be evaluated", shown(condition))),
            Answer::No => {
                let exact = || format!("write \"StringEquals\": {{{:?}: {value:?}}}", self.key(claim));
                let (why, fix) = self.mistake(claim, condition);
                Broken.since(format!("{} fails: {why}", shown(condition))).fix(fix.unwrap_or_else(exact))
            }
        };
        statement.conditions.iter().filter(|condition| Claim::of(condition) == Some(claim)).map(judge).collect()
    }

    /// Why a condition fails, and any better fix than the exact test.
    fn mistake(&self, claim: Claim, condition: &Condition) -> (String, Option<String>) {
        let value = self.value(claim);
        let any = |is_so: &dyn Fn(&str) -> bool| condition.values.iter().any(|listed| is_so(listed));
        let is_positive = !condition.is_negated();
        if condition.key.contains("://") {
            ("the key must not have https://".into(), None)
        } else if !condition.key.eq_ignore_ascii_case(&self.key(claim)) {
            (format!("the key is another issuer's, and this cluster's is {}", self.issuer), None)
        } else if is_positive && !condition.has_wildcards() && any(&|listed| listed.contains(['*', '?'])) {
            let why = format!("{} takes a wildcard for plain text, so it matches nothing", condition.operator);
            (why, any(&|listed| is_like(listed, value)).then(|| "use StringLike, or name the value in full".into()))
        } else if claim == Claim::Aud && any(&|listed| self.is_account_name(listed)) {
            let fix = format!("move it to {}, and test this key for {value}", self.key(Claim::Sub));
            (format!("a service account's name belongs under sub; the tokens' aud is {value}"), Some(fix))
        } else {
            (format!("the tokens' {} is {value}", claim.word()), None)
        }
    }

    fn is_account_name(&self, text: &str) -> bool {
        text.starts_with("system:serviceaccount:") || self.subject.ends_with(&format!(":{text}"))
    }

    /// A warning, unless a statement holds a claim to values that it spells out.
    fn looseness(&self, claim: Claim, number: usize, statement: &Statement) -> Option<Finding> {
        let key = self.key(claim);
        let (own, foreign): (Vec<&Condition>, Vec<&Condition>) = (statement.conditions.iter())
            .filter(|condition| Claim::of(condition) == Some(claim))
            .partition(|condition| condition.key.eq_ignore_ascii_case(&key));
        let is_exact = |condition: &&Condition| {
            let is_open = condition.has_wildcards() && condition.values.iter().any(|it| it.contains(['*', '?']));
            condition.operator.contains("String") && !condition.is_negated() && !is_open
        };
        let admits_nobody = foreign.iter().any(|condition| condition.holds(statement, &self.context) == Answer::No);
        if admits_nobody || own.iter().any(is_exact) {
            return None;
        }
        let message = match (own.first(), claim) {
            (Some(wide), _) => format!("statement {number} is a wildcard trust: others fit {} too", shown(wide)),
            (None, Claim::Sub) => {
                format!("statement {number} does not test {key}, so it admits any service account of the cluster")
            }
            (None, Claim::Aud) => {
                format!("statement {number} does not test {key}, so it admits any audience of the provider")
            }
        };
        Some(Warning.since(message).fix(format!("write \"StringEquals\": {{{key:?}: {:?}}}", self.value(claim))))
    }
}

pub(super) fn shown(condition: &Condition) -> String {
    format!("{} {} {:?}", condition.key, condition.operator, condition.values)
}

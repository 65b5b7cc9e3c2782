//! What policies say of one request, and why. `decision` puts them together.

use std::fmt;
use std::sync::Arc;

use keelgate_sets::Answer;

use super::context::Context;
use super::decision::{ANONYMOUS, Logic, PrincipalMatch, Requester, Surroundings};
use super::pattern::{FilledPattern, is_like_action};
use super::{Document, Effect, Resource, Statement};

/// A policy, with what to call it.
#[derive(Debug, Clone)]
pub struct NamedPolicy {
    /// Such as `inline policy logs`, or a managed policy's ARN.
    pub name: String,
    /// None if it could not be read, in which case it may say anything.
    pub document: Option<Arc<Document>>,
}

/// All that a user or role may do.
#[derive(Debug, Clone, Default)]
pub struct Permissions {
    /// Inline and attached.
    pub policies: Vec<NamedPolicy>,
    /// Its permissions boundary.
    pub boundary: Option<NamedPolicy>,
}

/// One request.
#[derive(Debug, Clone, Copy)]
pub struct Question<'a> {
    /// Such as `s3:GetObject`.
    pub action: &'a str,
    /// An ARN, taken as plain text.
    pub resource: &'a str,
    /// Its condition keys.
    pub context: &'a Context,
}

/// Who wants to assume a role.
#[derive(Debug, Clone, Copy)]
pub enum Asker<'a> {
    /// The holder of a token, by the ARN of its OIDC provider.
    Federated(&'a str),
    /// Such as `pods.eks.amazonaws.com`.
    Service(&'a str),
    /// A user or role, by its ARN.
    Principal(&'a str),
}

/// A statement of a policy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Citation {
    /// The policy's name.
    pub policy: String,
    /// Counted from 1.
    pub number: usize,
    /// Often empty.
    pub sid: String,
}

impl fmt::Display for Citation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sid.as_str() {
            "" => write!(formatter, "statement {} of {}", self.number, self.policy),
            sid => write!(formatter, "statement {sid} of {}", self.policy),
        }
    }
}

/// What an answer rests on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// This statement allows it or, if the answer is unknown, may.
    Allowed(Citation),
    /// This statement denies it.
    Denied(Citation),
    /// No statement allows it.
    NothingAllows,
    /// This boundary does not allow it.
    OutsideBoundary(String),
    /// This policy, which may allow it, could not be read.
    Unread(String),
    /// AWS asks for no permission.
    NeedsNothing,
    /// Something else stands in its way, as this sentence says.
    Refused(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allowed(citation) => write!(formatter, "allowed by {citation}"),
            Self::Denied(citation) => write!(formatter, "denied by {citation}"),
            Self::NothingAllows => formatter.write_str("no statement allows it"),
            Self::OutsideBoundary(name) => write!(formatter, "the permissions boundary {name} does not allow it"),
            Self::Unread(name) => write!(formatter, "{name} may allow it"),
            Self::NeedsNothing => formatter.write_str("it needs no permission"),
            Self::Refused(reason) => formatter.write_str(reason),
        }
    }
}

/// An answer, and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Evaluation {
    /// Whether the request is allowed.
    pub answer: Answer,
    /// What decides.
    pub cause: Cause,
    /// What keeps an unknown answer from being certain.
    pub doubts: Vec<String>,
}

impl fmt::Display for Evaluation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(formatter)?;
        if self.doubts.is_empty() { Ok(()) } else { write!(formatter, ", but {}", self.doubts.join("; ")) }
    }
}

/// What some policies say, with the Allows and the Denies kept apart.
struct Tally {
    allows: Evaluation,
    denied_by: Option<Citation>,
    may_deny: Vec<String>,
}

impl Tally {
    /// `reaches` is whether a statement covers the resource, or the principal.
    fn of<'p>(
        policies: impl IntoIterator<Item = &'p NamedPolicy>,
        question: Question<'_>,
        reaches: impl Fn(&Statement) -> Answer,
    ) -> Self {
        let allows = Evaluation { answer: Answer::No, cause: Cause::NothingAllows, doubts: Vec::new() };
        let mut tally = Self { allows, denied_by: None, may_deny: Vec::new() };
        for NamedPolicy { name, document } in policies {
            let Some(document) = document else {
                tally.may_deny.push(format!("{name} was not read"));
                if tally.allows.answer == Answer::No {
                    tally.allows =
                        Evaluation { answer: Answer::Unknown, cause: Cause::Unread(name.clone()), doubts: Vec::new() };
                }
                continue;
            };
            for (number, statement) in
                (1..).zip(&document.statements).filter(|(_, it)| it.covers_action(question.action))
            {
                let cite = || Citation { policy: name.clone(), number, sid: statement.sid.clone() };
                let answer = match reaches(statement) {
                    Answer::No => continue,
                    reached => reached.and(statement.conditions_hold(question.context)),
                };
                let doubt = || statement.doubt(question.context);
                match (statement.effect, answer) {
                    (Effect::Allow, _) if answer.is_closer_to_yes_than(tally.allows.answer) => {
                        let doubts = (answer == Answer::Unknown).then(|| format!("that hangs on {}", doubt()));
                        tally.allows =
                            Evaluation { answer, cause: Cause::Allowed(cite()), doubts: Vec::from_iter(doubts) };
                    }
                    (Effect::Deny, Answer::Yes) => _ = tally.denied_by.get_or_insert_with(cite),
                    (Effect::Deny, Answer::Unknown) => {
                        tally.may_deny.push(format!("{} may deny it, by {}", cite(), doubt()))
                    }
                    _ => {}
                }
            }
        }
        tally
    }

    fn conclude(mut self) -> Evaluation {
        if let Some(citation) = self.denied_by {
            return Evaluation { answer: Answer::No, cause: Cause::Denied(citation), doubts: Vec::new() };
        }
        if self.allows.answer != Answer::No && !self.may_deny.is_empty() {
            self.allows.answer = Answer::Unknown;
            self.allows.doubts.extend(self.may_deny);
        }
        self.allows
    }
}

impl Permissions {
    /// What these policies and their boundary make of a request, whatever the resource's policy and the organization say.
    pub fn evaluate(&self, question: Question<'_>) -> Evaluation {
        let requester = Requester { arn: "arn:aws:iam::000000000000:user/", permissions: self, session_policy: None };
        Surroundings::default().evaluate_on(requester, question, &Resource::unread(""))
    }
}

/// The [`Logic`] that evaluates a single request, and keeps the reason for the answer.
pub(super) struct OneRequest<'a> {
    pub(super) requester: Requester<'a>,
    pub(super) question: Question<'a>,
}

impl OneRequest<'_> {
    fn tally(&self, policies: &[&NamedPolicy], naming: PrincipalMatch) -> Tally {
        let Question { resource, context, .. } = self.question;
        Tally::of(policies.iter().copied(), self.question, |statement| {
            // A trust policy names no resource.
            let is_about_it = statement
                .resources
                .as_ref()
                .map_or((naming != PrincipalMatch::Attached).into(), |_| statement.covers_resource(resource, context));
            is_about_it.and(statement.names(self.requester, naming))
        })
    }

    fn is_among(&self, actions: &[&str]) -> bool {
        actions.iter().any(|pattern| is_like_action(pattern, self.question.action))
    }
}

impl Logic for OneRequest<'_> {
    type Value = Evaluation;

    fn allows(&self, policies: &[&NamedPolicy], naming: PrincipalMatch, lacking: &dyn Fn() -> Cause) -> Evaluation {
        let allows = self.tally(policies, naming).allows;
        if allows.answer == Answer::No { Evaluation { cause: lacking(), ..allows } } else { allows }
    }

    fn spares(&self, policies: &[&NamedPolicy], naming: PrincipalMatch) -> Evaluation {
        Tally { allows: self.fact(Answer::Yes, &String::new), ..self.tally(policies, naming) }.conclude()
    }

    fn fact(&self, answer: Answer, reason: &dyn Fn() -> String) -> Evaluation {
        let cause = if answer == Answer::No { Cause::Refused(reason()) } else { Cause::NothingAllows };
        Evaluation { answer, cause, doubts: Vec::from_iter((answer == Answer::Unknown).then(reason)) }
    }

    fn for_actions(&self, actions: &[&str], value: Evaluation) -> Evaluation {
        if self.is_among(actions) { value } else { self.fact(Answer::Yes, &String::new) }
    }

    fn but_for_actions(&self, actions: &[&str], value: Evaluation) -> Evaluation {
        let free = || Evaluation { answer: Answer::Yes, cause: Cause::NeedsNothing, doubts: Vec::new() };
        if self.is_among(actions) { free() } else { value }
    }

    /// The result cites the first operand that cites anything. If both are a no, an explicit Deny is preferred as the
    /// cause.
    fn and(&self, mut a: Evaluation, mut b: Evaluation) -> Evaluation {
        match (a.answer, b.answer) {
            (Answer::No, Answer::No) if matches!(b.cause, Cause::Denied(_)) && !matches!(a.cause, Cause::Denied(_)) => {
                b
            }
            (Answer::No, _) => a,
            (_, Answer::No) => b,
            _ => {
                let is_second =
                    a.cause != Cause::NothingAllows && matches!(b.cause, Cause::Allowed(_)) && !b.doubts.is_empty();
                b.doubts = if is_second { vec![format!("it must also be {b}")] } else { b.doubts };
                b.doubts.retain(|doubt| !a.doubts.contains(doubt));
                a.doubts.extend(b.doubts);
                Evaluation {
                    answer: a.answer.and(b.answer),
                    cause: if a.cause == Cause::NothingAllows { b.cause } else { a.cause },
                    doubts: a.doubts,
                }
            }
        }
    }

    fn or(&self, a: Evaluation, b: Evaluation) -> Evaluation {
        if b.answer.is_closer_to_yes_than(a.answer) { b } else { a }
    }
}

impl NamedPolicy {
    /// Its statements. A policy that was not read has none here, though it may say anything.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> + Clone {
        self.document.iter().flat_map(|it| &it.statements)
    }

    /// What this trust policy alone makes of a call. For a user or role, see [`Surroundings::evaluate_on`].
    pub fn trusts(&self, asker: Asker<'_>, action: &str, context: &Context) -> Evaluation {
        let question = Question { action, resource: "", context };
        Tally::of([self], question, |statement| statement.covers_principal(asker, true)).conclude()
    }
}

fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4)
}

impl Statement {
    /// Whether its `Action` or `NotAction` takes in an action.
    pub fn covers_action(&self, action: &str) -> bool {
        self.actions.items.iter().any(|pattern| is_like_action(pattern, action)) != self.actions.is_negated
    }

    fn covers_resource(&self, resource: &str, context: &Context) -> Answer {
        let Some(resources) = &self.resources else { return Answer::No };
        resources.covers(|text| FilledPattern::of_resource(text, self, context).judge(resource))
    }

    /// Whether its `Principal` takes in the asker: by name or, if `by_account`, also by its account.
    pub fn covers_principal(&self, asker: Asker<'_>, by_account: bool) -> Answer {
        let Some(principals) = &self.principals else { return Answer::No };
        let covered = principals.covers(|(kind, name)| match (asker, kind.as_str()) {
            (_, "*") => Answer::Yes,
            (Asker::Federated(own), "Federated") | (Asker::Service(own), "Service") => (own == name).into(),
            (Asker::Principal(own), "AWS") => is_principal(own, name, by_account),
            // AWS says that this is the same as `*`, but not whether a token's holder counts.
            (_, "AWS") if name == "*" => Answer::Unknown,
            _ => Answer::No,
        });
        // Being listed under NotPrincipal spares nobody unless the account and the session are listed too.
        if principals.is_negated { covered.or(Answer::Unknown) } else { covered }
    }

    /// Whether its `Principal` takes in the caller in this way.
    pub(super) fn names(&self, Requester { arn, permissions, .. }: Requester<'_>, naming: PrincipalMatch) -> Answer {
        let Some(principals) = self.principals.as_ref().filter(|_| naming != PrincipalMatch::Attached) else {
            return (naming == PrincipalMatch::Attached).into();
        };
        let names = || principals.items.iter().filter(|(kind, _)| kind == "AWS" || kind == "*").map(|(_, name)| name);
        let is_listed = |by_account| Answer::any(names().map(|name| is_principal(arn, name, by_account)));
        if principals.is_negated {
            // AWS may test the account, the role and the session in turn, so each must be listed to be spared. A Deny
            // with NotPrincipal always holds for someone with a boundary.
            let has_account = names().any(|name| is_account_of(arn, name));
            return match is_listed(false).or((has_account && !arn.contains('/')).into()) {
                _ if self.effect == Effect::Deny && permissions.boundary.is_some() => Answer::Yes,
                Answer::Yes if has_account && !arn.contains(":role/") => Answer::No,
                Answer::No if self.effect == Effect::Deny || !has_account => Answer::Yes,
                _ => Answer::Unknown,
            };
        }
        // Which account has a canonical ID is not among the inputs.
        let is_canonical = arn == "*" && principals.items.iter().any(|(kind, _)| kind == "CanonicalUser");
        match naming {
            _ if is_canonical => is_listed(true).or(Answer::Unknown),
            PrincipalMatch::Itself if arn.contains(":role/") => {
                Answer::any(names().filter(|name| *name != arn).map(|name| is_principal(arn, name, false)))
            }
            _ => is_listed(naming == PrincipalMatch::ItsAccount && arn != ANONYMOUS),
        }
    }

    fn conditions_hold(&self, context: &Context) -> Answer {
        Answer::all(self.conditions.iter().map(|condition| condition.holds(self, context)))
    }

    fn doubt(&self, context: &Context) -> String {
        let open = self.conditions.iter().filter(|condition| condition.holds(self, context) == Answer::Unknown);
        let open: Vec<String> = open.map(|condition| format!("{} on {}", condition.operator, condition.key)).collect();
        match (open.is_empty(), &self.principals) {
            (false, _) => format!("the condition {}", open.join(" and ")),
            (true, Some(_)) => "how its Principal is read".into(),
            (true, None) => "a policy variable or an incomplete ARN".into(),
        }
    }
}

fn is_principal(own: &str, listed: &str, by_account: bool) -> Answer {
    let account = account_of(own);
    let is_account = is_account_of(own, listed);
    // Whoever assumes a role may be able to pick the session's name.
    let role = listed.split_once(":assumed-role/").and_then(|(_, rest)| rest.split('/').next());
    let is_session =
        account_of(listed) == account && own.contains(":role/") && role.is_some() && role == own.rsplit('/').next();
    match listed == "*" || listed == own || (by_account && is_account) {
        false if is_session => Answer::Unknown,
        is_named => is_named.into(),
    }
}

fn is_account_of(own: &str, listed: &str) -> bool {
    account_of(own)
        .is_some_and(|account| listed == account || (listed.ends_with(":root") && account_of(listed) == Some(account)))
}

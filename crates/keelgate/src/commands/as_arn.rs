//! The identity behind `--as-arn`, and how far an answer for it can be trusted.

use keelgate_access::chain::{Conclusion, Outcome};
use keelgate_access::node::NodeOutcome;
use keelgate_access::policy::{Fit, Glob, Rule};
use keelgate_access::rbac::Subject;
use keelgate_access::{Action, Condition, Identity, Model, Request, Trace};
use keelgate_analysis::estate::Way;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::estate::logins::ANY_SESSION;
use keelgate_analysis::{Deployment, Estate, Login};
use keelgate_iam::mapping::MapError;
use keelgate_iam::{Arn, Caller, Principal};
use keelgate_sets::Answer;

use crate::error::Error;

pub(crate) const NO_MAPPINGS: &str =
    "the inputs hold no aws-auth, EKS access entry, IAMIdentityMapping or authenticator's file";
const TURNS_ON_SESSION: &str = "it may depend on the session's name, which the caller picks: give an assumed-role ARN";

/// The Kubernetes identity that an IAM caller maps to.
pub(crate) struct Mapped<'e> {
    pub(crate) identity: Identity,
    /// For people: which mapping gave what, and what was not read.
    pub(crate) notes: Vec<String>,
    pub(crate) login: Login<'e>,
    pub(crate) way: Way,
    /// The caller's other identity, where both EKS and an authenticator beside it let the caller in.
    other_login: Option<Login<'e>>,
    /// The ARN named a role and no session, so the answer has to hold for any session name.
    is_any_session: bool,
}

/// The caller's identity or, where there is none, the answer to any question about the caller.
pub(crate) fn map<'e>(
    arn: &Arn,
    estates: &Estates,
    estate: &'e Estate,
    asked: Option<Deployment>,
) -> Result<Result<Mapped<'e>, Conclusion<'static>>, Error> {
    let unread_mappings = estate.unread_mappings();
    if unread_mappings.is_none() && !estates.all().any(|it| it.estate.has_logins()) {
        return Err(Error::Usage(format!("--as-arn needs mappings from -f or --live, and {NO_MAPPINGS}")));
    }
    let caller = Caller::from(arn.clone());
    let login = match estate.log_in(&caller) {
        Ok(login) => Login { unread: login.unread.clone().or(unread_mappings), ..login },
        Err(refusal) => {
            let (answer, reason) =
                unread_mappings.map_or_else(|| (refusal.answer(), refusal.reason(arn)), |it| (Answer::Unknown, it));
            return Ok(Err(Conclusion::settled(answer, reason)));
        }
    };
    let beside_eks = login.is_by_eks.then(|| estate.log_in_beside_eks(&caller).ok()).flatten();
    // A gateway lets callers in by its own mappings.
    let (login, other_login) = match (asked.is_some_and(Deployment::is_gateway_alone), beside_eks) {
        (true, Some(own)) => (own, None),
        (_, other) => (login, other),
    };
    let Login { location, doubt, stand_in, unread, .. } = &login;
    let doubt = doubt.as_ref().map(|doubt| format!("the mapping of {} is not known: {doubt}", arn.canonical()));
    if let Some(reason) = doubt.or_else(|| stand_in.map(|name| format!("{location}: {}", MapError::Needs(name)))) {
        return Ok(Err(Conclusion::settled(Answer::Unknown, reason)));
    }
    let mut identity = login.identity.clone();
    // An ARN does not tell the access key, so the mapped value is a placeholder. `--as-user-extra` may give the real
    // one.
    identity.extra.remove("accessKeyId");
    let groups = identity.groups.split_last().map(|(_, mapped)| mapped.join(", ")).unwrap_or_default();
    let what = if login.is_by_entry { format!("the EKS access entry at {location}") } else { location.to_string() };
    let note = format!("{what} maps {arn} to the user {} with the groups [{groups}]", identity.user);
    let notes = [note].into_iter().chain(unread.clone()).collect();
    let is_any_session = matches!(arn.principal, Principal::Role { .. });
    let way = match estate.way_of(&identity, asked) {
        Way::Gateway if asked.is_none() && (login.is_by_eks || estate.deployment(None).lacks_iam) => Way::AroundGateway,
        way => way,
    };
    Ok(Ok(Mapped { identity, notes, login, way, other_login, is_any_session }))
}

impl Mapped<'_> {
    /// The answer for the real caller, where that is not the chain's answer for this identity.
    pub(crate) fn overrule(&self, model: &Model, request: &Request, trace: &Trace<'_>) -> Option<Conclusion<'static>> {
        // A gateway forwards under impersonation, for which EKS's access policies do not count.
        let by_eks = (self.way != Way::Gateway).then(|| self.login.conclusion(&request.action, trace)).flatten();
        let answer = by_eks.as_ref().map_or_else(|| trace.answer(), |conclusion| conclusion.answer);
        let against_no = || self.other_node(trace).or_else(|| self.other_way_in()).filter(|_| answer == Answer::No);
        let doubt = self.doubt(model, request, answer).or_else(against_no);
        doubt.map(|reason| Conclusion::settled(Answer::Unknown, reason)).or(by_eks)
    }

    /// Why the real caller may have rights that this identity lacks.
    pub(crate) fn may_have_more(&self, model: &Model) -> Option<String> {
        let picks_node = self.identity.node_name().is_some_and(|node| node.contains(ANY_SESSION));
        // Most subjects are accounts, and most logins can be ruled out for all of those at once.
        let (start, of_accounts) =
            (self.identity.user.split(ANY_SESSION).next().unwrap_or_default(), "system:serviceaccount:");
        let may_be_account = start.starts_with(of_accounts) || of_accounts.starts_with(start);
        let mut subjects =
            model.rbac.subjects().filter(|it| may_be_account || !matches!(it, Subject::ServiceAccount(_)));
        let is_open =
            picks_node || subjects.any(|it| self.is_within_reach(it)) || rules(model).any(|it| self.names_sessions(it));
        self.other_way_in().or_else(|| (self.is_any_session && is_open).then(|| TURNS_ON_SESSION.into()))
    }

    /// Whether some session's name makes the caller this subject.
    fn is_within_reach(&self, subject: &Subject) -> bool {
        let user = std::slice::from_ref(&self.identity.user);
        match subject {
            Subject::User(name) => turns_on_session(user, name),
            Subject::Group(name) => turns_on_session(&self.identity.groups, name),
            Subject::ServiceAccount(id) => {
                turns_on_session(user, &Identity::service_account_user(&id.namespace, &id.name))
            }
        }
    }

    /// Whether the session's name may decide if a rule is about the caller.
    fn names_sessions(&self, rule: &Rule) -> bool {
        let (user, groups) = (std::slice::from_ref(&self.identity.user), self.identity.groups.as_slice());
        let any = |own, patterns: &[Glob]| patterns.iter().any(|pattern| turns_on_session(own, pattern.as_str()));
        let mut matchers = [&rule.matcher].into_iter().chain(&rule.except);
        !rule.dry_run && matchers.any(|matcher| any(user, &matcher.users) || any(groups, &matcher.groups))
    }

    /// Why a no of the Node authorizer may not be all: the session's name says which node the caller is.
    fn other_node(&self, trace: &Trace<'_>) -> Option<String> {
        let picks_node = self.is_any_session && self.identity.node_name()?.contains(ANY_SESSION);
        let mut outcomes = trace.steps().iter().map(|step| &step.outcome);
        let turns_on_node =
            outcomes.any(|it| matches!(it, Outcome::Node(NodeOutcome::Unrelated | NodeOutcome::NeedsOwnName)));
        (picks_node && turns_on_node).then(|| TURNS_ON_SESSION.into())
    }

    /// Why a no may not be all: the caller can also be someone else, or may have an entry that was not read.
    fn other_way_in(&self) -> Option<String> {
        let is_other = |other: &&Login| {
            (&other.identity.user, &other.identity.groups) != (&self.identity.user, &self.identity.groups)
        };
        let other = self.other_login.as_ref().filter(is_other).map(|Login { location, identity, .. }| {
            format!("{location} also lets the caller in, as the user {}: ask again with --via gateway", identity.user)
        });
        other.or_else(|| self.login.unread.clone())
    }

    /// Why an answer for this identity may not hold for the real caller.
    fn doubt(&self, model: &Model, request: &Request, answer: Answer) -> Option<String> {
        let Request { identity, action } = request;
        let reader_of = |word: &str| conditions(model, action).find(|condition| condition.expression.contains(word));
        let lacks = |key: &str| !identity.extra.keys().any(|known| known.ends_with(key));
        for (word, is_missing, flag) in [
            ("accessKeyId", lacks("accessKeyId"), "--as-user-extra"),
            ("principalId", lacks("principalId"), "--as-user-extra"),
            ("uid", identity.uid.is_empty(), "--as-uid"),
        ] {
            if let Some(Condition { location, .. }) = reader_of(word).filter(|_| is_missing) {
                return Some(format!("{location} reads {word}, which an ARN does not give: pass it with {flag}"));
            }
        }
        if !self.is_any_session || answer != Answer::No {
            return None;
        }
        let (user, groups) = (std::slice::from_ref(&identity.user), identity.groups.as_slice());
        let create = request.as_create();
        let tells_sessions_apart = |rule: &Rule| {
            let mut fits = [request].into_iter().chain(&create).map(|it| rule.fit(it, model.chain.resources()));
            fits.any(|fit| !matches!(fit, Fit::Unmatched)) && self.names_sessions(rule)
        };
        let is_read = |own: &[String], word| own.iter().any(|it| it.contains(ANY_SESSION)) && reader_of(word).is_some();
        let is_open = ["sessionName", "'arn'", "\"arn\"", ".arn"].into_iter().any(|word| reader_of(word).is_some())
            || is_read(user, "user")
            || is_read(groups, "groups")
            || rules(model).any(tells_sessions_apart)
            // Also a subject that is denied on its own, since the caller's other groups may exempt it.
            || model.rbac.bindings_that_may_allow(action).any(|(subject, _)| self.is_within_reach(subject));
        is_open.then(|| TURNS_ON_SESSION.into())
    }
}

/// Whether the session's name may decide if one of the caller's names matches `pattern`, a name or a glob.
fn turns_on_session(own_names: &[String], pattern: &str) -> bool {
    own_names.iter().any(|own| {
        let Some((before, _)) = own.split_once(ANY_SESSION) else { return false };
        // No session's name holds a colon, so it cannot reach into another prefix.
        let [own_colons, colons] = [own.as_str(), pattern].map(|text| text.matches(':').count());
        match pattern.split_once('*') {
            None => pattern.starts_with(before) && colons == own_colons,
            Some((start, "")) if before.starts_with(start) => false,
            Some((start, _)) => (start.starts_with(before) || before.starts_with(start)) && colons <= own_colons,
        }
    })
}

fn rules(model: &Model) -> impl Iterator<Item = &Rule> {
    let policies = model.chain.authorizers().iter().filter_map(|entry| entry.policy());
    policies.flat_map(|policy| &policy.rules).filter(|rule| rule.is_in_force(model.chain.time()))
}

/// Every condition that may be evaluated for an action.
fn conditions<'m>(model: &'m Model, action: &'m Action) -> impl Iterator<Item = &'m Condition> {
    let of_entries = model.chain.authorizers().iter().filter_map(|entry| Some(&entry.webhook()?.conditions));
    let of_rules = rules(model).filter(|rule| rule.concerns(action, model.chain.resources())).map(|rule| &rule.when);
    of_entries.chain(of_rules).flat_map(|all| all.all())
}

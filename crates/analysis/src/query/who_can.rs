//! Who may do something, through the whole chain.
//!
//! The sets say who matters for the request: those who are bound, and the names that the chain asks about. Each is
//! then decided as `can-i` would: a user with no groups of its own, or an otherwise unknown member of a group.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_access::chain::{Authorizer, Outcome};
use keelgate_access::policy::{Effect, Policy, Rule};
use keelgate_access::rbac::{Binding, RbacOutcome, Subject};
use keelgate_access::{Action, Decision, Identity, NODE_PREFIX, Trace, groups};
use keelgate_document::Location;
use keelgate_sets::{Answer, Set, UNNAMED};

use super::holders::Holders;
use crate::estate::cloud::AccessPolicy;
use crate::estate::gather::Estates;
use crate::graph::{Party, Source};
use crate::space::{Attribute, Caller, Side};

/// Someone who may, perhaps may, or is denied.
#[derive(Debug, Clone)]
pub struct Row<'m> {
    /// The subject or IAM principal.
    pub party: Party,
    /// The further groups, user name or `extra` that it needs.
    pub only_with: Vec<Attribute>,
    /// No only for one that has a grant and is denied all the same.
    pub answer: Answer,
    /// The chain's reason.
    pub reason: String,
    /// What gives it the right.
    pub via: Vec<Via<'m>>,
    /// It is unknown because the alternatives among the inputs disagree, and the reason says where.
    pub differs: bool,
}

/// All who matter for one request. Each list has the yeses, then the unknowns, then those that are denied.
#[derive(Debug)]
pub struct WhoCan<'m> {
    /// Subjects and IAM principals.
    pub rows: Vec<Row<'m>>,
    /// Those who may only by being two things at once, such as a kubelet or a member of two groups.
    pub combinations: Vec<Row<'m>>,
}

impl WhoCan<'_> {
    /// One answer from that of each alternative, in their order.
    pub fn join(estates: &Estates, all: impl Iterator<Item = Self>) -> Self {
        let (rows, combinations) = all.map(|it| (it.rows, it.combinations)).unzip();
        let [rows, combinations] = [rows, combinations].map(|lists| Row::join(estates, lists));
        Self { rows, combinations }
    }
}

impl Row<'_> {
    /// The same for rows alone.
    pub fn join(estates: &Estates, lists: Vec<Vec<Self>>) -> Vec<Self> {
        let joined = estates.join(lists, |row| (row.party.clone(), row.only_with.clone()), |row| row.answer);
        let settle = |(row, doubt)| match doubt {
            Some(reason) => Self { answer: Answer::Unknown, reason, differs: true, ..row },
            None => row,
        };
        let mut rows: Vec<Self> = joined.into_iter().map(settle).collect();
        rows.sort_by_key(|row| (row.answer != Answer::Yes, row.answer == Answer::No));
        rows
    }
}

/// Something that gives a right, or might.
#[derive(Debug, Clone, Copy)]
pub enum Via<'m> {
    /// A binding.
    Binding(&'m Binding),
    /// An Allow rule.
    Rule(&'m Policy, &'m Rule),
    /// An entry of the chain as a whole, such as a remote webhook.
    Authorizer(&'m Authorizer),
    /// An access policy of an EKS access entry.
    AccessPolicy(&'m AccessPolicy),
    /// kube-apiserver's exception for `system:masters`.
    Bypass,
}

impl Via<'_> {
    /// Where it stands.
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Binding(binding) => Some(&binding.location),
            Self::Rule(_, rule) => Some(&rule.location),
            Self::Authorizer(authorizer) => authorizer.location.as_ref(),
            Self::AccessPolicy(policy) => Some(&policy.location),
            Self::Bypass => None,
        }
    }
}

/// The subjects whose bindings may allow an action.
type Bound<'m> = [(&'m Subject, &'m Binding)];

/// Everyone who matters for the action.
pub fn who_can<'m>(side: &'m Side<'m>, action: &Action) -> WhoCan<'m> {
    who_can_among(&Holders::new(side), action)
}

/// The same, for whoever asks about many actions.
pub fn who_can_among<'m>(holders: &Holders<'m>, action: &Action) -> WhoCan<'m> {
    let (side, bound) = (holders.side, holders.bound(action));
    let mut rows = subjects_among(side, action, &bound);
    let mut combinations = kubelets(side, action);
    for row in combined(side, action, &bound, &rows) {
        // An Allow lets some members of the party through without any binding. So the party is also listed by itself,
        // as unknown.
        if row.via.iter().any(|via| matches!(via, Via::Rule(..))) && !rows.iter().any(|it| it.party == row.party) {
            let reason = format!("{}, depending on who exactly asks", row.reason);
            rows.push(Row { answer: Answer::Unknown, reason, ..row.clone() });
        }
        combinations.push(row);
    }
    rows.extend(logins(holders, action, &bound));
    for list in [&mut rows, &mut combinations] {
        list.sort_by(|a, b| (a.answer.display_order(), &a.party).cmp(&(b.answer.display_order(), &b.party)));
    }
    WhoCan { rows, combinations }
}

/// The users, groups and accounts among those, in the order of their names.
pub fn subjects<'m>(side: &'m Side<'m>, action: &Action) -> Vec<Row<'m>> {
    subjects_among(side, action, &Holders::new(side).bound(action))
}

fn subjects_among<'m>(side: &'m Side<'m>, action: &Action, bindings: &Bound<'m>) -> Vec<Row<'m>> {
    let mut bound: BTreeMap<Subject, Vec<Via>> = BTreeMap::new();
    for &(subject, binding) in bindings {
        let via = bound.entry(subject.clone()).or_default();
        if !matches!(via.last(), Some(Via::Binding(last)) if last.id == binding.id) {
            via.push(Via::Binding(binding));
        }
    }
    // A Policy, a webhook or a gap can speak for people whom nothing names.
    for everyone in [groups::MASTERS, groups::AUTHENTICATED, groups::UNAUTHENTICATED] {
        bound.entry(Subject::Group(everyone.into())).or_default();
    }
    let point = side.space.of_action(action);
    // Service accounts and kubelets go around a gateway, so they keep what it denies to everyone else.
    let ungated = [groups::SERVICE_ACCOUNTS, groups::NODES].into_iter().filter(|_| side.deployment.is_gateway_alone());
    let named = side.named_for(point).into_iter().chain(ungated.map(|it| Subject::Group(it.into())));
    let named: BTreeSet<Subject> = named.filter(|it| !bound.contains_key(it)).collect();
    let caller_of = |subject: &Subject| {
        let own = Attribute::of(subject);
        own.group_of_accounts().map_or_else(|| side.caller(subject), |group| side.caller(&group).with(&[own]))
    };
    let decide = |subject: Subject, via| {
        let row = decide(side, &Party::Subject(subject.clone()).into(), &caller_of(&subject), action, via)?;
        Some((subject, row))
    };
    let mut rows: BTreeMap<Subject, Row> =
        bound.into_iter().filter_map(|(subject, via)| decide(subject, via)).collect();
    for subject in named {
        let caller = caller_of(&subject);
        if side.rights(&caller, side.grants(&caller, None), point) != Set::EMPTY {
            // The row of one of its groups may say as much.
            let implied = Answer::any(
                caller.identity.groups.iter().filter_map(|it| Some(rows.get(&Subject::Group(it.clone()))?.answer)),
            );
            rows.extend(decide(subject, Vec::new()).filter(|(_, row)| row.answer.is_closer_to_yes_than(implied)));
        }
    }
    rows.into_values().collect()
}

/// None for one who may not, unless it has a grant that a Deny stops.
fn decide<'m>(
    side: &'m Side<'m>,
    source: &Source,
    caller: &Caller,
    action: &Action,
    mut via: Vec<Via<'m>>,
) -> Option<Row<'m>> {
    let (space, trace) = (side.space, side.trace(caller, action));
    let (mut answer, mut reason) = (trace.answer(), trace.conclusion().reason.into_owned());
    if answer == Answer::No {
        let doubts = space.doubts(side.rights(caller, side.grants(caller, None), space.of_action(action)));
        match doubts.into_iter().find(|doubt| doubt.is_about_caller) {
            Some(doubt) => (answer, reason) = (Answer::Unknown, doubt.text),
            None if via.is_empty() || trace.decision() != Decision::Deny => return None,
            None => {}
        }
    }
    via.extend(means(&trace, via.is_empty()));
    Some(Row { party: source.party.clone(), only_with: source.only_with.clone(), answer, reason, via, differs: false })
}

fn combined<'m>(side: &'m Side<'m>, action: &Action, bound: &Bound<'m>, alone: &[Row<'m>]) -> Vec<Row<'m>> {
    let (point, mut seen, mut rows) = (side.space.of_action(action), BTreeSet::new(), Vec::new());
    let may_alone: BTreeSet<&Party> = alone.iter().filter(|it| it.answer == Answer::Yes).map(|it| &it.party).collect();
    let bound = bound.iter().map(|(subject, _)| (*subject).clone());
    for subject in bound.chain([Subject::Group(groups::AUTHENTICATED.into())]).collect::<BTreeSet<_>>() {
        let base = side.caller(&subject);
        for added in side.combinations(&subject, &base, side.space.choices_of(&subject), point).into_keys() {
            let (caller, source) = (base.clone().with(&added), Source::combining(&subject, added, Set::ALL));
            let is_said = source
                .attributes()
                .iter()
                .filter_map(Attribute::subject)
                .any(|it| may_alone.contains(&Party::Subject(it)));
            if !source.only_with.is_empty() && !is_said && seen.insert(source.attributes()) {
                rows.extend(decide(side, &source, &caller, action, Vec::new()));
            }
        }
    }
    rows
}

/// Any kubelet if the Node authorizer may let all through, and else those that it does.
fn kubelets<'m>(side: &'m Side<'m>, action: &Action) -> Vec<Row<'m>> {
    let of_node = |node: &str| {
        let identity = Identity::impersonated(format!("{NODE_PREFIX}{node}"), vec![groups::NODES.into()]);
        let party = Party::Subject(Subject::User(identity.user.replace(UNNAMED, "*")));
        let trace = side.trace(&Caller { identity, known: Default::default(), is_gated: false }, action);
        let step =
            trace.steps().iter().find(|step| matches!(step.outcome, Outcome::Node(it) if it.answer() != Answer::No))?;
        let (only_with, via) = (vec![Attribute::Group(groups::NODES.into())], vec![Via::Authorizer(step.authorizer)]);
        Some(Row {
            party,
            only_with,
            answer: trace.answer(),
            reason: trace.conclusion().reason.into_owned(),
            via,
            differs: false,
        })
    };
    let any = of_node(UNNAMED);
    // One kubelet has more than another only on objects that a request names or selects.
    let is_narrow = matches!(action, Action::Resource(it) if !it.name.is_empty() || !it.field_selector.is_empty());
    let pods = side.estate.model.nodes.pods().take_while(|_| is_narrow);
    let nodes: BTreeSet<&str> = pods.map(|pod| pod.node.as_str()).collect();
    let is_news = |row: &Row| row.answer.is_closer_to_yes_than(any.as_ref().map_or(Answer::No, |it| it.answer));
    nodes.into_iter().filter_map(of_node).filter(is_news).chain(any.clone()).collect()
}

/// Each IAM principal as it logs in, with its user and all of its groups.
fn logins<'m>(holders: &Holders<'m>, action: &Action, bound: &Bound<'m>) -> Vec<Row<'m>> {
    let (side, mut rows) = (holders.side, BTreeMap::<Party, Row>::new());
    for (party, login) in holders.logins(bound.iter().map(|(subject, _)| *subject), action.namespace()) {
        let party = party.clone();
        let caller = side.caller_of(login);
        let trace = side.trace(&caller, action);
        let by_eks = login.conclusion(action, &trace).filter(|_| !caller.is_gated);
        let via = match login.access_policy(action).filter(|_| by_eks.is_some()) {
            Some((_, policy)) => vec![Via::AccessPolicy(policy)],
            None => means(&trace, true),
        };
        let conclusion = by_eks.unwrap_or_else(|| trace.conclusion());
        let doubt = login.doubt.clone().filter(|_| conclusion.answer != Answer::No);
        let answer = if doubt.is_some() { Answer::Unknown } else { conclusion.answer };
        // A login is listed only if it has a grant. That something unread might allow the request is reported once, for
        // everyone.
        let is_granted = via.iter().any(|it| !matches!(it, Via::Authorizer(_))) || answer == Answer::Yes;
        if is_granted && answer.is_closer_to_yes_than(rows.get(&party).map_or(Answer::No, |it| it.answer)) {
            let reason = doubt.unwrap_or(conclusion.reason.into_owned());
            rows.insert(party.clone(), Row { party, only_with: Vec::new(), answer, reason, via, differs: false });
        }
    }
    rows.into_values().collect()
}

/// What allowed the request according to the trace, or may have. A binding is included only with `has_no_binding`,
/// since the caller otherwise lists those itself.
pub(super) fn means<'m>(trace: &Trace<'m>, has_no_binding: bool) -> Vec<Via<'m>> {
    let of_steps = trace.steps().iter().filter_map(|step| match &step.outcome {
        Outcome::Policy(Some(rule)) if rule.effect == Effect::Allow => Some(Via::Rule(step.authorizer.policy()?, rule)),
        Outcome::Rbac(RbacOutcome::Allowed(grant)) if has_no_binding => Some(Via::Binding(grant.binding)),
        outcome if outcome.is_open() || matches!(outcome, Outcome::AlwaysAllow) => {
            Some(Via::Authorizer(step.authorizer))
        }
        _ => None,
    });
    of_steps.chain(trace.is_bypassed().then_some(Via::Bypass)).collect()
}

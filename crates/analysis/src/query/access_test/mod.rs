//! AccessTests: requests, each with the answer that it must get, and invariants on who gets to a target.

mod invariant;
mod read;

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use keelgate_access::chain::{Conclusion, Outcome, Reply};
use keelgate_access::policy::{Policy, Rule};
use keelgate_access::selector::Requirement;
use keelgate_access::{Action, Chain, Identity, Model, Request, Trace, TypedAction, through_gateway};
use keelgate_document::{Location, Problem, Problems, did_you_mean};
use keelgate_sets::Answer;

use self::invariant::Invariant;
use crate::estate::Way;
use crate::estate::gather::Estates;
use crate::graph::Route;
use crate::{Deployment, Estate};

/// A named list of cases.
#[derive(Debug, Clone)]
pub struct AccessTest {
    /// Its `metadata.name`.
    pub name: String,
    cases: Vec<Case>,
}

/// One thing that must hold.
#[derive(Debug, Clone)]
pub struct Case {
    /// Its `name`, which says what it checks.
    pub name: String,
    /// Where it stands.
    pub location: Location,
    check: Check,
}

#[derive(Debug, Clone)]
enum Check {
    Request(Box<Expectation>),
    Invariant(Box<Invariant>),
}

/// One request and its expected answer.
#[derive(Debug, Clone)]
struct Expectation {
    identity: Identity,
    asked: Asked,
    /// What each named webhook is taken to reply.
    webhooks: BTreeMap<String, Reply>,
    expected: Answer,
    decided_by: Option<String>,
}

/// An action whose resource is not yet resolved, since the definition may come in a later file.
#[derive(Debug, Clone, Default)]
struct Asked {
    verb: String,
    target: String,
    subresource: String,
    namespace: Option<String>,
    field_selector: Vec<Requirement>,
    label_selector: Vec<Requirement>,
}

/// How one case went.
#[derive(Debug)]
pub struct CaseResult<'e> {
    /// The test that holds it.
    pub test: &'e AccessTest,
    /// The case.
    pub case: &'e Case,
    /// What it was run against.
    pub model: &'e Model,
    /// What was found.
    pub finding: Found<'e>,
    /// What was expected and what happened instead; none if it passed.
    pub failure: Option<String>,
}

/// What a case found.
#[derive(Debug)]
pub enum Found<'e> {
    /// What was asked, and what the chain did.
    Decision(Box<Request>, Trace<'e>),
    /// The result of an invariant: whether anyone who is not listed reaches the target, the target in words, and their
    /// routes.
    Routes(Answer, String, Vec<Route>),
}

/// How all cases went.
#[derive(Debug, Default)]
pub struct TestRun<'e> {
    /// In the order read.
    pub results: Vec<CaseResult<'e>>,
    /// The rules that decided no case.
    pub unreached: Vec<(&'e Policy, &'e Rule)>,
    /// Cases that may not ask what they were meant to.
    pub warnings: Vec<Problem>,
}

impl<'e> TestRun<'e> {
    /// One run from that of each alternative, in their order. A case fails if it does in any.
    pub fn join(estates: &'e Estates, runs: Vec<Self>) -> Self {
        let (mut results, mut joined) = (IndexMap::<_, CaseResult<'e>>::new(), Self::default());
        let mut reached: HashSet<&Location> = HashSet::new();
        for (position, (alternative, run)) in estates.all().zip(runs).enumerate() {
            let mut repeats = HashMap::new();
            for mut result in run.results {
                let is_no = match &result.finding {
                    Found::Decision(_, trace) => trace.answer() == Answer::No,
                    Found::Routes(answer, ..) => *answer == Answer::No,
                };
                let is_one_of_several = estates.has_rivals() || alternative.is_partial();
                let place = is_one_of_several.then(|| format!("in {}, ", estates.name(|at| at == position)));
                result.failure = result
                    .failure
                    .filter(|_| !(alternative.is_partial() && is_no))
                    .map(|it| place.unwrap_or_default() + &it);
                result.failure = result.failure.or_else(|| estates.untried.clone().filter(|_| is_no));
                let repeat: usize = *repeats.entry(&result.case.location).and_modify(|it| *it += 1).or_default();
                let key = (&result.case.location, repeat);
                if results.get(&key).is_none_or(|known| known.failure.is_none() && result.failure.is_some()) {
                    results.insert(key, result);
                }
            }
            let unreached: HashSet<*const Rule> =
                run.unreached.iter().map(|(_, rule)| std::ptr::from_ref(*rule)).collect();
            let rules = alternative.estate.model.policies.iter().flat_map(|it| &it.rules);
            reached.extend(
                rules.filter(|rule| !unreached.contains(&std::ptr::from_ref(*rule))).map(|rule| &rule.location),
            );
            joined.unreached.extend(run.unreached);
            let new: Vec<Problem> =
                run.warnings.into_iter().filter(|it| position == 0 || !joined.warnings.contains(it)).collect();
            joined.warnings.extend(new);
        }
        if !estates.others.is_empty() {
            joined.unreached.retain(|(_, rule)| reached.insert(&rule.location));
        }
        Self { results: results.into_values().collect(), ..joined }
    }
}

/// The guards, and what stands behind them.
pub type GatewayChains = [Chain; 2];

/// Runs every case. It fails if a case names something that the chain lacks. `asked` overrides what the inputs say
/// about where the guards run.
pub fn run<'e>(
    estate: &'e Estate,
    [guards, behind]: &'e GatewayChains,
    asked: Option<Deployment>,
) -> Result<TestRun<'e>, Problems> {
    let (model, mut run, mut problems) = (&estate.model, TestRun::default(), Problems::default());
    let cases = || estate.tests.iter().flat_map(|test| test.cases.iter().map(move |case| (test, case)));
    let mut invariants =
        invariant::check_all(estate, asked, cases().map(|(_, case)| case), &mut run.warnings).into_iter();
    for (test, case) in cases() {
        let found = match &case.check {
            Check::Invariant(_) => invariants.next(),
            Check::Request(expected) => {
                problems.0.extend(case.unknown_names(expected, model));
                Some(case.action(&expected.asked, model, &mut run.warnings).map(|action| {
                    let request = Request { identity: expected.identity.clone(), action };
                    let on = |chain: &'e Chain| {
                        move |request: &Request| chain.walk(request).assuming(&expected.webhooks).without_calls()
                    };
                    let way = estate.way_of(&request.identity, asked);
                    let trace = match way {
                        Way::Gateway => through_gateway(&request, on(guards), on(behind)),
                        Way::AroundGateway => on(behind)(&request),
                        Way::WholeChain => on(&model.chain)(&request),
                    };
                    let conclusion = (way == Way::Gateway)
                        .then(|| estate.refusal_by_gateway(&request.identity))
                        .flatten()
                        .or_else(|| estate.doubt_of_unread(&request, &trace))
                        .or_else(|| estate.doubt_of_cloud(&request.identity, &trace))
                        .unwrap_or_else(|| trace.conclusion());
                    (expected.failure(&conclusion), Found::Decision(Box::new(request), trace))
                }))
            }
        };
        match found {
            Some(Ok((failure, finding))) => run.results.push(CaseResult { test, case, model, finding, failure }),
            Some(Err(problem)) => problems.0.push(problem),
            None => {}
        }
    }
    let traces = run
        .results
        .iter()
        .filter_map(|it| if let Found::Decision(_, trace) = &it.finding { Some(trace) } else { None });
    let steps = traces.flat_map(|trace| trace.passed_guards.iter().chain(trace.steps()));
    let deciders = steps.flat_map(|step| {
        step.dry_runs.iter().copied().chain(if let Outcome::Policy(rule) = step.outcome { rule } else { None })
    });
    let reached: HashSet<*const Rule> = deciders.map(std::ptr::from_ref).collect();
    let rules = model.policies.iter().flat_map(|policy| policy.rules.iter().map(move |rule| (policy.as_ref(), rule)));
    let is_reached = |rule: &Rule| rule.with_closings(true).any(|it| reached.contains(&std::ptr::from_ref(it)));
    run.unreached = rules.filter(|(_, rule)| rule.is_in_force(model.chain.time()) && !is_reached(rule)).collect();
    problems.or_ok(run)
}

impl Case {
    fn problem(&self, message: impl std::fmt::Display, fix: Option<String>) -> Problem {
        Problem { location: self.location.clone(), message: format!("case {:?}: {message}", self.name), fix }
    }

    /// A misspelt name would make the case test something else.
    fn unknown_names(&self, expected: &Expectation, model: &Model) -> Vec<Problem> {
        let entries = model.chain.authorizers();
        let all: Vec<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
        let webhooks: Vec<&str> =
            entries.iter().filter(|entry| entry.webhook().is_some()).map(|entry| entry.name.as_str()).collect();
        let named = expected
            .webhooks
            .keys()
            .map(|name| (name, "webhook", &webhooks))
            .chain(expected.decided_by.iter().map(|name| (name, "authorizer", &all)));
        let problem = |(name, what, known): (&String, &str, &Vec<&str>)| {
            let fix =
                if known.is_empty() { "add the chain's file to the inputs".into() } else { did_you_mean(name, known) };
            self.problem(format_args!("the chain has no {what} named {name:?}"), Some(fix))
        };
        named.filter(|(name, _, known)| !known.contains(&name.as_str())).map(problem).collect()
    }

    fn action(&self, asked: &Asked, model: &Model, warnings: &mut Vec<Problem>) -> Result<Action, Problem> {
        let Asked { verb, target, subresource, namespace, field_selector, label_selector } = asked;
        let typed = TypedAction { verb, target, subresource, namespace: namespace.as_deref() };
        let (mut action, doubts) = typed.resolve(model.chain.resources()).map_err(|error| self.problem(error, None))?;
        warnings.extend(doubts.iter().map(|doubt| self.problem(doubt, None)));
        if let Action::Resource(action) = &mut action {
            if namespace.is_none() && action.namespace == "default" && action.resource != "namespaces" {
                let fix = "give a namespace, or `allNamespaces: true`".to_owned();
                warnings.push(self.problem("it names no namespace, so it asks about \"default\"", Some(fix)));
            }
            (action.field_selector, action.label_selector) = (field_selector.clone(), label_selector.clone());
            action.take_name_from_selector();
        }
        Ok(action)
    }
}

impl Expectation {
    fn failure(&self, conclusion: &Conclusion<'_>) -> Option<String> {
        let word = |answer| match answer {
            Answer::Yes => "Allowed",
            Answer::No => "Refused",
            Answer::Unknown => "unknown",
        };
        if conclusion.answer != self.expected {
            return Some(format!(
                "expected {}, but it is {}: {}",
                word(self.expected),
                word(conclusion.answer),
                conclusion.reason
            ));
        }
        let expected = self.decided_by.as_deref().filter(|&name| Some(name) != conclusion.authorizer)?;
        Some(format!("expected {expected} to decide, but {} did", conclusion.authorizer.unwrap_or("no authorizer")))
    }
}

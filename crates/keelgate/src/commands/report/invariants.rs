//! The invariants among the inputs, each with its state.

use keelgate_analysis::Deployment;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::query::access_test::{CaseResult, Found};
use keelgate_sets::Answer;
use serde::Serialize;

use super::tables::{Route, Tables};
use crate::commands::test;
use crate::output;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Invariants {
    /// Those that fail come first. A case about one request is here only if it fails.
    items: Vec<Case>,
    /// The other cases about one request.
    passed_requests: usize,
    /// Why the cases could not be run.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Case {
    name: String,
    place: String,
    state: State,
    failure: Option<String>,
    /// An invariant's.
    target: Option<String>,
    /// Of those who get there, and must not.
    routes: Vec<Route>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Fails,
    /// It fails `keelgate test` too, though no certain route breaks it.
    Unknown,
    Holds,
}

impl Invariants {
    pub(super) fn new(estates: &'static Estates, deployment: Option<Deployment>, tables: &mut Tables) -> Self {
        let run = match test::run_all(estates, deployment) {
            Ok(run) => run,
            Err(problems) => {
                output::warnings(&problems.0);
                let problems = problems.0.iter().map(|it| format!("{}: {}", it.location, it.message));
                return Self { problems: problems.collect(), ..Self::default() };
            }
        };
        let is_plain = |it: &&CaseResult<'_>| it.failure.is_none() && matches!(it.finding, Found::Decision(..));
        let (plain, shown): (Vec<_>, Vec<_>) = run.results.iter().partition(is_plain);
        let mut items: Vec<Case> = shown.into_iter().map(|result| Case::new(result, tables)).collect();
        items.sort_by_key(|case| case.state);
        Self { items, passed_requests: plain.len(), problems: Vec::new() }
    }
}

impl Case {
    fn new(CaseResult { test, case, finding, failure, .. }: &CaseResult<'_>, tables: &mut Tables) -> Self {
        let (is_certain, target, routes) = match finding {
            Found::Routes(answer, target, routes) => (*answer == Answer::Yes, Some(target.clone()), routes.as_slice()),
            Found::Decision(..) => (true, None, &[][..]),
        };
        Self {
            name: format!("{}: {}", test.name, case.name),
            place: case.location.to_string(),
            state: match failure {
                None => State::Holds,
                Some(_) if is_certain => State::Fails,
                Some(_) => State::Unknown,
            },
            failure: failure.clone(),
            routes: routes.iter().filter(|_| failure.is_some()).map(|route| tables.route(route)).collect(),
            target,
        }
    }
}

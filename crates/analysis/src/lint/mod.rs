//! Finds what is dangerous, and what cannot do what it says. A false alarm is a bug, so each check stays silent
//! where the inputs do not settle the matter.

mod admission;
mod aws;
mod bindings;
mod catalog;
mod chain;
mod deployment;
mod earlier;
mod expiry;
mod logins;
mod policy;
mod roles;
mod routes;
mod suppress;
mod unguarded;
mod unread;

use std::collections::HashSet;

pub use catalog::{LINTS, Lint, Severity};
use keelgate_document::{Location, Problem, closest};
pub(crate) use suppress::Suppressions;

use crate::estate::gather::{Estates, Reading};
use crate::space::{EXHAUSTED, Options, Side, Space};
use crate::{Deployment, Estate};

/// One thing that is wrong.
#[derive(Debug, Clone)]
pub struct Finding {
    /// The lint that found it.
    pub lint: &'static Lint,
    /// The lint's severity, or a lower one where this case is mild.
    pub severity: Severity,
    /// A sentence that starts with the object's name.
    pub message: String,
    /// What to do about it.
    pub fix: String,
    /// The line that it is about.
    pub location: Location,
    /// The object that holds the line.
    pub owner: Owner,
}

/// An object in which something can be found.
#[derive(Debug, Clone)]
pub struct Owner {
    /// Such as `ClusterRole view`.
    pub name: String,
    location: Location,
}

impl Owner {
    fn new(name: String, location: &Location) -> Self {
        Self { name, location: location.clone() }
    }

    fn finding(
        &self,
        lint: &'static Lint,
        location: &Location,
        message: impl std::fmt::Display,
        fix: impl Into<String>,
    ) -> Finding {
        let message = format!("{} {message}", self.name);
        Finding {
            lint,
            severity: lint.severity,
            message,
            fix: fix.into(),
            location: location.clone(),
            owner: self.clone(),
        }
    }
}

impl Finding {
    /// Whether it says that an input was not read, so that there may be more to find.
    pub fn is_of_unread_input(&self) -> bool {
        [catalog::UNREAD_INPUT, catalog::UNREAD_CLUSTER].contains(&self.lint)
    }

    /// Whether it says that something is missing, which only all of the inputs together can show.
    fn is_of_absence(&self) -> bool {
        [catalog::DANGLING_ROLE, catalog::DANGLING_SUBJECT, catalog::POLICY_UNUSED].contains(&self.lint)
    }

    fn mild_if(self, is_mild: bool) -> Self {
        if is_mild { Self { severity: Severity::Info, ..self } } else { self }
    }
}

/// What linting found.
#[derive(Debug)]
pub struct Report<'e> {
    /// By file and line.
    pub findings: Vec<Finding>,
    /// How many more were silenced in the inputs.
    pub suppressed: usize,
    /// Suppressions that name no lint.
    pub warnings: &'e [Problem],
    /// Why there may be more to find, if that is so.
    pub incomplete: Option<String>,
}

impl Report<'_> {
    /// One report from that of each alternative, in their order, with each finding once.
    pub fn join(estates: &Estates, reports: Vec<Self>) -> Self {
        let mut joined =
            Self { findings: Vec::new(), suppressed: 0, warnings: &[], incomplete: estates.untried.clone() };
        let mut seen = HashSet::new();
        for (position, (alternative, report)) in estates.all().zip(reports).enumerate() {
            let found = report.findings.into_iter().filter(|it| !alternative.is_partial() || !it.is_of_absence());
            let new = found.filter(|it| seen.insert((it.lint.id, it.location.clone(), it.message.clone())));
            joined.findings.extend(new.map(|it| match alternative.reading {
                reading @ Reading::SelfRun => {
                    let place = estates.name(|at| at == position);
                    Finding { fix: format!("{}. This is so only in {place}{}", it.fix, reading.remedy()), ..it }
                }
                _ => it,
            }));
            (joined.suppressed, joined.incomplete) =
                (joined.suppressed.max(report.suppressed), joined.incomplete.or(report.incomplete));
            joined.warnings = std::cmp::max_by_key(joined.warnings, report.warnings, |it| it.len());
        }
        joined.findings.sort_by(|a, b| a.location.cmp(&b.location));
        joined
    }
}

/// Runs every lint. `deployment` outweighs what the inputs say.
pub fn lint(estate: &Estate, deployment: Option<Deployment>) -> Report<'_> {
    let (defaults, deployment, space) = (
        crate::estate::defaults::Defaults::new(&estate.model),
        estate.deployment(deployment),
        Space::new(&[estate], &[]),
    );
    let side =
        Side::new(&space, estate, &Options { deployment: Some(deployment), labels_denies: true, ..Options::default() });
    let mut findings = Vec::new();
    chain::check(&side, &mut findings);
    policy::check(&side, &mut findings);
    admission::check(&estate.model, &mut findings);
    deployment::check(&estate.model, deployment, &mut findings);
    expiry::check(&estate.model, deployment, &mut findings);
    roles::check(&estate.model, &defaults, &mut findings);
    bindings::check(estate, &defaults, &mut findings);
    logins::check(&estate.logins, &mut findings);
    let refused = routes::check(&side, &mut findings);
    findings.extend(tillers(estate).chain(unread::inputs(estate)));

    let (suppressions, found) = (&estate.objects.suppressions, findings.len());
    findings.retain(|finding| !suppressions.silence(finding));
    findings.sort_by(|a, b| a.location.cmp(&b.location));
    Report {
        suppressed: found - findings.len(),
        findings,
        warnings: &suppressions.warnings,
        incomplete: space.is_exhausted().then(|| EXHAUSTED.into()).or(refused),
    }
}

/// A message for an ID that no lint has.
pub fn unknown_id(id: &str) -> Option<String> {
    let ids = || LINTS.iter().map(|lint| lint.id);
    ids().all(|known| known != id).then(|| match closest(id, ids()) {
        Some(nearest) => format!("no lint is named {id:?}: did you mean {nearest}?"),
        None => format!("no lint is named {id:?}"),
    })
}

fn tillers(estate: &Estate) -> impl Iterator<Item = Finding> {
    let is_tiller =
        |image: &&String| image.rsplit('/').next().and_then(|name| name.split([':', '@']).next()) == Some("tiller");
    estate.objects.workloads.iter().filter_map(move |(name, workload)| {
        let message = format!(
            "runs Tiller ({}), which lends its rights to anyone who can reach it",
            workload.images.iter().find(is_tiller)?
        );
        let fix = "move the releases to Helm 3 or 4, and delete it with its service account and bindings";
        Some(Owner::new(name.clone(), &workload.location).finding(catalog::TILLER, &workload.location, message, fix))
    })
}

/// `a`, `a and b`, or `a, b and c`.
fn in_words(items: &[impl AsRef<str>]) -> String {
    match items.iter().map(AsRef::as_ref).collect::<Vec<_>>().as_slice() {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        only => only.concat(),
    }
}

//! Finds all that stands between an identity and a release, and changes nothing.

use keelgate_cluster::Cluster;
use keelgate_sets::Answer;

use crate::ask;
use crate::chart::{Answers, Missing, UnknownKind};
use crate::error::HelmError;
use crate::invocation::Invocation;
use crate::survey::Survey;

/// What a check found.
pub struct Report {
    /// The rights that the identity lacks.
    pub missing: Vec<Missing>,
    /// What else would stop Helm.
    pub problems: Vec<String>,
    /// What the check could not see.
    pub remarks: Vec<String>,
    /// Whether more may be missing, as when a run that it speaks for did not render. A remark says why.
    is_partial: bool,
}

impl Report {
    /// Whether Helm will get through.
    pub fn answer(&self) -> Answer {
        match (self.missing.is_empty() && self.problems.is_empty(), self.is_partial) {
            (false, _) => Answer::No,
            (true, true) => Answer::Unknown,
            (true, false) => Answer::Yes,
        }
    }

    /// Whether it is certain that nothing is in the way.
    pub fn is_clean(&self) -> bool {
        self.answer() == Answer::Yes
    }
}

/// A release's needs, and the cluster's answers about them.
pub struct Checked {
    /// What was asked about.
    pub survey: Survey,
    answers: Answers,
    /// What is wrong with the release's records.
    problems: Vec<String>,
}

/// Finds what a release needs, and asks the cluster which of that the caller lacks. Nothing is changed.
pub async fn check(invocation: &Invocation, cluster: &Cluster) -> Result<Checked, HelmError> {
    let survey = Survey::take(invocation, cluster).await?;
    let mut answers = ask::answers(cluster, [&survey.needs, &survey.next_run.needs]).await?;
    // A scope or a gateway may refuse a real read because of the object that it would return, which a review cannot
    // foresee.
    answers.allowed.retain(|right| !survey.refused_lookups.contains(right));
    let mut problems: Vec<String> = survey.history.recovery_advice(invocation).into_iter().collect();
    problems.extend(survey.history_refusal.iter().map(|refusal| {
        format!("the release's records cannot be read, so an earlier revision may need more: {refusal}")
    }));
    Ok(Checked { survey, answers, problems })
}

impl Checked {
    /// The report for the release's whole life, with either version of Helm.
    pub fn report(&self) -> Report {
        let Survey { needs, obstacles, next_run, .. } = &self.survey;
        let mut missing = needs.missing(&self.answers);
        // The next run's needs name objects where those of the whole life do not, and a Deny may apply to just that
        // name.
        let mut by_name = next_run.needs.missing(&self.answers);
        by_name.retain(|one| !missing.iter().any(|listed| listed.right.covers(&one.right)));
        missing.extend(by_name);
        let report = self.with(missing, obstacles.iter(), needs.unknown_kinds.iter());
        let may_need_more = !needs.upper_bounds.is_subset(&self.answers.allowed);
        Report { is_partial: self.survey.is_upgrade_unseen || may_need_more, ..report }
    }

    /// The report for the next `helm upgrade --install` alone, with the user's own Helm and flags.
    pub fn report_on_next_run(&self) -> Report {
        let Survey { needs, next_run, .. } = &self.survey;
        // A kind that the chart defines too late for this run is among the obstacles, with better advice.
        let unknown = next_run.needs.unknown_kinds.intersection(&needs.unknown_kinds);
        self.with(next_run.needs.missing(&self.answers), next_run.obstacles.iter(), unknown)
    }

    /// Settles whether the next run may bind the roles that the identity may not read, by a dry run of each binding.
    /// That stores nothing, but it is a write to admission webhooks and the audit log, so a mere check does not do it.
    pub async fn try_bindings(&mut self, cluster: &Cluster) -> Result<(), HelmError> {
        Ok(ask::try_bindings(cluster, &self.survey.next_run.needs, &mut self.answers).await?)
    }

    fn with<'a>(
        &self,
        missing: Vec<Missing>,
        obstacles: impl Iterator<Item = &'a String>,
        unknown_kinds: impl Iterator<Item = &'a UnknownKind>,
    ) -> Report {
        let mut problems = self.problems.clone();
        problems.extend(unknown_kinds.map(|UnknownKind { kind, template, .. }| {
            format!("neither the cluster nor the chart defines {kind}, which {template} uses; install its CRD first")
        }));
        problems.extend(obstacles.cloned());
        Report { missing, problems, remarks: self.survey.needs.remarks.iter().cloned().collect(), is_partial: false }
    }
}

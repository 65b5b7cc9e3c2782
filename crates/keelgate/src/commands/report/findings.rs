//! What `lint` finds, the gravest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use keelgate_analysis::Deployment;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::lint::{Report, Severity, lint};
use keelgate_document::printable;
use serde::Serialize;

use super::limit::{Limit, Limited};
use crate::output;

#[derive(Serialize)]
pub(super) struct Findings {
    errors: usize,
    warnings: usize,
    suppressed: usize,
    /// Why there may be more.
    incomplete: Option<String>,
    /// What each kind of finding is about, by its ID.
    kinds: BTreeMap<&'static str, &'static str>,
    #[serde(flatten)]
    list: Limited<Finding>,
}

#[derive(Serialize)]
struct Finding {
    id: &'static str,
    severity: Severity,
    message: String,
    fix: String,
    place: String,
}

impl Findings {
    pub(super) fn new(estates: &Estates, deployment: Option<Deployment>, limit: &Limit) -> Self {
        let mut report = Report::join(estates, estates.all().map(|it| lint(&it.estate, deployment)).collect());
        output::warnings(report.warnings);
        report
            .incomplete
            .iter()
            .for_each(|reason| output::warning(format_args!("there may be more findings: {}", printable(reason))));
        report.findings.sort_by_key(|finding| Reverse(finding.severity));
        let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
        Self {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            suppressed: report.suppressed,
            incomplete: report.incomplete,
            kinds: report.findings.iter().map(|it| (it.lint.id, it.lint.summary)).collect(),
            list: limit.cut_single(report.findings).map(|finding| Finding {
                id: finding.lint.id,
                severity: finding.severity,
                message: finding.message,
                fix: finding.fix,
                place: finding.location.to_string(),
            }),
        }
    }
}

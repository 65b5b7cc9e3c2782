//! `keelgate report`
//!
//! The analysis is done here and put into the page as JSON, which the scripts of `templates/report` lay out.

mod chain;
mod findings;
mod limit;
mod matrix;
mod page;
mod paths;
mod tables;
mod tenants;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use keelgate_access::rbac::is_built_in;
use keelgate_analysis::Estate;
use keelgate_analysis::reach::{Graph, Target};
use keelgate_analysis::snapshot::Extent;
use keelgate_files::Readers;
use limit::Limit;
use serde::Serialize;
use tables::Tables;

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit};

/// Write one HTML page of paths, who can, tenant isolation, findings and the chain
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate report --out access.html -f examples/reach")]
pub(crate) struct Arguments {
    /// The page to create or replace
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Also show the paths to this target, as in `reach`. May be repeated
    #[arg(long, value_name = "TARGET")]
    to: Vec<String>,

    /// The most targets, namespaces, and rows for each. Findings and cluster-wide rows get ten times as many
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,

    #[command(flatten)]
    inputs: InputArguments,
}

/// All that the page shows. `templates/report/data.js` describes the same shape.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'e> {
    version: &'static str,
    counts: Counts,
    paths: paths::Paths,
    matrix: matrix::Matrix<'e>,
    tenants: tenants::Tenants,
    findings: findings::Findings,
    chain: chain::Chain<'e>,
    coverage: Vec<String>,
    warnings: limit::Limited<String>,
    is_cut: bool,
    #[serde(flatten)]
    tables: Tables,
}

/// What the inputs hold besides Kubernetes' defaults.
#[derive(Serialize)]
struct Counts {
    bindings: usize,
    roles: usize,
    policies: usize,
    principals: usize,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let limit = Limit::new(arguments.limit);
    let estate = arguments.inputs.load_to_decide(Extent::Everything)?;
    let graph = Graph::new(estate);
    let asked = arguments.to.iter().map(|text| Target::parse(text, None, graph.partition()).map_err(Error::command));
    let report = Report::new(estate, &graph, &asked.collect::<Result<Vec<_>, _>>()?, &limit);
    keelgate_files::replace(&arguments.out, &page::render(&report).map_err(Error::command)?, Readers::Anyone)?;
    if report.is_cut {
        output::note(format_args!("Some lists are cut at --limit {}. The page says which.", arguments.limit));
    }
    output::note(format_args!("Wrote {}", output::shell_word(&arguments.out)));
    Ok(Exit::Clean)
}

impl<'e> Report<'e> {
    fn new(estate: &'e Estate, graph: &Graph<'e>, asked: &[Target], limit: &Limit) -> Self {
        let (model, mut tables) = (&estate.model, Tables::default());
        let targets = graph.usual_targets();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            counts: Counts {
                bindings: model.rbac.bindings().iter().filter(|binding| !is_built_in(&binding.location)).count(),
                roles: model.rbac.roles().iter().filter(|role| !is_built_in(&role.location)).count(),
                policies: model.policies.len(),
                principals: estate.cloud.principals.len(),
            },
            matrix: matrix::Matrix::new(model, namespaces(&targets), limit, &mut tables),
            paths: paths::new(graph, asked, targets, limit, &mut tables),
            tenants: tenants::Tenants::new(graph, limit, &mut tables),
            findings: findings::Findings::new(estate, limit),
            chain: chain::Chain::new(model),
            coverage: graph.coverage(),
            warnings: limit.cut(model.warnings.iter().collect()).map(|it| format!("{}: {}", it.location, it.message)),
            is_cut: limit.was_reached(),
            tables,
        }
    }
}

/// The Secrets of every known namespace are among the usual targets.
fn namespaces(targets: &[Target]) -> Vec<String> {
    let names = targets.iter().filter_map(|target| match target {
        Target::Secret { namespace, .. } => Some(namespace.clone()),
        _ => None,
    });
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

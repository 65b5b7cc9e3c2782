//! `keelgate report`
//!
//! The analysis is done here and put into the page as JSON. The scripts of `templates/report` lay it out, and find
//! paths in the exported graph. They know nothing of RBAC, IAM or patterns.

mod about;
mod chain;
mod changes;
mod findings;
mod graph;
mod invariants;
mod limit;
mod matrix;
mod page;
mod review;
mod rights;
mod subjects;
mod tables;
mod targets;
mod tenants;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use indexmap::IndexSet;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::graph::{Graph, Scope, Target};
use keelgate_analysis::space::{EXHAUSTED, Options, Side, Space};
use keelgate_files::Readers;
use limit::{Limit, Limited};
use serde::Serialize;
use tables::Tables;

use crate::error::Error;
use crate::inputs::{InputArguments, kept};
use crate::output::{self, Exit};
use crate::via::ViaArgument;

/// Write one HTML page of who gets to what and what to change, or an access review as CSV
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate report --out access.html -f examples/reach")]
pub(crate) struct Arguments {
    /// The page to create or replace. A name that ends in .csv gives a row for each subject and right instead
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Also show the paths to this target, as in `reach`, and what would close them. May be repeated
    #[arg(long, value_name = "TARGET")]
    to: Vec<String>,

    /// The most targets, namespaces, and rows for each. Findings and subjects get ten times as many [default: no limit]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,

    #[command(flatten)]
    via: ViaArgument,

    #[command(flatten)]
    inputs: InputArguments,
}

/// All that the page shows. `templates/report/types.d.ts` describes the same shape.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    about: about::About,
    changes: Vec<changes::Changes>,
    invariants: invariants::Invariants,
    targets: targets::Targets,
    graphs: Vec<graph::Alternative>,
    matrix: matrix::Matrix,
    /// For each of the first parties.
    listings: Vec<usize>,
    tenants: tenants::Tenants,
    findings: findings::Findings,
    chain: chain::Chain<'static>,
    coverage: Vec<String>,
    warnings: Limited<String>,
    is_cut: bool,
    #[serde(flatten)]
    tables: Tables,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let is_review = arguments.out.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv"));
    if is_review && (arguments.limit.is_some() || !arguments.to.is_empty()) {
        return Err(Error::Usage(
            "a CSV has every subject's own rights and no paths: leave out --to and --limit".into(),
        ));
    }
    let estates = arguments.inputs.load_to_decide(Extent::Everything, arguments.via)?;
    let options = Options { deployment: arguments.via.deployment(), ..Options::default() };
    let text = if is_review {
        review::write(estates, &options)?
    } else {
        let report = Report::new(arguments, estates, &options)?;
        if let Some(limit) = arguments.limit.filter(|_| report.is_cut) {
            output::note(format_args!("Some lists are cut at --limit {limit}. The page says which."));
        }
        page::render(&report).map_err(Error::command)?
    };
    keelgate_files::replace(&arguments.out, &text, Readers::Anyone)?;
    output::note(format_args!("Wrote {}", output::shell_word(&arguments.out)));
    Ok(Exit::Clean)
}

/// A space and a side for each alternative. They live until the process ends.
struct Sides(Vec<(&'static Space<'static>, &'static Side<'static>)>);

impl Sides {
    fn new(
        estates: &'static Estates,
        options: &Options<'_>,
        space: impl Fn(&'static keelgate_analysis::Estate) -> Space<'static>,
    ) -> Self {
        let both = |estate| {
            let space = kept(space(estate));
            (space, kept(Side::new(space, estate, options)))
        };
        Self(estates.all().map(|it| both(&it.estate)).collect())
    }

    fn all(&self) -> impl Iterator<Item = &'static Side<'static>> {
        self.0.iter().map(|(_, side)| *side)
    }

    /// Past the budget an empty set proves nothing, so no answer that came from these sides may be shown.
    fn check_budget(&self) -> Result<(), Error> {
        if self.0.iter().any(|(space, _)| space.is_exhausted()) { Err(Error::Usage(EXHAUSTED.into())) } else { Ok(()) }
    }
}

impl Report {
    fn new(arguments: &Arguments, estates: &'static Estates, options: &Options<'_>) -> Result<Self, Error> {
        let (estate, limit, mut tables) = (&estates.first.estate, Limit::new(arguments.limit), Tables::default());
        let asked = arguments.to.iter().map(|text| Target::parse(text, None, estate).map_err(Error::command));
        let asked = asked.collect::<Result<Vec<_>, _>>()?;
        let names: Vec<String> = asked.iter().flat_map(Target::names).collect();
        let sides = Sides::new(estates, options, |estate| Space::new(&[estate], &names));

        // A graph is exact for the buckets that it is asked about, so those are looked up before it is built.
        let (mut named, mut namespaces) = (Vec::new(), BTreeSet::new());
        for graph in sides.all().map(|side| Graph::new(side, &Scope::default())) {
            named.extend(graph.named_targets());
            namespaces.extend(graph.namespaces().map(str::to_owned));
        }
        for namespace in targets::namespaces_of_allows(estates) {
            named.push(Target::Secret { namespace: namespace.clone(), name: "*".into(), verb: None });
            namespaces.insert(namespace);
        }
        let chosen = targets::choose(&asked, named, &limit);
        let grown = |side| {
            let graph = Graph::new(side, &Scope { targets: &chosen.items, ..Scope::default() });
            let sources = subjects::of(&graph);
            graph.grow(sources)
        };
        let graphs: &[Graph<'_>] = Vec::leak(sides.all().map(grown).collect());
        let targets = targets::Targets::new((estates, graphs), &asked, &chosen, &mut tables);
        let exported = graph::alternatives((estates, graphs), &chosen.items, &mut tables);
        let tenants = tenants::Tenants::new(graphs, &limit, &mut tables);
        sides.check_budget()?;

        let changes = changes::new((graphs, &sides), &asked, &mut tables);
        let remarks: IndexSet<String> = graphs.iter().flat_map(Graph::coverage).map(|remark| remark.text).collect();
        let warnings = estate.model.warnings.iter().map(|it| format!("{}: {}", it.location, it.message));
        Ok(Self {
            about: about::About::new(&arguments.inputs, estates),
            invariants: invariants::Invariants::new(estates, options.deployment, &mut tables),
            matrix: matrix::Matrix::new(estates, options, namespaces, &limit, &mut tables)?,
            // The parts above name the parties that this is about.
            listings: rights::of_all_parties(estates, options, &limit, &mut tables),
            findings: findings::Findings::new(estates, options.deployment, &limit),
            chain: chain::Chain::new(&estate.model),
            coverage: remarks.into_iter().collect(),
            warnings: limit.cut(warnings.collect()),
            is_cut: limit.was_reached(),
            graphs: exported,
            changes,
            targets,
            tenants,
            tables,
        })
    }
}

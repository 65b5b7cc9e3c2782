//! `keelgate admission`

use std::io::{self, BufWriter, Write};

use keelgate_access::admission::{self, KINDS, LABEL};
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_document::{Bearing, printable};

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::output::{self, Exit};

/// Print ValidatingAdmissionPolicies that enforce the Deny rules, with no server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate admission -f policy.yaml | kubectl apply -f -")]
pub(crate) struct Arguments {
    #[command(flatten)]
    inputs: InputArguments,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let estates = arguments.inputs.load(Extent::Rbac)?;
    let model = &estates.first.estate.model;
    // The output is applied with --prune, which would take away what enforces a Policy that was not read.
    let mut unread = estates.all().flat_map(|it| it.estate.unread.iter());
    if let Some(unread) = unread.find(|it| it.bearing == Bearing::Anything) {
        return Err(Error::Usage(format!(
            "{} was not read and may hold a Policy: mend it, --exclude it, or name the Policies' own files",
            unread.problem.location
        )));
    }
    if model.policies.is_empty() {
        return Err(Error::Usage("no Policy is among the inputs: name its file with -f".into()));
    }
    let objects = admission::objects(&model.chain)?;
    for other in estates.others.iter().filter(|it| !it.is_partial()) {
        if admission::objects(&other.estate.model.chain)? != objects {
            return Err(Error::Usage("the inputs hold the Policies of several clusters: name those of one".into()));
        }
    }

    let mut text = String::new();
    for object in &objects {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        text += "---\n";
        text += &serde_saphyr::to_string_with_options(object, options).map_err(Error::command)?;
    }
    for gap in admission::gaps(&model.chain, &model.policies) {
        output::warning(printable(&gap));
    }
    if objects.is_empty() {
        let resources = KINDS.map(|(_, resource)| resource).join(",");
        output::note(format_args!(
            "No rule denies anything that admission sees. To remove earlier policies: kubectl delete {resources} -l {LABEL}"
        ));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    out.write_all(text.as_bytes())?;
    out.flush()?;
    Ok(Exit::Clean)
}

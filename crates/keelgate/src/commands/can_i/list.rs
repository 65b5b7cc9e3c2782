//! `keelgate can-i --list`

use std::io::{self, BufWriter, Write};

use keelgate_access::chain::Conclusion;
use keelgate_analysis::Estate;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::query::list::Right;
use keelgate_analysis::space::{Options, Requests, Side, Space};
use keelgate_document::printable;
use keelgate_sets::Answer;
use serde::Serialize;

use super::Arguments;
use crate::commands::listing::{Listed, Listing};
use crate::error::Error;
use crate::grants::{self, ViaJson};
use crate::inputs::kept;
use crate::output::{self, Exit, Format};

pub(super) fn run(arguments: &Arguments, estates: &'static Estates) -> Result<Exit, Error> {
    let each = estates.all().map(|it| list(arguments, estates, &it.estate)).collect::<Result<_, _>>()?;
    let Listing { rights: all, open, notes } = match Listing::join(estates, each) {
        Ok(listing) => listing,
        Err(conclusion) => return print_nobody(arguments.output, &conclusion),
    };

    let mut out = BufWriter::new(io::stdout().lock());
    match arguments.output {
        Format::Json => output::json_line(
            &mut out,
            &Json { rules: all.iter().map(RuleJson::from).collect(), incomplete: open.as_deref() },
        )?,
        Format::Text => write_text(&mut out, &all)?,
    }
    out.flush()?;
    notes.iter().for_each(|note| output::note(printable(note)));
    open.iter().for_each(|reason| output::warning(format_args!("there may be more: {}", printable(reason))));
    Ok(if open.is_some() || all.iter().any(|right| right.answer == Answer::Unknown) {
        Exit::Unknown
    } else {
        Exit::Clean
    })
}

fn list(arguments: &Arguments, estates: &Estates, estate: &'static Estate) -> Result<Listed<'static>, Error> {
    Ok(arguments.caller(estates, estate)?.and_then(|caller| {
        let namespace = arguments.action.namespace.as_deref();
        let space = kept(Space::of_any_request(estate, &Vec::from_iter(namespace.map(str::to_owned))));
        let options = Options { deployment: arguments.judge.via.deployment(), ..Options::default() };
        Listing::of((estate, space, kept(Side::new(space, estate, &options))), &caller, namespace)
    }))
}

/// For a caller who cannot log in, or of whom nothing can be said.
fn print_nobody(format: Format, conclusion: &Conclusion<'_>) -> Result<Exit, Error> {
    if format == Format::Json {
        let incomplete = (conclusion.answer == Answer::Unknown).then_some(&*conclusion.reason);
        output::json_line(&mut io::stdout().lock(), &Json { rules: Vec::new(), incomplete })?;
    }
    output::note(format_args!("{}: {}", conclusion.answer.as_str(), printable(&conclusion.reason)));
    Ok(conclusion.answer.into())
}

fn write_text(out: &mut impl Write, rights: &[Right<'_>]) -> io::Result<()> {
    let heading = |right: &Right<'_>| {
        let via: Vec<String> = right.via.iter().map(grants::in_words).collect();
        format!(
            "{}, by {}",
            right.answer.as_str(),
            if via.is_empty() { "nothing that was read".into() } else { via.join(", ") }
        )
    };
    for group in output::grouped(rights, heading) {
        writeln!(out, "{}:", printable(&group.first().map(|first| heading(first)).unwrap_or_default()))?;
        for right in group {
            writeln!(out, "  {}", printable(&right.requests.to_string()))?;
            right.except.iter().try_for_each(|it| writeln!(out, "    except {}", printable(&it.to_string())))?;
            right.doubts.iter().try_for_each(|doubt| writeln!(out, "    unknown: {}", printable(doubt)))?;
        }
    }
    if rights.is_empty() { writeln!(out, "nothing") } else { Ok(()) }
}

#[derive(Serialize)]
struct Json<'a> {
    rules: Vec<RuleJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    incomplete: Option<&'a str>,
}

#[derive(Serialize)]
struct RuleJson<'a> {
    answer: Answer,
    #[serde(flatten)]
    requests: RequestsJson<'a>,
    except: Vec<RequestsJson<'a>>,
    via: Vec<ViaJson<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    doubts: &'a [String],
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum RequestsJson<'a> {
    Objects {
        verbs: &'a [String],
        api_groups: &'a [String],
        resources: &'a [String],
        namespaces: &'a [String],
        resource_names: &'a [String],
    },
    Urls {
        verbs: &'a [String],
        #[serde(rename = "nonResourceURLs")]
        urls: &'a [String],
    },
}

impl<'a> From<&'a Requests> for RequestsJson<'a> {
    fn from(Requests { verbs, api_groups, resources, namespaces, names, urls, .. }: &'a Requests) -> Self {
        if urls.is_empty() {
            Self::Objects { verbs, api_groups, resources, namespaces, resource_names: names }
        } else {
            Self::Urls { verbs, urls }
        }
    }
}

impl<'a> From<&'a Right<'a>> for RuleJson<'a> {
    fn from(Right { answer, requests, except, via, doubts }: &'a Right<'a>) -> Self {
        let (except, via) = (except.iter().map(Into::into).collect(), via.iter().map(Into::into).collect());
        Self { answer: *answer, requests: requests.into(), except, via, doubts }
    }
}

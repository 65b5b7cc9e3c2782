//! `keelgate trim`

mod unused;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use keelgate_access::rbac::{Subject, rbac_json, rbac_yaml};
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::replay::{Entry, LogReader};
use keelgate_analysis::trim::{Counts, Period, Trimmed, Usage, needs_details};
use keelgate_document::printable;
use serde_json::{Value, json};
use unused::{UnusedJson, print_unused};

use crate::error::Error;
use crate::inputs::InputArguments;
use crate::logs::{Consumer, Logs, Reading};
use crate::output::{self, Exit, counted, some_of};

/// How many bad records, doubts and warnings are printed, of each.
const MAX_SHOWN: usize = 20;
/// `kubectl apply` keeps a copy of an object in an annotation, and those may have 256 KiB together.
const MAX_APPLIED_BYTES: usize = 250 << 10;

/// Print the narrowest RBAC for what a user, a group or an account did in an audit log
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keelgate trim audit.log --as system:serviceaccount:ci:deployer --live > rbac.yaml")]
pub(crate) struct Arguments {
    /// The audit log: files, folders of them, or - for stdin. They may be gzipped, and as EKS, AKS or GKE give them
    #[arg(default_value = "-", value_name = "LOG")]
    logs: Vec<PathBuf>,

    #[command(flatten)]
    who: SubjectArguments,

    /// Grant a verb on every name once it was used on more than these many. Secrets and the like always stay pinned
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    max_names: usize,

    /// The output's format
    #[arg(short, long, default_value = "yaml", value_name = "FORMAT", value_parser = ["yaml", "json"])]
    output: String,

    #[command(flatten)]
    inputs: InputArguments,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct SubjectArguments {
    /// The user, such as dana or system:serviceaccount:ci:deployer
    #[arg(long = "as", value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,

    /// A group, for the requests of all its members
    #[arg(long = "as-group", value_name = "GROUP", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
}

struct Recorder {
    usage: Usage,
    bad_records: usize,
}

impl Consumer for Recorder {
    fn take(&mut self, entry: &Entry, _: &str, _: u64) -> io::Result<()> {
        self.usage.add(entry);
        Ok(())
    }

    fn refuse(&mut self, error: &str) -> io::Result<()> {
        self.bad_records += 1;
        if self.bad_records <= MAX_SHOWN {
            output::error(printable(error));
        }
        Ok(())
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let Arguments { who, inputs, .. } = arguments;
    let typed = who.user.as_ref().or(who.group.as_ref()).map_or("", String::as_str);
    let subject = if who.user.is_some() { Subject::of_user(typed) } else { Subject::Group(typed.to_owned()) };
    let logs = Logs::find(&arguments.logs, inputs)?;
    let estates = if inputs.is_empty() { None } else { Some(inputs.load(Extent::Rbac)?) };
    let estate = estates.map(|it| &it.first.estate);

    let mut recorder = Recorder { usage: Usage::new(subject.clone(), arguments.max_names), bad_records: 0 };
    let wanted = subject.clone();
    let Reading { bad_records, gaps, .. } =
        logs.read(LogReader::with_details(move |entry| needs_details(&wanted, entry)), &mut recorder)?;
    let Usage { period, counts, .. } = recorder.usage;
    if counts.allowed + counts.refused + counts.unanswered == 0 {
        gaps.iter().for_each(output::warning);
        return Err(Error::Usage(printable(&not_found(&subject, typed, &recorder.usage)).into_owned()));
    }
    let Trimmed { rights, unused, remarks } = recorder.usage.finish(estate.map(|estate| &*estate.model.rbac));

    let bad = (bad_records > 0).then(|| format!("left out: {} that could not be read", counted(bad_records, "record")));
    let of_alternatives = estates.filter(|it| !it.others.is_empty()).map(|all| {
        let [first, other] = [0, 1].map(|wanted| all.name(|at| at == wanted));
        format!("the roles of {first} were used, and those of {other} differ: name one of them with -f")
    });
    let doubts: Vec<String> = bad.into_iter().chain(of_alternatives).chain(remarks.doubts).collect();
    let of_unread =
        estate.and_then(|it| it.unread_routes()).map(|reason| format!("more grants may be unused: {reason}"));
    let (name, subjects) = (role_name(&subject), std::slice::from_ref(&subject));
    let items = rbac_json(rights.iter().cloned(), &name, subjects);
    let warnings: Vec<String> =
        gaps.into_iter().chain(about_applying(&items)).chain(remarks.warnings).chain(of_unread).collect();
    let summary = printable(&summary(&subject, period, counts)).into_owned();
    output::note(&summary);
    for list in [&doubts, &warnings] {
        list.iter().take(MAX_SHOWN).for_each(|remark| output::warning(printable(remark)));
        if let Some(others @ 1..) = list.len().checked_sub(MAX_SHOWN) {
            output::note(format_args!("and {others} more, which the output holds"));
        }
    }
    if arguments.output == "json" {
        let unused: Vec<_> = unused.iter().map(UnusedJson::from).collect();
        let list = json!({
            "apiVersion": "v1", "kind": "List", "items": items,
            "period": period, "requests": counts, "unused": unused, "doubts": doubts, "warnings": warnings,
        });
        output::json_line(&mut io::stdout().lock(), &list)?;
    } else {
        estate.map(|_| print_unused(&unused)).transpose()?;
        let notes: String = doubts.iter().chain(&warnings).map(|it| format!("# Note: {}.\n", comment(it))).collect();
        write!(io::stdout(), "# {}.\n{notes}{}", comment(&summary), rbac_yaml(rights, &name, subjects))?;
    }
    Ok(match (bad_records, doubts.len()) {
        (0, 0) => Exit::Clean,
        (0, _) => Exit::Unknown,
        _ => Exit::Error,
    })
}

/// YAML 1.1 has more line breaks than `\n`, and forbids some characters even in a comment.
fn comment(text: &str) -> String {
    let escape = |it: char| if matches!(it, ' '..='~') { it.to_string() } else { it.escape_unicode().to_string() };
    text.chars().map(escape).collect()
}

fn not_found(subject: &Subject, typed: &str, usage: &Usage) -> String {
    let last_part = typed.rsplit([':', '/']).next().unwrap_or(typed).to_lowercase();
    let mut others: Vec<&String> = usage.others.iter().collect();
    others.sort_by_key(|other| (!other.to_lowercase().contains(&last_part), other.starts_with("system:")));
    match (others.is_empty(), subject) {
        (true, _) => format!("the log holds no request by {subject}, or by anyone else"),
        (false, Subject::Group(_)) => {
            format!("the log holds no request by {subject}. Its groups are {}", some_of(others.into_iter().cloned()))
        }
        (false, _) => {
            format!("the log holds no request by {subject}. Its users are {}", some_of(others.into_iter().cloned()))
        }
    }
}

/// No two subjects get the same name, so that one's output never replaces another's.
fn role_name(subject: &Subject) -> String {
    let name = match subject {
        // A role's name cannot hold `/` or `%`.
        Subject::User(name) | Subject::Group(name) => name.replace('~', "~7e").replace('/', "~2f").replace('%', "~25"),
        Subject::ServiceAccount(id) => format!("{}:{}", id.namespace, id.name),
    };
    format!("keelgate:trim:{}:{name}", subject.kind().to_lowercase())
}

fn about_applying(items: &[Value]) -> Option<String> {
    if items.is_empty() {
        return Some("it needs nothing but what Kubernetes gives everyone, so there is nothing to apply".into());
    }
    let is_large = items.iter().any(|item| item.to_string().len() > MAX_APPLIED_BYTES);
    is_large.then(|| "a role is too large for plain `kubectl apply`: add --server-side".into())
}

fn summary(subject: &Subject, period: Option<Period>, Counts { allowed, refused, .. }: Counts) -> String {
    let refused = if refused == 0 { String::new() } else { format!(" ({refused} refused and left out)") };
    let period = period.map_or("a log without times".to_owned(), |Period { from, to }| {
        let length = match to.as_second() - from.as_second() {
            seconds @ ..120 => counted(seconds.unsigned_abs(), "second"),
            seconds @ ..7200 => counted(seconds.unsigned_abs() / 60, "minute"),
            seconds @ ..172_800 => counted(seconds.unsigned_abs() / 3600, "hour"),
            seconds => counted(seconds.unsigned_abs() / 86_400, "day"),
        };
        format!("a log of {length}, from {from:.0} to {to:.0}")
    });
    format!("{subject} made {}{refused} in {period}", counted(allowed, "allowed request"))
}

//! A route, for people and as JSON.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::rc::Rc;

use keelgate_analysis::graph::{Party, Route, Step, StepKind};
use keelgate_analysis::space::{Attribute, Evidence};
use keelgate_document::printable;
use keelgate_sets::Answer;
use serde::Serialize;

use crate::grants::NameJson;
use crate::output::{self, Place, counted};

/// Up to this many routes with the same cause are shown one by one. More are folded into one entry.
const MAX_UNFOLDED: usize = 3;

/// The routes of many sources to one target. Unless `is_whole`, there is one entry for each cause, and one line for
/// each namespace that leads onto the nodes.
pub(crate) fn write_all(out: &mut impl Write, routes: &[&Route], is_whole: bool) -> io::Result<()> {
    let (mut shown, name) = (HashSet::new(), |route: &&Route| route.source.along_with(&route.only_with));
    if is_whole {
        return routes.iter().try_for_each(|route| write_new(out, &name(route), route, &mut shown));
    }
    let (by_host, others): (Vec<&Route>, Vec<&Route>) = routes.iter().partition(|route| route.host_access().is_some());
    let groups =
        output::grouped(others.iter().copied(), |route| (route.answer, route.cause().map(|(_, grant)| &grant.origin)));
    let mut followers = HashMap::new();
    for (first, rest) in groups.iter().filter(|it| it.len() > MAX_UNFOLDED).filter_map(|it| it.split_first()) {
        followers.extend(first.cause().map(|(_, grant)| (std::ptr::from_ref(*first), (grant, rest))));
    }
    let folded: HashSet<*const Route> =
        followers.values().flat_map(|(_, rest)| *rest).map(|it| std::ptr::from_ref(*it)).collect();
    for route in others.iter().filter(|it| !folded.contains(&std::ptr::from_ref(**it))) {
        write_new(out, &name(route), route, &mut shown)?;
        if let Some((grant, rest)) = followers.get(&std::ptr::from_ref(*route)) {
            let line = format!(
                "{} through {}: {}",
                counted(rest.len() as u64, "other"),
                grant.text,
                output::some_of(rest.iter().map(name))
            );
            writeln!(out, "  and {}", printable(&line))?;
        }
    }
    for group in output::grouped(by_host, |route| route.host_access().map(|step| &step.namespace)) {
        let Some(step) = group.first().and_then(|route| route.host_access()) else { continue };
        let sources = output::some_of(group.iter().map(name));
        let line = format!("{sources}, by a pod in namespace {}: {}", step.namespace, step.doubts.join("; "));
        writeln!(out, "unknown: {}", printable(&line))?;
    }
    Ok(())
}

/// The answer and a heading, and then each step with what allows it.
pub(crate) fn write(out: &mut impl Write, heading: &str, route: &Route) -> io::Result<()> {
    write_new(out, heading, route, &mut HashSet::new())
}

/// The same, but a path that joins one of those `shown` refers to that.
fn write_new(out: &mut impl Write, heading: &str, route: &Route, shown: &mut HashSet<*const Step>) -> io::Result<()> {
    shown.extend(route.path.first().map(Rc::as_ptr));
    writeln!(out, "{}: {}", route.answer.as_str(), printable(heading))?;
    for (number, step) in (1..).zip(&route.path) {
        if number > 1 && shown.contains(&Rc::as_ptr(step)) {
            return writeln!(out, "  {number}. go on as {} does above", printable(&step.from.to_string()));
        }
        writeln!(out, "  {number}. {}", printable(&sentence(step)))?;
        let mut via: Vec<String> = step.via.iter().map(cited).collect();
        via.dedup();
        if !via.is_empty() {
            writeln!(out, "     by {}", printable(&via.join(", ")))?;
        }
        step.doubts.iter().try_for_each(|doubt| writeln!(out, "     unknown: {}", printable(doubt)))?;
    }
    Ok(())
}

/// Such as `create pods in namespace shop, to act as ServiceAccount shop/web`.
pub(crate) fn sentence(step: &Step) -> String {
    let whom = step.to.as_ref().map(ToString::to_string).unwrap_or_default();
    format!("{}{}{whom}", step.action, purpose(step.kind, step.to.is_some()))
}

/// What follows a step's action. If it leads on to someone, their name follows this.
pub(crate) fn purpose(kind: StepKind, leads_on: bool) -> &'static str {
    match (leads_on, kind) {
        (true, StepKind::HostAccess) => ", to take over a node and act as ",
        (true, _) => ", to act as ",
        (false, StepKind::HostAccess) => ", to take over a node that has it",
        (false, StepKind::AdmissionWebhook) => ", to see it or have it mounted",
        (false, StepKind::CreateWorkload | StepKind::ChangeWorkload) => ", to mount it",
        (false, StepKind::EphemeralContainer) => ", to put it in a container's environment",
        (false, StepKind::Exec | StepKind::Attach | StepKind::NodeProxy) => ", to read it in a pod that uses it",
        (false, _) => "",
    }
}

pub(crate) fn cited(evidence: &Evidence) -> String {
    let place = evidence.location.as_ref().filter(|location| location.line > 0 && !evidence.is_default);
    place.map_or(evidence.text.clone(), |place| format!("{} ({place})", evidence.text))
}

impl<'a> From<&'a Party> for NameJson<'a> {
    fn from(party: &'a Party) -> Self {
        Self { kind: party.kind(), name: party.name(), namespace: party.namespace() }
    }
}

impl<'a> From<&'a Attribute> for NameJson<'a> {
    fn from(attribute: &'a Attribute) -> Self {
        Self::new(attribute.kind(), attribute.name())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RouteJson<'a> {
    #[serde(flatten)]
    source: NameJson<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    only_with: Vec<NameJson<'a>>,
    answer: Answer,
    target: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_exceptions: bool,
    built_in: bool,
    path: Vec<StepJson<'a>>,
}

impl<'a> RouteJson<'a> {
    pub(crate) fn new(route: &'a Route, target: &'a str) -> Self {
        let path = route.path.iter().map(|step| StepJson::from(&**step)).collect();
        let (source, only_with) = ((&route.source).into(), route.only_with.iter().map(Into::into).collect());
        Self {
            source,
            only_with,
            answer: route.answer,
            target,
            has_exceptions: false,
            built_in: route.is_built_in,
            path,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct StepJson<'a> {
    step: StepKind,
    from: NameJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<NameJson<'a>>,
    action: &'a str,
    answer: Answer,
    via: Vec<EvidenceJson<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    doubts: &'a [String],
}

#[derive(Serialize)]
struct EvidenceJson<'a> {
    name: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
}

impl<'a> From<&'a Step> for StepJson<'a> {
    fn from(step: &'a Step) -> Self {
        let evidence = |it: &'a Evidence| EvidenceJson { name: &it.text, place: Place::of(it.location.as_ref()) };
        Self {
            step: step.kind,
            from: (&step.from).into(),
            to: step.to.as_ref().map(NameJson::from),
            action: &step.action,
            answer: step.answer(),
            via: step.via.iter().map(evidence).collect(),
            doubts: &step.doubts,
        }
    }
}

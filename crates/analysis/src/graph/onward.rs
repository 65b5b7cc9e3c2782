//! Lists what one source can reach, as rows with a route for each.

use keelgate_iam::policy::Objects;
use keelgate_iam::policy::space::{ACTION, PREFIX, TARGET};
use keelgate_sets::{Certainty, Pattern, Set};

use super::explain::End;
use super::node::{Holdings, How, TargetKind};
use super::search::Search;
use super::target::{READ, WRITE};
use super::ways::Lead;
use super::{Graph, Route, Source, Target};
use crate::estate::gather::Estates;
use crate::space::{NAME, NAMESPACE};

/// Subtracting from a large set copies it, so this many found parts are collected and subtracted together.
const MAX_PENDING: usize = 32;

/// One thing that a source gets to.
#[derive(Debug, Clone)]
pub struct Reached {
    /// As `--to` takes it, or in words. It may have patterns.
    pub target: String,
    /// Some of what its patterns match is not meant.
    pub has_exceptions: bool,
    /// The steps that get there.
    pub route: Route,
}

/// A row's name, whether it has exceptions, and what it stands for.
type Row = (String, bool, Set);

impl Graph<'_> {
    /// Calls `visit` with a row for each part of `wanted` that the source reaches, the nearest first, until it returns
    /// false. Its second argument says whether the route takes over a cluster node.
    pub(crate) fn each_reached(
        &self,
        source: &Source,
        certainty: Certainty,
        wanted: Holdings,
        visit: &mut dyn FnMut(Reached, bool) -> bool,
    ) {
        let (sets, Some(start)) = (self.sets, self.sources.get(source)) else { return };
        let (mut left, mut said, mut search) = (wanted, Vec::<Holdings>::new(), Search::new(self, *start, certainty));
        search.is_promising = Box::new(move |node| {
            let ahead = self.closures.at(certainty).holdings(node);
            TargetKind::ALL.into_iter().any(|sort| sets.and(ahead.get(sort), wanted.get(sort)) != Set::EMPTY)
        });
        while let Some(node) = (left != Holdings::default()).then(|| search.next()).flatten() {
            let holds = self.node(node).map(|(_, contents)| *contents.holds.at(certainty)).unwrap_or_default();
            let found = Holdings::from_fn(|sort| {
                let new = said
                    .iter()
                    .fold(sets.and(holds.get(sort), left.get(sort)), |new, it| sets.minus(new, it.get(sort)));
                if sets.is_empty(new) { Set::EMPTY } else { new }
            });
            if found == Holdings::default() {
                continue;
            }
            said.push(found);
            if said.len() >= MAX_PENDING || left == wanted {
                let gone = Holdings::any(sets, &std::mem::take(&mut said), &self.most());
                left = Holdings::from_fn(|sort| sets.minus(left.get(sort), gone.get(sort)));
            }
            let path = search.path(node);
            let is_by_host = path
                .iter()
                .filter_map(|it| self.edges.get(*it))
                .any(|it| matches!(it.how, How::Way(Lead::Host) | How::Pooled(Lead::Host)));
            for sort in TargetKind::ALL.into_iter().filter(|sort| found.get(*sort) != Set::EMPTY) {
                for (target, has_exceptions, wanted) in self.rows(sort, found.get(sort), wanted.get(sort)) {
                    let route = self.route(source, &path, &End { node, sort, wanted });
                    if !route.path.is_empty() && !visit(Reached { target, has_exceptions, route }, is_by_host) {
                        return;
                    }
                }
            }
        }
    }

    /// A shortest route to any part of `wanted`.
    pub(crate) fn first_route(&self, source: &Source, certainty: Certainty, wanted: Holdings) -> Option<Route> {
        let mut first = None;
        self.each_reached(source, certainty, wanted, &mut |reached, _| first.replace(reached.route).is_some());
        first
    }

    /// cluster-admin, Secrets, AWS and roles, as far as the source gets to them. What it has of the Secrets in many
    /// namespaces at once is followed by a row for each of those that the inputs name.
    pub fn reached_by(&self, source: &Source) -> Vec<Reached> {
        let (sets, all, mut rows, mut said) = (self.sets, self.effective(source), Vec::new(), Holdings::default());
        for certainty in Certainty::ALL {
            let own = Holdings {
                requests: sets.and(all.at(certainty).requests, self.space.everything()),
                ..*all.at(certainty)
            };
            let wanted = Holdings::from_fn(|sort| sets.minus(own.get(sort), said.get(sort)));
            self.each_reached(source, certainty, wanted, &mut |row, _| {
                let places = row
                    .target
                    .strip_prefix("secret:")
                    .and_then(|rest| rest.split_once('/'))
                    .filter(|(it, _)| it.contains('*'));
                let each = places.into_iter().flat_map(|(pattern, name)| {
                    let (pattern, names) = (Pattern::glob(pattern), sets.matching(NAME, &Pattern::glob(name)));
                    let is_in = move |it: &&str| {
                        pattern.matches(it) && sets.meet(sets.fix(wanted.secrets, NAMESPACE, it), names)
                    };
                    self.accounts.namespaces().filter(is_in).map(move |it| format!("secret:{it}/{name}"))
                });
                let each: Vec<Reached> =
                    each.map(|target| Reached { target, has_exceptions: false, ..row.clone() }).collect();
                rows.extend([row].into_iter().chain(each));
                true
            });
            said = own;
        }
        let mut seen = std::collections::HashSet::new();
        rows.retain(|row| seen.insert(row.target.clone()));
        rows.sort_by_key(|row| row.target != Target::ClusterAdmin.to_string());
        rows
    }

    /// The rows that describe `part`. A row has exceptions if its patterns match something outside `all`, the set that
    /// `part` was taken from.
    pub(super) fn rows(&self, sort: TargetKind, part: Set, all: Set) -> Vec<Row> {
        let (sets, mut rows) = (self.sets, Vec::new());
        let pairs = |set, first, second| {
            let cover = sets.cover(set);
            let of_row = |row: &keelgate_sets::Product| {
                let seconds = row.patterns(second);
                row.patterns(first).iter().map(|it| (it.clone(), seconds.clone())).collect::<Vec<_>>()
            };
            cover.iter().flat_map(of_row).collect::<Vec<_>>()
        };
        match sort {
            TargetKind::Requests if sets.meet(part, self.space.everything()) => {
                rows.push((Target::ClusterAdmin.to_string(), false, self.space.everything()))
            }
            TargetKind::Requests => {
                let plain = |(row, set): (crate::space::Requests, Set)| {
                    (
                        crate::space::Requests { has_exceptions: false, ..row.clone() }.to_string(),
                        row.has_exceptions,
                        set,
                    )
                };
                rows.extend(self.space.rows(part, Set::EMPTY).into_iter().map(plain));
            }
            TargetKind::Roles => {
                rows.extend(sets.literals(part, NAME).into_iter().flatten().map(|arn| (arn.to_string(), false, part)))
            }
            TargetKind::Secrets => {
                for (namespace, names) in pairs(part, NAMESPACE, NAME) {
                    rows.extend(names.iter().map(|name| {
                        let whole = sets.all([
                            sets.matching(NAMESPACE, &namespace),
                            sets.matching(NAME, name),
                            self.ways.objects,
                        ]);
                        (format!("secret:{namespace}/{name}"), !sets.includes(all, whole), sets.and(whole, part))
                    }));
                }
            }
            TargetKind::Aws => {
                let mut by_target: indexmap::IndexMap<Pattern, Vec<Pattern>> = indexmap::IndexMap::new();
                for (action, targets) in pairs(sets.exists(part, PREFIX..=PREFIX), ACTION, TARGET) {
                    targets.iter().for_each(|target| by_target.entry(target.clone()).or_default().push(action.clone()));
                }
                by_target.into_iter().for_each(|(target, actions)| rows.extend(self.aws_rows(part, &target, actions)));
            }
        }
        rows
    }

    /// Reading and writing S3 each have a row, and all other actions share one.
    fn aws_rows(&self, part: Set, target: &Pattern, mut actions: Vec<Pattern>) -> Vec<Row> {
        let (sets, text) = (self.sets, target.to_string());
        let (whole, part) = (sets.matching(TARGET, target), sets.and(part, sets.matching(TARGET, target)));
        let is_in_s3 = text == "*" || (text.contains(":s3:::") && text.contains(['/', '*']));
        let usual = [READ, WRITE].map(|it| (it, Pattern::literal(&it.to_lowercase())));
        let mut lists: Vec<(String, Vec<Pattern>)> = Vec::new();
        for (name, action) in usual.iter().filter(|(_, own)| is_in_s3 && actions.iter().any(|it| it.includes(own))) {
            lists.push(((*name).into(), vec![action.clone()]));
        }
        actions.retain(|action| !lists.iter().any(|(_, listed)| listed.contains(action)));
        lists.push((actions.iter().map(|it| self.aws.as_written(it)).collect::<Vec<_>>().join(", "), actions));
        let row = |(name, actions): (String, Vec<Pattern>)| {
            let actions = sets.one_of(ACTION, actions);
            let own = Some(sets.and(part, actions)).filter(|it| !sets.is_empty(*it))?;
            Some((
                Target::Aws(name, objects_like(&text)).to_string(),
                !sets.includes(own, sets.and(whole, actions)),
                own,
            ))
        };
        lists.into_iter().filter_map(row).collect()
    }
}

/// A prefix in S3 where the pattern is one.
pub(super) fn objects_like(pattern: &str) -> Objects {
    let start = pattern.strip_suffix('*').filter(|start| start.contains(":s3:::") && !start.contains(['*', '?', '$']));
    match start.and_then(|start| start.split_once('/')) {
        Some((bucket, prefix)) => Objects::Prefix { bucket: bucket.into(), prefix: prefix.into() },
        None => Objects::Like(pattern.into()),
    }
}

impl Reached {
    /// One list from that of each alternative, in their order. Where they disagree, the last step says so.
    pub fn join(estates: &Estates, lists: Vec<Vec<Self>>) -> Vec<Self> {
        let key = |it: &Self| (it.route.source.clone(), it.route.only_with.clone(), it.target.clone());
        let settle = |(mut reached, doubt): (Self, Option<String>)| {
            if let Some((doubt, last)) = doubt.zip(reached.route.path.last_mut()) {
                std::rc::Rc::make_mut(last).doubts.push(doubt);
                reached.route.answer = keelgate_sets::Answer::Unknown;
            }
            reached
        };
        estates.join(lists, key, |it| it.route.answer).into_iter().map(settle).collect()
    }
}

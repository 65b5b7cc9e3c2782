//! Sets of requests as rows of patterns.

use std::fmt;

use keelgate_sets::{Pattern, Product, Set, UNNAMED};

use super::{FORM, GROUP, NAME, NAMESPACE, RESOURCE, Space, URL, VERB};

/// Every combination of some patterns, in which `*` is any text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requests {
    /// Empty for resources.
    pub urls: Vec<String>,
    /// Empty for URLs, as are the next three. An empty namespace is a request that names none.
    pub namespaces: Vec<String>,
    /// An empty one is the core group.
    pub api_groups: Vec<String>,
    /// With their subresources.
    pub resources: Vec<String>,
    /// An empty one is a request that names no object.
    pub names: Vec<String>,
    /// Never empty.
    pub verbs: Vec<String>,
    /// Some of what the patterns match is not meant.
    pub has_exceptions: bool,
}

/// Some requests, their exceptions, and what is left.
pub(super) type ExactRow = (Requests, Vec<Requests>, Set);

impl Requests {
    fn new(row: &Product, has_exceptions: bool) -> Self {
        let [namespaces, api_groups, resources, verbs, names] =
            [NAMESPACE, GROUP, RESOURCE, VERB, NAME].map(|it| row.texts(it));
        if row.texts(FORM) == [URL] {
            return Self { verbs, urls: resources, has_exceptions, ..Self::default() };
        }
        Self { verbs, api_groups, resources, namespaces, names, urls: Vec::new(), has_exceptions }
    }
}

impl Space<'_> {
    /// Rows that cover a set without flags, each with its part of the set. A row that also matches other requests is
    /// marked as having exceptions, unless those are all in `besides`.
    pub(crate) fn rows(&self, set: Set, besides: Set) -> Vec<(Requests, Set)> {
        let sets = &self.sets;
        let (set, counted) = (sets.minus(set, self.wildcards), sets.minus(self.domain, self.wildcards));
        let is_whole = |row: &Product| sets.includes(set, sets.and(sets.product(row), counted));
        let row = |row: &Product| {
            // `get nodes` never has a namespace, so there is no need to say that it has none.
            let widened = [NAMESPACE, NAME].into_iter().fold(row.clone(), |row, axis| {
                let wider = (row.texts(axis) == [""]).then(|| row.with(axis, &[Pattern::any()]));
                wider.filter(is_whole).unwrap_or(row)
            });
            let beyond = sets.minus(sets.and(sets.product(&widened), counted), set);
            (Requests::new(&widened, !sets.includes(besides, beyond)), sets.and(sets.product(row), set))
        };
        let mut rows: Vec<(Requests, Set)> = self.cover_by_form(set).iter().map(row).collect();
        rows.sort();
        rows
    }

    /// Rows that take in just the set, each with its exceptions and with what it then stands for.
    pub(crate) fn exact_rows(&self, set: Set) -> Vec<ExactRow> {
        let sets = &self.sets;
        let known = |set| self.exact_rows.borrow_mut().entry(set).or_insert_with(|| self.find_exact_rows(set)).clone();
        let namespace = match sets.literals(set, NAMESPACE).as_deref() {
            Some([only]) if !only.is_empty() => only.to_string(),
            _ => return known(set),
        };
        // The rows of one namespace are those of any other, but for its name.
        let moved = |set, from: &str, to: &str| sets.and(sets.is(NAMESPACE, to), sets.fix(set, NAMESPACE, from));
        let mut rows = known(moved(set, &namespace, UNNAMED));
        for (requests, exceptions, own) in &mut rows {
            exceptions.iter_mut().chain([requests]).for_each(|it| it.namespaces = vec![namespace.clone()]);
            *own = moved(*own, UNNAMED, &namespace);
        }
        rows
    }

    fn find_exact_rows(&self, set: Set) -> Vec<ExactRow> {
        let sets = &self.sets;
        let (set, counted) = (sets.minus(set, self.wildcards), sets.minus(self.domain, self.wildcards));
        let (mut rows, mut left) = (Vec::new(), set);
        // An exception is a row too, and may exclude more than it should. The next round covers what was lost, which is
        // less each time.
        while !sets.is_empty(left) && sets.spend(1000) {
            let mut said = Vec::new();
            for row in self.cover_by_form(left) {
                let whole = sets.product(&row);
                let exceptions = self.cover_by_form(sets.minus(sets.and(whole, counted), set));
                let own = sets.minus(whole, sets.any(exceptions.iter().map(|it| sets.product(it))));
                said.push(own);
                rows.push((
                    Requests::new(&row, false),
                    exceptions.iter().map(|it| Requests::new(it, false)).collect(),
                    sets.and(own, set),
                ));
            }
            left = sets.minus(left, sets.any(said));
        }
        rows
    }

    fn cover_by_form(&self, set: Set) -> Vec<Product> {
        [self.objects(), self.urls()]
            .iter()
            .flat_map(|form| self.sets.cover(self.sets.and(set, *form)).to_vec())
            .collect()
    }
}

/// Such as `get, list on secrets in namespace shop`.
impl fmt::Display for Requests {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verbs, api_groups, resources, namespaces, names, urls, has_exceptions } = self;
        let qualified = |group: &str, path: &str| match path.split_once('/') {
            _ if group.is_empty() => path.to_owned(),
            Some((resource, subresource)) => format!("{resource}.{group}/{subresource}"),
            None => format!("{path}.{group}"),
        };
        let targets = api_groups.iter().flat_map(|group| resources.iter().map(move |path| qualified(group, path)));
        let urls = urls.iter().map(|url| if url == "*" { "any URL".into() } else { url.clone() });
        let targets: Vec<String> = targets.chain(urls).collect();
        write!(formatter, "{} on {}", verbs.join(", "), targets.join(", "))?;
        let [(names, unnamed), (namespaces, nowhere)] = [names, namespaces].map(|all| {
            (
                all.iter().map(String::as_str).filter(|it| !it.is_empty()).collect::<Vec<_>>(),
                all.iter().any(String::is_empty),
            )
        });
        match names.as_slice() {
            [] | ["*"] => formatter.write_str(if unnamed { " as a collection" } else { "" })?,
            names => {
                write!(formatter, " named {}{}", names.join(", "), if unnamed { " or as a collection" } else { "" })?
            }
        }
        match namespaces.as_slice() {
            [] => {}
            ["*"] => formatter.write_str(" cluster-wide")?,
            [one] => write!(formatter, " in namespace {one}")?,
            several => write!(formatter, " in namespaces {}", several.join(", "))?,
        }
        if nowhere {
            write!(formatter, "{} without naming a namespace", if namespaces.is_empty() { "" } else { " or" })?;
        }
        formatter.write_str(if *has_exceptions { ", with exceptions" } else { "" })
    }
}

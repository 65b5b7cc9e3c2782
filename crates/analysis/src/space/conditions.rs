//! CEL conditions as sets.
//!
//! A comparison of a field with a literal is a pattern. Any other term is opaque: it is run for each value that the
//! inputs name if it reads one field, and for each caller if it reads only the caller. What is left is a doubt.

use std::collections::BTreeSet;
use std::rc::Rc;

use keelgate_access::rbac::Subject;
use keelgate_access::{Action, Condition, Conditions, REQUEST_VERBS, Request, SPECIAL_VERBS, UrlAction, groups};
use keelgate_cel::{Outline, Path, Program, Term, TextTest};
use keelgate_sets::{Axis, Family, Pattern, Set, recurse};

use super::callers::{Known, Test};
use super::{Doubt, GROUP, NAME, NAMESPACE, RESOURCE, Space, VERB, on_objects};

const ON_OBJECTS: &str = "resourceAttributes";
const ON_URLS: &str = "nonResourceAttributes";

/// A condition is true, false, or fails.
#[derive(Clone, Copy)]
pub(super) struct Formula {
    /// Where it is true.
    pub(super) holds: Set,
    /// Where it is true or fails.
    pub(super) may: Set,
}

impl From<Set> for Formula {
    fn from(holds: Set) -> Self {
        Self { holds, may: holds }
    }
}

impl From<Option<bool>> for Formula {
    fn from(result: Option<bool>) -> Self {
        Self { holds: (result == Some(true)).into(), may: (result != Some(false)).into() }
    }
}

/// Translates the CEL conditions of one rule or entry into sets.
pub(super) struct ConditionSets<'s, 'e> {
    pub(super) space: &'s Space<'e>,
    /// The rule or entry that has them.
    pub(super) part: &'s str,
    /// The requests that span every namespace. Reading their `namespace` counts as an error, so a Deny applies to them.
    /// `open_name` is the same for names.
    pub(super) open_namespace: Set,
    pub(super) open_name: Set,
    /// What they see in place of the request's own verb.
    pub(super) verb: Option<&'s str>,
}

fn pattern(test: &TextTest) -> Pattern {
    match test {
        TextTest::Equals(text) => Pattern::literal(text),
        TextTest::StartsWith(text) => Pattern::prefix(text),
        TextTest::EndsWith(text) => Pattern::any().then(&Pattern::literal(text)),
        TextTest::Contains(text) => Pattern::any().then(&Pattern::prefix(text)),
    }
}

/// The part after `request`.
fn fields(path: &Path) -> Vec<&str> {
    path.iter().skip(1).map(String::as_str).collect()
}

fn axis_of(fields: &[&str]) -> Option<Axis> {
    match fields {
        [ON_OBJECTS, "namespace"] => Some(NAMESPACE),
        [ON_OBJECTS, "group"] => Some(GROUP),
        [ON_OBJECTS, "resource" | "subresource"] => Some(RESOURCE),
        [ON_OBJECTS, "verb"] => Some(VERB),
        [ON_OBJECTS, "name"] => Some(NAME),
        _ => None,
    }
}

impl<'s, 'e> ConditionSets<'s, 'e> {
    pub(super) fn new(space: &'s Space<'e>, part: &'s str) -> Self {
        Self { space, part, open_namespace: Set::EMPTY, open_name: Set::EMPTY, verb: None }
    }

    pub(super) fn all(&self, conditions: &Conditions) -> Formula {
        let unreadable = |it: &Condition| {
            Outline::Other(Term { key: it.expression.clone(), reads: vec![Vec::new()], program: None })
        };
        self.formula(Outline::All(
            conditions.all().iter().map(|it| it.outline().unwrap_or_else(|| unreadable(it))).collect(),
        ))
    }

    fn formula(&self, outline: Outline) -> Formula {
        let sets = &self.space.sets;
        let inner = |outline| recurse(|| self.formula(outline));
        let not = |it: Formula| Formula { holds: sets.not(it.may), may: sets.not(it.holds) };
        let join = |terms: Vec<Outline>, join: &dyn Fn(Vec<Set>) -> Set| {
            let (holds, may) = terms.into_iter().map(inner).map(|it| (it.holds, it.may)).unzip();
            Formula { holds: join(holds), may: join(may) }
        };
        let (plain, term) = match outline {
            Outline::Constant(value) => return Set::from(value).into(),
            Outline::Not(operand) => return not(inner(*operand)),
            Outline::Any(terms) => return join(terms, &|all| sets.any(all)),
            Outline::All(terms) => return join(terms, &|all| sets.all(all)),
            Outline::Choice(parts) => {
                let [test, then, otherwise] = (*parts).map(inner);
                return self.choose(test.holds, then, self.choose(test.may, None.into(), otherwise));
            }
            Outline::Has(path, term) => (self.has(&fields(&path)), term),
            Outline::Text(path, tests, term) => (self.text(&fields(&path), &tests), term),
            Outline::NotText(path, tests, term) => (self.text(&fields(&path), &tests).map(not), term),
            Outline::Member(path, tests, term) => (self.member(&fields(&path), &tests), term),
            Outline::Other(term) => (None, term),
        };
        plain.unwrap_or_else(|| self.opaque(term))
    }

    fn choose(&self, region: Set, inside: Formula, outside: Formula) -> Formula {
        let sets = &self.space.sets;
        Formula {
            holds: sets.choose(region, inside.holds, outside.holds),
            may: sets.choose(region, inside.may, outside.may),
        }
    }

    /// The requests for which reading this axis fails.
    fn open(&self, axis: Axis) -> Set {
        match axis {
            NAMESPACE => self.open_namespace,
            NAME => self.open_name,
            _ => Set::EMPTY,
        }
    }

    /// A test of one field of a request on objects, which fails for any other request.
    fn of_field(&self, axis: Axis, passing: Set) -> Formula {
        self.choose(self.space.sets.minus(self.space.objects(), self.open(axis)), passing.into(), None.into())
    }

    fn has(&self, fields: &[&str]) -> Option<Formula> {
        Some(match fields {
            [ON_OBJECTS] => self.space.objects().into(),
            [ON_URLS] => self.space.urls().into(),
            ["extra", key] => self.extra(key, None).into(),
            _ => self.of_field(axis_of(fields)?, Set::ALL),
        })
    }

    fn text(&self, fields: &[&str], tests: &[TextTest]) -> Option<Formula> {
        let (space, sets) = (self.space, &self.space.sets);
        let patterns = || tests.iter().map(pattern);
        let of_url = |axis| Some(self.choose(space.urls(), sets.one_of(axis, patterns()).into(), None.into()));
        let with_slash = |test: &TextTest| Pattern::any().then(&Pattern::literal("/")).then(&pattern(test));
        let on_path = |test: &TextTest| match (fields.last().copied(), test) {
            (_, TextTest::Equals(text) | TextTest::StartsWith(text)) if text.contains('/') => None,
            (Some("resource"), TextTest::Equals(text)) => {
                Some(sets.one_of(RESOURCE, [pattern(test), Pattern::prefix(&format!("{text}/"))]))
            }
            (Some("resource"), TextTest::StartsWith(_)) => Some(sets.matching(RESOURCE, &pattern(test))),
            (_, TextTest::Equals(text)) if text.is_empty() => {
                Some(sets.not(sets.matching(RESOURCE, &Pattern::glob("*/*"))))
            }
            (_, TextTest::Equals(_)) => Some(sets.matching(RESOURCE, &with_slash(test))),
            _ => None,
        };
        let axis = match fields {
            ["user"] => return Some(sets.any(patterns().map(|it| space.passing(Test::User(it)))).into()),
            [ON_URLS, "path"] => return of_url(RESOURCE),
            [ON_URLS, "verb"] => return of_url(VERB),
            _ => axis_of(fields)?,
        };
        let passing = match (axis, self.verb) {
            (RESOURCE, _) => sets.any(tests.iter().map(on_path).collect::<Option<Vec<_>>>()?),
            (VERB, Some(verb)) => patterns().any(|it| it.matches(verb)).into(),
            _ => sets.one_of(axis, patterns()),
        };
        Some(self.of_field(axis, passing))
    }

    fn member(&self, fields: &[&str], tests: &[TextTest]) -> Option<Formula> {
        let (space, sets) = (self.space, &self.space.sets);
        let has_key = |test: &TextTest| Some(self.extra(&pattern(test).as_literal()?, None));
        match fields {
            ["groups"] => Some(sets.any(tests.iter().map(|it| space.passing(Test::Group(pattern(it))))).into()),
            ["extra"] => Some(sets.any(tests.iter().map(has_key).collect::<Option<Vec<_>>>()?).into()),
            ["extra", key] => {
                let has_key = self.extra(key, None);
                let has_value = sets.any(tests.iter().map(|it| self.extra(key, Some(pattern(it)))));
                Some(self.choose(has_key, has_value.into(), None.into()))
            }
            _ => None,
        }
    }

    fn extra(&self, key: &str, value: Option<Pattern>) -> Set {
        let space = self.space;
        let is_open = space.passing(Test::ExtraIsOpen(key.into(), value.is_some()));
        let text = format!("{} reads the extra {key}, which differs from one token to the next", self.part);
        let doubt = space.open(Family::Doubt, &format!("extra {key:?} {value:?}"), || Doubt {
            is_about_caller: true,
            ..Doubt::new(text)
        });
        space.sets.choose(is_open, doubt, space.passing(Test::Extra(key.into(), value)))
    }

    fn opaque(&self, Term { key, reads, program }: Term) -> Formula {
        let (space, sets) = (self.space, &self.space.sets);
        let reads: Vec<Vec<&str>> = reads.iter().map(fields).collect();
        let reads_only = |names: &[&str]| reads.iter().all(|it| it.first().is_some_and(|field| names.contains(field)));
        let reads_any = |names: &[&str]| reads.iter().any(|it| it.first().is_none_or(|field| names.contains(field)));
        let needed =
            Known { user: reads_any(&["user"]), groups: reads_any(&["groups"]), rest: reads_any(&["uid", "extra"]) };
        let verb = self.verb.filter(|_| reads.iter().any(|it| it.len() < 2 || axis_of(it) == Some(VERB)));
        let doubted = || {
            let doubt = || Doubt {
                text: format!("it depends on a condition of {} that analysis cannot settle", self.part),
                is_about_caller: needed != Known::default(),
                is_of_condition: true,
            };
            let [fails, holds] =
                ["fails", "holds"].map(|it| space.open(Family::Doubt, &format!("{it} {verb:?} {key}"), doubt));
            self.choose(fails, None.into(), holds.into())
        };
        let Some(program) = program.map(Rc::new) else { return doubted() };
        let run = |action, is_open| {
            Condition::term_holds(&program, &Request { identity: Default::default(), action }, is_open)
        };
        let on_pods = || Action::Resource(on_objects("get", "", "pods", "default", "web"));
        if reads.is_empty() {
            run(on_pods(), false).into()
        } else if reads_only(&["user", "groups", "uid", "extra"]) {
            let is_known = space.passing(Test::Knows(needed));
            let [holds, fails] =
                [Some(true), None].map(|it| space.passing(Test::Gives(key.clone(), Rc::clone(&program), it)));
            self.choose(is_known, Formula { holds, may: sets.or(holds, fails) }, doubted())
        } else if reads_only(&[ON_URLS]) {
            self.choose(space.urls(), doubted(), run(on_pods(), false).into())
        } else if reads_only(&[ON_OBJECTS]) {
            let axes: BTreeSet<Option<Axis>> = reads.iter().map(|it| axis_of(it)).collect();
            let on_objects = match axes.first().filter(|_| axes.len() == 1) {
                Some(Some(axis)) => {
                    let table = self.tabulated(&program, *axis, doubted(), &|action| run(action, false));
                    self.choose(self.open(*axis), run(on_pods(), true).into(), table)
                }
                _ => doubted(),
            };
            self.choose(space.objects(), on_objects, run(Action::Url(UrlAction::default()), false).into())
        } else {
            doubted()
        }
    }

    /// Runs a term that reads one axis for each value that the inputs name.
    fn tabulated(&self, term: &Program, axis: Axis, others: Formula, run: &dyn Fn(Action) -> Option<bool>) -> Formula {
        let (space, sets) = (self.space, &self.space.sets);
        let result = |text: &str| {
            let [verb, group, path, namespace, name] =
                [VERB, GROUP, RESOURCE, NAMESPACE, NAME].map(|it| if it == axis { text } else { "x" });
            run(Action::Resource(on_objects(verb, group, path, namespace, name)))
        };
        if let Some(verb) = self.verb.filter(|_| axis == VERB) {
            return result(verb).into();
        }
        // A regular expression's own text is no name, and would only make a row that nobody wants.
        let literals = term.string_literals().filter(|text| !text.contains(['^', '$', '[', '(', '|', '\\', '+', '*']));
        let mut values: BTreeSet<String> = literals.chain(["", "*"]).map(str::to_owned).collect();
        values.extend(space.values_on(axis));
        if !sets.spend(values.len()) {
            return others;
        }
        let results: Vec<(&String, Option<bool>)> = values.iter().map(|value| (value, result(value))).collect();
        let among = |fits: fn(Option<bool>) -> bool| {
            sets.among(axis, results.iter().filter(|(_, it)| fits(*it)).map(|(value, _)| value))
        };
        let table = Formula { holds: among(|it| it == Some(true)), may: among(|it| it != Some(false)) };
        self.choose(among(|_| true), table, others)
    }
}

impl Space<'_> {
    /// The values that the inputs or the question name for an axis.
    fn values_on(&self, axis: Axis) -> Vec<String> {
        let mut values = self.asked.clone();
        for estate in &self.estates {
            let (types, rbac) = (estate.model.chain.resources().all().iter(), &estate.model.rbac);
            let rules = rbac.roles().iter().flat_map(|role| &role.rules);
            match axis {
                NAMESPACE => {
                    let of_accounts = rbac.subjects().filter_map(|it| match it {
                        Subject::ServiceAccount(id) => Some(id.namespace.as_str()),
                        Subject::Group(name) => name.strip_prefix(groups::SERVICE_ACCOUNTS)?.strip_prefix(':'),
                        Subject::User(_) => None,
                    });
                    values.extend(estate.namespaces().chain(of_accounts).chain(["default"]).map(str::to_owned));
                }
                GROUP => values.extend(types.map(|it| it.group.clone())),
                VERB => values.extend(REQUEST_VERBS.into_iter().chain(SPECIAL_VERBS).map(str::to_owned)),
                RESOURCE => values.extend(types.flat_map(|it| {
                    it.subresources.iter().map(|part| format!("{}/{part}", it.name)).chain([it.name.clone()])
                })),
                _ => {
                    values.extend(rules.flat_map(|rule| rule.resource_names.iter()).cloned());
                    values.extend(estate.objects.service_accounts.keys().map(|it| it.name.clone()));
                    values.extend(
                        estate
                            .objects
                            .workloads
                            .values()
                            .flat_map(|it| it.secrets.iter().chain([&it.id.name]))
                            .cloned(),
                    );
                }
            }
        }
        values
    }
}

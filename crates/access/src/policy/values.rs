//! Values in a `match` or an `except` that no request has. Each would switch a rule, or a part of it, off in silence.

use keelgate_document::{closest, printable};

use super::{Glob, Matcher, Rule};
use crate::request::{AUTHENTICATION_GROUP, SERVICE_ACCOUNT_PREFIX};
use crate::resources::{Resource, Resources};
use crate::{names, spelling};

/// What word processors and chat programs make of quotes, and the plain ones when they are doubled up.
const OPENING_QUOTES: [char; 13] = ['“', '”', '„', '‘', '’', '‚', '«', '»', '＂', '´', '`', '"', '\''];
/// A real name may end in an apostrophe, but not in one of these.
const CLOSING_QUOTES: [char; 7] = ['“', '”', '«', '»', '＂', '`', '"'];
/// Some scripts spell words with these, so inside a name they are meant.
const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];

/// A value that never matches.
#[derive(Debug)]
pub struct DeadValue {
    /// Such as `the verb "GET"`.
    pub what: String,
    /// What to write instead.
    pub fix: String,
    /// No request at all has it, so it is an error. Otherwise some could, though hardly one that the rule is about.
    pub is_impossible: bool,
}

/// What is wrong with a value of any field that was pasted or typed with a character too many, and the fix.
pub(super) fn stray_character(text: &str) -> Option<(&'static str, &'static str)> {
    let is_invisible = |part: &str| printable(part) != part;
    if text.starts_with(OPENING_QUOTES) || text.ends_with(CLOSING_QUOTES) {
        Some(("has quotation marks as part of its text", "use one pair of straight quotes: \"like this\""))
    } else if text.trim() != text {
        Some(("starts or ends with a space", "remove the space"))
    } else {
        (text.trim_matches(JOINERS) != text || text.split(JOINERS).any(is_invisible))
            .then_some(("has an invisible character", "type the value again"))
    }
}

impl Rule {
    /// Each value of its `match` and `except` that never matches.
    pub fn dead_values(&self, known: &Resources) -> Vec<DeadValue> {
        let mut found = Found(Vec::new());
        for matcher in [&self.matcher].into_iter().chain(&self.except) {
            found.callers(matcher);
            found.verbs(matcher);
            found.api_groups(matcher, known);
            found.resources(matcher, known);
            found.places(matcher, known);
        }
        found.0
    }
}

struct Found(Vec<DeadValue>);

fn texts(patterns: &[Glob]) -> impl Iterator<Item = &str> {
    patterns.iter().map(Glob::as_str)
}

/// Whether a pattern has only lower-case letters, digits, `*` and these.
fn is_made_of(pattern: &str, others: &str) -> bool {
    pattern.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '*' || others.contains(it))
}

/// Whether a name without `*` starts so, and then has another number of parts than Kubernetes gives it.
fn has_other_parts(name: &str, start: &str, parts: usize) -> bool {
    name.strip_prefix(start).is_some_and(|rest| !rest.contains('*') && rest.split(':').count() != parts)
}

impl Found {
    fn impossible(&mut self, kind: &str, value: &str, fix: impl Into<String>) {
        self.0.push(DeadValue { what: format!("the {kind} {value:?}"), fix: fix.into(), is_impossible: true });
    }

    fn unlikely(&mut self, kind: &str, value: &str, fix: impl Into<String>) {
        self.0.push(DeadValue { what: format!("the {kind} {value:?}"), fix: fix.into(), is_impossible: false });
    }

    fn callers(&mut self, matcher: &Matcher) {
        const NAMELESS: &str = "name one, or leave the field out to match all";
        for user in texts(&matcher.users) {
            if user.is_empty() {
                self.impossible("user", user, NAMELESS);
            } else if has_other_parts(user, SERVICE_ACCOUNT_PREFIX, 2) {
                self.impossible("user", user, "write system:serviceaccount:NAMESPACE:NAME");
            } else if spelling::is_group_name(user) {
                self.unlikely("user", user, "that is a group: move it to groups");
            }
        }
        for group in texts(&matcher.groups) {
            if group.is_empty() {
                self.impossible("group", group, NAMELESS);
            } else if has_other_parts(group, "system:serviceaccounts:", 1) {
                self.impossible("group", group, "write system:serviceaccounts:NAMESPACE, or name the account in users");
            } else if group.starts_with(SERVICE_ACCOUNT_PREFIX) {
                self.unlikely("group", group, "write system:serviceaccounts:NAMESPACE, or move it to users");
            }
        }
    }

    fn verbs(&mut self, matcher: &Matcher) {
        for verb in texts(&matcher.verbs) {
            if let Some(meant) = spelling::misspelt_verb(verb) {
                self.impossible("verb", verb, format!("write {meant}"));
                continue;
            }
            // An extension may check verbs of its own, in any case.
            if verb.is_empty() || !is_made_of(&verb.to_ascii_lowercase(), "-_:./") {
                self.impossible("verb", verb, "list each verb by itself, as in [get, list]; only * is special");
                continue;
            }
            let fix = match verb {
                _ if verb.contains('*') && verb.contains(char::is_uppercase) => "write it in lower case",
                "exec" | "attach" | "portforward" => "that is a subresource: write it in resources, as in pods/exec",
                "post" | "put" if matcher.is_about_resources() => "requests about objects have create and update",
                "create" | "update" | "list" | "watch" if !matcher.urls.is_empty() => {
                    "requests for paths have get, post and put"
                }
                _ => continue,
            };
            self.unlikely("verb", verb, fix);
        }
    }

    fn api_groups(&mut self, matcher: &Matcher, known: &Resources) {
        let own = || known.all().iter().filter(|it| !it.custom).map(|it| it.group.as_str());
        for group in texts(&matcher.api_groups).filter(|group| own().all(|own| own != *group)) {
            // A custom group has a dot in it, so a word that is nearly one of Kubernetes' own is a slip.
            let is_word = !group.contains(['.', '*']);
            let cut_short = own().find(|own| own.strip_prefix(group).is_some_and(|rest| rest.starts_with('.')));
            if matches!(group, "core" | "v1") || !is_made_of(group, "-.") {
                let fix = "write it in full, in lower case and without the version, or \"\" for the core group";
                self.impossible("API group", group, fix);
            } else if let Some(meant) = cut_short.or_else(|| closest(group, own()).filter(|_| is_word)) {
                self.impossible("API group", group, format!("write {meant}"));
            }
        }
    }

    fn resources(&mut self, matcher: &Matcher, known: &Resources) {
        let groups = literal_groups(matcher);
        // Constrained impersonation asks about accounts and nodes in this group, where none is served.
        let may_be_identity = groups.contains(&AUTHENTICATION_GROUP);
        for resource in texts(&matcher.resources) {
            let (plural, part) = resource.split_once('/').unwrap_or((resource, ""));
            match spelling::misnamed_resource(resource, &groups, known) {
                Some(meant) if meant.name == plural && may_be_identity => {}
                // A newer Kubernetes may have a type of a similar name, but hardly in the oldest groups.
                Some(meant) if meant.name != plural && (meant.is_called(plural) || !meant.group.contains('.')) => {
                    self.impossible("resource", resource, spelling::write_instead(meant));
                }
                Some(meant) if is_made_of(plural, "-") => {
                    self.unlikely("resource", resource, spelling::write_instead(meant));
                }
                // What follows `userextras/` is a key of `extra`, which may be any text.
                _ if plural.is_empty()
                    || !is_made_of(plural, "-_")
                    || resource.ends_with('/')
                    || (plural != "userextras" && !is_made_of(&part.to_ascii_lowercase(), "-_./")) =>
                {
                    let fix = "list each by itself, as PLURAL or PLURAL/SUBRESOURCE in lower case; only * is special";
                    self.impossible("resource", resource, fix);
                }
                _ => {}
            }
            let own_types = known.all().iter().filter(|it| !it.custom && (it.name == plural || plural == "*"));
            let meant = closest(part, own_types.flat_map(|it| &it.subresources).map(String::as_str));
            match meant.filter(|meant| *meant != part && !part.contains('*')) {
                Some(meant) if meant.eq_ignore_ascii_case(&part.replace('-', "")) => {
                    self.impossible("resource", resource, format!("write {plural}/{meant}"));
                }
                Some(meant) => self.unlikely("resource", resource, format!("write {plural}/{meant}")),
                None => {}
            }
        }
    }

    /// Namespaces, names and paths.
    fn places(&mut self, matcher: &Matcher, known: &Resources) {
        for namespace in texts(&matcher.namespaces).filter(|it| !it.is_empty()) {
            let is_label =
                if namespace.contains('*') { is_made_of(namespace, "-") } else { names::is_dns_label(namespace) };
            if !is_label {
                self.impossible("namespace", namespace, "list each by itself and in lower case; only * is special");
            }
        }
        for url in texts(&matcher.urls).filter(|url| !url.starts_with(['/', '*'])) {
            self.impossible("path", url, "start it with a slash");
        }
        let groups = literal_groups(matcher);
        let types_of = |plural: &str| {
            let is_meant = |it: &&Resource| groups.is_empty() || groups.contains(&it.group.as_str());
            known.all().iter().filter(|it| it.name == plural).filter(is_meant).collect::<Vec<_>>()
        };
        // Many types take nearly any text for a name. These do not, unless it is a proxy's `SCHEME:NAME:PORT`.
        let has_plain_names = |resource: &str| {
            let (plural, part) = resource.split_once('/').unwrap_or((resource, ""));
            let types = types_of(plural);
            !matches!(plural, "users" | "groups" | "events")
                && !Glob::new(part).matches("proxy")
                && !types.is_empty()
                && types.iter().all(|it| matches!(it.group.as_str(), "" | "apps" | "batch"))
        };
        if !matcher.resources.is_empty() && texts(&matcher.resources).all(has_plain_names) {
            for name in texts(&matcher.names).filter(|name| !is_made_of(name, "-.")) {
                self.impossible("name", name, "list each by itself and in lower case; only * is special");
            }
        }
        let wants_a_namespace = !matcher.namespaces.is_empty() && !matcher.namespaces.iter().any(|it| it.matches(""));
        for resource in texts(&matcher.resources).filter(|_| wants_a_namespace) {
            let plural = resource.split('/').next().unwrap_or_default();
            let types = types_of(plural);
            // These two are checked with a namespace: a Namespace with its own, and `bind` with the binding's.
            if !matches!(plural, "namespaces" | "clusterroles")
                && !types.is_empty()
                && types.iter().all(|it| !it.namespaced)
            {
                self.unlikely("cluster-scoped resource", resource, "give it a rule without namespaces");
            }
        }
    }
}

/// The matcher's API groups. Empty if it has none or one of them is a pattern.
fn literal_groups(matcher: &Matcher) -> Vec<&str> {
    let are_literal = matcher.api_groups.iter().all(Glob::is_literal);
    texts(&matcher.api_groups).filter(|_| are_literal).collect()
}

//! Reads a Policy. Any form that could mean both "everything" and "nothing" is refused.

use std::collections::HashSet;

use jiff::Timestamp;
use keelgate_document::{Field, QUOTE_THE_BANG};

use super::index::Index;
use super::{Effect, Glob, InstantError, Matcher, Policy, Rule, Seal, parse_instant, same_effect, seal, values};
use crate::conditions::{Condition, Conditions};
use crate::names;

pub(crate) fn policy(root: &Field<'_>) -> Option<Policy> {
    root.expect_keys(&["apiVersion", "kind", "metadata", "rules"]);
    let metadata = root.get("metadata");
    metadata.expect_keys(&["name", "labels", "annotations"]);
    let name_field = metadata.get("name");
    let name = name_field.required_text("name it after the chain's Webhook entry that it answers for");
    if let Some(name) = name.filter(|name| !names::is_dns_subdomain(name)) {
        name_field.refuse(format_args!("cannot be {name:?}"), names::SUBDOMAIN_FIX);
    }
    let list = root.get("rules");
    if !list.is_set() {
        // A file cut off at this point must not load as a Policy that denies nothing.
        list.refuse("is missing or null", "add rules, or write `rules: []` for a Policy that never has an opinion");
    }
    let (mut rules, mut seen) = (Vec::new(), HashSet::new());
    for item in list.items() {
        let Some(rule) = rule(&item, name.unwrap_or_default()) else { continue };
        if !seen.insert(rule.name.clone()) {
            item.get("name").refuse(format_args!("repeats {:?}", rule.name), "give each rule a name of its own");
        }
        rules.push(rule);
    }
    seal::expand(&mut rules, name?);
    Some(Policy { name: name?.to_owned(), index: Index::new(&rules), rules, location: root.location() })
}

fn rule(field: &Field<'_>, policy: &str) -> Option<Rule> {
    if !field.expect_keys(&["name", "effect", "match", "except", "when", "message", "dryRun", "seal", "expires"]) {
        return None;
    }
    let name = field
        .get("name")
        .required_text("name the rule, so that a refusal can say where it came from")
        .map(str::to_owned);
    let effect = field.get("effect").one_of(&[("Allow", Effect::Allow), ("Deny", Effect::Deny)]);
    let (match_field, except_field, when_field) = (field.get("match"), field.get("except"), field.get("when"));
    let matcher = read_matcher(&match_field);
    let except = except_field.is_set().then(|| read_matcher(&except_field));
    if except_field.node().is_some_and(|node| node.is_empty_map()) {
        except_field.refuse("is empty, which would take out every request", "name what is excepted, or remove it");
    }
    for blank in [match_field, except_field, when_field].iter().filter(|part| part.is_null()) {
        if effect == Some(Effect::Allow) {
            blank.refuse(
                "has nothing after it, which would widen an Allow",
                "fill it in, check its indentation, or remove it",
            );
        }
    }
    let (when, dry_run) = (read_when(&when_field), field.get("dryRun").boolean().unwrap_or(false));
    let message = field.get("message").text().map(|message| message.trim_end().to_owned());
    let seal = read_seal(&field.get("seal"), effect);
    let expires = read_expires(&field.get("expires"));

    let (name, effect) = (name?, effect?);
    let verb = if effect == Effect::Allow { "allowed" } else { "denied" };
    let told = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let reason = format!("{verb} by rule {name:?} of Policy {policy:?}{told}");
    let widenings = if effect == Effect::Deny { same_effect::of_deny(&matcher, except.as_ref()) } else { Vec::new() };
    Some(Rule {
        name,
        effect,
        dry_run,
        matcher,
        except,
        widenings,
        when,
        message,
        reason,
        expires,
        seal,
        closings: Vec::new(),
        closing: None,
        location: field.location(),
    })
}

fn read_seal(field: &Field<'_>, effect: Option<Effect>) -> Option<Seal> {
    // A file that is cut off after `seal:` must not load as a rule without one.
    if field.node()?.as_bool().is_some() {
        field.refuse("is not true or false", "write Strict or Admission, or remove it");
        return None;
    }
    if effect == Some(Effect::Allow) {
        field.refuse("is on an Allow, and only a Deny can be sealed", "remove it");
        return None;
    }
    field.one_of(&[("Strict", Seal::Strict), ("Admission", Seal::Admission)])
}

fn read_expires(field: &Field<'_>) -> Option<Timestamp> {
    field.node()?;
    // A file that is cut off after `expires:` must not load as a rule that lasts.
    if field.is_null() {
        field.refuse("has nothing after it", format!("{}, or remove it from a rule that lasts", InstantError::FIX));
    }
    let text = field.written()?;
    parse_instant(text)
        .map_err(|error| field.refuse(format_args!("is {text:?}, which {error}"), InstantError::FIX))
        .ok()
}

fn read_when(field: &Field<'_>) -> Conditions {
    if field.lost_a_tag() {
        field.refuse("has lost its leading `!`", QUOTE_THE_BANG);
        return Conditions::default();
    }
    field.is_set().then(|| Condition::read(field)).flatten().into_iter().collect()
}

fn read_matcher(field: &Field<'_>) -> Matcher {
    field.expect_keys(&[
        "users",
        "groups",
        "verbs",
        "apiGroups",
        "resources",
        "namespaces",
        "names",
        "nonResourceURLs",
    ]);
    let globs = |key| read_globs(&field.get(key));
    let matcher = Matcher {
        users: globs("users"),
        groups: globs("groups"),
        verbs: globs("verbs"),
        api_groups: globs("apiGroups"),
        resources: globs("resources"),
        namespaces: globs("namespaces"),
        names: globs("names"),
        urls: globs("nonResourceURLs"),
    };
    if matcher.is_about_resources() && !matcher.urls.is_empty() {
        field.refuse("names both resources and nonResourceURLs, and no request is both", "split the rule in two");
    }
    matcher
}

fn read_globs(list: &Field<'_>) -> Vec<Glob> {
    if list.node().is_some() && list.is_empty_list() {
        list.refuse(
            "is empty, which could mean everything or nothing",
            "list a value, or leave the field out to match all",
        );
    }
    if list.lost_a_tag() {
        list.warn("is read without its `!`, which YAML drops", "a list has no negation: use `except`");
    }
    let glob = |item: Field<'_>| {
        if item.is_null() {
            item.refuse("is null", "write \"\" for the core API group");
        } else if item.lost_a_tag() {
            item.refuse("starts with `!`, which YAML drops", "patterns have no negation: use `except`");
        }
        let text = item.text()?;
        if let Some((flaw, fix)) = values::stray_character(text) {
            item.refuse(format_args!("is {text:?}, which {flaw}, so no request can match it"), fix);
        }
        Some(Glob::new(text))
    };
    list.items().filter_map(glob).collect()
}

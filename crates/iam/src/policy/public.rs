//! When S3 counts a bucket's policy as public, which is what Block Public Access goes by.
//!
//! S3 treats an Allow for everyone as public, unless a condition ties one of a few keys to fixed values.

use std::net::IpAddr;

use keelgate_sets::Answer;

use super::pattern::is_like_action;
use super::resource::account_in;
use super::{Condition, Effect, Listed, Statement, is_like};

/// The keys that tie a request to an account, an organization or a network.
const NARROWING_KEYS: [&str; 19] = [
    "aws:principalaccount",
    "aws:principalarn",
    "aws:principalorgid",
    "aws:principalorgpaths",
    "aws:sourceaccount",
    "aws:sourcearn",
    "aws:sourceip",
    "aws:sourceorgid",
    "aws:sourceorgpaths",
    "aws:sourceowner",
    "aws:sourcevpc",
    "aws:sourcevpcarn",
    "aws:sourcevpce",
    "aws:userid",
    "aws:vpceaccount",
    "aws:vpceorgid",
    "aws:vpceorgpaths",
    "s3:dataaccesspointaccount",
    "s3:dataaccesspointarn",
];
/// A Deny that spares AWS's services by these still keeps the public out.
const KEYS_OF_SERVICES: [&str; 2] = ["aws:principalisawsservice", "aws:viaawsservice"];

/// Whether a statement lets in anyone at all. It is unknown if a Deny among `all` takes that back, since AWS does not
/// say whether S3 looks that far.
pub(super) fn is_public<'s>(statement: &Statement, mut all: impl Iterator<Item = &'s Statement>) -> Answer {
    let is_open = |(kind, name): &(String, String)| name == "*" || (kind == "Federated" && !name.starts_with("arn:"));
    let is_for_anyone = statement.effect == Effect::Allow
        && statement.principals.iter().any(|listed| listed.is_negated || listed.items.iter().any(is_open))
        && !statement.conditions.iter().any(narrows);
    match is_for_anyone {
        true if all.any(|deny| keeps_strangers_out(deny) && covers(deny, statement)) => Answer::Unknown,
        _ => is_for_anyone.into(),
    }
}

/// Whether a condition holds only for fixed values. The excluded operators do not count, because they also hold when a
/// request lacks the key.
fn narrows(condition: &Condition) -> bool {
    !["Not", "IfExists", "ForAllValues", "Null"].iter().any(|word| condition.operator.contains(word))
        && lists_fixed_values(condition)
}

/// Whether a statement denies everyone but those with some fixed values.
fn keeps_strangers_out(deny: &Statement) -> bool {
    let is_for_all =
        |listed: &Listed<(String, String)>| !listed.is_negated && listed.items.iter().any(|it| it.1 == "*");
    let spares_few = |it: &Condition| {
        let spares_services =
            KEYS_OF_SERVICES.contains(&it.key.to_lowercase().as_str()) && it.operator == "BoolIfExists";
        let holds_without_the_key = it.is_negated() && !it.operator.contains("ForAnyValue");
        (spares_services && it.values == ["false"]) || (holds_without_the_key && lists_fixed_values(it))
    };
    deny.effect == Effect::Deny && deny.principals.iter().any(is_for_all) && deny.conditions.iter().all(spares_few)
}

/// Whether a Deny is about every action and resource that an Allow is about.
fn covers(deny: &Statement, allow: &Statement) -> bool {
    let includes = |outer: &Listed<String>, inner: &Listed<String>, matches: fn(&str, &str) -> bool| {
        // A `?` of the outer pattern must not be taken to match a `*` of the inner one.
        let has = |item: &str| outer.items.iter().any(|it| it == item || (!it.contains('?') && matches(it, item)));
        !outer.is_negated && if inner.is_negated { has("*") } else { inner.items.iter().all(|it| has(it)) }
    };
    // A bucket's policy has a say in S3's actions alone.
    let is_like_in_s3 = |outer: &str, inner: &str| is_like_action(outer, if inner == "*" { "s3:*" } else { inner });
    includes(&deny.actions, &allow.actions, is_like_in_s3)
        && deny.resources.iter().zip(&allow.resources).any(|(outer, inner)| includes(outer, inner, is_like))
}

fn lists_fixed_values(condition: &Condition) -> bool {
    let key = condition.key.to_lowercase();
    let is_fixed = |value: &String| match key.as_str() {
        _ if value.contains("${") => false,
        "aws:sourceip" => !is_broad(value),
        _ => !(condition.has_wildcards() && leaves_owner_open(value)),
    };
    NARROWING_KEYS.contains(&key.as_str()) && condition.values.iter().all(is_fixed)
}

/// S3 counts a network as everyone's if it is broader than /8, or /32 for IPv6.
fn is_broad(network: &str) -> bool {
    let Some((address, length)) = network.split_once('/') else { return false };
    let narrowest_broad = if matches!(address.parse(), Ok(IpAddr::V6(_))) { 31 } else { 7 };
    length.parse::<u8>().is_ok_and(|length| length <= narrowest_broad)
}

/// Whether a value's wildcard lets in any owner. One that comes after an ARN's account, an organization's ID or a
/// role's ID does not.
fn leaves_owner_open(value: &str) -> bool {
    let fixed = value.split(['*', '?']).next().unwrap_or_default();
    let names_owner =
        fixed.contains('/') || account_in(value).is_some() || (fixed.starts_with("AROA") && fixed.contains(':'));
    fixed.len() < value.len() && !names_owner
}

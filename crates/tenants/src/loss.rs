//! What a service account loses when it is pointed at another role.
//!
//! A permission counts as kept only where one statement of the new role plainly covers it, and no new Deny or boundary
//! may touch it. So the list may name something that is kept after all, but leaves out nothing that is lost.

use std::collections::{BTreeMap, BTreeSet};

use keelgate_iam::account_of;
use keelgate_iam::policy::{Document, Effect, Listed, Statement, is_like};

use crate::stored::role_key;
use crate::{DesiredRole, Found, ManagedPolicy, Mechanism, Observed, StoredRole};

impl DesiredRole {
    /// The ARN of another role that its account's pods get today, and that applying this one takes from them.
    pub fn former_role<'a>(&self, observed: &'a Observed) -> Option<&'a str> {
        let name = self.account_name();
        let annotated = observed.accounts.get(&name).and_then(|account| account.role.as_deref());
        let associated = observed.associations.get(&name).map(|association| association.final_role());
        let former = match self.member.identity {
            Mechanism::PodIdentity => associated.or(annotated),
            Mechanism::Irsa if annotated == Some(&self.arn) => None,
            Mechanism::Irsa => associated.or(annotated),
        };
        // Under another spelling or path it is this same role, which pods could not assume so far.
        former.filter(|arn| role_key(arn) != role_key(&self.arn) || account_of(arn) != account_of(&self.arn))
    }

    /// The lines of a plan that say what the account loses. Empty if it keeps its role.
    pub(crate) fn losses(&self, observed: &Observed) -> Vec<String> {
        let Some(arn) = self.former_role(observed) else { return Vec::new() };
        let former = match observed.former_roles.get(arn) {
            Some(Found::Is(role)) => role,
            Some(Found::Missing) => return vec![format!("! it loses nothing: there is no role {arn}")],
            Some(Found::Unread(reason)) => return vec![format!("! it loses whatever {arn} allows: {reason}")],
            None => return Vec::new(),
        };
        let lost = self.lost_from(former, &observed.managed);
        let heading = match lost.is_empty() {
            true => format!("! it keeps all that the policies of the role {} allow", former.name),
            false => format!("! it loses these permissions of the role {}, in whole or in part", former.name),
        };
        let elsewhere = "! bucket, key and trust policies that name that role do not cover the new one".to_owned();
        [heading].into_iter().chain(lost.into_iter().map(|it| format!("    - {it}"))).chain([elsewhere]).collect()
    }

    fn lost_from(&self, former: &StoredRole, managed: &BTreeMap<String, ManagedPolicy>) -> BTreeSet<String> {
        let read = |arn: &String| match managed.get(arn) {
            Some(ManagedPolicy::Found(text)) => Document::parse(text).ok(),
            _ => None,
        };
        let inline =
            former.inline.iter().map(|(name, text)| (format!("inline policy {name}"), Document::parse(text).ok()));
        let before: Vec<_> = inline.chain(former.attached.iter().map(|arn| (arn.clone(), read(arn)))).collect();
        let old: Vec<&Statement> = before.iter().flat_map(|(_, it)| it).flat_map(|it| &it.statements).collect();

        let attached = &self.member.managed_policies;
        let inline = self.inline_policies().map(|(_, policy)| Document::from_json(policy).ok());
        let new: Vec<Statement> =
            inline.chain(attached.iter().map(read)).flatten().flat_map(|it| it.statements).collect();
        let boundary = self.member.permissions_boundary.as_ref().filter(|arn| former.boundary.as_ref() != Some(arn));
        let boundary = boundary.map(|arn| read(arn).unwrap_or_default().statements);
        let denies = new.iter().chain(boundary.iter().flatten()).filter(|it| it.effect == Effect::Deny);
        let denies: Vec<&Statement> = denies.filter(|it| !old.contains(it) || depends_on_role(it)).collect();
        let may_deny_anything = attached.iter().any(|arn| read(arn).is_none() && !former.attached.contains(arn));

        let is_kept = |piece: &Statement| {
            let allow = |all: &Vec<Statement>| all.iter().any(|it| it.effect == Effect::Allow && covers(it, piece));
            !may_deny_anything
                && !depends_on_role(piece)
                && allow(&new)
                && boundary.iter().all(allow)
                && !denies.iter().any(|deny| may_overlap(deny, piece))
        };
        let allowed = old.iter().filter(|it| it.effect == Effect::Allow).flat_map(|it| pieces(it));
        let lost = Document { statements: allowed.filter(|piece| !is_kept(piece)).collect() }.meaning();
        let is_untouched =
            |name| attached.contains(name) && denies.is_empty() && boundary.is_none() && !may_deny_anything;
        let unread = before.iter().filter(|(name, document)| document.is_none() && !is_untouched(name));
        let unread = unread.map(|(name, _)| format!("whatever {name} allows, which cannot be read"));
        lost.iter().map(ToString::to_string).chain(unread).collect()
    }
}

/// One statement for each action and resource. A Not form stays whole.
fn pieces(statement: &Statement) -> Vec<Statement> {
    let split = |listed: &Listed<String>| match listed.is_negated {
        true => vec![listed.clone()],
        false => listed.items.iter().map(|item| Listed { is_negated: false, items: vec![item.clone()] }).collect(),
    };
    let (mut all, resources) = (Vec::new(), statement.resources.as_ref().map(split).unwrap_or_default());
    let bare =
        Statement { actions: Listed { is_negated: false, items: Vec::new() }, resources: None, ..statement.clone() };
    for actions in split(&statement.actions) {
        let piece =
            |it: &Listed<String>| Statement { actions: actions.clone(), resources: Some(it.clone()), ..bare.clone() };
        all.extend(resources.iter().map(piece));
    }
    all
}

/// The same words may mean something else for another role, with its own tags and ARN.
fn depends_on_role(statement: &Statement) -> bool {
    let values = statement.conditions.iter().flat_map(|it| &it.values);
    let mut texts = statement.resources.iter().flat_map(|it| &it.items).chain(values);
    let is_of_caller = |key: &str| ["aws:principal", "aws:userid"].iter().any(|it| key.to_lowercase().starts_with(it));
    texts.any(|text| text.contains("${")) || statement.conditions.iter().any(|it| is_of_caller(&it.key))
}

fn lowered(actions: &Listed<String>) -> Listed<String> {
    Listed { is_negated: actions.is_negated, items: actions.items.iter().map(|it| it.to_lowercase()).collect() }
}

fn covers(wide: &Statement, piece: &Statement) -> bool {
    let includes = |wide: &Listed<String>, narrow: &Listed<String>| match (wide.is_negated, narrow.is_negated) {
        (false, false) => narrow.items.iter().all(|inner| wide.items.iter().any(|outer| takes_in(outer, inner))),
        (false, true) => wide.items.iter().any(|item| item == "*"),
        (true, false) => !narrow.items.iter().any(|inner| wide.items.iter().any(|outer| may_meet(outer, inner))),
        (true, true) => wide.items.iter().all(|left_out| narrow.items.contains(left_out)),
    };
    wide.conditions.iter().all(|condition| piece.conditions.contains(condition))
        && includes(&lowered(&wide.actions), &lowered(&piece.actions))
        && wide.resources.as_ref().zip(piece.resources.as_ref()).is_some_and(|(wide, narrow)| includes(wide, narrow))
}

fn may_overlap(deny: &Statement, piece: &Statement) -> bool {
    let meet = |one: &Listed<String>, other: &Listed<String>| {
        one.is_negated || other.is_negated || one.items.iter().any(|a| other.items.iter().any(|b| may_meet(a, b)))
    };
    meet(&lowered(&deny.actions), &lowered(&piece.actions))
        && deny.resources.as_ref().zip(piece.resources.as_ref()).is_none_or(|(one, other)| meet(one, other))
}

/// Whether one pattern matches all that another does. A `?` stands for one character, and so for no `*`.
fn takes_in(outer: &str, inner: &str) -> bool {
    outer == inner || (is_like(outer, inner) && !(outer.contains('?') && inner.contains('*')))
}

/// False only if two patterns surely match no text in common.
fn may_meet(one: &str, other: &str) -> bool {
    let [a, b] = [one, other].map(|text| text.split(['*', '?', '$']).next().unwrap_or_default());
    (a.starts_with(b) && (b != other || a == b)) || (b.starts_with(a) && a != one)
}

//! All that one caller may do.

use indexmap::IndexMap;
use keelgate_access::Identity;
use keelgate_access::chain::AuthorizerType;
use keelgate_sets::{Answer, Certainty, Set};

use super::who_can::{Via, means};
use crate::Login;
use crate::estate::gather::Estates;
use crate::space::{Caller, Known, NAMESPACE, Requests, Side};

/// Some requests that a caller may make, or perhaps may.
#[derive(Debug)]
pub struct Right<'m> {
    /// Yes or unknown.
    pub answer: Answer,
    /// All of these, but for the exceptions.
    pub requests: Requests,
    /// Another right may take in some of these.
    pub except: Vec<Requests>,
    /// What gives it.
    pub via: Vec<Via<'m>>,
    /// What an unknown hangs on.
    pub doubts: Vec<String>,
}

impl Right<'_> {
    /// One list from that of each alternative, in their order. A right on which they disagree is unknown.
    pub fn join(estates: &Estates, lists: Vec<Vec<Self>>) -> Vec<Self> {
        let settle = |(mut right, doubt): (Self, Option<String>)| {
            right.answer = if doubt.is_some() { Answer::Unknown } else { right.answer };
            right.doubts.extend(doubt);
            right
        };
        let key = |right: &Self| (right.requests.clone(), right.except.clone());
        estates.join(lists, key, |right| right.answer).into_iter().map(settle).collect()
    }
}

/// Who asks.
#[derive(Clone, Copy)]
pub struct Asker<'a, 'm> {
    /// The caller's complete identity.
    pub identity: &'a Identity,
    /// The login that gave the identity, if the caller is an IAM principal.
    pub login: Option<&'a Login<'m>>,
    /// Its requests go through a gateway.
    pub is_gated: bool,
}

/// The rights in one namespace and on URLs or, with none, all. Each grant has rows of its own.
pub fn rights<'m>(side: &'m Side<'m>, asker: Asker<'_, 'm>, namespace: Option<&str>) -> Vec<Right<'m>> {
    let (space, sets, login) = (side.space, &side.space.sets, asker.login);
    let known = login.map_or(Known::ALL, |login| side.caller_of(login).known);
    let caller = Caller { identity: asker.identity.clone(), known, is_gated: asker.is_gated };
    let within = namespace.map_or(Set::ALL, |it| sets.or(sets.is(NAMESPACE, it), space.urls()));
    let grants = side.grants(&caller, login);
    let raw = side.rights(&caller, grants, within);
    let all = sets.grade(raw);

    let mut parts: Vec<(Set, Option<Via>)> = vec![(side.by_chain_alone(&caller, within), None)];
    parts.extend(
        side.bindings_of(asker.identity)
            .map(|(binding, role)| (side.granted_by(binding, role), Some(Via::Binding(binding)))),
    );
    let node = side.estate.model.chain.authorizers().iter().find(|it| it.of_type() == AuthorizerType::Node);
    parts.extend([(grants.node, node.map(|it| Via::Authorizer(it))), (side.unlisted(), None)]);
    if let Some(login) = login.filter(|_| !asker.is_gated) {
        let policies = login.policies.iter().map(|it| Some(Via::AccessPolicy(it))).chain([None]);
        parts.extend(side.of_access_policies(login).into_iter().zip(policies));
    }
    let mut rows: IndexMap<_, (Vec<Via>, Vec<String>)> = IndexMap::new();
    for (granted, via) in parts {
        let (granted, sure) = (sets.grade(granted), *all.at(Certainty::Sure));
        let open = sets.minus(sets.and(*granted.at(Certainty::Speculative), *all.at(Certainty::Speculative)), sure);
        // A grant that is in doubt gets no credit for what another gives for sure.
        let credited = if via.is_some() { Certainty::Sure } else { Certainty::Doubtful };
        for (answer, set) in [(Answer::Yes, sets.and(*granted.at(credited), sure)), (Answer::Unknown, open)] {
            for (requests, except, own) in space.exact_rows(set) {
                let traced =
                    || space.example(own).map(|action| means(&side.trace(&caller, &action), false)).unwrap_or_default();
                let doubts = if answer == Answer::Yes { Vec::new() } else { space.doubts(sets.and(raw, own)) };
                let (all_via, all_doubts) = rows.entry((answer, requests, except)).or_default();
                all_via.extend(via.map_or_else(traced, |via| vec![via]));
                *all_doubts = doubts.into_iter().map(|it| it.text).collect();
            }
        }
    }
    let right = |((answer, requests, except), (via, doubts))| Right { answer, requests, except, via, doubts };
    let mut rights: Vec<Right> = rows.into_iter().map(right).collect();
    rights.sort_by(|a, b| (a.answer.display_order(), &a.requests).cmp(&(b.answer.display_order(), &b.requests)));
    rights
}

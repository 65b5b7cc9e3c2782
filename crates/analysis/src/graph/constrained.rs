//! Constrained impersonation, as the source of Kubernetes 1.35 to 1.37 has it. No test has run it on a server.
//!
//! It takes two rights: `impersonate:MODE` on the identity, and `impersonate-on:MODE:VERB` on each request that is
//! made as it. The requests that the second allows are called the mask.

use keelgate_access::{
    AUTHENTICATION_GROUP, KubernetesVersion, NODE_PREFIX, REQUEST_VERBS, STREAMS, VERBS_WITHOUT_URL, groups,
};
use keelgate_sets::{Certainty, Pattern, Set};

use super::Graph;
use super::identity_choice::IdentityChoice;
use super::node::{How, NewEdge, Node};
use super::ways::CHANGE;
use crate::space::{Choices, GROUP, NAME, NAMESPACE, RESOURCE, VERB};

const USERS: &str = "user-info";
const ACCOUNTS: &str = "serviceaccount";
const MODES: [&str; 4] = [USERS, ACCOUNTS, "arbitrary-node", "associated-node"];

impl Graph<'_> {
    /// The edges by which these rights impersonate someone under constraints, where that goes beyond `plain`
    /// impersonation.
    pub(super) fn constrained_edges(&self, rights: Set, certainty: Certainty, plain: &IdentityChoice) -> Vec<NewEdge> {
        let (sets, mut onward) = (self.sets, Vec::new());
        if self.estate.model.version.is_some_and(|it| it < KubernetesVersion::CONSTRAINED_IMPERSONATION_GATED) {
            return onward;
        }
        for mode in MODES.into_iter().filter(|mode| sets.meet(rights, sets.is(VERB, &format!("impersonate:{mode}")))) {
            let Some(mask) = self.mask(rights, mode) else { continue };
            let choice = self.identities(rights, mode);
            let (exact, wide) = ((choice, mask), (self.by_wildcard(choice, rights, mode), self.with_creates(mask)));
            // The modes for nodes are taken to give every node, which is more than they may.
            let is_settled = self.has_constrained_impersonation() && [USERS, ACCOUNTS].contains(&mode);
            let settled = is_settled.then_some((exact, certainty));
            let doubtful = (!is_settled || wide != exact).then_some((wide, certainty.max(Certainty::Doubtful)));
            for ((choice, mask), certainty) in settled.into_iter().chain(doubtful) {
                if self.goes_beyond(&choice, plain) {
                    onward.push(NewEdge { to: Node::Masked(choice, mask), certainty, how: How::Constrained });
                }
            }
        }
        onward
    }

    /// Why a step of this certainty, whose requests are allowed, may still not be open.
    pub(super) fn doubt_of_constrained(&self, certainty: Certainty) -> Option<String> {
        let doubt = match self.estate.model.version {
            None => "constrained impersonation is on by default only from Kubernetes 1.36: pass --kubernetes-version",
            Some(_) if !self.has_constrained_impersonation() => {
                "constrained impersonation is on by default only from Kubernetes 1.36"
            }
            Some(_) if certainty == Certainty::Sure => return None,
            Some(_) => "the grants of constrained impersonation may not cover this identity, or the requests after it",
        };
        Some(doubt.to_owned())
    }

    fn has_constrained_impersonation(&self) -> bool {
        self.estate.model.version.is_some_and(|it| it >= KubernetesVersion::CONSTRAINED_IMPERSONATION)
    }

    fn identities(&self, rights: Set, mode: &str) -> IdentityChoice {
        let (sets, verb) = (self.sets, format!("impersonate:{mode}"));
        let IdentityChoice { choices, accounts } = self.impersonable(rights, &verb, AUTHENTICATION_GROUP);
        let kubelets = sets.matching(NAME, &Pattern::prefix(NODE_PREFIX));
        let choices = match mode {
            ACCOUNTS => return IdentityChoice { choices: Choices::default(), accounts },
            USERS => Choices {
                users: sets.minus(choices.users, kubelets),
                groups: sets.minus(choices.groups, sets.is(NAME, groups::MASTERS)),
                ..choices
            },
            _ => {
                let nodes =
                    sets.and(self.space.requests(&[&verb], AUTHENTICATION_GROUP, "nodes"), sets.is(NAMESPACE, ""));
                let users = sets.and(sets.meet(rights, nodes).into(), kubelets);
                Choices { users, groups: sets.is(NAME, groups::NODES), extras: Set::EMPTY }
            }
        };
        IdentityChoice { choices, accounts: Set::EMPTY }
    }

    /// For four or more groups or extras, the server first asks about the name `*`, and takes a yes for all of them.
    /// So here a role's `resourceNames: ["*"]` is a wildcard after all.
    fn by_wildcard(&self, choice: IdentityChoice, rights: Set, mode: &str) -> IdentityChoice {
        let (sets, IdentityChoice { mut choices, accounts }) = (self.sets, choice);
        let has_all = |resource| {
            let asked = self.space.requests(&["impersonate:user-info"], AUTHENTICATION_GROUP, resource);
            mode == USERS && sets.meet(rights, sets.and(asked, self.space.place("", "*")))
        };
        if has_all("groups") {
            choices.groups = sets.not(sets.among(NAME, ["", groups::MASTERS]));
        }
        if has_all("userextras/*") {
            choices.extras = sets.among(NAME, self.space.extra_keys());
        }
        IdentityChoice { choices, accounts }
    }

    /// None if no request may be made in this mode.
    fn mask(&self, rights: Set, mode: &str) -> Option<Set> {
        let sets = self.sets;
        let of_verb = |verb: &&str| {
            sets.and(sets.is(VERB, verb), sets.fix(rights, VERB, &format!("impersonate-on:{mode}:{verb}")))
        };
        let mask = sets.any(REQUEST_VERBS.iter().chain(&["post", "put"]).map(of_verb));
        // Verbs such as `bind` are checked separately, and for the impersonated user alone, so the mask does not limit
        // them.
        let on_the_side = sets.among(VERB, VERBS_WITHOUT_URL.into_iter().filter(|verb| *verb != "impersonate"));
        (mask != Set::EMPTY).then(|| sets.or(mask, on_the_side))
    }

    /// Adds the `create` requests that the server checks separately, for the impersonated user alone: for a WebSocket's
    /// GET, and for a patch or update that creates its object.
    fn with_creates(&self, mask: Set) -> Set {
        let sets = self.sets;
        let streams = sets.all([sets.is(GROUP, ""), sets.among(RESOURCE, STREAMS), sets.fix(mask, VERB, "get")]);
        let applied = sets.minus(sets.any(CHANGE.map(|verb| sets.fix(mask, VERB, verb))), sets.is(NAME, ""));
        sets.or(mask, sets.all([self.space.objects(), sets.is(VERB, "create"), sets.or(streams, applied)]))
    }

    fn goes_beyond(&self, IdentityChoice { choices, accounts }: &IdentityChoice, plain: &IdentityChoice) -> bool {
        // Groups and extras can be had only together with a user.
        let with_user = |names| if choices.users == Set::EMPTY { Set::EMPTY } else { names };
        let pairs = [
            (plain.choices.users, choices.users),
            (plain.accounts, *accounts),
            (plain.choices.groups, with_user(choices.groups)),
            (plain.choices.extras, with_user(choices.extras)),
        ];
        pairs.into_iter().any(|(plain, own)| !self.sets.includes(plain, own))
    }
}

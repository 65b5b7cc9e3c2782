//! How two matchers, or two rules, stand to each other, as far as their patterns show.

use super::Rule;
use super::glob::Glob;
use super::matcher::Matcher;

impl Rule {
    /// True only if it applies to every request that `other` does, with the same effect and for as long.
    pub fn includes(&self, other: &Self) -> bool {
        let is_closed = |theirs: &Self| {
            let is_for_gateway = |it: &Self| it.closing.as_ref().is_some_and(|it| it.is_for_gateway);
            self.closings.iter().any(|own| own.includes(theirs) && is_for_gateway(own) <= is_for_gateway(theirs))
        };
        self.includes_but_for_when(other) && self.when.are_among(&other.when) && other.closings.iter().all(is_closed)
    }

    /// The same, provided that its `when` holds wherever that of `other` does.
    pub fn includes_but_for_when(&self, other: &Self) -> bool {
        let spares_no_more = match (&self.except, &other.except) {
            (None, _) => true,
            (Some(_), None) => false,
            // Whether an exception for a verb also spares WebSocket streams depends on how both parts are written, so
            // only identical rules are compared.
            (Some(own), Some(others)) if !own.verbs.is_empty() => own == others && self.matcher == other.matcher,
            (Some(own), Some(others)) => others.includes(own),
        };
        self.effect == other.effect
            && self.lasts_as_long_as(other)
            && self.matcher.includes(&other.matcher)
            && spares_no_more
            // A condition that reads the verb is evaluated again for each widening, and those depend on the matcher.
            && (!self.when.may_read_verb() || self.matcher == other.matcher)
            && (self.takes_anonymous() || !other.takes_anonymous())
    }

    /// False only if no request can be matched by both.
    pub fn may_share_requests_with(&self, other: &Self) -> bool {
        self.matchers().any(|own| other.matchers().any(|others| own.may_share_requests_with(others)))
    }

    /// The same, whoever asks.
    pub(super) fn may_share_objects_with(&self, other: &Self) -> bool {
        let of_anyone = Matcher { users: Vec::new(), groups: Vec::new(), ..other.matcher.clone() };
        self.matchers().any(|own| own.may_share_requests_with(&of_anyone))
    }
}

impl Matcher {
    fn fields(&self) -> [&[Glob]; 8] {
        let Self { users, groups, verbs, api_groups, resources, namespaces, names, urls } = self;
        [groups, users, verbs, api_groups, resources, namespaces, names, urls]
    }

    /// True only if everything within `other` is within this one.
    pub fn includes(&self, other: &Self) -> bool {
        // A pattern that matches another's text, `*` and all, matches all that the other does.
        let within = |outer: &[Glob], inner: &Glob| outer.iter().any(|outer| outer.matches(inner.as_str()));
        let same_kind = (!self.is_about_resources() || other.is_about_resources())
            && (self.urls.is_empty() || !other.urls.is_empty());
        // `namespaces: ["*"]` does not contain cluster-scoped objects, as a field left out does.
        let same_scope = self.namespaces.is_empty() || !other.namespaces.is_empty();
        // Nor does `groups: ["*"]` contain a caller who is in no group.
        let same_callers = self.groups.is_empty() || !other.groups.is_empty();
        same_kind
            && same_scope
            && same_callers
            && self.fields().into_iter().zip(other.fields()).all(|(outer, inner)| {
                // A rule is mostly compared with its own widenings, and a long list must not be matched pair by pair.
                outer == inner
                    || outer.is_empty()
                    || outer.iter().any(Glob::is_everything)
                    || (!inner.is_empty() && inner.iter().all(|inner| within(outer, inner)))
            })
    }

    /// False only if no request can be within both.
    fn may_share_requests_with(&self, other: &Self) -> bool {
        let may_meet =
            |a: &Glob, b: &Glob| a.matches(b.as_str()) || b.matches(a.as_str()) || (!a.is_literal() && !b.is_literal());
        let differ_in_kind = |a: &Self, b: &Self| a.is_about_resources() && !b.urls.is_empty();
        // One user can be in any two groups.
        let mut pairs = self.fields().into_iter().zip(other.fields()).skip(1);
        !differ_in_kind(self, other)
            && !differ_in_kind(other, self)
            && pairs.all(|(a, b)| a.is_empty() || b.is_empty() || a.iter().any(|a| b.iter().any(|b| may_meet(a, b))))
    }
}

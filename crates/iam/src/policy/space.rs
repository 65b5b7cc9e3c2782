//! All that some policies allow, as a set of requests. [`Surroundings::evaluate`] decides one of them, and is the judge.

use keelgate_sets::{Answer, Axis, Family, Pattern, Set, Sets};

use super::context::{Context, Fact};
use super::decision::{Decision, Logic, PrincipalMatch, Requester, Surroundings};
use super::evaluate::{Cause, Evaluation, NamedPolicy, Permissions, Question};
use super::pattern::FilledPattern;
use super::resource::{Resource, ResourcePolicy, account_in, part};
use super::{Condition, Effect, Listed, Statement, fixed};

/// The action, in lower case.
pub const ACTION: Axis = Axis(10);
/// The resource's ARN or, in a trust policy, the principal after its type, such as `AWS arn:aws:iam::111122223333:root`.
pub const TARGET: Axis = Axis(11);
/// The `s3:prefix` of a listing.
pub const PREFIX: Axis = Axis(12);

/// The text of a condition key that a request does not have.
const ABSENT: &str = "\0";
const LISTING_ACTIONS: [&str; 2] = ["s3:listbucket", "s3:listbucketversions"];
const PREFIX_KEY: &str = "s3:prefix";

/// A set of resources.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Objects {
    /// The S3 objects whose keys start with a prefix. For a listing, their names.
    Prefix {
        /// The bucket's ARN.
        bucket: String,
        /// Plain text.
        prefix: String,
    },
    /// Those whose ARN matches a pattern with `*` and `?`.
    Like(String),
}

impl Objects {
    /// The requests that do `action` to one of them.
    pub fn requests(&self, sets: &Sets, action: &str) -> Set {
        let action = action.to_lowercase();
        let under = |start: String, prefix: &str| {
            // No key is empty.
            let rest = Pattern::wildcard(if prefix.is_empty() { "?*" } else { "*" });
            Pattern::literal(&(start + prefix)).then(&rest)
        };
        let objects = match self {
            Self::Prefix { bucket, prefix } if LISTING_ACTIONS.contains(&action.as_str()) => {
                // A listing of any shorter prefix shows the same keys, and so does one that gives none.
                let shorter = prefix.char_indices().filter_map(|(end, _)| prefix.get(..end)).chain([ABSENT]);
                let prefixes = shorter.map(Pattern::literal).chain([Pattern::prefix(prefix)]);
                sets.and(sets.is(TARGET, bucket), sets.one_of(PREFIX, prefixes))
            }
            Self::Prefix { bucket, prefix } => sets.matching(TARGET, &under(format!("{bucket}/"), prefix)),
            Self::Like(pattern) => sets.matching(TARGET, &Pattern::wildcard(pattern)),
        };
        sets.and(sets.is(ACTION, &action), objects)
    }
}

impl Permissions {
    /// The requests that these policies and their boundary allow. What `context` does not settle is left to flags.
    pub fn allowed(&self, sets: &Sets, context: &Context) -> Set {
        let both = |policies| [Effect::Allow, Effect::Deny].map(|effect| effects(sets, policies, context, effect));
        let [allows, denies] = both(&self.policies);
        let [within, beyond] = match &self.boundary {
            Some(boundary) => both(std::slice::from_ref(boundary)),
            None => [Set::ALL, Set::EMPTY],
        };
        sets.minus(sets.and(allows, within), sets.or(denies, beyond))
    }
}

impl Surroundings {
    /// The requests that a caller may make. What `context` does not settle is left to flags.
    ///
    /// It is exact for the resources that were read, for those that are `asked` about, and for other accounts'
    /// resources and KMS keys that the caller's policies name. Any other is taken to be an ordinary one of its own account.
    pub fn allowed(&self, sets: &Sets, requester: Requester<'_>, context: &Context, asked: &[Resource]) -> Set {
        let on = |resource: &Resource, region: Set| {
            let decision = Decision { surroundings: self, requester, resource, context };
            decision.decide(&AllRequests { sets, requester, context: &decision.full_context(), region })
        };
        let has_policies = !requester.permissions.policies.is_empty();
        let mut allowed = if has_policies { on(&Resource::unread(""), Set::ALL) } else { Set::EMPTY };
        let (of_own, named) = (
            sets.possibly(effects(sets, &requester.permissions.policies, context, Effect::Allow)),
            singled_out(requester),
        );
        // A report asks about every bucket, and an unread one gives nothing that the caller's own policies do not.
        let starts = if asked.len() > 1 { starts_of_allows(requester.permissions) } else { vec![""] };
        let is_near = |it: &&Resource| {
            starts.iter().any(|start| start.starts_with(&it.arn) || it.arn.starts_with(start))
                || it.arn.contains(['*', '?'])
        };
        // More specific resources come later, and replace the result for the requests that they cover.
        for unread in named
            .iter()
            .chain(asked.iter().filter(is_near))
            .filter(|it| has_policies || (it.arn == "*" && account_in(requester.arn).is_some()))
        {
            let region = sets.one_of(TARGET, unread.arns());
            let free = if unread.arn == "*" {
                sets.among(ACTION, fixed::NEED_NO_PERMISSION.map(str::to_lowercase))
            } else {
                Set::EMPTY
            };
            allowed = if unread.arn == "*" {
                sets.or(allowed, free)
            } else {
                sets.choose(region, on(unread, region), allowed)
            };
        }
        let known = self.within_reach(sets, requester, of_own);
        let (regions, parts): (Vec<Set>, Vec<Set>) =
            known.into_iter().map(|(it, region)| (region, sets.and(on(it, region), region))).unzip();
        sets.or(sets.minus(allowed, sets.any(regions)), sets.any(parts))
    }

    /// The resources that were read and that a caller may get at, each with its requests. `of_own` is what the caller's
    /// policies allow. There may be thousands of each, so texts are compared first, which is far quicker than sets.
    fn within_reach(&self, sets: &Sets, requester: Requester<'_>, of_own: Set) -> Vec<(&Resource, Set)> {
        let region = |resource: &Resource| sets.one_of(TARGET, resource.arns());
        let starts = starts_of_allows(requester.permissions);
        let is_near = |arn: &str| starts.iter().any(|start| start.starts_with(arn) || arn.starts_with(start));
        let exact = || self.resources.values().filter(|it| !it.arn.starts_with("arn:*"));
        let is_reached =
            |it: &&Resource| may_grant(it, requester) || (is_near(&it.arn) && sets.meet(of_own, region(it)));
        let mut found: Vec<(&Resource, Set)> = exact().filter(is_reached).map(|it| (it, region(it))).collect();
        let mut taken = None;
        for resource in self.with_wildcards() {
            let taken = taken.get_or_insert_with(|| sets.any(exact().map(region)));
            let own = sets.minus(region(resource), *taken);
            *taken = sets.or(*taken, own);
            found.extend((may_grant(resource, requester) || sets.meet(of_own, own)).then_some((resource, own)));
        }
        found
    }

    /// Puts the most certain of the `wanted` requests, of those that are `allowed`, to [`Self::evaluate`].
    pub fn reach(
        &self,
        sets: &Sets,
        requester: Requester<'_>,
        context: &Context,
        [allowed, wanted]: [Set; 2],
    ) -> Option<Evaluation> {
        let example = sets.grade(allowed).0.into_iter().find_map(|allowed| sets.witness(sets.and(allowed, wanted)))?;
        let action = example.text(ACTION);
        let context = &match example.text(PREFIX) {
            prefix if prefix != ABSENT && LISTING_ACTIONS.contains(&action) => context.clone().with(PREFIX_KEY, prefix),
            _ => context.clone().without(PREFIX_KEY),
        };
        let is_free = fixed::NEED_NO_PERMISSION.iter().any(|it| it.eq_ignore_ascii_case(action));
        let question = Question { action, resource: if is_free { "*" } else { example.text(TARGET) }, context };
        // An example of a pattern of buckets is no bucket that anyone has named.
        let is_made_up = self.resource_of(question.resource).is_none()
            && sets.literals(sets.and(allowed, wanted), TARGET).is_none()
            && self.is_any_bucket(sets, wanted);
        Some(if is_made_up {
            self.evaluate_on(requester, question, &Resource::unread(""))
        } else {
            self.evaluate(requester, question)
        })
    }

    fn is_any_bucket(&self, sets: &Sets, wanted: Set) -> bool {
        let is_open = |text: &String| {
            text.split('/').next().is_some_and(|start| start.contains(['*', '?']))
                && (text == "*" || part(text, 2) == "s3")
        };
        !self.with_all_buckets.is_empty() && sets.cover(wanted).iter().any(|row| row.texts(TARGET).iter().any(is_open))
    }
}

/// What the ARN of each resource that these policies allow starts with.
fn starts_of_allows(permissions: &Permissions) -> Vec<&str> {
    let mut starts = Vec::new();
    for policy in &permissions.policies {
        let Some(document) = &policy.document else { return vec![""] };
        for statement in document.statements.iter().filter(|it| it.effect == Effect::Allow) {
            let Some(listed) = statement.resources.as_ref().filter(|it| !it.is_negated) else { return vec![""] };
            // An ARN with parts left out stands for more than its text.
            let whole = listed.items.iter().map(|arn| if arn.split(':').count() < 6 { "" } else { arn.as_str() });
            starts.extend(whole.filter_map(|arn| arn.split(['*', '?', '$']).next()));
        }
    }
    starts
}

/// Whether a resource's policy may let in a caller whose own policies do not. To name the account of a user or a role
/// is not enough for that.
fn may_grant(resource: &Resource, requester: Requester<'_>) -> bool {
    let is_unread = matches!(&resource.policy, ResourcePolicy::Is(policy) if policy.document.is_none());
    let has_policies = requester.arn.contains('/');
    let is_near = |name: &String| name == requester.arn || name == "*" || name.contains(":sts:");
    let grants = |statement: &Statement| {
        let mut listed = statement.principals.iter();
        statement.effect == Effect::Allow
            && (!has_policies || listed.any(|it| it.is_negated || it.items.iter().any(|(_, name)| is_near(name))))
            && statement.names(requester, PrincipalMatch::ItsAccount) != Answer::No
    };
    is_unread || resource.statements().any(grants)
}

/// The KMS keys and other accounts' resources that a caller's Allows name. The caller's own policies are not enough for
/// those, so each is evaluated separately.
fn singled_out(requester: Requester<'_>) -> Vec<Resource> {
    let documents = requester.permissions.policies.iter().filter_map(|it| it.document.as_ref());
    let allows = || documents.clone().flat_map(|it| &it.statements).filter(|it| it.effect == Effect::Allow);
    let names_kms = allows()
        .any(|it| !it.actions.is_negated && it.actions.items.iter().any(|it| it.to_lowercase().starts_with("kms:")));
    let keys = names_kms.then(|| format!("arn:{}:kms:*", part(requester.arn, 1)));
    let listed = allows().filter_map(|it| it.resources.as_ref().filter(|it| !it.is_negated)).flat_map(|it| &it.items);
    // Whether a role can be assumed is a step of its own.
    let is_foreign =
        |arn: &&String| account_in(arn).is_some_and(|it| Some(it) != account_in(requester.arn)) && !arn.contains("${");
    let arns: std::collections::BTreeSet<&String> =
        listed.filter(|arn| is_foreign(arn) || (part(arn, 2) == "kms" && !arn.contains("${"))).collect();
    keys.iter().chain(arns).map(|arn| Resource::unread(arn)).collect()
}

/// The [`Logic`] that evaluates all requests at once, as a set. The result needs to be right only within `region`.
struct AllRequests<'a> {
    sets: &'a Sets,
    requester: Requester<'a>,
    context: &'a Context,
    region: Set,
}

impl AllRequests<'_> {
    fn effects(&self, policies: &[&NamedPolicy], naming: PrincipalMatch, effect: Effect) -> Set {
        let sets = self.sets;
        let of_statement = |statement: &Statement| match statement.names(self.requester, naming) {
            Answer::No => Set::EMPTY,
            named => {
                let named =
                    of_answer(sets, named, || format!("{:?} takes in {}", statement.principals, self.requester.arn));
                sets.and(sets.and(statement.on_resources(sets, self.context), self.region), named)
            }
        };
        sets.any(policies.iter().map(|policy| of_policy(sets, policy, effect, of_statement)))
    }

    fn actions(&self, actions: &[&str]) -> Set {
        self.sets.one_of(ACTION, actions.iter().map(|it| Pattern::wildcard(&it.to_lowercase())))
    }
}

impl Logic for AllRequests<'_> {
    type Value = Set;

    fn allows(&self, policies: &[&NamedPolicy], naming: PrincipalMatch, _: &dyn Fn() -> Cause) -> Set {
        self.effects(policies, naming, Effect::Allow)
    }

    fn spares(&self, policies: &[&NamedPolicy], naming: PrincipalMatch) -> Set {
        self.sets.not(self.effects(policies, naming, Effect::Deny))
    }

    fn fact(&self, answer: Answer, reason: &dyn Fn() -> String) -> Set {
        of_answer(self.sets, answer, reason)
    }

    fn for_actions(&self, actions: &[&str], value: Set) -> Set {
        self.sets.choose(self.actions(actions), value, Set::ALL)
    }

    fn but_for_actions(&self, actions: &[&str], value: Set) -> Set {
        self.sets.or(self.actions(actions), value)
    }

    fn and(&self, a: Set, b: Set) -> Set {
        self.sets.and(a, b)
    }

    fn or(&self, a: Set, b: Set) -> Set {
        self.sets.or(a, b)
    }
}

impl NamedPolicy {
    /// The calls that this trust policy allows, by action and principal.
    pub fn trusted(&self, sets: &Sets) -> Set {
        let [allows, denies] =
            [Effect::Allow, Effect::Deny].map(|it| effects(sets, std::slice::from_ref(self), &Context::default(), it));
        sets.minus(allows, denies)
    }
}

/// What the policies allow, or what they deny.
fn effects(sets: &Sets, policies: &[NamedPolicy], context: &Context, effect: Effect) -> Set {
    sets.any(policies.iter().map(|policy| of_policy(sets, policy, effect, |it| it.requests(sets, context))))
}

/// A policy that was not read may do either to anything.
fn of_policy(sets: &Sets, policy: &NamedPolicy, effect: Effect, of_statement: impl Fn(&Statement) -> Set) -> Set {
    match &policy.document {
        Some(document) => sets.any(document.statements.iter().filter(|it| it.effect == effect).map(of_statement)),
        None => {
            sets.flagged(sets.flag(if effect == Effect::Allow { Family::Guess } else { Family::Doubt }, &policy.name))
        }
    }
}

fn listed<T>(sets: &Sets, listed: &Listed<T>, item: impl Fn(&T) -> Set) -> Set {
    let any = sets.any(listed.items.iter().map(item));
    if listed.is_negated { sets.not(any) } else { any }
}

/// An answer as a set: all requests for a yes, none for a no, and the flag of this name for an unknown.
fn of_answer(sets: &Sets, answer: Answer, name: impl FnOnce() -> String) -> Set {
    match answer {
        Answer::Unknown => sets.flagged(sets.flag(Family::Doubt, &name())),
        known => Set::from(known == Answer::Yes),
    }
}

impl Statement {
    /// The requests that it applies to, whoever makes them.
    fn on_resources(&self, sets: &Sets, context: &Context) -> Set {
        let resource = |text: &String| {
            let pattern = FilledPattern::of_resource(text, self, context);
            sets.and(sets.matching(TARGET, &pattern.texts()), of_answer(sets, pattern.certainty, || text.clone()))
        };
        self.on(self.resources.as_ref().map_or(Set::EMPTY, |all| listed(sets, all, resource)), sets, context)
    }

    /// The requests that it applies to. In a trust policy their targets are the principals.
    pub fn requests(&self, sets: &Sets, context: &Context) -> Set {
        let principal = |(kind, name): &(String, String)| match (kind.as_str(), name.as_str()) {
            ("*", _) => Set::ALL,
            (_, "*") => sets.matching(TARGET, &Pattern::prefix(&format!("{kind} "))),
            ("AWS", id) if crate::is_account_id(id) => sets.is(TARGET, &format!("AWS arn:aws:iam::{id}:root")),
            _ => sets.is(TARGET, &format!("{kind} {name}")),
        };
        match &self.principals {
            Some(principals) => self.on(listed(sets, principals, principal), sets, context),
            None => self.on_resources(sets, context),
        }
    }

    fn on(&self, targets: Set, sets: &Sets, context: &Context) -> Set {
        let actions = listed(sets, &self.actions, |it| sets.matching(ACTION, &Pattern::wildcard(&it.to_lowercase())));
        let conditions =
            sets.all(self.conditions.iter().map(|condition| self.requests_meeting(condition, sets, context)));
        sets.and(actions, sets.and(targets, conditions))
    }

    fn requests_meeting(&self, condition: &Condition, sets: &Sets, context: &Context) -> Set {
        let key = condition.key.to_lowercase();
        let within = |context: &Context| {
            of_answer(sets, condition.holds(self, context), || {
                // Conditions with the same name share a flag. Every variable of unknown value is filled in as `*`, so
                // the name then needs the text as written, or conditions on different variables would cancel out.
                let filled = |value: &String| {
                    let pattern = FilledPattern::filled(value, true, self, context);
                    format!("{pattern:?} {:?}", (pattern.certainty == Answer::Unknown).then_some(value))
                };
                let values: std::collections::BTreeSet<String> = condition.values.iter().map(filled).collect();
                format!("{key} {} {values:?} {:?}", condition.operator, context.get(&key))
            })
        };
        // A key under `ForAllValues` or `ForAnyValue` may have several values, which one text cannot stand for.
        let is_one_text =
            context.get(&key) == Fact::Unknown && (key == PREFIX_KEY || !condition.operator.contains(':'));
        let Some((texts, is_negated)) = condition.listed_texts(self, context).filter(|_| is_one_text) else {
            return within(context);
        };
        let axis = if key == PREFIX_KEY { PREFIX } else { sets.named_axis(&key) };
        let (listed, absent) = (sets.one_of(axis, texts), within(&context.clone().without(&key)));
        let present = if is_negated { sets.not(listed) } else { listed };
        let present = sets.choose(sets.is(axis, ""), within(&context.clone().with(&key, "")), present);
        let any = sets.choose(sets.is(axis, ABSENT), absent, present);
        if axis == PREFIX { sets.choose(sets.among(ACTION, LISTING_ACTIONS), any, absent) } else { any }
    }
}

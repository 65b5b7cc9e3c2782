//! An IAM principal as a path has made it: with the context of its session, and with the changes made to it on the way.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use keelgate_access::rbac::ObjectName;
use keelgate_iam::account_of;
use keelgate_iam::policy::space::{ACTION, TARGET};
use keelgate_iam::policy::{
    ANONYMOUS, Cause, Context, Document, Effect, Evaluation, Listed, NamedPolicy, Permissions, Question, Requester,
    Resource, ResourcePolicy, STRANGER, Statement, Surroundings, is_like,
};
use keelgate_sets::{Answer, Certainty, Graded, Pattern, Set, Sets};

use super::rewrite::Rewrite;
use super::{AwsIndex, PrincipalId, most_certain, origin};
use crate::estate::cloud::{Cloud, Principal};
use crate::space::{Evidence, Proof};

pub(super) const TAG: &str = "aws:principaltag/";
/// The session tags that Pod Identity sets, and whose values the inputs may not tell.
const OF_THE_POD: [&str; 4] = ["kubernetes-pod-name", "kubernetes-pod-uid", "eks-cluster-arn", "eks-cluster-name"];
pub(super) const PRINCIPAL_ARN: &str = "aws:principalarn";
const USER_ID: &str = "aws:userid";

/// One session of an IAM principal. The default stands for any session of the unchanged principal.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(in crate::graph) struct Session {
    /// Condition keys in lower case, with their values.
    pub(super) facts: Vec<(String, String)>,
    pub(super) tags: Tags,
    /// The index of the Pod Identity association whose session policy limits it.
    pub(super) narrowed_by: Option<usize>,
    /// The service account whose pod holds the credentials.
    pub(super) pod: Option<ObjectName>,
    pub(super) changes: Changes,
}

/// Which tags a session has besides its role's and those among its facts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Tags {
    /// Whatever the role's trust policy lets anyone pass.
    #[default]
    Any,
    None,
    /// Those that Pod Identity sets.
    OfPod,
}

/// What was done to a principal so that it may do more.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Changes {
    /// It has a policy that allows everything.
    pub(super) has_all: bool,
    /// The ARNs of the managed policies that were attached, of the groups that were joined, and of the policies that
    /// were switched to another version.
    pub(super) added: BTreeSet<String>,
    /// The policies whose Denies are gone.
    pub(super) undenied: BTreeSet<String>,
    /// Set if its boundary was changed: to the managed policy with this ARN, or to none.
    pub(super) boundary: Option<Option<String>>,
    pub(super) is_retagged: bool,
    /// The resource whose policy or tags it has changed, followed by that resource's KMS key if that was changed too.
    pub(super) rewritten: Vec<(String, Rewrite)>,
    /// The session that creates or changes its EKS access entry.
    pub(super) entry_by: Option<(PrincipalId, Rc<Session>)>,
}

impl Changes {
    /// Whether it has shared a resource with another account, and now makes its calls from there.
    pub(super) fn is_shared(&self) -> bool {
        self.rewritten.iter().any(|(_, it)| *it == Rewrite::Shared)
    }
}

/// The condition keys and principals that the estate's policies refer to. Sessions that differ only in what no policy
/// looks at can share a node, which keeps the graph small.
#[derive(Default)]
pub(super) struct Mentioned {
    keys: HashSet<String>,
    pub(super) has_tags: bool,
    pub(super) has_resource_tags: bool,
    /// The patterns that `aws:PrincipalArn` is tested against. Unlike a `Principal` element, such a test also matches a
    /// principal that is created under the name later.
    pub(super) arn_patterns: BTreeSet<String>,
    /// The values that `aws:userid` is tested against and that tell a role's sessions apart.
    picky_user_ids: Vec<String>,
    /// Patterns for the principals that are singled out by a resource policy, a control policy or another account's
    /// trust policy.
    pub(super) principals: BTreeSet<String>,
}

impl Mentioned {
    pub(super) fn new(cloud: &Cloud) -> Self {
        let (mut all, mut seen) = (Self::default(), HashSet::new());
        let own =
            cloud.principals.values().flat_map(|it| it.permissions.policies.iter().chain(&it.permissions.boundary));
        let own = own
            .chain(cloud.directory.groups.values().flatten())
            .chain(cloud.pod_identities.iter().flat_map(|it| &it.session_policy));
        let own = own.filter_map(|it| it.document.as_ref()).chain(cloud.directory.managed.values());
        own.filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.statements).for_each(|it| all.add_keys(it));

        let of_organization =
            cloud.surroundings.organization.policies.values().filter_map(|it| it.policy.document.as_ref());
        for statement in of_organization
            .flat_map(|it| &it.statements)
            .chain(cloud.surroundings.resources.values().flat_map(Resource::statements))
        {
            all.add_keys(statement);
            all.add_principals(statement, "");
        }
        for role in cloud.principals.values() {
            let statements = role.trust.iter().flat_map(NamedPolicy::statements);
            for statement in statements.filter(|it| {
                it.principals.iter().flat_map(|it| &it.items).any(|(kind, _)| kind == "AWS" || kind == "*")
            }) {
                all.add_keys(statement);
                all.add_principals(statement, account_of(&role.arn));
            }
        }
        all.has_tags = all.keys.iter().any(|key| key.starts_with(TAG));
        all.has_resource_tags = all.keys.iter().any(|key| key.contains(":resourcetag/"));
        all
    }

    fn add_keys(&mut self, statement: &Statement) {
        let texts = statement
            .conditions
            .iter()
            .flat_map(|it| &it.values)
            .chain(statement.resources.iter().flat_map(|it| &it.items));
        for variable in texts.flat_map(|text| text.split("${").skip(1)).filter_map(|it| it.split(['}', ',']).next()) {
            self.picky_user_ids.extend(variable.eq_ignore_ascii_case(USER_ID).then(|| "*:".to_owned()));
            self.keys.insert(variable.trim().to_lowercase());
        }
        for condition in &statement.conditions {
            let values = condition.values.iter().filter(|_| condition.key.eq_ignore_ascii_case(USER_ID));
            self.picky_user_ids.extend(values.filter(|it| it.contains(':') && !it.ends_with(":*")).cloned());
            let arns = condition.values.iter().filter(|_| condition.key.eq_ignore_ascii_case(PRINCIPAL_ARN));
            self.arn_patterns.extend(arns.cloned());
            self.keys.insert(condition.key.to_lowercase());
        }
    }

    /// Records the users and roles that a statement names, unless they are in the account `except`.
    fn add_principals(&mut self, statement: &Statement, except: &str) {
        let tested = statement
            .conditions
            .iter()
            .filter(|it| it.key.eq_ignore_ascii_case("aws:PrincipalArn"))
            .flat_map(|it| &it.values);
        let named = statement.principals.iter().flat_map(|it| &it.items).map(|(_, name)| name);
        self.principals.extend(named.chain(tested).filter(|it| it.contains('/') && account_of(it) != except).cloned());
    }
}

impl Session {
    /// Drops the details that no policy looks at, so that equivalent sessions become the same node.
    pub(super) fn trimmed(mut self, index: &AwsIndex<'_>, id: PrincipalId) -> Self {
        self.facts.retain(|(key, _)| index.mentioned.keys.contains(key));
        let principal = index.principals.get(id);
        if !index.mentioned.has_tags || !principal.is_some_and(|it| may_be_tagged(it, true)) {
            self.tags = Tags::Any;
        }
        let statements = principal.iter().flat_map(|it| &it.permissions.policies).filter_map(|it| it.document.as_ref());
        let associates = |it: &Statement| {
            it.effect == Effect::Allow && super::eks::ASSOCIATING.iter().any(|action| it.covers_action(action))
        };
        self.pod = self.pod.filter(|_| statements.flat_map(|it| &it.statements).any(associates));
        self
    }
}

/// Whether a role's trust policy lets anyone tag its sessions. A service such as Pod Identity sets only its own fixed
/// tags, so it counts only with `counts_services`.
fn may_be_tagged(role: &Principal, counts_services: bool) -> bool {
    let lets_tag = |statement: &Statement| {
        let mut principals = statement.principals.iter().flat_map(|listed| &listed.items);
        statement.effect == Effect::Allow
            && statement.covers_action("sts:TagSession")
            && principals.any(|(kind, _)| counts_services || kind != "Service")
    };
    let is_unread = role.arn.contains(":role/") && role.trust.as_ref().is_none_or(|it| it.document.is_none());
    (is_unread && counts_services) || role.trust.iter().flat_map(NamedPolicy::statements).any(lets_tag)
}

pub(super) fn allowing_everything(name: &str, principal: Option<&str>) -> NamedPolicy {
    let any = || Listed { is_negated: false, items: vec!["*".to_owned()] };
    let statement = Statement {
        sid: String::new(),
        effect: Effect::Allow,
        principals: principal.map(|arn| Listed { is_negated: false, items: vec![("AWS".into(), arn.into())] }),
        actions: any(),
        resources: Some(any()),
        conditions: Vec::new(),
        has_variables: true,
    };
    NamedPolicy { name: name.into(), document: Some(Arc::new(Document { statements: vec![statement] })) }
}

pub(super) fn has_a_deny(policy: &NamedPolicy) -> bool {
    policy.statements().any(|it| it.effect == Effect::Deny)
}

/// Evaluates IAM requests for one session, with its changes applied to the policies.
pub(super) struct Standing<'a> {
    pub(super) index: &'a AwsIndex<'a>,
    pub(super) principal: &'a Principal,
    pub(super) session: &'a Session,
    pub(super) permissions: Cow<'a, Permissions>,
    surroundings: Cow<'a, Surroundings>,
    /// The first context has the role's own tags. A second is added if whoever starts the session could override those
    /// tags, and leaves their values unknown.
    contexts: Vec<Context>,
}

impl<'e> AwsIndex<'e> {
    pub(super) fn standing<'a>(&'a self, id: PrincipalId, session: &'a Session) -> Option<Standing<'a>> {
        let principal: &Principal = self.principals.get(id)?;
        let mut surroundings = Cow::Borrowed(&*self.surroundings);
        for (arn, rewrite) in &session.changes.rewritten {
            let changed = rewrite.apply(self.resource(arn), account_of(&principal.arn));
            surroundings.to_mut().resources.insert(arn.clone(), changed);
        }
        let (permissions, contexts) = match session.changes.is_shared() {
            true => (Cow::default(), self.contexts(&super::unread(STRANGER.into(), None), session)),
            false => (self.permissions(id, principal, &session.changes), self.contexts(principal, session)),
        };
        Some(Standing { index: self, principal, session, permissions, surroundings, contexts })
    }

    pub(super) fn managed(&self, arn: &str) -> NamedPolicy {
        NamedPolicy { name: arn.into(), document: self.estate.cloud.directory.managed.get(arn).cloned() }
    }

    /// A principal's policies and boundary after `changes`. A principal of an account whose IAM was not read gets an
    /// unread policy, which may allow anything.
    pub(super) fn permissions<'a>(
        &self,
        id: PrincipalId,
        principal: &'a Principal,
        changes: &Changes,
    ) -> Cow<'a, Permissions> {
        let (cloud, mut permissions) = (&self.estate.cloud, Cow::Borrowed(&principal.permissions));
        if !self.is_read(id)
            && principal.arn.contains('/')
            && !cloud.surroundings.accounts.contains(account_of(&principal.arn))
        {
            permissions
                .to_mut()
                .policies
                .push(NamedPolicy { name: format!("the policies of {}", principal.arn), document: None });
        }
        for arn in &changes.added {
            let is_attached = principal.permissions.policies.iter().any(|it| it.name == *arn);
            let versions = cloud.directory.other_versions.get(arn).filter(|_| is_attached);
            let policies =
                cloud.directory.groups.get(arn).or(versions).cloned().unwrap_or_else(|| vec![self.managed(arn)]);
            permissions.to_mut().policies.extend(policies.into_iter().map(without_denies));
        }
        if changes.has_all {
            permissions.to_mut().policies.push(allowing_everything("the policy that it was given", None));
        }
        if !changes.undenied.is_empty() {
            let undenied = permissions.to_mut().policies.iter_mut().filter(|it| changes.undenied.contains(&it.name));
            undenied.for_each(|policy| *policy = without_denies(policy.clone()));
        }
        if let Some(boundary) = &changes.boundary {
            permissions.to_mut().boundary = boundary.as_ref().map(|arn| self.managed(arn));
        }
        permissions
    }

    /// The condition keys of the session's requests. See [`SessionEvaluator::contexts`].
    fn contexts(&self, principal: &Principal, session: &Session) -> Vec<Context> {
        let (arn, is_role) = (principal.arn.as_str(), principal.arn.contains(":role/"));
        if !arn.contains('/') {
            let context = if arn == ANONYMOUS { Context::of_anonymous() } else { Context::of_direct_call() };
            let of_account =
                ["aws:PrincipalAccount", "kms:CallerAccount"].into_iter().filter(|_| arn.ends_with(":root"));
            return vec![
                self.surroundings
                    .describe_caller(of_account.fold(context, |it, key| it.with(key, account_of(arn))), arn),
            ];
        }
        let is_picky = |id: &str| {
            self.mentioned.picky_user_ids.iter().any(|it| it.split(':').next().is_some_and(|start| is_like(start, id)))
        };
        let user_id = principal
            .id
            .as_ref()
            .and_then(|id| if is_role { (!is_picky(id)).then(|| format!("{id}:session")) } else { Some(id.clone()) });
        let finish = |context: Context| {
            let facts = session.facts.iter().fold(Context::default(), |it, (key, value)| it.with(key, value));
            let context = user_id.iter().fold(context.overridden_by(facts), |it, id| it.with(USER_ID, id));
            self.surroundings.describe_caller(context, arn)
        };
        let closed = || principal.context().without(&format!("{TAG}*"));
        let own = match session.tags {
            Tags::OfPod => {
                let open = OF_THE_POD.iter().map(|key| format!("{TAG}{key}"));
                open.fold(closed(), |it, key| it.with_unknown(&key))
            }
            Tags::Any if may_be_tagged(principal, true) => principal.context(),
            Tags::Any | Tags::None => closed(),
        };
        let is_open = session.changes.is_retagged
            || (session.tags == Tags::Any && !principal.tags.is_empty() && may_be_tagged(principal, false));
        let open = || {
            self.mentioned
                .keys
                .iter()
                .filter(|it| it.starts_with(TAG))
                .fold(Context::of_principal(arn, []), |it, key| it.with_unknown(key))
        };
        [own].into_iter().chain(is_open.then(open)).map(finish).collect()
    }
}

/// The policy without its Denies. They are disabled in place, so that the later statements keep their numbers.
fn without_denies(mut policy: NamedPolicy) -> NamedPolicy {
    if let Some(document) =
        policy.document.as_mut().filter(|it| it.statements.iter().any(|it| it.effect == Effect::Deny))
    {
        Arc::make_mut(document).statements.iter_mut().filter(|it| it.effect == Effect::Deny).for_each(|it| {
            // As an Allow it is no longer taken for a Deny that is yet to be removed.
            it.effect = Effect::Allow;
            it.disable();
        });
    }
    policy
}

/// The condition keys that one call adds. A value of `None` says that the call is known to lack the key.
pub(super) type Keys<'k> = &'k [(&'k str, Option<&'k str>)];

fn with_keys(context: &Context, keys: Keys<'_>) -> Context {
    keys.iter().fold(context.clone(), |context, (key, value)| match value {
        Some(value) => context.with(key, *value),
        None => context.without(key),
    })
}

impl Standing<'_> {
    pub(super) fn account(&self) -> &str {
        account_of(&self.principal.arn)
    }

    pub(super) fn partition(&self) -> &str {
        self.principal.arn.split(':').nth(1).unwrap_or_default()
    }

    fn requester(&self) -> Requester<'_> {
        if self.session.changes.is_shared() {
            return Requester { arn: STRANGER, permissions: &self.permissions, session_policy: None };
        }
        let association = self.session.narrowed_by.and_then(|at| self.index.estate.cloud.pod_identities.get(at));
        Requester {
            arn: &self.principal.arn,
            permissions: &self.permissions,
            session_policy: association.and_then(|it| it.session_policy.as_ref()),
        }
    }

    /// The statements of its policies that allow.
    pub(super) fn allows(&self) -> impl Iterator<Item = &Statement> {
        let documents = self.permissions.policies.iter().filter_map(|it| it.document.as_ref());
        documents.flat_map(|it| &it.statements).filter(|it| it.effect == Effect::Allow)
    }

    /// The values and patterns that its Allows require a condition key to match, in the order written.
    pub(super) fn patterns_of(&self, key: &str) -> Vec<&str> {
        let conditions = self.allows().flat_map(|it| &it.conditions);
        let wanted = conditions.filter(|it| it.key.eq_ignore_ascii_case(key) && !it.is_negated());
        wanted.flat_map(|it| &it.values).map(String::as_str).collect()
    }

    /// Those of them that have no wildcard and no variable.
    pub(super) fn values_of(&self, key: &str) -> BTreeSet<&str> {
        self.patterns_of(key).into_iter().filter(|it| !it.contains(['*', '?', '$'])).collect()
    }

    /// All requests that the session may make. What only the second context allows depends on overriding tags, and so
    /// is never certain.
    pub(super) fn allowed(&self, sets: &Sets, keys: Keys<'_>) -> Graded<Set> {
        let of = |context| {
            sets.grade(self.surroundings.allowed(sets, self.requester(), &with_keys(context, keys), &self.index.asked))
        };
        let graded: Vec<Graded<Set>> = self.contexts.iter().map(of).collect();
        Graded::from_fn(|grade| {
            sets.any(graded.iter().take(if grade == Certainty::Sure { 1 } else { 2 }).map(|it| *it.at(grade)))
        })
    }

    /// The same requests before grading, so the set still shows which conditions each depends on.
    pub(super) fn requests(&self, sets: &Sets) -> Set {
        sets.any(self.contexts.iter().map(|it| self.surroundings.allowed(sets, self.requester(), it, &[])))
    }

    /// What lets it do one of the `wanted` requests.
    pub(super) fn may_any(&self, sets: &Sets, wanted: Set, keys: Keys<'_>) -> Option<Proof> {
        most_certain(self.contexts.iter().filter_map(|context| {
            let context = &with_keys(context, keys);
            let allowed = self.surroundings.allowed(sets, self.requester(), context, &self.index.asked);
            self.proof(self.surroundings.reach(sets, self.requester(), context, [allowed, wanted])?, None)
        }))
    }

    /// What allows an action on some resource whose ARN begins with `start`.
    pub(super) fn may_under(&self, sets: &Sets, action: &str, start: &str, keys: Keys<'_>) -> Option<Proof> {
        self.allows().any(|it| it.covers_action(action)).then_some(()).or(self
            .permissions
            .policies
            .iter()
            .find(|it| it.document.is_none())
            .map(drop))?;
        self.may_any(
            sets,
            sets.and(sets.is(ACTION, &action.to_lowercase()), sets.matching(TARGET, &Pattern::prefix(start))),
            keys,
        )
    }

    /// What lets it do an action to one resource.
    pub(super) fn may(&self, action: &str, arn: &str, keys: Keys<'_>) -> Option<Proof> {
        let other = self.index.find(arn).and_then(|id| self.index.principals.get(id)).filter(|it| it.arn == arn);
        let unread = Resource { tags: other.map(|it| it.tags.clone()), ..Resource::unread(arn) };
        self.may_on(action, arn, self.surroundings.resource_of(arn).unwrap_or(&unread), keys, None)
    }

    /// What lets it do an action of STS to a role, which always goes through that role's trust policy.
    pub(super) fn may_assume(&self, action: &str, role: &Principal) -> Option<Proof> {
        self.may_on(
            action,
            &role.arn,
            &Resource::of_role(&role.arn, Some(role.trust.as_ref()?), &role.tags),
            &[],
            Some(role),
        )
    }

    /// What allows an action on a resource. If a condition on the tags of a user or a role stands in the way, this also
    /// tries changing those tags first.
    fn may_on(
        &self,
        action: &str,
        arn: &str,
        resource: &Resource,
        keys: Keys<'_>,
        role: Option<&Principal>,
    ) -> Option<Proof> {
        self.may_as_it_is(action, arn, resource, keys, role).or_else(|| {
            let is_telling = self.index.mentioned.has_resource_tags && resource.service() == "iam";
            let tags = resource.tags.clone().filter(|_| is_telling)?;
            let (sort, plain) = (
                if arn.contains(":role/") { "Role" } else { "User" },
                Resource { tags: Some(tags), ..Resource::unread(arn) },
            );
            let (tagging, tagged) = ["Tag", "Untag"].into_iter().find_map(|verb| {
                let tagging = format!("iam:{verb}{sort}");
                self.may_as_it_is(&tagging, arn, &plain, &[], None).map(|proof| (tagging, proof))
            })?;
            let proof = self.may_as_it_is(action, arn, &Resource { tags: None, ..resource.clone() }, keys, role)?;
            Some(proof.and(tagged).doubting([format!("it must first change the tags of {arn}, by {tagging}")]))
        })
    }

    fn may_as_it_is(
        &self,
        action: &str,
        arn: &str,
        resource: &Resource,
        keys: Keys<'_>,
        role: Option<&Principal>,
    ) -> Option<Proof> {
        most_certain(self.contexts.iter().filter_map(|context| {
            let question = Question { action, resource: arn, context: &with_keys(context, keys) };
            self.proof(self.surroundings.evaluate_on(self.requester(), question, resource), role)
        }))
    }

    /// Turns an evaluation into a proof that points at the holder of the deciding policy: the caller, a resource, or
    /// `role`.
    fn proof(&self, evaluation: Evaluation, role: Option<&Principal>) -> Option<Proof> {
        let cited = if let Cause::Allowed(citation) = &evaluation.cause { citation.policy.as_str() } else { "" };
        let has_it = |it: &&Resource| matches!(&it.policy, ResourcePolicy::Is(policy) if policy.name == cited);
        let is_own = self.permissions.policies.iter().any(|it| it.name == cited);
        match role.filter(|it| it.trust.as_ref().is_some_and(|it| it.name == cited)) {
            Some(role) => proof(evaluation, role),
            None => match self.surroundings.resources.values().filter(|_| !is_own).find(has_it) {
                Some(resource) => cited_from(evaluation, &resource.arn, &resource.location),
                None => proof(evaluation, self.principal),
            },
        }
    }
}

/// Turns an evaluation into a proof, or `None` if the request is refused. `owner` holds the policy that is cited.
pub(super) fn proof(evaluation: Evaluation, owner: &Principal) -> Option<Proof> {
    cited_from(evaluation, &owner.arn, &owner.location)
}

fn cited_from(evaluation: Evaluation, owner: &str, location: &keelgate_document::Location) -> Option<Proof> {
    let text = evaluation.cause.to_string();
    let is_written = |name: &str| !name.starts_with("the policy that it ");
    let citation =
        if let Cause::Allowed(it) = &evaluation.cause { Some(it).filter(|it| is_written(&it.policy)) } else { None };
    let evidence = match (&evaluation.cause, citation) {
        (Cause::Allowed(it), None) => Evidence::new(it.policy.clone(), None),
        _ => Evidence::new(text.strip_prefix("allowed by ").unwrap_or(&text), Some(location)),
    };
    let evidence = Evidence { origin: citation.map(|it| origin(owner, &it.policy, it.number)), ..evidence };
    let is_bare = evaluation.doubts.is_empty() && evaluation.answer == Answer::Unknown;
    let doubts = if is_bare { vec![text] } else { evaluation.doubts };
    (evaluation.answer != Answer::No).then(|| Proof::of(evidence).doubting(doubts))
}

//! IAM's side of the graph: its users and roles, what each may do, and how they log in to the cluster.

mod changes;
mod context;
mod creation;
mod eks;
mod evaluator;
mod logins;
mod outsiders;
mod permissions;
mod pod_identity;
mod pooling;
mod principal;
mod references;
mod rewrite;
mod session;
mod table;
mod takeover;
mod trust;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use keelgate_access::rbac::{ObjectName, Subject};
use keelgate_document::Location;
use keelgate_iam::mapping::Selector;
use keelgate_iam::policy::space::ACTION;
use keelgate_iam::policy::{
    ANONYMOUS, NamedPolicy, Objects, Permissions, Resource, ResourcePolicy, Surroundings, has_wildcard,
};
use keelgate_iam::{Arn, Caller, Partition};
use keelgate_sets::{Pattern, Set};
pub(crate) use outsiders::{claims, provider_of};
pub(super) use outsiders::{is_outsider, is_saml};
pub(super) use pooling::Pooled;
pub(super) use session::Session;

use super::node::{How, NewEdge, Node, certainty_with};
use super::target::{READ, WRITE};
use super::{Party, Scope, StepKind, Target};
use crate::estate::cloud::Principal;
use crate::space::{Origin, Proof, Side};
use crate::{Estate, Login};

pub(super) type PrincipalId = usize;
pub(super) type LoginId = usize;

/// The placeholder name of a user or role that is created along a path.
const MADE: &str = "NEW";

/// A step that IAM allows, or may.
#[derive(Clone)]
pub(super) struct AwsStep {
    pub(super) kind: StepKind,
    pub(super) action: String,
    pub(super) proof: Proof,
}

/// Every IAM principal that the graph may need, with its logins and the indexes that find edges between them.
pub(crate) struct AwsIndex<'e> {
    estate: &'e Estate,
    /// Those that were read, and then those that something merely names, which have no policies.
    principals: Vec<Cow<'e, Principal>>,
    /// The principals from this index on do not exist yet. They are placeholders for a new user and a new role in each
    /// account.
    first_made: PrincipalId,
    surroundings: Cow<'e, Surroundings>,
    /// The resources that the question names.
    asked: Vec<Resource>,
    /// The patterns of buckets that it names.
    asked_buckets: Vec<Resource>,
    /// The sources that it names. An outsider among them stands for everyone who fits the name.
    asked_sources: Vec<PrincipalId>,
    references: references::PolicyReferences,
    takeable: RefCell<takeover::Takeable>,
    /// The actions that can lead to another principal: first those that change IAM or pass a role, and then those that
    /// change EKS.
    leading_on: [Set; 2],
    by_key: HashMap<String, PrincipalId>,
    /// In the order of their principals.
    logins: Vec<(PrincipalId, Login<'e>)>,
    trusting: trust::TrustIndex<'e>,
    given_a_role: BTreeSet<ObjectName>,
    /// How each action is spelt in the policies, for output. Sets hold actions in lower case.
    spellings: RefCell<HashMap<String, String>>,
}

/// The key under which a principal is found. A role has the same key with or without its path, and so do its sessions.
fn key(arn: &str) -> String {
    if is_outsider(arn) {
        return arn.into();
    }
    arn.parse::<Arn>().map_or(arn.into(), |arn| arn.canonical().to_string()).to_lowercase()
}

/// The origin of a statement. A managed policy is shared by all who have it, so its origin names no principal.
fn origin(principal: &str, policy: &str, number: usize) -> Origin {
    let principal = if policy.starts_with("arn:") { String::new() } else { principal.into() };
    Origin::Statement { principal, policy: policy.into(), number }
}

fn without<'e>(principal: &'e Principal, removed: &[Origin]) -> Cow<'e, Principal> {
    let is_concerned =
        |it: &Origin| matches!(it, Origin::Statement { principal: own, .. } if own.is_empty() || *own == principal.arn);
    if !removed.iter().any(is_concerned) {
        return Cow::Borrowed(principal);
    }
    let mut changed = principal.clone();
    changed
        .permissions
        .policies
        .iter_mut()
        .chain(&mut changed.trust)
        .for_each(|it| remove(it, &principal.arn, removed));
    Cow::Owned(changed)
}

fn remove(NamedPolicy { name, document }: &mut NamedPolicy, owner: &str, removed: &[Origin]) {
    for (number, statement) in (1..).zip(document.iter_mut().flat_map(|it| &mut Arc::make_mut(it).statements)) {
        if removed.contains(&origin(owner, name, number)) {
            statement.disable();
        }
    }
}

/// The resource that must be evaluated separately for the answer about this target to be exact.
fn resource_of(target: &Target) -> Option<Resource> {
    match target {
        Target::Aws(action, _) if action.to_lowercase().starts_with("sts:") => Some(Resource::unread("*")),
        Target::Aws(_, Objects::Prefix { bucket, .. }) => Some(Resource::unread(bucket)),
        Target::Aws(_, Objects::Like(arn)) if arn.contains(":s3:::") => {
            arn.split('/').next().filter(|bucket| !has_wildcard(bucket)).map(Resource::unread)
        }
        Target::Aws(_, Objects::Like(arn)) => Some(Resource::unread(arn)),
        _ => None,
    }
}

fn buckets_of(target: &Target) -> Option<Resource> {
    let Target::Aws(_, Objects::Like(arn) | Objects::Prefix { bucket: arn, .. }) = target else { return None };
    arn.split('/').next().filter(|it| it.contains(":s3:::") && has_wildcard(it)).map(Resource::unread)
}

/// The resources of some targets without repeats, since many targets lie in one bucket.
fn once_each(targets: &[Target], resource: fn(&Target) -> Option<Resource>) -> Vec<Resource> {
    let mut seen = BTreeSet::new();
    targets.iter().filter_map(resource).filter(|it| seen.insert(it.arn.clone())).collect()
}

fn linked(to: PrincipalId, session: Session, link: AwsStep) -> NewEdge {
    NewEdge {
        to: Node::Principal(to, Rc::new(session)),
        certainty: certainty_with(link.proof.doubts.first()),
        how: How::AwsStep(Rc::new(link)),
    }
}

impl<'e> AwsIndex<'e> {
    pub(crate) fn new(side: &Side<'e>, scope: &Scope<'_>) -> Self {
        let (estate, cloud) = (side.estate, &side.estate.cloud);
        let (logins, trusting, given_a_role, spellings, takeable) = Default::default();
        let mut surroundings = Cow::Borrowed(&cloud.surroundings);
        for origin in &side.removed {
            let Origin::Statement { principal: arn, .. } = origin else { continue };
            let resource =
                surroundings.resources.contains_key(arn).then(|| surroundings.to_mut().resources.get_mut(arn));
            if let Some(Resource { policy: ResourcePolicy::Is(policy), .. }) = resource.flatten() {
                remove(policy, arn, &side.removed);
            }
        }
        let actions =
            |all: Vec<&str>| side.space.sets.one_of(ACTION, all.iter().map(|it| Pattern::wildcard(&it.to_lowercase())));
        let of_iam = takeover::actions().chain(changes::CHANGING).chain(["iam:CreateRole", "iam:CreateUser"]);
        let of_resources = rewrite::REWRITING.map(|(action, _)| action).into_iter().chain([outsiders::UPDATE_SAML]);
        let lists = [of_iam.chain(of_resources).collect(), [&eks::ENTERING[..], &eks::ASSOCIATING].concat()];
        let leading_on = lists.map(|all| if cloud.principals.is_empty() { Set::EMPTY } else { actions(all) });
        let (asked, references) = (once_each(scope.targets, resource_of), references::PolicyReferences::new(cloud));
        let principals = cloud.principals.values().map(|it| without(it, &side.removed)).collect();
        let by_key = cloud.principals.keys().map(|arn| key(arn)).zip(0..).collect();
        let mut index = Self {
            estate,
            principals,
            first_made: 0,
            surroundings,
            asked,
            asked_buckets: once_each(scope.targets, buckets_of),
            asked_sources: Vec::new(),
            references,
            takeable,
            leading_on,
            by_key,
            logins,
            trusting,
            given_a_role,
            spellings,
        };
        [estate].into_iter().chain(scope.other).for_each(|estate| index.add_mentioned(estate));
        let asked = scope.asked.iter().filter(|it| matches!(it, Party::Iam(_))).map(Party::name);
        let of_other = scope
            .other
            .into_iter()
            .flat_map(|it| it.cloud.principals.keys())
            .filter(|it| !cloud.principals.contains_key(*it));
        index.asked_sources = asked.map(|arn| index.mention(arn, None)).collect();
        of_other.for_each(|arn| _ = index.mention(arn, None));
        let tenants = cloud.tenant_sets.iter().flat_map(|set| &set.roles).map(|role| &role.member.service_account);
        let tenants = tenants.map(|it| ObjectName { namespace: it.namespace.clone(), name: it.name.clone() });
        let named =
            cloud.pod_identities.iter().map(|it| &it.account).chain(cloud.annotations.iter().map(|it| &it.account));
        index.given_a_role = tenants.chain(named.cloned()).collect();
        index.trusting = trust::TrustIndex::new(&index);
        for (id, principal) in index.principals.iter().enumerate().filter(|_| estate.has_logins()) {
            let Ok(arn) = principal.arn.parse() else { continue };
            let caller = Caller { arn, user_id: principal.id.clone(), access_key_id: None };
            let Ok(login) = estate.log_in(&caller) else { continue };
            let second = login.is_by_eks.then(|| estate.log_in_beside_eks(&caller).ok()).flatten();
            let rivals = estate.rival_logins(&caller).into_iter().skip(1);
            index.logins.extend([login].into_iter().chain(rivals).chain(second).map(|login| (id, login)));
        }
        index.first_made = index.principals.len();
        let starts: BTreeSet<&str> = cloud.principals.keys().filter_map(|arn| Some(arn.rsplit_once(':')?.0)).collect();
        for (start, sort) in starts.into_iter().flat_map(|start| [(start, "role"), (start, "user")]) {
            // The key is one that no real ARN has.
            index.by_key.insert(format!("{start}:{sort}/"), index.principals.len());
            index.principals.push(Cow::Owned(unread(format!("{start}:{sort}/{MADE}"), None)));
        }
        index
    }

    /// What is known of one bucket, secret or key.
    fn resource(&self, arn: &str) -> Resource {
        let known = self.surroundings.resource_of(arn);
        known.map_or_else(|| Resource::unread(arn), |it| Resource { arn: arn.into(), ..it.clone() })
    }

    /// All that a principal may do by itself, with the conditions that this hangs on. None for an identity provider.
    pub(crate) fn requests_of(&self, sets: &keelgate_sets::Sets, arn: &str) -> Option<Set> {
        let session = Session::default();
        Some(self.evaluator(self.find(arn).filter(|_| !is_outsider(arn))?, &session)?.requests(sets))
    }

    fn made(&self, start: &str) -> Option<PrincipalId> {
        self.by_key.get(start).copied()
    }

    fn is_made(&self, id: PrincipalId) -> bool {
        id >= self.first_made
    }

    /// Adds whoever a mapping, an access entry, an association, a policy or a binding names.
    fn add_mentioned(&mut self, estate: &Estate) {
        for mapping in estate.logins.all_mappings() {
            match &mapping.selector {
                Selector::Arn(arn) => _ = self.mention(&arn.to_string(), None),
                Selector::UserId { id, arn: Some(arn) } => _ = self.mention(&arn.to_string(), Some(id)),
                Selector::PermissionSet { partition, account, name } if !estate.cloud.accounts.contains(account) => {
                    self.mention(&format!("arn:{partition}:iam::{account}:role/AWSReservedSSO_{name}_0"), None);
                }
                Selector::Account(account) => {
                    _ = self.mention(&format!("arn:{}:iam::{account}:root", Partition::default()), None)
                }
                _ => {}
            }
        }
        let subjects = estate.model.rbac.subjects();
        let users = subjects.filter_map(|subject| if let Subject::User(name) = subject { Some(name) } else { None });
        let associated = estate.cloud.pod_identities.iter().flat_map(|it| it.through.iter().chain([&it.role]));
        let associated = associated.chain(estate.cloud.annotations.iter().map(|it| &it.role));
        for arn in
            estate.cloud.entry_principals().chain(users.filter(|name| name.starts_with("arn:"))).chain(associated)
        {
            self.mention(arn, None);
        }
        let trusted = estate.cloud.principals.values().flat_map(|role| trust::named(role, "AWS"));
        trusted.for_each(|(_, name)| _ = self.mention(&trust::as_arn(name), None));
        let outsiders: Vec<String> =
            estate.cloud.principals.values().flat_map(|role| self.outsiders_of(role)).collect();
        outsiders.iter().for_each(|name| _ = self.mention(name, None));
        for (_, name) in
            trust::named_by(estate.cloud.surroundings.resources.values().flat_map(Resource::statements), "AWS")
        {
            [trust::as_arn(name)]
                .into_iter()
                .chain((name == "*").then(|| ANONYMOUS.into()))
                .for_each(|it| _ = self.mention(&it, None));
        }
    }

    fn mention(&mut self, arn: &str, unique_id: Option<&String>) -> PrincipalId {
        *self.by_key.entry(key(arn)).or_insert_with(|| {
            let of_session =
                arn.parse::<Arn>().ok().filter(|_| arn.contains(":assumed-role/")).map(|it| it.canonical().to_string());
            self.principals.push(Cow::Owned(unread(of_session.unwrap_or(arn.into()), unique_id.cloned())));
            self.principals.len() - 1
        })
    }

    pub(super) fn ids(&self) -> std::ops::Range<PrincipalId> {
        0..self.first_made
    }

    fn is_read(&self, id: PrincipalId) -> bool {
        id < self.estate.cloud.principals.len()
    }

    pub(super) fn find(&self, arn: &str) -> Option<PrincipalId> {
        self.by_key.get(&key(arn)).copied()
    }

    pub(super) fn party(&self, id: PrincipalId) -> Party {
        Party::Iam(self.principals.get(id).map(|principal| principal.arn.clone()).unwrap_or_default())
    }

    pub(super) fn login(&self, id: LoginId) -> Option<&Login<'e>> {
        Some(&self.logins.get(id)?.1)
    }

    pub(super) fn logins_of(&self, id: PrincipalId) -> impl Iterator<Item = (LoginId, &Login<'e>)> {
        let from_first = self.logins.iter().enumerate().skip(self.logins.partition_point(|(own, _)| *own < id));
        from_first.take_while(move |(_, (own, _))| *own == id).map(|(position, (_, login))| (position, login))
    }

    /// Every login of every principal.
    pub(crate) fn logins(&self) -> impl Iterator<Item = (Party, &Login<'e>)> {
        self.logins.iter().map(|(id, login)| (self.party(*id), login))
    }

    /// How many users and roles are named, though their policies are not among the inputs.
    pub(super) fn unread(&self) -> usize {
        let named = self.principals.iter().take(self.first_made).skip(self.estate.cloud.principals.len());
        named.filter(|it| it.arn.contains('/') && !is_outsider(&it.arn)).count()
    }

    /// Whether something other than its annotation gives an account's pods a token for AWS.
    pub(super) fn is_given_a_role(&self, account: &ObjectName) -> bool {
        self.given_a_role.contains(account)
    }

    /// Remembers how an action is written.
    pub(super) fn note_spelling(&self, action: &str) {
        self.spellings.borrow_mut().entry(action.to_lowercase()).or_insert_with(|| action.into());
    }

    pub(crate) fn as_written(&self, action: &Pattern) -> String {
        let text = action.to_string();
        // The empty action marks that the policies have been gone through.
        if !self.spellings.borrow().contains_key("") {
            let policies = self
                .principals
                .iter()
                .flat_map(|it| it.permissions.policies.iter().chain(&it.permissions.boundary).chain(&it.trust));
            let statements = policies.flat_map(NamedPolicy::statements);
            let statements = statements.chain(self.surroundings.resources.values().flat_map(Resource::statements));
            let written = statements.flat_map(|it| &it.actions.items).map(String::as_str);
            ["", READ, WRITE].into_iter().chain(written).for_each(|it| self.note_spelling(it));
        }
        self.spellings.borrow().get(&text).cloned().unwrap_or(text)
    }
}

fn most_certain(proofs: impl Iterator<Item = Proof>) -> Option<Proof> {
    proofs.min_by_key(|proof| !proof.doubts.is_empty())
}

/// A principal that the inputs refer to, but do not describe.
fn unread(arn: String, id: Option<String>) -> Principal {
    Principal {
        arn,
        id,
        permissions: Permissions::default(),
        trust: None,
        tags: BTreeMap::new(),
        location: Location::whole(""),
    }
}

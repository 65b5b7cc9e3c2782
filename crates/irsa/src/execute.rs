//! Carries out a plan. Time has passed since it was made, so ownership is checked again before each change.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use keelgate_aws::PodIdentities;
use keelgate_cluster::ClusterError;
use keelgate_tenants::{
    ADOPTED_ANNOTATION, AccountAction, AccountChange, AccountName, AssociationAction, AssociationChange, Desired,
    DesiredRole, Foreign, Mark, MemberChange, Move, OWNER_ANNOTATION, OWNER_LABEL, Observed, Plan, ROLE_ANNOTATION,
    RoleChange, RoleWrite, StoredAccount, StoredAssociation, StoredRole, tags,
};
use serde_json::{Value, json};

use crate::observe::{Clients, accounts_path, pods};

/// How many tenants or workloads are written at a time. IAM throttles writes sooner than reads.
const WRITERS: usize = 4;
const MAX_SILENCE: Duration = Duration::from_secs(10);
const CONFLICT_ATTEMPTS: u32 = 5;
/// AWS says that a new association may take several seconds to count.
const SETTLING_TIME: Duration = Duration::from_secs(8);

/// Why one change was not made.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// AWS refused it, or did not answer.
    #[error(transparent)]
    Aws(#[from] keelgate_aws::Error),
    /// The cluster refused it, or did not answer.
    #[error("cannot write the service account {0}")]
    Account(AccountName, #[source] Box<ClusterError>),
    /// The role of this name has come to belong to someone else.
    #[error("the role {0} is not this set's to change: it {1}")]
    Foreign(String, Foreign),
    /// Someone else has changed this role or account in the meantime.
    #[error("{0} has changed since the plan was made")]
    ChangedMeanwhile(String),
    /// The pods could not be looked at before a move's end.
    #[error("cannot list the pods of {0}")]
    Pods(AccountName, #[source] Box<ClusterError>),
    /// The plan has an association, though the set does not name its cluster.
    #[error("cannot reach the association of {0} without cluster.name")]
    NoCluster(AccountName),
}

/// The plan was not carried out to its end. Each cause has been told as an [`Event::Failed`].
#[derive(Debug, thiserror::Error)]
#[error("stopped after {done} of {total} changes: mend the cause and run it again, which goes on from here")]
pub struct Stopped {
    done: usize,
    total: usize,
}

/// What happens while a plan is carried out, told as it happens.
#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// One change has been made.
    Changed {
        /// How many have been made, with this one.
        done: usize,
        /// How many the plan has.
        total: usize,
        /// Such as `created the role shop`.
        what: &'a str,
    },
    /// One change has failed. Those under way still finish.
    Failed(&'a StepError),
    /// Nothing has finished for a while.
    Waiting,
}

/// Makes a plan's changes.
pub struct Executor<'a> {
    /// What the plan is to reach.
    pub desired: &'a Desired,
    /// What it was made from.
    pub observed: &'a Observed,
    /// Where to write.
    pub clients: Clients<'a>,
}

struct Progress<'a> {
    notify: &'a dyn Fn(Event),
    done: Cell<usize>,
    total: usize,
}

impl Progress<'_> {
    fn tell(&self, what: &str) {
        self.done.set(self.done.get() + 1);
        (self.notify)(Event::Changed { done: self.done.get(), total: self.total, what });
    }

    /// After a failure no step starts, and those under way finish.
    async fn run(
        &self,
        steps: impl Iterator<Item = impl Future<Output = Result<(), StepError>>>,
    ) -> Result<(), Stopped> {
        let has_failed = Cell::new(false);
        let mut results =
            stream::iter(steps).take_while(|_| future::ready(!has_failed.get())).buffer_unordered(WRITERS);
        loop {
            match tokio::time::timeout(MAX_SILENCE, results.next()).await {
                Ok(Some(Ok(()))) => {}
                Ok(Some(Err(error))) => {
                    (self.notify)(Event::Failed(&error));
                    has_failed.set(true);
                }
                Ok(None) if has_failed.get() => return Err(Stopped { done: self.done.get(), total: self.total }),
                Ok(None) => return Ok(()),
                Err(_) => (self.notify)(Event::Waiting),
            }
        }
    }
}

impl Executor<'_> {
    /// Creates before it removes. A run that stops half-way leaves a state from which the next plan goes on.
    pub async fn execute(&self, plan: &Plan<'_>, notify: &dyn Fn(Event)) -> Result<(), Stopped> {
        let progress = &Progress { notify, done: Cell::new(0), total: plan.changes() };
        progress.run(plan.creates_provider.then(|| self.create_provider(progress)).into_iter()).await?;
        if plan.removes {
            // An adopted role is found through the annotations on its service accounts, so it must be released before
            // those are removed. Releasing takes no access from any pod.
            progress.run(plan.leftovers.adopted.iter().map(|role| self.release_role(&role.name, progress))).await?;
        }
        progress.run(plan.members.iter().map(|member| self.member(member, progress))).await?;
        if plan.removes {
            progress.run(plan.leftovers.associations.iter().map(|change| self.association(change, progress))).await?;
            let begun: BTreeSet<&str> = plan.members.iter().map(|member| member.desired.name.as_str()).collect();
            if plan.ending_moves().any(|it| begun.contains(it.desired.name.as_str())) {
                tokio::time::sleep(SETTLING_TIME).await;
            }
            progress.run(plan.ending_moves().map(|it| self.end_move(it, plan.cuts_over, progress))).await?;
            progress.run(plan.leftovers.accounts.iter().map(|change| self.account(change, progress))).await?;
            progress.run(plan.leftovers.roles.iter().map(|role| self.delete_role(&role.name, progress))).await?;
        }
        Ok(())
    }

    async fn create_provider(&self, progress: &Progress<'_>) -> Result<(), StepError> {
        self.clients.iam.create_provider(&self.desired.cluster.issuer_url()).await?;
        progress.tell("created the OIDC provider");
        Ok(())
    }

    async fn member(&self, member: &MemberChange<'_>, progress: &Progress<'_>) -> Result<(), StepError> {
        if let Some(change) = &member.role {
            self.role(member.desired, change).await?;
            let verb = match change {
                RoleChange { is_new: true, .. } => "created",
                RoleChange { adopts: true, .. } => "adopted",
                _ => "changed",
            };
            progress.tell(&format!("{verb} the role {}", member.desired.name));
        }
        if let Some(change) = &member.association {
            self.association(change, progress).await?;
        }
        match &member.account {
            Some(change) => self.account(change, progress).await,
            None => Ok(()),
        }
    }

    async fn role(&self, role: &DesiredRole, change: &RoleChange) -> Result<(), StepError> {
        let name = &role.name;
        if !change.is_new {
            // The order of the writes is safe only for the role that was planned for.
            let now = self.clients.iam.role(name).await?;
            now.iter().filter(|_| !change.adopts).try_for_each(|now| self.check(now))?;
            if now.as_ref() != self.observed.roles.get(&name.to_lowercase()) {
                return Err(StepError::ChangedMeanwhile(format!("the role {name}")));
            }
        }
        // A new role may exist already, if a reply was lost or IAM did not yet list what an earlier run had created.
        if let Some(found) = self.clients.iam.write_role(name, &change.writes).await? {
            self.check(&found)?;
            let rest = self.desired.drift(role, Some(&found), &self.observed.managed);
            self.clients.iam.write_role(name, &rest.map(|rest| rest.writes).unwrap_or_default()).await?;
        }
        Ok(())
    }

    async fn delete_role(&self, name: &str, progress: &Progress<'_>) -> Result<(), StepError> {
        let check = |role: &StoredRole| match role.is_adopted() {
            true => Err(StepError::ChangedMeanwhile(format!("the role {name}"))),
            false => self.check(role),
        };
        self.clients.iam.delete_role(name, check).await?;
        progress.tell(&format!("deleted the role {name}"));
        Ok(())
    }

    async fn release_role(&self, name: &str, progress: &Progress<'_>) -> Result<(), StepError> {
        if let Some(now) = self.clients.iam.role_without_policies(name).await? {
            self.check(&now)?;
            self.clients.iam.write_role(name, &[RoleWrite::Untag(own_keys(&now.tags))]).await?;
        }
        progress.tell(&format!("released the role {name}"));
        Ok(())
    }

    /// Finishes a move between IRSA and Pod Identity. The old annotation or association is removed before the role's
    /// trust in it, so that no pod starts with a mechanism that the role no longer accepts.
    async fn end_move(&self, ending: &Move<'_>, cuts_over: bool, progress: &Progress<'_>) -> Result<(), StepError> {
        let (role, account) = (ending.desired, ending.desired.account_name());
        let check_pods = async || {
            let listed = pods(self.clients.cluster, [&account].into_iter()).await;
            let listed = listed.map_err(|error| StepError::Pods(account.clone(), error.into()))?;
            match ending.held_by(listed.get(&account).and_then(Option::as_deref)) {
                Some(_) if !cuts_over => Err(StepError::ChangedMeanwhile(format!("the list of the pods of {account}"))),
                _ => Ok(()),
            }
        };
        if let Some(change) = &ending.annotation {
            self.change_account(change).await?;
        }
        // A pod may have started with the old mechanism since the plan was made.
        check_pods().await?;
        if let Some(stored) = ending.association {
            self.delete_association(stored).await?;
        }
        if ending.interim_trust.is_some() {
            let now = self.clients.iam.role_without_policies(&role.name).await?;
            self.check(&now.ok_or_else(|| StepError::ChangedMeanwhile(format!("the role {}", role.name)))?)?;
            self.clients.iam.write_role(&role.name, &[RoleWrite::SetTrust(role.trust.to_string())]).await?;
        }
        progress.tell(&format!("took {} from {account}", ending.from));
        Ok(())
    }

    async fn association(&self, change: &AssociationChange<'_>, progress: &Progress<'_>) -> Result<(), StepError> {
        let (account, eks) = (&change.account, self.eks(&change.account)?);
        let verb = match &change.action {
            AssociationAction::Create { role, tags } => match eks.create(account, role, tags).await? {
                Some(found) if found.role != *role || self.desired.owns_association(&found).is_err() => {
                    return Err(changed_meanwhile(account));
                }
                _ => "created",
            },
            AssociationAction::Update { stored, role, tags } => {
                self.is_still_there(stored).await?.then_some(()).ok_or_else(|| changed_meanwhile(account))?;
                if !tags.is_empty() {
                    eks.tag(stored, tags).await?;
                }
                if let Some(role) = role {
                    eks.set_role(stored, role).await?;
                }
                "changed"
            }
            AssociationAction::Delete(stored) => self.delete_association(stored).await.map(|()| "deleted")?,
            AssociationAction::Release(stored) => {
                if self.is_still_there(stored).await? {
                    eks.untag(stored, own_keys(&stored.tags)).await?;
                }
                "released"
            }
        };
        progress.tell(&format!("{verb} the association of {account}"));
        Ok(())
    }

    async fn delete_association(&self, stored: &StoredAssociation) -> Result<(), StepError> {
        if self.is_still_there(stored).await? {
            self.eks(&stored.account)?.delete(stored).await?;
        }
        Ok(())
    }

    /// Whether an association still exists. It is an error if it has changed since the plan was made.
    async fn is_still_there(&self, stored: &StoredAssociation) -> Result<bool, StepError> {
        match self.eks(&stored.account)?.describe(&stored.id).await? {
            Some(now) if now != *stored => Err(changed_meanwhile(&stored.account)),
            now => Ok(now.is_some()),
        }
    }

    fn eks(&self, account: &AccountName) -> Result<&PodIdentities, StepError> {
        self.clients.eks.ok_or_else(|| StepError::NoCluster(account.clone()))
    }

    fn check(&self, role: &StoredRole) -> Result<(), StepError> {
        self.desired.owns(role).map_err(|foreign| StepError::Foreign(role.name.clone(), foreign))
    }

    async fn account(&self, change: &AccountChange, progress: &Progress<'_>) -> Result<(), StepError> {
        let verb = self.change_account(change).await?;
        progress.tell(&format!("{verb} the service account {}", change.name));
        Ok(())
    }

    /// Writes a service account, retrying on conflicts, and returns a verb that says what was done.
    async fn change_account(&self, change: &AccountChange) -> Result<&'static str, StepError> {
        let name = &change.name;
        let mut attempt = 1;
        let verb = loop {
            match self.write_account(change).await {
                Err(error) if error.is_conflict() && attempt < CONFLICT_ATTEMPTS => attempt += 1,
                result => break result.map_err(|error| StepError::Account(name.clone(), error.into()))?,
            }
        };
        verb.ok_or_else(|| StepError::ChangedMeanwhile(format!("the service account {name}")))
    }

    /// What was done; None if the account is no longer what the plan took it for.
    async fn write_account(&self, change: &AccountChange) -> Result<Option<&'static str>, ClusterError> {
        let AccountChange { name, action, mark } = change;
        let collection = accounts_path(&name.namespace);
        let path = format!("{collection}/{}", name.name);
        let object = match self.clients.cluster.object(&path).await {
            Err(error) if error.is_not_found() => Value::Null,
            object => object?,
        };
        // With this, the server refuses the write if the account has changed since it was read.
        let version = object.pointer("/metadata/resourceVersion");
        match (action, StoredAccount::of(&object)) {
            (AccountAction::Create(arn), None) => {
                self.clients.cluster.create(&collection, &marked(self.desired.account_object(name, arn), mark)).await?;
                Ok(Some("created"))
            }
            (AccountAction::Create(arn), Some(now)) => Ok((now.role == *arn).then_some("created")),
            (AccountAction::Delete | AccountAction::Annotate { after: None, .. }, None) => Ok(Some("found no more")),
            (AccountAction::Delete, Some(now)) if self.desired.created(&now) => {
                self.clients.cluster.delete(&path, &json!({"preconditions": {"resourceVersion": version}})).await?;
                Ok(Some("deleted"))
            }
            (AccountAction::Annotate { before, after, disowns }, Some(now)) if [before, after].contains(&&now.role) => {
                let metadata = match disowns {
                    false => json!({"resourceVersion": version, "annotations": {ROLE_ANNOTATION: after}}),
                    true => json!({
                        "resourceVersion": version,
                        "annotations": {ROLE_ANNOTATION: after, OWNER_ANNOTATION: null},
                        "labels": {OWNER_LABEL: null},
                    }),
                };
                self.clients.cluster.merge(&path, &marked(json!({"metadata": metadata}), mark)).await?;
                Ok(Some("changed"))
            }
            _ => Ok(None),
        }
    }
}

/// An object or a patch, with the mark of an adopted role.
fn marked(mut object: Value, mark: &Mark) -> Value {
    let value = match mark {
        Mark::Keep => return object,
        Mark::Set(text) => json!(text),
        Mark::Remove => Value::Null,
    };
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.insert(ADOPTED_ANNOTATION.into(), value);
    }
    object
}

fn own_keys(all: &BTreeMap<String, String>) -> Vec<String> {
    all.keys().filter(|key| key.starts_with(tags::PREFIX)).cloned().collect()
}

fn changed_meanwhile(account: &AccountName) -> StepError {
    StepError::ChangedMeanwhile(format!("the association of {account}"))
}

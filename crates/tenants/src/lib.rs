//! A TenantSet, and the IAM roles and service accounts that it stands for. No I/O, and no clock.
//!
//! ```text
//! text ─► TenantSet ─(a Cluster)─► Desired ─(Observed)─► Plan
//! ```
//!
//! Role names, paths, tags and the actions behind each access are stored in users' accounts, and never change.

mod adoption;
mod association;
mod desired;
pub mod doctor;
mod drift;
pub mod export;
pub mod import;
mod loss;
mod moves;
mod overlap;
mod ownership;
mod plan;
mod pod;
mod read;
mod s3;
mod set;
mod stored;
mod text;
mod trust;

pub use association::{AssociationAction, AssociationChange};
pub use desired::{DEFAULT_POLICY_QUOTA, Desired, DesiredRole, INLINE_POLICY, Manager, ROLE_ANNOTATION, tags};
pub use drift::{FENCE_POLICY, ManagedPolicy, RoleChange, RoleWrite};
pub use moves::{Hold, Move};
pub use ownership::{ADOPTED_ANNOTATION, Foreign, OWNER_ANNOTATION, OWNER_LABEL, StoredAccount};
pub use plan::{AccountAction, AccountChange, Goal, Leftovers, Mark, MemberChange, Observed, Plan};
pub use pod::Pod;
pub use s3::{Access, Grant, KmsKey, Origin};
pub use set::{AccountName, Cluster, ClusterSource, Mechanism, Member, MemberKind, ServiceAccount, TenantSet};
pub use stored::{AGENT, Found, RoleQuota, StoredAssociation, StoredProvider, StoredRole};
pub use trust::{AUDIENCE, POD_IDENTITY_SERVICE, WEB_IDENTITY};

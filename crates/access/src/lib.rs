//! Who may do what in Kubernetes: identities, requests, RBAC, Policies and the chain that orders them.
//!
//! ```text
//! text -> Inputs -> Model { Chain, Rbac, NodeAuthorizer, Policies, Resources }
//! (Chain, Request) -> Walk -> Trace -> Verdict (enforcement) | Answer (analysis)
//! ```
//!
//! Nothing here does I/O. A [`Walk`] stops at each remote webhook, and its caller makes the call or leaves it open.

pub mod admission;
pub mod chain;
mod conditions;
mod gateway;
mod grouped;
mod inputs;
mod names;
pub mod node;
pub mod policy;
pub mod rbac;
pub mod release_record;
mod reply;
mod request;
mod request_variable;
mod reserved;
mod resources;
pub mod review;
mod review_version;
pub mod scope;
pub mod selector;
mod snapshot;
pub mod spelling;
mod step;
mod target;
mod topic;
mod typed;
mod unrendered;
mod version;
mod workload;

pub use chain::{Chain, Decision, Trace, Verdict, Walk};
pub use conditions::{Condition, ConditionError, ConditionFailure, ConditionOutcome, Conditions};
pub use gateway::{VERBS_WITHOUT_URL, through_gateway};
pub use grouped::Grouped;
pub use inputs::{Inputs, Model};
pub use names::{is_dns_label, is_dns_subdomain};
pub use rbac::read::GROUP as RBAC_GROUP;
pub use reply::decode_reply;
pub use request::{
    AUTHENTICATION_GROUP, Action, Identity, NODE_PREFIX, Request, ResourceAction, SERVICE_ACCOUNT_PREFIX, STREAMS,
    UrlAction, groups,
};
pub use reserved::reserved_names;
pub use resources::{Lookup, Resource, Resources};
pub use snapshot::{SNAPSHOT_KIND, Unlisted};
pub use step::StepKind;
pub use target::{TargetError, parse_target, parse_unambiguous_target};
pub use topic::{API_VERSION, RBAC_KINDS, Topic};
pub use typed::{COLLECTION_VERBS, REQUEST_VERBS, SPECIAL_VERBS, TypedAction, TypedError};
pub use unrendered::placeholder_in_policy;
pub use version::{KubernetesVersion, VersionError};
pub use workload::{WORKLOAD_KINDS, WorkloadKind};

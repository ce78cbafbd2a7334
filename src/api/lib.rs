//! The wire types of `muster.dev/v1alpha1`. Their doc comments are what `kubectl explain` prints, and what
//! `docs/reference/wrapper-api.md` and `docs/reference/queue-api.md` are generated from.

mod backend;
mod condition;
pub mod crd;
mod error;
mod existing;
mod first_match;
mod flavor;
mod group_kind;
mod health;
mod item;
mod item_status;
pub mod json;
pub mod kueue;
pub mod labels;
pub mod names;
mod provisioning;
mod quantity;
mod queue;
mod reason;
#[cfg(any(test, feature = "testing"))]
pub mod reference_page;
mod selector;
mod status;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod time;
mod topology;
pub mod usage;
mod vector;
mod wrapper;

pub use backend::{BackendSpec, BackendStatus, System, of_batch_scheduler};
pub use condition::Condition;
pub use error::{ParseError, ReadCause, ReadError, TemplateError};
pub use existing::{Driver, Existing};
pub use first_match::{FirstMatch, LabelOrAnnotation, SELECTABLE_ANNOTATIONS};
pub use flavor::{
    Flavor, FlavorStatus, MAX_FLAVORS, describe_amount, describe_resource, flavored, split_flavor,
};
pub use group_kind::GroupKind;
pub use health::{ExitCodes, UnhealthyResource};
pub use item::{
    ItemSpec, MAX_ITEMS, OnMissing, Readiness, RetainPolicy, Role, RuleSpec, TaskGroupSpec,
    TemplateFile,
};
pub use item_status::{
    GroupAssignment, GroupStatus, ItemState, ItemStatus, PodCounts, PodFailure, PodLoss,
};
pub use json::Template;
pub use provisioning::{ProvisioningRequest, ProvisioningStatus, RequestedPods};
pub use quantity::Quantity;
pub use queue::{
    Budget, ElasticPool, MAX_QUEUE_DEPTH, PerUser, PolicySpec, Preemption, QueueAlias, QueueSpec,
    QueueState, QueueStatus, RecentUsage, queue_definition,
};
pub use reason::{Reason, Why};
pub use selector::{
    Effect as TaintEffect, Expression, LabelSelector, Labelled, Labels, Operator, PackedLabels,
    Taint, Toleration, has_labels,
};
pub use status::{EvictionNotice, Excused, PastAttempt, State, WrapperStatus};
pub use time::{Span, Time};
pub use topology::{MAX_TOPOLOGY_LEVELS, Topology, TopologyMode, TopologySlice, WrapperTopology};
pub use vector::{PODS, ResourceList, Resources, is_extended};
pub use wrapper::{
    Backoff, Growth, MakeRoom, OnPreemption, Restart, RestartPolicy, RestartRule, Retain, Timeouts,
    WrapperSpec, wrapper_definition,
};

pub const GROUP: &str = "muster.dev";
pub const VERSION: &str = "v1alpha1";

/// For `skip_serializing_if`: status leaves out what is empty.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

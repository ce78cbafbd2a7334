//! The wire types of `muster.dev/v1alpha1`. Their doc comments are what `kubectl explain` prints.

mod backend;
mod condition;
pub mod crd;
mod first_match;
mod health;
mod item;
mod item_status;
pub mod json;
pub mod marks;
mod queue;
mod reason;
mod selector;
mod status;
mod time;
mod wrapper;

pub use backend::{BackendSpec, BackendStatus, System};
pub use condition::Condition;
pub use first_match::{FirstMatch, SELECTABLE_ANNOTATIONS, Spelling};
pub use health::{ExitCodes, UnhealthyResource};
pub use item::{ItemSpec, OnMissing, Readiness, Role, RuleSpec, TaskGroupSpec, TemplateFile, Topology, TopologyMode};
pub use item_status::{GroupStatus, ItemState, ItemStatus, PodCounts, PodFailure, PodLoss};
pub use json::Template;
pub use queue::{
    ElasticPool, MAX_QUEUE_DEPTH, PolicySpec, Preemption, QueueSpec, QueueState, QueueStatus, RecentUsage,
    queue_definition,
};
pub use reason::Reason;
pub use selector::{
    Effect as TaintEffect, Expression, LabelSelector, Labelled, Labels, Operator, PackedLabels, Taint, Toleration,
};
pub use status::{Excused, PastAttempt, State, WrapperStatus};
pub use time::{Span, Time};
pub use wrapper::{
    Backoff, Growth, MAX_ITEMS, MakeRoom, OnPreemption, Restart, RestartPolicy, RestartRule, Retain, RetainPolicy,
    Timeouts, WrapperSpec, wrapper_definition,
};

pub const GROUP: &str = "muster.dev";
pub const VERSION: &str = "v1alpha1";

/// For `skip_serializing_if`: status leaves out what is empty.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

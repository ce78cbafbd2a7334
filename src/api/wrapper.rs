//! The Wrapper kind and its spec. Every dialect is translated into this spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::crd::{Column, Names};
use super::{
    BackendSpec, ExitCodes, GROUP, ItemSpec, MAX_ITEMS, Reason, RetainPolicy, Span,
    UnhealthyResource, VERSION, WrapperStatus,
};

/// A set of objects that waits in a queue, starts only when all of its pods fit, and ends by per-item conditions.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.spec.queue) ? self.spec.queue : '') == (has(oldSelf.spec.queue) ? oldSelf.spec.queue : '') \
             || !has(oldSelf.status) || oldSelf.status.state in ['Pending', 'Suspended']",
    "fieldPath": ".spec.queue",
    "message": "the queue can change only while the wrapper is Pending or Suspended",
}]))]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart, so one bad half spares the other"
)]
struct Wrapper {
    /// What to run, and how it waits, restarts and ends.
    spec: WrapperSpec,
    /// Where the wrapper stands. Only Muster writes it.
    status: Option<WrapperStatus>,
}

impl WrapperSpec {
    pub const NAMES: Names = Names {
        group: GROUP,
        version: VERSION,
        kind: "Wrapper",
        plural: "wrappers",
        namespaced: true,
    };
}

pub fn wrapper_definition() -> Value {
    WrapperSpec::NAMES.definition::<Wrapper>(&[
        Column::new("State", "string", ".status.state"),
        Column::new("Reason", "string", ".status.reason"),
        Column::new("Queue", "string", ".status.queue"),
        Column::new("Tasks", "string", ".status.tasks"),
        Column::new("Attempt", "integer", ".status.attempt"),
        Column::AGE,
        Column::new("Place", "integer", ".status.placeInLine").wide(),
        Column::new("Estimated Start", "string", ".status.estimatedStart").wide(),
        Column::new("Message", "string", ".status.message").wide(),
    ])
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.priority) && has(self.priorityClassName))",
    "fieldPath": ".priorityClassName",
    "message": "give priority or priorityClassName, not both",
}]))]
pub struct WrapperSpec {
    /// The queue to wait in, such as root.research.vision. Case is ignored, _ is read as -, and "root." may be left
    /// out. Default: the label muster.dev/queue, then the namespace's annotation of that name, then root.default.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")
    )]
    pub queue: Option<String>,
    /// Further queues that it is charged to and must fit, such as one for a project beside one for a team. Their limits
    /// and guarantees apply; its place in line, nodes and timeouts come from queue alone.
    #[serde(default)]
    #[schemars(
        length(max = 8),
        inner(
            length(min = 1, max = 253),
            pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")
        )
    )]
    pub additional_queues: Vec<String>,
    /// A dialect's choice, where the administrator allows one. A Wrapper chooses by its queue.
    #[serde(skip)]
    pub backend: Option<BackendSpec>,
    /// Larger goes first. Default: 0.
    pub priority: Option<i32>,
    /// A PriorityClass whose value is the wrapper's priority. It is not put on the pods.
    pub priority_class_name: Option<String>,
    /// Priority gained for each second of waiting. Default: 0.
    #[serde(default)]
    pub priority_slope: f64,
    /// The most that is done for it when it does not fit, as far as its queue allows. Default: Preempt.
    #[serde(default)]
    pub make_room: MakeRoom,
    /// While true, the wrapper is out of the line and its objects are removed. Resuming runs every item again, and
    /// uses up no retry.
    #[serde(default)]
    pub suspend: bool,
    /// How long each stage may take. 0s switches a timeout off. One that is not set comes from the queue.
    #[serde(default)]
    pub timeouts: Timeouts,
    /// The fewest pods that must be running or have succeeded; complete items count as met. Staying below it for the
    /// start timeout is an infrastructure failure, at any point of the run. It replaces the check that each task
    /// group comes up. 0 switches the default start timeout off.
    pub min_available: Option<u32>,
    /// When a new attempt is made.
    #[serde(default)]
    pub restart: Restart,
    /// Node labels that mark a resource as unhealthy. When a running pod asks for the resource on such a node, the
    /// attempt ends as NodeUnhealthy. Pods that ask for the resource are kept off such nodes.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub leave_unhealthy: Vec<UnhealthyResource>,
    /// What stays once the wrapper is Completed or Failed.
    #[serde(default)]
    pub retain: Retain,
    /// Deletes the wrapper, and with it all that it made, this long after it is Completed or Failed.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i64>,
    /// The objects to create, and room for pods that something else creates. They cannot be changed.
    #[schemars(length(min = 1, max = MAX_ITEMS), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self == oldSelf",
            "message": "items cannot be changed; delete the wrapper and apply it again",
        }],
    ))]
    pub items: Vec<ItemSpec>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum MakeRoom {
    /// It takes only room that is free, and later gangs pass it.
    Never,
    /// It may get a reservation, but nothing is evicted for it.
    Reserve,
    /// It may get a reservation, and others may be evicted for it.
    #[default]
    Preempt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeouts {
    /// The longest wait in the queue, for each attempt. Then the wrapper is Failed. Default: none.
    pub pending: Option<Span>,
    /// The longest time from when an item is due until its pods are up. Missing it is an infrastructure failure.
    /// Default: 10m.
    pub start: Option<Span>,
    /// The longest time from when an item is due until all of its pods exist. Missing it counts as missing start.
    /// Default: none.
    pub creation: Option<Span>,
    /// How long an item may have a failed pod that is not replaced, or one with a final exit code. Then the item has
    /// failed. Default: none, so only the item's own rules fail it.
    pub failure: Option<Span>,
    /// The longest time from admission to the end of an attempt. Then the wrapper is Failed. Default: none.
    pub run: Option<Span>,
    /// The longest time from the first admission to the end, over all attempts. Then the wrapper is Failed.
    /// Default: none.
    pub total: Option<Span>,
    /// How long a stopping pod may outlast its own grace period before it is deleted by force.
    /// Default: 5m.
    pub teardown: Option<Span>,
}

impl Timeouts {
    /// These timeouts, with those of `defaults` where none is set.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            pending: self.pending.or(defaults.pending),
            start: self.start.or(defaults.start),
            creation: self.creation.or(defaults.creation),
            failure: self.failure.or(defaults.failure),
            run: self.run.or(defaults.run),
            total: self.total.or(defaults.total),
            teardown: self.teardown.or(defaults.teardown),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Restart {
    /// Which ends lead to a new attempt. Default: OnInfrastructureFailure.
    pub policy: RestartPolicy,
    /// The most retries; -1 is no limit. Default: 3, or no limit under Always.
    #[schemars(range(min = -1))]
    pub limit: Option<i32>,
    /// The pause before a retry.
    pub backoff: Backoff,
    /// What happens when the queue takes the wrapper's room back. Default: Requeue.
    pub on_preemption: OnPreemption,
    /// Ends that are retried whatever the policy, each rule with a count of its own. All rules that list an end must
    /// have a retry left, as must limit.
    #[schemars(length(max = 8))]
    pub rules: Vec<RestartRule>,
    /// An attempt that has lasted this long sets all counts of retries back to zero. Default: never.
    pub reset_after: Option<Span>,
    /// Exit codes of a failed item's pods after which there is no retry.
    pub exit_codes: ExitCodes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RestartRule {
    /// The reasons for which an attempt, or with PendingTimeout a wait in line, may have ended.
    #[schemars(with = "Vec<String>", length(min = 1, max = 16), extend("items" = {"type": "string", "enum": Reason::RETRIABLE}))]
    pub reasons: Vec<Reason>,
    /// The most retries by this rule. Default: no limit of its own.
    pub limit: Option<u32>,
    /// Sets its count back to zero whenever an attempt ends for a reason that it does not list.
    #[serde(default)]
    pub consecutive: bool,
    /// Replaces restart.backoff, and grows by this rule's count. The first rule that has one applies.
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartPolicy {
    /// The first failure is final, whatever its cause.
    Never,
    /// Retry after an eviction, a lost node or a missed start timeout.
    #[default]
    OnInfrastructureFailure,
    /// Also retry when an item fails or is deleted.
    OnFailure,
    /// Also run again after success.
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnPreemption {
    /// Go back in line, using up no retry.
    #[default]
    Requeue,
    /// End as Failed.
    Fail,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Backoff {
    /// The pause before the first retry. Default: 10s.
    pub initial: Option<Span>,
    /// How the pause grows. Default: Exponential.
    pub growth: Growth,
    /// The longest pause. Default: 5m, or the initial pause if that is longer.
    pub max: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Growth {
    /// It doubles with each retry.
    #[default]
    Exponential,
    /// It grows by the initial pause with each retry.
    Linear,
    /// It stays the same.
    Constant,
}

impl Growth {
    /// What `initial` has grown to after that many steps.
    pub fn after(self, steps: u32, initial: Span) -> Span {
        initial.times(match self {
            Self::Exponential => 2u32.saturating_pow(steps),
            Self::Linear => steps.saturating_add(1),
            Self::Constant => 1,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Retain {
    /// When objects that run nothing any more stay: finished Jobs and pods with their logs, Services, ConfigMaps.
    /// What still runs is removed. Default: Always.
    pub policy: RetainPolicy,
    /// Removes the retained objects this long after the end. Default: they stay until the wrapper is deleted.
    pub duration: Option<Span>,
    /// Lets the pods of a complete item run on, such as a Deployment's that is complete when Available. They are
    /// charged to the queue until they end. A failure still stops them.
    pub running_tasks: bool,
    /// After the last attempt has failed, stops nothing that is retained, so that it can be looked into. Its pods are
    /// charged to the queue until they end.
    pub running_after_failure: bool,
}

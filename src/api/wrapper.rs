//! The Wrapper kind and its spec. Every dialect is translated into this spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::crd::{Column, Names};
use super::{
    BackendSpec, ExitCodes, GROUP, ItemSpec, MAX_FLAVORS, MAX_ITEMS, Reason, RetainPolicy, Span,
    UnhealthyResource, VERSION, WrapperStatus, WrapperTopology,
};

/// A Wrapper is a set of objects, its items, that waits in a queue as one piece of work. Muster creates the objects
/// only when all of their pods fit, and ends the wrapper according to the conditions of its items.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.spec.queue) ? self.spec.queue : '') == (has(oldSelf.spec.queue) ? oldSelf.spec.queue : '') \
             || !has(oldSelf.status) || oldSelf.status.state in ['Pending', 'Suspended']",
    "fieldPath": ".spec.queue",
    "message": "the queue can change only while the wrapper is Pending or Suspended",
}, {
    // A write that changes the state cannot change the spec, so it is spared the costly comparison.
    "rule": "(has(self.status) && (!has(oldSelf.status) || self.status.state != oldSelf.status.state)) \
             || self.spec.items == oldSelf.spec.items \
             || (has(self.spec.items[0].existing) && has(oldSelf.spec.items[0].existing))",
    "fieldPath": ".spec.items",
    "message": "items cannot be changed; delete the wrapper and apply it again",
}]))]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart, so one bad half spares the other"
)]
struct Wrapper {
    /// The spec says what to run, and how the wrapper waits, restarts and ends.
    spec: WrapperSpec,
    /// The status says how far the wrapper has come. Only Muster writes it.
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
    /// The queue in which the wrapper waits, such as `root.research.vision`. Case is ignored, `_` is read as `-`, and
    /// the prefix `root.` may be left out. The queue can change only while the wrapper is Pending or Suspended.
    /// Default: the wrapper's label or annotation `muster.dev/queue`, or else the namespace's annotation of that name, or else
    /// `root.default`.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")
    )]
    pub queue: Option<String>,
    /// Further queues that the wrapper is charged to and must fit, such as a project's queue beside a team's queue.
    /// Their limits and guarantees apply to the wrapper. Its place in line, its nodes and its timeouts come only from
    /// `queue`.
    #[serde(default)]
    #[schemars(
        length(max = 8),
        inner(
            length(min = 1, max = 253),
            pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")
        )
    )]
    pub additional_queues: Vec<String>,
    /// The flavors of its queue that the wrapper accepts, in the order in which Muster tries them. Default: all of the
    /// queue's flavors, in the queue's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_FLAVORS), inner(length(min = 1, max = 63)))]
    pub flavors: Vec<String>,
    /// Keeps the pods of all task groups together, on nodes that share one value of a label, such as one block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<WrapperTopology>,
    /// A dialect's choice, where the administrator allows one. A Wrapper chooses by its queue.
    #[serde(skip)]
    pub backend: Option<BackendSpec>,
    /// The wrapper's priority. Within a queue, the wrapper with the larger priority goes first. Among equal priorities
    /// the older wrapper goes first, and then namespace and name decide. Default: 0.
    pub priority: Option<i32>,
    /// The name of one of the queue's `priorityClasses`, or else of a PriorityClass. Its value becomes the wrapper's
    /// priority. Muster does not put the class on the pods.
    pub priority_class_name: Option<String>,
    /// The priority that the wrapper gains for each second that it waits. Muster adds it once a second. Default: 0.
    #[serde(default)]
    pub priority_slope: f64,
    /// The most that Muster may do for the wrapper when it does not fit. Muster does only as much as the queue also
    /// allows. Default: Preempt.
    #[serde(default)]
    pub make_room: MakeRoom,
    /// While this is true, the wrapper does not wait in its queue, and Muster removes its objects. When it is set back
    /// to false, every item runs again, and no retry is used up. Default: false.
    #[serde(default)]
    pub suspend: bool,
    /// These timeouts limit how long each stage of the wrapper's life may take. The value `0s` switches a timeout off.
    /// A timeout that is not set here comes from the queue, and has its default only if no queue on the path sets it.
    #[serde(default)]
    pub timeouts: Timeouts,
    /// The fewest pods that must be running or have succeeded. The pods of a complete item count as available. If the
    /// wrapper stays below this number for as long as the start timeout, at any point of its run, the attempt ends as
    /// an infrastructure failure. This check replaces the check that every task group comes up. The value 0 switches
    /// the default start timeout off.
    pub min_available: Option<u32>,
    /// These settings decide whether Muster makes a new attempt after one has ended, and how long it pauses first.
    #[serde(default)]
    pub restart: Restart,
    /// Node labels that mark a resource of a node as unhealthy. Muster keeps pods that ask for the resource off nodes
    /// with the label. If such a pod already runs on a node that gets the label, the attempt ends with the reason
    /// NodeUnhealthy.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub leave_unhealthy: Vec<UnhealthyResource>,
    /// These settings decide which of the wrapper's objects stay after it is Completed or Failed.
    #[serde(default)]
    pub retain: Retain,
    /// Muster deletes the wrapper, with everything that it created, this many seconds after it is Completed or Failed.
    /// Default: the wrapper is never deleted.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i64>,
    /// The parts of the wrapper. An item is an object that Muster creates, or a booking for pods that something else
    /// creates. The items cannot be changed after the wrapper is created.
    #[schemars(length(min = 1, max = MAX_ITEMS), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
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
    /// The wrapper takes only capacity that is free, and later gangs can pass it.
    Never,
    /// Muster may reserve capacity for the wrapper, but evicts nothing for it.
    Reserve,
    /// Muster may reserve capacity for the wrapper, and may evict other work for it.
    #[default]
    Preempt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeouts {
    /// The longest time that the wrapper may wait in its queue, counted anew for each attempt. After that time the
    /// wrapper is Failed. Default: no limit.
    pub pending: Option<Span>,
    /// The longest time that admitted items may wait for a ProvisioningRequest, over all of its tries. After that time
    /// the wrapper goes back into its queue, and uses up no retry. Default: `30m`.
    pub provisioning: Option<Span>,
    /// The longest time from when an item is due to be created until its pods are up. Missing this timeout is an
    /// infrastructure failure. It also limits how long a running gang may wait for the replacement of a pod that it has
    /// lost. Default: `10m`.
    pub start: Option<Span>,
    /// The longest time from when an item is due to be created until all of its pods exist. Missing this timeout ends
    /// the attempt with the reason StartTimeout. Default: no limit.
    pub creation: Option<Span>,
    /// How long an item may have a failed pod that has not been replaced, or a pod with an exit code that allows no
    /// retry. After that time the item has failed. Default: no limit, so that only the item's own rules fail it.
    pub failure: Option<Span>,
    /// The longest time from the admission of an attempt to its end. After that time the wrapper is Failed. Default: no
    /// limit.
    pub run: Option<Span>,
    /// The longest time from the wrapper's first admission to its end, over all attempts. After that time the wrapper
    /// is Failed. Default: no limit.
    pub total: Option<Span>,
    /// How long a stopping pod may outlast its own grace period, as happens on a dead node, before Muster deletes the
    /// pod by force. Default: `5m`.
    pub teardown: Option<Span>,
}

impl Timeouts {
    /// These timeouts, with those of `defaults` where none is set.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            pending: self.pending.or(defaults.pending),
            provisioning: self.provisioning.or(defaults.provisioning),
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
    /// Which ends of an attempt lead to a new attempt. Default: OnInfrastructureFailure.
    pub policy: RestartPolicy,
    /// The largest number of retries. The value -1 means no limit. Default: 3, or no limit if the policy is Always.
    #[schemars(range(min = -1))]
    pub limit: Option<i32>,
    /// These settings decide how long Muster pauses before a retry.
    pub backoff: Backoff,
    /// What happens to the wrapper when its queue takes its capacity back. Default: Requeue.
    pub on_preemption: OnPreemption,
    /// Rules that retry an attempt that ended for certain reasons, whatever the policy says. Each rule counts its own
    /// retries. Muster retries only if every rule that lists the reason has a retry left, and `restart.limit` has one
    /// left too.
    #[schemars(length(max = 8))]
    pub rules: Vec<RestartRule>,
    /// When an attempt has lasted this long, Muster sets all counts of retries back to zero. Default: the counts are
    /// never reset.
    pub reset_after: Option<Span>,
    /// These lists decide by the exit codes of a failed item's pods whether a retry is allowed.
    pub exit_codes: ExitCodes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RestartRule {
    /// The rule applies when an attempt has ended for one of these reasons. With PendingTimeout it also applies when
    /// the wrapper has waited too long in its queue.
    #[schemars(with = "Vec<String>", length(min = 1, max = 16), extend("items" = {"type": "string", "enum": Reason::RETRIABLE}))]
    pub reasons: Vec<Reason>,
    /// The largest number of retries that this rule allows. Default: the rule has no limit of its own.
    pub limit: Option<u32>,
    /// If true, the rule's count goes back to zero whenever an attempt ends for a reason that the rule does not list.
    /// Default: false.
    #[serde(default)]
    pub consecutive: bool,
    /// Replaces `restart.backoff` for retries by this rule. The pause grows with this rule's own count. If several
    /// rules list the reason, the first one that has a `backoff` applies.
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartPolicy {
    /// The first failure is final. A wrapper that is preempted or loses its capacity still waits again, unless
    /// `onPreemption` is Fail.
    Never,
    /// Muster retries after an eviction, a lost node or a missed start timeout.
    #[default]
    OnInfrastructureFailure,
    /// Muster retries after an infrastructure failure, and also when an item fails or is deleted.
    OnFailure,
    /// Muster retries as with OnFailure, and also runs the wrapper again after it has succeeded.
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnPreemption {
    /// The wrapper goes back into its queue, and uses up no retry.
    #[default]
    Requeue,
    /// The wrapper ends as Failed.
    Fail,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Backoff {
    /// The pause before the first retry. Default: `10s`.
    pub initial: Option<Span>,
    /// How the pause grows from one retry to the next. Default: Exponential.
    pub growth: Growth,
    /// The longest pause. Default: `5m`, or the initial pause if that is longer.
    pub max: Option<Span>,
}

impl Backoff {
    const FIRST_PAUSE: Span = Span::seconds(10);
    const LONGEST_PAUSE: Span = Span::seconds(300);

    /// The pause after this many earlier ones.
    pub fn pause(&self, steps: u32) -> Span {
        let initial = self.initial.unwrap_or(Self::FIRST_PAUSE);
        self.growth
            .after(steps, initial)
            .min(self.max.unwrap_or(Self::LONGEST_PAUSE.max(initial)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Growth {
    /// The pause doubles with each retry.
    #[default]
    Exponential,
    /// The pause grows by the initial pause with each retry.
    Linear,
    /// The pause stays the same.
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
    /// Whether Muster keeps the objects that no longer run anything, such as finished Jobs, pods with their logs,
    /// Services and ConfigMaps. Muster removes objects that still run. Default: Always.
    pub policy: RetainPolicy,
    /// Muster removes the retained objects this long after the wrapper has ended. Default: they stay until the wrapper
    /// is deleted.
    pub duration: Option<Span>,
    /// If true, the pods of a complete item keep running, such as those of a Deployment that counts as complete once it
    /// is Available. The pods are charged to the queue until they end, and other queues can reclaim their capacity. A
    /// failure of the wrapper still stops them. Default: false.
    pub running_tasks: bool,
    /// If true, Muster stops none of the retained objects after the last attempt has failed, so that you can debug
    /// them. Their pods are charged to the queue until they end, and other queues can reclaim their capacity. Default:
    /// false.
    pub running_after_failure: bool,
}

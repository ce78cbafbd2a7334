//! A wrapper's status. It is also the engine's only record: with the objects it names, it is all a restart needs.
//!
//! Its size depends on the number of items and groups, never on the number of pods or attempts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BackendStatus, Condition, GroupStatus, ItemStatus, ProvisioningStatus, Reason, Span, Time,
    is_default,
};
use crate::ResourceList;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[value(rename_all = "verbatim")]
pub enum State {
    /// The wrapper waits in its queue. None of its objects exist yet.
    #[default]
    Pending,
    /// The wrapper is admitted. Muster is creating its objects, and its pods are coming up.
    Starting,
    /// The wrapper's pods have come up. Some may have been lost since, and later items may still be starting.
    Running,
    /// Some Task items are complete, but the wrapper is not complete yet.
    RunningHoldCompletion,
    /// The wrapper neither waits nor runs, because `spec.suspend` or the annotation `muster.dev/suspend` is true.
    Suspended,
    /// Muster is removing the objects of the last attempt, or is pausing before the next attempt.
    Requeuing,
    /// Every Task item is complete. If there is no Task item, the pods of the Hold items have succeeded. This state is
    /// final.
    Completed,
    /// The wrapper has failed, and Muster will not try it again. This state is final.
    Failed,
}

impl State {
    /// Whether an attempt is under way, and so holds a booking.
    pub fn is_active(self) -> bool {
        matches!(
            self,
            Self::Starting | Self::Running | Self::RunningHoldCompletion
        )
    }

    /// Whether the latest attempt is still the one that counts.
    pub fn has_begun(self) -> bool {
        self.is_active() || self.is_final()
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WrapperStatus {
    /// The wrapper's state.
    pub state: State,
    /// Why the wrapper is in this state, as one word for programs to read.
    #[serde(default)]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why the wrapper is in this state, as a sentence. For a waiting wrapper it says which resource is short, by how
    /// much, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// When the wrapper entered this state.
    #[serde(default)]
    pub since: Time,
    /// The `metadata.generation` of the object for which Muster computed this status.
    #[serde(default)]
    pub observed_generation: i64,
    /// The conditions that `kubectl wait --for=condition=` can wait for: Admitted, Running, Completed, Failed and
    /// Finished. Finished is true once the wrapper is Completed or Failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// Names the fields that Muster ignores, and anything else about the spec that its author should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The full name of the queue that the wrapper waits in or is charged to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: String,
    /// The user who submitted the work, from the annotation `muster.dev/user`. The field is absent if that was not
    /// recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: String,
    /// The full names of the further queues that the wrapper is charged to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub additional_queues: Vec<String>,
    /// The flavor in which the latest attempt was admitted, if its queue has flavors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flavor: Option<String>,
    /// The flavors in which the wrapper was admitted and got no nodes, each with the time until which all work tries
    /// that flavor last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub out_of_stock: BTreeMap<String, Time>,
    /// What Muster has asked an autoscaler for in this attempt. There is one entry for each set of items that became due
    /// together and could need new nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisioning: Vec<ProvisioningStatus>,
    /// The other quota system that decides when the wrapper starts, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend: Option<BackendStatus>,
    /// The place of a waiting wrapper in its queue, counted from 1. A place beyond 10 is rounded up to one significant
    /// digit, so 23 is shown as 30.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place_in_line: Option<u32>,
    /// The time by which a waiting wrapper will probably have started. It follows from the predicted run times or the run
    /// timeouts of the work ahead, and is absent if those do not free enough capacity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated_start: Option<Time>,
    /// How long the latest attempt, or the next one if it has an estimated start, is expected to run. That is the
    /// prediction from earlier runs, or the run timeout if that is shorter. Muster ends no attempt for running longer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expected_run: Option<Span>,
    /// When the latest attempt last said that it had written a checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpointed_at: Option<Time>,
    /// Set while the attempt has been told that it will be evicted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub eviction_notice: Option<EvictionNotice>,
    /// Says for whom Muster last took away one of this attempt's pods beyond `minMember`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_shrink: String,
    /// What the gang books when it is admitted. For each resource, this is the most that the items can use at the same
    /// time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: ResourceList,
    /// The number of complete Task items and the number of all Task items, such as `1/2`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: String,
    /// How many times the wrapper has been admitted.
    #[serde(default)]
    pub attempt: u32,
    /// How many retries the wrapper has used of `restart.limit`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// How many retries each entry of `restart.rules` has used, in the order of the rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries_by_rule: Vec<u32>,
    /// How many attempts had been made when the object was last edited. It is set only for kinds that run again when
    /// they are edited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts_before_edit: u32,
    /// True if the wrapper is Failed only because `restart.limit` allows no further retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries_exhausted: bool,
    /// When the wait that `prioritySlope` counts began, such as when the wrapper was resumed. The field is absent if
    /// the wait began at the wrapper's creation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued_at: Option<Time>,
    /// When the first attempt was admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_admitted_at: Option<Time>,
    /// When the latest attempt was admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admitted_at: Option<Time>,
    /// Since when the wrapper has had fewer pods up than `minAvailable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub below_min_available_since: Option<Time>,
    /// When the pause before the next attempt ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
    /// Since when Muster has reserved capacity for the waiting wrapper.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved_at: Option<Time>,
    /// Since when the waiting wrapper has had the right to evict, and has waited because its victims are protected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub eviction_delayed_at: Option<Time>,
    /// Orders the waiting wrappers of one queue and priority, so that their users take turns. The earliest goes first. It
    /// is no start time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Option<Time>,
    /// The run time that preempted attempts have lost since their last checkpoints. The next attempt is protected from reclaim for this
    /// long, up to the queue's `maxProtection`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_to_preemption: Option<Span>,
    /// Why Muster stopped the pods that had kept running after the wrapper's end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reclaimed: String,
    /// True while the wrapper restarts after a crash or an edit and keeps its booking for the next attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_room: bool,
    /// The time for which this attempt was held up because the controller was not running, or because it waited for its
    /// first nodes from an autoscaler. The run timeout and the total timeout do not count this time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excused: Option<Excused>,
    /// A hash of the items with which the latest attempt was admitted. It is set only for kinds whose items can be
    /// edited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec_hash: String,
    /// The status of each item, in the order of the spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Vec<ItemStatus>,
    /// How the last five attempts before the current one ended, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<PastAttempt>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Excused {
    /// How long the attempt was held up in total.
    pub time: Span,
    /// When the last such delay ended.
    pub until: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionNotice {
    /// When the notice was given.
    pub given_at: Time,
    /// When the attempt is evicted, unless it reports a checkpoint earlier.
    pub evict_at: Time,
    /// Says who takes its room.
    pub message: String,
}

impl EvictionNotice {
    pub fn describe(&self) -> String {
        format!(
            "it will be evicted at {}, or at its next checkpoint: {}",
            self.evict_at, self.message
        )
    }
}

impl WrapperStatus {
    /// Where a run or total timeout counts from, given the admission that it refers to.
    pub fn timed_from(&self, admitted: Time) -> Time {
        admitted + self.excused.map_or(Span::ZERO, |excused| excused.time)
    }

    /// Whether it is between two attempts, and still has the booking of the last.
    pub fn is_keeping_room(&self) -> bool {
        self.keeps_room && self.state == State::Requeuing
    }

    /// Whether an item is booked, and is not created until an autoscaler has supplied nodes.
    pub fn awaits_nodes(&self, item: &str) -> bool {
        let mut waits = self.provisioning.iter().filter(|wait| wait.is_waiting());
        self.state.is_active() && waits.any(|wait| wait.items.iter().any(|own| own == item))
    }

    pub fn item(&self, name: &str) -> Option<&ItemStatus> {
        self.items.iter().find(|item| item.name == name)
    }

    pub fn group(&self, item: &str, group: &str) -> Option<&GroupStatus> {
        self.item(item)?
            .task_groups
            .iter()
            .find(|known| known.name == group)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastAttempt {
    /// The attempt's number, counted from 1.
    pub attempt: u32,
    /// When the attempt was admitted.
    pub admitted_at: Time,
    /// When the attempt ended.
    pub ended_at: Time,
    /// Why the attempt ended, as one word for programs to read.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why the attempt ended, as a sentence.
    pub message: String,
}

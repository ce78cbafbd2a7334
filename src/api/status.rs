//! A wrapper's status. It is also the engine's only record: with the objects it names, it is all a restart needs.
//!
//! Its size depends on the number of items and groups, never on the number of pods or attempts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackendStatus, Condition, GroupStatus, ItemStatus, Reason, Span, Time, is_default};
use crate::ResourceList;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[value(rename_all = "verbatim")]
pub enum State {
    /// Waiting in its queue. Nothing exists yet.
    #[default]
    Pending,
    /// Admitted. Its objects are being created and its pods are coming up.
    Starting,
    /// Its pods have come up. Some may have been lost since, and later items may be starting.
    Running,
    /// Some Task items are complete, but the wrapper is not.
    RunningHoldCompletion,
    /// Out of the line because spec.suspend is true.
    Suspended,
    /// Removing the last attempt, or pausing before the next.
    Requeuing,
    /// Every Task item is complete or, if it has none, its Hold items' pods have succeeded. Final.
    Completed,
    /// It has failed and will not be tried again. Final.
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
    /// Where the wrapper stands.
    pub state: State,
    /// Why, in one word.
    #[serde(default)]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why, in a sentence. For a waiting wrapper: what is short, by how much, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// When it entered this state.
    #[serde(default)]
    pub since: Time,
    /// The generation of the spec that this status was worked out for.
    #[serde(default)]
    pub observed_generation: i64,
    /// Admitted, Running, Completed, Failed and Finished, for `kubectl wait --for=condition=`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// Fields that are ignored, and other things about the spec that its author should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The full name of the queue that it waits in or is charged to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: String,
    /// The full names of the further queues that it is charged to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub additional_queues: Vec<String>,
    /// The other system that decides when it starts, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend: Option<BackendStatus>,
    /// While it waits: its place in its queue, from 1. Beyond 10 it is rounded up to one digit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place_in_line: Option<u32>,
    /// While it waits: when it starts if nothing new is submitted and those before it run until their timeouts. Absent
    /// where run timeouts do not make the room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated_start: Option<Time>,
    /// Who last took one of this attempt's pods beyond minMember.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_shrink: String,
    /// What the gang books when it is admitted: for each resource, the most that its items can use at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: ResourceList,
    /// Complete Task items out of all, such as 1/2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: String,
    /// How many times it has been admitted.
    #[serde(default)]
    pub attempt: u32,
    /// How many retries it has used of restart.limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// How many retries each of restart.rules has used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries_by_rule: Vec<u32>,
    /// For kinds that run again when they are edited: how many attempts had been made at the last edit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts_before_edit: u32,
    /// True if it is Failed only because restart.limit allows no further retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries_exhausted: bool,
    /// When the wait that prioritySlope counts began, if that is not the wrapper's creation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued_at: Option<Time>,
    /// When the first attempt was admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_admitted_at: Option<Time>,
    /// When the latest attempt was admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admitted_at: Option<Time>,
    /// Since when fewer pods than minAvailable have been up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub below_min_available_since: Option<Time>,
    /// When the pause before the next attempt ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
    /// While it waits: since when room has been reserved for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved_at: Option<Time>,
    /// The run time of all attempts that were preempted. The next is protected from reclaim for as long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_to_preemption: Option<Span>,
    /// Why the pods that ran on after its end were stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reclaimed: String,
    /// True while it restarts after a crash or an edit, and keeps its booking for the next attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_room: bool,
    /// The time for which the controller's absence held this attempt up. The run and total timeouts do not count it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excused: Option<Excused>,
    /// For kinds whose items can be edited: a hash of those that the latest attempt was admitted with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec_hash: String,
    /// Where each item stands, in the order of the spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Vec<ItemStatus>,
    /// How the last five attempts before this one ended, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<PastAttempt>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Excused {
    /// How long in all.
    pub time: Span,
    /// When the last such absence ended.
    pub until: Time,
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
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// When it was admitted.
    pub admitted_at: Time,
    /// When it ended.
    pub ended_at: Time,
    /// Why it ended, in one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why it ended, in a sentence.
    pub message: String,
}

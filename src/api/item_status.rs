//! The status of one item: its object, its pods and what is booked for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Reason, Role, Time, is_default};
use crate::ResourceList;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ItemState {
    /// Not created yet.
    #[default]
    Pending,
    /// Created, and its pods are coming up.
    Starting,
    /// Created, and its pods, if it has any, have come up.
    Running,
    /// A rule of completeWhen has held.
    Complete,
    /// It has failed.
    Failed,
    /// Someone else deleted it.
    Missing,
    /// The attempt ended before the item did.
    Stopped,
}

impl ItemState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Pending | Self::Starting | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ItemStatus {
    /// The item's name.
    pub name: String,
    /// What it means for the wrapper's end.
    pub role: Role,
    /// Where it stands.
    pub state: ItemState,
    /// Why, in one word.
    #[serde(default)]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why, in a sentence, with the words of a pod that is in trouble.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The API group and version of its object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: String,
    /// The kind of its object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// The name of its object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_name: String,
    /// The UID of the object that this attempt created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    /// When it became due to be created. Its start timeout counts from here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub due_at: Option<Time>,
    /// When its pods had come up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// When it first met its readiness, if it has that field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_at: Option<Time>,
    /// With idleTimeout: since when it has had no live pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_since: Option<Time>,
    /// Since when it has had fewer running pods than it needs, and a pod that waits to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub short_since: Option<Time>,
    /// Since when its object has read as failed, while its pods had yet to show why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing_since: Option<Time>,
    /// When it completed or failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished_at: Option<Time>,
    /// Its pods of this attempt, by phase.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods: PodCounts,
    /// The last five of its pods that failed in this attempt, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_failures: Vec<PodFailure>,
    /// A pod that it lost to the cluster and has not yet replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_pod: Option<PodLoss>,
    /// What the API server warned of when the object was created, such as unknown fields.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// What is booked for its pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_groups: Vec<GroupStatus>,
}

impl ItemStatus {
    /// Its message, if something is wrong with an item that has not ended. A plain count during its start is not.
    pub fn trouble(&self) -> Option<&str> {
        let is_count = self.state == ItemState::Starting && self.message.ends_with(" pods are up");
        let is_waiting = self.reason == Reason::WaitingForItems;
        Some(self.message.as_str()).filter(|message| {
            !(self.state.is_over() || message.is_empty() || is_count || is_waiting)
        })
    }
}

impl GroupStatus {
    pub fn booked_pods(&self) -> u32 {
        self.booked
            .map_or(self.min_member, |booked| booked.min(self.min_member))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PodCounts {
    /// Pods that have not started, gated ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: u32,
    /// Pods that are running.
    #[serde(skip_serializing_if = "is_default")]
    pub running: u32,
    /// Pods that have succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: u32,
    /// Pods that have failed, also those that are gone by now.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: u32,
}

impl PodCounts {
    pub fn total(&self) -> u32 {
        [self.pending, self.running, self.succeeded, self.failed]
            .into_iter()
            .fold(0, u32::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodFailure {
    /// When it failed.
    pub at: Time,
    /// The pod's name.
    pub pod: String,
    /// The exit code of the container that failed, if one ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The cluster's word for it, such as OOMKilled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodLoss {
    /// When the pod was lost.
    pub at: Time,
    /// Disrupted for an eviction, a preemption or a lost node; NodeFailure if its node refused or dropped it.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Which pod, and what the cluster said.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// The task group's name.
    pub name: String,
    /// The number of pods that are booked at admission.
    pub min_member: u32,
    /// The number that are booked, once that is less: the item was scaled down, or has few pods left to run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub booked: Option<u32>,
    /// What is booked for each pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: ResourceList,
    /// What its pods really asked for, if that was more. The next attempt books this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_request: ResourceList,
    /// Where its pods were planned at admission. It is kept while the wrapper is Starting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub assignment: Option<Arc<GroupAssignment>>,
}

/// Where a task group's pods are to go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupAssignment {
    /// The value of its topology's label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domain: Option<String>,
    /// The number of pods for each node.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, u32>")]
    pub nodes: BTreeMap<SmolStr, u32>,
}

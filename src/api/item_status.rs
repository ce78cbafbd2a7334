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
    /// Muster has not created the item yet.
    #[default]
    Pending,
    /// The item has been created, and its pods are coming up.
    Starting,
    /// The item has been created, and its pods, if it has any, have come up.
    Running,
    /// The item is complete, as when a rule of `completeWhen` has held.
    Complete,
    /// The item has failed.
    Failed,
    /// Someone else has deleted the item's object.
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
    /// What the item means for the wrapper's completion.
    pub role: Role,
    /// The item's state.
    pub state: ItemState,
    /// Why the item is in this state, as one word for programs to read.
    #[serde(default)]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Why the item is in this state, as a sentence. If one of its pods is in trouble, the message quotes what the
    /// cluster says about that pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The API group and version of the item's object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: String,
    /// The kind of the item's object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// The name of the item's object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_name: String,
    /// The UID of the object that this attempt created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    /// When the item became due to be created. Its start timeout counts from this time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub due_at: Option<Time>,
    /// When the item's pods had come up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// When the item first had as many ready pods as its `readiness` requires. It is set only for an item that has that
    /// field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_at: Option<Time>,
    /// Since when the item has had no live pod. It is set only for an item that has an `idleTimeout`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_since: Option<Time>,
    /// Since when the item has had fewer running pods than it needs, while one of its pods waits to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub short_since: Option<Time>,
    /// Since when the item's object has reported a failure whose cause its pods do not show yet. Muster waits briefly
    /// for the pods, to learn that cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing_since: Option<Time>,
    /// When the item completed or failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished_at: Option<Time>,
    /// The number of the item's pods in this attempt, by phase.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods: PodCounts,
    /// The last five of the item's pods that failed in this attempt, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_failures: Vec<PodFailure>,
    /// A pod that the item has lost through an eviction or a node's failure, and has not replaced yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_pod: Option<PodLoss>,
    /// Warnings about the item, such as those that the API server gave for unknown fields when Muster created the
    /// object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// What Muster has booked for each of the item's task groups.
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
    /// The number of pods that have not started, including those that wait at the scheduling gate.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: u32,
    /// The number of pods that are running.
    #[serde(skip_serializing_if = "is_default")]
    pub running: u32,
    /// The number of pods that have succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: u32,
    /// The number of pods that have failed, including those that no longer exist.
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
    /// When the pod failed.
    pub at: Time,
    /// The pod's name.
    pub pod: String,
    /// The exit code of the container that failed, if a container ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The reason that the cluster gave, such as OOMKilled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodLoss {
    /// When the pod was lost.
    pub at: Time,
    /// The reason is Disrupted for an eviction, a preemption or a lost node. It is NodeFailure if the pod's node
    /// refused or dropped the pod.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// Names the pod, and quotes what the cluster said about it.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// The task group's name.
    pub name: String,
    /// The number of pods that Muster books at admission.
    pub min_member: u32,
    /// The number of pods that are booked now. It is set only once that is fewer than `minMember`, because the item was
    /// scaled down or has few pods left to run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub booked: Option<u32>,
    /// The resources that Muster books for each pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: ResourceList,
    /// The resources that the group's pods really asked for, if that was more than `request`. The next attempt books
    /// this amount.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_request: ResourceList,
    /// The nodes that Muster planned for the group's pods at admission. The field is kept while the wrapper is
    /// Starting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub assignment: Option<Arc<GroupAssignment>>,
}

/// Where a task group's pods are to go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupAssignment {
    /// The value of the group's topology label on the planned nodes, if the group has a `topology`. The values of the
    /// queue's wider `topologyLevels` come first, as in `block-1/rack-4`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domain: Option<String>,
    /// The same for the wrapper's own `topology`.
    #[serde(default, rename = "wrapperDomain", skip_serializing_if = "is_default")]
    pub wrapper_domain: Option<String>,
    /// The number of pods that are planned for each node, by the node's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, u32>")]
    pub nodes: BTreeMap<SmolStr, u32>,
}

//! The part of a wrapper's status that says which nodes Muster has asked an autoscaler for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, Time, is_default};

/// Items that became due together, and that Muster creates only once an autoscaler has supplied their nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningStatus {
    /// The names of the items.
    pub items: Vec<String>,
    /// When the items began to wait. The provisioning timeout counts from this time.
    pub since: Time,
    /// The ProvisioningRequests of the current try. There are none during a pause, and while Muster plans the items'
    /// nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Vec<ProvisioningRequest>,
    /// When every request was Provisioned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisioned_at: Option<Time>,
    /// How many tries have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// Why the last try failed, in the autoscaler's words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_failure: String,
    /// When the pause before the next try ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningRequest {
    /// The name of the ProvisioningRequest, which is in the wrapper's namespace.
    pub name: String,
    /// The pool's `provisioningClass`.
    pub class_name: String,
    /// The pool's `provisioningParameters`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, String>,
    /// The pods for which the request asks for nodes.
    pub pod_sets: Vec<RequestedPods>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestedPods {
    /// The name of the pods' item.
    pub item: String,
    /// The name of the pods' task group.
    pub task_group: String,
    /// The number of pods that are to run in the pool.
    pub count: u32,
    /// The pool's `nodeLabels`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_labels: Labels,
}

impl ProvisioningStatus {
    pub fn is_waiting(&self) -> bool {
        self.provisioned_at.is_none()
    }

    /// Whether the items' nodes have yet to be planned for the current try.
    pub fn is_unplanned(&self) -> bool {
        self.is_waiting() && self.requests.is_empty()
    }
}

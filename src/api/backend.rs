//! Handing a wrapper's admission to another quota system.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::is_default;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum System {
    /// Muster creates a Workload for each wrapper, and starts the wrapper once Kueue has admitted the Workload.
    Kueue,
    /// Muster creates a PodGroup, and starts the wrapper once the PodGroup has left the phase Pending.
    Volcano,
    /// Muster marks the pods with YuniKorn's application, queue and task groups.
    YuniKorn,
    /// Muster creates a PodGroup for the Coscheduling plugin of scheduler-plugins.
    Coscheduling,
}

impl fmt::Display for System {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendSpec {
    /// The quota system that decides when a wrapper starts.
    pub name: System,
    /// The queue to use in that system. For Kueue this is a LocalQueue, and Coscheduling has no queues. Default: the
    /// queue that the wrapper's manifest names, or else `default`. For YuniKorn, the name of Muster's queue takes the
    /// place of `default`.
    #[schemars(length(min = 1, max = 253))]
    pub queue: Option<String>,
    /// The `schedulerName` that Muster gives to the pods. Default: `volcano` for Volcano, `yunikorn` for YuniKorn,
    /// `scheduler-plugins-scheduler` for Coscheduling, and the pod's own for Kueue.
    #[schemars(length(min = 1, max = 253))]
    pub scheduler_name: Option<String>,
    /// The system knows the wrapper's kind, and queues it by itself.
    #[serde(skip)]
    pub integrated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendStatus {
    /// The quota system that decides when the wrapper starts.
    pub name: System,
    /// The wrapper's queue in that system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: String,
    /// The `schedulerName` that Muster gives to the pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_name: String,
    /// The name of the Workload or PodGroup that Muster creates for the wrapper.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_name: String,
    /// True if the system queues the wrapper by itself, so that Muster creates no object for the system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub integrated: bool,
}

/// Kubeflow's `batchScheduler`. Any other name is a profile of kube-scheduler that has the Coscheduling plugin.
pub fn of_batch_scheduler(name: &str, queue: Option<String>) -> BackendSpec {
    let (name, scheduler_name) = match name {
        "kueue" => (System::Kueue, None),
        "volcano" => (System::Volcano, None),
        "yunikorn" => (System::YuniKorn, None),
        "kube-scheduler" => (System::Coscheduling, Some("default-scheduler".into())),
        profile => (System::Coscheduling, Some(profile.into())),
    };
    BackendSpec {
        name,
        queue,
        scheduler_name,
        integrated: false,
    }
}

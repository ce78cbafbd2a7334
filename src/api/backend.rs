//! Handing a wrapper's admission to another quota system.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::is_default;

/// The label that names a LocalQueue of Kueue.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum System {
    /// A Workload is made for each wrapper, which starts once that is admitted.
    Kueue,
    /// A PodGroup is made, and the wrapper starts once that has left Pending.
    Volcano,
    /// Pods carry YuniKorn's application, queue and task groups.
    YuniKorn,
    /// A PodGroup is made for the Coscheduling plugin of scheduler-plugins.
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
    /// The system that decides.
    pub name: System,
    /// Its queue; for Kueue, a LocalQueue. Default: the one that a manifest names, or else `default`, or for YuniKorn
    /// the name of Muster's queue. Coscheduling has no queues.
    #[schemars(length(min = 1, max = 253))]
    pub queue: Option<String>,
    /// The pods' schedulerName. Default: volcano, yunikorn, scheduler-plugins-scheduler, or for Kueue the pod's own.
    #[schemars(length(min = 1, max = 253))]
    pub scheduler_name: Option<String>,
    /// The system knows the wrapper's kind, and queues it by itself.
    #[serde(skip)]
    pub integrated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendStatus {
    /// The system that decides.
    pub name: System,
    /// Its queue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: String,
    /// The schedulerName that pods are given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_name: String,
    /// The name of the Workload or PodGroup that Muster makes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_name: String,
    /// True if the system queues the wrapper by itself, so that Muster makes nothing for it.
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

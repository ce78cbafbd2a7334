//! The Application's spec, in its last form and in the earlier ones.

use std::collections::BTreeMap;

use muster_api::{Labels, ResourceList, Template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The Queue to wait in, such as root.research. Default: the label muster.dev/queue, then the namespace's
    /// annotation of that name, then root.default.
    #[schemars(pattern(r"^[a-zA-Z0-9_-]{1,64}([.]{1}[a-zA-Z0-9_-]{1,64})*$"))]
    pub queue: Option<String>,
    /// How it tries to get its room. Default: TryPreempt, which is how any wrapper waits.
    pub scheduling_policy: Option<Policy>,
    /// The pods that room is reserved for. All groups get their room together, or none does.
    pub task_groups: Vec<TaskGroup>,
    /// An earlier spelling of schedulingPolicy.
    pub policy: Option<Policy>,
    /// An earlier spelling of the policy's timeout.
    pub max_pending_seconds: Option<i64>,
    /// From before task groups: how many pods without a group must come up. Default: 0.
    pub min_member: Option<i64>,
    /// Ignored: the id is <namespace>-<name>.
    pub app_id: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// TryOnce and MaxRetry take only room that is free. TryReserve also has room kept for it, and TryPreempt also
    /// evicts, both as far as the Queue allows.
    pub r#type: Option<String>,
    /// timeout, retrySecond, maxRetry, placeholderTimeoutInSeconds and idleTimeout. Times are seconds, or durations
    /// such as 5m. Other parameters are reported as ignored.
    pub parameters: BTreeMap<String, String>,
    /// An earlier spelling of type.
    pub name: Option<String>,
    /// An earlier spelling of type.
    pub policy: Option<String>,
    /// An earlier spelling of the parameter: the seconds that one try waits in the queue.
    pub timeout: Option<i64>,
    /// An earlier spelling of the parameter: the seconds between two tries.
    pub retry_second: Option<i64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskGroup {
    /// What its pods have in the annotation or label yunikorn.apache.org/task-group-name.
    pub name: Option<String>,
    /// An earlier spelling of name.
    pub group_name: Option<String>,
    /// The number of pods that room is reserved for. Default: 1.
    pub min_member: Option<i64>,
    /// What is reserved for each pod.
    pub min_resource: ResourceList,
    /// The labels of the nodes to reserve. It is not put on the pods.
    pub node_selector: Labels,
    /// The taints that those nodes may have. They are not put on the pods.
    pub tolerations: Vec<Toleration>,
    /// The pods' affinity, for choosing the nodes to reserve. It is not put on the pods.
    pub affinity: Option<Template>,
    /// The pods' labels, as far as an anti-affinity looks at them. They are not put on the pods.
    pub labels: Labels,
    /// Ignored: they were for placeholder pods, and Muster makes none.
    pub annotations: Labels,
}

/// The original CRD takes any text in each field, so this cannot be the Queue's type.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    /// The key of the taints to tolerate. Empty, with Exists, is every key.
    key: String,
    /// Equal (the default) or Exists.
    pub operator: String,
    /// The value for Equal.
    value: String,
    /// NoSchedule, PreferNoSchedule or NoExecute. Empty is every effect.
    pub effect: String,
    /// For NoExecute: how long a pod may stay after the taint appears.
    toleration_seconds: Option<i64>,
}

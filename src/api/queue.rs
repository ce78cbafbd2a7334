//! The Queue kind.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::crd::{Column, Names};
use super::{
    BackendSpec, Condition, GROUP, LabelSelector, Labels, Span, Taint, Time, Timeouts, Toleration,
    VERSION, is_default,
};
use crate::ResourceList;

pub const MAX_QUEUE_DEPTH: usize = 16;

/// A line in which wrappers wait, with limits on what they may use together. Its name is its path: the parent of
/// root.research.vision is root.research. Limits hold along the whole path, and a missing ancestor has none.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.metadata.name == 'root' || self.metadata.name.startsWith('root.')",
        "message": "metadata.name is the queue's path, and must be root or start with 'root.'",
    },
    {
        "rule": format!("self.metadata.name.matches('^[^.]+([.][^.]+){{0,{}}}$')", MAX_QUEUE_DEPTH - 1),
        "message": format!("metadata.name may have at most {MAX_QUEUE_DEPTH} levels"),
    },
]))]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart, so one bad half spares the other"
)]
struct Queue {
    /// The queue's limits, and what it gives to its wrappers.
    spec: Option<QueueSpec>,
    /// What the queue and those below it hold. Only Muster writes it.
    status: Option<QueueStatus>,
}

impl QueueSpec {
    pub const NAMES: Names = Names {
        group: GROUP,
        version: VERSION,
        kind: "Queue",
        plural: "queues",
        namespaced: false,
    };
}

pub fn queue_definition() -> Value {
    QueueSpec::NAMES.definition::<Queue>(&[
        Column::new("State", "string", ".status.state"),
        Column::new("Running", "integer", ".status.running"),
        Column::new("Pending", "integer", ".status.pending"),
        Column::new("Usage", "string", ".status.summary"),
        Column::AGE,
    ])
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueSpec {
    /// The most that this queue and those below it may use together, by resource name; `pods` counts pods. A resource
    /// that is not named is not limited.
    pub max: ResourceList,
    /// The most wrappers that may be admitted at once, here and below.
    pub max_running: Option<u32>,
    /// Caps the priority of wrappers here and below, slope included.
    pub max_priority: Option<i32>,
    /// The namespaces that may use this queue and those below it. Default: all.
    pub namespace_selector: LabelSelector,
    /// Lets it take wrappers although it has queues below it. Those can reclaim from such work. Default: false.
    pub accepts_work: bool,
    /// Added to the node selector of every pod here and below.
    pub node_selector: Labels,
    /// Added to every pod here and below.
    pub tolerations: Vec<Toleration>,
    /// Booked on top of each pod's request, for sidecars that are injected later. The nearest queue's amount applies.
    pub pod_overhead: ResourceList,
    /// Defaults for the timeouts of wrappers here and below. The nearest queue's value applies.
    pub timeouts: Timeouts,
    /// Node pools that an autoscaler grows. A pod that could run on such a node needs no existing one. Inherited.
    pub elastic_pools: Vec<ElasticPool>,
    /// Whether this queue and those below it admit wrappers. Default: Open.
    pub state: QueueState,
    /// What this queue and those below it can always have. It is lent while idle, and reclaimed when it is needed.
    /// Its children's guarantees are scaled down to fit into it. Default: the sum of its children's.
    pub guaranteed: ResourceList,
    /// Its part of the room beyond guarantees, against its siblings' weights. 0 gets only what is left. Default: 1.
    #[schemars(range(min = 0))]
    pub weight: Option<f64>,
    /// Makes the fair shares of the queues below this one count recent usage too, fading by this half-life. 0s is off.
    pub usage_half_life: Option<Span>,
    /// What happens once a gang cannot start. The nearest queue's applies. Default: Backfill.
    pub policy: Option<PolicySpec>,
    /// What a waiting gang may evict, and how work of this queue is evicted.
    pub preemption: Preemption,
    /// Another system that decides when wrappers here and below start, and where their pods go. The limits of this
    /// queue still hold. The nearest queue's applies.
    pub backend: Option<BackendSpec>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum QueueState {
    /// Admits wrappers that fit.
    #[default]
    Open,
    /// Admits nothing. What runs goes on.
    Held,
    /// Admits nothing, and puts what runs back in line.
    Draining,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ElasticPool {
    /// The labels of the pool's nodes. kubernetes.io/os is linux unless it is given.
    pub node_labels: Labels,
    /// The taints of the pool's nodes.
    pub taints: Vec<Taint>,
    /// What the pool's largest node offers to pods. Once this is given, the pool has only the extended resources,
    /// such as GPUs, that it names; other resources that it does not name are not limited.
    pub largest_node: ResourceList,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct PolicySpec {
    /// Backfill reserves room for the first gang that cannot start, and lets others pass if they cannot delay it.
    /// Strict reserves, and lets none of the queue pass. BestEffort reserves nothing.
    #[schemars(extend("enum" = ["Backfill", "BestEffort", "Strict"]))]
    pub name: String,
    /// The policy's own settings. Backfill and Strict have patience (default 1h): how long a reservation gives way to
    /// queues that have less of their share.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    /// Whether a wrapper may evict those of lower priority in its own queue. The nearest queue's value applies.
    /// Default: false.
    pub lower_priority: Option<bool>,
    /// Whether the queue may take its guarantee back from borrowers. The nearest queue's value applies. Default: true.
    pub reclaim: Option<bool>,
    /// The longest grace period that a pod here or below gets when its room is taken. The least on the path applies.
    /// Default: 10m.
    pub max_grace_period: Option<Span>,
    /// After it starts again, a gang is safe from reclaim for as long as it has lost to preemptions, up to this. 0s is
    /// off. The least on the path applies. Default: 6h.
    pub max_protection: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RecentUsage {
    /// The fading average of its usage, as of `at`.
    pub average: ResourceList,
    /// Its usage since then.
    pub usage: ResourceList,
    /// When its usage last changed.
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueStatus {
    /// The state in effect: the queue's own, or a stricter one of an ancestor.
    pub state: QueueState,
    /// What is booked or used by wrappers here and below, and by pods that they left behind.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: ResourceList,
    /// What it uses beyond its guarantee, of the resources that it or a sibling is guaranteed.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowed: ResourceList,
    /// While it has work: what it would have if it and every sibling with work wanted all there is.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_share: ResourceList,
    /// Kept while an ancestor has usageHalfLife.
    #[serde(skip_serializing_if = "is_default")]
    pub recent_usage: Option<RecentUsage>,
    /// By how much usage is above max, as after max was lowered.
    #[serde(skip_serializing_if = "is_default")]
    pub excess: ResourceList,
    /// Usage against max, in one line.
    pub summary: String,
    /// The number of admitted wrappers, here and below.
    pub running: u32,
    /// The number of waiting wrappers, here and below.
    pub pending: u32,
    /// Fields that are ignored, and where it contradicts itself or an ancestor.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// Ready (it admits wrappers), WithinMax and Consistent, for `kubectl wait --for=condition=`.
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status was worked out for.
    pub observed_generation: i64,
}

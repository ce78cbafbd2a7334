//! How close together a wrapper's pods must run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_TOPOLOGY_LEVELS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Topology {
    /// The node label, such as `topology.kubernetes.io/zone`. If it is one of the queue's `topologyLevels`, the nodes
    /// must also agree on the wider levels.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// What happens if no single value of the label has enough capacity for all pods. Default: Required.
    #[serde(default)]
    pub mode: TopologyMode,
    /// Divides the group's pods, in the order of their indexes, into slices that each stay within one domain of a
    /// narrower level. A slice is never split, whatever the `mode`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slice: Option<TopologySlice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TopologySlice {
    /// The number of pods in one slice. The group's `minMember` must be a multiple of it.
    #[schemars(range(min = 1, max = 20000))]
    pub size: u32,
    /// The node label on whose value the pods of one slice agree.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct WrapperTopology {
    /// The node label, such as `example.com/block`. If it is one of the queue's `topologyLevels`, the nodes must also
    /// agree on the wider levels.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// What happens if no single value of the label has enough capacity for all pods. Default: Required.
    #[serde(default)]
    pub mode: TopologyMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TopologyMode {
    /// The gang waits.
    #[default]
    Required,
    /// Muster tries each wider level of the queue's `topologyLevels`, and then spreads the pods over as few domains as
    /// it can.
    Preferred,
}

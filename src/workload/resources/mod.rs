//! What a pod asks for.

mod pod_spec;
mod request;

pub use pod_spec::{HostPort, NodeTerm, PodAffinityTerm, PodSpec, Requirements, WeightedNodeTerm};
pub use request::{ContainerDefaults, EffectiveResources};

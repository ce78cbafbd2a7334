//! What a pod asks for.

mod pod_spec;
mod request;

pub use pod_spec::{
    HostPort, NodeTerm, PodAffinityTerm, PodSpec, Requirements, WeightedNodeTerm,
    fields_that_decide_fit,
};
pub use request::{ContainerDefaults, EffectiveResources};

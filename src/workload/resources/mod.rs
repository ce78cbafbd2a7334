//! What a pod asks for.

mod affinity;
mod claims;
mod pod_spec;
mod request;

pub use affinity::{
    HOSTNAME, NodeTerm, NodeTerms, PodAffinityTerm, SpreadConstraint, WeightedNodeTerm,
};
pub use claims::{DeviceClaimName, PodVolume, VolumeClaimSpec};
pub use pod_spec::{HostPort, PodSpec, Requirements, fields_that_decide_fit};
pub use request::{ContainerDefaults, EffectiveResources};

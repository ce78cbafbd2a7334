//! What Muster keeps of the cluster's objects: only the fields that decisions use.

mod checkpointing;
mod cluster;
mod meta;
mod object;
mod pod;
mod pod_info;
mod pod_status;
mod rank;
mod storage;
mod text;

pub use cluster::{
    DisruptionBudget, LimitRange, Namespace, Node, PriorityClass, Quota, RuntimeClass,
};
pub use meta::{Key, Membership, Meta, Raw, Uid};
pub use object::Object;
pub use pod::{Gate, JOB_TRACKING, Pod};
pub use pod_info::{PeerRules, PodInfo};
pub use pod_status::Phase;
pub use rank::Rank;
pub use storage::{CsiDriver, PersistentVolume, StorageClass, VolumeClaim};
pub use text::Text;

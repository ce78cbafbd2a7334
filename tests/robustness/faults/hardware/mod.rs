//! Clusters whose nodes differ: flavors, zonal volumes, rules between pods, devices, racks, and a pool that grows.

mod autoscaler;
mod claims;
mod cluster;
mod flavors;
mod needs;
mod promises;

pub use cluster::Hardware;
pub use flavors::steering;
pub use needs::{Closeness, LEVELS, Needs, RACK, domain};
pub use promises::{HardwareLedger, is_of_provisioning};

/// The seeds from this one on have such a cluster. Those of them that are odd have plain work too.
pub const FIRST_HARDWARE_SEED: u64 = 2_000_000;

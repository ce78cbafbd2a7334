//! Plain work: users' own Jobs, Deployments, pods and the like, which a label puts in a queue.
//!
//! Each piece of plain work gets a Wrapper whose one item refers to it. These modules say which work is queued, what
//! its Wrapper holds, and how the work is held back and let go.

mod driven;
mod error;
mod gang;
mod groups;
mod holding;
mod kinds;
mod settings;
mod wrapper;

pub use driven::{
    DRIVER_GROUP, EXECUTOR_GROUP, ExpectedPods, expected_group, groups_of_driver,
    groups_of_executors,
};
pub use error::PlainError;
pub use gang::{BarePod, groups_of_pods, pods_of_gang};
pub use groups::{Booked, groups_of_object};
pub use holding::{Edit, gate_template};
pub use kinds::{KINDS, POD, PlainKind, REPLICA_SET, is_traced, kind_of};
pub use settings::{SYSTEM_PREFIXES, Settings};
pub use wrapper::{GANG_ITEM, WantedWrapper, wrapper_name};

#[cfg(test)]
mod tests;

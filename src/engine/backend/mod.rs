//! Other quota systems that a queue can hand its decision to: the objects to add, and the verdicts to read.
//!
//! A back end decides in place of node fit. A queue's limits and the namespace's quotas still hold, and are checked
//! once the back end has said yes. Nothing is remembered: each step works from the record and the back end's objects.

mod choice;
mod extra_pods;
mod kueue;
mod plan;
mod planner;
mod pod_groups;
mod registry;
mod submission;
mod system;
#[cfg(test)]
mod tests;
mod workload;
mod yunikorn;

pub(crate) use choice::{caveats, choose};
pub(crate) use kueue::read_flavor;
pub use kueue::{FLAVORS, WORKLOAD};
pub(crate) use plan::{Operation, Plan, PlanInput};
pub(crate) use planner::plan;
pub(crate) use registry::{kind, object_name, queues_pods};
pub(crate) use submission::{Submission, is_own_object};
pub(crate) use system::Flavors;

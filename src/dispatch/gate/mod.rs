//! The scheduling gate: admitted gangs get nodes for members that lack one, and their pods are let through.

mod binding_order;
mod extra_pods;
mod members;
mod ranks;
mod release;
mod replacements;
mod skip;
mod waiting;

pub use skip::{may_skip_nomination, node_to_skip_gate};
pub use waiting::Gate;

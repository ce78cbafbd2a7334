//! The scheduling gate: admitted gangs get nodes for members that lack one, and their pods are let through.

mod extra_pods;
mod release;
mod replacements;
mod skip;
mod waiting;

pub use skip::node_to_skip_gate;
pub use waiting::Gate;

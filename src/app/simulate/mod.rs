//! Replays a workload against queues and nodes, through the real dispatcher and on a virtual clock.
//!
//! Files become a `Scenario`, a replay turns that into a `History`, and every figure and picture is worked out from
//! that. The same input always gives the same output.

mod attempt;
mod history;
mod input;
mod output;
mod replay;
mod report;
mod scenario;

pub use input::{InputError, QueueColumn, Reader, SwfOptions};
pub use output::{json, table, timeline};
pub use replay::{Options, ReplayError, replay};
pub use report::Report;
pub use scenario::Policy;

#[cfg(test)]
mod tests;

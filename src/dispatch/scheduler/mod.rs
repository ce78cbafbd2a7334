//! The scheduling cycle. `docs/scheduling.md` has its rules.
//!
//! Read `cycle.rs` first, then `admission.rs`. `queue_scan.rs` and `fit_cache.rs` only skip gangs whose try would change
//! nothing: the reference scheduler in `tests/reference.rs` tries every gang, and must come to the same decisions.

mod admission;
mod assign;
mod cycle;
mod fit_cache;
mod messages;
mod queue_scan;
mod state;
mod victim_searches;

pub use cycle::Scheduler;
#[cfg(test)]
pub use state::CycleState;

//! The scheduling cycle. `docs/reference/scheduling.md` has its rules.
//!
//! Read `cycle.rs` first, then `admission.rs`. `gang_order.rs` hands out the gangs in order. It and the files that it
//! uses only skip gangs whose try would change nothing: the reference scheduler in `tests/reference/` tries every gang, and must come to the same decisions.

mod admission;
mod assign;
mod class_bounds;
mod context;
mod cycle;
mod eventual_fit;
mod fit_cache;
mod gang_order;
mod held_up;
mod messages;
mod parked_queue;
mod parking;
mod queue_scan;
mod reserving;
mod state;
mod unlent_room;
mod victim_room;
mod victim_searches;
mod wanted_flavors;

pub use cycle::Scheduler;
pub use messages::by_flavor;
#[cfg(test)]
pub use state::CycleState;

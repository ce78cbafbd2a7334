//! What the dispatcher remembers of the past: run times, resource-hours, and what budgets make of those.
//!
//! None of it is part of a cycle. It gives the scheduler predictions and queue specs before a cycle begins.

mod budgets;
mod meter;
mod predictions;
mod run_times;

pub use budgets::Budgets;
pub use meter::Meter;
pub use predictions::Predictions;

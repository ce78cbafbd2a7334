//! Plans the start of a gang that cannot start now, so that later gangs can run meanwhile without delaying it.

mod planned_start;
mod planning;
mod reuse;
mod yielding;

pub use planned_start::planned_start;
#[cfg(test)]
pub use planning::BACKFILL_DEPTH;
pub use planning::{
    backfill_depth, limits_could_ever_be_met, nodes_could_ever_fit, plan, remove_first_to_end,
};
pub use reuse::{standing_plan, unchanged_plan};
pub use yielding::set_yielding;

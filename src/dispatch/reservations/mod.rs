//! Room that is kept for waiting gangs: backfill reservations, and the claims of preemptors on their victims' room.

mod list;
mod plan;
mod reservation;

pub use list::{Reservations, ReservedLimits};
pub use plan::{Plan, ReservedResources};
pub use reservation::{Kind, PlanBasis, PreemptionClaim, Reservation, YieldsTo};

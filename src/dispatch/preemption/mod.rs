//! Chooses what to evict so that a gang fits. Nothing is chosen unless the gang then really does.

mod borrowers;
mod candidates;
mod claims;
mod disruption_budgets;
mod preemptor;
mod protection;
mod targets;

pub use borrowers::Borrowers;
pub use candidates::leaving;
pub use claims::{
    ClaimPlan, cap_to_free, eviction_message, fits_once_vacated, is_stopping_slowly, plan_claim,
    room_for_other_claims,
};
pub use preemptor::Preemptor;
pub use targets::{NoVictims, remove_targets};

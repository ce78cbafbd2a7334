//! What is booked and what is in use, on queues, ResourceQuotas and nodes.

mod booking;
mod bookings;
mod claims;
mod freed;
mod members;
mod requested_nodes;
mod state;
mod user_usage;
mod victim;

pub use booking::{Booking, GroupIndex};
pub use freed::Freed;
pub use members::vacancies;
pub use state::Ledger;
pub use user_usage::UserUsage;
pub use victim::{Victim, VictimId, distinct, loads_of};

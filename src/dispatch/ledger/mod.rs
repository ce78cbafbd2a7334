//! What is booked and what is in use, on queues, ResourceQuotas and nodes.

mod booking;
mod bookings;
mod claims;
mod freed;
mod members;
mod requested_nodes;
mod state;
mod victim;

pub use booking::{Booking, GroupIndex};
pub use freed::Freed;
pub use members::vacancies;
pub use state::Ledger;
pub use victim::{Victim, VictimId, distinct, loads_of};

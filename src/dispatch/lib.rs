//! Who gets room: the ledger of queues, quotas and nodes, the line of waiting gangs, and the cycle that admits them.
//!
//! The ledger is never adjusted, only told what each wrapper and pod holds now, so it cannot drift. A gang that does
//! not fit is parked on what stopped it, and is tried again only when that changes.

mod admission;
mod bays;
mod booking;
mod budgets;
mod calls;
mod cycle;
mod ends;
mod explanations;
mod extras;
mod forecast;
mod gang;
mod guarantees;
mod inquiry;
mod ledger;
mod limits;
mod line;
mod members;
mod misfit;
mod nodes;
mod order;
mod placement;
mod policy;
mod preemption;
mod protection;
mod queue_report;
mod queues;
mod quotas;
mod replacements;
mod reservation;
mod reservations;
mod room;
mod round;
mod shape;
mod shares;
mod shortcut;
mod standings;
mod survey;
mod table;
mod trial;
mod victims;
mod waiting;
mod way;
mod yielding;

pub use booking::{Claim, End};
pub use cycle::Decision;
pub use explanations::SLICE;
pub use gang::{Gang, Setting, Slots};
pub use inquiry::{Inquiry, Ways};
pub use ledger::Dispatcher;
pub use limits::{Limit, Need};
pub use line::Ticket;
pub use order::Standing;
pub use queues::{DEFAULT_QUEUE, Queues, Seat, queue_name};
pub use round::report_endless_loop;
pub use shape::Shape;

#[cfg(test)]
mod tests;

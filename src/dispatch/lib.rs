//! Decides which waiting gangs start, on which nodes, and what is evicted for them. It does no I/O, and takes the time
//! as an argument. `docs/reference/scheduling.md` has the rules.
//!
//! Each module uses only those above it:
//!
//! | module | owns |
//! |---|---|
//! | `model` | the types that callers pass in and get back |
//! | `quota` | the queue tree, guarantees, fair shares and ResourceQuotas |
//! | `nodes` | what is on each node, the node filters, and placement |
//! | `ledger` | `quota`, `nodes` and the bookings, with a log of their changes |
//! | `queued_gang`, `order`, `standing`, `gang_claims`, `gang_builder` | a waiting gang and its flavors, its order among other queues' gangs, and how it is made |
//! | `reservations` | the room that is kept for waiting gangs |
//! | `snapshot` | whether a gang would fit if some wrappers were gone |
//! | `backfill`, `preemption` | the wrappers to wait for, and those to evict |
//! | `pending` | the waiting gangs, their classes, and which event retries which reason |
//! | `gate` | admitted gangs' pods that are not on a node yet |
//! | `scheduler` | the cycle |
//! | `history` | learned run times, resource-hours and budgets |
//! | `explain` | places, estimated starts and `muster why` |
//! | `dispatcher` | the interface for callers |

mod backfill;
mod dispatcher;
mod explain;
mod gang_builder;
mod gang_claims;
mod gate;
mod history;
mod ledger;
mod model;
mod nodes;
mod order;
mod pending;
mod preemption;
mod queued_gang;
mod quota;
mod reservations;
mod scheduler;
mod snapshot;
mod standing;
#[cfg(test)]
mod tests;

pub use dispatcher::{Dispatcher, EXPLANATION_SLICE};
pub use explain::{Inquiry, Remedies};
pub use gang_builder::{ClusterDevices, GangBuilder};
pub use history::Meter;
pub use model::{
    Assignment, BookingRequest, ChargedQueues, DEFAULT_QUEUE, Decision, Domains, End, FitKind,
    FitUpdate, Gang, GangItem, PendingGang, PodRequirements, SortKey, TaskGroupBooking, WorkKind,
    is_within, queue_name, raised_prediction,
};
pub use pending::turn_in;
pub use quota::{EffectiveFlavor, EffectiveQueueSpec, FlavoredGang, Flavors, Limit, Need, Queues};

//! The waiting gangs, sorted within each queue, and grouped into equivalence classes that are parked together.

mod class;
mod queue;
mod queues;
mod requeue;
mod signatures;
mod turns;
mod user_limits;

pub use class::{EquivalenceClass, Variant};
pub use queue::{ClassSet, Member, NO_RUN_FITS, PendingQueue, UNLIMITED_RUN};
pub use queues::PendingQueues;
pub use requeue::{Unschedulable, is_queue_due_for_retry};
pub use turns::turn_in;
pub use user_limits::UserLimits;

//! What callers hand to the dispatcher, and what it hands back. These types hold no state of the dispatcher.

mod booking_request;
mod decision;
mod events;
mod expected_end;
mod fit_kind;
mod gang;
mod pending_gang;
mod queue_names;
mod requirements;
mod topology;
mod work_kind;

pub use booking_request::{BookingRequest, End};
pub use decision::{Assignment, Decision};
pub use events::{ClusterEvent, EventLog};
pub use expected_end::raised_prediction;
pub use fit_kind::{FitKind, FitUpdate};
pub use gang::{Gang, GangItem, TaskGroupBooking};
pub use pending_gang::{PendingGang, Rank, SortKey, Turn, priority_at};
pub use queue_names::{
    ChargedQueues, DEFAULT_QUEUE, QueueId, descendants, is_within, lineage, normalized, parent,
    queue_name,
};
pub use requirements::{ComingClaims, PodRequirements};
pub use topology::{Domains, GroupTopology, Slices, path_labels, path_of};
pub use work_kind::WorkKind;

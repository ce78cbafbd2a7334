//! What the rules of preemption need to know of the gang that evicts.

use muster_api::{Resources, Time};
use muster_workload::view::Key;

use crate::quota::QueuePath;

/// A gang that looks for victims, or an admitted gang's members that do.
pub struct Preemptor<'a> {
    pub key: &'a Key,
    pub path: &'a QueuePath,
    /// Without what `prioritySlope` adds while a gang waits. With that, an evicted gang would in time outrank its
    /// preemptor and evict it.
    pub priority: i32,
    pub request: &'a Resources,
    /// Whether the preemptor's queues are charged for `request` already.
    pub is_charged: bool,
    /// The depth of the deepest queue whose guarantee covers the request. The preemptor reclaims only from queues that
    /// branch off its path above that depth, so 0 means none, and `usize::MAX` means any.
    pub reclaim_depth: usize,
    /// When the protection of a victim first kept the preemptor waiting.
    pub held_up_since: Option<Time>,
}

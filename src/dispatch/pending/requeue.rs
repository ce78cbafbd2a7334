//! Which event retries which waiting reason. No other code wakes a gang.

use smol_str::SmolStr;

use crate::ledger::Ledger;
use crate::model::{ClusterEvent, EventLog, QueueId};
use crate::nodes::FILTERS;

/// Why no gang of a class can start, whatever its priority and run time.
///
/// There is no entry for room that is reserved, because each cycle makes its reservations afresh. A gang that is
/// parked can still be given a reservation, and can still preempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unschedulable {
    /// This queue's `max` or `maxRunning` is reached.
    QueueFull(QueueId),
    /// Lending limits below this queue keep the room that it has left.
    RoomKept(QueueId),
    ResourceQuotaFull,
    NodesFull,
    /// The gang asks for more than a queue's `max`, or would not fit the nodes even if they were empty.
    NeverFits,
}

impl Unschedulable {
    /// Whether an event since `parked_at` may have removed this reason.
    pub fn is_due_for_retry(
        self,
        events: &EventLog,
        parked_at: u64,
        namespace: impl FnOnce() -> SmolStr,
    ) -> bool {
        use ClusterEvent::*;
        let since = |event| events.has_happened_since(&event, parked_at);
        since(QueueSpecChanged)
            || match self {
                Self::QueueFull(queue) => since(QueueUsageFell(queue)),
                Self::RoomKept(queue) => since(QueueUsageFell(queue)) || since(NodeChanged),
                Self::ResourceQuotaFull => since(ResourceQuotaChanged(namespace())),
                Self::NodesFull => {
                    since(NodeChanged) || FILTERS.iter().any(|filter| since(filter.requeue_on()))
                }
                Self::NeverFits => {
                    let events = FILTERS.iter().map(|filter| filter.requeue_on());
                    since(NodeChanged) || events.filter(|event| *event != NodeRoomFreed).any(since)
                }
            }
    }
}

/// The same for a queue that is parked as a whole. Room on the nodes is not listed, nor what lending limits leave of it,
/// because each cycle checks those.
pub fn is_queue_due_for_retry(ledger: &Ledger, queue: QueueId, parked_at: u64) -> bool {
    use ClusterEvent::*;
    let (tree, since) = (ledger.queues().tree(), |event| {
        ledger.events().has_happened_since(&event, parked_at)
    });
    let mut watched = tree
        .lineage(queue)
        .filter(|other| *other == queue || tree.has_limits(*other));
    since(QueueSpecChanged)
        || since(NodeChanged)
        || watched.any(|queue| since(BookingChanged(queue)))
}

//! Changes of the cluster that can let a parked gang start. `pending::requeue` says which gangs each one retries.

use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::queue_names::QueueId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterEvent {
    /// A node was added or removed, or its labels, taints, readiness or allocatable resources changed.
    NodeChanged,
    /// A pod, an assumed pod or a node reservation left a node.
    NodeRoomFreed,
    QueueSpecChanged,
    /// This queue's usage, or its count of running wrappers, fell.
    QueueUsageFell(QueueId),
    /// A booking that is charged to this queue came, went, or changed. If plans depend on the change, another
    /// event is recorded too.
    BookingChanged(QueueId),
    /// A ResourceQuota of this namespace changed, or its usage did.
    ResourceQuotaChanged(SmolStr),
    /// Any other change, such as a pod that is added to a node. It frees nothing, but can change the order and the plans.
    Other,
}

/// When each event last happened, on a clock that counts events. Recording an event costs the same however many gangs
/// wait for it, because each parked gang compares these times with its own.
#[derive(Clone, Debug, Default)]
pub struct EventLog {
    clock: u64,
    last_freed: u64,
    last_for_plans: u64,
    node_changed: u64,
    node_room_freed: u64,
    queue_spec_changed: u64,
    queue_usage_fell: Vec<u64>,
    booking_changed: Vec<u64>,
    resource_quota_changed: FxHashMap<SmolStr, u64>,
}

fn entry(times: &mut Vec<u64>, QueueId(index): QueueId) -> &mut u64 {
    times.resize(times.len().max(index + 1), 0);
    &mut times[index]
}

impl EventLog {
    pub fn clock(&self) -> u64 {
        self.clock
    }

    /// The time of the last event that may have freed room, which is any but `BookingChanged` and `Other`.
    pub fn last_freed(&self) -> u64 {
        self.last_freed
    }

    /// The time of the last event that may change a backfill plan, which is any but `BookingChanged`.
    pub fn last_for_plans(&self) -> u64 {
        self.last_for_plans
    }

    pub fn record(&mut self, event: ClusterEvent) {
        self.clock += 1;
        if !matches!(event, ClusterEvent::BookingChanged(_)) {
            self.last_for_plans = self.clock;
        }
        let last = match event {
            ClusterEvent::NodeChanged => &mut self.node_changed,
            ClusterEvent::NodeRoomFreed => &mut self.node_room_freed,
            ClusterEvent::QueueSpecChanged => &mut self.queue_spec_changed,
            ClusterEvent::QueueUsageFell(queue) => entry(&mut self.queue_usage_fell, queue),
            ClusterEvent::BookingChanged(queue) => {
                return *entry(&mut self.booking_changed, queue) = self.clock;
            }
            ClusterEvent::ResourceQuotaChanged(namespace) => {
                self.resource_quota_changed.entry(namespace).or_default()
            }
            ClusterEvent::Other => return,
        };
        (*last, self.last_freed) = (self.clock, self.clock);
    }

    /// Drops the entry of a namespace that has no ResourceQuota left, so that deleted namespaces do not pile up.
    pub fn forget_namespace(&mut self, namespace: &str) {
        self.resource_quota_changed.remove(namespace);
    }

    pub fn has_happened_since(&self, event: &ClusterEvent, time: u64) -> bool {
        let last = match event {
            ClusterEvent::NodeChanged => self.node_changed,
            ClusterEvent::NodeRoomFreed => self.node_room_freed,
            ClusterEvent::QueueSpecChanged => self.queue_spec_changed,
            ClusterEvent::QueueUsageFell(QueueId(index)) => {
                self.queue_usage_fell.get(*index).copied().unwrap_or(0)
            }
            ClusterEvent::BookingChanged(QueueId(index)) => {
                self.booking_changed.get(*index).copied().unwrap_or(0)
            }
            // No entry means that the namespace's last ResourceQuota was deleted.
            ClusterEvent::ResourceQuotaChanged(namespace) => self
                .resource_quota_changed
                .get(namespace)
                .copied()
                .unwrap_or(self.clock),
            ClusterEvent::Other => self.clock,
        };
        last > time
    }
}

//! All that one wrapper holds now. The caller works this out afresh at each step, so the ledger cannot drift.

use std::sync::Arc;

use muster_api::{MakeRoom, Resources, Span, Time};
use muster_workload::view::Pod;
use smol_str::SmolStr;

use super::gang::{Gang, TaskGroupBooking};
use super::pending_gang::SortKey;
use super::queue_names::ChargedQueues;

/// When a wrapper gives its room back. Earlier sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// The wrapper's pods are being removed.
    Now,
    By(Time),
    #[default]
    Unknown,
    /// The wrapper runs until someone deletes it.
    Never,
}

/// The default value holds nothing, and removes the wrapper's booking.
#[derive(Clone, Debug, Default)]
pub struct BookingRequest {
    pub queues: ChargedQueues,
    pub flavor: Option<SmolStr>,
    /// The wrapper counts against `maxRunning`, and can be evicted.
    pub running: bool,
    /// The wrapper can be evicted although it is not `running`, as the pods of a deleted wrapper can.
    pub evictable: bool,
    /// The admission is not stored yet, and may never be. Its usage must not make its queue a borrower.
    pub unstored: bool,
    /// The API server refuses the wrapper's deletions, so no plan may count on its room.
    pub undeletable: bool,
    /// Pods that are evicted are replaced at the gate, where ResourceQuotas count them again.
    pub keeps_resource_quota: bool,
    /// What may be done for members that find no node.
    pub make_room: MakeRoom,
    /// How long the wrapper's preempted attempts ran.
    pub lost: Span,
    pub sort_key: SortKey,
    pub admitted: Time,
    pub end: End,
    /// The run time that was expected when the wrapper was admitted.
    pub predicted: Option<Span>,
    /// When this attempt last wrote a checkpoint.
    pub checkpointed: Option<Time>,
    /// What is still booked, with the pods that fill it.
    pub gang: Gang,
    /// The wrapper's pods that are past the gate and belong to no booked task group.
    pub unbooked_pods: Vec<Arc<Pod>>,
}

impl BookingRequest {
    /// An eviction loses the work that has been done since this time.
    pub fn unsaved_since(&self) -> Time {
        self.admitted
            .max(self.checkpointed.unwrap_or(self.admitted))
    }

    pub fn is_evictable(&self) -> bool {
        self.running || self.evictable
    }

    pub fn is_empty(&self) -> bool {
        !self.running && self.gang.items.is_empty() && self.unbooked_pods.is_empty()
    }

    /// What is booked, and what the pods take beyond that. The pods of a finished item use the room of later items.
    pub fn booked(&self) -> Resources {
        let unbooked = self
            .unbooked_pods
            .iter()
            .map(|pod| pod.info.requests().clone());
        let booked = self.gang.peak(|group| {
            if group.finished {
                group.excess()
            } else {
                group.booked()
            }
        });
        let excess = self
            .gang
            .groups()
            .filter(|group| !group.finished)
            .map(TaskGroupBooking::excess);
        [booked].into_iter().chain(excess).chain(unbooked).sum()
    }

    /// What the pods past the gate take, stopping or not.
    pub fn in_use(&self) -> Resources {
        let mut sum = Resources::default();
        self.pods()
            .filter(|pod| pod.is_ungated())
            .for_each(|pod| sum.add(pod.info.requests()));
        sum
    }

    /// Whether a finished item still has pods. Only then can the pods take more than `booked` says.
    pub fn has_finished_pods(&self) -> bool {
        self.gang
            .groups()
            .any(|group| group.finished && !group.pods.is_empty())
    }

    /// What the wrapper's queues are charged.
    pub fn charge(&self) -> Resources {
        let mut charge = self.booked();
        if self.has_finished_pods() {
            charge.raise_to(&self.in_use());
        }
        self.charge_for(charge)
    }

    /// What the wrapper's queues are charged for these amounts.
    pub fn charge_for(&self, amounts: Resources) -> Resources {
        amounts.charged_in(self.flavor.as_deref())
    }

    /// How many pods are past the gate and are not members.
    pub fn extra_pods(&self) -> usize {
        let extra = |group: &TaskGroupBooking| {
            group
                .ungated_pods()
                .count()
                .saturating_sub(group.count as usize)
        };
        self.gang.groups().map(extra).sum::<usize>() + self.unbooked_pods.len()
    }

    /// All live pods of the wrapper.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.gang
            .groups()
            .flat_map(|group| &group.pods)
            .chain(&self.unbooked_pods)
    }
}

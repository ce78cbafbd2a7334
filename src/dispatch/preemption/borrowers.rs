//! An index of the bookings that may be borrowing. It spares most gangs a search for victims, and the others a look at
//! every booking. It may list a booking that does not borrow, but never leaves out one that does.
//!
//! It holds for a whole cycle, because what that cycle admits makes no queue a borrower.

use muster_api::Resources;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ledger::{Booking, Ledger, Victim};
use crate::model::{ClusterEvent, QueueId};
use crate::quota::QueuePath;

/// Whether a booking, or an extra pod of it, is beyond a queue's guarantee.
fn borrows(ledger: &Ledger, booking: &Booking, queue: QueueId) -> bool {
    let (tree, guarantees) = (ledger.queues().tree(), ledger.queues().guarantees());
    let exceeds =
        |amounts: &Resources| !guarantees.covers(tree, queue, booking.path.queue(), amounts);
    let mut extra_pods = booking
        .request
        .pods()
        .take_while(|_| booking.summary.extra_pods > 0);
    tree.parent(queue).is_some()
        && (exceeds(&booking.charged)
            || extra_pods.any(|pod| {
                exceeds(
                    &Victim {
                        booking,
                        pod: Some(pod),
                    }
                    .amounts(),
                )
            }))
}

/// The slots of bookings of one queue that borrow from the same ancestors, because they use the same resources.
type Alike = SmallVec<[usize; 4]>;

fn borrow_alike(a: &Booking, b: &Booking) -> bool {
    a.path == b.path
        && a.summary.extra_pods + b.summary.extra_pods == 0
        && a.charged
            .iter()
            .map(|(name, _)| name)
            .eq(b.charged.iter().map(|(name, _)| name))
}

/// One queue's own bookings that its guarantee may not cover.
#[derive(Clone, Debug, Default)]
struct Uncovered {
    groups: Vec<Alike>,
    /// The highest queue whose other descendants could reclaim from a group, with that group's index.
    lenders: SmallVec<[(QueueId, usize); 1]>,
    /// The `Queues::entitlement_version` that `lenders` holds for. `None` if it depends on additional queues too.
    entitlement_version: Option<u64>,
}

impl Uncovered {
    fn new(ledger: &Ledger, queue: QueueId) -> Self {
        // Work in a parent queue borrows from that queue's children, whatever its usage.
        let may_borrow = |booking: &&Booking| {
            booking.path.charged().len() > 1
                || ledger.queues().tree().has_children(queue)
                || borrows(ledger, booking, queue)
        };
        let own = ledger
            .bookings()
            .victims_in(queue, true)
            .map(|(_, slot)| ledger.bookings().at(slot));
        let own = Vec::from_iter(own.filter(may_borrow));
        let groups = own
            .chunk_by(|a, b| borrow_alike(a, b))
            .map(|alike| alike.iter().map(|booking| booking.slot).collect());
        Self {
            groups: groups.collect(),
            ..Self::default()
        }
    }

    fn refresh_lenders(&mut self, ledger: &Ledger, queue: QueueId) {
        if self.groups.is_empty() {
            return;
        }
        let (tree, version) = (
            ledger.queues().tree(),
            Some(ledger.queues().entitlement_version(queue)),
        );
        if std::mem::replace(&mut self.entitlement_version, version) == version {
            return;
        }
        self.lenders.clear();
        for (index, slots) in self.groups.iter().enumerate() {
            let booking = ledger.bookings().at(slots[0]);
            let charged = booking.path.charged();
            let lenders = charged.iter().filter_map(|queue| {
                tree.lineage(*queue)
                    .find(|queue| !borrows(ledger, booking, *queue))
            });
            self.lenders.extend(lenders.map(|lender| (lender, index)));
            if charged.len() > 1 {
                self.entitlement_version = None;
            }
        }
    }
}

/// It lasts between cycles, so that only the queues that have changed are looked at again.
#[derive(Clone, Debug, Default)]
pub struct Borrowers {
    by_queue: Vec<Uncovered>,
    /// A queue and the index of one of its groups, by lender.
    by_lender: FxHashMap<QueueId, Vec<(QueueId, usize)>>,
    event_clock: u64,
}

impl Borrowers {
    /// Must be called once in a cycle, before the other methods.
    pub fn refresh(&mut self, ledger: &Ledger) {
        let since = |event| ledger.events().has_happened_since(&event, self.event_clock);
        let has_spec_changed = since(ClusterEvent::QueueSpecChanged);
        self.by_queue
            .resize_with(ledger.bookings().queue_id_limit(), Uncovered::default);
        self.by_lender.clear();
        for (queue, uncovered) in (0..).map(QueueId).zip(&mut self.by_queue) {
            if has_spec_changed || since(ClusterEvent::BookingChanged(queue)) {
                *uncovered = Uncovered::new(ledger, queue);
            }
            uncovered.refresh_lenders(ledger, queue);
            for (lender, group) in &uncovered.lenders {
                if ledger.queues().tree().has_children(*lender) {
                    self.by_lender
                        .entry(*lender)
                        .or_default()
                        .push((queue, *group));
                }
            }
        }
        self.event_clock = ledger.events().clock();
    }

    /// The lists that a preemptor on this path may reclaim from. See `Preemptor::reclaim_depth`.
    fn lists(
        &self,
        ledger: &Ledger,
        path: impl Iterator<Item = QueueId>,
        reclaim_depth: usize,
    ) -> impl Iterator<Item = &Vec<(QueueId, usize)>> {
        path.filter(move |queue| ledger.queues().tree().depth(*queue) < reclaim_depth)
            .filter_map(|queue| self.by_lender.get(&queue))
    }

    pub fn has_any_for(&self, ledger: &Ledger, queue: QueueId, reclaim_depth: usize) -> bool {
        self.lists(ledger, ledger.queues().tree().lineage(queue), reclaim_depth)
            .next()
            .is_some()
    }

    pub fn slots_for(&self, ledger: &Ledger, path: &QueuePath, reclaim_depth: usize) -> Vec<usize> {
        self.lists(ledger, path.iter(), reclaim_depth)
            .flatten()
            .flat_map(|(queue, group)| &self.by_queue[queue.0].groups[*group])
            .copied()
            .collect()
    }
}

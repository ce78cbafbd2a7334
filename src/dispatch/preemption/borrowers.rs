//! An index of the bookings that may be borrowing. It spares most gangs a search for victims, and the others a look at
//! every booking. It may list a booking that does not borrow, but never leaves out one that does.
//!
//! It holds for a whole cycle, because what that cycle admits makes no queue a borrower.

use muster_api::Resources;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ledger::{Booking, Ledger};
use crate::model::{ClusterEvent, QueueId};
use crate::quota::QueuePath;

/// Whether a booking, or an extra pod of it, is beyond a queue's guarantee.
fn borrows(ledger: &Ledger, booking: &Booking, queue: QueueId) -> bool {
    let (tree, guarantees) = (ledger.queues().tree(), ledger.queues().guarantees());
    let exceeds =
        |amounts: &Resources| !guarantees.covers(tree, queue, booking.path.queue(), amounts);
    let extra_pods = booking
        .request
        .pods()
        .take_while(|_| booking.summary.extra_pods > 0);
    tree.parent(queue).is_some()
        && (exceeds(&booking.charged) || extra_pods.map(|pod| pod.info.requests()).any(exceeds))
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

/// For each queue, the slots of its own bookings that their queue's guarantee may not cover. It lasts between cycles,
/// so that only the queues that have changed are looked at again.
#[derive(Clone, Debug, Default)]
pub struct UncoveredBookings {
    by_queue: Vec<Vec<Alike>>,
    event_clock: u64,
}

impl UncoveredBookings {
    fn refresh(&mut self, ledger: &Ledger) {
        let (tree, since) = (ledger.queues().tree(), |event| {
            ledger.events().has_happened_since(&event, self.event_clock)
        });
        let has_spec_changed = since(ClusterEvent::QueueSpecChanged);
        self.by_queue
            .resize(ledger.bookings().queue_id_limit(), Vec::new());
        for (queue, slots) in self
            .by_queue
            .iter_mut()
            .enumerate()
            .map(|(index, slots)| (QueueId(index), slots))
        {
            if has_spec_changed || since(ClusterEvent::BookingChanged(queue)) {
                // Work in a parent queue borrows from that queue's children, whatever its usage.
                let may_borrow = |booking: &&Booking| {
                    booking.path.charged().len() > 1
                        || tree.has_children(queue)
                        || borrows(ledger, booking, queue)
                };
                let own = ledger
                    .bookings()
                    .victims_in(queue, true)
                    .map(|(_, slot)| ledger.bookings().at(slot));
                let own = Vec::from_iter(own.filter(may_borrow));
                *slots = own
                    .chunk_by(|a, b| borrow_alike(a, b))
                    .map(|alike| alike.iter().map(|booking| booking.slot).collect())
                    .collect();
            }
        }
        self.event_clock = ledger.events().clock();
    }
}

/// The slots of bookings, by the highest queue whose other descendants could reclaim from them.
pub struct Borrowers(FxHashMap<QueueId, Vec<usize>>);

impl Borrowers {
    pub fn new(ledger: &Ledger, uncovered: &mut UncoveredBookings) -> Self {
        uncovered.refresh(ledger);
        let (tree, mut by_lender) = (
            ledger.queues().tree(),
            FxHashMap::<_, Vec<usize>>::default(),
        );
        for slots in uncovered.by_queue.iter().flatten() {
            let booking = ledger.bookings().at(slots[0]);
            for queue in booking.path.charged() {
                let lender = tree
                    .lineage(*queue)
                    .find(|queue| !borrows(ledger, booking, *queue))
                    .filter(|lender| tree.has_children(*lender));
                lender
                    .into_iter()
                    .for_each(|lender| by_lender.entry(lender).or_default().extend(slots));
            }
        }
        Self(by_lender)
    }

    /// The lists that a preemptor on this path may reclaim from. See `Preemptor::reclaim_depth`.
    fn lists(
        &self,
        ledger: &Ledger,
        path: impl Iterator<Item = QueueId>,
        reclaim_depth: usize,
    ) -> impl Iterator<Item = &Vec<usize>> {
        path.filter(move |queue| ledger.queues().tree().depth(*queue) < reclaim_depth)
            .filter_map(|queue| self.0.get(&queue))
    }

    pub fn has_any_for(&self, ledger: &Ledger, queue: QueueId, reclaim_depth: usize) -> bool {
        self.lists(ledger, ledger.queues().tree().lineage(queue), reclaim_depth)
            .next()
            .is_some()
    }

    pub fn slots_for(&self, ledger: &Ledger, path: &QueuePath, reclaim_depth: usize) -> Vec<usize> {
        self.lists(ledger, path.iter(), reclaim_depth)
            .flatten()
            .copied()
            .collect()
    }
}

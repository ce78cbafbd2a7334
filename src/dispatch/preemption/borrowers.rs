//! An index of the bookings that may be borrowing. It spares most gangs a search for victims, and the others a look at
//! every booking. It may list a booking that does not borrow, but never leaves out one that does.
//!
//! It holds for a whole cycle, because what that cycle admits makes no queue a borrower.

use muster_api::Resources;
use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::model::QueueId;
use crate::quota::QueuePath;

/// The slots of bookings, by the highest queue whose other descendants could reclaim from them.
pub struct Borrowers(FxHashMap<QueueId, Vec<usize>>);

impl Borrowers {
    pub fn new(ledger: &Ledger) -> Self {
        let (tree, guarantees) = (ledger.queues().tree(), ledger.queues().guarantees());
        let mut by_lender = FxHashMap::<_, Vec<_>>::default();
        for booking in ledger.bookings().iter().filter(|booking| booking.summary.can_be_victim) {
            let exceeds = |queue, amounts: &Resources| !guarantees.covers(tree, queue, booking.path.queue(), amounts);
            let has_extra_pod_that_exceeds = |queue| {
                booking.summary.extra_pods > 0 && booking.request.pods().any(|pod| exceeds(queue, pod.info.requests()))
            };
            let borrows = |queue: &QueueId| {
                tree.parent(*queue).is_some()
                    && (exceeds(*queue, &booking.charged) || has_extra_pod_that_exceeds(*queue))
            };
            for queue in booking.path.charged() {
                // Work in a parent queue borrows from that queue's children, whatever its usage.
                let lender =
                    tree.lineage(*queue).find(|queue| !borrows(queue)).filter(|lender| tree.has_children(*lender));
                lender.into_iter().for_each(|lender| by_lender.entry(lender).or_default().push(booking.slot));
            }
        }
        Self(by_lender)
    }

    /// The lists that a preemptor on this path may reclaim from. See `Preemptor::guarantee_depth`.
    fn lists(&self, ledger: &Ledger, path: &QueuePath, guarantee_depth: usize) -> impl Iterator<Item = &Vec<usize>> {
        path.iter()
            .filter(move |queue| ledger.queues().tree().depth(*queue) < guarantee_depth)
            .filter_map(|queue| self.0.get(&queue))
    }

    pub fn has_any_for(&self, ledger: &Ledger, path: &QueuePath, guarantee_depth: usize) -> bool {
        self.lists(ledger, path, guarantee_depth).next().is_some()
    }

    pub fn slots_for(&self, ledger: &Ledger, path: &QueuePath, guarantee_depth: usize) -> Vec<usize> {
        self.lists(ledger, path, guarantee_depth).flatten().copied().collect()
    }
}

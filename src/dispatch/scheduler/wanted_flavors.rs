//! Which flavors the work of each queue waits for, as a cycle begins. See `standing`.
//!
//! A gang waits for each flavor that it accepts, unless its own queue's limits stop it there or it could never run there.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::ledger::Ledger;
use crate::model::{ClusterEvent, QueueId};
use crate::nodes::{NodeSnapshot, ShortGroup};
use crate::order::Tier;
use crate::pending::{PendingQueue, PendingQueues, Unschedulable};
use crate::queued_gang::{Demand, FitKey};
use crate::standing::Access;

/// So many answers about empty nodes are kept at most.
const KNOWN_FITS: usize = 4096;

#[derive(Default)]
pub struct WantedFlavors {
    /// With the queue that waits for the flavor, or `None` if several do.
    flavors: SmallVec<[(SmolStr, Option<QueueId>); 4]>,
}

impl WantedFlavors {
    /// Whether a variant is open to its gang in an early turn.
    pub fn allow(&self, variant: &Demand, access: Access) -> bool {
        let is_wanted = |(flavor, queue): &(SmolStr, _)| {
            variant.flavor.as_ref() == Some(flavor) && *queue != Some(variant.path.queue())
        };
        match access {
            Access::Open => true,
            Access::IfUnwanted => !self.flavors.iter().any(is_wanted),
            Access::Closed => false,
        }
    }

    /// The same in a turn of any tier. The variant is read only if need be, which for thousands of them saves time.
    #[inline]
    pub fn allow_in<'a>(
        &self,
        tier: Tier,
        variant: impl FnOnce() -> &'a Arc<Demand>,
        access: Access,
    ) -> bool {
        access == Access::Open || !tier.is_early() || self.allow(variant(), access)
    }

    fn add(&mut self, flavor: &SmolStr, queue: QueueId) {
        match self.flavors.iter_mut().find(|(known, _)| known == flavor) {
            Some((_, only)) => *only = None,
            None => self.flavors.push((flavor.clone(), Some(queue))),
        }
    }
}

#[derive(Clone, Debug, Default)]
struct OfQueue {
    flavors: SmallVec<[SmolStr; 2]>,
    /// The `PendingQueue::version` and the event clock that this holds for.
    stamp: Option<(u64, u64)>,
}

/// It lasts between cycles, so that only the queues that have changed are looked at again.
#[derive(Clone, Debug, Default)]
pub struct WantedByQueue {
    by_queue: Vec<OfQueue>,
    fits_empty_nodes: FxHashMap<FitKey, bool>,
    /// The event clock when `fits_empty_nodes` was last emptied.
    cleared_at: u64,
}

impl WantedByQueue {
    fn of_queue(
        &mut self,
        ledger: &Ledger,
        id: QueueId,
        queue: &PendingQueue,
    ) -> SmallVec<[SmolStr; 2]> {
        let (tree, mut found) = (ledger.queues().tree(), SmallVec::<[SmolStr; 2]>::new());
        let spec = tree.effective(id);
        let (mut seen, mut left) = (
            vec![false; queue.classes().capacity()],
            queue.classes().len(),
        );
        for member in queue.members() {
            if left == 0 || found.len() == spec.flavors.iter().count() {
                break;
            }
            if std::mem::replace(&mut seen[member.class], true) {
                continue;
            }
            left -= 1;
            for (index, variant) in member.queued.demand.variants().iter().enumerate() {
                let Some(flavor) = variant.flavor.as_ref().filter(|it| !found.contains(it)) else {
                    continue;
                };
                let is_allowed = tree
                    .needs(&variant.path, &variant.request, true)
                    .iter()
                    .all(|need| {
                        need.asked <= need.hard
                            && (need.limit.queue() != Some(id) || need.is_met_now())
                    });
                let fits = || {
                    let nodes = NodeSnapshot::emptied(ledger.nodes(), &spec.pools);
                    ShortGroup::find(&nodes, &member.queued.variant(index).gang).is_none()
                };
                if is_allowed
                    && *self
                        .fits_empty_nodes
                        .entry(variant.fit_key(spec))
                        .or_insert_with(fits)
                {
                    found.push(flavor.clone());
                }
            }
        }
        found
    }

    pub fn refresh(&mut self, ledger: &Ledger, pending: &PendingQueues) -> WantedFlavors {
        let (events, mut wanted) = (ledger.events(), WantedFlavors::default());
        if !pending.has_choice_of_flavors() {
            return wanted;
        }
        let has_changed =
            Unschedulable::NeverFits.is_due_for_retry(events, self.cleared_at, SmolStr::default);
        if has_changed || self.fits_empty_nodes.len() > KNOWN_FITS {
            *self = Self {
                cleared_at: events.clock(),
                ..Self::default()
            };
        }
        for (id, queue) in pending.queues_by_id() {
            self.by_queue
                .resize_with(self.by_queue.len().max(id.0 + 1), OfQueue::default);
            let holds = self.by_queue[id.0].stamp.is_some_and(|(version, clock)| {
                version == queue.version()
                    && !events.has_happened_since(&ClusterEvent::BookingChanged(id), clock)
            });
            if !holds {
                self.by_queue[id.0] = OfQueue {
                    flavors: self.of_queue(ledger, id, queue),
                    stamp: Some((queue.version(), events.clock())),
                };
            }
            self.by_queue[id.0]
                .flavors
                .iter()
                .for_each(|flavor| wanted.add(flavor, id));
        }
        wanted
    }
}

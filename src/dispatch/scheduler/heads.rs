//! Merges the queues into one order, and hands out the next gang to try.
//!
//! Each queue offers its next gang, and the best offer is taken. An offer only gets worse during a cycle, as usage rises.
//! So the heap keeps old offers, and each is checked when it comes to the top.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use muster_api::Time;

use super::context::Context;
use super::parked_queue::ParkedQueue;
use super::queue_scan::QueueScan;
use super::state::CycleState;
use crate::head::QueuedGang;
use crate::model::{QueueId, Rank};
use crate::order::{Order, Tier};
use crate::pending::{PendingQueue, PendingQueues};

/// A gang's place among all waiting gangs. The greatest offer is tried first.
pub struct Offer {
    order: Order,
    priority: f64,
    pub queued: Arc<QueuedGang>,
    /// The index of the queue in `Heads::visits`.
    visit: usize,
    /// The event clock when the offer was made.
    made_at: u64,
}

impl Offer {
    pub fn new(state: &CycleState, queued: &Arc<QueuedGang>, tier: Tier) -> Self {
        let since = (tier == Tier::Overdue).then(|| state.reserved_since(&queued.key)).flatten();
        Self::in_queue(state, queued.queue(), queued, (tier, since), 0)
    }

    fn in_queue(
        state: &CycleState,
        queue: QueueId,
        queued: &Arc<QueuedGang>,
        (tier, since): (Tier, Option<Time>),
        visit: usize,
    ) -> Self {
        let queues = state.ledger.queues();
        let order = Order::new(queues, queue, tier, since, |queue| queues.cached_share(queue));
        let priority = queued.rank(state.now, queues.tree().effective(queue).max_priority).priority;
        Self { order, priority, queued: queued.clone(), visit, made_at: state.ledger.events().clock() }
    }

    fn rank(&self) -> Rank<'_> {
        Rank { priority: self.priority, sort_key: &self.queued.pending.sort_key, key: &self.queued.key }
    }
}

impl Ord for Offer {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp(&other.order).then_with(|| self.rank().cmp(&other.rank()))
    }
}

impl PartialOrd for Offer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Offer {}

/// By queue id. It lasts between cycles.
pub type ParkedQueues = Vec<Option<ParkedQueue>>;

enum Visit<'a> {
    /// A parked queue has a turn for the tiers above that of its first gang, if it has any, and one for the rest.
    Parked {
        id: QueueId,
        queue: &'a mut PendingQueue,
        tier: Tier,
    },
    Scanning(Box<QueueScan<'a>>),
    Done,
}

pub struct Heads<'a> {
    visits: Vec<Visit<'a>>,
    parked: &'a mut ParkedQueues,
    offers: BinaryHeap<Offer>,
    /// The queue of the last gang that was handed out. It has no offer in the heap.
    current: Option<usize>,
}

impl<'a> Heads<'a> {
    pub fn new(pending: &'a mut PendingQueues, parked: &'a mut ParkedQueues, context: &mut Context) -> Self {
        let visit = |(id, queue): (QueueId, &'a mut PendingQueue)| {
            let parked = parked.get_mut(id.0).and_then(Option::as_mut);
            match parked.and_then(|parked| parked.refresh(&context.state, queue.version()).then(|| parked.top_tier())) {
                Some(tier) => Visit::Parked { id, queue, tier },
                None => Visit::Scanning(Box::new(QueueScan::new(id, queue, None, context))),
            }
        };
        let mut heads = Self {
            visits: pending.queues_mut().map(visit).collect(),
            parked,
            offers: BinaryHeap::new(),
            current: None,
        };
        heads.renew_offers(context);
        heads
    }

    /// Must be called when an admission may have lowered other queues' shares.
    pub fn renew_offers(&mut self, context: &mut Context) {
        self.offers =
            (0..self.visits.len()).filter_map(|visit| self.offer(visit, context)).map(|(offer, _)| offer).collect();
        self.current = None;
    }

    /// With the gang's index and tier, if the queue is being scanned.
    fn offer(&mut self, visit: usize, context: &mut Context) -> Option<(Offer, Option<(usize, Tier)>)> {
        match &mut self.visits[visit] {
            Visit::Parked { id, tier, .. } => {
                let ParkedQueue { first, reservation, .. } = self.parked[id.0].as_ref()?;
                Some((
                    Offer::in_queue(
                        &context.state,
                        *id,
                        first,
                        (*tier, reservation.as_ref().map(|own| own.since)),
                        visit,
                    ),
                    None,
                ))
            }
            Visit::Scanning(scan) => {
                let (index, tier) = scan.peek(context)?;
                Some((
                    Offer { visit, ..Offer::new(&context.state, &scan.member(index).queued, tier) },
                    Some((index, tier)),
                ))
            }
            Visit::Done => None,
        }
    }

    /// Takes a parked queue's turn. It stays parked only if trying its gangs would change nothing.
    fn take_parked_turn(&mut self, visit: usize, context: &mut Context) {
        let Visit::Parked { id, queue, tier } = std::mem::replace(&mut self.visits[visit], Visit::Done) else { return };
        let Some(parked) = &mut self.parked[id.0] else { return };
        let is_unchanged = context.state.ledger.events().clock() == context.state.began_at
            || parked.refresh(&context.state, queue.version());
        let is_last_turn = tier == parked.first_tier;
        let stays_quota_only =
            || parked.reservation.as_ref().is_none_or(|own| context.state.is_beyond_depth(&own.gang));
        let stays_parked = (!is_last_turn || stays_quota_only())
            && is_unchanged
            && !parked.may_move(context, |other| (other <= parked.first_tier) == is_last_turn);
        if !stays_parked {
            self.visits[visit] = Visit::Scanning(Box::new(QueueScan::new(id, queue, Some(tier), context)));
        } else if !is_last_turn {
            self.visits[visit] = Visit::Parked { id, queue, tier: parked.first_tier };
        } else if let Some(reservation) = &parked.reservation {
            context.state.reservations.insert(reservation.clone());
            parked.overdue_at.into_iter().for_each(|time| context.state.cycle_at(time));
        }
    }

    /// The next gang to try: its queue's scan, its index there, and its tier.
    pub fn pop(&mut self, context: &mut Context) -> Option<(&mut QueueScan<'a>, usize, Tier)> {
        loop {
            let (visit, made_at) = self
                .current
                .take()
                .map(|visit| (visit, None))
                .or_else(|| self.offers.pop().map(|old| (old.visit, Some(old.made_at))))?;
            let is_still_best = made_at == Some(context.state.ledger.events().clock())
                && matches!(self.visits[visit], Visit::Parked { .. });
            if !is_still_best {
                let Some((offer, gang)) = self.offer(visit, context) else { continue };
                if self.offers.peek().is_some_and(|best| *best > offer) {
                    self.offers.push(offer);
                    continue;
                }
                if let Some((index, tier)) = gang {
                    self.current = Some(visit);
                    let Visit::Scanning(scan) = &mut self.visits[visit] else { return None };
                    return Some((scan, index, tier));
                }
            }
            self.take_parked_turn(visit, context);
            self.current = Some(visit);
        }
    }

    /// The queues that were gone through gang by gang.
    pub fn scans(&mut self) -> impl Iterator<Item = &mut QueueScan<'a>> {
        self.visits
            .iter_mut()
            .filter_map(|visit| if let Visit::Scanning(scan) = visit { Some(&mut **scan) } else { None })
    }

    /// Parks the queues that can be, for the next cycle.
    pub fn park(self, context: &Context) {
        for visit in self.visits {
            let Visit::Scanning(scan) = visit else { continue };
            self.parked.resize(self.parked.len().max(scan.id.0 + 1), None);
            self.parked[scan.id.0] = scan.to_parked(context);
        }
    }
}

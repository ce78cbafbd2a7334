//! Merges the queues into one order, and hands out the next gang to try.
//!
//! Each queue offers its next gang, and the best offer is taken. As usage rises during a cycle, an offer gets worse.
//! So the heap keeps old offers, and each is checked when it comes to the top. `renew_offers` is for the one exception.

use std::collections::BinaryHeap;

use super::context::Context;
use super::parked_queue::{ParkedQueue, Turn};
use super::parking::{can_stay_parked, park};
use super::queue_scan::QueueScan;
use super::state::CycleState;
use crate::model::QueueId;
use crate::order::{Order, Place, Tier};
use crate::pending::{PendingQueue, PendingQueues};
use crate::queued_gang::QueuedGang;
use crate::reservations::ReservedLimits;

pub fn order_of(state: &CycleState, queued: &QueuedGang, tier: Tier) -> Order {
    let (queues, reserved_since) = (
        state.ledger.queues(),
        (tier == Tier::Overdue)
            .then(|| state.reserved_since(queued))
            .flatten(),
    );
    let rank = queued.rank(
        state.now,
        queues.tree().effective(queued.queue()).max_priority,
    );
    Order::new(
        queues,
        queued.queue(),
        tier,
        Place::from(rank),
        reserved_since,
        |queue| queues.cached_share(queue),
    )
}

/// After this many turns of parked queues in a row have changed nothing, the rest are checked at once.
const IDLE_TURNS: usize = 8;

/// For a queue that was unchanged when the cycle began.
fn is_unchanged(parked: &mut ParkedQueue, queue: &PendingQueue, context: &Context) -> bool {
    let state = &context.state;
    (state.ledger.events().clock() == state.began_at || parked.refresh(state, queue.version()))
        && parked.keeps_flavor(&context.wanted)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    order: Order,
    /// The index of the queue in `GangOrder::visits`.
    visit: usize,
    /// The event clock when the offer was made.
    made_at: u64,
}

/// By queue id. It lasts between cycles.
pub type ParkedQueues = Vec<Option<ParkedQueue>>;

enum Visit<'a> {
    /// With its next turn. It has one for its first gang, and in each tier one for the best gang that may move.
    Parked {
        id: QueueId,
        queue: &'a mut PendingQueue,
        turn: Turn,
        has_reserved: bool,
    },
    Scanning(Box<QueueScan<'a>>),
    Done,
}

pub struct GangOrder<'a> {
    visits: Vec<Visit<'a>>,
    parked: &'a mut ParkedQueues,
    offers: BinaryHeap<Offer>,
    /// The queue of the last gang that was handed out. It has no offer in the heap.
    current: Option<usize>,
    /// How many turns of parked queues in a row have changed nothing.
    idle_turns: usize,
    /// The versions of the reservations with nodes and of the `FitCache`, at the last of those turns.
    versions: (usize, usize),
    /// A waiting gang is charged to several queues.
    has_additional_queues: bool,
}

impl<'a> GangOrder<'a> {
    pub fn new(
        pending: &'a mut PendingQueues,
        parked: &'a mut ParkedQueues,
        context: &mut Context,
    ) -> Self {
        let visit = |(id, queue): (QueueId, &'a mut PendingQueue)| {
            let parked = parked.get_mut(id.0).and_then(Option::as_mut);
            match parked.and_then(|parked| {
                parked
                    .refresh(&context.state, queue.version())
                    .then(|| parked.turn_of_first(&context.state, parked.top_tier))
            }) {
                Some(turn) => Visit::Parked {
                    id,
                    queue,
                    turn,
                    has_reserved: false,
                },
                None => Visit::Scanning(Box::new(QueueScan::new(id, queue, None, context))),
            }
        };
        let mut gangs = Self {
            has_additional_queues: pending.has_additional_queues(),
            visits: pending.queues_mut().map(visit).collect(),
            parked,
            offers: BinaryHeap::new(),
            current: None,
            idle_turns: 0,
            versions: (0, 0),
        };
        gangs.renew_offers(context);
        gangs
    }

    /// Must be called when an admission may have lowered other queues' shares.
    pub fn renew_offers(&mut self, context: &mut Context) {
        self.offers = (0..self.visits.len())
            .filter_map(|visit| self.offer(visit, context))
            .map(|(offer, _)| offer)
            .collect();
        self.current = None;
    }

    /// With the gang's index and tier, if the queue is being scanned.
    fn offer(
        &mut self,
        visit: usize,
        context: &mut Context,
    ) -> Option<(Offer, Option<(usize, Tier)>)> {
        let (order, gang) = match &mut self.visits[visit] {
            Visit::Parked { id, turn, .. } => (
                self.parked[id.0].as_ref()?.order(&context.state, *turn),
                None,
            ),
            Visit::Scanning(scan) => {
                let (index, tier) = scan.peek(context)?;
                (
                    order_of(&context.state, &scan.member(index).queued, tier),
                    Some((index, tier)),
                )
            }
            Visit::Done => return None,
        };
        Some((
            Offer {
                order,
                visit,
                made_at: context.state.ledger.events().clock(),
            },
            gang,
        ))
    }

    /// Takes a parked queue's turn. It stays parked only if trying its gangs up to this turn would change nothing.
    /// Returns whether that holds for the whole tier.
    fn take_parked_turn(&mut self, visit: usize, context: &mut Context) -> bool {
        let Visit::Parked {
            id,
            queue,
            turn,
            has_reserved,
        } = std::mem::replace(&mut self.visits[visit], Visit::Done)
        else {
            return false;
        };
        let Some(parked) = &mut self.parked[id.0] else {
            return false;
        };
        // This may lower the first gang's tier.
        let is_unchanged = is_unchanged(parked, queue, context);
        let is_turn_of_first = !has_reserved && parked.first_tier >= turn.tier;
        let gets_nodes = is_turn_of_first
            && parked.reservation.is_some()
            && !context
                .state
                .is_beyond_depth(parked.node_kind, parked.backfill_depth);
        let may_stay = is_unchanged && !gets_nodes;
        let moving = may_stay
            .then(|| parked.next_move(queue, context, turn.tier))
            .flatten();
        if !may_stay || moving >= Some(turn) {
            let scan = QueueScan::new(id, queue, Some(turn.tier), context);
            self.visits[visit] = Visit::Scanning(Box::new(scan));
            return false;
        }
        if is_turn_of_first {
            parked.reserve(&mut context.state);
        }
        let has_reserved = has_reserved || is_turn_of_first;
        let first = parked.turn_of_first(&context.state, parked.first_tier);
        let next = moving.max(Some(first).filter(|_| !has_reserved));
        self.visits[visit] = next.map_or(Visit::Done, |turn| Visit::Parked {
            id,
            queue,
            turn,
            has_reserved,
        });
        moving.is_none_or(|next| next.tier < turn.tier)
    }

    /// Skips every turn of a parked queue in which no gang can move. That is much quicker than taking them through the heap.
    /// The first gang's turn is taken now if the order makes no difference: its reservation keeps nothing from other queues.
    fn skip_idle_turns(&mut self, context: &mut Context) {
        for visit in &mut self.visits {
            let Visit::Parked {
                id,
                queue,
                turn,
                has_reserved,
            } = visit
            else {
                continue;
            };
            let Some(parked) = &mut self.parked[id.0] else {
                continue;
            };
            if !is_unchanged(parked, queue, context) {
                continue;
            }
            let moving = parked.highest_that_may_move(context, turn.tier);
            let state = &mut context.state;
            let moving = moving.map(|tier| parked.turn_of_first(state, tier).min(*turn));
            let first = Some(parked.turn_of_first(state, parked.first_tier));
            let may_bind_others = parked.is_reservation_shared(state.ledger.queues().tree())
                || (self.has_additional_queues && parked.limits != ReservedLimits::None);
            if moving < first
                && !*has_reserved
                && !may_bind_others
                && state.is_beyond_depth(parked.node_kind, parked.backfill_depth)
            {
                parked.reserve(state);
                *has_reserved = true;
            }
            match moving.max(first.filter(|_| !*has_reserved)) {
                Some(next) => *turn = next,
                None => *visit = Visit::Done,
            }
        }
        self.renew_offers(context);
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
                let Some((offer, gang)) = self.offer(visit, context) else {
                    continue;
                };
                if self.offers.peek().is_some_and(|best| *best > offer) {
                    self.offers.push(offer);
                    continue;
                }
                if let Some((index, tier)) = gang {
                    self.current = Some(visit);
                    let Visit::Scanning(scan) = &mut self.visits[visit] else {
                        return None;
                    };
                    return Some((scan, index, tier));
                }
            }
            let is_idle = self.take_parked_turn(visit, context);
            self.current = Some(visit);
            let versions = (
                context.state.reservations.with_nodes_version(),
                context.fit_cache.version(),
            );
            let has_learned = std::mem::replace(&mut self.versions, versions) != versions;
            self.idle_turns = if has_learned || matches!(self.visits[visit], Visit::Scanning(_)) {
                0
            } else {
                self.idle_turns + usize::from(is_idle)
            };
            if is_idle && self.idle_turns == IDLE_TURNS {
                self.skip_idle_turns(context);
            }
        }
    }

    /// The queues that were gone through gang by gang.
    pub fn scans(&mut self) -> impl Iterator<Item = &mut QueueScan<'a>> {
        self.visits.iter_mut().filter_map(|visit| {
            if let Visit::Scanning(scan) = visit {
                Some(&mut **scan)
            } else {
                None
            }
        })
    }

    /// Parks the queues that can be, for the next cycle.
    pub fn park(self, context: &Context) {
        for visit in self.visits {
            let Visit::Scanning(scan) = visit else {
                continue;
            };
            let parked = self.parked.get(scan.id.0).and_then(Option::as_ref);
            if parked.is_some_and(|parked| can_stay_parked(parked, &scan, &context.state)) {
                continue;
            }
            self.parked
                .resize(self.parked.len().max(scan.id.0 + 1), None);
            self.parked[scan.id.0] = park(&scan, context);
        }
    }
}

//! Goes through the waiting gangs in order. Each one is admitted if it fits, or else preempts if it may, or else gets
//! its queue's reservation if it is first there.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::Arc;

use muster_api::{MakeRoom, Time, Why};

use super::assign::{AssignError, Fit, assign, must_respect};
use super::fit_cache::{FitCache, longest_passing_run};
use super::messages::{Messages, behind_under_strict};
use super::queue_scan::{Context, QueueScan};
use super::state::CycleState;
use super::victim_searches::{SearchRounds, VictimSearches};
use crate::backfill::{BACKFILL_DEPTH, could_ever_fit, plan};
use crate::head::{Head, QueuedGang};
use crate::model::Rank;

use crate::order::{Order, Tier};
use crate::pending::{EquivalenceClass, PendingQueues, Unschedulable};
use crate::preemption::{ClaimPlan, plan_claim};
use crate::reservations::{Kind, Reservation, ReservedResources};
use crate::snapshot::Snapshot;

/// The next gang of one queue. The greatest offer is tried first.
struct Offer {
    order: Order,
    priority: f64,
    queued: Arc<QueuedGang>,
    /// The index of the queue's scan.
    scan: usize,
}

impl Offer {
    fn new(state: &CycleState, queued: &Arc<QueuedGang>, tier: Tier, scan: usize) -> Self {
        let (queues, queue) = (state.ledger.queues(), queued.queue());
        let since = (tier == Tier::Overdue).then(|| state.reserved_since(&queued.key)).flatten();
        let order = Order::new(queues, queue, tier, since, |queue| queues.cached_share(queue));
        Self {
            order,
            priority: queued.rank(state.now, queues.tree().effective(queue).max_priority).priority,
            queued: queued.clone(),
            scan,
        }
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

enum Outcome {
    Start(Fit),
    Preempt(Box<ClaimPlan>),
}

struct Admission<'a> {
    context: Context<'a>,
    messages: Messages,
    tries: usize,
}

/// Returns the state with this cycle's decisions, and how many gangs were tried. The caller takes the admitted gangs out
/// of `pending`.
pub fn run<'a>(
    state: CycleState<'a>,
    pending: &mut PendingQueues,
    rounds: &'a mut SearchRounds,
) -> (CycleState<'a>, usize) {
    let searches = VictimSearches::new(rounds, state.ledger);
    let context = Context { state, fit_cache: FitCache::default(), searches };
    let mut admission = Admission { context, messages: Messages::default(), tries: 0 };
    admission.try_preemptors(pending);
    admission.try_in_order(pending);
    (admission.context.state, admission.tries)
}

impl Admission<'_> {
    fn now(&self) -> Time {
        self.context.state.now
    }

    /// The gangs that are clearing their room go first, and respect only one another's claims.
    fn try_preemptors(&mut self, pending: &mut PendingQueues) {
        let state = &self.context.state;
        let offer = |claim: &Reservation| {
            let (queues, demand) = (state.ledger.queues(), &claim.gang.demand);
            let tier = Tier::of(
                queues,
                claim.gang.queue(),
                queues.entitled(&demand.path, &demand.request),
                demand.signature.returning,
            );
            Reverse(Offer::new(state, &claim.gang, tier, 0))
        };
        let mut offers = Vec::from_iter(state.reservations.claims().map(offer));
        offers.sort_unstable();
        for Reverse(Offer { queued, .. }) in offers {
            self.tries += 1;
            let head = Head::new(self.context.state.ledger, queued);
            if let Some(placement) =
                assign(&self.context.state, &head).ok().and_then(|fit| fit.place(&self.context.state, &head))
            {
                self.context.state.admit(&head, placement);
                pending.set(self.context.state.ledger, head.key(), None);
            } else if let Some(class) = pending.class_mut(head.key()) {
                self.explain(&head, class);
                match self.find_victims(&head, class) {
                    Some(claim) => self.context.state.claim(&head, claim),
                    None => _ = self.context.state.reservations.remove(head.key()),
                }
            }
        }
        self.context.state.ledger.refresh_shares(self.now());
    }

    /// A queue's offer only gets worse during a cycle, as its usage rises. So the heap keeps old offers, and each is
    /// checked when it comes to the top.
    fn try_in_order(&mut self, pending: &mut PendingQueues) {
        let mut scans =
            Vec::from_iter(pending.queues_mut().map(|(id, queue)| QueueScan::new(id, queue, &mut self.context)));
        let mut offers = self.all_offers(&mut scans);
        while let Some(Offer { scan: number, .. }) = offers.pop() {
            while let Some((index, tier)) = scans[number].peek(&mut self.context) {
                let offer = Offer::new(&self.context.state, &scans[number].member(index).queued, tier, number);
                if offers.peek().is_some_and(|best| *best > offer) {
                    offers.push(offer);
                    break;
                }
                let has_admitted = self.try_gang(&mut scans[number], index, tier, offer.queued);
                // Where a queue is above its ceiling, an admission can lower other queues' shares.
                if has_admitted && self.context.state.ledger.refresh_shares(self.now()) {
                    offers = self.all_offers(&mut scans);
                    break;
                }
            }
        }
        scans.iter_mut().for_each(|scan| self.explain_strict(scan));
    }

    fn all_offers(&mut self, scans: &mut [QueueScan]) -> BinaryHeap<Offer> {
        let offer = |(number, scan): (usize, &mut QueueScan)| {
            let (index, tier) = scan.peek(&mut self.context)?;
            Some(Offer::new(&self.context.state, &scan.member(index).queued, tier, number))
        };
        scans.iter_mut().enumerate().filter_map(offer).collect()
    }

    /// Returns whether the gang was admitted.
    fn try_gang(&mut self, scan: &mut QueueScan, index: usize, tier: Tier, queued: Arc<QueuedGang>) -> bool {
        self.tries += 1;
        let is_first = self.prepare_first_gang(scan, index);
        let head = Head::new(self.context.state.ledger, queued);
        let outcome = self.assign(scan, index, &head).map(Outcome::Start).or_else(|| {
            self.explain(&head, scan.class_mut(index));
            self.preempt(scan, index, &head).map(|claim| Outcome::Preempt(Box::new(claim)))
        });
        match outcome {
            Some(_) if self.can_gang_ahead_start(scan, index, tier) => scan.record_demoted(index),
            Some(Outcome::Start(ref fit)) if let Some(placement) = fit.place(&self.context.state, &head) => {
                self.context.state.admit(&head, placement);
                scan.record_done(index, &mut self.context);
                return true;
            }
            Some(Outcome::Preempt(claim)) => {
                self.context.state.claim(&head, *claim);
                scan.record_done(index, &mut self.context);
            }
            _ if is_first && !self.reserve(&head, Kind::Backfill) => {
                scan.record_no_plan(index, tier, &mut self.context)
            }
            _ => scan.record_tried(index, tier),
        }
        false
    }

    /// A gang of a higher tier is tried before its queue's first gang, and must still leave room for it. So that gang is
    /// given a provisional reservation until its own turn. Returns whether the gang at `index` is the first.
    fn prepare_first_gang(&mut self, scan: &mut QueueScan, index: usize) -> bool {
        let Some(first) = scan.first_gang().filter(|first| !first.is_tried) else { return false };
        if first.index == index && first.is_planned_early {
            self.context.state.reservations.remove(&scan.member(index).queued.key);
            scan.set_planned_early(false);
            scan.forget_bounds();
        } else if first.index < index && !first.is_planned_early {
            self.reserve(
                &Head::new(self.context.state.ledger, scan.member(first.index).queued.clone()),
                Kind::Provisional,
            );
            scan.set_planned_early(true);
        }
        first.index == index
    }

    /// Whether a gang can start now. If it cannot, this parks its class or notes what the failure shows.
    fn assign(&mut self, scan: &mut QueueScan, index: usize, head: &Head) -> Option<Fit> {
        scan.may_start(index, &mut self.context).then_some(())?;
        let Context { state, fit_cache, .. } = &mut self.context;
        let (longest_run, parked) = match assign(state, head) {
            Ok(fit) => return Some(fit),
            Err(AssignError::Packing) => return None,
            Err(AssignError::LimitFull(reason)) => (-1, Some(reason)),
            Err(AssignError::LimitReserved(limit)) => {
                let causes = state.reservations.of_limit(limit).filter(|other| must_respect(state, head, other));
                (longest_passing_run(causes.filter(|other| !other.plan.kept.of(limit).is_zero()), state.now), None)
            }
            Err(AssignError::TooFewNodes(short, reserved)) => {
                let bound = fit_cache.record(state, head, &short, &reserved)?;
                (bound.longest_run, (!bound.is_due_to_reservations).then_some(Unschedulable::NodesFull))
            }
        };
        parked.into_iter().for_each(|reason| scan.class_mut(index).park(reason, state.ledger.events()));
        scan.limit_run(index, longest_run);
        None
    }

    /// A tier moves a gang ahead of other queues, and not ahead of a gang of its own queue that can start too.
    fn can_gang_ahead_start(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        scan.ahead_in_lower_tiers(index, tier, &self.context).into_iter().any(|other| {
            // The first gang need not respect its own provisional reservation, which the bounds of its class include.
            let is_first = scan.first_gang().is_some_and(|first| first.index == other);
            if !is_first && !scan.may_start(other, &mut self.context) {
                return false;
            }
            let head = Head::new(self.context.state.ledger, scan.member(other).queued.clone());
            if is_first {
                assign(&self.context.state, &head).is_ok()
            } else {
                self.assign(scan, other, &head).is_some()
            }
        })
    }

    fn preempt(&mut self, scan: &mut QueueScan, index: usize, head: &Head) -> Option<ClaimPlan> {
        if !head.pending().preempting && !scan.may_find_victims(index, &mut self.context) {
            return None;
        }
        scan.outdate_class(index);
        self.find_victims(head, scan.class_mut(index))
    }

    fn find_victims(&mut self, head: &Head, class: &mut EquivalenceClass) -> Option<ClaimPlan> {
        let Context { state, searches, .. } = &mut self.context;
        (head.pending().make_room == MakeRoom::Preempt).then_some(())?;
        let (bookings, held_up_since) =
            (searches.bookings_for(state.ledger, head), state.timers.held_up_since.get(head.key()).copied());
        let (found, looked_at) = (
            plan_claim(state.ledger, head, &state.reservations, &bookings, (state.now, held_up_since)),
            bookings.len(),
        );
        class.set_protection(found.as_ref().err().and_then(|none| Some(none.protection.as_ref()?.message.clone())));
        found
            .inspect_err(|none| {
                state.record_failed_search(head.key(), none);
                searches.record_failure(class, head.pending().sort_key.priority, looked_at);
            })
            .ok()
    }

    /// Returns false if the gang can never fit.
    fn reserve(&mut self, head: &Head, kind: Kind) -> bool {
        let state = &mut self.context.state;
        let (ledger, queued, alone) = (&*state.ledger, &head.queued, ReservedResources::default());
        let is_alike =
            |other: &Reservation| other.kind == kind && other.gang.demand.node_kind == queued.demand.node_kind;
        let is_quota_only =
            state.reservations.with_nodes().filter(|(_, other)| is_alike(other)).nth(BACKFILL_DEPTH - 1).is_some();
        if !is_quota_only {
            let binds = |other: &Reservation| other.binds(ledger.queues().tree(), queued.queue(), &head.entitled);
            let ahead = state.reservations.sum(&head.needs, |plan| &plan.total, binds);
            if let Some(plan) = plan(Snapshot::new(ledger, &queued.gang, &head.spec.pools, &head.needs, &ahead)) {
                state.reserve(head, kind, plan, Some(&ahead), false);
                return true;
            }
            // If earlier gangs leave it no plan, it still keeps its turn and its limits.
            if ahead == alone || !could_ever_fit(ledger, head) {
                return false;
            }
        }
        let plan = plan(Snapshot::of_limits(ledger, &head.needs, &alone));
        plan.map(|plan| state.reserve(head, kind, plan, None, is_quota_only)).is_some()
    }

    fn explain(&mut self, head: &Head, class: &mut EquivalenceClass) {
        self.explain_with(head, class, |messages, state| messages.obstacle(state, head));
    }

    fn explain_with(
        &mut self,
        head: &Head,
        class: &mut EquivalenceClass,
        obstacle: impl FnOnce(&mut Messages, &CycleState) -> Why,
    ) {
        if !class.wants_message() {
            return;
        }
        let (state, never) = (&self.context.state, self.messages.never_fits(&self.context.state, head));
        if let Some((_, true)) = never {
            class.park(Unschedulable::NeverFitsNodes, state.ledger.events());
        }
        if head.entitled.is_empty() {
            class.set_protection(None);
        }
        class.set_message(
            never.map_or_else(|| obstacle(&mut self.messages, state), |(why, _)| why),
            state.ledger.events(),
        );
    }

    fn explain_strict(&mut self, scan: &mut QueueScan) {
        let Some((ahead, held_up)) = scan.held_up_without_message() else { return };
        for index in held_up {
            let (head, why) = (
                Head::new(self.context.state.ledger, scan.member(index).queued.clone()),
                behind_under_strict(&scan.member(ahead).queued),
            );
            self.explain_with(&head, scan.class_mut(index), |_, _| why);
        }
    }
}

//! Goes through the waiting gangs in order. Each one is admitted if it fits, or else preempts if it may, or else gets
//! its queue's reservation if it is first there.

use muster_api::{MakeRoom, Time, Why};

use super::assign::{AssignError, Fit, assign, must_respect};
use super::context::Context;
use super::fit_cache::{FitCache, longest_passing_run};
use super::heads::{Heads, ParkedQueues, order_of};
use super::messages::{Messages, behind_under_strict};
use super::queue_scan::QueueScan;
use super::state::CycleState;
use super::victim_room::{VictimRoom, is_own_limit, lacks_own_limit_without_victims};
use super::victim_searches::{SearchRounds, VictimSearches};
use crate::backfill::{could_ever_fit, plan};
use crate::head::{Demand, Head};

use crate::order::Tier;
use crate::pending::{EquivalenceClass, PendingQueues, Unschedulable};
use crate::preemption::{ClaimPlan, plan_claim};
use crate::reservations::{Kind, Reservation, ReservedResources};
use crate::snapshot::Snapshot;

/// What one cycle leaves to the next, only to save it work.
#[derive(Clone, Debug, Default)]
pub struct Caches {
    pub search_rounds: SearchRounds,
    parked_queues: ParkedQueues,
}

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
pub fn run<'a>(state: CycleState<'a>, pending: &mut PendingQueues, caches: &'a mut Caches) -> (CycleState<'a>, usize) {
    let searches = VictimSearches::new(&mut caches.search_rounds, state.ledger);
    let context = Context { state, fit_cache: FitCache::default(), victim_room: VictimRoom::default(), searches };
    let mut admission = Admission { context, messages: Messages::default(), tries: 0 };
    admission.try_preemptors(pending);
    admission.try_in_order(pending, &mut caches.parked_queues);
    (admission.context.state, admission.tries)
}

impl Admission<'_> {
    fn now(&self) -> Time {
        self.context.state.now
    }

    /// The gangs that are clearing their room go first, and respect only one another's claims.
    fn try_preemptors(&mut self, pending: &mut PendingQueues) {
        let state = &self.context.state;
        let mut preemptors = Vec::from_iter(state.reservations.claims().map(|claim| claim.gang.clone()));
        preemptors.sort_by(|a, b| {
            let [a, b] = [a, b].map(|queued| {
                let (queues, Demand { path, request, signature, .. }) = (state.ledger.queues(), &*queued.demand);
                let tier = Tier::of(queues, path.queue(), queues.entitled(path, request), signature.returning);
                (
                    order_of(state, queued, tier),
                    queued.rank(state.now, queues.tree().effective(path.queue()).max_priority),
                )
            });
            b.cmp(&a)
        });
        for queued in preemptors {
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
                    None => _ = self.context.state.reservations.remove(&head.queued),
                }
            }
        }
        self.context.state.ledger.refresh_shares(self.now());
    }

    fn try_in_order(&mut self, pending: &mut PendingQueues, parked: &mut ParkedQueues) {
        let mut heads = Heads::new(pending, parked, &mut self.context);
        while let Some((scan, index, tier)) = heads.pop(&mut self.context) {
            let is_admitted = self.try_gang(scan, index, tier);
            // Where a queue is above its ceiling, an admission can lower other queues' shares.
            if is_admitted && self.context.state.ledger.refresh_shares(self.now()) {
                heads.renew_offers(&mut self.context);
            }
        }
        heads.scans().for_each(|scan| self.explain_strict(scan));
        heads.park(&self.context);
    }

    /// Returns whether the gang was admitted.
    fn try_gang(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        self.tries += 1;
        let is_first = self.prepare_first_gang(scan, index);
        let head = Head::new(self.context.state.ledger, scan.member(index).queued.clone());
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
                if head.pending().preempting {
                    self.context.victim_room.forget();
                }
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
            self.context.state.reservations.remove(&scan.member(index).queued);
            scan.set_planned_early(false);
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
        scan.bounds(index, &mut self.context).may_start(scan.member(index)).then_some(())?;
        let events = self.context.state.ledger.events();
        match assign(&self.context.state, head) {
            Ok(fit) => return Some(fit),
            Err(AssignError::Packing) => {}
            Err(AssignError::LimitFull(reason)) => {
                scan.class_mut(index).park(reason, events);
                scan.limit_run(index, -1, false);
            }
            Err(AssignError::LimitReserved(limit)) => {
                let state = &self.context.state;
                let causes = state
                    .reservations
                    .of_limit(limit)
                    .filter(|other| must_respect(state, head, other) && !other.plan.kept.of(limit).is_zero());
                scan.limit_run(index, longest_passing_run(causes, state.now), is_own_limit(state, head, limit));
            }
            Err(AssignError::TooFewNodes(short, reserved)) => {
                let bound = self.context.fit_cache.record(&self.context.state, head, &short, &reserved)?;
                if !bound.is_due_to_reservations {
                    scan.class_mut(index).park(Unschedulable::NodesFull, events);
                }
                scan.limit_run(index, bound.longest_run, false);
            }
        }
        None
    }

    /// A tier moves a gang ahead of other queues, and not ahead of a gang of its own queue that can start too.
    fn can_gang_ahead_start(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        scan.ahead_in_lower_tiers(index, tier, &self.context).into_iter().any(|other| {
            // The first gang need not respect its own provisional reservation, which the bounds of its class include.
            let is_first = scan.first_gang().is_some_and(|first| first.index == other);
            if !is_first && !scan.bounds(other, &mut self.context).may_start(scan.member(other)) {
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
        if !head.pending().preempting && !scan.bounds(index, &mut self.context).may_find_victims(scan.member(index)) {
            return None;
        }
        let is_at_own_limit = !head.pending().preempting && lacks_own_limit_without_victims(&self.context.state, head);
        let found = (!is_at_own_limit).then(|| self.find_victims(head, scan.class_mut(index))).flatten();
        if found.is_none() {
            scan.record_failed_search(index, is_at_own_limit);
        }
        found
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
        let is_quota_only = match kind {
            Kind::Provisional => state.previous.get(queued).is_some_and(|old| old.is_quota_only),
            _ => state.is_beyond_depth(queued.demand.node_kind),
        };
        if !is_quota_only {
            let binds = |other: &Reservation| other.binds(ledger.queues().tree(), queued.queue(), &head.entitled);
            let ahead = state.reservations.sum(&head.needs, |plan| &plan.total, binds);
            let is_as_before =
                |(at, before): &(u64, ReservedResources)| *at == ledger.events().last_for_plans() && *before == ahead;
            let known = state
                .previous
                .get(queued)
                .filter(|old| old.planned_with.as_ref().is_some_and(is_as_before))
                .map(|old| old.plan.clone());
            if let Some(plan) =
                known.or_else(|| plan(Snapshot::new(ledger, &queued.gang, &head.spec.pools, &head.needs, &ahead)))
            {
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

//! Goes through the waiting gangs in order. Each one is admitted if it fits, or else preempts if it may, or else gets
//! its queue's reservation if it is first there.

use muster_api::{MakeRoom, Time, Why};

use super::assign::{AssignError, Fit, assign, must_respect};
use super::context::Context;
use super::eventual_fit::EventualFit;
use super::fit_cache::{FitCache, longest_passing_run};
use super::gang_order::{GangOrder, ParkedQueues, order_of};
use super::messages::{Messages, behind_under_strict};
use super::queue_scan::QueueScan;
use super::state::CycleState;
use super::victim_room::{VictimRoom, is_own_limit, lacks_own_limit_without_victims};
use super::victim_searches::{SearchRounds, VictimSearches};
use crate::backfill::{plan, remove_first_to_end, standing_plan, unchanged_plan};
use crate::queued_gang::{Demand, TriedGang};

use crate::order::Tier;
use crate::pending::{EquivalenceClass, NO_RUN_FITS, PendingQueues, Unschedulable};
use crate::preemption::{ClaimPlan, plan_claim};
use crate::reservations::{Kind, PlanBasis, Reservation, ReservedResources};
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

/// Returns the state with this cycle's decisions, and how many gangs were tried. Admitted preemptors are taken out of
/// `pending` here, and the caller takes out the other admitted gangs.
pub fn run<'a>(
    state: CycleState<'a>,
    pending: &mut PendingQueues,
    caches: &'a mut Caches,
) -> (CycleState<'a>, usize) {
    let searches = VictimSearches::new(&mut caches.search_rounds, state.ledger);
    let context = Context {
        state,
        fit_cache: FitCache::default(),
        eventual_fit: EventualFit::default(),
        victim_room: VictimRoom::default(),
        searches,
    };
    let mut admission = Admission {
        context,
        messages: Messages::default(),
        tries: 0,
    };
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
        let mut preemptors =
            Vec::from_iter(state.reservations.claims().map(|claim| claim.gang.clone()));
        preemptors.sort_by(|a, b| {
            let [a, b] = [a, b].map(|queued| {
                let (
                    queues,
                    Demand {
                        path,
                        request,
                        signature,
                        ..
                    },
                ) = (state.ledger.queues(), &*queued.demand);
                let tier = Tier::of(
                    queues,
                    path.queue(),
                    queues.entitled(path, request),
                    signature.returning,
                );
                (
                    order_of(state, queued, tier),
                    queued.rank(
                        state.now,
                        queues.tree().effective(path.queue()).max_priority,
                    ),
                )
            });
            b.cmp(&a)
        });
        for queued in preemptors {
            self.tries += 1;
            let tried = TriedGang::new(self.context.state.ledger, queued);
            if let Some(placement) = assign(&self.context.state, &tried)
                .ok()
                .and_then(|fit| fit.place(&self.context.state, &tried))
            {
                self.context.state.admit(&tried, placement);
                pending.set(self.context.state.ledger, tried.key(), None);
            } else if let Some(class) = pending.class_mut(tried.key()) {
                self.explain(&tried, class);
                match self.find_victims(&tried, class) {
                    Some(claim) => self.context.state.claim(&tried, claim),
                    None => _ = self.context.state.reservations.remove(&tried.queued),
                }
            }
        }
        self.context.state.ledger.refresh_shares(self.now());
    }

    fn try_in_order(&mut self, pending: &mut PendingQueues, parked: &mut ParkedQueues) {
        let mut gangs = GangOrder::new(pending, parked, &mut self.context);
        while let Some((scan, index, tier)) = gangs.pop(&mut self.context) {
            let is_admitted = self.try_gang(scan, index, tier);
            // Where a queue is above its ceiling, an admission can lower other queues' shares.
            if is_admitted && self.context.state.ledger.refresh_shares(self.now()) {
                gangs.renew_offers(&mut self.context);
            }
        }
        gangs.scans().for_each(|scan| self.explain_strict(scan));
        gangs.park(&self.context);
    }

    /// Returns whether the gang was admitted.
    fn try_gang(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        self.tries += 1;
        scan.record_turn();
        let is_first = self.prepare_first_gang(scan, index);
        let tried = TriedGang::new(self.context.state.ledger, scan.member(index).queued.clone());
        let outcome = self
            .assign(scan, index, &tried)
            .map(Outcome::Start)
            .or_else(|| {
                self.explain(&tried, scan.class_mut(index));
                self.preempt(scan, index, &tried)
                    .map(|claim| Outcome::Preempt(Box::new(claim)))
            });
        match outcome {
            Some(_) if self.can_gang_ahead_start(scan, index, tier) => scan.record_demoted(index),
            Some(Outcome::Start(ref fit))
                if let Some(placement) = fit.place(&self.context.state, &tried) =>
            {
                self.context.state.admit(&tried, placement);
                scan.record_done(index, &mut self.context);
                return true;
            }
            Some(Outcome::Preempt(claim)) => {
                self.context.state.claim(&tried, *claim);
                if tried.pending().preempting {
                    self.context.victim_room.forget();
                }
                scan.record_done(index, &mut self.context);
            }
            _ if is_first && !self.reserve(&tried, Kind::Backfill) => {
                scan.record_no_plan(index, tier, &mut self.context)
            }
            _ => scan.record_tried(index, tier),
        }
        false
    }

    /// A gang of a higher tier is tried before its queue's first gang, and must still leave room for it. So that gang is
    /// given a provisional reservation until its own turn. Returns whether the gang at `index` is the first.
    fn prepare_first_gang(&mut self, scan: &mut QueueScan, index: usize) -> bool {
        let Some(first) = scan.first_gang().filter(|first| !first.is_tried) else {
            return false;
        };
        if first.index == index && first.is_planned_early {
            self.context
                .state
                .reservations
                .remove(&scan.member(index).queued);
            scan.set_planned_early(false);
        } else if first.index < index && !first.is_planned_early {
            self.reserve(
                &TriedGang::new(
                    self.context.state.ledger,
                    scan.member(first.index).queued.clone(),
                ),
                Kind::Provisional,
            );
            scan.set_planned_early(true);
        }
        first.index == index
    }

    /// Whether a gang can start now. If it cannot, this parks its class or notes what the failure shows.
    fn assign(&mut self, scan: &mut QueueScan, index: usize, tried: &TriedGang) -> Option<Fit> {
        scan.bounds(index, &mut self.context)
            .may_start(scan.member(index))
            .then_some(())?;
        let events = self.context.state.ledger.events();
        match assign(&self.context.state, tried) {
            Ok(fit) => return Some(fit),
            Err(AssignError::Packing) => {}
            Err(AssignError::LimitFull(reason)) => {
                scan.class_mut(index).park(reason, events);
                scan.cap_run_time(index, NO_RUN_FITS, false);
            }
            Err(AssignError::LimitReserved(limit)) => {
                let state = &self.context.state;
                let causes = state.reservations.of_limit(limit).filter(|other| {
                    must_respect(state, tried, other) && !other.plan.kept.of(limit).is_zero()
                });
                scan.cap_run_time(
                    index,
                    longest_passing_run(causes, state.now),
                    is_own_limit(state, tried, limit),
                );
            }
            Err(AssignError::TooFewNodes(short, reserved)) => {
                let bound =
                    self.context
                        .fit_cache
                        .record(&self.context.state, tried, &short, &reserved)?;
                if !bound.is_due_to_reservations {
                    scan.class_mut(index).park(Unschedulable::NodesFull, events);
                }
                scan.cap_run_time(index, bound.longest_run, false);
            }
        }
        None
    }

    /// Whether a gang that ranks ahead in the same queue, in a lower tier, can start too. If so, this gang must let it go
    /// first: a tier moves a gang ahead of other queues only. Nor may it pass a gang of its class that has had to do so.
    fn can_gang_ahead_start(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        scan.ahead_in_lower_tiers(index, tier, &self.context)
            .into_iter()
            .any(|other| {
                if scan.is_demoted(other) && scan.member(other).class == scan.member(index).class {
                    return true;
                }
                // The first gang need not respect its own provisional reservation, which the bounds of its class include.
                let is_first = scan.first_gang().is_some_and(|first| first.index == other);
                if !is_first
                    && !scan
                        .bounds(other, &mut self.context)
                        .may_start(scan.member(other))
                {
                    return false;
                }
                let tried =
                    TriedGang::new(self.context.state.ledger, scan.member(other).queued.clone());
                if is_first {
                    assign(&self.context.state, &tried).is_ok()
                } else {
                    self.assign(scan, other, &tried).is_some()
                }
            })
    }

    fn preempt(
        &mut self,
        scan: &mut QueueScan,
        index: usize,
        tried: &TriedGang,
    ) -> Option<ClaimPlan> {
        if !tried.pending().preempting
            && !scan
                .bounds(index, &mut self.context)
                .may_find_victims(scan.member(index))
        {
            return None;
        }
        let is_at_own_limit = !tried.pending().preempting
            && lacks_own_limit_without_victims(&self.context.state, tried);
        let found = (!is_at_own_limit)
            .then(|| self.find_victims(tried, scan.class_mut(index)))
            .flatten();
        if found.is_none() {
            scan.record_failed_search(index, is_at_own_limit);
        }
        found
    }

    fn find_victims(
        &mut self,
        tried: &TriedGang,
        class: &mut EquivalenceClass,
    ) -> Option<ClaimPlan> {
        let Context {
            state, searches, ..
        } = &mut self.context;
        (tried.pending().make_room == MakeRoom::Preempt).then_some(())?;
        let (bookings, held_up_since) = (
            searches.bookings_for(state.ledger, tried),
            state.timers.held_up_since.get(tried.key()).copied(),
        );
        let (found, looked_at) = (
            plan_claim(
                state.ledger,
                tried,
                &state.reservations,
                &bookings,
                (state.now, held_up_since),
            ),
            bookings.len(),
        );
        class.set_protection(
            found
                .as_ref()
                .err()
                .and_then(|none| Some(none.protection.as_ref()?.message.clone())),
        );
        found
            .inspect_err(|none| {
                state.record_failed_search(tried.key(), none);
                searches.record_failure(class, tried.pending().sort_key.priority, looked_at);
            })
            .ok()
    }

    /// Returns false if the gang can never fit.
    fn reserve(&mut self, tried: &TriedGang, kind: Kind) -> bool {
        let state = &mut self.context.state;
        let (ledger, queued, alone) = (&*state.ledger, &tried.queued, ReservedResources::default());
        let is_quota_only = match kind {
            Kind::Provisional => state
                .previous
                .get(queued)
                .is_some_and(|old| old.is_quota_only),
            _ => state.is_beyond_depth(queued.demand.node_kind),
        };
        if !is_quota_only {
            let binds = |other: &Reservation| {
                other.binds(ledger.queues().tree(), queued.queue(), &tried.entitled)
            };
            let ahead = state
                .reservations
                .sum(&tried.needs, |plan| &plan.total, binds);
            let snapshot =
                |ahead| Snapshot::new(ledger, &queued.gang, &tried.spec.pools, &tried.needs, ahead);
            let reused = state.previous.get(queued).and_then(|old| {
                unchanged_plan(ledger, old, &ahead)
                    .or_else(|| standing_plan(ledger, tried, old, &ahead))
            });
            let fresh = || {
                Some((
                    plan(snapshot(&ahead))?,
                    PlanBasis::new(ledger, ahead.clone()),
                ))
            };
            if let Some((plan, basis)) = reused.or_else(fresh) {
                state.reserve(tried, kind, plan, Some(basis), false);
                return true;
            }
            // If earlier gangs leave it no plan, it still keeps its turn and its limits.
            if ahead == alone || !remove_first_to_end(&mut snapshot(&alone)) {
                return false;
            }
        }
        let plan = plan(Snapshot::of_limits(ledger, &tried.needs, &alone));
        plan.map(|plan| state.reserve(tried, kind, plan, None, is_quota_only))
            .is_some()
    }

    fn explain(&mut self, tried: &TriedGang, class: &mut EquivalenceClass) {
        self.explain_with(tried, class, |messages, state| {
            messages.obstacle(state, tried)
        });
    }

    fn explain_with(
        &mut self,
        tried: &TriedGang,
        class: &mut EquivalenceClass,
        obstacle: impl FnOnce(&mut Messages, &CycleState) -> Why,
    ) {
        if !class.wants_message() {
            return;
        }
        let (state, never) = (
            &self.context.state,
            self.messages.never_fits(&self.context.state, tried),
        );
        if let Some((_, true)) = never {
            class.park(Unschedulable::NeverFits, state.ledger.events());
        }
        if tried.entitled.is_empty() {
            class.set_protection(None);
        }
        class.set_message(
            never.map_or_else(|| obstacle(&mut self.messages, state), |(why, _)| why),
            state.ledger.events(),
        );
    }

    fn explain_strict(&mut self, scan: &mut QueueScan) {
        let Some((ahead, held_up)) = scan.held_up_without_message() else {
            return;
        };
        for index in held_up {
            let (tried, why) = (
                TriedGang::new(self.context.state.ledger, scan.member(index).queued.clone()),
                behind_under_strict(&scan.member(ahead).queued),
            );
            self.explain_with(&tried, scan.class_mut(index), |_, _| why);
        }
    }
}
